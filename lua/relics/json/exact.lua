--- Exact JSON, on top of lua-cjson's parser and bindings/json. It keeps the digits and the subtype of every number,
--- tells `[]` from `{}`, remembers the order of keys, and says on which line a text goes wrong.
local native = require "relics.json.native"
local raise = require("relics.native").raise

local json = {}

--- A null inside an array or object. It is `relics.null`, and lua-cjson's too.
---@type lightuserdata
json.null = native.null

local ALL_LEVELS, MAX_TEXT_SIZE = 1000, 0x7fff0000
local BATCH = 256 -- How many items `decodeInParts` decodes at a time.
local NO_OPTIONS, NONE = {}, {}
-- What a Lua table cannot say of itself: the order of an object's keys, and that an empty table is an array.
local orders = setmetatable({}, { __mode = "k" }) ---@type table<table, string[]>
local arrays = native.arrays
local parse ---@type fun(text: string): any

--- Plain words for the names of tokens in lua-cjson's errors.
local TOKENS = {
  T_OBJ_BEGIN = "'{'",
  T_OBJ_END = "'}'",
  T_ARR_BEGIN = "'['",
  T_ARR_END = "']'",
  T_STRING = "a string",
  T_NUMBER = "a value",
  T_BOOLEAN = "a boolean",
  T_NULL = "null",
  T_COLON = "':'",
  T_COMMA = "','",
  T_END = "the end of the text",
}

---@return fun(text: string): any
local function loadParser()
  if native.openCjson then return native.openCjson().decode end
  local found, cjson = pcall(require, "cjson")
  if found then return cjson.new().decode end
  if tostring(cjson):find "module 'cjson'" then raise("io", "reading JSON needs lua-cjson: " .. cjson) end
  error(cjson, 0)
end

---@param text string
---@param position integer
---@return integer
local function lineAt(text, position)
  local line, at = 1, text:find("\n", 1, true)
  while at and at < position do
    line, at = line + 1, text:find("\n", at + 1, true)
  end
  return line
end

---@param line integer
---@param problem string
---@return nil, string, integer
local function failure(line, problem) return nil, ("line %d: %s"):format(line, problem), line end

---@param text string
---@return string
local function withoutByteOrderMark(text) return text:sub(1, 3) == "\xEF\xBB\xBF" and text:sub(4) or text end

--- The path to a key that an object in `value` had twice, if there is one.
---@param value any Decoded with the order of all keys.
---@param path (string|integer)[]
---@return (string|integer)[]?
local function findDuplicateKey(value, path)
  if type(value) ~= "table" then return nil end
  local seen, last = {}, #path + 1
  for _, key in ipairs(orders[value] or NONE) do
    path[last] = key
    if seen[key] then return path end
    seen[key] = true
  end
  for key, member in pairs(value) do
    path[last] = key
    if findDuplicateKey(member, path) then return path end
  end
  path[last] = nil
  return nil
end

--- The options of `json.decode`.
---@class relics.json.exact.DecodeOptions
---@field order? boolean|integer Remembers the order of keys for `json.keys`: everywhere, or in so many outer levels.
---@field unique? boolean Refuses an object that has a key twice. Otherwise the last one counts.

--- Decodes JSON, with or without a byte-order mark, and with Python's bare `NaN` and `Infinity`.
---@param text string
---@param options? relics.json.exact.DecodeOptions
---@return any value Nil if the text is not JSON.
---@return string? problem Such as "line 3: a trailing comma, which JSON does not allow".
---@return integer? line
function json.decode(text, options)
  options = options or NO_OPTIONS
  if text:find "^\xFF\xFE" or text:find "^\xFE\xFF" or text:find "^%Z%z%Z%z" or text:find "^%z%Z%z%Z" then
    return failure(1, "the text is UTF-16; save it as UTF-8")
  end
  local depth = math.tointeger(options.order or 0) or ALL_LEVELS
  text = withoutByteOrderMark(text)
  local marked, marks, keys = native.mark(text, depth)
  if not marked then return failure(lineAt(text, keys), marks) end
  if #marked > MAX_TEXT_SIZE then return failure(1, "the text is too long: lua-cjson reads at most 2 GB") end

  parse = parse or loadParser()
  local ok, parsed = pcall(parse, marked)
  if not ok then
    local problem, position = tostring(parsed):match "Expected (.*) at character (%d+)"
    if not problem then error(parsed, 0) end
    return failure(
      lineAt(marked, tonumber(position) --[[@as integer]]),
      "expected " .. problem:gsub("T_[%u_]+", TOKENS)
    )
  end
  local value, kept = native.resolve(parsed, marks, depth, orders, arrays)
  if options.unique and kept ~= keys then
    local path = assert(findDuplicateKey(json.decode(text, { order = true }), {}))
    return failure(json.line(text, path), ("the key '%s' comes twice"):format(path[#path]))
  end
  return value
end

--- The options of `json.encode`.
---@class relics.json.exact.EncodeOptions
---@field indent? boolean|integer Gives each member a line: everywhere, or in so many outer levels.
---@field margin? integer Levels of indentation for every line but the first.
---@field first? string[] Keys that come before all others, which are sorted.
---@field bare? boolean Writes `NaN` and `Infinity` as Python does, instead of null.
---@field lossy? boolean Replaces bytes that are not UTF-8, instead of raising.

--- Encodes a value. A table with the keys 1 to n is an array; any other is an object, with its integer keys as text.
--- It raises for a cycle and for anything that JSON cannot hold.
---@param value any
---@param options? relics.json.exact.EncodeOptions
---@return string
function json.encode(value, options) return native.encode(value, options or NO_OPTIONS, orders, arrays) end

--- Writes many values of one shape from their columns, with no table for each. For each row it writes the template's
--- items in turn: a string as it is, and a pair as its text and then the row's value, unless that is nil.
---@param template (string|[string, any[]])[]
---@param count integer
---@param options? relics.json.exact.EncodeOptions
---@return string
function json.encodeRows(template, count, options)
  return native.rows(template, options or NO_OPTIONS, orders, arrays, count)
end

--- Marks a table as an array, so that it is `[]` while it is empty.
---@generic T: table
---@param list T
---@return T
function json.array(list)
  arrays[list] = true
  return list
end

--- Whether a decoded value is an array.
---@param value any
---@return boolean
function json.isArray(value) return type(value) == "table" and (value[1] ~= nil or arrays[value] == true) end

--- Sets the order in which an object's keys are written.
---@generic T: table
---@param object T
---@param keys string[]
---@return T
function json.ordered(object, keys)
  orders[object] = keys
  return object
end

--- An object's keys: first those whose order was remembered or set, and then the others, sorted by their bytes.
---@param object table<string, any>
---@return string[]
function json.keys(object)
  local keys, seen, others = {}, {}, {}
  for _, key in ipairs(orders[object] or NONE) do
    if object[key] ~= nil and not seen[key] then
      keys[#keys + 1], seen[key] = key, true
    end
  end
  for key in pairs(object) do
    if not seen[key] then others[#others + 1] = key end
  end
  table.sort(others, native.precedes)
  return table.move(others, 1, #others, #keys + 1, keys)
end

--- Finds a member of the array or object at `position`, without decoding it.
---@param text string
---@param position integer
---@param key string|integer
---@return integer? start The first position of its key, or in an array of its value.
---@return integer? first The first position of its value.
---@return integer? last The last position of its value.
local function findMember(text, position, key)
  local spans = native.members(text, position) or NONE
  if type(key) == "number" then return spans[2 * key - 1], spans[2 * key - 1], spans[2 * key] end
  for i = #spans - 3, 1, -4 do
    local token = text:sub(spans[i], spans[i + 1])
    if (token:find("\\", 1, true) and json.decode(token) or token:sub(2, -2)) == key then
      return spans[i], spans[i + 2], spans[i + 3]
    end
  end
end

--- The line of the member that a list of keys and indices leads to, or of the last one on the way that exists.
---@param text string
---@param path (string|integer)[]
---@return integer
function json.line(text, path)
  text = withoutByteOrderMark(text)
  local start, position = 1, 1
  for _, key in ipairs(path) do
    local found, first = findMember(text, position, key)
    if not (found and first) then break end
    start, position = found, first
  end
  return lineAt(text, start)
end

--- Decodes one member of the outermost object, and only skims the others.
---@param text string
---@param key string
---@return any value Nil if it is missing or malformed, or the text is cut short.
function json.member(text, key)
  text = withoutByteOrderMark(text)
  local _, first, last = findMember(text, 1, key)
  return first and (json.decode(text:sub(first, last)))
end

--- As `decode`, for an object with one long array. That array is left empty, and an iterator decodes its items in
--- batches, so that they need not all be in memory at once.
---@param text string
---@param key string The array's key.
---@param options? relics.json.exact.DecodeOptions
---@return any value
---@return string? problem
---@return (fun(): any[]?, string?)? nextItems Nil if there is no array. It ends with nil, or nil and a problem.
function json.decodeInParts(text, key, options)
  text = withoutByteOrderMark(text)
  local _, first, last = findMember(text, 1, key)
  local spans = first and last and text:sub(first, first) == "[" and native.members(text, first, BATCH)
  local value = spans and json.decode(text:sub(1, first) .. text:sub(last --[[@as integer]]), options)
  if not (spans and value) then
    local whole, problem = json.decode(text, options)
    return whole, problem
  end
  local index, from, itemOptions = 1, first + 1, { unique = options and options.unique }
  return value,
    nil,
    function()
      if not from then return nil end
      -- Every batch but the last ends with a comma. A dummy item after it makes the text valid, and is then removed.
      index = index + 2
      local following = spans[index]
      local items = json.decode(
        "[" .. text:sub(from, following and following - 1 or last) .. (following and " 0]" or ""),
        itemOptions
      )
      if not items then return nil, (select(2, json.decode(text, options))) end
      if following then items[#items] = nil end
      from = following
      return items
    end
end

return json
