--- A small HTTP server for the metrics and the inspector. It answers from the game loop, one request to a connection.
local endpoint = require "relics.addons.net.endpoint" --[[@as relics.net.Endpoint]]
local slices = require "relics.addons.net.slices" --[[@as relics.net.Slices]]

---@class relics.net.Http
local http = {}

local MAX_CONNECTIONS, MAX_BODY = 64, 1024 * 1024

--- The seconds that a poll gives to each of reading and writing, and to answering.
local TRANSFER_BUDGET, ANSWER_BUDGET = 0.0003, 0.0012

local REASONS = {
  [200] = "OK",
  [400] = "Bad Request",
  [403] = "Forbidden",
  [404] = "Not Found",
  [405] = "Method Not Allowed",
  [500] = "Internal Server Error",
  [503] = "Service Unavailable",
}

--- A parsed HTTP request. A header that is absent is an empty string.
---@class relics.net.Request
---@field method "GET"|"HEAD"|"POST"|"OTHER" Any other method is "OTHER".
---@field path string The URL's path, without the query.
---@field host string The Host header.
---@field origin string The Origin header.
---@field authorization string The Authorization header.
---@field arguments table<string, string[]> The values of each name in the query.
---@field body string The body of a POST; otherwise empty.

--- Answers a request with a status, a body and any further headers. A long body is best given as a list of pieces. In
--- place of the status it can return a function, which then gives the answer as a job of `slices`.
---@alias relics.net.Handler fun(request: relics.net.Request): integer|function, any, table<string, string>?

---@class relics.net.HttpServer
---@field world relics.World The world whose ticks poll the server.
---@field listener relics.net.Listener The server's port.
---@field handler relics.net.Handler Answers each request.
---@field jobs { peer: integer, thread: thread }[] The answers that are being worked on, the next to run first.
---@field closed? boolean The server has been closed.
---@field polling? boolean A poll is running, so a nested one does nothing.
local Server = {}
Server.__index = Server

--- Splits a request event as `begin_request` in peers.c lays it out.
---@param bytes string
---@param headSize integer
---@return relics.net.Request
local function parse(bytes, headSize)
  local method, path, host, origin, authorization, at = ("zzzzz"):unpack(bytes)
  local arguments = {}
  for name, value in bytes:sub(at, headSize):gmatch "([^=%z]*)=?(%Z*)%z" do
    arguments[name] = arguments[name] or {}
    table.insert(arguments[name], value)
  end
  local body = bytes:sub(headSize + 1)
  return {
    method = method,
    path = path,
    host = host,
    origin = origin,
    authorization = authorization,
    arguments = arguments,
    body = body,
  }
end

--- Queues an HTTP response, and ends the connection. Its arguments after the request are what `pcall` returns for a
--- handler, so one that raises gives status 500.
---@param hub relics.net.Hub
---@param peer integer
---@param request relics.net.Request
local function respond(hub, peer, request, ok, status, body, headers)
  if not ok then
    status, body, headers = 500, endpoint.cause(status) .. "\n", nil
  end
  local pieces, length = type(body) == "table" and body or { body }, 0
  for _, piece in ipairs(pieces) do
    length = length + #piece
  end
  headers = headers or {}
  headers["Content-Type"] = headers["Content-Type"] or "text/plain; charset=utf-8"
  local lines = {
    ("HTTP/1.1 %d %s"):format(status, REASONS[status]),
    "Content-Length: " .. length,
    "Connection: close",
    "Cache-Control: no-store",
    "X-Content-Type-Options: nosniff",
  }
  for name, value in pairs(headers) do
    lines[#lines + 1] = name .. ": " .. value
  end
  hub:send(peer, table.concat(lines, "\r\n") .. "\r\n\r\n")
  for _, piece in ipairs(request.method == "HEAD" and {} or pieces) do
    if piece ~= "" then hub:send(peer, piece) end
    slices.pause()
  end
  hub:finish(peer)
end

--- Answers a request, or queues the job that will.
---@param hub relics.net.Hub
---@param peer integer
---@param request relics.net.Request
function Server:take(hub, peer, request)
  local ok, status, body, headers = pcall(self.handler, request)
  if not ok or type(status) ~= "function" then return respond(hub, peer, request, ok, status, body, headers) end
  -- With more jobs than connections, some are for peers that have left.
  if #self.jobs >= MAX_CONNECTIONS then return respond(hub, peer, request, true, 503, "The server is busy.\n") end
  local thread = coroutine.create(function() respond(hub, peer, request, pcall(status)) end)
  table.insert(self.jobs, { peer = peer, thread = thread })
end

--- Gives the first job a turn, and moves it to the back unless it has ended.
---@param hub relics.net.Hub
function Server:work(hub)
  local job = table.remove(self.jobs, 1)
  if not slices.resume(job.thread) then hub:kill(job.peer, "there is no memory for the answer") end
  if coroutine.status(job.thread) == "suspended" then table.insert(self.jobs, job) end
end

--- Does the work of one poll. Requests and jobs that there is no time for wait for the next.
---@param hub relics.net.Hub
function Server:step(hub)
  hub:service(TRANSFER_BUDGET)
  local now = endpoint.sockets().now
  local deadline, worked = now() + ANSWER_BUDGET, false
  for _, peer, bytes, headSize in hub.next, hub do
    self:take(hub, peer, parse(bytes, headSize))
    worked = true
    if now() > deadline then break end
  end
  while self.jobs[1] and not self.closed do
    self:work(hub)
    worked = true
    if now() > deadline then break end
  end
  if worked then hub:service(TRANSFER_BUDGET) end
end

--- Answers the requests that are waiting, or closes the server if its world has been closed.
function Server:poll()
  if not endpoint.isOpen(self.world) then self:close() end
  local hub = not self.closed and not self.polling and self.listener:open()
  if not hub then return end
  self.polling = true
  local ok, problem = pcall(self.step, self, hub)
  self.polling = false
  if not ok then error(problem, 0) end
end

--- Frees the port and drops the connections.
function Server:close()
  self.closed = true
  self.listener:close()
end

--- Starts a server, which polls itself after each tick.
---@param world relics.World
---@param host string
---@param port integer
---@param handler relics.net.Handler
---@param close? fun() Closes the server's owner, if it has one, when its script is unloaded.
---@return relics.net.HttpServer
function http.serve(world, host, port, handler, close)
  local self = setmetatable({ world = world, handler = handler, jobs = {} }, Server)
  local address = endpoint.resolve(host)
  local hubOptions = { address = address, port = port, http = true, maxMessage = MAX_BODY, maxPeers = MAX_CONNECTIONS }
  self.listener = endpoint.listen(world, hubOptions, close or function() self:close() end)
  endpoint.pollEachTick(self)
  return self
end

return http
