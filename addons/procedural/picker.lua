---@meta relics.addons.procedural.picker
--- A registry's random picks. The generator's state is kept in a resource, so that it is saved with the world.
local random = require "relics.addons.procedural.random"

--- The name of the resource: a table from each seed, or "world" for none, to a generator state.
local RESOURCE = "relics.procedural"

--- The resource tables that a picker created, as opposed to those that came from a load. They hold no saved state for a
--- picker to adopt.
local createdHere = setmetatable({}, { __mode = "k" })

--- One registry's generator.
---@class relics.procedural.Picker
---@field private world relics.World The world that has the resource.
---@field private seed? integer The seed. If it is nil, one is drawn from the world's generator.
---@field private state? relics.procedural.GeneratorState The generator's state, or nil before the first pick.
---@field private saved any The resource table as last seen. A load replaces it, which is how a load is detected.
local Picker = {}
Picker.__index = Picker

--- Makes a picker that has no seed.
---@param world relics.World
---@return relics.procedural.Picker
function Picker.new(world) return setmetatable({ world = world }, Picker) end

--- Returns the generator's state, first adopting the saved one if the world has been loaded since the last call.
---@private
---@return relics.procedural.GeneratorState?
function Picker:current()
  local saved = self.world:resources()[RESOURCE]
  if saved ~= self.saved then
    local state = type(saved) == "table" and not createdHere[saved] and saved[tostring(self.seed or "world")] or nil
    self.saved, self.state = saved, random.isState(state) and state or nil
  end
  return self.state
end

--- Sets the generator's state, in the picker and in the resource.
---@private
---@param state relics.procedural.GeneratorState?
function Picker:store(state)
  local resources = self.world:resources()
  if state and type(resources[RESOURCE]) ~= "table" then
    resources[RESOURCE] = {}
    createdHere[resources[RESOURCE]] = true
  end
  if type(resources[RESOURCE]) == "table" then resources[RESOURCE][tostring(self.seed or "world")] = state end
  self.saved, self.state = resources[RESOURCE], state
end

--- Sets the seed and discards the state, so that the next pick is the first for that seed.
---@param seed integer
function Picker:restart(seed)
  self.seed = seed
  self:store(nil)
end

--- Starts a series of picks. They advance the stored state only once `keep` is called, so a failed spawn uses none up.
---@return fun(count: integer): integer pick Returns a number from 1 to `count`.
---@return fun() keep
function Picker:begin()
  local before = self:current()
  local state = before
  local function pick(count)
    local picked
    picked, state = random.pick(state or random.seeded(self.seed or math.floor(self.world:random() * 2 ^ 53)), count)
    return picked
  end
  return pick, function()
    if state ~= before then self:store(state) end
  end
end

return Picker
