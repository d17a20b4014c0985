-- Random scripts must do the same to the real world as to a plain model of the API.
-- For a longer run, set RELICS_MODEL_SCRIPTS to their number and RELICS_MODEL_SEED to the first seed.
local generate = require "tests.model.generate"
local player = require "tests.model.player"

local STEPS = 60
local first = math.tointeger(os.getenv "RELICS_MODEL_SEED" or 1)
local scripts = math.tointeger(os.getenv "RELICS_MODEL_SCRIPTS" or 50)

--- The shortest script that can be cut from the seed's and still fails, and how it fails; or nil.
local function counterexample(seed, tamper)
  local function differs(script) return player.compare(generate.source(script), tamper) end
  local script = generate.script(seed, STEPS)
  if not differs(script) then return nil end
  generate.shrink(script, differs)
  return script, differs(script)
end

describe("the model", function()
  it("agrees with the real world after every step", function()
    for seed = first, first + scripts - 1 do
      local script, difference = counterexample(seed)
      assert(not script, script and ("seed %d:\n%s\n%s"):format(seed, generate.source(script), difference))
    end
  end)

  it("finds a planted fault, and shrinks its script", function()
    local function forgetCascades(world) world.types.ChildOf.cascadeDelete = false end
    local script
    for seed = 1, 100 do
      script = script or counterexample(seed, forgetCascades)
    end
    assert.matches("ChildOf", generate.source(script))
    assert.is_true(#script <= 6)
  end)
end)

it("a world that runs out of memory in the middle of random scripts stays sound", function()
  local refusals = 0
  for seed = first, first + scripts - 1 do
    local ok, count = pcall(player.starve, generate.source(generate.script(seed, STEPS)), 1500 + seed * 257 % 20000)
    assert(ok, ("seed %d: %s"):format(seed, count))
    refusals = refusals + count
  end
  assert.is_true(refusals > 0)
end)
