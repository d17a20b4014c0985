--- The `require` of a script that is loading. It notes which files the script depends on, and runs a module again if
--- its file, or that of a module it required, has changed. Unchanged modules keep their state.
local files = require "relics.scripts.files"
local native = require "relics.native"

local modules = {}

--- Where scripts' globals and modules are: a sandbox has its own.
---@return { globals: table, path: string, loaded: table }
local function home() return native.sandbox or { globals = _G, path = package.path, loaded = package.loaded } end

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
  if type(name) ~= "string" or name == "relics" or package.preload[name] then return true end
  local value = rawget(home().loaded, name)
  return not native.moduleSources[name] and value ~= nil and rawequal(value, rawget(home().globals, name))
end

--- Makes a module current, and returns its path; or nil if it is not a Lua file.
---@param transaction relics.scripts.Transaction
---@param name string
---@return string?
local function refresh(transaction, name)
  local known, value = native.moduleSources[name], rawget(home().loaded, name)
  local path, sources = known and known.path, known and known.sources
  if transaction.requiring[name] then
    -- Modules may require each other, if the first stores its value in package.loaded beforehand.
    if value == nil then native.raise("cycle", ("module '%s' requires itself, through others"):format(name)) end
    path = transaction.requiring[name]
    sources = { [path] = transaction.seen[path] }
  elseif not (known and value ~= nil and #files.changed(sources, transaction.seen) == 0) then
    path = modules.find(name, transaction.seen, transaction.loading.path:match "^.*/" or "")
    if not path then
      if known then transaction:set(home().loaded, name, nil) end
      return nil
    end
    -- A module that was required before any script asked for it is taken to be as its file is now.
    sources = value ~= nil and not known and { [path] = transaction.seen[path] } or load(transaction, name, path)
    transaction:set(native.moduleSources, name, { path = path, sources = sources })
  end
  for file, content in pairs(sources) do
    transaction.sources[file] = content
  end
  return path
end

--- Stands in for `require` until the returned value is closed.
---@param transaction relics.scripts.Transaction
---@return table
function modules.track(transaction)
  native.moduleSources = native.moduleSources or {}
  local globals = home().globals
  local plain = rawget(globals, "require")
  local function tracking(name)
    -- Modules keep this function in locals, so it serves whichever load is in progress.
    local current = native.scriptTransaction
    local path = current and current.loading and not isBuiltIn(name) and refresh(current, name)
    if not path then return plain(name) end
    return rawget(home().loaded, name), path
  end
  local outer = native.scriptTransaction
  native.scriptTransaction = transaction
  if not outer then rawset(globals, "require", tracking) end
  return setmetatable({}, {
    __close = function()
      native.scriptTransaction = outer
      if rawget(globals, "require") == tracking then rawset(globals, "require", plain) end
    end,
  })
end

return modules
