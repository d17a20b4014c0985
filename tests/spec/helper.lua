--- What the specs of the API have in common.
local assert = require "luassert"
local native = require "relics.native"
local relics = require "relics"

local helper = {}

--- Checks that a world is sound and holds no scope open, and closes it.
function helper.finish(world)
  native.validate(world)
  world:close()
end

--- Ways to run a batch of changes that must end alike: `{ name, run(world, fn) }`.
helper.modes = {
  { name = "immediately", run = function(_, fn) fn() end },
  {
    name = "deferred",
    run = function(world, fn)
      world:defer(function()
        fn()
        native.validate(world)
      end)
    end,
  },
}

--- Both kinds of loop, as `function(query, body)`.
helper.loops = {
  iter = function(query, body)
    for entity, view in query:iter() do
      body(entity, view)
    end
  end,
  each = function(query, body) query:each(body) end,
}

--- Calls `fn(storage, declare)` for dense and for sparse edges. `declare(name, [options])` makes such a relationship.
function helper.eachStorage(fn)
  for _, storage in ipairs { "dense", "sparse" } do
    fn(storage, function(name, options)
      options = options or {}
      options.sparse = storage == "sparse"
      return relics.relationship(name .. "_" .. storage, options)
    end)
  end
end

--- The first values of a generic `for`, as an array.
function helper.collect(...)
  local values = {}
  for value in ... do
    values[#values + 1] = value
  end
  return values
end

function helper.map(list, fn)
  local mapped = {}
  for i, value in ipairs(list) do
    mapped[i] = fn(value)
  end
  return mapped
end

--- The fields of a view or value, as a plain table.
function helper.plain(view)
  local fields = {}
  for name, value in pairs(view) do
    fields[name] = value
  end
  return fields
end

function helper.ids(entities)
  return helper.map(entities, function(entity) return entity:id() end)
end

local function sortedIds(entities)
  local ids = helper.ids(entities)
  table.sort(ids)
  return ids
end

--- Checks that two arrays have the same entities, in any order.
function helper.sameEntities(expected, actual) assert.same(sortedIds(expected), sortedIds(actual)) end

--- Checks that every way to read a query or an index gives just these entities.
function helper.matches(expected, query)
  local listed = query:entities()
  helper.sameEntities(expected, listed)
  assert.equal(#expected, query:count())
  for _, entity in ipairs(expected) do
    assert.is_true(query:contains(entity))
  end
  assert.same(listed, helper.collect(query:iter()))
end

--- A list, and a function that makes handlers which append their label to it.
function helper.recorder()
  local log = {}
  return log, function(label)
    return function() log[#log + 1] = label end
  end
end

function helper.collectGarbage()
  collectgarbage()
  collectgarbage()
end

return helper
