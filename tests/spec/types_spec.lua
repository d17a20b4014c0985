-- Declaring types, the kinds of fields, and detached values.
local expect = require "tests.support.expect"
local helper = require "tests.spec.helper"
local relics = require "relics"

local field, raises = relics.field, expect.raises
local Position = relics.component("Position", { y = 0, x = 0 }, { args = { "x", "y" } })
local Tag = relics.component "Tag"

local world
before_each(function() world = relics.newWorld() end)
after_each(function() helper.finish(world) end)

describe("a type", function()
  it("reflects its name and its fields, ordered by name", function()
    local Mixed = relics.component("Mixed", { n = 1, b = true, s = "hi", t = { 1 }, c = field.u8 { 1, 2 } })
    assert.equal("Mixed", Mixed:name())
    assert.same({
      { name = "b", kind = "bool", default = true },
      { name = "c", kind = "u8", default = { 1, 2 } },
      { name = "n", kind = "f64", default = 1 },
      { name = "s", kind = "string", default = "hi" },
      { name = "t", kind = "any", default = { 1 } },
    }, Mixed:fields())
    assert.same({}, Tag:fields())
  end)

  it("is found by name, whatever its role", function()
    local Likes, Ping = relics.relationship "Likes", relics.event "Ping"
    assert.same(
      { Position, Likes, Ping, relics.ChildOf },
      helper.map({ "Position", "Likes", "Ping", "ChildOf" }, relics.lookup)
    )
    assert.is_nil(relics.lookup "Nothing")
  end)

  it("tells its role and its options, and is listed in the order of declaration", function()
    local Near, Sent = relics.relationship("Near", { sparse = true }), relics.event "Sent"
    assert.same({ "component", "relationship", "event" }, { Tag:role(), Near:role(), Sent:role() })
    assert.same({ {}, { sparse = true } }, { Tag:options(), Near:options() })
    assert.same({ Near, Sent }, { table.unpack(relics.types(), #relics.types() - 1) })
  end)

  it("serves every world of the state", function()
    local other <close> = relics.newWorld()
    local here, there = world:spawn(Position(1, 2)), other:spawn(Position(3, 4))
    assert.same({ 1, 3 }, { here:read(Position, "x"), (there:read(Position, "x")) })
  end)

  it("is the same object when it is declared again", function()
    assert.equal(Position, relics.component("Position", { x = 0, y = 0 }, { args = { "x", "y" } }))
    assert.equal(Tag, relics.component "Tag")
  end)

  it("may be repeated, but not changed, by another file", function()
    local function declareIn(file, fields)
      return load("return (...).component('Twice', " .. fields .. ")", "@" .. file)(relics)
    end
    local Twice = declareIn("first.lua", "{ a = 1 }")
    assert.equal(Twice, declareIn("second.lua", "{ a = 1 }"))
    expect.fails(function() declareIn("second.lua", "{ b = 1 }") end, "relics[conflict]", "first.lua:1", "second.lua:1")
    assert.equal("a", Twice:fields()[1].name)
  end)

  it("takes any new default of an any field, and only an equal one from another file", function()
    local function declareIn(file, default)
      local declare = load("local relics, value = ... return relics.component('Loose', { v = value })", "@" .. file)
      return declare(relics, field.any(default))
    end
    local json = require "relics.json"
    local function show(value) return json.encode(value, { bare = true }) end
    for _, default in ipairs { 0 / 0, 1, 0 / 0, 1, 1.0, 0.0, -0.0, { 1 }, { 0 / 0 }, {}, json.array {}, {} } do
      local Loose = declareIn("first.lua", default)
      assert.equal(show(default), show(world:spawn(Loose):read(Loose, "v")))
      assert.equal(Loose, declareIn("second.lua", default))
    end
  end)

  it("keeps its role", function()
    raises("conflict", function() relics.relationship "Position" end, "Position")
    raises("conflict", function() relics.relationship "ChildOf" end, "ChildOf")
  end)

  it("is one of any number", function()
    local entity, types = world:spawn(), {}
    for i = 1, 300 do
      types[i] = relics.component("Many" .. i, { v = i })
      entity:set(types[i])
    end
    assert.equal(300, #entity:components())
    assert.equal(300, entity:read(types[300], "v"))
    helper.matches({ entity }, world:query(types[1], types[65], types[300]))
  end)

  it("refuses a bad declaration, and stays undeclared", function()
    raises("bad_argument", function() relics.component(7) end)
    raises("bad_argument", function() relics.component "" end)
    raises("bad_argument", function() relics.component("Bad", 7) end)
    raises("bad_argument", function() relics.component("Bad", { 1, 2 }) end)
    raises("bad_argument", function() relics.component("Bad", { f = print }) end)
    raises("bad_argument", function() relics.component("Bad", {}, { monitord = true }) end, "monitord", "monitored")
    raises("bad_argument", function() relics.component("Bad", { x = 0 }, { shared = true, monitored = true }) end)
    raises("bad_argument", function() relics.component("Bad", {}, { requires = { "Tag" } }) end)
    raises("bad_argument", function() relics.component("Bad", {}, { requires = { relics.ChildOf } }) end)
    raises("unknown_field", function() relics.component("Bad", { size = 0 }, { args = { "sise" } }) end, "sise", "size")
    raises("bad_argument", function() field.f32(0, { requird = true }) end, "requird", "required")
    raises("bad_value", function() relics.component("Bad", { n = field.u8(256) }) end)
    assert.is_nil(relics.lookup "Bad")
  end)

  it("has at most 256 fields, and an array 1024 elements", function()
    local fields, elements = {}, {}
    for i = 1, 1024 do
      fields["f" .. (i % 256)], elements[i] = 0, i
    end
    assert.equal(256, #relics.component("Widest", fields):fields())
    local Longest = relics.component("Longest", { a = field.u16(elements) })
    assert.equal(1024, world:spawn(Longest):read(Longest, "a")[1024])
    fields.extra, elements[1025] = 0, 0
    raises("limit", function() relics.component("TooWide", fields) end)
    raises("limit", function() relics.component("TooLong", { a = field.u16(elements) }) end)
  end)
end)

describe("an integer field", function()
  for _, range in ipairs {
    { "i8", -128, 127 },
    { "i16", -32768, 32767 },
    { "i32", -(1 << 31), (1 << 31) - 1 },
    { "i64", math.mininteger, math.maxinteger },
    { "u8", 0, 255 },
    { "u16", 0, 65535 },
    { "u32", 0, (1 << 32) - 1 },
  } do
    local kind, least, most = table.unpack(range)
    it("of kind " .. kind .. " holds its range and nothing else", function()
      local Number = relics.component("Number_" .. kind, { n = field[kind]() })
      local view = world:spawn(Number):get(Number)
      assert.equal(0, view.n)
      for _, good in ipairs { least, most, 7.0 } do
        view.n = good
        assert.equal(good, view.n)
        assert.equal("integer", math.type(view.n))
      end
      local below, above = kind == "i64" and -2.0 ^ 64 or least - 1, kind == "i64" and 2.0 ^ 63 or most + 1
      for _, bad in ipairs { below, above, 0.5, 0 / 0, math.huge, "1", true } do
        raises("bad_value", function() view.n = bad end, "Number_" .. kind)
        raises("bad_value", function() Number { n = bad } end)
      end
      assert.equal(7, view.n)
    end)
  end
end)

describe("a field", function()
  local Kinds = relics.component("Kinds", {
    single = field.f32(),
    double = 0,
    flag = field.bool(),
    text = field.string(),
    other = field.entity(),
    thing = field.any(),
    color = field.u8 { 0, 0, 0, 255 },
  })
  local entity, view
  before_each(function()
    entity = world:spawn(Kinds)
    view = entity:get(Kinds)
  end)

  it(
    "starts as zero, false, empty or nil",
    function() assert.same({ 0, false, "" }, { view.single, view.flag, view.text, view.other, view.thing }) end
  )

  it("of a float kind reads as a float, and f32 rounds", function()
    view.double, view.single = 3, 0.1
    assert.equal("float", math.type(view.double))
    assert.equal(string.unpack("f", string.pack("f", 0.1)), view.single)
    view.double, view.single = -0.0, 1e300
    assert.same({ -math.huge, math.huge }, { 1 / view.double, view.single })
  end)

  it("takes no value of another type", function()
    for name, bad in pairs { double = "1", single = true, flag = 0, text = 1, other = 1, color = 1 } do
      raises("bad_value", function() view[name] = bad end, name)
      raises("bad_value", function() entity:write(Kinds, name, bad) end, name)
    end
    for _, name in ipairs { "double", "flag", "text", "color" } do
      raises("bad_value", function() view[name] = nil end, name)
    end
  end)

  it("holds any bytes as a string", function()
    for _, text in ipairs { "a\0b", "\xff\xfe", ("long"):rep(1e5), "" } do
      view.text = text
      assert.equal(text, view.text)
    end
  end)

  it("is found by a long name", function()
    local name = ("n"):rep(100)
    local Long = relics.component("Long", { [name] = 4 })
    assert.equal(4, world:spawn(Long):get(Long)[("n"):rep(50) .. ("n"):rep(50)])
  end)

  it("that is an array reads and writes by element or whole", function()
    assert.same({ 4, 255 }, { #view.color, view.color[4] })
    view.color[1] = 9
    assert.equal(9, entity:get(Kinds).color[1])
    view.color = { 1, 2, 3, 4 }
    local other = world:spawn(Kinds { color = view.color }):get(Kinds)
    view.color[2] = 7
    assert.same({ 1, 2, 3, 4 }, { table.unpack(other.color) })
  end)

  it("that is an array refuses a bad element, length or position, and keeps its values", function()
    raises("bad_value", function() view.color = { 1, 2, 3, 256 } end)
    raises("bad_value", function() view.color = { 1, 2, 3 } end)
    raises("bad_value", function() view.color[1] = -1 end)
    raises("bad_argument", function() view.color[5] = 1 end)
    raises("bad_argument", function() view.color[0] = 1 end)
    assert.same({ 0, 0, 0, 255 }, { table.unpack(view.color) })
  end)

  it("holds an entity until it dies, whatever takes its slot", function()
    local friend = world:spawn()
    view.other = friend
    assert.equal(friend, view.other)
    friend:despawn()
    world:spawn()
    assert.is_nil(view.other)
    view.other = entity
    view.other = nil
    assert.is_nil(view.other)
  end)

  it("holds no entity of another world", function()
    local other <close> = relics.newWorld()
    local foreign = other:spawn()
    raises("bad_value", function() view.other = foreign end)
    raises("bad_value", function() world:spawn(Kinds { other = foreign }) end)
  end)

  it("of kind any keeps a reference to any value", function()
    for _, thing in ipairs { {}, print, 1, 1.5, "s", false, entity, coroutine.create(print) } do
      view.thing = thing
      assert.is_true(rawequal(thing, view.thing))
    end
    local kept = {}
    assert.equal(kept, world:spawn(Kinds { thing = kept }):read(Kinds, "thing"))
    assert.equal(kept, entity:set(Kinds { thing = kept }):read(Kinds, "thing"))
  end)

  it("of kind any lets go of its value", function()
    local weak = setmetatable({ {}, {} }, { __mode = "v" })
    local other = world:spawn(Kinds)
    other:write(Kinds, "thing", weak[1])
    view.thing = weak[2]
    view.thing = nil
    other:despawn()
    helper.collectGarbage()
    assert.same({}, weak)
  end)

  it("that is required must be given", function()
    local Named = relics.component("Named", { name = field.string(nil, { required = true }), age = 0 })
    raises("bad_value", function() world:spawn(Named) end, "name")
    raises("bad_value", function() entity:set(Named { age = 1 }) end, "name")
    assert.is_false(entity:has(Named))
    entity:set(Named { name = "a" }):patch(Named { age = 2 })
    assert.same({ name = "a", age = 2 }, helper.plain(entity:get(Named)))
    world:prefab("named", Named { name = "b" })
    assert.equal("b", world:spawn("named", Named { age = 3 }):read(Named, "name"))
  end)
end)

describe("a table in an any field", function()
  local Bag = relics.component("Bag", { items = { nested = { 1 } } })
  local function items(entity) return entity:read(Bag, "items") end

  it("is each entity's own copy of the default", function()
    local a, b = world:spawn(Bag), world:spawn():set(Bag)
    items(a).nested[1] = 2
    assert.same({ 2, 1, 1 }, { items(a).nested[1], items(b).nested[1], items(world:spawn(Bag)).nested[1] })
    Bag:fields()[1].default.nested[1] = 3
    Bag({}).items.nested[1] = 4
    assert.same({ nested = { 1 } }, Bag:fields()[1].default)
  end)

  it("is copied by prefabs, spawnMany and clone, as it was at the time", function()
    local source = { list = { 1 } }
    world:prefab("bag", Bag { items = source })
    world:spawnMany(2, Bag { items = source })
    local original = world:spawn(Bag { items = source })
    original:clone()
    source.list[1] = 2
    world:spawn "bag"
    world:spawn "bag"
    original:despawn()
    for entity in world:query(Bag):iter() do
      assert.same({ list = { 1 } }, items(entity))
      items(entity).list[1] = 3
    end
  end)

  it("is shared by all that spawn, set, patch or query:set store one value in", function()
    local value = Bag { items = {} }
    local bulk = { world:spawn(Tag), world:spawn(Tag) }
    world:query(Tag):set(value)
    local a, b, c = world:spawn(value), world:spawn():set(value), world:spawn(Bag):patch(value)
    for _, entity in ipairs { a, world:spawn(value), b, c, world:spawn(Bag(a:get(Bag))), table.unpack(bulk) } do
      assert.is_true(rawequal(value.items, items(entity)))
    end
  end)

  it("is copied with its cycles, but without the objects in it", function()
    local object = setmetatable({}, {})
    local source = { object = object }
    source.self = source
    local copy = items(world:spawn(Bag { items = source }):clone())
    assert.is_false(rawequal(source, copy))
    assert.equal(copy, copy.self)
    assert.equal(object, copy.object)
  end)

  it("is copied at any depth", function()
    local deep = {}
    for _ = 1, 100000 do
      deep = { deep }
    end
    local copy, depth = items(world:spawn(Bag { items = deep }):clone()), 0
    while copy[1] do
      copy, depth = copy[1], depth + 1
    end
    assert.equal(100000, depth)
  end)
end)

describe("a value", function()
  it("has readable and writable fields, which pairs lists by name", function()
    local value = Position { y = 2 }
    value.x = value.y + 1
    assert.same({ x = 3, y = 2 }, helper.plain(value))
    assert.same({ "x", "y" }, helper.collect(pairs(value)))
  end)

  it("is copied when it is stored, and can be used again", function()
    local value = Position(1, 2)
    local a = world:spawn(value)
    value.x = 5
    local b = world:spawn(value)
    b:write(Position, "y", 9)
    assert.same({ 1, 2, 5, 2 }, { a:get(Position).x, a:get(Position).y, b:get(Position).x, value.y })
  end)

  it("is checked when it is made and written", function()
    raises("unknown_field", function() Position { xx = 1 } end, "xx", "'x'")
    raises("unknown_field", function() return Position({}).z end)
    raises("bad_value", function() Position({}).x = "1" end)
    raises("bad_value", function() Position(1, "2") end)
    raises("bad_argument", function() Position(1, 2, 3) end)
    raises("bad_argument", function() Tag(1) end)
  end)

  it("counts a written field as given", function()
    local value = Position {}
    value.y = 7
    assert.same({ x = 1, y = 7 }, helper.plain(world:spawn(Position(1, 2)):patch(value):get(Position)))
  end)

  it("takes a list as its first argument", function()
    local Tint = relics.component("Tint", { rgb = field.u8 { 0, 0, 0 } }, { args = { "rgb" } })
    assert.same({ 2, 5 }, { Tint({ 1, 2, 3 }).rgb[2], Tint({ rgb = { 4, 5, 6 } }).rgb[2] })
  end)

  it("tells its type, as a view, an edge and a loop's cursor do", function()
    local entity, ChildOf = world:spawn(Position), relics.ChildOf
    local edge = world:spawn(ChildOf(entity)):get(ChildOf)
    assert.same({ Position, Tag }, { relics.typeOf(Position(1)), relics.typeOf(Tag()) })
    assert.same({ Position, ChildOf }, { relics.typeOf(entity:get(Position)), relics.typeOf(edge) })
    for _, cursor in world:query(Position):iter() do
      assert.equal(Position, relics.typeOf(cursor))
    end
    assert.same({}, { relics.typeOf(entity), relics.typeOf {}, relics.typeOf(nil) })
  end)
end)

it("every object is a userdata that describes itself", function()
  local entity, query = world:spawn(Position(1.5, 2)), world:query(Position)
  local child = world:spawn(relics.ChildOf(entity))
  for _, case in ipairs {
    { world, "orld" },
    { Position, "Position" },
    { Position(1.5, 2), "1.5" },
    { entity, tostring(entity:id()) },
    { entity:get(Position), "1.5" },
    { child:get(relics.ChildOf), "ChildOf" },
    { query, "Position" },
    { query:column(Position, "x"), "Position.x" },
    { world:system("mover", { run = print }), "mover" },
    { world:observe(Position, { onAdd = print }), "Position" },
    { world:createIndex("placed", query), "placed" },
  } do
    assert.equal("userdata", type(case[1]))
    assert.matches(case[2], tostring(case[1]), 1, true)
  end
end)
