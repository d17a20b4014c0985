-- The kernels' work under LuaJIT, over FFI arrays. Usage: luajit kernels_luajit.lua WORK ROWS.
-- Prints the best seconds for a pass, and a checksum.
local ffi = require "ffi"

local DT, rows = 1 / 60, tonumber(arg[2])
local max, min, sqrt = math.max, math.min, math.sqrt
local tuning = { target = { x = 500, y = 500 }, thrust = 40, topSpeed = 90 }
local works = {}

function works.move(xs, ys, us, vs, count)
  for i = 0, count - 1 do
    xs[i], ys[i] = xs[i] + us[i] * DT, ys[i] + vs[i] * DT
  end
end

function works.bounce(xs, ys, us, vs, count)
  for i = 0, count - 1 do
    local u, v = us[i], vs[i]
    local x, y = xs[i] + u * DT, ys[i] + v * DT
    if x < 0 or x > 1000 then u = -u end
    if y < 0 or y > 1000 then v = -v end
    local speed = sqrt(u * u + v * v)
    if speed > 120 then
      local scale = 120 / speed
      u, v = u * scale, v * scale
    end
    xs[i], ys[i], us[i], vs[i] = x, y, u, v
  end
end

function works.steer(xs, ys, us, vs, count)
  local targetX, targetY, thrust, limit = tuning.target.x, tuning.target.y, tuning.thrust, tuning.topSpeed
  for i = 0, count - 1 do
    local dx, dy = targetX - xs[i], targetY - ys[i]
    local gain = thrust * DT / (sqrt(dx * dx + dy * dy) + 1)
    us[i], vs[i] = max(-limit, min(limit, us[i] + dx * gain)), max(-limit, min(limit, vs[i] + dy * gain))
  end
end

--- As in crowd.lua.
local function column(step, scale, offset)
  local values = ffi.new("double[?]", rows)
  for i = 1, rows do
    values[i - 1] = i * step % 1 * scale - offset
  end
  return values
end

local xs, ys = column(0.7548776662, 1000, 0), column(0.5698402910, 1000, 0)
local us, vs = column(0.6180339887, 200, 100), column(0.4142135624, 200, 100)

local function time(passes)
  local work, start = works[arg[1]], os.clock()
  for _ = 1, passes do
    work(xs, ys, us, vs, rows)
  end
  return (os.clock() - start) / passes
end

local best, checksum = math.huge, 0
time(30)
for i = 0, rows - 1 do
  checksum = checksum + (xs[i] + vs[i])
end
for _ = 1, 9 do
  best = min(best, time(math.ceil(5e6 / rows)))
end
print(("%.17g %.17g"):format(best, checksum))
