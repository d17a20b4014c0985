--- Opaque handles for addon objects that are written in Lua; they are unrelated to entity handles. Each is a Lua
--- table that starts empty, and a private weak table maps it to the real object. A script cannot reach that object, so
--- it can neither damage it nor use it to escape a sandbox.
local support = require "relics.addons.support" --[[@as relics.addons.Support]]

---@class relics.addons.Handles
local handles = {}

---@type table<table, { metatable: table, objects: table }> Keyed by the class's table of methods.
local classes = {}

--- Defines a class from a table of methods. The table must have a `close` method by the time that a handle is closed.
---@param methods table
---@param name string
---@param describe? fun(handle: any, object: any): string Returns the text that follows the name in `tostring`.
---@return table<any, any> objects Maps each handle to its object. Indexing it with anything else raises.
function handles.class(methods, name, describe)
  local function raiseNotHandle(_, value)
    support.raise("bad_argument", ("expected the %s, got %s (call methods with a colon)"):format(name, type(value)))
  end
  local objects = setmetatable({}, { __mode = "k", __index = raiseNotHandle })
  local metatable = { __index = methods, __name = name, __metatable = name }
  metatable.__tostring = describe and function(handle) return name .. " " .. describe(handle, objects[handle]) end
  function metatable.__close(handle) methods.close(handle) end
  classes[methods] = { metatable = metatable, objects = objects }
  return objects
end

--- Makes a handle for an object.
---@param methods table The table that was given to `handles.class`.
---@param object table
---@return any handle
function handles.new(methods, object)
  local handle = setmetatable({}, classes[methods].metatable)
  classes[methods].objects[handle] = object
  return handle
end

--- The object behind a handle of a checked class.
---@class relics.addons.State
---@field world relics.World The world that the object belongs to.
---@field closed? true Set once the object is closed.

--- Defines a class whose methods raise once the object or its world is closed. Each of `methods` receives the state,
--- not the handle, as `self`. An object is closed when the script that made it is unloaded. `methods.close` is called
--- at most once, and is called even if the world is closed.
---@param name string
---@param methods table<string, any>
---@return fun(state: relics.addons.State): any new Makes the handle of a state.
function handles.checkedClass(name, methods)
  local checkWorld, public = support.checkWorld, {}
  local states, stateMetatable = handles.class(public, name), { __index = methods }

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
    local handle = handles.new(public, setmetatable(state, stateMetatable))
    state.world:onUnload(function() public.close(handle) end)
    return handle
  end
end

return handles
