-- Scalar kernels and Lua's collector: garbage, finalizers, its pace, and what a kernel keeps alive.
local relics = require "relics"
local support = require "tests.spec.kernel.support"

-- The globals of a spec come through a metamethod, which calls functions that no kernel can.
local ipairs, time = ipairs, os.time
local Body, ChildOf, assertScalar = support.Body, relics.ChildOf, support.assertScalar

local Armour = relics.component("MemoryArmour", { value = 1 }, { args = { "value" } })
local Likes = relics.relationship("MemoryLikes", { fields = { amount = 1 } })
local Ping = relics.event("MemoryPing", { sender = relics.field.entity(), n = 0 })

local SCALAR = { compile = "scalar" }

local function collect()
  collectgarbage()
  collectgarbage()
end

after_each(function()
  collectgarbage "restart"
  collectgarbage "incremental"
end)

describe("a scalar kernel makes no garbage for", function()
  local WORKS = {
    views = function(_, b) b.y = b.friend:get(Body).x + b.friend:get(Armour).value end,
    values = function(e, b)
      e:set(Armour(b.x)):patch(Armour { value = b.y })
      e:world():spawn(Armour { value = b.x }, ChildOf(e)):despawn()
    end,
    events = function(e, b) e:world():emit(Ping { sender = e, n = b.x }) end,
    ["lists that it loops over"] = function(e, b)
      for _, child in ipairs(e:children()) do
        b.y = b.y + child:get(Armour).value
      end
      for _, edge in ipairs(e:outgoing(Likes)) do
        b.y = b.y + edge.amount + #edge.target:incoming(Likes)
      end
    end,
  }

  --- The bytes that a tick of that many rows allocates, once it has run before.
  local function garbage(each, size, compile)
    local world <close>, bodies = support.world(size, { compile = compile })
    for i, body in ipairs(bodies) do
      local other = bodies[i % size + 1]
      body:set(Armour, Likes(other)):write(Body, "friend", other)
      world:spawn(Armour, ChildOf(body))
    end
    world:observe(Ping, function(ping) ping.sender:get(Armour).value = ping.n end)
    support.tick(world, each)
    world:tick(1)
    collect()
    collectgarbage "stop"
    local before = collectgarbage "count"
    world:tick(1)
    return (collectgarbage "count" - before) * 1024, world:system("subject"):stats()
  end

  for name, each in pairs(WORKS) do
    it(name, function()
      local few, many, stats = garbage(each, 100, "scalar"), garbage(each, 1100, "scalar")
      assertScalar(stats)
      assert.is_true(many - few < 1000, ("%d bytes for 1,000 rows"):format(many - few))
      assert.is_true(garbage(each, 1100, "never") - many > 20000)
    end)
  end
end)

for _, mode in ipairs { "incremental", "generational" } do
  describe("the " .. mode .. " collector", function()
    before_each(function() collectgarbage(mode) end)

    local function litter(_, b) b.notes = { b.x, b.y, ("%d and some more text"):format(b.hp + b.small) } end

    it("runs no finalizer inside a row", function()
      local world <close> = support.world(20000, SCALAR)
      local state, calls, torn = { begun = 0, ended = 0 }, 0, 0
      local mortal = {}
      function mortal.__gc()
        if state.begun == 0 or state.ended == 20000 * 5 then return end
        calls, torn = calls + 1, torn + (state.begun == state.ended and 0 or 1)
        setmetatable({}, mortal)
      end
      local system = world:system("subject", {
        query = world:query(Body),
        each = function(e, b)
          state.begun = state.begun + 1
          litter(e, b)
          state.ended = state.ended + 1
        end,
      })
      collect()
      setmetatable({}, mortal)
      for _ = 1, 5 do
        world:tick(1)
      end
      assertScalar(system:stats())
      assert.same({ true, 0, 0 }, { calls > 0, torn, system:stats().totalExits })
    end)

    -- Each makes 100,000 rows a tick, of which every one allocates.
    local last
    local function waste(n) last = { n, n, n, { n } } end
    local LOADS = {
      ["a system"] = function(world)
        world:spawnMany(100000, Armour)
        return world:system("subject", { query = world:query(Armour), each = function(_, a) waste(a.value) end })
      end,
      ["an observer"] = function(world)
        world:spawnMany(100000, Armour)
        world:system("emit", { query = world:query(Armour), each = function() world:emit(Ping { n = 1 }) end })
        return world:observe(Ping, function(ping) waste(ping.n) end)
      end,
    }
    for name, load in pairs(LOADS) do
      it("keeps its pace, and memory level, while every row of " .. name .. " allocates", function()
        local peaks, cycles = {}, {}
        for _, compile in ipairs { "never", "scalar" } do
          local world <close> = relics.newWorld { compile = compile }
          local subject, counter = load(world), {}
          function counter.__gc()
            if not counter then return end
            cycles[compile] = cycles[compile] + 1
            setmetatable({}, counter)
          end
          collect()
          peaks[compile], cycles[compile] = 0, 0
          setmetatable({}, counter)
          for _ = 1, 3 do
            world:tick(1)
            peaks[compile] = math.max(peaks[compile], collectgarbage "count" // 1)
          end
          counter = nil
          if compile == "scalar" then assertScalar(subject:stats()) end
        end
        assert.is_table(last)
        assert.is_true(peaks.scalar < 2 * peaks.never + 4096, ("%d KiB against %d"):format(peaks.scalar, peaks.never))
        -- A collector that waited for the end of each run would finish three cycles.
        assert.is_true(cycles.scalar > 9, ("%d cycles against %d"):format(cycles.scalar, cycles.never))
      end)
    end

    it("keeps memory level over many runs that each allocate a little", function()
      local world <close> = relics.newWorld(SCALAR)
      local system = world:system("subject", { run = function(_, dt) waste(dt) end })
      collect()
      local before, peak = collectgarbage "count", 0
      for _ = 1, 100000 do
        world:tick(1)
        peak = math.max(peak, collectgarbage "count")
      end
      assertScalar(system:stats())
      assert.is_true(peak < 3 * before + 2048, ("%d KiB after %d"):format(peak // 1, before // 1))
    end)

    it("stays stopped", function()
      local world <close> = support.world(20000, SCALAR)
      collectgarbage "stop"
      local weak = setmetatable({ {} }, { __mode = "v" })
      assertScalar(support.tick(world, litter))
      world:tick(1)
      assert.is_false(collectgarbage "isrunning")
      assert.is_table(weak[1])
    end)

    it("stays running, in its mode", function()
      local world <close> = support.world(20000, SCALAR)
      assertScalar(support.tick(world, litter))
      assert.same({ true, mode }, { collectgarbage "isrunning", collectgarbage "incremental" })
    end)
  end)
end

describe("a scalar kernel keeps alive", function()
  local weak
  before_each(function() weak = setmetatable({}, { __mode = "k" }) end)

  local function watch(name, value)
    weak[value] = name
    return value
  end

  local function survivors()
    collect()
    local names = {}
    for _, name in pairs(weak) do
      table.insert(names, name)
    end
    return names
  end

  for name, exits in pairs { ["have finished"] = 0, ["have exited"] = 1 } do
    it("nothing that its rows used, once they " .. name, function()
      local world <close>, bodies = support.world(10, SCALAR)
      local holder = { read = watch("field", { n = 1 }), old = watch("overwritten", {}), keys = {} }
      local upvalue, key = watch("upvalue", { n = 2 }), watch("key", {})
      local function newHelper(own)
        return function() return own.n end
      end
      local helper = watch("helper", newHelper(watch("captured", { n = 3 })))
      local object = setmetatable({}, watch("metatable", { __index = watch("class", { n = 4 }) }))
      bodies[10]:get(Body).notes = watch("any field", { n = 5 })
      assertScalar(
        support.tick(world, function(_, b)
          b.y = holder.read.n + upvalue.n + helper() + object.n + (b.notes and b.notes.n or 0)
          if b.small < 10 then return end
          holder.old, holder.keys[key] = { b.x }, true
          if exits == 1 then time() end
        end),
        exits
      )
      assert.equal(15, bodies[10]:read(Body, "y"))
      watch("made", holder.old)
      holder, upvalue, key, helper, object = nil, nil, nil, nil, nil
      bodies[10]:get(Body).notes = nil
      assert.same({}, survivors())
    end)
  end

  it("no function or argument of a call that is over", function()
    local world <close> = support.world(10, SCALAR)
    local all = world:query(Body)
    local system = world:system("subject", {
      run = function()
        local captured = watch("captured", {})
        all:each(
          watch("each", function(_, b, extra)
            captured[1], extra[1] = b.x, b.y
          end),
          watch("extra", {})
        )
        world:spawnMany(100, Armour, watch("init", function(_, i) captured[i] = i end))
        for _, b in all:iter() do
          captured[2] = b.x
        end
      end,
    })
    world:tick(1)
    assertScalar(system:stats())
    assert.same({}, survivors())
  end)

  it("no world, whichever way it was run", function()
    local function play()
      local world, bodies = support.world(10, SCALAR)
      local all, log = world:query(Body), watch("log", {})
      watch("world", world)
      local observer = world:observe(Ping, function(ping) log[ping.sender] = world:count() end)
      world:system("run", { run = function() world:emit(Ping { sender = bodies[1] }) end })
      assertScalar(support.tick(world, function(e) log[e] = world:spawn(Armour) end))
      assertScalar(observer:stats())
      world:spawnMany(100, Armour, function(e) log[e] = world:count() end)
      all:each(function(e) log[e] = all:count() end)
      for e in all:iter() do
        log[e] = world:count()
      end
    end
    play()
    collect()
    assert.same({}, survivors())
  end)
end)
