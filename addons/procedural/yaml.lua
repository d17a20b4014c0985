---@meta relics.addons.procedural.yaml
--- Reads YAML into the same kinds of value that JSON has, by recursive descent over lyaml's parser events. It avoids
--- lyaml's loader, which bounds neither nesting nor merges, turns keys into numbers and booleans, and drops line
--- numbers.
local json = require "relics.json"
local values = require "relics.addons.procedural.values"

local yaml = {}

local STANDARD_TAG = "tag:yaml.org,2002:"

--- The state of reading one document.
---@class relics.procedural.YamlReader
---@field next fun(): table Returns the next parser event, and raises on a syntax error.
---@field implicit table<string, fun(text: string): any> The rules that lyaml has for plain scalars.
---@field budget relics.procedural.Budget Limits the number of values. Its `fail` adds the current line.
---@field anchors table<string, any> The finished value of each YAML anchor.
---@field lines table<table, table<string|integer, integer>> For each list or mapping, the line of each member.

--- Returns the number that a scalar spells, or nil. Numbers are as in YAML 1.2, so 010 is ten and 12:30 is text.
---@param text string
---@param budget relics.procedural.Budget
---@return number?
local function numberIn(text, budget)
  if not text:find "^[-+]?%.?%d" then return nil end
  local digits = text:gsub("_", "")
  if digits:find "^0o[0-7]+$" and #digits < 24 then return tonumber(digits:sub(3), 8) end
  if digits:find "^0x%x+$" and #digits < 18 then return tonumber(digits) end
  local number = not digits:find "[xX]" and tonumber(digits) or nil
  if digits:find "^[-+]?%d+$" and math.type(number) ~= "integer" then
    budget.fail("bad_file", "an integer does not fit 64 bits")
  end
  return number
end

---@param reader relics.procedural.YamlReader
---@param event table
local function scalarOf(reader, event)
  local text, implicit = event.value, reader.implicit
  local tag = event.tag and event.tag:gsub("^" .. STANDARD_TAG, "")
  if tag == "str" or tag == "!" or not tag and event.style ~= "PLAIN" then return text end

  local value = implicit.bool(text)
  if value == nil then
    value = implicit.null(text) and json.null or implicit.inf(text) or implicit.nan(text)
    value = value or numberIn(text, reader.budget) or text
  end
  if tag == "float" and type(value) == "number" then return value + 0.0 end
  local found = math.type(value) == "integer" and "int" or type(value) == "boolean" and "bool" or values.kind(value)
  if tag and tag ~= found then reader.budget.fail("bad_file", ("the tag '%s' does not apply here"):format(tag)) end
  return value
end

local readNode ---@type fun(reader: relics.procedural.YamlReader, event: table, depth: integer): any

---@param reader relics.procedural.YamlReader
---@param depth integer
local function readSequence(reader, depth)
  local list, lines = json.array {}, {}
  reader.lines[list] = lines
  for event in reader.next do
    if event.type == "SEQUENCE_END" then break end
    lines[#list + 1] = event.start_mark.line + 1
    list[#list + 1] = readNode(reader, event, depth + 1)
  end
  return list
end

--- Applies the value of a `<<` key. The mapping's own keys win, and then the earlier sources.
---@param reader relics.procedural.YamlReader
---@param object table<string, any>
---@param keys string[]
---@param merged any
local function merge(reader, object, keys, merged)
  for _, source in ipairs(json.isArray(merged) and merged or { merged }) do
    if values.kind(source) ~= "object" then
      reader.budget.fail("bad_file", "'<<' needs a mapping, or a list of them")
    end
    local names = json.keys(source)
    values.spend(reader.budget, 1 + #names)
    for _, key in ipairs(names) do
      if object[key] == nil then
        object[key], keys[#keys + 1] = source[key], key
      end
    end
  end
end

---@param reader relics.procedural.YamlReader
---@param depth integer
local function readMapping(reader, depth)
  local object, keys, lines, merged = {}, {}, {}, nil
  reader.lines[object] = lines
  for event in reader.next do
    if event.type == "MAPPING_END" then break end
    if event.type ~= "SCALAR" then reader.budget.fail("bad_file", "a key must be plain text") end
    local key = event.value
    if lines[key] then reader.budget.fail("bad_file", ("the key '%s' comes twice"):format(key)) end
    lines[key] = event.start_mark.line + 1
    local value = readNode(reader, reader.next(), depth + 1)
    if key == "<<" and event.style == "PLAIN" then
      merged = value
    else
      object[key], keys[#keys + 1] = value, key
    end
  end
  if merged ~= nil then merge(reader, object, keys, merged) end
  return json.ordered(object, keys)
end

function readNode(reader, event, depth)
  local budget, value = reader.budget, nil
  values.spend(budget, 1)
  if event.type == "ALIAS" then
    value = reader.anchors[event.anchor]
    if value == nil then budget.fail("bad_file", ("no finished value has the anchor '%s'"):format(event.anchor)) end
    return value
  elseif event.type == "SCALAR" then
    value = scalarOf(reader, event)
  elseif depth > values.MAX_DEPTH then
    budget.fail("limit", ("values nest more than %d deep"):format(values.MAX_DEPTH))
  elseif event.tag and event.tag ~= STANDARD_TAG .. "seq" and event.tag ~= STANDARD_TAG .. "map" then
    budget.fail("bad_file", ("the tag '%s' does not apply here"):format(event.tag))
  else
    value = (event.type == "SEQUENCE_START" and readSequence or readMapping)(reader, depth)
  end
  if event.anchor then reader.anchors[event.anchor] = value end
  return value
end

--- Returns a text with "\n" for each line break, of whatever system.
---@param text string
---@return string
local function withNewlines(text) return (text:gsub("\r\n?", "\n")) end

--- Fails at the first byte that YAML cannot hold. libyaml refuses these too, but reports no line.
---@param text string
---@param fail fun(code: string, problem: string, line?: integer)
local function checkCharacters(text, fail)
  local _, first = utf8.len(text)
  local problem = "the text is not UTF-8; save it as UTF-8"
  for _, pattern in ipairs { "[\0-\8\11\12\14-\31\127]", "\xC2[\x80-\x84\x86-\x9F]", "\xEF\xBF[\xBE\xBF]" } do
    local at = text:find(pattern)
    if at and at < (first or math.huge) then
      first, problem = at, ("YAML does not allow the character U+%04X"):format(utf8.codepoint(text, at))
    end
  end
  if not first then return end
  if text:byte(first) == 0 or text:find "^[\xFE\xFF][\xFE\xFF]" then
    problem = "the text has a zero byte, or is UTF-16; save it as UTF-8"
  end
  fail("bad_file", problem, 1 + select(2, withNewlines(text:sub(1, first)):gsub("\n", "")))
end

--- Turns a syntax error of lyaml's into a problem that names its cause, and the line.
---@param message string
---@param text string
---@return string problem, integer line
local function explain(message, text)
  -- lyaml leaves out a position that is the very start.
  local line, column = message:match "^[^\n]*, line: (%d+), column: (%d+)"
  line, column = math.tointeger(tonumber(line)) or 1, math.tointeger(tonumber(column)) or 1
  local nextLine, previous, current = withNewlines(text):gsub("^\u{FEFF}", ""):gmatch "[^\n]*", "", ""
  for _ = 1, line do
    previous, current = current, nextLine() or ""
  end

  local problem = message:match "^(.-) at document: "
  local character = problem:find "cannot start any token"
    and current:match(utf8.charpattern, utf8.offset(current, column) or #current + 1)
  if character == "\t" or problem:find "tab character" then
    problem = "a tab indents this line; YAML needs spaces"
  elseif character then
    problem = ("'%s' cannot start a value that is not in quotes"):format(character)
  elseif (previous .. current):find "\u{A0}" then
    problem = problem .. "; this line or the one before has a no-break space, which is not a space in YAML"
  end
  return problem, line
end

--- Returns a text with each escape for a zero byte changed to one for another byte, or nil if it has none.
---@param text string
---@return string?
local function withoutZeroEscapes(text)
  local changed = text:gsub("\\0", "\\a"):gsub("(\\x0)0", "%11"):gsub("(\\u000)0", "%11"):gsub("(\\U0000000)0", "%11")
  return changed ~= text and changed or nil
end

--- Reads one document. An alias shares its anchor's value, so a small text can expand enormously: copy the result under
--- a budget before walking it.
---@param text string
---@param most integer The limit on values, counted before aliases are expanded.
---@param fail fun(code: string, problem: string, line?: integer)
---@return any document
---@return fun(path: (string|integer)[]): integer lineOf
function yaml.decode(text, most, fail)
  local found, binding = pcall(require, "yaml")
  if not found then
    if not tostring(binding):find("module 'yaml' not found", 1, true) then error(binding, 0) end
    fail("io", "reading YAML needs the Lua module lyaml, which is not installed")
  end
  checkCharacters(text, fail)

  -- lyaml cuts a scalar at its first zero byte. That shows beside a second parse, of a text that has no such escapes.
  local uncutText = withoutZeroEscapes(text)
  local parse, parseUncut, line = binding.parser(text), uncutText and binding.parser(uncutText), 1
  local budget = { left = most, limitMessage = ("it holds more than %d values"):format(most) }
  function budget.fail(code, problem) fail(code, problem, line) end
  local reader = { implicit = require "lyaml.implicit", budget = budget, anchors = {}, lines = {} }
  function reader.next()
    local ok, event = pcall(parse)
    if not ok then
      if not tostring(event):find " at document: " then error(event, 0) end -- The text is not at fault.
      fail("bad_file", explain(tostring(event), text))
    end
    line = event.start_mark.line + 1
    local uncut = parseUncut and parseUncut().value
    if uncut and #uncut > #event.value then
      budget.fail("bad_file", "a text in YAML cannot hold a zero byte; use JSON")
    end
    return event
  end

  reader.next()
  if reader.next().type ~= "DOCUMENT_START" then fail("bad_file", "the file is empty") end
  local document = readNode(reader, reader.next(), 1)
  reader.next()
  if reader.next().type ~= "STREAM_END" then budget.fail("bad_file", "a file holds one definition, not several") end

  return document,
    function(path)
      local node, last = document, 1
      for _, key in ipairs(path) do
        local lines = reader.lines[node]
        if not (lines and lines[key]) then break end
        node, last = node[key], lines[key]
      end
      return last
    end
end

return yaml
