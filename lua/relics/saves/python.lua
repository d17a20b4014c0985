--- Reads the saves of Python Relics. They hold no schemas, so what the fields were is judged from the values.
local Builder = require "relics.saves.builder"
local Source = require "relics.saves.source"
local core = require "relics.saves.native"
local json = require "relics.json.exact"
local layout = require "relics.saves.layout"

local python = {}

local DOCUMENT = Source.keys "metadata prefabs entities components relationships relics"
local METADATA = Source.keys "version epoch created_at world_id relic_name"
local PREFAB = Source.keys "components"
local ENTITY = Source.keys "prefab created_epoch"
local EDGE = Source.keys "target edge"
local SLOT_BITS = layout.SLOT_BITS
local TYPO_DISTANCE = 2
local EXACT = { bare = true, lossy = true }

--- How many values of each type there are, and how many of them have each key.
---@alias relics.saves.Census table<string, { values: integer, keys: table<string, integer> }>

---@param census relics.saves.Census
---@param name string
---@param value table<string, any>
function python.tally(census, name, value)
  local entry = census[name] or { values = 0, keys = {} }
  local keys = entry.keys
  census[name], entry.values = entry, entry.values + 1
  for key in pairs(value) do
    keys[key] = (keys[key] or 0) + 1
  end
end

--- Checks a map of prefabs, at `section` of the document or as the whole of it, and calls `visit` for each value.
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

--- Whether a key looks like another spelling of one of the names.
---@param key string
---@param names string[] In lower case, without underscores.
---@return boolean
local function resembles(key, names)
  key = key:lower():gsub("_", "")
  for _, name in ipairs(names) do
    if name == key then return true end
  end
  local nearest, distance = core.nearest(key, names)
  return nearest ~= nil and distance <= math.min(TYPO_DISTANCE, #key // 2)
end

--- Python writes every field of every value. So an undeclared key that all values have is a field that has since been
--- dropped, unless it resembles a declared field that none has. Any other is a slip.
---@param name string
---@param relationship boolean
---@param entry { values: integer, keys: table<string, integer> }
---@param skip? boolean What only resembles a field is dropped too.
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

---@class relics.saves.PythonImport
---@field source relics.saves.Source
---@field document table
---@field builder relics.saves.Builder
---@field names string[] Python's ids, in order.
---@field places table<string, integer> Of each in `names`.
---@field ids integer[] Ours, by place.
---@field prefabs string[] Of each entity.
---@field shared table<string, table<string, { text: string, number: integer }>> By prefab and type.
---@field census table<boolean, relics.saves.Census> By whether they are relationships.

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
local function placeOf(job, name, key)
  return job.places[name]
    or job.source:fail("bad_file", ("entity %s is not in the save"):format(Source.show(name)), key)
end

--- The components of each entity.
---@param job relics.saves.PythonImport
---@return table<string, table>[]
local function gatherComponents(job)
  local source, components = job.source, {}
  for place in ipairs(job.names) do
    components[place] = {}
  end
  source:at "components"
  for name, values in pairs(source:object(job.document.components)) do
    source:at("components", name)
    for entity, value in pairs(source:object(values)) do
      components[placeOf(job, entity, entity)][name] = source:object(value, entity)
      python.tally(job.census[false], name, value)
    end
  end
  return components
end

--- Checks every edge, and calls `visit` with the source at it.
---@param job relics.saves.PythonImport
---@param visit fun(name: string, from: integer, index: integer, to: integer, payload: table<string, any>)
local function eachEdge(job, visit)
  local source, relationships = job.source, job.document.relationships
  source:at "relationships"
  for _, name in ipairs(json.keys(source:object(relationships))) do
    local sources = {}
    source:at("relationships", name)
    for entity, edges in pairs(source:object(relationships[name])) do
      if source:array(edges, entity)[1] ~= nil then sources[#sources + 1] = placeOf(job, entity, entity) end
    end
    table.sort(sources)
    for _, from in ipairs(sources) do
      for i, edge in ipairs(relationships[name][job.names[from]]) do
        source:at("relationships", name, job.names[from], i)
        local to = placeOf(job, source:record(edge, EDGE).target, "target")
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
  for place, name in ipairs(job.names) do
    source:at("entities", name)
    source:record(job.document.entities[name], ENTITY)
    local start = name:reverse():match "^%d+_()"
    if not start then source:expected("an id such as ship_17", name) end
    local prefab = name:sub(1, -start)
    job.prefabs[place] = prefab
    job.builder:addEntity(
      place,
      job.ids[place] & SLOT_BITS,
      prefab ~= "" and source:name(prefab) or nil,
      components[place]
    )
  end
end

--- Ids that the world has never given out, so that no prefab or query of its own comes to name a loaded entity.
---@param world relics.World
---@param count integer
---@return integer[] ids
---@return integer[] slots The state of each.
---@return integer[] free
local function allotIds(world, count)
  local unused, ids, slots, free = core.nextIds(world), {}, {}, {}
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

--- Python saves a copy of a shared value for each entity. One that equals its prefab's is shared again.
---@param job relics.saves.PythonImport
---@param binding relics.saves.BoundType
---@param value table
---@param place integer
---@return integer?
local function findShared(job, binding, value, place)
  local values = job.shared[job.prefabs[place]]
  local original = values and values[binding.key]
  return original and original.text == json.encode(value, EXACT) and original.number or nil
end

--- The id for an entity field's value: an id's text, or its prefab and sequence. One that was removed gives zero.
---@param job relics.saves.PythonImport
---@param value any
---@param key string
---@return integer
local function entityField(job, value, key)
  local sequence = type(value) == "table" and type(value.prefab) == "string" and Source.toInteger(value.sequence)
  if sequence then value = value.prefab .. "_" .. sequence end
  if type(value) ~= "string" then job.source:expected("an entity's id", value, key) end
  return job.ids[job.places[value]] or 0
end

--- Reads a document.
---@param world relics.World
---@param source relics.saves.Source
---@param document table
---@param skip? boolean Leaves out undeclared types.
---@return relics.saves.Content
function python.import(world, source, document, skip)
  local epoch = readMetadata(source, document)
  source:at "entities"
  local names, places, census = json.keys(source:object(document.entities)), {}, { [false] = {}, [true] = {} }
  for place, name in ipairs(names) do
    places[name] = place
  end
  local ids, slots, free = allotIds(world, #names)
  local job = { source = source, document = document, names = names, places = places, ids = ids, census = census }
  job.prefabs, job.shared = {}, {}
  job.builder = Builder.new(source, {
    savedType = function(name, relationship) return inferType(name, relationship, census[relationship][name], skip) end,
    entity = function(value, key) return entityField(job, value, key) end,
    any = function(value) return value end,
    locateComponent = function(name, place) source:at("components", name, names[place]) end,
    locateEdge = function(name, place, index) source:at("relationships", name, names[place], index, "edge") end,
    findShared = function(binding, value, place) return findShared(job, binding, value, place) end,
  }, skip)
  local components = gatherComponents(job)
  python.eachPrefabValue(source, document.prefabs, "prefabs", function(_, ...) python.tally(census[false], ...) end)
  eachEdge(job, function(name, _, _, _, payload) python.tally(census[true], name, payload) end)

  readPrefabs(job)
  readEntities(job, components)
  eachEdge(job, function(name, from, index, to, payload)
    local binding = job.builder:bind(name, true)
    if binding then job.builder:addEdge(binding, from, index, ids[from] & SLOT_BITS, ids[to] & SLOT_BITS, payload) end
  end)
  local content = job.builder:finish({ epoch = epoch, backlog = 0, random = { 1, 0, 0, 0 }, systems = {} }, slots, free)
  content.ids = {}
  for place, name in ipairs(names) do
    content.ids[name] = core.handle(world, ids[place])
  end
  return content
end

return python
