---@meta relics.addons.procedural.source
--- A definition's document together with where it came from, so that errors can name the file, the line and the key.
--- Documents are read from JSON or YAML files, or given as tables, and are bounded in size and depth.
local json = require "relics.json"
local platform = require "relics.platform"
local support = require "relics.addons.support"
local values = require "relics.addons.procedural.values"
local yaml = require "relics.addons.procedural.yaml"

local MAX_FILE_BYTES, MAX_VALUES = 4 << 20, 100000

--- The keys and indices that lead from the top of a document to a value in it.
---@alias relics.procedural.Path (string|integer)[]

--- One unchecked document.
---@class relics.procedural.Source
---@field name string The file's path, or a description of a definition that was given in code.
---@field document any A private copy of the data, as it was written.
---@field lineOf? fun(path: relics.procedural.Path): integer Returns a value's line. Only a file has this.
local Source = {}
Source.__index = Source

--- Formats a message such as "orc.procprefab.json:12: graph.attachments[2].slot: must be a string".
---@param path relics.procedural.Path
---@param problem string
---@return string
function Source:describe(path, problem)
  local segments = {}
  for i, key in ipairs(path) do
    segments[i] = type(key) == "number" and ("[%d]"):format(key) or (i > 1 and "." or "") .. key
  end
  local line = self.lineOf and ":" .. self.lineOf(path) or ""
  return ("%s%s: %s%s%s"):format(self.name, line, table.concat(segments), #path > 0 and ": " or "", problem)
end

--- Makes a source from a copy of a document. Raises if the document is too large or too deep.
---@param name string
---@param document any
---@return relics.procedural.Source
function Source.of(name, document)
  local budget =
    { left = MAX_VALUES, limitMessage = ("it holds more than %d values, aliases expanded"):format(MAX_VALUES) }
  function budget.fail(code, problem) support.raise(code, ("%s: %s"):format(name, problem)) end
  return setmetatable({ name = name, document = values.copy(document, budget) }, Source)
end

--- Returns a deep copy of the document.
---@return any document
function Source:copy() return Source.of(self.name, self.document).document end

---@param path string
---@return string
local function readFile(path)
  local text, reason, missing = platform.readStream(path, MAX_FILE_BYTES)
  if not text then support.raise("io", ("cannot %s %s: %s"):format(missing and "open" or "read", path, reason)) end
  ---@cast text string
  if text == "" then support.raise("bad_file", path .. ": the file is empty") end
  if #text > MAX_FILE_BYTES then support.raise("limit", ("%s is over %d bytes"):format(path, MAX_FILE_BYTES)) end
  return text
end

--- Reads a file: as YAML if its name ends in .yaml or .yml, and otherwise as JSON.
---@param path string
---@return relics.procedural.Source
function Source.read(path)
  local function fail(code, problem, line)
    support.raise(code, ("%s%s: %s"):format(path, line and ":" .. line or "", problem))
  end
  local text = readFile(path)
  local document, lineOf
  if path:lower():find "%.ya?ml$" then
    document, lineOf = yaml.decode(text, MAX_VALUES, fail)
  else
    local problem, line
    document, problem, line = json.decode(text, { order = true })
    if problem then fail("bad_file", problem:gsub("^line %d+: ", ""), line) end
    lineOf = function(keys) return json.line(text, keys) end
  end
  local source = Source.of(path, document)
  source.lineOf = lineOf
  return source
end

return Source
