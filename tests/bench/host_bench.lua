-- A host function on every row, beside the same C behind a lua_CFunction, called over plain tables. See host.c.
local measure = require "tests.bench.measure"

local function row(mode, atLeast)
  local function run()
    local ours, theirs = measure.program("host", mode)
    return theirs / ours, ("%s against %.2f"):format(measure.each(ours, 1), theirs * 1e9)
  end
  return { name = "host-" .. mode, unit = "times faster than Lua tables", atLeast = atLeast, run = run }
end

return { row("pure", 10), row("effect", 3) }
