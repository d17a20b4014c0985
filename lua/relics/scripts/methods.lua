--- The extension (see relics.extend) that gives worlds the methods of relics.scripts.
return function(_, native)
  local scripts, world = require "relics.scripts", native.methods.world
  function world:use(path) return scripts.use(self, path) end
  world.unuse, world.reload, world.once, world.onUnload = scripts.unuse, scripts.reload, scripts.once, scripts.onUnload
  world.resource, world.tune = scripts.resource, scripts.tune
end
