-- The limits on one commit and one tick: callbacks that never stop end in an error, and real work stays below them.
local expect = require "tests.support.expect"
local helper = require "tests.spec.helper"
local relics = require "relics"

local LIMIT = 1000000
local Boom = relics.event("Boom", { depth = 0 })
local Start = relics.event "Start"
local Hit = relics.event("Hit", { target = relics.field.entity(), text = "", data = relics.field.any() })
local Cell = relics.component("Cell", { v = 0 }, { monitored = true })
local Lit = relics.component "Lit"

local world, calls
before_each(function()
  world, calls = relics.newWorld(), 0
end)
after_each(function() helper.finish(world) end)

local function counted(handler)
  return function(...)
    calls = calls + 1
    if calls > 3 * LIMIT then os.exit(1) end
    handler(...)
  end
end

local function eventStorm(answers)
  return function()
    world:observe(
      Boom,
      counted(function()
        for _ = 1, answers do
          world:emit(Boom)
        end
      end)
    )
    world:emit(Boom)
  end
end

local function spawnTwo()
  world:spawn(Cell)
  world:spawn(Cell)
end

for name, storm in pairs {
  ["each event with two"] = eventStorm(2),
  ["each event with a thousand"] = eventStorm(1000),
  ["each add with two spawns"] = function()
    world:observe(Cell, { onAdd = counted(spawnTwo) })
    world:spawn(Cell)
  end,
  ["each new match with two"] = function()
    world:observe(world:query(Cell), { onAdd = counted(spawnTwo) })
    world:spawn(Cell)
  end,
  ["each change with a change to all"] = function()
    local all = world:query(Cell)
    world:spawnMany(1000, Cell)
    world:observe(Cell, { onChange = counted(function() all:set(Cell { v = calls }) end) })
    all:first():write(Cell, "v", -1)
  end,
  ["each event by doubling the world"] = function()
    world:spawn(Cell)
    world:observe(Boom, function()
      assert(world:count() < 2 * LIMIT, "the world is still growing")
      world:spawnMany(world:count(), Cell)
      world:emit(Boom)
    end)
    world:emit(Boom)
  end,
  ["each event with a new observer"] = function()
    local function answer()
      world:observe(Boom, counted(answer))
      world:emit(Boom)
    end
    answer()
  end,
  ["once, with two new observers"] = function()
    local function arm()
      local observer
      observer = world:observe(Boom, function()
        observer:remove()
        arm()
        arm()
        world:emit(Boom)
      end)
    end
    arm()
    world:emit(Boom)
  end,
  ["each new match with a new observer"] = function()
    local function answer()
      world:observe(world:query(Cell), { onAdd = counted(answer) })
      world:spawn(Cell)
    end
    answer()
  end,
  ["beside many that only listen"] = function()
    for _ = 1, 100 do
      world:observe(Boom, counted(function() end))
    end
    eventStorm(2)()
  end,
} do
  it("an observer that answers " .. name .. " is stopped, and the world works on", function()
    expect.fails(storm, "relics[limit]", "in one commit", "in observer")
    assert.is_true(calls < 1.1 * LIMIT)
    local heard = false
    world:observe(Start, function() heard = true end)
    world:emit(Start)
    assert.same({ true, true }, { heard, world:spawn():alive() })
  end)
end

for name, make in pairs {
  ["long strings"] = function() return Hit { text = ("x"):rep(2000) } end,
  ["`any` values"] = function() return Hit { data = {} } end,
  ["dead entities"] = function()
    local ghost = world:spawn()
    ghost:despawn()
    return Hit { target = ghost }
  end,
} do
  it("a storm of events with " .. name .. " is stopped sooner", function()
    world:observe(
      Hit,
      counted(function(hit)
        world:emit(hit)
        world:emit(hit)
      end)
    )
    expect.fails(function() world:emit(make()) end, "relics[limit]")
    assert.is_true(calls < LIMIT / 6)
  end)
end

it("an event that waits keeps no Lua value for a live entity, and delivers its handle even if it dies", function()
  local target = world:spawn()
  local hit = Hit { target = target }
  world:observe(Hit, function(event) calls = calls + (rawequal(event.target, target) and 1 or 0) end)
  world:defer(function()
    collectgarbage()
    local before = collectgarbage "count"
    for _ = 1, 10000 do
      world:emit(hit)
    end
    collectgarbage()
    assert.is_true(collectgarbage "count" - before < 100)
    target:despawn()
    world:emit(hit)
  end)
  world:emit(hit)
  assert.equal(10002, calls)
end)

it("a tick ends even if each system adds a phase with another", function()
  local function add()
    calls = calls + 1
    assert(calls < 2000, "the tick is still running")
    world:addPhase("phase" .. calls)
    world:system("system" .. calls, { phase = "phase" .. calls, run = add })
  end
  add()
  expect.fails(function() world:tick(1) end, "relics[limit]", "1000 phases")
  assert.is_true(world:spawn():alive())
end)

it("a storm at the memory limit ends after few failures", function()
  world:close()
  world = relics.newWorld { memoryLimit = 1 << 20 }
  local messages = {}
  world:onError(function(message) messages[#messages + 1] = message end)
  eventStorm(2)()
  assert.is_true(#messages <= LIMIT // 100)
  assert.matches("relics[no_memory]", messages[1], 1, true)
  assert.matches("relics[limit]", messages[#messages], 1, true)
end)

it("a chain of events is stopped by its number of rounds", function()
  expect.fails(eventStorm(1), "relics[limit]", "100000 rounds")
  assert.equal(100001, calls)
end)

describe("a commit delivers", function()
  it("a doubling that ends by itself", function()
    world:observe(
      Boom,
      counted(function(boom)
        for _ = 1, boom.depth < 17 and 2 or 0 do
          world:emit(Boom { depth = boom.depth + 1 })
        end
      end)
    )
    world:emit(Boom)
    assert.equal((1 << 18) - 1, calls)
  end)

  it("the answers to any number of the caller's own changes", function()
    world:observe(Boom, function() world:emit(Start) end)
    world:observe(Start, counted(function() end))
    world:defer(function()
      for _ = 1, LIMIT // 2 do
        world:emit(Boom)
      end
    end)
    assert.equal(LIMIT // 2, calls)
  end)

  it("all the answers to the caller's own changes, though a handler fails at each", function()
    world:onError(function() end)
    world:observe(Boom, function() world:emit(Start) end)
    world:observe(Start, counted(error))
    world:defer(function()
      for _ = 1, 6000 do
        world:emit(Boom)
      end
    end)
    assert.equal(6000, calls)
  end)

  it("all that one handler does, however deep it is", function()
    world:observe(Boom, function() world:emit(Start) end)
    world:observe(Start, function() world:spawnMany(LIMIT // 3, Cell) end)
    world:observe(Cell, { onAdd = function(entity) entity:set(Lit) end })
    world:emit(Boom)
    assert.equal(LIMIT // 3, world:query(Lit):count())
  end)

  it("a chain reaction through every entity of a large world", function()
    world:spawnMany(LIMIT // 2 + 1000, Cell)
    world:observe(
      Boom,
      counted(function(boom)
        for next = 2 * boom.depth, math.min(2 * boom.depth + 1, world:count()) do
          world:emit(Boom { depth = next })
        end
      end)
    )
    world:emit(Boom { depth = 1 })
    assert.equal(world:count(), calls)
  end)
end)
