-- Random scripts must do the same to the real world as to a plain model of the API.
-- For a longer run, set RELICS_MODEL_OPERATIONS, and RELICS_MODEL_SEED to the first script's seed.
local player = require "tests.model.player"
local runs = require "tests.model.runs"
local scripts = require "tests.model.scripts"

local wanted = runs.setting("OPERATIONS", 40000)

it("the model agrees with the real world", function()
  local counts = runs.agree(wanted)
  assert.truthy(counts["failed systems"] and counts["kernels with exits"] and counts.restores)
  assert.truthy(counts.compactions and counts.migrations)
end)

it("the model agrees on trees, disabling, timers, merges and patterns", function()
  local counts = runs.agree(wanted // 2, false, "scenes")
  assert.truthy(
    counts.trees and counts.timers and counts.merges and counts["patterns with answers"] and counts.restores
  )
end)

it("a world that runs out of memory in the middle of random scripts stays sound", function()
  local refusals = 0
  for seed = runs.FIRST_SEED, runs.FIRST_SEED + 49 + wanted // 10000 do
    local script = runs.script(seed, false, seed % 4 == 0 and "scenes" or nil)
    local ok, count = pcall(player.starve, scripts.source(script), 1500 + seed * 257 % 20000)
    assert(ok, ("seed %d: %s"):format(seed, count))
    refusals = refusals + count
  end
  assert.is_true(refusals > 0)
end)
