--- The model's snapshots. A save in any format holds the same.
local disabling = require "tests.model.disabling"
local store = require "tests.model.store"
local timers = require "tests.model.timers"

local snapshots = {}

--- Copies the records of entities and prefabs, keeping which of them share their fields. An entity field loses a
--- dead entity, so writing nil over it is no longer a change.
local function duplicate(state)
  local copies, copy = {}, {}
  local function copyOf(record)
    copies[record.fields] = copies[record.fields] or store.copy(record.fields)
    copies[record] = copies[record] or store.copy(record)
    copies[record].fields = copies[record.fields]
    if record.fields.to and not state[record.fields.to] then copies[record].fields.to = false end
    return copies[record]
  end
  for key, lists in pairs(state) do
    copy[key] = {}
    for name, records in pairs(lists) do
      copy[key][name] = {}
      for i, record in ipairs(records) do
        copy[key][name][i] = copyOf(record)
      end
    end
  end
  return copy
end

function snapshots.take(world)
  local state, switchedOff = { prefabs = world.prefabs }, {}
  for _, entity in ipairs(world.entities) do
    switchedOff[entity] = entity.switchedOff
    state[entity] = { records = entity.records, inbound = entity.inbound }
  end
  local histories = {}
  for _, system in ipairs(world.schedule) do
    histories[system] = system.query.history:copy()
  end
  local snapshot = { entities = store.copy(world.entities), state = duplicate(state), histories = histories }
  snapshot.switchedOff, snapshot.seconds = switchedOff, world.seconds
  snapshot.timers, snapshot.lastTimer = store.filter(world.timers, timers.waits), world.lastTimer
  return snapshot
end

--- A system's query goes on from where it was at the save. Any other starts afresh.
function snapshots.restoreHistories(world, saved)
  for _, history in ipairs(world.histories) do
    history:reset()
  end
  for _, system in ipairs(world.schedule) do
    if saved[system] then system.query.history:reset(saved[system]) end
  end
end

function snapshots.restore(world, snapshot)
  for _, entity in ipairs(world.entities) do
    entity.pendingDelete, entity.dying, entity.dead, entity.records, entity.inbound = true, true, true, {}, {}
  end
  local state = duplicate(snapshot.state)
  world.entities, world.prefabs = store.copy(snapshot.entities), state.prefabs
  for _, entity in ipairs(world.entities) do
    entity.pendingDelete, entity.dying, entity.dead = false, false, false
    entity.records, entity.inbound = state[entity].records, state[entity].inbound
    entity.switchedOff = snapshot.switchedOff[entity]
  end
  disabling.commit(world)
  world.seconds, world.timers, world.lastTimer = snapshot.seconds, snapshot.timers, snapshot.lastTimer
  snapshots.restoreHistories(world, snapshot.histories)
  for _, observer in ipairs(world.observers) do
    observer.members = observer.members and store.setOf(observer.subject:entities())
  end
end

return snapshots
