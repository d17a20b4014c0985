---@meta relics

--- An entity-component system whose plain Lua systems run as vector kernels.
---
--- Errors are strings with a stable code: `game.lua:12: relics[dead_entity]: entity 42 was despawned`.
---@class relics
---@field version string The library's version.
---@field field relics.FieldKinds Makes a field of a given kind, for a declaration.
---@field ChildOf relics.Relationship The built-in hierarchy. Despawning a parent despawns its children.
---@field Disabled relics.Component The tag of every disabled entity.
---@field DisabledByParent relics.Component The further tag of one that is disabled only because its parent is.
---@field Name relics.Component The name of a prefab's child, in its field `value`.
---@field null lightuserdata A JSON null inside a loaded table.
local relics = {}

---@class relics.ComponentOptions
---@field monitored? boolean Changes to fields reach `onChange` and `query:changed`.
---@field shared? boolean Entities of a prefab share its value. It cannot be combined with `monitored`.
---@field transient? boolean Left out of saves.
---@field requires? relics.Component[] Components that are added along with this one, where missing.
---@field args? string[] The fields that `C(a, b)` fills, in order.
---@field was? string Its former name, for reloads and old saves.

--- Declares a component, or a tag if it has no fields. Declaring a name again gives the same type.
---@param name string
---@param fields? relics.Fields
---@param options? relics.ComponentOptions
---@return relics.Component
function relics.component(name, fields, options) end

---@class relics.Child
---@field name string
---@field prefab? string
---@field values (relics.Storable|relics.Child)[] A new list of its values and children.

--- A child for `world:prefab`, from a prefab's name, if any, and then values and further children.
---@param name string
---@param ... string|relics.Storable|relics.Child
---@return relics.Child
function relics.child(name, ...) end

---@class relics.Ref
---@field path? string

--- Stands for an entity in a field or as an edge's target: in a prefab, the one at that path from the root; in
--- `world:spawnGroup`, the member at that position.
---@param path string|integer
---@return relics.Ref
function relics.ref(path) end

---@class relics.RelationshipOptions
---@field exclusive? boolean A source has one target at most.
---@field reverseIndex? boolean The sources of a target are kept, in the order they were linked.
---@field cascadeDelete? boolean Sources die with their target. It needs `exclusive` and `reverseIndex`.
---@field sparse? boolean Edges never move their source to another archetype.
---@field transient? boolean Left out of saves.
---@field acyclic? boolean An edge that would close a loop is refused.
---@field fields? relics.Fields What each edge carries.
---@field validate? fun(source: relics.Entity, target: relics.Entity, edge: relics.Edge): boolean?, string?
---@field requires? relics.Component[] Added to the source, where missing.
---@field args? string[] The fields that `R(target, a, b)` fills, in order.
---@field was? string Its former name, for reloads and old saves.

--- Declares a type of edge.
---@param name string
---@param options? relics.RelationshipOptions
---@return relics.Relationship
function relics.relationship(name, options) end

--- Declares a type of event, for `world:emit`.
---@param name string
---@param fields? relics.Fields
---@param options? { args: string[]?, was: string? }
---@return relics.Event
function relics.event(name, fields, options) end

--- Declares a metatable whose `__index` is itself. Declaring a name again gives the same table, so a reload gives its
--- instances new methods. They are saved by that name, and copied wherever plain tables are.
---@param name string
---@param base? table The class that it inherits from.
---@return table
function relics.class(name, base) end

--- The type of a value, view or edge; nil for anything else.
---@param value any
---@return relics.Type?
function relics.typeOf(value) end

--- The type of that name, if one is declared.
---@param name string
---@return relics.Type?
function relics.lookup(name) end

--- All types, in the order of their declaration.
---@return relics.Type[]
function relics.types() end

---@class relics.WorldOptions
---@field seed? integer The seed of `world:random`.
---@field threads? integer How many threads may share a kernel.
---@field fixedStep? number The seconds between runs of `fixedUpdate`; 1/60 by default.
---@field maxFixedSteps? integer The most runs of `fixedUpdate` in one tick; 8 by default.
---@field maxEntities? integer A spawn past this many live entities raises `limit`.
---@field memoryLimit? integer The most memory that the core may hold for the world, in bytes.
---@field compile? "auto"|"never"|"scalar" "never" compiles nothing in this world, and "scalar" no vector kernels.

--- Creates an empty world.
---@param options? relics.WorldOptions
---@return relics.World
function relics.newWorld(options) end

--- A query term that yields a view, or nil for an entity that does not match.
---@param term relics.QueryTerm
---@return relics.Term
function relics.optional(term) end

--- A query term that matches edges to one target, and yields the edge.
---@param relationship relics.Relationship
---@param target relics.Entity|integer
---@return relics.Term
function relics.targeting(relationship, target) end

--- A query term that yields a component of the target of an exclusive relationship.
---@param relationship relics.Relationship
---@param component relics.Component
---@return relics.Term
function relics.via(relationship, component) end

--- In a task, waits until the first tick that is at least `seconds` later, or else until the next tick.
---@param seconds? number
function relics.wait(seconds) end

--- In a task, waits for the next event of a type that passes `test`, and returns it.
---@param event relics.Event
---@param test? fun(event: any): any
---@return any
function relics.waitFor(event, test) end

--- The named snapshots in a folder, newest first.
---@param dir string
---@return { name: string, epoch: integer, createdAt: string }[]
function relics.listRelics(dir) end

--- Deletes a named snapshot from a folder.
---@param name string
---@param dir string
function relics.deleteRelic(name, dir) end

return relics
