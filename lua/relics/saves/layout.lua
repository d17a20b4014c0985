--- The numbers of the binary format, for the modules that turn it into text and back. See docs/formats.md.
local layout = {
  VERSION = 1,
  HEADER_SIZE = 20,
  CHECKSUM_SIZE = 8,
  SECTIONS = { "TYPE", "CLCK", "SLOT", "PRFB", "ROWS", "EDGE", "SHRD", "STRS", "SEEN", "SCRP" },
  ROLES = { [0] = "component", "shared", "relationship" },
  LIVE = 1 << 31,
  LAST_GENERATION = (1 << 21) - 1,
  SLOT_BITS = (1 << 32) - 1,
  NAME = "<s4x",
}

---@alias relics.saves.Role "component"|"shared"|"relationship"

---@class relics.saves.Kind
---@field name string
---@field code integer
---@field float? boolean
---@field least? integer Of an integer kind.
---@field most? integer

--- By name and by code.
---@type table<string|integer, relics.saves.Kind>
layout.KINDS = {}
for index, kind in ipairs {
  { name = "f64", float = true },
  { name = "f32", float = true },
  { name = "i8", least = -0x80, most = 0x7f },
  { name = "i16", least = -0x8000, most = 0x7fff },
  { name = "i32", least = -0x80000000, most = 0x7fffffff },
  { name = "i64", least = math.mininteger, most = math.maxinteger },
  { name = "u8", least = 0, most = 0xff },
  { name = "u16", least = 0, most = 0xffff },
  { name = "u32", least = 0, most = 0xffffffff },
  { name = "bool" },
  { name = "string" },
  { name = "entity" },
  { name = "any" },
} do
  kind.code = index - 1
  layout.KINDS[kind.name], layout.KINDS[kind.code] = kind, kind
end

return layout
