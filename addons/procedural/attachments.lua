---@meta relics.addons.procedural.attachments
--- The edges from a holder to the entities attached to it. An edge's `slot` field names an attachment slot, such as
--- "hand", and has nothing to do with entity slots.
---
--- Two private relationships run from the child back to the holder, and are saved like any others. `HeldBy` names the
--- type of the attaching edge, and keeps the order of attachments across edge types. `DiesWith` cascades the holder's
--- despawn to the child.
---
--- `clone` copies outgoing edges. So a holder's clone has edges to children that are not its own, and a child's clone
--- has both private edges though nothing holds it. A child is attached only where `HeldBy` and the holder's edge agree.
local relics = require "relics"

local attachments = {}

local function declareWithSlot(name)
  return relics.relationship(
    name,
    { sparse = true, reverseIndex = true, fields = { slot = "default" }, args = { "slot" } }
  )
end

--- The built-in edge types. They differ only in name.
attachments.HasEquipped = declareWithSlot "HasEquipped"
attachments.IsWearing = declareWithSlot "IsWearing"
attachments.HasAttached = declareWithSlot "HasAttached"
attachments.BUILT_IN = { attachments.HasEquipped, attachments.IsWearing, attachments.HasAttached }

local HeldBy = relics.relationship(
  "HeldBy",
  { exclusive = true, reverseIndex = true, sparse = true, acyclic = true, fields = { edge = "" }, args = { "edge" } }
)
local DiesWith =
  relics.relationship("DiesWith", { exclusive = true, reverseIndex = true, sparse = true, cascadeDelete = true })

--- Returns the edge that the child's `HeldBy` refers to, if it still exists, and that edge's type.
---@param child relics.Entity
---@return relics.Edge?, relics.Relationship?
local function attachingEdge(child)
  local link = child:get(HeldBy) --[[@as relics.Edge?]]
  local edgeType = link and relics.lookup(link.edge) --[[@as relics.Relationship?]]
  if not (link and edgeType) then return nil end
  local edge = link.target:get(edgeType, child) --[[@as relics.Edge?]]
  return edge, edgeType
end

--- Returns the edge that holds `child`, and its type. It prefers the edge that `child` was attached by to one that was
--- set directly. `only` restricts the search to one type.
---@param child relics.Entity
---@param only? relics.Relationship
---@return relics.Edge?, relics.Relationship?
function attachments.holding(child, only)
  local edge, edgeType = attachingEdge(child)
  if edge and (not only or edgeType == only) then return edge, edgeType end
  for _, candidate in ipairs(only and { only } or attachments.BUILT_IN) do
    edge = child:incoming(candidate)[1]
    if edge then return edge, candidate end
  end
  return nil
end

--- Returns the edges from `holder` in the order in which they were attached, and then any edges of built-in types that
--- were set directly. With `only`, it returns all edges of that type instead.
---@param holder relics.Entity
---@param only? relics.Relationship
---@return relics.Edge[]
function attachments.from(holder, only)
  if only then return holder:outgoing(only) end
  local edges, listed = {}, {}
  for _, child in ipairs(holder:world():relationshipSources(HeldBy, holder)) do
    local edge, edgeType = attachingEdge(child)
    if edge then
      edges[#edges + 1], listed[child] = edge, edgeType
    end
  end
  for _, edgeType in ipairs(attachments.BUILT_IN) do
    for _, edge in ipairs(holder:outgoing(edgeType)) do
      if listed[edge.target] ~= edgeType then edges[#edges + 1] = edge end
    end
  end
  return edges
end

--- Returns the private edges of a child that is attached to `holder`: `HeldBy`, and with `cascades` `DiesWith`.
---@param holder relics.Entity|relics.Ref
---@param edgeType relics.Relationship
---@param cascades boolean
---@return relics.Value, relics.Value?
function attachments.edgesBack(holder, edgeType, cascades)
  return HeldBy(holder, edgeType:name()), cascades and DiesWith(holder) or nil
end

--- Attaches `child` to `holder`, and removes the edge by which it was attached before. With `cascades`, despawning the
--- holder will despawn the child.
---@param holder relics.Entity
---@param child relics.Entity
---@param edgeType relics.Relationship
---@param fields table?
---@param cascades boolean
function attachments.link(holder, child, edgeType, fields, cascades)
  local old, oldType = attachingEdge(child)
  local oldHolder = old and old.source
  holder:set(edgeType(child, fields))
  if oldHolder and oldType and (oldHolder ~= holder or oldType ~= edgeType) then oldHolder:remove(oldType, child) end
  local heldBy, diesWith = attachments.edgesBack(holder, edgeType, cascades)
  if diesWith then
    child:set(heldBy, diesWith)
  else
    child:set(heldBy):remove(DiesWith)
  end
end

--- Removes the child's `HeldBy` and `DiesWith`, if the edge that it was attached by is gone.
---@param child relics.Entity
function attachments.release(child)
  if child:alive() and child:has(HeldBy) and not attachingEdge(child) then child:remove(HeldBy, DiesWith) end
end

--- Stops a child dying with a holder that has no edge to it, as the clone of an attached entity would. It runs for
--- every attachment that is spawned, so it makes no views.
---@param child relics.Entity
local function spareIfUnheld(child)
  local holder = child:alive() and child:target(HeldBy)
  if not holder then return end
  local edgeType = relics.lookup(child:read(HeldBy, "edge")) --[[@as relics.Relationship?]]
  if edgeType and not holder:has(edgeType, child) then child:remove(DiesWith) end
end

--- Returns an observer that keeps the clones of attached entities from dying with the originals' holders.
---@param world relics.World
---@return relics.Observer
function attachments.watchClones(world) return world:observe(DiesWith, { onAdd = spareIfUnheld }) end

--- Returns whether `child` is attached to an entity outside a set or, if it is not attached, is held by one.
---@param child relics.Entity
---@param set table<relics.Entity, true>
---@return boolean
local function isHeldOutside(child, set)
  local attaching = attachingEdge(child)
  if attaching then return not set[attaching.source] end
  for _, edgeType in ipairs(attachments.BUILT_IN) do
    for _, edge in ipairs(child:incoming(edgeType)) do
      if not set[edge.source] then return true end
    end
  end
  return false
end

--- Returns the set of `root` and those of `held` that belong to no entity outside that set.
---@param root relics.Entity
---@param held relics.Entity[] Entities that `root` has edges to, at any depth.
---@return table<relics.Entity, true>
function attachments.ownedBy(root, held)
  local owned, queue = { [root] = true }, {}
  for i, child in ipairs(held) do
    owned[child], queue[i] = true, child
  end
  for _, child in ipairs(queue) do
    if owned[child] and child ~= root and isHeldOutside(child, owned) then
      owned[child] = nil
      for _, edge in ipairs(attachments.from(child)) do
        queue[#queue + 1] = edge.target
      end
    end
  end
  return owned
end

--- Stops the holder's despawn from cascading to the clones of the entities attached to it, or with `all`, to anything.
---@param holder relics.Entity
---@param all boolean
function attachments.spareChildren(holder, all)
  for _, child in ipairs(holder:world():relationshipSources(DiesWith, holder)) do
    if all then
      child:remove(DiesWith)
    else
      spareIfUnheld(child)
    end
  end
end

--- Returns whether `entity` is `child`, or is attached below it at any depth. It removes a `HeldBy` that a clone has
--- copied, which would make a false cycle.
---@param entity relics.Entity?
---@param child relics.Entity
---@return boolean
function attachments.isWithin(entity, child)
  while entity and entity ~= child do
    attachments.release(entity)
    entity = entity:target(HeldBy)
  end
  return entity ~= nil
end

--- Returns the fields for an edge in an attachment slot, or nil and a message if the edge type cannot store that name.
---@param edgeType relics.Relationship
---@param slot string
---@return table?, string?
function attachments.fieldsFor(edgeType, slot)
  for _, field in ipairs(edgeType:fields()) do
    if field.name == "slot" then return { slot = slot } end
  end
  if slot == "default" then return {} end
  return nil, ("%s has no field 'slot' to hold '%s'"):format(edgeType:name(), slot)
end

return attachments
