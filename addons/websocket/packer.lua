--- Serialises Lua values as the protocol's binary values, for `any` fields, events and the schema. It keeps integers
--- and floats apart, and preserves keys of any type, entities, shared references and cycles. Metatables other than
--- classes are dropped, and a value that cannot be sent becomes nil. walk.c and unpack.c do most of the work.
local fields = require "relics.addons.net.fields" --[[@as relics.net.Fields]]
local json = require "relics.json"
local native = require "relics.addons.websocket.native" --[[@as relics.websocket.Native]]

---@class relics.websocket.Packer
local packer = {}

local pack, unpack = string.pack, string.unpack

--- A low estimate of how many bytes are packed in a second.
local BYTES_PER_SECOND = 128 << 20

--- Returns a walk of a value, and a function that describes something which the walk could not send, if there was any.
---@param value any
--- Gives the id to send for an entity, or nil to send none, or false if the userdata cannot be sent.
---@param refer fun(userdata: any): integer|false?
---@param marksLists? boolean Whether an empty table that is marked as a list is sent as one.
---@param namesClasses? boolean Whether an instance of a class is sent with the class's name.
---@return relics.websocket.Walk
---@return fun(): string?
function packer.walk(value, refer, marksLists, namesClasses)
  local lost
  local function other(item)
    local kind = type(item)
    if item == json.null then return "z" end
    if kind == "userdata" then
      local id = refer(item)
      if id then return pack("<c1i8", "e", id) end
      if id == false then
        lost = fields.isEntity(item) and "an entity that the other end cannot know" or "a userdata"
      end
    elseif kind ~= "nil" then
      lost = kind == "table" and ("a table nested over %d deep"):format(native.MAX_DEPTH) or "a " .. kind
    end
    return "n"
  end
  return native.walk(other, marksLists and json.isArray, namesClasses and native.classes, value),
    function() return lost end
end

--- Returns the bytes of a value. It takes the arguments of `packer.walk`.
---@param value any
---@param refer fun(userdata: any): integer|false?
---@param marksLists? boolean
---@param namesClasses? boolean
---@return string bytes
---@return string? lost Describes a value that could not be sent, if there was one.
function packer.pack(value, refer, marksLists, namesClasses)
  local walk, lost = packer.walk(value, refer, marksLists, namesClasses)
  return walk:pack(), lost()
end

--- Divides a poll's budget for finding the tables that were changed in place: half for comparing, half for packing.
---@param now fun(): number
---@param seconds number
---@return fun(): boolean isLate Whether the time for comparing is up. It runs from the first call.
---@return integer spare How many bytes may be packed.
function packer.allowance(now, seconds)
  local deadline
  local function isLate()
    deadline = deadline or now() + seconds / 2
    return now() > deadline
  end
  return isLate, math.ceil(math.min(seconds / 2 * BYTES_PER_SECOND, 1 << 31))
end

--- Reads the value that starts at byte `at`, or 1, and returns it with the position after it. `find` turns the server's
--- ids into entities. Raises if the bytes are malformed.
---@param bytes string
---@param find fun(id: integer): relics.Entity?
---@param at? integer
---@param maxCollisions? integer It also raises if more keys than this are numbers whose hashes may collide.
---@return any
---@return integer next
---@return string? unknown The name of a class that is not declared here. Its instances are plain tables.
function packer.unpack(bytes, find, at, maxCollisions)
  return native.unpack(bytes, at or 1, maxCollisions or math.maxinteger, find, json.null, json.array, native.classes)
end

local NUMBERS =
  { f64 = "=d", f32 = "=f", i8 = "=i1", i16 = "=i2", i32 = "=i4", i64 = "=i8", u8 = "=I1", u16 = "=I2", u32 = "=I4" }

--- Reads the bytes that a catalog has made of a component, and returns its fields by name.
---@param bytes string
---@param layout relics.websocket.Layout
---@param find fun(id: integer): relics.Entity?
---@return table<string, any>
function packer.unpackFields(bytes, layout, find)
  if layout.hasAnyFields then return (packer.unpack(bytes, find)) end
  local result, at = {}, 1
  local function varint()
    local value, shift = 0, 0
    repeat
      local byte = bytes:byte(at)
      value, shift, at = value | (byte & 0x7f) << shift, shift + 7, at + 1
    until byte < 0x80
    return value
  end
  local function get(kind)
    if kind == "entity" then return find(varint() | varint() << 32) end
    local format = NUMBERS[kind] or kind == "bool" and "B" or "c" .. varint()
    local item
    item, at = unpack(format, bytes, at)
    if kind == "bool" then return item ~= 0 end
    return item
  end
  for _, field in ipairs(layout) do
    result[field.name] = field.count > 0 and {} or get(field.kind)
    for index = 1, field.count do
      result[field.name][index] = get(field.kind)
    end
  end
  return result
end

return packer
