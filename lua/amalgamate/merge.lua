--- Merges C files, with the private headers that they include, into one translation unit.
local rename = require "amalgamate.rename"
local tokens = require "amalgamate.tokens"

local text = tokens.text

---@class amalgamate.File
---@field path string
---@field pieces amalgamate.Piece[]
---@field headers table<amalgamate.Piece, amalgamate.File> The header of each `#include` of one of ours.
---@field scope amalgamate.Scope

--- One merge in progress.
---@class amalgamate.Merge
---@field read fun(path: string): string? Returns a file's text, or nil if there is none.
---@field files table<string, amalgamate.File>
---@field stems table<string, integer> How many files so far have each base name.
---@field taken table<string, boolean>
---@field declarations amalgamate.Declaration[]
---@field written table<amalgamate.File, boolean> The headers that are in the output under no condition.
---@field output string[]
local Merge = {}
Merge.__index = Merge

local NESTING = { ["if"] = 1, ifdef = 1, ifndef = 1, endif = -1 }

---@param path string
---@return boolean
local function isPublic(path) return path:find "^%l+/include/" ~= nil end

--- Returns the path of the header that a piece includes, if it is one of the project's.
---@param piece amalgamate.Piece
---@param includer string
---@return string?
function Merge:resolve(piece, includer)
  if piece.directive ~= "include" then return nil end
  local name = tokens.join(piece, 3):match '[<"](.*)[>"]'
  for _, folder in ipairs { includer:match ".*/", "", "src/include/", "bindings/include/" } do
    local path = (folder .. name):gsub("[^/]+/%.%./", "")
    if self.read(path) then return path end
  end
  assert(text(piece, 3) == "<", ("%s includes %s, which does not exist"):format(includer, name))
end

--- Splits a file, and pastes its templates in without their guards. A template is a header that follows a macro of
--- a C file, and so means something different in each includer.
---@param path string
---@return amalgamate.Piece[]
function Merge:split(path)
  local pieces, hasMacros = {}, false
  for _, piece in ipairs(tokens.split(assert(self.read(path), "cannot read " .. path))) do
    local template = hasMacros and self:resolve(piece, path)
    if template and not isPublic(template) then
      local inner = self:split(template)
      inner[3][1].space = ("%s/* %s */\n%s"):format(piece[1].space, template, inner[3][1].space)
      table.move(inner, 3, #inner - 2, #pieces + 1, pieces)
    else
      pieces[#pieces + 1] = piece
    end
    hasMacros = hasMacros or piece.directive == "define" and path:find "%.c$" ~= nil and not text(piece, 3):find "^_"
  end
  return pieces
end

--- Reads and renames a file, after the headers that it includes.
---@param path string
---@return amalgamate.File
function Merge:load(path)
  if self.files[path] then return self.files[path] end
  local file = { path = path, pieces = self:split(path), headers = {}, scope = { names = {}, macros = {} } }
  self.files[path] = file
  for _, piece in ipairs(file.pieces) do
    local included = self:resolve(piece, path)
    if included then
      file.headers[piece] = self:load(included)
      for part, entries in pairs(file.headers[piece].scope) do
        for name, value in pairs(entries) do
          file.scope[part][name] = value
        end
      end
    end
  end
  local stem = path:match "([%w_]+)%.%a$"
  self.stems[stem] = (self.stems[stem] or 0) + 1
  local prefix = isPublic(path) and "" or ("%s%d_"):format(stem, self.stems[stem])
  local found = rename.file(file.pieces, file.scope, prefix, self.taken)
  table.move(found, 1, #found, #self.declarations + 1, self.declarations)
  return file
end

--- Keeps private symbols out of the host's link. A function becomes static. An object, or a function that only a
--- macro declares, cannot be declared ahead as static, so it takes the library's prefix.
function Merge:hideSymbols()
  local kinds = { prototype = {}, ["function"] = {}, object = {}, extern = {}, internal = {} }
  for _, declaration in ipairs(self.declarations) do
    kinds[declaration.kind][declaration.name] = true
  end
  local prefixed = {}
  for _, declaration in ipairs(self.declarations) do
    local name, kind = declaration.name, declaration.kind
    if kind ~= "internal" and not name:find "^relics_" and not name:find "^luaopen_" then
      if kinds.prototype[name] and kinds["function"][name] then
        declaration.first.space = declaration.first.space:gsub("static $", "") .. "static "
      elseif (kind == "function" or kind == "object") and not prefixed[name] then
        prefixed[name] = true
        self.output[#self.output + 1] = ("#define %s relics_private_%s\n"):format(name, name)
      end
    end
  end
end

--- Writes a file. A header that was last included under a condition is written again, and its guard decides.
---@param file amalgamate.File
---@param isConditional boolean
function Merge:write(file, isConditional)
  local output, depth = self.output, file.path:find "%.h$" and -1 or 0
  self.written[file] = not isConditional
  output[#output + 1] = ("\n\n/********** %s **********/\n\n"):format(file.path)
  for _, piece in ipairs(file.pieces) do
    local header = file.headers[piece]
    depth = depth + (NESTING[piece.directive] or 0)
    if not header then
      output[#output + 1] = tokens.join(piece)
    elseif isPublic(header.path) then
      output[#output + 1] = ('%s#include "%s"'):format(piece[1].space, header.path:match "/include/(.*)")
    else
      output[#output + 1] = piece[1].space
      if not self.written[header] then
        self:write(header, isConditional or depth > 0)
        output[#output + 1] = ("\n/********** %s, continued **********/\n"):format(file.path)
      end
    end
  end
end

--- Returns the text of the unit.
---@param paths string[]
---@param read fun(path: string): string?
---@return string
return function(paths, read)
  local merge = setmetatable(
    { read = read, files = {}, stems = {}, taken = {}, declarations = {}, written = {}, output = {} },
    Merge
  )
  for _, path in ipairs(paths) do
    merge:load(path)
  end
  merge:hideSymbols()
  for _, path in ipairs(paths) do
    merge:write(merge.files[path], false)
  end
  return table.concat(merge.output)
end
