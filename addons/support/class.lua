---@meta relics.addons.support.class
--- Objects that are written in Lua. A script gets a handle, from which their state cannot be reached, so it can neither
--- damage one nor, in a sandbox, find a way out through it.
local support = require "relics.addons.support"

---@class relics.addons.State
---@field world relics.World
---@field closed? true

--- Returns a function that makes the handle of a state. The handle has each of `methods`, which is called on the state
--- once the handle, the world and the object have been checked. `methods.close` is called once, even in a closed world.
---@param name string
---@param methods table<string, any>
---@return fun(state: relics.addons.State): any
return function(name, methods)
  local states = setmetatable({}, { __mode = "k" }) ---@type table<table, relics.addons.State>
  local checkWorld, public = support.checkWorld, {}

  local function refuse(value)
    support.raise("bad_argument", ("expected a %s, got %s (call methods with a colon)"):format(name, type(value)))
  end

  for key, method in pairs(methods) do
    public[key] = function(handle, ...)
      local state = states[handle] or refuse(handle)
      checkWorld(state.world)
      if state.closed then support.raise("closed", ("the %s is closed"):format(name)) end
      return method(state, ...)
    end
  end

  function public.close(handle)
    local state = states[handle] or refuse(handle)
    if state.closed then return end
    state.closed = true
    methods.close(state)
  end

  local ofStates = { __index = methods }
  local ofHandles = { __name = name, __metatable = name, __index = public, __close = public.close }
  return function(state)
    local handle = setmetatable({}, ofHandles)
    states[handle] = setmetatable(state, ofStates)
    state.world:onUnload(function() public.close(handle) end)
    return handle
  end
end
