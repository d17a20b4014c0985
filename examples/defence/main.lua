-- A tower defence. Raiders walk to the keep; build towers beside the road to stop them.
--
--   build/examples/host/host examples/defence/main.lua         play it in a window
--   relics-lua --run examples/defence/main.lua --ticks 10000   watch the autopilot's score
--
-- The autopilot plays until you click to build. 1, 2 and 3 choose a tower, B throws a bomb, M mends the keep,
-- A switches the autopilot, F5 saves and F9 loads. Edit any of these files while it runs.

-- Modules are sought in the current folder first, which may have an inventory.lua or a map.lua of its own.
local own = (debug and debug.getinfo(1, "S").source:match "^@(.*/)" or "./") .. "?.lua;"
if package and package.path:sub(1, #own) ~= own then package.path = own .. package.path end

local autopilot = require "autopilot"
local controls = require "controls"
local display = require "display"
local effects = require "effects"
local inventory = require "inventory"
local map = require "map"
local raiders = require "raiders"
local towers = require "towers"
local types = require "types"
local weather = require "weather"

---@param world relics.World
return function(world)
  local grid = map.install(world)
  raiders.install(world, grid)
  effects.install(world)
  weather.install(world)
  towers.install(world)
  inventory.install(world)
  controls.install(world, grid)
  autopilot.install(world, grid)
  display.install(world)

  world:once("level", function()
    map.build(world, grid)
    local game = world:resources()
    local box = types.Box { width = 24, height = 24, colour = { 240, 215, 130 } }
    game.keep = world:spawn("stores", types.Keep, types.Position(map.centre(map.KEEP)), box)
    game.wave, game.kills, game.choice, game.autopilot = 0, 0, "archer", true
  end)
end
