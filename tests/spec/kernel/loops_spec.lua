-- `for` loops over queries as kernels, and what systems and observers report about the loops inside them.
local expect = require "tests.support.expect"
local relics = require "relics"
local support = require "tests.spec.kernel.support"

-- The globals of a spec come through a metamethod, which a kernel cannot call.
local assert, error, ipairs, math, select, time, tostring = assert, error, ipairs, math, select, os.time, tostring
local Body = support.Body

local Watched = relics.component("LoopWatched", { n = 0 }, { monitored = true })
local Link = relics.relationship("LoopLink", { fields = { weight = 0 }, exclusive = true, sparse = true })
local Ping = relics.event "LoopPing"

--- Runs `run(world, bodies, entities)` as a system, in a world that compiles and in one that does not. Checks that
--- they agree on its results or its error and on the world, and returns the stats and the results of the first.
local function both(run, count, options)
  local outcomes, stats = {}, nil
  for i, compile in ipairs { "auto", "never" } do
    local world <close>, entities =
      support.world(count or 1000, { compile = compile, threads = options and options.threads })
    local results
    local system = world:system("subject", {
      run = function() results = table.pack(pcall(run, world, world:query(Body), entities)) end,
    })
    if options and options.prepare then options.prepare(world, entities) end
    world:tick(0.5)
    outcomes[i], stats = { results, world:hash() }, stats or system:stats()
  end
  assert.same(outcomes[2], outcomes[1])
  assert(outcomes[1][1][1] or options and options.raises, outcomes[1][1][2])
  return stats, table.unpack(outcomes[1][1], 2, outcomes[1][1].n)
end

local function assertVector(stats, rows, exits)
  assert.same({ "compiled", "vector", rows, exits }, { stats.mode, stats.tier, stats.rows, stats.exits }, stats.reason)
end

describe("a for loop", function()
  it("reads and accumulates the locals and upvalues around it", function()
    local step = 0.25
    local stats, sum, most, found = both(function(_, bodies)
      local sum, most, found, settings = 0, -1, false, { limit = 600 }
      for _, b in bodies:iter() do
        b.y = b.y + step
        if b.x > settings.limit then goto continue end
        sum, most = sum + b.x, math.max(most, b.small)
        if b.x == 17 then found = true end
        ::continue::
      end
      return sum, most, found
    end)
    assertVector(stats, 1000, 0)
    assert.same({ 180300, 255, true }, { sum, most, found })
  end)

  it("compiles inner loops, tables and closures that use those locals", function()
    assertVector(
      both(function(_, bodies)
        local scale, weights, flag = 3, { 1, 2, 4 }, false
        for _, b in bodies:iter() do
          local total, pair = 0, { b.x, scale }
          local function add(n) total = total + n * scale end
          for i = 1, scale do
            add(i)
          end
          for _, weight in ipairs(weights) do
            add(weight)
          end
          b.y = total + pair[1] * pair[2] + #weights - -scale
          flag = b.x > 2000 or b.awake
          b.awake = not b.awake
        end
        return flag
      end),
      1000,
      0
    )
  end)

  it("leaves break, return and goto to Lua, at their row", function()
    local stats, seen = both(function(_, bodies)
      local seen = 0
      for _, b in bodies:iter() do
        if b.x == 700 then break end
        seen, b.y = seen + 1, 1
      end
      for _, b in bodies:iter() do
        b.hp = 1
        if b.x == 300 then goto out end
      end
      ::out::
      for _, b in bodies:iter() do
        if b.x == 500 then return seen + b.x end
        b.single = 2
      end
    end)
    assertVector(stats, 1500, 3)
    assert.equal(1199, seen)
    local reasons = {}
    for _, site in ipairs(stats.sites) do
      table.insert(reasons, site.reason)
    end
    assert.same({ "leaves its loop early", "leaves its loop early", "returns from inside its loop" }, reasons)
  end)

  it("sees what an interpreted row did to the locals and the world", function()
    local stats = both(function(_, bodies, entities)
      local factor, last, sum = 1, nil, 0
      for entity, b in bodies:iter() do
        b.y, sum = b.x * factor, sum + b.hp
        if b.small == 0 then
          factor, last = tostring(b.x) + 0.5, entity
          entities[b.x // 1 + 1]:write(Body, "hp", 7)
          entities[b.x // 1 + 2]:despawn()
        end
      end
      return factor, last:id(), sum
    end)
    assertVector(stats, 997, 3)
  end)

  it("raises the interpreter's error, with the rows before it written", function()
    local stats, message = both(function(_, bodies)
      for _, b in bodies:iter() do
        b.y, b.hp = 1, 5 // (b.small - 200)
      end
    end, 1000, { raises = true })
    assertVector(stats, 200, 1)
    assert.matches("loops_spec.lua:%d+: attempt to", message)
  end)

  it("exits at a changing local that a function shares", function()
    local stats = both(function(_, bodies)
      local total = 0
      local function current() return total end
      for _, b in bodies:iter() do
        total = total + 1
        b.y = current()
      end
    end)
    assert.equal("uses 'total', a changing local that a function shares", stats.sites[1].reason)
    both(function(_, bodies)
      local total = 0
      local function bump()
        return (function() total = total + 1 end)()
      end
      for _, b in bodies:iter() do
        bump()
        b.y = total
      end
    end)
    both(function(_, bodies) -- The capture is after the loop, but comes round again.
      local total, current = 0, function() return 0 end
      for _ = 1, 2 do
        for _, b in bodies:iter() do
          total, b.y = total + 1, current()
        end
        current = function() return total end
      end
    end)
  end)

  it("is not held back by captures that are over or yet to come", function()
    assertVector(
      both(function(_, bodies)
        do
          local earlier = 0
          tostring(function() earlier = earlier + 1 end)
        end
        local total = 0
        for _, b in bodies:iter() do
          total = total + b.x
        end
        return (function() return total end)()
      end),
      1000,
      0
    )
  end)

  it("tests each row's predicates once", function()
    local stats, tested = both(function(_, bodies)
      local tested = { count = 0 }
      local odd = bodies:where(function(_, b)
        tested.count = tested.count + 1
        return b.x % 2 == 1
      end)
      for _, b in odd:iter() do
        b.y = 0
        if b.small == 1 then time() end
        if b.small == 3 then tostring(b.x) end
      end
      return tested.count
    end)
    assertVector(stats, 500, 4)
    assert.equal(1000, tested)
  end)

  it("consumes changes as the interpreter does", function()
    local function prepare(_, entities)
      for i, entity in ipairs(entities) do
        entity:set(Watched { n = i })
      end
    end
    local stats, left = both(function(world)
      local left = {}
      for stop, ending in ipairs { "break", "error" } do
        local changed = world:query(Watched, Body):changed(Watched)
        pcall(function()
          for _, watched, b in changed:iter() do
            b.y = stop
            if watched.n == 600 then
              if ending == "error" then error "stop" end
              break
            end
          end
        end)
        left[stop] = changed:count()
      end
      return left
    end, 1000, { prepare = prepare })
    assert.equal("vector", stats.tier)
    assert.same({ 0, 400 }, left)
  end)

  it("is interpreted where two loops cannot be told apart", function()
    local source = "local q = ...\nfor _, b in q:iter() do b.x = b.x + 1 end%sfor _, b in q:iter() do b.y = b.x end"
    local stats = both(function(_, bodies) load(source:format " ")(bodies) end)
    assert.same({ "interpreted", "cannot be told from another loop on its line" }, { stats.mode, stats.reason })
    assertVector(both(function(_, bodies) load(source:format "\n")(bodies) end), 2000, 0)
    -- The same bytecode, in which the first loop is on the line that the second was.
    assertVector(both(function(_, bodies) load("\n" .. source:format "\n")(bodies) end), 2000, 0)
    both(function(_, bodies) load(string.dump(load(source:format "\n"), true))(bodies) end)
  end)

  it("exits at the varargs of its function", function()
    local stats = both(function(...)
      for _, b in select(2, ...):iter() do
        b.y = b.x == 5 and select("#", ...) or 0
      end
    end)
    assertVector(stats, 1000, 1)
  end)

  it("runs inside another, and inside itself", function()
    local stats = both(function(_, bodies)
      local function visit(depth)
        local sum = 0
        for _, b in bodies:iter() do
          sum, b.y = sum + b.y, b.y + depth
          if b.x == 400 and depth < 3 then sum = sum + visit(depth + 1) end
        end
        return sum
      end
      for _, a in bodies:where(function(_, b) return b.x < 4 end):iter() do
        local near = 0
        for _, b in bodies:iter() do
          if b.x - a.x < 10 then near = near + 1 end
        end
        a.hp = near
      end
      return visit(1)
    end)
    assert.equal("vector", stats.tier)
  end)

  it("runs over indexes, sorted queries and sparse edges, and on threads", function()
    local function prepare(world, entities)
      world:createIndex("low", world:query(Body):where(function(_, b) return b.x <= 800 end), { materialized = true })
      for i = 1, #entities, 2 do
        entities[i]:set(Link(entities[1], { weight = i }))
      end
    end
    local stats = both(function(world, bodies)
      for _, b in world:index("low"):iter() do
        b.x = b.x + 500
      end
      for _, b, link in world:query(Body, Link):iter() do
        b.y = link.weight
        if b.small == 1 then time() end
        if b.small == 3 then tostring(b.x) end
      end
      for _, b in bodies:sortedBy(Body, "x"):iter() do
        b.y = b.y * 2
      end
    end, 1000, { prepare = prepare })
    assert.same({ "vector", 2300 }, { stats.tier, stats.rows })
    stats = both(function(_, bodies)
      for _, b in bodies:iter() do
        b.y = math.sin(b.x) + math.cos(b.y)
      end
    end, 20000, { threads = 2 })
    assertVector(stats, 20000, 0)
  end)

  it("goes on in a coroutine whatever happens while it is suspended", function()
    for _, terms in ipairs { { Body }, { Body, Link } } do
      local hashes = {}
      for i, compile in ipairs { "auto", "never" } do
        local world <close>, entities = support.world(2000, { compile = compile })
        for k = 1, #entities, 2 do
          entities[k]:set(Link(entities[1]))
        end
        local resume = coroutine.wrap(function()
          local count = 0
          for _, b in world:query(table.unpack(terms)):iter() do
            count, b.y = count + 1, b.hp
            if b.small == 255 then coroutine.yield() end
          end
          return count
        end)
        local count
        local system = world:system("slice", { run = function() count = resume() end })
        for tick = 1, 8 do
          world:tick(1)
          if tick == 1 then assert.equal(i == 1 and "vector" or "interpreted", system:stats().tier) end
          entities[tick * 240 + 21]:despawn()
          entities[tick * 240 + 22]:set(Link(entities[1]), Body { hp = tick })
        end
        assert.equal(count, system:stats().totalRows)
        hashes[i] = { world:hash(), count }
      end
      assert.same(hashes[2], hashes[1])
    end
  end)

  it("lets its body call the iterator", function()
    both(function(_, bodies)
      local step, state, control, closing = bodies:iter()
      for _, b in step, state, control, closing do
        b.y = 1
        if b.x == 300 then step() end
      end
    end)
  end)

  it("cannot be stepped or closed by a hook in the middle of its kernel", function()
    local world <close> = support.world(40000)
    local step, state, control, closing = world:query(Body):iter()
    local function close() local _ <close> = closing end
    local messages, sum = {}, 0
    debug.sethook(function()
      if debug.getinfo(3, "f").func ~= step then return end
      messages = { select(2, pcall(step)), select(2, pcall(close)) }
    end, "", 1000)
    for _, b in step, state, control, closing do
      sum = sum + b.x
    end
    debug.sethook()
    assert.same({ 800020000, 2 }, { sum, #messages })
    for _, message in ipairs(messages) do
      assert.matches("relics[conflict]: the loop is in the middle of a step", message, 1, true)
    end
  end)

  it("runs every line under a debugger's hook", function()
    local stats, lines = both(function(_, bodies)
      local lines, line = 0, support.line(3)
      debug.sethook(function(_, at) lines = lines + (at == line and 1 or 0) end, "l")
      for _, b in bodies:iter() do
        b.y = 1
      end
      debug.sethook()
      return lines
    end)
    assert.same({ "runs under a debugger's hook", 1000 }, { stats.reason, lines })
  end)

  it("keeps what it has learnt when its query is made anew", function()
    local world <close> = support.world(200)
    local system = world:system("subject", {
      run = function()
        for _, b in world:query(Body):iter() do
          if b.x > 10 then debug.getinfo(1, "l") end
        end
      end,
    })
    for _ = 1, 5 do
      world:tick(1)
    end
    local stats = system:stats()
    assert.same({ "interpreted", 200, 1000 }, { stats.tier, stats.rows, stats.totalRows })
    assert.same({ 1, 200 }, { #stats.sites, stats.sites[1].rows })
    assert.equal("calls getinfo", stats.sites[1].reason)
  end)
end)

describe("the compile option", function()
  local function move(_, b) b.y = b.x end
  local function run(_, _, bodies)
    bodies:each(move)
    for _, b in bodies:iter() do
      b.y = b.x
    end
  end

  local function stats(ofWorld, ofSystem)
    local world <close> = support.world(100, { compile = ofWorld })
    local system = world:system("subject", { query = world:query(Body), each = move, run = run, compile = ofSystem })
    world:tick(1)
    return system:stats()
  end

  it("covers a system's each and the loops in its run", function()
    assertVector(stats("auto"), 300, 0)
    local nevers = { stats "never", stats(nil, "never"), stats("never", "require"), stats("scalar", "never") }
    for _, never in ipairs(nevers) do
      assert.same({ "interpreted", "interpreted", 300 }, { never.mode, never.tier, never.rows })
    end
    assert.same({ "scalar", "scalar" }, { stats("scalar").tier, stats(nil, "scalar").tier })
  end)

  it("is checked", function()
    expect.raises("bad_argument", function() relics.newWorld { compile = "require" } end)
  end)
end)

describe("an observer's stats", function()
  it("sum the loops of all its calls, which the system that caused them does not count", function()
    local world <close> = support.world(1000)
    local line = support.line(3)
    local observer = world:observe(Ping, function()
      for _, b in world:query(Body):iter() do
        if b.x == 1 then time() end
      end
    end)
    local system = world:system("ping", { run = function() world:emit(Ping) end })
    world:tick(1)
    world:tick(1)
    local stats = observer:stats()
    assertVector(stats, 2002, 4) -- Each notice is a row too, and exits so that its loop is a vector kernel.
    local rows = {}
    for _, site in ipairs(stats.sites) do
      rows[site.line] = site.rows
    end
    assert.same({ 2, 2002, { [line - 1] = 2, [line] = 2 } }, { stats.runs, stats.totalRows, rows })
    assert.equal(0, system:stats().rows)
  end)
end)

describe("a small system that cannot exit", function()
  it("notices each change to its variables, its rows and its observers", function()
    local outcomes = {}
    for i, compile in ipairs { "auto", "never" } do
      local world <close>, entities = support.world(8, { compile = compile })
      local gain, total, log = 1, 0, {}
      local function shape(x) return x end
      local system = world:system("subject", {
        query = world:query(Body, Watched),
        each = function(_, b, watched, dt)
          watched.n, total = watched.n + shape(b.x) * gain * dt, total + b.x
        end,
      })
      world:query(Body):set(Watched)
      for _, change in ipairs {
        function() gain = 2.5 end,
        function() gain = "3" end,
        function() gain = 1 end,
        function()
          shape = function(x) return -x end
        end,
        function() entities[3]:remove(Watched) end,
        function() entities[4]:despawn() end,
        function()
          world:observe(Watched, { onChange = function(_, _, _, new) table.insert(log, new) end })
        end,
      } do
        change()
        for tick = 1, 3 do
          world:tick(tick)
        end
      end
      outcomes[i] = { world:hash(), total, log, system:stats().totalRows }
    end
    assert.same(outcomes[2], outcomes[1])
  end)
end)
