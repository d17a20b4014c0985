---@meta relics.addons.tilegrid.reads
--- The fast paths of a grid's look-ups. Each asks a host function from cells.c or reads.c, and calls the general
--- method if that gives no answer. They are plain Lua with no varargs, so that kernels can inline them.

-- What the functions of cells.c give in place of a tile cell, besides NaN for no answer.
local NO_CHUNK <const>, NO_LAYER <const> = math.huge, 2 ^ 40

local MAX_LAYERS <const> = 256 -- A game that asks for ever new names must not fill memory.

--- Puts the fast paths of `tileAt` and `tileAt3d` in a grid's handle.
---@param grid table<string, function>
---@param locator relics.tilegrid.Locator
local function addTileReads(grid, locator)
  local tileAt, tileAt3d = grid.tileAt, grid.tileAt3d
  local flat, solid, count = {}, {}, 0 -- The readers of two and of three axes, by layer.

  --- A closed grid has no readers, and its general methods say so.
  ---@param layer any
  local function addReaders(layer)
    if type(layer) ~= "string" or layer == "" or flat[layer] then return end
    local isOpen, reader = pcall(locator.cellReader, locator, 2, layer)
    if not isOpen then return end
    if count == MAX_LAYERS then
      flat, solid, count = {}, {}, 0
    end
    solid[layer], flat[layer], count = locator:cellReader(3, layer), reader, count + 1
  end

  function grid.tileAt(self, x, y, layer, fallback)
    local read = self == grid and flat[layer]
    if read then
      local tile = read(x, y)
      if tile < NO_LAYER then return tile | 0 end
      if tile == NO_CHUNK or tile == NO_LAYER and fallback ~= nil then return fallback end
    else
      addReaders(layer)
    end
    return tileAt(self, x, y, layer, fallback)
  end

  function grid.tileAt3d(self, x, y, z, layer, fallback)
    local read = self == grid and solid[layer]
    if read then
      local tile = read(x, y, z)
      if tile < NO_LAYER then return tile | 0 end
      if tile == NO_CHUNK or tile == NO_LAYER and fallback ~= nil then return fallback end
    else
      addReaders(layer)
    end
    return tileAt3d(self, x, y, z, layer, fallback)
  end
end

--- Puts the fast paths in a grid's handle, where they hide the general methods of its class.
---@param grid table<string, function>
---@param locator relics.tilegrid.Locator
return function(grid, locator)
  addTileReads(grid, locator)

  for surface, name in ipairs { "elevationAt", "collisionAt" } do
    local read, read3d = locator:cellReader(2, surface - 1), locator:cellReader(3, surface - 1)
    local general, general3d = grid[name], grid[name .. "3d"]
    grid[name] = function(self, x, y)
      if self == grid then
        local value = read(x, y)
        if value < NO_CHUNK then return value end
        if value == NO_CHUNK then return nil end
      end
      return general(self, x, y)
    end
    grid[name .. "3d"] = function(self, x, y, z)
      if self == grid then
        local value = read3d(x, y, z)
        if value < NO_CHUNK then return value end
        if value == NO_CHUNK then return nil end
      end
      return general3d(self, x, y, z)
    end
  end

  local readers = locator:readers()
  local readChunkAt, chunkAt, chunkAt3d = readers.chunkAt, grid.chunkAt, grid.chunkAt3d
  function grid.chunkAt(self, x, y)
    if self == grid then
      local found, exists = readChunkAt(x, y)
      if found or exists == false then return found end
    end
    return chunkAt(self, x, y)
  end

  function grid.chunkAt3d(self, x, y, z)
    if self == grid and z then
      local found, exists = readChunkAt(x, y, z)
      if found or exists == false then return found end
    end
    return chunkAt3d(self, x, y, z)
  end

  local readChunk, chunk = readers.chunk, grid.chunk
  function grid.chunk(self, x, y, z)
    if self == grid then
      local found, exists = readChunk(x, y, z)
      if found or exists == false then return found end
    end
    return chunk(self, x, y, z)
  end

  local readPlace, locate, locate3d = readers.locate, grid.locate, grid.locate3d
  function grid.locate(self, x, y)
    if self == grid then
      local chunkX, chunkY, _, tileX, tileY = readPlace(x, y)
      if chunkX then return chunkX, chunkY, tileX, tileY end
    end
    return locate(self, x, y)
  end

  function grid.locate3d(self, x, y, z)
    if self == grid and z then
      local chunkX, chunkY, chunkZ, tileX, tileY, tileZ = readPlace(x, y, z)
      if chunkX then return chunkX, chunkY, chunkZ, tileX, tileY, tileZ end
    end
    return locate3d(self, x, y, z)
  end

  local readCenter, chunkCenter = readers.center, grid.chunkCenter
  function grid.chunkCenter(self, x, y, z)
    if self == grid then
      local centerX, centerY, centerZ = readCenter(x, y, z)
      if centerX and z then return centerX, centerY, centerZ end
      if centerX then return centerX, centerY end
    end
    return chunkCenter(self, x, y, z)
  end
end
