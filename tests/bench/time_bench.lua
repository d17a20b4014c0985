-- What timers and tasks cost while they wait, and when they run.
local measure = require "tests.bench.measure"
local relics = require "relics"

local SIZE, DT, NEVER = 100000, 1 / 60, 1e12
local Position = relics.component("Position", { x = 0 })
local Ring = relics.event("Ring", { n = 0 })
local Other = relics.event "Other"

--- A world whose whole tick is one small system, so that any further cost shows. It has an event that no task wants.
local function smallGame()
  local world = relics.newWorld()
  world:spawnMany(100, Position)
  world:system("move", { query = world:query(Position), each = function(_, p, dt) p.x = p.x + dt end })
  world:observe(Other, function() end)
  return world, function()
    world:tick(DT)
    world:emit(Other)
  end
end

local function waiting(name, add)
  local function run()
    local world, busy = smallGame()
    local _, idle = smallGame()
    for i = 1, SIZE do
      add(world, i)
    end
    local stats = world:stats()
    assert(stats.timers + stats.tasks == SIZE)
    collectgarbage()
    return measure.medianRatio(busy, idle)
  end
  return { name = name, unit = "times a small tick, with 100,000 waiting", atMost = 1.1, run = run }
end

local function sleep() relics.wait(NEVER) end

local function listen() relics.waitFor(Ring) end

return {
  waiting("timers-waiting", function(world, i) world:after(NEVER + i, Ring, i % 2 == 0 and world:spawn() or nil) end),
  waiting("tasks-waiting", function(world, i) world:start(i % 2 == 0 and sleep or listen) end),
  {
    name = "timers-firing",
    unit = "trivial calls to set, fire and observe one",
    run = function()
      local world, heard = relics.newWorld(), 0
      world:observe(Ring, function(ring) heard = heard + ring.n end)
      return measure.calls(1000, function()
        for i = 1, 1000 do
          world:after(i * 37 % 100, Ring { n = 1 })
        end
        world:tick(100)
      end)
    end,
  },
  {
    name = "tasks-resuming",
    unit = "trivial calls to resume one",
    run = function()
      local world = relics.newWorld()
      for _ = 1, 1000 do
        world:start(function()
          while true do
            relics.wait()
          end
        end)
      end
      return measure.calls(1000, function() world:tick(DT) end)
    end,
  },
}
