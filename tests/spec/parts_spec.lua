-- The awkward cases that hold for whatever an entity can have: a component, a dense edge or a sparse one. Each runs
-- with its changes made at once, and staged.
local expect = require "tests.support.expect"
local helper = require "tests.spec.helper"
local native = require "relics.native"
local relics = require "relics"

local raises = expect.raises
local Other = relics.component("Other", { v = 0 }, { args = { "v" } })

local world, anchor, log, note
before_each(function()
  world, log, note = relics.newWorld(), helper.recorder()
  anchor = world:spawn()
end)
after_each(function() helper.finish(world) end)

local function declare(kind, name)
  local fields, args = { v = 0, bag = { nested = { 1 } } }, { "v" }
  if kind == "component" then return relics.component(name, fields, { args = args }) end
  local options = { exclusive = true, sparse = kind == "sparse edge", fields = fields, args = args }
  return relics.relationship(name .. " " .. kind, options)
end

local function make(T, v) return T:role() == "component" and T(v) or T(anchor, v) end

local function spawnRow(T, count)
  local row = {}
  for i = 1, count do
    row[i] = world:spawn(make(T, i))
  end
  return row
end

local function observers(A, B, change)
  it("can be replaced by its own removal observer", function()
    world:observe(A, { onRemove = function(entity) entity:set(make(B, 1)) end })
    local entity = world:spawn(make(A))
    change(function() entity:remove(A) end)
    assert.same({ false, true }, { entity:has(A), entity:has(B) })
  end)

  it("can be removed again as it goes", function()
    world:observe(A, {
      onRemove = function(entity)
        note "remove"()
        entity:remove(A):set(make(B))
      end,
    })
    local entity, twin = world:spawn(make(A), Other(7)), world:spawn(Other)
    change(function() entity:remove(A) end)
    assert.same({ { "remove" }, 7, true }, { log, entity:get(Other).v, entity:has(B) })
    helper.matches({ entity, twin }, world:query(Other))
    change(function() twin:set(make(A)) end)
    change(function() twin:remove(A) end)
    assert.same({ 2, false }, { #log, twin:has(A) })
  end)

  it("is not reported as removed if it was absent", function()
    world:observe(B, { onRemove = note "B" })
    world:observe(A, { onRemove = note "A" })
    local entity = world:spawn(make(A))
    change(function() entity:remove(A, B) end)
    assert.same({ "A" }, log)
  end)

  it("is reported once, with its value, when its entity is despawned", function()
    world:observe(A, { onRemove = function(_, value) log[#log + 1] = value.v end })
    local entity = world:spawn(make(A, 7))
    change(function() entity:despawn() end)
    assert.same({ 7 }, log)
  end)

  it("is not reported when its world closes", function()
    world:observe(A, { onRemove = function(entity) log[#log + 1] = entity:set(Other(1), make(B)) end })
    world:observe(world, { onDespawn = note "despawn" })
    change(function() spawnRow(A, 3) end)
    world:close()
    assert.same({}, log)
    world = relics.newWorld()
  end)

  it("can have an observer fail thousands of times, and nothing leaks or goes stale", function()
    local index = world:createIndex("all", world:query(A), { materialized = true })
    local entity, value = world:spawn(Other), make(A)
    world:observe(A, { onAdd = error, onRemove = error })
    local function add() entity:set(value) end
    local function remove() entity:remove(A) end
    local function churn()
      for _ = 1, 500 do
        assert(not pcall(change, add) and index:count() == 1)
        assert(not pcall(change, remove) and index:count() == 0)
      end
      helper.collectGarbage()
      return world:stats().bytes, collectgarbage "count"
    end
    -- In a coroutine the tracebacks are short, and so quick to make.
    local bytes, kilobytes = coroutine.wrap(churn)()
    local laterBytes, laterKilobytes = coroutine.wrap(churn)()
    assert.equal(bytes, laterBytes)
    assert.is_true(laterKilobytes < kilobytes + 10)
    world:tick(1)
  end)
end

local function loops(A, B, change)
  for name, loop in pairs(helper.loops) do
    it(("is visited once in each survivor by %s, and in no new match"):format(name), function()
      local row, outsider, visits = spawnRow(A, 6), world:spawn(), {}
      change(function()
        loop(world:query(A), function(entity, a)
          visits[#visits + 1] = a.v
          world:spawn(make(A))
          entity:set(make(B))
          outsider:set(make(A))
          row[1]:despawn()
          row[4]:despawn()
        end)
      end)
      assert.same({ 1, 2, 3, 5, 6 }, visits)
      assert.equal(4 + 5 + 1, #helper.collect(world:query(A):iter()))
    end)

    it(("shows a later step of %s what an earlier one wrote"):format(name), function()
      local last = spawnRow(A, 4)[4]
      change(function()
        loop(world:query(A), function(entity, a)
          if entity ~= last then last:write(A, "v", last:read(A, "v") + a.v) end
          if entity == last then a.v = a.v * 2 end
        end)
      end)
      assert.equal(20, last:get(A).v)
    end)
  end

  it("is committed after a loop that is left by break, return, goto or error", function()
    spawnRow(A, 3)
    local query = world:query(A)
    for i, leave in ipairs {
      function()
        for _ in query:iter() do
          if world:spawn(make(B)) then break end
        end
      end,
      function()
        for _ in query:iter() do
          if world:spawn(make(B)) then return end
        end
      end,
      function()
        for _ in query:iter() do
          if world:spawn(make(B)) then goto done end
        end
        ::done::
      end,
      function()
        for _ in query:iter() do
          error(world:spawn(make(B)))
        end
      end,
    } do
      assert.equal(i < 4, (pcall(change, leave)))
      assert.equal(i, world:query(B):count())
      world:tick(1)
    end
  end)
end

local function orders(A, B, change, staged)
  for first = 1, 2 do
    local function inOrder(steps)
      change(function()
        steps[first]()
        steps[3 - first]()
      end)
    end

    it(("is lost to a despawn that comes %s it"):format(first == 1 and "before" or "after"), function()
      local entity, other = world:spawn(make(A)), world:spawn(make(A))
      inOrder {
        function() entity:despawn() end,
        function()
          assert.equal(staged or first == 2, (pcall(entity.set, entity, make(B))))
          other:set(make(B))
        end,
      }
      assert.is_false(entity:alive())
      helper.matches({ other }, world:query(B))
    end)

    it(("is added %s another is removed"):format(first == 1 and "before" or "after"), function()
      local entity = world:spawn(make(A))
      inOrder { function() entity:set(make(B, 7)) end, function() entity:remove(A) end }
      assert.same({ false, 7 }, { entity:has(A), entity:get(B).v })
    end)
  end
end

local function identity(A, _, change)
  it("has its own copy of a default table", function()
    local a, b
    change(function()
      a, b = world:spawn(make(A)), world:spawn():set(make(A))
      a:get(A).bag.nested[1] = 2
    end)
    local later = world:spawn(make(A))
    assert.same({ 2, 1, 1 }, { a:get(A).bag.nested[1], b:get(A).bag.nested[1], later:get(A).bag.nested[1] })
  end)

  it("never shows the heir of its entity's slot through an old handle or view", function()
    local entity = world:spawn(make(A, 1))
    local view, heir = entity:get(A), nil
    change(function() entity:despawn() end)
    change(function() heir = world:spawn(make(A, 2)) end)
    assert.equal(entity:id(), heir:id() & 0xffffffff)
    assert.same({ false, false }, { entity:alive(), entity:has(A), entity:get(A) })
    raises("dead_entity", function() entity:write(A, "v", 3) end)
    raises("stale_view", function() return view.v end)
    raises("stale_view", function() view.v = 3 end)
    assert.equal(2, heir:get(A).v)
  end)

  it("keeps its world alive through a view or a query alone", function()
    local view, query
    change(function()
      view, query = world:spawn(make(A, 4)):get(A), world:query(A)
    end)
    world, anchor = relics.newWorld(), nil
    helper.collectGarbage()
    assert.equal(4, view.v)
    view = nil -- luacheck: ignore 311
    helper.collectGarbage()
    native.validate(query:first():world())
    assert.equal(1, query:count())
  end)
end

for _, kind in ipairs { "component", "dense edge", "sparse edge" } do
  local A, B = declare(kind, "A"), declare(kind, "B")
  for _, mode in ipairs(helper.modes) do
    describe(("a %s, %s,"):format(kind, mode.name), function()
      for _, cases in ipairs { observers, loops, orders, identity } do
        cases(A, B, function(fn) mode.run(world, fn) end, mode.name == "deferred")
      end
    end)
  end
end
