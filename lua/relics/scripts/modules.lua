--- The `require` of scripts. It notes which files each depends on, and at a reload runs a module again if its file, or
--- that of a module it required, has changed. Unchanged modules keep their state.
local Transaction = require "relics.scripts.transaction"
local core = require "relics.scripts.core"
local files = require "relics.scripts.files"
local native = require "relics.native"
local ownership = require "relics.scripts.ownership"

local modules = {}

local NO_PACKAGE = { path = "", loaded = {}, preload = {} } -- A host's state need not have that library.

--- The modules that scripts have required, each with its own file and those of the modules that it required.
---@type table<string, { path: string, sources: relics.scripts.Sources }>
local records = {}

--- By file, the modules that it has required since the last load, which need no second look.
---@type table<string, table<string, true>>
local noted = {}

local trackers = setmetatable({}, { __mode = "k" }) ---@type table<function, true>
local current ---@type relics.scripts.Transaction?

--- Where scripts' globals and modules are: a sandbox has its own.
---@return { path: string, loaded: table } modules
---@return table globals
local function home()
  if native.sandbox then return native.sandbox, native.sandbox.globals end
  return package or NO_PACKAGE, _G
end

--- Finds a module's file along `package.path`, and then in `folder`.
---@param name string
---@param seen relics.scripts.Sources
---@param folder? string
---@return string? path
function modules.find(name, seen, folder)
  local search, stem = home().path, name:gsub("%.", "/")
  local candidates = {}
  if native.sandbox and not name:find "^[%w_][%w_.-]*$" then return nil end
  for pattern in (type(search) == "string" and search or ""):gmatch "[^;]+" do
    candidates[#candidates + 1] = pattern:gsub("%?", function() return stem end)
  end
  if folder then
    table.move({ folder .. stem .. ".lua", folder .. stem .. "/init.lua" }, 1, 2, #candidates + 1, candidates)
  end
  for _, path in ipairs(candidates) do
    if files.readOnce(seen, path) then return path end
  end
end

--- Runs a module's file and records its value, as `require` does.
---@param name string
---@param path string
---@param content string
function modules.run(name, path, content)
  local value, loaded = files.compile(path, content)(name, path), home().loaded
  if value == nil then value = rawget(loaded, name) end
  rawset(loaded, name, value == nil or value)
end

---@param transaction relics.scripts.Transaction
---@param name string
---@param path string
---@return relics.scripts.Sources
local function load(transaction, name, path)
  local sources, outer = { [path] = transaction.seen[path] }, transaction.sources
  transaction:set(home().loaded, name, nil)
  transaction.sources, transaction.requiring[name] = sources, path
  local _ <close> = setmetatable({}, {
    __close = function()
      transaction.sources, transaction.requiring[name] = outer, nil
    end,
  })
  -- Noted first: a script that survives a broken module still depends on it.
  outer[path] = sources[path]
  modules.run(name, path, sources[path] --[[@as string]])
  return sources
end

--- Whether a name is none of ours to load: a built-in module, or one of Lua's own libraries.
---@param name any
---@return boolean
local function isBuiltIn(name)
  if type(name) ~= "string" or name:find "^relics%f[.\0]" or (package or NO_PACKAGE).preload[name] then return true end
  local value = rawget(home().loaded, name)
  return not records[name] and value ~= nil and rawequal(value, rawget(select(2, home()), name))
end

--- Makes a module current, and returns its path; or nil if it is not a Lua file.
---@param transaction relics.scripts.Transaction
---@param name string
---@return string?
local function refresh(transaction, name)
  local known, value = records[name], rawget(home().loaded, name)
  local path = known and known.path ---@type string?
  local sources = known and known.sources
  if transaction.requiring[name] then
    -- Modules may require each other, if the first stores its value in package.loaded beforehand.
    if value == nil then native.raise("cycle", ("module '%s' requires itself, through others"):format(name)) end
    path = transaction.requiring[name]
    sources = { [path] = transaction.seen[path] }
  elseif not (known and value ~= nil and (transaction.late or #files.changed(sources, transaction.seen) == 0)) then
    path = modules.find(name, transaction.seen, transaction.loading.path:match "^.*/" or "")
    if not path then
      if known then transaction:set(home().loaded, name, nil) end
      return nil
    end
    -- A module that was required before any script asked for it is taken to be as its file is now.
    sources = value ~= nil and not known and { [path] = transaction.seen[path] } or load(transaction, name, path)
    transaction:set(records, name, { path = path, sources = sources })
  end
  for file, content in pairs(sources) do
    if not (transaction.late and transaction.sources[file]) then transaction.sources[file] = content end
  end
  return path
end

---@param script relics.scripts.Script
---@param name string
local function noteLate(script, name)
  if script.late[name] then return end
  script.late[#script.late + 1] = name
  script.late[name] = true
end

--- Makes current the modules that the last version of the loading script came to require later.
---@param transaction relics.scripts.Transaction
---@param old relics.scripts.Script
function modules.inherit(transaction, old)
  for _, name in ipairs(old.late) do
    if rawget(home().loaded, name) ~= nil and refresh(transaction, name) then noteLate(transaction.loading, name) end
  end
end

--- Requires a module for a script that has loaded, as from one of its systems.
---@param world relics.World
---@param script relics.scripts.Script
---@param name string
---@return string? path
local function requireLate(world, script, name)
  local transaction, outer, ok, result = Transaction.new(world, {}), current, false, nil
  local function attempt()
    ok, result = pcall(refresh, transaction, name)
  end -- It keeps the error as it was raised.
  transaction.late, transaction.loading, transaction.sources = true, script, script.sources
  current = transaction
  local _, problem = core.call(attempt)
  current = outer
  if not ok then
    transaction:undoTo(0)
    error(problem or result, 0)
  end
  if records[name] then noteLate(script, name) end
  return result
end

--- Outside a load, a module belongs to the scripts that the calling file is part of.
---@param name string
---@return string? path That of the module, if this has run it.
local function attribute(name)
  local file, isNew = core.callerFile(), rawget(home().loaded, name) == nil
  if not file or noted[file] and noted[file][name] and not isNew then return nil end
  local owners, path = {}, nil
  for book, world in pairs(ownership.books) do
    for _, script in pairs(book.current) do
      if script.sources[file] then owners[script] = world end
    end
  end
  for script, world in pairs(owners) do
    path = requireLate(world, script, name) or path
  end
  noted[file] = noted[file] or {}
  noted[file][name] = true
  return isNew and path or nil
end

--- Puts a `require` that tracks modules in the place of the scripts' own.
local function install()
  local _, globals = home()
  local plain = rawget(globals, "require")
  if trackers[plain] or not plain then return end
  local function tracking(...)
    local name, path = ..., nil
    if not isBuiltIn(name) then
      if current and current.loading then
        path = refresh(current, name)
      else
        path = attribute(name)
      end
    end
    if not path then return core.forward(plain, ...) end
    return rawget(home().loaded, name), path
  end
  trackers[tracking] = true
  rawset(globals, "require", tracking)
end

--- Has `require` serve a transaction, until the returned value is closed.
---@param transaction relics.scripts.Transaction
---@return table
function modules.track(transaction)
  install()
  local outer, afterwards = current, {}
  local tracking = setmetatable({}, {
    __close = function()
      current, noted = outer, afterwards
    end,
  })
  current = transaction
  return tracking
end

return modules
