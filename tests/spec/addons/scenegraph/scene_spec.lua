-- Scenes: their nodes, their transforms and their lifetime.
local expect = require "tests.support.expect"
local helper = require "tests.spec.addons.helper"
local relics = require "relics"
local scenegraph = require "relics.addons.scenegraph"

local near, raises = helper.near, expect.raises
local Local, Placed = scenegraph.LocalTransform, scenegraph.WorldTransform
local Vec3, Quat = scenegraph.Vec3, scenegraph.Quat

local world, scene
before_each(function()
  world = relics.newWorld()
  scene = scenegraph.new(world)
end)

local function at(x) return { position = { x, 0, 0 } } end
local function xOf(entity) return scene:worldTransform(entity)[1] end
local function storedX(entity) return entity:get(Placed).position[1] end

it("matches Python Relics", function()
  local fixture, entities, expected = helper.fixture "scenegraph/fixtures/scene_graph.json", {}, {}
  local function given(value) return value ~= relics.null and value or nil end
  local function checkAll()
    world:tick(0)
    for id, want in pairs(expected) do
      local entity, stored = entities[id], entities[id]:get(Placed)
      local position, rotation, scale = scene:worldTransform(entity)
      for name, numbers in pairs { position = position, rotation = rotation, scale = scale } do
        near(want[name], numbers, fixture.tolerance)
        near(numbers, stored[name], 0)
      end
      near(want.matrix or scene:worldMatrix(entity), stored.matrix, fixture.tolerance)
      assert.equal(given(want.path), scene:path(entity))
      if given(want.path) then assert.equal(entity, scene:find(want.path)) end
    end
  end

  for _, node in ipairs(fixture.nodes) do
    entities[node.id] = scene:node(node.name, entities[node.parent], node["local"])
    expected[node.id], node.world.path = node.world, node.path
  end
  for _, item in ipairs(fixture.attached) do
    entities[item.id], expected[item.id] = world:spawn(), item.world
    scene:attach(entities[item.id], entities[item.node], given(item.offset))
  end
  checkAll()
  for _, step in ipairs(fixture.steps) do
    local method = step.op == "set_local" and "setLocal" or step.op
    scene[method](scene, entities[step.id], step.value or step.name or entities[step.parent])
    for id, changed in pairs(step.changed) do
      expected[id] = changed
    end
    checkAll()
  end
  for _, check in ipairs(fixture.cycle_checks_after_steps) do
    assert.equal(check.cycle, scene:wouldCreateCycle(entities[check.child], entities[check.parent]))
  end
end)

describe("nodes", function()
  it("are found by exact paths only", function()
    local a = scene:node "a"
    local b = scene:node("b", a)
    assert.equal(b, scene:find "/a/b")
    for _, path in ipairs { "", "/", "a", "/a/", "/A", "//a", "/a/../a", "/b" } do
      assert.is_nil(scene:find(path))
    end
  end)

  it("are listed in a fixed order", function()
    local a, z = scene:node "a", scene:node "z"
    local c, b = scene:node("c", a), scene:node("b", a)
    local d = scene:node("d", c)
    local plain = world:spawn(relics.ChildOf(a))
    local under = world:spawn(scenegraph.NodeName { name = "under" }, relics.ChildOf(plain))
    assert.same({ a, z, under }, scene:roots())
    assert.same({ c, b }, scene:children(a))
    assert.same({ c, d, b }, scene:descendants(a))
    assert.same({ c, a }, scene:ancestors(d))
    assert.equal(c, scene:parent(d))
    assert.is_false(scene:isNode(plain))
  end)

  it("refuse bad names, parents, transforms and cycles, and nothing changes", function()
    local a, b = scene:node "a", scene:node "b"
    local inner = scene:node("b", a)
    local hash = world:hash()
    raises("exists", function() scene:node "a" end, "'/a'")
    raises("exists", function() scene:rename(b, "a") end)
    raises("exists", function() scene:reparent(b, a) end, "'/a/b'")
    raises("exists", function() scene:reparent(inner) end)
    raises("cycle", function() scene:reparent(a, inner) end, "'/a'", "'/a/b'")
    raises("cycle", function() scene:reparent(b, b) end)
    raises("bad_argument", function() scene:node "x/y" end)
    raises("bad_argument", function() scene:rename(a, "") end)
    raises("bad_argument", function() scene:node("x", a, { positon = {} }) end, "position")
    raises("bad_value", function() scene:node("x", a, { position = { 1, 2 } }) end)
    raises("bad_argument", function() scene:attach(b, a) end, "reparent")
    assert.equal(hash, world:hash())
    raises("missing_component", function() scene:node("x", world:spawn()) end, "not a node")
  end)

  it("take their subtree with them, and free their paths", function()
    local a = scene:node("a", nil, at(1))
    local b, rider = scene:node("b", a, at(2)), world:spawn()
    scene:attach(rider, b)
    world:tick(0)
    a:despawn()
    world:tick(0)
    assert.is_false(b:alive())
    assert.equal(3, xOf(rider))
    raises("dead_entity", function() scene:worldTransform(b) end)
    raises("dead_entity", function() scene:node("c", a) end)
    assert.equal(scene:node "a", scene:find "/a")
  end)

  it("can come from a prefab", function()
    world:prefab("lamp", scenegraph.NodeName { name = "lamp" }, Local(at(2)))
    local lamp = world:spawn("lamp", relics.ChildOf(scene:node("room", nil, at(1))))
    world:tick(0)
    assert.equal(lamp, scene:find "/room/lamp")
    assert.equal(3, storedX(lamp))
  end)

  it("work at once inside a system", function()
    local old = scene:node "old"
    world:defer(function()
      old:despawn()
      local new = scene:node("old", nil, at(1))
      local child = scene:node("child", new, at(2))
      raises("exists", function() scene:node("child", new) end)
      scene:rename(child, "heir")
      assert.equal(child, scene:find "/old/heir")
      assert.equal(3, xOf(child))
    end)
    assert.equal(3, xOf(scene:find "/old/heir"))
  end)

  it("can form a very long chain", function()
    local nodes = {}
    for i = 1, 50000 do
      nodes[i] = scene:node("n", nodes[i - 1], at(1))
    end
    scene:setLocal(nodes[1], at(11))
    assert.equal(50010, xOf(nodes[50000]))
    world:tick(0)
    assert.equal(50010, storedX(nodes[50000]))
    assert.equal(nodes[50000], scene:find(scene:path(nodes[50000])))
  end)
end)

describe("transforms", function()
  it("keep the parts that setLocal does not give, and take maths values", function()
    local node = scene:node("a", nil, { position = Vec3(1, 2, 3), scale = { 2, 2, 2 } })
    scene:setLocal(node, { rotation = Quat(0, 1, 0, 0) })
    assert.same({ { 1, 2, 3 }, { 0, 1, 0, 0 }, { 2, 2, 2 } }, { scene:localTransform(node) })
  end)

  it("never shear", function()
    local parent = scene:node("a", nil, { scale = { 2, 1, 1 } })
    local child = scene:node("b", parent, { position = { 1, 1, 0 }, rotation = Quat.fromEuler(0, 0, math.pi / 2) })
    near({ 0, -1, 0, 2, 2, 0, 0, 1, 0, 0, 1, 0, 0, 0, 0, 1 }, scene:worldMatrix(child))
  end)

  it("are an attached entity's own", function()
    local node, rider = scene:node("a", nil, at(1)), world:spawn()
    scene:attach(rider, node)
    scene:setLocal(rider, at(5))
    assert.same({ 1, 6, node }, { xOf(node), xOf(rider), scene:nodeOf(rider) })
    assert.same({ rider }, scene:attached(node))
    scene:detach(rider)
    scene:setLocal(node, at(100))
    world:tick(0)
    assert.same({ 6, 6 }, { xOf(rider), storedX(rider) })
  end)

  it("are written after every other postUpdate system, even while the game is paused", function()
    local node = scene:node "a"
    world:system("late", { phase = "postUpdate", group = "camera", run = function() scene:setLocal(node, at(4)) end })
    world:pause "default"
    world:tick(0)
    assert.equal(4, storedX(node))
  end)
end)

describe("a scene's life", function()
  it("follows a save into a new world", function()
    scene:attach(world:spawn(), scene:node("b", scene:node("a", nil, at(1)), at(2)), at(4))
    local path = os.tmpname()
    for _, suffix in ipairs { ".json", ".bin" } do
      world:save(path .. suffix)
      world = relics.newWorld()
      scene = scenegraph.new(world)
      world:load(path .. suffix)
      os.remove(path .. suffix)
      world:tick(0)
      assert.equal(7, storedX(scene:attached(scene:find "/a/b")[1]))
    end
    os.remove(path)
  end)

  it("follows a reload of its script", function()
    local made = {}
    world = relics.newWorld()
    local reload = helper.use(world, "shared[#shared + 1] = require('relics.addons.scenegraph').new(world)", made)
    local node = made[1]:node "a"
    reload()
    raises("closed", function() made[1]:find "/a" end)
    made[2]:setLocal(made[2]:find "/a", at(2))
    world:tick(0)
    assert.same({ 2, 1, "scenegraph" }, { storedX(node), #world:systems(), world:systems()[1]:name() })
  end)

  it("goes on when a reload fails", function()
    local made = {}
    local body = [[shared[#shared + 1] = require("relics.addons.scenegraph").new(world)
      world:resources().newest = shared[#shared]
      assert(#shared == 1, "broken")]]
    world = relics.newWorld()
    assert.error_matches(helper.use(world, body, made), "broken")
    local node = made[1]:node("a", nil, at(2))
    world:tick(0)
    assert.equal(2, storedX(node))
    raises("closed", function() world:resources().newest:find "/a" end)
  end)

  it("ends with close, which spares the world's other scenes", function()
    local node = scene:node("a", nil, at(2))
    local second <close> = scenegraph.new(world)
    scenegraph.new(world):close()
    scene:close()
    world:tick(0)
    assert.same({ 2, 1 }, { storedX(node), #world:systems() })
    raises("closed", function() scene:children(node) end)
    raises("bad_argument", function() second.find "/a" end, "colon")
  end)

  it("survives a finalizer that closes the world", function()
    helper.withFinalizers(function()
      world = relics.newWorld()
      return function()
        scene = scenegraph.new(world)
        scene:worldTransform(scene:node("b", scene:node "a"))
        scene:roots()
        scene:update()
      end, function() world:close() end
    end)
  end)
end)
