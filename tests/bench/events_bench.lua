-- The overhead of observers, the scheduler and indexes.
local crowd = require "tests.bench.crowd"
local measure = require "tests.bench.measure"
local relics = require "relics"

local SIZE, Position = crowd.SIZE, crowd.Position
local Ping = relics.event("Ping", { strength = 0 })
local Lit = relics.component "Lit"

-- These rows time calls of Lua functions, which a kernel would replace.
local INTERPRETED = { compile = "never" }

local function ignore() end

local function event()
  local world, ping = relics.newWorld(INTERPRETED), Ping { strength = 1 }
  world:observe(Ping, ignore)
  return measure.calls(SIZE, function()
    for _ = 1, SIZE do
      world:emit(ping)
    end
  end)
end

-- What an observer adds to setting and removing a tag.
local function onAdd()
  local function toggling(observed)
    local world, entities = crowd.world(SIZE, INTERPRETED)
    if observed then world:observe(Lit, { onAdd = ignore }) end
    return function()
      for i = 1, SIZE do
        entities[i]:set(Lit):remove(Lit)
      end
    end
  end
  local with, without = measure.seconds(toggling(true), toggling(false))
  return (with - without) / SIZE / measure.unit(), measure.each(with - without, SIZE)
end

local function idle()
  local world, systems = relics.newWorld(), 100
  for i = 1, systems do
    world:system("idle" .. i, { query = world:query(Position), each = ignore })
  end
  return measure.calls(systems, function() world:tick(crowd.DT) end)
end

-- Each system must run before the last one, so every registration changes the whole order.
local function ordering()
  local function register(count)
    return function()
      local world <close> = relics.newWorld()
      for i = 1, count do
        world:system("step" .. i, { run = ignore, before = { "step" .. i - 1 } })
      end
    end
  end
  local few, many = measure.seconds(register(100), register(1000))
  return many / few / 10, ("%.2f ms for all, then %.1f"):format(few * 1e3, many * 1e3)
end

local function index()
  local function writeThenCount(size)
    local world, entities = crowd.world(size, INTERPRETED)
    local query = world:query(Position):where(function(_, position) return position.x < 500 end)
    local west, turn = world:createIndex("west", query, { materialized = true }), 0
    return function()
      turn = turn + 1
      entities[turn * 7919 % size + 1]:write(Position, "x", turn * 377 % 1000)
      west:count()
    end
  end
  local small, large = measure.seconds(writeThenCount(SIZE), writeThenCount(SIZE * 10))
  return large / small, ("%.0f ns, then %.0f"):format(small * 1e9, large * 1e9)
end

return {
  { name = "event", unit = "C calls to emit and deliver", atMost = 25, run = event },
  { name = "onAdd", unit = "C calls to deliver", atMost = 25, run = onAdd },
  { name = "idle", unit = "C calls for a system with no matches", atMost = 10, run = idle },
  {
    name = "ordering",
    unit = "times the cost of adding a system among 1,000 as among 100",
    atMost = 15,
    run = ordering,
  },
  { name = "index", unit = "times the cost of a write and a read at 100,000 as at 10,000", atMost = 2, run = index },
}
