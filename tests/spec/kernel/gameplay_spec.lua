-- Systems as people write them stay in their kernels, and give the interpreter's results.
local stage = require "tests.spec.kernel.gameplay.stage"

local SIZE, TICKS = 600, 6

--- Plays a system for some ticks, and returns the world's hash, the system's stats and its description.
local function play(name, compile, hook)
  local world <close>, _, system = stage.world(name, SIZE, compile)
  debug.sethook(hook, "", hook and 1000000)
  for _ = 1, TICKS do
    world:tick(stage.DT)
  end
  debug.sethook()
  return world:hash(), world:system("subject"):stats(), system
end

describe("the gameplay system", function()
  after_each(function() debug.sethook() end)

  for _, name in ipairs(stage.names) do
    it(name .. " is a vector kernel", function()
      local expected = play(name, "never")
      local hash, stats, system = play(name, "require")
      assert.same({ expected, "vector", 0 }, { hash, stats.tier, stats.totalExits }, stats.reason)

      -- A count hook stops only scalar kernels, so each row that leaves the vector kernel shows as an exit.
      hash, stats = play(name, "require", function() end)
      assert.same({ expected, "vector" }, { hash, stats.tier }, stats.reason)
      assert.is_true(stats.rows > 0 and stats.exits <= (system.effects and SIZE / 20 or 0), stats.reason)
      assert.is_true(stats.totalExits > 0 or not system.effects)
    end)
  end
end)
