-- Loading the saves and prefab files of Python Relics.
local helper = require "tests.spec.saves.helper"
local json = require "relics.json"
local relics = require "relics"
local shell = require "tests.support.shell"

local field, null, PYTHON = relics.field, relics.null, helper.FIXTURES .. "python/"
local Berth = relics.component("Berth", { x = 0, y = 0 })
local HULL = { name = "", planks = field.i32(), afloat = false, motto = field.any "none" }
local Hull = relics.component("Hull", HULL)
local Cargo = relics.component("Cargo", { crates = {}, manifest = {} })
local Ledger = relics.component(
  "Ledger",
  { big = field.i64(), top = field.i64(), bottom = field.i64(), sum = 0, tiny = 0, huge = 0, negzero = 0 }
)
local Orders = relics.component("Orders", { escort = field.entity(), home = field.entity() })
local Flagship = relics.component "Flagship"
local Tows = relics.relationship("Tows", { fields = { rope = 0, knots = {} } })
local MooredAt = relics.relationship("MooredAt", { reverseIndex = true })

local LEDGER = {
  big = (1 << 53) + 1,
  top = math.maxinteger,
  bottom = math.mininteger,
  sum = 0.1 + 0.2,
  tiny = 1e-320,
  huge = 1.7976931348623157e308,
  negzero = 0,
}

local function fields(entity, component) return entity:export().components[component:name()] end

describe("a save of Python Relics", function()
  local path = helper.scratch(before_each, after_each)
  local harbor = shell.read(PYTHON .. "harbor.json")

  local function loadText(text, options)
    local world = relics.newWorld()
    return world, world:load(shell.write(path "edited.json", text), options)
  end

  it("loads from JSON", function()
    local world = relics.newWorld()
    local old = world:spawn()
    world:prefab("own", Berth)
    world:resources().score = 1
    local report = world:load(PYTHON .. "harbor.json")
    local ids = report.ids
    local pier, a, b, buoy =
      ids.pier_1798177261751000, ids.tug_boat_1798177261751000, ids.tug_boat_1798177261751001, ids.buoy_1798177261751000
    assert.same({ 4, 7, false, 1 }, { report.entities, world:epoch(), old:alive(), world:resources().score })
    assert.same({ "pier", "tug_boat", "buoy", "own" }, world:prefabs())
    assert.same(LEDGER, fields(pier, Ledger))
    assert.equal(-math.huge, 1 / pier:get(Ledger).negzero)
    assert.same(
      { name = "Søstjerne 海星 🚢", planks = 55, afloat = true, motto = 'say "ahoy"\n\\o/' },
      fields(a, Hull)
    )
    assert.same({ { 1, 2 }, {}, { 3 } }, a:get(Cargo).crates)
    assert.same({ tea = { kg = 12.5, tags = { "dry", null, true } }, empty = {}, owner = null }, a:get(Cargo).manifest)
    assert.is_nil(b:get(Hull).motto)
    assert(b:get(Orders).escort == a and b:get(Orders).home == pier and a:has(Flagship) and not b:has(Tows))
    local first, second = table.unpack(a:outgoing(Tows))
    assert(first.target == b and second.target == buoy)
    assert.same({ 7.5, { "bowline", "hitch" }, 0.1, {} }, { first.rope, first.knots, second.rope, second.knots })
    assert.same(helper.ids { a, b }, helper.ids(world:relationshipSources(MooredAt, pier)))
    assert.same({ "tug_boat", "buoy", 40 }, { b:prefab(), buoy:prefab(), world:spawn("tug_boat"):get(Hull).planks })
    helper.copy(world, path "ours.json")
    assert.equal(0, world:load(PYTHON .. "empty.json").entities)
  end)

  if helper.ENDINGS[3] then
    it("loads from SQLite", function()
      local world = relics.newWorld()
      local ids = world:load(PYTHON .. "drydock.db").ids
      local pier, a, b = ids.pier_1798177261765000, ids.tug_boat_1798177261765000, ids.tug_boat_1798177261765001
      assert.same({ 3, 11, { "pier", "tug_boat", "buoy" } }, { world:count(), world:epoch(), world:prefabs() })
      assert.same(LEDGER, fields(pier, Ledger))
      assert.same({ name = "Möwe 🐦", planks = 12, afloat = false, motto = "123" }, fields(a, Hull))
      assert.same({ name = "unnamed", planks = 40, afloat = true }, fields(b, Hull))
      assert.same({ crates = { { 7 }, {} }, manifest = { ["café"] = { 1.5, null } } }, fields(a, Cargo))
      assert.same({ 2.25, { "clove" } }, { a:get(Tows, b).rope, a:get(Tows, b).knots })
      assert(a:has(Flagship) and b:target(MooredAt) == pier)
    end)

    local doors = 0

    --- Loads a database in which an entity of the prefab "door" has `cell` in a component and in an edge. The SQL type
    --- is `column`, the declared field is `declared`, and `prefabs` gives each prefab's value. Returns both values.
    local function loadCell(column, cell, declared, prefabs)
      doors = doors + 1
      local name = "Door" .. doors
      local Door = relics.component(name, { it = declared })
      local Hinge = relics.relationship(name .. "Hinge", { fields = { it = declared } })
      local rows = {}
      for prefab, value in pairs(prefabs) do
        rows[#rows + 1] = prefab
        rows[#rows + 1] = json.encode { components = { [name] = { it = value } } }
      end
      local statements = {}
      for sqlTable, content in pairs {
        metadata = { "key TEXT, value TEXT", { "version", "1.0" } },
        prefabs = { "name TEXT, definition TEXT", rows },
        entities = { "entity_id TEXT, prefab TEXT", { "door_1", "door" } },
        ["component_" .. name] = { "entity_id TEXT, it " .. column, { "door_1", cell } },
        ["edge_" .. Hinge:name()] = { "source_id TEXT, target_id TEXT, it " .. column, { "door_1", "door_1", cell } },
      } do
        local create = ("CREATE TABLE %s (%s)"):format(sqlTable, content[1])
        local insert = ("INSERT INTO %s VALUES (%s)"):format(sqlTable, (content[1]:gsub("[^,]+", "?")))
        table.move({ create, {}, insert, content[2] }, 1, 4, #statements + 1, statements)
      end
      local bytes = assert(require("relics.saves.sqlite").write(statements))
      local door = relics.newWorld():load(shell.write(path "door.db", bytes)).ids.door_1
      return door:get(Door).it, door:get(Hinge).it
    end

    local function assertExactly(wanted, got)
      assert.same(wanted, got)
      assert.equal(math.type(wanted), math.type(got))
    end

    -- Each case has the SQL type, what Python stores (false for NULL), another value of the field, and what is loaded.
    for annotation, cases in pairs {
      ["Optional[bool]"] = { { "INTEGER", 0, true, false }, { "INTEGER", 1, false, true }, { "INTEGER", false, true } },
      ["Optional[int]"] = { { "INTEGER", 0, 7, 0 }, { "INTEGER", 1, 7, 1 } },
      ["Optional[float]"] = { { "REAL", 1, 0.5, 1.0 } },
      ["Optional[str]"] = { { "TEXT", "5", "a", "5" }, { "TEXT", "[1]", "a", "[1]" }, { "TEXT", "true", "a", "true" } },
      ["bool | None"] = { { "TEXT", 0, true, false }, { "TEXT", 1, false, true }, { "TEXT", false, true } },
      ["int | None"] = { { "TEXT", 1, 7, 1 }, { "TEXT", math.mininteger, 7, math.mininteger } },
      ["float | None"] = { { "TEXT", 2.0, 0.5, 2.0 }, { "TEXT", 1e20, 0.5, 1e20 }, { "TEXT", -1 / 0, 0.5, -1 / 0 } },
      ["int | str"] = { { "TEXT", "five", 7, "five" }, { "TEXT", "007", 7, "007" }, { "TEXT", "null", 7, "null" } },
      ["bool | int"] = { { "TEXT", 5, true, 5 } },
      ["list | dict | int"] = {
        { "TEXT", "[1]", 7, { 1 } },
        { "TEXT", '{"a": 1}', {}, { a = 1 } },
        { "TEXT", 5, {}, 5 },
      },
    } do
      it("reads " .. annotation .. " from SQLite as a prefab or the default shows", function()
        for _, case in ipairs(cases) do
          local column, cell, other, wanted = table.unpack(case, 1, 4)
          assertExactly(wanted, (loadCell(column, cell, field.any(), { door = other })))
          assertExactly(wanted, (loadCell(column, cell, field.any "none", { door = null, gate = other })))
          local component, edge = loadCell(column, cell, field.any(other), { door = null })
          assertExactly(wanted, component)
          assertExactly(wanted, edge)
        end
      end)
    end

    it("lets an entity's own prefab settle a union in SQLite", function()
      assert.equal("5", (loadCell("TEXT", "5", field.any(), { door = "5", gate = 5 })))
      assert.equal(5, (loadCell("TEXT", "5", field.any(), { door = 5, gate = "5" })))
      assert.equal(true, (loadCell("TEXT", 1, field.any(), { door = true, gate = 5 })))
      assert.same({ 1 }, (loadCell("TEXT", "[1]", field.any {}, { door = "a" })))
    end)

    it("keeps a cell of SQLite as it is if nothing shows its type", function()
      assert.same({ "5", "5" }, { loadCell("TEXT", 5, field.any(), {}) })
      assert.same({ 1, 1 }, { loadCell("INTEGER", 1, field.any(), {}) })
      assert.same({ { 1 }, { 1 } }, { loadCell("TEXT", "[1]", field.any(), {}) })
    end)

    it("reads a union from SQLite into a field of one kind, or refuses it", function()
      assert.same({ true, true }, { loadCell("TEXT", 1, false, {}) })
      assert.same({ 1 / 0, 1 / 0 }, { loadCell("TEXT", 1 / 0, 0, {}) })
      assert.same({ "5", "5" }, { loadCell("TEXT", 5, "", {}) })
      helper.fails("bad_file", function() loadCell("TEXT", "9223372036854775808", field.any(0), {}) end, "64 bits")
    end)
  end

  it("gets ids that no prefab or query of the world can take for its own", function()
    local world = relics.newWorld()
    local home = world:spawn()
    world:spawnMany(20)
    world:prefab("own", Orders { home = home })
    local moored = world:query(relics.targeting(MooredAt, home))
    for _ = 1, 2 do
      local report = world:load(PYTHON .. "harbor.json")
      assert.is_true(select(2, next(report.ids)):alive())
      assert.same({ 0, false }, { moored:count(), home:alive() })
      assert.is_nil(world:spawn("own"):get(Orders).home)
      require("relics.native").validate(world)
    end
  end)

  it("may have bare NaN, but no integer beyond 64 bits", function()
    local _, report = loadText(helper.replace(helper.replace(harbor, "20.25", "NaN"), "10.0", "-Infinity"))
    local x, y = report.ids.tug_boat_1798177261751001:read(Berth, "x", "y")
    assert(x == -math.huge and y ~= y)
    helper.fails("bad_file", function() loadText(helper.replace(harbor, "775807", "775808")) end, "line ", "64 bits")
    helper.fails("bad_file", function() loadText(helper.replace(harbor, "20.25", "9007199254740993")) end, "Berth.y")
  end)

  it("drops a field that is no longer declared, but not a misspelt one", function()
    assert.equal(4, loadText((harbor:gsub('"planks"', '"boards"'))):count())
    local snakeCase = harbor:gsub('"negzero"', '"neg_Zero"')
    helper.fails("unknown_field", function() loadText(snakeCase) end, "'negzero'")
    assert.equal(4, loadText(snakeCase, { unknown = "skip" }):count())
    helper.fails(
      "unknown_field",
      function() loadText(helper.replace(harbor, '"planks": 55', '"plnks": 55')) end,
      "line ",
      "'planks'"
    )
    helper.fails("unknown_field", function() loadText(helper.replace(harbor, '"tiny"', '"tniy"')) end, "'tiny'")
  end)

  it("takes a key for a declared field if it is two edits away, or one for a short key", function()
    for _, key in ipairs { "plan", "plnk", "pranx_s", "blanko" } do
      helper.fails("unknown_field", function() loadText((harbor:gsub('"planks"', '"' .. key .. '"'))) end, key)
    end
    helper.fails("unknown_field", function() loadText((harbor:gsub('"tiny"', '"teeny"'))) end, "'teeny'")
    helper.fails("unknown_field", function() loadText((harbor:gsub('"sum"', '"sun"'))) end, "'sun'")
    assert.equal(4, loadText((harbor:gsub('"sum"', '"smu"'):gsub('"planks"', '"lpansk"'))):count())
  end)

  it("is refused if it is something else, newer, or not whole", function()
    helper.fails("bad_file", function() loadText "{}" end, "a save")
    helper.fails("bad_file", function() loadText "[1]" end, "an object")
    helper.fails("bad_file", function() loadText(helper.replace(harbor, '"1.0"', '"2.0"')) end, "line 3", "2.0")
    helper.fails("bad_file", function() loadText(helper.replace(harbor, '"entities"', '"entites"')) end, "'entities'")
    helper.fails(
      "bad_file",
      function() loadText(helper.replace(harbor, '"target": "buoy', '"target": "boy')) end,
      "boy_"
    )
    local odd = helper.replace(harbor, '"Flagship"', '"Flagshp"')
    helper.fails("unknown_name", function() loadText(odd) end, "line ", "'Flagship'")
    assert.same({ "Flagshp" }, select(2, loadText(odd, { unknown = "skip" })).skipped)
  end)

  it("shares again what equals its prefab's shared value", function()
    local Skin = relics.component("Skin", HULL, { shared = true })
    local world, report = loadText((harbor:gsub('"Hull"', '"Skin"')))
    world:spawn("tug_boat"):get(Skin).planks = 1
    assert.equal(1, report.ids.tug_boat_1798177261751001:get(Skin).planks)
    assert.equal(55, report.ids.tug_boat_1798177261751000:get(Skin).planks)
  end)

  it("may have an edge type with a component's name", function()
    local Anchored = relics.relationship("Anchored", { was = "Anchor" })
    local Anchor = relics.component "Anchor"
    local _, report = loadText((harbor:gsub('"MooredAt"', '"Anchor"'):gsub('"Flagship"', '"Anchor"')))
    local tug = report.ids.tug_boat_1798177261751000
    assert.same({ true, true }, { tug:has(Anchor), tug:has(Anchored) })
  end)

  it("is listed and loaded as a relic", function()
    assert.same({
      { name = "high tide", epoch = 5, createdAt = "2026-12-25T05:41:01.764373+00:00" },
      { name = "dawn", epoch = 2, createdAt = "2026-12-25T05:41:01.753513+00:00" },
    }, relics.listRelics(PYTHON .. "relics"))
    local tug = relics.newWorld():loadRelic("high tide", PYTHON .. "relics").ids.tug_boat_1798177261753000
    assert.same({ 99.5, { "reef" }, false }, { tug:get(Berth).x, tug:get(Tows).knots, tug:has(MooredAt) })
  end)
end)

describe("a prefab file", function()
  local path = helper.scratch(before_each, after_each)
  local original = shell.read(PYTHON .. "prefabs.json")

  it("loads, and is written back as it was", function()
    local world = relics.newWorld()
    world:loadPrefabs(PYTHON .. "prefabs.json")
    assert.same({ "pier", "tug_boat", "buoy", "jonque_dorée" }, world:prefabs())
    assert.same(
      { name = "Étoile", planks = 120, afloat = false, motto = "順風" },
      fields(world:spawn "jonque_dorée", Hull)
    )
    assert.is_nil(world:spawn("tug_boat"):get(Hull).motto)
    world:savePrefabs(path "prefabs.json")
    local written = json.decode(shell.read(path "prefabs.json"), { order = true })
    assert.same(json.decode(original), written)
    assert.same(world:prefabs(), json.keys(written))
  end)

  it("may be as an editor leaves it", function()
    local world = relics.newWorld()
    local text = '\xEF\xBB\xBF{"a":\r\n\t{"components": {"Hull": {"planks": 3.0}}}, "b": {}}'
    world:loadPrefabs(shell.write(path "prefabs.json", text))
    assert.same({ name = "", planks = 3, afloat = false, motto = "none" }, fields(world:spawn "a", Hull))
  end)

  for old, case in pairs {
    ['"Flagship"'] = { '"Flagshp"', "unknown_name", "'Flagship'" },
    ['"manifest"'] = { '"manifesto"', "unknown_field", "'manifest'" },
    ["120"] = { "1.5", "bad_file", "Hull.planks" },
    ['"components": {}'] = { '"component": {}', "bad_file", "'components'" },
  } do
    it("defines nothing if it has " .. case[1], function()
      local world = relics.newWorld()
      local file = shell.write(path "prefabs.json", helper.replace(original, old, case[1]))
      local line = select(2, original:sub(1, (original:find(old, 1, true))):gsub("\n", "")) + 1
      helper.fails(case[2], function() world:loadPrefabs(file) end, case[3], ("line %d:"):format(line))
      assert.same({}, world:prefabs())
    end)
  end

  it("defines nothing if the world has no room for all of it", function()
    local world, many = relics.newWorld { memoryLimit = 100000 }, {}
    for i = 1, 2000 do
      many["pier" .. i] = { components = { Berth = { x = 1 } } }
    end
    world:prefab("pier1", Berth { x = 2 })
    helper.fails("no_memory", function() world:loadPrefabs(shell.write(path "many.json", json.encode(many))) end)
    assert.same({ { "pier1" }, 2 }, { world:prefabs(), world:getPrefab("pier1")[1].x })
  end)

  it("is not written for what it cannot hold", function()
    local world = relics.newWorld()
    local function save() world:savePrefabs(path "prefabs.json") end
    world:prefab("a", Cargo { crates = { [5] = 1 } })
    helper.fails("bad_value", save, "prefab 'a', Cargo.crates")
    world:prefab("a", MooredAt(world:spawn()))
    helper.fails("bad_value", save, "an edge")
  end)
end)
