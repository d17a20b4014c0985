-- Runs interrupt.lua, as tests/spec/misuse/finalizers_spec.lua does for the core.
local shell = require "tests.support.shell"

for strike in ("closeObjects closeAll clear grow restore"):gmatch "%S+" do
  it(("every call survives a finalizer that does '%s' in the middle of it"):format(strike), function()
    local result =
      shell.relics { "tests/spec/addons/interrupt.lua", strike, os.getenv "RELICS_MISUSE_ALLOCATIONS" or 8 }
    assert.equal(0, result.code, result.err:match ".*\n(%a+ at allocation .*)")
    assert.is_true(tonumber(result.out) > 50)
  end)
end
