-- Spatial indexes over a query: shapes, searches, pairs, staged changes and lifetime.
local expect = require "tests.support.expect"
local helper = require "tests.spec.addons.helper"
local relics = require "relics"
local spatial = require "relics.addons.spatial"

local raises = expect.raises
local At = spatial.Position2D
local Health = relics.component("Health", { points = 10 })
local Near = relics.component("Near", { count = 0, x = 0, small = relics.field.u8() })

local world, index
before_each(function()
  world = relics.newWorld()
  index = spatial.index2d(world)
end)

local function row(count)
  local entities = {}
  for i = 1, count do
    entities[i] = world:spawn(At(i, 0), Health, Near)
  end
  return entities
end

describe("shapes", function()
  it("find what the searches of the same form do", function()
    local deep = spatial.index3d(world)
    world:spawnMany(500, At, spatial.Position3D, function(entity)
      local x, y, z = world:random(-9, 9), world:random(-9, 9), world:random(-9, 9)
      entity:set(At(x, y), spatial.Position3D(x, y, z))
    end)
    assert.is_true(#index:circle(1, 2, 5) > 50)
    assert.same(index:circle(1, 2, 5), index:region(spatial.Circle(1, 2, -5)))
    assert.same(index:rect(-3, 0, 4, 2), index:region(spatial.Rectangle(-3, 0, 4, 2)))
    assert.same(deep:sphere(1, 2, 3, 5), deep:region(spatial.Sphere(1, 2, 3, 5)))
    assert.same(deep:box(-3, 0, 1, 4, 2, 8), deep:region(spatial.Box(-3, 0, 1, 4, 2, 8)))
    assert.same(index:circle(0, 0, 4), index:region(spatial.Sphere(0, 0, 3, 5)))
    assert.same({}, index:region(spatial.Rectangle(4, 0, -3, 2)))
  end)

  it("hold no NaN, and are made of numbers", function()
    assert.is_false(spatial.Rectangle(0, 0, 1, 1):containsPoint(0 / 0, 0))
    raises("bad_argument", function() spatial.Circle(1, 2) end, "3 numbers")
  end)

  it("come with components for extents", function()
    local entity = world:spawn(spatial.Bounds2D { halfWidth = 2 }, spatial.AABB { centerZ = 3 })
    assert.same({ 2, 3 }, { entity:get(spatial.Bounds2D).halfWidth, entity:get(spatial.AABB).centerZ })
  end)
end)

describe("searches", function()
  it("include their borders", function()
    local entity = world:spawn(At(3, 4))
    assert.same({ entity }, index:circle(0, 0, 5))
    assert.same({ entity }, index:circle(0, 0, -5))
    assert.same({ entity }, index:circle(3, 4, 0))
    assert.same({ entity }, index:rect(3, 4, 3, 4))
    assert.same({}, index:rect(4, 5, 0, 0))
    assert.same({ { entity }, { 5 } }, { index:nearest(0, 0, math.huge, 5) })
    assert.same({ {}, {} }, { index:nearest(0, 0, 0) })
    assert.equal(5, spatial.distance2d(0, 0, 3, 4))
    assert.equal(3, spatial.distance3d(1, 1, 1, 2, 3, 3))
  end)

  it("measure distances whose squares overflow", function()
    local farther, far = world:spawn(At(3e200, 0)), world:spawn(At(0, -1e200))
    assert.same({ { far, farther }, { 1e200, 3e200 } }, { index:nearest(0, 0, 2) })
    assert.same({ far }, index:circle(0, 0, 2e200))
    assert.same({ far }, (index:nearest(0, 0, 2, 2e200)))
  end)

  it("count a point with a NaN, and find it once it is somewhere", function()
    local lost = world:spawn(At(0 / 0, 0))
    assert.is_true(index:contains(lost))
    assert.same({}, index:circle(0, 0, math.huge))
    lost:write(At, "x", 1)
    assert.same({ lost }, index:circle(0, 0, math.huge))
    assert.same({}, index:circle(0 / 0, 0, math.huge))
  end)

  it("give results that narrow a query", function()
    local entities = row(5)
    entities[2]:remove(Health)
    assert.same({ entities[1] }, world:query(Health):withIndex(index:circle(0, 0, 2)):entities())
  end)

  it("stay right once an index has been searched enough to keep its handles", function()
    local entities = row(400)
    local function check(expected)
      for _ = 1, 3 do
        assert.equal(#index:entities(), #index:rect(0, 0, 999, 9))
      end
      assert.same(expected, index:circle(2, 0, 1))
    end
    local a, b, c = table.unpack(entities)
    local snapshot = world:snapshot()
    check { a, b, c }
    world:defer(function()
      b:despawn()
      check { a, c }
    end)
    for _ = 1, 2 do
      local newcomer = world:spawn(At(2, 1))
      check { a, c, newcomer }
      newcomer:despawn()
    end
    world:observe(At, { onRemove = function() check { c } end })
    a:despawn()
    world:restore(snapshot)
    check { a, b, c }
  end)

  it("can measure in a kernel", function()
    local last, distance2d = row(3)[3], spatial.distance2d
    world:system("measure", {
      query = world:query(At, Near),
      compile = "require",
      each = function(_, at, near) near.x = distance2d(at.x, at.y, 0, 4) end,
    })
    world:tick(0)
    assert.equal(5, last:read(Near, "x"))
  end)

  it("refuse bad arguments", function()
    raises("bad_argument", function() index:circle("1", 0, 1) end, "x must be a number")
    raises("bad_argument", function() index:circle(0, 0, 0 / 0) end, "NaN")
    raises("bad_argument", function() index:nearest(0, 0, 1.5) end, "whole number")
    raises("bad_argument", function() index:sphere(0, 0, 0, 1) end, "2D")
    raises("bad_argument", function() index.circle(0, 0, 1) end, "colon")
    raises("bad_argument", function() index:region {} end, "containsPoint")
    raises("bad_argument", function() index:pairs(1) end, "function")
  end)
end)

describe("options", function()
  it("name any numeric fields", function()
    local Cell = relics.component("Cell", { column = relics.field.i16(), row = relics.field.f32(), name = "" })
    local cells = spatial.index2d(world, { component = Cell, fields = { "column", "row" } })
    local entity = world:spawn(Cell { column = -3, row = 0.5 })
    assert.same({ entity }, cells:circle(-3, 0.5, 0))
    raises("unknown_field", function() spatial.index2d(world, { component = Cell }) end, "Cell", "'x'")
    raises(
      "bad_argument",
      function() spatial.index2d(world, { component = Cell, fields = { "row", "name" } }) end,
      "name"
    )
    raises("bad_argument", function() spatial.index3d(world, { fields = { "x", "y" } }) end, "3 names")
    raises("bad_argument", function() spatial.index2d(world, { feilds = {} }) end, "fields")
    raises("bad_argument", function() spatial.index2d(world, { query = relics.newWorld():query(At) }) end, "another")
  end)

  it("name elements of an array, such as a node's place in the world", function()
    local scenegraph = require "relics.addons.scenegraph"
    local scene, fields = scenegraph.new(world), { { "position", 1 }, { "position", 3 } }
    local map = spatial.index2d(world, { component = scenegraph.WorldTransform, fields = fields })
    local ship, crew = scene:node "ship", {}
    for i = 1, 200 do
      crew[i] = scene:node("hand" .. i, ship, { position = { i, 5, -i } }):set(Near)
    end
    for moved, found in ipairs { crew[9], crew[8] } do
      scene:setLocal(ship, { position = { moved, 0, -moved } })
      world:tick(0)
      assert.same({ found }, map:circle(10, -10, 0))
    end
    scene:setLocal(crew[1], { position = { 0, 0, 50 } })
    world:tick(0)
    assert.same({ crew[1] }, map:circle(2, 48, 0))
    map:gather(1.5, Near, { x = { scenegraph.WorldTransform, "position", 2 } })
    assert.equal(10, crew[50]:read(Near, "x"))
    for problem, field in pairs { ["no such element"] = { "position", 4 }, ["is an array"] = "position" } do
      local options = { component = scenegraph.WorldTransform, fields = { fields[1], field } }
      raises("bad_argument", function() spatial.index2d(world, options) end, problem)
    end
  end)

  it("follow a query's filter, what it watches, and invalidate", function()
    local entities, least = row(100), 5
    local query = world
      :query(Health)
      :where(function(entity, health) return health.points > least and entity:read(Near, "count") == 0 end)
    local fit = spatial.index2d(world, { query = query, watches = { Near } })
    assert.equal(100, fit:count())
    entities[1]:write(Health, "points", 1)
    entities[2]:write(Near, "count", 1)
    assert.same({ entities[3] }, (coroutine.wrap(fit.nearest)(fit, 0, 0, 1)))
    least = 0
    fit:invalidate()
    assert.same({ entities[1] }, (fit:nearest(0, 0, 1)))
  end)

  it("recover from a filter that fails, uses the index or closes it", function()
    local action, narrowed
    narrowed = spatial.index2d(world, { query = world:query(At):where(function() return not action or action() end) })
    row(3)
    action = function() error "out of order" end
    assert.error_matches(function() narrowed:count() end, "out of order")
    action = function() return narrowed:count() end
    assert.error_matches(function() narrowed:count() end, "busy")
    action = nil
    assert.equal(3, narrowed:count())
    action = function() narrowed:close() end
    narrowed:invalidate()
    raises("closed", function() narrowed:count() end)
  end)
end)

describe("staged changes", function()
  it("hide the dead at once, and show the new at the commit", function()
    local entities, new = row(3), nil
    index:count()
    world:defer(function()
      entities[1]:despawn()
      new = world:spawn(At(0, 0))
      entities[3]:write(At, "x", 1.5)
      assert.same({ entities[2], entities[3] }, index:circle(0, 0, 2))
      assert.same({ entities[3] }, (index:nearest(0, 0, 1)))
    end)
    assert.same({ new }, (index:nearest(0, 0, 1)))
    assert.is_false(index:contains(entities[1]))
  end)

  it("leave the index right when it is read by an observer", function()
    local entities = row(100)
    world:observe(At, { onRemove = function() index:count() end })
    index:count()
    entities[1]:despawn()
    entities[2]:remove(At)
    assert.equal(98, index:count())
  end)

  it("let each row of a system see the moves before it", function()
    row(600)
    local seen = 0
    world:query(At):each(function(_, at)
      at.y = 10
      if at.x % 100 == 0 then seen = seen + #index:rect(0, 10, 1000, 10) end
    end)
    assert.equal(2100, seen)
    assert.equal(600, #index:rect(0, 10, 1000, 10))
  end)
end)

describe("pairs", function()
  it("lets its function move, search and despawn", function()
    local calls = 0
    row(100)
    index:pairs(1, function(a, b)
      calls = calls + 1
      a:write(At, "y", 1000)
      assert.same({ b }, index:circle(b:read(At, "x"), 0, 0))
      a:despawn()
      b:despawn()
    end)
    assert.equal(100 - 2 * calls, world:count())
    index:pairs(1, error)
  end)

  it("comes in the same order after a restore", function()
    local entities = row(300)
    local function order()
      local ids = {}
      index:pairs(2, function(a, b) ids[#ids + 1] = a:id() .. " " .. b:id() end)
      return ids
    end
    index:count()
    entities[7]:write(At, "x", 200.5)
    index:count()
    local snapshot, before = world:snapshot(), order()
    world:restore(snapshot)
    assert.same(before, order())
  end)
end)

describe("gather", function()
  it("sums over neighbours, the entity itself left out", function()
    local entities = row(3)
    index:gather(1, Near, { count = "count", x = { At, "x" } })
    assert.same({ 1, 2 }, { entities[1]:read(Near, "count", "x") })
    assert.same({ 2, 4 }, { entities[2]:read(Near, "count", "x") })
  end)

  it("does not count a neighbour whose despawn is staged", function()
    local entities = row(3)
    world:defer(function()
      entities[1]:despawn()
      index:gather(1, Near, { count = "count", x = { At, "x" } })
    end)
    assert.same({ 1, 3 }, { entities[2]:read(Near, "count", "x") })
  end)

  it("refuses what it cannot read or store", function()
    raises("bad_argument", function() index:gather(1, Near, { small = "count" }) end, "Near.small")
    raises("bad_argument", function() index:gather(1, Near, { x = "sum" }) end, '"count"')
    raises("unknown_field", function() index:gather(1, Near, { x = { At, "z" } }) end, "'z'")
    local sums = {}
    for i = 1, 17 do
      sums["field" .. i] = "count"
    end
    raises("limit", function() index:gather(1, Near, sums) end, "16")
  end)
end)

describe("an index's life", function()
  it("follows a restore and a clear", function()
    local entities = row(3)
    local snapshot = world:snapshot()
    world:clear()
    assert.equal(0, index:count())
    world:restore(snapshot)
    assert.same(entities, index:circle(0, 0, 3))
  end)

  it("follows a component whose fields change", function()
    local function declare(fields) return relics.component("Spot", fields) end
    local entity = world:spawn(declare { x = 1, y = 2 })
    local spots = spatial.index2d(world, { component = relics.lookup "Spot" })
    assert.equal(1, spots:count())
    declare { a = "", x = relics.field.f32(), y = relics.field.i8() }
    assert.same({ entity }, spots:circle(1, 2, 0))
    declare { x = 0 }
    raises("unknown_field", function() spots:count() end, "'y'")
  end)

  it("ends with its script", function()
    local made = {}
    local reload = helper.use(world, "shared[#shared + 1] = require('relics.addons.spatial').index2d(world)", made)
    row(2)
    reload()
    raises("closed", function() made[1]:count() end)
    assert.equal(2, made[2]:count())
  end)

  it("ends with its world, and gives its memory back", function()
    row(1000)
    index:count()
    local bytes = world:stats().bytes
    index:close()
    assert.is_true(world:stats().bytes < bytes - 32000)
    index = spatial.index2d(world)
    world:close()
    raises("closed", function() index:circle(0, 0, 1) end)
  end)

  it("reports a world's memory limit, and goes on when there is room", function()
    world = relics.newWorld { memoryLimit = 2 << 20 }
    index = spatial.index2d(world)
    world:spawnMany(22000, At)
    raises("no_memory", function() index:count() end)
    world:clear()
    world:spawn(At)
    assert.equal(1, index:count())
  end)

  it("refuses a region that changes it", function()
    local entities = row(3)
    local function meddle()
      entities[1]:write(At, "y", 1)
      return index:count()
    end
    raises("busy", function() index:region { containsPoint = meddle } end)
  end)

  for _, victim in ipairs { "world", "index", "entities" } do
    it("survives a finalizer that ends the " .. victim, function()
      helper.withFinalizers(function()
        world = relics.newWorld()
        index = spatial.index2d(world)
        world:spawnMany(600, At, function() end)
        world:spawnMany(3, At(1, 0)) -- These have no handles yet.
        return function()
          local found, distances = index:nearest(1, 0, 70)
          assert(#found == #distances)
          index:circle(0, 0, 1)
          index:region { containsPoint = function(_, x) return x == 1 and {} end }
          index:pairs(0, function(a) a:despawn() end)
        end, function()
          if victim == "entities" then return world:clear(), index:count() end
          local closing = victim == "world" and world or index
          closing:close()
        end
      end)
    end)
  end
end)
