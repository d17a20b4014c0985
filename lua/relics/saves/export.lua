--- Turns a binary image into a document, the Lua table that a JSON or SQLite save holds, and writes a document as JSON.
--- Entities stay in columns until they are written, so no Lua table is made for each. See docs/formats.md.
local core = require "relics.saves.native"
local extensions = require "relics.saves.extensions"
local json = require "relics.json.exact"
local layout = require "relics.saves.layout"
local native = require "relics.native"
local single = require("relics.json.native").single
local tags = require "relics.saves.tags"

local export = {}

local unpack, null, NAME = string.unpack, json.null, layout.NAME
local MIN_RUN = 8 -- Fewer free ids than this are shorter as they are.

--- A reader of an image that this library has just written, so it checks nothing.
---@class relics.saves.Image
---@field bytes string The image.
---@field compressed boolean Whether it came with runs of slots.
---@field prefabNames string[] The prefabs' names by number, once they have been read.
---@field position integer The next byte to read.
---@field starts table<string, integer> The position of each section's content, by its tag.
---@field sizes table<string, integer> The size of each section's content, by its tag.
---@field types table[] The saved types by number, each with its `name`, `role` and `fields`.
---@field converters table<string, fun(cell: any): any> By kind, the function that turns a cell into a value.
local Image = {}
Image.__index = Image

--- Reads one number or string in a format of `string.unpack`.
---@param format string
---@return any
function Image:take(format)
  local value
  value, self.position = unpack(format, self.bytes, self.position)
  return value
end

--- Reads a count, calls `read` that many times, and returns the results.
---@param read fun(): any
---@return any[]
function Image:list(read)
  local items = json.array {}
  for i = 1, self:take "<I4" do
    items[i] = read()
  end
  return items
end

--- Reads a column of `count` cells.
---@param kind string
---@param count integer
---@return any[] column
---@return boolean finite
function Image:column(kind, count)
  local column, position, finite = core.readColumn(self.bytes, self.position, layout.KINDS[kind].code, count)
  self.position = position
  return column, finite
end

--- Reads a column, and passes each cell through the converter of its kind.
---@param kind string
---@param count integer
---@return any[]
function Image:convertedColumn(kind, count)
  local column, finite = self:column(kind, count)
  local convert = self.converters[kind]
  if not convert or kind == "f64" and finite then return column end
  for i = 1, count do
    column[i] = convert(column[i])
  end
  return column
end

--- Reads a block of `count` values, and returns a list for each field, by the field's name.
---@param savedType table
---@param count integer
---@return table<string, any[]>
function Image:block(savedType, count)
  local columns = {}
  for _, field in ipairs(savedType.fields) do
    local column = field.count > 0 and {} or self:convertedColumn(field.kind.name, count)
    for element = 1, field.count do
      for i, value in ipairs(self:convertedColumn(field.kind.name, count)) do
        column[i] = column[i] or {}
        column[i][element] = value
      end
    end
    columns[field.name] = column
  end
  return columns
end

--- One row of a block, as an object.
---@param columns table<string, any[]>
---@param row integer
---@return table<string, any>
local function objectAt(columns, row)
  local object = {}
  for name, column in pairs(columns) do
    object[name] = column[row]
  end
  return object
end

--- Opens an image, and reads its types and strings.
---@param bytes string
---@param converters table<string, function> By kind. "string" is required, and gets the text, not the cell.
---@return relics.saves.Image
function export.open(bytes, converters)
  local plain, code, message = core.decompress(bytes)
  local image = setmetatable({ position = layout.HEADER_SIZE + 1, starts = {}, sizes = {} }, Image)
  image.bytes = plain or native.raise(code, message)
  image.compressed = #image.bytes ~= #bytes
  while not image.starts.SCRP do
    local tag, size = image:take "c4", image:take "<i8"
    image.starts[tag], image.sizes[tag], image.position = image.position, size, image.position + size
  end
  image.position = image.starts.TYPE
  image.types = image:list(function()
    local savedType = { name = image:take(NAME), role = layout.ROLES[image:take "B"] }
    savedType.fields = image:list(
      function() return { name = image:take(NAME), kind = layout.KINDS[image:take "B"], count = image:take "<I4" } end
    )
    return savedType
  end)
  image.position = image.starts.STRS
  local strings = image:list(function() return image:take(NAME) end)
  image.converters = setmetatable({
    string = function(number) return converters.string(strings[number] or "") end,
  }, { __index = converters })
  return image
end

--- Reads the shared values.
---@return { type: string, fields: table }[]
function Image:sharedValues()
  self.position = self.starts.SHRD
  return self:list(function()
    local savedType = self.types[self:take "<I4"]
    return { type = savedType.name, fields = objectAt(self:block(savedType, 1), 1) }
  end)
end

--- Reads one value of a prefab.
---@return table
function Image:prefabValue()
  local savedType, target = self.types[self:take "<I4"], self:take "<i8"
  local value, given = { type = savedType.name, target = target ~= 0 and target or nil }, json.array {}
  for _, field in ipairs(savedType.fields) do
    if self:take "B" ~= 0 then given[#given + 1] = field.name end
  end
  value.given = #given < #savedType.fields and given or nil
  if savedType.role == "shared" then
    value.shared = self:take "<I4"
  else
    value.fields = objectAt(self:block(savedType, 1), 1)
  end
  return value
end

--- Reads the prefabs. Returns those that are defined, and the names of all by their numbers.
---@return { name: string, values: table[] }[], string[]
function Image:prefabs()
  local defined = json.array {}
  self.position = self.starts.PRFB
  local names = self:list(function()
    local name = self:take(NAME)
    if self:take "B" ~= 0 then
      defined[#defined + 1] = { name = name, values = self:list(function() return self:prefabValue() end) }
    end
    return name
  end)
  self.prefabNames = names
  return defined, names
end

---@param image relics.saves.Image
---@return table<string, table>
local function describeTypes(image)
  local types = {}
  for _, savedType in ipairs(image.types) do
    local fields = {}
    for _, field in ipairs(savedType.fields) do
      fields[field.name] = field.kind.name .. (field.count > 0 and ("[%d]"):format(field.count) or "")
    end
    types[savedType.name] = { role = savedType.role, fields = fields }
  end
  return types
end

---@param image relics.saves.Image
---@param document table
local function addClocks(image, document)
  image.position = image.starts.CLCK
  document.metadata = { epoch = image:take "<i8" }
  document.clocks = { backlog = image:take "<d" }
  document.random = image:column("i64", 4)
  for i, word in ipairs(document.random) do
    document.random[i] = ("%016x"):format(word) -- As text, which no JSON tool will round.
  end
  document.clocks.systems = image:list(function()
    local name, ticks = image:take(NAME), image:take "<I4"
    return { name = name, ticks = ticks, elapsed = tags.fromFloat(image:take "<d"), accrued = image:take "<d" }
  end)
end

--- Returns a list of ids with each long arithmetic progression as one run, as version 2 allows.
---@param ids integer[]
---@return (integer|table)[]
local function withRuns(ids)
  local list, at, budget = json.array {}, 1, layout.MAX_RUN_IDS
  while ids[at] do
    local first, count = ids[at], 1
    local step = (ids[at + 1] or first) - first
    while count < budget and ids[at + count] == first + count * step do
      count = count + 1
    end
    if count < MIN_RUN then
      list[#list + 1], at = first, at + 1
    else
      list[#list + 1], at, budget = { first = first, count = count, step = step }, at + count, budget - count
    end
  end
  return list
end

--- Adds `slots` and `free` to the document, and returns the id that each slot has or will have next.
---@param image relics.saves.Image
---@param document table
---@return integer[]
local function addSlots(image, document)
  image.position = image.starts.SLOT or image.starts[layout.PLAIN_SLOTS]
  local ids = image:column("u32", image:take "<I4")
  for slot, state in ipairs(ids) do
    ids[slot] = (state & layout.LAST_GENERATION) << 32 | slot
  end
  document.slots = #ids
  local free = json.array((image:column("u32", image:take "<I4")))
  for i, slot in ipairs(free) do
    free[i] = ids[slot]
  end
  document.free = image.compressed and withRuns(free) or free
  return ids
end

--- Marks the document as that of a part of a world, and returns the ids of its entities by their slots.
---@param image relics.saves.Image
---@param document table
---@return table<integer, integer>
local function addPart(image, document)
  local ids = {}
  image.position, document.partial = image.starts[layout.PART], true
  for _, id in ipairs((image:column("i64", image:take "<I4"))) do
    ids[id & layout.SLOT_BITS] = id
  end
  return ids
end

--- Entities of one prefab with the same components, in columns.
---@class relics.saves.Group
---@field prefab? string The name of their prefab.
---@field ids integer[] The id of each row.
--- Each component has its fields' `columns`, or else the number of each row's `shared` value.
---@field components { name: string, columns: table<string, any[]>?, shared: integer[]? }[]
---@field relationships table<integer, table<string, table[]>> The outgoing edges, by row and then by type.
--- The ids of the sources of incoming edges, by row and then by type, where their order must be saved.
---@field incoming table<integer, table<string, integer[]>>

--- Where each entity is. Each field is indexed by slot.
---@class relics.saves.Locations
---@field ids integer[] The entity's id.
---@field groups relics.saves.Group[] Its group.
---@field rows integer[] Its row in that group.
---@field ranks integer[] Its position among all the document's entities.

---@param image relics.saves.Image
---@param locations relics.saves.Locations Its `groups`, `rows` and `ranks` are filled in if the image has edges.
---@param prefabNames string[]
---@return relics.saves.Group[]
local function readGroups(image, locations, prefabNames)
  local hasEdges, rank = image.sizes.EDGE > 0, 0
  image.position = image.starts.ROWS
  return image:list(function()
    local prefab, count = prefabNames[image:take "<I4"], image:take "<I4"
    local group = { prefab = prefab, ids = image:column("u32", count), relationships = {}, incoming = {} }
    for row, slot in ipairs(group.ids) do
      group.ids[row], rank = locations.ids[slot], rank + 1
      if hasEdges then
        locations.groups[slot], locations.rows[slot], locations.ranks[slot] = group, row, rank
      end
    end
    group.components = image:list(function()
      local savedType = image.types[image:take "<I4"]
      if savedType.role == "shared" then return { name = savedType.name, shared = image:column("u32", count) } end
      return { name = savedType.name, columns = image:block(savedType, count) }
    end)
    return group
  end)
end

--- Appends an item to the list `holder[key][name]`, making the tables that are missing.
---@param holder table
---@param key string|integer
---@param name string
---@param item any
function export.append(holder, key, name, item)
  local lists = holder[key] or {}
  local list = lists[name] or {}
  holder[key], lists[name], list[#list + 1] = lists, list, item
end

---@param image relics.saves.Image
---@param savedType table
---@param locations relics.saves.Locations
local function addEdges(image, savedType, locations)
  local count, name, ids, groups, rows =
    image:take "<I4", savedType.name, locations.ids, locations.groups, locations.rows
  local sources, targets, order = image:column("u32", count), image:column("u32", count), image:column("u32", count)
  local columns = image:block(savedType, count)
  for i, source in ipairs(sources) do
    local edge = { target = ids[targets[i]], edge = savedType.fields[1] and objectAt(columns, i) or nil }
    export.append(groups[source].relationships, rows[source], name, edge)
  end
  -- A target lists its sources only if they were not linked in the order in which the document has them.
  local latest, disordered = {}, {}
  for _, index in ipairs(order) do
    local rank, target = locations.ranks[sources[index + 1]], targets[index + 1]
    if rank < (latest[target] or 0) then disordered[target] = true end
    latest[target] = rank
  end
  for _, index in ipairs(order) do
    local target = targets[index + 1]
    if disordered[target] then export.append(groups[target].incoming, rows[target], name, ids[sources[index + 1]]) end
  end
end

--- For each system with a `changed` query, the entities whose latest change it was the first to see, by type.
---@param image relics.saves.Image
---@param ids integer[] By slot.
---@return table[]
local function readSeen(image, ids)
  image.position = image.starts.SEEN
  local systems = image:list(function() return { name = image:take(NAME), components = {} } end)
  image:list(function()
    local name = image.types[image:take "<I4"].name
    local rows = image:column("u32", 2 * image:take "<I4")
    for i = 1, #rows, 2 do
      export.append(systems[rows[i + 1]], "components", name, ids[rows[i]])
    end
  end)
  return systems
end

--- Returns a world's document, given the results of `state.capture`. Its `entities` are a list of groups.
---@param world relics.World
---@param bytes string
---@param values any[]
---@param once table
---@return table
function export.document(world, bytes, values, once)
  local encode, finish
  local image = export.open(bytes, {
    f64 = tags.fromFloat,
    f32 = function(number) return tags.fromFloat(single(number)) end,
    string = tags.fromString,
    entity = function(id) return id ~= 0 and id or null end,
    any = function(number) return encode(values[number]) end,
  })
  local partial = image.starts[layout.PART] ~= nil
  encode, finish = tags.encoder(world, values, partial)
  local document =
    { format = "relics-lua", version = unpack("<I4", bytes, layout.VERSION_AT), types = describeTypes(image) }
  local prefabNames
  addClocks(image, document)
  document.prefabs, prefabNames = image:prefabs()
  document.shared = image:sharedValues()
  local locations = { ids = (partial and addPart or addSlots)(image, document), groups = {}, rows = {}, ranks = {} }
  document.entities = readGroups(image, locations, prefabNames)
  image.position = image.starts.EDGE
  for _, savedType in ipairs(image.types) do
    if savedType.role == "relationship" then addEdges(image, savedType, locations) end
  end
  for _, extension in ipairs(extensions) do
    image.position = image.starts[extension.tag]
    if image.position then document[extension.key] = extension.export(image, locations.ids) end
  end
  document.seen = image.starts.SEEN and readSeen(image, locations.ids)
  document.resources, document.tables = finish()
  document.once = not partial and json.array {} or nil
  for i, key in ipairs(core.sortedKeys(world, once)) do
    document.once[i] = tags.fromString(key)
  end
  return document
end

--- As `json.encode`, with a clearer error for text that is not UTF-8. Values have been checked or tagged by now, so
--- such text can only be a name.
---@param value any
---@param options? relics.json.exact.EncodeOptions
---@return string
function export.encode(value, options)
  local ok, text = pcall(json.encode, value, options)
  if not ok and tostring(text):find("UTF-8", 1, true) then
    native.raise(
      "bad_value",
      "only a binary save can hold a type, field, prefab, child, class or system whose name is not UTF-8"
    )
  end
  return ok and text or error(text, 0)
end

--- The keys that are written before all others in an object.
local FIRST = { "$dead", "$class", "id", "name", "type", "role", "target" }

--- A document's members in the order in which they are written. The number is the member's `indent` for `json.encode`.
local MEMBERS = {
  { "format", 0 },
  { "version", 0 },
  { "partial", 0 },
  { "metadata", 0 },
  { "clocks", 2 },
  { "random", 0 },
  { "types", 1 },
  { "prefabs", 3 },
  { "shared", 1 },
  { "entities" },
  { "slots", 0 },
  { "free", 0 },
  { "seen", 3 },
  { "resources", 3 },
  { "tables", 2 },
  { "once", 1 },
}
for _, extension in ipairs(extensions) do
  MEMBERS[#MEMBERS + 1] = { extension.key, extension.indent }
end

--- Returns a line of JSON for each of a group's entities, each with a comma before it.
---@param group relics.saves.Group
---@return string
local function groupText(group)
  local prefab = group.prefab and ', "prefab": ' .. export.encode(group.prefab) or ""
  local template, text = { { ',\n    {"id": ', group.ids } }, prefab .. ', "components": {'
  for i, component in ipairs(group.components) do
    text = ("%s%s%s: "):format(text, i > 1 and ", " or "", export.encode(component.name))
    if component.shared then
      template[#template + 1], text = { text, component.shared }, ""
    else
      text = text .. "{"
      for j, name in ipairs(json.keys(component.columns)) do
        text = ("%s%s%s: "):format(text, j > 1 and ", " or "", export.encode(name))
        template[#template + 1], text = { text, component.columns[name] }, ""
      end
      text = text .. "}"
    end
  end
  local ending =
    { text .. "}", { ', "relationships": ', group.relationships }, { ', "incoming": ', group.incoming }, "}" }
  return json.encodeRows(
    table.move(ending, 1, #ending, #template + 1, template),
    #group.ids,
    { indent = 0, first = FIRST }
  )
end

---@param parts string[]
---@param groups relics.saves.Group[]
local function addEntityLines(parts, groups)
  parts[#parts + 1] = "["
  for i, group in ipairs(groups) do
    parts[#parts + 1] = i == 1 and groupText(group):sub(2) or groupText(group)
  end
  parts[#parts + 1] = groups[1] and "\n  ]" or "]"
end

--- Writes a document as JSON, laid out so that a change to an entity changes one line.
---@param document table
---@return string
function export.text(document)
  local parts = {}
  for i, member in ipairs(MEMBERS) do
    local key, levels = member[1], member[2]
    if document[key] then parts[#parts + 1] = ('%s\n  "%s": '):format(i == 1 and "{" or ",", key) end
    if not levels then
      addEntityLines(parts, document[key])
    elseif document[key] then
      parts[#parts + 1] = export.encode(document[key], { indent = levels, margin = 1, first = FIRST })
    end
  end
  parts[#parts + 1] = "\n}\n"
  return table.concat(parts)
end

return export
