-- Observers of components, fields, edges, queries and entities.
local expect = require "tests.support.expect"
local helper = require "tests.spec.helper"
local relics = require "relics"

local raises = expect.raises
local A = relics.component("A", { v = 0 }, { args = { "v" } })
local B = relics.component("B", { v = 0 }, { args = { "v" } })
local Tag = relics.component "Tag"

local world, log, note
before_each(function()
  world, log, note = relics.newWorld(), helper.recorder()
end)
after_each(function() helper.finish(world) end)

local function record(...) log[#log + 1] = { ... } end

for _, mode in ipairs(helper.modes) do
  local function change(fn) mode.run(world, fn) end

  describe("observers, " .. mode.name .. ",", function()
    it("hear of a component's coming and going, with its value", function()
      world:observe(A, {
        onAdd = function(entity, a) record("add", entity, a.v) end,
        onRemove = function(entity, a, despawning) record("remove", entity, a.v, despawning, entity:has(A)) end,
      })
      local e = world:spawn()
      change(function() e:set(A(1)) end)
      change(function() e:set(A(2)) end)
      change(function() e:remove(A) end)
      change(function() e:set(A(3)) end)
      change(function() e:despawn() end)
      assert.same(
        { { "add", e, 1 }, { "remove", e, 2, false, false }, { "add", e, 3 }, { "remove", e, 3, true, true } },
        log
      )
    end)

    it("hear of a spawn before its components, in the order of registration", function()
      world:prefab("unit", A)
      world:observe(A, { onAdd = note "add 1" })
      world:observe("unit", { onSpawn = note "unit", onDespawn = note "unit gone" })
      world:observe(A, { onAdd = note "add 2" })
      world:observe(world, { onSpawn = note "any" })
      change(function() world:spawn "unit" end)
      change(function() world:spawn() end)
      change(function() world:clear() end)
      assert.same({ "unit", "any", "add 1", "add 2", "any", "unit gone" }, log)
    end)

    it("hear of spawnMany, clones and required components", function()
      local Body = relics.component("Body", nil, { requires = { A } })
      world:observe(A, { onAdd = note "add" })
      change(function()
        world:spawnMany(2, Body)
        world:spawn():set(Body):clone()
      end)
      assert.equal(4, #log)
    end)

    it("meet the entities of spawnMany as its init has left them", function()
      world:observe(A, { onAdd = function(_, a) record(a.v) end })
      change(function()
        world:spawnMany(2, A, function(entity, i) entity:write(A, "v", i) end)
      end)
      assert.same({ { 1 }, { 2 } }, log)
    end)

    it("hear an add before its removal, even if an earlier one removes it", function()
      world:observe(A, { onAdd = function(entity) entity:remove(A) end })
      world:observe(A, { onAdd = function(_, a) record("add", a.v) end, onRemove = note "remove" })
      change(function() world:spawn(A(4)) end)
      assert.same({ { "add", 4 }, "remove" }, log)
    end)

    it("can still use a dying entity as a key, and keep its removed value", function()
      local entity = world:spawn(A(5))
      local names, kept = { [entity] = "known" }, nil
      world:observe(A, { onRemove = function(_, a) kept = a end })
      world:observe(world, { onDespawn = function(dying) record(names[dying], dying:alive(), dying:get(A).v) end })
      change(function() entity:despawn() end)
      assert.same({ { "known", false, 5 } }, log)
      assert.equal(5, world:spawn(kept):get(A).v)
    end)

    it("hear of a query's matches as they start and stop", function()
      local old = world:spawn(A)
      world:observe(world:query(A):without(Tag), {
        onAdd = function(entity) record("add", entity) end,
        onRemove = function(entity) record("remove", entity) end,
      })
      local e
      change(function() e = world:spawn(A) end)
      change(function() e:set(B) end)
      change(function() e:set(Tag) end)
      change(function() e:remove(Tag) end)
      change(function() old:despawn() end)
      assert.same({ { "add", e }, { "remove", e }, { "add", e }, { "remove", old } }, log)
    end)

    helper.eachStorage(function(storage, declare)
      local In = declare("In", { exclusive = true, fields = { slot = 0 }, args = { "slot" } })

      it("hear of " .. storage .. " edges in balance", function()
        local item, bag, box = world:spawn(), world:spawn(), world:spawn()
        world:observe(In, {
          onAdd = function(source, edge) record("add", source, edge.target, edge.slot) end,
          onRemove = function(source, edge) record("remove", source, edge.target, edge.slot) end,
        })
        change(function() item:set(In(bag, 1)) end)
        change(function() item:set(In(bag, 2)) end)
        change(function() item:set(In(box, 3)) end)
        change(function() item:despawn() end)
        assert.same({
          { "add", item, bag, 1 },
          { "remove", item, bag, 2 },
          { "add", item, box, 3 },
          { "remove", item, box, 3 },
        }, log)
      end)

      it("hear of matches that depend on the other end of a " .. storage .. " edge", function()
        local item, bag = world:spawn(), world:spawn()
        world:observe(world:query(relics.via(In, A)), { onAdd = note "via", onRemove = note "no via" })
        world:observe(world:query():withIncoming(In), { onAdd = note "full", onRemove = note "empty" })
        change(function() item:set(In(bag)) end)
        change(function() bag:set(A) end)
        change(function() bag:remove(A) end)
        change(function() item:despawn() end)
        assert.same({ "full", "via", "no via", "empty" }, log)
      end)
    end)
  end)
end

describe("onChange", function()
  local Health = relics.component(
    "Health",
    { hp = 10, name = "", color = relics.field.u8 { 0, 0 } },
    { monitored = true }
  )
  local e
  before_each(function()
    e = world:spawn(Health)
    world:observe(Health, { onChange = record })
  end)

  it("hears each field that a write or a set changes", function()
    e:get(Health).hp = 9
    e:write(Health, "hp", 9, "name", "a")
    e:set(Health { hp = 8 })
    assert.same({ { e, "hp", 10, 9 }, { e, "name", "", "a" }, { e, "hp", 9, 8 }, { e, "name", "a", "" } }, log)
  end)

  it("hears an array field whole", function()
    e:get(Health).color[2] = 5
    e:get(Health).color = { 0, 5 }
    assert.same({ { e, "color", { 0, 0 }, { 0, 5 } } }, log)
  end)

  it("hears staged writes at the commit, never netted", function()
    world:query(Health):each(function(_, health)
      health.hp = 1
      health.hp = 10
    end)
    assert.same({ { e, "hp", 10, 1 }, { e, "hp", 1, 10 } }, log)
  end)

  it("hears nothing of an add, an equal value or a detached one", function()
    world:spawn():set(Health { hp = 1 })
    e:write(Health, "hp", 10)
    Health({}).hp = 3
    world:observe(Health, { onRemove = function(_, health) health.hp = 0 end })
    e:remove(Health)
    assert.same({}, log)
  end)

  it("hears a write to a component whose staged removal is then undone", function()
    for entity, health in world:query(Health):iter() do
      entity:remove(Health)
      health.hp = 5
      entity:set(Health { hp = 5 })
    end
    assert.same({ { e, "hp", 10, 5 } }, log)
  end)

  it("goes on after a restore, which only onRestore hears of", function()
    world:observe(world, { onRestore = note "restore", onSpawn = note "spawn" })
    world:restore(world:snapshot())
    e:write(Health, "hp", 1)
    assert.same({ "restore", { e, "hp", 10, 1 } }, log)
  end)

  it("can correct the value", function()
    world:observe(Health, { onChange = function(entity, _, _, new) entity:write(Health, "hp", math.max(new, 0)) end })
    e:write(Health, "hp", -5)
    assert.same({ { e, "hp", 10, -5 }, { e, "hp", -5, 0 } }, log)
  end)
end)

describe("an event", function()
  local Hit = relics.event("Hit", { who = relics.field.entity(), amount = 1, extra = relics.field.any() })

  it("is delivered at once to its own type's handlers", function()
    local extra = {}
    world:observe(Hit, function(hit) record(hit.amount, hit.extra == extra) end)
    world:observe(relics.event "Miss", note "miss")
    world:emit(Hit { amount = 3, extra = extra })
    world:emit(Hit)
    assert.same({ { 3, true }, { 1, false } }, log)
  end)

  it("is delivered at the commit, as it was emitted, in order with other changes", function()
    world:observe(Hit, function(hit) record(hit.amount) end)
    world:observe(A, { onAdd = note "add" })
    world:defer(function()
      local hit = Hit { amount = 1 }
      world:emit(hit)
      world:spawn(A)
      hit.amount = 2
      world:emit(hit)
      assert.same({}, log)
    end)
    assert.same({ { 1 }, "add", { 2 } }, log)
  end)

  it("keeps the handle of a dead entity", function()
    local victim = world:spawn()
    world:observe(Hit, function(hit) record(hit.who, hit.who:alive()) end)
    world:defer(function()
      victim:despawn()
      world:emit(Hit { who = victim })
    end)
    world:emit(Hit { who = victim })
    assert.same({ { victim, false }, { victim, false } }, log)
  end)

  it("can take its fields in order", function()
    local Moved = relics.event("Moved", { x = 0, y = 0 }, { args = { "y", "x" } })
    world:observe(Moved, function(moved) record(moved.x, moved.y) end)
    world:emit(Moved(1, 2))
    assert.same({ { 2, 1 } }, log)
    raises("bad_argument", function() relics.event("Bad", {}, { monitored = true }) end, "monitored")
  end)

  it("must be an event, with a function for a handler", function()
    raises("bad_argument", function() world:emit(A(1)) end)
    raises("bad_argument", function() world:emit(Hit, Hit) end)
    raises("bad_argument", function() world:observe(Hit, { onAdd = print }) end)
  end)
end)

describe("an observer", function()
  it("can remove itself and others, and add one, while it runs", function()
    local first, second
    first = world:observe(A, {
      onAdd = function()
        first:remove()
        second:remove()
        world:observe(A, { onAdd = note "new" })
        note "first"()
      end,
    })
    second = world:observe(A, { onAdd = note "second" })
    world:observe(A, { onAdd = note "third" })
    world:spawn(A)
    first:remove()
    helper.collectGarbage()
    world:spawn(A)
    assert.same({ "first", "third", "third", "new" }, log)
  end)

  it("refuses a subject or a handler that cannot be", function()
    world:prefab "unit"
    raises("bad_argument", function() world:observe(7, {}) end)
    raises("bad_argument", function() world:observe(A, print) end)
    raises("bad_argument", function() world:observe(A, { onAdd = 1 }) end)
    raises("bad_argument", function() world:observe(A, { onAd = print }) end, "'onAdd'")
    raises("bad_argument", function() world:observe(A, { onChange = print }) end, "monitored")
    raises("bad_argument", function() world:observe(A, { onSpawn = print }) end)
    raises("bad_argument", function() world:observe(relics.newWorld(), { onSpawn = print }) end)
    raises("bad_argument", function() world:observe(relics.newWorld():query(), { onAdd = print }) end)
    raises("unknown_name", function() world:observe("unitt", { onSpawn = print }) end, "'unit'")
  end)

  it("may start a long chain of changes, but not an endless one", function()
    local last = 50000
    local observer = world:observe(A, {
      onAdd = function(entity, a)
        if a.v < last then world:spawn(A(a.v + 1)) end
        entity:despawn()
      end,
    })
    world:spawn(A)
    assert.equal(0, world:count())
    last = math.huge
    expect.fails(function() world:spawn(A) end, "relics[limit]", "observer", "A")
    observer:remove()
    world:clear()
    assert.equal(0, world:count())
  end)

  it("that fails is named, and the change and the other observers go on", function()
    world:observe(A, { onAdd = function(entity) error(entity:set(B) and "boom") end })
    world:observe(A, { onAdd = note "second" })
    expect.fails(function() world:spawn(A) end, "observer", "A", "boom", "stack traceback", "observers_spec.lua")
    assert.same({ { "second" }, 1 }, { log, world:query(A, B):count() })
  end)

  it("that fails goes to onError, if there is one", function()
    world:onError(function(message, name) record(message:match "boom", name:match "Tag") end)
    world:observe(Tag, { onAdd = function() error "boom" end })
    world:spawnMany(2, Tag)
    assert.same({ { "boom", "Tag" }, { "boom", "Tag" } }, log)
  end)
end)
