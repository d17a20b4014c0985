--- The types that the gameplay systems use, each with typical values for the `i`th entity, and their helpers.
local relics = require "relics"

local field = relics.field
local f32, i32, u8 = field.f32, field.i32, field.u8

local cast = { values = {} }

--- Evenly spread between `low` and `high`, in no order. Each `salt` gives another sequence.
local function spread(i, salt, low, high) return low + (i * math.sqrt(salt)) % 1 * (high - low) end

local function whole(i, salt, low, high) return math.floor(spread(i, salt, low, high + 1)) end

local function none() return {} end

local function component(name, fields, values, options)
  cast[name] = relics.component("Play" .. name, fields, options)
  cast.values[cast[name]] = values
end

local function point(salt, low, high)
  return function(i) return { x = spread(i, salt, low, high), y = spread(i, salt + 1, low, high) } end
end

local KINDS, STATES = { "archer", "knight", "mage" }, { "idle", "walk", "attack" }
local EASINGS = { "linear", "quad", "smooth" }

component("Position", { x = 0, y = 0 }, point(2, 0, 1000))
component("Velocity", { x = 0, y = 0 }, point(5, -100, 100))
component("Position32", { x = f32(), y = f32() }, point(2, 0, 1000))
component("Velocity32", { x = f32(), y = f32() }, point(5, -100, 100))
component("Watched", { x = 0, y = 0 }, point(2, 0, 1000), { monitored = true })
component("Offset", { x = 0, y = 0 }, point(7, -20, 20))
component(
  "Body",
  { at = f32 { 0, 0, 0 }, speed = f32 { 0, 0, 0 } },
  function(i) return { at = { i % 97, i % 89, i % 83 }, speed = { i % 7 - 3, i % 5 - 2, i % 3 - 1 } } end
)
component(
  "Heading",
  { angle = 0, turn = 0 },
  function(i) return { angle = spread(i, 10, 0, 6.28), turn = spread(i, 11, -2, 2) } end
)
component("Timer", { left = 0, period = 5 }, function(i) return { left = spread(i, 13, 0, 5) } end)
component(
  "Tween",
  { from = 0, to = 0, time = 0, duration = 2, value = 0, easing = "" },
  function(i) return { to = i % 50, time = spread(i, 14, 0, 2), easing = EASINGS[i % 3 + 1] } end
)
component(
  "Health",
  { now = i32(), most = i32(100), regeneration = field.i16(1), shielded = false },
  function(i) return { now = whole(i, 15, 1, 100), shielded = i % 7 == 0 } end
)
component("Armour", { value = 0 }, function(i) return { value = i % 9 } end)
component(
  "Sprite",
  { frame = u8(), frames = u8(8), clock = f32(), colour = u8 { 0, 0, 0, 255 } },
  function(i) return { frame = i % 8, clock = spread(i, 17, 0, 0.1) } end
)
component("Cell", { column = i32(), row = i32(), key = i32() }, none)
component(
  "Status",
  { flags = field.u32(), seed = field.u32(), stacks = u8() },
  function(i) return { flags = whole(i, 18, 0, 15), seed = i * 7919 % 65521 + 1, stacks = i % 13 } end
)
component("Unit", { kind = "", state = "", team = u8(), level = u8(), experience = 0 }, function(i)
  local kind, state = KINDS[whole(i, 19, 1, 3)], STATES[whole(i, 21, 1, 3)]
  return { kind = kind, state = state, team = i % 4 + 1, level = i % 20 + 1 }
end)
component(
  "Abilities",
  { cooldowns = field.f64 { 0, 0, 0, 0 }, chosen = u8(1) },
  function(i) return { cooldowns = { i % 3, i % 5, i % 7, i % 11 }, chosen = i % 4 + 1 } end
)
component("Trail", { xs = field.f64 { 0, 0, 0, 0, 0, 0, 0, 0 }, head = u8(1) }, none)
component("Hunter", { prey = field.entity(), range = 80 }, none)
component("Species", { drag = 0.1, topSpeed = 60 }, nil, { shared = true })

cast.Stunned = relics.component "PlayStunned"
cast.Fired = relics.event("PlayFired", { x = 0, y = 0 })
cast.Spring = relics.relationship("PlaySpring", { exclusive = true, sparse = true, fields = { length = 30, k = 4 } })
cast.InSquad = relics.relationship("PlayInSquad", { exclusive = true, fields = { rank = 1 } })
cast.Carries = relics.relationship("PlayCarries", { sparse = true })

cast.TAGS = {}
for i = 1, 10 do
  cast.TAGS[i] = relics.component("PlayTag" .. i)
end

local util = {}
cast.util = util

function util.clamp(value, low, high) return value < low and low or value > high and high or value end

function util.lerp(a, b, t) return a + (b - a) * t end

function util.sign(value)
  if value > 0 then return 1 end
  return value < 0 and -1 or 0
end

function util.smoothstep(low, high, value)
  local t = util.clamp((value - low) / (high - low), 0, 1)
  return t * t * (3 - 2 * t)
end

function util.round(value) return math.floor(value + 0.5) end

function util.normalise(x, y)
  local length = math.sqrt(x ^ 2 + y ^ 2)
  if length == 0 then return 0, 0, 0 end
  return x / length, y / length, length
end

function util.approach(value, goal, step)
  if math.abs(goal - value) <= step then return goal end
  return value + util.sign(goal - value) * step
end

function util.sum(...)
  local total = 0
  for i = 1, select("#", ...) do
    total = total + select(i, ...)
  end
  return total
end

function util.mean(...)
  local values, total = { ... }, 0
  for _, value in ipairs(values) do
    total = total + value
  end
  return total / #values
end

local Vector = {}
Vector.__index = Vector

function cast.vector(x, y) return setmetatable({ x = x, y = y }, Vector) end

function Vector.__add(a, b) return cast.vector(a.x + b.x, a.y + b.y) end

function Vector.__sub(a, b) return cast.vector(a.x - b.x, a.y - b.y) end

function Vector.__unm(a) return cast.vector(-a.x, -a.y) end

function Vector.__mul(a, b)
  if type(a) == "number" then return b * a end
  return cast.vector(a.x * b, a.y * b)
end

function Vector:length() return math.sqrt(self.x * self.x + self.y * self.y) end

function Vector:limited(most) return self:length() > most and self * (most / self:length()) or self end

function Vector:unpack() return self.x, self.y end

return cast
