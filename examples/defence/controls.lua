-- The mouse and the keys, quick saves, and the end of the game.
local inventory = require "inventory"
local towers = require "towers"
local types = require "types"

local controls = {}

local SAVE = "defence.quicksave"

--- Saving and loading wait for the end of the tick. A failure is no reason to stop playing.
---@param world relics.World
---@param action fun(world: relics.World, path: string)
local function later(world, action)
  world:afterTick(function()
    local ok, message = pcall(action, world, SAVE)
    if not ok then print(message) end
  end)
end

---@param world relics.World
function controls.install(world, grid)
  local game = world:resources()
  local actions = {
    A = function() game.autopilot = not game.autopilot end,
    B = function() inventory.throwBomb(world) end,
    M = function() inventory.mend(world) end,
    F5 = function() later(world, world.save) end,
    F9 = function() later(world, world.load) end,
  }
  for number, kind in ipairs(towers.KINDS) do
    actions[tostring(number)] = function() game.choice = kind end
  end

  world:observe(types.Key, function(key)
    if actions[key.name] then actions[key.name]() end
  end)
  world:observe(types.Click, function(click)
    game.autopilot = false
    towers.build(world, grid, game.choice, click.x, click.y)
  end)

  -- Pauses are not saved, so a load has to decide afresh whether the game is over.
  local function judge()
    if game.keep:get(types.Keep).walls > 0 then
      world:resume "play"
    else
      world:pause "play"
    end
  end
  world:observe(types.Keep, { onChange = judge })
  world:observe(world, { onRestore = judge })
end

return controls
