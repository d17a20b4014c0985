---@meta relics.addons.tilegrid
--- Tile maps without bounds. A chunk is an entity, and each of its layers is a flat C array.
local Cells = require "relics.addons.tilegrid.cells"
local blocks = require "relics.addons.tilegrid.block"
local components = require "relics.addons.tilegrid.components"
local handles = require "relics.addons.support.handles" --[[@as relics.addons.Handles]]
local support = require "relics.addons.support"

local checkInteger, raise = support.checkInteger, support.raise
local ChunkMetadata, SURFACE_DEFAULTS = components.ChunkMetadata, components.SURFACE_DEFAULTS

local EMPTY_TILE, MAX_CHUNK_INDEX = -1, 0x7fffffff

local tilegrid = { EMPTY_TILE = EMPTY_TILE, ChunkMetadata = ChunkMetadata }

---@class relics.tilegrid.Options
---@field chunkSize? integer Tiles along the side of a chunk. Default 16.
---@field chunkDepth? integer Tiles along z in a 3D chunk. Default: `chunkSize`.
---@field tileSize? number World units along the side of a tile. Default 1.
---@field name? string Tells this grid's chunks from those of others in the world.

---@class relics.tilegrid.LayerOptions
---@field tiles? integer|integer[] One tile for every cell, or each cell's, row by row.
---@field zOrder? integer
---@field affectedByElevation? boolean

---@class relics.tilegrid.Grid: relics.addons.State
---@field chunkSize integer
---@field tileSize number
---@field package cells relics.tilegrid.Cells
local Grid = {}

---@param name any
---@param what string
local function checkName(name, what)
  if type(name) ~= "string" or name == "" then raise("bad_argument", what .. " must be a string that is not empty") end
end

--- Stops following the world. The chunks stay.
function Grid:close() self.cells.locator:close() end

-- Chunks

---@return integer x, integer y, integer? z
local function checkPlace(x, y, z)
  local least, most = -MAX_CHUNK_INDEX - 1, MAX_CHUNK_INDEX
  return checkInteger(x, "a chunk's x", least, most),
    checkInteger(y, "a chunk's y", least, most),
    z ~= nil and checkInteger(z, "a chunk's z", least, most) or nil
end

---@param grid relics.tilegrid.Grid
---@param chunk relics.Entity
---@return relics.tilegrid.Record
local function checkChunk(grid, chunk)
  support.checkAlive(chunk, grid.world)
  local record = grid.cells:of(chunk)
  if not record then raise("bad_argument", ("%s is not a chunk of the grid '%s'"):format(chunk, grid.cells.name)) end
  return record --[[@as relics.tilegrid.Record]]
end

--- Checks that a place is free, or is that of `chunk`.
---@param grid relics.tilegrid.Grid
---@param chunk relics.Entity?
local function checkFree(grid, chunk, x, y, z)
  local holder = grid.cells:at(x, y, z)
  if holder and holder.entity ~= chunk then
    raise("exists", ("there is already a chunk at %s"):format(table.concat({ x, y, z }, ", ")))
  end
end

--- Spawns a chunk with its first layers, which observers of the spawn can thus read.
---@param grid relics.tilegrid.Grid
---@param layers relics.tilegrid.Layers?
---@return relics.Entity
local function spawnChunk(grid, layers, x, y, z)
  local cells = grid.cells
  local chunk = grid.world:spawn(
    ChunkMetadata { grid = cells.name, x = x, y = y, z = z, chunkSize = cells.size, chunkDepth = z and cells.depth },
    components.ChunkLayers { layers = layers }
  )
  cells:read(chunk)
  return chunk
end

--- The chunk with these chunk coordinates. With `z` it is a 3D chunk, which is never a 2D one.
---@param x integer
---@param y integer
---@param z? integer
---@return relics.Entity?
function Grid:chunk(x, y, z)
  local record = self.cells:at(checkPlace(x, y, z))
  return record and record.entity
end

--- Spawns a chunk with no layers.
---@param x integer
---@param y integer
---@param z? integer
---@return relics.Entity
function Grid:addChunk(x, y, z)
  x, y, z = checkPlace(x, y, z)
  checkFree(self, nil, x, y, z)
  return spawnChunk(self, nil, x, y, z)
end

--- Moves a chunk, with its tiles, to a free place.
---@param chunk relics.Entity
---@param x integer
---@param y integer
---@param z? integer
function Grid:moveChunk(chunk, x, y, z)
  checkChunk(self, chunk)
  x, y, z = checkPlace(x, y, z)
  if (z == nil) ~= (chunk:read(ChunkMetadata, "chunkDepth") == 0) then
    raise("bad_argument", "a 3D chunk needs a z, and a 2D chunk takes none")
  end
  checkFree(self, chunk, x, y, z)
  chunk:write(ChunkMetadata, "x", x, "y", y, "z", z or 0)
  self.cells:read(chunk)
end

--- The world position of the middle of the chunk with these chunk coordinates.
---@param x integer
---@param y integer
---@param z? integer
---@return number x, number y, number? z
function Grid:chunkCenter(x, y, z)
  x, y, z = checkPlace(x, y, z)
  local side = self.cells.size * self.tileSize
  if z then return (x + 0.5) * side, (y + 0.5) * side, (z + 0.5) * self.cells.depth * self.tileSize end
  return (x + 0.5) * side, (y + 0.5) * side
end

---@param records relics.tilegrid.Record[]
---@return relics.Entity[]
local function entitiesOf(records)
  local chunks = {}
  for i, record in ipairs(records) do
    chunks[i] = record.entity
  end
  return chunks
end

--- All chunks, by id.
---@return relics.Entity[]
function Grid:chunks() return entitiesOf(self.cells:all()) end

---@return integer
function Grid:count() return #self.cells:all() end

---@param record relics.tilegrid.Record
local function isDirty(record) return record.layers.cleanIn ~= record.id end

--- Whether a chunk has changed since `markClean`.
---@param chunk relics.Entity
---@return boolean
function Grid:isDirty(chunk) return isDirty(checkChunk(self, chunk)) end

--- The dirty chunks, by id.
---@return relics.Entity[]
function Grid:dirtyChunks() return entitiesOf(self.cells:all(isDirty)) end

---@param chunk relics.Entity
function Grid:markClean(chunk)
  local record = checkChunk(self, chunk)
  record.layers.cleanIn = record.id
end

-- Whole layers

---@param layers relics.tilegrid.Layers
---@param name string
---@return relics.tilegrid.Style
local function styleOf(layers, name)
  local style = layers.styles[name] or {}
  return { name = name, zOrder = style.zOrder or 0, affectedByElevation = style.affectedByElevation ~= false }
end

--- Adds a visual layer to a chunk, or changes the given parts of one.
---@param chunk relics.Entity
---@param name string
---@param options? relics.tilegrid.LayerOptions
function Grid:setLayer(chunk, name, options)
  local record = checkChunk(self, chunk)
  checkName(name, "a layer's name")
  support.checkOptions(options, "setLayer", "tiles", "zOrder", "affectedByElevation")
  options = options or {}
  local layers, affected = record.layers, options.affectedByElevation
  local style = styleOf(layers, name)
  local zOrder = checkInteger(options.zOrder or style.zOrder, "zOrder", -MAX_CHUNK_INDEX, MAX_CHUNK_INDEX)
  if affected == nil then affected = style.affectedByElevation end
  if type(affected) ~= "boolean" then raise("bad_argument", "affectedByElevation must be a boolean") end

  if options.tiles ~= nil or not layers.tiles[name] then
    local tiles = options.tiles == nil and EMPTY_TILE or options.tiles --[[@as integer]]
    layers.tiles[name] = blocks.claim(blocks.new(true, record.area, tiles), layers, record.id)
  end
  layers.styles[name] = { zOrder = zOrder, affectedByElevation = affected }
  layers.cleanIn = nil
end

---@param chunk relics.Entity
---@param name string
function Grid:removeLayer(chunk, name)
  local layers = checkChunk(self, chunk).layers
  checkName(name, "a layer's name")
  if not layers.tiles[name] then return end
  layers.tiles[name], layers.styles[name] = nil, nil
  layers.cleanIn = nil
end

--- A chunk's visual layers in drawing order: by `zOrder`, then by name.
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
---@param record relics.tilegrid.Record
---@param name string
---@return relics.tilegrid.Block
local function checkLayer(grid, record, name)
  checkName(name, "a layer's name")
  local block = record.layers.tiles[name]
  if block then return block end
  local names = {}
  for i, layer in ipairs(grid:layers(record.entity)) do
    names[i] = ("'%s'"):format(layer.name)
  end
  local x, y = record.entity:read(ChunkMetadata, "x", "y")
  local others = #names > 0 and table.concat(names, ", ") or "none"
  raise("unknown_name", ("the chunk at %d, %d has no layer '%s'; it has %s"):format(x, y, name, others))
  return block
end

--- A copy of a visual layer's tiles, row by row.
---@param chunk relics.Entity
---@param name string
---@return integer[]
function Grid:tiles(chunk, name) return blocks.toTable(checkLayer(self, checkChunk(self, chunk), name)) end

--- The same, as little-endian 32-bit integers.
---@param chunk relics.Entity
---@param name string
---@return string
function Grid:tileBytes(chunk, name) return blocks.toBytes(checkLayer(self, checkChunk(self, chunk), name)) end

---@param name any
local function checkSurface(name)
  if not SURFACE_DEFAULTS[name] then
    raise("bad_argument", ("a surface is 'elevation' or 'collision', not '%s'"):format(name))
  end
end

--- Replaces a chunk's elevation or collision with one value, or each cell's; nil removes it.
---@param chunk relics.Entity
---@param name "elevation"|"collision"
---@param values? number|number[]
function Grid:setSurface(chunk, name, values)
  local record = checkChunk(self, chunk)
  checkSurface(name)
  local layers = record.layers
  layers.surfaces[name] = values ~= nil and blocks.claim(blocks.new(false, record.area, values), layers, record.id)
    or nil
  layers.cleanIn = nil
end

--- A copy of a chunk's elevation or collision, row by row, if it has any.
---@param chunk relics.Entity
---@param name "elevation"|"collision"
---@return number[]?
function Grid:surface(chunk, name)
  local block = checkChunk(self, chunk).layers.surfaces[name]
  checkSurface(name)
  return block and blocks.toTable(block)
end

-- Single cells. `z` is nil in two dimensions.

--- The chunk and the cell at a world position.
---@param grid relics.tilegrid.Grid
---@return relics.tilegrid.Record?, integer
local function find(grid, x, y, z)
  local cell, chunkX, chunkY, chunkZ = grid.cells.locator:locate(x, y, z)
  return cell and grid.cells:at(chunkX, chunkY, chunkZ), cell --[[@as integer]]
end

--- As the locator's `locate`, but it raises for a position that no chunk can hold.
---@param grid relics.tilegrid.Grid
---@return integer ...
local function locate(grid, x, y, z)
  local cell, chunkX, chunkY, chunkZ, tileX, tileY, tileZ = grid.cells.locator:locate(x, y, z)
  if not cell then raise("limit", "the position is more than 2^31 chunks from the origin") end
  return cell or 0, chunkX, chunkY, chunkZ, tileX, tileY, tileZ
end

--- Stores one value, and makes the chunk and the layer if need be.
---@param grid relics.tilegrid.Grid
---@param group "tiles"|"surfaces"
---@param name string
---@param value number
local function store(grid, group, name, value, x, y, z)
  local cells, holdsTiles = grid.cells, group == "tiles"
  local cell, chunkX, chunkY, chunkZ = locate(grid, x, y, z)
  local record = cells:at(chunkX, chunkY, chunkZ)
  local layers = record and record.layers or { tiles = {}, styles = {}, surfaces = {} }
  local block = layers[group][name]
  if not block then
    checkName(name, "a layer's name")
    local area = cells.size * cells.size * (z and cells.depth or 1)
    block = blocks.new(holdsTiles, area, holdsTiles and EMPTY_TILE or SURFACE_DEFAULTS[name])
    blocks.set(block, cell, value)
    layers[group][name] = record and blocks.claim(block, layers, record.id) or block
  elseif not blocks.set(block, cell, value) then
    return
  end
  layers.cleanIn = nil
  if not record then spawnChunk(grid, layers, chunkX, chunkY, chunkZ) end
end

---@param grid relics.tilegrid.Grid
---@return integer?
local function readTile(grid, layer, fallback, x, y, z)
  checkName(layer, "a layer's name")
  local record, cell = find(grid, x, y, z)
  if not record or fallback ~= nil and not record.layers.tiles[layer] then return fallback end
  return blocks.get(checkLayer(grid, record, layer), cell) --[[@as integer]]
end

---@param grid relics.tilegrid.Grid
---@return number?
local function readSurface(grid, name, x, y, z)
  local record, cell = find(grid, x, y, z)
  if not record then return nil end
  local block = record.layers.surfaces[name]
  return block and blocks.get(block, cell) or SURFACE_DEFAULTS[name]
end

--- Keeps a missing z from turning a 3D call into a 2D one.
local function checkZ(z)
  if z == nil then raise("bad_argument", "z must be a number, got nil") end
  return z
end

--- The coordinates of the chunk at a world position, and those of the tile within it, from zero.
---@type fun(self: self, x: number, y: number): chunkX: integer, chunkY: integer, tileX: integer, tileY: integer
function Grid:locate(x, y)
  local _, chunkX, chunkY, _, tileX, tileY = locate(self, x, y)
  return chunkX, chunkY, tileX, tileY
end

---@type fun(self: self, x: number, y: number, z: number): integer, integer, integer, integer, integer, integer
function Grid:locate3d(x, y, z)
  local _, chunkX, chunkY, chunkZ, tileX, tileY, tileZ = locate(self, x, y, checkZ(z))
  return chunkX, chunkY, chunkZ, tileX, tileY, tileZ
end

---@type fun(self: self, x: number, y: number): relics.Entity?
function Grid:chunkAt(x, y)
  local record = find(self, x, y)
  return record and record.entity
end

---@type fun(self: self, x: number, y: number, z: number): relics.Entity?
function Grid:chunkAt3d(x, y, z)
  local record = find(self, x, y, checkZ(z))
  return record and record.entity
end

--- The tile at a world position; nil where there is no chunk. A chunk that lacks the layer is an error.
--- With a fallback, both give that instead.
---@type fun(self: self, x: number, y: number, layer: string, fallback?: integer): integer?
function Grid:tileAt(x, y, layer, fallback) return readTile(self, layer, fallback, x, y) end

---@type fun(self: self, x: number, y: number, z: number, layer: string, fallback?: integer): integer?
function Grid:tileAt3d(x, y, z, layer, fallback) return readTile(self, layer, fallback, x, y, checkZ(z)) end

---@type fun(self: self, x: number, y: number, layer: string, tile: integer)
function Grid:setTile(x, y, layer, tile) store(self, "tiles", layer, tile, x, y) end

---@type fun(self: self, x: number, y: number, z: number, layer: string, tile: integer)
function Grid:setTile3d(x, y, z, layer, tile) store(self, "tiles", layer, tile, x, y, checkZ(z)) end

---@type fun(self: self, x: number, y: number): number?
function Grid:elevationAt(x, y) return readSurface(self, "elevation", x, y) end

---@type fun(self: self, x: number, y: number, z: number): number?
function Grid:elevationAt3d(x, y, z) return readSurface(self, "elevation", x, y, checkZ(z)) end

---@type fun(self: self, x: number, y: number, value: number)
function Grid:setElevation(x, y, value) store(self, "surfaces", "elevation", value, x, y) end

---@type fun(self: self, x: number, y: number, z: number, value: number)
function Grid:setElevation3d(x, y, z, value) store(self, "surfaces", "elevation", value, x, y, checkZ(z)) end

--- A factor on speed: 0 is a wall, and 1 is open ground.
---@type fun(self: self, x: number, y: number): number?
function Grid:collisionAt(x, y) return readSurface(self, "collision", x, y) end

---@type fun(self: self, x: number, y: number, z: number): number?
function Grid:collisionAt3d(x, y, z) return readSurface(self, "collision", x, y, checkZ(z)) end

---@type fun(self: self, x: number, y: number, value: number)
function Grid:setCollision(x, y, value) store(self, "surfaces", "collision", value, x, y) end

---@type fun(self: self, x: number, y: number, z: number, value: number)
function Grid:setCollision3d(x, y, z, value) store(self, "surfaces", "collision", value, x, y, checkZ(z)) end

local newGrid = handles.checkedClass("tile grid", Grid)

---@param world relics.World
---@param options? relics.tilegrid.Options
---@return relics.tilegrid.Grid
function tilegrid.new(world, options)
  support.checkOptions(options, "tilegrid.new", "chunkSize", "chunkDepth", "tileSize", "name")
  options = options or {}
  local size, tileSize, name = options.chunkSize or 16, options.tileSize or 1, options.name or "default"
  checkName(name, "a grid's name")
  local cells = Cells.new(world, name, size, options.chunkDepth or size, tileSize)
  cells:all() -- It refuses chunks of another size.

  local grid = newGrid { world = world, cells = cells, tileSize = tileSize }
  grid.chunkSize, grid.tileSize = cells.size, tileSize
  local function quicken(reader, writer, groups, surface)
    for method, axes in pairs { [reader] = 2, [reader .. "3d"] = 3, [writer] = 2, [writer .. "3d"] = 3 } do
      local default, writes = SURFACE_DEFAULTS[surface], method:find(writer, 1, true)
      grid[method] = cells.locator:quicken(grid, grid[method], groups, cells.ids, surface, default, axes, writes)
    end
  end
  quicken("tileAt", "setTile", cells.tiles)
  quicken("elevationAt", "setElevation", cells.surfaces, "elevation")
  quicken("collisionAt", "setCollision", cells.surfaces, "collision")
  return grid
end

return tilegrid
