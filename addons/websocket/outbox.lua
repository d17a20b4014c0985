--- Keeps what a client sends within the server's rate, using a token bucket. Binary messages that the
--- allowance does not cover yet wait here, in order.
local protocol = require "relics.addons.websocket.protocol" --[[@as relics.websocket.Protocol]]

--- The fraction of the server's rate limit that writes and commands may use.
local RATE_SHARE = 0.9

---@class relics.websocket.Outbox
---@field client relics.websocket.ClientImpl The client that owns the outbox.
---@field allowance number How many messages it may still send, as `protocol.cost` counts them.
---@field refilledAt number When `allowance` was last refilled.
---@field queue table<integer, string> The messages that wait.
---@field first integer The index of the head of `queue`.
---@field last integer The index of its tail.
---@field bytes integer The total size of those messages.
local Outbox = {}
Outbox.__index = Outbox

--- Makes an empty outbox, with a full allowance.
---@param client relics.websocket.ClientImpl
---@return relics.websocket.Outbox
function Outbox.new(client)
  local self = setmetatable({ client = client, refilledAt = client.now() }, Outbox)
  self:reset()
  return self
end

--- Drops what waits and fills the allowance, for a new connection.
function Outbox:reset()
  self.queue, self.first, self.last, self.bytes, self.allowance = {}, 1, 0, 0, math.huge
end

--- Takes a message's cost from the allowance.
---@param bytes string
function Outbox:charge(bytes) self.allowance = self.allowance - protocol.cost(bytes) end

--- Refills the allowance, and sends the messages that it covers. If any is left after that, none waits.
function Outbox:drain()
  local now, rate = self.client.now(), self.client.rate * RATE_SHARE
  self.allowance, self.refilledAt = math.min(rate, self.allowance + (now - self.refilledAt) * rate), now
  while self.first <= self.last and self.allowance > 0 do
    local bytes = self.queue[self.first]
    self.queue[self.first], self.first, self.bytes = nil, self.first + 1, self.bytes - #bytes
    self:charge(bytes)
    self.client:send(bytes, true)
  end
end

--- Sends a binary message after those that wait.
---@param bytes string
function Outbox:post(bytes)
  self.queue[self.last + 1] = bytes
  self.last, self.bytes = self.last + 1, self.bytes + #bytes
  self:drain()
end

--- How many commands wait.
---@return integer
function Outbox:countCommands()
  local count = 0
  for index = self.first, self.last do
    if self.queue[index]:sub(1, 1) == protocol.COMMAND then count = count + 1 end
  end
  return count
end

return Outbox
