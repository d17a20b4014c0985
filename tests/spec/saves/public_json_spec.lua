-- The public module relics.json.
local fails = require("tests.spec.saves.helper").fails
local json = require "relics.json"
local relics = require "relics"
local shell = require "tests.support.shell"

describe("the public relics.json", function()
  it("exports what its definitions and its page name", function()
    local defined, page = { "null" }, shell.read "docs/json.md"
    for name in shell.read("lua/definitions/json.lua"):gmatch "\nfunction json%.(%w+)" do
      defined[#defined + 1] = name
    end
    table.sort(defined)
    assert.same(defined, json.keys(json))
    for name in pairs(json) do
      assert.matches("`json." .. name, page, 1, true)
    end
  end)

  it("decodes and encodes, with each option", function()
    local text = '{"z":[],"a":[7,7.0,null,NaN]}'
    local value = json.decode(text, { order = true })
    assert.equal(text, json.encode(value, { bare = true }))
    assert.same({ { "z", "a" }, true, relics.null }, { json.keys(value), json.isArray(value.z), value.a[3] })
    local object = json.ordered({ a = json.array {}, b = "\xFF" }, { "b" })
    assert.equal('{\n  "b": "\\ufffd",\n  "a": []\n}', json.encode(object, { indent = true, lossy = true }))
    assert.same({ nil, "line 2: the key 'a' comes twice", 2 }, { json.decode('{"a":1,\n"a":2}', { unique = true }) })
    assert.equal(2, json.line("[1,\n2]", { 2 }))
  end)

  it("keeps a list a list wherever a table is copied", function()
    local function lists() return json.array { json.array {}, { inner = json.decode "[]" }, {} } end
    local Shelf = relics.component("Shelf", { lists = lists() })
    local world <close> = relics.newWorld()
    world:prefab("shelf", Shelf { lists = lists() })
    world:prefab("tall shelf", "shelf")
    world:spawnMany(1, Shelf { lists = lists() })
    world:spawn(Shelf { lists = lists() }):clone()
    world:spawn "tall shelf"
    world:spawn(Shelf):clone()
    local values = { Shelf {}, world:getPrefab("shelf")[1], { lists = Shelf:fields()[1].default } }
    for entity in world:query(Shelf):iter() do
      values[#values + 1] = entity:get(Shelf)
    end
    for _, value in ipairs(values) do
      assert.equal('[[],{"inner":[]},{}]', json.encode(value.lists))
      table.move({}, 1, 3, 1, value.lists)
      assert.equal("[]", json.encode(value.lists))
    end
  end)

  it("raises coded errors", function()
    fails("bad_value", function() json.encode { print } end, "function", "public_json_spec.lua")
    fails("bad_argument", function() json.encode(1, { indnet = true }) end, "indent")
    fails("bad_argument", function() json.decode("1", { order = 2 }) end, "order")
    fails("bad_argument", function() json.decode(1) end, "string")
    fails("bad_argument", function() json.array() end, "table")
    fails("bad_argument", function() json.keys { 1, a = 2 } end, "key")
    fails("bad_argument", function() json.ordered({}, { true }) end, "key")
    fails("bad_argument", function() json.line("", "a") end, "path")
  end)

  local WITHOUT_MODULES = { "-e", 'package.cpath = "" io.write(require("relics.json").decode("[7]")[1])' }
  if require("relics.json.native").openCjson then
    it(
      "loads no module, as lua-cjson is linked in",
      function() assert.equal("7", shell.relics(WITHOUT_MODULES).out) end
    )
  else
    it("says so if lua-cjson is missing", function()
      local result = shell.relics(WITHOUT_MODULES)
      assert.matches("relics[io]: reading JSON needs lua-cjson", result.err, 1, true)
    end)
  end
end)
