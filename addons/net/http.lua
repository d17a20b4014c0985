--- A small HTTP server for the metrics and the inspector. It answers from the game loop, one request to a connection.
local endpoint = require "relics.addons.net.endpoint" --[[@as relics.net.Endpoint]]

---@class relics.net.Http
local http = {}

--- BUDGET is the seconds that a poll gives to each of reading, answering and writing.
local MAX_CONNECTIONS, MAX_BODY, BUDGET = 64, 1024 * 1024, 0.002

local REASONS = {
  [200] = "OK",
  [400] = "Bad Request",
  [403] = "Forbidden",
  [404] = "Not Found",
  [405] = "Method Not Allowed",
  [500] = "Internal Server Error",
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

--- Answers a request with a status, a body and any further headers.
---@alias relics.net.Handler fun(request: relics.net.Request): integer, string, table<string, string>?

---@class relics.net.HttpServer
---@field world relics.World The world whose ticks poll the server.
---@field listener relics.net.Listener The server's port.
---@field handler relics.net.Handler Answers each request.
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

--- Returns the whole HTTP response. A handler that raises gives status 500.
---@param request relics.net.Request
---@return string
function Server:answer(request)
  local ok, status, body, headers = pcall(self.handler, request)
  if not ok then
    status, body, headers = 500, endpoint.cause(status) .. "\n", nil
  end
  headers = headers or {}
  headers["Content-Type"] = headers["Content-Type"] or "text/plain; charset=utf-8"
  local lines = {
    ("HTTP/1.1 %d %s"):format(status, REASONS[status]),
    "Content-Length: " .. #body,
    "Connection: close",
    "Cache-Control: no-store",
    "X-Content-Type-Options: nosniff",
  }
  for name, value in pairs(headers) do
    lines[#lines + 1] = name .. ": " .. value
  end
  return table.concat(lines, "\r\n") .. "\r\n\r\n" .. (request.method == "HEAD" and "" or body)
end

--- Does the work of one poll. Requests that there is no time for wait for the next.
---@param hub relics.net.Hub
function Server:step(hub)
  hub:service(BUDGET)
  local now = endpoint.sockets().now
  local deadline, answered = now() + BUDGET, false
  for _, peer, bytes, headSize in hub.next, hub do
    hub:send(peer, self:answer(parse(bytes, headSize)))
    hub:finish(peer)
    answered = true
    if now() > deadline then break end
  end
  if answered then hub:service(BUDGET) end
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
  local self = setmetatable({ world = world, handler = handler }, Server)
  local address = endpoint.resolve(host)
  local hubOptions = { address = address, port = port, http = true, maxMessage = MAX_BODY, maxPeers = MAX_CONNECTIONS }
  self.listener = endpoint.listen(world, hubOptions, close or function() self:close() end)
  endpoint.pollEachTick(self)
  return self
end

return http
