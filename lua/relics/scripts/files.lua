--- Reads and compiles the files of scripts and modules.
local native = require "relics.native"
local paths = require "relics.paths"
local platform = require "relics.platform"

local BYTE_ORDER_MARK = "\239\187\191"
local MAX_SOURCE_BYTES = 64 << 20
local NO_PACKAGE = { path = "", loaded = {} } -- A host's state need not have that library.

--- What files held when they were read, by path; false for one that could not be read.
---@alias relics.scripts.Sources table<string, string|false>

local files = {}

--- The texts that the host has provided, by key.
---@type table<string, string>
files.provided = {}

--- Returns the `package` table and the globals that scripts use. A sandbox has its own.
---@return { path: string, loaded: table } modules
---@return table globals
function files.environment()
  if native.sandbox then return native.sandbox, native.sandbox.globals end
  return package or NO_PACKAGE, _G
end

--- Reads a file from the host's memory, its callbacks or the disk, whichever applies first.
---@param path string
---@return string? content
---@return string? problem
function files.read(path)
  local provided = next(files.provided) and files.provided[files.key(path)]
  if provided then return provided end
  if native.hostFiles then return native.hostFiles.read(path) end
  local content, reason = platform.readStream(path, MAX_SOURCE_BYTES)
  if content and #content <= MAX_SOURCE_BYTES then return content end
  return nil, ("cannot read '%s': %s"):format(path, reason or "it is larger than 64 MiB")
end

--- Returns a file's content, or false if it cannot be read. It is cached in `seen`, so that one reload sees one version
--- of each file.
---@param seen relics.scripts.Sources
---@param path string
---@return string|false
function files.readOnce(seen, path)
  if seen[path] == nil then seen[path] = files.read(path) or false end
  return seen[path]
end

--- The paths, sorted, whose content is no longer what `sources` has.
---@param sources relics.scripts.Sources
---@param seen relics.scripts.Sources
---@return string[]
function files.changed(sources, seen)
  local changed = {}
  for path, content in pairs(sources) do
    if files.readOnce(seen, path) ~= content then changed[#changed + 1] = path end
  end
  table.sort(changed)
  return changed
end

--- The key of a file, which is the same however its path is spelt.
files.key = paths.normalise

--- Compiles a file's content, passing over a byte-order mark and a `#!` line as `loadfile` does.
---@param path string
---@param content string
---@return function
function files.compile(path, content)
  if content:sub(1, #BYTE_ORDER_MARK) == BYTE_ORDER_MARK then content = content:sub(#BYTE_ORDER_MARK + 1) end
  if content:find "^\xFF\xFE" or content:find "^\xFE\xFF" then
    error(path .. ":1: the text is UTF-16; save it as UTF-8", 0)
  end
  if content:sub(1, 1) == "#" then content = content:gsub("^[^\r\n]*", "", 1) end
  local chunk, problem
  if native.sandbox then
    chunk, problem = load(content, "@" .. path, "t", native.sandbox.globals)
  else
    chunk, problem = load(content, "@" .. path)
  end
  if chunk then return chunk end
  error(tostring(problem):find ":%d+:" and problem or path .. ": " .. problem, 0)
end

return files
