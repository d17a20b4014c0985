-- Scalar kernels as things change around them: hooks, reloads, migrations, and rows that stop gaining.
local Project = require "tests.spec.scripts.helper"
local relics = require "relics"
local support = require "tests.spec.kernel.support"

-- The globals of a spec come through a metamethod, which calls functions that no kernel can.
local time = os.time
local Body, assertScalar = support.Body, support.assertScalar

local Marked = relics.component "ChangesMarked"
local Ping = relics.event "ChangesPing"

-- Each has `work()` called 50 times a tick, or for `run` in one row, and returns the system or observer.
local ENTRIES = {
  each = function(world, work)
    return world:system("subject", { query = world:query(Body), each = function() work() end })
  end,
  iter = function(world, work)
    local all = world:query(Body)
    return world:system("subject", {
      run = function()
        for _ in all:iter() do
          work()
        end
      end,
    })
  end,
  run = function(world, work)
    return world:system("subject", {
      run = function()
        for _ = 1, 50 do
          work()
        end
      end,
    })
  end,
  observer = function(world, work)
    world:system("emit", { query = world:query(Body), each = function() world:emit(Ping) end })
    return world:observe(Ping, function() work() end)
  end,
  spawnMany = function(world, work)
    local function init() work() end
    return world:system("subject", { run = function() world:spawnMany(50, Marked, init) end })
  end,
}

for name, enter in pairs(ENTRIES) do
  describe("the scalar kernel of " .. name, function()
    after_each(function() debug.sethook() end)

    for kind, mask in pairs { line = "l", call = "c", ["return"] = "r" } do
      it(("gives way to a %s hook, and comes back after it"):format(kind), function()
        local world <close> = support.world(50)
        local log, events = {}, 0
        local function work() log[#log + 1] = true end
        local subject = enter(world, work)
        world:tick(1)
        assertScalar(subject:stats())
        debug.sethook(function() events = events + (debug.getinfo(2, "f").func == work and 1 or 0) end, mask)
        world:tick(1)
        debug.sethook()
        assert.equal(50, events)
        for _ = 1, 3 do
          world:tick(1)
        end
        assert.same({ "scalar", 250 }, { subject:stats().tier, #log })
      end)
    end

    it("lets a count hook stop an endless loop", function()
      local world <close> = support.world(50)
      local state = { turns = 0, limit = 10 }
      local subject = enter(world, function()
        state.turns = 0
        while state.turns < state.limit do
          state.turns = state.turns + 1
        end
      end)
      world:tick(1)
      assertScalar(subject:stats())
      state.limit = math.huge
      debug.sethook(function()
        if state.turns < 1000 then return end
        state.limit, state.turns = 0, 0
        error "out of budget"
      end, "", 10000)
      local ok, message = pcall(world.tick, world, 1)
      debug.sethook()
      assert.is_false(ok)
      assert.matches("out of budget", message)
    end)

    it("backs off while its rows exit, and returns once they stop", function()
      local world <close> = support.world(50)
      local state = { exits = true, calls = 0 }
      local subject = enter(world, function()
        state.calls = state.calls + 1
        world:spawn(Marked):despawn()
        if state.exits then time() end
      end)
      local function interpreted()
        local rows = 0
        for _, site in ipairs(subject:stats().totalSites) do
          rows = rows + (site.reason == "calls time" and site.rows or 0)
        end
        return rows
      end
      for _ = 1, 100 do
        world:tick(1)
      end
      local exited = interpreted()
      assert.same({ "interpreted", name == "run" and 100 or 5000 }, { subject:stats().tier, exited })
      state.exits = false
      for _ = 1, 300 do
        world:tick(1)
      end
      -- Only a kernel that had backed off leaves rows to the interpreter that would not exit.
      assert.is_true(interpreted() > exited)
      assert.same({ "scalar", 400 * 50 }, { subject:stats().tier, state.calls })
    end)
  end)
end

describe('compile = "scalar"', function()
  it("never backs off", function()
    local world <close> = support.world(5000, { compile = "scalar" })
    local stats = support.tick(world, function(_, b)
      if b.x <= 2000 then time() end
    end)
    assertScalar(stats, 2000)
  end)
end)

describe("a scalar kernel", function()
  it("follows variables that change in type, and functions that are replaced", function()
    local world <close>, bodies = support.world(10, { compile = "scalar" })
    local value, tools = 1, { show = tostring }
    support.tick(world, function(_, b) b.state = "is " .. tools.show(value) end)
    for _, case in ipairs {
      { 2.5, tostring, "is 2.5" },
      { "text", string.upper, "is TEXT" },
      { { n = 3 }, function(t) return t.n end, "is 3" },
      { bodies[4], function(e) return e:get(Body).small end, "is 4" },
      { false, type, "is boolean" },
    } do
      value, tools.show = case[1], case[2]
      world:tick(1)
      assertScalar(world:system("subject"):stats())
      assert.equal(case[3], bodies[10]:read(Body, "state"))
    end
  end)

  it("follows the migration of types that it reaches, makes and hears of", function()
    local world <close>, bodies = support.world(10)
    local Purse = relics.component("ChangesPurse", { coins = 0 })
    local bank, heard = world:spawn(Purse), 0
    local observer = world:observe(Purse, { onAdd = function(_, purse) heard = heard + purse.coins end })
    assertScalar(support.tick(world, function(_, b)
      bank:get(Purse).coins = bank:get(Purse).coins + b.small
      b.friend = world:spawn(Purse { coins = b.small })
    end))
    relics.component("ChangesPurse", { owner = "nobody", coins = relics.field.i16(0) })
    world:tick(1)
    assertScalar(world:system("subject"):stats())
    assertScalar(observer:stats())
    assert.same({ 110, 110, "integer" }, { bank:read(Purse, "coins"), heard, math.type(bank:read(Purse, "coins")) })
    assert.same({ "nobody", 3 }, { bodies[3]:get(Body).friend:read(Purse, "owner", "coins") })

    relics.component("ChangesPurse", { owner = "nobody" })
    assert.error_matches(function() world:tick(1) end, "coins")
  end)

  it("works on after a restore", function()
    local world <close> = support.world(10)
    world:resources().log = {}
    assertScalar(
      support.tick(world, function(e) table.insert(world:resources().log, world:spawn(relics.ChildOf(e)):id()) end)
    )
    local save = world:snapshot()
    world:tick(1)
    local expected = world:hash()
    world:restore(save)
    world:tick(1)
    assertScalar(world:system("subject"):stats())
    assert.same({ expected, 20 }, { world:hash(), #world:resources().log })
  end)

  it("is replaced by a reload, which may also migrate its types", function()
    local project = Project.new()
    finally(function() project:close() end)
    local TOP = "local Mark, Ping = relics.component('Mark$', { %s }), relics.event('Ping$', { n = 0 })"
    local BODY = [[
      world:once("mark", function() world:spawn(Mark { n = 3 }) end)
      world:system("each", { query = world:query(Mark), each = function(_, m)
        say("each WORD " .. m.n)
        world:emit(Ping { n = m.n })
      end })
      world:system("run", { run = speaker "run WORD" })
      world:observe(Ping, function(ping) say("heard WORD " .. ping.n) end)]]
    local function assertSays(text)
      assert.equal(text, project:tick())
      assertScalar(project.world:system("each"):stats())
      assertScalar(project.world:system("run"):stats())
    end
    project:use(BODY:gsub("WORD", "old"), TOP:format "n = 0")
    assertSays "each old 3.0 heard old 3.0 run old"
    project:reload(BODY:gsub("WORD", "new"), TOP:format "a = 'first', n = field.i8(0)")
    assertSays "each new 3 heard new 3.0 run new"
    project:refuse(
      { "broken" },
      BODY:gsub("WORD", "bad") .. " error 'broken'",
      TOP:format "a = 'first', n = field.i8(0)"
    )
    assertSays "each new 3 heard new 3.0 run new"
  end)
end)
