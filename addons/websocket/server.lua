--- The server's side of each connection: the handshake, limits, heartbeats, and checking and storing what clients
--- write. The rate limit is a token bucket. publisher.lua sends the world, and writes.lua reads writes and commands.
--- Hooks can close the server or kick a client at any point, so a poll is never re-entered, and a close during one
--- takes effect at its end.
local Publisher = require "relics.addons.websocket.publisher" --[[@as relics.websocket.Publisher]]
local endpoint = require "relics.addons.net.endpoint" --[[@as relics.net.Endpoint]]
local json = require "relics.json"
local protocol = require "relics.addons.websocket.protocol" --[[@as relics.websocket.Protocol]]
local relics = require "relics"
local writes = require "relics.addons.websocket.writes" --[[@as relics.websocket.Writes]]

local CLOSE, quote = protocol.CLOSE, protocol.quote
local MAX_ID_LENGTH, BURST_SECONDS = 256, 2

--- Room for connections that have yet to say hello, beyond the limit on clients.
local SPARE_PEERS = 32

--- One connection. It counts as a client once its hello has been welcomed.
---@class relics.websocket.Peer
---@field socket integer The hub's id for the connection.
---@field address string The peer's IP address.
---@field openedAt number When the connection opened.
---@field token? string The token in its URL.
---@field allowance number How many messages it may still send, as `protocol.cost` counts them.
---@field pingedAt? number When it was sent a heartbeat, if it has been silent since.
---@field partsInFlight integer[] The sizes of the parts of snapshots that it has sent no receipt for.
---@field partBytes integer Their sum, which its queue may hold beyond the limit.
---@field partSize integer How many batch records it wants in a part of a snapshot.
--- By component and id, the names of the fields that it has written since the last acknowledgement.
---@field unacked table<relics.Type, table<integer, table<string, true>>>
---@field id? string The client's id, once it has been welcomed.
---@field granted table<string, relics.Component> The components that it may write, by name.
---@field batches? boolean It takes binary batches.
---@field exact? boolean It also has the extension `protocol.EXACT`.
---@field withCommands? boolean It also has `protocol.COMMANDS`.
---@field withClasses? boolean It also has `protocol.CLASSES`.
---@field mail relics.websocket.QueuedEvent[] The events for this client alone, until it can be sent them.
---@field ack? integer The sequence number of its last write, until that has been acknowledged.
---@field left? boolean It has been removed from the server, and is sent nothing more.
---@field feed? relics.websocket.Feed Its feed, once it has asked for a snapshot.
---@field jsonPublisher? relics.websocket.JsonPublisher Set with `feed`, unless it takes batches.
---@field snapshotTime number The earliest time at which it can have another snapshot that it asks for.
---@field wantsSnapshot? boolean It has asked for a snapshot that has not begun.
---@field hasSnapshot? boolean A snapshot has at least begun, so it is sent changes.
---@field snapshotPosition? integer Where the next part starts, while a snapshot is under way.
---@field restarts integer How often in a row the world was replaced before its snapshot was complete.
---@field stale? boolean Its feed has restarted, so it needs a new snapshot before any more changes.

--- The object behind a server's handle.
---@class relics.websocket.ServerImpl
---@field world relics.World The world that is served.
---@field options table The checked options of `websocket.serve`.
---@field limits table The same table as `options.limits`.
---@field commands table<string, relics.Event> The events that clients may send, by name.
---@field listener relics.net.Listener The server's port.
---@field hub relics.net.Hub The listener's hub, once the port has opened.
---@field publisher relics.websocket.Publisher Sends the world to the clients.
---@field peers table<integer, relics.websocket.Peer> Every connection, by socket.
---@field clients relics.websocket.Peer[] The peers that were welcomed, in that order.
---@field departures { id: string, reason: string }[] The clients that have left, until `onLeave` is called.
---@field observers relics.Observer[] The observers of the events that are sent to clients.
---@field report fun(problem: any) Passes a problem to `onError` or the standard error.
---@field now fun(): number Returns monotonic seconds, in which all times here are kept.
---@field polledAt number When the last poll refilled the allowances.
---@field sequence integer The sequence number of the last JSON message, to any peer.
---@field counts table<string, integer> The counters of `server:stats()`.
---@field handling integer|false The socket whose message is being handled, or was when an error cut that short.
---@field polling? boolean A poll is running.
---@field closed? boolean The server has been closed, or will be when this poll ends.
local Server = {}
Server.__index = Server

--- Calls a hook and returns its first two results. A hook that raises is reported, and counts as returning false.
---@param name string
---@return any, any
function Server:callHook(name, ...)
  local ok, answer, reason = pcall(self.options[name], ...)
  if ok then return answer, reason end
  self.report(("%s failed: %s"):format(name, answer))
  return false, nil
end

--- Removes a peer from the server's lists, and queues the call of `onLeave` if it was a client.
---@param peer relics.websocket.Peer
---@param reason string
function Server:removePeer(peer, reason)
  for i, client in ipairs(self.clients) do
    if client == peer then
      self.departures[#self.departures + 1] = { id = peer.id, reason = reason }
      table.remove(self.clients, i)
    end
  end
  peer.left = true
  self.peers[peer.socket] = nil -- Last, so that it is found again if memory runs out above.
end

--- Closes a connection with a close code once its queue is written. Without a code it is dropped at once.
---@param peer relics.websocket.Peer
---@param code integer?
---@param reason string
function Server:disconnect(peer, code, reason)
  if code then
    self.hub:finish(peer.socket, code, reason)
  else
    self.hub:kill(peer.socket, reason)
  end
  self:removePeer(peer, reason)
end

--- Queues a message, and drops the peer if its queue is then over the limit.
---@param peer relics.websocket.Peer
---@param bytes string
---@param binary? boolean
function Server:send(peer, bytes, binary)
  if peer.left then return end
  local counts = self.counts
  counts.messagesSent, counts.bytesSent = counts.messagesSent + 1, counts.bytesSent + #bytes
  if self.hub:send(peer.socket, bytes, binary) > self.limits.queue + peer.partBytes then
    self:disconnect(peer, nil, ("it fell more than %d bytes behind"):format(self.limits.queue))
  end
end

--- Sends a JSON message whose type is `name`.
---@param peer relics.websocket.Peer
---@param name string
---@param payload table|string
---@param extensions? table
function Server:sendMessage(peer, name, payload, extensions)
  self.sequence = self.sequence + 1
  self:send(peer, protocol.encode(name, self.sequence, payload, extensions))
end

--- Sends an error message. With a `closeCode`, or before the welcome, it also ends the connection.
---@param peer relics.websocket.Peer
---@param code string
---@param message string
---@param closeCode? integer
function Server:sendError(peer, code, message, closeCode)
  self:sendMessage(peer, "error", { code = code, message = message })
  if closeCode or not peer.id then self:disconnect(peer, closeCode or CLOSE.protocol, code) end
end

--- The client with an id, if it is connected.
---@param id string
---@return relics.websocket.Peer?
function Server:client(id)
  for _, peer in ipairs(self.clients) do
    if peer.id == id then return peer end
  end
end

--- Answers a hello: refuses the peer, or makes it a client and grants the writable components that it asked for.
---@param peer relics.websocket.Peer
---@param hello relics.websocket.Message
function Server:welcome(peer, hello)
  local id, options = hello.payload.client_id, self.options
  local token = type(hello.token) == "string" and hello.token or peer.token
  if id == "" or #id > MAX_ID_LENGTH then
    return self:sendError(peer, "PROTOCOL_ERROR", ("A client_id has 1 to %d bytes"):format(MAX_ID_LENGTH))
  elseif options.authenticate and not self:callHook("authenticate", id, token, peer.address) then
    return self:sendError(peer, "UNAUTHORIZED", "The token was refused", CLOSE.policy)
  elseif self:client(id) then
    return self:sendError(peer, "DUPLICATE_CLIENT_ID", ("Client ID %s is already connected"):format(id), CLOSE.normal)
  elseif #self.clients >= self.limits.clients then
    return self:sendError(peer, "SERVER_FULL", ("The server takes %d clients"):format(self.limits.clients), CLOSE.full)
  end
  local requested, names = {}, json.array {}
  for _, name in ipairs(hello.payload.requested_whitelist or {}) do
    requested[name] = true
  end
  for _, C in ipairs(options.writable) do
    if requested[C:name()] and not peer.granted[C:name()] then
      peer.granted[C:name()], names[#names + 1] = C, C:name()
    end
  end
  local envelope = { extensions = protocol.agree(peer, hello), rate = self.limits.rate, message = self.limits.message }
  envelope.commands = peer.withCommands and json.array(json.keys(self.commands)) or nil
  peer.id = id
  table.insert(self.clients, peer)
  local payload = { server_id = options.serverId, protocol_version = protocol.VERSION, component_whitelist = names }
  self:sendMessage(peer, "welcome", payload, peer.batches and envelope or nil)
  if options.onJoin then self:callHook("onJoin", id) end
end

--- The entity with an id or a protocol 1.0 name, if the client may see it.
---@param peer relics.websocket.Peer
---@param reference any
---@return relics.Entity?
function Server:find(peer, reference)
  local isName = type(reference) == "string"
  local id = isName and tonumber(reference:sub(-20):match "_(%d+)$") or reference
  local isValid = math.type(id) == "integer" and id > 0 and id < 1 << 53
  local entity = isValid and self.publisher:isVisible(peer, id) and self.world:entity(id)
  return entity and (not isName or protocol.name(entity, id) == reference) and entity or nil
end

--- Checks and stores a client's write. Returns the reason if it is rejected.
---@param peer relics.websocket.Peer
---@param entity relics.Entity?
---@param request relics.websocket.Request
---@return string? reason
function Server:write(peer, entity, request)
  local C = peer.granted[request.typeName]
  local refusal = "Not authorized to modify " .. quote(request.typeName)
  if not C then return refusal end
  if not entity then return "Unknown entity: " .. quote(tostring(request.entityId)) end
  -- The value gets all its fields, so that the hook sees them all, and a shared component becomes the entity's own.
  local ok, value, changes = pcall(writes.value, self, peer, entity, C, request)
  if not ok then
    return (entity:has(C) and "Invalid value: " or "Failed to create component: ") .. endpoint.cause(value):sub(1, 300)
  end
  if self.options.owns then
    local owns, reason = self:callHook("owns", peer.id, entity, C, value)
    if not owns then return type(reason) == "string" and reason or refusal end
  end
  local written = peer.unacked[C] and peer.unacked[C][entity:id()]
  for name in pairs(written and changes or {}) do
    written[name] = true
  end
  local hasRest = peer.jsonPublisher and peer.hasSnapshot and peer.jsonPublisher:isCurrent(entity, C)
  local stored, problem = pcall(entity.set, entity, value)
  if not stored then self.report(problem) end
  if hasRest then peer.jsonPublisher:suppressEcho(entity, C) end
end

--- Deals with a write: stores or rejects it, and notes that it is to be acknowledged.
---@param peer relics.websocket.Peer
---@param request relics.websocket.Request
function Server:handleWrite(peer, request)
  local entity, C = self:find(peer, request.entityId), relics.lookup(request.typeName)
  if peer.batches and peer.feed then
    peer.ack = request.sequence
    if entity and C and C:role() == "component" then
      peer.unacked[C] = peer.unacked[C] or {}
      peer.unacked[C][entity:id()] = peer.unacked[C][entity:id()] or {}
    end
  end
  local reason = self:write(peer, entity, request)
  if reason then
    self.counts.rejected = self.counts.rejected + 1
    self:sendMessage(peer, "rejected", { original_sequence = request.sequence, reason = reason })
  end
end

--- Deals with a command: passes it to `onCommand`, or refuses it.
---@param peer relics.websocket.Peer
---@param bytes string
function Server:handleCommand(peer, bytes)
  local ok, event = pcall(writes.command, self, peer, bytes)
  if not ok then
    self.counts.rejected = self.counts.rejected + 1
    return self:sendError(peer, protocol.COMMAND_REFUSED, endpoint.cause(event):sub(1, 300))
  end
  if self.options.onCommand then return self:callHook("onCommand", peer.id, event) end
  self.report "a command has arrived, but the server has no onCommand"
end

--- What the server does with each type of message from a client. Other types are ignored.
---@type table<string, fun(server: relics.websocket.ServerImpl, peer: relics.websocket.Peer, message: table)>
local handlers = {}

function handlers.sync_request(server, peer) server.publisher:subscribe(peer) end

function handlers.heartbeat(server, peer, message) server:sendMessage(peer, "heartbeat_ack", message.payload) end

function handlers.goodbye(server, peer) server:disconnect(peer, CLOSE.normal, "it said goodbye") end

function handlers.component_changed(server, peer, message)
  local payload = message.payload
  server:handleWrite(peer, {
    sequence = message.sequence,
    entityId = payload.entity_id,
    typeName = payload.component_type,
    given = payload.new_value,
    old = payload.old_value,
  })
end

--- Charges a message to the peer's allowance, then decodes and handles it.
---@param peer relics.websocket.Peer
---@param bytes string
---@param binary boolean
function Server:receive(peer, bytes, binary)
  local counts = self.counts
  counts.messagesReceived, counts.bytesReceived = counts.messagesReceived + 1, counts.bytesReceived + #bytes
  if binary and Publisher.takeReceipt(peer, bytes) then return end
  if peer.allowance <= 0 then
    local problem = ("Too many messages: the limit is %g a second"):format(self.limits.rate)
    return self:sendError(peer, "PROTOCOL_ERROR", problem, CLOSE.policy)
  end
  peer.allowance = peer.allowance - protocol.cost(bytes)
  if binary and peer.exact and bytes:sub(1, 1) == protocol.WRITE then
    local ok, request = pcall(writes.unpack, bytes)
    if ok then return self:handleWrite(peer, request) end
    if endpoint.isOutOfMemory(request) then error(request, 0) end
    return self:sendError(peer, "PROTOCOL_ERROR", "A write has a malformed header")
  end
  if binary and peer.withCommands and bytes:sub(1, 1) == protocol.COMMAND then
    return self:handleCommand(peer, bytes)
  end
  if binary then return self:sendError(peer, "PROTOCOL_ERROR", "A message must be text") end
  local message, problem = protocol.decode(bytes)
  if not message then
    return self:sendError(peer, "PROTOCOL_ERROR", problem --[[@as string]])
  end
  if peer.id then
    if handlers[message.type] then handlers[message.type](self, peer, message) end
  elseif message.type == "hello" then
    self:welcome(peer, message)
  else
    self:sendError(peer, "PROTOCOL_ERROR", "The first message must be hello")
  end
end

--- Adds the peer of a new connection. `strings` has its address and the URL's query arguments, each ended by a zero.
---@param socket integer
---@param strings string
function Server:accept(socket, strings)
  self.peers[socket] = {
    socket = socket,
    address = strings:match "%Z*",
    token = strings:match "%ztoken=(%Z*)",
    openedAt = self.now(),
    allowance = self.limits.rate * BURST_SECONDS,
    partsInFlight = {},
    partBytes = 0,
    partSize = protocol.FIRST_PART,
    restarts = 0,
    snapshotTime = -math.huge,
    granted = {},
    unacked = {},
    mail = {},
  }
end

--- Handles what has arrived. What there is no time for waits for the next poll.
function Server:readAll()
  local deadline = self.now() + self.limits.budget
  for kind, socket, bytes in self.hub.next, self.hub do
    local peer = self.peers[socket]
    self.handling = socket
    if kind == "open" then
      self:accept(socket, bytes)
    elseif peer and kind == "close" then
      self:removePeer(peer, bytes ~= "" and bytes or "it closed the connection")
    elseif peer then
      self:receive(peer, bytes, kind == "binary")
    end
    self.handling = false
    if self.closed or self.now() > deadline then break end
  end
end

--- Refills a peer's allowance, sends a heartbeat if it is silent, and drops it if its hello or answer is overdue.
---@param peer relics.websocket.Peer
---@param now number
function Server:supervise(peer, now)
  local limits, hub = self.limits, self.hub
  -- Time in which the server did not poll counts in full: the messages of that time arrive all at once.
  local earned = (now - self.polledAt) * limits.rate
  peer.allowance = math.max(peer.allowance, math.min(peer.allowance + earned, limits.rate * BURST_SECONDS + earned))
  local silence = hub:silence(peer.socket)
  if peer.pingedAt and silence < now - peer.pingedAt then peer.pingedAt = nil end
  if not peer.id then
    if now - peer.openedAt > limits.hello then self:sendError(peer, "PROTOCOL_ERROR", "No hello came in time") end
  elseif not peer.pingedAt and silence > limits.heartbeat then
    peer.pingedAt = now
    hub:ping(peer.socket)
    -- Python's client treats any message between its request and the snapshot as a failure.
    local waits = peer.wantsSnapshot or not peer.hasSnapshot or peer.jsonPublisher and peer.jsonPublisher.snapshot
    if not waits then self:sendMessage(peer, "heartbeat", { ping_id = self.sequence + 1 }) end
  elseif peer.pingedAt and now - peer.pingedAt > limits.timeout then
    self:disconnect(peer, nil, ("it did not answer a heartbeat in %g seconds"):format(limits.timeout))
  end
end

--- Calls `onLeave` for each client that has left.
function Server:reportDepartures()
  while self.departures[1] do
    local departure = table.remove(self.departures, 1)
    if self.options.onLeave and endpoint.isOpen(self.world) then
      self:callHook("onLeave", departure.id, departure.reason)
    end
  end
end

--- Drops the peers whose state an error may have left incomplete. Clients reconnect and get a fresh snapshot.
function Server:recover()
  local reason = "the server could not go on serving it"
  if self.handling then self.hub:kill(self.handling, reason) end
  for socket, peer in pairs(self.peers) do
    if socket == self.handling or self.publisher.damaged then self:disconnect(peer, nil, reason) end
  end
  self.handling, self.publisher.damaged = false, false
end

--- Does the work of one poll: reads, supervises, handles messages, publishes and writes.
function Server:step()
  local hub, sent = self.hub, self.counts.messagesSent
  if self.handling or self.publisher.damaged then self:recover() end
  hub:service(self.limits.budget)
  local now = self.now()
  for _, peer in pairs(self.peers) do
    self:supervise(peer, now)
  end
  self.polledAt = now
  self:readAll()
  self:reportDepartures()
  self.publisher:publish()
  if self.counts.messagesSent > sent then hub:service(self.limits.budget) end
end

--- Runs `step` and reports its errors, or closes the server if its world has been closed.
function Server:poll()
  if not endpoint.isOpen(self.world) then self:close() end
  if self.closed or self.polling or not self.listener:open() then return end
  self.polling = true
  local ok, problem = pcall(self.step, self)
  self.polling = false
  if self.closed then self:shutDown() end
  if not ok then self.report(problem) end
end

--- Sends a goodbye message, and closes the connection with `code`.
---@param peer relics.websocket.Peer
---@param code integer
---@param reason string
function Server:sendGoodbye(peer, code, reason)
  self:sendMessage(peer, "goodbye", { reason = reason })
  self.hub:finish(peer.socket, code)
  self:removePeer(peer, reason)
end

--- Disconnects every peer, and frees the port, the feeds and the observers.
function Server:shutDown()
  for _, peer in pairs(self.peers) do
    self:sendGoodbye(peer, CLOSE.goingAway, "server shutdown")
  end
  if self.listener.hub then self.hub:service(self.limits.budget) end
  self.listener:close()
  self.publisher:prune()
  for _, observer in ipairs(endpoint.isOpen(self.world) and self.observers or {}) do
    observer:remove()
  end
  self:reportDepartures()
end

--- Shuts the server down: at once, or at the end of the poll if a hook calls this.
function Server:close()
  if self.closed then return end
  self.closed = true
  if not self.polling then self:shutDown() end
end

--- Makes the listener, which sets `hub` and the allowed origins when the port opens.
function Server:listen()
  local options, tls = self.options, self.options.tls
  local address, scheme = endpoint.resolve(options.host), tls and "https" or "http"
  local hubOptions = {
    address = address,
    port = options.port,
    secure = tls ~= nil,
    certificate = tls and tls.certificate,
    key = tls and tls.key,
    maxMessage = self.limits.message,
    maxPeers = self.limits.clients + SPARE_PEERS,
  }
  self.listener = endpoint.listen(self.world, hubOptions, function() self:close() end, function(hub, port)
    self.hub = hub
    -- Some client libraries send the server's own address as their origin. That is safe: it serves no pages.
    for _, host in ipairs { "localhost", "127.0.0.1", endpoint.urlHost(address) } do
      hub:allow(("%s://%s:%d"):format(scheme, host, port))
    end
    for _, origin in ipairs(options.origins) do
      hub:allow(origin)
    end
  end)
end

--- Starts a server. The caller arranges for it to be polled.
---@param world relics.World
---@param options table Checked, with the defaults filled in.
---@return relics.websocket.ServerImpl
function Server.new(world, options)
  local self = setmetatable({ world = world, options = options, limits = options.limits, sequence = 0 }, Server)
  self.peers, self.clients, self.departures, self.observers, self.handling = {}, {}, {}, {}, false
  self.counts = { bytesSent = 0, bytesReceived = 0, messagesSent = 0, messagesReceived = 0, rejected = 0 }
  self.now, self.report = endpoint.sockets().now, endpoint.reporter("websocket server", options.onError)
  self.polledAt, self.publisher = self.now(), Publisher.new(self)
  self.commands = {}
  for _, E in ipairs(options.commands) do
    self.commands[E:name()] = E
  end
  self:listen()
  local events = self.publisher.events
  for i, E in ipairs(options.events) do
    self.observers[i] = world:observe(E, function(event) events:add(E, event) end)
  end
  if options.visible and options.events[1] then
    table.insert(self.observers, world:observe(world, { onDespawn = function(entity) events:noteDespawn(entity) end }))
  end
  return self
end

return Server
