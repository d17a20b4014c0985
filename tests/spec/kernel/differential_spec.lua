-- Differential testing: generated programs give the same results in every tier, and on each instruction set.
local compare = require "tests.spec.kernel.compare"
local prelude = require "tests.spec.kernel.effects.prelude"
local scene = require "tests.spec.kernel.effects.scene"
local shell = require "tests.support.shell"

local COUNT = math.tointeger(os.getenv "RELICS_DIFFERENTIAL_PROGRAMS" or 400)

--- Compares COUNT programs in a process of their own. Returns the totals of each mode, and the text that gave them.
local function run(family, first, isa)
  local command = shell.quote(shell.interpreter, "tests/spec/kernel/differential.lua", first, COUNT, family)
  local result = shell.run(isa and ("RELICS_KERNEL_ISA=%s %s"):format(isa, command) or command)
  assert.equal(0, result.code, result.err)

  local totals = {}
  for mode, counts in result.out:gmatch '"(%a+)":([^\n]*)' do
    local total = {}
    for count, name in counts:gmatch "(%d+) (%a+)" do
      total[name] = tonumber(count)
    end
    total.rows = total.vector + total.scalar + total.exited + total.interpreted
    totals[mode] = total
  end
  return totals, result.out
end

describe("generated arithmetic", function()
  -- A processor that lacks an instruction set runs the next narrower one.
  for index, isa in ipairs { "avx512", "avx2", "portable" } do
    it("gives the interpreter's results with " .. isa, function()
      local totals, text = run("arithmetic", index * COUNT, isa)
      local auto = totals.auto
      assert.is_true(auto.programs > COUNT * 0.7 and auto.vector > auto.rows * 0.5, "too little was compiled: " .. text)
      assert.is_true(auto.exited > 0 and auto.exited < auto.rows * 0.2, text)
    end)
  end

  it("gives them mostly in the scalar tier when the vector tier is off", function()
    local totals, text = run("arithmetic", 1)
    assert.equal(0, totals.scalar.vector, text)
    assert.is_true(totals.scalar.scalar > totals.scalar.rows * 0.5, text)
  end)
end)

describe("generated gameplay", function()
  local totals, text
  setup(function()
    totals, text = run("effects", 1)
  end)

  it(
    "gives the interpreter's results, with rows in vector kernels and rows that exit",
    function() assert.is_true(totals.auto.vector > 0 and totals.auto.exited > 0, text) end
  )

  it("runs a good share of its rows in the scalar tier", function()
    for _, mode in ipairs(compare.MODES) do
      assert.is_true(totals[mode].scalar > totals[mode].rows * 0.3, text)
    end
  end)
end)

describe("the log of a gameplay program", function()
  local function logOf(statement)
    local source = prelude.wrap(([[
      world:observe(Ping, function(ping) note(ping.value, sum, lookup, counter) end)
      system { run = function() %s end }
    ]]):format(statement))
    return scene.run({ seed = 1 }, string.dump(assert(load(source, "=program"))), "never")
  end

  it("is the same for the same program", function()
    local statement = "world:spawn('chief') lookup[cast[3]] = {} error {}"
    assert.same(logOf(statement), (logOf(statement)))
  end)

  for _, pair in ipairs {
    { "", "world:random()" },
    { "", "math.random()" },
    { "", "world:spawn():despawn()" },
    { "", "sum = 0.0" },
    { "", "lookup[ghost] = true" },
    { "", "counter.step = 1" },
    { "", "boss:get(Bag).items[1] = 5.0" },
    { "", "boss:get(Oath).w = 3" },
    { "", "boss:set(Trusts(boss)):remove(Trusts)" },
    { "world:emit(Ping(1)) world:emit(Ping(2))", "world:emit(Ping(2)) world:emit(Ping(1))" },
    { "Loose = Stack", "Loose = { 3, 1, 2 }" },
    { "error 'one'", "error 'two'" },
  } do
    it(
      ("tells `%s` from `%s`"):format(pair[2], pair[1]),
      function() assert.not_same(logOf(pair[1]), (logOf(pair[2]))) end
    )
  end
end)

it("a program that differs is shrunk to the statements that matter", function()
  local body =
    "-- The program.\nScore = 1\nif Score then\nLevel = 2\nnote(PLANTED)\nend\nfor _ = 1, 2 do\nnote(3)\nend\n"
  local program, original = { family = "effects", seed = 4, source = prelude.wrap(body) }, scene.run
  finally(function() scene.run = original end)
  scene.run = function(_, chunk, compile, ...)
    local log = original(program, chunk, compile, ...)
    if compile ~= "never" and chunk:find "PLANTED" then log[1] = "wrong" end
    return log, {}
  end

  assert.equal("auto", compare.run(program).mode)
  local source, difference = compare.shrink(program, "auto")
  assert.matches("The program.\nif Score then\nnote(PLANTED)\nend\nreturn", source, 1, true)
  assert.matches("compiled: +wrong", difference.text)
end)
