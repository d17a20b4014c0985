--- Turns the document of a Python Relics save into an image, through `saves.builder`. Such a save has no schemas, so
--- each type's fields are inferred from its values. Its ids are texts such as "ship_17", and each gets a new id.
local Builder = require "relics.saves.builder"
local Source = require "relics.saves.source"
local core = require "relics.saves.native"
local json = require "relics.json.exact"
local layout = require "relics.saves.layout"
local state = require "relics.saves.state"

local python = {}

local DOCUMENT = Source.keys "metadata prefabs entities components relationships relics"
local METADATA = Source.keys "version epoch created_at world_id relic_name"
local PREFAB = Source.keys "components"
local ENTITY = Source.keys "prefab created_epoch"
local EDGE = Source.keys "target edge"
local SLOT_BITS = layout.SLOT_BITS
local TYPO_DISTANCE = 2 -- The most edits by which a key can differ from a field and count as a misspelling.
local MAX_COMPARED = 48 -- Only so many bytes of a name count.
local EXACT = { bare = true, lossy = true } -- How values are encoded to compare them as text.

--- How many values of each type there are, and how many of them have each key.
---@alias relics.saves.KeyCounts table<string, { values: integer, keys: table<string, integer> }>

--- Counts one value of the type `name`, and its keys.
---@param keyCounts relics.saves.KeyCounts
---@param name string
---@param value table<string, any>
local function countKeys(keyCounts, name, value)
  local entry = keyCounts[name] or { values = 0, keys = {} }
  local keys = entry.keys
  keyCounts[name], entry.values = entry, entry.values + 1
  for key in pairs(value) do
    keys[key] = (keys[key] or 0) + 1
  end
end

--- Checks a map of prefabs, calls `visit` for each of their values, and returns their names in the file's order. The
--- map is the document's member `section`, or without that the whole document.
---@param source relics.saves.Source
---@param prefabs any
---@param section string?
---@param visit fun(prefab: string, name: string, value: table<string, any>)
---@return string[] names
function python.eachPrefabValue(source, prefabs, section, visit)
  local function at(...)
    if section then return source:at(section, ...) end
    source:at(...)
  end
  at()
  local names = json.keys(source:object(prefabs))
  for _, prefab in ipairs(names) do
    at(prefab)
    source:name(prefab)
    local components = source:object(source:record(prefabs[prefab], PREFAB).components, "components")
    for _, name in ipairs(json.keys(components)) do
      at(prefab, "components", name)
      visit(prefab, name, source:object(components[name]))
    end
  end
  return names
end

--- Whether `a` becomes `b` in at most so many insertions, deletions and replacements.
---@param a string
---@param b string
---@param edits integer
---@return boolean
local function isWithinEdits(a, b, edits)
  if a == b or edits == 0 or math.abs(#a - #b) > edits then return a == b end
  local restA, restB = a:sub(2), b:sub(2)
  if a:byte() == b:byte() then return isWithinEdits(restA, restB, edits) end
  edits = edits - 1
  return isWithinEdits(restA, restB, edits) or isWithinEdits(restA, b, edits) or isWithinEdits(a, restB, edits)
end

--- Whether a key looks like another spelling of one of the names. The rule decides which saves load, so it must not
--- follow that of "did you mean", which is narrower.
---@param key string
---@param names string[] In lower case, without underscores.
---@return boolean
local function resembles(key, names)
  key = key:lower():gsub("_", "")
  local edits = math.min(TYPO_DISTANCE, #key // 2)
  for _, name in ipairs(names) do
    if isWithinEdits(key:sub(1, MAX_COMPARED), name:sub(1, MAX_COMPARED), edits) then return true end
  end
  return false
end

--- Infers a saved type from its values. Python writes every field of every value, so an undeclared key that all values
--- have is a field that has since been dropped, unless it resembles a declared field that no value has. Any other
--- undeclared key is a mistake, and will be an error.
---@param name string
---@param relationship boolean
---@param entry { values: integer, keys: table<string, integer> }
---@param skip? boolean A key that only resembles a field may be dropped too.
---@return relics.saves.SavedType
local function inferType(name, relationship, entry, skip)
  local declared, absent, droppable = core.findType(name, relationship), {}, {}
  for _, field in ipairs(declared and not skip and declared:fields() or {}) do
    if not entry.keys[field.name] then absent[#absent + 1] = field.name:lower():gsub("_", "") end
  end
  for key, count in pairs(entry.keys) do
    droppable[key] = count == entry.values and not resembles(key, absent) or nil
  end
  return { names = json.keys(entry.keys), droppable = droppable }
end

--- The state of one import. An entity's "position" is its index in `names`.
---@class relics.saves.PythonImport
---@field source relics.saves.Source The file, for errors.
---@field document table The document that is being read.
---@field builder relics.saves.Builder The image that is being made.
---@field names string[] Python's ids, in the document's order.
---@field positions table<string, integer> The position of each of Python's ids.
---@field ids integer[] The new id of each entity, by position.
---@field prefabs string[] The name of each entity's prefab, by position.
--- The prefabs' shared values, by prefab and type: each as JSON text, with its number in the builder.
---@field shared table<string, table<string, { text: string, number: integer }>>
--- The key counts of components under false, and those of relationships under true.
---@field keyCounts table<boolean, relics.saves.KeyCounts>

---@param source relics.saves.Source
---@param document table
---@return integer epoch
local function readMetadata(source, document)
  source:at "metadata"
  local version = source:object(document.metadata).version
  if version ~= nil and not tostring(version):find "^1%.0$" and version ~= 1 then
    local message = 'the save has version %s, and this library reads version "1.0" of Python Relics'
    source:fail("bad_file", message:format(Source.show(version)), "version")
  end
  source:at()
  source:record(document, DOCUMENT)
  source:at "metadata"
  local metadata = source:record(document.metadata, METADATA)
  if version == nil then source:expected('a save, with a "format" or a "metadata.version"', nil) end
  return source:integer(metadata.epoch or 0, "epoch", 0, math.maxinteger)
end

---@param job relics.saves.PythonImport
---@param name any
---@param key? string
---@return integer
local function positionOf(job, name, key)
  return job.positions[name]
    or job.source:fail("bad_file", ("entity %s is not in the save"):format(Source.show(name)), key)
end

--- Returns each entity's components, by position. The document groups them by type.
---@param job relics.saves.PythonImport
---@return table<string, table>[]
local function gatherComponents(job)
  local source, components = job.source, {}
  for position in ipairs(job.names) do
    components[position] = {}
  end
  source:at "components"
  for name, values in pairs(source:object(job.document.components)) do
    source:at("components", name)
    for entity, value in pairs(source:object(values)) do
      components[positionOf(job, entity, entity)][name] = source:object(value, entity)
      countKeys(job.keyCounts[false], name, value)
    end
  end
  return components
end

--- Checks every edge, and calls `visit` while that edge is the source's current object.
---@param job relics.saves.PythonImport
---@param visit fun(name: string, from: integer, index: integer, to: integer, payload: table<string, any>)
local function eachEdge(job, visit)
  local source, relationships = job.source, job.document.relationships
  source:at "relationships"
  for _, name in ipairs(json.keys(source:object(relationships))) do
    local sources = {}
    source:at("relationships", name)
    for entity, edges in pairs(source:object(relationships[name])) do
      if source:array(edges, entity)[1] ~= nil then sources[#sources + 1] = positionOf(job, entity, entity) end
    end
    table.sort(sources)
    for _, from in ipairs(sources) do
      for i, edge in ipairs(relationships[name][job.names[from]]) do
        source:at("relationships", name, job.names[from], i)
        local to = positionOf(job, source:record(edge, EDGE).target, "target")
        visit(name, from, i, to, source:object(edge.edge, "edge"))
      end
    end
  end
end

---@param job relics.saves.PythonImport
local function readPrefabs(job)
  local builder, values, shared = job.builder, {}, job.shared
  local names = python.eachPrefabValue(job.source, job.document.prefabs, "prefabs", function(prefab, name, value)
    local binding, number = builder:bind(name, false), nil
    if not binding then return end
    values[prefab], shared[prefab] = values[prefab] or {}, shared[prefab] or {}
    if binding.role == "shared" then
      local text = json.encode(value, EXACT)
      number = builder:addShared(binding, value, true)
      shared[prefab][name] = { text = text, number = number }
    end
    table.insert(values[prefab], builder:prefabValue(binding, value, number))
  end)
  for _, prefab in ipairs(names) do
    builder:addPrefab(prefab, values[prefab] or {})
  end
end

---@param job relics.saves.PythonImport
---@param components table<string, table>[]
local function readEntities(job, components)
  local source = job.source
  for position, name in ipairs(job.names) do
    source:at("entities", name)
    source:record(job.document.entities[name], ENTITY)
    local start = name:reverse():match "^%d+_()"
    if not start then source:expected("an id such as ship_17", name) end
    local prefab = name:sub(1, -start)
    job.prefabs[position] = prefab
    job.builder:addEntity(
      position,
      job.ids[position] & SLOT_BITS,
      prefab ~= "" and source:name(prefab) or nil,
      components[position]
    )
  end
end

--- Picks ids that the world has never given out, so that no prefab or query that it keeps comes to refer to a loaded
--- entity by chance.
---@param unused integer[] Such an id for each of the world's slots, or zero.
---@param count integer
---@return integer[] ids
---@return integer[] slots The state of each slot.
---@return integer[] free
local function allocateIds(unused, count)
  local ids, slots, free = {}, {}, {}
  while #ids < count or #slots < #unused do
    local slot = #slots + 1
    local id = unused[slot] or slot
    if id == 0 then
      slots[slot] = layout.LAST_GENERATION
    elseif #ids < count then
      slots[slot], ids[#ids + 1] = layout.LIVE | id >> 32, id
    else
      slots[slot], free[#free + 1] = id >> 32, slot
    end
  end
  return ids, slots, free
end

--- Python saves a copy of a shared value for each entity. If a copy equals its prefab's value, this returns that
--- value's number, so that it is shared again.
---@param job relics.saves.PythonImport
---@param binding relics.saves.BoundType
---@param value table
---@param position integer
---@return integer?
local function findShared(job, binding, value, position)
  local values = job.shared[job.prefabs[position]]
  local original = values and values[binding.key]
  return original and original.text == json.encode(value, EXACT) and original.number or nil
end

--- Returns the new id for an entity field's value, which is Python's id as text or as { prefab, sequence }. An entity
--- that is not in the save gives zero.
---@param job relics.saves.PythonImport
---@param value any
---@param key string
---@return integer
local function entityField(job, value, key)
  local sequence = type(value) == "table" and type(value.prefab) == "string" and Source.toInteger(value.sequence)
  if sequence then value = value.prefab .. "_" .. sequence end
  if type(value) ~= "string" then job.source:expected("an entity's id", value, key) end
  return job.ids[job.positions[value]] or 0
end

--- Reads the document of a Python Relics save.
---@param world relics.World
---@param source relics.saves.Source
---@param document table
---@param mode relics.saves.Mode
---@return relics.saves.Content
function python.import(world, source, document, mode)
  local skip, epoch = mode.skip, readMetadata(source, document)
  source:at "entities"
  local names, positions, keyCounts = json.keys(source:object(document.entities)), {}, { [false] = {}, [true] = {} }
  for position, name in ipairs(names) do
    positions[name] = position
  end
  local ids, slots, free = allocateIds(mode.ids and {} or core.nextIds(world), #names) -- A merge picks its own.
  local job =
    { source = source, document = document, names = names, positions = positions, ids = ids, keyCounts = keyCounts }
  job.prefabs, job.shared = {}, {}
  job.builder = Builder.new(source, {
    savedType = function(name, use) return inferType(name, use == true, keyCounts[use][name], skip) end,
    entity = function(value, key) return entityField(job, value, key) end,
    any = function(value) return value end,
    locateComponent = function(name, position) source:at("components", name, names[position]) end,
    locateEdge = function(name, position, i) source:at("relationships", name, names[position], i, "edge") end,
    findShared = function(binding, value, position) return findShared(job, binding, value, position) end,
  }, skip)
  local components = gatherComponents(job)
  python.eachPrefabValue(source, document.prefabs, "prefabs", function(_, ...) countKeys(keyCounts[false], ...) end)
  eachEdge(job, function(name, _, _, _, payload) countKeys(keyCounts[true], name, payload) end)

  readPrefabs(job)
  readEntities(job, components)
  eachEdge(job, function(name, from, index, to, payload)
    local binding = job.builder:bind(name, true)
    if binding then job.builder:addEdge(binding, from, index, ids[from] & SLOT_BITS, ids[to] & SLOT_BITS, payload) end
  end)
  local content = job.builder:finish({ epoch = epoch, backlog = 0, random = { 1, 0, 0, 0 }, systems = {} }, slots, free)
  content.ids = {}
  for position, name in ipairs(names) do
    content.ids[name] = state.futureHandle(world, mode, ids[position])
  end
  return content
end

return python
