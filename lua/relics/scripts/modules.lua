--- The `require` of scripts. It records which files each script depends on. At a reload it runs a module again if its
--- file has changed, or the file of a module that it required. Unchanged modules keep their state.
local Code = require "relics.scripts.code"
local Transaction = require "relics.scripts.transaction"
local core = require "relics.scripts.core"
local files = require "relics.scripts.files"
local native = require "relics.native"
local ownership = require "relics.scripts.ownership"
local paths = require "relics.paths"

local modules = {}

local environment = files.environment

---@class relics.scripts.Module
---@field path string Its file.
---@field sources relics.scripts.Sources That file, and those of the modules that it required.
---@field run relics.scripts.Run What its last complete run has left.
---@field interrupted? boolean A later run has failed, and so left it out of `package.loaded`.

--- The modules that scripts have required, by name.
---@type table<string, relics.scripts.Module>
local knownModules = {}

--- By file, the modules that it has required outside a load, and that are already dependencies of the scripts that
--- depend on that file. Each transaction empties it when it ends.
---@type table<string, table<string, true>>
local attributed = {}

--- The `require` functions that `install` has made.
local wrappers = setmetatable({}, { __mode = "k" }) ---@type table<function, true>
--- The transaction for which `require` is recording.
local current ---@type relics.scripts.Transaction?

--- Finds a module's file in a script's folder.
---@param name string
---@param seen relics.scripts.Sources
---@param folder string
---@return string? path
local function findBeside(name, seen, folder)
  for _, ending in ipairs { ".lua", "/init.lua" } do
    local path = folder .. name:gsub("%.", "/") .. ending
    if files.readOnce(seen, path) then return path end
  end
end

--- Finds a module's file along `package.path`, and then in `folder`. It warns if the first hides the second.
---@param name string
---@param seen relics.scripts.Sources
---@param folder? string
---@return string? path
function modules.find(name, seen, folder)
  local search, stem = environment().path, name:gsub("%.", "/")
  if native.sandbox and not name:find "^[%w_][%w_.-]*$" then return nil end
  local beside = folder and findBeside(name, seen, folder)
  for pattern in (type(search) == "string" and search or ""):gmatch "[^;]+" do
    local path = pattern:gsub("%?", function() return stem end)
    if files.readOnce(seen, path) then
      -- Contents are compared, because two paths can lead to one file.
      if beside and seen[beside] ~= seen[path] then
        local report = native.warn or warn
        report(("module '%s' is %s, along package.path, which shadows %s"):format(name, path, beside))
      end
      return path
    end
  end
  return beside
end

--- Runs a module's file and records its value, as `require` does.
---@param name string
---@param path string
---@param content string
---@return any value
function modules.run(name, path, content)
  local value, loaded = files.compile(path, content)(name, path), environment().loaded
  if value == nil then value = rawget(loaded, name) end
  if value == nil then value = true end
  rawset(loaded, name, value)
  return value
end

--- The run that a module's next one takes over from. A different file, or one that the game has taken out of
--- `package.loaded`, gets new tables.
---@param transaction relics.scripts.Transaction
---@param name string
---@param path string
---@return relics.scripts.Run?
local function lastRun(transaction, name, path)
  local known = knownModules[name]
  if not known or transaction.late then return nil end
  local isLoaded = known.interrupted or rawget(environment().loaded, name) ~= nil
  transaction:set(known, "interrupted", isLoaded)
  local run = known.run
  if isLoaded and files.key(known.path) == files.key(path) then return run end
  return { patches = run.patches, members = run.members, text = run.text, sources = run.sources }
end

--- Runs a module as a step of a transaction.
---@param transaction relics.scripts.Transaction
---@param name string
---@param path string
---@return relics.scripts.Module
local function loadModule(transaction, name, path)
  local sources, outer = { [path] = transaction.seen[path] }, transaction.sources
  local last = lastRun(transaction, name, path)
  if not transaction.code.known then transaction.code:begin() end
  transaction:set(environment().loaded, name, nil)
  transaction.sources, transaction.requiring[name] = sources, path
  local _ <close> = setmetatable({}, {
    __close = function()
      transaction.sources, transaction.requiring[name] = outer, nil
    end,
  })
  -- Recorded before it runs: a script that catches a broken module's error still depends on its file.
  outer[path] = sources[path]
  local run, value = transaction.code:run(path, last, function()
    return modules.run(name, path, sources[path] --[[@as string]])
  end)
  rawset(environment().loaded, name, value)
  return { path = path, sources = sources, run = run }
end

---@param transaction relics.scripts.Transaction
---@param path string
---@param value any
---@return relics.scripts.Module
local function adopt(transaction, path, value)
  return { path = path, sources = { [path] = transaction.seen[path] }, run = Code.adopt(path, value) }
end

--- Whether a module's files are all as it read them.
---@param module relics.scripts.Module
---@param seen relics.scripts.Sources
---@return boolean
local function isCurrent(module, seen)
  for path, content in pairs(module.sources) do
    if (seen[path] or files.readOnce(seen, path)) ~= content then return false end
  end
  return true
end

--- Whether a name is left to Lua's own `require`: a built-in or preloaded module, or one of Lua's libraries.
---@param name any
---@return boolean
local function isBuiltIn(name)
  if type(name) ~= "string" or name:find "^relics%f[.\0]" or package and package.preload[name] then return true end
  local value = rawget(environment().loaded, name)
  return not knownModules[name] and value ~= nil and rawequal(value, rawget(select(2, environment()), name))
end

--- Runs a module if it is new or has changed, and adds its files to those of whatever required it. Returns its path, or
--- nil if it is not a Lua file.
---@param transaction relics.scripts.Transaction
---@param name string
---@return string?
local function refresh(transaction, name)
  local known, value = knownModules[name], rawget(environment().loaded, name)
  local path = known and known.path ---@type string?
  local sources = known and known.sources
  if transaction.requiring[name] then
    -- Modules may require each other, if the first stores its value in package.loaded beforehand.
    if value == nil then native.raise("cycle", ("module '%s' requires itself, through others"):format(name)) end
    path = transaction.requiring[name]
    sources = { [path] = transaction.seen[path] }
  elseif not (known and value ~= nil and (transaction.late or isCurrent(known, transaction.seen))) then
    path = modules.find(name, transaction.seen, paths.folder(transaction.loading.path))
    if not path then
      if known then transaction:set(environment().loaded, name, nil) end
      return nil
    end
    -- A module that was required before any script asked for it is taken to be as its file is now.
    local module = value ~= nil and not known and adopt(transaction, path, value) or loadModule(transaction, name, path)
    sources = module.sources
    transaction:set(knownModules, name, module)
  end
  for file, content in pairs(sources) do
    if not (transaction.late and transaction.sources[file]) then transaction.sources[file] = content end
  end
  return path
end

---@param script relics.scripts.Script
---@param name string
local function addLateModule(script, name)
  if script.lateModules[name] then return end
  script.lateModules[#script.lateModules + 1] = name
  script.lateModules[name] = true
end

--- Refreshes the modules that a script's old version required after its load, and passes them on to the new version.
---@param transaction relics.scripts.Transaction
---@param old relics.scripts.Script
function modules.inherit(transaction, old)
  for _, name in ipairs(old.lateModules) do
    if rawget(environment().loaded, name) ~= nil and refresh(transaction, name) then
      addLateModule(transaction.loading, name)
    end
  end
end

--- Requires a module for a script that has loaded, as from one of its systems.
---@param world relics.World
---@param script relics.scripts.Script
---@param name string
---@return string? path
local function requireLate(world, script, name)
  local transaction, outer, ok, result = Transaction.new(world, {}), current, false, nil
  -- The inner pcall keeps `core.call` from adding a traceback to the error.
  local function attempt()
    ok, result = pcall(refresh, transaction, name)
  end
  transaction.late, transaction.loading, transaction.sources = true, script, script.sources
  current = transaction
  local _, problem = core.call(attempt)
  current = outer
  if not ok then
    transaction:undoTo(0)
    error(problem or result, 0)
  end
  if knownModules[name] then addLateModule(script, name) end
  return result
end

--- Outside a load, makes a module a dependency of every script that depends on the calling file.
---@param name string
---@return string? path The module's path, if this call has run it.
local function requireOutsideLoad(name)
  local file, isNew = core.callerFile(), rawget(environment().loaded, name) == nil
  if not file or attributed[file] and attributed[file][name] and not isNew then return nil end
  local owners, path = {}, nil
  for state, world in pairs(ownership.worlds) do
    for _, script in pairs(state.current) do
      if script.sources[file] then owners[script] = world end
    end
  end
  for script, world in pairs(owners) do
    path = requireLate(world, script, name) or path
  end
  attributed[file] = attributed[file] or {}
  attributed[file][name] = true
  return isNew and path or nil
end

--- Passes on the results of `require`, after telling the transaction, if there is one.
---@param name any
---@return any ...
local function required(name, ...)
  if current then current.code:required(name, ..., current.requiring[name] ~= nil) end
  return ...
end

--- Replaces the scripts' `require` with one that tracks modules, unless that has been done.
local function install()
  local _, globals = environment()
  local original = rawget(globals, "require")
  if wrappers[original] or not original then return end
  local function trackingRequire(...)
    local name, path = ..., nil
    if not isBuiltIn(name) then
      if current and current.loading then
        path = refresh(current, name)
      else
        path = requireOutsideLoad(name)
      end
    end
    if not path then return required(name, core.forward(original, ...)) end
    return required(name, rawget(environment().loaded, name), path)
  end
  wrappers[trackingRequire] = true
  rawset(globals, "require", trackingRequire)
end

---@param class table
local function onClass(class)
  if current then current.code:declaring(class) end
end

--- Marks in every module's survey what a transaction's loads have written to its tables.
---@param code relics.scripts.Code
function modules.noteWrites(code)
  for _, module in pairs(knownModules) do
    code:noteWrites(module.run)
  end
end

--- Drops a module, so that the next `require` of it starts afresh.
---@param code relics.scripts.Code
---@param name string
function modules.forget(code, name)
  if knownModules[name] then code:retire(knownModules[name].run) end
  knownModules[name], environment().loaded[name] = nil, nil
end

--- Makes `require` record its modules in a transaction, until the returned value is closed.
---@param transaction relics.scripts.Transaction
---@return table
function modules.track(transaction)
  install()
  native.onClass = onClass
  local outer, afterwards = current, {}
  local closer = setmetatable({}, {
    __close = function()
      current, attributed = outer, afterwards
    end,
  })
  current = transaction
  return closer
end

return modules
