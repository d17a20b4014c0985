-- world:compact(): what it frees, and what it must leave as it was.
local expect = require "tests.support.expect"
local helper = require "tests.spec.helper"
local native = require "relics.native"
local relics = require "relics"

local field, ChildOf = relics.field, relics.ChildOf
local Grain = relics.component("Grain", { n = 0, label = "", bag = field.any() }, { monitored = true })
local Husk = relics.component "Husk"
local Sticks = relics.relationship("Sticks", { sparse = true, reverseIndex = true, fields = { force = 0 } })
local Faces = relics.relationship("Faces", { fields = { angle = 0 } })

--- All that a program can see of the entities, in the order of loops and edges.
local function describeAll(world)
  local lines = {}
  for entity, grain in world:query(Grain):iter() do
    local words = { entity:id(), grain.n, grain.label, grain.bag and grain.bag[1] or "", tostring(entity:has(Husk)) }
    for _, relationship in ipairs { Sticks, Faces, ChildOf } do
      for _, edge in ipairs(entity:outgoing(relationship)) do
        words[#words + 1] = tostring(edge) .. edge.target:id()
      end
      for _, edge in ipairs(entity:incoming(relationship)) do
        words[#words + 1] = edge.source:id()
      end
    end
    lines[#lines + 1] = table.concat(words, " ")
  end
  return lines
end

describe("compacting", function()
  local world
  before_each(function() world = relics.newWorld() end)
  after_each(function() helper.finish(world) end)

  it("frees what a crowd took, in the core and in Lua", function()
    local heard, root = 0, world:spawn()
    local index = world:createIndex("grains", world:query(Grain), { key = { Grain, "n" } })
    world:observe(world:query(Grain), { onAdd = function() heard = heard + 1 end })
    local sorted = world:query(Grain):sortedBy(Grain, "n")
    world:snapshot() -- From now on the handles of the dead are listed too.
    world:compact()
    local bytes, kilobytes = world:stats().bytes, collectgarbage "count"
    world:spawnMany(20000, Grain, Sticks(root), function(entity, i)
      entity:write(Grain, "n", i, "label", "grain " .. i, "bag", { i })
      if i % 4 == 0 then entity:set(Faces(entity)) end
    end)
    assert.same({ 20000, 20000, 20000 }, { index:count(), #sorted:entities(), #sorted:entities() })
    world:query(Grain):despawn()
    world:compact()
    assert.is_true(world:stats().bytes < bytes + 4096, world:stats().bytes - bytes)
    assert.is_true(collectgarbage "count" < kilobytes + 300, collectgarbage "count" - kilobytes)
    world:spawn(Grain { n = 7 })
    assert.same({ 1, 1, 20001 }, { index:count(), #index:find(7), heard })
  end)

  it("keeps every entity, value and order, and never gives an id out again", function()
    local given, living = {}, {}
    local index = world:createIndex("husks", world:query(Husk))
    for round = 1, 12 do
      for i = 1, world:random(round % 3 == 0 and 6000 or 300) do
        local entity = world:spawn(Grain { n = i, label = "g" .. i, bag = i % 3 == 0 and { i } or nil })
        assert(not given[entity:id()], "an id came back")
        given[entity:id()], living[#living + 1] = entity, entity
        local other = living[world:random(#living)]
        if i % 2 == 0 then entity:set(Husk, Sticks(other, { force = i })) end
        if i % 7 == 0 then other:set(Faces(entity, { angle = i }), Sticks(entity)) end
      end
      for i = #living, 1, -1 do
        if i > 200 or world:random(3) == 1 then table.remove(living, i):despawn() end
      end
      local before = describeAll(world)
      world:compact()
      native.validate(world)
      assert.same(before, describeAll(world))
      assert.equal(world:query(Husk):count(), index:count())
      if round % 4 == 0 then world:restore(world:snapshot()) end
      for id, entity in pairs(given) do
        assert(world:entity(id) == (entity:alive() and entity or nil))
      end
    end
  end)

  it("has the lowest slots used first", function()
    world:spawnMany(5, Husk)
    world:query(Husk):despawn()
    world:compact()
    assert.same({ 1 << 32 | 1, 1 << 32 | 2 }, { world:spawn():id(), world:spawn():id() })
  end)

  it("has every way of spawning take the slots that have lost their records", function()
    local Seed = relics.component("CompactSeed", { n = 0 })
    world:prefab("husk", Husk)
    world:spawnMany(300, Seed)
    world:system("sow", { query = world:query(Seed), each = function() world:spawn(Husk) end })
    for _, spawn in ipairs {
      function() world:tick(1) end,
      function() world:spawnMany(300, "husk") end,
      function() world:defer(world.spawnMany, world, 300, Husk) end,
      function()
        world:query(Seed):each(function(seed) seed:clone():set(Husk) end)
      end,
    } do
      world:spawnMany(1000, Husk)
      world:query(Husk):despawn()
      world:compact()
      spawn()
      local husks = world:query(Husk):entities()
      assert.same({ 300, 301, 600 }, { #husks, husks[1]:id() & 0xffff, husks[300]:id() & 0xffff })
      assert.is_true(husks[1]:id() >> 32 > 0 and husks[300]:id() >> 32 > 0)
    end
  end)

  it("lets a rollback revive the handles of slots that have lost their records", function()
    world:spawnMany(500, Husk)
    local last, bytes = world:spawn(Husk), world:snapshot()
    world:clear()
    world:compact()
    world:restore(world:snapshot())
    world:restore(bytes)
    assert.is_true(last:alive())
  end)

  --- Loads an empty world of 900 slots, given its list of free ids as JSON.
  local function loadFree(free)
    local path = require("tests.support.shell").file()
    local file <close> = assert(io.open(path, "w"))
    file:write [[{"format": "relics-lua", "version": 2, "metadata": {"epoch": 0}, "entities": [], "slots": 900,
      "random": ["0000000000000001", "0000000000000001", "0000000000000001", "0000000000000001"], "free": ]]
    file:write(free, "}"):flush()
    world:load(path)
    os.remove(path)
  end

  it("does not let one worn slot use up the generations of its neighbours", function()
    local worn = 2097000 << 32 | 2
    loadFree(("[%d, 1, %d]"):format(worn, 7 << 32 | 3))
    world:compact()
    assert.same({ 7 << 32 | 1, worn, 7 << 32 | 3 }, { world:spawn():id(), world:spawn():id(), world:spawn():id() })
  end)

  it("does not use a slot again that has run out of generations", function()
    loadFree '[{"first": 1, "count": 300, "step": 1}, {"first": 601, "count": 100, "step": 1}]'
    local hash = world:hash()
    world:compact()
    assert.equal(hash, world:hash())
    for i = 1, 402 do
      assert.equal(i <= 300 and i or i <= 400 and i + 300 or i + 500, world:spawn():id())
    end
  end)

  it("leaves a suspended loop the right handles, and a system its unseen changes", function()
    local a, b, c = world:spawn(Grain), world:spawn(Grain), world:spawn(Grain)
    local seen = {}
    world:system("see", { query = world:query(Grain):changed(Grain), each = function(e) seen[#seen + 1] = e end })
    world:spawnMany(1000, Grain)
    world:tick(1)
    local step = coroutine.wrap(function()
      for entity in world:query(Grain):iter() do
        coroutine.yield(entity)
      end
    end)
    assert.equal(a, step())
    world:query(Grain):where(function(entity) return entity:id() > 3 end):despawn()
    c:write(Grain, "n", 1)
    world:compact()
    assert.same({ b, c }, { step(), step() })
    seen = {}
    world:tick(1)
    assert.same({ c }, seen)
  end)

  it("works at the memory limit", function()
    local small <close> = relics.newWorld { memoryLimit = 200000 }
    while pcall(small.spawn, small, Husk) do
    end
    small:clear()
    small:compact()
    assert.is_true(small:stats().bytes < 10000)
  end)

  it("is busy in a scope, and notices a finalizer that closes the world", function()
    expect.raises("busy", function() world:defer(world.compact, world) end, "compact")
    local other = relics.newWorld()
    collectgarbage "stop"
    setmetatable({}, { __gc = function() other:close() end })
    expect.raises("closed", function() other:compact() end)
    collectgarbage "restart"
  end)
end)
