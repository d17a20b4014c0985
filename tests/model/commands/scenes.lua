--- The functions of a script that spawn and clone trees, set timers, and merge parts of worlds.
local describe = require "tests.model.describe"
local trees = require "tests.model.trees"

return function(env, side, note)
  local world = side.world

  --- Observers could change new trees before they are listed, so a script that has had any spawns them in a scope.
  local function bearTrees(label, spawn)
    env.bear(label, function(made)
      local function list()
        for _, root in ipairs(spawn()) do
          trees.subtree(root, made)
        end
      end
      if rawget(env, "observed") then return world:defer(list) end
      list()
    end)
  end

  function env.plant(label, count, ...)
    local values, roots = { ... }, {}
    bearTrees(label, function()
      if count == 1 then return { world:spawn(table.unpack(values)) } end
      values[#values + 1] = function(entity, i) roots[i] = entity end
      world:spawnMany(count, table.unpack(values))
      return roots
    end)
    env.tally "trees"
  end

  function env.cloneTree(label, original)
    bearTrees(label, function() return { original:clone { children = true } } end)
  end

  function env.descend(label, entity, path)
    local found = entity:child(path)
    note("child " .. describe.value(found))
    env.e[label] = found or entity
  end

  local lastTimer = 0
  function env.after(...)
    lastTimer = world:after(...)
    note(("timer %d at %d"):format(lastTimer, world:time()))
    env.tally "timers"
  end

  --- Cancels the timer that was set `age` timers before the last.
  function env.cancel(age) note("cancelled " .. tostring(world:cancel(math.max(1, lastTimer - age)))) end

  local part, file
  function env.savePart(query, format)
    file = side.partFiles and format and side.partFiles[(format - 1) % #side.partFiles + 1]
    part = file or world:snapshot { query = query }
    if file then world:save(file, { query = query }) end
  end

  --- New ids are given in the order of the saved slots.
  function env.merge(label)
    if not part then error("skipped", 0) end
    env.bear(label, function(made)
      local ids, saved = world[file and "load" or "restore"](world, part, { merge = true }).ids, {}
      for id in pairs(ids) do
        saved[#saved + 1] = id
      end
      table.sort(saved, function(a, b) return a & 0xffffffff < b & 0xffffffff end)
      for i, id in ipairs(saved) do
        made[i] = ids[id]
      end
      note("merged " .. describe.list(saved))
      if made[2] then env.tally "merges" end
    end)
  end
end
