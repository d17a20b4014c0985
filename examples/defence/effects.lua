-- Status effects. Each is a component that counts down and then removes itself.
local types = require "types"
local Burning, Chilled = types.Burning, types.Chilled

local effects = {}

---@param world relics.World
function effects.install(world)
  world:system("burn", {
    group = "play",
    query = world:query(Burning, types.Health),
    each = function(entity, burning, health, dt)
      health.points = health.points - burning.damage * dt
      burning.seconds = burning.seconds - dt
      if burning.seconds <= 0 then entity:remove(Burning) end
    end,
  })
  world:system("thaw", {
    group = "play",
    query = world:query(Chilled),
    each = function(entity, chilled, dt)
      chilled.seconds = chilled.seconds - dt
      if chilled.seconds <= 0 then entity:remove(Chilled) end
    end,
  })
  world:observe(Burning, { onAdd = function(entity) entity:remove(Chilled) end })
end

return effects
