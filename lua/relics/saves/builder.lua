--- Builds a binary image from the parts of a document, in the terms of the declared types. The core then loads that
--- as it does any snapshot, so every format obeys the same rules.
local core = require "relics.saves.native"
local json = require "relics.json.exact"
local layout = require "relics.saves.layout"
local schema = require "relics.saves.schema"
local state = require "relics.saves.state"

local pack, concat, null, NAME = string.pack, table.concat, json.null, layout.NAME
local NONE = {}
local LARGEST_GROUP = 256 -- so that a large document can be let go of as it is read
local ROLE_CODES = { component = 0, shared = 1, relationship = 2 }

--- What differs between the formats.
---@class relics.saves.Dialect
---@field savedType fun(name: string, relationship: boolean): relics.saves.SavedType, boolean? And if it was shared.
---@field entity fun(value: any, key: string): integer The id that an entity field's value stands for, or zero.
---@field any fun(value: any, key: string): any The value of an `any` field that is not null.
---@field tables? any[] The tables that such values refer to by number.
---@field locateComponent fun(name: string, place: integer) Moves the source to a component of the entity at a place.
---@field locateEdge fun(name: string, place: integer, index: integer) The same for the payload of one of its edges.
---@field findShared fun(binding: relics.saves.BoundType, value: any, place: integer): integer? Its number.

---@class relics.saves.BoundType: relics.saves.Binding
---@field number integer
---@field key string Its name in the document.
---@field edges? table

---@class relics.saves.Builder
---@field source relics.saves.Source
---@field dialect relics.saves.Dialect
---@field skip? boolean
---@field bindings table<boolean, table<string, relics.saves.BoundType|false>> By role (is it an edge) and name.
---@field types relics.saves.BoundType[]
---@field skipped table<string, true>
---@field strings table<string|integer, integer|string> The packed list, and each text's number in it.
---@field values any[]
---@field valueCount integer
---@field waiting function[] Each fills in some of the values.
---@field decode fun(codec: function, value: any): any
---@field shared string[]
---@field sharedTypes relics.saves.BoundType[]
---@field prefabs string[]
---@field prefabNumbers table<string, integer>
---@field groups string[]
---@field lookers string[] The systems with `changed` queries.
---@field seen string[]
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
    waiting = {},
    decode = state.coder(),
    shared = {},
    sharedTypes = {},
    prefabs = {},
    prefabNumbers = {},
    groups = {},
    lookers = {},
    seen = {},
  }, Builder)
end

--- Packs a list of values that are known to fit their kind.
---@param kind string
---@param list any[]
---@return string
local function packColumn(kind, list) return assert(core.packColumn(list, layout.KINDS[kind].code, #list)) end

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
    binding.key, binding.number, self.types[#self.types + 1] = name, #self.types + 1, binding
    if wasShared and not relationship then binding.role = "shared" end
  else
    self.skipped[name] = true
  end
  return binding
end

--- The lane for a field's Lua value, or for one element of an array's.
---@param kind string
---@param value any
---@return number|boolean
function Builder:lane(kind, value)
  if kind == "bool" then return value or false end
  if layout.KINDS[kind].float then return (value or 0) * 1.0 end
  if value == nil or value == "" and kind == "string" then return 0 end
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
  if field.saved and kind == "any" then
    value = schema.toAny(self.source, binding, field, value)
  elseif field.saved and field.saved.kind.name == "any" then
    value = schema.fromAny(self.source, binding, field, value, self.dialect.tables)
  end
  if kind ~= "any" and kind ~= "entity" then return schema.convert(self.source, binding, field, value) end
  if value == null then return nil end
  value = self.dialect[kind](value, field.key)
  if field.decode and not field.saved then return self.decode(field.decode, value) end
  return value
end

--- Gives numbers to the values of an `any` field. They can refer to any entity, so they are read last of all.
---@param binding relics.saves.BoundType
---@param index integer
---@param column any[]
---@param count integer
---@param locate fun(row: integer)
---@param optional? boolean
---@return string
function Builder:packAnys(binding, index, column, count, locate, optional)
  local before, numbers = self.valueCount, {}
  for row = 1, count do
    numbers[row] = before + row
  end
  self.valueCount = before + count
  self.waiting[#self.waiting + 1] = function()
    for row = 1, count do
      locate(row)
      self.values[before + row] = self:fieldValue(binding, index, column[row], optional)
    end
  end
  return packColumn("u32", numbers)
end

--- The lanes of one field of some values.
---@param binding relics.saves.BoundType
---@param index integer
---@param objects table[]
---@param locate fun(row: integer)
---@param optional? boolean
---@return string
function Builder:packField(binding, index, objects, locate, optional)
  local field, column = binding.fields[index], {}
  local kind, key = field.kind.name, field.key
  for row = 1, #objects do
    column[row] = objects[row][key]
  end
  if kind == "any" then return self:packAnys(binding, index, column, #objects, locate, optional) end
  local plain = field.count == 0 and not field.saved and kind ~= "string" and kind ~= "entity"
  local packed = plain and core.packColumn(column, field.kind.code, #objects)
  if packed then return packed end

  local lanes = {}
  for element = 1, math.max(field.count, 1) do
    lanes[element] = {}
  end
  for row = 1, #objects do
    locate(row)
    local value = self:fieldValue(binding, index, column[row], optional)
    if field.count == 0 then lanes[1][row] = self:lane(kind, value) end
    for element = 1, field.count do
      lanes[element][row] = self:lane(kind, value[element])
    end
  end
  for element, lane in ipairs(lanes) do
    lanes[element] = packColumn(kind, lane)
  end
  return concat(lanes)
end

--- Checks and packs some values of one type.
---@param binding relics.saves.BoundType
---@param objects any[]
---@param locate fun(row: integer) Moves the source to one of them.
---@param optional? boolean
---@return string
function Builder:packBlock(binding, objects, locate, optional)
  local stray, parts = core.findStray(objects, binding.keys), {}
  if stray then
    locate(stray)
    schema.checkKeys(self.source, binding, objects[stray])
  end
  for index = 1, #binding.fields do
    parts[index] = self:packField(binding, index, objects, locate, optional)
  end
  return concat(parts)
end

--- Checks and packs the value at hand.
---@param binding relics.saves.BoundType
---@param object any
---@param optional? boolean
---@return string
function Builder:packValue(binding, object, optional)
  local source, path = self.source, table.move(self.source.path, 1, 6, 1, {})
  return self:packBlock(binding, { source:object(object) }, function() source:at(table.unpack(path)) end, optional)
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
  return pack("<I4i8", binding.number, target or 0) .. packColumn("u8", flags) .. body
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

---@param binding relics.saves.BoundType
---@param values any[]
---@param places integer[]
---@return string
function Builder:packComponents(binding, values, places)
  local dialect = self.dialect
  local function locate(row) dialect.locateComponent(binding.key, places[row]) end
  if binding.role ~= "shared" then return self:packBlock(binding, values, locate) end
  for row = 1, #values do
    locate(row)
    values[row] = dialect.findShared(binding, values[row], places[row]) or self:addShared(binding, values[row])
  end
  return packColumn("u32", values)
end

function Builder:closeGroup()
  local group, columns = self.group, {}
  if not group then return end
  for _, name in ipairs(group.names) do
    self.dialect.locateComponent(name, group.places[1])
    local binding = self:bind(name, false)
    if binding then
      columns[#columns + 1] = pack("<I4", binding.number)
        .. self:packComponents(binding, group.values[name], group.places)
    end
  end
  local number = group.prefab and (self.prefabNumbers[group.prefab] or self:addPrefab(group.prefab)) or 0
  self.groups[#self.groups + 1] = pack("<I4I4", number, #group.slots)
    .. packColumn("u32", group.slots)
    .. packList(columns)
  self.group = nil
end

---@param group table
---@param components table<string, any>
---@return boolean
local function hasSameComponents(group, components)
  local count, values = 0, group.values
  for name in next, components do
    if not values[name] then return false end
    count = count + 1
  end
  return count == #group.names
end

--- Adds an entity after the others. Its components are read later, with those of its group, which moves the source.
---@param place integer By which the dialect knows it.
---@param slot integer
---@param prefab string?
---@param components table<string, any> By the document's type names.
function Builder:addEntity(place, slot, prefab, components)
  local group = self.group
  if
    not (group and group.prefab == prefab and #group.slots < LARGEST_GROUP and hasSameComponents(group, components))
  then
    self:closeGroup()
    group = { prefab = prefab, slots = {}, places = {}, names = json.keys(components), values = {} }
    for _, name in ipairs(group.names) do
      group.values[name] = {}
    end
    self.group = group
  end
  local row, names, values = #group.slots + 1, group.names, group.values
  group.slots[row], group.places[row] = slot, place
  for i = 1, #names do
    values[names[i]][row] = components[names[i]]
  end
end

---@param binding relics.saves.BoundType
---@return table
local function edgesOf(binding)
  binding.edges = binding.edges
    or { sources = {}, targets = {}, payloads = {}, places = {}, indices = {}, ranks = {}, latest = {} }
  return binding.edges
end

--- Adds the edge at hand. One source's edges of a type come together.
---@param binding relics.saves.BoundType
---@param place integer Of its source.
---@param index integer Among its source's edges.
---@param from integer A slot.
---@param to integer A slot.
---@param payload any
function Builder:addEdge(binding, place, index, from, to, payload)
  local edges = edgesOf(binding)
  local row = #edges.sources + 1
  if edges.latest[to] == from then self.source:fail("bad_file", "an edge to this target comes twice") end
  edges.latest[to], edges.sources[row], edges.targets[row] = from, from, to
  edges.places[row], edges.indices[row], edges.payloads[row] = place, index, payload == nil and NONE or payload
end

--- Says in what order the edges to a target were linked. Sources that are left out come last.
---@param binding relics.saves.BoundType
---@param to integer A slot.
---@param ranks table<integer, integer> By the source's slot.
function Builder.orderSources(binding, to, ranks) edgesOf(binding).ranks[to] = ranks end

---@param binding relics.saves.BoundType
---@return string
function Builder:packEdges(binding)
  local edges, order, ranked, ranks = edgesOf(binding), {}, {}, {}
  for i, to in ipairs(edges.targets) do
    local list = edges.ranks[to] and ranked or order
    list[#list + 1] = i - 1
    ranks[i - 1] = edges.ranks[to] and (edges.ranks[to][edges.sources[i]] or (1 << 32) + i)
  end
  table.sort(ranked, function(a, b) return ranks[a] < ranks[b] end)
  table.move(ranked, 1, #ranked, #order + 1, order)
  local function locate(row) self.dialect.locateEdge(binding.key, edges.places[row], edges.indices[row]) end
  local ends = packColumn("u32", edges.sources) .. packColumn("u32", edges.targets)
  return pack("<I4", #order) .. ends .. packColumn("u32", order) .. self:packBlock(binding, edges.payloads, locate)
end

--- Adds a system with a `changed` query, which has looked since those before it. All entities come first.
---@param name string
---@param slots table<string, integer[]> By type, those whose latest change it was the first to see.
function Builder:addSeen(name, slots)
  self:closeGroup()
  self.lookers[#self.lookers + 1] = pack(NAME, name)
  for key, list in pairs(slots) do
    local binding, rows = self.bindings[false][key], {}
    for i, slot in ipairs(list) do
      rows[2 * i - 1], rows[2 * i] = slot, #self.lookers
    end
    if binding then self.seen[#self.seen + 1] = pack("<I4I4", binding.number, #list) .. packColumn("u32", rows) end
  end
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
  return pack("<i8d", clocks.epoch, clocks.backlog) .. packColumn("i64", clocks.random) .. packList(systems)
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
    if binding.role == "relationship" then edges[#edges + 1] = self:packEdges(binding) end
  end
  for _, fill in ipairs(self.waiting) do
    fill()
  end
  local sections = {
    TYPE = packList(types),
    CLCK = packClocks(clocks),
    SLOT = pack("<I4", #slots) .. packColumn("u32", slots) .. pack("<I4", #free) .. packColumn("u32", free),
    PRFB = packList(self.prefabs),
    ROWS = packList(self.groups),
    EDGE = concat(edges),
    SHRD = packList(self.shared),
    STRS = packList(self.strings --[[@as string[] ]]),
    SEEN = packList(self.lookers) .. packList(self.seen),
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
