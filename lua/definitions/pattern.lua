---@meta _

--- `{ subject, C }` or `{ subject, R, object }`. A string is a variable, and an entity stands for itself.
---@class relics.Clause
---@field [1] string|relics.Entity
---@field [2] relics.Component|relics.Relationship
---@field [3]? string|relics.Entity
---@field transitive? boolean One or more edges lead from the subject to the object.
---@field absent? boolean The clause must be false. Its variables must be bound by other clauses.

--- A join over the graph, from `world:match`. An answer has an entity for each variable, in the order they first appear.
---@class relics.Pattern
local Pattern = {}

--- Keeps the answers for which `predicate(entities...)` holds.
---@param predicate fun(...: relics.Entity): any
---@return relics.Pattern
function Pattern:where(predicate) end

--- Lets the variables take disabled entities too.
---@return relics.Pattern
function Pattern:includeDisabled() end

--- Yields each answer once. Structural changes are staged until the loop ends.
---@param bound? table<string, relics.Entity> The entities that some variables must be.
---@return fun(): relics.Entity, ...: relics.Entity
function Pattern:iter(bound) end

--- How many answers there are.
---@param bound? table<string, relics.Entity>
---@return integer
function Pattern:count(bound) end

--- The first answer, or nil.
---@param bound? table<string, relics.Entity>
---@return relics.Entity?
---@return relics.Entity ...
function Pattern:first(bound) end
