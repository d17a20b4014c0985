-- The least that makes a world move.
--
--   relics-lua examples/hello.lua
local relics = require "relics"

local Position = relics.component("Position", { x = 0, y = 0 })
local Velocity = relics.component("Velocity", { x = 0, y = 0 })

local world = relics.newWorld()
local ship = world:spawn(Position, Velocity { x = 3, y = 4 })

local move = world:system("move", {
  query = world:query(Position, Velocity),
  each = function(_, position, velocity, dt)
    position.x = position.x + velocity.x * dt
    position.y = position.y + velocity.y * dt
  end,
})

for _ = 1, 60 do
  world:tick(1 / 60)
end

print(("Hello from (%.1f, %.1f)."):format(ship:read(Position, "x", "y")))
print(("The system ran %s."):format(move:stats().mode))
