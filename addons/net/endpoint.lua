--- What the network addons' servers and clients share: polling after each tick, opening ports and handing them over on
--- a reload, and reporting errors.
local platform = require "relics.platform"
local support = require "relics.addons.support" --[[@as relics.addons.Support]]

---@class relics.net.Endpoint
local endpoint = {}

--- A reporter writes at most this many distinct messages to the standard error.
local REMEMBERED_PROBLEMS = 100

--- Returns the C module for sockets. Raises if this build has none.
---@return relics.net.Sockets
function endpoint.sockets()
  local found, sockets = pcall(require, "relics.addons.net.sockets")
  if not found and endpoint.isOutOfMemory(sockets) then error(sockets, 0) end
  if not found then support.raise("io", "this build of relics has no network: it was made without libwebsockets") end
  return sockets
end

--- Whether a world is still open. A check that fails for lack of memory counts as open.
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
  -- Only the world's list of post-tick callbacks refers to `run`, and so to `task`. If there was no memory to register
  -- `run` again, `task` becomes garbage, and this finalizer registers it.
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

--- Makes a function that passes each problem to `onError`. Without `onError`, or if that raises, each distinct message
--- is written once to the standard error, after `name`.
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

--- Whether an error says that memory ran out, in the library's wording or in either of Lua's.
---@param problem any
---@return boolean
function endpoint.isOutOfMemory(problem)
  return type(problem) == "string"
    and (problem:find "not enough memory" or problem:find "stack overflow" or problem:find "relics%[no_memory%]")
      ~= nil
end

--- The first line of an error without its code and its position in a script, which a peer should not see.
---@param problem any
---@return string
function endpoint.cause(problem)
  local first = tostring(problem):match "[^\n]*"
  return first:match "relics%[[%l_]+%]: (.*)" or first:match "^.-:%d+: (.*)" or first
end

--- Returns the numeric address of a host, or raises. A name with addresses of both kinds gives the IPv4 one, and an
--- IPv6 address may be in brackets. It blocks while a name other than localhost is looked up.
---@param host string
---@return string
function endpoint.resolve(host)
  if host:lower() == "localhost" then return "127.0.0.1" end
  local address, problem = endpoint.sockets().resolve(host:match "^%[(.*:.*)%]$" or host)
  if not address then support.raise("io", ("cannot find an address for '%s': %s"):format(host, problem)) end
  return address --[[@as string]]
end

--- Whether a numeric address is an IPv6 one.
---@param address string
---@return boolean
function endpoint.isIpv6(address) return address:find ":" ~= nil end

--- The addresses that stand for every interface, and the address at which this machine reaches each.
local LOOPBACK = { ["0.0.0.0"] = "127.0.0.1", ["::"] = "::1" }

---@param address string
---@return string
local function bracketed(address) return endpoint.isIpv6(address) and "[" .. address .. "]" or address end

--- The host in the URL of a server that listens on a numeric address.
---@param address string
---@return string
function endpoint.urlHost(address) return bracketed(LOOPBACK[address] or address) end

--- Returns 128 random bits, in hexadecimal.
endpoint.token = platform.token

--- Opens a hub, or raises "cannot `action`" with the reason.
---@param hubOptions relics.net.HubOptions
---@param action string
---@return relics.net.Hub
function endpoint.open(hubOptions, action)
  for _, name in ipairs { "certificate", "key", "authority" } do
    if hubOptions[name] then
      local _, problem = platform.readStream(hubOptions[name], 0)
      if problem then support.raise("io", ("cannot read the TLS %s %s: %s"):format(name, hubOptions[name], problem)) end
    end
  end
  local hub, problem = endpoint.sockets().open(hubOptions)
  if not hub then support.raise("io", ("cannot %s: %s"):format(action, problem)) end
  return hub --[[@as relics.net.Hub]]
end

--- A server's listening port. A reloaded script asks for its port again while its old server still has it, so the new
--- listener puts off opening until the reload has closed one of the two servers.
---@class relics.net.Listener
---@field port integer The port that was asked for, or once it is open the actual one.
---@field options relics.net.HubOptions What the hub is opened with.
---@field world relics.World The world that its server serves.
---@field closeServer fun() Closes the server that owns the listener.
---@field script? string The path of the script that made it.
---@field hub? relics.net.Hub The hub, while the port is open.
---@field predecessor? relics.net.Listener The listener of the same script that had the port before a reload.
---@field onOpen? fun(hub: relics.net.Hub) Called when the port opens.
local Listener = {}
Listener.__index = Listener

--- The listeners whose ports are open.
---@type table<relics.net.Listener, true>
local listening = setmetatable({}, { __mode = "k" })

--- Returns the hub, opening the port if need be. Returns nil while the predecessor still has the port.
---@return relics.net.Hub?
function Listener:open()
  if not self.hub and not (self.predecessor and self.predecessor.hub) then
    self.hub = endpoint.open(self.options, ("listen on %s:%d"):format(bracketed(self.options.address), self.port))
    self.port, self.predecessor, listening[self] = self.hub:port(), nil, true
    if self.onOpen then self.onOpen(self.hub) end
  end
  return self.hub
end

--- Frees the port and drops its connections.
function Listener:close()
  if self.hub then self.hub:close() end
  self.hub, listening[self] = nil, nil
end

--- The host and port as a URL has them.
---@return string
function Listener:authority() return ("%s:%d"):format(endpoint.urlHost(self.options.address), self.port) end

--- Makes a listener, and arranges for `close` to be called when the script that is loading is unloaded. A closing world
--- notifies only its scripts, so this also closes any other server whose world has been closed, to free its port.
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
