--- Converts the fields of components, edges and events to plain Lua tables, and to and from values that JSON can hold.
local endpoint = require "relics.addons.net.endpoint" --[[@as relics.net.Endpoint]]
local json = require "relics.json"
local support = require "relics.addons.support" --[[@as relics.addons.Support]]

---@class relics.net.Fields
local fields = {}

local MAX_DEPTH, MAX_VALUES = 64, 100000

--- The fields of a type, as `T:fields()` lists them.
---@alias relics.net.Layout { name: string, kind: string, default: any }[]

--- Whether `value` is the handle of a living entity of `world`. It raises only if memory runs out.
---@param value any
---@param world relics.World
---@return boolean
function fields.isLiveEntity(value, world)
  if type(value) ~= "userdata" then return false end
  local isEntity, alive = pcall(support.isAlive, value, world)
  if not isEntity and endpoint.isOutOfMemory(alive) then error(alive, 0) end
  return isEntity and alive
end

--- Copies a view or value into a Lua table. Fixed arrays become lists; tables in `any` fields are shared, not copied.
---@param source any
---@param layout relics.net.Layout
---@return table<string, any>
function fields.copy(source, layout)
  local copy = {}
  for _, field in ipairs(layout) do
    local value = source[field.name]
    if type(value) == "userdata" and field.kind ~= "any" and field.kind ~= "entity" then
      value = table.move(value --[[@as table]], 1, #value, 1, {})
    end
    copy[field.name] = value
  end
  return copy
end

--- Adds the fields that `given`, which is decoded JSON, leaves out, from the entity's component if it has one.
---@param given table<string, any>
---@param entity relics.Entity
---@param C relics.Component
---@param layout relics.net.Layout
function fields.complete(given, entity, C, layout)
  if not entity:has(C) then return end
  local current = fields.copy(entity:get(C), layout)
  for _, field in ipairs(layout) do
    local name = field.name
    if given[name] == nil then given[name] = current[name] == nil and json.null or current[name] end
  end
end

--- Converts `value` to what JSON can hold. Anything else becomes null, as do a cycle and a table past the limits.
---@param value any
---@param name fun(userdata: any): any What stands for an entity or another userdata.
---@return any
---@return boolean exact Nothing was replaced.
function fields.toJson(value, name)
  local ancestors, left, exact = {}, MAX_VALUES, true
  local function convert(item, depth)
    local kind = type(item)
    if kind == "number" or kind == "boolean" or kind == "string" then return item end
    if item == nil or item == json.null then return json.null end
    if kind ~= "table" or ancestors[item] or depth > MAX_DEPTH or left <= 0 then
      exact = false
      return kind == "userdata" and name(item) or json.null
    end
    local copy, count = {}, 0
    for _ in next, item do
      count = count + 1
    end
    local isList = count == rawlen(item) and json.isArray(item)
    ancestors[item], left = true, left - count
    for key, member in next, item do
      isList = isList and math.type(key) == "integer" and key >= 1 and key <= count
      copy[key] = convert(member, depth + 1)
    end
    ancestors[item] = nil
    if isList then return json.array(copy) end
    local object = {}
    for key, member in next, copy do
      exact = exact and type(key) == "string"
      object[tostring(key)] = member
    end
    return object
  end
  return convert(value, 1), exact
end

--- Makes a value of a type from decoded JSON, or raises if the fields do not fit. Only the fields in `given` count as
--- given, so the result suits `patch`. `find` resolves what JSON has for an entity field.
---@param T any A component, or a relationship if there is a `target`.
---@param layout relics.net.Layout
---@param given table<string, any>
---@param find fun(reference: any): relics.Entity?
---@param target? relics.Entity
---@return relics.Value
function fields.fromJson(T, layout, given, find, target)
  local converted, cleared = {}, {}
  for name, value in pairs(given) do
    converted[name] = value
  end
  for _, field in ipairs(layout) do
    local value = converted[field.name]
    if value == json.null and (field.kind == "entity" or field.kind == "any") then
      converted[field.name], cleared[#cleared + 1] = nil, field.name
    elseif value ~= nil and field.kind == "entity" then
      converted[field.name] = find(value) or error(("field '%s' names no known entity"):format(field.name), 0)
    end
  end
  local value = target and T(target, converted) or T(converted)
  for _, name in ipairs(cleared) do
    value[name] = nil
  end
  return value
end

return fields
