-- examples/flock.lua beside the same flock in plain Lua: arrays of numbers, a grid of linked lists, no garbage, and
-- each pair of birds tested once.
local measure = require "tests.bench.measure"
local relics = require "relics"

local TICKS, DT = 12, 1 / 60
local SIGHT <const> = 25.0
local ELBOW_ROOM <const> = 8.0
local SPEED <const> = 40.0
local COHESION, ALIGNMENT, SEPARATION = 1.5, 3, 25

local function filled(count)
  local list = {}
  for i = 1, count do
    list[i] = 0.0
  end
  return list
end

--- Returns a function that makes one tick.
local function plainFlock(xs, ys, vxs, vys)
  local birds, side = #xs, math.sqrt(#xs) * 10
  local width = math.floor(side / SIGHT) + 3
  local heads, nexts, ahead = filled(width * width), filled(birds), { 0, 1, width - 1, width, width + 1 }
  local seen, sumX, sumY, sumVx, sumVy = filled(birds), filled(birds), filled(birds), filled(birds), filled(birds)
  local pushX, pushY, floor = filled(birds), filled(birds), math.floor

  local function look(cell, a)
    local x, y, vx, vy = xs[a], ys[a], vxs[a], vys[a]
    local count, ownX, ownY, ownVx, ownVy = seen[a], sumX[a], sumY[a], sumVx[a], sumVy[a]
    for step = 1, 5 do
      local b = step == 1 and nexts[a] or heads[cell + ahead[step]]
      while b ~= 0 do
        local dx, dy = xs[b] - x, ys[b] - y
        local square = dx * dx + dy * dy
        if square <= SIGHT * SIGHT then
          count, ownX, ownY, ownVx, ownVy = count + 1, ownX + dx, ownY + dy, ownVx + vxs[b], ownVy + vys[b]
          seen[b], sumX[b], sumY[b], sumVx[b], sumVy[b] =
            seen[b] + 1, sumX[b] - dx, sumY[b] - dy, sumVx[b] + vx, sumVy[b] + vy
          if square <= ELBOW_ROOM * ELBOW_ROOM then
            pushX[a], pushY[a], pushX[b], pushY[b] = pushX[a] - dx, pushY[a] - dy, pushX[b] + dx, pushY[b] + dy
          end
        end
        b = nexts[b]
      end
    end
    seen[a], sumX[a], sumY[a], sumVx[a], sumVy[a] = count, ownX, ownY, ownVx, ownVy
  end

  local function steerAndFly()
    for i = 1, birds do
      local vx, vy, ax, ay, count = vxs[i], vys[i], pushX[i] * SEPARATION, pushY[i] * SEPARATION, seen[i]
      if count > 0 then
        ax = ax + sumX[i] / count * COHESION + (sumVx[i] / count - vx) * ALIGNMENT
        ay = ay + sumY[i] / count * COHESION + (sumVy[i] / count - vy) * ALIGNMENT
      end
      vx, vy = vx + ax * DT, vy + ay * DT
      local correction = SPEED / (math.sqrt(vx * vx + vy * vy) + 1e-9)
      vx, vy = vx * correction, vy * correction
      vxs[i], vys[i], xs[i], ys[i] = vx, vy, (xs[i] + vx * DT) % side, (ys[i] + vy * DT) % side
      seen[i], sumX[i], sumY[i], sumVx[i], sumVy[i], pushX[i], pushY[i] = 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
    end
  end

  return function()
    for cell = 1, #heads do
      heads[cell] = 0
    end
    for i = 1, birds do
      local cell = floor(ys[i] / SIGHT) * width + floor(xs[i] / SIGHT) + 2
      nexts[i], heads[cell] = heads[cell], i
    end
    for cell = 1, #heads do
      local bird = heads[cell]
      while bird ~= 0 do
        look(cell, bird)
        bird = nexts[bird]
      end
    end
    steerAndFly()
  end
end

local function column(world, name, field)
  local component = relics.lookup(name)
  return world:query(component):column(component, field):toTable()
end

local function race(birds)
  local world <close>, ownArguments = relics.newWorld { seed = 1 }, arg
  _G.arg = { birds }
  world:use "examples/flock.lua"
  _G.arg = ownArguments
  world:pause "display"
  local xs = column(world, "Position2D", "x")
  local plainTick =
    plainFlock(xs, column(world, "Position2D", "y"), column(world, "Velocity", "x"), column(world, "Velocity", "y"))

  -- A flock gets denser as it goes, so both make the same ticks, and take turns.
  local best = { math.huge, math.huge }
  for _ = 1, TICKS do
    for i, tick in ipairs { function() world:tick(DT) end, plainTick } do
      local start = os.clock()
      tick()
      best[i] = math.min(best[i], os.clock() - start)
    end
  end
  for i, x in ipairs(column(world, "Position2D", "x")) do
    assert(math.abs(x - xs[i]) < 1e-6, "the two flocks differ")
  end
  return best[2] / best[1], measure.each(best[1], birds)
end

local rows = {}
for i, birds in ipairs { 10000, 100000 } do
  rows[i] = {
    name = ("flock-%dk"):format(birds // 1000),
    unit = "times as fast as plain Lua with a grid",
    atLeast = 3,
    run = function() return race(birds) end,
  }
end
return rows
