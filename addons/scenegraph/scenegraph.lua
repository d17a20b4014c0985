---@meta relics.addons.scenegraph
--- A scene graph: named nodes with transforms, arranged by `ChildOf`. All its state is in components and edges, so it
--- is saved with the world. This file checks arguments and edits the world; a native mirror of the hierarchy (scene.h)
--- finds nodes by path and computes world transforms. The 2D transforms need no nodes: see planar.c.
local handles = require "relics.addons.support.handles" --[[@as relics.addons.Handles]]
local maths = require "relics.addons.scenegraph.maths"
local newMirror = require "relics.addons.scenegraph.native" --[[@as fun(world: relics.World): relics.scenegraph.Mirror]]
local newPlanar = require "relics.addons.scenegraph.planar" --[[@as fun(...): relics.scenegraph.Planar]]
local relative = require "relics.addons.scenegraph.relative" --[[@as relics.scenegraph.Relative]]
local relics = require "relics"
local support = require "relics.addons.support"

local raise = support.raise
local ChildOf = relics.ChildOf
local AttachedTo = relics.lookup "AttachedTo" --[[@as relics.Relationship]]
local LocalOffset = relics.lookup "LocalOffset" --[[@as relics.Component]]
local LocalTransform = relics.lookup "LocalTransform" --[[@as relics.Component]]
local NodeName = relics.lookup "NodeName" --[[@as relics.Component]]
local WorldTransform = relics.lookup "WorldTransform" --[[@as relics.Component]]

---@param name string
---@param requires? relics.Component[]
local function transform2D(name, requires)
  local options = { monitored = true, args = { "x", "y", "rotation", "scaleX", "scaleY" }, requires = requires }
  return relics.component(name, { x = 0, y = 0, rotation = 0, scaleX = 1, scaleY = 1 }, options)
end

local Transform2D = transform2D "relics.Transform2D"
local RelativeTransform2D = transform2D("relics.RelativeTransform2D", { Transform2D })

local scenegraph = {
  AttachedTo = AttachedTo,
  LocalOffset = LocalOffset,
  LocalTransform = LocalTransform,
  NodeName = NodeName,
  WorldTransform = WorldTransform,
  --- Where an entity is in a 2D world. It is computed for a child that has `RelativeTransform2D`.
  Transform2D = Transform2D,
  --- Where an entity is relative to the `Transform2D` of its parent.
  RelativeTransform2D = RelativeTransform2D,
  Vec3 = maths.Vec3,
  Quat = maths.Quat,
  Mat4 = maths.Mat4,
}

--- A transform relative to a parent node. Any field may be left out.
---@class relics.scenegraph.Transform
---@field position? number[] A translation: x, y, z.
---@field rotation? number[] A quaternion: x, y, z, w.
---@field scale? number[] A factor for each of x, y and z.

--- The native mirror, from methods.c.
---@class relics.scenegraph.Mirror
---@field read fun(self: self, entity?: relics.Entity) Catches up with the world, and with the entity's staged changes.
--- Returns the node at a path such as "a/b" below `from`, or starting among the roots if `from` is nil.
---@field find fun(self: self, from?: relics.Entity, path: string): relics.Entity?
--- Iterates over the roots, in no particular order.
---@field nextRoot fun(self: self, root?: relics.Entity): relics.Entity?
--- Returns the entity's current position, rotation and scale in the world.
---@field worldTransform fun(self: self, entity: relics.Entity): number[], number[], number[]
--- Returns the position, rotation and scale of a node's local transform, or of another entity's offset.
---@field localTransform fun(self: self, entity: relics.Entity): number[], number[], number[]
--- Brings every `WorldTransform` up to date, and returns a number that rises when the world's structure changes.
---@field update fun(self: self): integer
---@field close fun(self: self) Frees the mirror.

--- The native keeper of 2D transforms, from planar.c.
---@class relics.scenegraph.Planar
--- Returns the current x, y, rotation and scales of an entity that has `Transform2D`.
---@field worldTransform fun(self: self, entity: relics.Entity): number, number, number, number, number
--- Brings every `Transform2D` up to date, and returns whether it has ever found a `RelativeTransform2D`.
---@field update fun(self: self): boolean
---@field close fun(self: self) Frees it.

--- A world's scene graph.
---@class relics.scenegraph.Scene: relics.addons.State
---@field package mirror relics.scenegraph.Mirror The native copy of the hierarchy.
---@field package planar relics.scenegraph.Planar
---@field package system relics.System The system that updates the world transforms on each tick.
local Scene = {}

--- Stops the system and frees the scene's memory. The nodes stay.
function Scene:close()
  self.mirror:close()
  self.planar:close()
  self.system:remove()
end

---@param scene relics.scenegraph.Scene
---@param entity relics.Entity
local function checkNode(scene, entity)
  support.checkAlive(entity, scene.world)
  if not entity:has(NodeName) then
    raise("missing_component", ("%s is not a node: it has no NodeName"):format(entity))
  end
end

---@param scene relics.scenegraph.Scene
---@param entity relics.Entity
local function checkPlaced2D(scene, entity)
  support.checkAlive(entity, scene.world)
  if not entity:has(Transform2D) then raise("missing_component", ("%s has no relics.Transform2D"):format(entity)) end
end

---@param node relics.Entity
---@return relics.Entity?
local function parentOf(node)
  local parent = node:parent()
  return parent and parent:has(NodeName) and parent or nil
end

---@param node relics.Entity
---@return relics.Entity[]
local function ancestorsOf(node)
  local nodes, above = {}, parentOf(node)
  while above do
    nodes[#nodes + 1], above = above, parentOf(above)
  end
  return nodes
end

--- Checks that `node`, or a new node if it is nil, may have that name under `parent`.
---@param scene relics.scenegraph.Scene
---@param node relics.Entity?
---@param name string
---@param parent relics.Entity?
local function checkName(scene, node, name, parent)
  if type(name) ~= "string" then raise("bad_argument", "a node's name must be a string, got " .. type(name)) end
  if name == "" or name:find("/", 1, true) then
    raise("bad_argument", ("a node's name cannot be empty or hold a '/', got '%s'"):format(name))
  end
  local existing = scene.mirror:find(parent, name)
  if existing and existing ~= node then
    raise("exists", ("there is already a node at '%s'"):format(scene:path(existing)))
  end
end

--- Returns a value of `component` with the transform's fields, or the component itself, meaning its defaults, for nil.
---@param component relics.Component
---@param transform relics.scenegraph.Transform?
---@return relics.Storable
local function valueOf(component, transform)
  if transform == nil then return component end
  support.checkOptions(transform, "a transform", "position", "rotation", "scale")
  return component(transform)
end

--- Makes a node, which is a root unless it has a parent.
---@param name string
---@param parent? relics.Entity
---@param transform? relics.scenegraph.Transform
---@return relics.Entity
function Scene:node(name, parent, transform)
  if parent ~= nil then checkNode(self, parent) end
  checkName(self, nil, name, parent)
  local nameValue, transformValue = NodeName { name = name }, valueOf(LocalTransform, transform)
  local node
  if parent then
    node = self.world:spawn(nameValue, transformValue, ChildOf(parent))
  else
    node = self.world:spawn(nameValue, transformValue)
  end
  self.mirror:read(node)
  return node
end

--- Returns the node at a path such as "/ship/deck", or nil.
---@param path string
---@return relics.Entity?
function Scene:find(path)
  if type(path) ~= "string" then raise("bad_argument", "a path must be a string, got " .. type(path)) end
  return path:sub(1, 1) == "/" and self.mirror:find(nil, path:sub(2)) or nil
end

--- Returns whether the entity is alive and is a node.
---@param entity relics.Entity
---@return boolean
function Scene:isNode(entity) return support.isAlive(entity, self.world) and entity:has(NodeName) end

--- Returns a node's path, or nil for any other entity.
---@param node relics.Entity
---@return string?
function Scene:path(node)
  if not self:isNode(node) then return nil end
  local names, above = { "" }, ancestorsOf(node)
  for i = #above, 1, -1 do
    names[#names + 1] = above[i]:read(NodeName, "name")
  end
  names[#names + 1] = node:read(NodeName, "name")
  return table.concat(names, "/")
end

--- Returns whether `parent` is the node itself or below it.
---@param node relics.Entity
---@param parent relics.Entity
---@return boolean
function Scene:wouldCreateCycle(node, parent)
  checkNode(self, node)
  checkNode(self, parent)
  local above = parent ---@type relics.Entity?
  if node:countIncoming(ChildOf) > 0 then
    while above and above ~= node do
      above = above:parent()
    end
  end
  return above == node
end

--- Returns the values that keep an entity where it is in the world, under a new parent or none.
---@param scene relics.scenegraph.Scene
---@param entity relics.Entity
---@param parent relics.Entity?
---@return relics.Storable[]
local function valuesToStay(scene, entity, parent)
  local values = {}
  if entity:has(NodeName) then
    local above = parent and { scene.mirror:worldTransform(parent) } or { { 0, 0, 0 }, { 0, 0, 0, 1 }, { 1, 1, 1 } }
    values[1] = LocalTransform(relative.in3D({ scene.mirror:worldTransform(entity) }, above))
  end
  if entity:has(Transform2D) then
    local own, follows = { scene.planar:worldTransform(entity) }, parent and parent:has(Transform2D)
    values[#values + 1] = Transform2D(table.unpack(own))
    if follows or entity:has(RelativeTransform2D) then
      local above = parent and follows and { scene.planar:worldTransform(parent) } or { 0, 0, 0, 1, 1 }
      values[#values + 1] = RelativeTransform2D(relative.in2D(own, above))
    end
  end
  return values
end

--- Moves a node, or an entity with `Transform2D`, under another of its kind, or makes it a root. It keeps its local
--- transform, or with `keepWorld` its place in the world.
---@param node relics.Entity
---@param parent? relics.Entity
---@param options? { keepWorld?: boolean }
function Scene:reparent(node, parent, options)
  if type(options) ~= "table" then options = nil end -- A surplus argument is ignored.
  support.checkOptions(options, "reparent", "keepWorld")
  local keepWorld = options and options.keepWorld
  if keepWorld ~= nil and type(keepWorld) ~= "boolean" then
    raise("bad_argument", "keepWorld must be a boolean, got " .. type(keepWorld))
  end
  support.checkAlive(node, self.world)
  if node:has(NodeName) or not node:has(Transform2D) then
    checkNode(self, node)
    if parent ~= nil and self:wouldCreateCycle(node, parent) then
      raise("cycle", ("'%s' cannot go under '%s', which is part of it"):format(self:path(node), self:path(parent)))
    end
    checkName(self, node, node:read(NodeName, "name"), parent)
  elseif parent ~= nil then
    checkPlaced2D(self, parent)
  end

  local values = keepWorld and valuesToStay(self, node, parent)
  if parent then
    node:set(ChildOf(parent), table.unpack(values or {}))
  elseif values then
    self.world:defer(function() node:remove(ChildOf):set(table.unpack(values)) end)
  else
    node:remove(ChildOf)
  end
  self.mirror:read(node)
end

--- Gives a node a new name, which none of its siblings may have.
---@param node relics.Entity
---@param name string
function Scene:rename(node, name)
  checkNode(self, node)
  checkName(self, node, name, parentOf(node))
  node:write(NodeName, "name", name)
  self.mirror:read(node)
end

--- Changes the given fields of a node's local transform, or of an attached entity's offset.
---@param entity relics.Entity
---@param transform relics.scenegraph.Transform
function Scene:setLocal(entity, transform)
  support.checkAlive(entity, self.world)
  local isOffset = not entity:has(NodeName) and entity:has(AttachedTo)
  if not isOffset then checkNode(self, entity) end
  if transform == nil then raise("bad_argument", "setLocal needs a transform") end
  entity:patch(valueOf(isOffset and LocalOffset or LocalTransform, transform))
end

--- Returns a node's local transform, or an attached entity's offset.
---@param entity relics.Entity
---@return number[] position, number[] rotation, number[] scale
function Scene:localTransform(entity) return self.mirror:localTransform(entity) end

--- Returns where a node or an attached entity is now, even if no tick has run since it moved.
---@param entity relics.Entity
---@return number[] position, number[] rotation, number[] scale
function Scene:worldTransform(entity) return self.mirror:worldTransform(entity) end

--- As `worldTransform`, but returns a matrix.
---@param entity relics.Entity
---@return relics.Mat4
function Scene:worldMatrix(entity) return maths.Mat4.fromTrs(self.mirror:worldTransform(entity)) end

--- Returns where an entity with `Transform2D` is now, even if no tick has run since it moved.
---@param entity relics.Entity
---@return number x, number y, number rotation, number scaleX, number scaleY
function Scene:worldTransform2D(entity)
  checkPlaced2D(self, entity)
  return self.planar:worldTransform(entity)
end

--- Brings every `WorldTransform` and `Transform2D` up to date without waiting for the system.
function Scene:update()
  self.mirror:update()
  -- The observers of Transform2D run at the end of this scope, when they can use the scene again.
  self.world:defer(function() self.planar:update() end)
end

--- Makes an entity that is not a node follow `node`, at an optional offset.
---@param entity relics.Entity
---@param node relics.Entity
---@param offset? relics.scenegraph.Transform
function Scene:attach(entity, node, offset)
  support.checkAlive(entity, self.world)
  checkNode(self, node)
  if entity:has(NodeName) then
    raise("bad_argument", ("'%s' is a node, which follows its parent: use reparent"):format(self:path(entity)))
  end
  entity:set(AttachedTo(node), valueOf(LocalOffset, offset))
end

--- Stops an attached entity following its node. It keeps its current world transform.
---@param entity relics.Entity
function Scene:detach(entity)
  if not self:nodeOf(entity) then return end
  local position, rotation, scale = self:worldTransform(entity)
  local matrix = maths.Mat4.fromTrs(position, rotation, scale)
  entity:set(WorldTransform { position = position, rotation = rotation, scale = scale, matrix = matrix })
  entity:remove(AttachedTo, LocalOffset)
end

--- Returns the node that an entity is attached to, or nil.
---@param entity relics.Entity
---@return relics.Entity?
function Scene:nodeOf(entity)
  support.checkAlive(entity, self.world)
  return entity:target(AttachedTo)
end

--- Returns the entities attached to a node, in the order in which they were attached.
---@param node relics.Entity
---@return relics.Entity[]
function Scene:attached(node)
  checkNode(self, node)
  return self.world:relationshipSources(AttachedTo, node)
end

--- Returns a node's parent, or nil if it has none or the parent is not a node.
---@param node relics.Entity
---@return relics.Entity?
function Scene:parent(node)
  checkNode(self, node)
  return parentOf(node)
end

--- Returns a node's child nodes, in the order in which they became its children.
---@param node relics.Entity
---@return relics.Entity[]
function Scene:children(node)
  checkNode(self, node)
  local nodes = {}
  for _, child in ipairs(node:children()) do
    if child:has(NodeName) then nodes[#nodes + 1] = child end
  end
  return nodes
end

--- Returns the nodes above a node, nearest first.
---@param node relics.Entity
---@return relics.Entity[]
function Scene:ancestors(node)
  checkNode(self, node)
  return ancestorsOf(node)
end

--- Returns the nodes below a node, depth first, each before its children.
---@param node relics.Entity
---@return relics.Entity[]
function Scene:descendants(node)
  checkNode(self, node)
  local nodes = {}
  local options = { direction = "in", order = "depth", filter = function(edge) return edge.source:has(NodeName) end }
  for descendant in self.world:traverse(node, ChildOf, options) do
    nodes[#nodes + 1] = descendant
  end
  return nodes
end

--- Returns the nodes that have no node as their parent, sorted by id.
---@return relics.Entity[]
function Scene:roots()
  local roots = {}
  for root in self.mirror.nextRoot, self.mirror do
    roots[#roots + 1] = root
  end
  table.sort(roots, function(a, b) return a:id() < b:id() end)
  return roots
end

local newScene = handles.checkedClass("scene graph", Scene)

--- Returns a system name that is not in use. Each scene of a world has a system of its own, so that closing one scene
--- does not stop another.
---@param world relics.World
---@return string
local function freeSystemName(world)
  local taken, name, number = {}, "scenegraph", 1
  for _, system in ipairs(world:systems()) do
    taken[system:name()] = true
  end
  while taken[name] do
    number = number + 1
    name = "scenegraph " .. number
  end
  return name
end

--- Makes a world's scene graph, with the system that keeps `WorldTransform` and `Transform2D` current.
---@param world relics.World
---@return relics.scenegraph.Scene
function scenegraph.new(world)
  local mirror, planar = newMirror(world), newPlanar(world, Transform2D, RelativeTransform2D)
  local without2D -- The last revision at which the world had no 2D children. Only a structural change can add one.
  local system = world:system(freeSystemName(world), {
    phase = "postUpdate",
    group = "scenegraph",
    after = { "*" },
    run = function()
      local revision = mirror:update()
      if revision ~= without2D and not planar:update() then without2D = revision end
    end,
  })
  return newScene { world = world, mirror = mirror, planar = planar, system = system }
end

return scenegraph
