-- A change waits until a loop of the `changed` query has seen its entity.
local expect = require "tests.support.expect"
local helper = require "tests.spec.helper"
local relics = require "relics"

local Mood = relics.component("Mood", { v = 0 }, { monitored = true })
local Pose = relics.component("Pose", { v = 0 }, { monitored = true })
local Hidden = relics.component "Hidden"
local Shown = relics.component "Shown"
local ChildOf = relics.ChildOf

local world, crowd
before_each(function()
  world, crowd = relics.newWorld(), {}
  world:spawnMany(5, Mood, Pose, function(entity, i) crowd[i] = entity end)
end)
after_each(function() helper.finish(world) end)

local function stir(entity, type) entity:write(type or Mood, "v", entity:read(type or Mood, "v") + 1) end
local function news(query) return helper.collect(query:iter()) end
local function from(first) return { table.unpack(crowd, first) } end

--- Ways for an entity not to match. Each refines a query, and gives a function that hides or shows an entity.
local veils = {}

function veils.without(query)
  return query:without(Hidden), function(entity, hidden) entity[hidden and "set" or "remove"](entity, Hidden) end
end

function veils.with(query)
  world:query(Mood):set(Shown)
  return query:with(Shown), function(entity, hidden) entity[hidden and "remove" or "set"](entity, Shown) end
end

veils["a sparse edge"] = function(query)
  local box = world:spawn()
  return query:without(ChildOf),
    function(entity, hidden)
      if hidden then return entity:set(ChildOf(box)) end
      entity:remove(ChildOf)
    end
end

function veils.where(query)
  local set = {}
  return query:where(function(entity) return not set[entity] end), function(entity, hidden) set[entity] = hidden end
end

function veils.withoutIndex(query)
  local list = {}
  return query:withoutIndex(list), function(entity, hidden) list[1] = hidden and entity or nil end
end

function veils.withIndex(query)
  local index = world:createIndex("shown", world:query(Mood):without(Hidden), { materialized = true })
  return query:withIndex(index), select(2, veils.without(query))
end

for loopName, loop in pairs(helper.loops) do
  local function visited(query)
    local list = {}
    loop(query, function(entity) list[#list + 1] = entity end)
    return list
  end

  for veilName, veil in pairs(veils) do
    describe(("with %s, an entity that %s hides"):format(loopName, veilName), function()
      local query, hide, entity
      before_each(function()
        entity, query, hide = crowd[2], veil(world:query(Mood):changed(Mood))
      end)

      it("is reported once, when it is shown, if it has changed", function()
        visited(query)
        hide(entity, true)
        stir(entity)
        assert.same({ {}, {} }, { visited(query), visited(query) })
        hide(entity, false)
        assert.same({ 1, true }, { query:count(), query:contains(entity) })
        assert.same({ { entity }, {} }, { visited(query), visited(query) })
      end)

      it("is reported if it changed before it was hidden, or was never seen", function()
        hide(entity, true)
        assert.equal(4, #visited(query))
        hide(entity, false)
        assert.same({ entity }, visited(query))
        stir(entity)
        hide(entity, true)
        visited(query)
        hide(entity, false)
        assert.same({ entity }, visited(query))
      end)

      it("is not reported if it has not changed", function()
        visited(query)
        hide(entity, true)
        assert.same({ {}, {} }, { visited(query), visited(query) })
        hide(entity, false)
        assert.same({}, visited(query))
      end)
    end)
  end

  describe("with " .. loopName .. ", a change waits", function()
    it("if the loop itself hides the entity before reaching it", function()
      local query = world:query(Mood):without(Hidden):changed(Mood)
      loop(query, function(entity)
        entity:set(Hidden)
        crowd[4]:set(Hidden)
      end)
      world:query(Hidden):remove(Hidden)
      assert.same({ crowd[4] }, visited(query))
    end)

    it("if the loop fails before reaching the entity", function()
      local query = world:query(Mood):changed(Mood)
      expect.fails(function()
        loop(query, function(entity) assert(entity ~= crowd[2], "oops") end)
      end, "oops")
      assert.same({ from(3), {} }, { visited(query), visited(query) })
    end)

    it("if a predicate fails first, in a sorted loop", function()
      local broken = true
      for i, entity in ipairs(crowd) do
        entity:write(Mood, "v", -i)
      end
      local query = world:query(Mood):changed(Mood):sortedBy(Mood, "v")
      query = query:where(function(entity) return assert(not broken or entity ~= crowd[3], "oops") end)
      expect.fails(function() visited(query) end, "oops")
      broken = false
      assert.same({ crowd[2], crowd[1] }, visited(query))
    end)

    it("for a hidden child whose parent has changed", function()
      local shown, hidden = world:spawn(ChildOf(crowd[1])), world:spawn(ChildOf(crowd[1]))
      local query = world:query():without(Hidden):changed(relics.via(ChildOf, Mood))
      visited(query)
      stir(crowd[1])
      hidden:set(Hidden)
      assert.same({ { shown }, {} }, { visited(query), visited(query) })
      hidden:remove(Hidden)
      assert.same({ { hidden }, {} }, { visited(query), visited(query) })
    end)
  end)
end

it("a break consumes every change of the matches, and no other", function()
  local query = world:query(Mood):without(Hidden):changed(Mood)
  crowd[5]:set(Hidden)
  for _ in query:iter() do -- luacheck: ignore 512
    break
  end
  crowd[5]:remove(Hidden)
  assert.same(from(5), news(query))
end)

it("several changed terms must each have changed since the entity was last seen", function()
  local query = world:query():without(Hidden):changed(Mood, Pose)
  news(query)
  stir(crowd[1], Mood)
  stir(crowd[2]:set(Hidden), Mood)
  stir(crowd[3]:set(Hidden), Mood)
  assert.same({}, news(query))
  stir(crowd[1], Pose)
  stir(crowd[2], Pose)
  world:query(Hidden):remove(Hidden)
  assert.same({ crowd[2] }, news(query))
end)

it("a change waits for one `via` term, and not for another of the same component", function()
  local Follows = relics.relationship("Follows", { exclusive = true })
  local follower = world:spawn(Follows(crowd[1]), ChildOf(crowd[2]))
  local query = world:query():without(Hidden):changed(relics.via(Follows, Mood), relics.via(ChildOf, Mood))
  news(query)
  follower:set(Hidden)
  stir(crowd[1])
  news(query)
  follower:remove(Hidden)
  assert.same({}, news(query))
end)

it("a loop over a lazy index consumes its query's changes, and one over a materialized index does not", function()
  local query = world:query(Mood):changed(Mood)
  assert.same({ crowd, 5 }, { news(world:createIndex("news", query, { materialized = true })), query:count() })
  assert.same({ crowd, 0 }, { news(world:createIndex("news", query)), query:count() })
end)

it("a new entity in the slot of one that was seen is reported", function()
  local query = world:query():without(Hidden):changed(Mood)
  news(query)
  crowd[1]:despawn()
  local heir = world:spawn(Mood, Hidden)
  assert.same({}, news(query))
  heir:remove(Hidden)
  assert.same({ heir }, news(query))
end)

describe("a loop in a coroutine", function()
  local query, thread
  before_each(function()
    query = world:query(Mood):without(Hidden):changed(Mood)
    thread = coroutine.create(function()
      for _ in query:iter() do
        assert(coroutine.yield())
      end
    end)
    coroutine.resume(thread)
  end)

  it("leaves the changes that it did not reach, if the coroutine dies", function()
    world:spawn()
    coroutine.resume(thread, true)
    assert.is_false((coroutine.resume(thread, false)))
    assert.same(from(3), news(query))
  end)

  it("leaves the change of an entity that was hidden at its turn", function()
    crowd[3]:set(Hidden)
    repeat
    until not coroutine.resume(thread, true)
    crowd[3]:remove(Hidden)
    assert.same({ crowd[3] }, news(query))
  end)

  it("leaves that change even if another loop has run meanwhile", function()
    crowd[3]:set(Hidden)
    assert.same({}, news(query))
    repeat
    until not coroutine.resume(thread, true)
    crowd[3]:remove(Hidden)
    assert.same({ crowd[3] }, news(query))
  end)

  it("keeps nothing for the new owner of a dead entity's slot", function()
    crowd[2]:despawn()
    world:spawn(Mood)
    news(query)
    coroutine.resume(thread, true)
    assert.same({}, news(query))
  end)

  it("consumes all if it is dropped, though it is collected in a system that fails", function()
    local function dropAndFail()
      thread = nil
      helper.collectGarbage()
      error "oops"
    end
    world:system("react", { query = query, run = dropAndFail })
    expect.fails(function() world:tick(1) end, "oops")
    assert.same({}, news(query))
  end)

  it("consumes all if it is closed", function()
    coroutine.close(thread)
    assert.same({}, news(query))
  end)
end)

for _, compile in ipairs { "require", "never" } do
  describe("a system with compile = " .. compile, function()
    local Count = relics.component("Count", { visits = 0, bad = false, hides = relics.field.entity() })
    local system
    local function visits() return world:query(Count):column(Count, "visits") end
    before_each(function()
      world:spawnMany(1000, Mood, Count, function(entity, i) crowd[i] = entity end)
      system = world:system("react", {
        query = world:query(Count):without(Hidden):changed(Mood),
        compile = compile,
        each = function(_, count)
          count.visits = count.visits + 1
          if count.bad then error "oops" end
          if count.hides then count.hides:set(Hidden) end
        end,
      })
    end)

    it("sees each change once, though it fails twice on the way", function()
      crowd[300]:write(Count, "bad", true)
      crowd[700]:write(Count, "bad", true)
      expect.fails(function() world:tick(1) end, "oops")
      world:onError(function() end)
      world:tick(1)
      assert.equal(700, visits():sum())
      system:enable()
      world:tick(1)
      world:tick(1)
      assert.same({ 1, 1 }, { visits():min(), visits():max() })
    end)

    it("leaves no change unseen by the system that replaces it after a failure", function()
      crowd[300]:write(Count, "bad", true)
      expect.fails(function() world:tick(1) end, "oops")
      world:system("react", {
        query = world:query(Count):changed(Mood),
        each = function(_, count) count.visits = count.visits + 1 end,
      })
      world:tick(1)
      assert.equal(1, visits():min())
    end)

    it("later sees an entity that it hid before reaching it", function()
      crowd[10]:write(Count, "hides", crowd[900])
      world:tick(1)
      assert.same({ 999, compile == "never" }, { visits():sum(), system:stats().mode == "interpreted" })
      crowd[900]:remove(Hidden)
      world:tick(1)
      assert.same({ 1, 1 }, { visits():min(), visits():max() })
    end)

    it("later sees the entities that failed its predicate", function()
      local most = 0
      for i, entity in ipairs(crowd) do
        entity:write(Mood, "v", i % 300)
      end
      system = world:system("react", {
        query = world:query(Count, Mood):changed(Mood):where(function(_, _, mood) return mood.v < most end),
        compile = compile,
        each = function(_, count) count.visits = count.visits + 1 end,
      })
      for _, step in ipairs { { 0, 0 }, { 1, 3 }, { 101, 403 }, { 300, 1000 }, { 300, 1000 } } do
        most = step[1]
        world:tick(1)
        assert.same({ step[2], 0 }, { visits():sum(), system:stats().exits })
      end
      assert.equal(compile == "never", system:stats().compiledRuns == 0)
    end)

    it("does not see its rows again if `run` fails after them", function()
      local query = world:query(Count):changed(Mood)
      world:system("react", {
        query = query,
        compile = compile,
        each = function(_, count) count.visits = count.visits + 1 end,
        run = function() error "oops" end,
      })
      expect.fails(function() world:tick(1) end, "oops")
      assert.equal(0, query:count())
    end)
  end)
end
