-- Timers in kernels: the same ids, order and saved state as in the interpreter.
local expect = require "tests.support.expect"
local relics = require "relics"
local support = require "tests.spec.kernel.support"
local twins = require "tests.spec.kernel.twins"

local error, time = error, os.time
local Body, SIZE = support.Body, twins.SIZE
local Due = relics.event("KernelDue", { n = 0, who = relics.field.entity(), text = "", data = relics.field.any() })

--- Runs every timer, and lists their events.
local function drain(world)
  local heard = {}
  world:system("subject"):disable()
  world:observe(Due, function(due) heard[#heard + 1] = { due.n, due.who and due.who:id() or 0, due.text, due.data } end)
  world:tick(1e6)
  return heard
end

--- Plays `each(world, entity, body)` over bodies whose `y` is a timer's id; every other timer has been cancelled.
local function play(each)
  return twins.play(function(world, bodies)
    for i, body in ipairs(bodies) do
      body:get(Body).y = world:after(i % 5 + 1, Due { n = -i, text = "old" }, body)
      world:cancel(i % 2 * i)
    end
    world:onError(function() end)
    local system = twins.tick(world, function(e, b) each(world, e, b) end)
    return system, world:hash(), world:after(0, Due), drain(world)
  end)
end

local function rearm(world, e, b)
  b.awake = world:cancel(b.y)
  b.y = world:after(b.y % 3, Due { n = world:time(), who = e, text = b.state, data = 7 }, e)
  world:cancel(world:after(1, Due))
end

describe("timers in a scalar kernel", function()
  it("are set and cancelled with no exit", function()
    local stats, _, nextId, heard = play(rearm)
    support.assertScalar(stats)
    assert.same({ {}, 3 * SIZE + 1, SIZE + 1 }, { stats.totalSites, nextId, #heard })
  end)

  it("can belong to a staged spawn, and take a value from outside the loop", function()
    local outside = Due { n = 3 }
    local stats, _, _, heard = play(function(world, _, b)
      local made = world:spawn()
      world:after(b.y, outside, made)
      world:after(2, Due, nil)
      if b.y % 4 == 0 then made:despawn() end
    end)
    assert.same({ {}, SIZE / 2 + SIZE * 3 / 4 + SIZE + 1 }, { stats.totalSites, #heard })
  end)

  it("are undone with a row that exits or raises", function()
    for _, leave in ipairs { time, function() error "oops" end } do
      local stats = play(function(world, e, b)
        rearm(world, e, b)
        if e:id() % 16 == 0 then leave() end
      end)
      assert.same({ "scalar", leave == time and SIZE // 16 or 0 }, { stats.totalTier, stats.totalExits })
    end
  end)

  it("raise the interpreter's errors", function()
    local cases = {
      ["got -1"] = function(world) world:after(-1, Due) end,
      ["an event"] = function(world) world:after(1, Body) end,
      ["argument 1"] = function(world) world:cancel(0.5) end,
      dead_entity = function(world, e) world:after(1, Due, e:despawn() or e) end,
    }
    for text, each in pairs(cases) do
      twins.play(function(world)
        local message = expect.fails(function()
          twins.tick(world, function(e) each(world, e) end)
        end, text)
        return world:system "subject", message:match "[^\n]*"
      end)
    end
  end)
end)

it("a vector kernel reads the time of each tick", function()
  local world <close>, bodies = support.world(SIZE)
  local system = twins.tick(world, function(_, b) b.x = world:time() end)
  world:tick(1)
  assert.same({ "vector", 1.5 }, { system:stats().tier, bodies[SIZE]:get(Body).x })
end)
