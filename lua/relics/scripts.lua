--- Loads, reloads and unloads scripts: files that return `function(world)`, own what they register, and can be replaced
--- while the world lives. Each such call is one transaction (`scripts.transaction`), so if a script fails to load, all
--- that was registered and declared before is back in place. `scripts.ownership` records what each script registers,
--- and `scripts.modules` which files it depends on.
local Transaction = require "relics.scripts.transaction"
local core = require "relics.scripts.core"
local files = require "relics.scripts.files"
local modules = require "relics.scripts.modules"
local native = require "relics.native"
local ownership = require "relics.scripts.ownership"
local resources = require "relics.scripts.resources"

local scripts = {}

---@param value any
---@param what string
local function checkName(value, what)
  if type(value) ~= "string" or value == "" or value:find "\0" then
    native.raise("bad_argument", ("%s must be a non-empty string, got %s"):format(what, core.describe(value)))
  end
end

---@param value any
---@param what string
local function checkFunction(value, what)
  if type(value) ~= "function" then
    native.raise("bad_argument", ("%s needs a function, got %s"):format(what, core.describe(value)))
  end
end

--- Returns the state of a world's scripts, after checking that the world is idle and that no transaction is open.
---@param world relics.World
---@param what string
---@return relics.scripts.WorldState
local function idleState(world, what)
  ownership.checkWorld(world, what)
  core.checkIdle(world, what)
  local state = ownership.stateOf(world)
  if state.transaction then native.raise("busy", what .. " is not allowed while a script is loading or unloading") end
  return state
end

---@param state relics.scripts.WorldState
---@param path string
---@return relics.scripts.Script
local function scriptAt(state, path)
  checkName(path, "a script's path")
  local paths = {}
  for at, key in ipairs(state.keys) do
    paths[at] = state.current[key].path
  end
  return state.current[files.key(path)] or core.raiseUnknown("script", path, paths)
end

--- Runs and removes a script's `onUnload` functions, newest first. Their errors go into the transaction's `problems`.
---@param transaction relics.scripts.Transaction
---@param cleanups fun()[]
local function cleanUp(transaction, cleanups)
  while #cleanups > 0 do
    local ok, problem = core.call(table.remove(cleanups))
    if not ok then pcall(table.insert, transaction.problems, problem) end
  end
end

---@param transaction relics.scripts.Transaction
---@param script relics.scripts.Script
---@param old? relics.scripts.Script The version that it replaces.
local function runScript(transaction, script, old)
  local path, outer, outerSources = script.path, transaction.loading, transaction.sources
  local content = files.readOnce(transaction.seen, path)
  if not content then native.raise("io", select(2, files.read(path)) or ("cannot read '%s'"):format(path)) end
  script.sources[path] = content
  if native.sandbox then native.sandbox.addScriptFolder(path) end
  transaction.loading, transaction.sources = script, script.sources
  local _ <close> = setmetatable({}, {
    __close = function()
      transaction.loading, transaction.sources = outer, outerSources
    end,
  })
  script.run = transaction.code:run(path, old and old.run, files.compile(path, content --[[@as string]]), function(main)
    if type(main) ~= "function" then
      native.raise("bad_file", ("%s must return function(world), but returns %s"):format(path, core.describe(main)))
    end
    main(transaction.world)
  end)
  if old then modules.inherit(transaction, old) end
end

--- Loads a script in the place of its current version, unless this transaction has done so already.
---@param transaction relics.scripts.Transaction
---@param path string
local function loadScript(transaction, path)
  local state, key = ownership.stateOf(transaction.world), files.key(path)
  local old = state.current[key]
  if old and old.transaction == transaction then
    if old.running then native.raise("cycle", ("%s uses itself"):format(path)) end
    return
  end
  if old then ownership.detach(transaction, old) end
  if not old then transaction:append(state.keys, key) end
  ---@type relics.scripts.Script
  local script = {
    key = key,
    path = old and old.path or path,
    transaction = transaction,
    running = true,
    rolledBack = false,
    sources = {},
    systems = {},
    indexes = {},
    observers = {},
    tasks = {},
    cleanups = {},
    onces = {},
    lateModules = {},
    uses = {},
  }
  table.insert(transaction.started, script)
  transaction:set(state.current, key, script)
  transaction:log {
    undo = function() script.rolledBack = true end,
    finish = function() script.transaction = nil end,
  }
  runScript(transaction, script, old)
  if old then core.followPrefabs(transaction.checkpoint) end
  script.running = nil
  transaction:append(transaction.loaded, script)
end

--- The keys of the scripts that the host uses, directly or through other scripts.
---@param state relics.scripts.WorldState
---@param except? string The key of a script to treat as unloaded.
---@return table<string, true>
local function inUse(state, except)
  local used = {}
  local function visit(key)
    if used[key] or key == except or not state.current[key] then return end
    used[key] = true
    for child in pairs(state.current[key].uses) do
      visit(child)
    end
  end
  for key in pairs(state.direct) do
    visit(key)
  end
  return used
end

--- Unloads the scripts that are no longer in use.
---@param transaction relics.scripts.Transaction
---@param state relics.scripts.WorldState
local function dropUnused(transaction, state)
  local used, kept = inUse(state), {}
  for _, key in ipairs(state.keys) do
    if used[key] then
      kept[#kept + 1] = key
    elseif state.current[key] then
      ownership.detach(transaction, state.current[key])
      transaction:set(state.current, key, nil)
    end
  end
  transaction:set(state, "keys", kept)
end

--- Runs the clean-ups of the scripts that are about to be unloaded and not replaced, while they still own everything.
---@param transaction relics.scripts.Transaction
---@param state relics.scripts.WorldState
---@param staying? table<string, true> The keys of the scripts that are not unloaded.
local function cleanUpBeforeUnload(transaction, state, staying)
  local outer = state.transaction
  state.transaction = transaction
  for at = #state.keys, 1, -1 do
    local script = state.current[state.keys[at]]
    if script and not (staying and staying[script.key]) then cleanUp(transaction, script.cleanups) end
  end
  state.transaction = outer
end

--- Raises the problem of a call that failed, or else those of its clean-ups.
---@param transaction relics.scripts.Transaction
---@param problem? string
local function raiseProblems(transaction, problem)
  if problem or #transaction.problems > 0 then error(problem or table.concat(transaction.problems, "\n"), 0) end
end

--- Has `world:close()` run the clean-ups first.
---@param world relics.World
local function cleanUpOnClosing(world)
  local private = native.private(world)
  if private.close then return end
  local transaction, state = Transaction.new(world, {}), ownership.stateOf(world)
  function private.close()
    cleanUpBeforeUnload(transaction, state)
    private.close = nil
    world:close()
    raiseProblems(transaction)
  end
end

--- Drops from a sandbox the modules that only the unloaded scripts depended on, and so frees what they hold.
---@param transaction relics.scripts.Transaction
local function forgetModules(transaction)
  local unused = {}
  for _, script in ipairs(transaction.oldVersions) do
    for path, content in pairs(script.sources) do
      unused[path] = content
    end
  end
  local seen = setmetatable({}, { __index = unused })
  local loaded, paths = native.sandbox.loaded, {}
  for name in pairs(loaded) do
    paths[name] = not native.sandbox.builtIn[name] and modules.find(name, seen) or nil
  end
  for state in pairs(ownership.worlds) do
    for _, script in pairs(state.current) do
      for path in pairs(script.sources) do
        unused[path] = nil
      end
    end
  end
  for name, path in pairs(paths) do
    if unused[path] then modules.forget(transaction.code, name) end
  end
end

--- Completes what a transaction that has worked does to the code. It follows the old versions' clean-ups, which must
--- still find their own functions.
---@param transaction relics.scripts.Transaction
local function settleCode(transaction)
  local code, state = transaction.code, ownership.stateOf(transaction.world)
  for at = #transaction.oldVersions, 1, -1 do
    local script = transaction.oldVersions[at]
    if script.run and not state.current[script.key] then code:retire(script.run) end
  end
  if native.sandbox and transaction.oldVersions[1] then pcall(forgetModules, transaction) end
  modules.noteWrites(code)
  for _, script in ipairs(transaction.loaded) do
    code:noteWrites(script.run)
  end
  code:redirect(ownership.worlds)
end

--- Whether a version that was rolled back has a clean-up to run.
---@param transaction relics.scripts.Transaction
---@return boolean
local function hasFailedCleanups(transaction)
  for _, script in ipairs(transaction.started) do
    if script.rolledBack and script.cleanups[1] then return true end
  end
  return false
end

---@param state relics.scripts.WorldState
---@return boolean
local function wantsTuning(state)
  for _, script in pairs(state.current) do
    if script.tunes then return true end
  end
  return state.tunes or false
end

--- Runs `body` as a transaction. Then runs the clean-ups of the old versions if it worked, and of any new versions that
--- were rolled back.
---@param transaction relics.scripts.Transaction
---@param body fun()
---@return boolean ok
---@return string? problem
local function transact(transaction, body)
  local world = transaction.world
  local state = ownership.stateOf(world)
  ownership.install()
  cleanUpOnClosing(world)
  local function cleanUpFailed()
    for _, script in ipairs(transaction.started) do
      if script.rolledBack then cleanUp(transaction, script.cleanups) end
    end
  end
  local ok, problem
  do
    local _ <close> = modules.track(transaction)
    local _ <close> = setmetatable({}, { __close = function() state.transaction = nil end })
    state.transaction = transaction
    ok, problem = transaction:attempt(function()
      if not transaction.unloadsOnly then
        transaction.restoreResources = core.unlimited(true, resources.guard, world)
        transaction:log { undo = transaction.restoreResources }
      end
      body()
      dropUnused(transaction, state)
      transaction.tunes = not transaction.unloadsOnly and wantsTuning(state)
    end)
  end
  if not ok then
    transaction:try(transaction.code.refuse, transaction.code, hasFailedCleanups(transaction) and cleanUpFailed or nil)
    return false, table.concat({ problem, table.unpack(transaction.problems) }, "\n")
  end
  transaction:finish()
  ownership.sweepPhases(world)
  cleanUpFailed()
  for at = #transaction.oldVersions, 1, -1 do
    cleanUp(transaction, transaction.oldVersions[at].cleanups)
  end
  transaction:try(core.unlimited, false, settleCode, transaction)
  -- A phase or a watcher can keep an old version's record for longer, but not its functions.
  for _, script in ipairs(transaction.oldVersions) do
    script.run = nil
  end
  return true
end

--- Runs a `once` function unless its key is set. The key is set while the function runs, and cleared if it fails, so
--- that a corrected script can try again.
---@param world relics.World
---@param key string
---@param run fun(world: relics.World)
local function runOnce(world, key, run)
  local private = native.private(world)
  private.once = private.once or {}
  if private.once[key] then return end
  private.once[key] = true
  local done = false
  local _ <close> = setmetatable({}, { __close = function() private.once[key] = done or nil end })
  run(world)
  done = true
end

---@param transaction relics.scripts.Transaction
local function runOnces(transaction)
  for _, script in ipairs(transaction.loaded) do
    for _, once in ipairs(script.onces) do
      runOnce(transaction.world, once.key, once.run)
    end
  end
end

--- `world:use`. A call from a script that is loading joins that script's transaction.
---@param world relics.World
---@param path string
---@param beforeOnce? fun() Called when the script has loaded, before its `once` functions run.
function scripts.use(world, path, beforeOnce)
  ownership.checkWorld(world, "use")
  core.checkIdle(world, "use")
  checkName(path, "a script's path")
  local state = ownership.stateOf(world)
  local outer = state.transaction
  if outer and outer.loading then
    local ok, problem = outer:attempt(function() loadScript(outer, path) end)
    if not ok then error(problem, 0) end
    outer.loading.uses[files.key(path)] = true
    return
  end
  idleState(world, "use")
  local transaction = Transaction.new(world, {})
  local ok, problem = transact(transaction, function()
    transaction:set(state.direct, files.key(path), true)
    loadScript(transaction, path)
  end)
  if ok and beforeOnce then beforeOnce() end
  raiseProblems(transaction, ok and select(2, core.call(runOnces, transaction)) or problem)
end

--- `world:unuse`. It also unloads the scripts that only this one used.
---@param world relics.World
---@param path string
function scripts.unuse(world, path)
  local state = idleState(world, "unuse")
  local script, transaction = scriptAt(state, path), Transaction.new(world, {})
  transaction.unloadsOnly = true
  cleanUpBeforeUnload(transaction, state, inUse(state, script.key))
  local _, problem = transact(transaction, function()
    ownership.detach(transaction, script)
    transaction:set(state.current, script.key, nil)
    transaction:set(state.direct, script.key, nil)
  end)
  raiseProblems(transaction, problem)
end

--- Returns the scripts that depend on a file that has changed, in the order of their first use.
---@param world relics.World
---@param seen relics.scripts.Sources Gains the files that are read.
---@return relics.scripts.Script[]
function scripts.stale(world, seen)
  local state, stale = ownership.stateOf(world), {}
  for _, key in ipairs(state.keys) do
    if #files.changed(state.current[key].sources, seen) > 0 then stale[#stale + 1] = state.current[key] end
  end
  return stale
end

--- Whether any script that is not detached uses the script of that key.
---@param state relics.scripts.WorldState
---@param key string
---@return boolean
local function hasUser(state, key)
  for _, script in pairs(state.current) do
    if script.uses[key] and not script.detached then return true end
  end
  return false
end

--- Reloads the `stale` scripts, all or none.
---@param world relics.World
---@param stale relics.scripts.Script[]
---@param seen relics.scripts.Sources Gains the files that are read.
---@return relics.scripts.Transaction transaction Its `loaded` list is empty if the reload was rolled back.
---@return string? problem
function scripts.replace(world, stale, seen)
  local state, transaction = idleState(world, "reload"), Transaction.new(world, seen)
  local ok, problem = transact(transaction, function()
    -- All are detached before any is loaded, so that a system can move from one file to another.
    for _, script in ipairs(stale) do
      ownership.detach(transaction, script)
    end
    -- A script that only another script uses is loaded after that one, whose new version may no longer use it.
    repeat
      local before = #transaction.loaded
      for _, script in ipairs(stale) do
        if state.direct[script.key] or hasUser(state, script.key) then loadScript(transaction, script.path) end
      end
    until #transaction.loaded == before
  end)
  if ok then problem = select(2, core.call(runOnces, transaction)) end
  state.reloads, state.problem, state.refused = state.reloads + (ok and 1 or 0), problem or false, not ok
  return transaction, problem
end

--- `world:reload`. A clean-up that fails does not undo the reload: its message is returned after the count.
---@param world relics.World
---@param path? string
---@return integer? count
---@return string? problem
function scripts.reload(world, path)
  local state, seen = idleState(world, "reload"), {}
  local stale = path == nil and scripts.stale(world, seen) or {
    scriptAt(state, path --[[@as string]]),
  }
  if #stale == 0 then
    -- The files are again those of the code that runs.
    if state.refused then
      state.problem, state.refused = false, false
    end
    return 0
  end
  local transaction, problem = scripts.replace(world, stale, seen)
  if problem then return nil, problem end
  if #transaction.problems == 0 then return #transaction.loaded end
  return #transaction.loaded, table.concat(transaction.problems, "\n")
end

--- How a world's reloads have gone, for tools.
---@param world relics.World
---@return integer reloads How many have put new code in place.
---@return string? problem The error of the last one, if it had any.
---@return boolean refused Whether that error left the old code running. Otherwise it is a `once` function's.
function scripts.status(world)
  local state = ownership.stateOf(world)
  return state.reloads, state.problem or nil, state.refused
end

---@param world relics.World
---@param what string
---@return relics.scripts.Script?
local function loadingScript(world, what)
  ownership.checkWorld(world, what)
  local transaction = ownership.stateOf(world).transaction
  return transaction and transaction.loading
end

--- `world:once`. While a script loads, the function is kept until the transaction has worked.
---@param world relics.World
---@param key string
---@param run fun(world: relics.World)
function scripts.once(world, key, run)
  local script = loadingScript(world, "once")
  checkName(key, "the key of once")
  checkFunction(run, "once")
  if not script then return runOnce(world, key, run) end
  table.insert(script.onces, { key = key, run = run })
end

--- `world:onUnload`.
---@param world relics.World
---@param cleanup fun()
---@return string? path The path of the script that is loading. Outside a load the call does nothing.
function scripts.onUnload(world, cleanup)
  local script = loadingScript(world, "onUnload")
  checkFunction(cleanup, "onUnload")
  if not script then return nil end
  table.insert(script.cleanups, cleanup)
  return script.path
end

--- `world:tune`. A script's request lasts as long as that version of it.
---@param world relics.World
---@param on? boolean
function scripts.tune(world, on)
  local asker = loadingScript(world, "tune") or ownership.stateOf(world)
  if on ~= nil and type(on) ~= "boolean" then
    native.raise("bad_argument", ("tune takes a boolean, got %s"):format(core.describe(on)))
  end
  asker.tunes = on ~= false
end

--- `world:resource`. A refusal takes back what a load has added.
---@param world relics.World
---@param name string
---@param default? any
---@return any
function scripts.resource(world, name, default)
  local script, all = loadingScript(world, "resource"), world:resources()
  checkName(name, "a resource's name")
  local transaction = script and script.transaction
  resources.fill(all, name, default, transaction and function(...) transaction:set(...) end or rawset)
  return all[name]
end

return scripts
