-- Systems over 10,000 entities, beside the same work in plain Lua.
local crowd = require "tests.bench.crowd"
local measure = require "tests.bench.measure"
local relics = require "relics"

local SIZE, DT, Position, Velocity = crowd.SIZE, crowd.DT, crowd.Position, crowd.Velocity
local max, min, sqrt = math.max, math.min, math.sqrt
local rows = {}

--- Adds a row that races the system `case.each` against `case.arrays`, a loop over one Lua array for each field.
--- That is the fastest that any ECS in pure Lua can be.
local function race(case)
  local function run()
    local world, entities = crowd.world()
    local xs, ys, vxs, vys = {}, {}, {}, {}
    for i, entity in ipairs(entities) do
      xs[i], ys[i], vxs[i], vys[i] = crowd.member(i)
      if case.vary then case.vary(entity, i) end
    end
    world:system(case.name, { query = world:query(Position, Velocity), each = case.each })
    local function system() world:tick(DT) end
    local function arrays() case.arrays(xs, ys, vxs, vys, DT) end

    for _ = 1, 30 do
      system()
      arrays()
    end
    for i, entity in ipairs(entities) do
      local p, v = entity:get(Position), entity:get(Velocity)
      assert(p.x == xs[i] and p.y == ys[i] and v.x == vxs[i] and v.y == vys[i], "the two sides disagree")
    end
    local ours, theirs = measure.seconds(system, arrays)
    return theirs / ours, measure.each(ours, SIZE)
  end
  table.insert(rows, { name = case.name, unit = "times faster than Lua arrays", atLeast = case.atLeast, run = run })
end

local function move(_, position, velocity, dt)
  position.x = position.x + velocity.x * dt
  position.y = position.y + velocity.y * dt
end

local function moveArrays(xs, ys, vxs, vys, dt)
  for i = 1, #xs do
    xs[i] = xs[i] + vxs[i] * dt
    ys[i] = ys[i] + vys[i] * dt
  end
end

race { name = "move", atLeast = 40, each = move, arrays = moveArrays }

race {
  name = "bounce", -- Two walls and a speed limit.
  atLeast = 16,
  each = function(_, position, velocity, dt)
    position.x, position.y = position.x + velocity.x * dt, position.y + velocity.y * dt
    if position.x < 0 or position.x > 1000 then velocity.x = -velocity.x end
    if position.y < 0 or position.y > 1000 then velocity.y = -velocity.y end
    local speed = sqrt(velocity.x * velocity.x + velocity.y * velocity.y)
    if speed > 120 then
      local scale = 120 / speed
      velocity.x, velocity.y = velocity.x * scale, velocity.y * scale
    end
  end,
  arrays = function(xs, ys, vxs, vys, dt)
    for i = 1, #xs do
      local vx, vy = vxs[i], vys[i]
      local x, y = xs[i] + vx * dt, ys[i] + vy * dt
      if x < 0 or x > 1000 then vx = -vx end
      if y < 0 or y > 1000 then vy = -vy end
      local speed = sqrt(vx * vx + vy * vy)
      if speed > 120 then
        local scale = 120 / speed
        vx, vy = vx * scale, vy * scale
      end
      xs[i], ys[i], vxs[i], vys[i] = x, y, vx, vy
    end
  end,
}

local tuning = { target = { x = 500, y = 500 }, thrust = 40, topSpeed = 90 }
local function within(limit, value) return max(-limit, min(limit, value)) end

race {
  name = "steer", -- A helper function and a table of settings.
  atLeast = 20,
  each = function(_, position, velocity, dt)
    local dx, dy = tuning.target.x - position.x, tuning.target.y - position.y
    local gain = tuning.thrust * dt / (sqrt(dx * dx + dy * dy) + 1)
    velocity.x = within(tuning.topSpeed, velocity.x + dx * gain)
    velocity.y = within(tuning.topSpeed, velocity.y + dy * gain)
  end,
  arrays = function(xs, ys, vxs, vys, dt)
    local targetX, targetY, thrust, topSpeed = tuning.target.x, tuning.target.y, tuning.thrust, tuning.topSpeed
    for i = 1, #xs do
      local dx, dy = targetX - xs[i], targetY - ys[i]
      local gain = thrust * dt / (sqrt(dx * dx + dy * dy) + 1)
      vxs[i] = within(topSpeed, vxs[i] + dx * gain)
      vys[i] = within(topSpeed, vys[i] + dy * gain)
    end
  end,
}

local alarms, running = 0, coroutine.running -- No kernel can call it.
local function raiseAlarm(x) alarms = alarms + select("#", running(x)) end

race {
  name = "exits", -- One row in a hundred is interpreted.
  atLeast = 3,
  each = function(entity, position, velocity, dt)
    move(entity, position, velocity, dt)
    if velocity.x > 98 then raiseAlarm(position.x) end
  end,
  arrays = function(xs, ys, vxs, vys, dt)
    for i = 1, #xs do
      local vx = vxs[i]
      xs[i], ys[i] = xs[i] + vx * dt, ys[i] + vys[i] * dt
      if vx > 98 then raiseAlarm(xs[i]) end
    end
  end,
}

race {
  name = "fragmented", -- Nine tags make 512 archetypes of about 20 rows.
  atLeast = 6,
  each = move,
  arrays = moveArrays,
  vary = function(entity, i)
    for bit = 0, 8 do
      if i & (1 << bit) ~= 0 then entity:set(relics.lookup("Bit" .. bit) or relics.component("Bit" .. bit)) end
    end
  end,
}

--- Adds a row that compares `prepare(world, query)()` with calling `move` on two Lua tables for each entity.
local function withoutKernel(name, atMost, prepare)
  local function run()
    local world, positions, velocities = crowd.world(SIZE, { compile = "never" }), {}, {}
    for i = 1, SIZE do
      local x, y, vx, vy = crowd.member(i)
      positions[i], velocities[i] = { x = x, y = y }, { x = vx, y = vy }
    end
    local work = prepare(world, world:query(Position, Velocity))
    local ours, theirs = measure.seconds(work, function()
      for i = 1, SIZE do
        move(i, positions[i], velocities[i], DT)
      end
    end)
    return ours / theirs, ("%s, %.0f bytes of garbage a loop"):format(measure.each(ours, SIZE), measure.garbage(work))
  end
  table.insert(rows, { name = name, unit = "times slower than Lua tables", atMost = atMost, run = run })
end

withoutKernel("interpreted", 3, function(world, query)
  world:system("move", { query = query, each = move })
  return function() world:tick(DT) end
end)

withoutKernel("iter", 3.5, function(_, query)
  return function()
    for _, position, velocity in query:iter() do
      position.x, position.y = position.x + velocity.x * DT, position.y + velocity.y * DT
    end
  end
end)

return rows
