---@meta relics.addons.websocket.native
-- Annotations for the C module in native.c. This file is never loaded.
-- luacheck: no unused

--- Packs the components and edges of a world, and tracks which entities have changed.
---@class relics.websocket.Catalog
--- Takes the changes since the last poll. Returns whether every entity counts as changed, as at the first poll or after
--- a load, and how many entities changed.
---@field poll fun(self): boolean, integer
--- Returns the nth entity that the last poll found, if it is alive, and whether it may have gained, lost or had a store
--- to a type with `any` fields.
---@field changed fun(self, index: integer): relics.Entity?, boolean
--- If the entity has the component, returns the bytes of each field that is not an `any`, after a native `u32` length.
---@field pack fun(self, entity: relics.Entity, C: relics.Type): string?
---@field close fun(self) Frees the catalog and its tracker.

--- The entities that one client, or all unfiltered clients, were last sent. It is used with a single catalog, and an
--- error in a method that takes the catalog closes both.
---@class relics.websocket.ClientView
--- Returns a batch record that repeats one component as it was last sent, or removes it if the entity has none.
---@field restate fun(self, catalog: relics.websocket.Catalog, id: integer, C: relics.Type): string
--- Returns the bytes of one component as it was last sent, if it was.
---@field sent fun(self, catalog: relics.websocket.Catalog, id: integer, C: relics.Type): string?
---@field has fun(self, id: integer): boolean Whether the clients may see the entity with this id.
---@field refer fun(self, id: integer): boolean As `has`, but notes that the entity being packed refers to it.
---@field ids fun(self): integer[] The ids of all its entities.
---@field close fun(self) Frees the client view.
local ClientView = {}

--- Goes on filling a new client view for at most `steps` steps, of which an entity takes two, or more if it is
--- large. Returns whether it is full.
---@param catalog relics.websocket.Catalog
---@param filter? fun(entity: relics.Entity): any
---@param steps integer
---@return boolean
function ClientView:fill(catalog, filter, steps) end

--- Returns the body of one part of a snapshot, and the position of the next part if there is one.
---@param catalog relics.websocket.Catalog
---@param position integer 0 for the first part.
---@param records? integer The most batch records in the part. Without it, the whole snapshot is one part.
---@return string
---@return integer?
function ClientView:snapshot(catalog, position, records) end

--- Catches up with the catalog's last poll. Once the client view is full, the result is the body of a batch.
---@param catalog relics.websocket.Catalog
---@param filter? fun(entity: relics.Entity): any
---@param fullScan? boolean Sweep every slot, not only the next few.
---@param log? integer[] Gets pairs: an id, then 0 if it is new, -1 if it is gone, or the position of a changed type.
---@param isLate fun(): boolean This and `spare` come from `packer.allowance`.
---@param spare integer
---@return string
function ClientView:update(catalog, filter, fullScan, log, isLate, spare) end

--- One pass over a Lua value, which packs it or compares it. It is closed when it ends.
---@class relics.websocket.Walk
---@field pack fun(self): string Returns the value's bytes.
--- Returns whether the value packs to what `bytes` has after the first `skipped`. If `isLate` stops it first, it
--- returns nothing, and the same call goes on from there.
---@field compare fun(self, bytes: string, skipped: integer, isLate: fun(): boolean): boolean?

--- Applies the server's batches to a client's world.
---@class relics.websocket.Replica
---@field close fun(self) Frees the replica. The copies stay.
local Replica = {}

--- Applies the body of a batch. Call it inside `world:defer`, so that observers run only after the whole batch.
---@param body string
---@param entities table<integer, relics.Entity> The local copies, by the server's id.
---@param ids table<relics.Entity, integer> The server's ids, by local copy.
---@param spawning [integer] Holds the local id of a new entity until both of those tables have it, and otherwise 0.
---@param seen table<integer, true>? While older copies remain, it gets the id of each entity that is sent as new.
--- Stores a type with `any` fields, apart from the fields in `held`.
---@param unpack fun(entity: relics.Entity, T: relics.Type, target: relics.Entity?, bytes: string, held: table?)
---@param holds fun(id: integer, C: relics.Type): true|table? As `Writer:holds`. It is asked about granted components.
---@param gone fun(id: integer) Called when a copy is despawned.
---@param relink fun(source: relics.Entity, R: relics.Type, target: relics.Entity) Unlinks an edge and links it again.
---@return integer? records How many batch records it had. Nil if it is malformed, and then nothing has changed.
---@return string? refusal The first change that the world refused.
function Replica:apply(body, entities, ids, spawning, seen, unpack, holds, gone, relink) end

---@class relics.websocket.Native
--- Makes a catalog. A client view needs `pack(entity, T, target, asWalk)`, which returns the bytes or a walk of a value
--- whose type has `any` fields. It does not sweep the types that are keys of `skip`.
---@field catalog fun(world: relics.World, types: table, pack?: function, skip?: table): relics.websocket.Catalog
---@field clientView fun(): relics.websocket.ClientView Makes an empty client view.
--- Spawns a prefab without its children, and returns the id, which unlike a handle takes no memory.
---@field spawnRoot fun(world: relics.World, prefab: string): integer
--- Makes a replica. `types` has `{ type?, relationship, granted, layout }` for each entry of the server's schema.
---@field replica fun(world: relics.World, types: table[]): relics.websocket.Replica
--- Makes a walk. `other` gives the bytes of all but numbers, booleans, strings and the tables that are not too deep.
--- `isList` is asked about empty tables. With `classes`, instances name theirs.
---@field walk fun(other: function, isList: function|false?, classes: table|false?, value: any): relics.websocket.Walk
--- Does the work of `packer.unpack`. After `find` come the value that stands for null, the function that marks a list,
--- and `classes`.
---@field unpack fun(bytes: string, at: integer, most: integer, find: function, ...: any): any, integer, string?
---@field classes table Maps the name of each class to the class, and each class to its name.
---@field MAX_DEPTH integer How deep the tables in a value may be nested.
---@field SHORT_VALUE integer A value of at most this many bytes is packed again whenever its entity changes.
---@field layout fun(T: relics.Type): (string|integer)[] A flat list of each field's name, kind and array length.
---@field generation fun(): integer Rises when a type is declared, or declared anew.
local native = {}

return native
