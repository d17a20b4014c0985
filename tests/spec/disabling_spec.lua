-- Disabled entities: their subtrees, and what passes over them.
local expect = require "tests.support.expect"
local helper = require "tests.spec.helper"
local relics = require "relics"
local support = require "tests.spec.kernel.support"
local twins = require "tests.spec.kernel.twins"

local ChildOf, Disabled, ByParent = relics.ChildOf, relics.Disabled, relics.DisabledByParent
local matches, raises = helper.matches, expect.raises
local Part = relics.component("DisablingPart", { size = 0 }, { args = { "size" }, monitored = true })
local Likes = relics.relationship "DisablingLikes"

local world, parts, root, child, grandchild, other
before_each(function()
  world = relics.newWorld()
  parts = world:query(Part)
  root, other = world:spawn(Part(1)), world:spawn(Part(4))
  child = world:spawn(Part(2), ChildOf(root))
  grandchild = world:spawn(Part(3), ChildOf(child), Likes(other))
end)
after_each(function() helper.finish(world) end)

local SWITCHES = {
  methods = { off = function(entity) entity:disable() end, on = function(entity) entity:enable() end },
  ["the tag"] = { off = function(entity) entity:set(Disabled) end, on = function(entity) entity:remove(Disabled) end },
}

for _, mode in ipairs(helper.modes) do
  for name, switch in pairs(SWITCHES) do
    describe(("switching with %s, %s,"):format(name, mode.name), function()
      local function off(entity)
        mode.run(world, function() switch.off(entity) end)
      end
      local function on(entity)
        mode.run(world, function() switch.on(entity) end)
      end

      it("hides a subtree, and keeps its data and edges", function()
        off(root)
        matches({ other }, parts)
        matches({ root, child, grandchild }, world:query(Disabled))
        matches({ child, grandchild }, world:query(ByParent))
        matches({ root, child, grandchild, other }, parts:includeDisabled():with(Part))
        matches({ root, child, grandchild, other }, world:query(Part, relics.optional(Disabled)))
        assert.same({ false, 3, other }, { grandchild:enabled(), grandchild:get(Part).size, grandchild:target(Likes) })
        on(root)
        matches({ root, child, grandchild, other }, parts)
        assert.same({ Part }, grandchild:components())
      end)

      it("leaves off a child that was disabled in its own right", function()
        off(child)
        off(root)
        on(root)
        matches({ root, other }, parts)
      end)

      it("cannot enable a child of a disabled parent", function()
        off(child)
        off(root)
        on(child)
        on(grandchild)
        matches({ other }, parts)
        on(root)
        assert.equal(4, parts:count())
      end)
    end)
  end

  it(("a subtree follows a new parent, %s"):format(mode.name), function()
    other:disable()
    mode.run(world, function() child:set(ChildOf(other)) end)
    matches({ root }, parts)
    mode.run(world, function() child:remove(ChildOf) end)
    matches({ root, child, grandchild }, parts)
  end)

  it(("what is spawned or cloned under a disabled parent starts disabled, %s"):format(mode.name), function()
    local heard, copy = 0, nil
    root:disable()
    world:observe(parts, { onAdd = function() heard = heard + 1 end })
    mode.run(world, function()
      world:spawnMany(3, Part, ChildOf(child))
      child:clone()
      copy = root:clone()
    end)
    assert.same({ 1, 0 }, { parts:count(), heard })
    root:enable()
    assert.same({ 8, 7, false }, { parts:count(), heard, copy:enabled() })
  end)
end

describe("a disabled entity", function()
  it("stays off if it is disabled while its parent is", function()
    assert.equal(root, root:disable())
    child:disable()
    root:enable()
    matches({ root, other }, parts)
  end)

  it("can be spawned so, and takes no tag for a parent that it lacks", function()
    world:prefab("pooled", Part, Disabled)
    local pooled = world:spawn "pooled"
    assert.is_false(world:spawn(ChildOf(pooled)):enabled())
    assert.is_true(pooled:enable():enabled())
    assert.same({}, world:spawn(ByParent):components())
    assert.same({ Part }, other:set(ByParent):components())
  end)

  it("passes its state down a prefab's tree, and a subtree's clone", function()
    world:prefab("cart", Part, relics.child("wheel", Part, Disabled, relics.child("spoke", Part)))
    local cart = world:spawn "cart"
    assert.same({ true, false }, { cart:enabled(), cart:child("wheel/spoke"):enabled() })
    local copy = cart:clone { children = true }
    copy:child("wheel"):enable()
    assert.is_true(copy:child("wheel/spoke"):enabled())
    assert.is_false(world:spawn("cart", ChildOf(root:disable())):enabled())
  end)

  it("is switched in bulk", function()
    parts:without(ChildOf):set(Disabled)
    matches({}, parts)
    world:query(Disabled):remove(Disabled)
    assert.same({ 4, 0 }, { parts:count(), world:query(ByParent):count() })
  end)

  for name, loop in pairs(helper.loops) do
    it(("is passed over at once by a running %s loop"):format(name), function()
      local seen = {}
      loop(parts, function(entity)
        seen[#seen + 1] = entity
        root:disable()
        assert(not grandchild:enabled())
      end)
      assert.same({ root, other }, seen)
    end)
  end

  it("leaves indexes and observed queries, and its changes wait", function()
    local index = world:createIndex("sizes", parts, { materialized = true, key = { Part, "size" } })
    local changed, left = parts:changed(Part), {}
    world:observe(parts, { onRemove = function(entity) left[#left + 1] = entity end })
    assert.same({ 4, 4 }, { index:count(), #helper.collect(changed:iter()) })
    child:disable()
    child:get(Part).size = 9
    assert.same({ { child, grandchild }, {}, {} }, { left, index:find(9), helper.collect(changed:iter()) })
    child:enable()
    assert.same({ { child }, { child } }, { index:find(9), helper.collect(changed:iter()) })
  end)

  it("is included in saves, cascades and clearing", function()
    child:disable()
    root:disable()
    local hash = world:hash()
    world:restore(world:snapshot())
    assert.equal(hash, world:hash())
    root:enable()
    matches({ root, other }, parts)
    root:despawn()
    assert.equal(1, world:count())
    other:disable()
    world:clear()
    assert.equal(0, world:count())
  end)

  it("is not enabled once it is dead, and cannot be switched", function()
    other:despawn()
    assert.is_false(other:enabled())
    raises("dead_entity", function() other:disable() end)
    raises("dead_entity", function() other:enable() end)
  end)

  it("may head a chain of any depth", function()
    local last = grandchild
    for _ = 1, 20000 do
      last = world:spawn(ChildOf(last))
    end
    root:set(Disabled)
    assert.is_false(last:enabled())
    root:enable()
    assert.is_true(last:enabled())
  end)
end)

describe("a scalar kernel", function()
  it("disables and enables subtrees", function()
    twins.check({ 10, 11, 20 }, function(twin, bodies)
      for i = 2, #bodies, 2 do
        bodies[i]:set(ChildOf(bodies[i - 1]))
      end
      local pooled, off = twin:spawn(support.Body, Disabled), 0
      local system = twins.tick(twin, function(entity, body)
        if body.x % 4 == 1 then entity:disable() end
        if body.x == 40 then pooled:enable() end
        if not entity:enabled() then off = off + 1 end
      end)
      return system, off, twin:query(support.Body):without(ChildOf):count(), twin:query(Disabled):count()
    end)
  end)

  it("takes back a switch when its row exits", function()
    local _, count = twins.play(function(twin, bodies)
      bodies[2]:set(ChildOf(bodies[1]))
      local system = twins.tick(twin, function(entity, body)
        if entity:enabled() and body.x < 6 then
          entity:disable()
          body.hp = #tostring(coroutine.wrap(function() return 1 end)())
        end
      end)
      return system, twin:query(support.Body):where(function(_, body) return body.hp == 1 end):includeDisabled():count()
    end)
    assert.equal(4, count)
  end)
end)
