-- A game for the browser's test, with markup wherever a name can go.
local relics = require "relics"

local MARKUP = "<img src=x onerror='window.injected=1'>"
local Position = relics.component("Position", { x = 0, y = 0 })
local Name = relics.component("Name", { name = "", awake = false })
local Marked = relics.component(MARKUP, { [MARKUP] = MARKUP })
local Knows = relics.relationship("Knows" .. MARKUP)

return function(world)
  world:prefab(MARKUP, Marked)
  local mayor = world:spawn(Name { name = "Mayor" }, Position { x = -500 })
  world:spawn(MARKUP, Name { name = MARKUP }, relics.ChildOf(mayor), Knows(mayor))
  world:spawnMany(99998, Position, function(entity, i) entity:write(Position, "x", i % 400, "y", i // 400) end)
  world:system("drift", { query = world:query(Position):without(Name), each = function(_, p, dt) p.y = p.y + dt end })
  world:system(MARKUP, { query = world:query(Marked), each = function() return os.clock() end })
  world:pause "paly"
end
