-- 100,000 flies chase two lamps. Every system with an `each` is plain Lua, and runs as a vector kernel.
--
--   relics-lua --run examples/swarm.lua --profile [-- SECONDS]
local relics = require "relics"

local FLIES, SECONDS = 100000, tonumber(arg and arg[1]) or 10
local COLUMNS, ROWS = 78, 22
local WIDTH, HEIGHT = COLUMNS, ROWS * 2 -- A character is about twice as tall as it is wide.

local Position = relics.component("Position", { x = 0, y = 0 })
local Velocity = relics.component("Velocity", { x = 0, y = 0 })
local Fly = relics.component("Fly", { eagerness = 0, topSpeed = 0, prefersLeft = false })
local Cell = relics.component("Cell", { index = relics.field.i32(1) })

local lamps = { left = { x = 0.0, y = 0.0 }, right = { x = 0.0, y = 0.0 } }

local function moveLamps(world, dt)
  local time = world:epoch() * dt
  local dx, dy = math.cos(time * 0.9) * WIDTH * 0.27, math.sin(time * 1.3) * HEIGHT * 0.2
  lamps.left.x, lamps.left.y = WIDTH / 2 - dx, HEIGHT / 2 - dy
  lamps.right.x, lamps.right.y = WIDTH / 2 + dx, HEIGHT / 2 + dy
  if time >= SECONDS then world:quit() end
end

local function chase(_, position, velocity, fly, dt)
  local dx, dy = lamps.right.x - position.x, lamps.right.y - position.y
  if fly.prefersLeft then
    dx, dy = lamps.left.x - position.x, lamps.left.y - position.y
  end
  local pull = fly.eagerness * dt / (math.sqrt(dx * dx + dy * dy) + 2)
  velocity.x = velocity.x + dx * pull
  velocity.y = velocity.y + dy * pull
end

local function limitSpeed(_, velocity, fly)
  local speed = math.sqrt(velocity.x * velocity.x + velocity.y * velocity.y)
  if speed <= fly.topSpeed then return end
  velocity.x = velocity.x * (fly.topSpeed / speed)
  velocity.y = velocity.y * (fly.topSpeed / speed)
end

local function move(_, position, velocity, dt)
  local x, y = position.x + velocity.x * dt, position.y + velocity.y * dt
  if x < 0 or x >= WIDTH then
    x, velocity.x = position.x, -velocity.x
  end
  if y < 0 or y >= HEIGHT then
    y, velocity.y = position.y, -velocity.y
  end
  position.x, position.y = x, y
end

local function locate(_, position, cell)
  local column, row = math.floor(position.x), math.floor(position.y / 2)
  cell.index = row * COLUMNS + column + 1
end

-- How a cell looks, by the logarithm of the flies in it: a character and a colour of the 256.
local SHADES = { " ", ".", ":", "-", "+", "*", "#", "%", "@" }
local COLOURS = { 16, 54, 91, 127, 162, 203, 208, 220, 230 }
local onTerminal = os.execute "test -t 1"

local function draw(world, _, query)
  local crowd, cells = {}, query:column(Cell, "index"):toTable()
  for i = 1, COLUMNS * ROWS do
    crowd[i] = 0
  end
  for i = 1, #cells do
    local cell = cells[i]
    crowd[cell] = crowd[cell] + 1
  end

  local picture = {}
  for i, flies in ipairs(crowd) do
    local shade = math.min(#SHADES, 1 + math.floor(math.log(1 + flies / 3, 2)))
    local colour = onTerminal and ("\27[38;5;%dm"):format(COLOURS[shade]) or ""
    picture[i] = colour .. SHADES[shade] .. (i % COLUMNS == 0 and "\n" or "")
  end
  local frame = ("%s%d flies, tick %d\n"):format(table.concat(picture), #cells, world:epoch())
  io.write(onTerminal and "\27[H" .. frame .. "\27[m" or frame)
end

local function hatch(world)
  world:spawnMany(FLIES, Position, Velocity, Fly, Cell, function(fly, i)
    local angle, radius = world:random() * 2 * math.pi, 4 + world:random() * 16
    local x, y = math.cos(angle), math.sin(angle)
    fly:write(Position, "x", WIDTH / 2 + x * radius, "y", HEIGHT / 2 + y * radius)
    fly:write(Velocity, "x", -y * 20, "y", x * 20)
    fly:write(Fly, "eagerness", 50 + world:random() * 40, "topSpeed", 12 + radius, "prefersLeft", i % 2 == 0)
  end)
end

---@param world relics.World
return function(world)
  world:system("lamps", { phase = "preUpdate", run = moveLamps })
  world:system("chase", { query = world:query(Position, Velocity, Fly), each = chase })
  world:system("limitSpeed", { query = world:query(Velocity, Fly), each = limitSpeed })
  world:system("move", { query = world:query(Position, Velocity), each = move })

  -- A terminal gets 20 frames a second, and a file or pipe one for every two seconds.
  local every = onTerminal and 3 or 120
  world:system("locate", { phase = "render", every = every, query = world:query(Position, Cell), each = locate })
  world:system("draw", { phase = "render", every = every, query = world:query(Cell), run = draw })

  world:once("hatch", function() hatch(world) end)
  if onTerminal then io.write "\27[2J" end
end
