-- Work from Lua, for instructions_bench.lua to count. Each row prints its name and its number of items, and runs
-- between two calls of `warn`. The second round is warm, and replaces the first.
local relics = require "relics"

local COUNT = 10000
local P = relics.component("P", { x = 0, y = 0 })

local function row(name, work)
  print(name, COUNT)
  collectgarbage()
  collectgarbage "stop"
  warn "@off"
  work()
  warn "@off"
end

local world, summed, sum = relics.newWorld(), relics.newWorld(), 0
local all, points = world:query(), summed:query(P)
summed:spawnMany(COUNT, P { x = 0.5, y = 0.25 })

local function fold(_, p) sum = sum + p.x + p.y end
local function despawn() all:despawn() end

for _ = 1, 2 do
  row("spawn-empty", function()
    for _ = 1, COUNT do
      world:spawn()
    end
  end)
  despawn()

  for _ = 1, COUNT do
    world:spawn(P)
  end
  row("despawn-handles", despawn)

  world:spawnMany(COUNT, P)
  row("despawn-bulk", despawn)

  sum = 0
  row("fold", function() points:each(fold) end)
  assert(sum == 0.75 * COUNT and world:count() == 0)
end
