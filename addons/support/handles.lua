--- The handles of objects that are written in Lua. Each is an empty table, and the object behind it is out of a
--- script's reach, so a script can neither damage one nor, in a sandbox, find a way out through it.
local support = require "relics.addons.support" --[[@as relics.addons.Support]]

---@class relics.addons.Handles
local handles = {}

---@type table<table, { metatable: table, objects: table }> By the table of methods.
local classes = {}

--- Makes a class from a table of methods, which must get one called `close`.
---@param methods table
---@param name string
---@param describe? fun(handle: any, object: any): string What follows the name in `tostring`.
---@return table<any, any> objects By handle. Indexing it with anything else raises.
function handles.class(methods, name, describe)
  local function refuse(_, value)
    support.raise("bad_argument", ("expected the %s, got %s (call methods with a colon)"):format(name, type(value)))
  end
  local objects = setmetatable({}, { __mode = "k", __index = refuse })
  local metatable = { __index = methods, __name = name, __metatable = name }
  metatable.__tostring = describe and function(handle) return name .. " " .. describe(handle, objects[handle]) end
  function metatable.__close(handle) methods.close(handle) end
  classes[methods] = { metatable = metatable, objects = objects }
  return objects
end

---@param methods table Of a class.
---@param object table
---@return any handle
function handles.new(methods, object)
  local handle = setmetatable({}, classes[methods].metatable)
  classes[methods].objects[handle] = object
  return handle
end

---@class relics.addons.State
---@field world relics.World
---@field closed? true

--- Makes a class whose objects are of no use once they or their world are closed, and go with the script that made
--- them. Each of `methods` is called on the state, after those checks. `close` is called once, even in a closed world.
---@param name string
---@param methods table<string, any>
---@return fun(state: relics.addons.State): any new Makes the handle of a state.
function handles.checkedClass(name, methods)
  local checkWorld, public = support.checkWorld, {}
  local states, ofStates = handles.class(public, name), { __index = methods }

  for key, method in pairs(methods) do
    public[key] = function(handle, ...)
      local state = states[handle]
      checkWorld(state.world)
      if state.closed then support.raise("closed", ("the %s is closed"):format(name)) end
      return method(state, ...)
    end
  end

  function public.close(handle)
    local state = states[handle]
    if state.closed then return end
    state.closed = true
    methods.close(state)
  end

  return function(state)
    local handle = handles.new(public, setmetatable(state, ofStates))
    state.world:onUnload(function() public.close(handle) end)
    return handle
  end
end

return handles
