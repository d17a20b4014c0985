-- Queries over components: terms, refinements, loops and changes in bulk.
local expect = require "tests.support.expect"
local helper = require "tests.spec.helper"
local relics = require "relics"

local collect, matches, raises = helper.collect, helper.matches, expect.raises
local A = relics.component("A", { v = 0 }, { args = { "v" } })
local B = relics.component("B", { v = 0 }, { args = { "v" } })
local Name = relics.component("Name", { text = "", data = relics.field.any() }, { args = { "text" } })
local Watched = relics.component("Watched", { v = 0 }, { args = { "v" }, monitored = true })
local Tag = relics.component "Tag"

local world, a, ab, bTag, bare
before_each(function()
  world = relics.newWorld()
  a, ab, bTag, bare = world:spawn(A(1)), world:spawn(A(2), B(20)), world:spawn(B(30), Tag), world:spawn()
end)
after_each(function() helper.finish(world) end)

describe("a query", function()
  it("matches the entities that have all of its terms", function()
    matches({ a, ab }, world:query(A))
    matches({ ab }, world:query(B, A))
    matches({}, world:query(A, Tag))
    matches({ a, ab, bTag, bare }, world:query())
    assert.is_false(world:query(A):contains(bTag))
  end)

  it("follows the world as archetypes come, empty and fill", function()
    local query = world:query(A)
    matches({ a, ab }, query)
    bTag:set(A)
    a:despawn()
    matches({ ab, bTag }, query)
    assert.is_false(query:contains(a))
    matches({ ab, bTag, (world:spawn(A)) }, query)
  end)

  it("yields one value for each term, in order", function()
    local function row(...)
      local entity, x, tag, y = ...
      return { select("#", ...), entity, x.v, tag, y and y.v }
    end
    local query = world:query(B, relics.optional(Tag), relics.optional(A))
    local expected, byIter, byEach = { { 4, ab, 20, nil, 2 }, { 4, bTag, 30, true } }, {}, {}
    for entity, x, tag, y in query:iter() do
      byIter[#byIter + 1] = row(entity, x, tag, y)
    end
    query:each(function(...) byEach[#byEach + 1] = row(...) end)
    assert.same(expected, byIter)
    assert.same(expected, byEach)
    assert.same(expected[1], row(query:first()))
  end)

  it("passes each its extras", function()
    world
      :query(A)
      :each(function(_, x, factor, nothing, offset) x.v = x.v * factor + (nothing or offset) end, 10, nil, 1)
    assert.same({ 11, 21 }, { a:get(A).v, ab:get(A).v })
  end)

  it("gives its first match with lasting views, or nil", function()
    local entity, view = world:query(A):first()
    entity:set(Tag)
    assert.same({ a, 1 }, { entity, view.v })
    assert.is_nil((world:query(Name):first()))
  end)

  it("has loops that nest, each with cursors of its own", function()
    local query, products = world:query(A), {}
    for _, outer in query:iter() do
      query:each(function(_, inner) products[#products + 1] = 10 * outer.v + inner.v end)
    end
    assert.same({ 11, 12, 21, 22 }, products)
  end)

  it("has cursors that pass for values, and are stale after their loop", function()
    local kept = {}
    for entity, x in world:query(A):iter() do
      kept[1] = x
      assert.same(helper.plain(entity:get(A)), helper.plain(x))
      bare:set(x)
    end
    world:query(A):each(function(_, x) kept[2] = x end)
    assert.equal(2, bare:get(A).v)
    for _ in world:query(A):iter() do
      raises("stale_view", function() return kept[1].v end)
      raises("stale_view", function() kept[2].v = 1 end)
    end
  end)

  for name, loop in pairs(helper.loops) do
    it(("has cursors in %s for any number of fields, and for arrays"):format(name), function()
      local fields = { rgb = relics.field.u8 { 0, 0 }, uv = relics.field.f32 { 0, 0 } }
      for i = 1, 12 do
        fields["f" .. i] = i % 2 == 0 and i or relics.field.i16(i)
      end
      local Wide, kept = relics.component("Wide", fields), nil
      a:set(Wide { rgb = { 1, 2 } })
      ab:set(Wide { rgb = { 3, 4 } })
      loop(world:query(Wide), function(_, wide)
        local rgb, uv = wide.rgb, wide.uv
        uv[1], uv[2], kept = rgb[2], rgb[1], rgb
        for i = 1, 12 do
          wide["f" .. i] = wide["f" .. i] * rgb[1]
        end
        raises("bad_value", function() wide.f1 = 0.5 end)
        raises("bad_value", function() wide.f9 = 0.5 end)
      end)
      assert.same({ { 2, 1 }, 1, 9, 12 }, { a:read(Wide, "uv", "f1", "f9", "f12") })
      assert.same({ { 4, 3 }, 3, 27, 36 }, { ab:read(Wide, "uv", "f1", "f9", "f12") })
      raises("stale_view", function() return kept[1] end)
    end)
  end

  it("refuses bad terms", function()
    raises("bad_argument", function() world:query "A" end)
    raises("bad_argument", function() world:query(A, nil) end)
    raises("bad_argument", function() world:query(A(1)) end)
    raises("bad_argument", function() world:query(relics.event "Ping") end)
    raises("bad_argument", function() world:query(A):without(relics.optional(B)) end)
    raises("bad_argument", function() world:query(A):where(true) end)
    raises("bad_argument", function() world:query(A):each() end)
    raises("bad_argument", function() world:query(A):withIndex "name" end)
    raises("bad_argument", function() world:query(A):changed(A) end, "monitored")
    raises("bad_argument", function() world:query(A):sortedBy(A, "v", "down") end)
    raises("bad_argument", function() world:query(A):sortedBy(Name, "data") end)
    raises("bad_argument", function() world:query(A):sortedBy(A, "v"):sortedBy(B, "v") end)
    raises("unknown_field", function() world:query(A):sortedBy(A, "vv") end, "'v'")
  end)

  it("yields at most 32 terms of at most 256", function()
    local types = {}
    for i = 1, 257 do
      types[i] = relics.component("Term" .. i)
    end
    local entity = world:spawn(table.unpack(types))
    matches({ entity }, world:query(table.unpack(types, 1, 32)):with(table.unpack(types, 33, 256)))
    raises("limit", function() world:query(table.unpack(types, 1, 33)) end)
    raises("limit", function() world:query():with(table.unpack(types)) end)
  end)
end)

describe("a refinement", function()
  it("makes a new query, and yields nothing", function()
    local query = world:query(A)
    local refined = query:with(B)
    matches({ a, ab }, query)
    matches({ ab }, refined)
    assert.equal(2, select("#", refined:first()))
  end)

  it("asks for all, none, or at least one of each list", function()
    matches({ bTag }, world:query():with(B, Tag))
    matches({ bare }, world:query():without(A, B))
    matches({ a, ab, bTag }, world:query():any(A, Tag))
    matches({ ab, bTag }, world:query():any(A, Tag):any(B, Name))
    matches({}, world:query(A):without(A))
  end)

  it("asks for a prefab", function()
    world:prefab("unit", A)
    world:prefab("scout", "unit")
    local unit = world:spawn("unit"):set(Tag)
    world:spawn "scout"
    matches({ unit }, world:query(A):fromPrefab "unit")
    raises("unknown_name", function() world:query(A):fromPrefab "unitt" end, "'unit'")
  end)

  it("asks predicates, afresh each time", function()
    local least = 2
    local query = world:query(A):where(function(entity, x) return entity:alive() and x.v >= least end)
    matches({ ab }, query)
    assert.same({ false, ab }, { query:contains(a), (query:first()) })
    least = 0
    matches({ a, ab }, query)
    matches({ a }, query:where(function(_, x) return x.v < 2 end))
  end)

  it("asks a predicate when the loop gets there", function()
    local visits = 0
    for _ in world:query(A):where(function(_, x) return x.v > 0 end):iter() do
      visits = visits + 1
      ab:write(A, "v", 0)
    end
    assert.equal(1, visits)
  end)

  it("passes on a predicate's error from every use", function()
    local query = world:query(A):where(function() error "picky" end)
    for _, use in ipairs { "count", "first", "entities", "despawn" } do
      expect.fails(function() query[use](query) end, "picky")
    end
    expect.fails(function() collect(query:iter()) end, "picky")
    expect.fails(function() query:each(print) end, "picky")
    expect.fails(function() query:contains(a) end, "picky")
    assert.equal(4, world:count())
  end)

  it("asks for the members of an array or an index", function()
    local gone = world:spawn(A)
    gone:despawn()
    matches({ ab }, world:query(A):withIndex { bTag, ab, gone, ab })
    matches({ a }, world:query(A):withoutIndex { ab })
    local index = world:createIndex("b", world:query(B))
    local inside, outside = world:query(A):withIndex(index), world:query(A):withoutIndex(index)
    matches({ ab }, inside)
    matches({ a }, outside)
    a:set(B)
    matches({ a, ab }, inside)
    matches({}, outside)
  end)

  it("reads an array of members afresh at each use", function()
    local members = { a }
    local query = world:query(A):withIndex(members)
    matches({ a }, query)
    members[1] = ab
    matches({ ab }, query)
  end)
end)

describe("sortedBy", function()
  it("orders across archetypes, afresh for each loop", function()
    bare:set(A(1.5), Tag)
    local query = world:query(A):sortedBy(A, "v")
    assert.same({ a, bare, ab }, collect(query:iter()))
    assert.same({ ab, bare, a }, world:query(A):sortedBy(A, "v", "desc"):entities())
    query:each(function(_, x) x.v = -x.v end)
    assert.same({ ab, bare, a }, query:entities())
    assert.equal(ab, (query:first()))
  end)

  it("orders strings, and keeps ties in loop order", function()
    a:set(Name "b")
    ab:set(Name "ab")
    bTag:set(Name "b")
    bare:set(Name "")
    assert.same({ bare, ab, a, bTag }, world:query(Name):sortedBy(Name, "text"):entities())
    assert.same({ a, bTag, ab, bare }, world:query(Name):sortedBy(Name, "text", "desc"):entities())
  end)

  it("keeps the numbers in order around a NaN", function()
    for _, v in ipairs { 5, 0 / 0, -3, 0 / 0, 4 } do
      world:spawn(A(v))
    end
    local numbers = {}
    for _, x in world:query(A):sortedBy(A, "v"):iter() do
      if x.v == x.v then numbers[#numbers + 1] = x.v end
    end
    assert.same({ -3, 1, 2, 4, 5 }, numbers)
  end)

  it(
    "changes only the order, even where the component is missing",
    function() matches({ a, ab }, world:query(A):sortedBy(B, "v")) end
  )
end)

describe("thenBy", function()
  it("settles ties by further fields, and then by id", function()
    world:clear()
    local entities = {}
    for i = 1, 200 do
      entities[i] = world:spawn(A(world:random(3)), Name(("abc"):sub(world:random(3))))
      if i % 5 > 0 then entities[i]:set(B(world:random(3))) end
    end
    local function key(entity)
      local v = entity:has(B) and 3 - entity:get(B).v or 9
      return ("%d %d %s %020d"):format(entity:get(A).v, v, entity:get(Name).text, entity:id())
    end
    local query = world:query(A):sortedBy(A, "v"):thenBy(B, "v", "desc"):thenBy(Name, "text"):thenBy("id"):with(Name)
    for round = 1, 4 do
      table.sort(entities, function(x, y) return key(x) < key(y) end)
      assert.same(helper.ids(entities), helper.ids(query:entities()))
      entities[round]:set(Tag, A(2))
    end
  end)

  it("can be the first key, within the order of parents", function()
    a:set(relics.ChildOf(bare))
    assert.same({ bare, bTag, ab, a }, world:query():thenBy("id", "desc"):entities())
    assert.same({ ab, bTag, bare, a }, world:query():parentsFirst(relics.ChildOf):thenBy("id"):entities())
  end)

  it("refuses a bad key, and a ninth", function()
    local query = world:query(A):sortedBy(A, "v")
    raises("bad_argument", function() query:thenBy "v" end)
    raises("bad_argument", function() query:thenBy(Name, "data") end)
    raises("bad_argument", function() query:thenBy(B, "v", "down") end)
    raises("unknown_field", function() query:thenBy(B, "w") end)
    for _ = 2, 8 do
      query = query:thenBy(B, "v")
    end
    raises("limit", function() query:thenBy "id" end)
  end)
end)

describe("changed", function()
  local query
  local function news() return collect(query:iter()) end
  before_each(function()
    query = world:query(Watched):changed(Watched)
    a:set(Watched(1))
    ab:set(Watched(2))
  end)

  it("gives what was added since the last loop, once", function()
    assert.same({ a, ab }, news())
    assert.same({}, news())
    bare:set(Watched)
    assert.same({ bare }, news())
  end)

  it("gives what any kind of write has changed", function()
    news()
    local all = world:query(Watched):without(B)
    for _, write in ipairs {
      function() a:write(Watched, "v", 10) end,
      function() a:get(Watched).v = 11 end,
      function() a:set(Watched(12)) end,
      function() a:patch(Watched(13)) end,
      function() all:set(Watched(14)) end,
      function() all:column(Watched, "v"):fill(15) end,
      function()
        world:query(Watched):each(function(_, w) w.v = w.v == 15 and 16 or w.v end)
      end,
    } do
      write()
      assert.same({ a }, news())
    end
  end)

  it("ignores a write of the same value, and a move between archetypes", function()
    news()
    a:write(Watched, "v", 1)
    ab:set(Watched(2), Tag)
    assert.same({}, news())
  end)

  it("is used up by a loop of that query object, and by nothing else", function()
    local twin = world:query(Watched):changed(Watched)
    assert.same({ 2, 2, true, a }, { query:count(), #query:entities(), query:contains(a), (query:first()) })
    query:each(function() end)
    assert.same({ 0, 2 }, { query:count(), twin:count() })
  end)

  it("gives a loop's own changes to the next", function()
    for entity, w in query:iter() do
      if entity == a then w.v = 5 end
      if entity == ab then bare:set(Watched) end
    end
    helper.sameEntities({ a, bare }, news())
  end)
end)

for _, mode in ipairs(helper.modes) do
  describe("in bulk, " .. mode.name .. ", a query", function()
    local log
    before_each(function()
      log = {}
      world:observe(B, {
        onAdd = function(entity) log[#log + 1] = { "add", entity } end,
        onRemove = function(entity) log[#log + 1] = { "remove", entity } end,
      })
    end)

    it("sets", function()
      mode.run(world, function() world:query(A):set(B(5), Tag) end)
      assert.same({ 5, 5, 30 }, { a:get(B).v, ab:get(B).v, bTag:get(B).v })
      assert.same({ { "add", a } }, log)
      matches({ a, ab, bTag }, world:query(Tag))
    end)

    it("removes", function()
      mode.run(world, function() world:query(A):remove(B) end)
      assert.same({ { "remove", ab } }, log)
      matches({ bTag }, world:query(B))
    end)

    it("despawns, with cascades", function()
      bTag:set(relics.ChildOf(a))
      mode.run(world, function()
        world:query(A):where(function(_, x) return x.v == 1 end):despawn()
      end)
      assert.same({ { "remove", bTag } }, log)
      matches({ ab, bare }, world:query())
    end)

    it("gives each entity its own copy of a default table", function()
      local Bag = relics.component("Bag", { items = {} })
      mode.run(world, function() world:query(A):set(Bag) end)
      assert.is_false(rawequal(a:get(Bag).items, ab:get(Bag).items))
    end)
  end)
end

it("a bulk despawn of whole archetypes kills the handles", function()
  local view = a:get(A)
  world:query(A):despawn()
  world:spawnMany(2, A)
  assert.same({ false, false, 4 }, { a:alive(), ab:alive(), world:count() })
  raises("stale_view", function() return view.v end)
end)

describe("a bulk change of whole archetypes", function()
  local Label = relics.component("Label", { text = "", bag = {} }, { monitored = true })

  local function crowd(options)
    local own = relics.newWorld(options)
    own:spawnMany(50, A, function(entity, i)
      entity:write(A, "v", i)
      if i % 3 == 0 then entity:set(Label { text = "old" .. i }) end
      if i % 4 == 0 then entity:set(Name("name" .. i)) end
    end)
    return own
  end

  --- Applies `method` to every match in one world, and to one entity after another in its twin.
  local function compare(method, part)
    local outcomes = {}
    for i = 1, 2 do
      local own = crowd()
      local all, news = own:query(A), own:query(Label):changed(Label)
      local index = own:createIndex("texts", all, { materialized = true, key = { Label, "text" } })
      news:each(function() end)
      index:count()
      for _, subject in ipairs(i == 1 and { all } or all:entities()) do
        subject[method](subject, part)
      end
      local rows = helper.map(all:entities(), function(entity) return entity:export() end)
      outcomes[i] = { rows, helper.ids(news:entities()), helper.ids(index:find "new"), #index:find "old3" }
      helper.finish(own)
    end
    assert.same(outcomes[2], outcomes[1])
  end

  it("adds as one by one would", function() compare("set", Label { text = "new" }) end)
  it("adds a tag as one by one would", function() compare("set", Tag) end)
  it("removes as one by one would", function() compare("remove", Label) end)

  it("changes all or none at the memory limit, where a removal still works", function()
    local own = relics.newWorld { memoryLimit = 1 << 18 }
    own:spawnMany(10, A, Tag)
    own:spawnMany(4000, A)
    local Big = relics.component("Big", { data = relics.field.f64 { 1, 2, 3, 4, 5, 6, 7, 8 } })
    raises("no_memory", function() own:query(A):set(Big) end)
    assert.equal(0, own:query(Big):count())
    own:query(A):remove(A)
    assert.same({ 0, 4010 }, { own:query(A):count(), own:count() })
    helper.finish(own)
  end)
end)
