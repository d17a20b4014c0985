--- Writes and reads prefab files. They have the format of Python Relics: plain JSON, without the tags of `saves.tags`.
local Source = require "relics.saves.source"
local checkpoints = require "relics.scripts.core"
local core = require "relics.saves.native"
local export = require "relics.saves.export"
local json = require "relics.json.exact"
local native = require "relics.native"
local python = require "relics.saves.python"
local schema = require "relics.saves.schema"
local single = require("relics.json.native").single
local state = require "relics.saves.state"
local tags = require "relics.saves.tags"

local prefabs = {}

local null = json.null
local MAX_DEPTH = 190 -- Leaves room, within JSON's 200 levels, for those that enclose a field.

---@param path string
---@param what string
local function refuse(path, what)
  native.raise("bad_value", ("cannot save %s in a prefab file: it is %s"):format(path:sub(1, 400), what))
end

--- Checks that plain JSON can hold a value.
---@param value any
---@param path string
---@param depth integer
local function checkPlain(value, path, depth)
  local kind = type(value)
  if kind == "table" then
    if getmetatable(value) ~= nil then refuse(path, "a table with a metatable") end
    if depth == MAX_DEPTH then refuse(path, "part of a cycle, or nested too deep") end
    if not tags.shapeOf(value, true) then refuse(path, "a table that is neither a list nor a map of names") end
    for key, member in pairs(value) do
      checkPlain(member, path .. state.showKey(key), depth + 1)
    end
  elseif kind == "string" then
    if not utf8.len(value) then refuse(path, "a string that is not UTF-8") end
  elseif kind ~= "number" and kind ~= "boolean" and value ~= null then
    refuse(path, core.isEntity(value) and "an entity" or "a " .. kind)
  end
end

--- The fields of a prefab's value, without the required ones that it does not give.
---@param prefab string
---@param value table
---@param fields table<string, any>
---@return table<string, any>
local function plainFields(prefab, value, fields)
  local declared = core.findType(value.type) --[[@as relics.Type]]
  local given, plain = {}, {}
  for _, name in ipairs(value.given or {}) do
    given[name] = true
  end
  for _, field in ipairs((schema.describe(declared, {}))) do
    local member = fields[field.name]
    if not (field.required and value.given) or given[field.name] then
      if member ~= nil and field.encode then member = field.encode(member) end
      plain[field.name] = member == nil and null or member
      checkPlain(plain[field.name], ("prefab '%s', %s.%s"):format(prefab, value.type, field.name), 0)
    end
  end
  return plain
end

--- The text of a prefab file with all of a world's prefabs.
---@param world relics.World
---@return string
function prefabs.encode(world)
  local values, _, capture = core.capture(world, "save prefabs")
  local image = export.open(core.seal(capture, ""), {
    f32 = single,
    string = function(text) return text end,
    entity = function(id) return id ~= 0 and world:entity(id) or null end,
    any = function(number) return values[number] end,
  })
  local shared, document, names = image:sharedValues(), {}, {}
  for i, prefab in ipairs((image:prefabs())) do
    local components, order = {}, {}
    for j, value in ipairs(prefab.values) do
      if value.target then refuse(("prefab '%s', %s"):format(prefab.name, value.type), "an edge") end
      order[j], components[value.type] =
        value.type, plainFields(prefab.name, value, value.fields or shared[value.shared].fields)
    end
    names[i], document[prefab.name] = prefab.name, { components = json.ordered(components, order) }
  end
  return export.encode(json.ordered(document, names), { indent = true, bare = true }) .. "\n"
end

---@param source relics.saves.Source
---@param name string
---@param object table<string, any>
---@return relics.Value
local function readValue(source, name, object)
  local binding = assert(schema.bind(source, name, false, { names = json.keys(object), droppable = {} }))
  local fields, nils = {}, {}
  schema.checkKeys(source, binding, object)
  for _, field in ipairs(binding.fields) do
    local value, kind = object[field.key], field.kind.name
    if value ~= nil and kind ~= "any" and kind ~= "entity" then
      value = schema.convert(source, binding, field, value)
    elseif value == null then
      value, nils[#nils + 1] = nil, field.name
    elseif value ~= nil and kind == "entity" then
      source:expected("null, as a prefab file cannot name an entity", value, field.key)
    elseif value ~= nil and field.decode then
      value = field.decode(value)
    end
    fields[field.name] = value
  end
  local value = (binding.type --[[@as relics.Component]])(fields)
  for _, field in ipairs(nils) do
    value[field] = nil
  end
  return value
end

--- Defines the prefabs in a file's text: all of them, or none if it raises.
---@param world relics.World
---@param label string
---@param text string
function prefabs.define(world, label, text)
  local source, values = Source.new(label, text), {}
  local names = python.eachPrefabValue(source, source:decode(3), nil, function(prefab, name, object)
    values[prefab] = values[prefab] or {}
    table.insert(values[prefab], readValue(source, name, object))
  end)
  local checkpoint <close> = checkpoints.checkpoint(world)
  local ok, problem = pcall(function()
    for _, prefab in ipairs(names) do
      world:prefab(prefab, table.unpack(values[prefab] or {}))
    end
  end)
  if ok then return end
  checkpoints.clearPrefabs(checkpoint)
  checkpoints.restore(checkpoint)
  error(problem, 0)
end

return prefabs
