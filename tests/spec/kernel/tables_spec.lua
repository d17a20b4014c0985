-- Kernels read and write Lua's tables in place, so they must agree with Lua on tables of every shape.
local relics = require "relics"
local support = require "tests.spec.kernel.support"
local twins = require "tests.spec.kernel.twins"

-- The globals of a spec come through a metamethod, which calls functions that no kernel can.
local next, pairs, table, time = next, pairs, table, os.time
local Body, ChildOf, SIZE, check, tick = support.Body, relics.ChildOf, twins.SIZE, twins.check, twins.tick

local Lamp = relics.component("TablesLamp", { level = 0 })
local Shade = relics.component("TablesShade", { level = 0 })

local LONG = ("long"):rep(20)

after_each(function()
  collectgarbage "restart"
  collectgarbage "incremental"
end)

--- The keys and values of a table, in the order of `pairs`.
local function listed(t)
  local out = {}
  for key, value in pairs(t) do
    out[#out + 1] = ("%s=%s"):format(key, type(value) == "table" and "{" .. value[1] .. "}" or value)
  end
  return table.concat(out, " ")
end

describe("a scalar kernel", function()
  -- When the collector runs decides where Lua puts a string key that has been cleared before.
  for mode, keys in pairs { incremental = {}, generational = {}, stop = { "a", "b", "__index", LONG } } do
    it("leaves a table as Lua does, down to its order and its length with holes: " .. mode, function()
      collectgarbage(mode)
      local KEYS = { 0, -1, 1 << 40, 2.0, 2.5, true, table.unpack(keys) }
      for i = 1, 20 do
        KEYS[#KEYS + 1] = i
      end
      local function change(_, b)
        local t = b.notes
        for _ = 1, 10 do
          b.hp = b.hp * 16807 % 2147483647
          local action, key = b.hp % 9, KEYS[b.hp // 9 % #KEYS + 1]
          if action <= 2 then
            t[key] = action == 1 and b.x or action == 2 and b.small or nil
          elseif action == 3 then
            t[key] = t[key] == nil and { b.small } or not t[key]
          elseif action == 4 then
            t[#t + 1] = b.state
          elseif action == 5 then
            table.insert(t, #t // 2 + 1, { #t })
          elseif action == 6 then
            table.remove(t, #t > 0 and b.hp % #t + 1 or nil)
          else
            for each in pairs(t) do
              b.y = b.y * 0.5 + (each == key and 3 or 1)
            end
          end
        end
      end
      local stats = twins.play(function(world, bodies)
        local system, history = world:system("change", { query = world:query(Body), each = change })
        -- Only the second round counts, since a row that is undone for new code leaves its keys' nodes in use.
        for _ = 1, 2 do
          history = {}
          for i, body in ipairs(bodies) do
            body:patch(Body { notes = { 1, 2, 3 }, hp = i, y = 0 })
          end
          for _ = 1, 20 do
            world:tick(1)
            for _, view in world:query(Body):iter() do
              history[#history + 1] = ("%d %a %s"):format(#view.notes, view.y, listed(view.notes))
            end
          end
        end
        return system, table.concat(history, "\n")
      end)
      assert.same({ "scalar", 0 }, { stats.tier, stats.totalExits })
    end)
  end

  it("gives a metatable a metamethod that Lua has remembered as absent", function()
    check({ 7 }, function(world)
      local class = { __index = {} }
      local classes, object = { class }, setmetatable({}, class) -- luacheck: ignore 241
      class.__index = nil
      assert.is_nil(object.missing)
      local fallback = { missing = 7 }
      return tick(world, function(_, b) classes[b.small // 100 + 1].__index = fallback end), object.missing
    end)
  end)

  it("does so even if the metamethod is only a number", function()
    collectgarbage "stop"
    check({ false }, function(world)
      local class = { __index = {} }
      local classes, object = { class }, setmetatable({}, class) -- luacheck: ignore 241
      class.__index = nil
      assert.is_nil(object.missing)
      local system = tick(world, function(_, b) classes[b.small // 100 + 1].__index = 7 end)
      return system, (pcall(function() return object.missing end))
    end)
  end)

  it("tells the collector of a new object in an old table", function()
    collectgarbage "generational"
    check({ SIZE }, function(world)
      local list, watched = { table.unpack(world:query(Body):column(Body, "x"):toTable()) }, {}
      setmetatable(watched, { __mode = "v" })
      collectgarbage()
      local system = tick(world, function(_, b)
        list[b.small] = {}
        watched[b.small] = list[b.small]
      end)
      collectgarbage "step"
      local survivors = 0
      for _ in pairs(watched) do
        survivors = survivors + 1
      end
      return system, survivors
    end)
  end)

  it("leaves a __newindex its holes, and its absent keys even for nil", function()
    local _, calls = twins.play(function(world)
      local calls = 0
      local guarded = setmetatable({ 1, nil, 3 }, { __newindex = function() calls = calls + 1 end })
      local system = tick(world, function(_, b)
        if b.small % 2 == 0 then
          guarded[2] = b.x
        else
          guarded[b.small + 100] = nil
        end
      end)
      return system, calls
    end)
    assert.equal(SIZE, calls)
  end)

  it("raises for nil or NaN as a key, even to store nil", function()
    for _, key in ipairs { {}, { 0 / 0 } } do
      local _, problem = twins.play(function(world)
        local set = {} -- luacheck: ignore 241
        local system = world:system("clear", { query = world:query(Body), each = function() set[key[1]] = nil end })
        return system, select(2, pcall(world.tick, world, 1)):match "index is %a+"
      end)
      assert.equal(key[1] and "index is NaN" or "index is nil", problem)
    end
  end)

  it("sees a field that it has assigned, when it comes to the table by another way", function()
    local _, last = twins.play(function(world, bodies)
      local tally = { count = 0 }
      local tallies = { tally }
      local system = tick(world, function(_, b)
        tally.count = tally.count + 1
        b.y = tallies[b.small // 100 + 1].count
      end)
      return system, bodies[SIZE]:read(Body, "y")
    end)
    assert.equal(SIZE, last)
  end)

  it("undoes more stores than its stack at first has room for", function()
    local _, first, last = twins.play(function(world)
      local counts = { ("\0"):rep(5000):byte(1, -1) }
      local system = tick(world, function(_, b)
        for i = 1, #counts do
          counts[i] = counts[i] + 1
        end
        if b.small % 2 == 0 then time() end
      end)
      return system, counts[1], counts[5000]
    end)
    assert.same({ SIZE, SIZE }, { first, last })
  end)

  it("loops over one table from two places at once, and goes on from any key", function()
    check({ SIZE * SIZE, SIZE - 1 }, function(world, bodies)
      local set, pairCount, followed = {}, 0, 0
      for _, body in ipairs(bodies) do
        set[body] = true
      end
      local system = tick(world, function(e, b)
        followed = followed + (next(set, e) and 1 or 0)
        if b.small > 1 then return end
        for _ in pairs(set) do
          for _ in pairs(set) do
            pairCount = pairCount + 1
          end
        end
      end)
      return system, pairCount, followed
    end)
  end)

  it("undoes elements that it has shifted, cleared and filled", function()
    local _, list = twins.play(function(world)
      local list = { "a", {}, 3, 4.5, nil, nil, nil, nil }
      list[2] = false
      local system = tick(world, function(_, b)
        table.insert(list, 1, b.small)
        list[#list] = nil
        list[#list + 1] = b.x
        table.remove(list, 2)
        if b.small % 2 == 0 then time() end
      end)
      return system, list
    end)
    assert.same({ SIZE, false, 3, SIZE }, list)
  end)

  it("uses more texts as keys than it has room to remember", function()
    check({ 1000, 3, 3 }, function(world)
      for i = 1, 3000 do
        world:spawn(Body { state = i % 1000 == 0 and LONG or ("item"):sub(i % 1000 % 5) .. i % 1000 }, Lamp)
      end
      local counts, kinds = {}, 0
      local system = tick(world, {
        query = world:query(Body):with(Lamp),
        each = function(_, b)
          kinds = kinds + (counts[b.state] and 0 or 1)
          counts[b.state] = (counts[b.state] or 0) + 1
        end,
      })
      return system, kinds, counts[LONG], counts.item1
    end)
  end)

  it("finds a component after its table has been freed and another has taken its place", function()
    check({ 1, 2, -1, 4 }, function(world, bodies)
      local lamp
      local system = tick(world, function(_, b)
        local found = lamp and lamp:get(Lamp)
        b.y = found and found.level or -1
      end)
      local seen = {}
      for level, parts in ipairs { { Lamp }, { Shade, Lamp }, { Shade }, { Body, Shade, Lamp } } do
        lamp = world:spawn(ChildOf(bodies[level]), table.unpack(parts))
        if lamp:has(Lamp) then lamp:write(Lamp, "level", level) end
        world:tick(1)
        seen[level] = bodies[1]:read(Body, "y")
        lamp:despawn()
      end
      return system, table.unpack(seen)
    end)
  end)

  it("stays in use over many small tables, with optional and `via` terms", function()
    local function scenario(world, bodies)
      for i, body in ipairs(bodies) do
        world:spawn(ChildOf(body), Lamp { level = i }, i % 3 == 0 and Shade { level = 1 } or Lamp { level = i })
      end
      local system = tick(world, {
        query = world:query(Lamp, relics.optional(Shade), relics.via(ChildOf, Body)),
        each = function(_, lamp, shade, parent) parent.y = lamp.level + (shade and shade.level or 0) end,
      })
      for _ = 1, 200 do
        world:tick(1)
      end
      return system, bodies[2]:read(Body, "y"), bodies[3]:read(Body, "y")
    end
    check({ 2, 4 }, scenario)
    local world <close>, bodies = support.world(SIZE)
    local stats = scenario(world, bodies):stats()
    assert.same({ "scalar", 0 }, { stats.tier, stats.totalExits })
  end)
end)

describe("a vector kernel reads the tables in `any` fields", function()
  local COUNT = 600

  --- Gives each body a route, and ticks a system that walks along it. Returns its stats and where the bodies are.
  local function walk(compile, change)
    local world <close>, bodies = support.world(COUNT, { compile = compile })
    for i, body in ipairs(bodies) do
      local route = { { x = i, gait = "run" }, { x = i / 2, gait = "idle" }, { x = -i, gait = "run" } }
      body:get(Body).notes = change and change(route, i) or route
    end
    local stats = support.tick(world, function(_, b)
      local goal = b.notes[b.small % 3 + 1]
      b.y = goal.gait == b.state and #b.notes or goal.x * 2
    end)
    return stats, world:query(Body):column(Body, "y"):toTable()
  end

  it("with no exit", function()
    local stats, places = walk "auto"
    support.assertVector(stats)
    assert.same({ 3, -4, 6 }, { table.unpack(places, 1, 3) })
    assert.same(select(2, walk "never"), places)
  end)

  it("with fields that they inherit", function()
    local class = { __index = { gait = "idle" } }
    local function inherit(route)
      for _, goal in ipairs(route) do
        setmetatable(goal, class).gait = nil
      end
    end
    local stats, places = walk("auto", inherit)
    support.assertVector(stats)
    assert.same(select(2, walk("never", inherit)), places)
  end)

  it("with more strings than it has room to remember", function()
    local function rename(route, i) route[i % 256 % 3 + 1].gait = i % 7 == 0 and "idle" or "gait " .. i end
    local stats, places = walk("auto", rename)
    support.assertVector(stats)
    assert.same(select(2, walk("never", rename)), places)
  end)

  --- The `y` of each body after a tick of what `make(shared)` returns. Every body's notes are that shared table.
  local function share(compile, make)
    local world <close>, bodies = support.world(COUNT, { compile = compile })
    local shared = { count = 0, limits = { 0 } }
    for _, body in ipairs(bodies) do
      body:get(Body).notes = shared
    end
    support.tick(world, make(shared))
    return world:query(Body):column(Body, "y"):toTable()
  end

  for what, make in pairs {
    ["the function adds to one of their fields"] = function(shared)
      return function(_, b)
        shared.count = shared.count + 1
        b.y = b.notes.count
      end
    end,
    ["branches, some of which no row takes, find the same table"] = function(shared)
      shared.limits.idle = 5
      return function(_, b)
        local notes, limits = b.notes, nil
        if b.x < 0 then limits = notes.limits end
        if b.x > 0 then limits = notes.limits end
        if b.hp < 0 then limits = notes.limits end
        b.y = limits[b.state]
      end
    end,
    ["an exit changes a number in one"] = function(shared)
      return function(_, b)
        b.y = shared.count + #b.notes
        if b.small == 200 then shared.count = time() and shared.count + 1 end
      end
    end,
    ["an exit replaces a table in one"] = function(shared)
      return function(_, b)
        b.y = shared.limits[b.small // 256 + 1] + #b.notes
        if b.small == 200 then shared.limits = time() and { b.x } end
      end
    end,
  } do
    it("as the interpreter does when " .. what, function() assert.same(share("never", make), share("auto", make)) end)
  end

  it("with no exit if only their keys are weak", function()
    local function weaken(route) return setmetatable(route, { __mode = "k" }) end
    local stats, places = walk("auto", weaken)
    support.assertVector(stats)
    assert.same(select(2, walk("never", weaken)), places)
  end)

  local WEAK = { __mode = "v" }
  for how, weakened in pairs {
    ["as values"] = function(route) return setmetatable(route, WEAK) end,
    ["in a weak __index"] = function(route) return setmetatable({}, { __index = setmetatable(route, WEAK) }) end,
    ["through a weak metatable"] = function(route) return setmetatable({}, setmetatable({ __index = route }, WEAK)) end,
  } do
    it("unless they hold other tables weakly, " .. how, function()
      local kept = {} -- luacheck: ignore 241
      local function weaken(route, i)
        kept[i] = { route, table.unpack(route) }
        return i % 100 == 0 and weakened(route)
      end
      local stats, places = walk("auto", weaken)
      support.assertVector(stats, 0)
      assert.matches("looks up a value", stats.reason)
      assert.same(select(2, walk("never", weaken)), places)
    end)
  end
end)
