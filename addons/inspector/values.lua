--- Describes the values of fields and resources for the page's editors, and finds a value again by its path. Tables are
--- read raw, so that looking at one runs none of the game's code. However large a value is, little of it is visited.
local fields = require "relics.addons.net.fields" --[[@as relics.net.Fields]]
local json = require "relics.json"
local slices = require "relics.addons.net.slices" --[[@as relics.net.Slices]]

---@class relics.inspector.Values
local values = {}

local MAX_TEXT, MAX_LABEL, MAX_CELL = 10000, 120, 80
local MAX_INLINE = 100 -- A table with more values in it is not shown as one text.
local MAX_KEYS, PAGE, MAX_DEPTH = 1000, 50, 32
local ENCODING = { bare = true, lossy = true }

--- Shortens a text to at most `size` bytes and an ellipsis, without cutting a character.
---@param text string
---@param size integer
---@return string
function values.cut(text, size)
  if #text <= size then return text end
  local last = size
  while last > size - 3 and text:byte(last + 1) & 0xC0 == 0x80 do
    last = last - 1
  end
  return text:sub(1, last) .. "…"
end

--- The name of an object's class; "object" if it has a metatable with no name; nil for a plain table.
---@param object table
---@return string?
local function classOf(object)
  local metatable = getmetatable(object)
  local name = type(metatable) == "table" and rawget(metatable, "__name") -- `relics.class` sets it too.
  return type(name) == "string" and values.cut(name, MAX_LABEL) or metatable ~= nil and "object" or nil
end

--- Whether a table is small enough to be shown as one text. A table that is in it twice counts twice, as in the text.
---@param root table
---@return boolean
local function isSmall(root)
  local ancestors, count, bytes = {}, 0, 0
  local function fits(object)
    ancestors[object] = true
    for key, member in next, object do
      count = count + 1
      bytes = bytes + (type(key) == "string" and #key or 0) + (type(member) == "string" and #member or 0)
      if count > MAX_INLINE or bytes > MAX_TEXT then return false end
      if type(member) == "table" and not ancestors[member] and not fits(member) then return false end
    end
    ancestors[object] = nil
    return true
  end
  return fits(root)
end

--- Whether an input can hold a text, and give it back unchanged.
---@param text string
---@return boolean
local function isEditable(text) return #text <= MAX_TEXT and utf8.len(text) ~= nil and not text:find "[%z\r]" end

--- Names a value that has no text of its own.
---@param world relics.World
---@param value any
---@return string
local function nameOf(world, value)
  if not fields.isEntity(value) then return type(value) end
  local id = fields.liveId(value, world)
  return id and "entity " .. id or id == nil and "a despawned entity" or "an entity of another world"
end

--- A table as JSON, and whether that says all of it. There is no text for a large one.
---@param world relics.World
---@param object table
---@return string? text
---@return boolean exact
function values.tableText(world, object)
  if not isSmall(object) then return nil, false end
  local plain, exact = fields.toJson(object, function(item) return nameOf(world, item) end)
  return json.encode(plain, ENCODING), exact and (pcall(json.encode, plain, { bare = true }))
end

--- Describes a value for an input. It is `locked` unless its `text` would bring the same value back.
---@param world relics.World
---@param kind string The kind of its field.
---@param value any
---@return table
function values.describe(world, kind, value)
  local described = { kind = kind, locked = false }
  if kind == "string" then
    described.text = value
  elseif kind == "entity" then
    described.entity = value and value:id()
    described.text = tostring(described.entity or "")
  elseif type(value) == "table" and kind == "any" then
    local text, exact = values.tableText(world, value)
    described.text, described.locked, described.class = text or "", not exact, classOf(value)
    described.isTable, described.partial = true, not exact
  elseif type(value) == "string" then
    described.text = json.encode(values.cut(value, MAX_TEXT), ENCODING)
    described.locked = #value > MAX_TEXT or not utf8.len(value)
  elseif value == nil or value == json.null then
    described.text = "null"
  elseif type(value) == "number" or type(value) == "boolean" or type(value) == "table" then
    described.text = json.encode(value, ENCODING)
    described.length = type(value) == "table" and #value or nil
  else
    described.text, described.locked = nameOf(world, value), true
    described.entity = fields.isEntity(value) and fields.liveId(value, world) or nil
  end
  described.locked = described.locked or not isEditable(described.text)
  described.text = values.cut(described.text, MAX_TEXT)
  return described
end

--- A value as a short text, for a cell of a table.
---@param world relics.World
---@param kind string
---@param value any
---@return string
function values.cell(world, kind, value)
  local described = values.describe(world, kind, value)
  local text = described.partial and "{…}" or values.cut(described.text, MAX_CELL)
  return described.class and described.class .. " " .. text or text
end

--- Encodes a table's key as a step of a path: a letter for its type, and its text. Other keys have no path.
---@param world relics.World
---@param key any
---@return string? step
---@return string label
local function stepOf(world, key)
  if type(key) == "string" then return isEditable(key) and "s" .. key or nil, values.cut(key, MAX_LABEL) end
  if type(key) == "number" or type(key) == "boolean" then
    local text = json.encode(key, ENCODING)
    return "j" .. text, "[" .. text .. "]"
  end
  local id = fields.isEntity(key) and fields.liveId(key, world)
  return id and "e" .. id or nil, "[" .. nameOf(world, key) .. "]"
end

--- The key that a step of a path stands for.
---@param world relics.World
---@param step any
---@return any
function values.keyOf(world, step)
  local letter, text = tostring(step):match "^(%l)(.*)$"
  if letter == "s" then return text end
  local key = letter and json.decode(text)
  if letter == "e" then key = math.type(key) == "integer" and world:entity(key) or nil end
  if key == nil or type(key) == "table" then error("there is no such key", 0) end
  return key
end

--- The keys of a table beyond its list, in a steady order, and whether there are more than those.
---@param object table
---@param length integer
---@return any[]
---@return boolean
local function otherKeys(object, length)
  local byType, visited = { number = {}, string = {}, other = {} }, 0
  -- A long list is skipped. Lua keeps its items before all other keys.
  local key = next(object, length > MAX_KEYS and length or nil)
  while key ~= nil and visited < 2 * MAX_KEYS do
    if not (math.type(key) == "integer" and key >= 1 and key <= length) then
      table.insert(byType[type(key)] or byType.other, key)
    end
    key, visited = next(object, key), visited + 1
  end
  local keys = {}
  for _, name in ipairs { "number", "string", "other" } do
    slices.pause()
    if name ~= "other" then table.sort(byType[name]) end
    table.move(byType[name], 1, #byType[name], #keys + 1, keys)
  end
  return keys, key ~= nil
end

--- Adds a page of a table's members to its description, if the page has unfolded it, and so on downwards.
---@param world relics.World
---@param described table
---@param object any
---@param unfolded any Nil, or a tree of `{ offset, members }`, where `members` goes by steps of paths.
---@param depth? integer
function values.unfold(world, described, object, unfolded, depth)
  if type(object) ~= "table" or type(unfolded) ~= "table" or (depth or 0) > MAX_DEPTH then return end
  local length = rawlen(object)
  local keys, more = otherKeys(object, length)
  local total, members = length + #keys, json.array {}
  local offset = math.max(0, math.min(math.tointeger(unfolded.offset) or 0, (total - 1) // PAGE * PAGE))
  for at = offset + 1, math.min(offset + PAGE, total) do
    slices.pause()
    local key = at <= length and at or keys[at - length]
    local value = rawget(object, key)
    if value ~= nil then
      local member = values.describe(world, "any", value)
      member.step, member.name = stepOf(world, key)
      member.locked = member.locked or not member.step
      local below = member.step and type(unfolded.members) == "table" and unfolded.members[member.step]
      values.unfold(world, member, value, below, (depth or 0) + 1)
      members[#members + 1] = member
    end
  end
  described.page = { rows = members, offset = offset, size = PAGE, total = total, more = more }
end

return values
