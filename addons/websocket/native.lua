---@meta relics.addons.websocket.native
-- luacheck: no unused

--- Packs the components and edges of a world, and learns which entities have changed.
---@class relics.websocket.Catalog
---@field poll fun(self): boolean, integer Takes the changes: whether all is to be started afresh, and how many.
---@field changed fun(self, index: integer): relics.Entity? One of those that the last poll found, if it lives.
---@field pack fun(self, entity: relics.Entity, C: relics.Type): string?
---@field close fun(self)

--- What a client, or all unfiltered clients, were last told. It serves one catalog, and an error closes both.
---@class relics.websocket.ClientView
---@field restate fun(self, catalog: relics.websocket.Catalog, id: integer, C: relics.Type): string
---@field has fun(self, id: integer): boolean
---@field refer fun(self, id: integer): boolean As `has`, noting that the entity being packed refers to it.
---@field ids fun(self): integer[]
---@field close fun(self)
local ClientView = {}

--- Takes further steps, two for each entity, towards having them all. Returns whether it has.
---@param catalog relics.websocket.Catalog
---@param filter? fun(entity: relics.Entity): any
---@param steps integer
---@return boolean
function ClientView:fill(catalog, filter, steps) end

--- The body of a part of a snapshot, and the place of the next part if there is one.
---@param catalog relics.websocket.Catalog
---@param position integer 0 for the first.
---@param records? integer At most this many. Without it, all in one part.
---@return string
---@return integer?
function ClientView:snapshot(catalog, position, records) end

--- Catches up with the catalog's last poll. Once the view is full, the result is the body of a batch.
---@param catalog relics.websocket.Catalog
---@param filter? fun(entity: relics.Entity): any
---@param fullScan? boolean Look again at every entity.
---@param log? integer[] Gets pairs: an id, then 0 if it is new, -1 if it is gone, or the position of a changed type.
---@return string
function ClientView:update(catalog, filter, fullScan, log) end

---@class relics.websocket.Replica
---@field close fun(self)
local Replica = {}

--- Applies the body of a batch. The caller defers the world.
---@param body string
---@param entities table<integer, relics.Entity> By the server's id.
---@param ids table<relics.Entity, integer> The reverse.
---@param spawning [integer] Holds the local id of a new entity until those two have it, and otherwise 0.
---@param seen table<integer, true>? While older copies remain, it gets the id of each entity that the batch has whole.
---@param unpack fun(entity: relics.Entity, T: relics.Type, target: relics.Entity?, bytes: string)
---@param holds fun(id: integer, C: relics.Type): boolean Asked before a granted component is changed.
---@param gone fun(id: integer)
---@param relink fun(source: relics.Entity, R: relics.Type, target: relics.Entity)
---@return integer? records How many it had; nil if it is malformed, and then nothing has changed.
---@return string? fault The first change that the world refused.
function Replica:apply(body, entities, ids, spawning, seen, unpack, holds, gone, relink) end

---@class relics.websocket.Native
---@field catalog fun(world: relics.World, types: relics.Type[], pack: function): relics.websocket.Catalog
---@field clientView fun(): relics.websocket.ClientView
---@field replica fun(world: relics.World, types: table[]): relics.websocket.Replica
---@field layout fun(T: relics.Type): (string|integer)[] The name, kind and length of each field, in a row.
---@field generation fun(): integer Rises when a type is declared, or declared anew.
local native = {}

return native
