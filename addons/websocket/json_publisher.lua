--- The JSON publisher, which sends the world to one client of protocol 1.0, as a JSON message for each change. Encoding
--- JSON is slow, so it keeps a queue of dirty entities and sends as many as each poll has time for. An entity is read
--- only when it leaves the queue, so the changes made while it waited are merged.
local fields = require "relics.addons.net.fields" --[[@as relics.net.Fields]]
local protocol = require "relics.addons.websocket.protocol" --[[@as relics.websocket.Protocol]]
local values = require "relics.addons.websocket.values" --[[@as relics.websocket.Values]]

--- Python's client closes on a message over 1 MiB.
local MAX_PAYLOAD = 1024 * 1024 - 1024

---@class relics.websocket.JsonPublisher
---@field publisher relics.websocket.Publisher The server's publisher, which drives this one.
---@field peer relics.websocket.Peer The client.
---@field names table<integer, string> By id, the name in JSON of each entity that the client has been sent.
---@field dirty table<integer, table<relics.Type, true>|true> By id, the types that have changed, or true for all.
---@field queue integer[] The keys of `dirty`, oldest first.
---@field first integer The index of the head of `queue`.
---@field last integer The index of its tail.
---@field written table<integer, table<relics.Type, string>> By id, the JSON of what the client itself just wrote.
--- The sync_full being built: the ids to visit, the index of the next, and the entities' JSON with its total size.
---@field snapshot? { ids: integer[], next: integer, pieces: string[], size: integer }
---@field rescan? integer[] After a restart, the ids to mark dirty.
---@field rescanned integer How many of those have been marked.
---@field nameOf fun(userdata: any): string|false? Calls `Publisher:nameFor` for this client.
local JsonPublisher = {}
JsonPublisher.__index = JsonPublisher

--- Makes the JSON publisher of one client.
---@param publisher relics.websocket.Publisher
---@param peer relics.websocket.Peer
---@return relics.websocket.JsonPublisher
function JsonPublisher.new(publisher, peer)
  local self = { publisher = publisher, peer = peer, names = {}, dirty = {}, queue = {}, first = 1, last = 0 }
  self.written = {}
  function self.nameOf(value) return publisher:nameFor(peer, value) end
  return setmetatable(self, JsonPublisher)
end

--- Notes that a type of an entity has changed, and queues the entity unless it is queued already.
---@param id integer
---@param T? relics.Type Without it, the whole entity is dirty.
function JsonPublisher:markDirty(id, T)
  local types = self.dirty[id]
  if not types then
    self.last, types = self.last + 1, {}
    self.queue[self.last], self.dirty[id] = id, types
  end
  if not T then
    self.dirty[id] = true
  elseif types ~= true then
    types[T] = true
  end
end

--- Marks dirty every change in an update's log.
---@param log integer[] As `ClientView:update` fills it.
function JsonPublisher:markLogged(log)
  local types = self.publisher.types
  for i = 1, #log, 2 do
    self:markDirty(log[i], types[log[i + 1]])
  end
end

--- Starts to mark dirty every entity that the client has or should have, as after a load. Even the marking takes time,
--- so it is spread over polls.
function JsonPublisher:restart()
  local ids = self.peer.feed.clientView:ids()
  for id in pairs(self.names) do
    ids[#ids + 1] = id
  end
  self.rescan, self.rescanned = ids, 0
end

--- Marks the next entity of `rescan` dirty.
function JsonPublisher:continueRescan()
  self.rescanned = self.rescanned + 1
  local id = self.rescan[self.rescanned]
  if id then return self:markDirty(id) end
  self.rescan = nil
end

--- Starts a sync_full, which `publish` builds and sends.
function JsonPublisher:beginSnapshot()
  local ids = self.peer.feed.clientView:ids()
  self.snapshot = { ids = ids, next = 1, pieces = {}, size = 0 }
end

--- Returns a component's fields as a JSON object.
---@param entity relics.Entity
---@param C relics.Component
---@return string
function JsonPublisher:encodeComponent(entity, C)
  local copy, problem = values.toJson(entity, C, self.publisher.layouts[C], self.nameOf, true)
  self.publisher:reportOnce(C, problem)
  return protocol.json(copy)
end

--- Whether the client has been told of every change to a component. That is so if the entity lacks it.
---@param entity relics.Entity
---@param C relics.Component
---@return boolean
function JsonPublisher:isCurrent(entity, C)
  local id, publisher = entity:id(), self.publisher
  if not entity:has(C) then return true end
  local now, written, dirty = self:encodeComponent(entity, C), self.written[id], self.dirty[id]
  if written and written[C] then return written[C] == now end
  local sent = not (dirty == true or dirty and dirty[C]) and publisher:lastSent(self.peer, id, C)
  if not sent then return false end
  for _, field in ipairs(publisher.layouts[C]) do
    sent[field.name] = fields.toJson(sent[field.name], self.nameOf)
  end
  return protocol.json(sent) == now
end

--- Remembers a value that the client has just written, so that it is not sent back unless it changes again. That is
--- right only if `isCurrent` held before the write.
---@param entity relics.Entity
---@param C relics.Component
function JsonPublisher:suppressEcho(entity, C)
  local id = entity:id()
  if not entity:has(C) then return end
  self.written[id] = self.written[id] or {}
  self.written[id][C] = self:encodeComponent(entity, C)
  self:markDirty(id, C)
end

--- Returns the members of an entity's JSON object, without the braces.
---@param entity relics.Entity
---@return string
function JsonPublisher:encodeEntity(entity)
  local publisher, components = self.publisher, {}
  for _, C in ipairs(entity:components()) do
    if publisher.quotedNames[C] then
      components[#components + 1] = publisher.quotedNames[C] .. ":" .. self:encodeComponent(entity, C)
    end
  end
  return ('"prefab":%s,"components":{%s}'):format(protocol.json(protocol.prefab(entity)), table.concat(components, ","))
end

--- The entity with an id, if it is alive and the client may see it.
---@param id integer
---@return relics.Entity?
function JsonPublisher:find(id)
  return self.publisher:isVisible(self.peer, id) and self.publisher.world:entity(id) or nil
end

--- Sends a message to the client, or reports that it is too large.
---@param name string
---@param payload string
function JsonPublisher:sendMessage(name, payload)
  local server = self.publisher.server
  if #payload <= MAX_PAYLOAD then return server:sendMessage(self.peer, name, payload) end
  server.report(("an %s message over 1 MiB cannot go to a client of protocol 1.0"):format(name))
end

--- Adds the next entity to the snapshot, and sends the snapshot after the last. Python's client creates no entities
--- from a snapshot, so each entity that is new to the client is also marked dirty, and so is each that does not fit.
function JsonPublisher:continueSnapshot()
  local snapshot = self.snapshot --[[@as table]]
  local id = snapshot.ids[snapshot.next]
  if not id then
    self.snapshot = nil
    local epoch, entities = self.publisher.world:epoch(), table.concat(snapshot.pieces, ",")
    return self.publisher.server:sendMessage(
      self.peer,
      "sync_full",
      ('{"epoch":%d,"entities":{%s}}'):format(epoch, entities)
    )
  end
  local entity = snapshot.size <= MAX_PAYLOAD and self:find(id)
  local piece = entity and ("%s:{%s}"):format(protocol.json(protocol.name(entity, id)), self:encodeEntity(entity))
  snapshot.next, snapshot.size = snapshot.next + 1, snapshot.size + (piece and #piece + 1 or 0)
  if piece and snapshot.size <= MAX_PAYLOAD then snapshot.pieces[#snapshot.pieces + 1] = piece end
  if not self.names[id] or snapshot.size > MAX_PAYLOAD then self:markDirty(id) end
end

--- Sends a component_changed for each dirty component of an entity that the client already has.
---@param id integer
---@param entity relics.Entity
---@param types table<relics.Type, true>|true
function JsonPublisher:sendChanges(id, entity, types)
  local publisher, written = self.publisher, self.written[id]
  local format = '{"entity_id":%s,"component_type":%s,"new_value":%s,"old_value":null,"epoch":%d}'
  for _, C in ipairs(entity:components()) do
    local value = publisher.quotedNames[C] and (types == true or types[C]) and self:encodeComponent(entity, C)
    if value and not (written and written[C] == value) then
      self:sendMessage(
        "component_changed",
        format:format(self.names[id], publisher.quotedNames[C], value, publisher.world:epoch())
      )
    end
  end
end

--- Takes the oldest dirty entity from the queue, and sends its destruction, its creation or its changes.
function JsonPublisher:publishNext()
  local id = self.queue[self.first]
  local types, entity = self.dirty[id], self:find(id)
  self.dirty[id], self.queue[self.first], self.first = nil, nil, self.first + 1
  local name, known = entity and protocol.json(protocol.name(entity, id)), self.names[id]
  self.names[id] = name
  if known and known ~= name then self:sendMessage("entity_destroyed", ('{"entity_id":%s}'):format(known)) end
  if entity and known == name then
    self:sendChanges(id, entity, types)
  elseif entity then
    self:sendMessage("entity_created", ('{"entity_id":%s,%s}'):format(name, self:encodeEntity(entity)))
  end
  self.written[id] = nil
end

--- Works on the snapshot, then the rescan, then the queue, until nothing is left or the time is up.
---@param seconds number
function JsonPublisher:publish(seconds)
  local now = self.publisher.server.now
  local deadline = now() + seconds
  while (self.snapshot or self.rescan or self.first <= self.last) and not self.peer.left do
    if self.snapshot then
      self:continueSnapshot()
    elseif self.rescan then
      self:continueRescan()
    else
      self:publishNext()
    end
    if now() > deadline then break end
  end
end

return JsonPublisher
