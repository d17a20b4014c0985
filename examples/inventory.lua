-- The world as a graph: what is inside what, who belongs to whom, and who trusts whom.
--
--   relics-lua examples/inventory.lua
local relics = require "relics"

local Name = relics.component("Name", { text = "" }, { args = { "text" } })
local Weight = relics.component("Weight", { kilos = 0 }, { args = { "kilos" } })
local Capacity = relics.component("Capacity", { slots = relics.field.i32(0) }, { args = { "slots" } })

-- There are many containers with a few items each, so these edges are sparse. Contents go with their container.
local Inside
Inside = relics.relationship("Inside", {
  exclusive = true,
  reverseIndex = true,
  cascadeDelete = true,
  sparse = true,
  acyclic = true,
  validate = function(item, container)
    if not container:has(Capacity) then return false, "that holds nothing" end
    local others = container:countIncoming(Inside) - (item:has(Inside, container) and 1 or 0)
    return others < container:read(Capacity, "slots"), "that is full"
  end,
})

-- There are few factions with many members each, so these edges are dense: a query takes a faction whole.
local MemberOf = relics.relationship("MemberOf", {
  exclusive = true,
  fields = { rank = "recruit" },
  args = { "rank" },
})

local Treaty = relics.relationship("Treaty", { sparse = true, fields = { toll = 0 }, args = { "toll" } })

local world = relics.newWorld()

local function nameOf(entity) return entity:read(Name, "text") end

local function showLoad(carrier)
  local kilos = 0
  print(nameOf(carrier) .. " carries:")
  for item, depth in world:traverse(carrier, Inside, { direction = "in", order = "depth" }) do
    kilos = kilos + item:read(Weight, "kilos")
    print(("  "):rep(depth) .. nameOf(item))
  end
  print(("  %.1f kg in all"):format(kilos))
end

-- Inventory

local mara = world:spawn(Name "Mara", Capacity(3))
local pack = world:spawn(Name "pack", Weight(1), Capacity(3), Inside(mara))
local purse = world:spawn(Name "purse", Weight(0.1), Capacity(1), Inside(pack))
local ruby = world:spawn(Name "ruby", Weight(0.1), Inside(purse))
local rope = world:spawn(Name "rope", Weight(2.5), Inside(pack))
world:spawn(Name "sword", Weight(1.5), Inside(mara))
showLoad(mara)

local _, refusal = pcall(rope.set, rope, Inside(purse))
print("The rope stays out of the purse: " .. tostring(refusal):match "that .*")

ruby:set(Inside(mara)) -- An exclusive edge replaces the last.
pack:despawn()
print(("The pack falls in the river. Is the rope still there? %s"):format(rope:alive()))
showLoad(mara)

-- Factions

local guild, crown = world:spawn(Name "Guild"), world:spawn(Name "Crown")
local abbey, pirates = world:spawn(Name "Abbey"), world:spawn(Name "Pirates")
guild:set(Treaty(abbey, 1), Treaty(pirates, 9))
abbey:set(Treaty(crown, 2))
pirates:set(Treaty(crown, 1))

mara:set(MemberOf(guild, "master"))
world:spawn(Name "Odo", MemberOf(guild))
world:spawn(Name "Ysolde", MemberOf(crown, "captain"))

for _, name, membership, faction in
  world:query(Name, MemberOf, relics.via(MemberOf, Name)):sortedBy(Name, "text"):iter()
do
  print(("%s is a %s of the %s"):format(name.text, membership.rank, faction.text))
end
print(("The Guild has %d members"):format(world:query(relics.targeting(MemberOf, guild)):count()))

local route, toll = world:path(guild, crown, Treaty, { weight = "toll" })
local stops = {}
for i, faction in ipairs(route or {}) do
  stops[i] = nameOf(faction)
end
print(("The cheapest way to the Crown, for %.0f: %s"):format(toll, table.concat(stops, " > ")))

guild:despawn() -- Its edges go with it, in both directions. Its members live on.
print(("The Guild is dissolved. Is Mara in a faction? %s"):format(mara:has(MemberOf)))
