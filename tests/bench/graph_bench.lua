-- How relationships scale. Each row does its work at two sizes, ten times apart, and gives the ratio of the costs of
-- one item. Linear work gives 1, or a little more as it outgrows the caches; quadratic work gives 10.
local crowd = require "tests.bench.crowd"
local measure = require "tests.bench.measure"
local relics = require "relics"

local ChildOf = relics.ChildOf
local Follows = relics.relationship "Follows"
local Watches = relics.relationship("Watches", { sparse = true })
local rows = {}

--- `secondsEach(size)` times the work and divides by its items.
local function scaling(name, small, atMost, secondsEach)
  local function run()
    local a, b = secondsEach(small), secondsEach(small * 10)
    return b / a, ("%.0f ns each at %d, %.0f at %d"):format(a * 1e9, small, b * 1e9, small * 10)
  end
  table.insert(rows, { name = name, unit = "times the cost at a tenth the size", atMost = atMost, run = run })
end

scaling("chain", 100000, 3, function(depth)
  return measure.fresh(function()
    local world = relics.newWorld()
    return function()
      local root = world:spawn()
      local last = root
      for _ = 2, depth do
        last = world:spawn(ChildOf(last))
      end
      root:despawn()
      assert(world:count() == 0)
    end
  end) / depth
end)

-- Each new link has a child already, so the check for a loop cannot stop at a leaf.
scaling("grafts", 10000, 3, function(depth)
  return measure.fresh(function()
    local world = relics.newWorld()
    return function()
      local last = world:spawn()
      for _ = 2, depth do
        local link = world:spawn()
        world:spawn(ChildOf(link))
        last = link:set(ChildOf(last))
      end
    end
  end) / depth
end)

scaling("children", 100000, 3, function(count)
  return measure.fresh(function()
    local world = relics.newWorld()
    local parent = world:spawn()
    world:spawnMany(count, ChildOf(parent))
    local children = crowd.shuffle(parent:children())
    return function()
      for i = 1, count do
        children[i]:despawn()
      end
      assert(world:count() == 1)
    end
  end) / count
end)

--- Times making a target, linking ten sources to it and despawning it, among bystanders that have edges too.
local function targetCost(Relationship)
  return function(bystanders)
    local world, sources = crowd.world(10)
    world:spawnMany(bystanders, crowd.Position, Relationship(world:spawn()))
    return measure.seconds(function()
      local target = world:spawn()
      for _, source in ipairs(sources) do
        source:set(Relationship(target))
      end
      target:despawn()
    end)
  end
end

scaling("dense-target", 100000, 1.5, targetCost(Follows))
scaling("sparse-target", 100000, 1.5, targetCost(Watches))

table.insert(rows, {
  name = "dead-targets",
  unit = "times the memory after 100,000 targets as after 10,000",
  atMost = 1.1,
  run = function()
    local world, source = relics.newWorld(), nil
    local function churn(targets)
      for _ = 1, targets do
        local target = world:spawn()
        source = source or world:spawn(crowd.Position)
        source:set(Follows(target))
        target:despawn()
      end
      return world:stats()
    end
    local early = churn(10000)
    local late = churn(90000)
    return late.bytes / early.bytes, ("%d archetypes, then %d"):format(early.archetypes, late.archetypes)
  end,
})

return rows
