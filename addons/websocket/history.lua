--- Remembers which local ids have belonged to copies. A restore can bring back a copy that the server has since
--- removed, and only its id tells it from the client's own entities. Each id takes one bit.
local native = require "relics.addons.websocket.native" --[[@as relics.websocket.Native]]

---@class relics.websocket.History
---@field world relics.World The local world.
---@field words table<integer, integer> The bits. A word has those of 64 generations of one slot.
---@field catalog? relics.websocket.Catalog Tracks spawns, once the world has been restored.
local History = {}
History.__index = History

local SLOT_BITS, GENERATIONS = 32, 63

--- The key in `words` and the bit of an entity's id.
---@param entity relics.Entity
---@return integer, integer
local function locate(entity)
  local id = entity:id()
  return id & ~(GENERATIONS << SLOT_BITS), 1 << (id >> SLOT_BITS & GENERATIONS)
end

--- Makes an empty history.
---@param world relics.World
---@return relics.websocket.History
function History.new(world) return setmetatable({ world = world, words = {} }, History) end

--- Notes that an entity has been a copy.
---@param entity relics.Entity
function History:add(entity)
  local key, bit = locate(entity)
  self.words[key] = (self.words[key] or 0) | bit
end

--- Lists the world's entities whose ids have belonged to copies.
---@return relics.Entity[]
function History:survivors()
  local list = {}
  for _, entity in ipairs(next(self.words) and self.world:query():includeDisabled():entities() or list) do
    local key, bit = locate(entity)
    if (self.words[key] or 0) & bit ~= 0 then list[#list + 1] = entity end
  end
  return list
end

--- Forgets the ids that the client's own entities have taken, since a restored world gives ids out again.
---@param copies table<relics.Entity, any> The copies, as keys.
function History:forgetReused(copies)
  self.catalog = self.catalog or native.catalog(self.world, {})
  for i = 1, select(2, self.catalog:poll()) do
    local entity = self.catalog:changed(i)
    if entity and entity:alive() and not copies[entity] then
      local key, bit = locate(entity)
      self.words[key] = self.words[key] and self.words[key] & ~bit
    end
  end
end

return History
