-- Whole games, beside twins on plain tables in Lua 5.4 and in LuaJIT. games/list.lua names them.
local shell = require "tests.support.shell"

local rows = {}

--- The mean and the longest seconds of a tick, and the totals, from a process of its own.
local function play(interpreter, file, game)
  local result = shell.run(shell.quote(interpreter, "tests/bench/games/play.lua", file, game.warmUp, game.ticks))
  assert(result.code == 0, result.err)
  local mean, worst, totals = result.out:match "(%S+)\t(%S+)\n(.*)\n"
  return tonumber(mean), tonumber(worst), totals
end

--- The best of three plays by each side. They take turns, so a busy spell slows them all.
local function race(game)
  local best = { ours = math.huge, worst = math.huge, lua = math.huge, luajit = math.huge }
  for _ = 1, 3 do
    local mean, worst, totals = play(shell.interpreter, game.name, game)
    assert(totals == game.totals, "the game went otherwise: " .. totals)
    best.ours, best.worst = math.min(best.ours, mean), math.min(best.worst, worst)
    best.lua = math.min(best.lua, (play("lua5.4", game.name .. "_plain", game)))
    best.luajit = math.min(best.luajit, (play("luajit", game.name .. "_plain", game)))
  end
  return best
end

for _, game in ipairs(require "tests.bench.games.list") do
  local best
  for _, side in ipairs { "lua", "luajit" } do
    table.insert(rows, {
      name = game.name .. "-" .. side,
      unit = "times faster than the twin",
      atLeast = game[side],
      run = function()
        best = best or race(game)
        local note = "%.2f ms a tick and %.2f at worst, against %.2f"
        return best[side] / best.ours, note:format(best.ours * 1e3, best.worst * 1e3, best[side] * 1e3)
      end,
    })
  end
end

return rows
