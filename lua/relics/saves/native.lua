---@meta relics.saves.native
-- luacheck: no unused args

--- The C half of saving, in bindings/saves. A call that reads a save fails by returning nil, a code and a message.
local native = {}

--- Raises `busy` unless the world is between ticks and loops.
---@param world relics.World
---@param what string The action, for the message.
function native.checkIdle(world, what) end

--- Takes a snapshot that still lacks its script section. `seal` completes it.
---@param world relics.World
---@param what string
---@param transient? boolean Keeps transient data.
---@param query? any Saves only its matches and their descendants.
---@return any[] values The values of its `any` fields, by the numbers that the image has for them.
---@return table<integer, function> encoders The `encode` function of each value that has one, by the same numbers.
---@return userdata image
function native.capture(world, what, transient, query) end

--- Finds where a snapshot's `any` value of that number is stored. Returns "Type.field" and the entity's id, which is
--- zero for a prefab or a shared value.
---@param image userdata
---@param number integer
---@return string?, integer?
function native.owner(image, number) end

--- Returns the script section for a world's resources, `once` keys and `any` values; nil if one cannot be saved.
---@param world relics.World
---@param once table
---@param values any[]
---@param lasting boolean The snapshot will be kept, and is not only for its hash.
---@param partial? boolean It is of a part of the world, and so has neither resources nor `once` keys.
---@return string? script
---@return boolean? extended Whether it needs version 2.
function native.pack(world, once, values, lasting, partial) end

--- Completes an image, and returns its bytes, or for a "hash" only their checksum. The image cannot be used again.
---@param image userdata
---@param script string
---@param extended? boolean
---@return any
function native.seal(image, script, extended) end

--- A table's keys, in the order in which they are saved.
---@param world relics.World
---@param table table
---@return any[]
function native.sortedKeys(world, table) end

--- Writes out the runs of a snapshot's slots, which the other functions cannot read. One with none is returned.
---@param bytes string
---@return string?, any, any
function native.decompress(bytes) end

--- Verifies a snapshot, and reads its script section: resources, `once` keys, values, and whether it is of a part.
---@param world relics.World
---@param bytes string
---@param mode relics.saves.Mode
---@return table?, any, any, boolean?
function native.unpack(world, bytes, mode) end

--- Returns the handle that an entity will have once it is restored. Given a prefab's name, or "" for none, it returns a
--- handle that stays dead instead.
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

--- Loads an image into a world, or changes nothing. It calls no observer.
---@param world relics.World
---@param bytes string
---@param values any[]
---@param ownedPrefabs table<string, any> Its keys name the prefabs that scripts own.
---@param replacements table[] Pairs: a Lua table, and the content that it is to have.
---@param mode relics.saves.Mode
---@param report relics.LoadReport Gains the count of entities and the names of skipped types.
---@return table?, string, string
function native.install(world, bytes, values, ownedPrefabs, replacements, mode, report) end

--- As `install`, but only checks that the image would load. Returns the values' decoders, by the values' numbers.
native.dryRun = native.install

--- Calls the `onRestore` observers after a load, and with `notify` also the observers of all that it brought.
---@param world relics.World
---@param notify? boolean
function native.announce(world, notify) end

--- Whether any field of any type has a decoder.
---@return boolean
function native.hasDecoders() end

--- The declared type for a saved one: the type of that name, or the type that `was` it.
---@param name string
---@param relationship? relics.saves.Use
---@return relics.Type?, string, string
function native.findType(name, relationship) end

--- Adds `count`, `encode`, `decode` and `source` to each of a type's `fields`, and returns the type's role. A field's
--- `source` is the one of `savedNames` that it is loaded from.
---@param type relics.Type
---@param savedNames string[]
---@param fields table[]
---@return relics.saves.Role
function native.describe(type, savedNames, fields) end

--- Reads a column of `count` cells. Strings, entities and `any` values come as the numbers that they are saved as.
---@param bytes string
---@param position integer
---@param kind integer
---@param count integer
---@return any[] column
---@return integer position The first position after the column.
---@return boolean finite Whether every float in it is finite.
function native.readColumn(bytes, position, kind, count) end

--- The reverse of `readColumn`. Returns nil unless every value has the kind's own Lua subtype, and is in its range.
---@param column any[]
---@param kind integer
---@param count integer
---@return string?
function native.packColumn(column, kind, count) end

--- The index of the first item that is not a table, or has a key that is not in the set.
---@param objects any[]
---@param keys table<string, true>
---@return integer?
function native.findInvalid(objects, keys) end

--- The name that is spelt most like `wrong`, or nil if none is near.
---@param wrong string
---@param names string[]
---@return string?
function native.nearest(wrong, names) end

--- Raises unless `options` is nil or a table with only the given keys, of which there are at most three.
---@param options any
---@param what string
---@param ... string
function native.checkOptions(options, what, ...) end

--- Whether a value is an entity's handle, alive or dead.
---@param value any
---@return boolean
function native.isEntity(value) end

--- The name of the `relics.class` that a value is an instance of, or nil.
---@param value any
---@return string?
function native.classOf(value) end

--- Makes a table an instance of a class, within the rules of a sandbox, and returns it.
---@param object table
---@param class table
---@return table
function native.setClass(object, class) end

return native
