--- The file behind a document that is being read, with checks for the document's values. A document is a decoded JSON
--- or SQLite save. The source keeps the path to the "current object", so that an error can name the member and its
--- line; a reader calls `at` before it checks each object. A check's `key` names a member of the current object.
local core = require "relics.saves.native"
local json = require "relics.json.exact"
local native = require "relics.native"
local state = require "relics.saves.state"

local NONE, mathType = {}, math.type
local LAST_ID, SLOT_BITS = (1 << 53) - 1, 0xffffffff

---@class relics.saves.Source
---@field label string The file's name, for messages.
---@field text? string The JSON text. A database has none.
---@field path (string|integer)[] The keys that lead from the document's top to the current object.
local Source = {}
Source.__index = Source

--- Makes a source whose current object is the document's top.
---@param label string
---@param text? string
---@return relics.saves.Source
function Source.new(label, text) return setmetatable({ label = label, text = text, path = {} }, Source) end

--- Decodes the text, or raises `bad_file`. If the member named `streamed` is an array, it becomes an iterator that
--- returns a batch of items at a time.
---@param order integer How many outer levels keep the order of their keys.
---@param streamed? string
---@return any
function Source:decode(order, streamed)
  local function checked(value, problem)
    if problem then native.raise("bad_file", ("%s, %s"):format(self.label, problem)) end
    return value
  end
  local options = { order = order, unique = true }
  if not streamed then return checked(json.decode(self.text, options)) end
  local document, problem, nextItems = json.decodeInParts(self.text, streamed, options)
  if nextItems then document[streamed] = function() return checked(nextItems()) end end
  return checked(document, problem)
end

--- Sets the current object, by a path of up to six keys.
function Source:at(a, b, c, d, e, f)
  local path = self.path
  path[1], path[2], path[3], path[4], path[5], path[6] = a, b, c, d, e, f
end

--- Raises an error about the current object, or its member `key`.
---@param code string
---@param message string
---@param key? string|integer
function Source:fail(code, message, key)
  local path, shown = {}, {}
  for i, step in ipairs(self.path) do
    path[i] = step
  end
  path[#path + 1] = key
  for i, step in ipairs(path) do
    shown[i] = state.showKey(step)
  end
  local location = self.text and ("%s, line %d"):format(self.label, json.line(self.text, path)) or self.label
  local member = table.concat(shown):gsub("^%.", "")
  native.raise(code, ("%s: %s%s"):format(location, message, member == "" and "" or (" (at %s)"):format(member)))
end

--- Describes a decoded value for a message.
---@param value any
---@return string
function Source.show(value)
  if type(value) == "function" then return "an array" end
  if type(value) == "table" then return json.isArray(value) and "an array" or "an object" end
  if type(value) == "string" then value = value:sub(1, 60) end
  return value == nil and "nothing" or json.encode(value, { bare = true, lossy = true })
end

--- Raises `bad_file` for a value that is not what it must be.
---@param wanted string
---@param value any
---@param key? string|integer
function Source:expected(wanted, value, key)
  self:fail("bad_file", ("expected %s, found %s"):format(wanted, Source.show(value)), key)
end

--- Raises an error for an unknown key, with the nearest of the valid ones.
---@param code string
---@param what string
---@param key string
---@param valid string[]
function Source:unknown(code, what, key, valid)
  local nearest = core.nearest(key, valid)
  local hint = nearest and ("; did you mean '%s'?"):format(nearest) or ""
  self:fail(code, ("unknown %s '%s'%s"):format(what, key:sub(1, 200), hint), key)
end

--- Checks that a value is an object, and returns it. A missing value counts as an empty object. So does an empty array,
--- because many tools turn one into the other.
---@param value any
---@param key? string|integer
---@return table<string, any>
function Source:object(value, key)
  if value ~= nil and (type(value) ~= "table" or value[1] ~= nil) then self:expected("an object", value, key) end
  return value or NONE
end

--- Checks that a value is an array, and returns it. A missing value and an empty object count as an empty array.
---@param value any
---@param key? string|integer
---@return any[]
function Source:array(value, key)
  if value ~= nil and (type(value) ~= "table" or value[1] == nil and next(value)) then
    self:expected("an array", value, key)
  end
  return value or NONE
end

--- Checks that a value, the current object, has no keys but those in the set, and returns it.
---@param value any
---@param keys table<string, true>
---@return table<string, any>
function Source:record(value, keys)
  value = self:object(value)
  for key in pairs(value) do
    if not keys[key] then self:unknown("bad_file", "key", key, json.keys(keys)) end
  end
  return value
end

--- The set of the words in a text, for `record`.
---@param words string
---@return table<string, true>
function Source.keys(words)
  local set = {}
  for word in words:gmatch "%S+" do
    set[word] = true
  end
  return set
end

--- The integer that a decoded number stands for, or nil. A float from 2^53 up may have been rounded, so it gives nil.
---@param value any
---@return integer?
function Source.toInteger(value)
  local subtype = mathType(value)
  return subtype == "integer" and value or subtype and math.abs(value) < 2 ^ 53 and math.tointeger(value) or nil
end

--- Checks that a value is an integer from `min` to `max`, and returns it.
---@param value any
---@param key string|integer|nil
---@param min integer
---@param max integer
---@return integer
function Source:integer(value, key, min, max)
  local integer = Source.toInteger(value)
  if not integer or integer < min or integer > max then
    self:expected(("an integer from %d to %d"):format(min, max), value, key)
  end
  return integer --[[@as integer]]
end

--- Checks that a value is a boolean, and returns it. A missing value counts as false.
---@param value any
---@param key? string|integer
---@return boolean
function Source:boolean(value, key)
  if value ~= nil and type(value) ~= "boolean" then self:expected("true or false", value, key) end
  return value or false
end

--- Checks a time, which is finite and not negative.
---@param value any
---@param key? string
---@return number
function Source:seconds(value, key)
  if type(value) ~= "number" or not (value >= 0 and value < math.huge) then self:expected("seconds", value, key) end
  return value
end

--- Checks that a value has the form of an entity's id, and returns it.
---@param value any
---@param key? string|integer
---@return integer
function Source:id(value, key)
  local id = mathType(value) == "integer" and value or Source.toInteger(value)
  if not id or id < 1 or id > LAST_ID or id & SLOT_BITS == 0 then self:expected("an entity's id", value, key) end
  return id --[[@as integer]]
end

--- Checks that a value is a string that is not empty and has no zero byte, and returns it.
---@param value any
---@param key? string|integer
---@return string
function Source:name(value, key)
  if type(value) ~= "string" or value == "" or value:find("\0", 1, true) then self:expected("a name", value, key) end
  return value
end

return Source
