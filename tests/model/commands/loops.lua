--- The functions of a script that run loops and systems, and the predicates for their queries.
---
--- A loop follows a plan, in which every key is optional:
---   each      It is an `each`, not an `iter`.
---   failAt    The body raises at this visit.
---   breakAt   The `iter` breaks at this visit.
---   kernel    Names one of `stores`. Most rows run only that, so that the function compiles.
---   exits     Under `kernel`, the rows whose ids are multiples of this leave the kernel and are visited.
---   thenFail  A system raises after its loop, on every other run.
local describe = require "tests.model.describe"
local store = require "tests.model.store"

local stores = {
  turn = function(_, view) view.v = (view.v + 1) % 4 end,
  count = function(_, view) view.v = view.to and 1 or 2 end,
  rewrite = function(_, view) view.to = view.to end,
  retarget = function(entity, view) view.to = view.to or entity end,
}

local function get(view, name) return view[name] end

--- Whether what a loop has yielded has a field, and its value.
local function field(view, name)
  local has, value = pcall(get, view, name)
  return has, has and value or nil
end

--- Predicates depend on `env.asker`. For a "listing" every entity passes, and only for a "loop" does one raise.
local function addPredicates(env, world)
  function env.odd(entity) return env.asker == "listing" or entity:id() % 2 == 1 end
  function env.small(_, view) return env.asker == "listing" or view.v < 2 end
  function env.aimless(_, view) return env.asker == "listing" or view.to == nil end
  function env.aiming(_, view) return env.asker == "listing" or view.to ~= nil end

  function env.risky(entity, view)
    if env.asker == "loop" and view.v == 3 then store.raise "planned" end
    return env.small(entity, view)
  end

  --- A predicate that reads a type which its query does not yield. It asks a query, so it sees no staged change.
  function env.reading(type, predicate)
    local query = world:query(type):where(predicate)
    return function(entity) return query:contains(entity) end
  end
end

return function(env, side, note)
  local world = side.world
  addPredicates(env, world)

  function env.bump(view)
    if field(view, "v") then stores.turn(nil, view) end
  end

  function env.point(view, target)
    if field(view, "to") then view.to = target end
  end

  --- Notes the order in which the coming loop will try its entities. The model takes its own from that note.
  local function noteOrder(query, asker)
    env.asker = "listing"
    local entities = query:entities()
    env.asker = asker
    note("order " .. describe.list(side.order(entities)))
  end

  function env.bulk(query)
    noteOrder(query, "reader")
    return query
  end

  --- Returns a loop's function, which returns true to break, and a function to call before each loop that uses it.
  local function follow(plan, query, body)
    local visits
    local function start()
      visits = 0
      noteOrder(query, "loop")
    end

    local function visit(entity, view)
      note("visit " .. describe.value(entity))
      local v, to = select(2, field(view, "v")), select(2, field(view, "to"))
      note("yields " .. describe.list { v or view ~= nil, to or "nil" })
      env.runBody(body, entity, view)
      visits = visits + 1
      if visits == plan.failAt then store.raise "planned" end
      return visits == plan.breakAt
    end

    local change, exits = stores[plan.kernel], plan.exits
    local function kernel(entity, view)
      if entity:id() % exits == 0 then return visit(entity, view) end
      change(entity, view)
    end
    return change and kernel or visit, start
  end

  function env.loop(query, plan, body)
    local visit, start = follow(plan, query, body)
    start()
    if plan.each then return query:each(visit) end
    side.iter(query, visit)
  end

  --- Makes a loop that takes one step at each `resume`. Any that had its label is dropped.
  local suspended = {}
  function env.suspended(label, query, plan, body)
    local visit, start = follow(plan, query, body)
    suspended[label] = { start = start, step = side.stepper(query, visit), ready = true }
  end

  function env.resume(label)
    local loop = suspended[label]
    if not (loop and loop.ready) then return end
    local start = loop.start
    loop.ready, loop.start, env.asker = false, nil, "loop"
    if start then start() end
    loop.ready = loop.step()
  end

  local systems, registered = {}, 0

  --- Removes any system that had the label. The new one has a name of its own, so no save holds anything for it.
  function env.system(label, query, plan, body)
    local visit, start = follow(plan, query, body)
    local runs, spec = 0, { query = query, each = plan.each and visit or nil }
    function spec.when()
      note("system " .. label)
      runs = runs + 1
      start()
      return true
    end
    function spec.run()
      if not plan.each then side.iter(query, visit) end
      if plan.thenFail and runs % 2 == 1 then store.raise "planned" end
    end
    if systems[label] then systems[label]:remove() end
    systems[label], registered = nil, registered + 1
    systems[label] = world:system("system" .. registered, spec)
  end

  function env.enable(label)
    if systems[label] then systems[label]:enable() end
  end

  local function report(message, name)
    note(("%s failed: %s"):format(name, describe.error(message)))
    env.tally "failed systems"
  end

  function env.handleErrors(handled) world:onError(handled and report or nil) end

  function env.tick()
    local ok, message = pcall(world.tick, world, 1)
    for label = 1, 4 do
      if systems[label] then
        note(("system %d is enabled: %s"):format(label, systems[label]:enabled()))
        local stats = systems[label]:stats()
        if stats.mode == "compiled" and stats.exits > 0 then env.tally "kernels with exits" end
      end
    end
    if ok then return end
    env.tally "failed systems"
    error(message, 0)
  end
end
