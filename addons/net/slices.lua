--- Spreads long work over many polls, so that no tick waits for all of it. A job is a coroutine that calls
--- `slices.pause` between its steps. The game runs on while a job is paused, so the job must then check again whatever
--- it knew about the world.
local platform = require "relics.platform"

---@class relics.net.Slices
local slices = {}

--- The seconds that a job runs before the next one has a turn.
local QUANTUM = 0.00025

--- The job that is running, and when its turn ends.
local running, turnEnds = nil, 0.0

--- Lets the other jobs and the game run, if this job's turn is over. Outside a job it does nothing.
function slices.pause()
  if running == coroutine.running() and platform.seconds() > turnEnds then coroutine.yield() end
end

--- Gives a job one turn. Returns false if it raised.
---@param job thread
---@return boolean
function slices.resume(job)
  local outer = running
  running, turnEnds = job, platform.seconds() + QUANTUM
  local ok = coroutine.resume(job)
  running = outer
  return ok
end

return slices
