-- Differential testing: generated functions give the same results compiled and interpreted, on each instruction set.
local shell = require "tests.support.shell"

local COUNT = 400

describe("generated functions", function()
  -- A processor that lacks an instruction set runs the next narrower one.
  for index, isa in ipairs { "avx512", "avx2", "portable" } do
    it("give the interpreter's results with " .. isa, function()
      local command = shell.quote(shell.interpreter, "tests/spec/kernel/differential.lua", index * COUNT, COUNT)
      local result = shell.run(("RELICS_KERNEL_ISA=%s %s"):format(isa, command))
      assert.equal(0, result.code, result.err)

      local kernels, rows, exits = result.out:match "(%d+)%s+(%d+)%s+(%d+)"
      assert.is_true(tonumber(kernels) > COUNT * 0.7, "too few functions were compiled: " .. result.out)
      assert.is_true(tonumber(exits) > 0 and tonumber(exits) < tonumber(rows) * 0.2, result.out)
    end)
  end
end)
