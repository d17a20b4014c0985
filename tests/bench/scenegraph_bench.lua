-- The scene graph, on a tree with ten children to a node unless it is random. Each figure
-- includes the tick that writes WorldTransform.
local measure = require "tests.bench.measure"
local relics = require "relics"
local scenegraph = require "relics.addons.scenegraph"

local Local = scenegraph.LocalTransform
local rows = {}

local function grow(size, isRandom)
  local world, nodes = relics.newWorld(), {}
  local scene = scenegraph.new(world)
  local transform = { position = { 1, 2, 3 }, rotation = scenegraph.Quat.fromEuler(0.1, 0.2, 0.3) }
  for i = 1, size do
    nodes[i] = scene:node("node" .. i, nodes[isRandom and i > 1 and world:random(i - 1) or (i + 8) // 10], transform)
  end
  world:tick(0)
  return world, scene, nodes
end

--- A function that moves the node at that place in a new scene, and ticks.
local function mover(size, place, isRandom)
  local world, scene, nodes = grow(size, isRandom)
  local transform = { position = { 0, 0, 0 } }
  return function()
    transform.position[1] = transform.position[1] + 1
    scene:setLocal(nodes[place], transform)
    world:tick(0)
  end
end

for _, size in ipairs { 10000, 100000 } do
  rows[#rows + 1] = {
    name = ("scene-root-%dk"):format(size // 1000),
    unit = "calls a node, to move the root",
    atMost = 4,
    run = function() return measure.calls(size, mover(size, 1)) end,
  }
  rows[#rows + 1] = {
    name = ("scene-all-%dk"):format(size // 1000),
    unit = "calls a node, to move each in a kernel",
    run = function()
      local world <close> = grow(size)
      world:system("drift", {
        query = world:query(Local),
        each = function(_, transform, dt) transform.position[1] = transform.position[1] + dt end,
      })
      return measure.calls(size, function() world:tick(1) end)
    end,
  }
end

rows[#rows + 1] = {
  name = "scene-random-100k",
  unit = "calls a node, to move the root of a random tree",
  atMost = 4,
  run = function() return measure.calls(100000, mover(100000, 1, true)) end,
}

rows[#rows + 1] = {
  name = "scene-leaf",
  unit = "times the cost of moving a leaf among 100,000 nodes as among 10,000",
  atMost = 1.25,
  run = function()
    local small, large = measure.seconds(mover(10000, 10000), mover(100000, 100000))
    return large / small, measure.each(large, 1)
  end,
}

rows[#rows + 1] = {
  name = "scene-2d-100k",
  unit = "calls an entity, to move the root of a tree of 2D transforms",
  run = function()
    local world <close> = relics.newWorld()
    local _, entities = scenegraph.new(world), { world:spawn(scenegraph.Transform2D) }
    for i = 2, 100000 do
      entities[i] = world:spawn(scenegraph.RelativeTransform2D(1, 2, 0.1), relics.ChildOf(entities[(i + 8) // 10]))
    end
    local root = entities[1]:get(scenegraph.Transform2D)
    return measure.calls(#entities, function()
      root.x = root.x + 1
      world:tick(0)
    end)
  end,
}

return rows
