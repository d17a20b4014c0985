-- Five-a-side. Players chase a ball that comes near, tire as they run, and recover as they stand.
--
--   relics-lua examples/football.lua
local relics = require "relics"

local LENGTH, WIDTH, GOAL_WIDTH = 60, 36, 6 -- metres
local MINUTES, DT = 10, 1 / 20

local Position = relics.component("Position", { x = LENGTH / 2, y = WIDTH / 2 })
local Velocity = relics.component("Velocity", { x = 0, y = 0 })
local Stamina = relics.component("Stamina", { level = 100 })
local Player = relics.component("Player", { team = "", role = "", postX = 0, postY = 0, attacks = 0 })
local Goal = relics.event("Goal", { team = "" })

local world = relics.newWorld { seed = 2 }
local football = world:spawn(Position, Velocity)
local ball = { x = LENGTH / 2, y = WIDTH / 2 } -- Where the players last saw it.

local POSTS =
  { { "keeper", 3, 18 }, { "left", 16, 9 }, { "right", 16, 27 }, { "middle", 27, 18 }, { "striker", 42, 18 } }
for _, team in ipairs { "Reds", "Blues" } do
  for _, post in ipairs(POSTS) do
    local x, y = team == "Reds" and post[2] or LENGTH - post[2], post[3]
    local player =
      Player { team = team, role = post[1], postX = x, postY = y, attacks = team == "Reds" and LENGTH or 0 }
    world:spawn(player, Position { x = x, y = y }, Velocity, Stamina)
  end
end

world:system("run", {
  query = world:query(Player, Position, Velocity, Stamina),
  each = function(_, player, position, velocity, stamina)
    local ballIsNear = math.abs(ball.x - player.postX) < 16 and math.abs(ball.y - player.postY) < 19
    local dx = (ballIsNear and ball.x or player.postX) - position.x
    local dy = (ballIsNear and ball.y or player.postY) - position.y
    local distance = math.sqrt(dx * dx + dy * dy)
    local pace = distance > 0.5 and (2 + stamina.level / 20) / distance or 0.0
    velocity.x, velocity.y = dx * pace, dy * pace
  end,
})

-- One system moves both the players and the ball.
world:system("move", {
  query = world:query(Position, Velocity),
  each = function(_, position, velocity, dt)
    position.x = math.max(0.0, math.min(LENGTH, position.x + velocity.x * dt))
    position.y = math.max(0.0, math.min(WIDTH, position.y + velocity.y * dt))
  end,
})

world:system("tire", {
  query = world:query(Stamina, Velocity),
  each = function(_, stamina, velocity, dt)
    local speed = math.sqrt(velocity.x * velocity.x + velocity.y * velocity.y)
    stamina.level = math.max(0.0, math.min(100.0, stamina.level + (0.4 - 0.14 * speed) * dt))
  end,
})

world:system("kick", {
  query = world:query(Player, Position),
  each = function(_, player, position)
    if math.abs(position.x - ball.x) < 1 and math.abs(position.y - ball.y) < 1 and world:random() < 0.2 then
      local angle = math.atan(WIDTH / 2 - ball.y, player.attacks - ball.x) + (world:random() - 0.5) * 1.2
      local power = 10 + world:random() * 20
      football:write(Velocity, "x", math.cos(angle) * power, "y", math.sin(angle) * power)
    end
  end,
})

world:system("referee", {
  run = function(_, dt)
    local position, velocity = football:get(Position), football:get(Velocity)
    velocity.x, velocity.y = velocity.x * (1 - dt), velocity.y * (1 - dt)
    local onGoalLine = position.x == 0 or position.x == LENGTH
    if onGoalLine and math.abs(position.y - WIDTH / 2) < GOAL_WIDTH / 2 then
      world:emit(Goal { team = position.x == 0 and "Blues" or "Reds" })
      football:set(Position, Velocity)
    end
    ball.x, ball.y = position.x, position.y
  end,
})

local score = { Reds = 0, Blues = 0 }
world:observe(Goal, function(goal)
  score[goal.team] = score[goal.team] + 1
  print(("%2d' Goal for the %s"):format(math.ceil(world:epoch() * DT / 60), goal.team))
end)

for _ = 1, MINUTES * 60 / DT do
  world:tick(DT)
end

print(("Full time: Reds %d, Blues %d"):format(score.Reds, score.Blues))
for _, player, stamina in world:query(Player, Stamina):sortedBy(Stamina, "level"):iter() do
  print(("%-5s %-7s %3.0f%% %s"):format(player.team, player.role, stamina.level, ("="):rep(stamina.level // 4)))
end
