--- Builds the globals of a sandbox from an allow-list. They hold copies of Lua's libraries, so that nothing a script
--- does to them reaches this library's own code. It also disables, for the whole Lua state, `string.dump` and the
--- functions of `relics` that reach files or make worlds.
local modules = require "relics.scripts.modules"
local native = require "relics.native"
local paths = require "relics.paths"
local relics = require "relics"

-- stylua: ignore
local BASICS = {
  "_VERSION", "assert", "error", "ipairs", "next", "pairs", "pcall", "print", "rawequal", "rawget", "rawlen", "rawset",
  "select", "tonumber", "tostring", "type", "xpcall",
}
local LIBRARIES = { "coroutine", "math", "string", "table", "utf8" }
local FORBIDDEN_FUNCTIONS = { "deleteRelic", "listRelics", "newWorld" }
-- stylua: ignore
local FORBIDDEN_METHODS = {
  "load", "loadPrefabs", "loadRelic", "reload", "save", "savePrefabs", "saveRelic", "unuse", "use",
}

---@param what string
local function refuse(what) native.raise("bad_argument", what .. " is not allowed in a sandbox") end

--- Replaces each function with one that raises. Each is called once beforehand, to load its extension if it is a stub:
--- an extension that loaded later would put the function back.
---@param owner table
---@param names string[]
local function forbid(owner, names)
  for _, name in ipairs(names) do
    pcall(owner[name])
  end
  for _, name in ipairs(names) do
    owner[name] = function() refuse(name) end
  end
end

---@param original table
---@return table
local function copy(original)
  local result = {}
  for key, value in pairs(original) do
    result[key] = value
  end
  return result
end

--- Adds restricted forms of the functions that could leave the sandbox, or run code that no instruction hook counts.
---@param globals table
local function addRestricted(globals)
  function globals.load(chunk, name, _, ...)
    -- The name is the script's to choose, but must not pass for that of a file or a built-in module.
    name = type(name) == "string" and name:gsub("^[=@]+", "") or nil
    if type(chunk) == "string" and not name then name = chunk:sub(1, 60):gsub("^[=@]+", "") end
    if select("#", ...) == 0 then return load(chunk, name, "t", globals) end
    return load(chunk, name, "t", ...)
  end
  function globals.getmetatable(value) return type(value) == "table" and getmetatable(value) or nil end
  function globals.setmetatable(value, metatable)
    if type(metatable) == "table" and rawget(metatable, "__gc") ~= nil then refuse "__gc" end
    return setmetatable(value, metatable)
  end
  function globals.collectgarbage(option)
    if option ~= "count" then refuse 'collectgarbage, except with "count",' end
    return collectgarbage "count"
  end
end

---@param loaded table
---@param addons table<string, true>
---@return fun(name: string): any, unknown?
local function makeRequire(loaded, addons)
  return function(name)
    if type(name) ~= "string" then native.raise("bad_argument", "require needs the name of a module") end
    if addons[name] then return require(name) end
    if loaded[name] == nil then
      local seen = {}
      local path = modules.find(name, seen)
      if not path then native.raise("unknown_name", ("module '%s' is not available in this sandbox"):format(name)) end
      modules.run(name, path --[[@as string]], seen[path] --[[@as string]])
    end
    return loaded[name]
  end
end

--- Makes the Lua state a sandbox in which scripts can require the named addons.
---@param addonNames string[]
---@return table globals
return function(addonNames)
  local globals, loaded, addons = {}, { relics = relics, ["relics.json"] = copy(require "relics.json") }, {}
  for _, name in ipairs(addonNames) do
    addons["relics.addons." .. name] = true
    if not native.builtins["relics.addons." .. name] then native.raise("unknown_name", "unknown addon " .. name) end
  end
  rawset(string, "dump", nil)
  for _, name in ipairs(BASICS) do
    globals[name] = _G[name]
  end
  for _, name in ipairs(LIBRARIES) do
    globals[name] = copy(_G[name])
    loaded[name] = globals[name]
  end
  globals._G, globals.require = globals, makeRequire(loaded, addons)
  addRestricted(globals)
  forbid(relics, FORBIDDEN_FUNCTIONS)
  forbid(native.methods.world, FORBIDDEN_METHODS)

  local sandbox = { globals = globals, loaded = loaded, builtIn = copy(loaded), path = "" }
  --- Lets `require` look in the folder of a script that the host uses.
  function sandbox.addScriptFolder(script)
    local patterns = (";%s?.lua;%s?/init.lua"):gsub("%%s", { ["%s"] = paths.folder(script:match "^[^;?]*") })
    if not sandbox.path:find(patterns, 1, true) then sandbox.path = sandbox.path .. patterns end
  end
  native.sandbox = sandbox
  return globals
end
