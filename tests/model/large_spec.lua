-- The model test on worlds of thousands of entities, whose tables have several blocks and whose bit sets many words.
-- For a longer run, set RELICS_MODEL_LARGE_OPERATIONS, and RELICS_MODEL_SEED to the first script's seed.
local runs = require "tests.model.runs"

it("the model agrees with the real world on thousands of entities", function()
  local counts = runs.agree(runs.setting("LARGE_OPERATIONS", 700), true)
  assert.truthy(counts["checks of 1,000 entities or more"] and counts["kernels with exits"])
end)
