--- Scripts: files that return `function(world)`, own what they register, and can be replaced while the world lives.
local Transaction = require "relics.scripts.transaction"
local core = require "relics.scripts.core"
local files = require "relics.scripts.files"
local modules = require "relics.scripts.modules"
local native = require "relics.native"
local ownership = require "relics.scripts.ownership"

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

--- The world's book, for a call that is only allowed between ticks and outside any load.
---@param world relics.World
---@param what string
---@return relics.scripts.Book
local function idleBook(world, what)
  ownership.checkWorld(world, what)
  core.checkIdle(world, what)
  local book = ownership.book(world)
  if book.transaction then native.raise("busy", what .. " is not allowed while a script is loading or unloading") end
  return book
end

---@param book relics.scripts.Book
---@param path string
---@return relics.scripts.Script
local function scriptAt(book, path)
  checkName(path, "a script's path")
  local paths = {}
  for at, key in ipairs(book.keys) do
    paths[at] = book.current[key].path
  end
  return book.current[files.key(path)] or core.raiseUnknown("script", path, paths)
end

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
  if native.sandbox then native.sandbox.admit(path) end
  transaction.loading, transaction.sources = script, script.sources
  local _ <close> = setmetatable({}, {
    __close = function()
      transaction.loading, transaction.sources = outer, outerSources
    end,
  })
  local main = files.compile(path, content --[[@as string]])()
  if type(main) ~= "function" then
    native.raise("bad_file", ("%s must return function(world), but returns %s"):format(path, core.describe(main)))
  end
  main(transaction.world)
  if old then modules.inherit(transaction, old) end
end

--- Loads a script in the place of its current version, unless this transaction has done so already.
---@param transaction relics.scripts.Transaction
---@param path string
local function loadScript(transaction, path)
  local book, key = ownership.book(transaction.world), files.key(path)
  local old = book.current[key]
  if old and old.transaction == transaction then
    if old.running then native.raise("cycle", ("%s uses itself"):format(path)) end
    return
  end
  if old then ownership.suspend(transaction, old) end
  if not old then transaction:append(book.keys, key) end
  ---@type relics.scripts.Script
  local script = {
    key = key,
    path = old and old.path or path,
    transaction = transaction,
    running = true,
    abandoned = false,
    sources = {},
    systems = {},
    indexes = {},
    observers = {},
    cleanups = {},
    onces = {},
    late = {},
    uses = {},
  }
  table.insert(transaction.begun, script)
  transaction:set(book.current, key, script)
  transaction:record {
    undo = function() script.abandoned = true end,
    finish = function() script.transaction = nil end,
  }
  runScript(transaction, script, old)
  script.running = nil
  transaction:append(transaction.loaded, script)
end

--- The keys of the scripts that the host uses, itself or through others.
---@param book relics.scripts.Book
---@param except? string One to take as gone.
---@return table<string, true>
local function inUse(book, except)
  local used = {}
  local function visit(key)
    if used[key] or key == except or not book.current[key] then return end
    used[key] = true
    for child in pairs(book.current[key].uses) do
      visit(child)
    end
  end
  for key in pairs(book.direct) do
    visit(key)
  end
  return used
end

--- Unloads the scripts that are no longer in use.
---@param transaction relics.scripts.Transaction
---@param book relics.scripts.Book
local function dropUnused(transaction, book)
  local used, kept = inUse(book), {}
  for _, key in ipairs(book.keys) do
    if used[key] then
      kept[#kept + 1] = key
    elseif book.current[key] then
      ownership.suspend(transaction, book.current[key])
      transaction:set(book.current, key, nil)
    end
  end
  transaction:set(book, "keys", kept)
end

--- Runs the clean-ups of the scripts that are about to go with nothing in their place, so all that they own is still
--- there.
---@param transaction relics.scripts.Transaction
---@param book relics.scripts.Book
---@param staying? table<string, true>
local function cleanUpBeforeGoing(transaction, book, staying)
  local outer = book.transaction
  book.transaction = transaction
  for at = #book.keys, 1, -1 do
    local script = book.current[book.keys[at]]
    if script and not (staying and staying[script.key]) then cleanUp(transaction, script.cleanups) end
  end
  book.transaction = outer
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
  local transaction, book = Transaction.new(world, {}), ownership.book(world)
  function private.close()
    cleanUpBeforeGoing(transaction, book)
    private.close = nil
    world:close()
    raiseProblems(transaction)
  end
end

--- Runs `body` as a transaction, and then the clean-ups of whichever versions have lost.
---@param transaction relics.scripts.Transaction
---@param body fun()
---@return boolean ok
---@return string? problem
local function transact(transaction, body)
  local world = transaction.world
  local book = ownership.book(world)
  ownership.install()
  cleanUpOnClosing(world)
  local ok, problem
  do
    local _ <close> = modules.track(transaction)
    local _ <close> = setmetatable({}, { __close = function() book.transaction = nil end })
    book.transaction = transaction
    ok, problem = transaction:attempt(function()
      body()
      dropUnused(transaction, book)
    end)
  end
  if ok then
    transaction:finish()
    ownership.sweepPhases(world)
  end
  for _, script in ipairs(transaction.begun) do
    if script.abandoned then cleanUp(transaction, script.cleanups) end
  end
  for at = #transaction.retired, 1, -1 do
    cleanUp(transaction, transaction.retired[at].cleanups)
  end
  if ok then return true end
  return false, table.concat({ problem, table.unpack(transaction.problems) }, "\n")
end

--- A key is taken while its function runs, and given back if that fails, so that a corrected script can try again.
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

--- `world:use`. Within another script it joins that one's transaction.
---@param world relics.World
---@param path string
---@param beforeOnce? fun() Called when the script has loaded, before its `once` functions run.
function scripts.use(world, path, beforeOnce)
  ownership.checkWorld(world, "use")
  core.checkIdle(world, "use")
  checkName(path, "a script's path")
  local book = ownership.book(world)
  local outer = book.transaction
  if outer and outer.loading then
    local ok, problem = outer:attempt(function() loadScript(outer, path) end)
    if not ok then error(problem, 0) end
    outer.loading.uses[files.key(path)] = true
    return
  end
  idleBook(world, "use")
  local transaction = Transaction.new(world, {})
  local ok, problem = transact(transaction, function()
    transaction:set(book.direct, files.key(path), true)
    loadScript(transaction, path)
  end)
  if ok and beforeOnce then beforeOnce() end
  raiseProblems(transaction, ok and select(2, core.call(runOnces, transaction)) or problem)
end

---@param world relics.World
---@param path string
function scripts.unuse(world, path)
  local book = idleBook(world, "unuse")
  local script, transaction = scriptAt(book, path), Transaction.new(world, {})
  cleanUpBeforeGoing(transaction, book, inUse(book, script.key))
  local _, problem = transact(transaction, function()
    ownership.suspend(transaction, script)
    transaction:set(book.current, script.key, nil)
    transaction:set(book.direct, script.key, nil)
  end)
  raiseProblems(transaction, problem)
end

--- The scripts, in the order of their first use, of which some file has changed.
---@param world relics.World
---@param seen relics.scripts.Sources
---@return relics.scripts.Script[]
function scripts.stale(world, seen)
  local book, stale = ownership.book(world), {}
  for _, key in ipairs(book.keys) do
    if #files.changed(book.current[key].sources, seen) > 0 then stale[#stale + 1] = book.current[key] end
  end
  return stale
end

---@param book relics.scripts.Book
---@param key string
---@return boolean
local function hasUser(book, key)
  for _, script in pairs(book.current) do
    if script.uses[key] and not script.suspended then return true end
  end
  return false
end

--- Replaces scripts, all or none.
---@param world relics.World
---@param stale relics.scripts.Script[]
---@param seen relics.scripts.Sources Gains the files that are read.
---@return relics.scripts.Transaction transaction It has `loaded` scripts only if they now run.
---@return string? problem
function scripts.replace(world, stale, seen)
  local book, transaction = idleBook(world, "reload"), Transaction.new(world, seen)
  local ok, problem = transact(transaction, function()
    -- All go before any returns, so that a system can move from one file to another.
    for _, script in ipairs(stale) do
      ownership.suspend(transaction, script)
    end
    -- A script that only another uses waits for that one, which may have dropped it.
    repeat
      local before = #transaction.loaded
      for _, script in ipairs(stale) do
        if book.direct[script.key] or hasUser(book, script.key) then loadScript(transaction, script.path) end
      end
    until #transaction.loaded == before
  end)
  if ok then problem = select(2, core.call(runOnces, transaction)) end
  return transaction, problem
end

--- `world:reload`. A clean-up that fails does not undo it: its message comes after the count.
---@param world relics.World
---@param path? string
---@return integer? count
---@return string? problem
function scripts.reload(world, path)
  local book, seen = idleBook(world, "reload"), {}
  local stale = path == nil and scripts.stale(world, seen) or {
    scriptAt(book, path --[[@as string]]),
  }
  if #stale == 0 then return 0 end
  local transaction, problem = scripts.replace(world, stale, seen)
  if problem then return nil, problem end
  if #transaction.problems == 0 then return #transaction.loaded end
  return #transaction.loaded, table.concat(transaction.problems, "\n")
end

---@param world relics.World
---@param what string
---@return relics.scripts.Script?
local function loadingScript(world, what)
  ownership.checkWorld(world, what)
  local transaction = ownership.book(world).transaction
  return transaction and transaction.loading
end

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

---@param world relics.World
---@param cleanup fun()
---@return string? path That of the script that is loading. Outside a load the call does nothing.
function scripts.onUnload(world, cleanup)
  local script = loadingScript(world, "onUnload")
  checkFunction(cleanup, "onUnload")
  if not script then return nil end
  table.insert(script.cleanups, cleanup)
  return script.path
end

return scripts
