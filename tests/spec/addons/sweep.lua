--- Describes an addon to tests.support.misuse, whose sweep wants a call that works for each function.
local misuse = require "tests.support.misuse"
local scene = require "tests.support.scene"

--- An object's own functions, its metamethods and its methods, by name.
local function functionsOf(object, methods)
  local metatable, found = debug.getmetatable(object), {}
  for _, owner in ipairs { metatable, methods or metatable.__index, type(object) == "table" and object or nil } do
    for name, value in next, owner do
      if type(value) == "function" then found[name] = value end
    end
  end
  return found
end

--- * `populate(s)` adds to a scene.
--- * `modules` holds tables of functions, and `calls` their arguments, by label.
--- * `objects` holds, for each of the scene's objects to sweep, the arguments of its methods. False leaves out one that
---   always raises. `methods` holds the class of an object whose `__index` is a function.
---
--- Arguments are a list, in which "$name" is that member of the scene, or a function of the scene. The default is none.
return function(api)
  local calls, modules, sample = {}, api.modules, scene.new()
  api.populate(sample)

  local function argumentsOf(given, s)
    if type(given) == "function" then return given(s) end
    local arguments = {}
    for i, value in ipairs(given or {}) do
      arguments[i] = type(value) == "string" and value:find "^%$" and assert(s[value:sub(2)]) or value
    end
    return table.unpack(arguments)
  end

  for label, given in pairs(api.calls) do
    calls[label] = function(s) return argumentsOf(given, s) end
  end
  local owned = {}
  for owner, methods in pairs(api.objects) do
    modules[owner] = {}
    for name, fn in pairs(functionsOf(sample[owner], api.methods and api.methods[owner])) do
      local label = owner .. "." .. name
      if type(sample[owner]) == "table" and rawget(sample[owner], name) then
        label = owner .. "'s " .. name
        owned[label] = { owner, name }
      elseif methods[name] ~= false then
        modules[owner][name] = fn
      end
      if methods[name] ~= false then calls[label] = function(s) return s[owner], argumentsOf(methods[name], s) end end
    end
  end
  misuse.sweep {
    modules = modules,
    calls = calls,
    objects = function(s)
      api.populate(s)
      local functions = {}
      for label, path in pairs(owned) do
        functions[label] = s[path[1]][path[2]]
      end
      return functions
    end,
  }
end
