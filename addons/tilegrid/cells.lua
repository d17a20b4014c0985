---@meta relics.addons.tilegrid.cells
--- Which chunk is where. This follows the world, however its chunks were made, moved, copied or loaded.
local blocks = require "relics.addons.tilegrid.block"
local components = require "relics.addons.tilegrid.components"
local newLocator = require "relics.addons.tilegrid.native" --[[@as fun(...): relics.tilegrid.Locator]]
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

---@class relics.tilegrid.Cells
---@field locator relics.tilegrid.Locator
---@field name string
---@field size integer
---@field depth integer
---@field query relics.Query
---@field byKey table<integer|string, relics.tilegrid.Record>
---@field rivals table<integer|string, table<relics.tilegrid.Record, true>> Others in a place: direct edits make them.
---@field vacated table<integer|string, true> Places that a rival may take.
---@field bySlot table<integer, relics.tilegrid.Record>
---@field tiles table<integer|string, table|false> For the quick methods: a chunk's visual layers, or false for a fault.
---@field surfaces table<integer|string, table|false> The same for its surfaces.
---@field ids table<integer|string, integer> And its id.
local Cells = {}
Cells.__index = Cells

---@param world relics.World
---@param name string
---@param size integer
---@param depth integer
---@param tileSize number
---@return relics.tilegrid.Cells
function Cells.new(world, name, size, depth, tileSize)
  local self = { name = name, byKey = {}, rivals = {}, vacated = {}, bySlot = {}, tiles = {}, surfaces = {}, ids = {} }
  self.locator = newLocator(world, ChunkMetadata, ChunkLayers, size, depth, tileSize, self.bySlot)
  self.size, self.depth = math.tointeger(size), math.tointeger(depth)
  self.query = world:query(ChunkMetadata)
  return setmetatable(self, Cells)
end

---@param key integer|string
---@param record relics.tilegrid.Record?
function Cells:seat(key, record)
  local layers = record and not record.fault and record.layers
  self.byKey[key], self.ids[key] = record, record and record.id
  self.tiles[key], self.surfaces[key] = layers and layers.tiles, layers and layers.surfaces
end

--- Seats a chunk in its place, unless a living one with a lower id is there.
---@param record relics.tilegrid.Record
function Cells:contend(record)
  local key, holder = record.key, self.byKey[record.key]
  if not holder or record.entity:alive() and (record.id < holder.id or not holder.entity:alive()) then
    self:seat(key, record)
    record = holder
  end
  if holder then
    self.rivals[key] = self.rivals[key] or {}
    self.rivals[key][record] = true
  end
end

---@param slot integer
function Cells:unfile(slot)
  local record = self.bySlot[slot]
  if not record then return end
  local key = record.key
  self.bySlot[slot] = nil
  if self.byKey[key] == record then self:seat(key, nil) end
  if self.rivals[key] then
    self.rivals[key][record], self.vacated[key] = nil, true
  end
end

function Cells:fillVacancies()
  for key in pairs(self.vacated) do
    local rivals = self.rivals[key]
    self.rivals[key], self.vacated[key] = nil, nil
    for record in pairs(rivals) do
      self:contend(record)
    end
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
  local key = self.locator:key(x, y, depth ~= 0 and z or nil)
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
  self.bySlot[slot] = record
  self:contend(record)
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
  self:fillVacancies()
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
  local record = self.byKey[self.locator:key(x, y, z)]
  return record and record.entity:alive() and usable(record) or nil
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
