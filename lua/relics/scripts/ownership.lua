--- Records which script owns each of a world's systems, phases, observers, tasks, prefabs and indexes, and detaches
--- them for a reload. The methods that register them are wrapped, so that a script also owns what is registered by the
--- modules and addons that it calls.
local core = require "relics.scripts.core"
local native = require "relics.native"

--- One version of a script.
---@class relics.scripts.Script
---@field key string Its normalised path, from `files.key`.
---@field path string Its path as first given.
---@field sources relics.scripts.Sources The content of its file, and of the files of the modules that it depends on.
---@field systems table<string, relics.System|false> The systems that it registered, by name; false once it is gone.
---@field indexes table<string, relics.Index> The indexes that it created, by name.
---@field observers relics.Observer[] The observers that it registered.
---@field tasks relics.Task[] The tasks that it started while it loaded.
---@field cleanups fun()[] Its `onUnload` functions that have not run yet.
---@field onces { key: string, run: fun(world: relics.World) }[] Its `once` functions, to run after the load.
--- The names of the modules that it required after its load had ended, as a list and also as a set.
---@field lateModules table<string|integer, string|true>
---@field run? relics.scripts.Run What its file has made and patched, once it has loaded.
---@field uses table<string, true> The keys of the scripts that it used.
---@field transaction? relics.scripts.Transaction The transaction that is loading it, until that has finished.
---@field running? boolean Its file or its main function is running.
---@field detached? boolean It has been replaced or unloaded, or will be if the open transaction works.
---@field tunes? boolean It has called `world:tune`.
---@field rolledBack boolean Its load was undone.

--- The scripts of one world.
---@class relics.scripts.WorldState
---@field keys string[] The scripts' keys, in the order of first use.
---@field current table<string, relics.scripts.Script> The current version of each script, by key.
---@field direct table<string, true> The keys of the scripts that were used from outside any script.
---@field phases table<string, relics.scripts.Script> The owner of each phase that a script added, by name.
---@field prefabs table<string, relics.scripts.Script> The owner of each prefab that a script defined, by name.
---@field transaction? relics.scripts.Transaction The open transaction, if there is one.
---@field tunes? boolean `world:tune` has been called outside any load.
---@field reloads integer How many reloads have worked.
---@field problem string|false The error of the last reload. It is never nil, so that storing one needs no memory.
---@field refused boolean The last reload was rolled back.

local ownership = {}

-- How many earlier steps of a load cost one instruction to pass over when a system, or anything else, is removed.
local SYSTEM_UNDO_STEPS, UNDO_STEPS = 2, 16

--- Every world that has a state from `stateOf`, by that state.
---@type table<relics.scripts.WorldState, relics.World>
ownership.worlds = setmetatable({}, { __mode = "k" })

--- The wrapper of each method that has one.
---@type table<function, function>
local wrappers = {}

--- Raises unless the value that a method was called on is a world.
---@param value any
---@param method string
function ownership.checkWorld(value, method)
  if getmetatable(value) == "relics.world" then return end
  native.raise("bad_argument", ("'%s' must be called on a world, got %s"):format(method, core.describe(value)))
end

--- Returns the state of a world's scripts, which it creates on first use.
---@param world relics.World
---@return relics.scripts.WorldState
function ownership.stateOf(world)
  local private = native.private(world)
  if not private.scripts then
    private.scriptPrefabs = private.scriptPrefabs or {}
    local state = { keys = {}, current = {}, direct = {}, phases = {}, prefabs = private.scriptPrefabs }
    state.reloads, state.problem, state.refused = 0, false, false
    ownership.worlds[state] = world
    -- `world:start` calls this. If the load fails, its checkpoint takes the task back.
    function private.adoptTask(task)
      local script = state.transaction and state.transaction.loading
      if not script then return end
      table.insert(script.tasks, task)
      table.insert(script.cleanups, function() task:cancel() end) -- That frees its coroutine before the next tick.
    end
    private.scripts = state
  end
  return private.scripts
end

--- Takes the system of that name, if any, out of the schedule. A new system of that name inherits its position and
--- timer.
---@param transaction relics.scripts.Transaction
---@param name any
local function detachSystem(transaction, name)
  local detached
  transaction:log {
    undo = function() return detached and core.reattach(detached) end,
    finish = function() return detached and core.discard(detached) end,
  }
  detached = core.detach(transaction.world, name)
end

--- Frees an index's name. The index itself is removed only if the transaction works.
---@param transaction relics.scripts.Transaction
---@param name any
local function detachIndex(transaction, name)
  local indexes = core.indexes(transaction.world)
  local index = indexes[name]
  if not index then return end
  transaction:set(indexes, name, nil)
  transaction:log {
    finish = function()
      local successor = indexes[name]
      index:remove()
      indexes[name] = successor
    end,
  }
end

--- Mutes an observer. It is removed only if the transaction works.
---@param transaction relics.scripts.Transaction
---@param observer relics.Observer
local function detachObserver(transaction, observer)
  transaction:log { undo = function() core.mute(observer, false) end, finish = function() observer:remove() end }
  core.mute(observer, true)
end

--- Keeps a task from hearing events. It ends only if the transaction works.
---@param transaction relics.scripts.Transaction
---@param task relics.Task
local function detachTask(transaction, task)
  transaction:log {
    undo = function() native.muteTask(task, false) end,
    finish = function() native.abandonTask(task) end,
  }
  native.muteTask(task, true)
end

---@param list table
local function empty(list)
  for key in pairs(list) do
    list[key] = nil
  end
end

--- Lets go of a version's functions and all that they hold. A phase or a watcher can keep its record for longer.
---@param script relics.scripts.Script
local function release(script)
  empty(script.indexes)
  empty(script.observers)
  empty(script.tasks)
  empty(script.onces)
  for name in pairs(script.systems) do
    script.systems[name] = false
  end
end

--- Detaches all that a script owns but its phases, so that its next version finds the world as its first one did.
---@param transaction relics.scripts.Transaction
---@param script relics.scripts.Script
function ownership.detach(transaction, script)
  if script.detached then return end
  local world, state = transaction.world, ownership.stateOf(transaction.world)
  transaction:set(script, "detached", true)
  transaction:append(transaction.oldVersions, script)
  transaction:log { finish = function() release(script) end }
  for name, system in pairs(script.systems) do
    if world:system(name) == system then detachSystem(transaction, name) end
  end
  for name, index in pairs(script.indexes) do
    if core.indexes(world)[name] == index then detachIndex(transaction, name) end
  end
  for _, observer in ipairs(script.observers) do
    detachObserver(transaction, observer)
  end
  for _, task in ipairs(script.tasks) do
    detachTask(transaction, task)
  end
  for name, owner in pairs(state.prefabs) do
    if owner == script then
      transaction:set(state.prefabs, name, nil)
      core.removePrefab(world, name)
    end
  end
end

--- Removes the phases whose owners are gone. A phase that still has other scripts' systems stays until a later sweep.
---@param world relics.World
function ownership.sweepPhases(world)
  local phases = ownership.stateOf(world).phases
  for name, owner in pairs(phases) do
    if owner.detached and core.removePhase(world, name) then phases[name] = nil end
  end
end

--- Calls a registering method during a load. If the method raises, what it would have replaced is put back.
---@param transaction relics.scripts.Transaction
---@param detachOld? fun(transaction: relics.scripts.Transaction, name: any) Detaches whatever has the name.
---@param method function
---@return any
local function register(transaction, detachOld, method, ...)
  local made
  local mark = #transaction.steps
  local _ <close> = setmetatable({}, { __close = function() return made or transaction:undoTo(mark) end })
  if detachOld then detachOld(transaction, (select(2, ...))) end
  transaction:log { undo = function() return made and made:remove() end }
  made = method(...)
  return made
end

--- What each wrapped method does while a script loads. `original` is the method itself.
---@type table<string, fun(transaction: relics.scripts.Transaction, original: function, ...): ...>
local duringLoad = {}

function duringLoad.system(transaction, original, world, name, ...)
  if ... == nil then return original(world, name, ...) end
  local system = register(transaction, detachSystem, original, world, name, ...)
  transaction.loading.systems[name] = system
  return system
end

function duringLoad.createIndex(transaction, original, world, name, ...)
  local index = register(transaction, detachIndex, original, world, name, ...)
  transaction.loading.indexes[name] = index
  return index
end

function duringLoad.observe(transaction, original, ...)
  local observer = register(transaction, nil, original, ...)
  table.insert(transaction.loading.observers, observer)
  return observer
end

function duringLoad.addPhase(transaction, original, world, name, ...)
  original(world, name, ...)
  transaction:set(ownership.stateOf(world).phases, name, transaction.loading)
end

function duringLoad.prefab(transaction, original, world, name, ...)
  original(world, name, ...)
  transaction:set(ownership.stateOf(world).prefabs, name, transaction.loading)
end

--- The field of the world's state that holds the owners, by method. Outside a load, defining a script's phase or prefab
--- again ends the script's ownership.
local OWNER_FIELDS = { addPhase = "phases", prefab = "prefabs" }

--- Lua's argument errors name a method, and do not count `self`, only if it is called with a colon.
local CALLS = {
  addPhase = function(world, ...) return world:addPhase(...) end,
  createIndex = function(world, ...) return world:createIndex(...) end,
  observe = function(world, ...) return world:observe(...) end,
  prefab = function(world, ...) return world:prefab(...) end,
  system = function(world, ...) return world:system(...) end,
}

--- Returns a function that calls `method` through CALLS. For that call, the method replaces its own wrapper.
---@param name string
---@param method function
---@return function
local function asMethod(name, method)
  local methods = native.methods.world
  local restoreWrapper = setmetatable({}, {
    __close = function() methods[name] = wrappers[method] end,
  })
  return function(...)
    local _ <close> = restoreWrapper
    methods[name] = method
    return CALLS[name](...)
  end
end

---@param name string
---@param method function
---@return function
local function wrap(name, method)
  local original = asMethod(name, method)
  return function(world, ...)
    ownership.checkWorld(world, name)
    local state = native.private(world).scripts
    local transaction = state and state.transaction
    if transaction and transaction.loading then
      -- Undoing a registration takes a pass over the others, and a rollback has no budget, so the load pays now.
      core.charge(#transaction.steps // (name == "system" and SYSTEM_UNDO_STEPS or UNDO_STEPS))
      return duringLoad[name](transaction, original, world, ...)
    end
    if not (state and OWNER_FIELDS[name]) then return original(world, ...) end
    original(world, ...)
    state[OWNER_FIELDS[name]][...] = nil
  end
end

--- Wraps the methods, once for each Lua state. It also puts back a wrapper that was off when a script ran far past its
--- budget.
function ownership.install()
  local methods = native.methods.world
  if not next(wrappers) then
    local made = {}
    for name in pairs(duringLoad) do
      made[methods[name]] = wrap(name, methods[name])
    end
    wrappers = made
  end
  for name in pairs(duringLoad) do
    methods[name] = wrappers[methods[name]] or methods[name]
  end
end

return ownership
