-- Reading procedural prefabs from JSON and YAML files and from folders, and the errors of bad definitions.
local expect = require "tests.support.expect"
local procedural = require "relics.addons.procedural"
local relics = require "relics"
local shell = require "tests.support.shell"

local raises = expect.raises
local Note = relics.component("Note", { value = relics.field.any() })

local folder, prefabs
before_each(function()
  folder, prefabs = shell.folder(), procedural.new(relics.newWorld())
end)
after_each(function() shell.remove(folder) end)

local function write(name, text) return shell.write(folder .. "/" .. name, text) end

local function refuses(code, name, text, ...)
  raises(code, function() prefabs:load(write(name, text)) end, ...)
  assert.same({}, prefabs:listPrefabs())
end

local function yamlValue(text)
  prefabs:load(
    write("a.yml", "name: a\ngraph:\n  components:\n    - type: Note\n      fields:\n        value: " .. text)
  )
  return prefabs:spawn("a"):read(Note, "value")
end

describe("a bad definition", function()
  it("is named by file, line, place and cause", function()
    local text = '{\n"name": "a",\n"graph": { "attachments": [\n{ "prefab": "b" },\n{ "prefab": "b",\n"slot": 3 }]}}'
    for _, name in ipairs { "a.json", "a.yaml" } do
      refuses("bad_file", name, text, name .. ":6: graph.attachments[2].slot: must be a string, not a number")
    end
    refuses("bad_file", "a.json", '{\n"name": "a",\n}', "a.json:")
    refuses("bad_file", "a.yaml", "name: a\ngraph: [1\nb: }", "a.yaml:")
    refuses("bad_file", "a.json", "", "empty")
    refuses("bad_file", "a.yaml", "# nothing", "empty")
    refuses("bad_file", "a.json", "[]", "must be an object")
    refuses("bad_file", "a.json", '{ "name": "a", "params": {} }', "params: must be a list")
    refuses(
      "bad_file",
      "a.yaml",
      "name: a\ngraph: { components: [{ type: A, when: null }] }",
      "when: must be an object"
    )
    refuses("bad_file", "a.yaml", "name: a\ngraph: { lists: { l: [1] } }", "graph.lists.l[1]")
    raises("io", function() prefabs:load(folder .. "/missing.json") end, "missing.json")
    raises("io", function() prefabs:load(folder) end)
  end)

  it("is named by a spawn that reaches the fault", function()
    prefabs:load(write("a.yaml", "name: a\ngraph:\n  attachments:\n    - prefab: b"))
    raises("unknown_name", function() prefabs:spawn "a" end, "a.yaml:4: graph.attachments[1]", "'b'")
  end)

  it("has a misspelt key refused, and other unknown keys noted", function()
    refuses("bad_file", "a.yaml", "name: a\ngraph:\n  attachmnets: []", "a.yaml:3: graph.attachmnets", "'attachments'")
    refuses("bad_file", "a.yaml", "name: a\nbasePrefab: b", "'base_prefab'")
    refuses("bad_file", "a.yaml", "nmae: a", "'name'")
    local path = write("a.json", '{ "name": "a", "_comment": "", "description": "" }')
    assert.same({ "a", { path .. ":1: description: unknown key, ignored" } }, { prefabs:load(path) })
  end)

  it("has a parameter's unknown type noted, as it checks nothing", function()
    local _, notes =
      prefabs:load(write("a.yaml", "name: a\nparams:\n- { name: n, type: Int }\n- { name: m, type: any }"))
    assert.equal(1, #notes)
    assert.matches("a.yaml:3: params[1].type: not str, int,", notes[1], 1, true)
  end)

  it("is refused past the limits", function()
    local bomb = { "name: a", "_0: &a0 [x, x, x, x]" }
    for i = 1, 40 do
      bomb[i + 2] = ("_%d: &a%d [*a%d, *a%d, *a%d]"):format(i, i, i - 1, i - 1, i - 1)
    end
    refuses("limit", "a.yaml", table.concat(bomb, "\n"), "100000 values")
    refuses("limit", "a.yaml", ("["):rep(100000), "64 deep")
    refuses("limit", "a.json", ("["):rep(65) .. ("]"):rep(65), "64 deep")
    refuses("limit", "a.json", (" "):rep(5 << 20), "4194304 bytes")
    refuses("bad_file", "a.yaml", "name: &a [*a]", "anchor 'a'")
  end)
end)

it("keeps a list a list when a spawned entity empties it", function()
  local lists = yamlValue "[[], [1], {}]"
  table.remove(lists[2])
  assert.equal("[[],[],{}]", require("relics.json").encode(lists))
end)

describe("YAML", function()
  it("refuses a zero byte in a text or a key, however it is escaped", function()
    for _, escape in ipairs { [[\0]], [[\x00]], [[\u0000]], [[\U00000000]], [[\\\0]] } do
      refuses("bad_file", "a.yaml", ('name: a\n_text: "é%sb"'):format(escape), "a.yaml:2:", "zero byte")
      refuses("bad_file", "a.yaml", ('name: a\n\n"_key%s": 1'):format(escape), "a.yaml:3:", "zero byte")
    end
  end)

  it("reads what only looks like an escaped zero byte", function()
    local texts = yamlValue [=[['a\0', a\0, "a\\0", "\u0001\x01\u00e9\U00000041"] # "\0"]=]
    assert.same({ [[a\0]], [[a\0]], [[a\0]], "\1\1éA" }, texts)
  end)

  it("names the line of a byte that it cannot hold", function()
    local causes = { ["\xE9"] = "not UTF-8", ["\0"] = "zero byte", ["\27"] = "U+001B", ["\u{92}"] = "U+0092" }
    for bytes, cause in pairs(causes) do
      for _, newline in ipairs { "\n", "\r\n", "\r" } do
        refuses("bad_file", "a.yaml", ("# é" .. newline):rep(9) .. "name: caf" .. bytes, "a.yaml:10:", cause)
      end
    end
  end)

  it("names a tab that indents, and allows one elsewhere", function()
    for _, text in ipairs { "graph:\n\tlists: {}", "_a: b\n\t_c: d", "_a: |\n\ttext", "params:\n  \t- name: b" } do
      refuses("bad_file", "a.yaml", "name: a\n" .. text, "a.yaml:3:", "a tab", "spaces")
    end
    refuses("bad_file", "a.yaml", "\u{FEFF}\tname: a", "a.yaml:1:", "a tab")
    assert.same({ "a\tb", 1 }, yamlValue "[a\tb,\n\t1]")
  end)

  it("names a character that needs quotes, or only looks like a space", function()
    refuses("bad_file", "a.yaml", "name: a\n_é: @b", "a.yaml:2:", "'@'", "quotes")
    refuses("bad_file", "a.yaml", "name:\u{A0}a\ngraph: {}", "a.yaml:2:", "no-break space")
  end)

  it("keeps integers, floats and text apart", function()
    local values =
      yamlValue "[1,1.0, '1', 1e3, 0x1f, 1_000, 010, 12:30, yes, 'no', ~, !!str 2, !!float 2, .inf, {1: a}]"
    assert.same(
      { 1, 1, "1", 1000, 31, 1000, 10, "12:30", true, "no", relics.null, "2", 2, math.huge, { ["1"] = "a" } },
      values
    )
    assert.same({ "integer", "float" }, { math.type(values[1]), math.type(values[2]) })
  end)

  it("has anchors and merges", function()
    local merged = yamlValue "[&x { a: 1, b: 2 }, { <<: *x, b: 3 }]"
    assert.same({ { a = 1, b = 2 }, { a = 1, b = 3 } }, merged)
  end)

  it("refuses what JSON cannot say", function()
    refuses("bad_file", "a.yaml", "name: a\nname: b", "a.yaml:2", "twice")
    refuses("bad_file", "a.yaml", "name: a\n---\nname: b", "one definition")
    refuses("bad_file", "a.yaml", "name: !!python/object a", "python/object")
    refuses("bad_file", "a.yaml", "? [a]\n: b", "key")
    refuses("bad_file", "a.yaml", "name: 99999999999999999999", "64 bits")
    refuses("bad_file", "a.yaml", "n\0a\0", "UTF-16")
  end)
end)

describe("a folder", function()
  it("loads only definitions, and all or none", function()
    write("a.procprefab.json", '{ "name": "a" }')
    write("b.procprefab.yml", "name: b")
    write("._a.procprefab.json", "\0\5")
    write("notes.json", "nonsense")
    local bad = write("c.procprefab.yaml", "graph: {}")
    raises("bad_file", function() prefabs:loadDirectory(folder) end, bad, "'name' is missing")
    assert.is_false(prefabs:has "a")
    os.remove(bad)
    assert.equal(2, (prefabs:loadDirectory(folder)))
    assert.same({ "a", "b" }, prefabs:listPrefabs())
  end)

  it("may be missing, but not a file", function()
    local count, notes = prefabs:loadDirectory(folder .. "/missing")
    assert.same({ 0, 1 }, { count, #notes })
    raises("io", function() prefabs:loadDirectory(write("file", "")) end)
  end)
end)

it("keeps lists by name", function()
  prefabs:registerList("tools", { "a", "b" })
  assert.same({ { "tools" }, { "a", "b" } }, { prefabs:listPrefabLists(), prefabs:getList "tools" })
  raises("bad_argument", function() prefabs:registerList("bad", { 1 }) end, "entry 1")
end)

it("gives back a copy of a definition as it was written", function()
  local written = { name = "orc", params = { { name = "rank", default = 2 } } }
  prefabs:register(written)
  prefabs:get("orc").params[1].default = 9
  assert.same(written, prefabs:get "orc")
  assert.is_nil(prefabs:get "elf")
end)
