--- Systems of combat, behaviour and bookkeeping. stage.lua describes the form.
local cast = require "tests.spec.kernel.gameplay.cast"
local relics = require "relics"

local Position, Velocity, Timer, Health = cast.Position, cast.Velocity, cast.Timer, cast.Health
local Armour, Status, Stunned, Unit, util = cast.Armour, cast.Status, cast.Stunned, cast.Unit, cast.util

local systems = {}

local function armSome(entity, i)
  if i % 3 == 0 then entity:set(Armour { value = i % 9 }) end
  if i % 10 == 0 then entity:set(Stunned) end
end

systems.cooldowns = {
  cast.Abilities,
  each = function(_, abilities, dt)
    for i, left in ipairs(abilities.cooldowns) do
      abilities.cooldowns[i] = math.max(0, left - dt)
    end
    if abilities.cooldowns[abilities.chosen] == 0 then
      abilities.cooldowns[abilities.chosen] = abilities.chosen * 1.5
      abilities.chosen = abilities.chosen % 4 + 1
    end
  end,
}

systems.regeneration = {
  Health,
  each = function(_, health)
    if health.shielded then return end
    health.now = math.min(health.most, health.now + health.regeneration)
    if health.now == health.most then health.now = health.most // 3 end
  end,
}

local BURNING, FROZEN, HASTED = 1 << 0, 1 << 1, 1 << 2
systems.flags = {
  Status,
  Health,
  each = function(_, status, health)
    if status.flags & BURNING ~= 0 and status.flags & FROZEN == 0 then health.now = (health.now + 98) % 100 + 1 end
    status.flags = health.now < 30 and status.flags | HASTED or status.flags & ~HASTED
  end,
}

systems.xorshift = {
  Status,
  each = function(_, status)
    local x = status.seed
    x = x ~ (x << 13) & 0xFFFFFFFF
    x = x ~ x >> 17
    status.seed = (x ~ x << 5) & 0xFFFFFFFF
  end,
}

systems.stacks = {
  Status,
  Armour,
  each = function(_, status, armour)
    local bonus = 1
    for _ = 1, status.stacks do
      bonus = bonus * 1.1
    end
    armour.value = bonus
  end,
}

local STATS = { archer = { speed = 5, gain = 1.5 }, knight = { speed = 3, gain = 1 }, mage = { speed = 4, gain = 2 } }
systems.levelling = {
  Unit,
  each = function(_, unit, dt)
    unit.experience = unit.experience + STATS[unit.kind].gain * dt
    local needed = 10 * unit.level ^ 1.5
    if unit.experience >= needed then
      unit.experience, unit.level = unit.experience - needed, unit.level % 20 + 1
    end
  end,
}

local NEXT, SECONDS = { idle = "walk", walk = "attack", attack = "idle" }, { idle = 2, walk = 3, attack = 0.5 }
systems.transitions = {
  Unit,
  Timer,
  each = function(_, unit, timer, dt)
    timer.left = timer.left - dt
    if timer.left > 0 then return end
    unit.state = NEXT[unit.state]
    timer.left = SECONDS[unit.state]
  end,
}

local behaviours = { idle = {}, walk = {}, attack = {} }
function behaviours.idle.update(unit, timer)
  if timer.left < 4 then unit.state = "walk" end
end

function behaviours.walk.update(unit, timer, dt)
  unit.experience = unit.experience + dt
  if timer.left < 1 then unit.state = "attack" end
end

function behaviours.attack.update(unit, timer)
  if timer.left < 0 then
    unit.state, timer.left = "idle", timer.period
  end
end

systems.dispatching = {
  Unit,
  Timer,
  each = function(_, unit, timer, dt)
    timer.left = timer.left - dt
    local behaviour = behaviours[unit.state]
    if behaviour then behaviour.update(unit, timer, dt) end
  end,
}

systems.choosing = {
  Health,
  Armour,
  each = function(_, health, armour)
    local bound = health.shielded and math.max or math.min
    armour.value = bound(armour.value, health.now / 10)
  end,
}

systems.optional = {
  Health,
  relics.optional(Armour),
  relics.optional(Stunned),
  dress = armSome,
  each = function(_, health, armour, stunned)
    local damage = math.ceil((stunned and 12 or 6) * 10 / (10 + (armour and armour.value or 0)))
    health.now = health.now > damage and health.now - damage or health.most
  end,
}

systems.asking = {
  Position,
  Velocity,
  dress = armSome,
  each = function(entity, p, v, dt)
    if entity:has(Stunned) then return end
    local armour = entity:get(Armour)
    p.x = p.x + v.x * dt / (armour and 1 + armour.value or 1)
  end,
}

systems.filtering = {
  Health,
  Timer,
  refine = function(query)
    return query:where(function(_, health) return health.now < health.most / 2 end)
  end,
  each = function(_, _, timer, dt) timer.left = timer.left + dt end,
}

local function drag(_, v, species, dt)
  v.x = util.clamp(v.x + (9 - v.x * species.drag) * dt, -species.topSpeed, species.topSpeed)
end

systems.shared = { Velocity, cast.Species, each = drag }

function systems.sparse(world)
  local flag = world:spawn()
  return {
    Position,
    Velocity,
    dress = function(entity, i)
      if i % 5 == 0 then entity:set(cast.Carries(flag)) end
    end,
    refine = function(query) return query:without(cast.Carries) end,
    each = function(_, p, v, dt)
      p.x, p.y = p.x + v.x * dt, p.y + v.y * dt
    end,
  }
end

--- Calls `link(entity, leader, i)` for each entity, with a new leader for every `size` of them.
local function inGroups(world, size, link)
  local leader
  return function(entity, i)
    if i % size == 1 then leader = world:spawn(cast.Watched { x = i % 1000, y = i % 700 }) end
    link(entity, leader, i)
  end
end

function systems.attached(world)
  return {
    Position,
    cast.Offset,
    relics.via(relics.ChildOf, cast.Watched),
    dress = inGroups(world, 4, function(entity, leader) entity:set(relics.ChildOf(leader)) end),
    each = function(_, p, offset, parent)
      p.x, p.y = parent.x + offset.x, parent.y + offset.y
    end,
  }
end

function systems.skeletons()
  local last
  return {
    Position,
    cast.Offset,
    relics.via(relics.ChildOf, Position),
    dress = function(entity, i)
      if i % 5 ~= 1 then entity:set(relics.ChildOf(last)) end
      last = i % 5 == 3 and last or entity
    end,
    refine = function(query) return query:parentsFirst(relics.ChildOf) end,
    each = function(_, p, offset, parent)
      p.x, p.y = parent.x + offset.x, parent.y + offset.y
    end,
  }
end

function systems.springs(world)
  return {
    Position,
    Velocity,
    cast.Spring,
    relics.via(cast.Spring, cast.Watched),
    dress = inGroups(world, 2, function(entity, leader, i) entity:set(cast.Spring(leader, { length = i % 40 })) end),
    each = function(_, p, v, spring, anchor, dt)
      local x, y, distance = util.normalise(anchor.x - p.x, anchor.y - p.y)
      local force = spring.k * (distance - spring.length) * dt
      v.x, v.y = v.x + x * force, v.y + y * force
    end,
  }
end

function systems.squads(world)
  return {
    Position,
    cast.InSquad,
    dress = inGroups(world, 12, function(entity, leader, i) entity:set(cast.InSquad(leader, { rank = i % 12 })) end),
    each = function(_, p, squad, dt)
      local leader = squad.target:get(cast.Watched)
      p.x, p.y = util.lerp(p.x, leader.x + squad.rank * 8, dt), util.lerp(p.y, leader.y, dt)
    end,
  }
end

function systems.hunting(world)
  return {
    Position,
    Velocity,
    cast.Hunter,
    dress = inGroups(world, 5, function(entity, leader) entity:write(cast.Hunter, "prey", leader) end),
    each = function(_, p, v, hunter)
      if not hunter.prey then return end
      local prey = hunter.prey:get(cast.Watched)
      local x, y, distance = util.normalise(prey.x - p.x, prey.y - p.y)
      if distance > hunter.range then
        v.x, v.y = x * 50, y * 50
      end
    end,
  }
end

function systems.fleeing(world)
  local player = world:spawn(cast.Watched { x = 400, y = 600 })
  return {
    Position,
    Velocity,
    each = function(_, p, v, dt)
      local danger = player:get(cast.Watched)
      local dx, dy = p.x - danger.x, p.y - danger.y
      if dx * dx + dy * dy < 300 ^ 2 then
        v.x, v.y = v.x + dx * dt, v.y + dy * dt
      end
    end,
  }
end

systems.replacing = {
  Position,
  Velocity,
  each = function(entity, p, v, dt) entity:set(Position { x = p.x + v.x * dt, y = p.y + v.y * dt }) end,
}

systems.marking = {
  Health,
  dress = function(entity, i)
    if i % 7 == 0 then entity:set(Stunned) end
  end,
  each = function(entity, health)
    if health.shielded then
      entity:set(Stunned)
    else
      entity:remove(Stunned)
    end
  end,
}

function systems.sidetable()
  local boosts = setmetatable({}, { __mode = "k" })
  return {
    Position,
    Velocity,
    dress = function(entity, i) boosts[entity] = i % 9 == 0 and 1.5 or nil end,
    each = function(entity, p, v, dt) p.x = p.x + v.x * (boosts[entity] or 1) * dt end,
  }
end

systems.blast = {
  Position,
  Armour,
  extras = { { x = 300, y = 300, radius = 250 }, 40 },
  each = function(_, p, armour, blast, power)
    local distance = math.sqrt((p.x - blast.x) ^ 2 + (p.y - blast.y) ^ 2)
    if distance < blast.radius then armour.value = armour.value - power * (1 - distance / blast.radius) end
  end,
}

function systems.bounds(world)
  local box = world:resources()
  box.left, box.right, box.sum, box.count = math.huge, -math.huge, 0, 0
  return {
    Position,
    each = function(_, p)
      box.left, box.right = math.min(box.left, p.x), math.max(box.right, p.x)
      box.sum, box.count = box.sum + p.y, box.count + 1
    end,
  }
end

function systems.census(world)
  local strength = { 0, 0, 0, 0 }
  world:resources().strength = strength
  return {
    Unit,
    Health,
    each = function(_, unit, health) strength[unit.team] = strength[unit.team] + health.now end,
  }
end

-- In the systems below, a few rows have an effect, and so exit.

function systems.nearest(world)
  local found = world:resources()
  return {
    Position,
    effects = true,
    before = function() found.distance = math.huge end,
    each = function(entity, p)
      local distance = (p.x - 500) ^ 2 + (p.y - 500) ^ 2
      if distance < found.distance then
        found.distance, found.entity = distance, entity
      end
    end,
  }
end

function systems.firing(world)
  return {
    Position,
    Timer,
    effects = true,
    each = function(_, p, timer, dt)
      timer.left = timer.left - dt
      if timer.left <= 0 then
        timer.left = timer.left + timer.period
        world:emit(cast.Fired { x = p.x, y = p.y })
      end
    end,
  }
end

function systems.particles(world)
  return {
    Position,
    Velocity,
    Timer,
    effects = true,
    each = function(entity, p, v, timer, dt)
      p.x, p.y, timer.left = p.x + v.x * dt, p.y + v.y * dt, timer.left - dt
      if timer.left <= 0 then
        entity:despawn()
        world:spawn(Position, Velocity { x = v.y, y = v.x }, Timer { left = timer.left + 5 })
      end
    end,
  }
end

systems.stunning = {
  Timer,
  Unit,
  effects = true,
  each = function(entity, timer, unit, dt)
    timer.left = timer.left - dt * STATS[unit.kind].speed / 4
    if timer.left > 0 then return end
    timer.left = timer.left + timer.period
    if entity:has(Stunned) then
      entity:remove(Stunned)
    else
      entity:set(Stunned)
    end
  end,
}

return systems
