--- Turns the document of one of this library's JSON or SQLite saves into an image, through `saves.builder`. People edit
--- these saves, so it checks everything, and each error names the member at fault.
local Builder = require "relics.saves.builder"
local Source = require "relics.saves.source"
local core = require "relics.saves.native"
local extensions = require "relics.saves.extensions"
local json = require "relics.json.exact"
local layout = require "relics.saves.layout"
local tags = require "relics.saves.tags"

local LIVE, SLOT_BITS = layout.LIVE, layout.SLOT_BITS
local MAX_UNLISTED_SLOTS = 1 << 20 -- So that a small file cannot ask for much memory.
local MAX_ID = layout.LAST_GENERATION << 32 | SLOT_BITS
local MAX_ELEMENTS = 1024

-- The keys that each kind of object may have.
local DOCUMENT = Source.keys [[
  format version partial metadata clocks random types prefabs shared entities slots free seen resources tables once
]]
for _, extension in ipairs(extensions) do
  DOCUMENT[extension.key] = true
end
local METADATA = Source.keys "epoch created_at relic_name"
local CLOCKS = Source.keys "backlog systems"
local CLOCK = Source.keys "name ticks elapsed accrued"
local TYPE = Source.keys "role fields"
local ROLES = Source.keys "component shared relationship event"
local SHARED = Source.keys "type fields"
local PREFAB = Source.keys "name values"
local PREFAB_VALUE = Source.keys "type target fields shared given"
local ENTITY = Source.keys "id prefab components relationships incoming"
local SEEN = Source.keys "name components"
local RUN = Source.keys "first count step"
local EDGE = Source.keys "target edge"

--- The state of one import.
---@class relics.saves.Import
---@field source relics.saves.Source The file, for errors.
---@field document table The document that is being read.
---@field builder relics.saves.Builder The image that is being made.
---@field slots integer[] Each slot's state: its generation, plus LIVE if it has an entity.
---@field idCount integer How many ids have been read from `entities` and `free`.
---@field highest integer The highest slot among those ids.
---@field highestList? string|integer The list that had that id, for an error.
---@field highestIndex? string|integer Its index in that list.
--- The edges that came before their targets, to check later: { target, entity index, type, edge index }.
---@field forwardEdges table[]
---@field shared table<integer, integer> The builder's number for each of the document's shared values.
local Import = {}
Import.__index = Import

---@param source relics.saves.Source
---@param document table
local function checkVersion(source, document)
  source:at()
  local version = Source.toInteger(document.version)
  if version and version > layout.VERSION then
    local message = ("the save has version %d, which is newer than this library's %d"):format(version, layout.VERSION)
    source:fail("bad_file", message, "version")
  end
  source:record(document, DOCUMENT)
  if document.format ~= "relics-lua" then source:expected('"relics-lua"', document.format, "format") end
  if not version or version < 1 then source:expected("the version 1 or 2", document.version, "version") end
  if document.entities == nil then source:expected("the list of entities", nil, "entities") end
end

--- Whether the document is of a part of a world. Such a one must not have what loading it would ignore.
---@param source relics.saves.Source
---@param document table
---@return boolean
local function readPartial(source, document)
  if not source:boolean(document.partial, "partial") then return false end
  for _, key in ipairs { "slots", "free", "resources", "once" } do
    if document[key] ~= nil then source:fail("bad_file", ("a part of a world has no '%s'"):format(key), key) end
  end
  return true
end

--- A clock that is left out is zero.
---@param source relics.saves.Source
---@param value any
---@param key string
---@return number
local function seconds(source, value, key) return source:seconds(value == nil and 0 or value, key) end

---@param source relics.saves.Source
---@param document table
---@return relics.saves.Clocks
local function readClocks(source, document)
  source:at "metadata"
  local epoch = source:integer(source:record(document.metadata, METADATA).epoch, "epoch", 0, math.maxinteger)
  source:at "clocks"
  local saved = source:record(document.clocks, CLOCKS)
  local clocks = { epoch = epoch, backlog = seconds(source, saved.backlog, "backlog"), systems = {}, random = {} }
  for i, clock in ipairs(source:array(saved.systems, "systems")) do
    source:at("clocks", "systems", i)
    source:record(clock, CLOCK)
    clocks.systems[i] = {
      name = source:name(clock.name, "name"),
      ticks = source:integer(clock.ticks, "ticks", 0, 0xffffffff),
      elapsed = clock.elapsed == "Infinity" and math.huge or seconds(source, clock.elapsed, "elapsed"),
      accrued = seconds(source, clock.accrued, "accrued"),
    }
  end
  source:at "random"
  local words, bits = source:array(document.random), 0
  for i = 1, math.max(#words, 4) do
    if i > 4 or type(words[i]) ~= "string" or #words[i] ~= 16 or words[i]:find "%X" then
      source:expected("four strings of 16 hexadecimal digits", words[i], i)
    end
    clocks.random[i] = tonumber(words[i], 16)
    bits = bits | clocks.random[i]
  end
  if bits == 0 then source:fail("bad_file", "the random state cannot be all zeros") end
  return clocks
end

---@param source relics.saves.Source
---@param document table
---@return table<string, table>
local function readTypes(source, document)
  local types = {}
  source:at "types"
  for name, saved in pairs(source:object(document.types)) do
    source:at("types", name)
    if not ROLES[source:record(saved, TYPE).role] then
      source:expected('"component", "shared", "relationship" or "event"', saved.role, "role")
    end
    source:at("types", name, "fields")
    local fields = {}
    for key, text in pairs(source:object(saved.fields)) do
      local kind, count = tostring(text):match "^(%w+)%[([1-9]%d?%d?%d?)%]$"
      fields[key] = { kind = type(text) == "string" and layout.KINDS[kind or text], count = tonumber(count) or 0 }
      if not fields[key].kind or fields[key].count > MAX_ELEMENTS then source:expected("a field's kind", text, key) end
    end
    types[name] = { role = saved.role, names = json.keys(fields), droppable = fields, fields = fields }
  end
  return types
end

--- Checks and counts an id that is the current object's member `key`. Returns its slot and its generation.
---@param job relics.saves.Import
---@param value any
---@param key string|integer
---@return integer, integer
local function takeSlot(job, value, key)
  local id = job.source:id(value, key)
  job.idCount = job.idCount + 1
  if id & SLOT_BITS > job.highest then
    job.highest, job.highestList, job.highestIndex = id & SLOT_BITS, job.source.path[1], job.source.path[2] or key
  end
  return id & SLOT_BITS, id >> 32
end

--- Checks and counts the document's free ids, and returns them with their runs written out.
---@param job relics.saves.Import
---@return integer[]
local function readFreeIds(job)
  local source, ids = job.source, {}
  local function add(id, key)
    local slot, generation = takeSlot(job, id, key)
    ids[#ids + 1] = generation << 32 | slot
  end
  local mayHaveRuns, budget = Source.toInteger(job.document.version) > 1, layout.MAX_RUN_IDS
  source:at "free"
  for i, item in ipairs(source:array(job.document.free)) do
    if mayHaveRuns and type(item) == "table" then
      source:at("free", i)
      local first = source:id(source:record(item, RUN).first, "first")
      local count, step =
        source:integer(item.count, "count", 1, budget), source:integer(item.step, "step", -MAX_ID, MAX_ID)
      for n = 0, count - 1 do
        add(first + n * step, "step")
      end
      budget = budget - count
      source:at "free"
    else
      add(item, i)
    end
  end
  return ids
end

--- Sets the state of each slot that has no entity, and returns the free ones. A slot that the document does not name is
--- never used again.
---@param job relics.saves.Import
---@return integer[]
local function readFreeSlots(job)
  local source, slots, free, ids = job.source, job.slots, {}, readFreeIds(job)
  local maxSlot = job.idCount + MAX_UNLISTED_SLOTS
  source:at(job.highestList, job.highestIndex)
  if job.highest > maxSlot then source:fail("bad_file", "the id is too high for a save of this size") end
  source:at()
  -- `slots` becomes an array first. As keys of a hash table, the ids of a few short runs could collide for minutes.
  local count = math.max(job.highest, source:integer(job.document.slots or 0, "slots", 0, maxSlot))
  for slot = 1, count do
    slots[slot] = slots[slot] or false
  end
  for _, id in ipairs(ids) do
    local slot = id & SLOT_BITS
    if not slots[slot] then
      slots[slot], free[#free + 1] = id >> 32, slot
    end
  end
  for slot = 1, count do
    slots[slot] = slots[slot] or layout.LAST_GENERATION
  end
  return free
end

--- Whether the id is that of an entity that has been read from the document.
---@param job relics.saves.Import
---@param id integer
---@return boolean
local function isListed(job, id) return job.slots[id & SLOT_BITS] == LIVE | id >> 32 end
Import.isListed = isListed

---@param job relics.saves.Import
local function readShared(job)
  local source, builder = job.source, job.builder
  source:at "shared"
  for i, shared in ipairs(source:array(job.document.shared)) do
    source:at("shared", i)
    local binding = builder:bind(source:name(source:record(shared, SHARED).type, "type"), false)
    if binding then
      binding.role = "shared"
      source:at("shared", i, "fields")
      job.shared[i] = builder:addShared(binding, shared.fields)
    end
  end
end

--- Returns the builder's number for the document's shared value number `value`; nil if `value` is not a number.
---@param job relics.saves.Import
---@param binding relics.saves.BoundType
---@param value any
---@param key? string
---@return integer?
local function findShared(job, binding, value, key)
  if type(value) ~= "number" then return nil end
  local number = job.shared[value]
  if job.builder.sharedTypes[number] ~= binding then
    job.source:expected("the number of a shared " .. binding.name, value, key)
  end
  return number
end

--- Checks and packs a prefab's value, which is the source's current object; nil if its type is skipped.
---@param job relics.saves.Import
---@param value table
---@return string?
function Import.prefabValue(job, value)
  local source = job.source
  local name = source:name(source:record(value, PREFAB_VALUE).type, "type")
  local binding = job.builder:bind(name, value.target ~= nil)
  if not binding then return nil end
  local shared = value.shared ~= nil
    and findShared(job, binding, source:integer(value.shared, "shared", 1, SLOT_BITS), "shared")
  local object = shared and job.document.shared[value.shared].fields or value.fields or {}
  local target, given = value.target ~= nil and source:id(value.target, "target"), value.given ~= nil and {}
  for _, key in ipairs(source:array(value.given, "given")) do
    if not binding.keys[key] then source:expected("the name of a field", key, "given") end
    given[key] = true
  end
  source.path[#source.path + 1] = "fields"
  return job.builder:prefabValue(binding, object, shared or nil, target or nil, given or nil)
end

---@param job relics.saves.Import
local function readPrefabs(job)
  local source = job.source
  source:at "prefabs"
  for i, prefab in ipairs(source:array(job.document.prefabs)) do
    local values = {}
    source:at("prefabs", i)
    for j, value in ipairs(source:array(source:record(prefab, PREFAB).values, "values")) do
      source:at("prefabs", i, "values", j)
      values[#values + 1] = job:prefabValue(value)
    end
    source:at("prefabs", i)
    job.builder:addPrefab(source:name(prefab.name, "name"), values)
  end
end

---@param job relics.saves.Import
---@param index integer
---@param slot integer
---@param name string
---@param edges any
local function readEdges(job, index, slot, name, edges)
  local source = job.source
  source:at("entities", index, "relationships", name)
  local binding = job.builder:bind(name, true)
  if not binding then return end
  for i, edge in ipairs(source:array(edges)) do
    source:at("entities", index, "relationships", name, i)
    local target = source:id(source:record(edge, EDGE).target, "target")
    if not isListed(job, target) then job.forwardEdges[#job.forwardEdges + 1] = { target, index, name, i } end
    job.builder:addEdge(binding, index, i, slot, target & SLOT_BITS, edge.edge)
  end
end

---@param job relics.saves.Import
---@param index integer
---@param slot integer
---@param name string
---@param ids any
local function readIncoming(job, index, slot, name, ids)
  job.source:at("entities", index, "incoming", name)
  local binding, ranks = job.builder:bind(name, true), {}
  for i, id in ipairs(job.source:array(ids)) do
    ranks[job.source:id(id, i) & SLOT_BITS] = i
  end
  if binding then Builder.orderSources(binding, slot, ranks) end
end

--- Reads the `relationships` or the `incoming` of an entity.
---@param job relics.saves.Import
---@param index integer
---@param slot integer
---@param entity table
---@param section string
---@param read function
local function readLists(job, index, slot, entity, section, read)
  job.source:at("entities", index)
  for name, list in pairs(job.source:object(entity[section], section)) do
    read(job, index, slot, name, list)
  end
end

---@param job relics.saves.Import
---@param entities any[]
---@param before integer How many have been read already.
local function readEntityBatch(job, entities, before)
  local source, builder, slots, invalid = job.source, job.builder, job.slots, core.findInvalid(entities, ENTITY)
  for i = 1, #entities do
    local entity, index = entities[i], before + i
    source:at("entities", index)
    if i == invalid then source:record(entity, ENTITY) end
    local slot, generation = takeSlot(job, entity.id, "id")
    if slots[slot] then source:fail("bad_file", "another entity has this id, or its low 32 bits", "id") end
    slots[slot] = LIVE | generation
    local prefab = entity.prefab ~= nil and entity.prefab ~= json.null and source:name(entity.prefab, "prefab") or nil
    builder:addEntity(index, slot, prefab, source:object(entity.components, "components"))
    if entity.relationships ~= nil then readLists(job, index, slot, entity, "relationships", readEdges) end
    if entity.incoming ~= nil then readLists(job, index, slot, entity, "incoming", readIncoming) end
  end
end

---@param job relics.saves.Import
local function readEntities(job)
  local source, entities, count = job.source, job.document.entities, 0
  source:at "entities"
  if type(entities) == "function" then
    for batch in entities do
      readEntityBatch(job, batch, count)
      count = count + #batch
    end
  else
    readEntityBatch(job, source:array(entities), 0)
  end
  for _, edge in ipairs(job.forwardEdges) do
    local target, index, name, i = table.unpack(edge)
    source:at("entities", index, "relationships", name, i)
    if not isListed(job, target) then
      source:fail("bad_file", ("entity %d is not in the save"):format(target), "target")
    end
  end
end

--- Reads `seen`. It may still name an entity or a type that has been edited out of the document; those are ignored.
---@param job relics.saves.Import
local function readSeen(job)
  local source = job.source
  source:at "seen"
  for i, system in ipairs(source:array(job.document.seen)) do
    source:at("seen", i)
    local name, slots = source:name(source:record(system, SEEN).name, "name"), {}
    for key, ids in pairs(source:object(system.components, "components")) do
      local list = {}
      source:at("seen", i, "components", key)
      for j, value in ipairs(source:array(ids)) do
        local id = source:id(value, j)
        if isListed(job, id) then list[#list + 1] = id & SLOT_BITS end
      end
      slots[key] = list
    end
    job.builder:addSeen(name, slots)
  end
end

---@param job relics.saves.Import
local function readExtensions(job)
  job.builder:closeGroup()
  for _, extension in ipairs(extensions) do
    local member = job.document[extension.key]
    if member ~= nil then
      job.source:at(extension.key)
      job.builder.sections[extension.tag] = extension.import(job, member)
    end
  end
end

---@param source relics.saves.Source
---@param document table
---@return table<string, true>
local function readOnce(source, document)
  local once = {}
  source:at "once"
  for i, key in ipairs(source:array(document.once)) do
    once[tags.toString(key) or source:expected("a string", key, i)] = true
  end
  return once
end

local UNDESCRIBED = { names = {}, droppable = {} }

--- Reads a document. It decodes Lua values in place, so the document cannot be read again.
---@param world relics.World
---@param source relics.saves.Source
---@param document table
---@param mode relics.saves.Mode
---@return relics.saves.Content
return function(world, source, document, mode)
  checkVersion(source, document)
  local partial = readPartial(source, document)
  local clocks, types = readClocks(source, document), readTypes(source, document)
  local job =
    { source = source, document = document, slots = {}, idCount = 0, highest = 0, forwardEdges = {}, shared = {} }
  setmetatable(job, Import)
  source:at()
  local tables = source:array(document.tables, "tables")
  local decode
  job.builder = Builder.new(source, {
    savedType = function(name) return types[name] or UNDESCRIBED, types[name] and types[name].role == "shared" end,
    entity = function(value, key) return source:id(value, key) end,
    any = function(value, key) return decode(value, key) end,
    tables = tables,
    locateComponent = function(name, position) source:at("entities", position, "components", name) end,
    locateEdge = function(name, position, i) source:at("entities", position, "relationships", name, i, "edge") end,
    findShared = function(binding, value) return findShared(job, binding, value) end,
  }, mode.skip)
  readShared(job)
  readPrefabs(job)
  readEntities(job)
  readSeen(job)
  readExtensions(job)
  local free = not partial and readFreeSlots(job) or nil
  decode = tags.decoder(world, mode, source, tables, function(id) return isListed(job, id) end)
  source:at()
  local resources = decode(document.resources == nil and {} or document.resources, "resources", true)
  local content = job.builder:finish(clocks, job.slots, free)
  if not partial then
    content.resources, content.once = resources, readOnce(source, document)
  end
  return content
end
