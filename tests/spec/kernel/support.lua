--- What the specs of kernels share.
local assert = require "luassert"
local relics = require "relics"

local support = {}

local field = relics.field

support.Body = relics.component("KernelBody", {
  x = 0,
  y = 0,
  hp = field.i32(100),
  small = field.u8(0),
  single = field.f32(0),
  awake = false,
  state = "idle",
  friend = field.entity(),
  slots = field.i16 { 1, 2, 3 },
  notes = field.any(),
})

--- A world of `count` bodies, where body i has x = i, y = -i / 4 and small = i % 256; and the bodies.
function support.world(count, options)
  local world, entities = relics.newWorld(options), {}
  for i = 1, count do
    entities[i] = world:spawn(support.Body { x = i, y = -i / 4, small = i % 256 })
  end
  return world, entities
end

--- Runs `each` for one tick as a system over `query`, by default all bodies, and returns its stats.
function support.tick(world, each, query, compile)
  local system = world:system("subject", { query = query or world:query(support.Body), each = each, compile = compile })
  world:tick(0.5)
  return system:stats()
end

--- Checks that a run was a vector kernel. Without `exits`, no row can leave it. With them, rows can, and that many
--- went on from the scalar kernel to the interpreter.
function support.assertVector(stats, exits)
  assert.same(
    { "compiled", "vector", exits or 0, exits ~= nil },
    { stats.mode, stats.tier, stats.exits, stats.reason ~= nil },
    stats.reason
  )
end

--- Checks that a run was a scalar kernel with that many exits.
function support.assertScalar(stats, exits)
  assert.same({ "compiled", "scalar", exits or 0 }, { stats.mode, stats.tier, stats.exits }, stats.reason)
end

--- The line `offset` lines below the caller's.
function support.line(offset) return debug.getinfo(2, "l").currentline + offset end

return support
