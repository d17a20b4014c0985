--- Turns a binary image into the document that a JSON or SQLite save holds.
local core = require "relics.saves.native"
local json = require "relics.json"
local layout = require "relics.saves.layout"
local native = require "relics.native"
local single = require("relics.json.native").single
local tags = require "relics.saves.tags"

local export = {}

local unpack, null, NAME = string.unpack, json.null, layout.NAME

--- An image that this library has just written, so it is trusted.
---@class relics.saves.Image
---@field bytes string
---@field position integer
---@field starts table<string, integer> Of each section.
---@field types table[]
---@field converters table<string, fun(lane: any): any> By kind.
local Image = {}
Image.__index = Image

--- The next number or string.
---@param format string
---@return any
function Image:take(format)
  local value
  value, self.position = unpack(format, self.bytes, self.position)
  return value
end

--- The results of `read` for each of the items that follow a count.
---@param read fun(): any
---@return any[]
function Image:list(read)
  local items = json.array {}
  for i = 1, self:take "<I4" do
    items[i] = read()
  end
  return items
end

---@param format string
---@param count integer
---@return any[]
function Image:column(format, count)
  local column, bytes, position = {}, self.bytes, self.position
  for i = 1, count do
    column[i], position = unpack(format, bytes, position)
  end
  self.position = position
  return column
end

--- The fields of `count` values, as objects.
---@param savedType table
---@param count integer
---@return table[]
function Image:block(savedType, count)
  local objects = {}
  for i = 1, count do
    objects[i] = {}
  end
  for _, field in ipairs(savedType.fields) do
    local name, convert = field.name, self.converters[field.kind.name]
    for element = math.min(field.count, 1), field.count do
      local column = self:column("<" .. field.kind.format, count)
      for i = 1, count do
        local value = column[i]
        if convert then value = convert(value) end
        if element == 0 then
          objects[i][name] = value
        elseif element == 1 then
          objects[i][name] = { value }
        else
          objects[i][name][element] = value
        end
      end
    end
  end
  return objects
end

---@param bytes string
---@param converters table<string, function> For the kinds whose lanes are not their values. A string's gets its text.
---@return relics.saves.Image
function export.open(bytes, converters)
  local image = setmetatable({ bytes = bytes, position = layout.HEADER_SIZE + 1, starts = {} }, Image)
  for _ in ipairs(layout.SECTIONS) do
    local tag, size = image:take "c4", image:take "<i8"
    image.starts[tag], image.position = image.position, image.position + size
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
    bool = function(lane) return lane ~= 0 end,
    string = function(number) return converters.string(strings[number] or "") end,
  }, { __index = converters })
  return image
end

--- The shared values.
---@return { type: string, fields: table }[]
function Image:sharedValues()
  self.position = self.starts.SHRD
  return self:list(function()
    local savedType = self.types[self:take "<I4"]
    return { type = savedType.name, fields = self:block(savedType, 1)[1] }
  end)
end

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
    value.fields = self:block(savedType, 1)[1]
  end
  return value
end

--- The defined prefabs, and the names of all by their numbers.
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
  document.random = image:column("<i8", 4)
  for i, word in ipairs(document.random) do
    document.random[i] = ("%016x"):format(word) -- as text, which no JSON tool will round
  end
  document.clocks.systems = image:list(
    function()
      return { name = image:take(NAME), ticks = image:take "<I4", elapsed = image:take "<d", accrued = image:take "<d" }
    end
  )
end

--- Adds the id allocator, and returns the id that each slot has or will have next.
---@param image relics.saves.Image
---@param document table
---@return integer[]
local function addSlots(image, document)
  image.position = image.starts.SLOT
  local ids = image:column("<I4", image:take "<I4")
  for slot, state in ipairs(ids) do
    ids[slot] = (state & layout.LAST_GENERATION) << 32 | slot
  end
  document.slots = #ids
  document.free = image:list(function() return ids[image:take "<I4"] end)
  return ids
end

--- Adds the entities, and returns each one's place among them by its slot.
---@param image relics.saves.Image
---@param document table
---@param ids integer[]
---@param prefabNames string[]
---@return integer[]
local function addEntities(image, document, ids, prefabNames)
  local entities, places = json.array {}, {}
  image.position = image.starts.ROWS
  for _ = 1, image:take "<I4" do
    local prefab, count, before = prefabNames[image:take "<I4"], image:take "<I4", #entities
    for i, slot in ipairs(image:column("<I4", count)) do
      entities[before + i], places[slot] = { id = ids[slot], prefab = prefab, components = {} }, before + i
    end
    for _ = 1, image:take "<I4" do
      local savedType = image.types[image:take "<I4"]
      local values = savedType.role == "shared" and image:column("<I4", count) or image:block(savedType, count)
      for i = 1, count do
        entities[before + i].components[savedType.name] = values[i]
      end
    end
  end
  document.entities = entities
  return places
end

--- Appends to the list `entity[section][name]`.
---@param entity table
---@param section string
---@param name string
---@param item any
function export.append(entity, section, name, item)
  local lists = entity[section] or {}
  local list = lists[name] or {}
  entity[section], lists[name], list[#list + 1] = lists, list, item
end

---@param image relics.saves.Image
---@param savedType table
---@param entities table[]
---@param places integer[]
local function addEdges(image, savedType, entities, places)
  local count = image:take "<I4"
  local sources, targets, order = image:column("<I4", count), image:column("<I4", count), image:column("<I4", count)
  for i, payload in ipairs(image:block(savedType, count)) do
    local edge = { target = entities[places[targets[i]]].id, edge = savedType.fields[1] and payload or nil }
    export.append(entities[places[sources[i]]], "relationships", savedType.name, edge)
  end
  -- A target lists its sources only if they were not linked in the order in which the document has them.
  local latest, disordered = {}, {}
  for _, index in ipairs(order) do
    local place, target = places[sources[index + 1]], targets[index + 1]
    if place < (latest[target] or 0) then disordered[target] = true end
    latest[target] = place
  end
  for _, index in ipairs(order) do
    local target = targets[index + 1]
    if disordered[target] then
      export.append(entities[places[target]], "incoming", savedType.name, entities[places[sources[index + 1]]].id)
    end
  end
end

--- The document of a world, from what `state.capture` gave.
---@param world relics.World
---@param bytes string
---@param values any[]
---@param once table
---@return table
function export.document(world, bytes, values, once)
  local encode, finish = tags.encoder(world, values)
  local image = export.open(bytes, {
    f64 = tags.fromFloat,
    f32 = function(number) return tags.fromFloat(single(number)) end,
    string = tags.fromString,
    entity = function(id) return id ~= 0 and id or null end,
    any = function(number) return encode(values[number]) end,
  })
  local document = { format = "relics-lua", version = layout.VERSION, types = describeTypes(image) }
  local prefabNames
  addClocks(image, document)
  document.prefabs, prefabNames = image:prefabs()
  document.shared = image:sharedValues()
  local places = addEntities(image, document, addSlots(image, document), prefabNames)
  image.position = image.starts.EDGE
  for _, savedType in ipairs(image.types) do
    if savedType.role == "relationship" then addEdges(image, savedType, document.entities, places) end
  end
  document.resources, document.tables = finish()
  document.once = json.array {}
  for i, key in ipairs(core.sortedKeys(world, once)) do
    document.once[i] = tags.fromString(key)
  end
  return document
end

--- As `json.encode`. Values have been checked by now, but a name may not be UTF-8.
---@param value any
---@param options? relics.json.EncodeOptions
---@return string
function export.encode(value, options)
  local ok, text = pcall(json.encode, value, options)
  if not ok and tostring(text):find("UTF-8", 1, true) then
    native.raise("bad_value", "only a binary save can hold a type, field, prefab or system whose name is not UTF-8")
  end
  return ok and text or error(text, 0)
end

local FIRST = { "$dead", "id", "name", "type", "role", "target", "prefab", "components", "relationships" }

--- The members of a document in the order in which they are written, and how many of their levels get a line each.
local MEMBERS = {
  { "format", 0 },
  { "version", 0 },
  { "metadata", 0 },
  { "clocks", 2 },
  { "random", 0 },
  { "types", 1 },
  { "prefabs", 3 },
  { "shared", 1 },
  { "entities", 1 },
  { "slots", 0 },
  { "free", 0 },
  { "resources", 3 },
  { "tables", 2 },
  { "once", 1 },
}

--- A document as JSON, laid out so that a change to an entity changes one line.
---@param document table
---@return string
function export.text(document)
  local parts = {}
  for i, member in ipairs(MEMBERS) do
    local key, levels = member[1], member[2]
    parts[#parts + 1] = ('%s\n  "%s": '):format(i == 1 and "{" or ",", key)
    parts[#parts + 1] = export.encode(document[key], { indent = levels, margin = 1, first = FIRST })
  end
  parts[#parts + 1] = "\n}\n"
  return table.concat(parts)
end

return export
