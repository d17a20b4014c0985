--- Finds the code that a file runs only once, behind a flag, as in `if not PATCHED then PATCHED = true ... end`.
--- A later run skips that code, and may call the functions that it stored, so those must stay in place. That has to be
--- known before the run, and so it is read from the text.
---
--- A flag is a name that an `if` tests and that is assigned further on, or one that is updated as `X = X or ...`.
--- It guards the `if`, the rest of the function if the `if` returns, and what follows the `or`.
local guards = {}

local OPENERS = { ["function"] = true, ["if"] = true, ["do"] = true, ["repeat"] = true }
local BRACKETS = { ["("] = ")", ["{"] = "}", ["["] = "]" }
local CLOSERS = { ["end"] = true, ["until"] = true, [")"] = true, ["}"] = true, ["]"] = true }
local MAX_SCAN = 32 -- The most tokens that are read of a label or a condition.
local MAX_LATCH = 200 -- The most that are kept of the code behind a flag.
local ANY, UNNAMED = 1, 2 -- The keys other than names under which a line has its functions.
local KEYWORDS = {}
local RESERVED = "and break do else elseif end false for function goto if in local nil not or repeat return then true"
for word in (RESERVED .. " until while"):gmatch "%a+" do
  KEYWORDS[word] = true
end

--- Where a function is defined.
---@class relics.scripts.Definition
---@field label string What it is assigned to, or the start of the call that it is given to.
---@field name? string The last name of what it is assigned to.
---@field outer? relics.scripts.Definition The function that it is in.
---@field callee? string The last name of a function that it is given to.
---@field isGuarded boolean It is behind a flag.

--- What a file's text shows.
---@class relics.scripts.Outline
---@field lines table<integer, table<any, relics.scripts.Definition>> The functions, by first line and by name.
---@field labels table<string, integer> For each label, how many of its functions are behind a flag.
---@field flags table<string, true> The flags' names.
---@field latches table<string, string[]> For a flag that the code behind it sets, the first tokens of that code.
---@field guarding table<string, true> The names of the functions that have a flag, and so may ignore a second call.
---@field assigned table<string, true> The names and strings that guarded code assigns to or could use as keys.
---@field passed table<string, true> The names whose values guarded code reads without calling them.
---@field called table<string, true> The names that guarded code calls.

--- Splits Lua source into tokens, without its comments. A string becomes a quote and its contents.
---@param text string
---@return string[] tokens
---@return integer[] lines
local function tokenize(text)
  local tokens, lines, line, at = {}, {}, 1, 1
  local lineEnd = text:find("\n", 1, true)
  while true do
    local first = text:find("%S", at)
    if not first then return tokens, lines end
    local token = text:match("^[%w_]*", first)
    local last = first + #token - 1
    if token == "" then
      token = text:match("^[=~<>]=", first) or text:match("^%-%-", first) or text:sub(first, first)
      last = first + #token - 1
      local level = (token == "--" or token == "[") and text:match("^%[(=*)%[", token == "[" and first or last + 1)
      if level then
        last = select(2, text:find("]" .. level .. "]", first, true)) or #text
        token = token == "[" and '"' or token
      elseif token == "--" then
        last = text:find("[\r\n]", last) or #text
      elseif token == '"' or token == "'" then
        repeat
          last = text:find("[\\" .. token .. "]", last + 1) or #text + 1
          local isEscape = text:sub(last, last) == "\\"
          last = isEscape and last + 1 or last
        until not isEscape
        token = '"' .. text:sub(first + 1, last - 1)
      end
    end
    while lineEnd and lineEnd < first do
      line, lineEnd = line + 1, text:find("\n", lineEnd + 1, true)
    end
    if token ~= "--" then
      tokens[#tokens + 1], lines[#tokens + 1] = token, line
    end
    at = last + 1
  end
end

--- The name that a token is, or that a string holds.
---@param token? string
---@return string?
local function nameIn(token)
  return token and (token:match '^"(.+)' or not KEYWORDS[token] and token:match "^[%a_].*") or nil
end

--- Matches blocks and brackets.
---@param tokens string[]
---@return table<integer, integer> ends By the position of each opening token, that of its closing one.
---@return table<integer, integer> functions By each position, that of the innermost function that it is in, or 0.
---@return table<integer, string?> callees By each position, the last name of the function that it is an argument of.
local function matchBlocks(tokens)
  local ends, functions, callees, open, inside = { [0] = #tokens }, {}, {}, {}, 0
  for at, token in ipairs(tokens) do
    functions[at], callees[at] = inside, tokens[open[#open]] == "(" and nameIn(tokens[open[#open] - 1]) or nil
    if OPENERS[token] or BRACKETS[token] then
      open[#open + 1], ends[at], inside = at, #tokens, token == "function" and at or inside
    elseif CLOSERS[token] and open[1] then
      local start = table.remove(open)
      ends[start], inside = at, functions[start]
    end
  end
  return ends, functions, callees
end

--- The position of the `=` that assigns to the name or the string at `at`, if one does, among other targets or alone.
---@param tokens string[]
---@param at integer
---@return integer?
local function assignment(tokens, at)
  local after = tokens[at + 1] == "]" and at + 2 or at + 1
  while tokens[after] == "," and after < at + MAX_SCAN and nameIn(tokens[after + 1]) do
    repeat
      after = after + 2
    until tokens[after] ~= "."
  end
  if tokens[after] == "=" or tokens[after] == "," and tokens[at - 4] == "rawset" then return after end
end

--- The last position of the operand that starts at `at`: a name, a table or a call, with its suffixes.
---@param tokens string[]
---@param ends table<integer, integer>
---@param at integer
---@return integer
local function endOfOperand(tokens, ends, at)
  local last = ends[at] or at
  while last < at + MAX_SCAN or ends[at] and last == ends[at] do
    local following = tokens[last + 1] or ""
    if following == "." or following == ":" then
      last = last + 2
    elseif BRACKETS[following] or following:find '^"' then
      last = ends[last + 1] or last + 1
    else
      break
    end
  end
  return last
end

--- Whether the `if` whose condition is at `at`, and which ends at `last`, begins by raising an error.
---@param tokens string[]
---@param last integer
---@param at integer
---@return boolean
local function raises(tokens, last, at)
  for following = at, math.min(last, at + MAX_SCAN) do
    if tokens[following] == "then" then return tokens[following + 1] == "error" end
  end
  return false
end

--- Finds the flags, and the stretches of tokens that they guard.
---@param tokens string[]
---@param ends table<integer, integer>
---@param functions table<integer, integer>
---@return table<string, true> flags
---@return table<integer, integer> stretches The last position of each, by its first.
---@return table<string, string[]> latches
local function findGuards(tokens, ends, functions)
  local flags, stretches, latches, lastSet = {}, {}, {}, {}
  for at, token in ipairs(tokens) do
    local name = tokens[at - 1] ~= "local" and nameIn(token)
    local equals = name and assignment(tokens, at)
    if name and equals and tokens[equals + 1] ~= "function" then
      lastSet[name] = at
      local last = endOfOperand(tokens, ends, tokens[equals + 1] == "(" and equals + 2 or equals + 1)
      local isUpdate = nameIn(tokens[last]) == name or nameIn(tokens[last - 1]) == name
      if isUpdate and tokens[last + 1] == "or" and tokens[last + 2] ~= "function" then
        flags[name], stretches[last + 2] = true, endOfOperand(tokens, ends, last + 2)
      end
    end
  end
  local ifs = {} -- The positions of the `if`s that are open.
  for at, token in ipairs(tokens) do
    if token == "if" then ifs[#ifs + 1] = at end
    local isLocal = token == "local" and tokens[at + 2] == "=" and tokens[at + 3] ~= "function"
    local isTest = ifs[1] and (token == "if" or token == "elseif")
    local first = isLocal and at + (tokens[at + 3] == "not" and 4 or 3) or at + 1
    local last = isLocal and endOfOperand(tokens, ends, first) or isTest and #tokens or 0
    for tested = first, math.min(last, first + MAX_SCAN) do
      if tokens[tested] == "then" then break end
      local name = tokens[tested + 1] ~= "." and nameIn(tokens[tested])
      if name and (flags[name] or (lastSet[name] or 0) > tested) then
        if isLocal then
          flags[tokens[at + 1]] = true -- As in `local first = not LOADED`.
        elseif not raises(tokens, ends[ifs[#ifs]], tested) then
          local start = ifs[#ifs]
          local returns = tokens[ends[start] - 1] == "return" or tokens[ends[start] - 2] == "return"
          flags[name], stretches[tested] = true, returns and ends[functions[start]] or ends[start]
          local stop = math.min(stretches[tested], tested + MAX_LATCH)
          for set = tested + 1, not latches[name] and stop or 0 do
            if tokens[set] == name and tokens[set + 1] == "=" then
              latches[name] = latches[name] or table.move(tokens, tested, stop, 1, {})
            end
          end
        end
      end
    end
    if ends[ifs[#ifs]] == at then ifs[#ifs] = nil end
  end
  return flags, stretches, latches
end

--- The label and the name of the function whose keyword is at `at`.
---@param tokens string[]
---@param at integer
---@return string label
---@return string? name
local function labelAt(tokens, at)
  local first, last = at + 1, at + 1
  if tokens[last] and tokens[last] ~= "(" then
    while tokens[last + 1] == "." or tokens[last + 1] == ":" do
      last = math.min(last + 2, #tokens)
    end
  else
    last = tokens[at - 1] == "=" and at - 2 or at - 1
    first = last + 1
    while first > math.max(1, at - MAX_SCAN) do
      local before = tokens[first - 1]
      local isName = not KEYWORDS[before] and before:find "^[%a_]"
      local joins = before:find '^[.:[%]"]' or last == at - 1 and before:find "^[(,]$"
      if not (joins or isName and (first > last or not tokens[first]:find "^[%a_]")) then break end
      first = first - 1
    end
  end
  local name = last ~= at - 1 and nameIn(tokens[tokens[last] == "]" and last - 1 or last]) or nil
  return table.concat(tokens, "", first, last):gsub(":", "."):gsub("^_G%.", ""), name
end

--- Reads a file's outline.
---@param text string
---@return relics.scripts.Outline
function guards.outline(text)
  local tokens, lines = tokenize(text)
  local ends, functions, callees = matchBlocks(tokens)
  local flags, stretches, latches = findGuards(tokens, ends, functions)
  local outline = { lines = {}, labels = {}, flags = flags, assigned = {}, passed = {}, called = {} }
  local definitions, named, guardedTo = {}, {}, 0
  outline.latches, outline.guarding = latches, {}
  for at, token in ipairs(tokens) do
    guardedTo = math.max(guardedTo, stretches[at] or 0)
    local isGuarded = at <= guardedTo
    local within = stretches[at] and definitions[functions[at]]
    if within and within.name then outline.guarding[within.name] = true end
    if named[token] and callees[at] then named[token].callee = callees[at] end
    if token == "function" then
      local label, name = labelAt(tokens, at)
      definitions[at] = { label = label, name = name, outer = definitions[functions[at]], isGuarded = isGuarded }
      definitions[at].callee, named[name or ANY] = callees[at], definitions[at]
      local found = outline.lines[lines[at]] or {}
      outline.lines[lines[at]] = found
      for _, key in ipairs { ANY, name or UNNAMED } do
        if not found[key] or isGuarded and not found[key].isGuarded then found[key] = definitions[at] end
      end
      outline.labels[label] = (outline.labels[label] or 0) + (isGuarded and 1 or 0)
    elseif isGuarded and nameIn(token) then
      local isKey, isCall = token:find '^"' or assignment(tokens, at), (tokens[at + 1] or ""):find '^[({"]'
      outline[isKey and "assigned" or isCall and "called" or "passed"][nameIn(token)] = true
    end
  end
  return outline
end

--- Counts by name what a file plainly defines: on unindented lines, none of which could begin a guard. Most files are
--- like that, and this costs far less than an outline.
---@param text string
---@return table<string, integer>
function guards.plainNames(text)
  local counts = {}
  for line in ("\n" .. text):gmatch "\n([%a_][^\n]*)" do
    local target, value = line:match "^([%w_.]+) *= *(.*)"
    local defined = line:match "^function +([%w_.:]+)" or value and value:find "^function" and target
    local rest = defined and "" or line:find "^local +function" and "" or line:gsub("^return function", "", 1)
    if rest:find "%f[%w_]if%f[^%w_]" or rest:find "%f[%w_]or%f[^%w_]" or rest:find("function", 1, true) then
      return {}
    end
    local name = (defined or target or ""):match "%f[%w_][%w_]+$"
    if name then counts[name] = (counts[name] or 0) + 1 end
  end
  return counts
end

--- Finds a function's definition. Of several on its line, it takes the one that fits the key best.
---@param outline relics.scripts.Outline
---@param line integer
---@param key any Where the function is stored.
---@return relics.scripts.Definition?
function guards.definition(outline, line, key)
  local found = outline.lines[line]
  return found and (found[type(key) == "string" and key or UNNAMED] or found[ANY])
end

--- Whether guarded code stores a function that is defined outside it: it names the key, passes the function on, or
--- calls the function that the definition is in.
---@param outline relics.scripts.Outline
---@param key any
---@param definition? relics.scripts.Definition
---@return boolean
function guards.stores(outline, key, definition)
  local name, outer = definition and definition.name, definition and definition.outer
  if name ~= key and (outline.assigned[key] or outline.passed[name]) then return true end
  return outer and outline.called[outer.name] or false
end

return guards
