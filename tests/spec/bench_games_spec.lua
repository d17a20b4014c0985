-- Plays the benchmark's games briefly. Each runs in a process of its own, as they declare types freely.
local shell = require "tests.support.shell"

for _, game in ipairs(require "tests.bench.games.list") do
  for _, file in ipairs { game.name, game.name .. "_plain" } do
    it(file .. " ends with the totals of the first release", function()
      local result = shell.relics { "tests/bench/games/play.lua", file, 0, game.short.ticks }
      assert.equal(0, result.code, result.err)
      assert.equal(game.short.totals, result.out:match "\n(.*)\n")
    end)
  end
end
