---@meta relics.addons.inspector.scan
-- Annotations for the C module in scan.c. This file is never loaded.
-- luacheck: no unused

---@class relics.inspector.Scan
local scan = {}

--- A page of the entities whose id is `word`, or whose prefab, type names or string fields contain it.
---@param world relics.World
---@param word string
---@param roots boolean Only those without a parent.
---@param offset integer
---@param limit integer
---@return relics.Entity[] page
---@return integer total
function scan.find(world, word, roots, offset, limit) end

--- A page of an entity's targets, or of its sources.
---@param world relics.World
---@param entity relics.Entity
---@param R relics.Type
---@param incoming boolean
---@param offset integer
---@param limit integer
---@return relics.Entity[] page
---@return integer total
function scan.neighbours(world, entity, R, incoming, offset, limit) end

--- An evenly spaced sample of the entities with a component. Each axis is a field and an element of it, counted from
--- zero.
---@param world relics.World
---@param C relics.Type
---@param x string
---@param xElement integer
---@param y string
---@param yElement integer
---@param limit integer
---@return string points Three doubles for each: its id, x and y.
---@return integer total
function scan.points(world, C, x, xElement, y, yElement, limit) end

return scan
