--- Serialises Lua values as the protocol's binary values, for `any` fields, events and the schema. It keeps integers
--- and floats apart, and preserves keys of any type, entities, shared references and cycles. Metatables are dropped,
--- and a value that cannot be sent becomes nil.
local fields = require "relics.addons.net.fields" --[[@as relics.net.Fields]]
local json = require "relics.json"

---@class relics.websocket.Packer
local packer = {}

local MAX_DEPTH = 100
local pack, unpack = string.pack, string.unpack

--- Returns the bytes of a value.
---@param value any
--- Gives the id to send for an entity, or nil to send none, or false if the userdata cannot be sent.
---@param refer fun(userdata: any): integer|false?
---@param marksLists? boolean Whether an empty table that is marked as a list is sent as one.
---@return string bytes
---@return string? lost Describes a value that could not be sent, if there was one.
function packer.pack(value, refer, marksLists)
  local pieces, tables, count, lost = {}, {}, 0, nil
  local function put(item, depth)
    local kind, piece = math.type(item) or type(item), "n"
    if kind == "integer" then
      piece = pack("<c1i8", "i", item)
    elseif kind == "float" then
      piece = pack("<c1d", "f", item)
    elseif kind == "string" then
      piece = pack("<c1s4", "s", item)
    elseif kind == "boolean" then
      piece = item and "1" or "0"
    elseif item == json.null then
      piece = "z"
    elseif kind == "userdata" then
      local id = refer(item)
      piece = id and pack("<c1i8", "e", id) or "n"
      if id == false then
        lost = fields.isEntity(item) and "an entity that the other end cannot know" or "a userdata"
      end
    elseif tables[item] then
      piece = pack("<c1I4", "r", tables[item])
    elseif kind == "table" and depth <= MAX_DEPTH then
      count = count + 1
      local opening = marksLists and next(item) == nil and json.isArray(item) and "[" or "{"
      tables[item], pieces[#pieces + 1], piece = count, opening, "}"
      for key, member in next, item do
        put(key, depth + 1)
        put(member, depth + 1)
      end
    elseif kind ~= "nil" then
      lost = kind == "table" and ("a table nested over %d deep"):format(MAX_DEPTH) or "a " .. kind
    end
    pieces[#pieces + 1] = piece
  end
  put(value, 1)
  return table.concat(pieces), lost
end

local FORMATS = { i = "<i8", f = "<d", s = "<s4", e = "<i8", r = "<I4" }
local CONSTANTS = { ["0"] = false, ["1"] = true, z = json.null }

--- Lua's hashes of numbers are predictable, so keys can be chosen to collide, which makes filling a table quadratic.
--- Few can collide among the integers up to this size.
local SMALL_KEY = 1 << 16

--- Whether a new key of a table is a number that could be one of many with the same hash.
---@param key any
---@param container table
---@return boolean
local function mayCollide(key, container)
  local kind = math.type(key)
  return kind == "float" or kind == "integer" and (key < -SMALL_KEY or key > SMALL_KEY) and key ~= #container + 1
end

--- Reads the value that starts at byte `at`, or 1, and returns it with the position after it. `find` turns the server's
--- ids into entities. Raises if the bytes are malformed.
---@param bytes string
---@param find fun(id: integer): relics.Entity?
---@param at? integer
---@param maxCollisions? integer It also raises if more keys than this may collide.
---@return any
---@return integer next
function packer.unpack(bytes, find, at, maxCollisions)
  local tables, collisions = {}, 0
  at = at or 1
  local function get(depth)
    local tag = bytes:sub(at, at)
    local item
    at = at + 1
    if FORMATS[tag] then
      item, at = unpack(FORMATS[tag], bytes, at)
      if tag == "e" then return find(item) end
      if tag == "r" then return tables[item] or error("a malformed value", 0) end
      return item
    end
    if tag == "n" or CONSTANTS[tag] ~= nil then return CONSTANTS[tag] end
    if tag ~= "{" and tag ~= "[" or depth > MAX_DEPTH then error("a malformed value", 0) end
    item = tag == "[" and json.array {} or {}
    tables[#tables + 1] = item
    while bytes:byte(at) ~= 125 do -- 125 is "}".
      local key, member = get(depth + 1), get(depth + 1)
      if maxCollisions and mayCollide(key, item) then
        collisions = collisions + 1
        if collisions > maxCollisions then
          error(("over %d keys are floats or large integers"):format(maxCollisions), 0)
        end
      end
      if key ~= nil and key == key then item[key] = member end
    end
    at = at + 1
    return item
  end
  local value = get(1)
  return value, at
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
