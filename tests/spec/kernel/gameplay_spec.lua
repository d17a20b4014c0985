-- Systems as people write them stay in their kernels, and give the interpreter's results.
local stage = require "tests.spec.kernel.gameplay.stage"

local SIZE, TICKS = 600, 6

describe("the gameplay system", function()
  for _, name in ipairs(stage.names) do
    it(name .. " is a kernel", function()
      local interpreted <close> = stage.world(name, SIZE, "never")
      local compiled <close>, _, system = stage.world(name, SIZE, "require")
      local exits = 0
      for _ = 1, TICKS do
        interpreted:tick(stage.DT)
        compiled:tick(stage.DT)
        exits = exits + compiled:system("subject"):stats().exits
      end
      local stats = compiled:system("subject"):stats()
      assert.equal(interpreted:hash(), compiled:hash())
      assert.equal("compiled", stats.mode, stats.reason)
      assert.is_true(stats.rows > 0 and stats.exits <= (system.exits and SIZE / 20 or 0), stats.reason)
      assert.is_true(exits > 0 or not system.exits)
    end)
  end
end)
