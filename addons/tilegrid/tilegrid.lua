---@meta relics.addons.tilegrid
--- Tile maps without bounds. A chunk is an entity, and each of its layers is a tile block: a flat C array with a tile
--- cell for each position. chunkmap.lua finds chunks by their coordinates.
---
--- The methods here that read or write one tile cell are the general versions. `tilegrid.new` overrides each with a
--- fast path from reads.lua or grid.c, which calls the general version in any unusual case.
local addFastReads = require "relics.addons.tilegrid.reads"
local ChunkMap = require "relics.addons.tilegrid.chunkmap"
local tileBlocks = require "relics.addons.tilegrid.block"
local components = require "relics.addons.tilegrid.components"
local handles = require "relics.addons.support.handles" --[[@as relics.addons.Handles]]
local paths = require "relics.addons.tilegrid.paths" --[[@as relics.tilegrid.Paths]]
local support = require "relics.addons.support"

local checkInteger, raise = support.checkInteger, support.raise
local ChunkMetadata, SURFACE_DEFAULTS = components.ChunkMetadata, components.SURFACE_DEFAULTS

local EMPTY_TILE, MAX_CHUNK_INDEX = -1, 0x7fffffff

local tilegrid = { EMPTY_TILE = EMPTY_TILE, ChunkMetadata = ChunkMetadata }

--- The options of `tilegrid.new`.
---@class relics.tilegrid.Options
---@field chunkSize? integer Tiles along the side of a chunk. Default 16.
---@field chunkDepth? integer Tiles along z in a 3D chunk. Default: `chunkSize`.
---@field tileSize? number World units along the side of a tile. Default 1.
---@field name? string Tells this grid's chunks from those of others in the world.

--- The options of `setLayer`. One that is left out keeps the layer's current setting.
---@class relics.tilegrid.LayerOptions
---@field tiles? integer|integer[] One tile for the whole layer, or one for each tile cell, row by row.
---@field zOrder? integer Layers with lower numbers are drawn first. Default 0.
---@field affectedByElevation? boolean Whether a renderer should apply the elevation to the layer. Default true.

--- One named tile map of a world.
---@class relics.tilegrid.Grid: relics.addons.State
---@field chunkSize integer Tiles along the side of a chunk.
---@field tileSize number World units along the side of a tile.
---@field package chunkMap relics.tilegrid.ChunkMap Finds the grid's chunks.
local Grid = {}

---@param name any
---@param what string
local function checkName(name, what)
  if type(name) ~= "string" or name == "" then raise("bad_argument", what .. " must be a string that is not empty") end
end

--- Stops following the world. The chunks stay.
function Grid:close() self.chunkMap.locator:close() end

-- Chunks

---@return integer x, integer y, integer? z
local function checkCoordinates(x, y, z)
  local least, most = -MAX_CHUNK_INDEX - 1, MAX_CHUNK_INDEX
  return checkInteger(x, "a chunk's x", least, most),
    checkInteger(y, "a chunk's y", least, most),
    z ~= nil and checkInteger(z, "a chunk's z", least, most) or nil
end

---@param grid relics.tilegrid.Grid
---@param chunk relics.Entity
---@return relics.tilegrid.ChunkInfo
local function checkChunk(grid, chunk)
  support.checkAlive(chunk, grid.world)
  local info = grid.chunkMap:of(chunk)
  if not info then raise("bad_argument", ("%s is not a chunk of the grid '%s'"):format(chunk, grid.chunkMap.name)) end
  return info --[[@as relics.tilegrid.ChunkInfo]]
end

--- Raises if a chunk other than `chunk` has these chunk coordinates.
---@param grid relics.tilegrid.Grid
---@param chunk relics.Entity?
local function checkFree(grid, chunk, x, y, z)
  local owner = grid.chunkMap:at(x, y, z)
  if owner and owner.entity ~= chunk then
    raise("exists", ("there is already a chunk at %s"):format(table.concat({ x, y, z }, ", ")))
  end
end

--- Spawns a chunk that already has its first layers, so that observers of the spawn can read them.
---@param grid relics.tilegrid.Grid
---@param layers relics.tilegrid.Layers?
---@return relics.Entity
local function spawnChunk(grid, layers, x, y, z)
  local chunkMap = grid.chunkMap
  local chunk = grid.world:spawn(
    ChunkMetadata {
      grid = chunkMap.name,
      x = x,
      y = y,
      z = z,
      chunkSize = chunkMap.size,
      chunkDepth = z and chunkMap.depth,
    },
    components.ChunkLayers { layers = layers }
  )
  chunkMap:read(chunk)
  return chunk
end

--- Returns the chunk with these chunk coordinates, or nil. With `z` it looks among the 3D chunks, which are separate
--- from the 2D ones.
---@param x integer
---@param y integer
---@param z? integer
---@return relics.Entity?
function Grid:chunk(x, y, z)
  local info = self.chunkMap:at(checkCoordinates(x, y, z))
  return info and info.entity
end

--- Spawns a chunk with no layers.
---@param x integer
---@param y integer
---@param z? integer
---@return relics.Entity
function Grid:addChunk(x, y, z)
  x, y, z = checkCoordinates(x, y, z)
  checkFree(self, nil, x, y, z)
  return spawnChunk(self, nil, x, y, z)
end

--- Moves a chunk, with its tiles, to chunk coordinates that no other chunk has.
---@param chunk relics.Entity
---@param x integer
---@param y integer
---@param z? integer
function Grid:moveChunk(chunk, x, y, z)
  checkChunk(self, chunk)
  x, y, z = checkCoordinates(x, y, z)
  if (z == nil) ~= (chunk:read(ChunkMetadata, "chunkDepth") == 0) then
    raise("bad_argument", "a 3D chunk needs a z, and a 2D chunk takes none")
  end
  checkFree(self, chunk, x, y, z)
  chunk:write(ChunkMetadata, "x", x, "y", y, "z", z or 0)
  self.chunkMap:read(chunk)
end

--- Returns the world position of the middle of the chunk with these chunk coordinates.
---@param x integer
---@param y integer
---@param z? integer
---@return number x, number y, number? z
function Grid:chunkCenter(x, y, z)
  x, y, z = checkCoordinates(x, y, z)
  local side = self.chunkMap.size * self.tileSize
  if z then return (x + 0.5) * side, (y + 0.5) * side, (z + 0.5) * self.chunkMap.depth * self.tileSize end
  return (x + 0.5) * side, (y + 0.5) * side
end

---@param infos relics.tilegrid.ChunkInfo[]
---@return relics.Entity[]
local function entitiesOf(infos)
  local chunks = {}
  for i, info in ipairs(infos) do
    chunks[i] = info.entity
  end
  return chunks
end

--- Returns all chunks, sorted by id.
---@return relics.Entity[]
function Grid:chunks() return entitiesOf(self.chunkMap:all()) end

--- Returns the number of chunks.
---@return integer
function Grid:count() return #self.chunkMap:all() end

---@param info relics.tilegrid.ChunkInfo
local function isDirty(info) return info.layers.cleanIn ~= info.id end

--- Returns whether a chunk's layers have changed since `markClean`.
---@param chunk relics.Entity
---@return boolean
function Grid:isDirty(chunk) return isDirty(checkChunk(self, chunk)) end

--- Returns the dirty chunks, sorted by id.
---@return relics.Entity[]
function Grid:dirtyChunks() return entitiesOf(self.chunkMap:all(isDirty)) end

--- Marks a chunk as not dirty. A renderer calls this once it has redrawn the chunk.
---@param chunk relics.Entity
function Grid:markClean(chunk)
  local info = checkChunk(self, chunk)
  info.layers.cleanIn = info.id
end

--- Makes a chunk dirty, and tells the world's trackers that its layers have changed.
---@param grid relics.tilegrid.Grid
---@param info relics.tilegrid.ChunkInfo
local function markChanged(grid, info)
  info.layers.cleanIn = nil
  grid.chunkMap.locator:touch(info.entity)
end

--- Gives a chunk a new tile block, or with nil takes one away. `markChanged` must follow.
---@param grid relics.tilegrid.Grid
---@param info relics.tilegrid.ChunkInfo
---@param group "tiles"|"surfaces"
---@param name string
---@param block relics.tilegrid.TileBlock?
local function putBlock(grid, info, group, name, block)
  -- Until trackers hear of this, only the chunk map is right.
  if grid.chunkMap.byKey[info.key] == info then grid.chunkMap.locator:distrust(info.key) end
  info.layers[group][name] = block and tileBlocks.claim(block, info.layers, info.id)
end

-- Whole layers

---@param layers relics.tilegrid.Layers
---@param name string
---@return relics.tilegrid.Style
local function styleOf(layers, name)
  local style = layers.styles[name] or {}
  return { name = name, zOrder = style.zOrder or 0, affectedByElevation = style.affectedByElevation ~= false }
end

--- Adds a visual layer to a chunk, or changes the given settings of an existing layer.
---@param chunk relics.Entity
---@param name string
---@param options? relics.tilegrid.LayerOptions
function Grid:setLayer(chunk, name, options)
  local info = checkChunk(self, chunk)
  checkName(name, "a layer's name")
  support.checkOptions(options, "setLayer", "tiles", "zOrder", "affectedByElevation")
  options = options or {}
  local layers, affected = info.layers, options.affectedByElevation
  local style = styleOf(layers, name)
  local zOrder = checkInteger(options.zOrder or style.zOrder, "zOrder", -MAX_CHUNK_INDEX, MAX_CHUNK_INDEX)
  if affected == nil then affected = style.affectedByElevation end
  if type(affected) ~= "boolean" then raise("bad_argument", "affectedByElevation must be a boolean") end

  if options.tiles ~= nil or not layers.tiles[name] then
    local tiles = options.tiles == nil and EMPTY_TILE or options.tiles --[[@as integer]]
    putBlock(self, info, "tiles", name, tileBlocks.new(true, info.area, tiles))
  end
  layers.styles[name] = { zOrder = zOrder, affectedByElevation = affected }
  markChanged(self, info)
end

--- Removes a visual layer from a chunk, if it has one of that name.
---@param chunk relics.Entity
---@param name string
function Grid:removeLayer(chunk, name)
  local info = checkChunk(self, chunk)
  local layers = info.layers
  checkName(name, "a layer's name")
  if not layers.tiles[name] then return end
  putBlock(self, info, "tiles", name, nil)
  layers.styles[name] = nil
  markChanged(self, info)
end

--- Returns a chunk's visual layers in drawing order: by `zOrder`, then by name.
---@param chunk relics.Entity
---@return { name: string, zOrder: integer, affectedByElevation: boolean }[]
function Grid:layers(chunk)
  local layers, list = checkChunk(self, chunk).layers, {}
  for name in pairs(layers.tiles) do
    list[#list + 1] = styleOf(layers, name)
  end
  table.sort(list, function(a, b) return a.zOrder < b.zOrder or a.zOrder == b.zOrder and a.name < b.name end)
  return list
end

---@param grid relics.tilegrid.Grid
---@param info relics.tilegrid.ChunkInfo
---@param name string
---@return relics.tilegrid.TileBlock
local function checkLayer(grid, info, name)
  checkName(name, "a layer's name")
  local block = info.layers.tiles[name]
  if block then return block end
  local names = {}
  for i, layer in ipairs(grid:layers(info.entity)) do
    names[i] = ("'%s'"):format(layer.name)
  end
  local x, y = info.entity:read(ChunkMetadata, "x", "y")
  local others = #names > 0 and table.concat(names, ", ") or "none"
  raise("unknown_name", ("the chunk at %d, %d has no layer '%s'; it has %s"):format(x, y, name, others))
  return block
end

--- Returns a copy of a visual layer's tiles, row by row.
---@param chunk relics.Entity
---@param name string
---@return integer[]
function Grid:tiles(chunk, name) return tileBlocks.toTable(checkLayer(self, checkChunk(self, chunk), name)) end

--- As `tiles`, but returns a string of little-endian 32-bit integers.
---@param chunk relics.Entity
---@param name string
---@return string
function Grid:tileBytes(chunk, name) return tileBlocks.toBytes(checkLayer(self, checkChunk(self, chunk), name)) end

---@param name any
local function checkSurface(name)
  if not SURFACE_DEFAULTS[name] then
    raise("bad_argument", ("a surface is 'elevation' or 'collision', not '%s'"):format(name))
  end
end

--- Replaces a chunk's elevation or collision with one value throughout, or one for each tile cell. Nil removes it.
---@param chunk relics.Entity
---@param name "elevation"|"collision"
---@param values? number|number[]
function Grid:setSurface(chunk, name, values)
  local info = checkChunk(self, chunk)
  checkSurface(name)
  putBlock(self, info, "surfaces", name, values ~= nil and tileBlocks.new(false, info.area, values) or nil)
  markChanged(self, info)
end

--- Returns a copy of a chunk's elevation or collision, row by row, or nil if it has none.
---@param chunk relics.Entity
---@param name "elevation"|"collision"
---@return number[]?
function Grid:surface(chunk, name)
  local block = checkChunk(self, chunk).layers.surfaces[name]
  checkSurface(name)
  return block and tileBlocks.toTable(block)
end

-- Single tile cells. `z` is nil in two dimensions.

--- Returns the chunk, if there is one, and the tile cell at a world position.
---@param grid relics.tilegrid.Grid
---@return relics.tilegrid.ChunkInfo?, integer
local function find(grid, x, y, z)
  local cell, chunkX, chunkY, chunkZ = grid.chunkMap.locator:locate(x, y, z)
  return cell and grid.chunkMap:at(chunkX, chunkY, chunkZ), cell --[[@as integer]]
end

--- As the locator's `locate`, but it raises for a position that no chunk can hold.
---@param grid relics.tilegrid.Grid
---@return integer ...
local function locate(grid, x, y, z)
  local cell, chunkX, chunkY, chunkZ, tileX, tileY, tileZ = grid.chunkMap.locator:locate(x, y, z)
  if not cell then raise("limit", "the position is more than 2^31 chunks from the origin") end
  return cell or 0, chunkX, chunkY, chunkZ, tileX, tileY, tileZ
end

--- Stores a value at a world position, and creates the chunk and the layer if they are missing.
---@param grid relics.tilegrid.Grid
---@param group "tiles"|"surfaces"
---@param name string
---@param value number
local function store(grid, group, name, value, x, y, z)
  local chunkMap, holdsTiles = grid.chunkMap, group == "tiles"
  local cell, chunkX, chunkY, chunkZ = locate(grid, x, y, z)
  local info = chunkMap:at(chunkX, chunkY, chunkZ)
  local layers = info and info.layers or { tiles = {}, styles = {}, surfaces = {} }
  local block = layers[group][name]
  if block then
    local changed, mustTouch = tileBlocks.set(block, cell, value)
    if changed then layers.cleanIn = nil end
    if mustTouch and info then chunkMap.locator:touch(info.entity) end
    return
  end
  checkName(name, "a layer's name")
  local area = chunkMap.size * chunkMap.size * (z and chunkMap.depth or 1)
  block = tileBlocks.new(holdsTiles, area, holdsTiles and EMPTY_TILE or SURFACE_DEFAULTS[name])
  tileBlocks.set(block, cell, value)
  if info then
    putBlock(grid, info, group, name, block)
    return markChanged(grid, info)
  end
  layers[group][name] = block
  spawnChunk(grid, layers, chunkX, chunkY, chunkZ)
end

---@param grid relics.tilegrid.Grid
---@return integer?
local function readTile(grid, layer, fallback, x, y, z)
  checkName(layer, "a layer's name")
  local info, cell = find(grid, x, y, z)
  if not info or fallback ~= nil and not info.layers.tiles[layer] then return fallback end
  return tileBlocks.get(checkLayer(grid, info, layer), cell) --[[@as integer]]
end

---@param grid relics.tilegrid.Grid
---@return number?
local function readSurface(grid, name, x, y, z)
  local info, cell = find(grid, x, y, z)
  if not info then return nil end
  local block = info.layers.surfaces[name]
  return block and tileBlocks.get(block, cell) or SURFACE_DEFAULTS[name]
end

--- Keeps a missing z from turning a 3D call into a 2D one.
local function checkZ(z)
  if z == nil then raise("bad_argument", "z must be a number, got nil") end
  return z
end

--- Returns the coordinates of the chunk at a world position, and those of the tile within it, from zero.
---@type fun(self: self, x: number, y: number): chunkX: integer, chunkY: integer, tileX: integer, tileY: integer
function Grid:locate(x, y)
  local _, chunkX, chunkY, _, tileX, tileY = locate(self, x, y)
  return chunkX, chunkY, tileX, tileY
end

--- As `locate`, in three dimensions.
---@type fun(self: self, x: number, y: number, z: number): integer, integer, integer, integer, integer, integer
function Grid:locate3d(x, y, z)
  local _, chunkX, chunkY, chunkZ, tileX, tileY, tileZ = locate(self, x, y, checkZ(z))
  return chunkX, chunkY, chunkZ, tileX, tileY, tileZ
end

--- Returns the chunk at a world position, or nil.
---@type fun(self: self, x: number, y: number): relics.Entity?
function Grid:chunkAt(x, y)
  local info = find(self, x, y)
  return info and info.entity
end

--- As `chunkAt`, in three dimensions.
---@type fun(self: self, x: number, y: number, z: number): relics.Entity?
function Grid:chunkAt3d(x, y, z)
  local info = find(self, x, y, checkZ(z))
  return info and info.entity
end

--- Returns the tile at a world position. It returns nil where there is no chunk, and raises if the chunk lacks the
--- layer. Given a fallback, it returns that in both cases.
---@type fun(self: self, x: number, y: number, layer: string, fallback?: integer): integer?
function Grid:tileAt(x, y, layer, fallback) return readTile(self, layer, fallback, x, y) end

--- As `tileAt`, in three dimensions.
---@type fun(self: self, x: number, y: number, z: number, layer: string, fallback?: integer): integer?
function Grid:tileAt3d(x, y, z, layer, fallback) return readTile(self, layer, fallback, x, y, checkZ(z)) end

--- Sets the tile at a world position, and creates the chunk and the layer if they are missing.
---@type fun(self: self, x: number, y: number, layer: string, tile: integer)
function Grid:setTile(x, y, layer, tile) store(self, "tiles", layer, tile, x, y) end

--- As `setTile`, in three dimensions.
---@type fun(self: self, x: number, y: number, z: number, layer: string, tile: integer)
function Grid:setTile3d(x, y, z, layer, tile) store(self, "tiles", layer, tile, x, y, checkZ(z)) end

--- Returns the elevation at a world position, which is 0 unless set, or nil where there is no chunk.
---@type fun(self: self, x: number, y: number): number?
function Grid:elevationAt(x, y) return readSurface(self, "elevation", x, y) end

--- As `elevationAt`, in three dimensions.
---@type fun(self: self, x: number, y: number, z: number): number?
function Grid:elevationAt3d(x, y, z) return readSurface(self, "elevation", x, y, checkZ(z)) end

--- Sets the elevation at a world position, and creates the chunk if it is missing.
---@type fun(self: self, x: number, y: number, value: number)
function Grid:setElevation(x, y, value) store(self, "surfaces", "elevation", value, x, y) end

--- As `setElevation`, in three dimensions.
---@type fun(self: self, x: number, y: number, z: number, value: number)
function Grid:setElevation3d(x, y, z, value) store(self, "surfaces", "elevation", value, x, y, checkZ(z)) end

--- Returns the collision at a world position, or nil where there is no chunk. It is a factor on speed: 0 is a wall, and
--- 1, the default, is open ground.
---@type fun(self: self, x: number, y: number): number?
function Grid:collisionAt(x, y) return readSurface(self, "collision", x, y) end

--- As `collisionAt`, in three dimensions.
---@type fun(self: self, x: number, y: number, z: number): number?
function Grid:collisionAt3d(x, y, z) return readSurface(self, "collision", x, y, checkZ(z)) end

--- Sets the collision at a world position, and creates the chunk if it is missing.
---@type fun(self: self, x: number, y: number, value: number)
function Grid:setCollision(x, y, value) store(self, "surfaces", "collision", value, x, y) end

--- As `setCollision`, in three dimensions.
---@type fun(self: self, x: number, y: number, z: number, value: number)
function Grid:setCollision3d(x, y, z, value) store(self, "surfaces", "collision", value, x, y, checkZ(z)) end

-- Paths and sight, over the collision of the 2D chunks

--- The centre of a tile, in world units.
---@alias relics.tilegrid.Point { x: number, y: number }

--- The options of `path`.
---@class relics.tilegrid.PathOptions
---@field diagonal? boolean Whether it may take diagonal steps. Default true.
---@field limit? integer It gives up once it has explored this many tiles.

--- The cheapest ways to one goal, as the map was when the field was made. Both methods give nil outside it.
---@class relics.tilegrid.FlowField
--- Returns the unit vector of the next step from the tile at a world position, or 0, 0 at the goal.
---@field direction fun(self: self, x: number, y: number): number?, number?
---@field distance fun(self: self, x: number, y: number): number? Returns the cost of the way from there to the goal.

--- Returns the cheapest path between two world positions, with both ends, and its cost; or nil. Entering a tile costs
--- the step's length in tiles over its collision factor. Walls and missing chunks are closed, and no corner is cut.
---@param x0 number
---@param y0 number
---@param x1 number
---@param y1 number
---@param options? relics.tilegrid.PathOptions
---@return relics.tilegrid.Point[]? path
---@return number? cost
function Grid:path(x0, y0, x1, y1, options) return paths.path(self.chunkMap, x0, y0, x1, y1, options) end

--- Finds the way to a world position from every tile whose path there costs at most `reach`.
---@param x number
---@param y number
---@param reach number
---@return relics.tilegrid.FlowField
function Grid:flowField(x, y, reach) return paths.flowField(self.chunkMap, x, y, reach) end

--- Returns whether the segment between two world positions meets no wall and no missing chunk.
---@type fun(self: self, x0: number, y0: number, x1: number, y1: number): boolean
function Grid:lineOfSight(x0, y0, x1, y1) return paths.lineOfSight(self.chunkMap, x0, y0, x1, y1) end

local newGrid = handles.checkedClass("tile grid", Grid)

--- Makes a grid, which takes over any chunks of its name that the world already has.
---@param world relics.World
---@param options? relics.tilegrid.Options
---@return relics.tilegrid.Grid
function tilegrid.new(world, options)
  support.checkOptions(options, "tilegrid.new", "chunkSize", "chunkDepth", "tileSize", "name")
  options = options or {}
  local size, tileSize, name = options.chunkSize or 16, options.tileSize or 1, options.name or "default"
  checkName(name, "a grid's name")
  local chunkMap = ChunkMap.new(world, name, size, options.chunkDepth or size, tileSize)
  chunkMap:all() -- This raises if an existing chunk has another size.

  local grid = newGrid { world = world, chunkMap = chunkMap, tileSize = tileSize }
  grid.chunkSize, grid.tileSize = chunkMap.size, tileSize
  -- Puts fast paths in the handle itself, where they hide the general methods of its class.
  local function specialise(writer, groups, surface)
    for method, axes in pairs { [writer] = 2, [writer .. "3d"] = 3 } do
      grid[method] = chunkMap.locator:specialise(grid, grid[method], groups, surface, axes)
    end
  end
  specialise("setTile", chunkMap.tiles)
  specialise("setElevation", chunkMap.surfaces, "elevation")
  specialise("setCollision", chunkMap.surfaces, "collision")
  addFastReads(grid, chunkMap.locator)
  paths.addFastPaths(grid, chunkMap.locator)
  return grid
end

return tilegrid
