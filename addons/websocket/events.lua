--- Queues a server's events, and packs for each feed those that its clients may hear. A client with a `visible` filter
--- hears an event if it may see every entity that the event's entity fields name.
---
--- An entity that has gone has no components to judge by, so the filter is asked as the entity despawns. The answer is
--- kept for as long as the entity's handle, without which no event can name it.
local fields = require "relics.addons.net.fields" --[[@as relics.net.Fields]]
local protocol = require "relics.addons.websocket.protocol" --[[@as relics.websocket.Protocol]]
local values = require "relics.addons.websocket.values" --[[@as relics.websocket.Values]]

---@class relics.websocket.Events
---@field publisher relics.websocket.Publisher The publisher that owns the queue.
--- The events since the last batch, each with the ids of the entities that its fields name.
---@field queue { type: relics.Event, layout: table, fields: table, entities: table<relics.Entity, integer> }[]
local Events = {}
Events.__index = Events

--- Makes an empty queue.
---@param publisher relics.websocket.Publisher
---@return relics.websocket.Events
function Events.new(publisher) return setmetatable({ publisher = publisher, queue = {} }, Events) end

--- Queues an event for the next batch.
---@param E relics.Event
---@param event relics.Value
function Events:add(E, event)
  if not self.publisher.feeds[1] then return end
  local layout, entities = values.layout(E), {}
  local copy = fields.copy(event, layout)
  for _, field in ipairs(layout) do
    if field.kind == "entity" and copy[field.name] then entities[copy[field.name]] = copy[field.name]:id() end
  end
  table.insert(self.queue, { type = E, layout = layout, fields = copy, entities = entities })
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

--- Adds to `seen` the entities that queued events name and that a client view has. It is called both before and after
--- an update: an entity that was hidden after its event is only there before, and one that was born with it only after.
---@param clientView relics.websocket.ClientView
---@param seen table<integer, true>
function Events:markSeen(clientView, seen)
  for _, event in ipairs(self.queue) do
    for _, id in pairs(event.entities) do
      seen[id] = seen[id] or clientView:has(id) or nil
    end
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

--- Returns a list with the message of the events that a feed's clients may hear, or an empty list.
---@param feed relics.websocket.Feed
---@param seen table<integer, true>
---@return string[]
function Events:pack(feed, seen)
  local publisher, packed = self.publisher, {}
  for _, event in ipairs(self.queue) do
    local E, heard = event.type, true
    for entity, id in pairs(event.entities) do
      heard = heard and (not feed.filter or seen[id] or self:mayHear(feed, entity, E))
    end
    if heard then
      local function refer(value) return event.entities[value] or publisher.refer(value) end
      local copy = fields.copy(event.fields, event.layout)
      publisher:reportOnce(E, values.convert(E, event.layout, copy, "encode", feed.withCodecs))
      packed[#packed + 1] = publisher:pack(E, { E:name(), copy }, refer)
    end
  end
  return { packed[1] and protocol.EVENTS .. table.concat(packed) }
end

return Events
