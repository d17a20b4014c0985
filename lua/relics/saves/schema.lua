--- Matches a document's types with the declared ones, and checks and converts its values. This is schema evolution for
--- JSON and SQLite saves: a field may have been renamed, added, dropped or given another kind since the save, but a
--- conversion that would lose a value is an error.
local Source = require "relics.saves.source"
local core = require "relics.saves.native"
local json = require "relics.json.exact"
local layout = require "relics.saves.layout"
local tags = require "relics.saves.tags"

local schema = {}

local mathType, null, toInteger = math.type, json.null, Source.toInteger
local ANY, NONE = layout.KINDS.any, {}
local F32_OVERFLOW = 0x1.ffffffp127 -- The least number that rounds to infinity as an f32.

--- A declared field, and how a document holds it.
---@class relics.saves.Field
---@field name string Its declared name.
---@field kind relics.saves.Kind Its declared kind.
---@field count integer Its length if it is an array, or else zero.
---@field default any Its default value.
---@field required boolean Whether it has no default.
---@field encode? function Turns an `any` field's value into one that can be saved.
---@field decode? function The reverse of `encode`.
---@field source? string The name of the saved field that it is loaded from, if there is one.
---@field key? string Its key in the document's values. Nil if it has no `source` and its name is another's `source`.
---@field saved? { kind: relics.saves.Kind, count: integer } Its saved kind and length, only if they differ from now.

--- A declared type, matched with a type of one document.
---@class relics.saves.Binding
---@field type relics.Type The declared type.
---@field name string Its declared name.
---@field role relics.saves.Role Its role.
---@field fields relics.saves.Field[] Its declared fields, ordered by name.
---@field keys table<string, true> The keys that a value in the document may have.

--- What a document says of a type.
---@class relics.saves.SavedType
---@field names string[] The names of its fields.
---@field droppable table<string, any> Its keys are the fields that may be ignored if they are no longer declared.
---@field fields? table<string, relics.saves.SavedField> The kind of each field, if the document records kinds.

--- What a document says of a field.
---@class relics.saves.SavedField
---@field kind relics.saves.Kind Its kind when it was saved.
---@field count integer Its length if it was an array, or else zero.

---@param kind relics.saves.Kind
---@param count integer
---@return string
local function showKind(kind, count) return count > 0 and ("%s[%d]"):format(kind.name, count) or kind.name end

---@param source relics.saves.Source
---@param binding relics.saves.Binding
---@param field relics.saves.Field
---@param why string
local function refuseChange(source, binding, field, why)
  local before, after = showKind(field.saved.kind, field.saved.count), showKind(field.kind, field.count)
  local message = ("%s.%s cannot change from %s to %s: %s"):format(binding.name, field.name, before, after, why)
  source:fail("conflict", message, field.key)
end

---@param kind relics.saves.Kind
---@return boolean
local function isNumeric(kind) return kind.float or kind.min ~= nil end

--- Returns a declared type's fields, each matched with one of `savedNames` where possible, and the type's role.
---@param declared relics.Type
---@param savedNames string[]
---@return relics.saves.Field[], relics.saves.Role
function schema.describe(declared, savedNames)
  local fields = declared:fields() --[[@as table[] ]]
  local role = core.describe(declared, savedNames, fields)
  for _, field in ipairs(fields) do
    field.kind = layout.KINDS[field.kind]
  end
  return fields, role
end

--- Matches a saved type with a declared one. Raises if its role has changed, or if a field's kind has changed in a way
--- that cannot be converted. An undeclared type raises too, or with `skip` gives nil.
---@param source relics.saves.Source
---@param name string
---@param relationship relics.saves.Use
---@param saved relics.saves.SavedType
---@param skip? boolean
---@return relics.saves.Binding?
function schema.bind(source, name, relationship, saved, skip)
  local declared, code, message = core.findType(source:name(name), relationship)
  if not declared then return not skip and source:fail(code, message) or nil end
  local fields, declaredRole = schema.describe(declared, saved.names)
  local binding = { type = declared, name = declared:name(), role = declaredRole, fields = fields, keys = {} }
  if (relationship == true) ~= (binding.role == "relationship") then
    local role = relationship and "relationship" or "component"
    source:fail("conflict", ("%s was saved as a %s, and is not one"):format(binding.name, role))
  end
  for _, field in ipairs(fields) do
    if field.source then binding.keys[field.source] = true end
  end
  for _, field in ipairs(fields) do
    local kind, old = field.kind, saved.fields and saved.fields[field.source] --[[@as relics.saves.SavedField?]]
    field.key = field.source or not binding.keys[field.name] and field.name or nil
    field.saved = old and (old.kind ~= kind or old.count ~= field.count) and old or nil
    local fits = not old
      or (old.kind == kind or isNumeric(old.kind) and isNumeric(kind) or old.kind == ANY or kind == ANY)
        and (old.count == 0 and field.count == 0 or old.count > 0 and old.count <= field.count)
    if not fits then refuseChange(source, binding, field, "its values would be lost") end
    binding.keys[field.key or field.name] = true
  end
  for key in pairs(saved.droppable) do
    binding.keys[key] = true
  end
  return binding
end

--- Checks that a value, the source's current object, has only keys that its type knows, and returns it.
---@param source relics.saves.Source
---@param binding relics.saves.Binding
---@param object any
---@return table<string, any>
function schema.checkKeys(source, binding, object)
  object = source:object(object)
  local keys = binding.keys
  for key in pairs(object) do
    if not keys[key] then source:unknown("unknown_field", binding.name .. " field", key, json.keys(keys)) end
  end
  return object
end

---@param number number
---@return number
local function toSingle(number) return (string.unpack("f", string.pack("f", number))) end

--- The number that a field gets for a decoded value; nil if that would lose or misread it.
---@param field relics.saves.Field
---@param value any
---@return number?
local function toNumber(field, value)
  local kind, oldKind = field.kind, field.saved and field.saved.kind
  local subtype = mathType(value)
  if not subtype then return kind.float and tags.toFloat(value) or nil end
  if oldKind and oldKind.name == "f32" then value = toSingle(value) end
  if not kind.float then
    local integer = oldKind and oldKind.float and math.tointeger(value) or toInteger(value)
    return integer and integer >= kind.min and integer <= kind.max and integer or nil
  end
  if kind.name == "f32" then
    return (math.abs(value) < F32_OVERFLOW or value - value ~= 0) and toSingle(value) or nil
  end
  return (subtype == "float" or value + 0.0 == value) and value or nil
end

---@param source relics.saves.Source
---@param binding relics.saves.Binding
---@param field relics.saves.Field
---@param value any
local function refuseValue(source, binding, field, value)
  local shown = Source.show(value)
  if field.saved then refuseChange(source, binding, field, ("the value %s would be lost"):format(shown)) end
  local message = ("%s.%s is %s, and cannot hold %s"):format(
    binding.name,
    field.name,
    showKind(field.kind, field.count),
    shown
  )
  source:fail("bad_file", message .. (value == null and "; an `any` field can" or ""), field.key)
end

--- Checks the decoded value of a field that is neither an entity nor `any`, and returns it as Lua would store it.
---@param source relics.saves.Source
---@param binding relics.saves.Binding
---@param field relics.saves.Field
---@param value any
---@return any
function schema.convert(source, binding, field, value)
  local name, converted = field.kind.name, nil
  if field.count > 0 then
    local length = field.saved and field.saved.count or field.count
    if type(value) ~= "table" or #value ~= length and #value ~= field.count then
      refuseValue(source, binding, field, value)
    end
    converted = table.move(field.default or {}, 1, field.count, 1, {})
    for i, element in ipairs(value) do
      converted[i] = toNumber(field, element) or refuseValue(source, binding, field, element)
    end
  elseif name == "bool" then
    if type(value) == "boolean" then converted = value end
  elseif name == "string" then
    converted = tags.toString(value)
  else
    converted = toNumber(field, value)
  end
  if converted == nil then refuseValue(source, binding, field, value) end
  return converted
end

--- For a field that was `any`: rewrites the document's value in the form that the field's present kind is saved in.
---@param source relics.saves.Source
---@param binding relics.saves.Binding
---@param field relics.saves.Field
---@param value any
---@param tables any[] The document's `tables`, in which dead entities may already be handles.
---@return any
function schema.fromAny(source, binding, field, value, tables)
  local tagged = type(value) == "table" and (tables[value["$table"]] or value) or NONE
  if core.isEntity(tagged) then tagged = { ["$dead"] = true } end
  if type(tagged) ~= "table" then tagged = NONE end
  if field.kind.name == "entity" then
    if value == null or tagged["$dead"] then return null end
    return tagged["$entity"] or refuseValue(source, binding, field, value)
  end
  if not field.kind.float then return value end
  if type(value) == "string" then refuseValue(source, binding, field, value) end
  return tagged["$float"] or value
end

--- For a field that has become `any`: rewrites the document's value in the form that an `any` field is saved in.
---@param source relics.saves.Source
---@param binding relics.saves.Binding
---@param field relics.saves.Field
---@param value any
---@return any
function schema.toAny(source, binding, field, value)
  local kind = field.saved.kind
  if kind.name == "entity" then return value == null and null or { ["$entity"] = value } end
  value = schema.convert(
    source,
    binding,
    { name = field.name, key = field.key, kind = kind, count = 0, required = false },
    value
  )
  return kind.float and value * 1.0 or value
end

return schema
