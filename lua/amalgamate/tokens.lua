--- Splits a C file into tokens, without preprocessing it. Joining every `space` and `text` gives the file back.
local tokens = {}

---@class amalgamate.Token
---@field text string
---@field space string The white space and comments before it.
---@field isName boolean Whether it is an identifier or a keyword.

--- One line for the preprocessor, or all the code between two such lines.
---@class amalgamate.Piece
---@field directive? string Such as "define". Its `#` and its name are the first two tokens.
---@field [integer] amalgamate.Token

--- Returns the position after any white space and comments, and whether a line ends among them.
---@param source string
---@param at integer
---@return integer, boolean
local function skipSpace(source, at)
  local endsLine = false
  while true do
    local after = source:match("^%s+()", at)
    endsLine = endsLine or after ~= nil and source:sub(at, after - 1):find "\n" ~= nil
    after = after or source:match("^\\\n()", at) or source:match("^/%*.-%*/()", at) or source:match("^//[^\n]*()", at)
    if not after then return at, endsLine end
    at = after
  end
end

---@param source string
---@param at integer
---@return string
local function readToken(source, at)
  local quote = source:match("^[\"']", at)
  if not quote then
    return source:match("^%d[%w_.]*", at)
      or source:match("^[%a_][%w_]*", at)
      or source:match("^%.%.%.", at)
      or source:match("^%->", at)
      or source:match("^##", at)
      or source:sub(at, at)
  end
  local last = at + 1
  while source:sub(last, last) ~= quote do
    assert(last <= #source, "a quotation never ends")
    last = last + (source:sub(last, last) == "\\" and 2 or 1)
  end
  return source:sub(at, last)
end

--- The last token has no text, and holds the space at the end of the file.
---@param source string
---@return amalgamate.Piece[]
function tokens.split(source)
  local pieces, piece, at = {}, nil, 1
  repeat
    local start, endsLine = skipSpace(source, at)
    local text = readToken(source, start)
    local startsDirective = text == "#" and (endsLine or at == 1)
    if not piece or startsDirective or piece.directive and endsLine then
      piece = { directive = startsDirective and source:match("^#%s*(%a*)", start) or nil }
      pieces[#pieces + 1] = piece
    end
    piece[#piece + 1] = { text = text, space = source:sub(at, start - 1), isName = text:find "^[%a_]" ~= nil }
    at = start + #text
  until text == ""
  return pieces
end

--- The text of a token, or "" beyond either end of the list.
---@param list amalgamate.Token[]
---@param index integer
---@return string
function tokens.text(list, index) return list[index] and list[index].text or "" end

---@param list amalgamate.Token[]
---@param first? integer
---@return string
function tokens.join(list, first)
  local parts = {}
  for index = first or 1, #list do
    parts[#parts + 1] = list[index].space .. list[index].text
  end
  return table.concat(parts)
end

local DEPTH = { ["("] = 1, ["["] = 1, ["{"] = 1, [")"] = -1, ["]"] = -1, ["}"] = -1 }

--- Returns the index of the bracket that closes the one at `open`, and that of the first token of each of the items
--- between them, which commas divide. Any other token closes itself, and a bracket left open closes after the list.
---@param list amalgamate.Token[]
---@param open integer
---@return integer, integer[]
function tokens.close(list, open)
  local depth, items = 0, { open + 1 }
  for index = open, #list do
    depth = depth + (DEPTH[list[index].text] or 0)
    if depth <= 0 then return index, items end
    if depth == 1 and list[index].text == "," then items[#items + 1] = index + 1 end
  end
  return #list + 1, items
end

return tokens
