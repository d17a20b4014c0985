-- A gang made from the procedural prefabs in this folder. The same seed gives the same gang.
--
--   relics-lua examples/bandits/main.lua [SEED]
local procedural = require "relics.addons.procedural"
local relics = require "relics"

local Title = relics.component("Title", { text = "" })

local world = relics.newWorld()
world:prefab("ruby", Title { text = "ruby" })
world:prefab("opal", Title { text = "opal" })

local prefabs =
  procedural.new(world, { seed = math.tointeger(tonumber(arg[1]) or 3), lists = { gems = { "ruby", "opal" } } })
prefabs:loadDirectory(arg[0]:match "^(.*)/" or ".")

local function describe(entity, prefix, depth)
  print(("  "):rep(depth) .. prefix .. entity:read(Title, "text"))
  for _, edge in ipairs(prefabs:attachments(entity)) do
    describe(edge.target, edge.slot .. ": ", depth + 1)
  end
end

local chief = prefabs:spawn("bandit", { name = "Morwen", rank = "chief" })
describe(chief, "", 0)
for _, name in ipairs { "Pike", "Tansy", "Osric" } do
  describe(prefabs:spawn("bandit", { name = name }), "", 0)
end

local before = world:count()
chief:despawn()
print(("the chief falls, and %d entities go"):format(before - world:count()))
