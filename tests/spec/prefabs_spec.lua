-- Prefabs, and the components that their entities share.
local expect = require "tests.support.expect"
local helper = require "tests.spec.helper"
local relics = require "relics"

local plain, raises = helper.plain, expect.raises
local Position = relics.component("Position", { x = 0, y = 0 }, { args = { "x", "y" } })
local Mesh = relics.component("Mesh", { file = "", scale = 1 }, { shared = true })
local Tag = relics.component "Tag"

local world
before_each(function() world = relics.newWorld() end)
after_each(function() helper.finish(world) end)

describe("a prefab", function()
  it("gives its values, but for the fields that a spawn gives", function()
    world:prefab("unit", Position(1, 2))
    local entity = world:spawn("unit", Position { y = 5 }, Tag)
    assert.same({ x = 1, y = 5 }, plain(entity:get(Position)))
    assert.same({ "unit", true }, { entity:prefab(), entity:has(Tag) })
    assert.same({ x = 1, y = 2 }, plain(world:spawn("unit", Position):get(Position)))
  end)

  it("is merged over its base, as the base was then", function()
    world:prefab("unit", Position(1, 2), Tag)
    world:prefab("scout", "unit", Position { x = 3 })
    world:prefab("unit", Position(7, 7))
    local scout = world:spawn "scout"
    assert.same({ x = 3, y = 2 }, plain(scout:get(Position)))
    assert.same({ "scout", true }, { scout:prefab(), scout:has(Tag) })
  end)

  it("can be its own base", function()
    world:prefab("unit", Position(1, 2))
    world:prefab("unit", "unit", Position { x = 3 })
    assert.same({ x = 3, y = 2 }, plain(world:spawn("unit"):get(Position)))
  end)

  it("is replaced in its place, and its entities stay as they are", function()
    world:prefab("b", Position(1, 2))
    world:prefab "a"
    local old = world:spawn "b"
    world:prefab("b", Tag)
    assert.same({ "b", "a" }, world:prefabs())
    assert.same({ Position }, old:components())
    assert.same({ Tag }, world:spawn("b"):components())
    assert.equal(2, world:query():fromPrefab("b"):count())
  end)

  it("lists copies of its values", function()
    world:prefab("unit", Position(1, 2))
    local values = world:getPrefab "unit"
    assert.equal(1, #values)
    values[1].x = 9
    assert.equal(9, world:spawn(table.unpack(values)):get(Position).x)
    assert.equal(1, world:spawn("unit"):get(Position).x)
  end)

  it("can hold an edge, which a spawn can replace", function()
    local first, second = world:spawn(), world:spawn()
    world:prefab("child", relics.ChildOf(first))
    assert.equal(first, world:spawn("child"):parent())
    local moved = world:spawn("child", relics.ChildOf(second))
    assert.same({ second, 1 }, { moved:parent(), moved:countOutgoing(relics.ChildOf) })
    first:despawn()
    raises("dead_entity", function() world:spawn "child" end)
  end)

  it("belongs to one world, which names the nearest", function()
    world:prefab("player", Tag)
    raises("unknown_name", function() world:spawn "playr" end, "playr", "player")
    raises("unknown_name", function() world:spawnMany(2, "playr") end, "player")
    raises("unknown_name", function() world:prefab("boss", "playr") end, "player")
    raises("unknown_name", function() relics.newWorld():spawn "player" end)
    assert.same({ "player" }, world:prefabs())
  end)

  it("stays as it was if a new definition is refused", function()
    world:prefab("unit", Position(1, 2))
    raises("bad_argument", function() world:prefab("unit", Tag, 7) end)
    assert.same({ Position }, world:spawn("unit"):components())
  end)
end)

for _, mode in ipairs(helper.modes) do
  describe("a shared component, " .. mode.name .. ",", function()
    local function scales(...)
      return helper.map({ ... }, function(entity) return entity:read(Mesh, "scale") end)
    end
    before_each(function() world:prefab("tree", Mesh { file = "tree" }) end)

    it("shows a write to all of a prefab's entities, later ones too", function()
      mode.run(world, function()
        local a, b = world:spawn "tree", world:spawn("tree", Tag)
        a:get(Mesh).scale = 2
        assert.same({ 2, 2, 2 }, scales(a, b, world:spawn "tree"))
      end)
    end)

    it("becomes an entity's own by set, or by a value at its spawn", function()
      mode.run(world, function()
        local a, b, c = world:spawn "tree", world:spawn "tree", world:spawn("tree", Mesh { scale = 5 })
        b:set(Mesh { scale = 3 })
        a:write(Mesh, "scale", 2)
        assert.same({ 2, 3, 5 }, scales(a, b, c))
        assert.equal("tree", c:read(Mesh, "file"))
      end)
    end)

    it("stays shared when its prefab is defined again alike, and only then", function()
      mode.run(world, function()
        local old = world:spawn "tree"
        world:prefab("tree", Mesh { file = "tree" }, Tag)
        local alike = world:spawn "tree"
        world:prefab("tree", Mesh { file = "oak" })
        local other = world:spawn "tree"
        old:write(Mesh, "scale", 2)
        assert.same({ 2, 2, 1 }, scales(old, alike, other))
      end)
    end)

    it("is not shared by entities without a prefab", function()
      mode.run(world, function()
        local value = Mesh { scale = 2 }
        local a, b = world:spawn(value), world:spawn(value)
        a:write(Mesh, "scale", 3)
        assert.same({ 3, 2 }, scales(a, b))
      end)
    end)

    it("is written once for each entity of a loop, and outlives its prefab", function()
      mode.run(world, function() world:spawnMany(10, "tree") end)
      world:prefab "tree"
      world:query(Mesh):each(function(_, mesh) mesh.scale = mesh.scale + 1 end)
      assert.equal(11, select(2, world:query(Mesh):first()).scale)
    end)
  end)
end
