--- The model's time and timers. `world.timers` is a list of `{ id, due, event, owner }`. It is replaced and never
--- changed, so that a snapshot can keep it.
local store = require "tests.model.store"

local timers = {}

function timers.waits(timer) return not timer.owner or timer.owner:alive() end

function timers.after(world, seconds, event, owner)
  if owner and not owner:alive() then store.raise "dead_entity" end
  world.lastTimer, world.timers = world.lastTimer + 1, store.copy(world.timers)
  table.insert(world.timers, { id = world.lastTimer, due = world.seconds + seconds, event = event, owner = owner })
  return world.lastTimer
end

function timers.cancel(world, id)
  local waiting = store.filter(world.timers, timers.waits)
  local others = store.filter(waiting, function(timer) return timer.id ~= id end)
  world.timers = others
  return #others < #waiting
end

function timers.precedes(a, b) return a.due < b.due or a.due == b.due and a.id < b.id end

--- Begins a tick. Each event is committed before the next, and a timer that an observer sets waits for the next tick.
function timers.advance(world, dt)
  world.seconds = world.seconds + dt
  local due = store.filter(world.timers, function(timer) return timer.due <= world.seconds end)
  table.sort(due, timers.precedes)
  for _, timer in ipairs(due) do
    if timers.cancel(world, timer.id) then world:emit(timer.event) end
  end
end

return timers
