-- Random edits, through the scene and behind its back, against paths and transforms worked out from the world.
local helper = require "tests.spec.addons.helper"
local relics = require "relics"
local scenegraph = require "relics.addons.scenegraph"

local random = math.random
local Local, Name, Offset = scenegraph.LocalTransform, scenegraph.NodeName, scenegraph.LocalOffset
local Vec3, Quat = scenegraph.Vec3, scenegraph.Quat

local function anyTransform()
  local function stretch() return 0.8 + random() * 0.4 end
  return {
    position = { random(), random(), random() },
    rotation = Quat.fromEuler(random(), random(), random()),
    scale = { stretch(), stretch(), stretch() },
  }
end

local function anyName() return "n" .. random(40) end

local EDITS = {
  function(scene, a) scene:node(anyName(), a, anyTransform()) end,
  function(scene, _, b) scene:node(anyName(), b) end,
  function(scene) scene:node(anyName(), nil, anyTransform()) end,
  function(scene, a, b) scene:reparent(a, random(4) > 1 and b or nil) end,
  function(scene, a) scene:rename(a, anyName()) end,
  function(scene, a) scene:setLocal(a, anyTransform()) end,
  function(scene, a) scene:attach(a:world():spawn(), a, anyTransform()) end,
  function(scene, a) scene:detach(a) end,
  function(scene) scene:update() end,
  function(_, a) return a:countIncoming(relics.ChildOf) < 2 and a:despawn() end,
  function(_, a) a:clone() end,
  function(_, a, b) a:set(relics.ChildOf(b)) end,
  function(_, a, b) a:set(scenegraph.AttachedTo(b)) end,
  function(_, a) a:remove(({ Name, Local, Offset, relics.ChildOf, scenegraph.AttachedTo })[random(5)]) end,
  function(_, a) a:set(Name { name = anyName() }) end,
  function(_, a) a:remove(scenegraph.WorldTransform):set(scenegraph.WorldTransform) end,
  function(_, a)
    a:world():query(Local):each(function(_, transform) transform.position[1] = -transform.position[1] end)
  end,
  function(_, a) a:world():query(Offset):column(Offset, "position", 2):fill(random()) end,
}

--- The position, rotation, scale and path of a node or an attached entity, or nothing.
local function modelOf(entity)
  local isNode = entity:has(Name)
  local anchor = entity:target(isNode and relics.ChildOf or scenegraph.AttachedTo)
  local position, rotation, scale, path = Vec3(), Quat(), Vec3.one(), ""
  if anchor and anchor:has(Name) then
    position, rotation, scale, path = modelOf(anchor)
  elseif not isNode then
    return nil
  end
  local own = entity:get(isNode and Local or Offset) or Local {}
  return position + rotation:rotateVector(scale:hadamard(own.position)),
    rotation * own.rotation,
    scale:hadamard(own.scale),
    isNode and path .. "/" .. entity:read(Name, "name") or nil
end

local function check(world, scene)
  local roots = {}
  world:tick(0)
  for entity, stored in world:query(scenegraph.WorldTransform):iter() do
    local position, rotation, scale, path = modelOf(entity)
    if position then
      local difference = (position - stored.position):length() + (scale - stored.scale):length()
      difference = difference + (position - scene:worldTransform(entity)):length()
      if difference + math.abs(rotation.w - stored.rotation[4]) > 1e-9 then
        error(("%s is misplaced"):format(entity))
      end
    end
    if path then
      local twin = scene:find(path)
      if not scene:parent(entity) then
        roots[#roots + 1] = entity:id()
      elseif scene:find(scene:path(scene:parent(entity))) ~= scene:parent(entity) then
        twin = entity -- A namesake hides its parent.
      end
      if not (twin and twin:id() <= entity:id() and scene:path(twin) == path) then error(path .. " is lost") end
    end
  end
  table.sort(roots)
  assert.same(roots, helper.ids(scene:roots()))
end

for seed = 1, 4 do
  it("agrees with the model, from seed " .. seed, function()
    math.randomseed(seed)
    local world <close> = relics.newWorld()
    local scene, snapshot = scenegraph.new(world), nil
    local everything = world:query(scenegraph.WorldTransform)
    world:observe(world, { onDespawn = function() return seed % 2 == 0 and scene:update() end })
    local function editSome()
      local entities = everything:entities()
      for _ = 1, random(8) do
        local a, b = entities[random(#entities)], entities[random(#entities)]
        local ok, problem = pcall(EDITS[random(#EDITS)], scene, a, b)
        if not ok then assert.matches("relics%[", problem) end
      end
    end

    for round = 1, 300 do
      if everything:count() == 0 then scene:node "first" end
      if random(2) == 1 then
        world:defer(editSome)
      else
        editSome()
      end
      if round % 50 == 20 then snapshot = world:snapshot() end
      if round % 50 == 25 then world:restore(snapshot) end
      if random(3) == 1 then check(world, scene) end
    end
    assert.is_true(everything:count() > 50)
  end)
end

it("agrees with the model when much of a large scene moves", function()
  math.randomseed(1)
  local world <close> = relics.newWorld()
  local scene, nodes = scenegraph.new(world), {}
  for i = 1, 400 do
    nodes[i] = scene:node("n" .. i, nil, { position = { random(), 0, 0 }, rotation = Quat.fromEuler(0, 0, random()) })
  end
  check(world, scene)
  -- Two trees, in which parents are younger than their children.
  for i = 1, #nodes - 2 do
    scene:reparent(nodes[i], nodes[i + 2 * random((#nodes - i) // 2)])
  end
  for _, moved in ipairs { { 400 }, { 1, 399, 2 }, { 3, 4 }, { 399, 400 } } do
    for _, i in ipairs(moved) do
      scene:setLocal(nodes[i], { position = { 0, random(), 0 } })
    end
    check(world, scene)
  end
end)
