--- Adds the parts of the API that are written in Lua. It runs once for each Lua state.
---
--- An extension is a module that returns `function(relics, native)` and stores its functions in `relics` and in the
--- method tables of `native.methods`.
local require = require

---@class relics.Extension
---@field module string
---@field lazy? table<string, string[]> What it defines, by owner: `relics`, or a key of `native.methods`. With this
---list the module is loaded when one of them is first called; without, at once.

---@type relics.Extension[]
local extensions = {
  {
    module = "relics.saves",
    lazy = {
      world = { "hash", "load", "loadPrefabs", "loadRelic", "restore", "save", "savePrefabs", "saveRelic", "snapshot" },
      relics = { "deleteRelic", "listRelics" },
    },
  },
  { module = "relics.scripts.methods", lazy = { world = { "use", "unuse", "reload", "once", "onUnload" } } },
}

--- Stands in for each function of a lazy extension until the first of them is called.
---@param extension relics.Extension
---@param relics table
---@param native relics.Native
local function defer(extension, relics, native)
  local loaded = false
  for owner, names in pairs(extension.lazy) do
    local functions = owner == "relics" and relics or native.methods[owner]
    for _, name in ipairs(names) do
      local function standIn(...)
        if not loaded then
          require(extension.module)(relics, native)
          loaded = true
        end
        assert(functions[name] ~= standIn, "an extension lacks a function that it lists")
        return functions[name](...)
      end
      functions[name] = standIn
    end
  end
end

---@param relics table
---@param native relics.Native
return function(relics, native)
  package.preload["relics.native"] = function() return native end
  for _, extension in ipairs(extensions) do
    if extension.lazy then
      defer(extension, relics, native)
    else
      require(extension.module)(relics, native)
    end
  end
end
