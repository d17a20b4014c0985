-- Rows that leave a kernel, functions that cannot be one, and how both are reported.
local expect = require "tests.support.expect"
local relics = require "relics"
local support = require "tests.spec.kernel.support"

-- The globals of a spec come through a metamethod, which a kernel cannot call.
local assert, error, math, table, time, tostring = assert, error, math, table, os.time, tostring
local Body, assertScalar, assertVector, tick = support.Body, support.assertScalar, support.assertVector, support.tick

local Hit = relics.event("KernelHit", { x = 0 })

local function column(world, name) return world:query(Body):column(Body, name):toTable() end

--- The tests of rows that leave a vector kernel by calling `leave(nil)`. Of `count` such rows, `exits(count)` reach the
--- interpreter.
local function testLeaving(leave, reason, exits)
  it("costs only its own row, and is reported with its line", function()
    local world <close> = support.world(1000)
    local hits, line = {}, support.line(4)
    world:observe(Hit, function(hit) table.insert(hits, hit.x) end)
    local stats = tick(world, function(_, b)
      b.x = b.x * 2
      if b.small == 0 and leave(nil) then world:emit(Hit { x = b.x }) end
    end)
    assertVector(stats, exits(3))
    assert.same({ 1000, line, reason }, { stats.rows, stats.line, stats.reason })
    assert.same({ 512, 1024, 1536 }, hits)
  end)

  it("sees the rows before it written, and those after it not", function()
    local world <close>, entities = support.world(100)
    local seen
    assertVector(
      tick(world, function(_, b)
        b.y = 1
        if b.x == 50 and leave(nil) then
          seen = table.pack(entities[49]:read(Body, "y"), entities[51]:read(Body, "y"))
        end
      end),
      exits(1)
    )
    assert.same({ 1, -12.75, n = 2 }, seen)
  end)

  it("can change a variable, a later row, and which rows match", function()
    local world <close>, entities = support.world(100)
    local mark = 1
    local stats = tick(world, function(_, b)
      b.y = b.x * mark
      if b.x == 10 then
        entities[11]:despawn()
        entities[12]:write(Body, "x", 1000)
        mark = -1
        leave(nil)
      end
    end)
    assertVector(stats, exits(1))
    assert.same({ 99, 10, -1000 }, { stats.rows, entities[10]:read(Body, "y"), (entities[12]:read(Body, "y")) })
  end)

  it("can run the same kernel over the same rows", function()
    local results = {}
    for _, compile in ipairs { "auto", "never" } do
      local world <close> = support.world(300)
      local query, depth = world:query(Body), { 0 }
      local function each(_, b, dt)
        b.y = b.y * dt + b.x
        if b.x == 20 and depth[1] == 0 then
          depth[1] = 1
          query:each(each, 3.0)
          depth[1] = 0
          leave(nil)
        end
      end
      tick(world, each, query, compile)
      results[compile] = column(world, "y")
    end
    assert.same(results.never, results.auto)
  end)

  it("on a random number leaves later draws in the kernel", function()
    local world <close> = support.world(1000)
    local taken = {}
    local stats = tick(world, function(_, b)
      if world:random() < 0.01 and leave(nil) then table.insert(taken, b.x) end
      b.y = world:random()
    end)
    assert.is_true(#taken > 0)
    assertVector(stats, exits(#taken))
  end)

  it("that despawns the target of a dense edge ends its sources' match", function()
    local Serves = relics.relationship("KernelServes", { exclusive = true })
    local world <close> = support.world(100)
    local lord = world:spawn()
    world:query(Body):set(Serves(lord))
    local stats = tick(world, function(_, b)
      if b.x == 10 and leave(nil) then lord:despawn() end
    end, world:query(Body):with(Serves))
    assert.equal(10, stats.rows)
  end)

  it("that stages a change to a far later row is seen there", function()
    local world <close>, entities = support.world(2000)
    local stats = tick(world, function(e, b)
      if b.x == 5 and leave(nil) then e:despawn() end
      if b.x == 600 and leave(nil) then entities[1500]:despawn() end
    end)
    assertVector(stats, exits(2))
    assert.equal(1999, stats.rows)
  end)
end

describe("an exit to the interpreter", function()
  testLeaving(time, "calls leave", function(count) return count end)
end)

describe("an exit to the scalar kernel", function()
  testLeaving(tostring, "calls tostring", function() return 0 end)
end)

describe("an exit", function()
  it("finds an index fresh, without its reading any row twice", function()
    local world <close> = support.world(1000)
    local tests, counts = {}, {}
    local moved = world:query(Body):where(function(_, b)
      table.insert(tests, true)
      return b.y == 1
    end)
    local index = world:createIndex("moved", moved, { materialized = true })
    index:count()
    tests = {}
    assertVector(
      tick(world, function(_, b)
        if b.x <= 900 then b.y = 1 end
        if b.small == 0 then table.insert(counts, index:count()) end
      end),
      3
    )
    assert.same({ 256, 512, 768 }, counts)
    assert.same({ 900, 900 }, { index:count(), #tests })
  end)

  it("raises the interpreter's error, with the rows before it written", function()
    local world <close> = support.world(300)
    expect.raises("bad_value", function()
      tick(world, function(_, b)
        b.y = 0
        b.small = b.small + 1
      end)
    end)
    local ys = column(world, "y")
    assert.same({ 0, 0, -64 }, { ys[254], ys[255], ys[256] })
  end)

  it("is taken for a write that has an onChange observer", function()
    local Heard = relics.component("KernelHeard", { value = 0 }, { monitored = true })
    local world <close> = support.world(300)
    world:query(Body):set(Heard)
    local query, heard = world:query(Body, Heard), {}
    local function each(_, b, h)
      if b.x == 5 then h.value = h.value + 1 end
    end
    assertVector(tick(world, each, query))
    world:observe(Heard, { onChange = function(_, ...) heard = { ... } end })
    assertVector(tick(world, each, query), 0)
    assert.same({ "value", 1, 2 }, heard)
  end)

  it("keeps a row from missing what an earlier one wrote to its target", function()
    local world <close>, entities = support.world(40)
    for i = 2, #entities do
      entities[i]:set(relics.ChildOf(entities[i - 1]))
    end
    tick(world, function(_, b, parent) b.x = parent.x + 2 end, world:query(Body, relics.via(relics.ChildOf, Body)))
    assert.equal(1 + 39 * 2, entities[40]:read(Body, "x"))
  end)
end)

describe("a function", function()
  it("is interpreted while most rows exit, and compiled again once they stop", function()
    local world <close> = support.world(5000)
    local settings = { limit = 0 }
    local stats = tick(world, function(_, b)
      b.y = b.y + 1
      if b.x > settings.limit then time() end
    end)
    assert.same({ "interpreted", 5000 }, { stats.mode, stats.rows })
    assert.equal("calls time", stats.reason)
    settings.limit = 5000
    world:tick(1)
    world:tick(1)
    assertVector(world:system("subject"):stats(), 0)
  end)

  it("is a scalar kernel while most rows leave its vector kernel, and a vector kernel again once they stop", function()
    local world <close> = support.world(5000)
    local settings = { limit = 0 }
    local stats = tick(world, function(_, b)
      b.y = b.y + 1
      if b.x > settings.limit then b.hp = #tostring(b.small) end
    end)
    assertScalar(stats)
    assert.equal("calls tostring", stats.reason)
    settings.limit = 5000
    for _ = 1, 20 do
      world:tick(1)
    end
    assertVector(world:system("subject"):stats(), 0)
  end)

  it("may assign a number to a variable that it also indexes", function()
    local world <close> = support.world(300)
    local serial, state = 0, { x = 1 }
    tick(world, function(_, b)
      if b.x < 0 then
        b.y, serial = serial, serial + 1
        b.y = state.x
      end
      state = 5
    end)
    world:tick(1)
    assert.same({ 0, 5 }, { serial, state })
  end)

  it("gets a longer kernel for a loop that many rows overrun", function()
    local world <close>, entities = support.world(2000)
    tick(world, function(_, b)
      b.y = 0
      for i = 1, b.small % 50 do
        b.y = b.y + i
      end
    end)
    world:tick(1)
    assertVector(world:system("subject"):stats())
    assert.equal(49 * 25, entities[49]:read(Body, "y"))
  end)

  for size, wanted in pairs { [20] = "scalar", [5000] = "vector" } do
    it(("whose loop bounds never repeat is %s over %d rows"):format(wanted, size), function()
      local world <close> = support.world(size)
      local source = "local list = ... return function(_, b) for i = 1, #list do b.x = b.x + i / %d end end"
      local list, tiers = {}, { vector = 0, scalar = 0, interpreted = 0 }
      tick(world, load(source:format(size))(list))
      for i = 1, 30 do
        list[i] = i
        world:tick(1)
        local tier = world:system("subject"):stats().tier
        tiers[tier] = tiers[tier] + 1
      end
      assert.is_true(tiers[wanted] >= 25, tiers[wanted])
    end)
  end

  local NESTED_LOOPS = "for i = 1, 300 do for j = 1, 300 do b.x = b.x + j end end"
  local SOURCE = [[
    local Body, log, n, mortal, guarded = ..., {}, 0, { __gc = type }, { __newindex = {} }
    local proxy = setmetatable({}, { __index = function() return 1 end })
    local timed = setmetatable({}, { __index = os.clock })
    return function(e, b)
      %s
    end]]
  local REASONS = {
    ["joins strings"] = "b.state = b.state .. '!'",
    ["makes a value of KernelBody"] = "local value = Body { x = 1 }",
    ["calls entity:despawn"] = "e:despawn()",
    ["calls math.random; world:random can be compiled"] = "b.x = math.random()",
    ["assigns KernelBody.notes, which holds any Lua value"] = "b.notes = 1",
    ["writes to 'log'"] = "log[#log + 1] = b.x",
    ["reads 'speed' through a metamethod"] = "b.x = proxy.speed",
    ["works on the text of a string"] = "b.state = b.state:upper()",
    ["has a loop of more than 1024 turns"] = "for _ = 1, 2000 do b.x = b.x + 1 end",
    ["assigns 'n', and uses it as more than a sum, minimum or maximum"] = "n = n + 1 b.x = n",
    ["makes a table with a __gc or __newindex"] = "setmetatable({}, guarded)",
    ["chooses a field of KernelBody by the row"] = "b[b.x > 1 and 'x' or 'y'] = 1",
    ["is too long once its loops are unrolled and its calls inlined"] = NESTED_LOOPS,
  }
  for reason, code in pairs(REASONS) do
    it("that " .. reason .. " is a scalar kernel, and says so", function()
      local world <close> = support.world(3)
      local stats = tick(world, load(SOURCE:format(code))(Body))
      assertScalar(stats)
      assert.same({ 3, 5, reason }, { stats.rows, stats.line, stats.reason })
    end)
  end

  local SCALAR_REASONS = {
    ["calls time"] = "os.time()",
    ["calls __index"] = "b.x = timed.speed",
    ["makes a table with a __gc"] = "setmetatable({}, mortal)",
    ["has a to-be-closed variable"] = "local _ <close> = nil",
    ["stores a view or a value outside the row"] = "log.last = b",
    ["uses a string as a number"] = "b.x = tostring(b.small) + 1",
  }
  for reason, code in pairs(SCALAR_REASONS) do
    it("that " .. reason .. " is interpreted, and says so", function()
      local world <close> = support.world(3)
      local stats = tick(world, load(SOURCE:format(code))(Body))
      assert.same({ "interpreted", 3, 5, reason }, { stats.mode, stats.rows, stats.line, stats.reason })
    end)
  end

  it("whose one instruction makes more operations than a kernel holds is interpreted", function()
    local world <close>, entities = support.world(3)
    local source = [[
      local choices = {}
      for i = 1, 12 do choices[i] = math.max end
      return function(_, b)
        local k = b.awake and b.x or b.hp << 54
        b.x = choices[b.small](k%s)
        b.y = choices[b.small](k%s)
      end]]
    local function arguments(text, count) return (text:rep(count):gsub("()@", "%1")) end
    local stats = tick(world, load(source:format(arguments(", k + @", 160), arguments(", k - @", 240)))())
    assert.same({ "interpreted", 100 << 54 }, { stats.mode, (entities[3]:read(Body, "y")) })
    assert.equal("passes too many arguments", stats.reason)
  end)

  it("names the helper in which the trouble is", function()
    local world <close> = support.world(3)
    local line = support.line(1)
    local function describe(x) return "at " .. x end
    local stats = tick(world, function(_, b) describe(b.x) end)
    assert.same(
      { line, ("joins strings (in describe, called at line %d)"):format(line + 1) },
      { stats.line, stats.reason }
    )
  end)

  it("that never ends its recursion is left to the interpreter's error", function()
    local world <close> = support.world(3)
    local function deeper(x) return 1 + deeper(x) + deeper(x) end
    assert.error_matches(function()
      tick(world, function(_, b) b.x = deeper(b.x) end)
    end, "stack overflow")
  end)

  it("written in C is interpreted", function()
    local world <close> = support.world(3)
    local stats = tick(world, tostring)
    assert.same({ "interpreted", 3 }, { stats.mode, stats.rows })
  end)

  it("is compiled again for a component that has migrated", function()
    local world <close> = relics.newWorld()
    local Moving = relics.component("KernelMoving", { x = 0 })
    local entity = world:spawn(Moving { x = 1 })
    tick(world, function(_, m) m.x = m.x * 3 end, world:query(Moving))
    relics.component("KernelMoving", { a = 7, x = relics.field.f32(0) })
    world:tick(1)
    assertVector(world:system("subject"):stats())
    assert.same({ 7, 9 }, { entity:read(Moving, "a", "x") })
  end)
end)

describe("the sites of a system", function()
  local FILE = debug.getinfo(1, "S").source:sub(2)

  it("count each row where it first exits, most rows first, in the last run and in all", function()
    local world <close> = support.world(2000)
    local limits, line = { rare = 2, common = 5 }, support.line(3)
    local stats = tick(world, function(_, b)
      b.y = b.y + 1
      if b.x <= limits.rare then time() end
      if b.x <= limits.common then b.state = b.state:gsub("i", "o") end
    end)
    local function sites(first, second)
      return {
        { file = FILE, line = line + 1, reason = "calls string.gsub", rows = first },
        second and { file = FILE, line = line, reason = "calls time", rows = second },
      }
    end
    assertVector(stats, 5)
    assert.same(sites(3, 2), stats.sites)
    limits.rare = 0
    world:tick(1)
    stats = world:system("subject"):stats()
    assert.same({ sites(5), sites(8, 2) }, { stats.sites, stats.totalSites })
    assert.same({ 4000, 10, 2 }, { stats.totalRows, stats.totalExits, stats.compiledRuns })
  end)

  it("name a helper's own file, also where two files share a kernel", function()
    for _, file in ipairs { "first.lua", "second.lua" } do
      local world <close> = support.world(1000)
      local helper = load("return function(x)\n  if x == 7 then return os.time() end\nend", "@" .. file)()
      local site = tick(world, function(_, b) helper(b.x) end).sites[1]
      assert.same({ file, 2, 1 }, { site.file, site.line, site.rows })
    end
  end)

  it("have every row of a function that has no kernel, or has backed off", function()
    local functions = {
      function() time() end,
      function(_, b) return b.x > 0 and time() end,
    }
    for _, each in ipairs(functions) do
      local world <close> = support.world(100)
      tick(world, each)
      for _ = 1, 99 do
        world:tick(1)
      end
      local sites, rows = world:system("subject"):stats().totalSites, 0
      for _, site in ipairs(sites) do
        assert.same({ FILE, debug.getinfo(each, "S").linedefined }, { site.file, site.line })
        rows = rows + site.rows
      end
      assert.equal(10000, rows)
      assert.equal("calls time", sites[1].reason)
    end
  end)

  it("are limited in number, without losing a row", function()
    local world <close> = support.world(20000)
    local lines = ("if b.x == @ then return os.time() end\n"):rep(140):gsub("()@", "%1")
    local stats, rows = tick(world, load("return function(_, b)\n" .. lines .. "end")(), nil, "require"), 0
    for _, site in ipairs(stats.sites) do
      rows = rows + site.rows
    end
    assert.same({ 129, stats.exits }, { #stats.sites, rows })
  end)
end)

describe('compile = "require"', function()
  it("raises not_compiled, with the line and reason, before any row has run", function()
    local world <close>, entities = support.world(3)
    local line = support.line(3)
    local ok, message = pcall(tick, world, function(_, b)
      b.x = 0
      time()
    end, nil, "require")
    assert.is_false(ok)
    assert.matches(("relics%%[not_compiled%%].*line %d it calls time"):format(line), message)
    assert.equal(1, entities[1]:read(Body, "x"))
  end)

  it("accepts a scalar kernel, and runs each row once", function()
    local world <close> = support.world(3)
    local log = {}
    assertScalar(tick(world, function(_, b) table.insert(log, "at " .. b.small) end, nil, "require"))
    assert.same({ "at 1", "at 2", "at 3" }, log)
  end)

  it("allows exits", function()
    local world <close> = support.world(300)
    assertVector(
      tick(world, function(_, b)
        if b.x == 7 then time() end
      end, nil, "require"),
      1
    )
  end)
end)

describe("a debug hook", function()
  after_each(function() debug.sethook() end)

  it("on lines sees every row", function()
    local world <close> = support.world(50)
    local line, visits = support.line(2), 0
    local function each(_, b)
      b.x = math.abs(b.y)
      b.y = 0
    end
    debug.sethook(function(_, at) visits = visits + (at == line and 1 or 0) end, "l")
    local stats = tick(world, each)
    debug.sethook()
    assert.same({ "interpreted", 50 }, { stats.mode, visits })
  end)

  it("on a count of instructions can stop a kernel", function()
    local world <close> = relics.newWorld()
    world:spawnMany(100000, Body)
    debug.sethook(function() error "out of budget" end, "", 50000)
    local ok, message = pcall(tick, world, function(_, b) b.x = b.x + 1 end)
    local count = select(3, debug.gethook())
    debug.sethook()
    assert.is_false(ok)
    assert.matches("out of budget", message)
    assert.equal(50000, count)
    local done = world:query(Body):column(Body, "x"):sum()
    assert.is_true(done > 0 and done < 100000)
  end)
end)
