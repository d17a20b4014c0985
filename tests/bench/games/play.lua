--- Plays one game: `INTERPRETER play.lua FILE WARM_UP TICKS`, where FILE is a game or a twin in this folder.
--- Prints the mean and the longest seconds of the ticks after the warm-up, and on a second line the totals.
local folder = arg[0]:gsub("[^/]*$", "")
package.path = folder .. "?.lua;" .. package.path

local game
if arg[1]:find "_plain$" then
  game = require(arg[1])
else
  local world = require("relics").newWorld()
  world:use(folder .. arg[1] .. ".lua")
  game = { step = function(dt) world:tick(dt) end, totals = rawget(_G, "TOTALS") }
end

local function play(ticks)
  local total, worst = 0, 0
  for _ = 1, ticks do
    local start = os.clock()
    game.step(1 / 60)
    local took = os.clock() - start
    total, worst = total + took, math.max(worst, took)
  end
  return total / ticks, worst
end

play(tonumber(arg[2]))
print(play(tonumber(arg[3])))
print(game.totals())
