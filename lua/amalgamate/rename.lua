--- Gives a file's own names a prefix, so that they clash with no other file's and with no system header's.
---
--- A name is replaced wherever the file and its includers spell it, so a local variable that shadows it stays
--- consistent. It is kept only where it means something else: a member, an attribute, a parameter of a macro, or an
--- argument that a macro pastes or quotes. If these rules miss a use, that use names nothing and does not compile.
local declarations = require "amalgamate.declarations"
local tokens = require "amalgamate.tokens"

local text, close = tokens.text, tokens.close
local rename = {}

--- What a file can see.
---@class amalgamate.Scope
---@field names table<string, string> The new spelling of each name.
---@field macros table<string, amalgamate.Macro>

local AFTER_MEMBER = { [";"] = true, [","] = true, ["["] = true, [":"] = true }
local HAS_NAMES = { define = true, undef = true, ifdef = true, ifndef = true, ["if"] = true, elif = true }

--- Whether a name has one of the project's prefixes, so that no system header can have it.
---@param name string
---@return boolean
local function isPrefixed(name)
  local prefix = name:lower():match "^(%l*)_"
  return prefix == "" or prefix == "relics" or prefix == "rl" or prefix == "rlua" or prefix == "sk"
end

--- Adds the file's macros to its scope, and returns the names that they make its own.
---@param pieces amalgamate.Piece[]
---@param scope amalgamate.Scope
---@return string[]
local function defineMacros(pieces, scope)
  local own, tested, uses = {}, {}, {}
  for _, piece in ipairs(pieces) do
    for _, token in ipairs(piece) do
      uses[token.text] = (uses[token.text] or 0) + 1
    end
  end
  for _, piece in ipairs(pieces) do
    local name = text(piece, 3)
    if piece.directive == "ifndef" then tested[name] = true end
    if piece.directive == "define" then
      local macro = declarations.macro(piece)
      scope.macros[name] = macro
      -- A default for someone else's macro, and a switch for a system header, must keep their names.
      if not tested[name] and (#macro.body > 0 or uses[name] > 1) then own[#own + 1] = name end
      -- A stem that is pasted onto arguments is renamed, and so is every name that starts with it.
      for index, token in ipairs(macro.body) do
        local stem = token.text
        if text(macro.body, index + 1) == "##" and stem:find "._$" and not isPrefixed(stem) then
          for word in pairs(uses) do
            if word:sub(1, #stem) == stem then own[#own + 1] = word end
          end
        end
      end
    end
  end
  return own
end

--- Marks the members that a struct or union declares, given the index of its brace.
---@param list amalgamate.Token[]
---@param open integer
---@param kept table<integer, boolean>
local function keepMembers(list, open, kept)
  local index, last = open + 1, close(list, open)
  while index < last do
    if AFTER_MEMBER[text(list, index + 1)] then kept[index] = true end
    if text(list, index) == "(" and text(list, index + 1) == "*" then kept[index + 2] = true end
    index = close(list, index) + 1
  end
end

--- Marks the arguments that a macro pastes or quotes, given the index of their bracket.
---@param list amalgamate.Token[]
---@param open integer
---@param macro amalgamate.Macro
---@param kept table<integer, boolean>
local function keepArguments(list, open, macro, kept)
  local _, items = close(list, open)
  for index, token in ipairs(macro.body) do
    local item = items[macro.parameters[token.text]]
    local isSpelled = text(macro.body, index - 1):find "^#" or text(macro.body, index + 1) == "##"
    if item and isSpelled and text(list, item + 1):find "^[,)]" then kept[item] = true end
  end
end

---@param list amalgamate.Token[]
---@param scope amalgamate.Scope
---@param parameters table<string, integer>
local function respell(list, scope, parameters)
  local kept = {}
  for index, token in ipairs(list) do
    local word, macro = token.text, scope.macros[token.text]
    if word == "." or word == "->" then
      kept[index + 1] = true
    elseif word == "offsetof" then
      kept[select(2, close(list, index + 1))[2]] = true
    elseif word == "__attribute__" then
      for _, item in ipairs(select(2, close(list, index + 2))) do
        kept[item] = true
      end
    elseif word == "struct" or word == "union" then
      local open = index + (text(list, index + 1) == "{" and 1 or 2)
      if text(list, open) == "{" then keepMembers(list, open, kept) end
    elseif macro and macro.parameters and text(list, index + 1) == "(" then
      keepArguments(list, index + 1, macro, kept)
    end
  end
  for index, token in ipairs(list) do
    if not kept[index] and not parameters[token.text] then token.text = scope.names[token.text] or token.text end
  end
end

--- Renames one file in place, and adds its names to `scope`, which holds those of the headers that it includes.
---@param pieces amalgamate.Piece[]
---@param scope amalgamate.Scope
---@param prefix string
---@param taken table<string, boolean> The names that any file has declared so far.
---@return amalgamate.Declaration[]
function rename.file(pieces, scope, prefix, taken)
  local own, code = defineMacros(pieces, scope), {}
  for _, piece in ipairs(pieces) do
    if not piece.directive then table.move(piece, 1, #piece, #code + 1, code) end
  end
  local found = declarations.find(code, scope.macros)
  for _, declaration in ipairs(found) do
    if declaration.kind == "internal" then
      own[#own + 1] = declaration.name
    else
      taken[declaration.name] = true
    end
  end
  for _, name in ipairs(own) do
    if not scope.names[name] then
      scope.names[name] = isPrefixed(name) and not taken[name] and name or prefix .. name
      taken[name] = true
    end
  end
  respell(code, scope, {})
  for _, piece in ipairs(pieces) do
    if HAS_NAMES[piece.directive] then
      local parameters = piece.directive == "define" and declarations.macro(piece).parameters
      respell(table.move(piece, 3, #piece, 1, {}), scope, parameters or {})
    end
  end
  return found
end

return rename
