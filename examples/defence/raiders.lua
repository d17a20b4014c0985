-- Raiders: their waves, their moods, and their march along the road.
local map = require "map"
local relics = require "relics"
local types = require "types"
local Position, Disc, Health, Raider = types.Position, types.Disc, types.Health, types.Raider

local raiders = {}

local PATH = map.PATH
local WAVE_SECONDS, SPACING = 12, 22
local SPEEDS = { marching = 1, resting = 0, raging = 1.6 }

-- A raider marches and rests by turns. Its timer dies with it.
local Turn = relics.event("Turn", { raider = relics.field.entity() })
local NEXT_STATE = { marching = "resting", resting = "marching", raging = "raging" }

local function mood(_, raider, health, dt)
  if health.points < health.most * 0.3 then raider.state = "raging" end
  if raider.state == "resting" then health.points = math.min(health.most, health.points + health.most * 0.1 * dt) end
end

local function march(_, position, raider, chilled, dt)
  if raider.leg > #PATH then return end
  local goal = PATH[raider.leg]
  local dx, dy = goal.x - position.x, goal.y - position.y
  local distance = math.sqrt(dx * dx + dy * dy)
  local step = raider.speed * raider.pace * SPEEDS[raider.state] * (chilled and 0.5 or 1) * dt
  raider.travelled = raider.travelled + step
  if step >= distance then
    position.x, position.y, raider.leg = goal.x, goal.y, raider.leg + 1
  else
    position.x, position.y = position.x + dx * step / distance, position.y + dy * step / distance
  end
end

---@param world relics.World
local function sendWave(world)
  local game = world:resources()
  game.wave = game.wave + 1
  for place = 1, 4 + game.wave * 2 do
    local brute = world:random() < 0.2
    local points = (brute and 30 or 10) * 1.14 ^ game.wave
    local raider = world:spawn(
      brute and "brute" or "scout",
      Position { x = PATH[1].x - place * SPACING, y = PATH[1].y },
      Health { points = points, most = points },
      Raider { travelled = -place * SPACING }
    )
    world:after(2 + world:random() * 5, Turn { raider = raider }, raider)
  end
end

---@param world relics.World
function raiders.install(world, grid)
  local game = world:resources()
  world:prefab("scout", Position, Health, Raider { speed = 55 }, Disc { radius = 6 })
  world:prefab("brute", "scout", Raider { speed = 35, bounty = 15 }, Disc { radius = 10 })

  world:system("waves", { group = "play", interval = WAVE_SECONDS, run = sendWave })
  world:once("first wave", function() world:afterTick(sendWave) end)
  world:system("mood", { group = "play", query = world:query(Raider, Health), each = mood })
  world:observe(Turn, function(turn)
    local raider = turn.raider:get(Raider)
    raider.state = NEXT_STATE[raider.state]
    world:after(raider.state == "resting" and 1 or 7, turn, turn.raider)
  end)
  world:system("footing", {
    group = "play",
    every = 6,
    query = world:query(Position, Raider),
    each = function(_, position, raider) raider.pace = grid:collisionAt(position.x, position.y) or 1 end,
  })
  world:system("march", {
    group = "play",
    query = world:query(Position, Raider, relics.optional(types.Chilled)),
    each = march,
  })
  world:system("fate", {
    group = "play",
    phase = "postUpdate",
    query = world:query(Raider, Health),
    each = function(entity, raider, health)
      if health.points <= 0 then
        world:emit(types.Killed { bounty = raider.bounty })
        entity:despawn()
      elseif raider.leg > #PATH then
        local keep = game.keep:get(types.Keep)
        keep.walls = math.max(keep.walls - 1, 0)
        entity:despawn()
      end
    end,
  })
  world:observe(types.Killed, function() game.kills = game.kills + 1 end)
end

return raiders
