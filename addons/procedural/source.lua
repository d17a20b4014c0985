---@meta relics.addons.procedural.source
--- Where a definition came from, so that errors can name the file, the line and the place.
local json = require "relics.json"
local support = require "relics.addons.support"
local values = require "relics.addons.procedural.values"
local yaml = require "relics.addons.procedural.yaml"

local MAX_FILE_BYTES, MAX_VALUES = 4 << 20, 100000

--- The keys and indices that lead to a part of a definition.
---@alias relics.procedural.Path (string|integer)[]

---@class relics.procedural.Source
---@field name string
---@field document any
---@field lineOf? fun(path: relics.procedural.Path): integer
local Source = {}
Source.__index = Source

--- Such as "orc.procprefab.json:12: graph.attachments[2].slot: must be a string".
---@param path relics.procedural.Path
---@param problem string
---@return string
function Source:describe(path, problem)
  local place = {}
  for i, key in ipairs(path) do
    place[i] = type(key) == "number" and ("[%d]"):format(key) or (i > 1 and "." or "") .. key
  end
  local line = self.lineOf and ":" .. self.lineOf(path) or ""
  return ("%s%s: %s%s%s"):format(self.name, line, table.concat(place), #path > 0 and ": " or "", problem)
end

--- Takes a copy of a document, which bounds its size and depth.
---@param name string
---@param document any
---@return relics.procedural.Source
function Source.of(name, document)
  local budget = { left = MAX_VALUES, excess = ("it holds more than %d values, aliases expanded"):format(MAX_VALUES) }
  function budget.fail(code, problem) support.raise(code, ("%s: %s"):format(name, problem)) end
  return setmetatable({ name = name, document = values.copy(document, budget) }, Source)
end

---@return any document
function Source:copy() return Source.of(self.name, self.document).document end

---@param path string
---@return string
local function readFile(path)
  local file <close>, problem = io.open(path, "rb")
  if not file then support.raise("io", "cannot open " .. problem) end
  ---@cast file file*
  local text, failure = file:read(MAX_FILE_BYTES + 1)
  if failure then support.raise("io", ("cannot read %s: %s"):format(path, failure)) end
  if not text then support.raise("bad_file", path .. ": the file is empty") end
  if #text > MAX_FILE_BYTES then support.raise("limit", ("%s is over %d bytes"):format(path, MAX_FILE_BYTES)) end
  return text
end

--- Reads YAML if the name ends in .yaml or .yml, and JSON otherwise.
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
    lineOf = function(place) return json.line(text, place) end
  end
  local source = Source.of(path, document)
  source.lineOf = lineOf
  return source
end

return Source
