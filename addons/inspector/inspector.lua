--- Serves a web page that shows and edits a running world. docs/inspector.md is the manual. This file checks and routes
--- requests, and pauses the game; reports.lua and commands.lua have the routes. No request is served unless it has the
--- secret token, names this machine as its host, and comes from no other origin.
local commands = require "relics.addons.inspector.commands" --[[@as table<string, function>]]
local endpoint = require "relics.addons.net.endpoint" --[[@as relics.net.Endpoint]]
local handles = require "relics.addons.support.handles" --[[@as relics.addons.Handles]]
local http = require "relics.addons.net.http" --[[@as relics.net.Http]]
local json = require "relics.json"
local options = require "relics.addons.net.options" --[[@as relics.net.Options]]
local reports = require "relics.addons.inspector.reports" --[[@as relics.inspector.Reports]]
local sampler = require "relics.addons.net.sampler" --[[@as relics.net.Sampler]]
local support = require "relics.addons.support" --[[@as relics.addons.Support]]

local inspector = {}

local RECENT_TICKS = 120
local OPTIONS = { host = options.text "127.0.0.1", port = options.port(7878), relics = options.text "relics" }
local POLICY = "default-src 'none'; script-src 'nonce-%s'; style-src 'nonce-%s'; connect-src 'self'; img-src data:; "
  .. "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

--- The microseconds that each system took in recent ticks.
---@class relics.inspector.History
--- A ring buffer for each system's name, with the `first` and `last` ticks that it has seen.
---@field rings table<string, table>
---@field ticks integer The number of the tick being recorded.
local History = {}
History.__index = History

--- Stores a system's time in this tick, rounded down to a tenth of a microsecond.
function History:add(name, seconds)
  local ring = self.rings[name] or { first = self.ticks }
  self.rings[name], ring.last, ring[self.ticks % RECENT_TICKS] = ring, self.ticks, seconds * 1e7 // 1 / 10
end

--- Starts a tick, and forgets the systems that had no entry in the last one.
function History:advance()
  for name, ring in pairs(self.rings) do
    if ring.last < self.ticks then self.rings[name] = nil end
  end
  self.ticks = self.ticks + 1
end

--- Returns a system's recent times.
---@param name string
---@return number[] # The oldest first.
function History:of(name)
  local ring, list = self.rings[name], json.array {}
  for tick = ring and math.max(ring.first, ring.last - RECENT_TICKS + 1) or 1, ring and ring.last or 0 do
    list[#list + 1] = ring[tick % RECENT_TICKS]
  end
  return list
end

--- The object behind an inspector's handle.
---@class relics.inspector.State
---@field world relics.World The world that is inspected.
---@field host string The `host` option, as it was given.
---@field folder string The folder in which the page saves and loads relics.
---@field token string The secret that every request must have.
---@field server relics.net.HttpServer Serves the page and its requests.
---@field history relics.inspector.History The systems' recent times.
---@field paused boolean The page has paused the game.
---@field steps integer Ticks that may still run while it is paused.
---@field hostCooperates? boolean The host program has called `holding()`, and so skips ticks itself.
---@field pausedGroups table<string, true> The groups of systems that the inspector has paused, for any other host.
local State = {}
State.__index = State

--- Compares in constant time, so that the timing does not reveal where a guess goes wrong.
---@param guess string?
---@return boolean
function State:isToken(guess)
  if not guess or #guess ~= #self.token then return false end
  local difference = 0
  for i = 1, #guess do
    difference = difference | guess:byte(i) ~ self.token:byte(i)
  end
  return difference == 0
end

--- Whether a Host header names this machine. This prevents DNS rebinding, in which an attacker's name is pointed here,
--- so only localhost, the `host` option and numeric addresses of the server are accepted.
---@param header string
---@return boolean
function State:isOwnHost(header)
  local name, address = header:lower():match "^([^:]*):?%d*$", self.server.listener.options.address
  if name == "localhost" or name == "127.0.0.1" or name == address or name == self.host:lower() then return true end
  return address == "0.0.0.0" and name ~= nil and name:find "^%d+%.%d+%.%d+%.%d+$" ~= nil
end

--- Answers with the page, its style and scripts inlined under a fresh nonce.
---@return integer, string, table<string, string>
local function page()
  local nonce = endpoint.token()
  local script = require "relics.addons.inspector.drawing" .. require "relics.addons.inspector.script"
  local pieces = { nonce = nonce, style = require "relics.addons.inspector.style", script = script }
  local html = require("relics.addons.inspector.html"):gsub("{{(%l+)}}", pieces)
  local headers = { ["Content-Type"] = "text/html; charset=utf-8", ["Referrer-Policy"] = "same-origin" }
  headers["Content-Security-Policy"] = POLICY:format(nonce, nonce)
  return 200, html, headers
end

--- Runs a route on a request's JSON body. A string result is sent as bytes, any other as JSON, and an error as status
--- 400.
---@param route function
---@param body string
---@return integer, string, table<string, string>
function State:call(route, body)
  local ok, result = pcall(function()
    local request, problem = json.decode(body ~= "" and body or "{}")
    if type(request) ~= "table" then error(problem or "the request is no JSON object", 0) end
    return route(self, request)
  end)
  self:applyPause()
  if ok and type(result) == "string" then return 200, result, { ["Content-Type"] = "application/octet-stream" } end
  if not ok then result = { error = endpoint.cause(result) } end
  return ok and 200 or 400, json.encode(result or {}, { lossy = true }), { ["Content-Type"] = "application/json" }
end

--- Checks a request's host, origin and token, and then routes it.
---@param request relics.net.Request
---@return integer, string, table<string, string>?
function State:answer(request)
  if not self:isOwnHost(request.host) then return 403, "The Host header does not name this machine.\n" end
  if request.origin ~= "" and request.origin:lower() ~= "http://" .. request.host:lower() then
    return 403, "Pages from elsewhere cannot use the inspector.\n"
  end
  if not self:isToken(request.authorization:match "^Bearer (.*)" or (request.arguments.token or {})[1]) then
    return 403, "Open the URL that the game printed, with its token.\n"
  end
  local name = request.path:match "^/api/(%l+)$"
  local route = reports.routes[name] or commands[name]
  if not route and request.path ~= "/" then return 404, "There is no such page.\n" end
  if route and request.method ~= "POST" then return 405, "Use POST.\n", { Allow = "POST" } end
  if route then return self:call(route, request.body) end
  return page()
end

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

--- Closes the server, and resumes the groups that the inspector paused.
function State:close()
  self.server:close()
  self.paused = false
  if endpoint.isOpen(self.world) then self:applyPause() end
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
function Server:close() states[self]:close() end

--- Serves the inspector's page.
---@param world relics.World
---@param given? { host: string?, port: integer?, relics: string? }
---@return relics.inspector.Server
function inspector.serve(world, given)
  support.checkWorld(world)
  local checked = options.check(given, "inspector.serve", OPTIONS)
  local self = setmetatable({ world = world, host = checked.host, folder = checked.relics, pausedGroups = {} }, State)
  self.token, self.paused, self.steps = endpoint.token(), false, 0
  self.history = setmetatable({ rings = {}, ticks = 0 }, History)
  local sample = sampler.new(world, function(name, _, _, seconds) self.history:add(name, seconds) end)
  -- This comes before the server's own poll, so that a step is counted against the tick that follows it.
  endpoint.everyTick(world, function()
    if not self.server or self.server.closed then return true end
    if not next(self.pausedGroups) then
      self.history:advance()
      sample()
      if not self.hostCooperates then self.steps = math.max(self.steps - 1, 0) end
    end
    self:applyPause()
  end)
  local function answer(request) return self:answer(request) end
  self.server = http.serve(world, checked.host, checked.port, answer, function() self:close() end)
  return handles.new(Server, self)
end

return inspector
