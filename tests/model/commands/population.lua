--- The functions of a script that spawn entities, change many at once, and compact, migrate, save and restore them.
local store = require "tests.model.store"

return function(env, side)
  local world, crowd = side.world, math.huge

  local function allLiving()
    return store.filter(env.born, function(entity) return entity:alive() end)
  end

  function env.living(entity) return entity:alive() and entity or error("skipped", 0) end

  --- Sets the number of living entities at which spawning stops.
  function env.stopSpawningAt(count) crowd = count end

  --- Has `make(made)` list the entities that it spawns, in the order of their ids, and labels one of them.
  function env.bear(label, make)
    if #allLiving() >= crowd then error("skipped", 0) end
    local made = side.births()
    make(made)
    table.move(made, 1, #made, #env.born + 1, env.born)
    env.e[label] = made[(#made + 1) // 2] or rawget(env.e, label)
  end

  function env.spawn(label, ...)
    local values = { ... }
    env.bear(label, function(made) made[1] = world:spawn(table.unpack(values)) end)
  end

  function env.spawnMany(label, count, ...)
    local values = { ... }
    env.bear(label, function(made)
      values[#values + 1] = function(entity, i) made[i] = entity end
      world:spawnMany(count, table.unpack(values))
    end)
  end

  function env.clone(label, original)
    env.bear(label, function(made) made[1] = original:clone() end)
  end

  --- Makes enough commits with a despawn for the real world to build its reverse index of entity fields.
  function env.churn()
    env.spawnMany(0, 9)
    for i = #env.born - 8, #env.born do
      env.born[i]:despawn()
    end
  end

  --- Compacts the world after a crowd has come and gone, which leaves it enough free slots for some to go dormant.
  function env.disperse()
    env.spawnMany(0, 80)
    world:defer(function()
      for i = #env.born - 79, #env.born do
        env.born[i]:despawn()
      end
    end)
    world:compact()
    env.tally "compactions"
  end

  --- Changes how a type is stored, and nothing else.
  function env.migrate(type)
    side.migrate(side.nameOf(type))
    env.tally "migrations"
  end

  --- Calls `change(it, other, n)` in one scope for every `stride`-th entity, with another entity and a small number.
  function env.sweep(stride, change)
    local entities = allLiving()
    world:defer(function()
      for i = stride, #entities, stride do
        change(entities[i], entities[i * i % 7919 % #entities + 1], i // stride % 4)
      end
    end)
  end

  local saved, file
  function env.save(format)
    file = side.files and format and side.files[(format - 1) % #side.files + 1]
    saved = file or world:snapshot()
    if file then world:save(file) end
  end

  function env.restore()
    world[file and "load" or "restore"](world, saved or error("skipped", 0))
    env.tally "restores"
  end
end
