-- Kernels beside C, LuaJIT, plain Lua tables, and the interpreter that they replace.
local crowd = require "tests.bench.crowd"
local measure = require "tests.bench.measure"
local relics = require "relics"

local SIZE, DT, Position, Velocity = crowd.SIZE, crowd.DT, crowd.Position, crowd.Velocity
local max, min, sqrt = math.max, math.min, math.sqrt
local rows = {}

local function ticker(world, query, each, compile)
  local system = world:system("work", { query = query, each = each, compile = compile })
  return function() world:tick(DT) end, system
end

-- Other implementations.

local tuning = { target = { x = 500, y = 500 }, thrust = 40, topSpeed = 90 }
local function within(limit, value) return max(-limit, min(limit, value)) end

local WORKS = {}

function WORKS.move(_, p, v, dt)
  p.x, p.y = p.x + v.x * dt, p.y + v.y * dt
end

function WORKS.bounce(entity, p, v, dt)
  WORKS.move(entity, p, v, dt)
  if p.x < 0 or p.x > 1000 then v.x = -v.x end
  if p.y < 0 or p.y > 1000 then v.y = -v.y end
  local speed = sqrt(v.x * v.x + v.y * v.y)
  if speed > 120 then
    v.x, v.y = v.x * (120 / speed), v.y * (120 / speed)
  end
end

function WORKS.steer(_, p, v, dt)
  local dx, dy = tuning.target.x - p.x, tuning.target.y - p.y
  local gain = tuning.thrust * dt / (sqrt(dx * dx + dy * dy) + 1)
  v.x, v.y = within(tuning.topSpeed, v.x + dx * gain), within(tuning.topSpeed, v.y + dy * gain)
end

--- Times a work here and in another program, after checking that the two compute the same.
local function duel(work, size, other)
  local world <close>, entities = crowd.world(size)
  local tick, checksum = ticker(world, world:query(Position, Velocity), WORKS[work]), 0
  for _ = 1, 30 do
    tick()
  end
  for _, entity in ipairs(entities) do
    checksum = checksum + (entity:read(Position, "x") + entity:read(Velocity, "y"))
  end
  local ours, theirs = math.huge, math.huge
  for _ = 1, 3 do
    local seconds, sum = other(work, size)
    assert(sum == checksum, "the two sides disagree")
    ours, theirs = min(ours, measure.seconds(tick)), min(theirs, seconds)
  end
  return ours, theirs, ("%s against %.2f"):format(measure.each(ours, size), theirs / size * 1e9)
end

for _, case in ipairs { { "move", SIZE, 1.3 }, { "move", 1000000, 1.3, "-million" }, { "bounce", SIZE, 3.5 } } do
  local work, size, atMost, suffix = table.unpack(case)
  local function run()
    local ours, theirs, note = duel(work, size, function(...) return measure.program("kernels", ...) end)
    return ours / theirs, note
  end
  table.insert(rows, { name = "c-" .. work .. (suffix or ""), unit = "times a C loop", atMost = atMost, run = run })
end

for _, work in ipairs { "move", "bounce", "steer" } do
  local function luajit(...) return measure.command("luajit", "tests/bench/kernels_luajit.lua", ...) end
  local function run()
    local ours, theirs, note = duel(work, SIZE, luajit)
    return theirs / ours, note
  end
  table.insert(rows, { name = "luajit-" .. work, unit = "times faster than LuaJIT", atLeast = 1, run = run })
end

-- Gameplay, beside the same function called on plain Lua tables.

-- So few that they stay in the cache, wherever the allocator has put them.
local PLAIN = 500

local Health = relics.component("Health", { now = 0, most = 100, regeneration = 2, poison = 0 })
local Shield = relics.component("Shield", { charge = 0, rate = 5 })
local Walker = relics.component("Walker", { leg = relics.field.i32(1), speed = 60 })
local Brain = relics.component("Brain", { state = "idle", timer = 0 })
local Mount = relics.component("Mount", { x = 0, y = 0 })

local function plainCopy(type, view)
  local copy = {}
  for _, about in ipairs(type:fields()) do
    copy[about.name] = view[about.name]
  end
  return copy
end

--- Adds a row for `case.each` over two terms. `case.dress(entity, i, world)` gives an entity its components, and
--- `case.owner(entity)`, if given, finds the entity that has the second.
local function gameplay(case)
  local function run()
    local world <close>, entities = crowd.world()
    local first, second, each = case.types[1], case.types[2], case.each
    local firsts, seconds, shared = {}, {}, {}
    for i, entity in ipairs(entities) do
      case.dress(entity, i, world)
      local owner = case.owner and case.owner(entity) or entity
      if i <= PLAIN then
        shared[owner] = shared[owner] or owner:has(second) and plainCopy(second, owner:get(second))
        firsts[i], seconds[i] = plainCopy(first, entity:get(first)), shared[owner]
      end
    end
    local tick, system = ticker(world, world:query(first, case.term or second), each)
    local function plain()
      for i = 1, PLAIN do
        each(i, firsts[i], seconds[i], DT)
      end
    end
    for _ = 1, 200 do
      tick()
      plain()
    end
    for i, copy in ipairs(firsts) do
      for name, value in pairs(copy) do
        assert(entities[i]:read(first, name) == value, "the two sides disagree")
      end
    end
    local ours, theirs = measure.seconds(tick, plain)
    return theirs / PLAIN / (ours / SIZE), ("%s, %s"):format(measure.each(ours, SIZE), system:stats().tier)
  end
  table.insert(rows, { name = case.name, unit = "times faster than Lua tables", atLeast = case.atLeast, run = run })
end

local function wound(entity, i) entity:set(Health { now = i * 37 % 100, poison = i % 5 == 0 and 3 or 0 }) end

gameplay {
  name = "branchy",
  atLeast = 20,
  types = { Health, Velocity },
  dress = wound,
  each = function(_, health, v, dt)
    local pace = sqrt(v.x * v.x + v.y * v.y)
    if health.poison > 0 then
      health.now = health.now - health.poison * dt
    elseif pace < 50 then
      health.now = health.now + health.regeneration * dt
    else
      health.now = health.now - pace * 0.01 * dt
    end
    if health.now > health.most then
      health.now = health.most
    elseif health.now <= 0 then
      health.now = health.most / 2
    end
  end,
}

gameplay {
  name = "optional",
  atLeast = 15,
  types = { Health, Shield },
  term = relics.optional(Shield),
  dress = function(entity, i)
    wound(entity, i)
    if i % 3 == 0 then entity:set(Shield { charge = i % 40 }) end
  end,
  each = function(_, health, shield, dt)
    local damage = health.poison * dt
    if shield then
      local absorbed = min(shield.charge, damage)
      shield.charge, damage = min(50, shield.charge - absorbed + shield.rate * dt), damage - absorbed
    end
    health.now = max(0, health.now - damage)
  end,
}

local energy = 0
gameplay {
  name = "sum",
  atLeast = 10,
  types = { Velocity, Health },
  dress = wound,
  each = function(_, v, health)
    if health.now > 0 then energy = energy + 0.5 * (v.x * v.x + v.y * v.y) end
  end,
}

local PATH = {}
for i = 1, 24 do
  PATH[i] = { x = 500 + i * 37 % 11 * 40, y = 500 + i * 53 % 7 * 60 }
end

gameplay {
  name = "lookup",
  atLeast = 8,
  types = { Position, Walker },
  dress = function(entity, i) entity:set(Walker { leg = i * 7 % #PATH + 1 }) end,
  each = function(_, p, walker, dt)
    local goal = PATH[walker.leg]
    local dx, dy = goal.x - p.x, goal.y - p.y
    local distance, stride = sqrt(dx * dx + dy * dy), walker.speed * dt
    if distance <= stride then
      walker.leg = walker.leg % #PATH + 1
    else
      p.x, p.y = p.x + dx / distance * stride, p.y + dy / distance * stride
    end
  end,
}

gameplay {
  name = "states",
  atLeast = 8,
  types = { Brain, Health },
  dress = function(entity, i)
    wound(entity, i)
    entity:set(Brain { timer = i * 0.618 % 3 })
  end,
  each = function(_, brain, health, dt)
    brain.timer = brain.timer - dt
    if brain.state == "idle" then
      if brain.timer <= 0 then
        brain.state, brain.timer = health.now < 30 and "flee" or "patrol", 2
      end
    elseif brain.state == "flee" then
      if brain.timer <= 0 then
        brain.state, brain.timer = "patrol", 1
      end
    elseif brain.timer <= 0 then
      brain.state, brain.timer = "idle", 3
    end
  end,
}

local ship
gameplay {
  name = "via", -- Ten turrets on each ship.
  atLeast = 5,
  types = { Position, Mount },
  term = relics.via(relics.ChildOf, Mount),
  owner = function(entity) return entity:parent() end,
  dress = function(entity, i, world)
    ship = i % 10 == 1 and world:spawn(Mount { x = i, y = -i }) or ship
    entity:set(relics.ChildOf(ship))
  end,
  each = function(_, p, mount, dt)
    p.x, p.y = p.x + (mount.x - p.x) * dt, p.y + (mount.y - p.y) * dt
  end,
}

-- Threads, and the costs of compiling.

table.insert(rows, {
  name = "threads",
  unit = "times faster on two threads",
  atLeast = 1.6,
  run = function()
    local ticks = {}
    for threads = 1, 2 do
      local world = relics.newWorld { threads = threads }
      world:spawnMany(100000, Position { x = 1, y = 2 }, Velocity { x = 3, y = 4 })
      ticks[threads] = ticker(world, world:query(Position, Velocity), function(_, p, v, dt)
        local angle = math.atan(v.y, v.x) + dt
        v.x, v.y = math.cos(angle) * 5, math.sin(angle) * 5
        WORKS.move(nil, p, v, dt)
      end)
    end
    local one, two = measure.elapsed(ticks[1], ticks[2])
    return one / two, measure.each(two, 100000)
  end,
})

local Fast = relics.event("Fast", { speed = 0, time = 0 })

table.insert(rows, {
  name = "worst-case",
  unit = 'times compile = "never"',
  atMost = 1.1,
  run = function()
    local worst, where = 0, nil
    for _, size in ipairs { 1, 4, 30, SIZE } do
      for _, percent in ipairs { 0, 10, 30, 50, 70, 100 } do
        local limit, ticks = 100 - percent * 2, {}
        for i, compile in ipairs { "auto", "never" } do
          local world = crowd.world(size)
          ticks[i] = ticker(world, world:query(Position, Velocity), function(_, p, v, dt)
            p.x, p.y = p.x + v.x * dt, p.y + v.y * dt
            if v.x > limit then world:emit(Fast { speed = v.x, time = os.time() }) end
          end, compile)
        end
        local ratio = measure.medianRatio(ticks[1], ticks[2])
        if ratio > worst then
          worst, where = ratio, ("with %d rows and %d%% exits"):format(size, percent)
        end
      end
    end
    return worst, where
  end,
})

table.insert(rows, {
  name = "compiling",
  unit = "rows interpreted in the time of compiling 30 lines",
  atMost = 2000,
  run = function()
    local body = [[
      local dx, dy = %d - p.x, 500 - p.y
      local distance = math.sqrt(dx * dx + dy * dy)
      if distance > 40 then
        v.x, v.y = v.x + dx / distance * dt, v.y + dy / distance * dt
      elseif distance < 5 or v.x == 0 then
        v.x, v.y = math.max(-9, math.min(9, -v.x)), -v.y
      end
      p.x = p.x + v.x * dt
      p.y = p.y + v.y * dt
      if p.x < 0 then p.x = 0 end
    ]]
    local serial = 0
    local function fresh()
      serial = serial + 1
      return load("return function(_, p, v, dt)\n" .. body:format(serial):rep(3) .. "end")()
    end
    local large, small = crowd.world(2000), crowd.world(1)
    local query = small:query(Position, Velocity)
    local interpreting, compiling, loading = measure.seconds(
      ticker(large, large:query(Position, Velocity), fresh(), "never"),
      function() query:each(fresh(), DT) end,
      fresh
    )
    return (compiling - loading) / interpreting * 2000, ("%.0f microseconds"):format((compiling - loading) * 1e6)
  end,
})

return rows
