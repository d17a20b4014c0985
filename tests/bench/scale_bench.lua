-- Ten million entities, beside one million.
local crowd = require "tests.bench.crowd"
local measure = require "tests.bench.measure"
local relics = require "relics"

local Position, Velocity = crowd.Position, crowd.Velocity

--- The seconds and bytes for each entity, over a life of being spawned, moved ten times and despawned.
local function life(count)
  local bytes
  local seconds = measure.fresh(function()
    return function()
      local world <close> = relics.newWorld()
      local movers = world:query(Position, Velocity)
      world:system("move", {
        query = movers,
        each = function(_, p, v, dt)
          p.x, p.y = p.x + v.x * dt, p.y + v.y * dt
        end,
      })
      world:spawnMany(count, Position, Velocity { x = 1, y = 2 })
      for _ = 1, 10 do
        world:tick(1)
      end
      assert(world:count() == count and select(2, movers:first()).y == 20)
      bytes = world:stats().bytes
      movers:despawn()
    end
  end)
  return seconds / count, bytes / count
end

local function run()
  local small = life(1000000)
  local large, bytes = life(10000000)
  return large / small, ("%.0f ns each, then %.0f ns and %.0f bytes"):format(small * 1e9, large * 1e9, bytes)
end

return { { name = "ten-million", unit = "times the cost of an entity among one million", atMost = 2, run = run } }
