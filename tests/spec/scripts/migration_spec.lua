-- Migrating live data when a reload changes a type, and taking that back when the reload fails.
local Project = require "tests.spec.scripts.helper"
local native = require "relics.native"
local relics = require "relics"

local Other = relics.component("Other", { text = "", n = 0 })

local project, world
before_each(function()
  project = Project.new()
  world = project.world
end)
after_each(function() project:close() end)

local function component(...) return ("local C = relics.component('C$', %s)"):format(table.concat({ ... }, ", ")) end
local function relationship(options) return ("local R = relics.relationship('R$', { %s })"):format(options) end

local function start(top, body)
  project:use(body or "", top)
  return project:type "C" or project:type "R"
end

local function fieldsOf(view)
  local fields = {}
  for name, value in pairs(view) do
    fields[name] = type(value) == "userdata" and { table.unpack(value) } or value
  end
  return fields
end

-- Stored values migrate by a stated rule; or the reload is refused, naming the field, and the old code and data run on.
describe("a changed component", function()
  it("gains, loses, renames and converts fields in every world, in loop order", function()
    local C = start(component "{ keep = 0, drop = 'x', old = 0, list = field.u8 { 1, 2 } }")
    local second <close> = relics.newWorld()
    local far = second:spawn(C { keep = 9 })
    for i = 1, 20 do
      world:spawn(
        C { keep = i, old = i / 10 },
        i % 3 == 0 and Other { text = "t" .. i } or C { keep = i, old = i / 10 }
      )
    end
    local query = world:query(C)
    query:first():despawn()
    local order, view = query:entities(), query:entities()[1]:get(C)
    local keep = view.keep
    project:reload(
      "",
      component "{ keep = field.i16(), new = field.f32(0, { was = 'old' }), more = 'm', list = field.i32 { 0, 0, 7 } }"
    )
    assert.same(order, query:entities())
    local rounded = string.unpack("f", string.pack("f", keep / 10))
    assert.same({ keep = keep, new = rounded, more = "m", list = { 1, 2, 7 } }, fieldsOf(view))
    assert.equal("9", tostring(far:get(C).keep))
    assert.equal("t18", query:with(Other):entities()[6]:get(Other).text)
    native.validate(second)
  end)

  for _, case in ipairs {
    { "0.5", "field.i32()" },
    { "300", "field.u8()" },
    { "0 / 0", "field.i64()" },
    { "1e300", "field.f32()" },
    { "field.i64((1 << 53) + 1)", "0" },
    { "'7'", "0" },
    { "true", "0" },
    { "field.any 'text'", "0" },
    { "{}", "''" },
    { "field.u8 { 1, 2 }", "field.u8 { 1 }" },
    { "0", "field.f64 { 0 }" },
  } do
    it(("refuses %s becoming %s while an entity holds it"):format(case[1], case[2]), function()
      local C = start(component(("{ v = %s }"):format(case[1])), "world:system('s', { run = speaker 'old' })")
      local kind, changed = C:fields()[1].kind, component(("{ v = %s }"):format(case[2]))
      local entity = world:spawn(C)
      project:refuse({ "game.lua:1: relics[conflict]", "C$.v" }, "", changed)
      assert.same({ kind, "old" }, { C:fields()[1].kind, project:tick() })
      entity:despawn()
      project:reload("", changed)
    end)
  end

  it("moves values into and out of an `any` field", function()
    local C = start(component "{ n = field.i32(), s = '', e = field.entity() }")
    local friend = world:spawn()
    local view = world:spawn(C { n = 3, s = "text", e = friend }):get(C)
    project:reload("", component "{ n = field.any(), s = field.any(), e = field.any() }")
    assert.same({ "3", "text", friend }, { tostring(view.n), view.s, view.e })
    project:reload("", component "{ n = 0, s = '', e = field.entity() }")
    assert.same({ "3.0", "text", friend }, { tostring(view.n), view.s, view.e })
  end)

  it("refuses an integer in an `any` field that a float would round", function()
    project:use("world:spawn(C { a = (1 << 53) + 1 })", component "{ a = field.any() }")
    project:refuse({ "conflict", "C$.a" }, "", component "{ a = 0 }")
  end)

  it("refuses a new required field, and a change of role", function()
    world:spawn(start(component "{ a = 0 }"))
    project:refuse({ "conflict", "C$.b" }, "", component "{ a = 0, b = field.f64(nil, { required = true }) }")
    project:refuse({ "conflict", "C$" }, "", "relics.relationship 'C$'")
  end)

  it("applies a chain of renames only once", function()
    local C = start(component "{ a = 1, b = 2 }")
    local view = world:spawn(C):get(C)
    local renamed = "b = field.f64(0, { was = 'a' }), c = field.f64(0, { was = 'b' })"
    project:reload("", component(("{ %s }"):format(renamed)))
    project:reload("", component(("{ %s, a = 9 }"):format(renamed)))
    assert.same({ a = 9, b = 1, c = 2 }, fieldsOf(view))
  end)

  it("is renamed with `was`, and gets its name back after a failure", function()
    local C = start(component "{ a = 1 }")
    local entity = world:spawn(C { a = 4 })
    local top = "relics.component('D$', { a = 1 }, { was = 'C$' }) relics.component('C$', { z = 0 })"
    project:refuse({ "no" }, "error 'no'", top)
    assert.equal(C, project:type "C")
    assert.is_nil(project:type "D")
    project:reload("", top)
    assert.equal(4, entity:get(project:type "D").a)
    assert.is_false(entity:has(project:type "C"))
  end)

  it("changes between a tag, monitored and plain under queries that outlive it", function()
    local C = start(component "nil")
    local entity = world:spawn(C)
    project:reload("", component("{ a = 1 }", "{ monitored = true }"))
    local changed, sorted = world:query(C):changed(C), world:query(C):sortedBy(C, "a")
    assert.equal(1, changed:count())
    project:reload("", component "{ b = 2 }")
    pcall(changed.each, changed, function() end)
    pcall(sorted.entities, sorted)
    assert.equal(2, entity:get(C).b)
    project:reload("", component "nil")
    assert.is_true(entity:get(C))
  end)

  it("stays shared, and follows new defaults where a prefab gave nothing", function()
    local C = start(component("{ a = 1 }", "{ shared = true }") .. "relics.component('P$', { a = 1, b = 1 })")
    local P = project:type "P"
    world:prefab("host", C, P { a = 5 })
    local first, second = world:spawn "host", world:spawn "host"
    project:reload("", component("{ a = 1, b = 2 }", "{ shared = true }") .. "relics.component('P$', { a = 2, b = 2 })")
    first:get(C).b = 8
    local third = world:spawn "host"
    assert.same({ 8, 8 }, { second:get(C).b, third:get(C).b })
    assert.same({ { a = 5, b = 1 }, { a = 5, b = 2 } }, { fieldsOf(first:get(P)), fieldsOf(third:get(P)) })
  end)

  it("stays shared with a prefab that the script defines again", function()
    local C = start(component("{ a = 1 }", "{ shared = true }"), "world:prefab('p', C)")
    local first = world:spawn "p"
    project:reload("world:prefab('p', C)", component("{ a = 1, b = 2 }", "{ shared = true }"))
    first:get(C).b = 8
    assert.equal(8, world:spawn("p"):get(C).b)
  end)

  it("is not held back by a prefab of the old script", function()
    start(component "{ a = 0 }", "world:prefab('p', C { a = 0.5 })")
    project:reload("world:prefab('p', C { a = 2 })", component "{ a = field.i8() }")
    assert.equal(2, world:spawn("p"):get(project:type "C").a)
  end)

  it("is not held back by a world that has been dropped", function()
    local C = start(component "{ a = 0 }")
    relics.newWorld():spawn(C { a = 0.5 })
    project:reload("", component "{ a = field.i8() }")
    assert.equal("i8", C:fields()[1].kind)
  end)

  it("leaves alone the entities that lack it, and keeps an index of the others right", function()
    local C, tested = start(component "{ n = field.f32() }"), 0
    world:spawnMany(50, Other)
    local holder = world:spawn(C { n = 3 }, Other)
    local others = world:query(Other):where(function()
      tested = tested + 1
      return true
    end)
    local all = world:createIndex("all", others, { materialized = true })
    local byNumber = world:createIndex("byNumber", world:query(C), { key = { C, "n" } })
    assert.same({ 51, { holder } }, { all:count(), byNumber:find(3) })
    tested = 0
    project:reload("", component "{ a = '', n = field.i16() }")
    assert.same({ 51, { holder } }, { all:count(), byNumber:find(3) })
    assert.equal(1, tested)
  end)

  it("is busy while another world is in a loop", function()
    local C = start(component "{ a = 0 }")
    local other <close> = relics.newWorld()
    other:spawn(C)
    other:query(C):each(function() project:refuse({ "relics[busy]" }, "", component "{ b = 0 }") end)
  end)
end)

describe("a failed reload", function()
  it("brings back dropped and rounded values, and keeps the script's writes", function()
    local C = start(component "{ x = 0, y = 0, bag = {}, name = '' }", "world:prefab('p', C { name = 'p', x = 0.3 })")
    local bag = { "sword" }
    local entity = world:spawn(C { x = 0.1, y = 0.1, bag = bag, name = "n" })
    world:resources().entity = entity
    local body = "world:resources().entity:get(C).y = 2 world:spawn(C { x = 4 }) world:prefab('p', C) error 'no'"
    project:refuse({ "no" }, body, component "{ x = field.f32(), y = field.f32() }")
    assert.same({ x = 0.1, y = 2, bag = bag, name = "n" }, fieldsOf(entity:get(C)))
    assert.equal(bag, entity:get(C).bag)
    assert.same({ x = 4, y = 0, bag = {}, name = "" }, fieldsOf(world:query(C):entities()[2]:get(C)))
    assert.same({ x = 0.3, y = 0, bag = {}, name = "p" }, fieldsOf(world:spawn("p"):get(C)))
  end)

  it("brings back an `any` value that was rounded", function()
    local C = start(component "{ a = field.any(0.1) }")
    local entity = world:spawn(C)
    project:refuse({ "no" }, "error 'no'", component "{ a = field.f32() }")
    assert.equal(0.1, entity:get(C).a)
  end)

  it("lets entities share with their prefab again", function()
    local C = start(component("{ a = 1 }", "{ shared = true }"), "world:prefab('p', C)")
    local first, second = world:spawn "p", world:spawn "p"
    project:refuse({ "no" }, "error 'no'", component "{ a = 1, b = 0 }" .. component "{ c = 0 }")
    first:get(C).a = 6
    assert.same({ 6, 6 }, { second:get(C).a, world:spawn("p"):get(C).a })
  end)

  it("brings back validators and the defaults of `any` fields", function()
    local R = start(relationship "fields = { bag = { 'old' } }, validate = function() return true end")
    project:refuse(
      { "no" },
      "error 'no'",
      relationship "fields = { bag = { 'new' } }, validate = function() return false end"
    )
    assert.same({ "old" }, world:spawn(R(world:spawn())):get(R).bag)
  end)

  it("drops the new edges that break a rule that comes back", function()
    local R = start(relationship "exclusive = true")
    local target = world:spawn()
    local source = world:spawn(R(target))
    world:resources().source = source
    project:refuse({ "no" }, "world:resources().source:set(R(world:spawn())) error 'no'", relationship "")
    assert.same({ 1, target }, { source:countOutgoing(R), source:target(R) })
  end)
end)

describe("a changed relationship", function()
  local function picture(R, entities)
    local lines = {}
    for _, entity in ipairs(entities) do
      for _, side in ipairs { "outgoing", "incoming" } do
        for _, edge in ipairs(entity[side](entity, R)) do
          lines[#lines + 1] = ("%s %d %d %d %s"):format(side, edge.source:id(), edge.target:id(), edge.w, edge.s)
        end
      end
      lines[#lines + 1] = tostring(entity:parent()) .. entity:get(Other).text
    end
    return lines
  end

  it("has depths by all of its targets once it is not exclusive, even if it had no edges then", function()
    local R = start(relationship "sparse = true, exclusive = true")
    local root, middle, leaf = world:spawn(Other), world:spawn(Other), world:spawn(Other)
    middle:set(relics.ChildOf(root))
    local early = world:spawn(Other)
    local query = world:query(Other):parentsFirst(R)
    query:entities()
    project:reload("", relationship "sparse = true")
    middle:set(R(root))
    early:set(R(root))
    leaf:set(R(middle)):set(R(root))
    assert.same({ root, middle, early, leaf }, query:entities())
  end)

  it("keeps payloads and the order at both ends, between dense and sparse", function()
    local R, entities = start(relationship "reverseIndex = true, fields = { w = 0, s = '' }"), {}
    for i = 1, 12 do
      entities[i] = world:spawn(Other { text = "e" .. i })
      if i > 1 then entities[i]:set(relics.ChildOf(entities[i // 2])) end
    end
    for i = 1, 60 do
      entities[world:random(12)]:set(R(entities[world:random(12)], { w = i, s = "s" .. i }))
    end
    local before = picture(R, entities)
    for _, options in ipairs { "sparse = true,", "", "transient = true," } do
      local top = relationship(options .. "reverseIndex = true, fields = { a = {}, w = field.u8(), s = '' }")
      project:refuse({ "no" }, "error 'no'", relationship(options .. "reverseIndex = true"))
      assert.same(before, picture(R, entities))
      project:reload("", top)
      assert.same(before, picture(R, entities))
    end
  end)

  it("gains a rule only if its edges obey it", function()
    local R = start(relationship "")
    local a, b = world:spawn(), world:spawn()
    local c = world:spawn(R(a), R(b))
    a:set(R(c))
    project:refuse({ "conflict", "R$ cannot become exclusive" }, "", relationship "exclusive = true")
    project:refuse({ "conflict", "R$ cannot become acyclic" }, "", relationship "acyclic = true")
    c:remove(R, a)
    project:reload("", relationship "exclusive = true, acyclic = true, reverseIndex = true, cascadeDelete = true")
    b:despawn()
    assert.equal(0, world:count())
  end)
end)

describe("random declarations", function()
  local KINDS = { "0", "field.f32(1)", "field.i16(2)", "field.i64(3)", "'s'", "{ 1 }", "field.u8 { 1, 2 }", "false" }
  local random

  local function pick(list) return list[random:random(#list)] end

  local function fields()
    local list = {}
    for _, name in ipairs { "a", "b", "c" } do
      if random:random(3) > 1 then
        list[#list + 1] = ("%s = %s"):format(name, KINDS[random:random(pick { 4, 4, 8 })])
      end
    end
    return ("{ %s }"):format(table.concat(list, ", "))
  end

  local function declarations()
    local storage = pick { "", "", "sparse = true,", "exclusive = true,", "acyclic = true," }
    return component(fields(), pick { "{}", "{ shared = true }", "{ monitored = true }" })
      .. relationship(("reverseIndex = true, %s fields = %s"):format(storage, fields()))
  end

  local function churn()
    local C, R, entities = project:type "C", project:type "R", world:query(Other):entities()
    local entity = world:spawn(pick { "p", C }, Other)
    for _, field in ipairs(C:fields()) do
      pcall(entity.write, entity, C, field.name, pick { 7, 0.1, "text" })
    end
    for _ = 1, #entities > 0 and 2 or 0 do
      pcall(entity.set, pick(entities), R(pick(entities)))
    end
    if #entities > 4 then pick(entities):despawn() end
  end

  --- All that is stored, in an order that does not depend on how edges are stored.
  local function contents()
    local byId = {}
    for _, entity in ipairs(world:query(Other):entities()) do
      byId[entity:id()] = entity:export()
    end
    return byId
  end

  it("leave the store valid, and as it was if the reload fails", function()
    local body, outcomes = "world:prefab('p', C)", { [true] = 0, [false] = 0 }
    random = relics.newWorld { seed = 7 }
    project:use(body, declarations())
    for round = 1, 400 do
      churn()
      local before = contents()
      project:script("game", ("%s %s --%d"):format(body, pick { "", "error 'no'" }, round), declarations())
      local worked = world:reload() == 1
      outcomes[worked] = outcomes[worked] + 1
      native.validate(world)
      if not worked then assert.same(before, contents()) end
    end
    assert.is_true(outcomes[true] > 30 and outcomes[false] > 30)
  end)
end)
