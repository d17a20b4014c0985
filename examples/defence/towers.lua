-- Towers, what they aim at, and their shots.
local inventory = require "inventory"
local map = require "map"
local relics = require "relics"
local spatial = require "relics.addons.spatial"
local types = require "types"
local Position, Disc, Health, Raider = types.Position, types.Disc, types.Health, types.Raider

local towers = {}

towers.KINDS = { "archer", "brazier", "frost" }

local PRICES = { archer = 30, brazier = 45, frost = 40 }
local EFFECTS = { brazier = types.Burning, frost = types.Chilled }
local SHOT_SPEED = 320

local Weapon = relics.component("Weapon", { range = 90, reload = 0.6, damage = 5 }, { shared = true })
local Loaded = relics.component "Loaded"
local Reloaded = relics.event("Reloaded", { tower = relics.field.entity() })
local Shot = relics.component("Shot", { damage = 0, tower = "" })

local Targets = relics.relationship("Targets", { exclusive = true, sparse = true })
-- A shot vanishes with the raider that it was flying at.
local Chases =
  relics.relationship("Chases", { exclusive = true, reverseIndex = true, cascadeDelete = true, sparse = true })

--- Builds a tower of that kind on the tile under a point, if it is free and there is the gold.
---@param world relics.World
---@param kind string
---@return boolean built
function towers.build(world, grid, kind, x, y)
  local at = inventory.count(world, "gold") >= PRICES[kind] and map.claim(grid, x, y)
  if not at then return false end
  inventory.take(world, "gold", PRICES[kind])
  world:spawn(kind, Position(at))
  return true
end

--- Of some raiders, the one that is nearest to the keep.
local function leader(candidates)
  local best, furthest = nil, -math.huge
  for _, raider in ipairs(candidates) do
    local travelled = raider:read(Raider, "travelled")
    if travelled > furthest then
      best, furthest = raider, travelled
    end
  end
  return best
end

local function fly(entity, position, shot, goal, dt)
  local dx, dy = goal.x - position.x, goal.y - position.y
  local distance, step = math.sqrt(dx * dx + dy * dy), SHOT_SPEED * dt
  if distance > step then
    position.x, position.y = position.x + dx * step / distance, position.y + dy * step / distance
    return
  end
  local raider = entity:target(Chases)
  local health = raider:get(Health)
  health.points = health.points - shot.damage
  if EFFECTS[shot.tower] then raider:set(EFFECTS[shot.tower]) end
  entity:despawn()
end

---@param world relics.World
function towers.install(world)
  local raiders = spatial.index2d(world, { component = Position, query = world:query():with(Raider) })

  world:prefab("archer", Position, Loaded, Weapon, Disc { radius = 10, colour = { 225, 225, 235 } })
  world:prefab("brazier", "archer", Weapon { damage = 2, reload = 1 }, Disc { colour = { 255, 140, 50 } })
  world:prefab("frost", "archer", Weapon { damage = 1, range = 75 }, Disc { colour = { 110, 200, 255 } })

  world:system("aim", {
    group = "play",
    every = 5,
    query = world:query(Position, Weapon),
    each = function(tower, position, weapon)
      local target = leader(raiders:circle(position.x, position.y, weapon.range))
      if target then
        tower:set(Targets(target))
      else
        tower:remove(Targets)
      end
    end,
  })
  world:system("fire", {
    group = "play",
    after = { "aim" },
    query = world:query(Position, Weapon, Targets):with(Loaded),
    each = function(tower, position, weapon, aim)
      local shot = Shot { damage = weapon.damage, tower = tower:prefab() }
      world:spawn(position, shot, Chases(aim.target), Disc { radius = 2.5, colour = tower:get(Disc).colour })
      tower:remove(Loaded)
      world:after(weapon.reload, Reloaded { tower = tower }, tower)
    end,
  })
  world:observe(Reloaded, function(event) event.tower:set(Loaded) end)
  world:system("fly", {
    group = "play",
    after = { "fire", "march" },
    query = world:query(Position, Shot, relics.via(Chases, Position)),
    each = fly,
  })
end

return towers
