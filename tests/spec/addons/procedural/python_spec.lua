-- What Python Relics made of the definitions in fixtures/.
local expect = require "tests.support.expect"
local helper = require "tests.spec.addons.helper"
local json = require "relics.json"
local procedural = require "relics.addons.procedural"
local relics = require "relics"
local shell = require "tests.support.shell"

local FOLDER = "tests/spec/addons/procedural/fixtures"
local expected = helper.fixture "procedural/fixtures/expected.json"

local KINDS = { string = "string", float = "f64", int = "i64", list = "any", any = "any" }
local CODES = {
  ParamValidationError = "bad_argument",
  AttachmentSelectionError = "bad_value",
  PrefabListNotFoundError = "unknown_name",
  ProcPrefabNotFoundError = "unknown_name",
}

for name, fields in pairs(expected.component_types) do
  for key, field in pairs(fields) do
    fields[key] = relics.field[KINDS[field.type]](field.default)
  end
  relics.component(name, fields)
end
for _, name in ipairs(expected.custom_edge_types) do
  relics.relationship(name, { fields = { slot = "default" } })
end

local function treeOf(prefabs, entity)
  local tree = { prefab = entity:prefab(), components = entity:export().components, children = {} }
  for i, edge in ipairs(prefabs:attachments(entity)) do
    local child = treeOf(prefabs, edge.target)
    child.edge, child.slot = select(2, prefabs:holder(edge.target)):name(), edge.slot
    tree.children[i] = child
  end
  return tree
end

local function open(folder, seed)
  local world = relics.newWorld()
  local prefabs = procedural.new(world, { seed = seed, lists = expected.registry_lists })
  assert.same({ 5, {} }, { prefabs:loadDirectory(folder) })
  return prefabs, world
end

local function checkCases(folder)
  for _, case in ipairs(expected.cases) do
    local prefabs, world = open(folder)
    if case.error then
      local subject = case.param_name or case.list_name or case.slot
      expect.raises(
        CODES[case.error],
        function() prefabs:spawn(case.prefab, case.params) end,
        subject and "'" .. subject .. "'"
      )
      assert.equal(0, world:count())
    else
      assert.same(case.result, treeOf(prefabs, prefabs:spawn(case.prefab, case.params)))
    end
  end
end

it("gives the same trees and errors", function() checkCases(FOLDER) end)

it("makes the same picks", function()
  for _, run in ipairs(expected.seeded) do
    local prefabs = open(FOLDER, run.seed)
    for _, case in ipairs(run.spawns) do
      assert.same(case.result, treeOf(prefabs, prefabs:spawn(case.prefab, case.params)))
    end
  end
end)

for _, format in ipairs { "json", "yaml" } do
  it("reads them as " .. format .. " with a byte-order mark and CRLF", function()
    local folder = shell.folder()
    finally(function() shell.remove(folder) end)
    for _, name in ipairs(open(FOLDER):listPrefabs()) do
      local text = shell.read(("%s/%s.procprefab.json"):format(FOLDER, name))
      shell.write(("%s/%s.procprefab.%s"):format(folder, name, format), "\xEF\xBB\xBF" .. text:gsub("\n", "\r\n"))
    end
    checkCases(folder)
  end)
end

it("rejects the same definitions", function()
  local path = os.tmpname()
  finally(function() os.remove(path) end)
  for _, case in ipairs(expected.rejected_definitions) do
    shell.write(path, json.encode(case.definition))
    expect.raises("bad_file", function() open(FOLDER):load(path) end, path .. ":1: ")
  end
end)
