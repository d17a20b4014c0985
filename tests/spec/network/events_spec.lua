-- Which events a client hears through a `visible` filter.
local helper = require "tests.spec.network.helper"
local relics = require "relics"
local field = relics.field

local Hit = relics.event("Hit", { victim = field.entity(), shot = field.entity(), what = "" })
local Hidden = relics.component "Hidden"

local world, server, victim, heard
local function start(visible)
  victim, heard = world:spawn(), {}
  server = helper.serve(world, { events = { Hit }, visible = visible })
  select(2, helper.join(server)):observe(Hit, function(hit) table.insert(heard, hit.what) end)
end

local function hit(what, shot) world:emit(Hit { victim = victim, shot = shot, what = what }) end

--- What has been heard of all that was emitted so far.
local function settle()
  hit "end"
  helper.await(function() return heard[#heard] == "end" end)
  return table.concat(heard, ", ", 1, #heard - 1)
end

--- Emits events about entities with these components, which go in every order before the client could have them.
local function shoot(...)
  local shot = world:spawn(...)
  hit("then despawned", shot)
  shot:despawn()
  hit("after its despawn", shot)
  local staged = world:spawn(...)
  world:defer(function()
    hit("dying", staged)
    staged:despawn()
  end)
  helper.pump(3)
  hit("long dead", shot)
  hit("alive", world:spawn(...))
end
local ALL = "then despawned, after its despawn, dying, long dead, alive"

local function shows(_, entity) return not entity:has(Hidden) end

before_each(function() world = helper.world() end)
after_each(helper.reset)

describe("a filter", function()
  it("drops no event about an entity that it shows, however short its life", function()
    world:spawn(Hidden)
    start(shows)
    shoot()
    assert.equal(ALL, settle())
    assert.same({}, helper.problems)
  end)

  it("withholds every event about an entity that it hides", function()
    start(shows)
    shoot(Hidden)
    local late = world:spawn()
    hit("hidden afterwards", late)
    late:set(Hidden)
    assert.equal("", settle())
    assert.same({}, helper.problems)
  end)

  it("drops no event while the client's snapshot is being made again", function()
    world:spawnMany(5000)
    local last = world:spawn()
    victim, heard = last, {}
    server = helper.serve(world, { events = { Hit }, visible = shows, limits = { budget = 1e-6 } })
    select(2, helper.join(server)):observe(Hit, function(event) table.insert(heard, event.what) end)
    world:restore(world:snapshot())
    server:poll()
    hit("early", last)
    assert.equal("early", settle())
  end)

  it("judges an entity that was never committed by its handle, whatever else it hides", function()
    world:spawn(Hidden)
    world:prefab "bullet"
    world:prefab "dart"
    start(function(id, entity) return shows(id, entity) and entity:prefab() ~= "dart" end)
    for _, prefab in ipairs { "dart", "bullet" } do
      world:defer(function()
        local shot = world:spawn(prefab)
        hit(prefab, shot)
        shot:despawn()
      end)
    end
    assert.equal("bullet", settle())
    assert.matches("Hit is withheld from a client", helper.problems[1])
  end)
end)
