--- Encodes Lua values for JSON, and decodes them. A value that JSON has no form for becomes a tagged object, whose key
--- starts with "$". A table that is referred to twice goes into the document's list of `tables`, so sharing and cycles
--- are kept. docs/formats.md lists the tags.
local core = require "relics.saves.native"
local json = require "relics.json.exact"
local native = require "relics.native"
local state = require "relics.saves.state"

local tags = {}

local null = json.null
local MAX_DEPTH = 40 -- A table that is nested deeper goes into the list of tables, so that any depth can be saved.
local WORDS = { NaN = 0 / 0, Infinity = math.huge, ["-Infinity"] = -math.huge }
local COMPANIONS = { ["$dead"] = "prefab", ["$class"] = "value" } -- The keys that may come beside a tag.
local DOLLAR = ("$"):byte()

--- A float as itself, or as a word if it is not finite.
---@param number number
---@return number|string
function tags.fromFloat(number)
  if number - number == 0 then return number end
  return number ~= number and "NaN" or number > 0 and "Infinity" or "-Infinity"
end

--- The float for a word from `fromFloat`; nil for any other value.
---@param word any
---@return number?
function tags.toFloat(word) return WORDS[word] end

--- A string as itself, or as hexadecimal digits if it is not UTF-8.
---@param text string
---@return string|table
function tags.fromString(text)
  return utf8.len(text) and text or { ["$bytes"] = text:gsub(".", function(c) return ("%02x"):format(c:byte()) end) }
end

--- The reverse of `fromString`. Returns nil for a value that does not stand for a string.
---@param value any
---@return string?
function tags.toString(value)
  if type(value) == "string" then return value end
  local digits = type(value) == "table" and next(value, (next(value))) == nil and value["$bytes"]
  if type(digits) ~= "string" or #digits % 2 == 1 or digits:find "%X" then return nil end
  return (digits:gsub("..", function(pair) return string.char(tonumber(pair, 16)) end))
end

--- How JSON can hold a table's keys: as an "array", as an "object", or not at all.
---@param value table
---@param anyName? boolean An object's key may start with "$".
---@return "array"|"object"|nil
function tags.shapeOf(value, anyName)
  local count, names = 0, 0
  for key in next, value do
    count = count + 1
    if type(key) == "string" and (anyName or key:byte() ~= DOLLAR) and utf8.len(key) then names = names + 1 end
  end
  if names == count then return "object" end
  for i = 1, count do
    if rawget(value, i) == nil then return nil end
  end
  return "array"
end

--- How often each table and entity is referred to.
---@param roots table[]
---@param resources table It is looked into only if it is a root.
---@return table<any, integer>
local function countReferences(roots, resources)
  local counts, queue = { [resources] = 0 }, table.move(roots, 1, #roots, 1, {})
  for _, root in ipairs(roots) do
    counts[root] = 0
  end
  local function count(value)
    local kind = type(value)
    if kind ~= "table" and kind ~= "userdata" then return end
    if kind == "table" and not counts[value] then queue[#queue + 1] = value end
    counts[value] = (counts[value] or 0) + 1
  end
  for _, holder in ipairs(queue) do
    for key, value in next, holder do
      count(key)
      count(value)
    end
  end
  return counts
end

--- Returns two functions. The first encodes one of `values`, which must all be savable. The second, called last,
--- returns the encoded resources and the list of the tables that are referred to by number.
---@param world relics.World
---@param values any[]
---@param partial? boolean The save is of a part of the world, and so leaves out the content of the resources.
---@return fun(value: any): any
---@return fun(): table?, table[]
function tags.encoder(world, values, partial)
  local resources = world:resources()
  local counts, listed, numbers = countReferences(partial and { values } or { resources, values }, resources), {}, {}
  local encode

  local function encodeTable(value, depth)
    local shape, encoded = tags.shapeOf(value), {}
    local isEmptyAndPlain = next(value) == nil and not (rawequal(value, resources) or core.classOf(value))
    if isEmptyAndPlain and json.isArray(value) then return json.array(encoded) end
    if shape == "array" then
      for i = 1, rawlen(value) do
        encoded[i] = encode(value[i], depth)
      end
      return encoded
    end
    for i, key in ipairs(next(value) == nil and encoded or core.sortedKeys(world, value)) do
      if shape then
        encoded[key] = encode(value[key], depth)
      else
        encoded[i] = { encode(key, depth), encode(value[key], depth) }
      end
    end
    return shape and encoded or { ["$pairs"] = encoded }
  end

  local function encodeContent(value, depth)
    if type(value) ~= "table" then return { ["$dead"] = value:id(), prefab = value:prefab() } end
    local class = core.classOf(value)
    return class and { ["$class"] = class, value = encodeTable(value, depth) } or encodeTable(value, depth)
  end

  function encode(value, depth)
    local kind = type(value)
    if kind == "number" then return value - value == 0 and value or { ["$float"] = tags.fromFloat(value) } end
    if kind == "string" then return tags.fromString(value) end
    if kind == "boolean" or rawequal(value, null) then return value end
    if rawequal(value, resources) then return { ["$resources"] = true } end
    if kind == "userdata" and value:alive() then return { ["$entity"] = value:id() } end
    if counts[value] == 1 and depth < MAX_DEPTH then return encodeContent(value, depth + 1) end
    if not numbers[value] then
      listed[#listed + 1], numbers[value] = value, #listed + 1
    end
    return { ["$table"] = numbers[value] }
  end

  local function encodeField(value)
    if value == nil then return null end
    return value == null and { ["$null"] = true } or encode(value, 0)
  end
  local function finish()
    local encoded, tables = not partial and encodeTable(resources, 0) or nil, json.array {}
    for i, value in ipairs(listed) do
      tables[i] = encodeContent(value, 0)
    end
    return encoded, tables
  end
  return encodeField, finish
end

--- Returns the tag of the source's current object, if it has one. Raises if the tag is unknown, or is not alone.
---@param source relics.saves.Source
---@param object table<string, any>
---@param known table<string, any>
---@return string?
local function tagOf(source, object, known)
  local tag, members = nil, 0
  for name in pairs(object) do
    members = members + 1
    if name:byte() == DOLLAR then tag = name end
  end
  if tag and not known[tag] then source:unknown("bad_file", "tag", tag, json.keys(known)) end
  if tag and members > (object[COMPANIONS[tag]] ~= nil and 2 or 1) then
    source:fail("bad_file", ("an object with the tag '%s' has other keys"):format(tag))
  end
  return tag
end

--- Returns a function that decodes a value in place, given its key in the source's current object. With `contentOnly`,
--- the value must be a table's content, not a reference or another tag.
---@param world relics.World
---@param mode relics.saves.Mode
---@param source relics.saves.Source
---@param tables any[] The document's list of tables, which this decodes first.
---@param isListed fun(id: integer): boolean Whether the document has that entity.
---@return fun(value: any, key: string|integer, contentOnly?: boolean): any
function tags.decoder(world, mode, source, tables, isListed)
  local dead, unsaved, path, readers = {}, {}, source.path, {}
  local decode

  readers["$entity"] = function(id)
    id = source:id(id)
    if isListed(id) then return state.futureHandle(world, mode, id) end
    unsaved[id] = unsaved[id] or core.handle(world, id, "")
    return unsaved[id]
  end
  readers["$dead"] = function(id, object)
    id = source:id(id)
    local reuse = not (mode.ids or dead[id] or isListed(id))
    dead[id] = true
    return core.handle(world, id, object.prefab and source:name(object.prefab, "prefab") or "", reuse)
  end
  readers["$table"] = function(number) return tables[source:integer(number, nil, 1, #tables)] end
  readers["$resources"] = function() return world:resources() end
  readers["$null"] = function() return null end
  readers["$bytes"] = function(digits, object)
    return tags.toString(object) or source:expected("pairs of hexadecimal digits", digits)
  end
  readers["$float"] = function(word) return WORDS[word] or source:expected('"NaN", "Infinity" or "-Infinity"', word) end
  readers["$pairs"] = function(list, object)
    object["$pairs"], path[#path + 1] = nil, "$pairs"
    for i, pair in ipairs(source:array(list)) do
      if #source:array(pair, i) ~= 2 then source:expected("a key and its value", pair, i) end
      local key, value = table.unpack(decode(pair, i))
      if key ~= key then source:expected("a key", key, i) end
      object[key] = value
    end
    path[#path] = nil
    return object
  end

  -- The object itself becomes the instance, because other entries of `tables` may refer to it already.
  readers["$class"] = function(name, object)
    local class = native.classNamed(source:name(name, "$class"))
    if not class and not mode.skipped then
      local message = "unknown class '%s'; declare it with relics.class before loading"
      source:fail("unknown_name", message:format(name:sub(1, 200)), "$class")
    end
    local content = decode(object.value == nil and {} or object.value, "value", true)
    object["$class"], object.value = nil, nil
    for key, value in next, content do
      object[key] = value
    end
    if class then return core.setClass(object, class) end
    mode.skipped[name] = true
    return object
  end

  function decode(value, key, contentOnly)
    if type(value) ~= "table" then return contentOnly and source:expected("a table", value, key) or value end
    path[#path + 1] = key
    local tag = value[1] == nil and tagOf(source, value, readers)
    -- Of the places that need a table's content, only the entries of `tables` may have a class.
    local isContent = tag == "$pairs" or tag == "$class" and math.type(key) == "integer"
    if tag and contentOnly and not isContent then source:expected("a table's content", tag) end
    if tag then
      value = readers[tag](value[tag], value)
    else
      for name, member in pairs(value) do
        if type(member) == "table" then value[name] = decode(member, name) end
      end
    end
    path[#path] = nil
    return value
  end

  -- Any entry can refer to any other. Tables are decoded in place and so keep their identity, but dead entities are
  -- replaced by handles, so those are decoded first.
  source:at "tables"
  for i, entry in ipairs(tables) do
    if type(entry) == "table" and entry["$dead"] then tables[i] = decode(entry, i) end
  end
  for i, entry in ipairs(tables) do
    if not core.isEntity(entry) then decode(entry, i, true) end
  end
  return decode
end

return tags
