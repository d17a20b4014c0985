---@meta relics.addons.inspector.scan
-- Annotations for the C module in scan.c. This file is never loaded.
-- luacheck: no unused

---@class relics.inspector.Scan
local scan = {}

--- A condition of a search.
---@class relics.inspector.Term
---@field type relics.Type The component or relationship that the entity has.
---@field other? integer The id at the other end of the edge.
---@field incoming? boolean The entity is the edge's target.
---@field negated? boolean The entity must not meet the condition.
---@field alternative? boolean It is enough that the entity meets this term or the next.

---@class relics.inspector.SearchOptions
---@field terms? relics.inspector.Term[] At most 32.
---@field words? string Each must be the entity's id, or be in its prefab's name, a type's name or a string field.
---@field offset? integer How many matches come before the page.
---@field limit? integer The size of the page. In a sorted search the page ends within the first 1,000 matches.
---@field before? integer The id of an entity at which the search ends.
---@field sorted? boolean The matches come in the order of `field`, or else of their ids, and not of their slots.
---@field descending? boolean The greatest comes first.
---@field type? relics.Type The type that has `field`.
---@field field? string The field to sort by.

--- Begins a search.
---@param options relics.inspector.SearchOptions
---@return userdata
function scan.search(options) end

--- Takes one short step of a search. Only the last step returns anything.
---@param world relics.World
---@param search userdata
---@return relics.Entity[]? page
---@return integer total
function scan.advance(world, search) end

--- The first 121 bytes of an entity's string field called `name`, or else of its first string that is not empty.
---@param world relics.World
---@param entity relics.Entity
---@return string?
function scan.title(world, entity) end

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

--- How many of an entity's targets, or of its sources, come before `other`.
---@param world relics.World
---@param entity relics.Entity
---@param R relics.Type
---@param incoming boolean
---@param other relics.Entity
---@return integer
function scan.rank(world, entity, R, incoming, other) end

--- Samples one in `stride` of the entities with a component, in a few slots from `slot` on. Each axis is a field and an
--- element of it, counted from zero.
---@param world relics.World
---@param C relics.Type
---@param x string
---@param xElement integer
---@param y string
---@param yElement integer
---@param stride integer
---@param slot integer
---@param seen integer How many entities with the component are in the slots before.
---@return string points Three doubles for each: its id, x and y.
---@return integer seen
---@return integer? slot The slot to go on from, if any are left.
function scan.points(world, C, x, xElement, y, yElement, stride, slot, seen) end

return scan
