--- The model's entities: what the API promises of them, in the plainest Lua.
---
--- A component or an edge is a record `{ type, owner, target, fields, staged, dropped }`. It is `staged` from its
--- addition until the commit, and `dropped` from its removal until the commit. An entity is `pendingDelete` from its
--- despawn on, `dying` while its observers run, and then `dead`.
local disabling = require "tests.model.disabling"

local store = {}

function store.raise(code) error(("relics[%s]"):format(code), 0) end

function store.copy(fields)
  local copied = {}
  for name, value in pairs(fields) do
    copied[name] = value
  end
  return copied
end

function store.filter(list, keep)
  local kept = {}
  for i = 1, #list do
    if keep(list[i]) then kept[#kept + 1] = list[i] end
  end
  return kept
end

function store.setOf(list)
  local set = {}
  for _, item in ipairs(list) do
    set[item] = true
  end
  return set
end

--- Whether calls on an entity see a record.
function store.visible(record)
  return not (record.dropped or record.owner.pendingDelete or (record.target and record.target.pendingDelete))
end

--- Whether queries see it.
function store.committed(record)
  return not (record.staged or record.owner.dying or (record.target and record.target.dying))
end

--- The first of a list's records that is of `type`, is `seen`, and has `other` (if given) at its end `side`.
function store.find(records, type, seen, other, side)
  for i = 1, #records do
    local record = records[i]
    if record.type == type and seen(record) and (not other or record[side or "target"] == other) then return record end
  end
end

--- The record that a query's term stands for, among those that are `seen`.
function store.locate(entity, term, seen)
  if term.incoming then return store.find(entity.inbound, term.type, seen, term.other, "owner") end
  if term.via then
    local edge = store.find(entity.records, term.via, seen)
    return edge and store.find(edge.target.records, term.type, seen)
  end
  return store.find(entity.records, term.type, seen, term.other)
end

--- The types, by name, of which an entity has any record at either end.
function store.typesOf(entity)
  local types, records, inbound = {}, entity.records, entity.inbound
  for i = 1, #records + #inbound do
    local type = (records[i] or inbound[i - #records]).type
    types[type.name] = type
  end
  return types
end

local function held(record) return not record.dropped end
local function any() return true end

local function remove(list, item)
  for i = 1, #list do
    if list[i] == item then return table.remove(list, i) end
  end
end

local function link(record)
  table.insert(record.owner.records, record)
  if record.target then table.insert(record.target.inbound, record) end
end

function store.unlink(record)
  remove(record.owner.records, record)
  if record.target then remove(record.target.inbound, record) end
end

--- Notes that a record of a monitored component has changed, or has been added, at this moment.
function store.stamp(record)
  local world = record.owner.home
  world.clock = world.clock + 1
  record.changedAt = world.clock
end

--- Tells `changed` queries and observers of a change to a field. `died` says that it is the death of `old`.
function store.announce(record, name, old, new, died)
  if not record.type.monitored or record.staged then return end
  store.stamp(record)
  if record.owner.pendingDelete then return end
  local notice = { subject = record.type, kind = "onChange", died = died, record.owner, name, old, new }
  notice.doubtful = record.dropped and record -- It counts if the removal is taken back.
  record.owner.home:post(notice)
end

local function write(record, name, value)
  local old, new = record.fields[name], value or false
  record.fields[name] = new
  if old ~= new then store.announce(record, name, old, new) end
end

--- What a stored value reads as. An entity field goes on holding an entity that has been despawned, but reads nil.
function store.asRead(value)
  if type(value) == "table" and not value:alive() then return nil end
  return value or nil
end

function store.read(record, name)
  if record.fields[name] == nil then store.raise "unknown_field" end
  return store.asRead(record.fields[name])
end

local View = {}

function View.__index(view, name)
  local record = rawget(view, 1)
  if name == "source" then return record.owner end
  if name == "target" then return record.target end
  return store.read(record, name)
end

function View.__newindex(view, name, value)
  local record = rawget(view, 1)
  write(record, name, value)
  record.owner.home:flush()
end

function store.view(record)
  if not record.target and not next(record.type.fields) then return true end
  return setmetatable({ record }, View)
end

local function drop(record)
  record.dropped = true
  if record.staged then store.unlink(record) end
end

local function reaches(from, type, goal)
  if from == goal then return true end
  for _, record in ipairs(from.records) do
    if record.type == type and store.visible(record) and reaches(record.target, type, goal) then return true end
  end
  return false
end

--- Raises if the values cannot be given to `entity`, which is nil for one that is yet to be spawned.
function store.check(entity, values)
  if entity and entity.dead then store.raise "dead_entity" end
  for _, value in ipairs(values) do
    if value.target and value.target.pendingDelete then store.raise "dead_entity" end
  end
  for _, value in ipairs(values) do
    local lasts = entity and value.target and not entity.pendingDelete
    if lasts and value.type.acyclic and reaches(value.target, value.type, entity) then store.raise "cycle" end
  end
end

--- Sets or patches one value, without the components that it requires.
function store.put(entity, value, patch)
  local type, target = value.type, value.target
  if type.exclusive then
    for _, other in ipairs(store.filter(entity.records, held)) do
      if other.type == type and other.target ~= target then drop(other) end
    end
  end
  local record = store.find(entity.records, type, any, target)
  if not record then
    record = { type = type, owner = entity, target = target, fields = store.copy(type.fields), staged = true }
    link(record)
  elseif record.dropped then
    record.dropped, patch = false, false
    store.unlink(record)
    link(record)
  end
  if type.shared then record.fields = store.copy(record.fields) end
  for _, name in ipairs(type.order) do
    local given = value.given[name]
    if given ~= nil or not patch then write(record, name, given or type.fields[name]) end
  end
  return record
end

function store.putAll(entity, values, patch)
  values = store.filter(values, function(value) return not (value.target and entity.pendingDelete) end)
  local added = store.filter(
    values,
    function(value) return not store.find(entity.records, value.type, held, value.target) end
  )
  for _, value in ipairs(values) do
    store.put(entity, value, patch)
  end
  for _, value in ipairs(added) do
    local needed = entity.home.types[value.type.requires]
    if needed and not store.find(entity.records, needed, held) then store.put(entity, needed) end
  end
end

function store.dropAll(entity, type, target)
  if entity.pendingDelete then return end
  for _, record in ipairs(store.filter(entity.records, held)) do
    if record.type == type and (not target or record.target == target) then drop(record) end
  end
end

local Entity = {}
Entity.__index = Entity
store.Entity = Entity

function store.newEntity(world, id, prefab)
  local entity = { home = world, number = id, origin = prefab, records = {}, inbound = {}, staged = true }
  entity.switchedOff, entity.off = false, false
  return setmetatable(entity, Entity)
end

function Entity:id() return self.number end
function Entity:alive() return not self.pendingDelete end
function Entity:prefab() return self.origin end

function Entity:get(type, target)
  local record = store.find(self.records, type, self.dying and held or store.visible, target)
  return record and store.view(record)
end

function Entity:has(type, target) return self:get(type, target) ~= nil end

function Entity:target(type)
  local edge = self:get(type)
  return edge and edge.target
end

local function edges(records, type)
  local views = {}
  for i = 1, #records do
    local record = records[i]
    if record.type == type and store.visible(record) then views[#views + 1] = store.view(record) end
  end
  return views
end

function Entity:outgoing(type) return edges(self.records, type) end
function Entity:incoming(type) return edges(self.inbound, type) end
function Entity:countOutgoing(type) return #self:outgoing(type) end
function Entity:countIncoming(type) return #self:incoming(type) end

function Entity:write(type, name, value)
  if self.dead then store.raise "dead_entity" end
  store.view(store.find(self.records, type, held) or store.raise "missing_component")[name] = value
end

local function assign(entity, values, patch)
  store.check(entity, values)
  store.putAll(entity, values, patch)
  entity.home:flush()
end

function Entity:set(...) assign(self, { ... }, false) end
function Entity:patch(...) assign(self, { ... }, true) end

function Entity:remove(type, target)
  store.dropAll(self, type, target)
  self.home:flush()
end

function Entity:despawn()
  self.pendingDelete = true
  self.home:flush()
end

function Entity:parent() return self:target(self.home.types.ChildOf) end

function Entity:children()
  local children = {}
  for i, edge in ipairs(self:incoming(self.home.types.ChildOf)) do
    children[i] = edge.source
  end
  return children
end

local function switch(entity, off)
  if entity.dead then store.raise "dead_entity" end
  if entity:alive() then disabling.switch(entity, off) end
  entity.home:flush()
end

function Entity:disable() switch(self, true) end
function Entity:enable() switch(self, false) end
function Entity:enabled() return self:alive() and not self.off end

return store
