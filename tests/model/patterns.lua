--- The model's patterns. They try every entity for every variable.
local store = require "tests.model.store"

local patterns = {}

--- Whether one or more edges lead from one entity to another.
function patterns.reaches(from, type, goal, seen)
  for _, record in ipairs(from.records) do
    local target = record.type == type and store.committed(record) and record.target
    if target == goal then return true end
    if target and not seen[target] then
      seen[target] = true
      if patterns.reaches(target, type, goal, seen) then return true end
    end
  end
  return false
end

local function holds(clause, binding)
  local subject, object = binding[clause[1]] or clause[1], binding[clause[3]] or clause[3]
  if type(subject) == "string" or type(object) == "string" then return true end -- Not yet known.
  local found = clause.transitive and patterns.reaches(subject, clause[2], object, {})
    or store.find(subject.records, clause[2], store.committed, object)
  return not found == (clause.absent or false)
end

local Pattern = {}
Pattern.__index = Pattern

function patterns.new(world, clauses)
  local names, seen = {}, {}
  for _, clause in ipairs(clauses) do
    for _, name in ipairs { clause[1], clause[3] } do
      if type(name) == "string" and not seen[name] then table.insert(names, name) end
      seen[name] = true
    end
  end
  return setmetatable({ world = world, clauses = clauses, names = names }, Pattern)
end

function Pattern:answers(bound)
  local answers, binding, row, everyone = {}, {}, {}, self.world:query():entities()
  local function bind(at)
    for _, clause in ipairs(self.clauses) do
      if not holds(clause, binding) then return end
    end
    local name = self.names[at]
    if not name then return table.insert(answers, store.copy(row)) end
    for _, entity in ipairs(everyone) do
      binding[name], row[at] = entity, entity
      if not bound or (bound[name] or entity) == entity then bind(at + 1) end
    end
    binding[name] = nil
  end
  bind(1)
  return answers
end

function Pattern:count(bound) return #self:answers(bound) end
function Pattern:first(bound) return table.unpack(self:answers(bound)[1] or {}) end

function Pattern:iter(bound)
  local answers = self:answers(bound)
  return function() return table.unpack(table.remove(answers) or {}) end
end

return patterns
