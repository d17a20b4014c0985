--- The events that a client sends to its server. A command is packed at once, so it has the values of that moment.
---
--- An edit that waits for the rate goes with its latest value, which could overtake a command. So a command first has
--- all earlier edits packed into the outbox, and then follows them there.
local fields = require "relics.addons.net.fields" --[[@as relics.net.Fields]]
local native = require "relics.addons.websocket.native" --[[@as relics.websocket.Native]]
local packer = require "relics.addons.websocket.packer" --[[@as relics.websocket.Packer]]
local protocol = require "relics.addons.websocket.protocol" --[[@as relics.websocket.Protocol]]
local support = require "relics.addons.support" --[[@as relics.addons.Support]]
local values = require "relics.addons.websocket.values" --[[@as relics.websocket.Values]]

---@class relics.websocket.Commands
---@field client relics.websocket.ClientImpl The client that sends them.
---@field waiting { name: string, bytes: string }[] Those that have yet to reach the outbox, oldest first.
---@field bytes integer Their total size.
---@field flushing boolean `flush` is running, and so is not entered again from a hook.
local Commands = {}
Commands.__index = Commands

--- Makes an empty list of commands.
---@param client relics.websocket.ClientImpl
---@return relics.websocket.Commands
function Commands.new(client)
  return setmetatable({ client = client, waiting = {}, bytes = 0, flushing = false }, Commands)
end

--- Returns the message of a command, which has its fields as a write has its changes. Raises if any cannot travel.
---@param E relics.Event
---@param event relics.Value
---@return string
function Commands:pack(E, event)
  local mirror, layout, changes = self.client.mirror, values.layout(E), {}
  local function refer(value)
    local id = mirror and mirror.ids[value]
    return fields.liveId(value, self.client.world) and type(id) == "number" and id
  end
  local copy = fields.copy(event, layout)
  local problem = values.convert(E, layout, copy, "encode", true)
  if problem then support.raise("bad_value", problem) end
  for _, field in ipairs(layout) do
    local item = copy[field.name]
    changes[field.name] = { field.kind == "entity" and item and refer(item) or item }
  end
  local body, lost = packer.pack(changes, refer, true, true)
  if lost then support.raise("bad_value", ("the command %s holds %s, which cannot be sent"):format(E:name(), lost)) end
  return protocol.COMMAND_HEADER:pack(protocol.COMMAND, E:name()) .. body
end

--- The code and the cause of an error, if the server that has welcomed the client would not take a command.
---@param command { name: string, bytes: string }
---@return string? code
---@return string? cause
function Commands:refusal(command)
  local client = self.client
  if not client.allowedCommands[command.name] then return "bad_argument", protocol.notAllowed(command.name) end
  if #command.bytes <= client.maxMessage then return nil end
  return "limit", ("the command %s is over the server's limit of %d bytes"):format(command.name, client.maxMessage)
end

--- Sends a command, or keeps it until the client is ready. If it raises, nothing is sent.
---@param E relics.Event
---@param event relics.Value
function Commands:send(E, event)
  local client = self.client
  support.checkWorld(client.world)
  local command = { name = E:name(), bytes = self:pack(E, event) }
  if client.closed or client.state == "disconnected" then support.raise("closed", "the client is disconnected") end
  if client.writer then
    local code, cause = self:refusal(command)
    if code and cause then support.raise(code, cause) end
  end
  if self.bytes + client.outbox.bytes + #command.bytes > client.limits.queue then
    support.raise("limit", ("over %d bytes would be waiting to be sent"):format(client.limits.queue))
  end
  table.insert(self.waiting, command)
  self.bytes = self.bytes + #command.bytes
  self:flush()
end

---@param self relics.websocket.Commands
local function postWaiting(self)
  local client = self.client
  client.writer:collectEdits()
  client.writer:sendEdits(true)
  -- A hook may add a command meanwhile, or close the client.
  for _, command in ipairs(self.waiting) do
    if not client.writer then return end
    local code, cause = self:refusal(command)
    if code then
      client.report(("relics[%s]: %s"):format(code, cause))
    else
      client.outbox:post(command.bytes)
    end
  end
  self.waiting, self.bytes = {}, 0
end

--- Moves the commands that wait to the outbox, unless the client's edits cannot be collected now. An error may have
--- left some of them out, so it ends the connection.
function Commands:flush()
  local client = self.client
  local isBusy = self.flushing or client.applying or client.failure or not client.writer or client.state ~= "ready"
  if isBusy or not self.waiting[1] or client.generation ~= native.generation() then return end
  self.flushing = true
  local ok, problem = pcall(postWaiting, self)
  self.flushing = false
  if not ok and not client.closed then client.failure = problem end
end

--- Gives up the commands that have not been sent, because their connection has ended, and reports them.
function Commands:abandon()
  local client = self.client
  local count = #self.waiting + client.outbox:countCommands()
  self.waiting, self.bytes = {}, 0
  client.outbox:reset()
  if count > 0 then
    client.report(("relics[io]: the connection ended before %d of its commands were sent"):format(count))
  end
end

return Commands
