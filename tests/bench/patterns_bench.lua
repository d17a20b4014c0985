-- Patterns: how their cost grows with the world, and how they compare with the loops that they replace.
local measure = require "tests.bench.measure"
local relics = require "relics"

local ChildOf = relics.ChildOf
local Hero, Town, Rich = relics.component "Hero", relics.component "Town", relics.component "Rich"
local Likes, Owes = relics.relationship("Likes", { sparse = true }), relics.relationship "Owes"

local function loopOver(pattern, answers)
  return function()
    local count = 0
    for _ in pattern:iter() do
      count = count + 1
    end
    assert(count == answers)
  end
end

--- Ten towns that share `size` people, each of whom likes another. A hundred heroes like one each.
local function feudsAmong(size)
  local world, people = relics.newWorld(), {}
  for _ = 1, 10 do
    local town = world:spawn(Town)
    for _ = 1, 10 do
      local street = world:spawn(ChildOf(town))
      local last = world:spawn(ChildOf(street))
      world:spawnMany(size // 100, ChildOf(street), Likes(last))
      people[#people + 1] = last
    end
  end
  for _, friend in ipairs(people) do
    world:spawn(Hero, Likes(friend))
  end
  return loopOver(
    world:match {
      { "hero", Hero },
      { "hero", Likes, "friend" },
      { "friend", ChildOf, "town", transitive = true },
      { "town", Town },
      { "town", Owes, "hero", absent = true },
    },
    100
  )
end

local function firstOf(size)
  local world = relics.newWorld()
  local town = world:spawn()
  world:spawnMany(size, Hero, ChildOf(town))
  local ofAny = world:match { { "hero", Hero }, { "hero", ChildOf, "town" } }
  local ofTown = world:match { { "hero", ChildOf, town } }
  return function() assert(ofAny:first() and ofTown:first()) end
end

local function countOf(pattern, answers)
  return function() assert(pattern:count() == answers) end
end

--- Ten thousand heroes like four people each, of whom one in four is rich. No clause is rare, so the pattern gains
--- little from its choice of where to start.
local function againstLoops(compile, use)
  return function()
    local world, people, size = relics.newWorld { compile = compile }, {}, 10000
    for i = 1, 4 * size do
      people[i] = i % 4 == 0 and world:spawn(Rich) or world:spawn()
    end
    for i = 0, size - 1 do
      local hero = world:spawn(Hero)
      for j = 1, 4 do
        hero:set(Likes(people[(i * 7919) % size * 4 + j]))
      end
    end
    local heroes = world:query(Hero)
    local function loops()
      local count = 0
      for hero in heroes:iter() do
        for _, edge in ipairs(hero:outgoing(Likes)) do
          if edge.target:has(Rich) then count = count + 1 end
        end
      end
      assert(count == size)
    end
    local pattern = world:match { { "hero", Hero }, { "hero", Likes, "friend" }, { "friend", Rich } }
    local slow, fast = measure.seconds(loops, use(pattern, size))
    return slow / fast, ("%.0f ns for each answer, against %.0f"):format(fast / size * 1e9, slow / size * 1e9)
  end
end

return {
  {
    name = "pattern-scale",
    unit = "times the cost of 100 answers among 1,000,000 entities as among 100,000",
    atMost = 1.5,
    run = function()
      local small, large = measure.seconds(feudsAmong(100000), feudsAmong(1000000))
      return large / small, ("%.0f us, against %.0f"):format(large * 1e6, small * 1e6)
    end,
  },
  {
    name = "pattern-first",
    unit = "times the cost of the first answer of 100,000 as of 10,000",
    atMost = 1.5,
    run = function()
      local small, large = measure.seconds(firstOf(10000), firstOf(100000))
      return large / small, ("%.0f ns, against %.0f"):format(large * 1e9, small * 1e9)
    end,
  },
  {
    name = "pattern-loops",
    unit = "times as fast as nested Lua loops",
    atLeast = 5,
    run = againstLoops("never", loopOver),
  },
  { name = "pattern-kernel", unit = "times as fast as those loops in a kernel", run = againstLoops("auto", loopOver) },
  { name = "pattern-count", unit = "times as fast as that kernel, with `count`", run = againstLoops("auto", countOf) },
}
