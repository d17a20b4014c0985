-- Lazy, materialized and keyed indexes.
local expect = require "tests.support.expect"
local helper = require "tests.spec.helper"
local relics = require "relics"
local support = require "tests.spec.kernel.support"
local twins = require "tests.spec.kernel.twins"

local field, matches, raises = relics.field, helper.matches, expect.raises
local Health = relics.component("Health", { hp = 10 }, { args = { "hp" } })
local Unit = relics.component("Unit", {
  team = "",
  rank = field.u8(),
  speed = 0,
  awake = false,
  leader = field.entity(),
  data = field.any(),
})
local Tag = relics.component "Tag"

local world, a, b, c
before_each(function()
  world = relics.newWorld()
  a = world:spawn(Health(1), Unit { team = "red", rank = 1 })
  b = world:spawn(Health(9), Unit { team = "blue", rank = 1, awake = true })
  c = world:spawn(Health(2), Unit { team = "red", speed = -0.0, leader = a })
end)
after_each(function() helper.finish(world) end)

local function weak()
  return world:query(Health):where(function(_, health) return health.hp < 5 end)
end

for _, materialized in ipairs { false, true } do
  local function create(query, options)
    options = options or {}
    options.materialized = materialized
    return world:createIndex("test", query, options)
  end

  describe(materialized and "a materialized index" or "a lazy index", function()
    it("has its query's matches, in loop order, and is found by name", function()
      local index = create(weak():sortedBy(Health, "hp", "desc"))
      matches({ a, c }, index)
      assert.same({ c, a }, index:entities())
      assert.same({ false, index, "test" }, { index:contains(b), world:index "test", index:name() })
    end)

    it("follows spawns, despawns and components", function()
      local index = create(weak():without(Tag))
      matches({ a, c }, index)
      a:despawn()
      local heir = world:spawn(Health(0))
      c:set(Tag)
      matches({ heir }, index)
      assert.is_false(index:contains(a))
      world:clear()
      matches({}, index)
    end)

    it("follows every kind of store", function()
      local index, all = create(weak()), world:query(Health)
      for _, store in ipairs {
        function(hp) b:write(Health, "hp", hp) end,
        function(hp) b:get(Health).hp = hp end,
        function(hp) b:set(Health(hp)) end,
        function(hp) all:set(Health(hp)) end,
        function(hp) all:column(Health, "hp"):fill(hp) end,
        function(hp) all:column(Health, "hp")[2] = hp end,
        function(hp)
          all:each(function(_, health) health.hp = hp end)
        end,
        function(hp)
          for _, health in all:iter() do
            health.hp = hp
          end
        end,
      } do
        for _, hp in ipairs { 0, 9 } do
          store(hp)
          assert.equal(hp == 0, index:contains(b))
        end
      end
    end)

    it("is current in the middle of the loop that writes", function()
      local index = create(weak())
      world:query(Health):each(function(entity, health)
        health.hp = 10 - health.hp
        assert.equal(health.hp < 5, index:contains(entity))
      end)
    end)

    it("follows what it watches", function()
      local awake = world:query(Health):where(function(entity) return entity:read(Unit, "awake") end)
      local index = create(awake, { watches = { Unit } })
      matches({ b }, index)
      a:write(Unit, "awake", true)
      matches({ a, b }, index)
    end)

    it("follows a shared value, and a via target", function()
      local Mesh = relics.component("Mesh", { big = false }, { shared = true })
      world:prefab("tree", Mesh)
      local trees = { world:spawn "tree", world:spawn("tree", Tag) }
      local index = create(world:query(Mesh):where(function(_, mesh) return mesh.big end))
      matches({}, index)
      trees[1]:write(Mesh, "big", true)
      matches(trees, index)

      c:set(relics.ChildOf(b))
      index =
        create(world:query(relics.via(relics.ChildOf, Health)):where(function(_, health) return health.hp < 5 end))
      matches({}, index)
      b:write(Health, "hp", 0)
      matches({ c }, index)
      b:remove(Health)
      matches({}, index)
    end)

    it("follows the sets in its query", function()
      local limit = 5
      local inner =
        world:createIndex("inner", world:query(Health):where(function(_, health) return health.hp < limit end))
      local index = create(world:query(Unit):withIndex(inner), { key = { Unit, "rank" } })
      matches({ a, c }, index)
      limit = 100
      matches({ a, b, c }, index)
      assert.same({ a, b }, index:find(1))
    end)

    it("sees staged changes at the commit", function()
      local index = create(weak())
      world:defer(function()
        world:spawn(Health(0))
        a:despawn()
        c:remove(Health)
        assert.same({ 2, true }, { index:count(), index:contains(a) })
        assert.same({}, helper.collect(index:iter()))
      end)
      assert.equal(1, index:count())
    end)

    it("has lost the dying by the time their observers run", function()
      local index, count = create(weak()), nil
      index:count()
      world:observe(world, { onDespawn = function() count = index:count() end })
      a:despawn()
      assert.equal(1, count)
    end)

    it("has a loop that yields views and stages changes", function()
      local sum = 0
      for entity, health in create(weak()):iter() do
        sum = sum + health.hp
        entity:despawn()
        assert.equal(3, world:count())
      end
      assert.same({ 3, 1 }, { sum, world:count() })
    end)

    it("finds by a key of each kind", function()
      local function find(name, value) return create(world:query(Unit), { key = { Unit, name } }):find(value) end
      assert.same({ { a, c }, {}, {} }, { find("team", "red"), find("team", "green"), find("team", "") })
      assert.same(
        { { a, b }, { a, b }, {}, {} },
        { find("rank", 1), find("rank", 1.0), find("rank", 1.5), find("rank", 257) }
      )
      assert.same({ { a, b, c }, {} }, { find("speed", 0), find("speed", 0 / 0) })
      assert.same({ { b }, { a, c } }, { find("awake", true), find("awake", false) })
      assert.same({ { c }, { a, b } }, { find("leader", a), find("leader", nil) })
    end)

    it("finds by a key that changes, among its members only", function()
      local index = create(weak(), { key = { Unit, "team" } })
      assert.same({ { a, c }, {} }, { index:find "red", index:find "blue" })
      a:write(Unit, "team", "blue")
      b:write(Health, "hp", 0)
      assert.same({ { c }, { a, b } }, { index:find "red", index:find "blue" })
      c:remove(Unit)
      assert.same({ {}, 3 }, { index:find "red", index:count() })
    end)

    it("finds a dead entity's followers under nil", function()
      local index = create(world:query(Unit), { key = { Unit, "leader" } })
      index:count()
      a:despawn()
      assert.same({}, index:find(a))
      helper.sameEntities({ b, c }, index:find(nil))
    end)

    it("recovers from a predicate's error", function()
      local broken = false
      local index = create(weak():where(function() return not broken or error "picky" end))
      index:count()
      broken = true
      b:write(Health, "hp", 0)
      expect.fails(function() index:count() end, "picky")
      broken = false
      matches({ a, b, c }, index)
    end)

    it("survives a predicate that reads it, removes it or despawns", function()
      local index, meddle
      local function meddling()
        return create(weak():where(function(entity) return meddle(entity) or true end))
      end
      index, meddle = meddling(), function() index:count() end
      expect.fails(function() index:count() end, "relics[")
      index, meddle = meddling(), function() index:remove() end
      pcall(index.entities, index)
      raises("unknown_name", function() index:count() end)
      index, meddle = meddling(), a.despawn
      assert.same({}, index:entities())
    end)

    it("is unknown once it is removed or replaced", function()
      local old = create(weak())
      local user = world:query(Health):withIndex(old)
      local new = create(world:query(Health))
      raises("unknown_name", function() old:count() end, "test")
      raises("unknown_name", function() user:count() end, "test")
      old:remove()
      assert.equal(3, world:index("test"):count())
      new:remove()
      raises("unknown_name", function() world:index "test" end)
    end)
  end)
end

describe("an index", function()
  it("that is materialized judges only what has changed", function()
    world:spawnMany(1000, Health)
    local asked = 0
    local query = world:query(Health):where(function(_, health)
      asked = asked + 1
      return health.hp < 5
    end)
    local index = world:createIndex("weak", query, { materialized = true })
    assert.equal(2, index:count())
    asked = 0
    b:write(Health, "hp", 0)
    assert.same({ 3, 3, 1 }, { index:count(), #index:entities(), asked })
  end)

  it(
    "finds an entity key under nil once its target's despawn is staged, and under the target until the commit",
    function()
      local Aim = relics.component("Aim", { at = field.entity() })
      a:set(Aim { at = b })
      local index = world:createIndex("aims", world:query(Aim), { key = { Aim, "at" } })
      world:defer(function()
        b:despawn()
        assert.same({ { a }, { a } }, { index:find(nil), index:find(b) })
      end)
      assert.same({ { a }, {} }, { index:find(nil), index:find(b) })
    end
  )

  it("of changes empties when its query's loop has used them", function()
    local Watched = relics.component("Watched", { v = 0 }, { monitored = true })
    local query = world:query(Watched):changed(Watched)
    local index = world:createIndex("news", query, { materialized = true })
    a:set(Watched)
    assert.equal(1, index:count())
    query:each(function() end)
    assert.equal(0, index:count())
  end)

  it("follows its key through a migration, and says when that is gone", function()
    local Card = relics.component("Card", { suit = field.u8(3) })
    a:set(Card)
    local index = world:createIndex("cards", world:query(Card), { key = { Card, "suit" } })
    assert.same({ a }, index:find(3))
    relics.component("Card", { back = "", suit = 0 })
    assert.same({ a }, index:find(3))
    relics.component("Card", { back = "" })
    raises("unknown_field", function() index:find(3) end, "suit")
    assert.equal(1, index:count())
  end)

  it("refuses bad arguments, and replaces nothing then", function()
    local query = world:query(Unit)
    local index = world:createIndex("units", query)
    raises("unknown_name", function() world:index "unit" end, "'units'")
    raises("bad_argument", function() world:createIndex("units", Unit) end)
    raises("bad_argument", function() world:createIndex("units", relics.newWorld():query()) end)
    raises("bad_argument", function() world:createIndex("units", query, { materialised = true }) end, "materialized")
    raises("bad_argument", function() world:createIndex("units", query, { watches = { "Unit" } }) end)
    raises("bad_argument", function() world:createIndex("units", query, { key = { Unit } }) end)
    raises("bad_argument", function() world:createIndex("units", query, { key = { Unit, "data" } }) end, "data")
    raises("unknown_field", function() world:createIndex("units", query, { key = { Unit, "taem" } }) end, "'team'")
    raises("bad_argument", function() index:find "red" end, "no key")
    raises("bad_value", function() world:createIndex("teams", query, { key = { Unit, "team" } }):find(1) end)
    assert.equal(3, index:count())
  end)
end)

describe("a key of several fields", function()
  local function create(...) return world:createIndex("units", world:query(Unit), { key = { Unit, ... } }) end

  it("finds the members that have all the values, and follows stores", function()
    local index = create("team", "rank", "speed", "awake")
    assert.same(
      { { a }, { b }, {} },
      { index:find("red", 1, 0, false), index:find("blue", 1, -0.0, true), index:find("red", 1, 0, true) }
    )
    a:get(Unit).speed = 2.5
    assert.same({ {}, { a } }, { index:find("red", 1, 0, false), index:find("red", 1, 2.5, false) })
    assert.same({ {}, {} }, { index:find("red", 300, 2.5, false), index:find("red", 1, 0 / 0, false) })
  end)

  it("takes nil for an entity field that names no live entity", function()
    local index, leader = create("leader", "team"), world:spawn()
    b:get(Unit).leader = leader
    assert.same({ { b }, {} }, { index:find(leader, "blue"), index:find(nil, "blue") })
    leader:despawn()
    assert.same({ {}, { b } }, { index:find(leader, "blue"), index:find(nil, "blue") })
  end)

  it("has one to four distinct fields, and needs a value for each", function()
    local five = { Unit, "team", "rank", "speed", "awake", "leader" }
    raises("limit", function() world:createIndex("bad", world:query(Unit), { key = five }) end)
    local index = world:createIndex("pairs", world:query(Unit), { key = { Unit, "team", "rank" } })
    for _, key in ipairs { { Unit }, { Unit, "team", "team" }, { Unit, "team", "data" }, { Unit, "team", 1 } } do
      raises("bad_argument", function() world:createIndex("bad", world:query(Unit), { key = key }) end)
    end
    raises("bad_argument", function() index:find "red" end)
    raises("bad_argument", function() index:find("red", 1, 2) end)
    raises("bad_value", function() index:find("red", "one") end)
  end)

  it("is looked up in a scalar kernel", function()
    twins.check({ twins.SIZE - 1 }, function(twin)
      local Body, found = support.Body, 0
      local index = twin:createIndex("bodies", twin:query(Body), { key = { Body, "x", "y", "state" } })
      local system = twins.tick(
        twin,
        function(_, body) found = found + #index:find(body.x + 1, body.y - 0.25, "idle") end
      )
      return system, found
    end)
  end)
end)
