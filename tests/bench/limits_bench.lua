-- What compiling may cost: an exit, functions that gain nothing from a kernel, the compiler's own time, and garbage.
package.path = "tests/bench/games/?.lua;" .. package.path
local crowd = require "tests.bench.crowd"
local map = require "colony_map"
local measure = require "tests.bench.measure"
local relics = require "relics"

local DT, Position, Velocity, field = crowd.DT, crowd.Position, crowd.Velocity, relics.field
local Brain = relics.component("Brain", { state = "idle", timer = 0, stamina = 50, beat = 0, stamp = 0 })
local Bag = relics.component("Bag", { items = {}, label = "" })
local Rival = relics.component("Rival", { entity = field.entity() })
local Marked = relics.component("Marked", { level = 0 })
local Ping = relics.event("Ping", { sender = field.entity(), strength = 0 })
local rows = {}

--- A world of `size` entities with a position, a velocity, a brain, a bag and a rival, and an array of them.
local function populate(size, compile)
  local world, entities = crowd.world(size, { compile = compile })
  for i, entity in ipairs(entities) do
    entity:set(Brain { timer = i * 0.618 % 2 }, Bag, Rival { entity = entities[i * 7919 % size + 1] })
  end
  return world, entities
end

--- A function that ticks a world, after enough ticks for its systems to have settled in a tier.
local function warmTicker(world)
  local function tick() world:tick(DT) end
  for _ = 1, 50 do
    tick()
  end
  return tick
end

-- The cost of an exit.

--- Ticks seven states. Each row calls os.time, which no kernel can, on one tick in `period`.
local function stateMachine(period, compile)
  local world, entities = populate(crowd.SIZE, compile)
  for i, entity in ipairs(entities) do
    entity:write(Brain, "beat", i % math.min(period, 100))
  end
  world:system("think", {
    query = world:query(Brain, Position, Velocity),
    each = function(_, brain, p, v, dt)
      local state, timer = brain.state, brain.timer - dt
      if state == "idle" then
        if timer <= 0 then
          state, timer = "patrol", 0.3
        end
      elseif state == "patrol" then
        p.x, p.y = p.x + v.x * dt, p.y + v.y * dt
        if timer <= 0 then
          state, timer = v.x > 0 and "chase" or "search", 0.2
        end
      elseif state == "search" then
        v.x, v.y = v.y, -v.x
        if timer <= 0 then
          state, timer = "chase", 0.25
        end
      elseif state == "chase" then
        p.x, brain.stamina = p.x + (500 - p.x) * dt, brain.stamina - 20 * dt
        if timer <= 0 then
          state, timer = "attack", 0.1
        end
      elseif state == "attack" then
        brain.stamina = brain.stamina - 60 * dt
        if timer <= 0 then
          state, timer = brain.stamina < 40 and "flee" or "idle", 0.15
        end
      elseif state == "flee" then
        p.x, p.y = p.x - v.x * dt, p.y - v.y * dt
        if timer <= 0 then state = "rest" end
      else
        brain.stamina = brain.stamina + 80 * dt
        if brain.stamina >= 60 then
          state, timer = "idle", 0.2
        end
      end
      brain.state, brain.timer, brain.beat = state, timer, brain.beat + 1
      if brain.beat >= period then
        brain.beat, brain.stamp = 0, os.time()
      end
    end,
  })
  return warmTicker(world)
end

for _, percent in ipairs { 2, 10 } do
  table.insert(rows, {
    name = ("exit-%d-percent"):format(percent),
    unit = "interpreted rows for an exit from seven states",
    atMost = 2,
    run = function()
      local period = 100 / percent
      local with, without, interpreted =
        measure.seconds(stateMachine(period), stateMachine(math.huge), stateMachine(period, "never"))
      local exit, row = (with - without) / (crowd.SIZE / period), interpreted / crowd.SIZE
      return exit / row, ("%s against %.2f"):format(measure.each(exit, 1), row * 1e9)
    end,
  })
end

-- Functions that are unkind to a kernel.

--- Adds a row for the worst ratio over several sizes. `spec(world)` gives the system.
local function unkind(name, spec, sizes)
  local function run()
    local worst, where = 0, nil
    for _, size in ipairs(sizes or { 1, 30, 2000 }) do
      local ticks = {}
      for i, compile in ipairs { "auto", "never" } do
        local world = populate(size, compile)
        world:system(name, spec(world))
        ticks[i] = warmTicker(world)
      end
      local ratio = measure.medianRatio(ticks[1], ticks[2])
      if ratio > worst then
        worst, where = ratio, ("with %d rows"):format(size)
      end
    end
    return worst, where
  end
  table.insert(rows, { name = "worst-" .. name, unit = 'times compile = "never"', atMost = 1.1, run = run })
end

--- The `spec` of a system that runs `each` over two terms.
local function over(first, second, each)
  return function(world) return { query = world:query(first, second), each = each } end
end

unkind(
  "tables",
  over(Bag, Velocity, function(_, bag, v)
    local items, seed = bag.items, math.floor(v.x)
    for i = 1, 12 do
      local item, at = (seed + i * 7) % 13, i
      while at > 1 and items[at - 1] > item do
        items[at], at = items[at - 1], at - 1
      end
      items[at] = item
    end
  end)
)

unkind(
  "strings",
  over(Bag, Position, function(_, bag, p)
    local label = ("%d,%d"):format(p.x // 1, p.y // 1) .. ":" .. #bag.label
    bag.label = label:upper():sub(1, 8) .. label:match "%d+$"
  end)
)

unkind(
  "search",
  over(Position, Brain, function(_, p, brain)
    local x, y = p.x // 100, p.y // 100
    brain.stamp = #map.router(map.terrain)(x * 10, y * 10, x * 10 + 10, y * 10 + 5)
  end),
  { 1, 30 }
)

local Vector = {}
Vector.__index = Vector
local function vector(x, y) return setmetatable({ x = x, y = y }, Vector) end
function Vector.__add(a, b) return vector(a.x + b.x, a.y + b.y) end
function Vector.__mul(a, factor) return vector(a.x * factor, a.y * factor) end
function Vector:length() return math.sqrt(self.x * self.x + self.y * self.y) end

unkind(
  "classes",
  over(Position, Velocity, function(_, p, v, dt)
    local heading = vector(v.x, v.y)
    local moved = vector(p.x, p.y) + heading * (50 * dt / heading:length())
    p.x, p.y = moved.x, moved.y
  end)
)

unkind(
  "late-exits",
  over(Position, Rival, function(_, p, rival, dt)
    local goal = rival.entity:get(Position)
    for _ = 1, 4 do
      p.x, p.y = p.x + (goal.y - p.x) * dt, p.y + (goal.x - p.y) * dt
    end
    os.time()
  end)
)

unkind("late-run", function(world)
  local entities = world:query(Position):entities()
  return {
    run = function(_, dt)
      for _, entity in ipairs(entities) do
        local p, v = entity:get(Position), entity:get(Velocity)
        p.x, p.y = p.x + v.x * dt, p.y + v.y * dt
      end
      os.time()
    end,
  }
end)

unkind("tiny-loops", function(world)
  local movers = world:query(Position, Velocity)
  return {
    run = function(_, dt)
      for _ = 1, 50 do
        os.time()
        for _, p, v in movers:iter() do
          p.x = p.x + v.x * dt
          if v.x > 0 then break end
        end
      end
    end,
  }
end, { 0, 1, 3 })

unkind("closures", function(world)
  local movers = world:query(Position, Velocity, Rival)
  return {
    run = function(_, dt)
      for step = 1, 10 do
        movers:each(function(_, p, v, rival) p.x = p.x + (v.x + rival.entity:get(Velocity).x) * dt / step end)
      end
    end,
  }
end, { 1, 4, 30 })

-- The longest compile.

-- A long function repeats one of these lines, with its line number in place of each N.
local LINES = {
  arithmetic = "p.x, p.y = p.x * 0.5 + v.x * dt + N, math.min(p.y + v.y * dt, N)",
  branches = "if (v.x * N) % 7 < 3 then p.x = p.x + N elseif p.y > N then p.y = p.y - v.y else p.y = p.y + dt end",
  loops = "for i = 1, 8 do p.x = p.x * 0.5 + v.x * i + N end",
  calls = "p.x = pull(pull(p.x, v.x, N), p.y, dt)",
  entities = "if v.x * 9 > N then rival.entity:get(Position).y = p.x else e:set(Marked { level = N }) end",
}
local HEAD = [[
local Position, Marked = ...
local function pull(a, b, limit) if a > b then return math.max(b, a - limit) end return math.min(b, a + limit) end
return function(e, p, v, rival, dt)
]]

--- The most seconds that one of a new function's first ticks takes, apart from its interpreted rows.
local function longestTick(line, count)
  local SIZE, TICKS, lines = 16, 40, {}
  for i = 1, count do
    lines[i] = line:gsub("N", i)
  end
  local best, interpreted = { auto = {}, never = {} }, {}
  -- Counts decide when to compile, so it happens in the same tick of each try.
  for _ = 1, 5 do
    for compile, seconds in pairs(best) do
      local world <close> = populate(SIZE, compile)
      local each = assert(load(HEAD .. table.concat(lines, "\n") .. "\nend"))(Position, Marked)
      local system = world:system("long", { query = world:query(Position, Velocity, Rival), each = each })
      for tick = 1, TICKS do
        collectgarbage "stop" -- A pause to collect would pass for a compile.
        local began = os.clock()
        world:tick(DT)
        seconds[tick] = math.min(seconds[tick] or math.huge, os.clock() - began)
        collectgarbage "restart"
        local stats = system:stats()
        if compile == "auto" then interpreted[tick] = stats.mode == "compiled" and stats.exits / SIZE or 1 end
      end
    end
  end
  local longest = 0
  for tick = 1, TICKS do
    longest = math.max(longest, best.auto[tick] - best.never[tick] * interpreted[tick])
  end
  return longest
end

table.insert(rows, {
  name = "longest-compile",
  unit = "ms",
  atMost = 5,
  run = function()
    local worst, where = 0, nil
    for kind, line in pairs(LINES) do
      for _, count in ipairs { 30, 100, 300, 1000 } do
        local seconds = longestTick(line, count)
        if seconds > worst then
          worst, where = seconds, ("%d lines of %s"):format(count, kind)
        end
      end
    end
    return worst * 1e3, where
  end,
})

-- Garbage.

--- Adds a row for the garbage of one more row, which leaves out what a tick makes whatever its size.
local function garbage(name, prepare)
  local function run()
    local SIZE, bytes, system = 2000, {}, nil
    for i = 1, 2 do
      local world, entities = populate(SIZE * i)
      system = world:system(name, { query = world:query(Position, Rival), each = prepare(world, entities) })
      bytes[i] = measure.garbage(warmTicker(world))
    end
    return (bytes[2] - bytes[1]) / SIZE, system:stats().mode
  end
  table.insert(rows, { name = "garbage-" .. name, unit = "bytes a row", atMost = 0, run = run })
end

garbage("views", function()
  return function(_, p, rival, dt)
    local v = rival.entity:get(Velocity)
    p.x, v.y = p.x + v.x * dt, -v.y
  end
end)

garbage("values", function()
  return function(entity, p, rival)
    rival.entity:patch(Velocity { x = p.y })
    if entity:has(Marked) then
      entity:remove(Marked)
    else
      entity:set(Marked { level = p.x })
    end
  end
end)

garbage("events", function(world)
  world:observe(Ping, function(ping) ping.sender:get(Brain).stamina = ping.strength end)
  return function(entity, p) world:emit(Ping { sender = entity, strength = p.x }) end
end)

garbage("lists", function(world, entities)
  local index = require("relics.addons.spatial").index2d(world, { component = Position })
  for i = 1, #entities * 2 do
    world:spawn(relics.ChildOf(entities[i % #entities + 1]), Marked { level = i })
  end
  return function(entity, p)
    local total = 0
    for _, child in ipairs(entity:children()) do
      total = total + child:get(Marked).level
    end
    for _, edge in ipairs(entity:incoming(relics.ChildOf)) do
      total = total + edge.source:get(Marked).level
    end
    for _, other in ipairs(index:circle(p.x, p.y, 20)) do
      total = total + other:get(Velocity).x
    end
    entity:get(Brain).stamp = total
  end
end)

return rows
