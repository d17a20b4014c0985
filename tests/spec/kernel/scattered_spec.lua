-- Kernels over lists whose rows are scattered: vector kernels gather them, and scalar kernels stay entered.
local helper = require "tests.spec.helper"
local relics = require "relics"
local support = require "tests.spec.kernel.support"

local Body, ChildOf, optional, via = support.Body, relics.ChildOf, relics.optional, relics.via
local Heat = relics.component("ScatteredHeat", { v = 0 }, { monitored = true })
local Skin = relics.component("ScatteredSkin", { v = 0 }, { shared = true })
local Mark = relics.component "ScatteredMark"
local Side = relics.relationship("ScatteredSide", { exclusive = true, fields = { v = 0 } })

local SIZE = 900

--- A tree of bodies in several tables, whose order by `x` is unrelated to their rows.
local function populate(world)
  local bodies = {}
  for i = 1, SIZE do
    local body = world:spawn(Body { x = world:random(SIZE), y = i, small = i % 256 }, Heat)
    if i > 1 then body:set(ChildOf(bodies[world:random(i - 1)])) end
    if i > 3 then body:set(Side(bodies[world:random(3)], { v = i })) end
    if world:random(3) == 1 then body:set(Mark) end
    body:set(Skin { v = i % 5 })
    body:write(Body, "friend", bodies[world:random(i)])
    bodies[i] = body
  end
  return bodies
end

local function sorted(world, ...) return world:query(Body, ...):sortedBy(Body, "x") end

--- Each gives a system's query and function, and perhaps a function that reads its results. `tier` is the tier that
--- it must report, with no row interpreted.
local cases = {
  ["fields of every size"] = {
    tier = "vector",
    function(world)
      return sorted(world),
        function(_, b)
          b.y, b.hp, b.single, b.awake = b.y + b.small, b.hp - 1, b.y / 3, not b.awake
          b.slots[2], b.state = b.small, b.small % 2 == 0 and "even" or "odd"
        end
    end,
  },
  ["draws and sums in the order of the list"] = {
    tier = "vector",
    function(world)
      local sum = 0.0
      return sorted(world),
        function(_, b)
          b.x = b.x + world:random()
          sum = sum + b.x / 7
        end,
        function() return sum end
    end,
  },
  ["a monitored component"] = {
    tier = "vector",
    function(world)
      return sorted(world, Heat), function(_, b, heat)
        if b.small == 7 then heat.v = heat.v + 1 end
      end
    end,
  },
  ["shared values and dense edges"] = {
    tier = "vector",
    function(world)
      return sorted(world, Skin, Side, via(Side, Skin)),
        function(_, b, skin, side, leader)
          b.y, side.v = skin.v + leader.v * 10 + side.v, side.v + 1
        end
    end,
  },
  ["a component that only some rows have"] = {
    function(world)
      return sorted(world, optional(Mark)), function(_, b, mark) b.y = mark and b.y + 1 or -b.y end
    end,
  },
  ["parents before children"] = {
    tier = "vector",
    function(world)
      return world:query(Body, via(ChildOf, Body)):parentsFirst(ChildOf),
        function(_, b, parent) b.y = parent.y + b.x end
    end,
  },
  ["reads of rows that the block may have written"] = {
    function(world)
      return sorted(world), function(_, b)
        if b.friend then b.y = b.friend:get(Body).y + 1 end
      end
    end,
  },
  ["a predicate that leaves changes waiting"] = {
    function(world)
      local query = sorted(world, Heat):changed(Heat):where(function(_, b) return b.hp % 3 == b.small % 3 end)
      world:system("age", { query = world:query(Body), each = function(_, b) b.hp = b.hp + 1 end })
      return query, function(_, b) b.y = b.y * 2 end
    end,
  },
  ["despawns of rows ahead"] = {
    function(world)
      return sorted(world),
        function(_, b)
          b.y = b.y + 1
          if b.small == 200 and b.friend and b.friend:get(Body).y > 50 then b.friend:despawn() end
        end
    end,
  },
  ["ranks in the order of the list"] = {
    tier = "scalar",
    function(world)
      local count = 0
      return sorted(world, Heat),
        function(_, b, heat)
          count = count + 1
          b.hp, heat.v = count, count % 5
        end
    end,
  },
  ["a list that is built in Lua"] = {
    function(world)
      local list, count = {}, 0
      return sorted(world, optional(Mark)),
        function(_, b, mark)
          count = count + 1
          list[count], b.hp = mark and b.y or b.x, count
        end,
        function() return list end
    end,
  },
  ["rows that only the interpreter can run"] = {
    function(world)
      local count = 0
      return sorted(world),
        function(_, b)
          count = count + 1
          b.hp = count
          if b.small == 9 then b.awake = coroutine.isyieldable() end
        end
    end,
  },
}

local function play(case, compile)
  local world = relics.newWorld { compile = compile, seed = 5 }
  populate(world)
  local query, each, results = case[1](world)
  local system = world:system("subject", { query = query, each = each })
  local heated, outcome = world:query():changed(Heat), {}
  local index = world:createIndex("heat", world:query(Heat), { key = { Heat, "v" }, materialized = true })
  for tick = 1, 4 do
    world:tick(1)
    outcome[tick] = { world:hash(), helper.ids(helper.collect(heated:iter())), #index:find(tick) }
  end
  outcome.results = results and results()
  local stats = system:stats()
  helper.finish(world)
  return outcome, stats
end

describe("a kernel over scattered rows", function()
  for name, case in pairs(cases) do
    it("gives the interpreter's results for " .. name, function()
      local expected = play(case, "never")
      assert.same(expected, (play(case, "scalar")))
      local outcome, stats = play(case, "auto")
      assert.same(expected, outcome)
      if case.tier then assert.same({ case.tier, 0 }, { stats.tier, stats.exits }, stats.reason) end
    end)
  end

  it("stops where a `for` breaks or fails, and leaves later rows alone", function()
    for _, fails in ipairs { false, true } do
      local hashes = {}
      for _, compile in ipairs { "never", "auto", "scalar" } do
        local world = relics.newWorld { compile = compile, seed = 5 }
        populate(world)
        local query = sorted(world):changed(Heat)
        for limit = 200, 800, 200 do
          world:query():set(Heat { v = limit })
          pcall(function()
            for _, b in query:iter() do
              if b.x > limit and fails then error "stop" end
              if b.x > limit then break end
              b.y = b.y + 1
            end
          end)
          hashes[compile] = (hashes[compile] or "") .. world:hash() .. ":" .. query:count()
        end
        helper.finish(world)
        assert.equal(hashes.never, hashes[compile])
      end
    end
  end)
end)
