---@meta relics.addons.tilegrid.cells
--- Which chunk is where. This follows the world, however its chunks were made, moved, copied or loaded.
local blocks = require "relics.addons.tilegrid.block"
local components = require "relics.addons.tilegrid.components"
local native = require "relics.addons.tilegrid.native" --[[@as relics.tilegrid.Native]]
local support = require "relics.addons.support"

local ChunkLayers, ChunkMetadata = components.ChunkLayers, components.ChunkMetadata

--- A chunk, as it was last read.
---@class relics.tilegrid.Record
---@field entity relics.Entity
---@field id integer
---@field key integer|string
---@field area integer Its cells.
---@field layers relics.tilegrid.Layers
---@field fault? string Why it cannot be used.
---@field rival? relics.tilegrid.Record Another in the same place, with a higher id: only direct edits make one.

---@class relics.tilegrid.Cells
---@field locator relics.tilegrid.Locator
---@field name string
---@field size integer
---@field depth integer
---@field query relics.Query
---@field byKey table<integer|string, relics.tilegrid.Record>
---@field bySlot table<integer, relics.tilegrid.Record>
---@field tiles table<integer|string, table|false> Each chunk's visual layers, or false for a fault, for the C side.
local Cells = {}
Cells.__index = Cells

---@param world relics.World
---@param name string
---@param size integer
---@param depth integer
---@param tileSize number
---@return relics.tilegrid.Cells
function Cells.new(world, name, size, depth, tileSize)
  local self = { name = name, size = size, depth = depth, byKey = {}, bySlot = {}, tiles = {} }
  self.locator = native.new(world, ChunkMetadata, ChunkLayers, size, depth, tileSize, self.bySlot, self.tiles)
  self.query = world:query(ChunkMetadata)
  return setmetatable(self, Cells)
end

---@param x integer
---@param y integer
---@param z integer?
---@return integer|string
function Cells:keyOf(x, y, z) return z and string.pack("i4i4i4", x, y, z) or self.locator:key(x, y) end

---@param key integer|string
---@param record relics.tilegrid.Record?
function Cells:seat(key, record)
  self.byKey[key], self.tiles[key] = record, record and not record.fault and record.layers.tiles
end

---@param slot integer
function Cells:unfile(slot)
  local record = self.bySlot[slot]
  if not record then return end
  self.bySlot[slot] = nil
  local before = self.byKey[record.key] --[[@as any]]
  if before == record then return self:seat(record.key, record.rival) end
  while before.rival ~= record do
    before = before.rival
  end
  before.rival = record.rival
end

---@param slot integer
---@param record relics.tilegrid.Record
function Cells:file(slot, record)
  self.bySlot[slot] = record
  local before, after = nil, self.byKey[record.key]
  while after and after.id < record.id do
    before, after = after, after.rival
  end
  record.rival = after
  if before then
    before.rival = record
  else
    self:seat(record.key, record)
  end
end

--- Gives a chunk blocks of its own, which a clone lacks.
---@param layers any
---@param area integer
---@param id integer The chunk's.
---@return boolean sound
local function claimBlocks(layers, area, id)
  if not components.areLayers(layers) then return false end
  for _, group in ipairs { layers.tiles, layers.surfaces } do
    for name, block in pairs(group) do
      if blocks.count(block) ~= area then return false end
      group[name] = blocks.claim(block, layers, id)
    end
  end
  return true
end

--- Files an entity afresh, if it is a chunk of this grid, even while its changes are staged.
---@param entity relics.Entity
---@return relics.tilegrid.Record?
function Cells:read(entity)
  if not (entity:alive() and entity:has(ChunkMetadata)) then return nil end
  local name, x, y, z, size, depth = entity:read(ChunkMetadata, "grid", "x", "y", "z", "chunkSize", "chunkDepth")
  if name ~= self.name then return nil end

  local layers, area = entity:has(ChunkLayers) and entity:read(ChunkLayers, "layers"), size * size * math.max(depth, 1)
  local key = self:keyOf(x, y, depth ~= 0 and z or nil)
  local record = { entity = entity, id = entity:id(), key = key, area = area, layers = layers }
  if size ~= self.size then
    record.fault = ("%s has chunkSize %d, but the grid '%s' has %d"):format(entity, size, name, self.size)
  elseif depth ~= 0 and depth ~= self.depth then
    record.fault = ("%s has chunkDepth %d, but the grid '%s' has %d"):format(entity, depth, name, self.depth)
  elseif not claimBlocks(layers, area, record.id) then
    record.fault = ("the layers of %s are missing, or do not fit its size"):format(entity)
  end
  local slot = self.locator:slotOf(entity)
  self:unfile(slot)
  self:file(slot, record)
  return record
end

---@param self relics.tilegrid.Cells
---@param slot integer|true?
---@param entity relics.Entity?
local function readChanges(self, slot, entity)
  while slot do
    if slot == true then
      for known in pairs(self.bySlot) do
        self:unfile(known)
      end
      for _, chunk in ipairs(self.query:entities()) do
        self:read(chunk)
      end
    else
      local known = self.bySlot[slot]
      self:unfile(slot)
      entity = entity or known and known.entity -- A staged chunk is not yet in its slot.
      if entity then self:read(entity) end
    end
    slot, entity = self.locator:nextChange()
  end
end

function Cells:catchUp()
  local slot, entity = self.locator:nextChange()
  if not slot then return end
  local ok, problem = pcall(readChanges, self, slot, entity)
  if not ok then
    self.locator:reset()
    error(problem, 0)
  end
end

---@param record relics.tilegrid.Record?
---@return relics.tilegrid.Record?
local function usable(record)
  if record and record.fault then support.raise("conflict", record.fault) end
  return record
end

--- The living chunk in a place.
---@param x integer
---@param y integer
---@param z integer?
---@return relics.tilegrid.Record?
function Cells:at(x, y, z)
  self:catchUp()
  local record = self.byKey[self:keyOf(x, y, z)] ---@type relics.tilegrid.Record?
  while record and not record.entity:alive() do
    record = record.rival
  end
  return usable(record)
end

--- The record of an entity, if it is a chunk of this grid.
---@param entity relics.Entity
---@return relics.tilegrid.Record?
function Cells:of(entity)
  self:catchUp()
  local record = self.bySlot[self.locator:slotOf(entity)]
  return usable(record and record.entity == entity and record or self:read(entity))
end

--- The chunks that hold a place, by id.
---@param test? fun(record: relics.tilegrid.Record): boolean
---@return relics.tilegrid.Record[]
function Cells:all(test)
  self:catchUp()
  local records = {}
  for _, record in pairs(self.byKey) do
    usable(record)
    if (not test or test(record)) and record.entity:alive() then records[#records + 1] = record end
  end
  table.sort(records, function(a, b) return a.id < b.id end)
  return records
end

return Cells
