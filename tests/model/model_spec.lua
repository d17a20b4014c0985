-- Random scripts must do the same to the real world as to a plain model of the API.
-- For a longer run, set RELICS_MODEL_OPERATIONS, and RELICS_MODEL_SEED to the first script's seed.
local generate = require "tests.model.generate"
local player = require "tests.model.player"

local STEPS = 60
local first = math.tointeger(os.getenv "RELICS_MODEL_SEED" or 1)
local wanted = math.tointeger(os.getenv "RELICS_MODEL_OPERATIONS" or 20000)

--- Plays a seed's script. Returns how many operations it ran; or nil, the shortest script that can be cut from it and
--- still fails, and how that fails.
local function try(seed, tamper)
  local function differs(script) return player.compare(generate.source(script), tamper) end
  local script = generate.script(seed, STEPS)
  local difference, operations = differs(script)
  if not difference then return operations end
  generate.shrink(script, differs)
  return nil, script, differs(script)
end

describe("the model", function()
  it("agrees with the real world", function()
    local seed, done = first, 0
    while done < wanted do
      local operations, script, difference = try(seed)
      assert(operations, script and ("seed %d:\n%s\n%s"):format(seed, generate.source(script), difference))
      seed, done = seed + 1, done + operations
    end
    print(("# %d operations, in the scripts of seeds %d to %d"):format(done, first, seed - 1))
  end)

  it("finds a planted fault, and shrinks its script", function()
    local function forgetCascades(world) world.types.ChildOf.cascadeDelete = false end
    local script
    for seed = 1, 100 do
      script = script or select(2, try(seed, forgetCascades))
    end
    assert.matches("ChildOf", generate.source(script))
    assert.is_true(#script <= 6)
  end)
end)

it("a world that runs out of memory in the middle of random scripts stays sound", function()
  local refusals = 0
  for seed = first, first + 49 + wanted // 10000 do
    local ok, count = pcall(player.starve, generate.source(generate.script(seed, STEPS)), 1500 + seed * 257 % 20000)
    assert(ok, ("seed %d: %s"):format(seed, count))
    refusals = refusals + count
  end
  assert.is_true(refusals > 0)
end)
