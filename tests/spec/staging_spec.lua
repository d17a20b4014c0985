-- When changes take effect: scopes, staged changes and commits.
local expect = require "tests.support.expect"
local helper = require "tests.spec.helper"
local native = require "relics.native"
local relics = require "relics"

local raises = expect.raises
local A = relics.component("A", { v = 0 }, { args = { "v" } })
local B = relics.component("B", { v = 0 }, { args = { "v" } })
local Tag = relics.component "Tag"
local Ping = relics.event "Ping"

local world
before_each(function() world = relics.newWorld() end)
after_each(function() helper.finish(world) end)

local function spawnRow(count)
  local row = {}
  for i = 1, count do
    row[i] = world:spawn(A(i))
  end
  return row
end

-- Each runs `fn` once, inside a scope of its kind.
local scopes = {
  { "defer", function(fn) world:defer(fn) end },
  {
    "an iter loop",
    function(fn)
      world:spawn(Tag)
      for _ in world:query(Tag):iter() do
        fn()
      end
    end,
  },
  {
    "each",
    function(fn)
      world:spawn(Tag)
      world:query(Tag):each(function() fn() end)
    end,
  },
  {
    "a system",
    function(fn)
      world:system("scope", { run = function() fn() end })
      world:tick(1)
    end,
  },
  {
    "an observer",
    function(fn)
      world:observe(Ping, function() fn() end)
      world:emit(Ping {})
    end,
  },
}

for _, scope in ipairs(scopes) do
  local name, within = table.unpack(scope)
  describe("inside " .. name, function()
    it("an entity shows a structural change at once, and a query at the end", function()
      local old, query, new = world:spawn(A(1)), world:query(B), nil
      within(function()
        local count = world:count()
        new = world:spawn(B(2))
        old:set(B(3)):remove(A)
        assert.same({ 2, 3, false }, { new:get(B).v, old:get(B).v, old:has(A) })
        assert.same({ 0, false, count }, { query:count(), query:contains(new), world:count() })
        assert.equal(1, world:query(A):count())
        native.validate(world)
      end)
      helper.matches({ old, new }, query)
    end)

    it("a write, or a set of what is present, is immediate", function()
      local entity = world:spawn(A(1))
      within(function()
        entity:set(A(2))
        assert.equal(2, world:query(A):column(A, "v"):sum())
        entity:write(A, "v", 3)
        assert.equal(1, world:query(A):where(function(_, a) return a.v == 3 end):count())
      end)
    end)

    it("an error commits too", function()
      expect.fails(function()
        within(function()
          world:spawn(B)
          error "boom"
        end)
      end, "boom")
      assert.equal(1, world:query(B):count())
    end)

    it("an inner scope commits nothing", function()
      within(function()
        world:defer(function() world:spawn(B) end)
        assert.equal(0, world:query(B):count())
      end)
      assert.equal(1, world:query(B):count())
    end)

    if name == "defer" or name == "a system" then
      it("commit takes effect early, and staging goes on", function()
        within(function()
          world:spawn(B)
          world:commit()
          world:spawn(B)
          assert.equal(1, world:query(B):count())
        end)
        assert.equal(2, world:query(B):count())
      end)
    else
      it("commit is busy", function()
        within(function()
          raises("busy", function() world:commit() end)
        end)
      end)
    end

    if name ~= "defer" then
      it("tick, snapshot, restore, reload and close are busy", function()
        local saved = world:snapshot()
        within(function()
          raises("busy", function() world:tick(1) end)
          raises("busy", function() world:runPhase("update", 1) end)
          raises("busy", function() world:snapshot() end)
          raises("busy", function() world:restore(saved) end)
          raises("busy", function() world:reload() end)
          raises("busy", function() world:close() end)
        end)
      end)
    end

    if name ~= "defer" and name ~= "an iter loop" then
      it("nothing can yield", function()
        expect.fails(coroutine.wrap(function() within(coroutine.yield) end), "yield")
      end)
    end
  end)
end

describe("staged changes", function()
  it("reach observers as a net effect", function()
    local log, note = helper.recorder()
    local entity = world:spawn(A(1))
    world:observe(A, { onAdd = note "add A", onRemove = note "remove A" })
    world:observe(B, { onAdd = note "add B", onRemove = note "remove B" })
    world:observe(world, { onSpawn = note "spawn", onDespawn = note "despawn" })
    world:defer(function()
      entity:set(B):remove(B, A)
      entity:set(A(2))
      world:spawn(A, B):despawn()
    end)
    assert.same({}, log)
    assert.same({ 2, 1 }, { entity:get(A).v, world:count() })
  end)

  it("give a component that is removed and patched its defaults", function()
    local entity = world:spawn(A(1))
    world:defer(function()
      entity:remove(A)
      assert.equal(0, entity:patch(A):get(A).v)
    end)
    assert.equal(0, entity:get(A).v)
  end)

  it("keep what is written to a staged component, and its view", function()
    local entity, view = world:spawn(), nil
    world:defer(function()
      view = entity:set(A(1)):get(A)
      view.v = view.v + 1
    end)
    view.v = view.v + 1
    assert.equal(3, entity:read(A, "v"))
  end)

  it("are committed after each system", function()
    local seen
    world:system("spawner", { run = function() world:spawn(A) end })
    world:system("counter", { run = function() seen = world:query(A):count() end })
    world:tick(1)
    assert.equal(1, seen)
  end)

  it("include clear, which takes staged entities too", function()
    local old, new, later = world:spawn(A), nil, nil
    world:defer(function()
      new = world:spawn(A)
      world:clear()
      later = world:spawn(A)
    end)
    assert.same({ false, false }, { old:alive(), new:alive() })
    helper.matches({ later }, world:query())
  end)

  it("do not hold back another world's", function()
    local other <close> = relics.newWorld()
    world:defer(function()
      other:spawn(A)
      other:tick(1)
      assert.equal(1, other:count())
    end)
  end)

  it("keep a type from being declared otherwise", function()
    local function declare(fields) relics.component("Shifting", fields) end
    declare { x = 0 }
    world:spawn(relics.lookup "Shifting")
    world:defer(function()
      expect.fails(function() declare { y = 0 } end, "relics[busy]")
    end)
    assert.equal("x", relics.lookup("Shifting"):fields()[1].name)
  end)
end)

it("a killing blow never raises, and has no lasting effect", function()
  local victim = world:spawn(A(5))
  local view = victim:get(A)
  world:defer(function()
    victim:despawn()
    assert.same({ false, false }, { victim:alive(), victim:has(A) })
    assert.is_nil(victim:get(A))
    assert.is_nil(world:entity(victim:id()))
    view.v = view.v - 1
    victim:write(A, "v", victim:read(A, "v") - 1)
    assert.equal(3, view.v)
    victim:set(B(1)):remove(A)
    victim:despawn()
  end)
  assert.same({ 0, 0 }, { world:count(), world:query(B):count() })
  raises("stale_view", function() return view.v end)
end)

for name, loop in pairs(helper.loops) do
  describe("an " .. name .. " loop", function()
    it("skips an entity whose staged changes end its match, unless they are undone", function()
      local row, visits = spawnRow(5), {}
      loop(world:query(A):without(B), function(_, a)
        visits[#visits + 1] = a.v
        if a.v == 1 then
          row[2]:remove(A)
          row[3]:set(B)
          row[4]:set(B):remove(B)
          row[5]:remove(A)
          row[5]:set(A(50))
        end
      end)
      assert.same({ 1, 4, 50 }, visits)
    end)

    it("keeps the step's views after a removal or a killing blow", function()
      spawnRow(2)
      local sum = 0
      loop(world:query(A), function(entity, a)
        if a.v == 1 then entity:despawn() end
        if a.v == 2 then entity:remove(A) end
        a.v = a.v + 10
        sum = sum + a.v
      end)
      assert.equal(23, sum)
    end)
  end)
end

describe("an iter loop", function()
  it("holds nothing back if it is never run, or stepped by hand and dropped", function()
    local row, query = spawnRow(3), world:query(A)
    query:iter()
    local step, state = query:iter()
    assert.equal(row[1], (step(state)))
    row[2]:despawn()
    assert.equal(2, world:count())
    world:tick(1)
    assert.equal(row[3], (step(state)))
  end)

  it("raises its body's error, though an observer fails at its commit too", function()
    spawnRow(1)
    world:observe(B, { onAdd = function() error "observer" end })
    expect.fails(function()
      for entity in world:query(A):iter() do
        error(entity:set(B) and "body")
      end
    end, "body")
  end)

  describe("in a coroutine", function()
    local row, walker
    before_each(function()
      row = spawnRow(5)
      walker = coroutine.create(function()
        for entity, a in world:query(A):iter() do
          entity:set(B)
          assert.is_false(world:query(B):contains(entity))
          if coroutine.yield(a.v) then error "boom" end
          a.v = -a.v
        end
      end)
    end)
    local function resume(...) return select(2, assert(coroutine.resume(walker, ...))) end

    it("holds back nobody while it is suspended", function()
      assert.equal(1, resume())
      assert.equal(1, world:query(B):count())
      world:spawn(B)
      assert.equal(2, world:query(B):count())
      world:tick(1)
    end)

    it("goes on over its remaining entities that still match", function()
      assert.equal(1, resume())
      row[2]:despawn()
      row[3]:remove(A)
      row[4]:set(Tag)
      world:spawnMany(100, A(9))
      assert.same({ 4, 5 }, { resume(), resume(), resume() })
      assert.equal("dead", coroutine.status(walker))
      assert.same({ -1, -4, -5 }, { row[1]:get(A).v, row[4]:get(A).v, row[5]:get(A).v })
    end)

    it("finds its view stale if the entity died meanwhile", function()
      resume()
      row[1]:despawn()
      assert.matches("relics[stale_view]", select(2, coroutine.resume(walker)), 1, true)
    end)

    it("holds back nobody once it has died of an error", function()
      resume()
      assert.is_false((coroutine.resume(walker, true)))
      world:spawn(Tag)
      assert.equal(1, world:query(Tag):count())
      assert.is_false((coroutine.close(walker)))
    end)

    it("can be closed or abandoned", function()
      resume()
      assert.is_true(coroutine.close(walker))
      coroutine.wrap(function()
        for entity in world:query(A):iter() do
          coroutine.yield(entity:despawn())
        end
      end)()
      helper.collectGarbage()
      assert.equal(4, world:count())
    end)

    it("can be resumed by a system, tick after tick", function()
      local seen = {}
      world:system("drive", { run = function() seen[#seen + 1] = resume() end })
      for _ = 1, 6 do
        world:tick(1)
      end
      assert.same({ 1, 2, 3, 4, 5 }, seen)
    end)

    it("finds its view stale if the world was closed meanwhile", function()
      resume()
      world:close()
      assert.matches("relics[stale_view]", select(2, coroutine.resume(walker)), 1, true)
      world = relics.newWorld()
    end)
  end)
end)
