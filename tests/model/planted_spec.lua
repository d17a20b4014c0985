-- The model test can fail: with one of the model's rules broken, some script tells the model from the real world.
local History = require "tests.model.history"
local World = require "tests.model.world"
local disabling = require "tests.model.disabling"
local parts = require "tests.model.parts"
local patterns = require "tests.model.patterns"
local queries = require "tests.model.queries"
local runs = require "tests.model.runs"
local schema = require "tests.model.schema"
local scripts = require "tests.model.scripts"
local snapshots = require "tests.model.snapshots"
local store = require "tests.model.store"
local systems = require "tests.model.systems"
local timers = require "tests.model.timers"
local trees = require "tests.model.trees"

--- Returns the first script of a theme that differs while `owner[name]` is `fault`, and only then. Every third seed
--- has the same theme, so `first` chooses it.
local function expose(owner, name, fault, first, options)
  local sound = owner[name]
  local function differs(script)
    owner[name] = fault
    local difference = runs.difference(script)
    owner[name] = sound
    return difference
  end
  for seed = first, options and options.large and 30 or 900, 3 do
    local script = runs.script(seed, options and options.large, options and options.theme)
    if differs(script) then
      assert.is_nil(runs.difference(script))
      if options and options.shrink then scripts.shrink(script, differs) end
      return script
    end
  end
end

local REFERENCES, CHANGES, STRUCTURE = 1, 2, 3

local function nothing() end

describe("the model test finds a planted fault", function()
  it("in cascades, and shrinks its script", function()
    local script = expose(schema.named.ChildOf, "cascadeDelete", false, STRUCTURE, { shrink = true })
    assert.matches("ChildOf", scripts.source(script))
    assert.is_true(#script <= 6)
  end)

  it("in an index that keeps the key of a dead entity", function()
    assert.truthy(expose(queries, "keyOf", function(record, name) return record.fields[name] or nil end, REFERENCES))
  end)

  it("in an index that misses a field's turning nil", function()
    local index = queries.index
    local function stale(query, options)
      local faulty = setmetatable(store.copy(query), getmetatable(query))
      function faulty.views(_, entity)
        local record = query.yields[1] and store.locate(entity, query.yields[1], store.committed)
        return record and { v = record.fields.v, to = record.fields.to or nil }
      end
      return index(options.materialized and faulty or query, options)
    end
    assert.truthy(expose(queries, "index", stale, REFERENCES))
  end)

  it("in the order of a hierarchy", function()
    assert.truthy(expose(queries, "depthOf", function() return 0 end, STRUCTURE))
  end)

  it("in a death that is no change", function() assert.truthy(expose(World, "announceDeaths", nothing, CHANGES)) end)

  it("in a loop that consumes the changes of entities that do not match", function()
    local consume = History.consume
    local function consumeAll(history) consume(history, history.world.entities) end
    assert.truthy(expose(History, "consume", consumeAll, CHANGES))
  end)

  it(
    "in a loop that consumes what an error kept it from",
    function() assert.truthy(expose(History, "keepUnreached", nothing, CHANGES)) end
  )

  it(
    "in a system that consumes what it left by a `break`, and then fails",
    function() assert.truthy(expose(systems, "giveBack", nothing, CHANGES)) end
  )

  it("in a restore that forgets what systems have seen", function()
    local restore = snapshots.restoreHistories
    assert.truthy(expose(snapshots, "restoreHistories", function(world) restore(world, {}) end, CHANGES))
  end)

  it("in a suspended loop that a restore ends", function()
    local Query = getmetatable(World.new({}):query())
    local begin = Query.begin
    local function beginFragile(query, ...)
      local step, prefabs = begin(query, ...), query.world.prefabs -- A restore replaces that table.
      return function() return query.world.prefabs == prefabs and step() end
    end
    assert.truthy(expose(Query, "begin", beginFragile, CHANGES))
  end)

  local function noneFound() return false end
  for _, planted in ipairs {
    { "in a child that ignores its disabled parent", disabling, "isDue", function(e) return e.switchedOff end },
    { "in a clone that points into its original", trees, "counterpart", function(_, entity) return entity end },
    { "in the order of timers", timers, "precedes", function(a, b) return a.id < b.id end },
    { "in a timer that outlives its owner", timers, "waits", function() return true end },
    { "in a merge that drops references within its part", parts, "counterpart", noneFound },
    { "in a transitive clause", patterns, "reaches", noneFound },
  } do
    it(planted[1], function() assert.truthy(expose(planted[2], planted[3], planted[4], 1, { theme = "scenes" })) end)
  end

  it("that needs more than a block of entities", function()
    local keep = History.keepUnreached
    local function keepOneBlock(history)
      history.unreached = table.move(history.unreached, 1, math.min(256, #history.unreached), 1, {})
      keep(history)
    end
    -- A large script takes seconds, so this skips three that do not show the fault.
    assert.truthy(expose(History, "keepUnreached", keepOneBlock, CHANGES + 9, { large = true }))
  end)
end)
