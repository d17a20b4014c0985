---@meta relics.addons.procedural.picker
--- A registry's random picks. The generator's state is kept in a resource, so that it is saved with the world.
local random = require "relics.addons.procedural.random"

--- The resource holds a state for each seed.
local RESOURCE = "relics.procedural"

--- The values of that resource that no load has brought, and that so hold nothing for a picker to take up.
local unloaded = setmetatable({}, { __mode = "k" })

---@class relics.procedural.Picker
---@field private world relics.World
---@field private seed? integer Without one, it comes from the world's generator.
---@field private dice? relics.procedural.Dice Nil before the first pick.
---@field private saved any The resource as last seen. It is another table after a load.
local Picker = {}
Picker.__index = Picker

---@param world relics.World
---@return relics.procedural.Picker
function Picker.new(world) return setmetatable({ world = world }, Picker) end

---@private
---@return relics.procedural.Dice?
function Picker:current()
  local saved = self.world:resources()[RESOURCE]
  if saved ~= self.saved then
    local dice = type(saved) == "table" and not unloaded[saved] and saved[tostring(self.seed or "world")] or nil
    self.saved, self.dice = saved, random.isDice(dice) and dice or nil
  end
  return self.dice
end

---@private
---@param dice relics.procedural.Dice?
function Picker:keep(dice)
  local resources = self.world:resources()
  if dice and type(resources[RESOURCE]) ~= "table" then
    resources[RESOURCE] = {}
    unloaded[resources[RESOURCE]] = true
  end
  if type(resources[RESOURCE]) == "table" then resources[RESOURCE][tostring(self.seed or "world")] = dice end
  self.saved, self.dice = resources[RESOURCE], dice
end

---@param seed integer
function Picker:restart(seed)
  self.seed = seed
  self:keep(nil)
end

--- Starts a series of picks, which are as if never made unless they are kept.
---@return fun(count: integer): integer pick Gives a number from 1 to `count`.
---@return fun() keep
function Picker:begin()
  local before = self:current()
  local dice = before
  local function pick(count)
    local picked
    picked, dice = random.pick(dice or random.seeded(self.seed or math.floor(self.world:random() * 2 ^ 53)), count)
    return picked
  end
  return pick, function()
    if dice ~= before then self:keep(dice) end
  end
end

return Picker
