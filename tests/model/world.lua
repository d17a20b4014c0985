--- The model's world: spawning, scopes and commits.
---
--- The API leaves ids and some orders open. The `oracle` says what the real world chose, and the model follows it
--- wherever that choice is allowed.
local delivery = require "tests.model.delivery"
local disabling = require "tests.model.disabling"
local parts = require "tests.model.parts"
local patterns = require "tests.model.patterns"
local queries = require "tests.model.queries"
local schema = require "tests.model.schema"
local snapshots = require "tests.model.snapshots"
local store = require "tests.model.store"
local systems = require "tests.model.systems"
local timers = require "tests.model.timers"
local trees = require "tests.model.trees"

local filter = store.filter

local World = {}
World.__index = World
World.system, World.onError, World.tick = systems.add, systems.onError, systems.tick
World.after, World.cancel, World.match = timers.after, timers.cancel, patterns.new
store.Entity.clone, store.Entity.child = trees.clone, trees.find

local Type = {}

--- Makes a value. A bare type has the same `type` and `given`, and so stands for its defaults.
function Type.__call(type, first, second)
  if type.role == "relationships" then return { type = type, target = first, given = second or {} } end
  return { type = type, given = first }
end

function World.new(oracle)
  local types = {}
  for name, description in pairs(schema.named) do
    local type = setmetatable(store.copy(description), Type)
    type.type, type.given = type, {}
    types[name] = type
  end
  local world = { oracle = oracle, types = types, depth = 0, locks = 0, clock = 0 }
  world.entities, world.prefabs, world.observers, world.notices = {}, {}, {}, {}
  world.schedule, world.histories, world.trees = {}, {}, {}
  world.timers, world.lastTimer, world.seconds = {}, 0, 0
  return setmetatable(world, World)
end

function World:create(prefab)
  local entity = store.newEntity(self, self.oracle.id(), prefab)
  table.insert(self.entities, entity)
  return entity
end

--- A tree, or a variant of one, is kept as it was written.
function World:prefab(name, ...)
  local node = trees.child(nil, ...)
  if node.children[1] then
    self.trees[name] = node.prefab and trees.extend(self.trees[node.prefab], node) or node
    return
  end
  local holder = store.newEntity(self)
  for _, value in ipairs { ... } do
    local record = store.put(holder, value)
    local former = store.find(
      self.prefabs[name] or {},
      record.type,
      function(old) return old.fields.v == record.fields.v and old.fields.to == record.fields.to end
    )
    if former and record.type.shared then record.fields = former.fields end
    record.owner = nil
  end
  self.prefabs[name] = holder.records
end

local function fill(entity, prefab, values)
  for _, template in ipairs(entity.home.prefabs[prefab] or {}) do
    local record = store.put(entity, { type = template.type, given = template.fields })
    if template.type.shared then record.fields = template.fields end
  end
  store.putAll(entity, values, true)
  return entity
end

local function build(world, values)
  local prefab = type(values[1]) == "string" and values[1] or nil
  values = { table.unpack(values, prefab and 2 or 1) }
  store.check(nil, values)
  if world.trees[prefab] then return trees.spawn(world, world.trees[prefab], prefab, values, fill) end
  return fill(world:create(prefab), prefab, values)
end

function World:spawn(...)
  local entity = build(self, { ... })
  self:flush()
  return entity
end

function World:spawnMany(count, ...)
  local values = { ... }
  local init = table.remove(values)
  self:scope(false, function()
    for i = 1, count do
      init(build(self, values), i)
    end
  end)
end

function World:clear()
  for _, entity in ipairs(self.entities) do
    entity.pendingDelete = true
  end
  self:flush()
end

function World.compact() end

function World:snapshot(options) return options and parts.take(self, options.query) or snapshots.take(self) end
function World:restore(saved, options) return (options and parts.merge or snapshots.restore)(self, saved) end

function World:time() return self.seconds end
function World:count() return self:query():includeDisabled():count() end
function World:query(...) return queries.new(self, ...) end
function World:createIndex(_, query, options) return queries.index(query, options) end

function World:traverse(start, type, options)
  local found, seen, at = { { start, 0 } }, { [start] = true }, 1
  for _, step in ipairs(found) do
    local function reach(entity)
      if not seen[entity] then table.insert(found, { entity, step[2] + 1 }) end
      seen[entity] = true
    end
    for _, edge in ipairs(options.direction ~= "in" and step[1]:outgoing(type) or {}) do
      reach(edge.target)
    end
    for _, edge in ipairs(options.direction ~= "out" and step[1]:incoming(type) or {}) do
      reach(edge.source)
    end
  end
  return function()
    at = at + 1
    return table.unpack(found[at] or {})
  end
end

--- Runs `fn` with changes staged. A `locked` scope forbids a commit.
function World:scope(locked, fn)
  local lock = locked and 1 or 0
  self.depth, self.locks = self.depth + 1, self.locks + lock
  local ok, message = pcall(fn)
  self.depth, self.locks = self.depth - 1, self.locks - lock
  self:flush()
  if not ok then error(message, 0) end
end

function World:defer(fn) self:scope(false, fn) end

function World:observe(subject, handlers)
  local observer = { subject = subject, handlers = type(handlers) == "function" and { onEvent = handlers } or handlers }
  observer.members = type(subject) == "table" and subject.yields and store.setOf(subject:entities())
  function observer.remove() observer.handlers = {} end
  table.insert(self.observers, observer)
  return observer
end

--- Queues a notice: `{ subject, kind, arguments... }`. The subject of a spawn or despawn is the entity's prefab.
function World:post(notice) table.insert(self.notices, notice) end

function World:emit(event)
  self:post { subject = event.type, kind = "onEvent", { v = event.given.v } }
  self:flush()
end

local function spreadDeath(entity)
  entity.pendingDelete, entity.dying = true, true
  for _, edge in ipairs(entity.inbound) do
    if edge.type.cascadeDelete and not edge.dropped and not edge.owner.dying then spreadDeath(edge.owner) end
  end
end

--- The death of its target is a change to an entity field.
function World:announceDeaths()
  for _, entity in ipairs(self.entities) do
    for _, record in ipairs(entity.records) do
      local target = record.fields.to
      if target and target.dying and not target.dead then store.announce(record, "to", target, false, true) end
    end
  end
end

local function applyRecord(world, record)
  local owner = record.owner
  local ends = owner.dying or (record.target and record.target.dying)
  if ends or record.dropped then
    local value =
      store.view { type = record.type, owner = owner, target = record.target, fields = store.copy(record.fields) }
    if not record.staged then
      world:post { subject = record.type, kind = "onRemove", owner, value, owner.dying or false }
    end
    -- A dying entity keeps its components for its observers to read.
    record.dropped = false
    if record.staged or record.target or not ends then store.unlink(record) end
  elseif record.staged then
    world:post { subject = record.type, kind = "onAdd", owner, store.view(record) }
    record.staged = false
    store.stamp(record)
  end
end

local function applyEntity(world, entity)
  local subject = entity.origin or world
  if entity.staged and not entity.dying then
    entity.staged = false
    world:post { subject = subject, kind = "onSpawn", entity }
  end
  for _, record in ipairs { table.unpack(entity.records) } do
    applyRecord(world, record)
  end
  if entity.dying and not entity.staged then world:post { subject = subject, kind = "onDespawn", entity } end
end

local function postMatches(world, observer)
  for _, entity in ipairs(world.entities) do
    local matches = observer.subject:contains(entity) or nil
    if matches ~= observer.members[entity] then
      world:post { observer = observer, kind = matches and "onAdd" or "onRemove", entity }
    end
    observer.members[entity] = matches
  end
end

local function freeEntity(entity)
  while entity.records[1] or entity.inbound[1] do
    store.unlink(entity.records[1] or entity.inbound[1])
  end
  entity.dead = true
end

--- Applies what is staged and tells the observers. Returns whether any may have staged more.
local function round(world)
  local despawned = filter(world.entities, function(entity) return entity.pendingDelete end)
  for _, entity in ipairs(despawned) do
    spreadDeath(entity)
  end
  if despawned[1] then world:announceDeaths() end
  disabling.commit(world)
  for _, entity in ipairs(world.entities) do
    applyEntity(world, entity)
  end
  for _, observer in ipairs(world.observers) do
    if observer.members then postMatches(world, observer) end
  end
  local notices = world.notices
  world.notices, world.depth, world.locks = {}, world.depth + 1, world.locks + 1
  local heard = delivery.run(world, notices)
  world.depth, world.locks = world.depth - 1, world.locks - 1
  world.entities = filter(world.entities, function(entity)
    if entity.dying then freeEntity(entity) end
    return not entity.dying
  end)
  return heard
end

function World:commit()
  if self.locks > 0 then store.raise "busy" end
  repeat
  until not round(self)
end

function World:flush()
  if self.depth == 0 then self:commit() end
end

return World
