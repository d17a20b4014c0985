--- What must hold after any attempt to load: a coded error and an unchanged world, or a sound world.
require "tests.support.private"

local native = require "relics.native"
local relics = require "relics"
local sample = require "tests.spec.saves.sample"

-- Some of the types of the Python saves, so that those are read and not only skipped.
local field = relics.field
relics.component("Berth", { x = field.f32(), y = 0 }, { shared = true })
relics.component("Hull", { name = "", planks = field.u8(), afloat = false, motto = field.any() })
relics.component("Orders", { escort = field.entity(), home = field.entity() })
relics.relationship("MooredAt", { exclusive = true, acyclic = true })

local CODES = { bad_file = true, conflict = true, unknown_field = true, unknown_name = true }
local world, copy = sample.world(), relics.newWorld()
local original, hash = world:snapshot(), world:hash()

return function(load)
  local ok, message = pcall(load, world)
  if not ok then
    assert(CODES[message:match "relics%[([%l_]+)%]"], message)
    assert(world:hash() == hash, "a failed load changed the world")
    return
  end
  native.validate(world)
  local snapshot = world:snapshot()
  copy:restore(snapshot)
  assert(copy:count() == world:count(), "the copy has other entities")
  copy:clear()
  native.validate(copy)
  -- A new world, because one keeps the name of every prefab that it has heard of.
  world:close()
  copy:close()
  world, copy = relics.newWorld(), relics.newWorld()
  world:restore(original)
end
