--- The two sides on which a script is played: the real world, and the model. A side has a `world`, its `types` and
--- `terms`, and the few functions that differ between the two.
local World = require "tests.model.world"
local describe = require "tests.model.describe"
local native = require "relics.native"
local relics = require "relics"
local schema = require "tests.model.schema"
local store = require "tests.model.store"
local trees = require "tests.model.trees"

local sides = {}

local realTypes, migrated = { ChildOf = relics.ChildOf }, {}

--- Declares a real type, in its `other` form if that is true. Only the storage of the two differs: the size of `v`, and
--- whether edges are sparse.
local function declare(name, other)
  local description = schema.named[name]
  local options, fields = store.copy(description), store.copy(description.fields)
  fields.to = fields.to == false and relics.field.entity() or nil
  fields.v = other and fields.v and relics.field.f32(fields.v) or fields.v
  options.name, options.role, options.fields, options.order = nil, nil, nil, nil
  options.requires = { realTypes[description.requires] }
  if description.role == "events" then
    realTypes[name] = relics.event(name, fields)
  elseif description.role == "components" then
    realTypes[name] = relics.component(name, fields, options)
  elseif name ~= "ChildOf" then
    options.fields, options.sparse = fields, not other ~= not options.sparse
    realTypes[name] = relics.relationship(name, options)
  end
  migrated[name] = other or nil
end

for _, role in ipairs { "components", "relationships", "events" } do
  for _, description in ipairs(schema[role]) do
    declare(description.name)
  end
end

local function call(work, ...) work(...) end

--- `births` gets a list of the entities of each spawning call.
function sides.real(births, options)
  for name in pairs(migrated) do
    declare(name)
  end
  local world = relics.newWorld(options)
  local side = { world = world, types = realTypes, afterStep = call }
  side.terms = { optional = relics.optional, targeting = relics.targeting, via = relics.via }
  side.terms.child, side.terms.ref = relics.child, relics.ref
  function side.validate() native.validate(world) end
  function side.typesOf() return realTypes end
  function side.nameOf(subject) return getmetatable(subject) == getmetatable(relics.ChildOf) and subject:name() end
  function side.order(entities) return entities end
  function side.listed(query) return query:entities() end
  function side.migrate(name) declare(name, not migrated[name]) end

  function side.births()
    births[#births + 1] = {}
    return births[#births]
  end

  function side.iter(query, visit)
    for entity, view in query:iter() do
      if visit(entity, view) then break end
    end
  end

  function side.stepper(query, visit)
    local thread = coroutine.create(function()
      side.iter(query, function(...) return visit(...) or coroutine.yield() end)
    end)
    return function()
      local ok, message = coroutine.resume(thread)
      world:count() -- The world learns here that the coroutine has stopped.
      if not ok then error(message, 0) end
      return coroutine.status(thread) ~= "dead"
    end
  end

  return side
end

--- The model, with an oracle that reads what the real world did next from its notes.
function sides.model(births, realNotes, notes)
  local oracle, ids, spawns, positions = {}, {}, 0, {}
  local world = World.new(oracle)
  local side = { world = world, types = world.types, afterStep = call, typesOf = store.typesOf }
  side.terms = {
    optional = function(type) return { type = type, optional = true } end,
    targeting = function(type, target) return { type = type, other = target } end,
    via = function(relationship, type) return { type = type, via = relationship } end,
    child = trees.child,
    ref = trees.ref,
  }
  function side.validate() end
  function side.listed(query, order) return query:inOrder(order) end
  function side.migrate() end
  function side.nameOf(subject) return subject.role and subject.name end

  function side.births()
    spawns, ids = spawns + 1, {}
    local made = births[spawns] or {}
    for i, entity in ipairs(made) do
      ids[#made + 1 - i] = entity:id()
    end
    return {}
  end
  function oracle.id() return table.remove(ids) or 0 end

  function side.iter(query, visit) query:each(visit) end

  function side.stepper(query, visit)
    local step
    return function()
      local goesOn
      world:scope(true, function()
        step = step or query:begin(visit)
        goesOn = step()
      end)
      return goesOn
    end
  end

  function oracle.keyOf(observer, notice) return side.keys[observer](notice.kind, table.unpack(notice)) end
  function oracle.nextKey() return realNotes[#notes + 1] end

  function oracle.order(entities)
    local function position(entity) return positions[describe.value(entity)] or -entity:id() end
    table.sort(entities, function(a, b) return position(a) < position(b) end)
    return entities
  end

  function side.order(entities)
    positions = {}
    for position, text in (realNotes[#notes + 1] or ""):gmatch "()(#%d+)" do
      positions[text] = position
    end
    return oracle.order(entities)
  end

  return side
end

return sides
