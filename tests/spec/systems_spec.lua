-- Systems: what they run, in which order, how often, and what their errors do.
local expect = require "tests.support.expect"
local helper = require "tests.spec.helper"
local relics = require "relics"

local raises = expect.raises
local Position = relics.component("Position", { x = 0 })
local Velocity = relics.component("Velocity", { x = 1 })

local world, ran
before_each(function()
  world, ran = relics.newWorld { fixedStep = 0.25 }, {}
end)
after_each(function() helper.finish(world) end)

--- Registers a system that notes its name, and then calls the spec's `run`.
local function add(name, spec)
  spec = spec or {}
  local run = spec.run
  function spec.run(...)
    ran[#ran + 1] = name
    if run then run(...) end
  end
  return world:system(name, spec)
end

--- The names of the systems that a tick runs.
local function tick(dt, options)
  ran = {}
  world:tick(dt or 0, options)
  return table.concat(ran, " ")
end

local function listed()
  return table.concat(helper.map(world:systems(), function(system) return system:name() end), " ")
end

describe("a system", function()
  it("calls each for every match, then run once, with dt as a float", function()
    local entity, query, given = world:spawn(Position, Velocity), world:query(Position, Velocity), nil
    world:system("move", {
      query = query,
      each = function(_, position, velocity, dt) position.x = position.x + velocity.x * dt end,
      run = function(...) given = { entity:get(Position).x, ... } end,
    })
    world:tick(2)
    assert.same({ 2, world, 2, query }, given)
    assert.equal("float", math.type(given[3]))
  end)

  it("is looked up by name, and replaced in its place", function()
    local old = add "a"
    add "b"
    assert.equal(old, world:system "a")
    assert.is_nil(world:system "c")
    local new = world:system("a", { run = function() ran[#ran + 1] = "new" end })
    assert.same({ "new b", "a b", new }, { tick(), listed(), world:system "a" })
    old:remove()
    assert.equal("a b", listed())
  end)

  it("can be disabled, enabled and removed", function()
    local a, b = add("a", { enabled = false }), add "b"
    assert.same({ "b", false, true }, { tick(), a:enabled(), b:enabled() })
    a:enable()
    b:disable()
    assert.equal("a", tick())
    a:remove()
    a:remove()
    assert.same({ "", "b" }, { tick(), listed() })
  end)

  it("can remove, replace and add systems while it runs", function()
    add("a", { run = function() world:system("a"):remove() end })
    add("b", { run = function() add "b" end })
    add("c", {
      run = function()
        if world:system "d" then world:system("d"):remove() end
        add("late", { phase = "render" })
      end,
    })
    add "d"
    add "e"
    assert.equal("a b c e late", tick())
    assert.equal("b c e late", tick())
  end)

  it("tells of its last run", function()
    world:spawnMany(5, Position)
    local function each(_, position, dt) position.x = position.x + dt end
    local system = world:system("move", { query = world:query(Position), each = each, compile = "never" })
    world:tick(1)
    local stats = system:stats()
    assert.same({ "interpreted", 5 }, { stats.mode, stats.rows })
    assert.is_true(stats.seconds > 0 and stats.seconds < 10)
  end)

  it("refuses a bad spec, and replaces nothing then", function()
    add "a"
    local query, foreign = world:query(Position), relics.newWorld():query()
    for _, spec in ipairs {
      {},
      { each = print },
      { query = query },
      { query = foreign, each = print },
      { run = true },
      { run = print, every = 0 },
      { run = print, every = 1.5 },
      { run = print, interval = -1 },
      { run = print, every = 2, interval = 1 },
      { run = print, after = { 1 } },
      { run = print, when = true },
      { run = print, compile = "always" },
    } do
      raises("bad_argument", function() world:system("a", spec) end)
    end
    raises("bad_argument", function() world:system("a", { run = print, befor = {} }) end, "'before'")
    raises("unknown_name", function() world:system("a", { run = print, phase = "updat" }) end, "'update'")
    assert.equal("a", tick())
  end)
end)

describe("phases", function()
  it("run in order, with those that were added", function()
    world:addPhase("physics", { after = "update" })
    world:addPhase("input", { before = "preUpdate" })
    for _, phase in ipairs { "render", "physics", "postUpdate", "fixedUpdate", "input", "preUpdate" } do
      add(phase, { phase = phase })
    end
    add "default"
    local order = "input preUpdate fixedUpdate default physics postUpdate render"
    assert.same({ order, order }, { tick(0.25), listed() })
    raises("unknown_name", function() world:addPhase("late", { after = "rendr" }) end, "'render'")
  end)

  it("run alone with runPhase, which leaves the epoch", function()
    local seen
    add "a"
    add("b", { phase = "render", run = function(_, dt) seen = dt end })
    world:runPhase("render", 3)
    assert.same({ { "b" }, 3, 0 }, { ran, seen, world:epoch() })
    raises("unknown_name", function() world:runPhase("rendr", 1) end, "'render'")
  end)

  it("include a fixed step, which keeps the fraction and drops a backlog", function()
    add("f", { phase = "fixedUpdate", run = function(_, dt) assert.equal(0.25, dt) end })
    assert.same({ "", 0.5 }, { tick(0.125), world:alpha() })
    assert.same({ "f f", 0.5 }, { tick(0.5), world:alpha() })
    assert.equal("f f f f f f f f", tick(100))
    assert.equal("", tick(0))
    assert.is_true(world:alpha() < 1)
  end)

  it("take a fixed step of a sixtieth by default, whatever the rounding", function()
    local steady <close> = relics.newWorld()
    local steps = 0
    steady:system("count", { phase = "fixedUpdate", run = function() steps = steps + 1 end })
    for i = 1, 1000 do
      steady:tick(0.05)
      assert(steps == 3 * i)
    end
    assert.equal(3000, steps)
  end)
end)

describe("the order of systems", function()
  it("follows the rules, and then registration", function()
    add("d", { after = { "c" } })
    add "a"
    add "c"
    add "e"
    add("b", { before = { "c" } })
    assert.equal("a e b c d", tick())
  end)

  it("waits for a name that is not yet registered", function()
    add("second", { after = { "first" } })
    assert.equal("second", tick())
    add "first"
    assert.equal("first second", tick())
  end)

  it("puts any number before or after all others", function()
    add("y", { after = "*" })
    add "m"
    add("a", { before = "*" })
    add("z", { after = { "*" } })
    add("b", { before = "*" })
    assert.equal("a b m y z", tick())
  end)

  it("lets a rule about a name outrank one about all others", function()
    add("y", { after = { "z" } })
    add("z", { after = "*" })
    add "m"
    assert.equal("m z y", tick())
  end)

  it("follows the phases, whatever a rule says of a system in another", function()
    add("draw", { phase = "render" })
    add("move", { after = { "draw" } })
    assert.equal("move draw", tick())
  end)

  it("refuses a loop, naming only its members, and changes nothing", function()
    add("egg", { after = { "hen" } })
    add("bystander", { after = { "egg" } })
    add("chick", { after = { "egg" } })
    local message = expect.fails(
      function() add("hen", { after = { "chick" } }) end,
      "relics[cycle]",
      "egg",
      "chick",
      "hen"
    )
    assert.is_nil(message:find "bystander")
    raises("cycle", function() world:system("egg", { run = print, after = { "chick" } }) end)
    assert.equal("egg bystander chick", tick())
  end)

  it("refuses a system that waits for itself", function()
    expect.fails(function() add("hen", { after = { "hen" } }) end, "relics[cycle]", "'hen' after 'hen'")
  end)

  --- The order that the manual describes, worked out the slow way; nil if there is a loop.
  local function expectedOrder(specs)
    local function precedes(a, b) return a.names.before[b.name] or b.names.after[a.name] end
    local function isEarly(spec, seen)
      seen[spec] = true
      for _, other in ipairs(specs) do
        if precedes(spec, other) and not seen[other] and isEarly(other, seen) then return true end
      end
      return spec.names.before["*"]
    end
    local function rank(spec) return isEarly(spec, {}) and 1 or spec.names.after["*"] and 3 or 2 end
    local waiting, order = { table.unpack(specs) }, {}
    while waiting[1] do
      local best
      for i, spec in ipairs(waiting) do
        local ready = true
        for _, other in ipairs(waiting) do
          ready = ready and not precedes(other, spec)
        end
        if ready and (not best or rank(spec) < rank(waiting[best])) then best = i end
      end
      if not best then return nil end
      order[#order + 1] = table.remove(waiting, best).name
    end
    return table.concat(order, " ")
  end

  local function randomSpec(name, size)
    local spec = { name = name, after = {}, before = {}, names = { after = {}, before = {} } }
    for i = 1, world:random(0, 3) do
      local side = world:random(2) == 1 and "after" or "before"
      local other = i == 1 and world:random(3) == 1 and "*" or "s" .. world:random(size)
      table.insert(spec[side], other)
      spec.names[side][other] = true
    end
    return spec
  end

  it("holds for random rules", function()
    local SIZE, loops = 14, 0
    for _ = 1, 60 do
      local specs = {}
      for i = 1, SIZE do
        local spec = randomSpec("s" .. i, SIZE)
        local function register() add(spec.name, { after = spec.after, before = spec.before }) end
        table.insert(specs, spec)
        if expectedOrder(specs) then
          register()
        else
          expect.fails(register, "relics[cycle]")
          specs[#specs], loops = nil, loops + 1
        end
        assert.equal(expectedOrder(specs), listed())
      end
      while specs[1] do
        world:system(table.remove(specs, world:random(#specs)).name):remove()
        assert.equal(expectedOrder(specs), listed())
      end
    end
    assert.is_true(loops > 20)
  end)

  it("holds when systems are replaced and removed between two looks at it", function()
    local SIZE, specs, loops = 10, {}, 0
    for step = 1, 1500 do
      local spec = randomSpec("s" .. world:random(SIZE), SIZE)
      local tried, at = { table.unpack(specs) }, #specs + 1
      for i, other in ipairs(specs) do
        at = other.name == spec.name and i or at
      end
      local function register() add(spec.name, { after = spec.after, before = spec.before }) end
      tried[at] = spec
      if specs[at] and world:random(4) == 1 then
        world:system(table.remove(specs, at).name):remove()
      elseif expectedOrder(tried) then
        register()
        specs = tried
      else
        expect.fails(register, "relics[cycle]")
        loops = loops + 1
      end
      if step % 7 == 0 then assert.equal(expectedOrder(specs), listed()) end
    end
    assert.is_true(loops > 100)
  end)

  it("passes over a system that an earlier one removes, and runs an added one from the next pass", function()
    local log = {}
    local function logged(name, run)
      return world:system(name, {
        run = function()
          log[#log + 1] = name
          return run and run()
        end,
      })
    end
    logged("a", function()
      world:system("a"):remove()
      world:system("b"):remove()
      logged "d"
    end)
    logged "b"
    logged "c"
    world:tick(0)
    world:tick(0)
    assert.same({ "a", "c", "c", "d" }, log)
  end)
end)

describe("a system's turn", function()
  local times
  local function timed(spec)
    times = {}
    function spec.run(_, dt) times[world:epoch()] = dt end
    return world:system("timed", spec)
  end
  local function ticks(count, dt)
    for _ = 1, count do
      world:tick(dt)
    end
  end

  it("comes every n-th tick, with the time since its last", function()
    timed { every = 3 }
    ticks(7, 0.5)
    assert.same({ [3] = 1.5, [6] = 1.5 }, times)
  end)

  it("comes at an interval without drifting, with the time since its last", function()
    timed { interval = 1 }
    ticks(8, 0.375)
    assert.same({ [3] = 1.125, [6] = 1.125, [8] = 0.75 }, times)
  end)

  it("comes while its condition holds", function()
    timed { when = function(asked) return asked:epoch() % 2 == 0 end }
    ticks(4, 1)
    assert.same({ [2] = 1, [4] = 1 }, times)
  end)

  it("waits, with its clock stopped, while it is skipped", function()
    local open = true
    local system = timed { every = 2, group = "ai", when = function() return open end }
    ticks(1, 1)
    system:disable()
    ticks(1, 10)
    system:enable()
    world:pause "ai"
    ticks(1, 10)
    world:resume "ai"
    world:tick(10, { except = { "ai" } })
    open = false
    ticks(1, 10)
    open = true
    ticks(1, 1)
    assert.same({ [6] = 2 }, times)
  end)

  it("depends on its group", function()
    add "a"
    add("b", { group = "ai" })
    assert.equal("b", tick(0, { only = { "ai" } }))
    assert.equal("b", tick(0, { except = { "default" } }))
    assert.equal("", tick(0, { only = {} }))
    world:pause "ai"
    assert.same({ "a", true, false }, { tick(), world:paused "ai", world:paused "default" })
    assert.equal("", tick(0, { only = { "ai" } }))
    world:resume "ai"
    assert.equal("a b", tick())
  end)
end)

describe("a tick", function()
  it("adds one to the epoch, unless it is refused", function()
    world:tick(0)
    for _, dt in ipairs { -1, 0 / 0, math.huge, "1" } do
      raises("bad_argument", function() world:tick(dt) end)
    end
    raises("bad_argument", function() world:tick(1, { onyl = {} }) end, "'only'")
    assert.equal(1, world:epoch())
  end)

  it("ends with its afterTick functions, once each, where a tick is allowed", function()
    add("a", {
      run = function()
        if world:epoch() > 1 then return end
        world:afterTick(function() ran[#ran + 1] = "after" end)
        world:afterTick(function() world:tick(0) end)
      end,
    })
    add "b"
    assert.equal("a b after a b", tick())
    assert.equal("a b", tick())
  end)

  it("can close the world from afterTick", function()
    local brief = relics.newWorld()
    brief:afterTick(function() brief:close() end)
    brief:tick(0)
    raises("closed", function() brief:count() end)
  end)

  it("that fails leaves its afterTick functions to the next", function()
    world:afterTick(function() ran[#ran + 1] = "after" end)
    local faulty = add("faulty", { run = function() error "boom" end })
    expect.fails(tick, "boom")
    assert.same({ "faulty" }, ran)
    faulty:remove()
    assert.equal("after", tick())
  end)

  it("runs to its end after quit", function()
    add("a", { run = function() world:quit(3) end })
    add "b"
    assert.is_nil(world:quitting())
    assert.same({ "a b", 3 }, { tick(), world:quitting() })
  end)
end)

describe("an error in a system", function()
  it("names it, with the file and line of each call", function()
    local source = [[
      local function third() error "deep" end
      local function second() third() end
      local function first() second() end
      return function() first() end]]
    world:system("digger", { run = load(source, "@game.lua")() })
    expect.fails(tick, "digger", "game.lua:1: deep", "game.lua:2:", "game.lua:3:", "game.lua:4:")
  end)

  it("ends the tick, and the next is normal", function()
    world:spawn(Position)
    world:system("faulty", {
      query = world:query(Position),
      each = function(entity)
        entity:remove(Position)
        entity:read(Position, "x")
      end,
    })
    add "b"
    expect.fails(tick, "faulty", "relics[missing_component]")
    assert.same({ {}, 1 }, { ran, world:epoch() })
    assert.equal("b", tick())
  end)

  it("goes to onError, which disables it until it is enabled or replaced", function()
    local reports = {}
    world:onError(function(message, name) reports[#reports + 1] = name .. ":" .. message:match "boom" end)
    local faulty = add("faulty", { run = function() error "boom" end })
    add "b"
    assert.same({ "faulty b", "b", false }, { tick(), tick(), faulty:enabled() })
    faulty:enable()
    assert.equal("faulty b", tick())
    add "faulty"
    assert.same({ "faulty b", { "faulty:boom", "faulty:boom" } }, { tick(), reports })
  end)

  it("is raised if onError fails too, or is cleared", function()
    add("faulty", { when = function() error "boom" end })
    world:onError(function() error "worse" end)
    expect.fails(tick, "worse")
    world:onError(nil)
    world:system("faulty"):enable()
    expect.fails(tick, "faulty", "boom")
  end)
end)

describe("world:unmatchedNames", function()
  local function unmatched()
    local entries = {}
    for i, entry in ipairs(world:unmatchedNames()) do
      assert.matches("'" .. entry.name .. "'", entry.message, 1, true)
      entries[i] = ("%s %s %s"):format(entry.system or "-", entry.kind, entry.name)
    end
    return entries
  end

  it("lists rules, pauses and a tick's groups for as long as they match nothing", function()
    world:system("move", { run = type, before = { "mvoe", "*" }, group = "play" })
    world:system("steer", { run = type, after = { "move", "input" } })
    world:pause "paly"
    world:pause "play"
    for _ = 1, 2 do
      world:tick(1, { only = { "default", "menu" }, except = "sonud" })
    end
    assert.same(
      { "steer after input", "move before mvoe", "- pause paly", "- only menu", "- except sonud" },
      unmatched()
    )
    world:system("input", { run = type, group = "menu" })
    world:system("mvoe", { run = type, group = "sonud" })
    world:resume "paly"
    assert.same({}, unmatched())
    world:system("input"):remove()
    assert.same({ "steer after input", "- only menu" }, unmatched())
  end)

  it("says when the named system is in another phase", function()
    world:system("draw", { run = type, phase = "render" })
    world:system("move", { run = type, after = "draw" })
    assert.matches("in another phase, 'render'", world:unmatchedNames()[1].message)
  end)

  it("remembers only the first groups of ticks", function()
    for i = 1, 100 do
      world:tick(1, { except = "level " .. i })
    end
    assert.equal(16, #unmatched())
  end)
end)
