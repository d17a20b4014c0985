--- Finds what C code declares at file scope, in every branch of its conditionals.
local tokens = require "amalgamate.tokens"

local text, close = tokens.text, tokens.close
local declarations = {}

---@class amalgamate.Macro
---@field parameters? table<string, integer> The position of each parameter, if it is like a function.
---@field body amalgamate.Token[]

---@class amalgamate.Declaration
---@field name string
---@field kind "internal"|"prototype"|"function"|"object"|"extern" All but the first have external linkage.
---@field first amalgamate.Token The token with which its statement starts.

local TAGGED = { struct = true, union = true, enum = true }
local SPECIFIERS = { __attribute__ = true, __declspec = true, _Alignas = true, _Static_assert = true }
local AFTER_DECLARATOR = { ["("] = true, [")"] = true, ["["] = true, ["="] = true, [","] = true, [";"] = true }

--- Reads a `#define`.
---@param piece amalgamate.Piece
---@return amalgamate.Macro
function declarations.macro(piece)
  local macro, last = {}, 3
  if text(piece, 4) == "(" and piece[4].space == "" then
    local items
    last, items = close(piece, 4)
    macro.parameters = {}
    for position, index in ipairs(items) do
      macro.parameters[text(piece, index)] = position
    end
  end
  macro.body = table.move(piece, last + 1, #piece, 1, {})
  return macro
end

--- Returns where the statement that starts at `first` ends, and whether that is with the body of a function.
---@param code amalgamate.Token[]
---@param first integer
---@return integer, boolean
local function findEnd(code, first)
  local index, isInitialised = first, false
  while index < #code and text(code, index) ~= ";" do
    isInitialised = isInitialised or text(code, index) == "="
    local isBody = text(code, index) == "{" and text(code, index - 1) == ")" and not isInitialised
    index = close(code, index)
    if isBody then return index, true end
    index = index + 1
  end
  return index, false
end

--- Reports the tags and enumeration constants between two indexes.
---@param code amalgamate.Token[]
---@param first integer
---@param last integer
---@param report fun(name: string)
local function findTags(code, first, last, report)
  for index = first, last do
    local open = index + (text(code, index + 1) == "{" and 1 or 2)
    if TAGGED[text(code, index)] and text(code, open) == "{" then
      if code[open - 1].isName and open == index + 2 then report(text(code, index + 1)) end
      for _, item in ipairs(text(code, index) == "enum" and select(2, close(code, open)) or {}) do
        if code[item].isName and text(code, item + 1) ~= "(" then report(text(code, item)) end
      end
    end
  end
end

--- Returns a statement without its attributes, the contents of its braces and its macros, unless one is a single token.
--- Also returns the set of its words, with those in the bodies of its macros.
---@param code amalgamate.Token[]
---@param first integer
---@param last integer
---@param macros table<string, amalgamate.Macro>
---@return amalgamate.Token[], table<string, boolean>
local function simplify(code, first, last, macros)
  local plain, words, index = {}, {}, first
  while index <= math.min(last, #code) do
    local word, macro = text(code, index), macros[text(code, index)]
    words[word] = true
    if SPECIFIERS[word] or macro and macro.parameters and text(code, index + 1) == "(" then
      index = close(code, index + 1)
    elseif macro and not macro.parameters then
      for _, token in ipairs(macro.body) do
        words[token.text] = true
      end
      if #macro.body == 1 then plain[#plain + 1] = macro.body[1] end
    else
      plain[#plain + 1] = code[index]
      if word == "{" then index = close(code, index) end
    end
    index = index + 1
  end
  return plain, words
end

--- Reports each declarator of a simplified statement, and whether parameters follow it.
---@param plain amalgamate.Token[]
---@param report fun(name: string, hasParameters: boolean)
local function findDeclarators(plain, report)
  local index, isFound = 1, false
  while index <= #plain do
    local word, after = text(plain, index), text(plain, index + 1)
    local isType = TAGGED[text(plain, index - 1)] or after == "(" and text(plain, index + 2) == "*"
    if isFound then
      isFound = word ~= ","
      if word ~= "{" then index = close(plain, index) end
    elseif plain[index].isName and AFTER_DECLARATOR[after] and not isType then
      isFound = true
      report(word, after == "(")
    end
    index = index + 1
  end
end

--- Lists the declarations in some code. One that a macro makes is found if its name is an argument of that macro.
---@param code amalgamate.Token[] Tokens, without directives.
---@param macros table<string, amalgamate.Macro> The macros that the code can see.
---@return amalgamate.Declaration[]
function declarations.find(code, macros)
  local found, first = {}, 1
  local function add(name, kind) found[#found + 1] = { name = name, kind = kind, first = code[first] } end
  while first < #code do
    local macro = macros[text(code, first)]
    local last, items = close(code, first + 1)
    -- A macro call that ends its line stands for whole declarations.
    if macro and macro.parameters and code[last + 1] and code[last + 1].space:find "\n" then
      for _, inner in ipairs(declarations.find(macro.body, macros)) do
        local argument = items[macro.parameters[inner.name]]
        if argument and inner.kind == "internal" then add(text(code, argument), "internal") end
      end
    else
      local hasBody
      last, hasBody = findEnd(code, first)
      if not hasBody then findTags(code, first, last, function(name) add(name, "internal") end) end
      local plain, words = simplify(code, first, last, macros)
      findDeclarators(plain, function(name, hasParameters)
        if words.static or words.typedef then
          add(name, "internal")
        elseif hasParameters then
          add(name, hasBody and "function" or "prototype")
        else
          add(name, words.extern and "extern" or "object")
        end
      end)
    end
    first = last + 1
  end
  return found
end

return declarations
