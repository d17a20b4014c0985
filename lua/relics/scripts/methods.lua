--- Gives worlds the methods for scripts.
---@param native relics.Native
return function(_, native)
  local scripts, world = require "relics.scripts", native.methods.world
  function world:use(path) return scripts.use(self, path) end
  world.unuse, world.reload, world.once, world.onUnload = scripts.unuse, scripts.reload, scripts.once, scripts.onUnload
end
