--- Fuzzes the binary reader, in a restore and in a merge. Each input gets the right size and checksum, or none would
--- pass the envelope.
local check = require "tests.fuzz.check"

local checksum = ...

return function(input)
  local bytes = input:sub(1, 12) .. string.pack("<i8", #input) .. input:sub(21, -9)
  bytes = bytes .. string.pack("<i8", checksum(bytes))
  local function restore(world, options) return world:restore(bytes, options) end
  check(restore)
  check(restore, true)
end
