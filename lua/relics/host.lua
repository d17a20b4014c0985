--- The Lua side of the host API in relics_lua/host.h. Each function gets a path, which may be nil.
local files = require "relics.scripts.files"
local modules = require "relics.scripts.modules"
local native = require "relics.native"
local scripts = require "relics.scripts"

local host = { use = scripts.use, unuse = scripts.unuse }

--- Lets `require` find the host's files outside a script's load too.
---@param name string
---@return function|string
---@return string?
local function search(name)
  local seen = {}
  local path = modules.find(name, seen)
  if not path then return ("no file of the host's for '%s'"):format(name) end
  return files.compile(path, seen[path] --[[@as string]]), path
end

local searching = false

local function installSearcher()
  if package and not (searching or native.sandbox) then table.insert(package.searchers, 2, search) end
  searching = true
end

---@param callbacks? table
function host.setFiles(_, callbacks)
  installSearcher()
  native.hostFiles = callbacks
end

---@param path? string
---@param text? string
function host.provide(path, text)
  if not path then return native.raise("bad_argument", "a provided file needs a path") end
  installSearcher()
  files.provided[files.key(path)] = text
end

---@param world relics.World
---@param path? string
---@return integer
function host.reload(world, path)
  local count, problem = scripts.reload(world, path)
  return count or error(problem, 0)
end

---@param world relics.World
---@param now fun(): number
---@return string? news The world keeps it alive until the next call.
function host.watch(world, _, now)
  local private = native.private(world)
  local function say(line) private.news = private.news and private.news .. "\n" .. line or line end
  private.news, private.poll = nil, private.poll or require "relics.scripts.watch"(world, now, say)
  private.poll()
  return private.news
end

return host
