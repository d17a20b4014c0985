--- The population that most rows work on: entities with a position and a velocity, spread evenly but in no order.
local relics = require "relics"

local crowd = {
  SIZE = 10000,
  DT = 1 / 60,
  Position = relics.component("Position", { x = 0, y = 0 }),
  Velocity = relics.component("Velocity", { x = 0, y = 0 }),
}

--- Member i's x and y, from 0 to 1000, and its velocity in each, from -100 to 100.
function crowd.member(i)
  local function spread(step) return i * step % 1 end
  return spread(0.7548776662) * 1000,
    spread(0.5698402910) * 1000,
    spread(0.6180339887) * 200 - 100,
    spread(0.4142135624) * 200 - 100
end

--- A new world, made with `options`, and an array of its entities.
function crowd.world(size, options)
  local world, entities = relics.newWorld(options), {}
  for i = 1, size or crowd.SIZE do
    local x, y, vx, vy = crowd.member(i)
    entities[i] = world:spawn(crowd.Position { x = x, y = y }, crowd.Velocity { x = vx, y = vy })
  end
  return world, entities
end

--- Puts an array in a random order, the same on every run.
function crowd.shuffle(list)
  math.randomseed(#list)
  for i = 1, #list - 1 do
    local other = math.random(i, #list)
    list[i], list[other] = list[other], list[i]
  end
  return list
end

return crowd
