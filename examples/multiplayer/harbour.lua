-- The types that the server and its clients share. Run each of these in a terminal of its own:
--
--   relics-lua --run examples/multiplayer/server.lua --rate 20
--   relics-lua --run examples/multiplayer/client.lua -- ann
local relics = require "relics"

return {
  Position = relics.component("Position", { x = 0, y = 0 }),
  Helm = relics.component("Helm", { x = 0, y = 0 }),
  Captain = relics.component("Captain", { name = "", crates = relics.field.i32() }),
  Crate = relics.component "Crate",
  Salvaged = relics.event("Salvaged", { boat = relics.field.entity() }),
}
