local expect = require "tests.support.expect"
local helper = require "tests.spec.helper"
local relics = require "relics"

local wait, waitFor = relics.wait, relics.waitFor
local Ping = relics.event("TaskPing", { n = relics.field.i32(), who = relics.field.entity() })
local Pong = relics.event("TaskPong", { n = relics.field.i32() })
local Count = relics.component("TaskCount", { n = 0 })

local world, log

before_each(function()
  world, log = relics.newWorld(), {}
end)

after_each(function() helper.finish(world) end)

local function say(what) log[#log + 1] = what end

--- What has been said since the last call.
local function said()
  local text = table.concat(log, " ")
  log = {}
  return text
end

local function tick(dt)
  world:tick(dt)
  return said()
end

--- Starts a task that says `word` after each call of `pause(...)`, and "closed" when it ends.
local function repeater(word, owner, pause, ...)
  local arguments = { ... }
  return world:start(function()
    local _ <close> = setmetatable({}, { __close = function() say "closed" end })
    while true do
      pause(table.unpack(arguments))
      say(word)
    end
  end, owner)
end

describe("a task", function()
  it("runs at once, and then at the start of the ticks that it waits for", function()
    world:system("first", { phase = "preUpdate", run = function() say "system" end })
    local task = world:start(function()
      say "a"
      wait(1)
      say "b"
      wait()
      say "c"
      coroutine.yield "ignored"
    end)
    assert.same({ "a", "system", "b system", "c system" }, { said(), tick(0.5), tick(0.5), tick(0) })
    assert.is_false(task:done())
    tick(0)
    assert.same({ true, 0, "task (done)" }, { task:done(), world:stats().tasks, tostring(task) })
  end)

  it("loses no time in a loop of waits, whether they are longer or shorter than a tick", function()
    for _, case in ipairs { { 0.25, 40 }, { 0.01, 1000 }, { 0.1, 100 } } do
      local task = repeater("x", nil, wait, case[1])
      for _ = 1, 100 do
        world:tick(0.1)
      end
      assert.equal(case[2], #log)
      task:cancel()
      said()
    end
  end)

  it("counts from the present after waiting for a tick or an event", function()
    for _, pause in ipairs { wait, function() waitFor(Ping) end } do
      world:start(function()
        pause()
        wait(1)
        say "x"
      end)
      tick(5)
      world:emit(Ping)
      assert.same({ "", "x" }, { tick(0.5), tick(0.5) })
    end
  end)

  it("shares one order with timers", function()
    world:observe(Ping, function(ping) say(ping.n) end)
    world:after(2, Ping { n = 1 })
    repeater("task", nil, wait, 1)
    world:after(1, Ping { n = 2 })
    assert.equal("task 2 1 task", tick(2))
  end)

  it("cannot freeze a tick with short waits, or by starting others", function()
    local function chain()
      wait(1e-300)
      say "chain"
      world:start(chain)
    end
    world:start(chain)
    repeater("zero", nil, wait, 0)
    assert.same({ "zero chain", "zero chain" }, { tick(0), tick(0) })
    repeater("tiny", nil, wait, 1e-300)
    assert.equal(1000, select(2, tick(1):gsub("tiny", "")))
  end)

  it("has its changes committed when it waits", function()
    local query = world:query(Count)
    world:start(function()
      world:spawn(Count)
      say(query:count())
      wait()
      say(query:count())
    end)
    assert.same({ 1, "0 1" }, { query:count(), tick(0) })
  end)

  it("can wait inside a loop, which then holds up nothing", function()
    local query = world:query(Count)
    world:spawnMany(3, Count)
    world:start(function()
      for _, count in query:iter() do
        count.n = count.n + 1
        wait()
      end
      say(query:count())
    end)
    world:spawn(Count)
    assert.same({ "", "", "4" }, { tick(1), tick(1), tick(1) })
    assert.same({ 1, 1, 1, 0 }, helper.map(query:entities(), function(e) return e:get(Count).n end))
  end)

  it("can wait inside a loop that is compiled", function()
    local query, pauses = world:query(Count), 0
    world:spawnMany(2000, Count)
    local task = world:start(function()
      for entity, count in query:iter() do
        count.n = count.n + 1
        if entity:id() % 500 == 0 then wait() end
      end
    end)
    while not task:done() do
      pauses = pauses + 1
      tick(1)
    end
    assert.same({ 4, 2000 }, { pauses, query:column(Count, "n"):sum() })
  end)

  it("is kept alive by its world, and lets go of its variables when it ends", function()
    local weak = setmetatable({}, { __mode = "v" })
    repeater("x", nil, wait)
    local task = world:start(function()
      local held = {}
      weak.held = held
      wait(10)
    end)
    task:cancel()
    helper.collectGarbage()
    assert.same({ "x" }, { tick(1), weak.held })
  end)
end)

describe("waitFor", function()
  it("resumes with the first event that passes, after its observers and in the order of waiting", function()
    for _, name in ipairs { "a", "b" } do
      world:start(function()
        say(name .. waitFor(Ping, function(ping) return ping.n > 1 end).n)
      end)
    end
    world:observe(Ping, function(ping) say(ping.n) end)
    for n = 1, 3 do
      world:emit(Ping { n = n })
    end
    assert.equal("1 2 a2 b2 3", said())
  end)

  it("misses none of the events of one commit, of any type", function()
    world:start(function()
      while true do
        say(waitFor(Ping).n)
        say(waitFor(Ping).n)
        say(waitFor(Pong).n)
      end
    end)
    world:defer(function()
      for n, Event in ipairs { Pong, Ping, Ping, Ping, Pong, Ping } do
        world:emit(Event { n = n })
      end
    end)
    assert.equal("2 3 5 6", said())
  end)

  it("hears each event that a compiled observer takes", function()
    local total = 0
    local observer = world:observe(Ping, function(ping) total = total + ping.n end)
    repeater("x", nil, waitFor, Ping)
    world:defer(function()
      for _ = 1, 500 do
        world:emit(Ping { n = 1 })
      end
    end)
    assert.same({ 500, 500, "compiled" }, { total, #log, observer:stats().mode })
  end)

  it("does not hear what was emitted before it, but hears the answer to that", function()
    world:observe(Ping, function(ping) return ping.n == 1 and world:emit(Ping { n = 2 }) end)
    world:start(function()
      world:emit(Ping { n = 1 })
      say(waitFor(Ping).n)
    end)
    assert.equal("2", said())
  end)

  it("keeps the order of waiting between tasks that begin to wait in and outside a commit", function()
    repeater("first", nil, waitFor, Ping)
    world:start(function()
      waitFor(Pong)
      say("second" .. waitFor(Ping).n)
    end)
    world:defer(function()
      world:emit(Pong)
      world:emit(Ping { n = 1 })
      repeater("late", nil, waitFor, Ping)
      world:emit(Ping { n = 2 })
    end)
    assert.equal("first second1 first late", said())
  end)

  it("takes none of a commit's work for tasks that began to wait after its events, or have lost their owner", function()
    local function listen() say(waitFor(Ping).n) end
    local owner = world:spawn()
    for _ = 1, 1500 do
      world:start(listen, owner)
    end
    world:observe(Pong, function()
      owner:despawn()
      for _ = 1, 1500 do
        world:emit(Ping { n = 1 })
      end
      for _ = 1, 1500 do
        world:start(listen)
      end
    end)
    world:emit(Pong)
    assert.equal("", said())
    world:emit(Ping { n = 2 })
    assert.equal(("2"):rep(1500, " "), said())
  end)

  it("gives the handle of an entity that has died", function()
    local dead = world:spawn()
    dead:despawn()
    world:start(function() say(tostring(waitFor(Ping).who == dead)) end)
    world:emit(Ping { who = dead })
    assert.equal("true", said())
  end)

  it("is stopped when tasks answer each other for ever", function()
    repeater("x", nil, function() world:emit(Ping { n = waitFor(Ping).n }) end)
    expect.fails(function() world:emit(Ping) end, "relics[limit]")
  end)
end)

describe("ending a task", function()
  for name, pause in pairs { wait = { wait, 1 }, waitFor = { waitFor, Ping } } do
    local function stir()
      world:emit(Ping)
      return tick(1)
    end

    it("by cancelling closes it at once, in " .. name, function()
      local task = repeater("x", nil, table.unpack(pause))
      task:cancel()
      task:cancel()
      assert.same({ "closed", true, "" }, { said(), task:done(), stir() })
    end)

    it("by its owner's despawn closes it in the next tick, in " .. name, function()
      local owner = world:spawn()
      local task = repeater("x", owner, table.unpack(pause))
      world:defer(function()
        world:emit(Ping)
        owner:despawn()
        assert.is_true(task:done())
      end)
      assert.same({ "", "closed", 0 }, { said(), stir(), world:stats().tasks })
    end)

    it("by a load runs none of its code, in " .. name, function()
      local owner = world:spawn()
      local saved = world:snapshot()
      local tasks = { repeater("x", owner, table.unpack(pause)), repeater("x", nil, table.unpack(pause)) }
      world:restore(saved)
      assert.same({ true, true, "" }, { tasks[1]:done(), tasks[2]:done(), stir() })
    end)

    it("works from the task before it, in " .. name, function()
      local victim
      world:start(function()
        pause[1](pause[2])
        victim:cancel()
      end)
      victim = repeater("victim", nil, table.unpack(pause))
      repeater("last", nil, table.unpack(pause))
      assert.equal("closed last", stir())
    end)
  end

  it("from inside takes effect at its next wait", function()
    local owner, task = world:spawn(), nil
    task = repeater("x", nil, function()
      wait()
      task:cancel()
    end)
    assert.equal("x closed", tick(1))
    repeater("y", owner, function()
      wait()
      owner:despawn()
      world:commit()
    end)
    assert.equal("y closed", tick(1))
  end)

  it("by closing the world leaves it safe to use", function()
    local other = relics.newWorld()
    local task = other:start(function() waitFor(Ping) end)
    other:close()
    task:cancel()
    assert.is_true(task:done())
  end)
end)

describe("an error in a task", function()
  local function fail() error "oops" end

  it("is raised by the call that ran it, with its traceback, and ends it", function()
    expect.fails(function() world:start(fail) end, "oops (in task 'tests/spec/tasks_spec.lua:", "stack traceback")
    local task = repeater("x", nil, function()
      wait()
      fail()
    end)
    repeater("later", nil, wait)
    expect.fails(function() world:tick(1) end, "oops (in task", "'fail'")
    assert.same({ true, "closed", "later" }, { task:done(), said(), tick(1) })
    repeater("x", nil, waitFor, Ping, fail)
    expect.fails(function() world:emit(Ping) end, "oops (in task")
    assert.equal("closed", said())
  end)

  it("goes to the error handler, and the tick goes on", function()
    world:onError(function(message, name) say(message:match "oops" .. " in " .. name:match "[%w_]+%.lua") end)
    assert.is_true(world:start(fail):done())
    world
      :start(function()
        local _ <close> = setmetatable({}, { __close = fail })
        wait()
      end)
      :cancel()
    world:start(function() fail(wait()) end)
    repeater("later", nil, wait)
    assert.equal(("oops in tasks_spec.lua "):rep(3) .. "later", tick(1))
  end)

  it("ends a recursion of tasks", function()
    local function recurse() world:start(recurse) end
    expect.fails(recurse, "nested too deeply")
    assert.equal(0, world:stats().tasks)
  end)
end)

describe("misusing tasks", function()
  it("raises for a wait that is outside one, or cannot suspend it", function()
    expect.raises("conflict", function() wait(1) end, "outside a task")
    expect.raises("conflict", function() waitFor(Ping) end, "outside a task")
    world:spawn(Count)
    world:start(function()
      coroutine.wrap(expect.raises)("conflict", function() wait() end, "outside a task")
      world:query(Count):each(function()
        expect.raises("conflict", function() wait() end, "inside a callback")
      end)
      wait(1)
      say "x"
    end)
    assert.same({ "", "x" }, { tick(0.5), tick(0.5) })
  end)

  it("raises for bad arguments", function()
    world:start(function()
      for _, seconds in ipairs { -1, 0 / 0, math.huge, "1" } do
        expect.raises("bad_argument", function() wait(seconds) end)
      end
      expect.raises("bad_argument", function() waitFor(Count) end, "a type of event")
      expect.raises("bad_argument", function() waitFor(Ping, true) end)
      say "ran"
    end)
    local dead = world:spawn()
    dead:despawn()
    expect.raises("dead_entity", function() world:start(say, dead) end)
    expect.raises("bad_argument", function() world:start {} end)
    assert.same({ "ran", 0 }, { said(), world:stats().tasks })
  end)

  it("survives a script that resumes or closes the coroutine itself", function()
    local thread
    local task = world:start(function()
      thread = coroutine.running()
      wait(1)
      say(waitFor(Ping).n)
      wait(1)
    end)
    coroutine.resume(thread)
    tick(1)
    coroutine.resume(thread, Ping { n = 1 })
    world:emit(Ping { n = 2 })
    coroutine.close(thread)
    assert.same({ "2", true }, { tick(1), task:done() })
  end)
end)
