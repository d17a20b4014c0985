--- Measures which maths functions differ between platforms:
---
---     relics-lua tests/cross/maths.lua write FILE      on one platform
---     relics-lua tests/cross/maths.lua compare FILE    on another
---
--- `compare` prints how many results of each function differ, and by how many units in the last place at most.
local COUNT = 100000

-- Each gets two numbers from 0 to 1.
local EXPRESSIONS = {
  "x * y + x / y - y",
  "x * 1e6 % y + x // (y / 1e6)",
  "math.sqrt(x * 1e3)",
  "math.fmod(x * 1e6, y)",
  "math.rad(x) + math.deg(y)",
  "tonumber(('%.14g'):format(x / y))",
  "(x * 100) ^ 2",
  "(x * 100) ^ 0.5",
  "(x * 100) ^ (y * 8 - 4)",
  "math.sin(x * 20 - 10)",
  "math.cos(x * 20 - 10)",
  "math.tan(x * 20 - 10)",
  "math.asin(x * 2 - 1)",
  "math.acos(x * 2 - 1)",
  "math.atan(x - 0.5, y - 0.5)",
  "math.exp(x * 20 - 10)",
  "math.log(x * 100)",
  "math.log(x * 100, 2)",
  "math.log(x * 100, 10)",
}

local writing = arg[1] == "write"
assert(arg[2] and (writing or arg[1] == "compare"), "usage: maths.lua write|compare FILE")
local file <close> = assert(io.open(arg[2], writing and "wb" or "rb"))
local world = require("relics").newWorld { seed = 1 }

for _, expression in ipairs(EXPRESSIONS) do
  local compute, differing, worst = load("local x, y = ... return " .. expression), 0, 0
  for _ = 1, COUNT do
    local result = string.pack("<d", compute(world:random(), world:random()))
    if writing then
      assert(file:write(result))
    else
      local distance = math.abs(string.unpack("<i8", result) - string.unpack("<i8", file:read(8)))
      differing, worst = differing + math.min(distance, 1), math.max(worst, distance)
    end
  end
  if not writing then print(("%-36s %6d of %d, by %d"):format(expression, differing, COUNT, worst)) end
end
