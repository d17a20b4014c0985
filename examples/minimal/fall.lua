-- The script of minimal.c, which declares Height.
local Height = require("relics").lookup "Height" --[[@as relics.Component]]

---@param world relics.World
return function(world)
  world:system("fall", {
    query = world:query(Height),
    each = function(_, height, dt) height.metres = height.metres - 10 * dt end,
  })
end
