--- Serves a web page that shows and edits a running world. docs/inspector.md is the manual. This file opens and closes
--- the server, and pauses the game. requests.lua checks and routes requests, to reports.lua and commands.lua.
local Systems = require "relics.addons.inspector.systems" --[[@as relics.inspector.Systems]]
local endpoint = require "relics.addons.net.endpoint" --[[@as relics.net.Endpoint]]
local handles = require "relics.addons.support.handles" --[[@as relics.addons.Handles]]
local http = require "relics.addons.net.http" --[[@as relics.net.Http]]
local native = require "relics.native"
local options = require "relics.addons.net.options" --[[@as relics.net.Options]]
local platform = require "relics.platform"
local requests = require "relics.addons.inspector.requests" --[[@as relics.inspector.Requests]]
local support = require "relics.addons.support" --[[@as relics.addons.Support]]

local inspector = {}

--- A page that is open asks for the status at least this often, in seconds.
local PAGE_PERIOD = 5

local OPTIONS = {
  host = options.text "127.0.0.1",
  port = options.port(7878),
  relics = options.text "relics",
  token = {
    expected = "16 to 128 letters, digits, hyphens or underscores",
    accepts = function(value)
      return type(value) == "string" and #value >= 16 and #value <= 128 and not value:find "[^0-9A-Za-z_-]"
    end,
  },
}

--- An inspector. When a reloaded script asks for the same one again, both of its versions hold it for a moment. So it
--- stays open, with its address, its token and its pause.
---@class relics.inspector.State
---@field world relics.World The world that is inspected.
---@field host string The `host` option, as it was given.
---@field folder string The folder in which the page saves and loads relics.
---@field token string The secret that every request must have.
---@field session string Tells this world from that of another run with the same token.
---@field server relics.net.HttpServer Serves the page and its requests.
---@field holders table<table, true> The handles that have not been closed.
---@field systems relics.inspector.Systems The systems' recent times.
---@field paused boolean The page has paused the game.
---@field steps integer Ticks that may still run while it is paused.
---@field hostCooperates? boolean The host program has called `holding()`, and so skips ticks itself.
---@field pausedGroups table<string, true> The groups of systems that the inspector has paused, for any other host.
---@field crash? string The error that ended the last tick.
---@field unawareAt? number When a page that knew of no crash last asked for the status.
local State = {}
State.__index = State

--- For each world, the last inspector that each script asked for with the same options.
---@type table<relics.World, table<string, relics.inspector.State>>
local ofScripts = setmetatable({}, { __mode = "k" })

--- The inspectors of each world.
---@type table<relics.World, table<relics.inspector.State, true>>
local ofWorlds = setmetatable({}, { __mode = "k" })

--- Pauses or resumes groups of systems to match `paused` and `steps`, for a host that ticks regardless. Groups that the
--- game paused itself are left alone.
function State:applyPause()
  local world = self.world
  if self.paused and self.steps == 0 and not self.hostCooperates then
    for _, system in ipairs(world:systems()) do
      local group = system:group()
      if not world:paused(group) then
        self.pausedGroups[group] = true
        world:pause(group)
      end
    end
  elseif next(self.pausedGroups) then
    for group in pairs(self.pausedGroups) do
      world:resume(group)
    end
    self.pausedGroups = {}
  end
end

--- Notes the tick that has just ended. Returns true once the inspector is closed.
---@param crash? string The error that ended it.
---@return boolean?
function State:afterTick(crash)
  if not self.server or self.server.closed then return true end
  self.crash = crash
  if not next(self.pausedGroups) then
    self.systems:record()
    if not self.hostCooperates then self.steps = math.max(self.steps - 1, 0) end
  end
  self:applyPause()
end

--- Has the inspector go on answering after ticks that fail, which run no `afterTick` functions.
function State:followFailedTicks()
  local world = self.world
  local inspectors = ofWorlds[world] or setmetatable({}, { __mode = "k" })
  native.onFailedTick(world, function(crash)
    for state in pairs(inspectors) do
      if not state:afterTick(crash) then state.server:poll() end
    end
  end)
  ofWorlds[world], inspectors[self] = inspectors, true
end

--- Answers until an open page has heard of a crash, so that it can say why the game has ended.
function State:tellOfCrash()
  local server, deadline = self.server, (self.unawareAt or -math.huge) + PAGE_PERIOD
  while self.crash and self.unawareAt and platform.seconds() < deadline and not (server.closed or server.polling) do
    server:poll()
  end
end

--- Closes a handle. With the last, or with the world, it closes the server and resumes the groups that it paused.
---@param handle table
function State:release(handle)
  self.holders[handle] = nil
  local worldIsOpen = endpoint.isOpen(self.world)
  if worldIsOpen and next(self.holders) then return end
  if worldIsOpen then self:tellOfCrash() end
  self.server:close()
  self.paused = false
  if worldIsOpen then self:applyPause() end
end

---@class relics.inspector.Server
local Server = {}
local states = handles.class(Server, "inspector server", function(self) return "on port " .. self:port() end)

--- Answers the page. It is called after each tick, so only a loop that stops ticking needs it.
function Server:poll() states[self].server:poll() end

--- The port that the inspector listens on.
---@return integer
function Server:port() return states[self].server.listener.port end

--- The address of the page, with its secret token.
---@return string
function Server:url()
  local state = states[self]
  return ("http://%s/?token=%s"):format(state.server.listener:authority(), state.token)
end

--- Whether the host is to skip its next tick. While the page has paused the game, it is false once for each step.
---@return boolean
function Server:holding()
  local state = states[self]
  state.hostCooperates = true
  state:applyPause()
  if not state.paused or state.steps == 0 then return state.paused end
  state.steps = state.steps - 1
  return false
end

--- Frees the port, and lets a paused game go on.
function Server:close() states[self]:release(self) end

--- Starts an inspector, and returns its first handle.
---@param world relics.World
---@param checked table The options.
---@param closed? relics.inspector.State One that the same script has closed, whose token is used again.
---@return relics.inspector.Server
local function open(world, checked, closed)
  local self = setmetatable({ world = world, host = checked.host, folder = checked.relics, pausedGroups = {} }, State)
  self.token = checked.token or closed and closed.token or endpoint.token()
  self.session, self.paused, self.steps = closed and closed.session or endpoint.token(), false, 0
  self.systems = Systems.new(world)
  local handle = handles.new(Server, self)
  self.holders = { [handle] = true }
  -- This comes before the server's own poll, so that a step is counted against the tick that follows it.
  endpoint.everyTick(world, function() return self:afterTick() end)
  self:followFailedTicks()
  local function answer(request) return requests.answer(self, request) end
  self.server = http.serve(world, checked.host, checked.port, answer, function() self:release(handle) end)
  return handle
end

--- Serves the inspector's page.
---@param world relics.World
---@param given? { host: string?, port: integer?, relics: string?, token: string? }
---@return relics.inspector.Server
function inspector.serve(world, given)
  support.checkWorld(world)
  local checked, shared = options.check(given, "inspector.serve", OPTIONS), nil
  local script = world:onUnload(function()
    if shared then shared:close() end
  end)
  if not script then return open(world, checked) end
  local key = table.concat({ script, checked.host, checked.port, checked.relics, checked.token }, "\0")
  ofScripts[world] = ofScripts[world] or {}
  local last = ofScripts[world][key]
  if last and not last.server.closed then
    shared = handles.new(Server, last)
    last.holders[shared] = true
    return shared
  end
  local handle = open(world, checked, last)
  ofScripts[world][key] = states[handle]
  return handle
end

return inspector
