--- Compares kernels with the interpreter on generated programs:
---
---     relics-lua tests/spec/kernel/differential.lua FIRST_SEED COUNT [arithmetic | effects] [--print]
---
--- Prints how many rows ran in each tier; or else the first difference, with its program whole and shrunk, and fails.
--- `--print` shows each program before it runs, for finding one that crashes.
local compare = require "tests.spec.kernel.compare"

local first, count = math.tointeger(arg[1]), math.tointeger(arg[2])
local families, printing = { "arithmetic", "effects" }, false
assert(first and count, "usage: differential.lua FIRST_SEED COUNT [arithmetic | effects] [--print]")
for i = 3, #arg do
  if arg[i] == "--print" then
    printing = true
  else
    assert(compare.FAMILIES[arg[i]], "no such family of programs")
    families = { arg[i] }
  end
end

local function numbered(source)
  local number = 0
  return (
    source:gsub("[^\n]*\n?", function(line)
      number = number + 1
      return ("%4d  %s"):format(number, line)
    end)
  )
end

local function fail(program, difference)
  local heading = "%s seed %d differs with compile = %q\n%s\n\n%s\n"
  io.stderr:write(
    heading:format(program.family, program.seed, difference.mode, difference.text, numbered(program.source))
  )
  local shrunk, remaining = compare.shrink(program, difference.mode)
  local own = numbered(shrunk):match("[^\n]*" .. compare.FAMILIES[program.family].start .. ".*")
  io.stderr:write(("Shrunk, it ends:\n%s\n%s\n"):format(own, remaining.text))
  os.exit(false, true)
end

for _, family in ipairs(families) do
  local totals = compare.newTotals()
  for seed = first, first + count - 1 do
    local program = compare.generate(family, seed)
    if printing then io.stdout:write(("%s seed %d\n%s\n"):format(family, seed, numbered(program.source))):flush() end
    local difference = compare.run(program, totals)
    if difference then fail(program, difference) end
  end
  for _, mode in ipairs(compare.MODES) do
    local rows = totals[mode]
    local line = "%s, compile = %q: %d programs compiled; rows: %d vector, %d scalar, %d exited, %d interpreted"
    print(line:format(family, mode, rows.programs, rows.vector, rows.scalar, rows.exited, rows.interpreted))
  end
end
