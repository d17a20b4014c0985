--- Adds the parts of the API that are written in Lua. It runs once for each Lua state.
---
--- An extension is a module that returns `function(relics, native)` and stores its functions in `relics` and in the
--- method tables of `native.methods`.

--- What each extension defines, by owner: `relics`, or a key of `native.methods`. Its module is loaded when one of
--- them is first called.
---@type table<string, table<string, string[]>>
local extensions = {
  ["relics.saves"] = {
    world = { "hash", "load", "loadPrefabs", "loadRelic", "restore", "save", "savePrefabs", "saveRelic", "snapshot" },
    relics = { "deleteRelic", "listRelics" },
  },
  ["relics.scripts.methods"] = { world = { "use", "unuse", "reload", "once", "onUnload", "resource", "tune" } },
}

--- Installs a stub for each function of an extension. The first stub that is called loads the extension, which replaces
--- them all. So does a stub that a refused reload has put back.
---@param module string
---@param relics table
---@param native relics.Native
local function installStubs(module, relics, native)
  local loaded = false
  for owner, names in pairs(extensions[module]) do
    local functions = owner == "relics" and relics or native.methods[owner]
    for _, name in ipairs(names) do
      local function stub(...)
        if not loaded or functions[name] == stub then
          require(module)(relics, native)
          loaded = true
        end
        assert(functions[name] ~= stub, "an extension lacks a function that it lists")
        return functions[name](...)
      end
      functions[name] = stub
    end
  end
end

--- Installs the stubs of every extension.
---@param relics table
---@param native relics.Native
return function(relics, native)
  for module in pairs(extensions) do
    installStubs(module, relics, native)
  end
end
