---@meta _

--- Entities with their components and edges, and the systems that run on them.
---
--- Inside a loop, system or observer, structural changes are staged until the outermost one ends. An entity shows
--- its own staged changes at once; queries and observers see them at the commit.
---@class relics.World
local World = {}

--- Runs the scripts' `onUnload` functions and frees the world. No observer fires, and closing twice is harmless.
function World:close() end

---@class relics.WorldStats
---@field entities integer The live entities.
---@field archetypes integer The tables that hold them.
---@field edges integer The edges of all relationships.
---@field bytes integer The memory that the core holds for this world.
---@field systems integer The registered systems.
---@field observers integer The registered observers.
---@field notices integer How many times observers have been called.
---@field noticesByKind table<string, integer> `notices`, split by kind, such as `add` or `despawn`.
---@field pending integer The events that are queued for observers until the next commit.
---@field tickSeconds number How long the last tick took.
---@field droppedSeconds number The time that `fixedUpdate` has lost to `maxFixedSteps`.
---@field timers integer The timers that are waiting.
---@field tasks integer The tasks that have not been cleaned up.

--- Counts, memory and time.
---@return relics.WorldStats
function World:stats() end

--- The tables that hold the entities. Those of one table have the same prefab, components and dense edges.
---@return { components: string[], prefab: string?, entities: integer, bytes: integer }[]
function World:archetypes() end

--- A plain table for state that belongs to no entity. It is saved, and is always the same table.
---@return table
function World:resources() end

--- As `math.random`, from the world's seed. Its state is saved.
---@param m? integer
---@param n? integer
---@return number
function World:random(m, n) end

-- Entities

--- Creates an entity from a prefab's name, if any, and then values. A value overrides the prefab's only in the fields
--- that it was given.
---@param ... string|relics.Storable
---@return relics.Entity
function World:spawn(...) end

--- As `spawn`, `count` times. A last argument `init(entity, i)` is called for each.
---@param count integer
---@param ... string|relics.Storable|fun(entity: relics.Entity, i: integer)
function World:spawnMany(count, ...) end

--- Spawns entities that can name each other with `relics.ref(position)`, all or none.
---@param members (string|relics.Storable)[][] The arguments of a `spawn` for each.
---@return relics.Entity[]
function World:spawnGroup(members) end

--- Defines or replaces a prefab from a base prefab's name, if any, and then values and children.
---@param name string
---@param ... string|relics.Storable|relics.Child
function World:prefab(name, ...) end

--- The names of the prefabs.
---@return string[]
function World:prefabs() end

--- Copies of a prefab's values, followed by its children.
---@param name string
---@return (relics.Value|relics.Child)[]
function World:getPrefab(name) end

--- The live entity with that id.
---@param id integer
---@return relics.Entity?
function World:entity(id) end

--- How many entities are alive.
---@return integer
function World:count() end

--- Despawns every entity.
function World:clear() end

--- Gives back the memory kept for entities that are gone, and runs Lua's collector. Later spawns take the lowest free
--- slots, so their ids and the world's hash differ from what they would have been. It is `busy` inside a system, an
--- observer, a loop or `defer`.
function World:compact() end

--- As `entity:get`.
---@param entity relics.Entity|integer
---@param type relics.Component|relics.Relationship
---@param target? relics.Entity|integer
---@return relics.View|any
function World:get(entity, type, target) end

--- As `entity:set`.
---@param entity relics.Entity|integer
---@param ... relics.Storable
---@return relics.Entity
function World:set(entity, ...) end

--- As `entity:has`.
---@param entity relics.Entity|integer
---@param type relics.Component|relics.Relationship
---@param target? relics.Entity|integer
---@return boolean
function World:has(entity, type, target) end

--- As `entity:remove`.
---@param entity relics.Entity|integer
---@param ... relics.Component|relics.Relationship|relics.Entity|integer
---@return relics.Entity?
function World:remove(entity, ...) end

--- As `entity:despawn`.
---@param entity relics.Entity|integer
function World:despawn(entity) end

--- Calls `fn(...)` with structural changes staged, as they are in a loop, and returns its results.
---@param fn function
---@param ... any
---@return any ...
function World:defer(fn, ...) end

--- Commits the staged changes early. Not allowed in a query loop or an observer.
function World:commit() end

-- The graph

--- The entities that have an edge of that type to `target`.
---@param relationship relics.Relationship
---@param target relics.Entity|integer
---@return relics.Entity[]
function World:relationshipSources(relationship, target) end

--- Calls `fn` for each outgoing edge.
---@param source relics.Entity|integer
---@param relationship relics.Relationship
---@param fn fun(edge: relics.Edge)
function World:forEachRelationship(source, relationship, fn) end

---@class relics.WalkOptions
---@field direction? "out"|"in"|"both" `"out"` by default.
---@field filter? fun(edge: relics.Edge): any Edges that fail it are not followed.

---@class relics.TraverseOptions: relics.WalkOptions
---@field order? "breadth"|"depth" `"breadth"` by default.
---@field maxDepth? number Only entities within this many edges are visited.

--- Yields each entity that `start` leads to, once, with its depth.
---@param start relics.Entity|integer
---@param relationship relics.Relationship
---@param options? relics.TraverseOptions
---@return fun(): relics.Entity, integer
function World:traverse(start, relationship, options) end

---@class relics.PathOptions: relics.WalkOptions
---@field weight? string|fun(edge: relics.Edge): number A field's name or a function. Without it each edge costs 1.

--- The shortest path with both of its ends, and its cost.
---@param from relics.Entity|integer
---@param to relics.Entity|integer
---@param relationship relics.Relationship
---@param options? relics.PathOptions
---@return relics.Entity[]? path
---@return number cost
function World:path(from, to, relationship, options) end

-- Queries

--- A query whose loops yield one value for each term.
---@param ... relics.QueryTerm
---@return relics.Query
function World:query(...) end

--- Makes a reusable pattern: a join whose clauses share variables.
---@param clauses relics.Clause[]
---@return relics.Pattern
function World:match(clauses) end

---@class relics.IndexOptions
---@field materialized? boolean The index stores its members, and updates them as fields change.
---@field watches? (relics.Component|relics.Relationship)[] Further types that its query's predicates read.
---@field key? [relics.Component, string, string?, string?, string?] The fields that `find` looks up.

--- Names a query's matches, in the place of any index of the same name.
---@param name string
---@param query relics.Query
---@param options? relics.IndexOptions
---@return relics.Index
function World:createIndex(name, query, options) end

--- The index of that name.
---@param name string
---@return relics.Index
function World:index(name) end

--- The names of the indexes, sorted.
---@return string[]
function World:indexes() end

-- Systems

--- Registers a system, in the place of any of the same name. Without a spec it looks one up.
---@param name string
---@param spec? relics.SystemSpec
---@return relics.System
function World:system(name, spec) end

--- All systems, in running order.
---@return relics.System[]
function World:systems() end

--- Adds a phase next to another, or at the end.
---@param name string
---@param place? { before: string?, after: string? }
function World:addPhase(name, place) end

--- Advances the epoch and runs every phase.
---@param dt number Seconds.
---@param groups? { only: string[]?, except: string[]? }
function World:tick(dt, groups) end

--- Runs the systems of one phase.
---@param name string
---@param dt number
function World:runPhase(name, dt) end

--- The number of ticks so far.
---@return integer
function World:epoch() end

--- The fraction of a fixed step that is left over, for interpolation.
---@return number
function World:alpha() end

--- Stops running the systems of a group.
---@param group string
function World:pause(group) end

--- Runs the systems of a paused group again.
---@param group string
function World:resume(group) end

--- Whether a group is paused.
---@param group string
---@return boolean
function World:paused(group) end

--- The names in `after`, `before`, `pause`, `only` and `except` that match nothing.
---@return relics.UnmatchedName[]
function World:unmatchedNames() end

--- Calls `fn` once this tick has ended, where saving, loading and reloading are allowed.
---@param fn fun(world: relics.World)
function World:afterTick(fn) end

--- Asks the host to stop after this tick.
---@param code? integer The exit status.
function World:quit(code) end

--- The code given to `quit`, or nil if it has not been called. A host written in Lua asks after each tick.
---@return integer?
function World:quitting() end

--- Sends the errors of systems and observers to `fn`. The tick then goes on, and a failed system is disabled.
---@param fn? fun(message: string, name: string)
function World:onError(fn) end

-- Observers

--- Watches a type, a query, a prefab by name, or the whole world. An event type takes a function for its handlers.
---@param subject relics.Type|relics.Query|relics.World|string
---@param handlers relics.Handlers|fun(event: relics.Value)
---@return relics.Observer
function World:observe(subject, handlers) end

--- Delivers an event at once, or at the commit if changes are being staged.
---@param event relics.Value|relics.Event
function World:emit(event) end

-- Scripts

--- Runs a file that returns `function(world)`. The script owns whatever it registers.
---@param path string
function World:use(path) end

--- Unloads a script, with all that it owns.
---@param path string
function World:unuse(path) end

--- Reloads that script, or all that have changed. After a failure the old code runs on.
---@param path? string
---@return integer? count
---@return string? problem
function World:reload(path) end

--- Calls `fn` once in the world's life, after the script has loaded. The keys are saved.
---@param key string
---@param fn fun(world: relics.World)
function World:once(key, fn) end

--- Calls `fn` when the running script is unloaded or replaced.
---@param fn fun()
---@return string? path The script's; nil outside a load, where the call does nothing.
function World:onUnload(fn) end

--- Has reloads give their edits of prefabs to living entities, in the fields that still have the old value. A script's
--- call holds for as long as that version of the script.
---@param on? boolean True by default.
function World:tune(on) end

--- The resource of that name. If it is missing it becomes a copy of `default`, and so do the named fields that a table
--- there lacks, at any depth.
---@param name string
---@param default? any
---@return any
function World:resource(name, default) end

-- Saving

---@class relics.SaveOptions
---@field query? relics.Query Saves only its matches and their descendants.
---@field transient? boolean Keeps transient components and edges, for an exact rollback.

---@class relics.LoadOptions
---@field merge? boolean Adds the saved entities under new ids, instead of replacing the world's.
---@field notify? boolean Observers are called for every change, and not only `onRestore`.
---@field unknown? "error"|"skip" What to do about types and classes that are not declared. The default is to fail.

---@class relics.LoadReport
---@field entities integer How many entities were loaded.
---@field skipped string[] The names of the types and classes that were left out.
---@field ids table<integer|string, relics.Entity> For a merge or a save of Python Relics, the entity of each saved id.
---@field resources? table For a merge of a whole world, the resources that the save had.

--- Writes JSON if the name ends in `.json`, SQLite for `.db`, and otherwise the binary form.
---@param path string
---@param options? relics.SaveOptions
function World:save(path, options) end

--- Replaces the world's content with a save of any format, or fails and changes nothing.
---@param path string
---@param options? relics.LoadOptions
---@return relics.LoadReport
function World:load(path, options) end

--- A save in the binary form, as a string.
---@param options? relics.SaveOptions
---@return string
function World:snapshot(options) end

--- Replaces the world's content with a snapshot, or fails and changes nothing.
---@param bytes string
---@param options? relics.LoadOptions
---@return relics.LoadReport
function World:restore(bytes, options) end

--- Saves a named snapshot in a folder.
---@param name string
---@param dir string
---@param options? { overwrite: boolean?, query: relics.Query?, transient: boolean? }
function World:saveRelic(name, dir, options) end

--- As `load`, for a named snapshot in a folder.
---@param name string
---@param dir string
---@param options? relics.LoadOptions
---@return relics.LoadReport
function World:loadRelic(name, dir, options) end

--- Writes all the prefabs to a JSON file.
---@param path string
function World:savePrefabs(path) end

--- Defines every prefab of a JSON file, or fails and defines none.
---@param path string
function World:loadPrefabs(path) end

--- A digest of all that a save holds.
---@return integer
function World:hash() end
