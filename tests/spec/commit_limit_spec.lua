-- The limits on one commit: observers that never stop end in an error, and real work stays below them.
local expect = require "tests.support.expect"
local helper = require "tests.spec.helper"
local relics = require "relics"

local LIMIT = 1000000
local Boom = relics.event("Boom", { depth = 0 })
local Start = relics.event "Start"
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

it("a storm at the memory limit ends after few failures", function()
  world:close()
  world = relics.newWorld { memoryLimit = 1 << 20 }
  local messages = {}
  world:onError(function(message) messages[#messages + 1] = message end)
  eventStorm(2)()
  assert.is_true(#messages <= LIMIT // 100 + 1)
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
