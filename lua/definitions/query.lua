---@meta _

--- What `relics.optional`, `relics.targeting` and `relics.via` make.
---@class relics.Term

---@alias relics.QueryTerm relics.Component|relics.Relationship|relics.Term

--- A reusable question about a world. Each refinement gives a new query and adds nothing to what a loop yields.
---@class relics.Query
local Query = {}

--- Keeps the entities that match all of the terms.
---@param ... relics.QueryTerm
---@return relics.Query
function Query:with(...) end

--- Keeps the entities that match none of the terms.
---@param ... relics.QueryTerm
---@return relics.Query
function Query:without(...) end

--- Keeps the entities that match at least one of the terms.
---@param ... relics.QueryTerm
---@return relics.Query
function Query:any(...) end

--- Keeps the entities that are the target of an edge of that type, from `source` if it is given.
---@param relationship relics.Relationship
---@param source? relics.Entity|integer
---@return relics.Query
function Query:withIncoming(relationship, source) end

--- Keeps the entities that are the target of no edge of that type, or of none from `source` if it is given.
---@param relationship relics.Relationship
---@param source? relics.Entity|integer
---@return relics.Query
function Query:withoutIncoming(relationship, source) end

--- Keeps the entities that were spawned from that prefab.
---@param name string
---@return relics.Query
function Query:fromPrefab(name) end

--- Lets disabled entities match too.
---@return relics.Query
function Query:includeDisabled() end

--- Keeps the entities for which `predicate(entity, views...)` holds.
---@param predicate fun(entity: relics.Entity, ...: any): any
---@return relics.Query
function Query:where(predicate) end

--- Keeps the entities that are in an index, or in an array.
---@param index relics.Index|relics.Entity[]
---@return relics.Query
function Query:withIndex(index) end

--- Keeps the entities that are not in an index, or not in an array.
---@param index relics.Index|relics.Entity[]
---@return relics.Query
function Query:withoutIndex(index) end

--- Keeps the entities whose monitored component was added or changed since this query's last loop began.
---@param component relics.Component
---@return relics.Query
function Query:changed(component) end

--- Visits each target before its sources.
---@param relationship relics.Relationship
---@return relics.Query
function Query:parentsFirst(relationship) end

--- Visits the entities in the order of a field, as it is at the start of each loop. Ties keep their order.
---@param component relics.Component
---@param field string
---@param direction? "asc"|"desc"
---@return relics.Query
function Query:sortedBy(component, field, direction) end

--- Settles the ties that the order so far leaves: by a field, or with `"id"` by the entities' ids.
---@param component relics.Component
---@param field string
---@param direction? "asc"|"desc"
---@return relics.Query
---@overload fun(self: relics.Query, key: "id", direction?: "asc"|"desc"): relics.Query
function Query:thenBy(component, field, direction) end

--- Yields each entity and a view for each term. The views are valid for one step.
---@return fun(): relics.Entity, ...: any
function Query:iter() end

--- Calls `fn(entity, views..., extras...)` for each match, as a vector kernel where it can.
---@param fn fun(entity: relics.Entity, ...: any)
---@param ... any
function Query:each(fn, ...) end

--- How many entities match.
---@return integer
function Query:count() end

--- The first match and its views.
---@return relics.Entity?
---@return any ...
function Query:first() end

--- The matches, as an array.
---@return relics.Entity[]
function Query:entities() end

--- Whether an entity matches.
---@param entity relics.Entity
---@return boolean
function Query:contains(entity) end

--- `entity:set` for every match.
---@param ... relics.Storable
function Query:set(...) end

--- `entity:remove` for every match.
---@param type relics.Component|relics.Relationship
---@param ... relics.Component|relics.Relationship|relics.Entity
function Query:remove(type, ...) end

--- Despawns every match.
function Query:despawn() end

--- One field of all the matches, in loop order. It goes stale when the matches change.
---@param component relics.Component
---@param field string
---@param element? integer Which element, for an array field.
---@return relics.Column
function Query:column(component, field, element) end

--- One field of a query's matches, from `query:column`.
---@class relics.Column
---@field [integer] any
---@operator len: integer
local Column = {}

--- Stores one value for every match.
---@param value any
function Column:fill(value) end

--- Stores a value for each match.
---@param values any[]|relics.Column|string One for each match; a string is as `bytes` gives.
function Column:assign(values) end

--- The values, as an array.
---@return any[]
function Column:toTable() end

--- The values, packed as they are stored.
---@return string
function Column:bytes() end

--- The sum of the values; 0 if there are none.
---@return number
function Column:sum() end

--- The lowest value; nil if there are none.
---@return number?
function Column:min() end

--- The highest value; nil if there are none.
---@return number?
function Column:max() end

--- A named set of entities, from `world:createIndex`.
---@class relics.Index
local Index = {}

--- The name that it was created with.
---@return string
function Index:name() end

--- How many entities it has.
---@return integer
function Index:count() end

--- Whether it has that entity.
---@param entity relics.Entity
---@return boolean
function Index:contains(entity) end

--- As `query:iter`, for its entities.
---@return fun(): relics.Entity, ...: any
function Index:iter() end

--- Its entities, as an array.
---@return relics.Entity[]
function Index:entities() end

--- The entities whose key has these values, one for each of its fields.
---@param ... any
---@return relics.Entity[]
function Index:find(...) end

--- Drops the index.
function Index:remove() end
