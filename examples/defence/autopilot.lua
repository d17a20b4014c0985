-- Plays the game when no one else does: it spends its gold on towers beside the road.
local inventory = require "inventory"
local map = require "map"
local towers = require "towers"
local types = require "types"

local autopilot = {}

local CROWD = 25 -- raiders that are worth a bomb

---@param world relics.World
function autopilot.install(world, grid)
  local game, raiders = world:resources(), world:query(types.Raider)
  world:system("autopilot", {
    group = "play",
    phase = "preUpdate",
    interval = 0.25,
    when = function() return game.autopilot end,
    run = function()
      local leg, along = world:random(2, #map.PATH), world:random()
      local from, to = map.PATH[leg - 1], map.PATH[leg]
      local x = from.x + (to.x - from.x) * along + world:random(-1, 1) * map.TILE
      local y = from.y + (to.y - from.y) * along + world:random(-1, 1) * map.TILE
      -- It saves up for the next kind in turn, or it would only ever afford the cheapest.
      local kind = towers.KINDS[math.max((game.built or 0) % 5 - 1, 1)]
      if towers.build(world, grid, kind, x, y) then game.built = (game.built or 0) + 1 end
      if raiders:count() > CROWD then inventory.throwBomb(world) end
      inventory.mend(world)
    end,
  })
end

return autopilot
