-- Negative scales, against products of plain matrices.
local near = require("tests.spec.addons.helper").near
local relics = require "relics"
local scenegraph = require "relics.addons.scenegraph"

local random = math.random
local Mat4, Quat, Placed = scenegraph.Mat4, scenegraph.Quat, scenegraph.WorldTransform

local world, scene
before_each(function()
  math.randomseed(1)
  world = relics.newWorld()
  scene = scenegraph.new(world)
end)

local function anyTransform(scale)
  return {
    position = { random(), random(), random() },
    rotation = Quat.fromEuler(6 * random(), 6 * random(), 6 * random()),
    scale = scale,
  }
end

local function anyMirror(size)
  local function factor() return random(2) == 1 and size or -size end
  return { factor(), factor(), factor() }
end

local function matrixOf(transform) return Mat4.fromTrs(transform.position, transform.rotation, transform.scale) end

local function check(expected, entity)
  local stored = entity:get(Placed)
  near(expected, scene:worldMatrix(entity), 1e-9)
  near(expected, stored.matrix, 1e-9)
  near(expected, matrixOf(stored), 1e-9)
end

it("mirrors a turned limb with its body", function()
  local body = scene:node("body", nil, { scale = { -1, 1, 1 } })
  local arm = scene:node("arm", body, { position = { 1, 0, 0 }, rotation = Quat.fromEuler(0, 0, math.pi / 6) })
  local position, rotation, scale = scene:worldTransform(scene:node("hand", arm, { position = { 2, 0, 0 } }))
  near({ -1 - math.sqrt(3), 1, 0 }, position)
  near(Quat.fromEuler(0, 0, -math.pi / 6), rotation)
  assert.same({ -1, 1, 1 }, scale)
end)

-- A long chain is computed in bulk, and a short one node by node.
for _, depth in ipairs { 8, 150 } do
  it(("nests mirrors on any axes %d deep, for nodes and what is attached to them"):format(depth), function()
    local expected, node, matrix = {}, nil, Mat4()
    for _ = 1, depth do
      local transform, offset = anyTransform(anyMirror(0.9 + random() / 5)), anyTransform(anyMirror(2))
      local item = world:spawn()
      node, matrix = scene:node("n", node, transform), matrix * matrixOf(transform)
      scene:attach(item, node, offset)
      expected[node], expected[item] = matrix, matrix * matrixOf(offset)
    end
    scene:update()
    for entity, each in pairs(expected) do
      check(each, entity)
      scene:detach(entity)
      check(each, entity)
    end
  end)
end

it("mirrors a figure that is stretched or flattened, as a whole", function()
  local root = scene:node "root"
  local leaf = root
  for _, scale in ipairs { { 2, 1, 3 }, { 0, 1, 1 }, { 1, 0.5, 1 }, { 1, 1, 1 } } do
    leaf = scene:node("n", leaf, anyTransform(scale))
  end
  local unmirrored = scene:worldMatrix(leaf)
  for axes = 1, 7 do
    local scale = { 1 - 2 * (axes & 1), 1 - (axes & 2), 1 - (axes & 4) // 2 }
    scene:setLocal(root, { scale = scale })
    scene:update()
    check(Mat4.fromScale(scale) * unmirrored, leaf)
  end
end)
