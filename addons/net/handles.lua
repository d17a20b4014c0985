--- The handles that scripts hold. Each is an empty table, and the object behind it is out of a script's reach.
local support = require "relics.addons.support" --[[@as relics.addons.Support]]

---@class relics.net.Handles
local handles = {}

---@type table<table, { metatable: table, objects: table }> By the table of methods.
local classes = {}

--- Makes a class from a table of methods, which must get one called `close`.
---@param methods table
---@param name string
---@param describe fun(handle: any, object: any): string What follows the name in `tostring`.
---@return table<any, any> objects By handle. Indexing it with anything else raises.
function handles.class(methods, name, describe)
  local function refuse(_, value)
    support.raise("bad_argument", ("expected the %s, got %s (call methods with a colon)"):format(name, type(value)))
  end
  local objects = setmetatable({}, { __mode = "k", __index = refuse })
  local metatable = { __index = methods, __metatable = name }
  function metatable.__tostring(handle) return name .. " " .. describe(handle, objects[handle]) end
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

return handles
