--- A small world with something of everything that is new in version 2. The files `fleet` and `part` in
--- fixtures/version-2 were made from it.
local relics = require "relics"
local sample = require "tests.spec.saves.sample"

local fleet = {
  Signal = relics.event("Signal", { flag = "", from = relics.field.entity() }),
  Barrel = relics.class "Barrel",
}

function fleet.world()
  local world = relics.newWorld { seed = 7 }
  world:prefab("gun", sample.Paint { color = { 1, 2, 3, 4 } })
  world:prefab(
    "ship",
    sample.Crew { captain = relics.ref "deck/gun" },
    relics.child("deck", sample.Wake, relics.child("gun", "gun", sample.Tows(relics.ref "", { rope = 2 })))
  )
  local flagship, reserve = world:spawn("ship", sample.Afloat), world:spawn "ship"
  local barrel = setmetatable({ rum = 3, escort = reserve }, fleet.Barrel)
  flagship:set(sample.Hold { cargo = { barrel, barrel } }, sample.Hails(reserve))
  flagship:child("deck"):set(sample.Wake { length = 4 })
  flagship:child("deck"):disable()
  world:resources().spare = setmetatable({}, fleet.Barrel)
  world:tick(0.25)
  world:cancel(world:after(9, fleet.Signal))
  world:after(2, fleet.Signal { flag = "anchor" })
  world:after(1, fleet.Signal { flag = "fire", from = flagship }, flagship)
  return world
end

--- The options with which `part` was saved.
function fleet.part(world) return { query = world:query(sample.Afloat), transient = true } end

return fleet
