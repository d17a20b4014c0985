local expect = require "tests.support.expect"
local helper = require "tests.spec.helper"
local relics = require "relics"

local Ring =
  relics.event("TimerRing", { n = relics.field.i32(), who = relics.field.entity(), data = relics.field.any() })
local Named = relics.event("TimerNamed", { name = relics.field.string(nil, { required = true }) })
local Tag = relics.component "TimerTag"

local world, heard

before_each(function()
  world, heard = relics.newWorld(), {}
  world:observe(Ring, function(ring) heard[#heard + 1] = ring.n end)
end)

after_each(function() helper.finish(world) end)

--- Ticks, and returns the numbers of the rings that were heard.
local function tick(dt, groups)
  heard = {}
  world:tick(dt, groups)
  return heard
end

describe("the time", function()
  it("is the sum of the ticks, and a system sees its own tick in it", function()
    local seen = {}
    world:system("look", { run = function() seen[#seen + 1] = world:time() end })
    assert.equal(0, world:time())
    tick(0.25)
    world:runPhase("update", 10)
    tick(0.5)
    assert.same({ 0.25, 0.25, 0.75 }, seen)
  end)

  it("stays finite", function()
    tick(1.7e308)
    world:after(1.7e308, Ring { n = 1 })
    assert.same({ 1 }, tick(1.7e308))
    assert.is_true(world:time() < math.huge)
  end)
end)

describe("the cap on fixed steps", function()
  local function run(cap, ...)
    local capped <close> = relics.newWorld { fixedStep = 0.25, maxFixedSteps = cap }
    local steps = 0
    capped:system("step", { phase = "fixedUpdate", run = function() steps = steps + 1 end })
    for _, dt in ipairs { ... } do
      capped:tick(dt)
    end
    return { steps, capped:stats().droppedSeconds, capped:alpha() }
  end

  it("counts the whole steps that it drops", function()
    assert.same({ 8, 0.5, 0.5 }, run(nil, 2.625))
    assert.same({ 5, 3, 0 }, run(2, 1, 0.25, 3))
    assert.same({ 400, 0, 0 }, run(1000, 100))
  end)

  it("is a positive integer", function()
    for _, cap in ipairs { 0, -1, 1.5, "8", 100001 } do
      expect.raises("bad_argument", function() relics.newWorld { maxFixedSteps = cap } end, "maxFixedSteps")
    end
  end)
end)

describe("a timer", function()
  it("keeps to its tick after hours of play, though the sum of the ticks drifts", function()
    for _, start in ipairs { 4400, 36000, 1e6 } do
      for _, rate in ipairs { 50, 60, 144 } do
        tick(start - world:time() % start)
        local ticks = 0
        world:after(100, Ring { n = 1 })
        local task = world:start(function() relics.wait(100) end)
        repeat
          ticks = ticks + 1
        until tick(1 / rate)[1] or task:done()
        assert.same({ 100 * rate, { 1 }, true }, { ticks, heard, task:done() })
      end
    end
    world:after(1, Ring { n = 1 })
    assert.same({}, tick(0.999))
  end)

  it("fires once, before the systems of the first tick that reaches its time", function()
    world:system("first", { phase = "preUpdate", run = function() heard[#heard + 1] = "system" end })
    world:after(1, Ring { n = 1 })
    for _ = 1, 9 do
      assert.same({ "system" }, tick(0.1))
    end
    assert.same({ 1, "system" }, tick(0.1))
    assert.same({ "system" }, tick(5))
  end)

  it("fires whichever groups run", function()
    world:after(0, Ring)
    assert.same({ 0 }, tick(0, { only = {} }))
  end)

  it("fires as a sorted list would, through cancellations and deaths", function()
    local owners, waiting = { false, world:spawn(), world:spawn() }, {}
    for n = 1, 3000 do
      local timer = { n = n, due = world:time() + world:random(0, 40) / 4, owner = owners[world:random(3)] or nil }
      timer.id = world:after(timer.due - world:time(), Ring { n = n }, timer.owner)
      waiting[#waiting + 1] = timer
      if n % 5 == 0 then
        local cancelled = table.remove(waiting, world:random(#waiting))
        assert.equal(not cancelled.owner or cancelled.owner:alive(), world:cancel(cancelled.id))
      end
      if n % 70 == 0 then
        table.remove(owners, 2):despawn()
        owners[3] = world:spawn()
      end
      if n % 20 == 0 then
        table.sort(waiting, function(a, b) return a.due < b.due or a.due == b.due and a.n < b.n end)
        local expected = {}
        while waiting[1] and waiting[1].due <= world:time() + 0.5 do
          local first = table.remove(waiting, 1)
          expected[#expected + 1] = (not first.owner or first.owner:alive()) and first.n or nil
        end
        assert.same(expected, tick(0.5))
      end
    end
  end)

  it("can be cancelled once, and its id is not used again", function()
    local id = world:after(1, Ring { n = 1 })
    assert.same({ true, false }, { world:cancel(id), world:cancel(id) })
    local fired = world:after(1, Ring { n = 2 })
    assert.same({ 2 }, tick(1))
    assert.same({ 1, 2 }, { id, fired })
    assert.same({ false, false, false }, { world:cancel(fired), world:cancel(0), world:cancel(-1) })
  end)

  it("dies with its owner, however that is despawned", function()
    local ways = {
      function(owner) owner:despawn() end,
      function(owner) owner:parent():despawn() end,
      function(owner) owner:remove(relics.ChildOf):despawn() end,
      function(owner)
        owner:remove(relics.ChildOf)
        world:query(Tag):despawn()
      end,
      function() world:clear() end,
    }
    for _, despawn in ipairs(ways) do
      local owner = world:spawn(Tag, relics.ChildOf(world:spawn()))
      world:after(1, Ring { n = 1 }, owner)
      world:after(2, Ring { n = 2 }, owner)
      world:after(1, Ring { n = 3 })
      despawn(owner)
      world:spawn()
      assert.equal(1, world:stats().timers)
      assert.same({ 3 }, tick(2))
    end
  end)

  it("is gone once its owner's despawn is staged", function()
    world:defer(function()
      local owner = world:spawn()
      local id = world:after(0, Ring, owner)
      owner:despawn()
      assert.is_false(world:cancel(id))
      expect.raises("dead_entity", function() world:after(0, Ring, owner) end)
    end)
    assert.same({}, tick(1))
  end)

  it("can be stopped by an earlier one of the same tick", function()
    local owner, second = world:spawn(), nil
    world:observe(Ring, function()
      world:cancel(second)
      owner:despawn()
    end)
    world:after(1, Ring { n = 1 })
    second = world:after(1, Ring { n = 2 })
    world:after(1, Ring { n = 3 }, owner)
    assert.same({ 1 }, tick(1))
  end)

  it("that keeps setting itself again fires once a tick, and holds up no other", function()
    world:observe(Ring, function(ring) return ring.n == 1 and world:after(0, ring) end)
    world:after(0, Ring { n = 1 })
    world:after(1 + 1e-10, Ring { n = 2 })
    assert.same({ 1, 2 }, tick(1))
    assert.same({ 1 }, tick(0))
  end)

  it("copies its event, and gives nil for an entity that has died", function()
    local alive, dead, data, got = world:spawn(), world:spawn(), {}, {}
    world:observe(Ring, function(ring) got[#got + 1] = helper.plain(ring) end)
    local ring = Ring { n = 1, who = alive, data = data }
    world:after(1, ring)
    ring.n, ring.who, ring.data = 2, dead, nil
    world:after(1, ring)
    dead:despawn()
    tick(1)
    assert.same({ { n = 1, who = alive, data = {} }, { n = 2 } }, got)
    assert.equal(data, got[1].data)
  end)

  it("waits for the next tick if an earlier one's observer fails", function()
    world:observe(Ring, function(ring) assert(ring.n ~= 1, "oops") end)
    world:after(1, Ring { n = 1 })
    world:after(1, Ring { n = 2 })
    expect.fails(function() world:tick(1) end, "oops", "in observer")
    assert.same({ 2 }, tick(0))
  end)

  it("refuses bad input, and changes nothing", function()
    local other <close> = relics.newWorld()
    local hash = world:hash()
    for seconds, text in pairs { [-1] = "got -1", [math.huge] = "got inf", soon = "number" } do
      expect.raises("bad_argument", function() world:after(seconds, Ring) end, text)
    end
    expect.raises("bad_argument", function() world:after(0 / 0, Ring) end, "NaN")
    expect.raises("bad_argument", function() world:after(1, Tag) end, "an event")
    expect.raises("bad_argument", function() world:after(1, Ring, other:spawn()) end, "another world")
    expect.raises("bad_value", function() world:after(1, Named) end, "name")
    expect.raises("bad_argument", function() world:cancel "1" end)
    assert.equal(hash, world:hash())
    assert.equal(1, world:after(1, Ring))
  end)

  it("counts against the memory limit, fires in a full world, and gives its memory back", function()
    local small <close>, count, fired = relics.newWorld { memoryLimit = 200000 }, 0, 0
    small:observe(Ring, function() fired = fired + 1 end)
    expect.raises("no_memory", function()
      while true do
        count = small:after(1, Ring)
      end
    end)
    small:tick(1)
    small:compact()
    assert.equal(count, fired)
    assert.is_true(count > 500 and small:stats().bytes < 20000)
  end)
end)
