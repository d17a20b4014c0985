--- The optional sections that are new in version 2, in the order that an image has them. Each is one member of a
--- document, and has functions that translate between the two.
local timers = require "relics.saves.timers"
local trees = require "relics.saves.trees"

---@class relics.saves.Extension
---@field tag string The section's tag.
---@field key string The member's key.
---@field indent integer How many levels of the member JSON text puts on lines of their own.
--- Returns the member. The image is at the start of the section, and `ids` has the entities' ids by their slots.
---@field export fun(image: relics.saves.Image, ids: integer[]): any
--- Checks the member and returns the section's content. The prefabs and the entities have been read by then, and the
--- source's current object is the member.
---@field import fun(job: relics.saves.Import, member: any): string

---@type relics.saves.Extension
local transient = {
  tag = "TRNS",
  key = "transient",
  indent = 0,
  export = function() return true end,
  import = function(job, member) return job.source:boolean(member) and "\1" or "" end,
}

---@type relics.saves.Extension[]
return { timers.time, timers.timers, trees, transient }
