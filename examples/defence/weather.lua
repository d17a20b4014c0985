-- Snow squalls, which chill every raider. The flakes are many enough to be shared among the world's threads.
local map = require "map"
local relics = require "relics"
local types = require "types"
local Position, Box = types.Position, types.Box

local weather = {}

local FLAKES, CALM_SECONDS, SQUALL_SECONDS = 4000, 82, 4
local WIDTH, HEIGHT = map.COLUMNS * map.TILE, map.ROWS * map.TILE

local Flake = relics.component("Flake", { age = 0, size = 2 })
local Calm = relics.event "Calm"

--- Flakes ride a field of eddies, and thicken and thin out with the squall.
local function swirl(_, position, box, flake, dt)
  local x, y, age = position.x, position.y, flake.age + dt
  local gust = 90 + 60 * math.sin(y / 70 + age * 2) + 20 * math.sin(x / 23)
  local fall = 30 * flake.size + 40 * math.cos(x / 90 - age)
  position.x, position.y, flake.age = (x + gust * dt) % WIDTH, (y + fall * dt) % HEIGHT, age
  local size = flake.size * math.sin(math.pi * age / SQUALL_SECONDS)
  box.width, box.height = size, size
end

---@param world relics.World
function weather.install(world)
  local flakes, raiders = world:query(Position, Box, Flake), world:query(types.Raider)
  world:system("snow", { query = flakes, each = swirl })
  world:observe(Calm, function() flakes:despawn() end)
  world:system("squall", {
    group = "play",
    interval = CALM_SECONDS,
    run = function()
      raiders:set(types.Chilled { seconds = SQUALL_SECONDS })
      world:after(SQUALL_SECONDS, Calm)
      world:spawnMany(FLAKES, Position, Box { width = 0, height = 0 }, Flake, function(flake)
        flake:write(Position, "x", world:random() * WIDTH, "y", world:random() * HEIGHT)
        flake:write(Flake, "size", 1 + world:random() * 1.5)
      end)
    end,
  })
end

return weather
