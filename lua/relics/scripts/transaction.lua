--- The record of one `use`, `reload` or `unuse`. Changes are made at once and listed with the way to take them back;
--- what they displace is set aside, and only discarded when the whole transaction has worked. A step is
--- listed before it is taken, and neither outcome needs memory, except to take a migration back.
local core = require "relics.scripts.core"
local native = require "relics.native"

local SPARE_CALLS = 12

---@class relics.scripts.Step
---@field undo? fun(): any
---@field finish? fun(): any What is left to do once it stands.

---@class relics.scripts.Transaction
---@field world relics.World
---@field steps relics.scripts.Step[]
---@field seen relics.scripts.Sources Every file that it has tried to read.
---@field loading? relics.scripts.Script The innermost script that is running.
---@field sources relics.scripts.Sources Those of the script or module that is running.
---@field requiring table<string, string> The paths of the modules that are running, by name.
---@field late? boolean It only requires a module for a script that has loaded, so it runs none again.
---@field loaded relics.scripts.Script[] The new versions, in the order in which they finished.
---@field retired relics.scripts.Script[] The versions that they replace.
---@field begun relics.scripts.Script[] All the new versions, even those that were taken back.
---@field migrated string[] The names of the types that changed.
---@field problems string[] What went wrong in clean-ups and in taking things back.
local Transaction = {}
Transaction.__index = Transaction

---@param world relics.World
---@param seen relics.scripts.Sources
---@return relics.scripts.Transaction
function Transaction.new(world, seen)
  local fields = { world = world, seen = seen, steps = {}, sources = {}, requiring = {}, begun = {} }
  fields.loaded, fields.retired, fields.migrated, fields.problems = {}, {}, {}, {}
  return setmetatable(fields, Transaction)
end

---@param step relics.scripts.Step
function Transaction:record(step) self.steps[#self.steps + 1] = step end

--- Stores into a table until the transaction fails.
---@param owner table
---@param key any
---@param value any
function Transaction:set(owner, key, value)
  local previous = rawget(owner, key)
  self:record { undo = function() rawset(owner, key, previous) end }
  rawset(owner, key, value)
end

---@param list any[]
---@param value any
function Transaction:append(list, value) self:set(list, #list + 1, value) end

--- Takes the steps after `mark` off a list, newest first. One that fails does not hold up the others.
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

--- Takes back the steps after the first `mark`.
---@param mark integer
function Transaction:undoTo(mark) unwind(self.steps, mark, undo, self.problems) end

--- As `core.call`, from so many calls further down. Lua needs memory for a call that goes deeper than those before it,
--- and after an error it frees what is not in use. So this leaves room for the calls that conclude a transaction.
---@param depth integer
---@param body fun()
---@return boolean ok
---@return string? problem
local function callBelow(depth, body)
  if depth == 0 then return core.call(body) end
  local ok, problem = callBelow(depth - 1, body)
  return ok, problem
end

--- Runs `body`. If it raises, all that it registered and declared is taken back.
---@param body fun()
---@return boolean ok
---@return string? problem
function Transaction:attempt(body)
  local outer = native.redeclarations
  local redeclarations = outer or {}
  local steps, declarations, problems = #self.steps, #redeclarations, self.problems
  local checkpoint <close> = core.checkpoint(self.world)
  local function run()
    body()
    self.migrated = {}
    for at = declarations + 1, #redeclarations do
      self.migrated[#self.migrated + 1] = core.migratedName(redeclarations[at])
    end
  end
  local function keep()
    core.keep(checkpoint)
    if not outer then unwind(redeclarations, 0, core.keepDeclaration, problems) end
  end
  local function takeBack()
    core.clearPrefabs(checkpoint)
    unwind(redeclarations, declarations, core.revertDeclaration, problems)
    self:undoTo(steps)
    core.restore(checkpoint)
  end

  native.redeclarations = redeclarations
  local ok, problem = callBelow(SPARE_CALLS, run)
  native.redeclarations = outer
  local conclude = ok and keep or takeBack
  conclude()
  return ok, problem
end

--- Discards what a successful transaction has set aside.
function Transaction:finish()
  for at = #self.steps, 1, -1 do
    local finish = self.steps[at].finish
    if finish then finish() end
  end
end

return Transaction
