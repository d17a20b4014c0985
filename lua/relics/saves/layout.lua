--- The constants of the binary format, for the modules that turn an image into a document and back. They must agree
--- with src/snapshot/format.h and docs/formats.md.
local layout = {
  VERSION = 2, -- The newest. It is written only for a world that version 1 cannot hold, or not as small.
  MAX_RUN_IDS = 1 << 21, -- How many ids all the runs in a document's `free` may stand for.
  VERSION_AT = 9, -- The position of the version in an image.
  HEADER_SIZE = 20,
  CHECKSUM_SIZE = 8,
  -- The sections of `saves.extensions` come between these two lists.
  FIRST_SECTIONS = { "TYPE", "CLCK", "SLOT", "PRFB", "ROWS", "EDGE" },
  LAST_SECTIONS = { "SHRD", "STRS", "SEEN", "SCRP" },
  PLAIN_SLOTS = "SLT1", -- In version 2, the tag of a SLOT section that has no runs.
  PART = "PART", -- The tag of the section that a part of a world has in the place of SLOT.
  ROLES = { [0] = "component", "shared", "relationship", "event" },
  LIVE = 1 << 31, -- Set in a slot's state, above its generation, if its entity is alive.
  LAST_GENERATION = (1 << 21) - 1, -- Also the mask of the generation in a slot's state.
  SLOT_BITS = (1 << 32) - 1, -- The mask of the slot in an id.
  NAME = "<s4x", -- The `string.pack` format of a name or string.
}

---@alias relics.saves.Role "component"|"shared"|"relationship"|"event"

--- What a document uses a type as: false for a component, true for a relationship, or "event".
---@alias relics.saves.Use boolean|"event"

--- A kind of field.
---@class relics.saves.Kind
---@field name string Its name in `relics.field`.
---@field code integer Its number in an image, which is its `relics_kind`.
---@field float? boolean Whether it is `f32` or `f64`.
---@field min? integer The lowest value of an integer kind.
---@field max? integer The highest value of an integer kind.

--- Every kind, by its name and by its code.
---@type table<string|integer, relics.saves.Kind>
layout.KINDS = {}
for index, kind in ipairs {
  { name = "f64", float = true },
  { name = "f32", float = true },
  { name = "i8", min = -0x80, max = 0x7f },
  { name = "i16", min = -0x8000, max = 0x7fff },
  { name = "i32", min = -0x80000000, max = 0x7fffffff },
  { name = "i64", min = math.mininteger, max = math.maxinteger },
  { name = "u8", min = 0, max = 0xff },
  { name = "u16", min = 0, max = 0xffff },
  { name = "u32", min = 0, max = 0xffffffff },
  { name = "bool" },
  { name = "string" },
  { name = "entity" },
  { name = "any" },
} do
  kind.code = index - 1
  layout.KINDS[kind.name], layout.KINDS[kind.code] = kind, kind
end

return layout
