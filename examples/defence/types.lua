-- The types that more than one part of the game uses.
local relics = require "relics"
local field = relics.field

local types = {}

-- The engine declares these six in C. Declaring them alike here lets the game run without it.
local point = { x = field.f32(), y = field.f32() }
local white = field.u8 { 255, 255, 255 }
types.Position = relics.component("Position", point)
types.Disc = relics.component("Disc", { radius = field.f32(10), colour = white })
types.Box = relics.component("Box", { width = field.f32(10), height = field.f32(10), colour = white })
types.Caption = relics.component("Caption", { text = "" })
types.Click = relics.event("Click", point)
types.Key = relics.event("Key", { name = "" })

types.Keep = relics.component("Keep", { walls = field.i32(20) }, { monitored = true })
types.Health = relics.component("Health", { points = 10, most = 10 })

--- `state` is "marching", "resting" or "raging". `travelled` is how far along the road it is.
types.Raider = relics.component("Raider", {
  state = "marching",
  speed = 40,
  pace = 1,
  leg = field.i32(1),
  travelled = 0,
  bounty = field.i32(6),
})

types.Burning = relics.component("Burning", { seconds = 3, damage = 4 })
types.Chilled = relics.component("Chilled", { seconds = 2 })

types.Killed = relics.event("Killed", { bounty = field.i32() })

return types
