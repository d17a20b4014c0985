--- A client's copy of the server's entities, and the changes to it: batches from our own server, or JSON messages from
--- one of protocol 1.0. The caller defers the world, so observers see each as a whole.
local fields = require "relics.addons.net.fields" --[[@as relics.net.Fields]]
local json = require "relics.json"
local native = require "relics.addons.websocket.native" --[[@as relics.websocket.Native]]
local packer = require "relics.addons.websocket.packer" --[[@as relics.websocket.Packer]]
local protocol = require "relics.addons.websocket.protocol" --[[@as relics.websocket.Protocol]]
local relics = require "relics"

---@class relics.websocket.Mirror
---@field world relics.World
---@field client relics.websocket.ClientImpl The one that fills it now.
---@field entities table<any, relics.Entity> By the server's id: an integer, or a name in protocol 1.0.
---@field ids table<relics.Entity, any> The reverse.
---@field spawning [integer] The local id of a copy that those two have yet to list, or 0.
---@field departed table<any, relics.Entity> Those that the last batch removed, for the events that follow it.
---@field layouts table<relics.Type, relics.net.Layout>
---@field seen? table<any, true> While a snapshot replaces older copies, the ids that it has confirmed.
---@field obsolete? any[] Once it has all come, the ids that it has not.
---@field backlog? { entities: table, ids: string[], next: integer, listed: integer } What is left of a sync_full.
---@field unresolved? boolean A field has named an entity that is not there.
---@field replica? relics.websocket.Replica
local Mirror = {}
Mirror.__index = Mirror

--- By world and URL. A mirror outlives its client, so that the next one finds its entities instead of doubling them.
---@type table<relics.World, table<string, relics.websocket.Mirror>>
local mirrors = setmetatable({}, { __mode = "k" })

--- The mirror that the last client of this URL left, or else a new one.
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

--- Makes ready for a snapshot.
function Mirror:reset()
  if self.replica then self.replica:close() end
  self.replica, self.layouts = nil, protocol.layouts()
  self.seen, self.obsolete, self.backlog = next(self.entities) and {}, nil, nil
end

--- Removes a copy that there was no memory to list.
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

---@param id any
function Mirror:forget(id)
  local entity = self.entities[id]
  if not entity then return end
  self.entities[id], self.ids[entity], self.departed[id] = nil, nil, entity
  self.client.writer:forget(id)
end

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

--- Removes some of those, unless they have come since. After the last, `obsolete` is nil.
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

--- A value of a local type from the server's fields. Those that it lacks are left out, and nil stays nil.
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
  -- An edge that closes a loop with outdated ones is no fault: the snapshot brings it again.
  if not (ok or self.seen and tostring(problem):find "relics%[cycle%]") then self.client.report(problem) end
end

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

--- Stores fields from JSON. Names that the local type lacks are skipped.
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

--- Gives an entity exactly these components. Its transient ones stay, as the client's own.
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

---@param payload table Of an entity_created.
function Mirror:create(payload)
  self:attempt(self.spawn, self, payload.entity_id, payload.prefab)
  self:fill(payload.entity_id, payload.components)
end

---@param entities table Of a sync_full.
function Mirror:beginBacklog(entities)
  local ids = json.keys(entities)
  self:reset()
  self.backlog = { entities = entities, ids = ids, next = 1, listed = #ids }
end

--- Applies some entities of a sync_full. One that names a later one goes to the end of the list, once.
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
