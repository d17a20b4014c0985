-- What the player sees: the raiders' colours, and the score.
local inventory = require "inventory"
local relics = require "relics"
local types = require "types"

local display = {}

local function tint(_, disc, health, raider, burning, chilled)
  local hurt = 1 - math.max(0, math.min(1, health.points / health.most))
  disc.colour[1] = (raider.state == "raging" or burning) and 255 or 170 + math.floor(60 * hurt)
  disc.colour[2] = burning and 150 or 110 - math.floor(80 * hurt)
  disc.colour[3] = chilled and 255 or 130 - math.floor(90 * hurt)
end

---@param world relics.World
---@return string
local function score(world)
  local game = world:resources()
  local walls = game.keep:get(types.Keep).walls
  return ("wave %d, %d kills, %s, %d gold, %d bombs, %d mortar, building: %s"):format(
    game.wave,
    game.kills,
    walls > 0 and walls .. " walls" or "the keep has fallen",
    inventory.count(world, "gold"),
    inventory.count(world, "bomb"),
    inventory.count(world, "mortar"),
    game.autopilot and "autopilot" or game.choice
  )
end

---@param world relics.World
function display.install(world)
  local optional = relics.optional
  local captions = world:query(types.Caption)
  world:system("tint", {
    phase = "render",
    query = world:query(types.Disc, types.Health, types.Raider, optional(types.Burning), optional(types.Chilled)),
    each = tint,
  })
  world:system("caption", {
    phase = "render",
    every = 10,
    run = function() captions:set(types.Caption { text = score(world) }) end,
  })
  world:once("caption", function() world:spawn(types.Caption) end)
  world:system("log", { phase = "render", interval = 30, run = function() print(score(world)) end })
end

return display
