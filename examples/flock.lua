-- Birds flock. The spatial index sums up each bird's neighbours, and plain Lua steers by the sums, as vector kernels.
--
--   relics-lua --run examples/flock.lua --profile [-- BIRDS]
local relics = require "relics"
local spatial = require "relics.addons.spatial"

local BIRDS = math.floor(tonumber(arg and arg[1]) or 3000)
local SIDE = math.sqrt(BIRDS) * 10 -- Of the square sky, whose edges wrap.
local SIGHT, ELBOW_ROOM, SPEED = 25, 8, 40
local COHESION, ALIGNMENT, SEPARATION = 1.5, 3, 25

local Position = spatial.Position2D
local Velocity = relics.component("Velocity", { x = 0, y = 0 })
local Seen = relics.component("Seen", { count = 0, x = 0, y = 0, vx = 0, vy = 0 })
local TooClose = relics.component("TooClose", { count = 0, x = 0, y = 0 })

local PLACES = { count = "count", x = { Position, "x" }, y = { Position, "y" } }
local MOTIONS = { count = "count", x = PLACES.x, y = PLACES.y, vx = { Velocity, "x" }, vy = { Velocity, "y" } }

local function steer(_, position, velocity, seen, close, dt)
  local ax = (position.x * close.count - close.x) * SEPARATION
  local ay = (position.y * close.count - close.y) * SEPARATION
  if seen.count > 0 then
    ax = ax + (seen.x / seen.count - position.x) * COHESION + (seen.vx / seen.count - velocity.x) * ALIGNMENT
    ay = ay + (seen.y / seen.count - position.y) * COHESION + (seen.vy / seen.count - velocity.y) * ALIGNMENT
  end
  local vx, vy = velocity.x + ax * dt, velocity.y + ay * dt
  local correction = SPEED / (math.sqrt(vx * vx + vy * vy) + 1e-9)
  velocity.x, velocity.y = vx * correction, vy * correction
end

local function fly(_, position, velocity, dt)
  position.x = (position.x + velocity.x * dt) % SIDE
  position.y = (position.y + velocity.y * dt) % SIDE
end

local COLUMNS, ROWS = 64, 22
local ARROWS = { [0] = ">", "\\", "v", "/", "<", "\\", "^", "/" }
local onTerminal = os.execute "test -t 1"

--- Shows the heading of the bird nearest to each character, if it has company.
---@param index relics.spatial.Index2D
local function draw(index)
  local picture = {}
  for row = 0.5, ROWS do
    for column = 0.5, COLUMNS do
      local birds = index:nearest(column * SIDE / COLUMNS, row * SIDE / ROWS, 3, 10)
      local velocity = #birds == 3 and birds[1]:get(Velocity) --[[@as relics.View]]
      local eighths = velocity and math.floor(math.atan(velocity.y, velocity.x) / math.pi * 4 + 0.5)
      picture[#picture + 1] = eighths and ARROWS[eighths % 8] or " "
    end
    picture[#picture + 1] = "\n"
  end
  io.write(onTerminal and "\27[H\27[J" or "", table.concat(picture), index:count(), " birds\n")
end

---@param world relics.World
return function(world)
  local index = spatial.index2d(world)
  world:system("look", {
    run = function()
      index:gather(SIGHT, Seen, MOTIONS)
      index:gather(ELBOW_ROOM, TooClose, PLACES)
    end,
  })
  world:system("steer", { query = world:query(Position, Velocity, Seen, TooClose), each = steer })
  world:system("fly", { query = world:query(Position, Velocity), each = fly })
  world:system(
    "draw",
    { phase = "render", group = "display", every = onTerminal and 4 or 120, run = function() draw(index) end }
  )

  world:once("hatch", function()
    world:spawnMany(BIRDS, Position, Velocity, Seen, TooClose, function(bird)
      local heading = world:random() * 2 * math.pi
      bird:write(Position, "x", world:random() * SIDE, "y", world:random() * SIDE)
      bird:write(Velocity, "x", math.cos(heading) * SPEED, "y", math.sin(heading) * SPEED)
    end)
  end)
end
