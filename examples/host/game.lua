-- The gameplay of the example engine: balls bounce, turn red while they overlap, and a click adds one.
-- Change anything here while the engine runs, and save.
local relics = require "relics"

local BALLS, WIDTH, HEIGHT = 24, 800, 450
local CALM, HIT = { 120, 190, 255 }, { 255, 70, 70 }

-- The engine declares these three in C.
local Position = relics.lookup "Position" --[[@as relics.Component]]
local Disc = relics.lookup "Disc" --[[@as relics.Component]]
local Click = relics.lookup "Click" --[[@as relics.Event]]

local Velocity = relics.component("Velocity", { x = 0, y = 0 })

local function bounce(_, position, velocity, disc, dt)
  position.x, position.y = position.x + velocity.x * dt, position.y + velocity.y * dt
  if position.x < disc.radius then velocity.x = math.abs(velocity.x) end
  if position.y < disc.radius then velocity.y = math.abs(velocity.y) end
  if position.x > WIDTH - disc.radius then velocity.x = -math.abs(velocity.x) end
  if position.y > HEIGHT - disc.radius then velocity.y = -math.abs(velocity.y) end
end

local function paint(_, _, balls)
  for ball, position, _, disc in balls:iter() do
    local x, y, radius, colour = position.x, position.y, disc.radius, CALM
    for other, at, _, size in balls:iter() do
      if other ~= ball and (x - at.x) ^ 2 + (y - at.y) ^ 2 < (radius + size.radius) ^ 2 then
        colour = HIT
        break
      end
    end
    disc.colour = colour
  end
end

---@param world relics.World
return function(world)
  local function addBall(x, y)
    world:spawn(
      Position { x = x, y = y },
      Velocity { x = world:random(-140, 140), y = world:random(-140, 140) },
      Disc { radius = world:random(10, 32) }
    )
  end

  local balls = world:query(Position, Velocity, Disc)
  world:system("bounce", { query = balls, each = bounce })
  world:system("paint", { query = balls, run = paint })
  world:observe(Click, function(click) addBall(click.x, click.y) end)

  world:once("balls", function()
    for _ = 1, BALLS do
      addBall(world:random(WIDTH), world:random(HEIGHT))
    end
  end)
end
