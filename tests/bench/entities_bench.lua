-- Single calls on 10,000 entities, taken in random order, and what an entity weighs.
local crowd = require "tests.bench.crowd"
local measure = require "tests.bench.measure"
local relics = require "relics"

local SIZE, Position, Velocity = crowd.SIZE, crowd.Position, crowd.Velocity
local Chosen = relics.component "Chosen"
local rows = {}

local function cost(name, atMost, work)
  local function run()
    local world, entities = crowd.world()
    local scratch = {}
    crowd.shuffle(entities)
    return measure.calls(SIZE, function() work(entities, world, scratch) end)
  end
  table.insert(rows, { name = name, unit = "C calls an entity", atMost = atMost, run = run })
end

cost("has", 4, function(entities)
  for i = 1, SIZE do
    entities[i]:has(Position)
  end
end)

cost("read", 6, function(entities)
  for i = 1, SIZE do
    entities[i]:read(Position, "x", "y")
  end
end)

cost("write", 7, function(entities)
  for i = 1, SIZE do
    entities[i]:write(Position, "x", 0.5, "y", 1.5)
  end
end)

cost("tag", 22, function(entities)
  for i = 1, SIZE do
    entities[i]:set(Chosen)
  end
  for i = 1, SIZE do
    entities[i]:remove(Chosen)
  end
end)

cost("staged-tag", nil, function(entities, world)
  for _, change in ipairs { entities[1].set, entities[1].remove } do
    world:defer(function()
      for i = 1, SIZE do
        change(entities[i], Chosen)
      end
    end)
  end
end)

cost("bulk-tag", nil, function(_, world)
  local all = world:query(Position)
  all:set(Chosen)
  all:remove(Chosen)
end)

cost("spawn", 60, function(_, world, spawned)
  for i = 1, SIZE do
    spawned[i] = world:spawn(Position { x = 3, y = 4 }, Chosen)
  end
  for i = 1, SIZE do
    spawned[i]:despawn()
  end
end)

cost("bulk", 1.5, function(_, world)
  world:spawnMany(SIZE, Position { x = 3, y = 4 }, Chosen)
  world:query(Chosen):despawn()
end)

cost("tree", 60, function(_, world, nodes)
  nodes[0] = world:spawn(Position)
  for i = 1, SIZE - 1 do
    nodes[i] = world:spawn(Position, relics.ChildOf(nodes[(i - 1) // 4]))
  end
  nodes[0]:despawn()
  assert(world:count() == SIZE)
end)

-- Each side spawns the same components from prefabs. The single spawns have no edges, names or refs to make.
table.insert(rows, {
  name = "prefab-tree",
  unit = "times 10 single spawns, for a tree of 10",
  atMost = 1.5,
  run = function()
    local child, world = relics.child, relics.newWorld()
    local Aim = relics.component("BenchAim", { at = relics.field.entity() })
    local function limb(name) return child(name, "part", child("upper", "part"), child("lower", "part")) end
    world:prefab("part", Position, Velocity)
    world:prefab("core", Position, Aim)
    world:prefab("body", "core", Aim { at = relics.ref "arm/lower" }, limb "arm", limb "leg", limb "tail")
    local function timed(spawnTen)
      return function()
        world:clear()
        collectgarbage()
        local start = os.clock()
        for _ = 1, SIZE // 10 do
          spawnTen()
        end
        local seconds = os.clock() - start
        assert(world:count() == SIZE)
        return seconds
      end
    end
    local trees = timed(function() world:spawn "body" end)
    local singles = timed(function()
      world:spawn "core"
      for _ = 1, 9 do
        world:spawn "part"
      end
    end)
    local tree, single = math.huge, math.huge
    for _ = 1, 30 do
      tree, single = math.min(tree, trees()), math.min(single, singles())
    end
    return tree / single, measure.each(tree, SIZE // 10)
  end,
})

table.insert(rows, {
  name = "memory",
  unit = "bytes for an entity of four doubles",
  atMost = 64,
  run = function()
    local count, world, heap = 500000, relics.newWorld(), collectgarbage "count"
    world:spawnMany(count, Position, Velocity)
    collectgarbage()
    return (world:stats().bytes + math.max(0, collectgarbage "count" - heap) * 1024) / count
  end,
})

return rows
