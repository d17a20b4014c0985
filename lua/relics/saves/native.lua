---@meta relics.saves.native
-- luacheck: no unused args

--- The C half of saving, in bindings/saves. A call that reads a save fails by returning nil, a code and a message.
local native = {}

--- Raises `busy` unless the world is between ticks and loops.
---@param world relics.World
---@param what string
function native.idle(world, what) end

--- Takes a snapshot that still lacks its script section.
---@param world relics.World
---@param what string
---@return any[] values Of its `any` fields, by the numbers that it gave them.
---@return table<integer, function> encoders By the same numbers.
---@return userdata image
function native.capture(world, what) end

--- Whose value has that number in a snapshot: "Type.field", and the entity's id or zero.
---@param world relics.World
---@param number integer
---@return string?, integer?
function native.owner(world, number) end

--- The script section; nil if something in it cannot be saved.
---@param world relics.World
---@param once table
---@param values any[]
---@param lasting boolean The snapshot will be kept, and is not only for its hash.
---@return string?
function native.pack(world, once, values, lasting) end

--- Completes an image, and gives its bytes or only their checksum.
---@param image userdata
---@param script string
---@param checksum? boolean
---@return any
function native.seal(image, script, checksum) end

--- A table's keys, in the order in which they are saved.
---@param world relics.World
---@param table table
---@return any[]
function native.sortedKeys(world, table) end

--- Verifies a snapshot, and reads its script section: resources, `once` keys and values.
---@param world relics.World
---@param bytes string
---@return table?, any, any
function native.unpack(world, bytes) end

--- The handle that an entity will have once it is restored; or, given a prefab's name or "", one that stays dead.
---@param world relics.World
---@param id integer
---@param prefab? string
---@param reuse? boolean The dead handle may be one that scripts hold.
---@return relics.Entity
function native.handle(world, id, prefab, reuse) end

--- For each slot, an id that the world has never given out; zero if the slot has none left.
---@param world relics.World
---@return integer[]
function native.nextIds(world) end

--- Loads a snapshot, without telling observers.
---@param world relics.World
---@param bytes string
---@param values any[]
---@param ownedPrefabs table<string, any>
---@param refills table[] Pairs: a table, and what it is to hold.
---@param mode relics.saves.Mode
---@param report relics.LoadReport Gains the count of entities and the names of skipped types.
---@return table?, string, string
function native.install(world, bytes, values, ownedPrefabs, refills, mode, report) end

--- As `install`, but it changes nothing, and gives the decoders of the values by their numbers.
native.survey = native.install

--- Tells observers of a load.
---@param world relics.World
---@param notify? boolean
function native.announce(world, notify) end

--- Whether any field of any type has a decoder.
---@return boolean
function native.decodes() end

--- The declared type that continues a saved one.
---@param name string
---@param relationship? boolean
---@return relics.Type?, string, string
function native.findType(name, relationship) end

--- Adds `count`, `encode`, `decode` and `source`, one of `savedNames`, to each of a type's `fields`.
---@param type relics.Type
---@param savedNames string[]
---@param fields table[]
---@return relics.saves.Role
function native.describe(type, savedNames, fields) end

--- Reads lanes of one kind. Strings, entities and `any` values come as the numbers that they are saved as.
---@param bytes string
---@param position integer
---@param kind integer
---@param count integer
---@return any[] column
---@return integer position After it.
---@return boolean finite Whether every float is.
function native.readColumn(bytes, position, kind, count) end

--- The reverse. It gives nil unless every value is of the kind's own subtype, and in its range.
---@param column any[]
---@param kind integer
---@param count integer
---@return string?
function native.packColumn(column, kind, count) end

--- The index of the first item that is not a table, or has a key that is not in the set.
---@param objects any[]
---@param keys table<string, true>
---@return integer?
function native.findStray(objects, keys) end

--- The name that is spelt most like `wrong`, and how many edits apart they are.
---@param wrong string
---@param names string[]
---@return string?, integer
function native.nearest(wrong, names) end

--- Raises unless `options` is nil or a table with only the given keys, of which there are at most three.
---@param options any
---@param what string
---@param ... string
function native.checkOptions(options, what, ...) end

---@param value any
---@return boolean
function native.isEntity(value) end

return native
