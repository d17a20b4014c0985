-- Observers of queries are found by type. Whichever lists find them, they must hear what comparing all matches gives.
local helper = require "tests.spec.helper"
local relics = require "relics"

local random = math.random
local components = {}
for i = 1, 5 do
  components[i] = relics.component("Part" .. i, { v = 0 })
end
local relationships = {
  relics.ChildOf,
  relics.relationship("Rides", { exclusive = true, reverseIndex = true }),
  relics.relationship("Aims", { exclusive = true, reverseIndex = true, sparse = true }),
}

local function pick(list) return list[random(#list)] end
local function anyType() return pick(random(4) == 1 and relationships or components) end

local function newQuery(world)
  local query = random(5) == 1 and world:query(relics.via(pick(relationships), pick(components))) or world:query()
  if random(6) == 1 then query = query:fromPrefab "unit" end
  for _ = 1, random(3) do
    local kind = random(10)
    if kind == 1 then query = query:withIncoming(pick(relationships)) end
    if kind == 2 then query = query:any(anyType(), anyType()) end
    if kind > 2 then query = query[kind > 5 and "with" or "without"](query, anyType()) end
  end
  return query
end

local function matchesOf(query)
  local set = {}
  for entity in query:iter() do
    set[entity] = true
  end
  return set
end

local function change(world, entities)
  local kind, at, other = random(8), random(#entities), pick(entities)
  local entity = entities[at]
  local value = other:alive() and random(4) == 1 and pick(relationships)(other) or pick(components)
  if not entity:alive() and kind == 8 then
    entities[at] = world:spawn "unit"
  elseif not entity:alive() then
    entities[at] = kind == 1 and world:spawn()
      or kind < 5 and world:spawn(value)
      or world:spawn(value, pick(components))
  elseif kind == 1 then
    entity:despawn()
  elseif kind < 5 then
    entity:remove(anyType())
  else
    pcall(entity.set, entity, value) -- An edge may make a cycle.
  end
end

--- Keeps `count` observers, and replaces one now and then, while the entities change.
local function play(seed, count)
  math.randomseed(seed)
  local world, entities, watchers, registered, last, heard = relics.newWorld(), {}, {}, 0, {}, 0
  world:prefab("unit", components[1])
  local function watch(at)
    if watchers[at] then watchers[at].observer:remove() end
    registered = registered + 1
    local query, rank = newQuery(world), registered
    local members = matchesOf(query)
    local function hear(entity, matches)
      assert(members[entity] ~= matches, "adds and removes must alternate")
      assert(rank > (last[entity] or 0), "observers must be called in the order of their registration")
      members[entity], last[entity], heard = matches, rank, heard + 1
    end
    local observer = world:observe(query, { onAdd = function(entity) hear(entity, true) end, onRemove = hear })
    watchers[at] = { query = query, members = members, observer = observer }
  end
  for at = 1, 8 do
    entities[at] = world:spawn(pick(components))
  end
  for at = 1, count do
    watch(at)
  end
  for step = 1, 150 do
    last = {}
    if random(3) > 1 then
      change(world, entities)
    else
      world:defer(function()
        for _ = 1, 6 do
          change(world, entities)
        end
      end)
    end
    for _, watcher in ipairs(watchers) do
      local matches = matchesOf(watcher.query)
      for _, entity in ipairs(entities) do
        if watcher.members[entity] ~= matches[entity] then
          error(("seed %d, step %d: the observer of %s is wrong about %s"):format(seed, step, watcher.query, entity))
        end
      end
    end
    if random(10) == 1 then watch(random(count)) end
  end
  helper.finish(world)
  return heard
end

for count, seeds in pairs { [1] = 100, [4] = 40, [60] = 10 } do
  it(("%d observers of queries hear of every change in their matches, in order"):format(count), function()
    local heard = 0
    for seed = 1, seeds do
      heard = heard + play(seed, count)
    end
    assert.is_true(heard > 1000)
  end)
end

it("observers that remain keep their order and their kinds as others are removed", function()
  local world, log, observers = relics.newWorld(), {}, {}
  for i = 1, 6 do
    observers[i] =
      world:observe(components[1], { [i <= 4 and "onAdd" or "onRemove"] = function() log[#log + 1] = i end })
  end
  for _, i in ipairs { 1, 3, 6 } do
    observers[i]:remove()
  end
  world:observe(components[1], { onAdd = function() log[#log + 1] = 7 end })
  world:spawn(components[1]):despawn()
  assert.same({ 2, 4, 7, 5 }, log)
  helper.finish(world)
end)

it("observers of a prefab and of the world take turns in the order of their registration", function()
  local world, log = relics.newWorld(), {}
  world:prefab "unit"
  world:prefab "other"
  local function watch(i, subject)
    local function hear() log[#log + 1] = i end
    world:observe(subject, { onSpawn = hear, onDespawn = hear })
  end
  watch(1, "unit")
  world:spawnMany(1, "unit")
  world:query():first():despawn()
  assert.same({ 1, 1 }, log)
  for i, subject in ipairs { world, "other", "unit", "unit", world } do
    watch(i + 1, subject)
  end
  log = {}
  world:spawn "unit"
  world:spawn "other"
  world:spawn()
  assert.same({ 1, 2, 4, 5, 6, 2, 3, 6, 2, 6 }, log)
  helper.finish(world)
end)
