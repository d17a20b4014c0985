---@meta relics.addons.procedural.values
--- The data of definitions and parameters: JSON's kinds, compared, combined and written as Python does it.
--- Anything else that a script passes, such as an entity, is carried along unopened.
local json = require "relics.json"

local null = json.null
local values = {}

values.MAX_DEPTH = 64
local MAX_TEXT = 1 << 20

--- What a piece of work may still spend, in values handled, and how it fails.
---@class relics.procedural.Budget
---@field left integer
---@field excess string The message once nothing is left.
---@field fail fun(code: string, problem: string)

---@param budget relics.procedural.Budget
---@param amount integer
function values.spend(budget, amount)
  budget.left = budget.left - amount
  if budget.left < 0 then budget.fail("limit", budget.excess) end
end
local spend = values.spend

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

--- Whether a value is a list or an empty table, which is how Lua writes `[]`.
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

--- Copies a value, and passes each string in it through `convert`, if that is given.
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
  return count == 0 and json.array(copy) or copy
end

---@param value any
---@return any
local function asNumber(value) return value == true and 1 or value == false and 0 or value end

--- Deep equality, in which 1, 1.0 and true are equal, and so are null and nothing.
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

--- A value as Python's `repr` writes it.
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

  local parts = {}
  for i, item in ipairs(kind == "list" and value or json.keys(value)) do
    parts[i] = values.show(item, budget) .. (kind == "object" and ": " .. values.show(value[item], budget) or "")
  end
  local text = table.concat(parts, ", ")
  spendText(#text, budget)
  return kind == "list" and "[" .. text .. "]" or "{" .. text .. "}"
end

-- References

-- Lua has no Unicode tables. These are the blocks of punctuation, symbols and marks, as first and last code points;
-- any other character beyond ASCII counts as a letter.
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

--- Splits a run of ASCII word characters and other characters where the name in it ends.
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

--- Copies a value, with each `@name` in its strings replaced from `scope`.
---@param value any
---@param scope table<string, any>
---@param budget relics.procedural.Budget
---@return any
function values.resolve(value, scope, budget)
  return values.copy(value, budget, function(text, depth)
    spend(budget, #text // 16)
    if not text:find("@", 1, true) then return text end
    local whole = text:match("^" .. REFERENCE .. "$")
    if whole and splitName(whole) == whole then
      return scope[whole] == nil and null or values.copy(scope[whole], budget, nil, depth)
    end

    local length = #text
    local result = text:gsub(REFERENCE, function(run)
      spend(budget, 1)
      local name, rest = splitName(run)
      local found = scope[name]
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

--- Python's integers have no limit; here one that would wrap becomes a float.
---@param wrapped number
---@param float number
local function unwrapped(wrapped, float) return math.abs(float) >= 2 ^ 63 and float or wrapped end

---@param parts any[][] Lists.
---@param budget relics.procedural.Budget
local function joined(parts, budget)
  local list = json.array {}
  for _, part in ipairs(parts) do
    spend(budget, #part)
    table.move(part, 1, #part, #list + 1, list)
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
  local parts = {}
  for i = 1, times do
    parts[i] = value
  end
  return joined(parts, budget)
end

--- Each takes the derived value so far, which is nil at first, and gives the next, or nil if the kinds do not fit.
---@type table<string, fun(current: any, operand: any, budget: relics.procedural.Budget): any>
values.operations = {}

function values.operations.set(_, operand) return operand end

function values.operations.append(current, operand, budget)
  if current == nil or kindOf(current) == "list" then return joined({ current or {}, { operand } }, budget) end
end

function values.operations.add(current, operand, budget)
  local a, b = current == nil and 0 or asNumber(current), asNumber(operand)
  local kind = kindOf(a) == kindOf(b) and kindOf(a)
  if kind == "number" then return unwrapped(a + b, a + 0.0 + b) end
  if kind == "list" then return joined({ a, b }, budget) end
  if kind == "string" then
    spendText(#a + #b, budget)
    return a .. b
  end
end

function values.operations.multiply(current, operand, budget)
  local a, b = current == nil and 1 or asNumber(current), asNumber(operand)
  if type(a) == "number" and type(b) == "number" then return unwrapped(a * b, a * 1.0 * b) end
  if type(a) == "number" then
    a, b = b, a
  end
  if math.type(b) == "integer" and (type(a) == "string" or kindOf(a) == "list") then return repeated(a, b, budget) end
end

return values
