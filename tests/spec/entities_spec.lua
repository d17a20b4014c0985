-- Spawning entities, and what their handles and views can do.
local expect = require "tests.support.expect"
local helper = require "tests.spec.helper"
local relics = require "relics"

local plain, raises = helper.plain, expect.raises
local Position = relics.component("Position", { x = 0, y = 0 }, { args = { "x", "y" } })
local Health = relics.component("Health", { hp = relics.field.i32(10), name = "none" })
local Tag = relics.component "Tag"
local Likes = relics.relationship("Likes", { fields = { amount = 0 } })
local Ping = relics.event "Ping"

local world
before_each(function() world = relics.newWorld() end)
after_each(function() helper.finish(world) end)

for _, mode in ipairs(helper.modes) do
  local function case(name, fn)
    it(name, function() mode.run(world, fn) end)
  end

  describe("an entity, " .. mode.name .. ",", function()
    case("is spawned with values, defaults and tags", function()
      local entity = world:spawn(Position { x = 1 }, Health, Tag)
      assert.same({ x = 1, y = 0 }, plain(entity:get(Position)))
      assert.same({ hp = 10, name = "none" }, plain(entity:get(Health)))
      assert.same({ true, true, true }, { entity:get(Tag), entity:has(Tag), entity:alive() })
      assert.equal(world, entity:world())
      assert.is_nil(entity:prefab())
      assert.is_nil(world:spawn():get(Tag))
    end)

    case("has one handle, which its id finds", function()
      local entity = world:spawn()
      assert.is_true(rawequal(entity, world:entity(entity:id())))
      assert.equal("integer", math.type(entity:id()))
      assert.is_true(entity:id() > 0 and entity:id() < 2 ^ 53)
      for _, id in ipairs { 0, -1, entity:id() + 1, entity:id() + (1 << 32), math.maxinteger } do
        assert.is_nil(world:entity(id))
      end
    end)

    case("reads and writes several fields at once", function()
      local entity = world:spawn(Position)
      entity:write(Position, "x", 1, "y", 2)
      assert.same({ 2, 1, 2 }, { entity:read(Position, "y", "x", "y") })
      raises("missing_component", function() entity:read(Health, "hp") end, "Health")
      raises("missing_component", function() entity:write(Health, "hp", 1) end, "Health")
      raises("unknown_field", function() entity:read(Position, "xx") end, "xx", "'x'")
    end)

    case("has all fields replaced by set, and the given ones by patch", function()
      local entity = world:spawn(Position(1, 2))
      assert.equal(entity, entity:patch(Position { y = 3 }, Health { hp = 1 }))
      assert.same({ x = 1, y = 3 }, plain(entity:get(Position)))
      assert.same({ hp = 1, name = "none" }, plain(entity:get(Health)))
      assert.equal(entity, entity:set(Position { y = 4 }, Health))
      assert.same({ x = 0, y = 4 }, plain(entity:get(Position)))
      assert.equal(10, entity:patch(Health):read(Health, "hp"))
    end)

    case("keeps its other data when components are removed", function()
      local entity = world:spawn(Position(1, 2), Health, Tag)
      entity:remove(Health, Tag)
      entity:remove(Health)
      assert.same({ Position }, entity:components())
      assert.same({ 1, 2 }, { entity:read(Position, "x", "y") })
    end)

    case("is unchanged by a call that raises", function()
      local entity, gone = world:spawn(Position(1, 2)), world:spawn()
      local other <close> = relics.newWorld()
      local foreign = other:spawn()
      raises("bad_value", function() entity:write(Position, "x", 5, "y", "bad") end)
      raises("unknown_field", function() entity:write(Position, "x", 5, "z", 1) end)
      raises("bad_argument", function() entity:set(Position(5, 5), Tag, 42) end)
      raises("bad_argument", function() entity:set(Tag, Ping {}) end)
      raises("bad_argument", function() entity:set(Tag, Likes) end)
      raises("bad_argument", function() entity:set(Position(5, 5), Likes(gone), Likes(foreign)) end)
      raises("bad_argument", function() entity:remove(Position, "Tag") end)
      raises("bad_argument", function() entity:has(Position, Tag) end)
      raises("bad_argument", function() entity:get(Position, "x") end)
      assert.same({ Position }, entity:components())
      assert.same({ 1, 2 }, { entity:read(Position, "x", "y") })
    end)

    case("is cloned with its prefab and its outgoing edges", function()
      world:prefab("unit", Health)
      local friend = world:spawn()
      local entity = world:spawn("unit", Position(1, 2), Tag, Likes(friend, { amount = 3 }), relics.ChildOf(friend))
      friend:set(Likes(entity))
      local copy = entity:clone()
      entity:write(Position, "x", 9)
      entity:get(Likes).amount = 9
      assert.same(
        { "unit", 1, true, 3 },
        { copy:prefab(), copy:get(Position).x, copy:has(Tag), copy:get(Likes).amount }
      )
      assert.same({ entity, copy }, friend:children())
      assert.equal(0, copy:countIncoming(Likes))
    end)

    case("is exported as plain data", function()
      world:prefab("unit", Health)
      local friend = world:spawn()
      local entity = world:spawn("unit", Tag, Likes(friend, { amount = 3 }))
      local data = entity:export()
      assert.same({ entity:id(), "unit" }, { data.id, data.prefab })
      assert.same({ Health = { hp = 10, name = "none" }, Tag = {} }, data.components)
      assert.same({ Likes = { { target = friend:id(), edge = { amount = 3 } } } }, data.relationships)
    end)

    case("is reached through the world, by handle or id", function()
      for _, key in ipairs { world:spawn(), world:spawn():id() } do
        world:set(key, Position(1, 2), Tag)
        assert.same({ 1, true }, { world:get(key, Position).x, world:has(key, Tag) })
        world:remove(key, Tag)
        assert.is_false(world:has(key, Tag))
        world:despawn(key)
        world:despawn(key)
        assert.is_nil(world:get(key, Position))
        assert.is_false(world:has(key, Position))
      end
    end)

    case("has its edges reached through the world by ids at both ends", function()
      local source, target = world:spawn(), world:spawn()
      local from, to, seen = source:id(), target:id(), {}
      source:set(Likes(target, { amount = 2 }))
      world:forEachRelationship(from, Likes, function(edge) seen[#seen + 1] = edge.target end)
      assert.same({ true, 2, { target } }, { world:has(from, Likes, to), world:get(from, Likes, to).amount, seen })
      assert.same({ source }, world:relationshipSources(Likes, to))
      assert.same({ target }, helper.collect(world:traverse(from, Likes)))
      assert.same({ source, target }, (world:path(from, to, Likes)))
      world:remove(from, Likes, to)
      assert.is_false(source:has(Likes))
    end)

    case("gets the components that one requires, where they are missing", function()
      local Body = relics.component("Body", nil, { requires = { Position, Health } })
      local Hero = relics.component("Hero", nil, { requires = { Body } })
      for _, entity in ipairs { world:spawn(Hero, Position(1, 2)), world:spawn(Position(1, 2)):set(Hero) } do
        assert.same({ true, 1, 10 }, { entity:has(Body), entity:get(Position).x, entity:get(Health).hp })
      end
      assert.equal(3, world:spawn():set(Hero, Position(3, 4)):get(Position).x)
    end)
  end)

  it("spawnMany, " .. mode.name .. ", calls init for each entity in turn", function()
    world:prefab("unit", Health { hp = 3 })
    local made = {}
    mode.run(world, function()
      world:spawnMany(0, Tag)
      world:spawnMany(100, "unit", Position(0, 5), function(entity, i)
        made[i] = entity
        entity:write(Position, "x", i)
      end)
    end)
    assert.same(made, world:query(Position):entities())
    assert.same({ 100, 5, 3 }, { made[100]:get(Position).x, made[100]:get(Position).y, made[100]:get(Health).hp })
  end)
end

describe("spawning", function()
  it("makes nothing from bad arguments", function()
    raises("bad_argument", function() world:spawn(Position, { x = 1 }) end)
    raises("bad_argument", function() world:spawn(Position, nil, Tag) end)
    raises("bad_argument", function() world:spawnMany(-1, Tag) end)
    raises("bad_argument", function() world:spawnMany(1.5, Tag) end)
    raises("bad_argument", function() world:spawnMany(3, Tag, 7) end)
    raises("limit", function() world:spawnMany(1 << 40, Tag) end)
    assert.equal(0, world:count())
  end)

  it("gives the same ids in every world, and never one twice", function()
    local function history(fresh)
      local ids, seen = {}, {}
      for i = 1, 300 do
        local entity = fresh:spawn()
        assert.is_nil(seen[entity:id()])
        ids[i], seen[entity:id()] = entity:id(), true
        if i % 3 > 0 then entity:despawn() end
        if i % 100 == 0 then fresh:clear() end
      end
      return ids
    end
    assert.same(history(world), history(relics.newWorld()))
  end)

  for _, mode in ipairs(helper.modes) do
    it("retires a slot that has run out of generations, " .. mode.name, function()
      local first, query = world:spawn(), world:query(Tag)
      local seen, last = { [first:id()] = true }, nil
      first:despawn()
      for _ = 1, (1 << 21) - 3 do
        world:spawnMany(1, Tag)
        query:despawn()
      end
      for _ = 1, 6 do
        mode.run(world, function()
          local entity = world:spawn()
          last = entity:id()
          assert.is_true(last < 2 ^ 53 and not seen[last])
          assert.is_nil(world:entity(first:id()))
          seen[last] = true
          entity:despawn()
        end)
      end
      assert.is_true(last < 1 << 40, "the last ids come from a fresh slot")
    end)
  end
end)

describe("a dead entity", function()
  local entity, view, id
  before_each(function()
    world:prefab("unit", Position(1, 2))
    entity = world:spawn "unit"
    view, id = entity:get(Position), entity:id()
    entity:despawn()
    world:spawn(Position(7, 7))
  end)

  it("keeps its id, world and prefab", function()
    assert.same({ id, false, world, "unit" }, { entity:id(), entity:alive(), entity:world(), entity:prefab() })
    assert.is_nil(world:entity(id))
  end)

  it("has nothing, and despawns or loses nothing", function()
    assert.is_nil(entity:get(Position))
    assert.is_false(entity:has(Position))
    entity:remove(Position)
    entity:despawn()
    assert.equal(1, world:query(Position):count())
  end)

  it("cannot be read, written or copied", function()
    raises("dead_entity", function() entity:read(Position, "x") end, tostring(id))
    raises("dead_entity", function() entity:write(Position, "x", 1) end)
    raises("dead_entity", function() entity:set(Tag) end)
    raises("dead_entity", function() entity:patch(Tag) end)
    raises("dead_entity", function() entity:clone() end)
    raises("dead_entity", function() world:set(id, Tag) end)
  end)

  it("leaves its views stale", function()
    raises("stale_view", function() return view.x end)
    raises("stale_view", function() view.x = 1 end)
    raises("stale_view", function()
      for name in pairs(view) do
        error(name)
      end
    end)
    raises("stale_view", function() world:spawn(view) end)
    assert.is_string(tostring(view))
  end)
end)

describe("a view", function()
  it("follows its entity between archetypes and rows", function()
    local first, entity = world:spawn(Position), world:spawn(Position(1, 2))
    local view = entity:get(Position)
    first:despawn()
    entity:set(Tag, Health)
    world:spawnMany(1000, Position, Tag, Health)
    view.x = view.y + 1
    assert.equal(3, entity:read(Position, "x"))
  end)

  it("is stale while its component is gone", function()
    local entity = world:spawn(Position)
    local view = entity:get(Position)
    entity:remove(Position)
    raises("stale_view", function() return view.x end, "Position")
  end)

  it("names the nearest field", function()
    local view = world:spawn(Health):get(Health)
    raises("unknown_field", function() return view.nam end, "nam", "'name'")
    raises("unknown_field", function() view.hpp = 1 end, "hpp", "'hp'")
  end)

  it("passes for a value, in any world", function()
    local entity = world:spawn(Health { hp = 3, name = "a" })
    local other <close> = relics.newWorld()
    local view = entity:get(Health)
    for _, copy in ipairs { world:spawn(view), world:spawn():set(view), other:spawn(view), entity:set(view) } do
      assert.same({ hp = 3, name = "a" }, plain(copy:get(Health)))
    end
  end)

  it("is copied into a value by its type", function()
    local entity = world:spawn(Health { hp = 3, name = "a" })
    local copy = Health(entity:get(Health))
    local second = Health(copy)
    entity:despawn()
    copy.hp = 4
    assert.same({ { hp = 4, name = "a" }, { hp = 3, name = "a" } }, { plain(copy), plain(second) })
    raises("bad_value", function() Position(copy) end)
  end)
end)

it("a handle is a lasting key, even of a weak table", function()
  local notes = setmetatable({}, { __mode = "k" })
  notes[world:spawn(Tag)] = "kept"
  helper.collectGarbage()
  assert.equal("kept", notes[world:query(Tag):first()])
end)

it("read, write and has make no garbage", function()
  local entity = world:spawn(Position)
  local function work()
    for i = 1, 1000 do
      entity:write(Position, "x", entity:read(Position, "y") + i, "y", entity:has(Tag) and 1 or 0)
    end
  end
  work()
  collectgarbage "stop"
  local before = collectgarbage "count"
  work()
  local grown = collectgarbage "count" - before
  collectgarbage "restart"
  assert.equal(0, grown)
end)

it("a world refuses another's entity", function()
  local other <close> = relics.newWorld()
  local foreign = other:spawn(Tag)
  world:spawn(Tag)
  for _, method in ipairs { "get", "set", "has", "remove", "despawn" } do
    raises("bad_argument", function() world[method](world, foreign, Tag) end)
  end
  assert.same({ 1, 1 }, { world:query(Tag):count(), other:query(Tag):count() })
end)

describe("a handle", function()
  local Marked = relics.component "HandleMarked"
  local Strict = relics.component("HandleStrict", { n = relics.field.i32(nil, { required = true }) })

  it("of a spawn that failed is not that of the entity which takes its slot", function()
    assert.is_false(pcall(world.spawn, world, Strict))
    assert.is_false(pcall(world.spawn, world, "no such prefab"))
    world:spawnMany(1, Marked)
    for entity in world:query(Marked):iter() do
      assert.equal(world:entity(1), entity)
    end
  end)

  it("dies with its entity in a bulk despawn, however few have one, and after a load or a compaction", function()
    for _, stride in ipairs { 1, 500 } do
      for _, between in ipairs { tostring, world.compact, function() world:restore(world:snapshot()) end } do
        local bytes, handles = world:snapshot(), {}
        local undone = world:spawn(Marked)
        world:restore(bytes)
        world:spawnMany(2000, Marked)
        local seen = 0
        world:query(Marked):each(function(entity)
          seen = seen + 1
          if seen % stride == 0 then handles[#handles + 1] = entity end
        end)
        between(world)
        world:query(Marked):despawn()
        world:spawnMany(2000)
        for _, handle in ipairs(handles) do
          assert(not handle:alive() and not undone:alive())
        end
        world:clear()
      end
    end
  end)
end)
