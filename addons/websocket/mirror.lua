--- A client's copies of the server's entities, and the changes to them: batches from a relics-lua server, or JSON
--- messages from a server of protocol 1.0. The client makes each change inside `world:defer`, so observers see it as a
--- whole. A new snapshot updates the existing copies by mark and sweep: it marks those that it names, and the rest are
--- then despawned.
local History = require "relics.addons.websocket.history" --[[@as relics.websocket.History]]
local endpoint = require "relics.addons.net.endpoint" --[[@as relics.net.Endpoint]]
local fields = require "relics.addons.net.fields" --[[@as relics.net.Fields]]
local json = require "relics.json"
local native = require "relics.addons.websocket.native" --[[@as relics.websocket.Native]]
local packer = require "relics.addons.websocket.packer" --[[@as relics.websocket.Packer]]
local protocol = require "relics.addons.websocket.protocol" --[[@as relics.websocket.Protocol]]
local relics = require "relics"
local values = require "relics.addons.websocket.values" --[[@as relics.websocket.Values]]

local NONE = {}

---@class relics.websocket.Mirror
---@field world relics.World The local world.
---@field client relics.websocket.ClientImpl The client that uses the mirror, or that last did.
--- The copies, by the server's id: an integer, or a name in protocol 1.0. A removed copy that a restore has brought
--- back has no such id, and is its own key until the next snapshot removes it.
---@field entities table<any, relics.Entity>
---@field ids table<relics.Entity, any> The server's ids, by copy.
---@field spawning [integer] The local id of a new copy that is not yet in both `entities` and `ids`, or 0.
---@field departed table<any, relics.Entity> The copies that the last batch removed, for the events that follow it.
---@field layouts table<relics.Type, relics.websocket.Layout> The fields of the local types.
--- By local type, the names of the server's fields: true if the local field is of the same kind, and otherwise false.
---@field serverFields table<relics.Type, table<string, boolean>>
---@field reported table<string, true> The missing codecs and classes that were reported since the last snapshot began.
---@field rounded? table<number, true> The `rounded` of the JSON message that is being applied.
---@field history relics.websocket.History The local ids of removed copies.
---@field observer? relics.Observer Hears of restores.
---@field restored boolean The world has been restored, and the client has yet to ask for a snapshot.
---@field reusesIds boolean The world has been restored before, so it can give out the ids of removed copies again.
---@field witness any The server's id of a copy that was alive when `checkReplaced` last looked, or false.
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
    self.history, self.restored, self.reusesIds, self.witness = History.new(world), false, false, false
    self.layouts = values.layouts()
  end
  -- The last observer may have gone with the script that was loading when it was registered.
  if self.observer then self.observer:remove() end
  self.client, self.observer = client, world:observe(world, { onRestore = function() self:noteRestore() end })
  mirrors[world][url] = self
  return self
end

--- Stops observing the world if no later client can take the mirror over.
function Mirror:release()
  local isLatest = mirrors[self.world][self.client.options.url] == self
  if not isLatest and endpoint.isOpen(self.world) then self.observer:remove() end
end

--- Forgets the copies that are not alive.
function Mirror:forgetDead()
  for id, entity in pairs(self.entities) do
    if not entity:alive() then self:forget(id) end
  end
end

--- Finds the copies in a world that has just been restored. This cannot wait for a poll, by when the client's own new
--- entities may have the ids of copies.
function Mirror:noteRestore()
  self.restored, self.reusesIds = true, true
  self:forgetDead()
  for _, entity in ipairs(self.history:survivors()) do
    if not self.ids[entity] then
      self.ids[entity], self.entities[entity] = entity, entity
    end
  end
end

--- Catches up with the client's own spawns and reloads. It is called once a poll.
function Mirror:refresh()
  if self.reusesIds then self.history:forgetReused(self.ids) end
  values.refreshCodecs(self.layouts)
end

--- Whether the world has been restored, or has lost all of its copies, since the last call.
---@return boolean
function Mirror:checkReplaced()
  local entities, restored = self.entities, self.restored
  self.restored = false
  if entities[self.witness] and entities[self.witness]:alive() then return restored end
  local hadCopies = false
  for id, entity in pairs(entities) do
    hadCopies, self.witness = true, id
    if entity:alive() then return restored end
  end
  self:forgetDead()
  return restored or hadCopies
end

--- Drops the schema and any snapshot under way, and prepares for a new snapshot.
function Mirror:reset()
  if self.replica then self.replica:close() end
  self.replica, self.layouts, self.serverFields, self.reported = nil, values.layouts(), {}, {}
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

--- The server's id of an entity. It is nil for a dead one, and false for any other value that is not a copy.
---@param value any
---@return any
function Mirror:idOf(value) return fields.liveId(value, self.world) and (self.ids[value] or false) end

--- As `idOf`, but gives the entity's name in protocol 1.0.
---@param value any
---@return string|false?
function Mirror:nameOf(value)
  local id = self:idOf(value)
  return type(id) == "number" and protocol.name(value, id) or id
end

--- Stops treating an entity as a copy, without despawning it.
---@param id any
function Mirror:forget(id)
  local entity = self.entities[id]
  if not entity then return end
  self.history:add(entity)
  self.entities[id], self.ids[entity], self.departed[id] = nil, nil, entity
  if self.client.writer then self.client.writer:forget(id) end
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

--- Matches the server's fields of a type to the local ones, and reports those that both have but that cannot be copied.
---@param T relics.Type
---@param layout any[]
---@return table<string, boolean>
function Mirror:matchFields(T, layout)
  local own, indexOf, matches = native.layout(T), {}, {}
  for i = 1, #own, 3 do
    indexOf[own[i]] = i
  end
  for i = 1, #layout, 3 do
    local name, at = layout[i], indexOf[layout[i]]
    if at then matches[name] = own[at + 1] == layout[i + 1] and own[at + 2] == layout[i + 2] end
    if at and not matches[name] then
      self.client.report(("%s.%s is of another kind on the server, and is not copied"):format(T:name(), name))
    end
  end
  return matches
end

--- Starts a snapshot: matches the server's packed schema to the local types by name, and makes a replica for it.
---@param bytes string
function Mirror:adoptSchema(bytes)
  local types, serverFields = {}, {}
  for i, entry in ipairs((packer.unpack(bytes, function() end))) do
    local T = entry.role ~= "event" and lookup(entry.name, entry.role) or nil
    local granted = self.client.writer.held[T] ~= nil
    types[i] = { type = T, relationship = entry.role == "relationship", layout = entry.layout, granted = granted }
    if T then serverFields[T] = self:matchFields(T, entry.layout) end
  end
  self:reset()
  self.replica, self.serverFields = native.replica(self.world, types), serverFields
end

--- As `packer.unpack`, and reports a class that the client lacks.
---@param bytes string
---@param find fun(id: integer): relics.Entity?
---@param at? integer
---@return any
---@return integer next
function Mirror:unpack(bytes, find, at)
  local value, after, unknown = packer.unpack(bytes, find, at)
  local problem = unknown
    and ("there is no class '%s', so its instances arrive as plain tables"):format(protocol.quote(unknown))
  if problem and not self.reported[problem] then
    self.reported[problem] = true
    self.client.report(problem)
  end
  return value, after
end

--- Decodes the changed fields of a value, and merges them into `current`. A problem with a codec is reported.
---@param T any
---@param changes table<string, any>
---@param current? any A view of the component or edge.
---@param target? relics.Entity
---@return relics.Value
function Mirror:value(T, changes, current, target)
  local layout, withCodecs = self.layouts[T], protocol.usesCodecs(self.client)
  local problem = values.convert(T, layout, changes, "decode", withCodecs)
  if problem and not self.reported[problem] then
    self.reported[problem] = not withCodecs or nil
    self.client.report(problem)
  end
  return values.merge(T, layout, changes, current, target)
end

--- The changes that a packed value makes to the local type's fields, apart from those in `held`. A field that the
--- server has but did not send is nil. Without a schema, as for an event, all fields count.
---@param T any
---@param given table
---@param held? table<string, any>
---@return table<string, any>
function Mirror:changesOf(T, given, held)
  local changes, matches = {}, self.serverFields[T]
  for _, field in ipairs(self.layouts[T]) do
    local name = field.name
    if (not matches or matches[name]) and not (held or NONE)[name] then
      changes[name] = given[name]
      if given[name] == nil and (field.kind == "any" or field.kind == "entity") then changes[name] = values.NIL end
    end
  end
  return changes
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
  local function store(entity, T, target, bytes, held)
    local changes = self:changesOf(T, (self:unpack(bytes, find)), held)
    local current
    if target then
      current = entity:has(T, target) and entity:get(T, target)
    else
      current = entity:has(T) and entity:get(T)
    end
    entity:set(self:value(T, changes, current, target))
  end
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
    event, at = self:unpack(message, find, at)
    local E = lookup(event[1], "event")
    if E then self:attempt(function() self.world:emit(self:value(E, self:changesOf(E, event[2]))) end) end
  end
end

--- Whether decoded JSON is, or holds, a float that stands for an integer of more than 64 bits.
---@param item any
---@return boolean
function Mirror:isRounded(item)
  if type(item) ~= "table" then return math.type(item) == "float" and self.rounded[item] or false end
  for _, member in next, item do
    if self:isRounded(member) then return true end
  end
  return false
end

--- Stores a component from JSON, apart from the fields that the client's own edit holds and that the local type lacks.
---@param id string
---@param name string
---@param given table
function Mirror:change(id, name, given)
  local entity, C = self.entities[id], lookup(name, "component")
  if not (entity and entity:alive() and C) then return end
  local held, changes = self.client.writer:holds(id, C), {}
  if held == true then return end
  for _, field in ipairs(self.layouts[C]) do
    local item = given[field.name]
    if item == nil or held and held[field.name] then
      item = nil
    elseif self.rounded and not field.kind:find "^f" and self:isRounded(item) then
      self.client.report(
        ("%s.%s holds an integer that does not fit 64 bits, and is not copied"):format(name, field.name)
      )
      item = nil
    elseif field.kind == "entity" and (type(item) == "string" or item == json.null) then
      self.unresolved = self.unresolved or item ~= json.null and not self.entities[item]
      item = self.entities[item] or values.NIL
    elseif field.kind == "any" then
      item = values.fromJson(field, item)
    end
    changes[field.name] = item
  end
  self:attempt(function() entity:set(self:value(C, changes, entity:has(C) and entity:get(C))) end)
end

--- Makes sure that an entity of protocol 1.0 has a copy. An unknown prefab is defined as empty, and a known one
--- gives only its root, since the server sends each entity.
---@param id string
---@param prefab string
function Mirror:spawn(id, prefab)
  local entity = self.entities[id]
  if self.seen then self.seen[id] = true end
  if entity and entity:alive() then return end
  self:forget(id)
  local defined = pcall(self.world.getPrefab, self.world, prefab)
  if not defined then self.world:prefab(prefab) end
  self.spawning[1] = native.spawnRoot(self.world, prefab)
  entity = self.world:entity(self.spawning[1]) --[[@as relics.Entity]]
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
