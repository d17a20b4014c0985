-- Steers one boat towards the nearest crate, and leaves when it has five.
-- Usage: relics-lua --run client.lua [-- NAME [URL]]
local harbour = require "harbour"
local websocket = require "relics.addons.websocket"

local Position, Helm, Captain = harbour.Position, harbour.Helm, harbour.Captain
local ENOUGH = 5

return function(world)
  local client = websocket.connect(world, {
    clientId = arg[1],
    url = arg[2],
    writable = { Helm },
    onState = function(state, problem) print(problem and state .. ": " .. problem or state) end,
  })
  local crates = world:query(Position):with(harbour.Crate)

  -- The helm is written like any component. The client finds the change and sends it.
  world:system("steer", {
    query = world:query(Position, Helm, Captain),
    each = function(_, position, helm, captain)
      if captain.name ~= client:id() then return end
      local nearest = math.huge
      for _, crate in crates:iter() do
        local x, y = crate.x - position.x, crate.y - position.y
        local distance = math.sqrt(x * x + y * y)
        if distance > 0 and distance < nearest then
          nearest, helm.x, helm.y = distance, x / distance, y / distance
        end
      end
    end,
  })

  world:observe(harbour.Salvaged, function(event)
    local captain = event.boat and event.boat:get(Captain)
    if not captain then return end
    print(("%s has %d of %d"):format(captain.name, captain.crates, ENOUGH))
    if captain.name == client:id() and captain.crates >= ENOUGH then world:quit() end
  end)
end
