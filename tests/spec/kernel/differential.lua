--- Compares kernels with the interpreter: `relics-lua tests/spec/kernel/differential.lua FIRST_SEED COUNT`.
--- Prints how many functions ran as kernels, and their rows and exits; or the first difference, and fails.
local generator = require "tests.spec.kernel.generator"
local scene = require "tests.spec.kernel.scene"

local first, count = math.tointeger(arg[1]), math.tointeger(arg[2])
local kernels, rows, exits = 0, 0, 0

for seed = first, first + count - 1 do
  local source, terms = generator.program(seed)
  local expected = scene.run(seed, source, terms, "never")
  local actual, stats = scene.run(seed, source, terms, "auto")
  for i = 1, math.max(#expected, #actual) do
    if expected[i] ~= actual[i] then
      local report = "seed %d, line %d of the log\ninterpreted: %s\ncompiled:    %s\n%s"
      io.stderr:write(report:format(seed, i, expected[i], actual[i], source:match "function helper1.*"))
      os.exit(false, true)
    end
  end
  if stats.mode == "compiled" then
    kernels, rows, exits = kernels + 1, rows + stats.rows, exits + stats.exits
  end
end
print(kernels, rows, exits)
