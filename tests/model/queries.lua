--- The model's queries, loops and indexes. They test every entity, every time.
local History = require "tests.model.history"
local store = require "tests.model.store"

local queries = {}

local locate = store.locate

local function count(entity, terms, seen)
  local found = 0
  for i = 1, #terms do
    if locate(entity, terms[i], seen) then found = found + 1 end
  end
  return found
end

local Query = {}
Query.__index = Query

--- A query is a list of tests `(entity, seen)`, and one of the terms that it yields.
function queries.new(world, ...)
  local yields = { ... }
  local needed = store.filter(yields, function(term) return not term.optional end)
  return setmetatable({ world = world, yields = yields, history = History.new(world, {}) }, Query):with(
    table.unpack(needed)
  )
end

function Query:refine(test)
  local refined = setmetatable(store.copy(self), Query)
  refined[#refined + 1], refined.history = test, History.new(self.world, self.history.terms)
  return refined
end

function Query:with(...)
  local terms = { ... }
  return self:refine(function(entity, seen) return count(entity, terms, seen) == #terms end)
end

function Query:without(...)
  local terms = { ... }
  return self:refine(function(entity, seen) return count(entity, terms, seen) == 0 end)
end

function Query:any(...)
  local terms = { ... }
  return self:refine(function(entity, seen) return count(entity, terms, seen) > 0 end)
end

function Query:withIncoming(type, source) return self:with { type = type, other = source, incoming = true } end

function Query:withoutIncoming(type, source) return self:without { type = type, other = source, incoming = true } end

function Query:includeDisabled()
  local refined = self:with()
  refined.seesDisabled = true
  return refined
end

function Query:fromPrefab(name)
  return self:refine(function(entity) return entity.origin == name end)
end

--- Whether an index, or an array of entities, has an entity now.
local function has(set, entity)
  if set.contains then return set:contains(entity) end
  return store.setOf(set)[entity] or false
end

--- A loop asks a set only when it begins. A query of the model has one at most.
local function withSet(query, set, within)
  local refined = query:with()
  function refined.inSet(entity) return has(set, entity) == within end
  return refined
end

function Query:withIndex(set) return withSet(self, set, true) end
function Query:withoutIndex(set) return withSet(self, set, false) end

function Query:changed(term)
  local refined = self:with(term)
  table.insert(refined.history.terms, term)
  return refined
end

function Query:where(predicate)
  local refined = self:with()
  refined.predicate = predicate
  return refined
end

function Query:sortedBy(type, name, direction)
  local refined = self:with()
  function refined.keyOf(entity)
    local record = store.find(entity.records, type, store.committed)
    return record and record.fields[name] * (direction == "desc" and -1 or 1) or math.huge
  end
  return refined
end

function Query:parentsFirst(type)
  local refined = self:with()
  refined.hierarchy = type
  return refined
end

--- How many edges the longest path from an entity has.
function queries.depthOf(entity, type)
  local depth = 0
  for _, record in ipairs(entity.records) do
    if record.type == type and store.committed(record) then
      depth = math.max(depth, queries.depthOf(record.target, type) + 1)
    end
  end
  return depth
end

--- The matches among a list of entities, sorted stably. A loop takes its order from the real world instead.
function Query:inOrder(entities)
  local matches, ranks = store.filter(entities, function(entity) return self:contains(entity) end), {}
  for i, entity in ipairs(matches) do
    ranks[entity] = { queries.depthOf(entity, self.hierarchy), self.keyOf and self.keyOf(entity) or 0, i }
  end
  table.sort(matches, function(a, b)
    a, b = ranks[a], ranks[b]
    local at = a[1] ~= b[1] and 1 or a[2] ~= b[2] and 2 or 3
    return a[at] < b[at]
  end)
  return matches
end

--- What a loop yields after the entity, and then any `extra` argument.
function Query:views(entity, extra)
  local views = {}
  for i, term in ipairs(self.yields) do
    local record = locate(entity, term, store.committed)
    views[i] = record and store.view(record)
  end
  views[#self.yields + 1] = extra
  return table.unpack(views, 1, #self.yields + 1)
end

function Query:passes(entity, seen)
  for i = 1, #self do
    if not self[i](entity, seen) then return false end
  end
  return true
end

function Query:matchesTerms(entity)
  if entity.staged or entity.dying or entity.hidden and not self.seesDisabled then return false end
  return self:passes(entity, store.committed)
end

--- Whether an entity matches, apart from its changes and the predicate.
function Query:admits(entity) return self:matchesTerms(entity) and (not self.inSet or self.inSet(entity)) end

function Query:accepts(entity) return not self.predicate or self.predicate(entity, self:views(entity)) end

function Query:contains(entity) return self:admits(entity) and self.history:reports(entity) and self:accepts(entity) end

function Query:entities()
  return store.filter(self.world.entities, function(entity) return self:contains(entity) end)
end

function Query:count() return #self:entities() end

--- Whether a loop that has come to one of its entities visits it.
function Query:visits(entity)
  if entity.pendingDelete or entity.off and not self.seesDisabled then return false end
  return self:matchesTerms(entity) and self:passes(entity, store.visible) and self:accepts(entity)
end

--- The matches that no staged change has ended.
function Query:current()
  return store.filter(self:entities(), function(entity) return self:visits(entity) end)
end

function Query:first() return self:current()[1] end

--- Begins a loop, and returns a function that takes it to its next visit and says whether it goes on. A body that
--- returns true breaks.
function Query:begin(body, extra)
  local history, at = self.history, 0
  local admitted = store.filter(self.world.entities, function(entity) return self:admits(entity) end)
  local entities = self.world.oracle.order(store.filter(admitted, function(entity) return history:reports(entity) end))
  history:consume(admitted)

  local function visitNext()
    while at < #entities do
      at = at + 1
      local entity = entities[at]
      if self:visits(entity) then return not body(entity, self:views(entity, extra)) end
      history:keep(entity)
    end
    return false
  end

  return function()
    local ok, result = pcall(visitNext)
    if ok and result then return true end
    history.unreached = table.move(entities, at + 1, #entities, 1, {})
    if ok then return false end
    history:keepUnreached()
    error(result, 0)
  end
end

function Query:each(body, extra)
  self.world:scope(true, function()
    local step = self:begin(body, extra)
    repeat
    until not step()
  end)
end

--- Changes the entities that a loop would visit, in the real world's order.
function Query:bulk(values, change)
  local entities = self.world.oracle.order(self:current())
  store.check(nil, values)
  for _, entity in ipairs(entities) do
    store.check(entity, values)
  end
  for _, entity in ipairs(entities) do
    change(entity)
  end
  self.world:flush()
end

function Query:set(...)
  local values = { ... }
  self:bulk(values, function(entity) store.putAll(entity, values) end)
end

function Query:remove(type)
  self:bulk({}, function(entity) store.dropAll(entity, type) end)
end

function Query:despawn()
  self:bulk({}, function(entity) entity.pendingDelete = true end)
end

function Query:column(type, name)
  local entities, column = self:entities(), {}
  function column.fill(_, value)
    self.world:defer(function()
      for _, entity in ipairs(entities) do
        store.view(store.find(entity.records, type, store.committed))[name] = value
      end
    end)
  end
  return column
end

--- An index, materialized or not, asks its query at each read.
function queries.index(query, options)
  local index = {}
  function index.count() return query:count() end
  function index.entities() return query:entities() end
  function index.contains(_, entity) return query:contains(entity) end

  function index.iter()
    local entities = query:current()
    return function() return table.remove(entities) end
  end

  function index.find(_, value)
    local type, name = table.unpack(options.key)
    return store.filter(query:entities(), function(entity)
      local record = store.find(entity.records, type, store.committed)
      -- A despawned entity finds those that name it until it is freed.
      local names = record and name == "to" and value and record.fields.to == value and not value.dead
      return names or record and queries.keyOf(record, name) == value
    end)
  end
  return index
end

--- What `find` compares: the field as it reads.
queries.keyOf = store.read

return queries
