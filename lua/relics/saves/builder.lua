--- Builds a binary image from the parts of a document, converting each value to its declared type. The core then loads
--- that image as it does any snapshot, so every format obeys the same rules. `saves.import` and `saves.python` walk
--- their documents and call this; docs/formats.md describes the sections.
local core = require "relics.saves.native"
local extensions = require "relics.saves.extensions"
local json = require "relics.json.exact"
local layout = require "relics.saves.layout"
local schema = require "relics.saves.schema"
local state = require "relics.saves.state"

local pack, concat, null, NAME = string.pack, table.concat, json.null, layout.NAME
local NONE = {}
local MAX_GROUP_SIZE = 256 -- Entities are packed in batches, so that a large document can be freed as it is read.
local ROLE_CODES = { component = 0, shared = 1, relationship = 2, event = 3 }

--- The callbacks that differ between this library's documents and those of Python Relics. An entity's "position" is its
--- index in the document's order.
---@class relics.saves.Dialect
--- Returns what the document says of a type, and whether the type was shared.
---@field savedType fun(name: string, relationship: relics.saves.Use): relics.saves.SavedType, boolean?
---@field entity fun(value: any, key: string): integer Returns the id for an entity field's value, or zero.
---@field any fun(value: any, key: string): any Returns the Lua value for an `any` field's value, which is not null.
---@field tables? any[] The Lua tables that `any` values refer to by number.
---@field locateComponent fun(name: string, position: integer) Moves the source to one component of an entity.
--- Moves the source to the payload of one of an entity's edges.
---@field locateEdge fun(name: string, position: integer, index: integer)
--- Returns the number of the shared value that an entity's value stands for, or nil to add it as a new one.
---@field findShared fun(binding: relics.saves.BoundType, value: any, position: integer): integer?

--- A type that the image will have.
---@class relics.saves.BoundType: relics.saves.Binding
---@field number integer Its number in the image.
---@field key string Its name in the document.
---@field edges? table A relationship's edges so far, as parallel lists.

--- An image under construction. Its lists of strings hold items that are already packed.
---@class relics.saves.Builder
---@field source relics.saves.Source The document's source, for errors.
---@field dialect relics.saves.Dialect The callbacks for the document's format.
---@field skip? boolean Undeclared types are left out, instead of being an error.
--- The results of `bind`, by its `relationship` and `name`.
---@field bindings table<relics.saves.Use, table<string, relics.saves.BoundType|false>>
---@field types relics.saves.BoundType[] The image's types, by number.
---@field skipped table<string, true> The names of the types that were left out.
---@field strings table<string|integer, integer|string> The items of STRS, and also each text's number, by the text.
---@field values any[] The values of `any` fields, by number. `finish` fills them in.
---@field valueCount integer How many numbers have been given to such values.
---@field deferred function[] The functions with which `finish` fills in `values`.
---@field decode fun(codec: function, value: any): any Applies a field's decoder to a value.
---@field shared string[] The items of SHRD: the shared values.
---@field sharedTypes relics.saves.BoundType[] The type of each shared value.
---@field prefabs string[] The items of PRFB.
---@field prefabNumbers table<string, integer> Each prefab's number, by its name.
---@field groups string[] The items of ROWS.
---@field seenSystems string[] The first list of SEEN: the names of the systems with `changed` queries.
---@field seen string[] The second list of SEEN: the rows whose changes those systems have seen.
---@field sections table<string, string> The content of the sections of `saves.extensions`, by tag.
---@field group? table The latest entities, not yet packed. They have one prefab and the same components.
local Builder = {}
Builder.__index = Builder

--- Starts an empty image.
---@param source relics.saves.Source
---@param dialect relics.saves.Dialect
---@param skip? boolean
---@return relics.saves.Builder
function Builder.new(source, dialect, skip)
  return setmetatable({
    source = source,
    dialect = dialect,
    skip = skip,
    bindings = { [false] = {}, [true] = {}, event = {} },
    types = {},
    skipped = {},
    strings = {},
    values = {},
    valueCount = 0,
    deferred = {},
    decode = state.codecRunner(),
    shared = {},
    sharedTypes = {},
    prefabs = {},
    prefabNumbers = {},
    groups = {},
    seenSystems = {},
    seen = {},
    sections = {},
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
Builder.packList = packList

--- Returns the declared type for a type of the document, and adds it to the image; false if it is skipped. The first
--- call for a type can raise, so the source's current object must be one that uses the type.
---@param name string
---@param relationship relics.saves.Use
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

--- Returns the cell that an image holds for a field's Lua value, or for one element of an array field.
---@param kind string
---@param value any
---@return number|boolean
function Builder:cell(kind, value)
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

--- Converts the document's value for a field to its Lua value. A missing value gives the field's default.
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

--- Numbers the values of an `any` field, and packs the numbers as a column. The values can refer to any entity, so
--- converting them is deferred until `finish`.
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
  self.deferred[#self.deferred + 1] = function()
    for row = 1, count do
      locate(row)
      self.values[before + row] = self:fieldValue(binding, index, column[row], optional)
    end
  end
  return packColumn("u32", numbers)
end

--- Packs one field of a list of objects: one column, or one for each element of an array field.
---@param binding relics.saves.BoundType
---@param index integer
---@param objects table[]
---@param locate fun(row: integer)
---@param optional? boolean
---@return string
function Builder:packField(binding, index, objects, locate, optional)
  local field, values = binding.fields[index], {}
  local kind, key = field.kind.name, field.key
  for row = 1, #objects do
    values[row] = objects[row][key]
  end
  if kind == "any" then return self:packAnys(binding, index, values, #objects, locate, optional) end
  local needsNoConversion = field.count == 0 and not field.saved and kind ~= "string" and kind ~= "entity"
  local packed = needsNoConversion and core.packColumn(values, field.kind.code, #objects)
  if packed then return packed end

  local columns = {}
  for element = 1, math.max(field.count, 1) do
    columns[element] = {}
  end
  for row = 1, #objects do
    locate(row)
    local value = self:fieldValue(binding, index, values[row], optional)
    if field.count == 0 then columns[1][row] = self:cell(kind, value) end
    for element = 1, field.count do
      columns[element][row] = self:cell(kind, value[element])
    end
  end
  for element, column in ipairs(columns) do
    columns[element] = packColumn(kind, column)
  end
  return concat(columns)
end

--- Checks a list of objects of one type, and packs them as a block: the columns of each field in turn.
---@param binding relics.saves.BoundType
---@param objects any[]
---@param locate fun(row: integer) Moves the source to one of the objects.
---@param optional? boolean
---@return string
function Builder:packBlock(binding, objects, locate, optional)
  local invalid, parts = core.findInvalid(objects, binding.keys), {}
  if invalid then
    locate(invalid)
    schema.checkKeys(self.source, binding, objects[invalid])
  end
  for index = 1, #binding.fields do
    parts[index] = self:packField(binding, index, objects, locate, optional)
  end
  return concat(parts)
end

--- Checks the source's current object, and packs it as a block of one row.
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

--- Packs one value of a prefab, for `addPrefab`.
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

--- Defines a prefab, or without `values` only names one. Add all definitions before the first entity.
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

--- Packs one component of a group's entities: a block, or a column of the numbers of shared values.
---@param binding relics.saves.BoundType
---@param values any[]
---@param positions integer[]
---@return string
function Builder:packComponents(binding, values, positions)
  local dialect = self.dialect
  local function locate(row) dialect.locateComponent(binding.key, positions[row]) end
  if binding.role ~= "shared" then return self:packBlock(binding, values, locate) end
  for row = 1, #values do
    locate(row)
    values[row] = dialect.findShared(binding, values[row], positions[row]) or self:addShared(binding, values[row])
  end
  return packColumn("u32", values)
end

--- Packs the open group, if there is one, as an item of ROWS.
function Builder:closeGroup()
  local group, columns = self.group, {}
  if not group then return end
  for _, name in ipairs(group.names) do
    self.dialect.locateComponent(name, group.positions[1])
    local binding = self:bind(name, false)
    if binding then
      columns[#columns + 1] = pack("<I4", binding.number)
        .. self:packComponents(binding, group.values[name], group.positions)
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

--- Adds an entity after the others. Its components are only read when its group closes. This call may close the
--- previous group, and so move the source.
---@param position integer Its position in the document.
---@param slot integer
---@param prefab string?
---@param components table<string, any> By the document's type names.
function Builder:addEntity(position, slot, prefab, components)
  local group = self.group
  if
    not (group and group.prefab == prefab and #group.slots < MAX_GROUP_SIZE and hasSameComponents(group, components))
  then
    self:closeGroup()
    group = { prefab = prefab, slots = {}, positions = {}, names = json.keys(components), values = {} }
    for _, name in ipairs(group.names) do
      group.values[name] = {}
    end
    self.group = group
  end
  local row, names, values = #group.slots + 1, group.names, group.values
  group.slots[row], group.positions[row] = slot, position
  for i = 1, #names do
    values[names[i]][row] = components[names[i]]
  end
end

---@param binding relics.saves.BoundType
---@return table
local function edgesOf(binding)
  binding.edges = binding.edges
    or { sources = {}, targets = {}, payloads = {}, positions = {}, indices = {}, ranks = {}, lastSource = {} }
  return binding.edges
end

--- Adds the edge that is the document's current object. One entity's edges of a type must be added one after another.
---@param binding relics.saves.BoundType
---@param position integer The position of its source entity.
---@param index integer Its index among that entity's edges of this type.
---@param from integer The source entity's slot.
---@param to integer The target's slot.
---@param payload any
function Builder:addEdge(binding, position, index, from, to, payload)
  local edges = edgesOf(binding)
  local row = #edges.sources + 1
  if edges.lastSource[to] == from then self.source:fail("bad_file", "an edge to this target comes twice") end
  edges.lastSource[to], edges.sources[row], edges.targets[row] = from, from, to
  edges.positions[row], edges.indices[row], edges.payloads[row] = position, index, payload == nil and NONE or payload
end

--- Sets the order in which the edges to a target were linked. Sources that are left out come last.
---@param binding relics.saves.BoundType
---@param to integer The target's slot.
---@param ranks table<integer, integer> Each source's rank in that order, by its slot.
function Builder.orderSources(binding, to, ranks) edgesOf(binding).ranks[to] = ranks end

--- Packs one relationship's part of EDGE.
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
  local function locate(row) self.dialect.locateEdge(binding.key, edges.positions[row], edges.indices[row]) end
  local ends = packColumn("u32", edges.sources) .. packColumn("u32", edges.targets)
  return pack("<I4", #order) .. ends .. packColumn("u32", order) .. self:packBlock(binding, edges.payloads, locate)
end

--- Adds a system that has a `changed` query. Add all entities first, and then the systems in the order in which their
--- queries last ran.
---@param name string
---@param slots table<string, integer[]> By type, the entities whose latest change this system was the first to see.
function Builder:addSeen(name, slots)
  self:closeGroup()
  self.seenSystems[#self.seenSystems + 1] = pack(NAME, name)
  for key, list in pairs(slots) do
    local binding, rows = self.bindings[false][key], {}
    for i, slot in ipairs(list) do
      rows[2 * i - 1], rows[2 * i] = slot, #self.seenSystems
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

--- The content of the CLCK section.
---@class relics.saves.Clocks
---@field epoch integer The number of ticks so far.
---@field backlog number The seconds that no fixed step has used yet.
---@field random integer[] The four words of the random generator's state.
--- The timers of the systems that are waiting for their next run.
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

--- Packs the content of PART.
---@param slots table<integer, integer>
---@return string
local function packPart(slots)
  local ids = {}
  for slot in pairs(slots) do
    ids[#ids + 1] = slot
  end
  table.sort(ids)
  for i, slot in ipairs(ids) do
    ids[i] = (slots[slot] & layout.LAST_GENERATION) << 32 | slot
  end
  return pack("<I4", #ids) .. packColumn("i64", ids)
end

--- Completes the image. Its header and checksum are left as zeros, because it never leaves the process.
---@param clocks relics.saves.Clocks
---@param slots integer[] Each slot's state: its generation, plus `layout.LIVE` if it has an entity.
---@param free integer[]? The free slots, the next to be used first. Nil for a part of a world, whose `slots` has gaps.
---@return relics.saves.Content
function Builder:finish(clocks, slots, free)
  self:closeGroup()
  local types, edges = {}, {}
  for i, binding in ipairs(self.types) do
    types[i] = packType(binding)
    if binding.role == "relationship" then edges[#edges + 1] = self:packEdges(binding) end
  end
  for _, fill in ipairs(self.deferred) do
    fill()
  end
  local sections = {
    TYPE = packList(types),
    CLCK = packClocks(clocks),
    SLOT = free and pack("<I4", #slots) .. packColumn("u32", slots) .. pack("<I4", #free) .. packColumn("u32", free)
      or packPart(slots),
    PRFB = packList(self.prefabs),
    ROWS = packList(self.groups),
    EDGE = concat(edges),
    SHRD = packList(self.shared),
    STRS = packList(self.strings --[[@as string[] ]]),
    SEEN = packList(self.seenSystems) .. packList(self.seen),
    SCRP = "",
  }
  local parts = { ("\0"):rep(layout.HEADER_SIZE) }
  local function add(tag, content)
    parts[#parts + 1] = pack("<c4i8", tag, #content)
    parts[#parts + 1] = content
  end
  for _, tag in ipairs(layout.FIRST_SECTIONS) do
    add(tag == "SLOT" and not free and layout.PART or tag, sections[tag])
  end
  for _, extension in ipairs(extensions) do
    add(extension.tag, self.sections[extension.tag] or "")
  end
  for _, tag in ipairs(layout.LAST_SECTIONS) do
    add(tag, sections[tag])
  end
  parts[#parts + 1] = ("\0"):rep(layout.CHECKSUM_SIZE)
  return { bytes = concat(parts), values = self.values, skipped = self.skipped }
end

return Builder
