--- A client's copies of the server's entities, and the changes to them: batches from a relics-lua server, or JSON
--- messages from a server of protocol 1.0. The client makes each change inside `world:defer`, so observers see it as a
--- whole. A new snapshot updates the existing copies by mark and sweep: it marks those that it names, and the rest are
--- then despawned.
local fields = require "relics.addons.net.fields" --[[@as relics.net.Fields]]
local json = require "relics.json"
local native = require "relics.addons.websocket.native" --[[@as relics.websocket.Native]]
local packer = require "relics.addons.websocket.packer" --[[@as relics.websocket.Packer]]
local protocol = require "relics.addons.websocket.protocol" --[[@as relics.websocket.Protocol]]
local relics = require "relics"

---@class relics.websocket.Mirror
---@field world relics.World The local world.
---@field client relics.websocket.ClientImpl The client that uses the mirror, or that last did.
---@field entities table<any, relics.Entity> The copies, by the server's id: an integer, or a name in protocol 1.0.
---@field ids table<relics.Entity, any> The server's ids, by copy.
---@field spawning [integer] The local id of a new copy that is not yet in both `entities` and `ids`, or 0.
---@field departed table<any, relics.Entity> The copies that the last batch removed, for the events that follow it.
---@field layouts table<relics.Type, relics.net.Layout> The fields of the local types.
---@field seen? table<any, true> While a snapshot replaces older copies, the ids that it has confirmed.
---@field obsolete? any[] Once a snapshot has all arrived, the ids of the copies still to be removed.
--- A sync_full that is being applied: its entities, their ids, the index of the next, and how many ids there were
--- before any was repeated.
---@field backlog? { entities: table, ids: string[], next: integer, listed: integer }
---@field unresolved? boolean A field of the entity being applied has named an entity that has no copy yet.
---@field replica? relics.websocket.Replica Applies batches, once a schema has arrived.
local Mirror = {}
Mirror.__index = Mirror

--- The mirrors, by world and URL. A mirror outlives its client, so that the next client of that URL takes over the
--- copies instead of duplicating them.
---@type table<relics.World, table<string, relics.websocket.Mirror>>
local mirrors = setmetatable({}, { __mode = "k" })

--- Returns the mirror that a closed client of the same world and URL left, or else a new one.
---@param client relics.websocket.ClientImpl
---@return relics.websocket.Mirror
function Mirror.claim(client)
  local world, url = client.world, client.options.url
  mirrors[world] = mirrors[world] or {}
  local self = mirrors[world][url]
  if not (self and self.client.closed) then
    self = setmetatable({ world = world, entities = {}, ids = {}, departed = {}, spawning = { 0 } }, Mirror)
  end
  mirrors[world][url], self.client = self, client
  return self
end

--- Drops the schema and any snapshot under way, and prepares for a new snapshot.
function Mirror:reset()
  if self.replica then self.replica:close() end
  self.replica, self.layouts = nil, protocol.layouts()
  self.seen, self.obsolete, self.backlog = next(self.entities) and {}, nil, nil
end

--- Despawns a copy that was spawned just before memory ran out, and so never entered `entities` and `ids`.
function Mirror:removeUnlisted()
  local entity = self.spawning[1] ~= 0 and self.world:entity(self.spawning[1])
  if entity then
    entity:despawn()
    self.ids[entity] = nil
  end
  self.spawning[1] = 0
end

--- The name that the server knows an entity by.
---@param entity any
---@return string?
function Mirror:nameOf(entity)
  local id = self.ids[entity]
  return math.type(id) and protocol.name(entity, id) or id
end

--- Stops treating an entity as a copy, without despawning it.
---@param id any
function Mirror:forget(id)
  local entity = self.entities[id]
  if not entity then return end
  self.entities[id], self.ids[entity], self.departed[id] = nil, nil, entity
  self.client.writer:forget(id)
end

--- Despawns and forgets a copy.
---@param id any
function Mirror:remove(id)
  if self.entities[id] then self.entities[id]:despawn() end
  self:forget(id)
end

--- Lists the copies that a complete snapshot has left out.
function Mirror:listObsolete()
  local obsolete, seen = {}, self.seen
  self.obsolete = obsolete
  if not seen then return end
  for id in pairs(self.entities) do
    if not seen[id] then obsolete[#obsolete + 1] = id end
  end
end

--- Removes up to `count` obsolete copies, except those that the server has sent since. After the last, `obsolete` is
--- nil.
---@param count integer
function Mirror:removeObsolete(count)
  local obsolete = self.obsolete --[[@as table]]
  for _ = 1, math.min(count, #obsolete) do
    local id = table.remove(obsolete)
    if not self.seen[id] then self:remove(id) end
  end
  if not obsolete[1] then
    self.seen, self.obsolete = nil, nil
  end
end

--- The local type of a name, if it has that role.
---@param name string
---@param role string
---@return any
local function lookup(name, role)
  local T = relics.lookup(name)
  return T and T:role() == role and T or nil
end

--- Reports the fields that both ends have but that cannot be copied.
---@param T relics.Type
---@param layout any[]
function Mirror:reportMismatches(T, layout)
  local own, indexOf = native.layout(T), {}
  for i = 1, #own, 3 do
    indexOf[own[i]] = i
  end
  for i = 1, #layout, 3 do
    local at = indexOf[layout[i]]
    if at and (own[at + 1] ~= layout[i + 1] or own[at + 2] ~= layout[i + 2]) then
      self.client.report(("%s.%s is of another kind on the server, and is not copied"):format(T:name(), layout[i]))
    end
  end
end

--- Starts a snapshot: matches the server's packed schema to the local types by name, and makes a replica for it.
---@param bytes string
function Mirror:adoptSchema(bytes)
  local types = {}
  for i, entry in ipairs((packer.unpack(bytes, function() end))) do
    local T = entry.role ~= "event" and lookup(entry.name, entry.role) or nil
    local granted = self.client.writer.held[T] ~= nil
    types[i] = { type = T, relationship = entry.role == "relationship", layout = entry.layout, granted = granted }
    if T then self:reportMismatches(T, entry.layout) end
  end
  self:reset()
  self.replica = native.replica(self.world, types)
end

--- Makes a value of a local type from the server's fields, skipping those that the type lacks. An `any` field that was
--- not sent is nil, not its default.
---@param T any
---@param given table
---@param target? relics.Entity
---@return relics.Value
function Mirror:value(T, given, target)
  local known = {}
  for _, field in ipairs(self.layouts[T]) do
    known[field.name] = given[field.name]
  end
  local value = target and T(target, known) or T(known)
  for _, field in ipairs(self.layouts[T]) do
    if field.kind == "any" and known[field.name] == nil then value[field.name] = nil end
  end
  return value
end

--- Runs a change. If the local world refuses it, that is reported and the others go on.
function Mirror:attempt(change, ...)
  local ok, problem = pcall(change, ...)
  -- An edge that forms a cycle with outdated edges is not reported, because the snapshot sends it again.
  if not (ok or self.seen and tostring(problem):find "relics%[cycle%]") then self.client.report(problem) end
end

--- Applies the body of a batch, and returns its number of batch records.
---@param body string
---@param batchKind integer
---@return integer? records Nil if it is malformed.
function Mirror:applyBatch(body, batchKind)
  local writer, entities = self.client.writer, self.entities
  local function find(id) return entities[id] end
  local function store(entity, T, target, bytes) entity:set(self:value(T, (packer.unpack(bytes, find)), target)) end
  local function relink(source, R, target)
    local edge = R(target, fields.copy(source:get(R, target), self.layouts[R]))
    source:remove(R, target)
    source:set(edge)
  end
  if body ~= "" and batchKind == protocol.CHANGES then self.departed = {} end
  local records, refusal = self.replica:apply(
    body,
    entities,
    self.ids,
    self.spawning,
    self.seen,
    function(...) self:attempt(store, ...) end,
    function(id, C) return writer:holds(id, C) end,
    function(id) self:forget(id) end,
    function(...) self:attempt(relink, ...) end
  )
  if refusal then self.client.report(refusal) end
  if records and batchKind == protocol.LAST_PART then self:listObsolete() end
  return records
end

--- Emits the events of a binary message, skipping those whose type the client lacks.
---@param message string
function Mirror:emit(message)
  local function find(id) return self.entities[id] or self.departed[id] end
  local at = 2
  while at <= #message do
    local event
    event, at = packer.unpack(message, find, at)
    local E = lookup(event[1], "event")
    if E then self:attempt(function() self.world:emit(self:value(E, event[2])) end) end
  end
end

--- Stores a component from JSON, unless the client's own edit is held. Fields that the local type lacks are skipped.
---@param id string
---@param name string
---@param given table
function Mirror:change(id, name, given)
  local entity, C = self.entities[id], lookup(name, "component")
  if not (entity and entity:alive() and C) or self.client.writer:holds(id, C) then return end
  local layout, known = self.layouts[C], {}
  for _, field in ipairs(layout) do
    local value = given[field.name]
    if field.kind == "entity" and type(value) == "string" then
      value = self.entities[value] or relics.null
      self.unresolved = self.unresolved or value == relics.null
    end
    known[field.name] = value
  end
  fields.complete(known, entity, C, layout)
  self:attempt(function()
    entity:set(fields.fromJson(C, layout, known, function(found) return found end))
  end)
end

--- Makes sure that an entity of protocol 1.0 has a copy. An unknown prefab is defined as empty.
---@param id string
---@param prefab string
function Mirror:spawn(id, prefab)
  local entity = self.entities[id]
  if self.seen then self.seen[id] = true end
  if entity and entity:alive() then return end
  self:forget(id)
  local defined = pcall(self.world.getPrefab, self.world, prefab)
  if not defined then self.world:prefab(prefab) end
  entity = self.world:spawn(prefab)
  self.spawning[1] = entity:id()
  self.ids[entity] = id
  self.entities[id] = entity
  self.spawning[1] = 0
end

--- Gives a copy exactly these components. Its transient components stay, as the client's own, and so do held edits.
---@param id string
---@param components? table<string, table>
function Mirror:fill(id, components)
  local entity = self.entities[id]
  if not entity then return end
  components = components or {}
  for _, name in ipairs(json.keys(components)) do
    self:change(id, name, components[name])
  end
  for _, C in ipairs(entity:components()) do
    if not (components[C:name()] or C:options().transient or self.client.writer:holds(id, C)) then entity:remove(C) end
  end
end

--- Spawns or updates the copy of a whole entity from JSON.
---@param payload table The payload of an entity_created.
function Mirror:create(payload)
  self:attempt(self.spawn, self, payload.entity_id, payload.prefab)
  self:fill(payload.entity_id, payload.components)
end

--- Starts to apply a sync_full, which `continueBacklog` spreads over polls.
---@param entities table The entities of a sync_full.
function Mirror:beginBacklog(entities)
  local ids = json.keys(entities)
  self:reset()
  self.backlog = { entities = entities, ids = ids, next = 1, listed = #ids }
end

--- Applies up to `count` entities of a sync_full. An entity that refers to a later one is applied once more at the end.
---@param count integer
function Mirror:continueBacklog(count)
  local backlog = self.backlog --[[@as table]]
  local ids = backlog.ids
  for _ = 1, count do
    local id = ids[backlog.next]
    if not id then
      self.backlog = nil
      return self:listObsolete()
    end
    local entity = backlog.entities[id]
    backlog.next, self.unresolved = backlog.next + 1, false
    self:create { entity_id = id, prefab = entity.prefab, components = entity.components }
    if self.unresolved and backlog.next - 1 <= backlog.listed then ids[#ids + 1] = id end
  end
end

return Mirror
