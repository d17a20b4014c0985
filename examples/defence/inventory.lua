-- The keep's stores. Each stack of items is a named child of the keep.
local relics = require "relics"
local types = require "types"

local inventory = {}

local Stack = relics.component("Stack", { count = relics.field.i32() })

local DROP_CHANCE, BOMB_DAMAGE, MENDED_WALLS = 0.04, 25, 3

---@param world relics.World
---@param name string
local function stackOf(world, name) return world:resources().keep:child(name):get(Stack) end

---@param world relics.World
---@param name string
---@return integer
function inventory.count(world, name) return stackOf(world, name).count end

--- Adds to a stack, or with a negative count takes from it.
---@param world relics.World
---@param name string
---@param count integer
function inventory.give(world, name, count) stackOf(world, name).count = inventory.count(world, name) + count end

---@param world relics.World
---@param name string
---@param count integer
---@return boolean taken False if there are too few.
function inventory.take(world, name, count)
  if inventory.count(world, name) < count then return false end
  inventory.give(world, name, -count)
  return true
end

--- Uses a bomb, which hurts every raider.
---@param world relics.World
function inventory.throwBomb(world)
  if not inventory.take(world, "bomb", 1) then return end
  world:query(types.Health):each(function(_, health) health.points = health.points - BOMB_DAMAGE end)
end

--- Uses some mortar, which mends the walls.
---@param world relics.World
function inventory.mend(world)
  local keep = world:resources().keep:get(types.Keep)
  if keep.walls > 0 and inventory.take(world, "mortar", 1) then keep.walls = keep.walls + MENDED_WALLS end
end

---@param world relics.World
function inventory.install(world)
  local child = relics.child
  world:prefab("stores", child("gold", Stack { count = 90 }), child("bomb", Stack), child("mortar", Stack))
  world:observe(types.Killed, function(kill)
    inventory.give(world, "gold", kill.bounty)
    if world:random() < DROP_CHANCE then inventory.give(world, world:random(2) == 1 and "bomb" or "mortar", 1) end
  end)
end

return inventory
