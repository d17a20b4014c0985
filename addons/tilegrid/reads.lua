---@meta relics.addons.tilegrid.reads
--- The fast paths of a grid's look-ups. Each asks a host function from reads.c, and calls the general method if that
--- gives no answer. They are plain Lua with no varargs, so that the kernel compilers can inline them.

--- Puts the fast paths in a grid's handle, where they hide the general methods of its class.
---@param grid table<string, function>
---@param readers table<string, function> The result of the locator's `readers`.
return function(grid, readers)
  local readTile, tileAt, tileAt3d = readers.tile, grid.tileAt, grid.tileAt3d

  function grid.tileAt(self, x, y, layer, fallback)
    if self == grid then
      local tile, inChunk = readTile(x, y, layer)
      if tile then return tile end
      if inChunk == false or inChunk and fallback ~= nil then return fallback end
    end
    return tileAt(self, x, y, layer, fallback)
  end

  function grid.tileAt3d(self, x, y, z, layer, fallback)
    if self == grid and z then
      local tile, inChunk = readTile(x, y, layer, z)
      if tile then return tile end
      if inChunk == false or inChunk and fallback ~= nil then return fallback end
    end
    return tileAt3d(self, x, y, z, layer, fallback)
  end

  for _, name in ipairs { "elevationAt", "collisionAt", "chunkAt" } do
    local read = readers[name]
    local general, general3d = grid[name], grid[name .. "3d"]
    grid[name] = function(self, x, y)
      if self == grid then
        local value, inChunk = read(x, y)
        if value or inChunk == false then return value end
      end
      return general(self, x, y)
    end
    grid[name .. "3d"] = function(self, x, y, z)
      if self == grid and z then
        local value, inChunk = read(x, y, z)
        if value or inChunk == false then return value end
      end
      return general3d(self, x, y, z)
    end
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
