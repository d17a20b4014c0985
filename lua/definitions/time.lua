---@meta _

---@class relics.World
local World = {}

--- The sum of all ticks' `dt`, in seconds. It is saved.
---@return number
function World:time() end

--- Emits an event at the start of the first tick that is at least `seconds` later. The timer is saved.
---@param seconds number
---@param event relics.Event|relics.Value
---@param owner? relics.Entity Its despawn cancels the timer.
---@return integer id
function World:after(seconds, event, owner) end

--- Cancels a timer, and returns whether it was still waiting.
---@param id integer
---@return boolean
function World:cancel(id) end

--- Runs `fn` as a coroutine that can call `relics.wait` and `relics.waitFor`, at once and until it first waits.
---@param fn fun()
---@param owner? relics.Entity Its despawn ends the task.
---@return relics.Task
function World:start(fn, owner) end

--- A coroutine that a world resumes, from `world:start`. It is not saved.
---@class relics.Task
local Task = {}

--- Ends it, and closes its to-be-closed variables.
function Task:cancel() end

--- Whether it has returned, failed or been cancelled.
---@return boolean
function Task:done() end
