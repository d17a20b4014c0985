---@meta relics.addons.procedural.values
--- The data in definitions and parameters. It has JSON's kinds, and is compared, combined and formatted as Python does
--- it. Anything else that a script passes, such as an entity, is opaque and is passed through. Every walk over data
--- spends from a budget, which bounds the work that a file can cause.
local json = require "relics.json"

local null = json.null
local values = {}

values.MAX_DEPTH = 64
local MAX_TEXT = 1 << 20

--- A limit on a piece of work, counted in values handled.
---@class relics.procedural.Budget
---@field left integer How much may still be spent.
---@field limitMessage string The error message for when nothing is left.
---@field fail fun(code: string, problem: string) Raises an error that says where the work had got to.

--- Takes `amount` from the budget, and raises `limit` if that overdraws it.
---@param budget relics.procedural.Budget
---@param amount integer
function values.spend(budget, amount)
  budget.left = budget.left - amount
  if budget.left < 0 then budget.fail("limit", budget.limitMessage) end
end
local spend = values.spend

--- Returns a value's JSON kind. Nil is "null", and a table that has a metatable is "other".
---@param value any
---@return string kind "null", "list", "object", "number", "string", "boolean" or "other".
function values.kind(value)
  local kind = type(value)
  if kind == "string" or kind == "number" or kind == "boolean" then return kind end
  if value == nil or value == null then return "null" end
  if kind ~= "table" or getmetatable(value) then return "other" end
  return json.isArray(value) and "list" or "object"
end
local kindOf = values.kind

--- Returns whether a value is a list or an empty table, which is how Lua writes `[]`.
---@param value any
---@return boolean
function values.isList(value) return kindOf(value) == "list" or kindOf(value) == "object" and next(value) == nil end

--- The test for each type of parameter. In Python a boolean is a number too.
values.TYPES = {
  str = function(value) return type(value) == "string" end,
  int = function(value) return math.type(value) == "integer" or type(value) == "boolean" end,
  float = function(value) return type(value) == "number" or type(value) == "boolean" end,
  bool = function(value) return type(value) == "boolean" end,
  list = values.isList,
}

--- Returns a deep copy of a value, with each string in it passed through `convert` if that is given.
---@param value any
---@param budget relics.procedural.Budget
---@param convert? fun(text: string, depth: integer): any
---@param depth? integer
---@return any
function values.copy(value, budget, convert, depth)
  spend(budget, 1)
  depth = depth or 1
  local kind = kindOf(value)
  if kind == "string" and convert then return convert(value, depth) end
  if kind ~= "list" and kind ~= "object" then return value end
  if depth > values.MAX_DEPTH then budget.fail("limit", ("values nest more than %d deep"):format(values.MAX_DEPTH)) end

  local copy, count = {}, 0
  for key, member in pairs(value) do
    if type(key) ~= (kind == "list" and "number" or "string") then
      budget.fail("bad_value", "a table must be a list, or have only strings as keys")
    end
    copy[key], count = values.copy(member, budget, convert, depth + 1), count + 1
  end
  if kind == "object" then return count > 1 and json.ordered(copy, json.keys(value)) or copy end
  for i = 1, count do
    if copy[i] == nil then budget.fail("bad_value", "a list has a gap") end
  end
  return json.array(copy)
end

---@param value any
---@return any
local function asNumber(value) return value == true and 1 or value == false and 0 or value end

--- Returns whether two values are deeply equal. 1, 1.0 and true are equal, and so are null and nil.
---@param budget relics.procedural.Budget
---@return boolean
function values.equal(a, b, budget)
  spend(budget, 1)
  local kind, other = kindOf(a), kindOf(b)
  if kind == "null" then return other == "null" end
  if kind ~= "list" and kind ~= "object" then return asNumber(a) == asNumber(b) end
  if other ~= "list" and other ~= "object" then return false end
  for key, member in pairs(a) do
    if b[key] == nil or not values.equal(member, b[key], budget) then return false end
  end
  for key in pairs(b) do
    if a[key] == nil then return false end
  end
  return true
end

-- Text

--- Formats a float as Python's `repr` does, with the fewest digits that read back as the same number.
---@param number number
---@return string
local function floatText(number)
  if number ~= number then return "nan" end
  if math.abs(number) == math.huge then return number > 0 and "inf" or "-inf" end
  local scientific
  for precision = 0, 16 do
    scientific = ("%." .. precision .. "e"):format(number)
    if tonumber(scientific) == number then break end
  end
  local sign, first, rest, power = scientific:match "^(-?)(%d)%D?(%d*)e(.+)$"
  local digits, exponent = first .. rest, math.floor(tonumber(power) or 0)
  if exponent < -4 or exponent >= 16 then return sign .. first .. (rest == "" and "" or ".") .. rest .. "e" .. power end
  if exponent < 0 then return sign .. "0." .. ("0"):rep(-exponent - 1) .. digits end
  digits = digits .. ("0"):rep(exponent + 2 - #digits)
  return sign .. digits:sub(1, exponent + 1) .. "." .. digits:sub(exponent + 2)
end

local ESCAPES = { ["\\"] = "\\\\", ["\n"] = "\\n", ["\r"] = "\\r", ["\t"] = "\\t" }

---@param text string
---@return string
local function quoted(text)
  local quote = text:find "'" and not text:find '"' and '"' or "'"
  local escaped = text:gsub(
    "[\0-\31\127\\" .. quote .. "]",
    function(character)
      return ESCAPES[character] or character == quote and "\\" .. quote or ("\\x%02x"):format(character:byte())
    end
  )
  return quote .. escaped .. quote
end

---@param length integer
---@param budget relics.procedural.Budget
local function spendText(length, budget)
  if length > MAX_TEXT then budget.fail("limit", ("a text grows past %d bytes"):format(MAX_TEXT)) end
  spend(budget, length // 16)
end

--- Formats a value as Python's `repr` does.
---@param value any
---@param budget relics.procedural.Budget
---@return string
function values.show(value, budget)
  spend(budget, 1)
  local kind = kindOf(value)
  if kind == "null" then return "None" end
  if kind == "boolean" then return value and "True" or "False" end
  if math.type(value) == "float" then return floatText(value) end
  if kind == "number" or kind == "other" then return tostring(value) end
  if kind == "string" then
    spend(budget, #value // 16)
    return quoted(value)
  end

  local texts = {}
  for i, item in ipairs(kind == "list" and value or json.keys(value)) do
    texts[i] = values.show(item, budget) .. (kind == "object" and ": " .. values.show(value[item], budget) or "")
  end
  local text = table.concat(texts, ", ")
  spendText(#text, budget)
  return kind == "list" and "[" .. text .. "]" or "{" .. text .. "}"
end

-- References

-- Lua has no Unicode tables. These are the ranges of punctuation, symbols and marks, as first and last code points; any
-- other character beyond ASCII counts as a letter.
local NOT_LETTERS = {
  { 0x80, 0xa9 },
  { 0xab, 0xb1 },
  { 0xb4, 0xb4 },
  { 0xb6, 0xb8 },
  { 0xbb, 0xbb },
  { 0xbf, 0xbf },
  { 0xd7, 0xd7 },
  { 0xf7, 0xf7 },
  { 0x300, 0x36f },
  { 0x2000, 0x206f },
  { 0x20a0, 0x20ff },
  { 0x2122, 0x2122 },
  { 0x2190, 0x2bff },
  { 0x3000, 0x3004 },
  { 0x3008, 0x3020 },
  { 0x30fb, 0x30fb },
  { 0xfe00, 0xfe6f },
  { 0xff00, 0xff0f },
  { 0xff1a, 0xff20 },
  { 0xff3b, 0xff40 },
  { 0xff5b, 0xff65 },
  { 0x1f000, 0x1faff },
}

--- Splits the text that `REFERENCE` captured at its first character in `NOT_LETTERS`, which ends the name.
---@param run string
---@return string name, string rest
local function splitName(run)
  if not run:find "[\128-\255]" or not utf8.len(run) then return run, "" end
  for at, code in utf8.codes(run) do
    for _, range in ipairs(NOT_LETTERS) do
      if code < range[1] then break end
      if code <= range[2] then return run:sub(1, at - 1), run:sub(at) end
    end
  end
  return run, ""
end

local REFERENCE = "@([A-Za-z0-9_\128-\255]+)"

--- Returns a copy of a value, with each `@name` in its strings replaced from `env`. A string that is just one reference
--- becomes the value itself, of whatever kind. Inside longer text, a reference to null or nil is left as it is.
---@param value any
---@param env table<string, any>
---@param budget relics.procedural.Budget
---@return any
function values.resolve(value, env, budget)
  return values.copy(value, budget, function(text, depth)
    spend(budget, #text // 16)
    if not text:find("@", 1, true) then return text end
    local soleName = text:match("^" .. REFERENCE .. "$")
    if soleName and splitName(soleName) == soleName then
      return env[soleName] == nil and null or values.copy(env[soleName], budget, nil, depth)
    end

    local length = #text
    local result = text:gsub(REFERENCE, function(run)
      spend(budget, 1)
      local name, rest = splitName(run)
      local found = env[name]
      if name == "" or kindOf(found) == "null" then return nil end
      found = type(found) == "string" and found or values.show(found, budget)
      length = length + #found - #name - 1
      if length > MAX_TEXT then spendText(length, budget) end
      return found .. rest
    end)
    spend(budget, length // 16)
    return result
  end)
end

-- Derive operations

--- Chooses between an operation's result and the same result computed in floats. Python's integers have no limit; here
--- an integer that would wrap becomes a float.
---@param wrapped number
---@param float number
local function floatOnOverflow(wrapped, float) return math.abs(float) >= 2 ^ 63 and float or wrapped end

---@param lists any[][]
---@param budget relics.procedural.Budget
local function joined(lists, budget)
  local list = json.array {}
  for _, source in ipairs(lists) do
    spend(budget, #source)
    table.move(source, 1, #source, #list + 1, list)
  end
  return list
end

---@param value string|any[]
---@param times integer
---@param budget relics.procedural.Budget
local function repeated(value, times, budget)
  times = #value == 0 and 0 or math.max(0, math.min(times, 1 << 32))
  if type(value) == "string" then
    spendText(#value * times, budget)
    return value:rep(times)
  end
  spend(budget, times)
  local lists = {}
  for i = 1, times do
    lists[i] = value
  end
  return joined(lists, budget)
end

--- The operations of `derive`. Each takes the derived value so far, which is nil at first, and returns the next, or nil
--- if the operation does not apply to those kinds.
---@type table<string, fun(current: any, operand: any, budget: relics.procedural.Budget): any>
values.operations = {}

--- Replaces the value.
function values.operations.set(_, operand) return operand end

--- Adds the operand to the end of a list, which starts empty.
function values.operations.append(current, operand, budget)
  if current == nil or kindOf(current) == "list" then return joined({ current or {}, { operand } }, budget) end
end

--- Adds numbers, starting from 0, or concatenates two lists or two strings.
function values.operations.add(current, operand, budget)
  local a, b = current == nil and 0 or asNumber(current), asNumber(operand)
  local kind = kindOf(a) == kindOf(b) and kindOf(a)
  if kind == "number" then return floatOnOverflow(a + b, a + 0.0 + b) end
  if kind == "list" then return joined({ a, b }, budget) end
  if kind == "string" then
    spendText(#a + #b, budget)
    return a .. b
  end
end

--- Multiplies numbers, starting from 1, or repeats a list or a string.
function values.operations.multiply(current, operand, budget)
  local a, b = current == nil and 1 or asNumber(current), asNumber(operand)
  if type(a) == "number" and type(b) == "number" then return floatOnOverflow(a * b, a * 1.0 * b) end
  if type(a) == "number" then
    a, b = b, a
  end
  if math.type(b) == "integer" and (type(a) == "string" or kindOf(a) == "list") then return repeated(a, b, budget) end
end

return values
