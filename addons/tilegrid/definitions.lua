---@meta relics.addons.tilegrid.block
--- LuaLS definitions for the native modules in block.c and locator.h. This file is never loaded.

--- One layer of one chunk: a flat C array of tile cells, indexed from zero.
---@class relics.tilegrid.TileBlock

--- The functions on tile blocks. With `holdsTiles` the values are 32-bit integers, and otherwise finite floats.
---@class relics.tilegrid.TileBlocks
--- Makes a tile block of `count` tile cells, from one value for all of them or from an array.
---@field new fun(holdsTiles: boolean, count: integer, values: number|number[]): relics.tilegrid.TileBlock
---@field get fun(block: relics.tilegrid.TileBlock, cell: integer): number Returns a tile cell's value.
--- Stores a value in a tile cell, and returns whether that changed it. The second result is true if the caller must
--- then touch the chunk, as for the first change since `encode`.
---@field set fun(block: relics.tilegrid.TileBlock, cell: integer, value: number): boolean, boolean
---@field count fun(value: any): integer? Returns the number of tile cells, or nil for anything but a tile block.
--- Makes `layers`, of the chunk with that id, the owner of the tile block, and returns the tile block. If other layers
--- already own it, as after a clone, this claims and returns a copy instead.
---@field claim fun(block: relics.tilegrid.TileBlock, layers: table, chunk: integer): relics.tilegrid.TileBlock
---@field toTable fun(block: relics.tilegrid.TileBlock): number[] Returns the values as a new array.
---@field toBytes fun(block: relics.tilegrid.TileBlock): string Returns the values as little-endian bytes.
---@field encode fun(block: relics.tilegrid.TileBlock): string As `toBytes`, and notes that for the next `set`.
--- Reverses `toBytes`. Raises `bad_file` if the bytes are damaged.
---@field fromBytes fun(bytes: string, holdsTiles: boolean): relics.tilegrid.TileBlock
local tileBlocks = {}

--- The native half of a grid. Where `z` is optional, leaving it out means 2D.
---@class relics.tilegrid.Locator
--- Returns the chunk map's key for these chunk coordinates.
---@field key fun(self: self, x: integer, y: integer, z?: integer): integer|string
--- Returns the tile cell at a world position, the chunk's x, y and z, and the tile's x, y and z within the chunk; or
--- nil if no chunk can hold the position.
---@field locate fun(self: self, x: number, y: number, z?: number): integer?, ...: integer
--- Returns true if everything may have changed; or a changed slot and the entity in it, if any; or nil.
---@field nextChange fun(self: self): integer|true?, relics.Entity?
---@field reset fun(self: self) Makes `nextChange` report that everything has changed.
---@field slotOf fun(self: self, entity: relics.Entity): integer Returns an entity's slot.
--- Puts a key's owner in the directory, or with no `id` takes it out. A chunk with a fault has no layers.
---@field publish fun(self: self, key: integer|string, id?: integer, tiles?: table|false, surfaces?: table|false)
---@field distrust fun(self: self, key: integer|string) Makes the readers give no answer until the key's next `publish`.
---@field readers fun(self: self): table<string, function> Returns the host functions of reads.c, by name.
--- Returns the host function of cells.c for a visual layer, or for elevations (0) or collisions (1).
---@field cellReader fun(self: self, axes: integer, layer: string|integer): function
---@field pathFinder fun(self: self): function Returns the host function of path.c.
---@field sightReader fun(self: self): function Returns the host function of sight.c.
--- Returns a flow field, or nil if the directory cannot answer.
---@field flowField fun(self: self, x: number, y: number, reach: number): relics.tilegrid.FlowField?
--- Returns a C fast path for one of a grid's methods that write a tile cell. grid.c lists the other arguments.
---@field specialise fun(self: self, grid: table, method: function, groups: table, ...): function
---@field touch fun(self: self, chunk: relics.Entity) Tells the world's trackers that a chunk's layers have changed.
---@field close fun(self: self) Frees the tracker.

return tileBlocks
