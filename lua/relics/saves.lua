--- The public calls that save and load a world, as an extension (see relics.extend). lua/definitions describes them.
---
--- Every format goes through one binary image: `saves.state` takes it from a world and installs it, `saves.export`
--- turns it into the document of a JSON or SQLite save, and `saves.builder` makes one from a document. Rollback needs
--- only the image, so the modules for the other formats are loaded on first use.
local core = require "relics.saves.native"
local files = require "relics.saves.files"
local native = require "relics.native"
local state = require "relics.saves.state"

---@param options any
---@param key string
---@return boolean?
local function booleanOption(options, key)
  local value = options and options[key]
  if value ~= nil and type(value) ~= "boolean" then
    native.raise("bad_argument", ("the option '%s' must be a boolean, got %s"):format(key, type(value)))
  end
  return value
end

--- Checks that a world can be loaded into, and turns the caller's options into a mode.
---@param world relics.World
---@param what string The action, for messages.
---@param options? relics.LoadOptions
---@return relics.saves.Mode
local function prepareLoad(world, what, options)
  core.checkIdle(world, what)
  core.checkOptions(options, what, "merge", "notify", "unknown")
  local unknown = options and options.unknown
  if unknown ~= nil and unknown ~= "skip" and unknown ~= "error" then
    native.raise("bad_argument", [[the option 'unknown' must be "skip" or "error"]])
  end
  local notify, merge = booleanOption(options, "notify"), booleanOption(options, "merge")
  local skip = unknown == "skip"
  return { skip = skip, skipped = skip and {} or nil, notify = notify and not merge, ids = merge and {} or nil }
end

--- Checks that a world can be saved, and copies the caller's options.
---@param world relics.World
---@param what string The action, for messages.
---@param options? relics.SaveOptions
---@param extra? string One more option that the call takes.
---@return relics.SaveOptions
local function prepareSave(world, what, options, extra)
  core.checkIdle(world, what)
  core.checkOptions(options, what, "query", "transient", extra)
  return { query = options and options.query, transient = booleanOption(options, "transient") }
end

--- Ignores a surplus argument that cannot be meant as options, such as the count in `world:save(path:gsub(...))`.
---@param options any
---@return table?
local function optionalTable(options) return type(options) == "table" and options or nil end

---@param world relics.World
---@param path string
---@param mode relics.saves.Mode
---@return relics.LoadReport
local function loadFile(world, path, mode)
  mode.label = path
  return state.install(world, require("relics.saves.formats").read(world, path, mode), mode)
end

local World = {}

function World.snapshot(world, options)
  return (state.capture(world, "snapshot", prepareSave(world, "snapshot", optionalTable(options))))
end

function World.hash(world) return (state.capture(world, "hash")) end

function World.restore(world, bytes, options)
  local mode = prepareLoad(world, "restore", options)
  if type(bytes) ~= "string" then native.raise("bad_argument", "a snapshot must be a string, got " .. type(bytes)) end
  mode.rewinds = not mode.ids
  return (state.install(world, state.open(world, bytes, mode), mode))
end

function World.save(world, path, options)
  options = prepareSave(world, "save", optionalTable(options))
  files.checkPath(path, "the path")
  require("relics.saves.formats").write(world, path, options)
end

function World.load(world, path, options)
  local mode = prepareLoad(world, "load", options)
  files.checkPath(path, "the path")
  return (loadFile(world, path, mode))
end

function World.saveRelic(world, name, dir, options)
  local saving = prepareSave(world, "saveRelic", options, "overwrite")
  local path, existing = require("relics.saves.folder").locate(name, dir)
  if not booleanOption(options, "overwrite") and existing[1] then
    native.raise("exists", ("the relic '%s' exists in %s; pass { overwrite = true } to replace it"):format(name, dir))
  end
  local bytes = require("relics.saves.formats").encodeRelic(world, name, saving)
  files.makeFolder(dir)
  files.write(path, bytes)
end

function World.loadRelic(world, name, dir, options)
  local mode = prepareLoad(world, "load", options)
  return (loadFile(world, require("relics.saves.folder").find(name, dir), mode))
end

function World.savePrefabs(world, path)
  core.checkIdle(world, "save prefabs")
  files.checkPath(path, "the path")
  files.write(path, require("relics.saves.prefabs").encode(world))
end

function World.loadPrefabs(world, path)
  native.methods.world.count(world) -- Raises unless it is an open world.
  files.checkPath(path, "the path")
  require("relics.saves.prefabs").define(world, path, files.read(path))
end

--- Installs the world's methods, and the functions of `relics` for folders of relics.
return function(relics)
  for name, method in pairs(World) do
    native.methods.world[name] = method
  end
  function relics.listRelics(dir) return (require("relics.saves.folder").list(dir)) end
  function relics.deleteRelic(name, dir) require("relics.saves.folder").delete(name, dir) end
end
