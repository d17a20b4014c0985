--- Tells one client of protocol 1.0 about the world, a JSON message for each change. That is slow, so it keeps a list
--- of the entities that it owes news of, and tells as many as there is time for, as they are by then.
local fields = require "relics.addons.net.fields" --[[@as relics.net.Fields]]
local protocol = require "relics.addons.websocket.protocol" --[[@as relics.websocket.Protocol]]

--- Python's client closes on a message over 1 MiB.
local MAX_PAYLOAD = 1024 * 1024 - 1024

---@class relics.websocket.Narrator
---@field publisher relics.websocket.Publisher
---@field peer relics.websocket.Peer
---@field names table<integer, string> By id, the entities that the client has been told of.
---@field owed table<integer, table<relics.Type, true>|true> By id, the types that have changed, or true for all.
---@field order integer[] The keys of `owed`, from `first` to `last`.
---@field first integer
---@field last integer
---@field written table<integer, table<relics.Type, string>> What the client itself has just stored.
---@field snapshot? { ids: integer[], next: integer, pieces: string[], size: integer }
---@field review? integer[]
---@field reviewed integer
---@field nameOf fun(userdata: any): string?
local Narrator = {}
Narrator.__index = Narrator

---@param publisher relics.websocket.Publisher
---@param peer relics.websocket.Peer
---@return relics.websocket.Narrator
function Narrator.new(publisher, peer)
  local self = { publisher = publisher, peer = peer, names = {}, owed = {}, order = {}, first = 1, last = 0 }
  self.written = {}
  function self.nameOf(value)
    local id = fields.isLiveEntity(value, publisher.world) and value:id()
    return id and publisher:shows(peer, id) and protocol.name(value, id) or nil
  end
  return setmetatable(self, Narrator)
end

---@param id integer
---@param T? relics.Type Without one, all of the entity.
function Narrator:owe(id, T)
  local types = self.owed[id]
  if not types then
    self.last, types = self.last + 1, {}
    self.order[self.last], self.owed[id] = id, types
  end
  if not T then
    self.owed[id] = true
  elseif types ~= true then
    types[T] = true
  end
end

---@param log integer[] As `View:update` fills it.
function Narrator:note(log)
  local types = self.publisher.types
  for i = 1, #log, 2 do
    self:owe(log[i], types[log[i + 1]])
  end
end

--- Owes everything, as after a load. Even to list that takes time, so `review` holds the ids meanwhile.
function Narrator:restart()
  local ids = self.peer.feed.view:ids()
  for id in pairs(self.names) do
    ids[#ids + 1] = id
  end
  self.review, self.reviewed = ids, 0
end

function Narrator:continueReview()
  self.reviewed = self.reviewed + 1
  local id = self.review[self.reviewed]
  if id then return self:owe(id) end
  self.review = nil
end

function Narrator:beginSnapshot()
  local ids = self.peer.feed.view:ids()
  self.snapshot = { ids = ids, next = 1, pieces = {}, size = 0 }
end

---@param entity relics.Entity
---@param C relics.Component
---@return string
function Narrator:component(entity, C)
  return protocol.json(protocol.fields(entity, C, self.publisher.layouts[C], self.nameOf))
end

--- Spares the client the echo of its own write.
---@param entity relics.Entity
---@param C relics.Component
function Narrator:wrote(entity, C)
  local id = entity:id()
  if not entity:has(C) then return end
  self.written[id] = self.written[id] or {}
  self.written[id][C] = self:component(entity, C)
  self:owe(id, C)
end

--- The members of an entity's JSON object.
---@param entity relics.Entity
---@return string
function Narrator:describe(entity)
  local publisher, components = self.publisher, {}
  for _, C in ipairs(entity:components()) do
    if publisher.quoted[C] then
      components[#components + 1] = publisher.quoted[C] .. ":" .. self:component(entity, C)
    end
  end
  return ('"prefab":%s,"components":{%s}'):format(protocol.json(protocol.prefab(entity)), table.concat(components, ","))
end

---@param id integer
---@return relics.Entity?
function Narrator:find(id) return self.publisher:shows(self.peer, id) and self.publisher.world:entity(id) or nil end

---@param name string
---@param payload string
function Narrator:say(name, payload)
  local server = self.publisher.server
  if #payload <= MAX_PAYLOAD then return server:say(self.peer, name, payload) end
  server.report(("an %s message over 1 MiB cannot go to a client of protocol 1.0"):format(name))
end

--- Adds the next entity to the snapshot, and sends it after the last. Python's client creates nothing from a snapshot,
--- so each entity that is new to it is owed afterwards, and so is each that does not fit.
function Narrator:continueSnapshot()
  local snapshot = self.snapshot --[[@as table]]
  local id = snapshot.ids[snapshot.next]
  if not id then
    self.snapshot = nil
    local epoch, entities = self.publisher.world:epoch(), table.concat(snapshot.pieces, ",")
    return self.publisher.server:say(self.peer, "sync_full", ('{"epoch":%d,"entities":{%s}}'):format(epoch, entities))
  end
  local entity = snapshot.size <= MAX_PAYLOAD and self:find(id)
  local piece = entity and ("%s:{%s}"):format(protocol.json(protocol.name(entity, id)), self:describe(entity))
  snapshot.next, snapshot.size = snapshot.next + 1, snapshot.size + (piece and #piece + 1 or 0)
  if piece and snapshot.size <= MAX_PAYLOAD then snapshot.pieces[#snapshot.pieces + 1] = piece end
  if not self.names[id] or snapshot.size > MAX_PAYLOAD then self:owe(id) end
end

---@param id integer
---@param entity relics.Entity
---@param types table<relics.Type, true>|true
function Narrator:tellChanges(id, entity, types)
  local publisher, written = self.publisher, self.written[id]
  local format = '{"entity_id":%s,"component_type":%s,"new_value":%s,"old_value":null,"epoch":%d}'
  for _, C in ipairs(entity:components()) do
    local value = publisher.quoted[C] and (types == true or types[C]) and self:component(entity, C)
    if value and not (written and written[C] == value) then
      self:say("component_changed", format:format(self.names[id], publisher.quoted[C], value, publisher.world:epoch()))
    end
  end
end

function Narrator:tellNext()
  local id = self.order[self.first]
  local types, entity = self.owed[id], self:find(id)
  self.owed[id], self.order[self.first], self.first = nil, nil, self.first + 1
  local name, known = entity and protocol.json(protocol.name(entity, id)), self.names[id]
  self.names[id] = name
  if known and known ~= name then self:say("entity_destroyed", ('{"entity_id":%s}'):format(known)) end
  if entity and known == name then
    self:tellChanges(id, entity, types)
  elseif entity then
    self:say("entity_created", ('{"entity_id":%s,%s}'):format(name, self:describe(entity)))
  end
  self.written[id] = nil
end

--- Works until nothing is owed or the time is up.
---@param seconds number
function Narrator:tell(seconds)
  local now = self.publisher.server.now
  local deadline = now() + seconds
  while (self.snapshot or self.review or self.first <= self.last) and not self.peer.left do
    if self.snapshot then
      self:continueSnapshot()
    elseif self.review then
      self:continueReview()
    else
      self:tellNext()
    end
    if now() > deadline then break end
  end
end

return Narrator
