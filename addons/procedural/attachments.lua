---@meta relics.addons.procedural.attachments
--- The edges from a holder to what is attached to it. Two more run the other way, and are saved like any others:
--- `HeldBy` keeps the order of attachments across edge types, and `DiesWith` is what cascades.
local relics = require "relics"

local attachments = {}

local function slotted(name)
  return relics.relationship(
    name,
    { sparse = true, reverseIndex = true, fields = { slot = "default" }, args = { "slot" } }
  )
end

attachments.HasEquipped = slotted "HasEquipped"
attachments.IsWearing = slotted "IsWearing"
attachments.HasAttached = slotted "HasAttached"
attachments.BUILT_IN = { attachments.HasEquipped, attachments.IsWearing, attachments.HasAttached }

local HeldBy = relics.relationship(
  "HeldBy",
  { exclusive = true, reverseIndex = true, sparse = true, acyclic = true, fields = { edge = "" }, args = { "edge" } }
)
local DiesWith =
  relics.relationship("DiesWith", { exclusive = true, reverseIndex = true, sparse = true, cascadeDelete = true })

--- The edge by which `child` was attached, if it still stands.
---@param child relics.Entity
---@return relics.Edge?, relics.Relationship?
local function recordedEdge(child)
  local link = child:get(HeldBy) --[[@as relics.Edge?]]
  local edgeType = link and relics.lookup(link.edge) --[[@as relics.Relationship?]]
  if not (link and edgeType) then return nil end
  return link.target:get(edgeType, child), --[[@as relics.Edge?]]
    edgeType
end

--- The edge that holds `child`, and its type.
---@param child relics.Entity
---@param only? relics.Relationship
---@return relics.Edge?, relics.Relationship?
function attachments.holding(child, only)
  local edge, edgeType = recordedEdge(child)
  if edge and (not only or edgeType == only) then return edge, edgeType end
  for _, candidate in ipairs(only and { only } or attachments.BUILT_IN) do
    edge = child:incoming(candidate)[1]
    if edge then return edge, candidate end
  end
  return nil
end

--- The edges from `holder` in the order of their attaching, and then those of built-in types that were set directly.
---@param holder relics.Entity
---@param only? relics.Relationship
---@return relics.Edge[]
function attachments.from(holder, only)
  if only then return holder:outgoing(only) end
  local edges, listed = {}, {}
  for _, child in ipairs(holder:world():relationshipSources(HeldBy, holder)) do
    local edge, edgeType = recordedEdge(child)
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

--- Sets an edge, in place of the one that `child` was attached by.
---@param holder relics.Entity
---@param child relics.Entity
---@param edgeType relics.Relationship
---@param fields table?
---@param cascades boolean
function attachments.link(holder, child, edgeType, fields, cascades)
  local old, oldType = recordedEdge(child)
  local oldHolder = old and old.source
  holder:set(edgeType(child, fields))
  if oldHolder and oldType and (oldHolder ~= holder or oldType ~= edgeType) then oldHolder:remove(oldType, child) end
  if cascades then
    child:set(HeldBy(holder, edgeType:name()), DiesWith(holder))
  else
    child:set(HeldBy(holder, edgeType:name())):remove(DiesWith)
  end
end

--- Frees `child` from its holder's fate, once the edge that it was attached by has gone.
---@param child relics.Entity
function attachments.release(child)
  if child:alive() and child:has(HeldBy) and not recordedEdge(child) then child:remove(HeldBy, DiesWith) end
end

--- Lets what an entity holds outlive it.
---@param holder relics.Entity
function attachments.spareChildren(holder)
  for _, child in ipairs(holder:world():relationshipSources(DiesWith, holder)) do
    child:remove(DiesWith)
  end
end

--- Whether `entity` is `child`, or is attached below it.
---@param entity relics.Entity?
---@param child relics.Entity
---@return boolean
function attachments.isWithin(entity, child)
  while entity and entity ~= child do
    entity = entity:target(HeldBy)
  end
  return entity ~= nil
end

--- The fields of an edge in a slot; or nil and why its type cannot have one.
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
