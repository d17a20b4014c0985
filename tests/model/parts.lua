--- The model's parts of worlds: saving the matches of a query, and merging them into a live world.
local store = require "tests.model.store"
local timers = require "tests.model.timers"
local trees = require "tests.model.trees"

local parts = {}

local function any() return true end

--- Copies entities with `create`, and returns the copies by original. References that leave the list are dropped.
--- A copy `sharesPrefab` if its original did, and then has the value that the prefab has now.
local function copyAll(originals, create)
  local copies, records, fields = {}, {}, {}
  for _, original in ipairs(originals) do
    local copy = create(original)
    copies[original], copy.name, copy.switchedOff = copy, original.name, original.switchedOff
  end
  for _, original in ipairs(originals) do
    for _, record in ipairs(original.records) do
      if not record.target or copies[record.target] then
        local own = store.copy(record.fields)
        own.to = own.to and parts.counterpart(copies, own.to)
        local template = record.type.shared
          and store.find(original.home.prefabs[original.origin] or {}, record.type, any)
        local sharesPrefab = template and (record.sharesPrefab or template.fields == record.fields)
        fields[record.fields] = fields[record.fields] or record.sharesPrefab and template.fields or own
        records[record] = { type = record.type, owner = copies[original], target = copies[record.target] }
        records[record].fields, records[record].staged = fields[record.fields], true
        records[record].sharesPrefab = not record.sharesPrefab and sharesPrefab
        table.insert(copies[original].records, records[record])
      end
    end
  end
  for _, original in ipairs(originals) do
    for _, record in ipairs(original.inbound) do
      copies[original].inbound[#copies[original].inbound + 1] = records[record]
    end
  end
  return copies
end

--- What a copied entity field holds.
function parts.counterpart(copies, entity) return copies[entity] or false end

function parts.take(world, query)
  local chosen = {}
  for _, match in ipairs(query:entities()) do
    trees.subtree(match, chosen)
  end
  local originals = store.filter(world.entities, function(entity) return store.setOf(chosen)[entity] end)
  table.sort(originals, function(a, b) return a:id() & 0xffffffff < b:id() & 0xffffffff end)
  local copies = copyAll(originals, function(entity) return store.newEntity(world, entity:id(), entity.origin) end)

  local part = { entities = {}, timers = {} }
  for i, original in ipairs(originals) do
    part.entities[i] = copies[original]
  end
  local owned = store.filter(world.timers, function(timer) return copies[timer.owner] end)
  table.sort(owned, timers.precedes)
  for i, timer in ipairs(owned) do
    part.timers[i] = { seconds = timer.due - world.seconds, event = timer.event, owner = copies[timer.owner] }
  end
  return part
end

function parts.merge(world, part)
  local copies, ids = copyAll(part.entities, function(saved) return world:create(saved.origin) end), {}
  for saved, copy in pairs(copies) do
    ids[saved:id()] = copy
  end
  for _, timer in ipairs(part.timers) do
    world:after(timer.seconds, timer.event, copies[timer.owner])
  end
  world:flush()
  return { ids = ids }
end

return parts
