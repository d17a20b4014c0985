-- Costs that should follow the work, and not the size of the world.
local measure = require "tests.bench.measure"
local relics = require "relics"

local P = relics.component("P", { x = 0, y = 0 })
local M = relics.component("M", { v = 0 }, { monitored = true })
local Route = relics.component("Route", { points = relics.field.any() })
local Hidden = relics.component "Hidden"
local Holds = relics.relationship("Holds", { sparse = true, reverseIndex = true })
local rows = {}

local function add(name, unit, atMost, run)
  table.insert(rows, { name = "growth-" .. name, unit = unit, atMost = atMost, run = run })
end

--- Adds a row that compares the work that `build(10 * n)` returns with that of `build(n)`.
local function tenfold(name, atMost, n, build)
  add(name, "times the cost at a tenth the size", atMost, function()
    local large, small = measure.seconds(build(10 * n), build(n))
    return large / small, ("%.2f us at %d, %.2f at %d"):format(small * 1e6, n, large * 1e6, 10 * n)
  end)
end

local function calls(name, atMost, n, build)
  add(name, "C calls an entity", atMost, function() return measure.calls(n, build(n)) end)
end

local function scattered(n)
  local world = relics.newWorld()
  world:spawnMany(n, P, function(entity) entity:write(P, "x", world:random() * n) end)
  return world
end

local function linked(world, options)
  local websocket = require "relics.addons.websocket"
  options.port = 0
  local server = websocket.serve(world, options)
  local client = websocket.connect(relics.newWorld(), { url = server:url(), reconnect = { attempts = 0 } })
  repeat
    assert(client:state() ~= "disconnected")
    server:poll()
    client:poll()
  until client:state() == "ready"
  return server, client
end

-- One row of many has changed.
tenfold("changed", 2, 20000, function(n)
  local world = relics.newWorld()
  world:spawnMany(n, M)
  local view = world:spawn(M):get(M)
  world:system("react", { query = world:query(M):changed(M), each = function() end })
  return function()
    view.v = view.v + 1
    world:tick(1)
  end
end)

-- The keys drift, as the depths of sprites do.
calls("sorted", 2, 50000, function(n)
  local world = scattered(n)
  world:system("drift", { query = world:query(P), each = function(_, p) p.x = p.x + world:random() - 0.5 end })
  world:system("draw", { query = world:query(P):sortedBy(P, "x"), each = function(_, p) p.y = p.y + 1 end })
  return function() world:tick(1) end
end)

-- The tree does not change.
calls("parents", 1.5, 50000, function(n)
  local world = relics.newWorld()
  local nodes = { world:spawn(P) }
  for i = 2, n do
    nodes[i] = world:spawn(P, relics.ChildOf(nodes[world:random(i - 1)]))
  end
  world:system("inherit", {
    query = world:query(P, relics.via(relics.ChildOf, P)):parentsFirst(relics.ChildOf),
    each = function(_, p, parent) p.x = parent.x + 1 end,
  })
  return function() world:tick(1) end
end)

-- One entity of many has the edge.
tenfold("sparse-with", 2, 10000, function(n)
  local world = scattered(n)
  world:spawn(P, Holds(world:spawn()))
  local holders = world:query(P):with(Holds)
  return function() assert(holders:count() == 1) end
end)

-- A column is read after an unrelated spawn.
tenfold("column", 2, 3000, function(n)
  local world = scattered(n)
  local column = world:query(P):column(P, "x")
  return function()
    world:spawn(Hidden):despawn()
    assert(column[1])
  end
end)

-- No observer of a query cares about the spawn.
tenfold("watchers", 2, 100, function(n)
  local world = relics.newWorld()
  for i = 1, n do
    world:observe(world:query(relics.component("Watched" .. i)), { onAdd = function() end })
  end
  return function() world:spawn(P):despawn() end
end)

tenfold("unobserve", 15, 2000, function(n)
  return function()
    local world <close>, observers = relics.newWorld(), {}
    for i = 1, n do
      observers[i] = world:observe(M, { onAdd = print })
    end
    for i = 1, n do
      observers[i]:remove()
    end
  end
end)

tenfold("systems", 15, 200, function(n)
  return function()
    local world <close> = relics.newWorld()
    for i = 1, n do
      world:system("s" .. i, { after = "s" .. i - 1, run = function() end })
    end
    world:tick(1)
  end
end)

-- A type that one entity has is changed, beside many entities that lack it.
tenfold("migrate", 3, 20000, function(n)
  local world, name, wide = scattered(n), "Rare" .. n, false
  local rare = world:spawn(relics.component(name, { a = 0 }))
  return function()
    wide = not wide
    assert(rare:has(relics.component(name, { a = 0, b = wide and 0 or nil })))
  end
end)

-- A server has long tables, and none of them has changed.
for _, case in ipairs { { "idle-poll", 64, 1000 }, { "idle-poll-long", 1, 500000 } } do
  local name, count, length = table.unpack(case)
  add(name, "times the poll's budget", 1.5, function()
    local world, budget = relics.newWorld(), 0.004
    for _ = 1, count do
      local points = {}
      for i = 1, length do
        points[i] = 120
      end
      world:spawn(Route { points = points })
    end
    local server <close>, client = linked(world, { limits = { budget = budget } })
    local seconds = measure.seconds(function() server:poll() end)
    assert(server:clients()[1] == client:id())
    client:close()
    return seconds / budget, ("%d of %d entries"):format(count, length)
  end)
end

-- One unrelated entity leaves a client's view, and comes back.
tenfold("hide-one", 2, 5000, function(n)
  local world = relics.newWorld()
  for _ = 1, n // 2 do
    world:spawn(P, relics.ChildOf(world:spawn(P)))
  end
  local stray = world:spawn(P)
  local server, client = linked(world, { visible = function(_, entity) return not entity:has(Hidden) end })
  return function()
    if stray:has(Hidden) then
      stray:remove(Hidden)
    else
      stray:set(Hidden)
    end
    server:poll()
    client:poll()
  end
end)

return rows
