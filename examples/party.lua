-- A tour of the parts: prefabs, a system, an edge, observers, an event and an index.
-- Two heroes march together until poison fells one of them.
--
--   relics-lua examples/party.lua
local relics = require "relics"
local field = relics.field

local Position = relics.component("Position", { x = 0, y = 0 })
local Velocity = relics.component("Velocity", { x = 0, y = 0 })
local Health = relics.component("Health", { points = field.i32(100) }, { monitored = true })
local Hero = relics.component("Hero", { name = "", team = "heroes" })
local Poisoned = relics.component "Poisoned"
local Dead = relics.component "Dead"
local AllyOf = relics.relationship("AllyOf", { fields = { trust = 1 } })
local Died = relics.event("Died", { who = field.entity() })

local world = relics.newWorld()
world:prefab("hero", Hero, Position, Velocity { x = 1, y = 0.5 }, Health)

world:system("march", {
  query = world:query(Position, Velocity):without(Dead),
  each = function(_, position, velocity, dt)
    position.x, position.y = position.x + velocity.x * dt, position.y + velocity.y * dt
  end,
})

world:system("poison", {
  query = world:query(Health):with(Poisoned):without(Dead),
  interval = 0.5,
  each = function(_, health) health.points = math.max(0, health.points - 40) end,
})

-- One thing leads to the next: a changed field, an added component, an event.
world:observe(Health, {
  onChange = function(entity, _, old, new)
    print(("%s: %d -> %d health"):format(entity:read(Hero, "name"), old, new))
    if new == 0 then entity:set(Dead) end
  end,
})

world:observe(Dead, { onAdd = function(entity) world:emit(Died { who = entity }) end })

world:observe(Died, function(event)
  for _, edge in ipairs(event.who:incoming(AllyOf)) do
    print(("%s mourns %s"):format(edge.source:read(Hero, "name"), event.who:read(Hero, "name")))
  end
end)

local living = world:createIndex("living", world:query(Hero):without(Dead), { key = { Hero, "team" } })

local ada = world:spawn("hero", Hero { name = "Ada" })
local bram = world:spawn("hero", Hero { name = "Bram" }, Position { x = 10 }, Poisoned)
ada:set(AllyOf(bram, { trust = 0.9 }))

for _ = 1, 128 do
  world:tick(1 / 64)
end

print(("Allies of Ada: %d"):format(world:query(Hero):withIncoming(AllyOf, ada):count()))
print(("Heroes standing: %d"):format(#living:find "heroes"))
for _, hero, position in world:query(Hero, Position):sortedBy(Hero, "name"):iter() do
  print(("%s is at (%.2f, %.2f)"):format(hero.name, position.x, position.y))
end
