--- Plays one scenario in a world of each `compile` mode, and checks that kernels give the interpreter's results.
local assert = require "luassert"
local native = require "relics.native"
local support = require "tests.spec.kernel.support"

local twins = { SIZE = 40 }

--- `scenario(world, bodies)` plays, and returns the system or observer under test and then its results, which must not
--- belong to the world. Returns the stats with `compile = "scalar"`, and the results.
function twins.play(scenario)
  local outcomes, stats = {}, {}
  for _, compile in ipairs { "never", "auto", "scalar" } do
    local world <close>, bodies = support.world(twins.SIZE, { compile = compile, seed = 1 })
    math.randomseed(1)
    local results = table.pack(scenario(world, bodies))
    native.validate(world)
    stats[compile] = results[1]:stats()
    outcomes[compile] = {
      results = table.pack(table.unpack(results, 2, results.n)),
      hash = world:hash(),
      nextId = world:spawn(support.Body):id(),
      nextDraws = { world:random(), math.random() },
    }
    assert.same(outcomes.never, outcomes[compile], compile)
  end
  return stats.scalar, table.unpack(outcomes.never.results, 1, outcomes.never.results.n)
end

--- Ticks a system once, and returns it. A function stands for a system over all bodies.
function twins.tick(world, spec)
  spec = type(spec) == "function" and { query = world:query(support.Body), each = spec } or spec
  local system = world:system("subject", spec)
  world:tick(0.5)
  return system
end

--- As `play`, for a scenario that must run wholly in a scalar kernel and give these results.
function twins.check(expected, scenario)
  local results = table.pack(twins.play(scenario))
  support.assertScalar(results[1])
  assert.same({}, results[1].totalSites)
  assert.same(expected, { table.unpack(results, 2, results.n) })
end

return twins
