-- Balls bounce in a box, and turn red while they overlap. Ctrl-C stops them.
--
--   relics-lua --run examples/balls.lua --watch
local relics = require "relics"

local BALLS, WIDTH, HEIGHT = 12, 78, 44
local WHITE, RED = { 220, 220, 220 }, { 255, 40, 40 }

local Ball = relics.component("Ball", { x = 0, y = 0, radius = 1 })
local Drift = relics.component("Drift", { x = 0, y = 0 })
local Colour = relics.component("Colour", { rgb = relics.field.u8(WHITE) })

local function bounce(_, ball, drift, dt)
  ball.x, ball.y = ball.x + drift.x * dt, ball.y + drift.y * dt
  if ball.x < ball.radius then drift.x = math.abs(drift.x) end
  if ball.y < ball.radius then drift.y = math.abs(drift.y) end
  if ball.x > WIDTH - ball.radius then drift.x = -math.abs(drift.x) end
  if ball.y > HEIGHT - ball.radius then drift.y = -math.abs(drift.y) end
end

-- Loops nest, each with its own views. For thousands of balls, use the spatial addon's `pairs`.
local function paint(_, _, query)
  for entity, ball, colour in query:iter() do
    colour.rgb = WHITE
    for otherEntity, other in query:iter() do
      local reach = ball.radius + other.radius
      if otherEntity ~= entity and (ball.x - other.x) ^ 2 + (ball.y - other.y) ^ 2 < reach ^ 2 then
        colour.rgb = RED
        break
      end
    end
  end
end

-- A character stands for one unit across and two down.
local function draw(_, _, query)
  local cells = {}
  for _, ball, colour in query:iter() do
    local ink = ("\27[38;2;%d;%d;%dm#"):format(colour.rgb[1], colour.rgb[2], colour.rgb[3])
    for y = 1, HEIGHT, 2 do
      for x = 1, WIDTH do
        if (x - ball.x) ^ 2 + (y - ball.y) ^ 2 < ball.radius ^ 2 then cells[y * WIDTH + x] = ink end
      end
    end
  end
  io.write "\27[H"
  for y = 1, HEIGHT, 2 do
    for x = 1, WIDTH do
      io.write(cells[y * WIDTH + x] or " ")
    end
    io.write "\27[m\n"
  end
  io.write "\27[J"
end

---@param world relics.World
return function(world)
  local painted = world:query(Ball, Colour)
  world:system("bounce", { query = world:query(Ball, Drift), each = bounce })
  world:system("paint", { query = painted, run = paint })
  world:system("draw", { phase = "render", group = "drawing", every = 2, query = painted, run = draw })

  world:once("balls", function()
    for _ = 1, BALLS do
      world:spawn(
        Ball { x = world:random(WIDTH), y = world:random(HEIGHT), radius = world:random(3, 5) },
        Drift { x = world:random(-15, 15), y = world:random(-15, 15) },
        Colour
      )
    end
  end)
end
