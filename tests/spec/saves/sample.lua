--- A small world with something of everything that a save holds. The files in fixtures/version-1 were made from it.
local relics = require "relics"

local field = relics.field

local sample = {
  Place = relics.component("Place", { x = 0, y = field.f32() }, { monitored = true }),
  Crew = relics.component("Crew", { name = "", count = field.i16(), paid = false, captain = field.entity() }),
  Paint = relics.component("Paint", { color = field.u8 { 0, 0, 0, 255 } }, { shared = true }),
  Hold = relics.component("Hold", { cargo = {} }),
  Afloat = relics.component "Afloat",
  Wake = relics.component("Wake", { length = 0 }, { transient = true }),
  Tows = relics.relationship("Tows", { fields = { rope = 0 }, reverseIndex = true }),
  Hails = relics.relationship("Hails", { fields = { call = "" }, sparse = true }),
}

function sample.world()
  local world = relics.newWorld { seed = 7 }
  world:system("tide", { every = 3, run = function() end })
  world:prefab("boat", sample.Place { x = 1.5 }, sample.Paint { color = { 9, 8, 7, 6 } }, sample.Hold, sample.Wake)
  local pier = world:spawn(sample.Place { x = -0.0, y = 0.1 })
  local sunk = world:spawn "boat"
  local first = world:spawn("boat", sample.Crew { name = "Søs\0", count = -3, paid = true, captain = pier })
  local second = world:spawn("boat", sample.Afloat, sample.Place { x = 0 / 0, y = math.huge })
  sunk:despawn()
  local third = world:spawn("boat", sample.Paint { color = { 0, 0, 0, 1 } }, sample.Crew { name = "\xFF" })
  world:spawn():despawn()
  first:set(sample.Hails(pier))
  second:set(relics.ChildOf(pier), sample.Tows(third, { rope = 7.5 }), sample.Hails(pier, { call = "ahoy" }))
  first:set(relics.ChildOf(pier), sample.Tows(third, { rope = 0.1 + 0.2 }), sample.Tows(second))
  local chest = { 7, 7.0, math.mininteger, relics.null, [pier] = "key", ["$odd"] = true }
  first:get(sample.Hold).cargo = { chest = chest }
  local resources = world:resources()
  resources.chest, resources.lost, resources.self, resources.depth = chest, sunk, resources, -math.huge
  world:tick(0.02)
  world:random()
  return world
end

return sample
