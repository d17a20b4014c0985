--- Plays the scripts of a range of seeds, for the specs.
local generate = require "tests.model.generate"
local player = require "tests.model.player"
local scripts = require "tests.model.scripts"

local runs = {}

local STEPS = 60

--- The whole number in an environment variable.
function runs.setting(name, default) return math.tointeger(os.getenv("RELICS_MODEL_" .. name) or default) end

runs.FIRST_SEED = runs.setting("SEED", 1)

function runs.script(seed, large, theme) return generate.script(seed, STEPS, large, theme) end

--- How the real world and the model differ on a script, or nil.
function runs.difference(script, counts) return player.compare(scripts.source(script), counts) end

--- Plays scripts until they have run `wanted` operations, and prints and returns the counts of what they did. It raises
--- at a difference, with the shortest script that can be cut from that one and still differs.
function runs.agree(wanted, large, theme)
  local seed, counts = runs.FIRST_SEED, { operations = 0 }
  while counts.operations < wanted do
    local script = runs.script(seed, large, theme)
    local difference = runs.difference(script, counts)
    if difference then
      -- Shrinking a large script takes minutes, so the difference is shown first.
      print(("# seed %d: %s"):format(seed, difference))
      scripts.shrink(script, runs.difference)
      error(("seed %d:\n%s\n%s"):format(seed, scripts.source(script), runs.difference(script)), 0)
    end
    seed = seed + 1
  end
  local lines = {}
  for name, count in pairs(counts) do
    lines[#lines + 1] = ("%s: %d"):format(name, count)
  end
  table.sort(lines)
  print(("# seeds %d to %d; %s"):format(runs.FIRST_SEED, seed - 1, table.concat(lines, "; ")))
  return counts
end

return runs
