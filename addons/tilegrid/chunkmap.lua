---@meta relics.addons.tilegrid.chunkmap
--- The chunk map: finds a grid's chunks by their coordinates. It is a cache of the world, and catches up from the
--- locator's tracker before each look-up, so it sees chunks however they were made, moved, cloned or loaded.
---
--- Direct edits can give several chunks the same coordinates. The living one with the lowest id then *owns* the key,
--- and the others are *shadowed* until it leaves.
local tileBlocks = require "relics.addons.tilegrid.block"
local components = require "relics.addons.tilegrid.components"
local newLocator = require "relics.addons.tilegrid.native" --[[@as fun(...): relics.tilegrid.Locator]]
local support = require "relics.addons.support"

local ChunkLayers, ChunkMetadata = components.ChunkLayers, components.ChunkMetadata

--- What the chunk map knows of one chunk, as of when it was last read.
---@class relics.tilegrid.ChunkInfo
---@field entity relics.Entity The chunk.
---@field id integer The entity's id.
---@field key integer|string Its coordinates, packed by the locator's `key`.
---@field area integer The number of tile cells in each of its layers.
---@field layers relics.tilegrid.Layers The table in its `ChunkLayers` component itself, not a copy.
---@field fault? string Why the chunk is unusable, if it is. Using it raises this as a `conflict`.

--- The chunks of one grid. The fast paths in grid.c read `tiles` and `surfaces` directly, so those tables must never
--- be replaced.
---@class relics.tilegrid.ChunkMap
---@field locator relics.tilegrid.Locator The native half, which has the tracker.
---@field name string The grid's name. Chunks of other grids are ignored.
---@field size integer Tiles along x and y in a chunk.
---@field depth integer Tiles along z in a 3D chunk.
---@field query relics.Query Matches the chunks of every grid. A disabled chunk keeps its place and its tiles.
---@field byKey table<integer|string, relics.tilegrid.ChunkInfo> The owner of each key.
---@field shadowed table<integer|string, table<relics.tilegrid.ChunkInfo, true>> The other chunks at each key.
---@field freedKeys table<integer|string, true> Keys that have lost a chunk, so that a shadowed one may now own them.
---@field bySlot table<integer, relics.tilegrid.ChunkInfo> Every known chunk, by its entity's slot.
---@field tiles table<integer|string, table|false> Each owner's visual layers, or false if it has a fault.
---@field surfaces table<integer|string, table|false> Each owner's surfaces, or false if it has a fault.
local ChunkMap = {}
ChunkMap.__index = ChunkMap

--- Makes an empty chunk map, which its first look-up fills. Raises if a size is out of range.
---@param world relics.World
---@param name string
---@param size integer
---@param depth integer
---@param tileSize number
---@return relics.tilegrid.ChunkMap
function ChunkMap.new(world, name, size, depth, tileSize)
  local self = { name = name, byKey = {}, shadowed = {}, freedKeys = {}, bySlot = {}, tiles = {}, surfaces = {} }
  self.locator = newLocator(world, ChunkMetadata, ChunkLayers, size, depth, tileSize)
  self.size, self.depth = math.tointeger(size), math.tointeger(depth)
  self.query = world:query(ChunkMetadata):includeDisabled()
  return setmetatable(self, ChunkMap)
end

--- Makes a chunk the owner of a key in all the tables that are indexed by key, and in the locator's directory. Nil
--- leaves the key without an owner.
---@param key integer|string
---@param info relics.tilegrid.ChunkInfo?
function ChunkMap:setOwner(key, info)
  local layers = info and not info.fault and info.layers
  local tiles, surfaces = layers and layers.tiles, layers and layers.surfaces
  self.locator:publish(key, info and info.id, tiles, surfaces)
  self.byKey[key], self.tiles[key], self.surfaces[key] = info, tiles, surfaces
end

--- Adds a chunk under its key. If the key already has an owner, whichever of the two loses is shadowed.
---@param info relics.tilegrid.ChunkInfo
function ChunkMap:insert(info)
  local key, owner = info.key, self.byKey[info.key]
  if not owner or info.entity:alive() and (info.id < owner.id or not owner.entity:alive()) then
    self:setOwner(key, info)
    info = owner
  end
  if owner then
    self.shadowed[key] = self.shadowed[key] or {}
    self.shadowed[key][info] = true
  end
end

--- Forgets the chunk in a slot, if there is one. Chunks that it shadowed wait for `promoteShadowed`.
---@param slot integer
function ChunkMap:remove(slot)
  local info = self.bySlot[slot]
  if not info then return end
  local key = info.key
  self.bySlot[slot] = nil
  if self.byKey[key] == info then self:setOwner(key, nil) end
  if self.shadowed[key] then
    self.shadowed[key][info], self.freedKeys[key] = nil, true
  end
end

--- Chooses the owner of each freed key again, with its shadowed chunks as candidates.
function ChunkMap:promoteShadowed()
  for key in pairs(self.freedKeys) do
    local shadowed = self.shadowed[key]
    self.shadowed[key], self.freedKeys[key] = nil, nil
    for info in pairs(shadowed) do
      self:insert(info)
    end
  end
end

--- Makes a chunk the owner of its tile blocks, copying any that it shares with the chunk that it was cloned from.
---@param layers any
---@param area integer
---@param id integer The chunk's id.
---@return boolean valid False if the layers are malformed, or a tile block has the wrong size.
local function claimBlocks(layers, area, id)
  if not components.areLayers(layers) then return false end
  for _, group in ipairs { layers.tiles, layers.surfaces } do
    for name, block in pairs(group) do
      if tileBlocks.count(block) ~= area then return false end
      group[name] = tileBlocks.claim(block, layers, id)
    end
  end
  return true
end

--- Reads an entity into the map, staged changes included. Returns nil unless it is a living chunk of this grid.
---@param entity relics.Entity
---@return relics.tilegrid.ChunkInfo?
function ChunkMap:read(entity)
  if not (entity:alive() and entity:has(ChunkMetadata)) then return nil end
  local name, x, y, z, size, depth = entity:read(ChunkMetadata, "grid", "x", "y", "z", "chunkSize", "chunkDepth")
  if name ~= self.name then return nil end

  local layers, area = entity:has(ChunkLayers) and entity:read(ChunkLayers, "layers"), size * size * math.max(depth, 1)
  local key = self.locator:key(x, y, depth ~= 0 and z or nil)
  local info = { entity = entity, id = entity:id(), key = key, area = area, layers = layers }
  if size ~= self.size then
    info.fault = ("%s has chunkSize %d, but the grid '%s' has %d"):format(entity, size, name, self.size)
  elseif depth ~= 0 and depth ~= self.depth then
    info.fault = ("%s has chunkDepth %d, but the grid '%s' has %d"):format(entity, depth, name, self.depth)
  elseif not claimBlocks(layers, area, info.id) then
    info.fault = ("the layers of %s are missing, or do not fit its size"):format(entity)
  end
  local slot = self.locator:slotOf(entity)
  self:remove(slot)
  self.bySlot[slot] = info
  self:insert(info)
  return info
end

--- Applies one result of the locator's `nextChange`, and then all that remain.
---@param self relics.tilegrid.ChunkMap
---@param slot integer|true?
---@param entity relics.Entity?
local function readChanges(self, slot, entity)
  while slot do
    if slot == true then
      for known in pairs(self.bySlot) do
        self:remove(known)
      end
      for _, chunk in ipairs(self.query:entities()) do
        self:read(chunk)
      end
    else
      local known = self.bySlot[slot]
      self:remove(slot)
      entity = entity or known and known.entity -- A staged chunk is not yet in its slot.
      if entity then self:read(entity) end
    end
    slot, entity = self.locator:nextChange()
  end
  self:promoteShadowed()
end

--- Brings the map up to date with the world. After an error, the next call reads every chunk again.
function ChunkMap:catchUp()
  local slot, entity = self.locator:nextChange()
  if not slot then return end
  local ok, problem = pcall(readChanges, self, slot, entity)
  if not ok then
    self.locator:reset()
    error(problem, 0)
  end
end

--- Returns its argument, but raises if that is a chunk with a fault.
---@param info relics.tilegrid.ChunkInfo?
---@return relics.tilegrid.ChunkInfo?
local function checkUsable(info)
  if info and info.fault then support.raise("conflict", info.fault) end
  return info
end

--- Returns the living chunk with these chunk coordinates, or nil.
---@param x integer
---@param y integer
---@param z integer?
---@return relics.tilegrid.ChunkInfo?
function ChunkMap:at(x, y, z)
  self:catchUp()
  local info = self.byKey[self.locator:key(x, y, z)]
  return info and info.entity:alive() and checkUsable(info) or nil
end

--- Returns what is known of an entity, or nil if it is not a chunk of this grid.
---@param entity relics.Entity
---@return relics.tilegrid.ChunkInfo?
function ChunkMap:of(entity)
  self:catchUp()
  local info = self.bySlot[self.locator:slotOf(entity)]
  return checkUsable(info and info.entity == entity and info or self:read(entity))
end

--- Returns the living owners that pass the optional test, sorted by id. Raises if any owner has a fault.
---@param test? fun(info: relics.tilegrid.ChunkInfo): boolean
---@return relics.tilegrid.ChunkInfo[]
function ChunkMap:all(test)
  self:catchUp()
  local infos = {}
  for _, info in pairs(self.byKey) do
    checkUsable(info)
    if (not test or test(info)) and info.entity:alive() then infos[#infos + 1] = info end
  end
  table.sort(infos, function(a, b) return a.id < b.id end)
  return infos
end

return ChunkMap
