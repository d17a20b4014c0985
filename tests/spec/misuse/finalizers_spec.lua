-- Runs interrupt.lua, whose collections are only quick in a process with a small heap.
-- RELICS_MISUSE_ALLOCATIONS sets how far into each call it strikes.
local shell = require "tests.support.shell"

for strike in ("close clear grow move overwrite migrate unregister"):gmatch "%S+" do
  it(("every call survives a finalizer that does '%s' in the middle of it"):format(strike), function()
    local result =
      shell.relics { "tests/spec/misuse/interrupt.lua", strike, os.getenv "RELICS_MISUSE_ALLOCATIONS" or 12 }
    assert.equal(0, result.code, result.err:match ".*\n(%a+ at allocation .*)")
    assert.is_true(tonumber(result.out) > 100)
  end)
end
