--- Which changes one query of the model has yet to report.
---
--- A term counts as changed for an entity if its record has changed since the query's last loop began, or if an older
--- change is `waiting`. The record of a `via` term is that of the present target.
local store = require "tests.model.store"

local History = {}
History.__index = History

--- `terms` are the query's `changed` terms. With none, it reports every entity.
function History.new(world, terms)
  local history = setmetatable({ world = world, terms = store.copy(terms), unreached = {} }, History)
  history:reset()
  table.insert(world.histories, history)
  return history
end

--- What a save holds of it.
function History:copy()
  local waiting = {}
  for entity, terms in pairs(self.waiting) do
    waiting[entity] = store.copy(terms)
  end
  return { lastLoop = self.lastLoop, waiting = waiting }
end

--- Goes back to a copy, or to having seen nothing.
function History:reset(saved)
  saved = History.copy(saved or { lastLoop = 0, waiting = {} })
  self.lastLoop, self.waiting = saved.lastLoop, saved.waiting
end

function History:isRecent(entity, term)
  local record = store.locate(entity, term, store.committed)
  return record and record.changedAt > self.lastLoop
end

function History:reports(entity)
  local waiting = self.waiting[entity]
  for _, term in ipairs(self.terms) do
    if not (waiting and waiting[term] or self:isRecent(entity, term)) then return false end
  end
  return true
end

--- Begins a loop. It takes the changes of the entities that match, and those of all others wait.
function History:consume(matches)
  for _, term in ipairs(self.terms) do
    for _, entity in ipairs(self.world.entities) do
      if self:isRecent(entity, term) then
        self.waiting[entity] = self.waiting[entity] or {}
        self.waiting[entity][term] = true
      end
    end
  end
  for _, entity in ipairs(matches) do
    self.waiting[entity] = nil
  end
  self.lastLoop = self.world.clock
end

--- Gives back the changes of an entity that a loop took and did not visit.
function History:keep(entity) self.waiting[entity] = store.setOf(self.terms) end

--- Gives back those of the entities that the last loop to end did not reach.
function History:keepUnreached()
  for _, entity in ipairs(self.unreached) do
    self:keep(entity)
  end
  self.unreached = {}
end

return History
