-- Gives each client a boat. A client may only turn its own helm; the server moves the boats and awards the crates.
-- Usage: relics-lua --run server.lua [-- PORT]
local harbour = require "harbour"
local websocket = require "relics.addons.websocket"

local Position, Helm, Captain, Crate = harbour.Position, harbour.Helm, harbour.Captain, harbour.Crate
local SIZE, SPEED, REACH = 40, 12, 1

return function(world)
  local function anywhere() return Position { x = world:random() * SIZE, y = world:random() * SIZE } end
  local boats, crates = world:query(Position, Captain), world:query(Position):with(Crate)

  world:once("crates", function()
    world:spawnMany(12, Crate, function(crate) crate:set(anywhere()) end)
  end)

  world:system("sail", {
    query = world:query(Position, Helm),
    each = function(_, position, helm, dt)
      position.x = position.x + helm.x * SPEED * dt
      position.y = position.y + helm.y * SPEED * dt
    end,
  })

  world:system("salvage", {
    query = boats,
    each = function(boat, position, captain)
      for crate, place in crates:iter() do
        if (place.x - position.x) ^ 2 + (place.y - position.y) ^ 2 < REACH ^ 2 then
          captain.crates = captain.crates + 1
          crate:despawn()
          world:spawn(Crate, anywhere())
          world:emit(harbour.Salvaged { boat = boat })
        end
      end
    end,
  })

  local server = websocket.serve(world, {
    port = tonumber(arg[1]),
    writable = { Helm },
    events = { harbour.Salvaged },
    owns = function(name, entity, _, helm)
      return entity:has(Captain) and entity:get(Captain).name == name and helm.x ^ 2 + helm.y ^ 2 <= 1.001
    end,
    onJoin = function(name)
      print(name .. " joins")
      world:spawn(anywhere(), Helm, Captain { name = name })
    end,
    onLeave = function(name, reason)
      print(("%s leaves: %s"):format(name, reason))
      boats:where(function(_, _, captain) return captain.name == name end):despawn()
    end,
  })
  print("the harbour is open at " .. server:url())
end
