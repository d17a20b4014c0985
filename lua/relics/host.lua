--- The Lua side of the host API in relics_lua/host.h. bindings/host calls these functions. It always passes a path,
--- which may be nil, so some of them ignore an argument.
local files = require "relics.scripts.files"
local modules = require "relics.scripts.modules"
local native = require "relics.native"
local platform = require "relics.platform"
local scripts = require "relics.scripts"

local host = { use = scripts.use, unuse = scripts.unuse }

--- A searcher for `package.searchers`, so that `require` finds the host's files outside a script's load too.
---@param name string
---@return function|string
---@return string?
local function search(name)
  local seen = {}
  local path = modules.find(name, seen)
  if not path then return ("no file of the host's for '%s'"):format(name) end
  return files.compile(path, seen[path] --[[@as string]]), path
end

local searcherInstalled = false

local function installSearcher()
  if package and not (searcherInstalled or native.sandbox) then table.insert(package.searchers, 2, search) end
  searcherInstalled = true
end

--- Sets the host's file callbacks, or with nil goes back to the disk.
---@param callbacks? table
function host.setFiles(_, callbacks)
  installSearcher()
  native.hostFiles = callbacks
end

--- Gives a path a text that scripts and modules are read from instead of a file. A nil text removes it.
---@param path? string
---@param text? string
function host.provide(path, text)
  if not path then return native.raise("bad_argument", "a provided file needs a path") end
  installSearcher()
  files.provided[files.key(path)] = text
end

--- As `world:reload`, but it raises if the reload fails.
---@param world relics.World
---@param path? string
---@return integer
function host.reload(world, path)
  local count, problem = scripts.reload(world, path)
  return count or error(problem, 0)
end

--- Polls the files of a world's scripts once, and reloads those that have changed.
---@param world relics.World
---@return string? messages What was reloaded, or why not. The world keeps the string alive until the next call.
function host.watch(world)
  local private = native.private(world)
  local function say(line) private.messages = private.messages and private.messages .. "\n" .. line or line end
  private.messages, private.poll = nil, private.poll or require "relics.scripts.watch"(world, platform.seconds, say)
  private.poll()
  return private.messages
end

return host
