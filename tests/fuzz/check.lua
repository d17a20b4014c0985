--- What must hold after any attempt to load: a coded error and an unchanged world, or a sound world.
require "tests.support.private"
require "tests.spec.saves.fleet" -- It declares what the samples of version 2 need.

local native = require "relics.native"
local relics = require "relics"
local sample = require "tests.spec.saves.sample"

-- Some of the types of the Python saves, so that those are read and not only skipped.
local field = relics.field
relics.component("Berth", { x = field.f32(), y = 0 }, { shared = true })
relics.component("Hull", { name = "", planks = field.u8(), afloat = false, motto = field.any() })
relics.component("Orders", { escort = field.entity(), home = field.entity() })
relics.relationship("MooredAt", { exclusive = true, acyclic = true })

local CODES = { bad_file = true, conflict = true, limit = true, unknown_field = true, unknown_name = true }
local world, copy = sample.world(), relics.newWorld()
local original, hash = world:snapshot(), world:hash()

--- Calls `load` with a world and the options of a load.
---@param load fun(world: relics.World, options: relics.LoadOptions): relics.LoadReport?
---@param merge? boolean
return function(load, merge)
  local count = world:count()
  local ok, result = pcall(load, world, { unknown = "skip", merge = merge })
  if not ok then
    assert(CODES[result:match "relics%[([%l_]+)%]"], result)
    assert(world:hash() == hash, "a failed load changed the world")
    return
  end
  native.validate(world)
  if merge then assert(world:count() == count + result.entities, "a merge lost or gained entities") end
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
