-- The script of host.c. Prints the seconds a row for a system that calls the engine, then for a loop over plain tables.
local crowd = require "tests.bench.crowd"
local measure = require "tests.bench.measure"

local mode, engine = ...
local SIZE, DT, Position, Velocity = crowd.SIZE, crowd.DT, crowd.Position, crowd.Velocity
local noise, draw, plainNoise, plainDraw = engine.noise, engine.draw, engine.plainNoise, engine.plainDraw

local world, bodies = crowd.world(), {}
for i = 1, SIZE do
  local x, y, vx, vy = crowd.member(i)
  bodies[i] = { x = x, y = y, vx = vx, vy = vy }
end

local WORKS = {
  pure = {
    each = function(_, p, v) v.x = noise(p.x, p.y) end,
    plain = function()
      for i = 1, SIZE do
        local body = bodies[i]
        body.vx = plainNoise(body.x, body.y)
      end
    end,
  },
  effect = {
    each = function(_, p, v) draw(p.x, p.y, v.x < 0 and 1 or 2) end,
    plain = function()
      for i = 1, SIZE do
        local body = bodies[i]
        plainDraw(body.x, body.y, body.vx < 0 and 1 or 2)
      end
    end,
  },
}

local work, movers = WORKS[mode], world:query(Position, Velocity)
world:system(mode, { query = movers, each = work.each })
local function tick() world:tick(DT) end

for _ = 1, 30 do
  tick()
  local drawn = engine.flush()
  work.plain()
  assert(drawn == engine.flush(), "the two sides draw otherwise")
end
for i, vx in pairs(movers:column(Velocity, "x")) do
  assert(vx == bodies[i].vx, "the two sides disagree")
end
local ours, theirs = measure.seconds(tick, work.plain)
print(ours / SIZE, theirs / SIZE)
