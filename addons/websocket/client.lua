--- The client's side of the connection: the handshake, heartbeats, reconnection with exponential back-off, and decoding
--- what the server sends. mirror.lua applies the server's changes, writer.lua sends the client's edits, and
--- commands.lua its events. An error that may have left the copy incomplete ends the connection, and the next one
--- starts with a snapshot.
local Commands = require "relics.addons.websocket.commands" --[[@as relics.websocket.Commands]]
local Mirror = require "relics.addons.websocket.mirror" --[[@as relics.websocket.Mirror]]
local Outbox = require "relics.addons.websocket.outbox" --[[@as relics.websocket.Outbox]]
local Writer = require "relics.addons.websocket.writer" --[[@as relics.websocket.Writer]]
local endpoint = require "relics.addons.net.endpoint" --[[@as relics.net.Endpoint]]
local json = require "relics.json"
local native = require "relics.addons.websocket.native" --[[@as relics.websocket.Native]]
local protocol = require "relics.addons.websocket.protocol" --[[@as relics.websocket.Protocol]]
local support = require "relics.addons.support" --[[@as relics.addons.Support]]

local CLOSE = protocol.CLOSE

--- What a server that does not state its limits is taken to allow.
local DEFAULT_RATE, DEFAULT_MESSAGE = 1000, 1024 * 1024

--- The most bytes that are reported of the server's reason for refusing a command.
local MAX_REASON = 500

--- How many entities of a sync_full are applied, or obsolete copies removed, between checks of the deadline.
local STRIDE = 64

--- The fewest and the most batch records that the client asks for in a part of a snapshot.
local SMALLEST_PART, LARGEST_PART = 16, 1 << 20

---@alias relics.websocket.State "connecting"|"connected"|"syncing"|"ready"|"reconnecting"|"disconnected"

--- The object behind a client's handle.
---@class relics.websocket.ClientImpl
---@field world relics.World The local world, which holds the copies.
---@field options table The checked options of `websocket.connect`.
---@field limits table The same table as `options.limits`.
---@field target { address: string, port: integer, host: string, path: string } The server's URL, parsed and resolved.
---@field hub relics.net.Hub Makes the connections.
---@field mirror relics.websocket.Mirror The copies. It is nil until the first dial.
---@field writer relics.websocket.Writer Sends the edits. It is nil except from a welcome to the end of its connection.
---@field granted relics.Component[] The components that the server lets the client write.
---@field commands relics.websocket.Commands Sends the events of `client:send`.
---@field allowedCommands table<any, true> The names of the events that the server takes, once it has sent its welcome.
---@field outbox relics.websocket.Outbox Paces the writes and the commands.
---@field state relics.websocket.State What `client:state()` returns.
---@field problem? string Why the last connection ended.
---@field serverReason? string The server's last error or goodbye, which becomes `problem` if the connection ends.
---@field socket? integer The hub's id for the connection, if there is one.
---@field dialAt number When to dial next.
---@field failedAttempts integer How many connections have ended since the client was last ready.
---@field sentAt number When it last dialled or sent anything.
---@field pingedAt? number When it dialled or sent a heartbeat, while it waits for the answer.
---@field sequence integer The sequence number of the last JSON message or write that it sent.
---@field batches? boolean The server has agreed to send binary batches.
---@field exact? boolean It has also agreed to the extension `protocol.EXACT`.
---@field withCommands? boolean It has also agreed to `protocol.COMMANDS`.
---@field withClasses? boolean It has also agreed to `protocol.CLASSES`.
---@field rate number The server's limit on messages a second.
---@field maxMessage number The server's limit on the bytes in a message.
---@field generation? integer What `native.generation()` was when it last asked for a snapshot.
---@field askedAt? number When it asked a server of protocol 1.0 for a snapshot, until that arrives.
---@field pieces string[] The pieces so far of the batch that is arriving.
---@field pieceBytes integer Their total size.
---@field partSize integer How many batch records it last asked for in a part of a snapshot.
---@field deadline number When this poll stops working on a snapshot.
---@field budgetSpent? boolean This poll has too little time left for another part, so it stops reading.
---@field report fun(problem: any) Passes a problem to `onError` or the standard error. Lack of memory sets `failure`.
---@field now fun(): number Returns monotonic seconds, in which all times here are kept.
---@field wantsSync? boolean A snapshot is to be asked for later in this poll, or in the next.
---@field failure any An error that may have left the copy incomplete, until the connection is dropped; or false.
---@field applying boolean The server's values are being stored, so edits cannot be told from them.
---@field polling? boolean A poll is running.
---@field closed? boolean The client has been closed, or will be when this poll ends.
local Client = {}
Client.__index = Client

--- Calls a hook, if the options have it, and reports its error.
---@param name string
function Client:callHook(name, ...)
  if not self.options[name] then return end
  local ok, problem = pcall(self.options[name], ...)
  if not ok then self.report(("%s failed: %s"):format(name, problem)) end
end

--- Changes the state, and calls `onState` if it differs.
---@param state relics.websocket.State
function Client:setState(state)
  if state == self.state then return end
  self.state = state
  self:callHook("onState", state, self.problem)
end

--- Queues a message, and kills the connection if the queue is then over the limit.
---@param bytes string
---@param binary? boolean
function Client:send(bytes, binary)
  local socket = self.socket
  self.sentAt = self.now()
  if socket and self.hub:send(socket, bytes, binary) > self.limits.queue then
    self.hub:kill(socket, "the server does not read")
  end
end

--- Sends a JSON message whose type is `name`.
---@param name string
---@param payload table|string
---@param extensions? table
function Client:sendMessage(name, payload, extensions)
  self.sequence = self.sequence + 1
  self:send(protocol.encode(name, self.sequence, payload, extensions))
end

--- Discards everything that belongs to one connection. The copies stay.
function Client:resetConnection()
  if self.writer then self.writer:close() end
  if self.mirror then self.mirror:reset() end
  self.socket, self.writer, self.pingedAt, self.askedAt, self.pieces, self.pieceBytes = nil, nil, nil, nil, {}, 0
end

--- Ends the connection and schedules the next. Each wait is twice the last, less a random share of up to a quarter, so
--- that clients do not all return at once.
---@param problem string
---@param final? boolean Do not reconnect, because the server would refuse again.
function Client:dropConnection(problem, final)
  if self.socket then self.hub:kill(self.socket, problem) end
  self:resetConnection()
  self.commands:abandon()
  self.failure = false
  local reconnect = self.options.reconnect
  self.problem, self.serverReason, self.failedAttempts = self.serverReason or problem, nil, self.failedAttempts + 1
  if final or self.failedAttempts > reconnect.attempts then return self:setState "disconnected" end
  local jitter = tonumber(endpoint.token():sub(1, 2), 16) / 256
  self.dialAt = self.now()
    + math.min(reconnect.delay * 2 ^ (self.failedAttempts - 1), reconnect.maxDelay) * (1 - jitter / 4)
  self:setState "reconnecting"
end

--- Asks for a snapshot. Edits that have not been sent are lost to it.
function Client:sync()
  self.wantsSync = false
  if not self.socket or self.state == "syncing" and self.generation == native.generation() then return end
  if self.writer then self.writer:close() end
  self.generation, self.writer = native.generation(), Writer.new(self, self.granted)
  self.mirror:reset()
  self:sendMessage("sync_request", { since_epoch = 0 })
  self.askedAt = not self.batches and self.now() or nil
  self:setState "syncing"
end

--- Asks for a snapshot if the local world has been restored or cleared, even while another is under way. It also asks
--- if a local type has been declared, since the server's schema must then be matched again.
function Client:syncIfOutdated()
  if self.mirror:checkReplaced() then self.generation = nil end
  if self.writer and self.generation ~= native.generation() then self:sync() end
end

--- Starts the handshake on a connection that has just opened.
function Client:hello()
  local options, names = self.options, json.array {}
  for i, C in ipairs(options.writable) do
    names[i] = C:name()
  end
  local payload = { client_id = options.clientId, protocol_version = protocol.VERSION, requested_whitelist = names }
  self.sequence, self.partSize = 0, protocol.FIRST_PART
  local extensions = { protocol.BATCHES, protocol.EXACT, protocol.COMMANDS, protocol.CLASSES }
  self:sendMessage("hello", payload, { extensions = extensions, token = options.token })
end

--- Calls `change(mirror, ...)` inside `world:defer`, so that observers run after it, and returns its result. The
--- client's own edits are collected first, so that the change does not overwrite them.
---@param change function
---@return any
function Client:apply(change, ...)
  local writer, arguments, result = self.writer, table.pack(...), nil
  writer:collectEdits()
  local ok, problem = pcall(self.world.defer, self.world, function()
    self.applying = true
    result = change(self.mirror, table.unpack(arguments, 1, arguments.n))
    writer:acceptServerValues()
    self.applying = false
  end)
  self.applying = false
  if not ok then self.report(problem) end
  if self.failure then error(self.failure, 0) end
  return result
end

--- Once a snapshot has all arrived, applies its backlog and removes obsolete copies, until the poll's deadline.
function Client:finishSnapshot()
  local mirror = self.mirror
  while mirror.backlog or mirror.obsolete do
    local step = mirror.backlog and Mirror.continueBacklog or Mirror.removeObsolete
    self:apply(step, STRIDE)
    if not (mirror.backlog or mirror.obsolete) then
      self.failedAttempts, self.problem = 0, nil
      self:setState "ready"
    elseif self.closed or not endpoint.isOpen(self.world) or self.now() > self.deadline then
      return self:setState "syncing"
    end
  end
end

--- Reports a fault of the server's. It may have taken the place of a snapshot, so a client that awaits one in JSON
--- also ends the connection.
---@param problem string
function Client:reportFault(problem)
  self.report(problem)
  if self.askedAt then self:dropConnection(problem) end
end

---@param value any
---@param default number
---@return number
local function limit(value, default) return math.type(value) and value > 0 and value or default end

--- What the client does with each type of JSON message, apart from those in `changes`.
---@type table<string, fun(client: relics.websocket.ClientImpl, payload: table, message: relics.websocket.Message)>
local handlers = {}

function handlers.welcome(client, payload, message)
  if client.writer then return end
  local names = {}
  for _, name in ipairs(payload.component_whitelist or {}) do
    names[name] = true
  end
  client.granted = {}
  for _, C in ipairs(client.options.writable) do
    if names[C:name()] then table.insert(client.granted, C) end
    names[C:name()] = nil
  end
  protocol.agree(client, message)
  client.allowedCommands = {}
  for _, name in ipairs(client.withCommands and type(message.commands) == "table" and message.commands or {}) do
    if type(name) == "string" then client.allowedCommands[name] = true end
  end
  client.rate, client.maxMessage = limit(message.rate, DEFAULT_RATE), limit(message.message, DEFAULT_MESSAGE)
  client:setState "connected"
  client:sync()
end

function handlers.heartbeat(client, payload) client:sendMessage("heartbeat_ack", payload) end

-- A server of protocol 1.0 answers in order, so one that only answers heartbeats is not still sending its snapshot.
function handlers.heartbeat_ack(client)
  local timeout = client.limits.timeout
  if client.askedAt and client.now() - client.askedAt > timeout then
    client:dropConnection(("the server sent no snapshot in %g seconds"):format(timeout))
  end
end

function handlers.error(client, payload)
  if payload.code == protocol.COMMAND_REFUSED then
    return client.report("relics[bad_value]: the server refused a command: " .. payload.message:sub(1, MAX_REASON))
  end
  local problem = ("%s: %s"):format(protocol.quote(payload.code), protocol.quote(payload.message))
  if client.writer then return client:reportFault("the server says " .. problem) end
  client.serverReason = problem
end

function handlers.goodbye(client, payload)
  client.serverReason = "the server said goodbye: " .. protocol.quote(payload.reason or "")
  -- A relics-lua server follows with a close code that says whether to reconnect. Python's may not close at all.
  if not client.batches then client.hub:finish(client.socket, CLOSE.normal) end
end

function handlers.rejected(client, payload)
  local edit = client.writer and client.writer:reject(payload.original_sequence)
  if not edit then return end
  client:callHook("onRejected", client.mirror.entities[edit.id], edit.C, payload.reason)
  if not client.batches then client:sync() end
end

function handlers.sync_full(client, payload)
  if not client.writer or client.batches then return end
  client.askedAt = nil
  client.mirror:beginBacklog(payload.entities or {})
  client:finishSnapshot()
end

--- The messages of a server of protocol 1.0 that change the world.
---@type table<string, fun(mirror: relics.websocket.Mirror, payload: table)>
local changes = {
  entity_created = Mirror.create,
  entity_destroyed = function(mirror, payload)
    mirror.departed = {}
    mirror:remove(payload.entity_id)
  end,
  component_changed = function(mirror, payload)
    mirror:change(payload.entity_id, payload.component_type, payload.new_value)
  end,
}

--- Decodes and handles a JSON message. A malformed one is reported and skipped.
---@param text string
function Client:receiveText(text)
  local message, problem = protocol.decode(text, true)
  if not message then return self:reportFault("the server sent a bad message: " .. problem) end
  self.mirror.rounded = message.rounded
  if handlers[message.type] then
    handlers[message.type](self, message.payload, message)
  elseif changes[message.type] and self.writer and not self.batches then
    self:apply(changes[message.type], message.payload)
  end
end

--- Sends the receipt for a part of a snapshot. It uses the time that this part took to ask for parts that take
--- `limits.budget` seconds to apply.
---@param records integer
---@param seconds number
function Client:sendReceipt(records, seconds)
  if records >= SMALLEST_PART then
    local fitting = math.min(records * self.limits.budget / math.max(seconds, 1e-6), LARGEST_PART)
    self.partSize = math.max(math.floor(fitting), SMALLEST_PART)
  end
  self:send(protocol.RECEIPT_FORMAT:pack(protocol.RECEIPT, self.partSize), true)
end

--- Applies a whole batch. Until the snapshot that it asked for has begun, the client has no schema and drops batches.
---@param batch string
function Client:receiveBatch(batch)
  local batchKind, ack, schema, start = protocol.BATCH_HEADER:unpack(batch)
  local began, records = self.now(), 0
  if batchKind > protocol.LAST_PART or schema ~= "" and batchKind == protocol.CHANGES then
    error("an unknown kind of batch", 0)
  end
  if schema ~= "" then
    self.writer:collectEdits()
    self.mirror:adoptSchema(schema)
    self.writer:acceptExcluded()
    if batchKind == protocol.PART then self:setState "syncing" end
  end
  if self.mirror.replica then
    if ack > 0 then self.writer:acknowledge(ack) end
    records = self:apply(Mirror.applyBatch, batch:sub(start), batchKind) or error("a batch failed", 0)
  end
  if batchKind == protocol.CHANGES then return end
  self:sendReceipt(records, self.now() - began)
  self:finishSnapshot()
  self.budgetSpent = self.now() > self.deadline - self.limits.budget / 2
end

--- Emits events, or collects the pieces of a batch. Raises if the message is malformed.
---@param bytes string
function Client:receiveBinary(bytes)
  local kind = self.batches and self.writer and bytes:sub(1, 1)
  if kind == protocol.EVENTS then return self:apply(Mirror.emit, bytes) end
  if kind ~= protocol.PIECE and kind ~= protocol.LAST_PIECE then error("an unknown binary message", 0) end
  self.pieces[#self.pieces + 1], self.pieceBytes = bytes:sub(2), self.pieceBytes + #bytes
  if self.pieceBytes > self.limits.message then error(("a batch over %d bytes"):format(self.limits.message), 0) end
  if kind == protocol.PIECE then return end
  local batch = table.concat(self.pieces)
  self.pieces, self.pieceBytes = {}, 0
  self:receiveBatch(batch)
end

--- Handles one event of the hub.
---@param kind string
---@param bytes string
---@param code integer
function Client:receive(kind, bytes, code)
  if kind == "open" then
    self:hello()
  elseif kind == "close" then
    self:dropConnection(bytes ~= "" and bytes or "the server closed the connection", code == CLOSE.policy)
  elseif kind == "text" then
    self:receiveText(bytes)
  else
    local ok, problem = pcall(self.receiveBinary, self, bytes)
    if not ok then self:dropConnection("cannot use what the server sent: " .. endpoint.cause(problem)) end
  end
end

--- Handles what has arrived. Changes are applied whatever the time, or the copy would fall ever further behind. Only a
--- snapshot is limited by the budget, and then the messages after it wait too.
function Client:readAll()
  local mirror = self.mirror
  self.deadline, self.budgetSpent = self.now() + self.limits.budget, false
  self:syncIfOutdated()
  if self.state == "ready" then self.writer:sweep() end -- Before the server's values can replace the edited tables.
  if self.writer then self:finishSnapshot() end
  while not (self.closed or self.budgetSpent or mirror.backlog) do
    local kind, socket, bytes, code = self.hub:next()
    if not kind then return end
    self:syncIfOutdated()
    if socket == self.socket then self:receive(kind, bytes, code) end
  end
end

--- Starts to connect.
function Client:dial()
  local target = self.target
  self.mirror = self.mirror or Mirror.claim(self)
  self.mirror:removeUnlisted()
  self.socket, self.pingedAt = self.hub:dial(target.address, target.port, target.host, target.path), self.now()
  self.sentAt = self.now()
end

--- Sends heartbeats, and drops a connection that does not answer. The timeout runs from a heartbeat, so that time in
--- which the client did not poll is not held against the server.
function Client:supervise()
  local now, limits, silence = self.now(), self.limits, self.hub:silence(self.socket)
  if self.writer and self.pingedAt and silence < now - self.pingedAt then self.pingedAt = nil end
  if self.pingedAt and now - self.pingedAt > limits.timeout then
    return self:dropConnection(("the server did not answer in %g seconds"):format(limits.timeout))
  end
  if self.writer and (now - self.sentAt > limits.heartbeat or not self.pingedAt and silence > limits.heartbeat) then
    self.pingedAt = self.pingedAt or now
    self:sendMessage("heartbeat", { ping_id = self.sequence + 1 })
  end
end

--- Sends the commands and edits, as far as the server's rate allows.
function Client:sendChanges()
  self.commands:flush()
  self.writer:collectEdits()
  self.writer:sendEdits()
end

--- Drops the connection because of `failure`.
function Client:recover() self:dropConnection(endpoint.cause(self.failure)) end

--- Does the work of one poll: dials if that is due, reads, sends the edits and supervises.
function Client:step()
  if self.failure then return self:recover() end
  if not self.socket and self.now() >= self.dialAt then self:dial() end
  if not self.mirror then return end -- The first dial lacked memory, and the next is not due.
  local sentAt = self.sentAt
  self.mirror:refresh()
  self.hub:service(self.limits.budget)
  self:readAll()
  if self.closed or not self.socket then return end
  self:syncIfOutdated()
  if self.writer and self.wantsSync then self:sync() end
  if self.state == "ready" then self:sendChanges() end
  self:supervise()
  if self.sentAt ~= sentAt then self.hub:service(self.limits.budget) end
end

--- Runs `step`, and drops the connection if that raises. Closes the client if its world has been closed.
function Client:poll()
  if not endpoint.isOpen(self.world) then self:close() end
  if self.closed or self.polling or self.state == "disconnected" then return end
  self.polling = true
  local ok, problem = pcall(self.step, self)
  if not ok then
    self.failure = problem or "an error"
    pcall(self.recover, self) -- If memory is still short, the next poll tries again.
  end
  self.polling = false
  if self.closed then self:shutDown() end
end

--- Sends the last edits and a goodbye if it can, and closes the hub.
function Client:shutDown()
  if self.state == "ready" and not self.failure and endpoint.isOpen(self.world) then self:sendChanges() end
  if self.writer then
    self:sendMessage("goodbye", { reason = "client disconnect" })
    self.hub:finish(self.socket, CLOSE.normal)
    self.hub:service(self.limits.budget)
  end
  self.hub:close()
  self:resetConnection()
  self.commands:abandon()
  if self.mirror then self.mirror:release() end
  self.problem = nil
  self:setState "disconnected"
end

--- Shuts the client down: at once, or at the end of the poll if a hook or an observer calls this.
function Client:close()
  if self.closed then return end
  self.closed = true
  if not self.polling then self:shutDown() end
end

---@param url string
---@return table target
---@return boolean secure
local function parseUrl(url)
  local scheme, host, port, path = url:match "^(wss?)://([%w.-]+)(:?%d*)(%g*)$"
  if not scheme then
    scheme, host, port, path = url:match "^(wss?)://(%[%x*:[%x:.]+%])(:?%d*)(%g*)$"
  end
  local number = scheme and (port == "" and (scheme == "wss" and 443 or 80) or tonumber(port:match "^:(.*)" or ""))
  if not number or number < 1 or number > 65535 or path:find "^[^/?]" then
    support.raise("bad_argument", ("websocket.connect: '%s' is not a URL like ws://127.0.0.1:8765"):format(url))
  end
  path = path:find "^/" and path or "/" .. path
  return { address = endpoint.resolve(host), port = number, host = host .. port, path = path }, scheme == "wss"
end

--- Makes a client. It does not dial until its first poll, by when a reload has closed the client that it replaces.
---@param world relics.World
---@param options table Checked, with the defaults filled in.
---@return relics.websocket.ClientImpl
function Client.new(world, options)
  local self = setmetatable({ world = world, options = options, limits = options.limits }, Client)
  local target, secure = parseUrl(options.url)
  self.target, self.state, self.dialAt, self.failedAttempts, self.sequence = target, "connecting", 0, 0, 0
  self.now, self.failure, self.applying = endpoint.sockets().now, false, false
  self.outbox, self.commands = Outbox.new(self), Commands.new(self)
  local report = endpoint.reporter("websocket client", options.onError)
  function self.report(problem)
    if endpoint.isOutOfMemory(problem) then self.failure = problem end
    report(problem)
  end
  self:resetConnection()
  local authority = options.tls and options.tls.authority
  if authority and not secure then support.raise("bad_argument", "websocket.connect: 'tls' needs a wss:// URL") end
  local hubOptions = { secure = secure, authority = authority, maxMessage = self.limits.message, maxPeers = 4 }
  hubOptions.ipv6 = endpoint.isIpv6(target.address)
  self.hub = endpoint.open(hubOptions, "connect to " .. self.target.host)
  world:onUnload(function() self:close() end)
  return self
end

return Client
