-- One field over all of a query's matches.
local expect = require "tests.support.expect"
local helper = require "tests.spec.helper"
local relics = require "relics"

local field, raises = relics.field, expect.raises
local Stats = relics.component("Stats", {
  x = 0,
  level = field.u8(),
  flag = false,
  name = "",
  friend = field.entity(),
  data = field.any(),
  color = field.i16 { 1, 2, 3 },
})
local Watched = relics.component("Watched", { v = 0 }, { monitored = true })
local Tag = relics.component "Tag"

local world, query, a, b, c
before_each(function()
  world = relics.newWorld()
  query = world:query(Stats)
  a, b, c = world:spawn(Stats { x = 1 }), world:spawn(Stats { x = 3 }, Tag), world:spawn(Stats { x = 2 })
end)
after_each(function() helper.finish(world) end)

describe("a column", function()
  it("reads as an array, in loop order", function()
    local column = query:column(Stats, "x")
    assert.same({ a, c, b }, query:entities())
    assert.same({ 3, 1, 2, 3 }, { #column, column[1], column[2], column[3.0], column[0], column[4] })
    assert.same({ 1, 2, 3 }, column:toTable())
    assert.same({ 1, 2, 3 }, helper.collect(ipairs(column)))
    assert.equal(string.pack("ddd", 1, 2, 3), column:bytes())
    assert.same({ 6, 1, 3 }, { column:sum(), column:min(), column:max() })
  end)

  it("writes by position, from an array, or all alike", function()
    local column = query:column(Stats, "x")
    column[3] = 9
    assert.equal(9, b:get(Stats).x)
    column:assign { 4, 5, 6 }
    assert.same({ 4, 6, 5 }, { a:get(Stats).x, b:get(Stats).x, c:get(Stats).x })
    column:fill(7)
    assert.same({ 7, 7, 7 }, column:toTable())
  end)

  it("is assigned from another column or from bytes, and listed by pairs", function()
    local xs, levels = query:column(Stats, "x"), query:column(Stats, "level")
    levels:assign(xs)
    xs:assign(string.pack("ddd", 4, 5.5, 6))
    assert.same({ { 1, 2, 3 }, { 4, 5.5, 6 } }, { helper.plain(levels), helper.plain(xs) })
    xs:assign(query:sortedBy(Stats, "x", "desc"):column(Stats, "x"))
    assert.same({ 6, 5.5, 4 }, xs:toTable())
    raises("bad_value", function() levels:assign(xs) end)
    raises("bad_argument", function() levels:assign "ab" end)
    raises("bad_argument", function() query:column(Stats, "name"):assign "abc" end)
    assert.same({ 1, 2, 3 }, levels:toTable())
  end)

  it("follows the query's refinements and order", function()
    local column = query
      :where(function(_, stats) return stats.x > 1 end)
      :sortedBy(Stats, "x", "desc")
      :column(Stats, "x")
    assert.same({ 3, 2 }, column:toTable())
    column:assign { -1, 0 }
    assert.same({ 1, -1, 0 }, { a:get(Stats).x, b:get(Stats).x, c:get(Stats).x })
  end)

  it("is one element of an array field", function()
    query:column(Stats, "color", 2):assign { -7, 8, 9 }
    assert.same({ 1, -7, 3 }, { table.unpack(a:get(Stats).color) })
    assert.equal(string.pack("i2i2i2", 3, 3, 3), query:column(Stats, "color", 3):bytes())
  end)

  it("holds bools, strings, entities and any values", function()
    for name, values in pairs {
      flag = { true, false, true },
      name = { "a", "", "c" },
      friend = { c, b },
      data = { {}, 1 },
    } do
      local column = query:column(Stats, name)
      column:assign(values)
      assert.same(values, column:toTable())
      column:fill(values[1])
      assert.equal(values[1], b:read(Stats, name))
    end
  end)

  for _, kind in ipairs { "f32", "f64", "i8", "i16", "i32", "i64", "u8", "u16", "u32" } do
    it("of " .. kind .. " reduces exactly as a loop would", function()
      local Number = relics.component("Number_" .. kind, { n = field[kind]() })
      world:spawnMany(700, Number, function(entity, i)
        entity:write(Number, "n", world:random(kind:find "u" and 0 or -100, 100) / (kind:find "f" and 7 or 1))
        if i % 7 == 0 then entity:set(Tag) end
      end)
      local sum, least, most = 0, math.huge, -math.huge
      for _, number in world:query(Number):iter() do
        sum, least, most = sum + number.n, math.min(least, number.n), math.max(most, number.n)
      end
      local column = world:query(Number):column(Number, "n")
      assert.same({ sum, least, most }, { column:sum(), column:min(), column:max() })
      assert.equal(math.type(sum), math.type(column:sum()))
      column:fill(3)
      assert.equal(2100, column:sum())
    end)
  end

  it("of nothing sums to zero, and has no least or greatest", function()
    local column = world:query(Watched):column(Watched, "v")
    column:fill(1)
    column:assign {}
    assert.same({ 0, 0, "" }, { #column, column:sum(), column:bytes(), column:min(), column:max() })
  end)

  it("reads a shared component and an exclusive edge", function()
    local Mesh = relics.component("Mesh", { scale = 2 }, { shared = true })
    world:prefab("tree", Mesh)
    world:spawnMany(3, "tree")
    local scales = world:query(Mesh):column(Mesh, "scale")
    scales[1] = 5
    assert.same({ 5, 5, 5 }, scales:toTable())
    helper.eachStorage(function(_, declare)
      local In = declare("In", { exclusive = true, fields = { slot = 1 } })
      query:set(In(a))
      world:query(In):column(In, "slot"):fill(4)
      assert.equal(4, c:get(In).slot)
    end)
  end)

  it("changes nothing when a value is refused", function()
    local column = query:column(Stats, "level")
    raises("bad_value", function() column:assign { 1, 2, 256 } end, "level")
    raises("bad_argument", function() column:assign { 1, 2 } end)
    raises("bad_argument", function() column:assign { 1, 2, 3, 4 } end)
    raises("bad_value", function() column:fill "1" end)
    raises("bad_value", function() column[1] = 0.5 end)
    raises("bad_argument", function() column[4] = 1 end)
    assert.same({ 0, 0, 0 }, column:toTable())
  end)

  it("refuses what is no column, or no number", function()
    raises("unknown_field", function() query:column(Stats, "levl") end, "'level'")
    raises("missing_component", function() query:column(Watched, "v") end, "Watched")
    raises("bad_argument", function() query:column(Stats, "color") end, "element")
    raises("bad_argument", function() query:column(Stats, "color", 4) end)
    raises("bad_argument", function() query:column(Stats, "x", 1) end)
    raises("bad_argument", function() query:column(Stats, "flag"):sum() end)
    raises("bad_argument", function() query:column(Stats, "name"):bytes() end)
  end)

  it("outlives changes to other entities", function()
    local column = query:column(Stats, "x")
    world:spawnMany(100, Watched)
    world:spawn(Stats):despawn()
    b:set(Watched)
    assert.same({ 1, 2, 3 }, column:toTable())
  end)

  it("is stale for good once its matches change", function()
    local column = query:column(Stats, "x")
    local extra = world:spawn(Stats)
    raises("stale_view", function() return #column end)
    extra:despawn()
    raises("stale_view", function() return column[1] end)
    raises("stale_view", function() column:fill(1) end)
  end)

  it("is stale, and writes nothing, once an entity has lost the component", function()
    a:set(Watched)
    c:set(Watched)
    local column = query:without(Tag):column(Watched, "v")
    c:remove(Watched)
    raises("stale_view", function() column:fill(1) end)
    assert.equal(0, a:get(Watched).v)
  end)

  it("lasts until the commit, and agrees with the entities meanwhile", function()
    local column = query:column(Stats, "x")
    world:defer(function()
      b:despawn()
      c:remove(Stats)
      c:set(Stats { x = 8 })
      assert.equal(12, column:sum())
      column:fill(5)
    end)
    assert.equal(5, c:get(Stats).x)
    raises("stale_view", function() column:sum() end)
  end)

  it("reports each real change to observers", function()
    query:set(Watched)
    local log, column = {}, query:column(Watched, "v")
    world:observe(Watched, { onChange = function(...) log[#log + 1] = { ... } end })
    column:assign { 0, 1, 2 }
    column:fill(2)
    column[1] = 2
    assert.same({ { c, "v", 0, 1 }, { b, "v", 0, 2 }, { a, "v", 0, 2 }, { c, "v", 1, 2 } }, log)
  end)
end)
