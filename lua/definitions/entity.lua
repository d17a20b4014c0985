---@meta _

--- An entity's handle. A live entity has only one, so entities compare with `==` and serve as table keys.
---@class relics.Entity
local Entity = {}

--- A positive integer below 2^53, never reused within one history.
---@return integer
function Entity:id() end

--- Whether it still exists.
---@return boolean
function Entity:alive() end

--- The world that it belongs to.
---@return relics.World
function Entity:world() end

--- The name of the prefab that it was spawned from.
---@return string?
function Entity:prefab() end

--- A view of a component or of the first matching edge, `true` for a tag, or nil.
---@param type relics.Component|relics.Relationship
---@param target? relics.Entity
---@return relics.View|any
function Entity:get(type, target) end

--- The values of the named fields, without making a view.
---@param type relics.Component|relics.Relationship
---@param ... string
---@return any ...
function Entity:read(type, ...) end

--- Stores fields, given as name, value, name, value and so on.
---@param type relics.Component|relics.Relationship
---@param ... any
---@return relics.Entity self
function Entity:write(type, ...) end

--- Adds components and edges. One that is present has all of its fields replaced.
---@param ... relics.Storable
---@return relics.Entity self
function Entity:set(...) end

--- As `set`, but one that is present changes only in the fields that were given.
---@param ... relics.Storable
---@return relics.Entity self
function Entity:patch(...) end

--- Whether it has a component or an edge. Without a target, any edge of a relationship counts.
---@param type relics.Component|relics.Relationship
---@param target? relics.Entity
---@return boolean
function Entity:has(type, target) end

--- Removes components, or a relationship's edges: all of them, or the one to the target that follows it.
---@param type relics.Component|relics.Relationship
---@param ... relics.Component|relics.Relationship|relics.Entity
---@return relics.Entity self
function Entity:remove(type, ...) end

--- Removes it from the world. It does nothing to a dead entity.
function Entity:despawn() end

--- A new entity with the same components and outgoing edges. With `children`, its descendants are copied too, and
--- fields and edges that pointed into the subtree point at the copies.
---@param options? { children: boolean? }
---@return relics.Entity
function Entity:clone(options) end

--- A copy as plain data.
---@return { id: integer, prefab: string?, components: table, relationships: table }
function Entity:export() end

--- The types of its components.
---@return relics.Component[]
function Entity:components() end

--- The target of its first edge of that type.
---@param relationship relics.Relationship
---@return relics.Entity?
function Entity:target(relationship) end

--- Its edges of that type.
---@param relationship relics.Relationship
---@return relics.Edge[]
function Entity:outgoing(relationship) end

--- The edges of that type whose target it is.
---@param relationship relics.Relationship
---@return relics.Edge[]
function Entity:incoming(relationship) end

--- The length of `outgoing`, without making the array.
---@param relationship relics.Relationship
---@return integer
function Entity:countOutgoing(relationship) end

--- The length of `incoming`, without making the array.
---@param relationship relics.Relationship
---@return integer
function Entity:countIncoming(relationship) end

--- Hides it and its descendants from queries, indexes and searches. They keep their data and edges.
---@return relics.Entity self
function Entity:disable() end

--- Takes back `disable`. It stays disabled while its parent is.
---@return relics.Entity self
function Entity:enable() end

--- Whether it is alive and not disabled.
---@return boolean
function Entity:enabled() end

--- Its target through `relics.ChildOf`.
---@return relics.Entity?
function Entity:parent() end

--- Its sources through `relics.ChildOf`, in the order they were linked.
---@return relics.Entity[]
function Entity:children() end

--- Its descendant at a path of names, such as `"turret/gun"`.
---@param path string
---@return relics.Entity?
function Entity:child(path) end
