--- What servers and clients have in common: their place in the game loop, their port, and how they report trouble.
local support = require "relics.addons.support" --[[@as relics.addons.Support]]

---@class relics.net.Endpoint
local endpoint = {}

local REMEMBERED_PROBLEMS = 100

---@return relics.net.Sockets
function endpoint.sockets()
  local found, sockets = pcall(require, "relics.addons.net.sockets")
  if not found and endpoint.isOutOfMemory(sockets) then error(sockets, 0) end
  if not found then support.raise("io", "this build of relics has no network: it was made without libwebsockets") end
  return sockets
end

---@param world relics.World
---@return boolean
function endpoint.isOpen(world)
  local open, problem = pcall(support.checkWorld, world)
  return open or endpoint.isOutOfMemory(problem)
end

--- Calls `step` after each tick, until it returns true.
---@param world relics.World
---@param step fun(): boolean?
function endpoint.everyTick(world, step)
  local task, watchdog = { done = false }, {}
  local function run()
    if task.done then return end
    world:afterTick(run) -- First, because `step` may raise.
    task.done = step() or false
  end
  -- Only the world's queue holds `run`, and so `task`. If there is no memory to stay in it, the collector finds out.
  function watchdog.__gc(collected)
    if collected.done then return end
    setmetatable(collected, watchdog)
    local queued, problem = pcall(world.afterTick, world, run)
    collected.done = not (queued or endpoint.isOutOfMemory(problem))
  end
  world:afterTick(run)
  setmetatable(task, watchdog)
end

--- Polls a server or client after each tick, until it is closed.
---@param object { world: relics.World, poll: fun(self: any), closed: boolean? }
function endpoint.pollEachTick(object)
  endpoint.everyTick(object.world, function()
    object:poll()
    return object.closed
  end)
end

--- Makes a function that passes each problem to `onError`, or else writes each distinct one to the standard error.
---@param name string
---@param onError? fun(message: string)
---@return fun(problem: any)
function endpoint.reporter(name, onError)
  local written, count = {}, 0
  return function(problem)
    local message = tostring(problem)
    if onError then
      local ok, failure = pcall(onError, message)
      if ok then return end
      message = tostring(failure)
    end
    if written[message] or count >= REMEMBERED_PROBLEMS then return end
    written[message], count = true, count + 1
    io.stderr:write(name, ": ", message:gsub("[%z\1-\8\11-\31\127]", "?"), "\n")
  end
end

--- Whether an error says that memory ran out. Lua words that in two ways of its own.
---@param problem any
---@return boolean
function endpoint.isOutOfMemory(problem)
  return type(problem) == "string"
    and (problem:find "not enough memory" or problem:find "stack overflow" or problem:find "relics%[no_memory%]")
      ~= nil
end

--- An error's text without its place in a script, which is no business of a peer's.
---@param problem any
---@return string
function endpoint.cause(problem)
  local first = tostring(problem):match "[^\n]*"
  return first:match "relics%[[%l_]+%]: (.*)" or first:match "^.-:%d+: (.*)" or first
end

--- The IPv4 address of a host. It blocks while a name other than localhost is looked up.
---@param host string
---@return string
function endpoint.resolve(host)
  if host:lower() == "localhost" then return "127.0.0.1" end
  local address, problem = endpoint.sockets().resolve(host)
  if not address then support.raise("io", ("cannot find an IPv4 address for '%s': %s"):format(host, problem)) end
  return address --[[@as string]]
end

---@param hubOptions relics.net.HubOptions
---@param action string
---@return relics.net.Hub
function endpoint.open(hubOptions, action)
  for _, name in ipairs { "certificate", "key", "authority" } do
    if hubOptions[name] then
      local file <close>, problem = io.open(hubOptions[name])
      if not file then support.raise("io", ("cannot read the TLS %s %s"):format(name, problem)) end
    end
  end
  local hub, problem = endpoint.sockets().open(hubOptions)
  if not hub then support.raise("io", ("cannot %s: %s"):format(action, problem)) end
  return hub --[[@as relics.net.Hub]]
end

--- A port. A script that is reloaded asks for its port again while its old server still has it, so the new listener
--- waits until the reload has closed one of the two.
---@class relics.net.Listener
---@field port integer
---@field options relics.net.HubOptions
---@field world relics.World
---@field closeServer fun() Closes its server.
---@field script? string The path of the script that made it.
---@field hub? relics.net.Hub
---@field predecessor? relics.net.Listener
---@field onOpen? fun(hub: relics.net.Hub)
local Listener = {}
Listener.__index = Listener

---@type table<relics.net.Listener, true>
local listening = setmetatable({}, { __mode = "k" })

--- The hub, unless the port is still another's.
---@return relics.net.Hub?
function Listener:open()
  if not self.hub and not (self.predecessor and self.predecessor.hub) then
    self.hub = endpoint.open(self.options, ("listen on %s:%d"):format(self.options.address, self.port))
    self.port, self.predecessor, listening[self] = self.hub:port(), nil, true
    if self.onOpen then self.onOpen(self.hub) end
  end
  return self.hub
end

function Listener:close()
  if self.hub then self.hub:close() end
  self.hub, listening[self] = nil, nil
end

--- The host and port as a URL has them.
---@return string
function Listener:authority()
  local address = self.options.address
  return ("%s:%d"):format(address == "0.0.0.0" and "127.0.0.1" or address, self.port)
end

--- Listens, and has `close` called if the script that is loading is unloaded. A world tells only its scripts when it
--- closes, so other servers that have outlived theirs give up their ports here.
---@param world relics.World
---@param hubOptions relics.net.HubOptions
---@param close fun()
---@param onOpen? fun(hub: relics.net.Hub, port: integer) Called when the port opens.
---@return relics.net.Listener
function endpoint.listen(world, hubOptions, close, onOpen)
  local self = setmetatable({ options = hubOptions, port = math.tointeger(hubOptions.port) }, Listener)
  local opened = false
  self.script = world:onUnload(function()
    if opened then close() end
  end)
  self.onOpen = onOpen and function(hub) onOpen(hub, self.port) end
  for other in pairs(listening) do
    if not endpoint.isOpen(other.world) then
      other.closeServer()
    elseif self.script and other.script == self.script and other.port == self.port and other.world == world then
      self.predecessor = other
    end
  end
  self.world, self.closeServer = world, close
  self:open()
  opened = true
  return self
end

return endpoint
