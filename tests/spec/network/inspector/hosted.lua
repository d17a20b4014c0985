-- The script of host.c. It serves the inspector itself, and keeps the host from spinning.
local inspector = require "relics.addons.inspector"
local system = require "system"

return function(world)
  world:resources().version = "first"
  world:afterTick(function() io.stdout:flush() end)
  world:system("rest", { before = "climb", run = function() system.sleep(0.01) end })
  print(inspector.serve(world, { port = 0 }):url())
end
