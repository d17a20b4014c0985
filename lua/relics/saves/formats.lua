--- Chooses a save's format: by its name when it is written, and by its content when it is read.
local Source = require "relics.saves.source"
local database = require "relics.saves.database"
local export = require "relics.saves.export"
local files = require "relics.saves.files"
local import = require "relics.saves.import"
local native = require "relics.native"
local python = require "relics.saves.python"
local state = require "relics.saves.state"

local formats = {}

--- Raises if no save of this name could be made on the disk, whatever it held.
---@param path string
function formats.checkWritable(path)
  if files.extension(path) == "db" then files.sqlite(path) end
  files.write(path, nil)
end

--- Returns the JSON text of a relic.
---@param world relics.World
---@param name string
---@param options? relics.SaveOptions
---@return string
function formats.encodeRelic(world, name, options)
  local document = export.document(world, state.capture(world, "save", options))
  document.metadata.relic_name, document.metadata.created_at = name, files.now()
  return export.text(document)
end

--- Saves a world, in the format that the path's extension asks for.
---@param world relics.World
---@param path string
---@param options? relics.SaveOptions
function formats.write(world, path, options)
  local extension = files.extension(path)
  local bytes, values, once = state.capture(world, "save", options)
  if extension ~= "json" and extension ~= "db" then return files.write(path, bytes) end
  local document = export.document(world, bytes, values, once)
  if extension == "json" then return files.write(path, export.text(document)) end
  files.writeDatabase(path, database.encode(document))
end

--- Whether a file starts as a snapshot does, or has bytes near its start that no text has. UTF-16 counts as text.
---@param bytes string
---@return boolean
local function isBinary(bytes)
  return bytes == "" or bytes:sub(1, 1) == "\x89" or bytes:sub(1, 32):find("\0\0\0", 1, true) ~= nil
end

--- Reads a save of any format. It sets `mode.imports` if the save was written by Python Relics.
---@param world relics.World
---@param path string
---@param mode relics.saves.Mode
---@return relics.saves.Content
function formats.read(world, path, mode)
  local content, code, message = files.tryReadSave(path)
  if not content then
    native.raise(code --[[@as string]], message --[[@as string]])
  end
  local bytes = type(content) == "string" and content or nil
  if bytes and isBinary(bytes) then return state.open(world, bytes, mode) end
  local source = Source.new(path, bytes)
  local document = bytes and source:object(source:decode(2, "entities"))
    or database.decode(source, content --[[@as table]])
  if document.format ~= nil or document.version ~= nil then return import(world, source, document, mode) end
  mode.imports = true
  return python.import(world, source, document, mode)
end

return formats
