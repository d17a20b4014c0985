--- A small HTTP server that answers from the game loop, one request to a connection.
local endpoint = require "relics.addons.net.endpoint" --[[@as relics.net.Endpoint]]

---@class relics.net.Http
local http = {}

local MAX_CONNECTIONS, MAX_BODY, BUDGET = 64, 1024 * 1024, 0.002

local REASONS = {
  [200] = "OK",
  [400] = "Bad Request",
  [403] = "Forbidden",
  [404] = "Not Found",
  [405] = "Method Not Allowed",
  [500] = "Internal Server Error",
}

---@class relics.net.Request
---@field method "GET"|"HEAD"|"POST"|"OTHER"
---@field path string
---@field host string A header that is absent is empty.
---@field origin string
---@field authorization string
---@field arguments table<string, string[]> Of the query.
---@field body string

---@alias relics.net.Handler fun(request: relics.net.Request): integer, string, table<string, string>?

---@class relics.net.HttpServer
---@field world relics.World
---@field listener relics.net.Listener
---@field handler relics.net.Handler Gives the status, the body and further headers.
---@field closed? boolean
---@field polling? boolean
local Server = {}
Server.__index = Server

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

function Server:poll()
  if not endpoint.isOpen(self.world) then self:close() end
  local hub = not self.closed and not self.polling and self.listener:open()
  if not hub then return end
  self.polling = true
  local ok, problem = pcall(self.step, self, hub)
  self.polling = false
  if not ok then error(problem, 0) end
end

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
