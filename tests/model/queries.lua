--- The model's queries and indexes. They test every entity, every time.
local store = require "tests.model.store"

local queries = {}

--- The record that a term stands for, among those that are `seen`.
local function locate(entity, term, seen)
  if term.incoming then return store.find(entity.inbound, term.type, seen, term.other, "owner") end
  if term.via then
    local edge = store.find(entity.records, term.via, seen)
    return edge and store.find(edge.target.records, term.type, seen)
  end
  return store.find(entity.records, term.type, seen, term.other)
end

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
  return setmetatable({ world = world, yields = yields }, Query):with(table.unpack(needed))
end

function Query:refine(test)
  local refined = setmetatable(store.copy(self), Query)
  refined[#refined + 1] = test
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

function Query:fromPrefab(name)
  return self:refine(function(entity) return entity.origin == name end)
end

local function lists(list, entity)
  return #store.filter(list, function(listed) return listed == entity end) > 0
end

function Query:withIndex(list)
  return self:refine(function(entity) return lists(list, entity) end)
end

function Query:withoutIndex(list)
  return self:refine(function(entity) return not lists(list, entity) end)
end

function Query:where(predicate)
  local refined = self:with()
  refined.predicate = predicate
  return refined
end

-- The model takes every order from the real world.
function Query:sortedBy() return self end
function Query:parentsFirst() return self end

function Query:views(entity)
  local views = {}
  for i, term in ipairs(self.yields) do
    local record = locate(entity, term, store.committed)
    views[i] = record and store.view(record)
  end
  return table.unpack(views, 1, #self.yields)
end

function Query:passes(entity, seen)
  for i = 1, #self do
    if not self[i](entity, seen) then return false end
  end
  return true
end

--- Whether an entity matches but for the predicate, which a loop asks only when it gets there.
function Query:admits(entity) return not (entity.staged or entity.dying) and self:passes(entity, store.committed) end

function Query:contains(entity)
  return self:admits(entity) and (not self.predicate or self.predicate(entity, self:views(entity)))
end

function Query:entities()
  return store.filter(self.world.entities, function(entity) return self:contains(entity) end)
end

function Query:count() return #self:entities() end

--- Whether a loop may visit one of the matches now.
function Query:visits(entity)
  if entity.pendingDelete then return false end
  return self:contains(entity) and self:passes(entity, store.visible)
end

--- A function that takes one step of a loop, and says whether there was one. A loop may visit any of its entities
--- that matches when its turn comes, and must visit those that always did.
function Query:stepper(body)
  local left, excused = nil, {}
  return function()
    left = left or store.filter(self.world.entities, function(entity) return self:admits(entity) end)
    local allowed = store.filter(left, function(entity)
      local visits = self:visits(entity)
      excused[entity] = excused[entity] or not visits
      return visits
    end)
    local owed = store.filter(allowed, function(entity) return not excused[entity] end)
    local next = self.world.oracle.visit(allowed) or owed[1]
    left = store.filter(left, function(entity) return next and entity ~= next end)
    if next then body(next, self:views(next)) end
    return next ~= nil
  end
end

function Query:each(body)
  local step = self:stepper(body)
  self.world:scope(true, function()
    repeat
    until not step()
  end)
end

--- Changes the entities that a loop would visit, in the real world's order.
function Query:bulk(values, change)
  local entities = self.world.oracle.order(store.filter(self:entities(), function(e) return self:visits(e) end))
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

--- An index is its query, with a lookup.
function queries.index(query, options)
  local index = query:with()
  function index.find(_, value)
    local type, name = table.unpack(options.key)
    return store.filter(query:entities(), function(entity)
      local record = store.find(entity.records, type, store.committed)
      return record and record.fields[name] == value
    end)
  end
  return index
end

return queries
