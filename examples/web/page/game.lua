-- Moths circle their lanterns. Change a number: they fly on.
local relics = require "relics"

local PULL, SWIRL, DRAG = 260, 100, 0.6
local MOTHS, MAX_LANTERNS = 3000, 6

-- The page draws each Dot at its Position, in 960 by 600.
local Position = relics.lookup "Position" --[[@as relics.Component]]
local Dot = relics.lookup "Dot" --[[@as relics.Component]]
local Point = relics.lookup "Point" --[[@as relics.Event]]
local Click = relics.lookup "Click" --[[@as relics.Event]]

local Velocity = relics.component("Velocity", { x = 0, y = 0 })
local Moth = relics.component("Moth", { zeal = 1 })
local Lantern = relics.component("Lantern", { age = 0 })
local Circles = relics.relationship("Circles", {
  exclusive = true,
  reverseIndex = true,
  cascadeDelete = true, -- A lantern takes its moths with it.
})

local function attract(_, at, velocity, moth, lantern, dt)
  local dx, dy = lantern.x - at.x, lantern.y - at.y
  local step = moth.zeal * dt / (math.sqrt(dx * dx + dy * dy) + 20)
  velocity.x = velocity.x + (dx * PULL - dy * SWIRL) * step
  velocity.y = velocity.y + (dy * PULL + dx * SWIRL) * step
end

local function fly(_, at, velocity, dt)
  velocity.x = velocity.x * (1 - DRAG * dt)
  velocity.y = velocity.y * (1 - DRAG * dt)
  at.x, at.y = at.x + velocity.x * dt, at.y + velocity.y * dt
end

local function shimmer(_, dot, moth, lantern)
  dot.hue = lantern.hue + moth.zeal * 35 - 35
  dot.radius, dot.light = 1.8, 0.4
end

local function drift(_, at, lantern, dot, dt)
  lantern.age = lantern.age + dt
  at.x = at.x + math.cos(lantern.age * 0.7 + dot.hue) * 50 * dt
  at.y = at.y + math.sin(lantern.age * 1.1 + dot.hue) * 50 * dt
end

---@param world relics.World
return function(world)
  local state = world:resources() -- It outlasts edits; locals do not.
  local lanterns = world:query(Position, Lantern, Dot)

  local function light(x, y)
    state.lit = (state.lit or 0) + 1
    local glow = Dot { radius = 30, hue = state.lit * 165 + 35, light = 0.6 }
    local lantern = world:spawn(Position { x = x, y = y }, Lantern, glow)
    for _ = 1, MOTHS do
      local angle, speed = world:random() * 2 * math.pi, world:random(40, 300)
      world:spawn(
        Position { x = x, y = y },
        Velocity { x = math.cos(angle) * speed, y = math.sin(angle) * speed },
        Moth { zeal = 0.2 + world:random() * 1.4 },
        Dot,
        Circles(lantern)
      )
    end
    print("Lantern " .. state.lit .. " is lit.")
  end

  local function scatter(_, at, velocity, dt)
    local dx, dy = at.x - state.x, at.y - state.y
    if dx * dx + dy * dy < 60 * 60 then
      velocity.x = velocity.x + dx * 60 * dt
      velocity.y = velocity.y + dy * 60 * dt
    end
  end

  local moving = world:query(Position, Velocity)
  local centre = relics.via(Circles, Position) -- Its lantern's Position.
  local moths = world:query(Position, Velocity, Moth, centre)
  local tinted = world:query(Dot, Moth, relics.via(Circles, Dot))
  world:system("drift", { query = lanterns, each = drift })
  world:system("attract", { query = moths, each = attract })
  world:system("scatter", { query = moving, each = scatter })
  world:system("fly", { query = moving, each = fly })
  world:system("shimmer", { query = tinted, each = shimmer })

  world:observe(Point, function(point)
    state.x, state.y = point.x, point.y
  end)
  world:observe(Click, function(click)
    local byAge = lanterns:sortedBy(Lantern, "age"):entities()
    if #byAge >= MAX_LANTERNS then byAge[#byAge]:despawn() end
    light(click.x, click.y)
  end)

  world:once("dusk", function() -- Only Restart runs this again.
    state.x, state.y = -1000, -1000
    light(230, 260)
    light(480, 340)
    light(730, 260)
  end)
end
