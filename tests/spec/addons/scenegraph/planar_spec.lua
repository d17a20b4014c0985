-- 2D transforms, reparenting in place, inverse matrices, and disabled nodes.
local expect = require "tests.support.expect"
local helper = require "tests.spec.addons.helper"
local relics = require "relics"
local scenegraph = require "relics.addons.scenegraph"
local shell = require "tests.support.shell"

local near, raises, random = helper.near, expect.raises, math.random
local Placed, Relative, ChildOf = scenegraph.Transform2D, scenegraph.RelativeTransform2D, relics.ChildOf
local Mat4, Quat = scenegraph.Mat4, scenegraph.Quat
local KEEP = { keepWorld = true }

local world, scene
before_each(function()
  math.randomseed(20)
  world = relics.newWorld()
  scene = scenegraph.new(world)
end)

local function poseOf(entity, type) return { entity:read(type or Placed, "x", "y", "rotation", "scaleX", "scaleY") } end
local function anyScale() return (random(4) == 1 and -1 or 1) * (0.75 + random() / 2) end
local function anyPose() return random(-9, 9), random(-9, 9), random() * 6, anyScale(), anyScale() end

describe("Transform2D", function()
  it("of a child follows from its parent's", function()
    local parent = world:spawn(Placed(100, 100, math.pi / 2, 2, 3))
    local child = world:spawn(ChildOf(parent), Relative(16, 0, 1, 0.5))
    local still = world:spawn(ChildOf(parent), Placed(1, 2))
    world:tick(0)
    near({ 100, 132, math.pi / 2 + 1, 1, 3 }, poseOf(child))
    near({ 1, 2, 0, 1, 1 }, poseOf(still))
  end)

  it("leaves its short name to the game", function()
    assert.not_equal(Placed, relics.component("Transform2D", { angle = 0 }))
    assert.equal(Relative, relics.lookup "relics.RelativeTransform2D")
  end)

  it("goes on following after a load, in every format", function()
    world:spawn(ChildOf(world:spawn(Placed(5, 0))), Relative(1, 0))
    local folder = shell.folder()
    for _, ending in ipairs(require("tests.spec.saves.helper").ENDINGS) do
      local copy <close> = relics.newWorld()
      local copied = scenegraph.new(copy)
      world:save(folder .. "/scene." .. ending)
      copy:load(folder .. "/scene." .. ending)
      copied:update()
      assert.equal(6, copy:query(Relative):first():read(Placed, "x"))
    end
    shell.remove(folder)
  end)

  it("counts as changed only where it has, in an order that a save preserves", function()
    local a, b = world:spawn(Placed), world:spawn(Placed)
    local children = { world:spawn(ChildOf(a), Relative), world:spawn(ChildOf(b), Relative) }
    world:spawn(ChildOf(world:spawn(Placed(5, 5))), Relative)
    world:tick(0)
    b:write(Placed, "x", 1)
    a:write(Placed, "x", 1)
    local changed, heard = world:query(Placed):changed(Placed), {}
    changed:each(function() end)
    world:observe(Placed, { onChange = function(entity) heard[#heard + 1] = entity end })
    scene:update()
    assert.same(children, heard)
    assert.equal(2, changed:count())
  end)

  it("can be read through the scene by the observers of an update", function()
    local seen
    world:spawn(ChildOf(world:spawn(Placed(5, 0))), Relative(1, 0))
    world:observe(Placed, { onChange = function(entity) seen = scene:worldTransform2D(entity) end })
    scene:update()
    assert.equal(6, seen)
  end)

  it("starts to follow when the first child comes, even if a search has caught up since", function()
    local parent = world:spawn(Placed(5, 0))
    world:tick(0)
    world:tick(0)
    local child = world:spawn(ChildOf(parent), Relative(1, 0))
    assert.is_nil(scene:find "/none")
    for x = 5, 7 do
      parent:write(Placed, "x", x)
      world:tick(0)
      assert.equal(x + 1, child:read(Placed, "x"))
    end
  end)

  it("follows in prefab trees, their clones and merged saves", function()
    world:prefab("tank", Placed, relics.child("gun", Relative(1, 0), relics.child("tip", Relative(2, 0))))
    world:spawn("tank", Placed(10, 0)):clone({ children = true }):write(Placed, "x", 20)
    world:restore(world:snapshot(), { merge = true })
    world:tick(0)
    local tips = {}
    for _, tank in ipairs(world:query(Placed):without(Relative):entities()) do
      tips[#tips + 1] = tank:child("gun/tip"):read(Placed, "x")
    end
    table.sort(tips)
    assert.same({ 13, 13, 23, 23 }, tips)
  end)

  it("reaches the end of a very long chain", function()
    local last = world:spawn(Placed)
    for _ = 1, 20000 do
      last = world:spawn(ChildOf(last), Relative(1, 0))
    end
    scene:update()
    assert.same({ 20000, 20000 }, { last:read(Placed, "x"), (scene:worldTransform2D(last)) })
  end)

  --- Where an entity should be, worked out by a chain of 3D nodes.
  local function expectedPose(entity, solid)
    local parent = entity:parent()
    local follows = parent and parent:has(Placed) and entity:has(Relative)
    local x, y, rotation, scaleX, scaleY = table.unpack(poseOf(entity, follows and Relative or Placed))
    local own = { position = { x, y, 0 }, rotation = Quat.fromEuler(0, 0, rotation), scale = { scaleX, scaleY, 1 } }
    return solid:node("n" .. random(1 << 40), follows and expectedPose(parent, solid) or nil, own)
  end

  local function change(entities)
    local entity, other, choice = entities[random(#entities)], entities[random(#entities)], random(9)
    if not (entity:alive() and other:alive()) then return end
    if choice == 1 then
      pcall(entity.set, entity, ChildOf(other))
    elseif choice == 2 then
      entity:remove(({ ChildOf, Relative, Placed })[random(3)])
    elseif choice == 3 then
      entity:set(Placed(anyPose()))
    elseif choice == 4 then
      world:query(Relative):each(function(_, relative) relative.x = relative.x + 1 end)
    elseif choice == 5 then
      entity[entity:enabled() and "disable" or "enable"](entity)
    elseif choice == 6 and #entity:children() < 2 then
      entity:despawn()
    elseif choice == 7 then
      world:spawn(ChildOf(entity), Relative(anyPose()))
    else
      entity:set(Relative(anyPose()))
    end
  end

  it("agrees with 3D nodes while the world changes", function()
    local entities = { world:spawn(Placed(anyPose())) }
    for i = 2, 30 do
      entities[i] = world:spawn(Relative(anyPose()), ChildOf(entities[random(i - 1)]))
    end
    for round = 1, 60 do
      world:defer(function()
        for _ = 1, random(3) do
          change(entities)
        end
        if round % 7 == 0 then scene:update() end
      end)
      if round % 20 == 0 then world:restore(world:snapshot()) end
      world:tick(0)
      local other <close> = relics.newWorld()
      local solid = scenegraph.new(other)
      entities = world:query():includeDisabled():entities()
      for _, entity in ipairs(world:query(Placed):includeDisabled():entities()) do
        local position, turn, scale = solid:worldTransform(expectedPose(entity, solid))
        local x, y, rotation, scaleX, scaleY = table.unpack(poseOf(entity))
        local error = math.abs(x - position[1]) + math.abs(y - position[2]) + math.abs(scaleX - scale[1])
        error = error + math.abs(scaleY - scale[2]) + math.abs(math.sin(rotation / 2) - turn[3])
        assert(error < 1e-9 and scene:worldTransform2D(entity) == x)
      end
    end
  end)
end)

describe("reparent with keepWorld", function()
  it("leaves a node and its children where they are, under turns and mirrors", function()
    local nodes = {}
    for i = 1, 12 do
      nodes[i] = scene:node("n" .. i, nodes[random(i)], {
        position = { random(9), random(9), random(9) },
        rotation = Quat.fromEuler(random() * 6, random() * 6, random() * 6),
        scale = { anyScale(), anyScale(), anyScale() },
      })
    end
    for _ = 1, 40 do
      local node, parent, witness = nodes[random(12)], nodes[random(13)], nodes[random(12)]
      if not (parent and scene:wouldCreateCycle(node, parent)) then
        local own, others = scene:worldMatrix(node), scene:worldMatrix(witness)
        scene:reparent(node, parent, KEEP)
        assert.equal(parent, scene:parent(node))
        near(own, scene:worldMatrix(node))
        near(others, scene:worldMatrix(witness))
      end
    end
  end)

  it("leaves a 2D entity where it is, even before a tick", function()
    local child = world:spawn(Relative(anyPose()), ChildOf(world:spawn(Placed(anyPose()))))
    local pose = { scene:worldTransform2D(child) }
    for i = 1, 12 do
      local parent = i % 4 > 0 and world:spawn(Relative(anyPose()), ChildOf(world:spawn(Placed(anyPose())))) or nil
      scene:reparent(child, parent, KEEP)
      world:tick(0)
      assert.equal(parent, child:parent())
      near(pose, poseOf(child))
    end
  end)

  it("makes a free 2D entity follow its new parent", function()
    local ship, crate = world:spawn(Placed(10, 0)), world:spawn(Placed(12, 1))
    scene:reparent(crate, ship, KEEP)
    ship:write(Placed, "x", 20)
    world:tick(0)
    near({ 22, 1, 0, 1, 1 }, poseOf(crate))
  end)

  it("is not what a surplus argument is taken for", function()
    local node = scene:node "node"
    scene:reparent(node, scene:node("parent", nil, { position = { 5, 0, 0 } }), 1)
    near({ 5, 0, 0 }, (scene:worldTransform(node)))
  end)

  it("changes nothing when it is refused", function()
    local node, flat = scene:node "node", scene:node("flat", nil, { scale = { 1, 0, 1 } })
    local entity = world:spawn(Placed(1, 2))
    local thin, below = world:spawn(Placed { scaleX = 0 }), world:spawn(ChildOf(entity), Relative(1, 1))
    local before = world:hash()
    raises("bad_argument", function() scene:reparent(node, flat, KEEP) end, "scale is zero")
    raises("bad_argument", function() scene:reparent(entity, thin, KEEP) end, "scale is zero")
    raises("cycle", function() scene:reparent(entity, below, KEEP) end, "ChildOf")
    raises("missing_component", function() scene:reparent(entity, node, KEEP) end, "Transform2D")
    raises("bad_argument", function() scene:reparent(node, nil, { keepWorld = 1 }) end, "boolean")
    raises("bad_argument", function() scene:reparent(node, nil, { keep = true }) end, "keep")
    assert.equal(before, world:hash())
  end)
end)

describe("Mat4:inverse", function()
  it("undoes any matrix that has an inverse", function()
    for _ = 1, 20 do
      local numbers = {}
      for i = 1, 16 do
        numbers[i] = random() * 2 - 1
      end
      near(Mat4.identity(), Mat4(numbers) * Mat4(numbers):inverse())
    end
    assert.equal(Mat4.fromTranslation { -1, -2, -3 }, Mat4.fromTranslation({ 1, 2, 3 }):inverse())
    near(Mat4.fromScale { 1e6, 1e6, 1e6 }, Mat4.fromScale({ 1e-6, 1e-6, 1e-6 }):inverse(), 1e-6)
  end)

  it("raises if there is none", function()
    local counting = Mat4 { 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16 }
    for _, matrix in ipairs { counting, Mat4.fromScale { 1, 0, 1 }, Mat4.fromScale { 0 / 0, 1, 1 } } do
      raises("bad_argument", function() matrix:inverse() end, "no inverse")
    end
  end)

  it("raises if only rounding keeps the determinant from zero", function()
    local function anyTurn() return Mat4.fromRotation(Quat.fromEuler(random() * 6, random() * 6, random() * 6)) end
    for _ = 1, 20 do
      local before, after = anyTurn(), anyTurn()
      raises("bad_argument", function() (before * Mat4.fromScale { 1, 0, 1 } * after):inverse() end, "no inverse")
      local thin = Mat4.fromTranslation { 1e3, 0, 0 } * before * Mat4.fromScale { 1, 1e-6, 1 } * after
      near(Mat4.identity(), thin:inverse() * thin, 1e-3)
    end
  end)
end)

it("a disabled node keeps its path and goes on following its parent", function()
  local root, leaves = scene:node "root", {}
  for i = 1, 100 do
    leaves[i] = scene:node("leaf" .. i, root)
  end
  local flag = world:spawn()
  scene:attach(flag, leaves[1])
  root:disable()
  for x = 1, 2 do
    scene:setLocal(root, { position = { x, 0, 0 } })
    world:query(scenegraph.LocalTransform):includeDisabled():each(function(_, own) own.position[2] = x end)
    if x == 2 then world:restore(world:snapshot()) end
    world:tick(0)
    for _, entity in ipairs { leaves[100], flag } do
      near({ x, 2 * x, 0 }, entity:get(scenegraph.WorldTransform).position)
    end
    assert.same({ leaves[7], { root }, 100 }, { scene:find "/root/leaf7", scene:roots(), #scene:descendants(root) })
  end
  assert.is_true(flag:enabled())
end)
