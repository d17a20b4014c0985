---@meta _

--- A live entity has one such handle, so entities compare with `==` and serve as table keys.
---@class relics.Entity
local Entity = {}

--- A positive integer below 2^53, never reused within one history.
---@return integer
function Entity:id() end

---@return boolean
function Entity:alive() end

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

--- Without a target, any edge of a relationship counts.
---@param type relics.Component|relics.Relationship
---@param target? relics.Entity
---@return boolean
function Entity:has(type, target) end

--- Removes components, or a relationship's edges: all of them, or the one to the target that follows it.
---@param type relics.Component|relics.Relationship
---@param ... relics.Component|relics.Relationship|relics.Entity
---@return relics.Entity self
function Entity:remove(type, ...) end

--- Does nothing to a dead entity.
function Entity:despawn() end

--- A new entity with the same components and outgoing edges.
---@return relics.Entity
function Entity:clone() end

--- A copy as plain data.
---@return { id: integer, prefab: string?, components: table, relationships: table }
function Entity:export() end

---@return relics.Component[]
function Entity:components() end

--- The target of its first edge of that type.
---@param relationship relics.Relationship
---@return relics.Entity?
function Entity:target(relationship) end

---@param relationship relics.Relationship
---@return relics.Edge[]
function Entity:outgoing(relationship) end

---@param relationship relics.Relationship
---@return relics.Edge[]
function Entity:incoming(relationship) end

---@param relationship relics.Relationship
---@return integer
function Entity:countOutgoing(relationship) end

---@param relationship relics.Relationship
---@return integer
function Entity:countIncoming(relationship) end

--- Its target through `relics.ChildOf`.
---@return relics.Entity?
function Entity:parent() end

--- Its sources through `relics.ChildOf`, in the order they were linked.
---@return relics.Entity[]
function Entity:children() end
