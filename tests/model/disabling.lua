--- The model's disabled entities.
---
--- An entity is `switchedOff` if it was disabled in its own right. It is `off` as calls on it see that, and `hidden`
--- as queries do. A call changes `off` for a whole subtree at once, and a new parent counts from the commit on.
local disabling = {}

local function spread(entity, off)
  entity.off = entity.switchedOff or off
  for _, child in ipairs(entity:children()) do
    if child.off ~= (child.switchedOff or entity.off) then spread(child, entity.off) end
  end
end

--- Disables or enables an entity in its own right.
function disabling.switch(entity, off)
  local parent = entity:parent()
  local inherited = parent and parent.off or false
  if entity.switchedOff == off and entity.off == (off or inherited) then return end
  entity.switchedOff = off
  spread(entity, inherited)
end

--- Whether an entity or any of its ancestors is disabled in its own right.
function disabling.isDue(entity) return entity ~= nil and (entity.switchedOff or disabling.isDue(entity:parent())) end

function disabling.commit(world)
  for _, entity in ipairs(world.entities) do
    if entity:alive() then entity.off = disabling.isDue(entity) end
    entity.hidden = entity.off
  end
end

return disabling
