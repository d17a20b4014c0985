--- The undo log of one `use`, `reload` or `unuse`. Changes are made at once, and each is logged with a way to undo it.
--- What they replace is detached, and only discarded when the whole transaction has worked. A step is logged before it
--- is taken, so that neither finishing nor rolling back needs memory, except to revert a migration.
local Code = require "relics.scripts.code"
local core = require "relics.scripts.core"
local native = require "relics.native"

local SPARE_CALLS = 12 -- The call frames that `callBelow` reserves.

--- An entry of the undo log.
---@class relics.scripts.Step
---@field undo? fun(): any Undoes the step, if the transaction fails.
---@field finish? fun(): any Completes the step, if the transaction works.

---@class relics.scripts.Transaction
---@field world relics.World The world that it changes.
---@field checkpoint? userdata That of its outermost attempt.
---@field code relics.scripts.Code What it does to globals, modules and classes.
---@field steps relics.scripts.Step[] The undo log, oldest first.
---@field seen relics.scripts.Sources Every file that it has tried to read.
---@field loading? relics.scripts.Script The innermost script that is running.
---@field sources relics.scripts.Sources The files that the running script or module depends on.
---@field requiring table<string, string> The paths of the modules that are running, by name.
---@field late? boolean It only requires a module for a script whose load has ended, so it reruns no module.
---@field restoreResources? fun() Holds copies that a memory limit has made room for, so it outlives its step.
---@field unloadsOnly? boolean It runs no script, so the state's limits are not applied to it.
---@field tunes? boolean Its edits to prefabs are to reach living entities, once it has worked.
---@field loaded relics.scripts.Script[] The new versions, in the order in which they finished.
---@field oldVersions relics.scripts.Script[] The versions that it replaces or unloads.
---@field started relics.scripts.Script[] All the new versions, even those that were rolled back.
---@field migrated string[] The names of the types that changed.
---@field problems string[] The errors from clean-ups and from rolling back.
local Transaction = {}
Transaction.__index = Transaction

--- Starts an empty transaction.
---@param world relics.World
---@param seen relics.scripts.Sources The files that have been read already. It gains the others.
---@return relics.scripts.Transaction
function Transaction.new(world, seen)
  local fields = { world = world, seen = seen, steps = {}, sources = {}, requiring = {}, started = {} }
  fields.loaded, fields.oldVersions, fields.migrated, fields.problems = {}, {}, {}, { "" }
  fields.problems[1] = nil -- The slot stays, so the first problem can be recorded even if it is a want of memory.
  fields.code = Code.new(fields --[[@as relics.scripts.Transaction]])
  return setmetatable(fields, Transaction)
end

--- Logs a step. Call it before making the change.
---@param step relics.scripts.Step
function Transaction:log(step) self.steps[#self.steps + 1] = step end

--- Stores a value in a table, and logs the step that restores the previous one.
---@param owner table
---@param key any
---@param value any
function Transaction:set(owner, key, value)
  local previous = rawget(owner, key)
  self:log { undo = function() rawset(owner, key, previous) end }
  rawset(owner, key, value)
end

--- Appends to a list, and logs the step that removes the item.
---@param list any[]
---@param value any
function Transaction:append(list, value) self:set(list, #list + 1, value) end

--- Calls a step of the transaction's end. Its error goes into `problems`.
---@param step function
function Transaction:try(step, ...)
  local ok, problem = pcall(step, ...)
  if not ok then pcall(table.insert, self.problems, problem) end
end

--- Removes the items after `mark` from a list, newest first, and calls `take` on each. An error goes into `problems`,
--- and does not stop the others.
---@generic T
---@param list T[]
---@param mark integer
---@param take fun(step: T)
---@param problems string[]
local function unwind(list, mark, take, problems)
  for at = #list, mark + 1, -1 do
    local ok, problem = pcall(take, list[at])
    list[at] = nil
    if not ok then pcall(table.insert, problems, problem) end
  end
end

---@param step relics.scripts.Step
local function undo(step)
  if step.undo then step.undo() end
end

--- Undoes all steps but the first `mark`.
---@param mark integer
function Transaction:undoTo(mark) unwind(self.steps, mark, undo, self.problems) end

--- Runs `call(body)` from `depth` calls deeper. Lua allocates for a call that goes deeper than those before it, and
--- after an error frees the frames that are not in use. These extra frames stay allocated, so the calls that conclude a
--- transaction need no memory for frames.
---@param depth integer
---@param call fun(body: fun()): boolean, string?
---@param body fun()
---@return boolean ok
---@return string? problem
local function callBelow(depth, call, body)
  if depth == 0 then return call(body) end
  local ok, problem = callBelow(depth - 1, call, body)
  return ok, problem
end

--- Runs `body`. If it raises, all that it registered and declared is rolled back. Attempts can nest, as savepoints do.
--- The outermost leaves it to its caller to restore the globals and modules, with `Code:refuse`.
---@param body fun()
---@return boolean ok
---@return string? problem
function Transaction:attempt(body)
  local outer = native.redeclarations
  local redeclarations = outer or {}
  local steps, declarations, problems = #self.steps, #redeclarations, self.problems
  local checkpoint <close> = core.checkpoint(self.world)
  self.checkpoint = self.checkpoint or checkpoint
  local depth = #self.code.snapshots
  local function run()
    if not self.unloadsOnly then self.code:begin() end
    body()
    if checkpoint == self.checkpoint and not self.unloadsOnly then core.checkTrees(checkpoint) end
    self.migrated = {}
    for at = declarations + 1, #redeclarations do
      self.migrated[#self.migrated + 1] = core.migratedName(redeclarations[at])
    end
  end
  local function keep()
    if self.tunes and checkpoint == self.checkpoint then self:try(core.tune, checkpoint, self.world) end
    core.keep(checkpoint)
    if not outer then unwind(redeclarations, 0, core.keepDeclaration, problems) end
  end
  local function rollBack()
    core.clearPrefabs(checkpoint)
    unwind(redeclarations, declarations, core.revertDeclaration, problems)
    self:undoTo(steps)
    core.restore(checkpoint, self.world)
  end

  native.redeclarations = redeclarations
  local ok, problem = callBelow(SPARE_CALLS, self.unloadsOnly and pcall or core.call, run)
  native.redeclarations = outer
  local conclude = ok and keep or rollBack
  conclude()
  if depth > 0 then self.code:conclude(depth, not ok) end
  return ok, problem
end

--- Discards what a successful transaction has detached.
function Transaction:finish()
  for at = #self.steps, 1, -1 do
    local finish = self.steps[at].finish
    if finish then finish() end
  end
end

return Transaction
