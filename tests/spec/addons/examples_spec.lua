-- The examples of the world addons run, and print what they should.
local shell = require "tests.support.shell"

for expected, command in pairs {
  ["\n500 birds\n"] = { "--run", "examples/flock.lua", "--ticks", "120", "--", "500" },
  ["day  90: planet %( +0%.0,  100%.0%), moon %( +%-?0%.0,  110%.0%), lander %(  %-1%.0,  110%.0%)"] = {
    "examples/orrery.lua",
  },
  ["baked 12 of 12 chunks.*baked 1 of 12 chunks.*summit is '^' again"] = { "examples/island.lua" },
  ["^Morwen the Terrible\n  hand: silver axe\n    socket: ruby\n.*3 entities go"] = { "examples/bandits/main.lua" },
} do
  it("runs " .. table.concat(command, " "), function()
    local result = shell.relics(command)
    assert.same({ 0, "" }, { result.code, result.err })
    assert.matches(expected, result.out)
  end)
end
