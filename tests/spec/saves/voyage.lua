--- A simulation that uses only the arithmetic which docs/platforms.md promises to be the same on every platform. The
--- files in fixtures/platforms hold its world after `voyage.TICKS` ticks.
local relics = require "relics"

local field, ChildOf = relics.field, relics.ChildOf

local Hull = relics.component("VoyageHull", { x = 0, y = 0, vx = field.f32(), vy = field.f32() }, { monitored = true })
local Gauges = relics.component("VoyageGauges", {
  i8 = field.i8(),
  u8 = field.u8(),
  i16 = field.i16(),
  u16 = field.u16(),
  i32 = field.i32(),
  u32 = field.u32(),
  i64 = field.i64(),
  wind = field.f32 { 0, 0, 0 },
  adrift = false,
})
local Odd = relics.component("VoyageOdd", { nan = 0, nan32 = field.f32(), tiny = 0, tiny32 = field.f32(), far = 0 })
local Log = relics.component("VoyageLog", { name = "", leader = field.entity(), notes = field.any() })
local Flag = relics.component("VoyageFlag", { color = field.u8 { 0, 0, 0 } }, { shared = true })
local Tows = relics.relationship("VoyageTows", { fields = { rope = 0 }, reverseIndex = true })
local Hails = relics.relationship("VoyageHails", { fields = { call = "" }, sparse = true })

local voyage = { TICKS = 40 }

local abs, floor, max, min, sqrt = math.abs, math.floor, math.max, math.min, math.sqrt

-- A fused multiply-add, or extra precision, would change these results.
local function sail(_, hull, dt)
  local distance = sqrt(hull.x * hull.x + hull.y * hull.y) + 0.1
  hull.vx = hull.vx * 0.999 - hull.x / distance * dt
  hull.vy = max(-9.5, min(9.5, hull.vy * 0.999 - hull.y / distance * dt))
  hull.x, hull.y = hull.x + hull.vx * dt, hull.y + hull.vy * dt
end

local function measure(_, hull, gauges)
  local mixed = gauges.i64 * 6364136223846793005 + floor(hull.x * 1e14)
  gauges.i64 = mixed ~ mixed >> 29
  gauges.i8, gauges.u8 = mixed % 256 - 128, mixed >> 56
  gauges.i16, gauges.u16 = mixed // (1 << 48), mixed & 0xffff
  gauges.i32, gauges.u32 = mixed // (1 << 32), mixed << 7 >> 32
  gauges.wind[1], gauges.wind[2], gauges.wind[3] = hull.x % -0.7, hull.y // 0.3, mixed + 0.5
  gauges.adrift = abs(hull.vx) < abs(hull.vy)
end

-- Processors give these NaNs different signs.
local function strain(_, hull, odd)
  local zero = hull.x - hull.x
  odd.nan, odd.nan32 = zero / zero, -sqrt(-abs(hull.y) - 1)
  odd.tiny, odd.tiny32, odd.far = hull.x * 1e-310, hull.y * 1e-42, hull.x / zero
end

local function launch(world, fleet)
  local ship = world:spawn(
    "ship",
    Hull { x = world:random() * 200 - 100, y = world:random(-99, 99) / 7, vx = world:random() },
    Gauges { i64 = world:random(math.mininteger, math.maxinteger) },
    Flag { color = { world:random(3) * 85, 128, 255 } }
  )
  local other = fleet[world:random(#fleet + 1)]
  local name = ({ "Zoë", "zebra", "\xFF\x80", "Åse", "\0" })[world:random(5)] .. #fleet
  ship:set(Log { name = name, leader = other, notes = { [name] = world:random(), [world:random()] = ship } })
  if other and other:alive() then
    ship:set(world:random(4) == 1 and ChildOf(other) or Tows(other, { rope = 1 / world:random(99) }))
    other:set(Hails(ship, { call = ("%.17g %d"):format(world:random(), world:random(1 << 62)) }))
  end
  fleet[#fleet + 1] = ship
end

--- A world with the systems and no entities, and those systems by name.
function voyage.empty(compile)
  local world = relics.newWorld { seed = 1 << 40 | 18, compile = compile }
  local function steer(ship, log)
    local leader = log.leader
    if leader then ship:get(Hull).x = ship:get(Hull).x * 0.99 + leader:get(Hull).y / 97 end
    log.notes.tally = ((log.notes.tally or 0) * 31 + ship:get(Gauges).i32) // 3
    if ship:get(Gauges).u16 < 150 then ship:despawn() end
  end
  local systems = {
    sail = world:system("sail", { query = world:query(Hull), each = sail }),
    measure = world:system("measure", { query = world:query(Hull, Gauges), each = measure }),
    strain = world:system("strain", { query = world:query(Hull, Odd), each = strain }),
    steer = world:system("steer", { query = world:query(Log), each = steer }),
  }
  world:system("muster", {
    interval = 0.07,
    run = function()
      local roll = world:query(Log):sortedBy(Log, "name"):entities()
      launch(world, roll)
      local resources, hull = world:resources(), roll[1]:get(Hull)
      resources[roll[1]:get(Log).name] = { math.fmod(hull.x * 1e9, 0.3), tonumber(("%.9e"):format(hull.y)), 0 / 0 }
      resources.last = roll[#roll]
    end,
  })
  return world, systems
end

function voyage.play(world)
  for _ = 1, voyage.TICKS do
    world:tick(1 / 60)
  end
end

--- The world that the samples hold, and its systems.
function voyage.world(compile)
  local world, systems = voyage.empty(compile)
  local fleet = {}
  world:prefab("ship", Hull { vy = 0.1 }, Odd)
  for _ = 1, 48 do
    launch(world, fleet)
  end
  voyage.play(world)
  return world, systems
end

return voyage
