-- What is promised to run as a kernel, with no exit.
local relics = require "relics"
local support = require "tests.spec.kernel.support"

-- The globals of a spec come through a metamethod, which a kernel cannot call.
local assert, ipairs, math, select, table = assert, ipairs, math, select, table
local Body, assertVector, tick = support.Body, support.assertVector, support.tick

local Armour = relics.component("KernelArmour", { value = 0 })
local Marked = relics.component "KernelMarked"
local Team = relics.component("KernelTeam", { bonus = 0 }, { shared = true })
local Watched = relics.component("KernelWatched", { value = 0 }, { monitored = true })
local Follows = relics.relationship("KernelFollows", { exclusive = true, fields = { gap = 0 } })
local Tether = relics.relationship("KernelTether", { exclusive = true, sparse = true, fields = { gap = 0 } })

local SIZE = 600

--- Runs `each` over the bodies and checks each one's x against `expected(i)`.
local function check(each, expected, prepare)
  local world <close>, entities = support.world(SIZE)
  assertVector(tick(world, each, prepare and prepare(world, entities)))
  for i, entity in ipairs(entities) do
    assert.equal(expected(i), entity:read(Body, "x"))
  end
end

describe("a kernel", function()
  it("does arithmetic with Lua's rules for integers and floats", function()
    local function formula(n, x) return (n // 7 + -n % 5 + (n << 3 ~ 5)) * x ^ 2 + x // 2.5 - x % -3 end
    check(function(_, b) b.x = formula(b.small, b.x) end, function(i) return formula(i % 256, i + 0.0) end)
  end)

  it("keeps the subtype of a number that differs by the row", function()
    check(
      function(_, b) b.x = 1 / -math.max(0, b.x - 300) end,
      function(i) return i <= 300 and 1 / 0 or 1 / (300 - i) end
    )
  end)

  it("calls the pure math functions", function()
    local function formula(x)
      local whole, part = math.modf(x / 7)
      return math.sin(x) + math.atan(x, 2) + math.log(x, 2) + math.floor(x / 3) + math.fmod(x, 4) + whole * part
    end
    check(function(_, b) b.x = formula(b.x) end, formula)
  end)

  it("unrolls loops whose bounds are the same for all rows", function()
    local walls, turns = { { at = 1 }, { at = 2.5 } }, 3
    check(function(_, b)
      for i = 1, turns do
        b.x = b.x + b.slots[i]
      end
      for _, wall in ipairs(walls) do
        b.x = b.x + wall.at
      end
    end, function(i) return i + 9.5 end)
  end)

  it("follows its variables from one run to the next", function()
    local world <close>, entities = support.world(SIZE)
    local settings, turns = { step = 1 }, 1
    local system = world:system("step", {
      query = world:query(Body),
      each = function(_, b)
        for _ = 1, turns do
          b.x = b.x + (settings.step or 100)
        end
      end,
    })
    for _, change in ipairs { { 1, 1 }, { 0.5, 1 }, { false, 1 }, { 2, 4 } } do
      settings.step, turns = change[1], change[2]
      world:tick(1)
      assertVector(system:stats())
    end
    assert.equal(110.5, entities[1]:read(Body, "x"))
  end)

  it("reads and writes every plain kind of field", function()
    local world <close>, entities = support.world(SIZE)
    assertVector(tick(world, function(e, b)
      b.hp, b.single, b.awake, b.friend = b.hp - b.small, b.x / 10, b.x > 1, e
      b.slots[b.small % 3 + 1] = -b.small
      if b.state == "idle" and b.awake then b.state = "hunting" end
    end))
    local first, second = entities[1]:get(Body), entities[2]:get(Body)
    assert.same({ 99, false, "idle", -1 }, { first.hp, first.awake, first.state, first.slots[2] })
    assert.same({ 98, true, "hunting", -2 }, { second.hp, second.awake, second.state, second.slots[3] })
    assert.equal(string.unpack("f", string.pack("f", 0.1)), first.single)
    assert.equal(entities[2], second.friend)
  end)

  it("does without the tables that it builds for itself", function()
    local function scaled(v, by) return { x = v.x * by, y = v.y * by } end
    check(function(_, b)
      local v = scaled(b, 2)
      if v.x > 10 then v.x = 10 end
      b.slots = { v.x, 0, #{ 1, 2 } }
      b.x = b.slots[1] + b.slots[3]
    end, function(i) return math.min(i * 2, 10) + 2 end)
  end)

  local function armEven(world, entities)
    for i = 2, SIZE, 2 do
      entities[i]:set(Armour { value = 1000 }, Marked)
    end
    return world:query(Body)
  end

  local function armoured(i) return i % 2 == 0 and i + 1000 or i end

  it("takes optional terms", function()
    check(function(_, b, armour) b.x = b.x + (armour and armour.value or 0) end, armoured, function(world, entities)
      armEven(world, entities)
      return world:query(Body, relics.optional(Armour))
    end)
  end)

  it("asks the row's entity for other components", function()
    check(function(e, b)
      if e:has(Marked) then b.x = b.x + e:read(Armour, "value") / 2 + e:get(Armour).value / 2 end
    end, armoured, armEven)
  end)

  it("inlines predicates, and counts the rows that pass", function()
    local world <close>, entities = support.world(SIZE)
    local query = world
      :query(Body)
      :where(function(_, b) return b.x > 100 end)
      :where(function(_, b) return b.x < 104 end)
    local stats = tick(world, function(_, b) b.y = 7 end, query)
    assertVector(stats)
    assert.equal(3, stats.rows)
    assert.same({ -25, 7 }, { entities[100]:read(Body, "y"), (entities[101]:read(Body, "y")) })
  end)

  for name, Link in pairs { dense = Follows, sparse = Tether } do
    local function linkOdd(world, entities, ...)
      local leader = world:spawn(Armour { value = 5 })
      for i = 1, SIZE, 2 do
        entities[i]:set(Link(leader, { gap = i }))
      end
      return world:query(Body, ...)
    end

    it("reads and writes the payloads of " .. name .. " edges", function()
      local world <close>, entities = support.world(SIZE)
      local stats = tick(world, function(_, b, edge) edge.gap = edge.gap + b.x end, linkOdd(world, entities, Link))
      assertVector(stats)
      assert.same({ SIZE // 2, 6 }, { stats.rows, entities[3]:get(Link).gap })
    end)

    it("reads via " .. name .. " edges", function()
      check(
        function(_, b, armour) b.x = b.x * armour.value end,
        function(i) return i % 2 == 1 and i * 5 or i end,
        function(world, entities) return linkOdd(world, entities, relics.via(Link, Armour)) end
      )
    end)
  end

  it("follows entity fields, which are nil once their entity is dead", function()
    check(function(_, b)
      if b.friend then b.x = b.friend:get(Armour).value end
    end, function(i) return i % 2 == 0 and 42 or i end, function(world, entities)
      local friends = { world:spawn(Armour { value = 42 }), world:spawn(Armour) }
      for i, entity in ipairs(entities) do
        entity:write(Body, "friend", friends[i % 2 + 1])
      end
      friends[2]:despawn()
    end)
  end)

  it("reads shared components", function()
    local world <close> = relics.newWorld()
    world:prefab("red", Body, Team { bonus = 3 })
    local plain, own = world:spawn "red", world:spawn("red"):set(Team { bonus = 4 })
    assertVector(tick(world, function(_, b, team) b.x = team.bonus end, world:query(Body, Team)))
    assert.same({ 3, 4 }, { plain:read(Body, "x"), (own:read(Body, "x")) })
  end)

  it("indexes tables by a row's numbers and strings", function()
    local PATH, SPEED = { { x = 10 }, { x = 20.5 }, { x = 30 } }, { idle = 2 }
    check(
      function(_, b) b.x = PATH[b.small % #PATH + 1].x * SPEED[b.state] end,
      function(i) return PATH[i % 256 % 3 + 1].x * 2 end
    )
  end)

  it("indexes a table by more keys than it can remember", function()
    local world <close>, entities = support.world(3000)
    local squares = {}
    for i = 1, #entities do
      squares[i] = i * i
    end
    assertVector(tick(world, function(_, b) b.y = squares[b.x] end))
    assert.same(squares, world:query(Body):column(Body, "y"):toTable())
  end)

  it("keeps apart a key that has been looked up and the integer that a loop makes of it", function()
    local keys, prices, grid = { [0] = 1, 2 }, { 10, 20 }, { [0] = { 1, 2 }, { 3, 4 } }
    check(function(_, b)
      local key, line = keys[b.small % 2], grid[b.small % 2]
      for i = key, key do
        b.x = prices[i] + prices[key] + line[i] + line[key]
      end
    end, function(i) return i % 2 == 0 and 22 or 48 end)
  end)

  it("sums, counts and finds extremes in row order", function()
    local world <close> = support.world(SIZE)
    local sum, count, least, most, at, totals = 0, 0, math.huge, 0, nil, { hp = 0 }
    assertVector(tick(world, function(_, b)
      sum, least = sum + 1 / b.x, math.min(least, b.y)
      totals.hp = totals.hp + b.hp
      if b.x > 500 then count = count + 1 end
      if b.small > most then
        most, at = b.small, b.x
      end
    end))
    local expected = 0
    for i = 1, SIZE do
      expected = expected + 1 / i
    end
    assert.same({ expected, 100, -150, 255, 255, SIZE * 100 }, { sum, count, least, most, at, totals.hp })
    assert.same({ "integer", "integer", "float" }, { math.type(count), math.type(most), math.type(at) })
  end)

  it("adds chains of terms to the very bits that the interpreter gets", function()
    local chains = {
      "sum = sum - 1 / b.x",
      "sum = sum + 1 / b.x - b.y * 1e9",
      "sum = b.small + sum - 0.1 + b.x / 7",
      "sum = sum + b.small - 3 + b.small * 0x7000000000000000",
      "sum = sum + b.small - (b.x < 300 and 1 or 0.1) + 2",
      "sum = sum + 1 if b.x > 255 then sum = sum - 1 / b.x + b.small end",
      "if b.small % 3 == 0 then sum = sum + 1 / b.x else sum = sum - b.small end",
      "if b.x > 100 then sum = sum - 0.0 end if b.x < 200 then sum = sum - b.x * 0 end",
      "if b.x < 0 then sum = sum + b.x + b.y end",
      "sum = sum + b.x - (b.x == 400 and 0 / 0 or 1)",
      "for i = 1, 5 do sum = sum + i / b.x end",
      ("sum = sum + 1 / b.x - 1 "):rep(33),
    }
    for _, chain in ipairs(chains) do
      local make = load(("local sum = ... return function(_, b) %s end, function() return sum end"):format(chain))
      for _, start in ipairs { 0, -0.0, 0.1, math.maxinteger } do
        local totals = {}
        for _, compile in ipairs { "never", "auto" } do
          local world <close> = support.world(SIZE, { compile = compile })
          local each, total = make(start)
          local stats = tick(world, each)
          if compile == "auto" then assertVector(stats) end
          totals[compile] = (math.type(total()) == "float" and "%a" or "%d"):format(total())
        end
        assert.equal(totals.never, totals.auto, chain)
      end
    end
  end)

  it("draws the world's random numbers in row order", function()
    local world <close>, entities = support.world(SIZE, { seed = 5 })
    local twin <close> = relics.newWorld { seed = 5 }
    assertVector(tick(world, function(_, b)
      if b.small % 3 == 0 then b.hp = world:random(10) end
      b.x = world:random()
    end))
    for i, entity in ipairs(entities) do
      assert.same({ i % 256 % 3 == 0 and twin:random(10) or 100, twin:random() }, { entity:read(Body, "hp", "x") })
    end
    assert.equal(twin:random(), world:random())
  end)

  it("marks only the monitored components that it really changes", function()
    local world <close>, entities = support.world(SIZE)
    world:query(Body):set(Watched)
    local changed = world:query(Body):changed(Watched)
    changed:each(function() end)
    assertVector(tick(world, function(_, b, w) w.value = b.x == 7 and 1 or 0 end, world:query(Body, Watched)))
    assert.same({ entities[7] }, changed:entities())
  end)

  it("keeps a materialized index fresh", function()
    local world <close> = support.world(SIZE)
    local index =
      world:createIndex("far", world:query(Body):where(function(_, b) return b.x > SIZE end), { materialized = true })
    assert.equal(0, index:count())
    assertVector(tick(world, function(_, b) b.x = b.x + 5 end))
    assert.equal(5, index:count())
  end)

  it("serves each new closure of a function with its own upvalues", function()
    local world <close>, entities = support.world(SIZE)
    for step = 1, 100 do
      world:query(Body):each(function(_, b, scale) b.x = b.x + step * scale end, 2)
    end
    assert.equal(1 + 100 * 101, entities[1]:read(Body, "x"))
  end)

  it("loses nothing that a finalizer adds to a total while its variables are read", function()
    local world <close> = support.world(100)
    local query, total = world:query(Body), 0
    local garbage = { __gc = function() total = total + 1 end }
    local mode = collectgarbage("generational", 1) -- Collects as often as it can.
    finally(function()
      collectgarbage("generational", 20)
      collectgarbage(mode)
    end)
    for _ = 1, 3000 do
      setmetatable({}, garbage)
      local function weight() return 2 end
      query:each(function() total = total + weight() end)
    end
    collectgarbage()
    assert.equal(3000 * 201, total)
  end)

  it("counts the values of a list that was too long to unpack when it was compiled", function()
    local world <close>, entities = support.world(SIZE)
    local short, long = { 1, 2 }, { ("x"):rep(40):byte(1, -1) }
    local wanted, useLong = false, true
    local function count(list)
      -- With this many registers, there is room to pass on all that a kernel unpacks.
      local _ = { 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26 }
      return select("#", table.unpack(list))
    end
    tick(world, function(_, b)
      if wanted then b.x = count(useLong and long or short) end
    end)
    wanted, useLong = true, false
    world:tick(1)
    assert.equal(2, entities[SIZE]:read(Body, "x"))
  end)

  it("reads stripped bytecode", function()
    check(load(string.dump(function(_, b, dt) b.x = b.x * dt end, true)), function(i) return i / 2 end)
  end)

  it("does not mistake a replaced library function for the original", function()
    local fake = { sqrt = math.abs }
    check(function(_, b) b.x = fake.sqrt(-b.x) end, function(i) return i end)
  end)
end)

describe("threads", function()
  it("leave the results as they were", function()
    local hashes = {}
    for threads = 1, 3 do
      local world <close>, entities = support.world(20000, { threads = threads })
      for i = 1, #entities, 7 do
        entities[i]:set(Marked)
      end
      local stats = tick(world, function(_, b, dt)
        b.x, b.awake = math.sin(b.x) * dt + b.y ^ 3, b.small > 9
      end, world:query(Body):where(function(_, b) return b.small ~= 5 end))
      assertVector(stats)
      local query = world:query(Body)
      hashes[threads] = { stats.rows, query:column(Body, "x"):bytes(), query:column(Body, "awake"):bytes() }
    end
    assert.equal(20000 - 79, hashes[1][1])
    assert.same({ hashes[1], hashes[1] }, { hashes[2], hashes[3] })
  end)
end)
