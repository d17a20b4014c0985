-- Saves that keep transient data, for an exact rollback.
local helper = require "tests.spec.saves.helper"
local relics = require "relics"
local sample = require "tests.spec.saves.sample"

local Place, Wake = sample.Place, sample.Wake
local Sights = relics.relationship("Sights", { fields = { range = 0 }, transient = true })
local Sail = relics.component("Sail", {}, { requires = { Wake } })

local function order(world) return helper.ids(world:query(Place):entities()) end

for _, ending in ipairs(helper.ENDINGS) do
  describe("a ." .. ending .. " save with transient data", function()
    local path = helper.scratch(before_each, after_each)

    local function copyOf(world)
      local copy = relics.newWorld()
      copy:prefab("boat", Place, Wake { length = 99 })
      world:save(path("frame." .. ending), { transient = true })
      copy:load(path("frame." .. ending))
      assert(copy:snapshot { transient = true } == world:snapshot { transient = true }, "the copy is not exact")
      assert.equal(world:hash(), copy:hash())
      return copy
    end

    it("keeps its values, its edges and the order that it causes", function()
      local world = relics.newWorld()
      world:prefab("boat", Place)
      local first = world:spawn(Place, Wake { length = 3 })
      world:spawn(Place, sample.Afloat)
      local last = world:spawn(Place, Sights(first, { range = 8 }))
      local copy = copyOf(world)
      assert.same(order(world), order(copy))
      assert.equal(3, copy:entity(first:id()):get(Wake).length)
      assert.equal(8, copy:entity(last:id()):get(Sights, copy:entity(first:id())).range)
      assert.is_false(copy:spawn("boat"):has(Wake))
      copy:restore(world:snapshot())
      assert.are_not.same(order(world), order(copy))
    end)

    it("does not bring back a required component that had been removed", function()
      local world = relics.newWorld()
      world:prefab("boat", Place, Wake { length = 5 })
      local boat = world:spawn(Sail)
      boat:remove(Wake)
      local copy = copyOf(world)
      assert.is_false(copy:entity(boat:id()):has(Wake))
      assert.equal(5, copy:spawn("boat"):get(Wake).length)
    end)
  end)
end

describe("a snapshot with transient data", function()
  it("keeps what a system has seen of it", function()
    local Glow = relics.component("Glow", { level = 0 }, { transient = true, monitored = true })
    local world, seen = relics.newWorld(), {}
    world:system("glow", { query = world:query(Glow):changed(Glow), each = function(e) seen[#seen + 1] = e end })
    world:spawn(Glow)
    world:tick(0)
    local fresh = world:spawn(Glow)
    world:restore(world:snapshot { transient = true })
    seen = {}
    world:tick(0)
    assert.same({ fresh }, seen)
  end)

  it("replays a game that depends on the order of loops", function()
    local Alarm = relics.event("Alarm", { on = relics.field.entity() })
    local world <close> = relics.newWorld { seed = 3 }
    local moves = {
      function(entity) entity:set(Wake) end,
      function(entity) entity:remove(Wake) end,
      function(entity, other) entity:set(Sights(other)) end,
      function(entity) entity:disable() end,
      function(entity) entity:enable() end,
      function(entity) world:after(2, Alarm { on = entity }, entity) end,
    }
    world:observe(Alarm, function(alarm) world:spawn(Place, relics.ChildOf(alarm.on)) end)
    world:spawnMany(10, Place)
    local function play()
      for _ = 1, 3 do
        local entities = world:query(Place):includeDisabled():entities()
        for _, entity in ipairs(entities) do
          moves[world:random(#moves)](entity, entities[world:random(#entities)])
        end
        world:tick(1)
      end
      return world:snapshot { transient = true }
    end
    for _ = 1, 4 do
      local before, after = world:snapshot { transient = true }, play()
      world:restore(before)
      assert(play() == after, "the replay differs")
    end
  end)

  it("can be of a part", function()
    local world = relics.newWorld()
    local boat = world:spawn(Place, Wake { length = 2 })
    world:spawn(Wake)
    local bytes = world:snapshot { query = world:query(Place), transient = true }
    assert.equal(2, world:restore(bytes, { merge = true }).ids[boat:id()]:get(Wake).length)
    assert.equal(3, world:count())
  end)
end)
