--- Converts the fields of components, edges and events to plain Lua tables, and to and from values that JSON can hold.
local endpoint = require "relics.addons.net.endpoint" --[[@as relics.net.Endpoint]]
local json = require "relics.json"
local saves = require "relics.saves.native"
local support = require "relics.addons.support" --[[@as relics.addons.Support]]

---@class relics.net.Fields
local fields = {}

local MAX_DEPTH, MAX_VALUES = 64, 100000

--- JSON repeats a shared table in full. Each time, this many bytes of its text count as one more value.
local BYTES_PER_VALUE = 64

--- The fields of a type, as `T:fields()` lists them.
---@alias relics.net.Layout { name: string, kind: string, default: any }[]

--- Whether a value is the handle of an entity, living or dead.
---@type fun(value: any): boolean
fields.isEntity = saves.isEntity

--- Whether `value` is the handle of a living entity of `world`. It raises only if memory runs out.
---@param value any
---@param world relics.World
---@return boolean
function fields.isLiveEntity(value, world)
  return type(value) == "userdata" and fields.liveId(value, world) and true or false
end

--- The id of a living entity of `world`. It is nil for a dead one, and false for any other value.
---@param value any
---@param world relics.World
---@return integer|false?
function fields.liveId(value, world)
  local isEntity, alive = pcall(support.isAlive, value, world)
  if not isEntity and endpoint.isOutOfMemory(alive) then error(alive, 0) end
  return isEntity and (alive and value:id() or nil)
end

--- Reads one field of a view or value. A fixed array becomes a list; a table in an `any` field is shared, not copied.
---@param source any
---@param field { name: string, kind: string }
---@return any
function fields.read(source, field)
  local value = source[field.name]
  if type(value) ~= "userdata" or field.kind == "any" or field.kind == "entity" then return value end
  return table.move(value --[[@as table]], 1, #value, 1, {})
end

--- Reads the fields of a view or value into a Lua table: all of them, or those whose names are keys of `only`.
---@param source any
---@param layout relics.net.Layout
---@param only? table
---@return table<string, any>
function fields.copy(source, layout, only)
  local copy = {}
  for _, field in ipairs(layout) do
    if not only or only[field.name] then copy[field.name] = fields.read(source, field) end
  end
  return copy
end

---@param value any
---@return integer
local function textSize(value) return type(value) == "string" and #value or 0 end

--- Converts `value` to what JSON can hold. Anything else becomes null, as do a cycle and a table past the limits.
---@param value any
---@param name fun(userdata: any): any What stands for an entity or another userdata. False says that it is lost.
---@param wasList? table<table, boolean> Gets whether each table with members is a list, and says so of empty ones.
---@return any
---@return boolean exact Nothing was replaced.
---@return string? lost Describes something that JSON has no form for, if there was one.
function fields.toJson(value, name, wasList)
  local ancestors, left, exact, lost = {}, MAX_VALUES, true, nil
  local function convert(item, depth)
    local kind = type(item)
    if kind == "string" and not utf8.len(item) then lost = "text that is not UTF-8" end
    if kind == "number" or kind == "boolean" or kind == "string" then return item end
    if item == nil or item == json.null then return json.null end
    if kind ~= "table" or ancestors[item] or depth > MAX_DEPTH or left <= 0 then
      local stand = kind == "userdata" and name(item)
      if stand == false then
        lost = kind ~= "table" and "a " .. kind or ancestors[item] and "a cycle" or "too large or deep a table"
      end
      exact = false
      return stand or json.null
    end
    local copy, count, isRepeat = {}, 0, ancestors[item] == false
    for key, member in next, item do
      count = count + 1
      if isRepeat then left = left - (textSize(key) + textSize(member)) // BYTES_PER_VALUE end
    end
    local isList = count == rawlen(item) and (json.isArray(item) or wasList and wasList[item])
    ancestors[item], left = true, left - count
    for key, member in next, item do
      isList = isList and math.type(key) == "integer" and key >= 1 and key <= count
      copy[key] = convert(member, depth + 1)
    end
    ancestors[item] = false
    if wasList and count > 0 then wasList[item] = isList or false end
    if isList then return json.array(copy) end
    local object = {}
    for key, member in next, copy do
      exact = exact and type(key) == "string"
      if type(key) == "table" or type(key) == "function" then lost = ("a %s as a key"):format(type(key)) end
      -- An entity goes by its name, and one that has none must not give its id away.
      local written = key
      if type(key) == "userdata" then written = convert(key, depth) end
      if written ~= json.null then object[tostring(written)] = member end
    end
    return object
  end
  return convert(value, 1), exact, lost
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
