--- Builds a binary image from the parts of a document, in the terms of the declared types. The core then loads that
--- as it does any snapshot, so every format obeys the same rules.
local json = require "relics.json"
local layout = require "relics.saves.layout"
local schema = require "relics.saves.schema"
local state = require "relics.saves.state"

local pack, concat, mathType, null, NAME = string.pack, table.concat, math.type, json.null, layout.NAME
local BATCH = 1024 -- values that are packed in one call, and rows that are held at once
local ROLE_CODES = { component = 0, shared = 1, relationship = 2 }

--- What differs between the formats.
---@class relics.saves.Dialect
---@field savedType fun(name: string, relationship: boolean): relics.saves.SavedType, boolean? And if it was shared.
---@field entity fun(value: any, key: string): integer The id that an entity field's value stands for, or zero.
---@field any fun(value: any, key: string): any The value of an `any` field that is not null.

---@class relics.saves.BoundType: relics.saves.Binding
---@field number integer
---@field edges? { sources: integer[], targets: integer[], block: relics.saves.Block, ranks: table }

--- The lanes of some values of one type, a list for each.
---@class relics.saves.Block
---@field binding relics.saves.BoundType
---@field rows integer
---@field [integer] any[]

---@class relics.saves.Builder
---@field source relics.saves.Source
---@field dialect relics.saves.Dialect
---@field skip? boolean
---@field bindings table<boolean, table<string, relics.saves.BoundType|false>> By whether it is a relationship, and name.
---@field types relics.saves.BoundType[]
---@field skipped table<string, true>
---@field strings table<string|integer, integer|string> The packed list, and each text's number in it.
---@field values any[]
---@field valueCount integer
---@field decode fun(codec: function, value: any): any
---@field shared string[]
---@field sharedTypes relics.saves.BoundType[]
---@field prefabs string[]
---@field prefabNumbers table<string, integer>
---@field groups string[]
---@field group? table The entities that have come last, all alike.
local Builder = {}
Builder.__index = Builder

---@param source relics.saves.Source
---@param dialect relics.saves.Dialect
---@param skip? boolean
---@return relics.saves.Builder
function Builder.new(source, dialect, skip)
  return setmetatable({
    source = source,
    dialect = dialect,
    skip = skip,
    bindings = { [false] = {}, [true] = {} },
    types = {},
    skipped = {},
    strings = {},
    values = {},
    valueCount = 0,
    decode = state.coder(),
    shared = {},
    sharedTypes = {},
    prefabs = {},
    prefabNumbers = {},
    groups = {},
  }, Builder)
end

---@param format string
---@param list any[]
---@return string
local function packColumn(format, list)
  local parts = {}
  for first = 1, #list, BATCH do
    local last = math.min(first + BATCH - 1, #list)
    parts[#parts + 1] = pack("<" .. format:rep(last - first + 1), table.unpack(list, first, last))
  end
  return concat(parts)
end

---@param items string[]
---@return string
local function packList(items) return pack("<I4", #items) .. concat(items) end

--- The declared type for one of the document's; false if it is skipped. The source must be at its first use.
---@param name string
---@param relationship boolean
---@return relics.saves.BoundType|false
function Builder:bind(name, relationship)
  local binding = self.bindings[relationship][name]
  if binding ~= nil then return binding end
  local saved, wasShared = self.dialect.savedType(name, relationship)
  binding = schema.bind(self.source, name, relationship, saved, self.skip) --[[@as relics.saves.BoundType]] or false
  self.bindings[relationship][name] = binding
  if binding then
    binding.number, self.types[#self.types + 1] = #self.types + 1, binding
    if wasShared and not relationship then binding.role = "shared" end
  else
    self.skipped[name] = true
  end
  return binding
end

---@param binding relics.saves.BoundType
---@return relics.saves.Block
local function newBlock(binding)
  local block = { binding = binding, rows = 0 }
  for _, field in ipairs(binding.fields) do
    for _ = 1, math.max(field.count, 1) do
      block[#block + 1] = {}
    end
  end
  return block
end

---@param block relics.saves.Block
---@return string
local function packBlock(block)
  local parts = {}
  for _, field in ipairs(block.binding.fields) do
    for _ = 1, math.max(field.count, 1) do
      parts[#parts + 1] = packColumn(field.kind.format, block[#parts + 1])
    end
  end
  return concat(parts)
end

--- The lane for a Lua value of a field that is not an array.
---@param kind string
---@param value any
---@return number
function Builder:lane(kind, value)
  if kind == "bool" then return value and 1 or 0 end
  if value == nil or value == "" and kind == "string" then return 0 end
  if kind == "any" then
    self.valueCount = self.valueCount + 1
    self.values[self.valueCount] = value
    return self.valueCount
  end
  if kind ~= "string" then return value end
  local strings = self.strings
  if not strings[value] then
    strings[#strings + 1], strings[value] = pack(NAME, value), #strings + 1
  end
  return strings[value] --[[@as integer]]
end

--- The Lua value of one field, given the document's.
---@param binding relics.saves.BoundType
---@param index integer
---@param value any
---@param optional? boolean A required field may be missing, as in a prefab.
---@return any
function Builder:fieldValue(binding, index, value, optional)
  local field = binding.fields[index]
  local kind = field.kind.name
  if value == nil then
    if field.required and not optional then
      self.source:fail(
        "conflict",
        ("%s.%s is required, and the save has no value for it"):format(binding.name, field.name)
      )
    end
    -- Each entity needs a copy of its own of a default table.
    if kind == "any" and type(field.default) == "table" then return binding.type:fields()[index].default end
    return field.default
  end
  if kind ~= "any" and kind ~= "entity" then return schema.convert(self.source, binding, field, value) end
  if value == null then return nil end
  value = self.dialect[kind](value, field.key)
  if field.decode then return self.decode(field.decode, value) end
  return value
end

--- Adds the value at hand to a block.
---@param block relics.saves.Block
---@param object any
---@param optional? boolean
function Builder:addValue(block, object, optional)
  local binding, row, lane = block.binding, block.rows + 1, 0
  local fields = binding.fields
  object = schema.checkKeys(self.source, binding, object)
  for index = 1, #fields do
    local field = fields[index]
    local kind, value = field.kind.name, object[field.key]
    if field.count > 0 then
      value = self:fieldValue(binding, index, value, optional)
      for element = 1, field.count do
        block[lane + element][row] = value and value[element] or 0
      end
      lane = lane + field.count
    else
      local plain = kind == "f64" and mathType(value) == "float" and not field.saved
      lane = lane + 1
      block[lane][row] = plain and value or self:lane(kind, self:fieldValue(binding, index, value, optional))
    end
  end
  block.rows = row
end

---@param binding relics.saves.BoundType
---@param object any
---@param optional? boolean
---@return string
function Builder:packValue(binding, object, optional)
  local block = newBlock(binding)
  self:addValue(block, object, optional)
  return packBlock(block)
end

--- Adds a shared value, and returns its number.
---@param binding relics.saves.BoundType
---@param object any
---@param optional? boolean
---@return integer
function Builder:addShared(binding, object, optional)
  local number = #self.shared + 1
  self.shared[number] = pack("<I4", binding.number) .. self:packValue(binding, object, optional)
  self.sharedTypes[number] = binding
  return number
end

--- One value of a prefab, for `addPrefab`.
---@param binding relics.saves.BoundType
---@param object table Its fields.
---@param shared integer? The number of its shared value, if it has one already.
---@param target integer?
---@param given table<string, any>? The keys of the fields that the prefab gives; by default, those of `object`.
---@return string
function Builder:prefabValue(binding, object, shared, target, given)
  local body = binding.role == "shared" and pack("<I4", shared or self:addShared(binding, object, true))
    or self:packValue(binding, object, true)
  local flags = {}
  for i, field in ipairs(binding.fields) do
    flags[i] = (given or object)[field.key] ~= nil and 1 or 0
  end
  return pack("<I4i8", binding.number, target or 0) .. packColumn("B", flags) .. body
end

--- Defines a prefab, or without `values` only names one. All definitions come before the first entity.
---@param name string
---@param values? string[]
---@return integer number
function Builder:addPrefab(name, values)
  if self.prefabNumbers[name] then self.source:fail("bad_file", ("the prefab '%s' comes twice"):format(name)) end
  local number = #self.prefabs + 1
  self.prefabs[number] = pack(NAME, name) .. (values and "\1" .. packList(values) or "\0")
  self.prefabNumbers[name] = number
  return number
end

function Builder:closeGroup()
  local group = self.group
  if not group then return end
  local columns = {}
  for i, block in ipairs(group.blocks) do
    local body = block.binding.role == "shared" and packColumn("I4", block.numbers) or packBlock(block)
    columns[i] = pack("<I4", block.binding.number) .. body
  end
  local number = group.prefab and (self.prefabNumbers[group.prefab] or self:addPrefab(group.prefab)) or 0
  self.groups[#self.groups + 1] = pack("<I4I4", number, #group.slots)
    .. packColumn("I4", group.slots)
    .. packList(columns)
  self.group = nil
end

---@param group table?
---@param prefab string?
---@param components table<string, any>
---@return boolean
local function continues(group, prefab, components)
  if not group or group.prefab ~= prefab or #group.slots == BATCH then return false end
  local count = 0
  for name in pairs(components) do
    if not group.has[name] then return false end
    count = count + 1
  end
  return count == group.count
end

---@param prefab string?
---@param components table<string, any>
---@param locate fun(name: string)
function Builder:openGroup(prefab, components, locate)
  self:closeGroup()
  local group = { prefab = prefab, slots = {}, blocks = {}, has = {}, count = 0 }
  for _, name in ipairs(json.keys(components)) do
    locate(name)
    local binding = self:bind(name, false)
    group.has[name], group.count = true, group.count + 1
    if binding then
      local block = newBlock(binding) --[[@as table]]
      block.key, block.numbers, group.blocks[#group.blocks + 1] = name, {}, block
    end
  end
  self.group = group
end

--- Adds an entity after the others.
---@param slot integer
---@param prefab string?
---@param components table<string, any> By the document's type names.
---@param locate fun(name: string) Moves the source to one of the components.
---@param findShared fun(binding: relics.saves.BoundType, value: any, name: string): integer? Its shared value's number.
function Builder:addEntity(slot, prefab, components, locate, findShared)
  if not continues(self.group, prefab, components) then self:openGroup(prefab, components, locate) end
  local group = self.group --[[@as table]]
  local row, blocks = #group.slots + 1, group.blocks
  group.slots[row] = slot
  for i = 1, #blocks do
    local block = blocks[i]
    local binding, value = block.binding, components[block.key]
    locate(block.key)
    if binding.role == "shared" then
      block.numbers[row] = findShared(binding, value, block.key) or self:addShared(binding, value)
    else
      self:addValue(block, value)
    end
  end
end

---@param binding relics.saves.BoundType
---@return table
local function edgesOf(binding)
  binding.edges = binding.edges or { sources = {}, targets = {}, block = newBlock(binding), ranks = {}, latest = {} }
  return binding.edges
end

--- Adds an edge, whose payload is at hand. One source's edges of a type come together.
---@param binding relics.saves.BoundType
---@param from integer A slot.
---@param to integer A slot.
---@param payload any
function Builder:addEdge(binding, from, to, payload)
  local edges = edgesOf(binding)
  if edges.latest[to] == from then self.source:fail("bad_file", "an edge to this target comes twice") end
  edges.latest[to], edges.sources[#edges.sources + 1], edges.targets[#edges.targets + 1] = from, from, to
  self:addValue(edges.block, payload)
end

--- Says in what order the edges to a target were linked. Sources that are left out come last.
---@param binding relics.saves.BoundType
---@param to integer A slot.
---@param ranks table<integer, integer> By the source's slot.
function Builder.orderSources(binding, to, ranks) edgesOf(binding).ranks[to] = ranks end

---@param binding relics.saves.BoundType
---@return string
local function packEdges(binding)
  local edges, order, ranked, ranks = edgesOf(binding), {}, {}, {}
  for i, to in ipairs(edges.targets) do
    local list = edges.ranks[to] and ranked or order
    list[#list + 1] = i - 1
    ranks[i - 1] = edges.ranks[to] and (edges.ranks[to][edges.sources[i]] or (1 << 32) + i)
  end
  table.sort(ranked, function(a, b) return ranks[a] < ranks[b] end)
  table.move(ranked, 1, #ranked, #order + 1, order)
  local ends = packColumn("I4", edges.sources) .. packColumn("I4", edges.targets)
  return pack("<I4", #order) .. ends .. packColumn("I4", order) .. packBlock(edges.block)
end

---@param binding relics.saves.BoundType
---@return string
local function packType(binding)
  local fields = {}
  for i, field in ipairs(binding.fields) do
    fields[i] = pack(NAME .. "BI4", field.name, field.kind.code, field.count)
  end
  return pack(NAME .. "B", binding.name, ROLE_CODES[binding.role]) .. packList(fields)
end

---@class relics.saves.Clocks
---@field epoch integer
---@field backlog number
---@field random integer[]
---@field systems { name: string, ticks: integer, elapsed: number, accrued: number }[]

---@param clocks relics.saves.Clocks
---@return string
local function packClocks(clocks)
  local systems = {}
  for i, clock in ipairs(clocks.systems) do
    systems[i] = pack(NAME .. "I4dd", clock.name, clock.ticks, clock.elapsed, clock.accrued)
  end
  return pack("<i8d", clocks.epoch, clocks.backlog) .. packColumn("i8", clocks.random) .. packList(systems)
end

--- The image, which has no header or checksum to speak of, as it never leaves the process.
---@param clocks relics.saves.Clocks
---@param slots integer[] The state of each.
---@param free integer[] Slots.
---@return relics.saves.Content
function Builder:finish(clocks, slots, free)
  self:closeGroup()
  local types, edges = {}, {}
  for i, binding in ipairs(self.types) do
    types[i] = packType(binding)
    if binding.role == "relationship" then edges[#edges + 1] = packEdges(binding) end
  end
  local sections = {
    TYPE = packList(types),
    CLCK = packClocks(clocks),
    SLOT = pack("<I4", #slots) .. packColumn("I4", slots) .. pack("<I4", #free) .. packColumn("I4", free),
    PRFB = packList(self.prefabs),
    ROWS = packList(self.groups),
    EDGE = concat(edges),
    SHRD = packList(self.shared),
    STRS = packList(self.strings --[[@as string[] ]]),
    SCRP = "",
  }
  local parts = { ("\0"):rep(layout.HEADER_SIZE) }
  for _, tag in ipairs(layout.SECTIONS) do
    parts[#parts + 1] = pack("<c4i8", tag, #sections[tag])
    parts[#parts + 1] = sections[tag]
  end
  parts[#parts + 1] = ("\0"):rep(layout.CHECKSUM_SIZE)
  return { bytes = concat(parts), values = self.values, skipped = self.skipped }
end

return Builder
