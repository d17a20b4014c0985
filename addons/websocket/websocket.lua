--- Keeps copies of a world in other processes, over WebSockets. docs/websocket.md is the manual.
---
--- This file is the public API: it checks options and makes the handles. The work is done by server.lua and
--- publisher.lua on a server, and by client.lua, mirror.lua and writer.lua on a client.
local Client = require "relics.addons.websocket.client" --[[@as relics.websocket.ClientImpl]]
local Server = require "relics.addons.websocket.server" --[[@as relics.websocket.ServerImpl]]
local endpoint = require "relics.addons.net.endpoint" --[[@as relics.net.Endpoint]]
local handles = require "relics.addons.support.handles" --[[@as relics.addons.Handles]]
local options = require "relics.addons.net.options" --[[@as relics.net.Options]]
local protocol = require "relics.addons.websocket.protocol" --[[@as relics.websocket.Protocol]]
local support = require "relics.addons.support" --[[@as relics.addons.Support]]

local websocket = {}

local MIB = 1024 * 1024

local SERVER = {
  authenticate = options.hook(),
  autoPoll = options.flag(true),
  commands = options.events {},
  events = options.events {},
  exclude = options.stored {},
  host = options.text "127.0.0.1",
  limits = options.table(),
  onCommand = options.hook(),
  onError = options.hook(),
  onJoin = options.hook(),
  onLeave = options.hook(),
  origins = options.texts {},
  owns = options.hook(),
  port = options.port(8765),
  serverId = options.text "relics",
  tls = options.table(),
  visible = options.hook(),
  writable = options.components {},
}
local SERVER_LIMITS = {
  budget = options.positive(0.004),
  clients = options.peers(64),
  heartbeat = options.positive(5),
  hello = options.positive(10),
  message = options.bytes(MIB),
  queue = options.bytes(16 * MIB),
  rate = options.positive(1000),
  timeout = options.positive(10),
}
local CLIENT = {
  autoPoll = options.flag(true),
  clientId = options.text(),
  limits = options.table(),
  onError = options.hook(),
  onRejected = options.hook(),
  onState = options.hook(),
  reconnect = options.table(),
  tls = options.table(),
  token = options.text(),
  url = options.text "ws://127.0.0.1:8765",
  writable = options.components {},
}
local CLIENT_LIMITS = {
  budget = SERVER_LIMITS.budget,
  heartbeat = SERVER_LIMITS.heartbeat,
  message = options.bytes(256 * MIB),
  queue = SERVER_LIMITS.queue,
  timeout = SERVER_LIMITS.timeout,
}
local RECONNECT =
  { attempts = options.count(math.huge), delay = options.positive(0.25), maxDelay = options.positive(10) }

---@param object relics.websocket.ServerImpl|relics.websocket.ClientImpl
---@return table object
local function autoPoll(object)
  if object.options.autoPoll then endpoint.pollEachTick(object) end
  return object
end

---@param what string
---@param value any
local function checkText(what, value)
  if type(value) ~= "string" then
    support.raise("bad_argument", ("%s must be a string, got %s"):format(what, type(value)))
  end
end

--- Returns the type and the value of an event. A type alone stands for its defaults, as in `world:emit`.
---@param event any
---@return relics.Event
---@return relics.Value
local function checkEvent(event)
  local E = support.typeOf(event)
  if not (E and E:role() == "event") then
    support.raise("bad_argument", ("send takes an event, got %s"):format(E and E:name() or type(event)))
  end
  return E, rawequal(E, event) and E {} or event
end

---@class relics.websocket.Server
local ServerHandle = {}
local servers = handles.class(ServerHandle, "websocket server", function(self) return "at " .. self:url() end)

--- Takes in what clients have sent, and sends them what has changed. It never waits.
function ServerHandle:poll() servers[self]:poll() end

--- Says goodbye to the clients and frees the port.
function ServerHandle:close() servers[self]:close() end

--- The port that the server listens on.
---@return integer
function ServerHandle:port() return servers[self].listener.port end

--- The URL that clients connect to.
---@return string
function ServerHandle:url()
  local server = servers[self]
  return (server.options.tls and "wss://" or "ws://") .. server.listener:authority()
end

--- The ids of the clients, in the order they joined.
---@return string[]
function ServerHandle:clients()
  local ids = {}
  for i, peer in ipairs(servers[self].clients) do
    ids[i] = peer.id
  end
  return ids
end

--- Disconnects a client, which does not come back by itself. An unknown id does nothing.
---@param clientId string
---@param reason? string
function ServerHandle:kick(clientId, reason)
  local server = servers[self]
  checkText("a client's id", clientId)
  if reason ~= nil then checkText("the reason", reason) end
  local peer = server:client(clientId)
  if peer then server:sendGoodbye(peer, protocol.CLOSE.policy, reason or "kicked") end
end

--- Emits an event on one client, after the next poll's changes. Returns false, and sends nothing, if no such client is
--- connected or it cannot take events.
---@param clientId string
---@param event relics.Value|relics.Event
---@return boolean
function ServerHandle:send(clientId, event)
  local server = servers[self]
  checkText("a client's id", clientId)
  local E, value = checkEvent(event)
  local peer = server:client(clientId)
  return peer ~= nil and server.publisher.events:addFor(peer, E, value)
end

--- Makes the next poll look again at every entity, for one client or for all.
---@param clientId? string
function ServerHandle:refresh(clientId)
  local server = servers[self]
  if clientId ~= nil then checkText("a client's id", clientId) end
  for _, peer in ipairs(server.clients) do
    if peer.feed and (clientId or peer.id) == peer.id then peer.feed.fullScan = true end
  end
end

--- The number of clients, and counts of traffic and rejected writes and commands since the server started.
---@return { clients: integer, bytesSent: integer, bytesReceived: integer, messagesSent: integer,
---messagesReceived: integer, rejected: integer }
function ServerHandle:stats()
  local stats = { clients = #servers[self].clients }
  for name, count in pairs(servers[self].counts) do
    stats[name] = count
  end
  return stats
end

---@class relics.websocket.Client
local ClientHandle = {}
local clients = handles.class(ClientHandle, "websocket client", function(self) return ("(%s)"):format(self:state()) end)

--- Applies what the server has sent, and sends it the client's edits. It never waits.
function ClientHandle:poll() clients[self]:poll() end

--- Says goodbye. The replicated entities stay.
function ClientHandle:close() clients[self]:close() end

--- The state of the connection.
---@return relics.websocket.State
---@return string? problem Why the last connection ended, until the next is ready.
function ClientHandle:state() return clients[self].state, clients[self].problem end

--- The id that the client gives the server.
---@return string
function ClientHandle:id() return clients[self].options.clientId end

--- Sends an event to the server's `onCommand`, in order with the client's writes. Raises if the server does not allow
--- it.
---@param event relics.Value|relics.Event
function ClientHandle:send(event) clients[self].commands:send(checkEvent(event)) end

--- Asks for a fresh snapshot.
function ClientHandle:sync()
  local client = clients[self]
  client.wantsSync = true
  if client.writer and not client.polling then client:sync() end
end

--- The local copy of one of the server's entities.
---@param remoteId integer|string
---@return relics.Entity?
function ClientHandle:entity(remoteId)
  local entity = clients[self].mirror and clients[self].mirror.entities[remoteId]
  return entity and entity:alive() and entity or nil
end

--- The server's id of a local entity, if it is a copy: an integer, or a string from a server of protocol 1.0.
---@param entity relics.Entity
---@return (integer|string)?
function ClientHandle:remoteId(entity)
  local id = clients[self].mirror and clients[self].mirror.ids[entity]
  return id ~= entity and id or nil
end

--- Serves a world.
---@param world relics.World
---@param given? table
---@return relics.websocket.Server
function websocket.serve(world, given)
  support.checkWorld(world)
  local checked = options.check(given, "websocket.serve", SERVER)
  checked.limits = options.check(checked.limits, "the limits of websocket.serve", SERVER_LIMITS)
  if checked.tls then
    local rules = { certificate = options.text(), key = options.text() }
    checked.tls = options.check(checked.tls, "the tls of websocket.serve", rules)
    if not (checked.tls.certificate and checked.tls.key) then
      support.raise("bad_argument", "websocket.serve: 'tls' needs the paths of a certificate and a key")
    end
  end
  return handles.new(ServerHandle, autoPoll(Server.new(world, checked)))
end

--- Makes a world follow a server's.
---@param world relics.World
---@param given? table
---@return relics.websocket.Client
function websocket.connect(world, given)
  support.checkWorld(world)
  local checked = options.check(given, "websocket.connect", CLIENT)
  checked.limits = options.check(checked.limits, "the limits of websocket.connect", CLIENT_LIMITS)
  checked.reconnect = options.check(checked.reconnect, "the reconnect of websocket.connect", RECONNECT)
  checked.tls = checked.tls
    and options.check(checked.tls, "the tls of websocket.connect", { authority = options.text() })
  checked.clientId = checked.clientId or ("client-%.12s"):format(endpoint.token())
  return handles.new(ClientHandle, autoPoll(Client.new(world, checked)))
end

return websocket
