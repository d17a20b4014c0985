--- Chooses a save's format: by its name when it is written, and by its content when it is read.
local Source = require "relics.saves.source"
local database = require "relics.saves.database"
local export = require "relics.saves.export"
local files = require "relics.saves.files"
local import = require "relics.saves.import"
local python = require "relics.saves.python"
local state = require "relics.saves.state"

local formats = {}

---@param path string
---@return string?
local function extensionOf(path) return path:lower():match "%.(%a+)$" end

--- Raises if no save of this name could be made on the disk, whatever it held.
---@param path string
function formats.checkWritable(path)
  if extensionOf(path) == "db" then database.sqlite(path) end
  files.write(path, nil)
end

--- Returns the bytes of a world's save, in the format that the path's extension asks for.
---@param world relics.World
---@param path string
---@param relic? { relic_name: string, created_at: string } Extra metadata, for a save in a folder of relics.
---@return string
function formats.encode(world, path, relic)
  local extension = extensionOf(path)
  local bytes, values, once = state.capture(world, "save")
  if extension ~= "json" and extension ~= "db" then return bytes end
  local document = export.document(world, bytes, values, once)
  for key, value in pairs(relic or {}) do
    document.metadata[key] = value
  end
  return extension == "json" and export.text(document) or database.encode(document, path)
end

--- Whether a file starts as a snapshot does, or has bytes near its start that no text has. UTF-16 counts as text.
---@param bytes string
---@return boolean
local function isBinary(bytes)
  return bytes == "" or bytes:sub(1, 1) == "\x89" or bytes:sub(1, 32):find("\0\0\0", 1, true) ~= nil
end

--- Reads a save of any format. It sets `mode.imports` if the save was written by Python Relics.
---@param world relics.World
---@param bytes string
---@param mode relics.saves.Mode
---@return relics.saves.Content
function formats.decode(world, bytes, mode)
  local isDatabase = database.recognizes(bytes)
  if not isDatabase and isBinary(bytes) then return state.open(world, bytes, mode) end
  local source = Source.new(mode.label or "the save", not isDatabase and bytes or nil)
  local document = isDatabase and database.decode(source, bytes) or source:object(source:decode(2, "entities"))
  if document.format ~= nil or document.version ~= nil then return import(world, source, document, mode.skip) end
  mode.imports = true
  return python.import(world, source, document, mode.skip)
end

return formats
