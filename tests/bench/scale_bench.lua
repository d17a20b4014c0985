-- Ten million entities beside one million, and what is left of a million once they have gone.
local crowd = require "tests.bench.crowd"
local measure = require "tests.bench.measure"
local relics = require "relics"
local shell = require "tests.support.shell"

local Position, Velocity = crowd.Position, crowd.Velocity

--- The seconds and bytes for each entity, over a life of being spawned, moved ten times and despawned.
local function life(count)
  local bytes
  local seconds = measure.fresh(function()
    return function()
      local world <close> = relics.newWorld()
      local movers = world:query(Position, Velocity)
      world:system("move", {
        query = movers,
        each = function(_, p, v, dt)
          p.x, p.y = p.x + v.x * dt, p.y + v.y * dt
        end,
      })
      world:spawnMany(count, Position, Velocity { x = 1, y = 2 })
      for _ = 1, 10 do
        world:tick(1)
      end
      assert(world:count() == count and select(2, movers:first()).y == 20)
      bytes = world:stats().bytes
      movers:despawn()
    end
  end)
  return seconds / count, bytes / count
end

local function run()
  local small = life(1000000)
  local large, bytes = life(10000000)
  return large / small, ("%.0f ns each, then %.0f ns and %.0f bytes"):format(small * 1e9, large * 1e9, bytes)
end

local EMPTYING = [[
  local function resident() return io.open("/proc/self/status"):read("a"):match "VmRSS:%s*(%d+)" / 1024 end
  local crowd = require "tests.bench.crowd"
  local world, before = require("relics").newWorld(), resident()
  for _ = 1, 1000000 do world:spawn(crowd.Position, crowd.Velocity) end
  local full = resident()
  world:query():despawn()
  local snapshot = #world:snapshot()
  world:compact()
  print(full - before, resident() - before, snapshot)
]]

--- In a process of its own: the megabytes that a million entities with handles take, those that stay after they are
--- despawned and the world is compacted, and the bytes in a snapshot from just before it is.
local function emptying() return measure.command(shell.interpreter, "-e", EMPTYING) end

local function memoryLeft()
  local full, left = emptying()
  return 100 * left / full, ("%.1f MB of %.1f"):format(left, full)
end

return {
  { name = "ten-million", unit = "times the cost of an entity among one million", atMost = 2, run = run },
  { name = "emptied-memory", unit = "% of a million entities' memory that stays", atMost = 10, run = memoryLeft },
  {
    name = "emptied-snapshot",
    unit = "KB in the snapshot after a million despawns",
    atMost = 16,
    exact = true,
    run = function() return select(3, emptying()) / 1024 end,
  },
}
