--- Gameplay systems as different people write them, and worlds to run them in.
---
--- A system is a table, or a function from a world to one. It lists the terms of its query, and has:
---   each     its function
---   dress    optional: `dress(entity, i)` adds to an entity that has the query's plain components
---   refine   optional: `refine(query)` gives the query to use
---   extras   optional: arguments for `query:each`, in place of dt
---   before   optional: called before each run
---   effects  true if some rows have an effect, and so leave for the scalar kernel
local cast = require "tests.spec.kernel.gameplay.cast"
local relics = require "relics"

local stage = { DT = 1 / 60, names = {} }

local systems = {}
for _, file in ipairs { "motion", "rules" } do
  for name, system in pairs(require("tests.spec.kernel.gameplay." .. file)) do
    systems[name] = system
    table.insert(stage.names, name)
  end
end
table.sort(stage.names)

local function populate(world, system, size)
  local entities = {}
  world:prefab("slow", cast.Species)
  world:prefab("fast", cast.Species { topSpeed = 120 })
  for i = 1, size do
    local values = {}
    for _, term in ipairs(system) do
      if term == cast.Species then table.insert(values, 1, i % 2 == 0 and "slow" or "fast") end
      if cast.values[term] then table.insert(values, term(cast.values[term](i))) end
    end
    entities[i] = world:spawn(table.unpack(values))
    if system.dress then system.dress(entities[i], i) end
  end
  return entities
end

--- The named system for a world, or for something that stands in for one.
function stage.system(name, world)
  local system = systems[name]
  return type(system) == "function" and system(world) or system
end

--- A world of `size` entities in which the named system, "subject", is all that runs; its entities; and the system.
function stage.world(name, size, compile)
  local world = relics.newWorld { seed = 1 }
  local system = stage.system(name, world)
  local entities, query = populate(world, system, size), world:query(table.unpack(system))
  query = system.refine and system.refine(query) or query
  if system.before then world:system("before", { run = system.before }) end
  local function each(entity, a, b) system.each(entity, a, b, system.extras[1], system.extras[2]) end
  world:system("subject", { query = query, each = system.extras and each or system.each, compile = compile })
  return world, entities, system
end

return stage
