-- Two fishing fleets among 100,000 herring: a world to look at in the inspector. It runs until Ctrl-C.
--
--   relics-lua --run examples/fleet.lua --inspect --watch
local relics = require "relics"

local HERRING, SEA = 100000, 500

local Position = relics.component("Position", { x = 0, y = 0 })
local Name = relics.component("Name", { name = "" })
local Hull = relics.component("Hull", { armour = relics.field.i32(80), afloat = true })
local Hold = relics.component("Hold", { fish = 0, gear = { nets = 2 } })
local Tows = relics.relationship("Tows", { fields = { rope = 12 } })

local FLEETS = {
  { name = "North fleet", y = 200, boats = { "Måke", "Terne", "Skarv" } },
  { name = "South fleet", y = -200, boats = { "Étoile", "Sirène", "Gaviota" } },
}

local function launch(world)
  world:resources().tide, world:resources().market = 0.2, { price = 4.5, landed = 0, ports = { "Bergen", "Vigo" } }
  for _, fleet in ipairs(FLEETS) do
    local flag = world:spawn(Name { name = fleet.name })
    for i, name in ipairs(fleet.boats) do
      local at = Position { x = 90 * i - 150, y = fleet.y + 35 * i }
      local boat =
        world:spawn("trawler", Name { name = name }, at, relics.ChildOf(flag), Tows(world:spawn("barge", at)))
      world:spawn(Name { name = "Skipper" }, relics.ChildOf(boat))
      world:spawn(Name { name = "Mate" }, relics.ChildOf(boat))
    end
  end
  world:spawnMany(HERRING, "herring", function(fish, i)
    local radius = SEA * world:random()
    local angle = i % 3 * 2 * math.pi / 3 + radius / 130 + world:random() * 0.45
    fish:write(Position, "x", radius * math.cos(angle), "y", radius * math.sin(angle))
  end)
end

return function(world)
  local resources = world:resources()
  world:prefab("herring", Position)
  world:prefab("barge", Position, Hold)
  world:prefab("trawler", "barge", Hull, Name { name = "New boat" })

  world:system("current", {
    query = world:query(Position),
    each = function(_, position, dt)
      local turn = resources.tide * dt
      position.x = position.x - position.y * turn
      position.y = position.y + position.x * turn
    end,
  })
  world:system("trawl", {
    query = world:query(Hold, Position),
    each = function(_, hold, position, dt) hold.fish = hold.fish + hold.gear.nets * math.abs(position.y) * dt / 40 end,
  })
  world:system("land", {
    interval = 1,
    query = world:query(Hold),
    each = function(_, hold)
      if hold.fish < 20 then return end
      resources.market.landed, hold.fish = resources.market.landed + math.floor(hold.fish), 0
      resources.lastLanding = os.date "%H:%M:%S"
    end,
  })
  world:once("launch", launch)
end
