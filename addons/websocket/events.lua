--- Queues a server's events, and packs for each feed those that its clients may hear. A client with a `visible` filter
--- hears an event if it may see every entity that the event's entity fields name. An event for one client waits in that
--- peer's `mail` until its snapshot is complete, and is then always heard, with nil for what the client may not see.
---
--- An entity that has gone has no components to judge by, so the filter is asked as the entity despawns. The answer is
--- kept for as long as the entity's handle, without which no event can name it.
local fields = require "relics.addons.net.fields" --[[@as relics.net.Fields]]
local protocol = require "relics.addons.websocket.protocol" --[[@as relics.websocket.Protocol]]
local support = require "relics.addons.support" --[[@as relics.addons.Support]]
local values = require "relics.addons.websocket.values" --[[@as relics.websocket.Values]]

--- The most events that can wait for one client's snapshot.
local MAX_MAIL = 10000

--- An event that waits to be sent.
---@class relics.websocket.QueuedEvent
---@field type relics.Event Its type.
---@field layout relics.websocket.Layout That type's fields.
---@field fields table<string, any> Their values.
---@field entities table<relics.Entity, integer> The ids of the entities that its fields name.
---@field serial integer Its place among all of the server's events.

---@class relics.websocket.Events
---@field publisher relics.websocket.Publisher The publisher that owns the queue.
---@field queue relics.websocket.QueuedEvent[] The events for all clients since the last batch.
---@field serial integer How many events have been queued.
local Events = {}
Events.__index = Events

--- Makes an empty queue.
---@param publisher relics.websocket.Publisher
---@return relics.websocket.Events
function Events.new(publisher) return setmetatable({ publisher = publisher, queue = {}, serial = 0 }, Events) end

--- Copies an event for a queue.
---@param E relics.Event
---@param event relics.Value
---@return relics.websocket.QueuedEvent
function Events:copy(E, event)
  local layout, entities = values.layout(E), {}
  local copy = fields.copy(event, layout)
  for _, field in ipairs(layout) do
    if field.kind == "entity" and copy[field.name] then entities[copy[field.name]] = copy[field.name]:id() end
  end
  self.serial = self.serial + 1
  return { type = E, layout = layout, fields = copy, entities = entities, serial = self.serial }
end

--- Queues an event for the next batch.
---@param E relics.Event
---@param event relics.Value
function Events:add(E, event)
  if self.publisher.feeds[1] then table.insert(self.queue, self:copy(E, event)) end
end

--- Whether a client has been sent all of its snapshot, so that it knows the entities that an event may name.
---@param peer relics.websocket.Peer
---@return boolean?
local function isSynced(peer) return peer.hasSnapshot and not (peer.snapshotPosition or peer.stale) end

--- Queues an event for one client, and returns whether that can be sent it.
---@param peer relics.websocket.Peer
---@param E relics.Event
---@param event relics.Value
---@return boolean
function Events:addFor(peer, E, event)
  local publisher, queued = self.publisher, self:copy(E, event)
  for entity in pairs(queued.entities) do
    support.isAlive(entity, publisher.world) -- This raises for an entity of another world.
  end
  if not peer.batches then
    publisher:reportOnce(E, ("%s cannot be sent to a client of protocol 1.0"):format(E:name()))
  elseif #peer.mail >= MAX_MAIL and not isSynced(peer) then
    publisher.server:disconnect(peer, nil, ("over %d events waited for its snapshot"):format(MAX_MAIL))
  else
    table.insert(peer.mail, queued)
    return true
  end
  return false
end

--- Asks the filter about an entity that is not alive. Such an entity can make the filter raise, which gives nil.
---@param feed relics.websocket.Feed
---@param entity relics.Entity
---@return boolean?
function Events:askAboutDead(feed, entity)
  local ok, answer = pcall(self.publisher.server.options.visible, feed.peers[1].id, entity)
  if ok then return answer and true or false end
end

--- Notes for each filtered feed whether its client may see an entity that is despawning.
---@param entity relics.Entity
function Events:noteDespawn(entity)
  for _, feed in ipairs(self.publisher.feeds) do
    feed.departed[entity] = feed.clientView:has(entity:id()) or self:askAboutDead(feed, entity)
  end
end

---@param events relics.websocket.QueuedEvent[]
---@param clientView relics.websocket.ClientView
---@param seen table<integer, true>
local function markList(events, clientView, seen)
  for _, event in ipairs(events) do
    for _, id in pairs(event.entities) do
      seen[id] = seen[id] or clientView:has(id) or nil
    end
  end
end

--- Adds to `seen` the entities that queued events name and that a client view has. It is called both before and after
--- an update: an entity that was hidden after its event is only there before, and one that was born with it only after.
---@param feed relics.websocket.Feed
---@param seen table<integer, true>
function Events:markSeen(feed, seen)
  markList(self.queue, feed.clientView, seen)
  for _, peer in ipairs(feed.peers) do
    markList(peer.mail, feed.clientView, seen)
  end
end

--- Whether a feed's client may hear of an entity that it does not have.
---@param feed relics.websocket.Feed
---@param entity relics.Entity
---@param E relics.Event
---@return any
function Events:mayHear(feed, entity, E)
  if entity:alive() then return feed.filter(entity) end
  if feed.departed[entity] ~= nil then return feed.departed[entity] end
  -- It was never committed, or went before the client joined, so only its id and prefab are left to judge by.
  if self:askAboutDead(feed, entity) then return true end
  local problem = "%s is withheld from a client, as it names an entity that was gone before `visible` could be asked"
  self.publisher:reportOnce(E, problem:format(E:name()))
end

--- Packs an event for the feed that is being served.
---@param event relics.websocket.QueuedEvent
---@param seen? table<integer, true> If given, its entity fields may name only these.
---@return string
function Events:packOne(event, seen)
  local publisher, E = self.publisher, event.type
  local function refer(value)
    local id = event.entities[value]
    return id and (not seen or seen[id]) and id or publisher.refer(value)
  end
  local copy = fields.copy(event.fields, event.layout)
  publisher:reportOnce(E, values.convert(E, event.layout, copy, "encode", publisher.feed.withCodecs))
  return publisher:pack(E, { E:name(), copy }, refer)
end

--- The events for all clients that one feed hears.
---@class relics.websocket.PackedEvents
---@field [integer] string The bytes of each.
---@field serials integer[] The `serial` of each.
---@field message? string Their message, once a client has been sent just these.

--- Packs the events that a feed's clients may hear.
---@param feed relics.websocket.Feed
---@param seen table<integer, true>
---@return relics.websocket.PackedEvents
function Events:pack(feed, seen)
  local packed = { serials = {} }
  for _, event in ipairs(self.queue) do
    local heard = true
    for entity, id in pairs(event.entities) do
      heard = heard and (not feed.filter or seen[id] or self:mayHear(feed, entity, event.type))
    end
    if heard then
      packed.serials[#packed + 1], packed[#packed + 1] = event.serial, self:packOne(event)
    end
  end
  return packed
end

--- Returns the message of the events that a client is to hear now, if there are any: its feed's, merged with its own.
---@param peer relics.websocket.Peer
---@param packed relics.websocket.PackedEvents
---@param seen table<integer, true>
---@return string?
function Events:messageFor(peer, packed, seen)
  if not (peer.mail[1] and isSynced(peer)) then
    packed.message = packed.message or packed[1] and protocol.EVENTS .. table.concat(packed)
    return packed.message
  end
  local pieces, at = { protocol.EVENTS }, 1
  for _, event in ipairs(peer.mail) do
    while packed[at] and packed.serials[at] < event.serial do
      pieces[#pieces + 1], at = packed[at], at + 1
    end
    pieces[#pieces + 1] = self:packOne(event, seen)
  end
  peer.mail = {}
  return table.concat(pieces) .. table.concat(packed, "", at)
end

return Events
