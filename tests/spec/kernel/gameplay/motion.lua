--- Systems that move and animate things. stage.lua describes the form.
local cast = require "tests.spec.kernel.gameplay.cast"

local Position, Velocity, Heading, util, vector = cast.Position, cast.Velocity, cast.Heading, cast.util, cast.vector
local WIDTH <const>, HEIGHT <const> = 1000, 1000
local config = { gravity = 30, floor = 0, bounce = 0.8, wind = { 3, -1 }, physics = { substeps = 4, drag = 0.02 } }

local systems = {}

systems.ballistics = {
  cast.Position32,
  cast.Velocity32,
  each = function(_, p, v, dt)
    v.y = v.y - config.gravity * dt
    p.x, p.y = p.x + v.x * dt, p.y + v.y * dt
    if p.y < config.floor then
      p.y, v.y = config.floor, -v.y * config.bounce + 10
    end
  end,
}

systems.wrapping = {
  Position,
  Velocity,
  each = function(_, p, v, dt)
    p.x = (p.x + v.x * dt) % WIDTH
    p.y = (p.y + v.y * dt) % HEIGHT
  end,
}

systems.arrays = {
  cast.Body,
  each = function(_, body, dt)
    for axis = 1, #body.at do
      body.at[axis] = body.at[axis] + body.speed[axis] * dt
    end
  end,
}

systems.sailing = {
  Position,
  Heading,
  each = function(_, p, heading, dt)
    heading.angle = (heading.angle + heading.turn * dt) % (2 * math.pi)
    p.x, p.y = p.x + math.cos(heading.angle) * 40 * dt, p.y + math.sin(heading.angle) * 40 * dt
  end,
}

systems.facing = {
  Velocity,
  Heading,
  each = function(_, v, heading, dt)
    local turn = math.atan(v.y, v.x) - heading.angle
    while turn > math.pi do
      turn = turn - 2 * math.pi
    end
    while turn < -math.pi do
      turn = turn + 2 * math.pi
    end
    heading.angle = heading.angle + util.clamp(turn, -dt, dt)
  end,
}

systems.damping = {
  Velocity,
  each = function(_, v, dt)
    v.x = util.lerp(v.x, 50, 1 - math.exp(-0.01 * dt))
    v.y = (v.y - 50) * 0.99 ^ dt + 50
  end,
}

systems.friction = {
  Velocity,
  each = function(_, v, dt)
    v.x = util.approach(v.x, 0, 0.01 * dt)
    v.y = v.y - util.sign(v.y) * math.min(math.abs(v.y), 0.01 * dt)
  end,
}

systems.arriving = {
  Position,
  Velocity,
  each = function(_, p, v, dt)
    local x, y, distance = util.normalise(500 - p.x, 500 - p.y)
    if distance < 1 then return end
    local speed = 90 * util.smoothstep(0, 200, distance)
    v.x, v.y = util.lerp(v.x, x * speed, dt), util.lerp(v.y, y * speed, dt)
  end,
}

systems.substeps = {
  Position,
  Velocity,
  each = function(_, p, v, dt)
    local step = dt / config.physics.substeps
    for _ = 1, config.physics.substeps do
      v.x = v.x + (500 - p.x - v.x * config.physics.drag) * step
      p.x = p.x + v.x * step
    end
  end,
}

local goal = vector(500, 500)
systems.vectors = {
  Position,
  Velocity,
  each = function(_, p, v, dt)
    local at, speed = vector(p.x, p.y), vector(v.x, v.y)
    speed = (speed + (goal - at):limited(40) * dt):limited(100)
    v.x, v.y = speed:unpack()
    p.x, p.y = (at + dt * speed):unpack()
  end,
}

systems.closures = {
  Position,
  Velocity,
  each = function(_, p, v, dt)
    local bounces = 0
    local function advance(at, speed, limit)
      at = at + speed * dt
      if at >= 0 and at <= limit then return at, speed end
      bounces = bounces + 1
      return util.clamp(at, 0, limit), -speed
    end
    p.x, v.x = advance(p.x, v.x, WIDTH)
    p.y, v.y = advance(p.y, v.y, HEIGHT)
    if bounces == 2 then v.x = v.x / 2 end
  end,
}

local AXES = { "x", "y" }
systems.axes = {
  Position,
  Velocity,
  each = function(_, p, v, dt)
    for _, axis in ipairs(AXES) do
      p[axis] = p[axis] + v[axis] * dt
    end
  end,
}

systems.varargs = {
  Position,
  Velocity,
  each = function(_, p, v, dt)
    local windX, windY = table.unpack(config.wind)
    p.x = util.sum(p.x, v.x * dt, windX * dt)
    p.y = p.y + util.mean(v.y, windY) * dt
  end,
}

local wells = { { x = 200, y = 300, mass = 900 }, { x = 700, y = 650, mass = 1500 }, { x = 450, y = 90, mass = 400 } }
local function attract(p, v, well, dt)
  local dx, dy = well.x - p.x, well.y - p.y
  local pull = well.mass * dt / (dx * dx + dy * dy + 25)
  v.x, v.y = v.x + dx * pull, v.y + dy * pull
end

systems.wells = {
  Position,
  Velocity,
  each = function(_, p, v, dt)
    for i = 1, #wells do
      attract(p, v, wells[i], dt)
    end
  end,
}

local named = { sun = wells[1], moon = wells[2] }
systems.pairs = {
  Position,
  Velocity,
  each = function(_, p, v, dt)
    for _, well in pairs(named) do
      attract(p, v, well, dt)
    end
  end,
}

local Camera = {}
Camera.__index = Camera
function Camera:project(x, y) return (x - self.x) * self.zoom, (y - self.y) * self.zoom end

local camera = setmetatable({ x = 100, y = 50, zoom = 2 }, Camera)
systems.projecting = {
  Position,
  cast.Offset,
  each = function(_, p, screen)
    local x, y = camera:project(p.x, p.y)
    screen.x, screen.y = util.round(x), util.round(y)
  end,
}

systems.bucketing = {
  Position,
  cast.Cell,
  each = function(_, p, cell)
    cell.column, cell.row = math.floor(p.x / 32), p.y // 32
    cell.key = (cell.column * 73856093 ~ cell.row * 19349663) % 1021
  end,
}

local tiles = {}
for row = 1, 64 do
  tiles[row] = {}
  for column = 1, 64 do
    tiles[row][column] = (row * 7 + column * 3) % 11 == 0 and 1 or 0
  end
end

systems.tiles = {
  Position,
  Velocity,
  each = function(_, p, v, dt)
    local x, y = p.x + v.x * dt, p.y + v.y * dt
    local row = tiles[math.floor(y / 16) + 1]
    if row and row[math.floor(x / 16) + 1] == 0 then
      p.x, p.y = x, y
    else
      v.x, v.y = -v.x, -v.y
    end
  end,
}

local EASINGS = {
  linear = function(t) return t end,
  quad = function(t) return t * t end,
  smooth = function(t) return util.smoothstep(0, 1, t) end,
}

systems.tweening = {
  cast.Tween,
  each = function(_, tween, dt)
    tween.time = (tween.time + dt) % tween.duration
    tween.value = util.lerp(tween.from, tween.to, EASINGS[tween.easing](tween.time / tween.duration))
  end,
}

systems.frames = {
  cast.Sprite,
  each = function(_, sprite, dt)
    sprite.clock = sprite.clock + dt
    while sprite.clock >= 0.1 do
      sprite.clock = sprite.clock - 0.1
      sprite.frame = (sprite.frame + 1) % sprite.frames
    end
  end,
}

systems.fading = {
  cast.Sprite,
  cast.Timer,
  each = function(_, sprite, timer)
    local t = util.clamp(timer.left / timer.period, 0, 1)
    sprite.colour = { 255, math.floor(200 * t), math.floor(80 * t * t), util.round(255 * t) }
  end,
}

systems.trails = {
  Position,
  cast.Trail,
  each = function(_, p, trail)
    trail.head = trail.head % #trail.xs + 1
    trail.xs[trail.head] = p.x
  end,
}

systems.fragments = {
  Position,
  Velocity,
  dress = function(entity, i)
    for bit, tag in ipairs(cast.TAGS) do
      if i >> bit - 1 & 1 == 1 then entity:set(tag) end
    end
  end,
  each = systems.ballistics.each,
}

systems.monitored = { cast.Watched, Velocity, each = systems.ballistics.each }

function systems.jitter(world)
  return {
    Position,
    each = function(_, p, dt)
      p.x, p.y = p.x + (world:random() - 0.5) * dt, p.y + world:random(-1, 1) * dt
    end,
  }
end

function systems.wandering(world)
  return {
    Heading,
    each = function(_, heading, dt)
      if world:random() < 0.2 then heading.turn = world:random() * 4 - 2 end
      heading.angle = heading.angle + heading.turn * dt
    end,
  }
end

function systems.bobbing(world)
  local resources = world:resources()
  resources.wave = { height = 4, speed = 0.05 }
  return {
    cast.Offset,
    each = function(entity, offset)
      local wave = world:resources().wave
      offset.y = wave.height * math.sin(world:epoch() * wave.speed + entity:id() % 16)
    end,
  }
end

return systems
