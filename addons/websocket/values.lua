--- Prepares the fields of components, edges and events for a peer, and makes values of what a peer has sent. It applies
--- the fields' codecs, which are their `encode` and `decode` functions, and tells empty lists from empty objects.
local endpoint = require "relics.addons.net.endpoint" --[[@as relics.net.Endpoint]]
local fields = require "relics.addons.net.fields" --[[@as relics.net.Fields]]
local json = require "relics.json"
local saves = require "relics.saves.native"
local saveState = require "relics.saves.state"

---@class relics.websocket.Values
local values = {}

local NONE = {}

--- Stands for nil in a table of changed fields.
values.NIL = {}

--- A field as `T:fields()` lists it, with what replication needs besides.
---@class relics.websocket.Field
---@field name string Its name.
---@field kind string Its kind, or that of an array's elements.
---@field default any Its default.
---@field count integer The length of an array, or 0.
---@field encode? function Its encoder.
---@field decode? function Its decoder.
---@field wasList? boolean Whether the last table that JSON had for the field, in any entity, was a list.

--- The fields of a type, in order.
---@class relics.websocket.Layout
---@field [integer] relics.websocket.Field The fields.
---@field hasAnyFields boolean Some field is of the kind `any`.

--- Returns the layout of a type.
---@param T relics.Type
---@return relics.websocket.Layout
function values.layout(T)
  local layout = T:fields() --[[@as table]]
  saves.describe(T, NONE, layout)
  for _, field in ipairs(layout) do
    layout.hasAnyFields = layout.hasAnyFields or field.kind == "any"
  end
  return layout
end

--- Makes a cache of layouts by type, which fills itself when it is indexed.
---@return table<relics.Type, relics.websocket.Layout>
function values.layouts()
  return setmetatable({}, {
    __index = function(layouts, T)
      layouts[T] = values.layout(T)
      return layouts[T]
    end,
  })
end

--- Looks up the codecs in a cache of layouts again, since a reload can replace one without changing its type's version.
---@param layouts table<relics.Type, relics.websocket.Layout>
function values.refreshCodecs(layouts)
  for T, layout in next, layouts do
    if layout.hasAnyFields then
      for _, field in ipairs(layout) do
        field.encode, field.decode = nil, nil
      end
      saves.describe(T, NONE, layout)
    end
  end
end

--- Passes the fields in `given` through their codecs, in place. A field whose codec raises becomes nil. Returns a
--- message about that, or about a codec that had to be left out, and whether a codec raised.
---@param T relics.Type
---@param layout relics.websocket.Layout
---@param given table<string, any>
---@param which "encode"|"decode"
---@param withCodecs boolean? Whether the peer uses codecs. If not, nothing changes.
---@return string? problem
---@return boolean? failed
function values.convert(T, layout, given, which, withCodecs)
  local run, problem
  for _, field in ipairs(layout) do
    local name, codec = field.name, field[which]
    local applies = codec and given[name] ~= nil and given[name] ~= values.NIL
    if applies and withCodecs then
      run = run or saveState.codecRunner()
      local ok, result = pcall(run, codec, given[name])
      if not ok and endpoint.isOutOfMemory(result) then error(result, 0) end
      if not ok then
        problem, result = ("cannot %s %s.%s: %s"):format(which, T:name(), name, endpoint.cause(result)), nil
      end
      if result == nil and which == "decode" then result = values.NIL end
      given[name] = result
    elseif applies then
      problem = ("%s.%s is copied without its %s, as the other end is too old to use it"):format(T:name(), name, which)
    end
  end
  return problem, problem and withCodecs
end

--- The message about a value that cannot travel, or nil if `lost` is nil.
---@param T relics.Type
---@param lost string? Describes the value.
---@return string?
function values.loss(T, lost) return lost and ("%s holds %s, which is sent as nil"):format(T:name(), lost) end

--- Makes a value with the fields in `changes`. The others are those of `current`, or else the defaults. Raises if a
--- field does not fit.
---@param T any A component or an event, or a relationship if there is a `target`.
---@param layout relics.websocket.Layout
---@param changes table<string, any>
---@param current? any A view of the component or edge.
---@param target? relics.Entity
---@return relics.Value
function values.merge(T, layout, changes, current, target)
  local merged = {}
  for _, field in ipairs(layout) do
    local value = changes[field.name]
    if value == nil and current then value = fields.read(current, field) end
    if not rawequal(value, values.NIL) then merged[field.name] = value end
  end
  local value = target and T(target, merged) or T(merged)
  for _, field in ipairs(layout) do
    local name = field.name
    if field.kind == "any" and merged[name] == nil and (current or changes[name]) then value[name] = nil end
  end
  return value
end

--- Whether each table was a list when JSON last had it, so that it is sent as the same once it has been emptied.
---@type table<table, boolean>
local wasList = setmetatable({}, { __mode = "k" })

--- Notes which of the tables in decoded JSON are lists.
---@param item any
local function noteLists(item)
  if type(item) ~= "table" then return end
  wasList[item] = json.isArray(item)
  for _, member in next, item do
    noteLists(member)
  end
end

--- Converts decoded JSON to a change of an `any` field.
---@param field relics.websocket.Field
---@param item any
---@return any
function values.fromJson(field, item)
  if type(item) == "table" then field.wasList = json.isArray(item) end
  noteLists(item)
  return item == json.null and values.NIL or item
end

--- Marks as lists the empty tables of `copy` that are lists at the same place in a default.
---@param copy any
---@param default any
local function followDefault(copy, default)
  if type(copy) ~= "table" or type(default) ~= "table" then return end
  local isList = json.isArray(default)
  if isList and next(copy) == nil then json.array(copy) end
  for key, member in next, copy do
    followDefault(member, rawget(default, isList and 1 or key))
  end
end

--- Converts the value of one field for JSON. An empty table is a list if it is marked as one, if it was one when JSON
--- last had it, or if the default has a list there. Failing all those, the field's last table decides.
---@param field relics.websocket.Field
---@param item any
---@param name fun(userdata: any): string|false?
---@return any
---@return string? lost
local function fieldToJson(field, item, name)
  local copy, _, lost = fields.toJson(item, name, wasList)
  followDefault(copy, field.default)
  if type(copy) ~= "table" then return copy, lost end
  if next(copy) ~= nil then
    field.wasList = json.isArray(copy)
  elseif field.wasList and wasList[item] == nil and not (type(field.default) == "table" and next(field.default)) then
    json.array(copy)
  end
  return copy, lost
end

--- Returns a component's fields, ready for JSON, a message if they are not exact, and whether a field with a codec is
--- null because of that.
---@param entity relics.Entity
---@param C relics.Component
---@param layout relics.websocket.Layout
---@param name fun(userdata: any): string|false? What to send for an entity; false for any other userdata.
---@param withCodecs boolean
---@param only? table<string, any> The names of the fields that are wanted, if not all are.
---@return table<string, any>
---@return string? problem
---@return boolean? failed
function values.toJson(entity, C, layout, name, withCodecs, only)
  local copy = fields.copy(entity:get(C), layout, only)
  local problem, failed = values.convert(C, layout, copy, "encode", withCodecs)
  for _, field in ipairs(layout) do
    if field.kind == "entity" or field.kind == "any" or field.kind == "string" then
      local item, lost = fieldToJson(field, copy[field.name], name)
      if lost then
        problem = ("%s.%s holds %s, which JSON cannot carry"):format(C:name(), field.name, lost)
        -- The other end's `decode` should not be given a damaged value.
        if field.encode and withCodecs then
          item, failed = json.null, true
        end
      end
      if not only or only[field.name] then copy[field.name] = item end
    end
  end
  return copy, problem, failed
end

return values
