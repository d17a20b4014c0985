--- The client's connection: its handshake, heartbeats and reconnection.
local Mirror = require "relics.addons.websocket.mirror" --[[@as relics.websocket.Mirror]]
local Writer = require "relics.addons.websocket.writer" --[[@as relics.websocket.Writer]]
local endpoint = require "relics.addons.net.endpoint" --[[@as relics.net.Endpoint]]
local json = require "relics.json"
local native = require "relics.addons.websocket.native" --[[@as relics.websocket.Native]]
local protocol = require "relics.addons.websocket.protocol" --[[@as relics.websocket.Protocol]]
local support = require "relics.addons.support" --[[@as relics.addons.Support]]

local CLOSE = protocol.CLOSE

--- What a server that does not state its limits is taken to allow.
local DEFAULT_RATE, DEFAULT_MESSAGE = 1000, 1024 * 1024

--- How many entities of a sync_full are applied, or old copies removed, between looks at the clock.
local STRIDE = 64

--- The least and the most records that it asks for in a part.
local SMALLEST_PART, LARGEST_PART = 16, 1 << 20

---@alias relics.websocket.State "connecting"|"connected"|"syncing"|"ready"|"reconnecting"|"disconnected"

---@class relics.websocket.ClientImpl
---@field world relics.World
---@field options table
---@field limits table
---@field target { address: string, port: integer, host: string, path: string }
---@field hub relics.net.Hub
---@field mirror relics.websocket.Mirror
---@field writer relics.websocket.Writer Once it has been welcomed.
---@field granted relics.Component[]
---@field state relics.websocket.State
---@field problem? string Why the last connection ended.
---@field serverReason? string The server's last error or goodbye.
---@field socket? integer
---@field dialAt number When to dial next.
---@field failedAttempts integer In a row.
---@field sentAt number When it last sent anything.
---@field pingedAt? number When it sent a heartbeat, if the server has been silent since.
---@field sequence integer
---@field batches? boolean
---@field rate number
---@field maxMessage number
---@field generation? integer Of the local types, when it last asked for a snapshot.
---@field pieces string[] Of the batch that is arriving.
---@field pieceBytes integer Their bytes.
---@field partSize integer How many records it last asked for in a part.
---@field deadline number When this poll stops working on a snapshot.
---@field budgetSpent? boolean This poll has had its share of parts.
---@field report fun(problem: any)
---@field now fun(): number
---@field wantsSync? boolean A snapshot was asked for in the middle of a poll.
---@field failure any An error after which the copy is in doubt, until the connection has been ended for it; or false.
---@field polling? boolean
---@field closed? boolean
local Client = {}
Client.__index = Client

---@param name string
function Client:callHook(name, ...)
  if not self.options[name] then return end
  local ok, problem = pcall(self.options[name], ...)
  if not ok then self.report(("%s failed: %s"):format(name, problem)) end
end

---@param state relics.websocket.State
function Client:setState(state)
  if state == self.state then return end
  self.state = state
  self:callHook("onState", state, self.problem)
end

---@param bytes string
---@param binary? boolean
function Client:send(bytes, binary)
  local socket = self.socket
  self.sentAt = self.now()
  if socket and self.hub:send(socket, bytes, binary) > self.limits.queue then
    self.hub:kill(socket, "the server does not read")
  end
end

---@param name string
---@param payload table|string
---@param extensions? table
---@return integer sequence
function Client:sendMessage(name, payload, extensions)
  self.sequence = self.sequence + 1
  self:send(protocol.encode(name, self.sequence, payload, extensions))
  return self.sequence
end

function Client:resetConnection()
  if self.writer then self.writer:close() end
  if self.mirror then self.mirror:reset() end
  self.socket, self.writer, self.pingedAt, self.pieces, self.pieceBytes = nil, nil, nil, {}, 0
end

--- Ends a connection, and plans the next: each wait is twice the last, less up to a quarter so that clients spread out.
---@param problem string
---@param final? boolean The server would refuse again.
function Client:dropConnection(problem, final)
  if self.socket then self.hub:kill(self.socket, problem) end
  self:resetConnection()
  self.failure = false
  local reconnect = self.options.reconnect
  self.problem, self.serverReason, self.failedAttempts = self.serverReason or problem, nil, self.failedAttempts + 1
  if final or self.failedAttempts > reconnect.attempts then return self:setState "disconnected" end
  local jitter = tonumber(endpoint.sockets().token():sub(1, 2), 16) / 256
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
  self:setState "syncing"
end

--- What it has learnt of the server's types holds only as long as its own stay the same.
function Client:syncIfTypesChanged()
  if self.writer and self.generation ~= native.generation() then self:sync() end
end

function Client:hello()
  local options, names = self.options, json.array {}
  for i, C in ipairs(options.writable) do
    names[i] = C:name()
  end
  local payload = { client_id = options.clientId, protocol_version = protocol.VERSION, requested_whitelist = names }
  self.sequence, self.partSize = 0, protocol.FIRST_PART
  self:sendMessage("hello", payload, { extensions = { protocol.BATCHES }, token = options.token })
end

--- Makes one of the server's changes, then lets the observers run.
---@param change function
---@return any
function Client:apply(change, ...)
  local writer, arguments, result = self.writer, table.pack(...), nil
  writer:collectEdits()
  local ok, problem = pcall(self.world.defer, self.world, function()
    result = change(self.mirror, table.unpack(arguments, 1, arguments.n))
    writer:acceptServerValues()
  end)
  if not ok then self.report(problem) end
  if self.failure then error(self.failure, 0) end
  return result
end

--- Does what is left of a snapshot that has all arrived, for as long as the poll has time.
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

---@param value any
---@param default number
---@return number
local function limit(value, default) return math.type(value) and value > 0 and value or default end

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
  client.batches = protocol.namesBatches(message)
  client.rate, client.maxMessage = limit(message.rate, DEFAULT_RATE), limit(message.message, DEFAULT_MESSAGE)
  client:setState "connected"
  client:sync()
end

function handlers.heartbeat(client, payload) client:sendMessage("heartbeat_ack", payload) end

function handlers.error(client, payload)
  local problem = ("%s: %s"):format(protocol.quote(payload.code), protocol.quote(payload.message))
  if client.writer then return client.report("the server says " .. problem) end
  client.serverReason = problem
end

function handlers.goodbye(client, payload)
  client.serverReason = "the server said goodbye: " .. protocol.quote(payload.reason or "")
  -- Our own server follows with a close code that says whether to come back. Python's may not close at all.
  if not client.batches then client.hub:finish(client.socket, CLOSE.normal) end
end

function handlers.rejected(client, payload)
  local write = client.writer and client.writer:reject(payload.original_sequence)
  if not write then return end
  client:callHook("onRejected", client.mirror.entities[write.id], write.C, payload.reason)
  if not client.batches then client:sync() end
end

function handlers.sync_full(client, payload)
  if not client.writer or client.batches then return end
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

---@param text string
function Client:receiveText(text)
  local message, problem = protocol.decode(text)
  if not message then return self.report("the server sent a bad message: " .. problem) end
  if handlers[message.type] then
    handlers[message.type](self, message.payload, message)
  elseif changes[message.type] and self.writer and not self.batches then
    self:apply(changes[message.type], message.payload)
  end
end

--- Asks for parts that take the budget to apply, judging by the last one.
---@param records integer
---@param seconds number
function Client:sendReceipt(records, seconds)
  if records >= SMALLEST_PART then
    local fitting = math.min(records * self.limits.budget / math.max(seconds, 1e-6), LARGEST_PART)
    self.partSize = math.max(math.floor(fitting), SMALLEST_PART)
  end
  self:send(protocol.RECEIPT_FORMAT:pack(protocol.RECEIPT, self.partSize), true)
end

--- Until the snapshot that it asked for has begun, the client has no schema and drops the batches before it.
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

--- Changes are all applied, or the copy would fall ever further behind. Only a snapshot makes what follows it wait.
function Client:readAll()
  local mirror = self.mirror
  self.deadline, self.budgetSpent = self.now() + self.limits.budget, false
  self:syncIfTypesChanged()
  if self.writer then self:finishSnapshot() end
  while not (self.closed or self.budgetSpent or mirror.backlog) do
    local kind, socket, bytes, code = self.hub:next()
    if not kind then return end
    self:syncIfTypesChanged()
    if socket == self.socket then self:receive(kind, bytes, code) end
  end
end

function Client:dial()
  local target = self.target
  self.mirror = self.mirror or Mirror.claim(self)
  self.mirror:removeUnlisted()
  self.socket, self.pingedAt = self.hub:dial(target.address, target.port, target.host, target.path), self.now()
  self.sentAt = self.now()
end

--- The timeout runs from a heartbeat, so that time in which the client did not poll is not held against the server.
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

function Client:recover() self:dropConnection(endpoint.cause(self.failure)) end

function Client:step()
  if self.failure then return self:recover() end
  if not self.socket and self.now() >= self.dialAt then self:dial() end
  if not self.mirror then return end -- The first dial lacked memory, and the next is not due.
  local sentAt = self.sentAt
  self.hub:service(self.limits.budget)
  self:readAll()
  if self.closed or not self.socket then return end
  self:syncIfTypesChanged()
  if self.writer and self.wantsSync then self:sync() end
  if self.state == "ready" then
    self.writer:collectEdits()
    self.writer:sendEdits()
  end
  self:supervise()
  if self.sentAt ~= sentAt then self.hub:service(self.limits.budget) end
end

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

function Client:shutDown()
  if self.state == "ready" and not self.failure and endpoint.isOpen(self.world) then
    self.writer:collectEdits()
    self.writer:sendEdits()
  end
  if self.writer then
    self:sendMessage("goodbye", { reason = "client disconnect" })
    self.hub:finish(self.socket, CLOSE.normal)
    self.hub:service(self.limits.budget)
  end
  self.hub:close()
  self:resetConnection()
  self.problem = nil
  self:setState "disconnected"
end

--- A hook or an observer may close the client, which then ends with the poll.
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
  local number = scheme and (port == "" and (scheme == "wss" and 443 or 80) or tonumber(port:sub(2)))
  if not number or number < 1 or number > 65535 or path:find "^[^/?]" then
    support.raise("bad_argument", ("websocket.connect: '%s' is not a URL like ws://127.0.0.1:8765"):format(url))
  end
  path = path:find "^/" and path or "/" .. path
  return { address = endpoint.resolve(host), port = number, host = host .. port, path = path }, scheme == "wss"
end

--- It first dials when it is polled. By then a reload has closed the client that it replaces.
---@param world relics.World
---@param options table Checked, with the defaults filled in.
---@return relics.websocket.ClientImpl
function Client.new(world, options)
  local self = setmetatable({ world = world, options = options, limits = options.limits }, Client)
  local target, secure = parseUrl(options.url)
  self.target, self.state, self.dialAt, self.failedAttempts, self.sequence = target, "connecting", 0, 0, 0
  self.now, self.failure = endpoint.sockets().now, false
  local report = endpoint.reporter("websocket client", options.onError)
  function self.report(problem)
    if endpoint.isOutOfMemory(problem) then self.failure = problem end
    report(problem)
  end
  self:resetConnection()
  local authority = options.tls and options.tls.authority
  if authority and not secure then support.raise("bad_argument", "websocket.connect: 'tls' needs a wss:// URL") end
  local hubOptions = { secure = secure, authority = authority, maxMessage = self.limits.message, maxPeers = 4 }
  self.hub = endpoint.open(hubOptions, "connect to " .. self.target.host)
  world:onUnload(function() self:close() end)
  return self
end

return Client
