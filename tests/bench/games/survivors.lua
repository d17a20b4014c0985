-- A horde of 5,000 chases the player. Written the obvious way, with no thought for what compiles: leave it so.
local relics = require "relics"
local spatial = require "relics.addons.spatial"
local lcg = require "lcg"
local field = relics.field
local sqrt, sin, cos, min, max, pi = math.sqrt, math.sin, math.cos, math.min, math.max, math.pi

local HORDE, SPACING, HIT_RADIUS, MAGNET, AURA = 5000, 18, 12, 260, 70

local Position = relics.component("Position", { x = 0, y = 0 }, { args = { "x", "y" } })
local Velocity = relics.component("Velocity", { x = 0, y = 0 }, { args = { "x", "y" } })
local Push = relics.component("Push", { x = 0, y = 0 })
local Health = relics.component("Health", { hp = 10, max = 10 })
local Enemy = relics.component("Enemy", { speed = 40, bite = 1, xp = 1 })
local Sprite = relics.component("Sprite", { sheet = "", frame = 1, clock = 0, flip = false })
local Player = relics.component("Player", { xp = 0, level = 1, might = 1 })
local Weapon = relics.component("Weapon", { kind = "", cooldown = 1, left = 0 })
local Projectile = relics.component("Projectile", { damage = 1, pierce = 1, effect = "", hit = {} })
local Lifetime = relics.component("Lifetime", { left = 1 }, { args = { "left" } })
local Burning = relics.component("Burning", { left = 2, pulse = 0.5 })
local Slowed = relics.component("Slowed", { left = 1.5, factor = 0.4 })
local Flash = relics.component("Flash", { left = 0.1 })
local Gem = relics.component("Gem", { value = 1 })
local Magnetised = relics.component("Magnetised", { speed = 100 })
local Popup = relics.component("Popup", { text = "", alpha = 1 })
local Timer = relics.component("Timer", { left = 1, period = 1, action = "" })

local Damaged = relics.event("Damaged", { victim = field.entity(), amount = 0, x = 0, y = 0 })
local Killed = relics.event("Killed", { xp = 0, x = 0, y = 0 })
local LevelUp = relics.event("LevelUp", { level = 0 })

return function(world)
  local game = world:resources()
  local enemies = world:query(Position, Enemy)
  local horde = spatial.index2d(world, { component = Position, query = enemies })

  world:prefab("enemy", Position, Velocity, Push, Health, Enemy, Sprite)
  world:prefab("bat", "enemy", Health { hp = 20, max = 20 }, Enemy { speed = 70 }, Sprite { sheet = "bat" })
  world:prefab(
    "zombie",
    "enemy",
    Health { hp = 45, max = 45 },
    Enemy { speed = 45, bite = 2, xp = 2 },
    Sprite { sheet = "zombie" }
  )
  world:prefab(
    "brute",
    "enemy",
    Health { hp = 150, max = 150 },
    Enemy { speed = 35, bite = 5, xp = 5 },
    Sprite { sheet = "brute" }
  )

  local function spawnEnemy(cx, cy, near, far)
    local angle, distance, roll = lcg.range(game, 0, 2 * pi), lcg.range(game, near, far), lcg.float(game)
    local kind = roll < 0.5 and "bat" or roll < 0.9 and "zombie" or "brute"
    game.spawned = game.spawned + 1
    return world:spawn(kind, Position(cx + cos(angle) * distance, cy + sin(angle) * distance))
  end

  local function hurt(enemy, amount)
    local health, at = enemy:get(Health), enemy:get(Position)
    health.hp = health.hp - amount
    enemy:set(Flash)
    world:emit(Damaged { victim = enemy, amount = amount, x = at.x, y = at.y })
  end

  local function shoot(x, y, angle, speed, damage, pierce, effect)
    game.shots = game.shots + 1
    world:spawn(
      Position(x, y),
      Velocity(cos(angle) * speed, sin(angle) * speed),
      Lifetime(1.6),
      Projectile { damage = damage, pierce = pierce, effect = effect }
    )
  end

  local WEAPONS = {}
  function WEAPONS.wand(x, y, might)
    for _, enemy in ipairs((horde:nearest(x, y, 4, 500))) do
      local at = enemy:get(Position)
      shoot(x, y, math.atan(at.y - y, at.x - x), 420, 14 * might, 3, "")
    end
  end
  function WEAPONS.knives(x, y, might)
    for i = 1, 24 do
      shoot(x, y, game.time * 3 + i * pi / 12, 380, 8 * might, 6, "")
    end
  end
  function WEAPONS.fire(x, y, might)
    for _ = 1, 12 do
      shoot(x, y, lcg.range(game, 0, 2 * pi), 260, 6 * might, 8, "burn")
    end
  end
  function WEAPONS.frost(x, y, might)
    for i = 1, 16 do
      shoot(x, y, -game.time + i * pi / 8, 300, 3 * might, 10, "slow")
    end
  end
  function WEAPONS.garlic(x, y, might)
    for _, enemy in ipairs(horde:circle(x, y, AURA)) do
      hurt(enemy, 5 * might)
    end
  end

  local ACTIONS = {}
  function ACTIONS.swarm()
    local at = game.player:get(Position)
    for _ = 1, 100 do
      spawnEnemy(at.x, at.y, 450, 500)
    end
  end
  function ACTIONS.vacuum() world:query(Gem):without(Magnetised):set(Magnetised) end

  world:system("pilot", {
    query = world:query(Velocity, Health):with(Player),
    each = function(_, velocity, health, dt)
      game.time = game.time + dt
      velocity.x, velocity.y = cos(game.time * 0.4) * 60, sin(game.time * 0.4) * 60
      health.hp = min(health.max, health.hp + 50 * dt)
    end,
  })

  world:system("timers", {
    query = world:query(Timer),
    each = function(_, timer, dt)
      timer.left = timer.left - dt
      if timer.left <= 0 then
        timer.left = timer.left + timer.period
        ACTIONS[timer.action]()
      end
    end,
  })

  world:system("spawner", {
    run = function()
      local at = game.player:get(Position)
      for _ = 1, min(40, HORDE - enemies:count()) do
        spawnEnemy(at.x, at.y, 700, 900)
      end
    end,
  })

  world:system("separate", {
    run = function()
      horde:pairs(SPACING, function(a, b, distance)
        if distance == 0 then return end
        local pa, pb = a:get(Position), b:get(Position)
        local force = (SPACING - distance) / distance * 12
        local fx, fy = (pa.x - pb.x) * force, (pa.y - pb.y) * force
        local pushA, pushB = a:get(Push), b:get(Push)
        pushA.x, pushA.y = pushA.x + fx, pushA.y + fy
        pushB.x, pushB.y = pushB.x - fx, pushB.y - fy
        game.pairs = game.pairs + 1
      end)
    end,
  })

  world:system("chase", {
    query = world:query(Position, Velocity, Push, Enemy, relics.optional(Slowed)),
    each = function(_, at, velocity, push, enemy, slowed)
      local goal = game.player:get(Position)
      local dx, dy = goal.x - at.x, goal.y - at.y
      local speed = enemy.speed * (slowed and slowed.factor or 1) / max(sqrt(dx * dx + dy * dy), 1)
      velocity.x, velocity.y = dx * speed + push.x, dy * speed + push.y
      push.x, push.y = 0, 0
    end,
  })

  world:system("move", {
    query = world:query(Position, Velocity),
    each = function(_, at, velocity, dt)
      at.x, at.y = at.x + velocity.x * dt, at.y + velocity.y * dt
    end,
  })

  world:system("animate", {
    query = world:query(Sprite, Velocity),
    each = function(_, sprite, velocity, dt)
      sprite.clock = sprite.clock + dt
      sprite.frame = math.floor(sprite.clock * 8) % 4 + 1
      sprite.flip = velocity.x < 0
    end,
  })

  world:system("weapons", {
    query = world:query(Weapon, relics.via(relics.ChildOf, Position), relics.via(relics.ChildOf, Player)),
    each = function(_, weapon, at, owner, dt)
      weapon.left = weapon.left - dt
      if weapon.left <= 0 then
        weapon.left = weapon.left + weapon.cooldown
        WEAPONS[weapon.kind](at.x, at.y, owner.might)
      end
    end,
  })

  world:system("collide", {
    query = world:query(Position, Projectile),
    each = function(shot, at, projectile)
      for _, enemy in ipairs(horde:circle(at.x, at.y, HIT_RADIUS)) do
        if not projectile.hit[enemy] then
          projectile.hit[enemy] = true
          hurt(enemy, projectile.damage)
          if projectile.effect == "burn" then
            enemy:set(Burning)
          elseif projectile.effect == "slow" then
            enemy:set(Slowed)
          end
          projectile.pierce = projectile.pierce - 1
          if projectile.pierce <= 0 then
            shot:despawn()
            break
          end
        end
      end
    end,
  })

  world:system("bite", {
    query = world:query(Position, Enemy),
    each = function(_, at, enemy, dt)
      local goal = game.player:get(Position)
      if spatial.distance2d(at.x, at.y, goal.x, goal.y) < 20 then
        local health = game.player:get(Health)
        health.hp = health.hp - enemy.bite * dt
      end
    end,
  })

  world:system("burn", {
    query = world:query(Burning),
    each = function(enemy, burning, dt)
      burning.left, burning.pulse = burning.left - dt, burning.pulse - dt
      if burning.pulse <= 0 then
        burning.pulse = burning.pulse + 0.5
        hurt(enemy, 3)
      end
      if burning.left <= 0 then enemy:remove(Burning) end
    end,
  })

  for _, Status in ipairs { Slowed, Flash } do
    world:system("expire " .. Status:name(), {
      query = world:query(Status),
      each = function(enemy, status, dt)
        status.left = status.left - dt
        if status.left <= 0 then enemy:remove(Status) end
      end,
    })
  end

  world:system("die", {
    query = world:query(Position, Health, Enemy),
    each = function(entity, at, health, enemy)
      if health.hp <= 0 then
        world:emit(Killed { xp = enemy.xp, x = at.x, y = at.y })
        entity:despawn()
      end
    end,
  })

  world:system("magnet", {
    query = world:query(Position):with(Gem):without(Magnetised),
    each = function(gem, at)
      local goal = game.player:get(Position)
      if spatial.distance2d(at.x, at.y, goal.x, goal.y) < MAGNET then gem:set(Magnetised) end
    end,
  })

  world:system("collect", {
    query = world:query(Position, Gem, Magnetised),
    each = function(entity, at, gem, pull, dt)
      local goal = game.player:get(Position)
      local dx, dy = goal.x - at.x, goal.y - at.y
      local distance = sqrt(dx * dx + dy * dy)
      if distance < 16 then
        local player = game.player:get(Player)
        player.xp, game.gems = player.xp + gem.value, game.gems + 1
        if player.xp >= player.level * 200 then
          player.xp, player.level = 0, player.level + 1
          world:emit(LevelUp { level = player.level })
        end
        entity:despawn()
      else
        pull.speed = min(pull.speed + 300 * dt, 600)
        at.x, at.y = at.x + dx / distance * pull.speed * dt, at.y + dy / distance * pull.speed * dt
      end
    end,
  })

  world:system("fade", {
    query = world:query(Popup, Lifetime),
    each = function(_, popup, life) popup.alpha = life.left / 0.6 end,
  })

  world:system("lifetime", {
    query = world:query(Lifetime),
    each = function(entity, life, dt)
      life.left = life.left - dt
      if life.left <= 0 then entity:despawn() end
    end,
  })

  world:observe(Damaged, function(event)
    game.hits = game.hits + 1
    world:spawn(
      Position(event.x, event.y),
      Velocity(0, -40),
      Lifetime(0.6),
      Popup { text = tostring(math.floor(event.amount)) }
    )
  end)

  world:observe(Killed, function(event)
    game.kills = game.kills + 1
    world:spawn(Position(event.x, event.y), Gem { value = event.xp })
  end)

  world:observe(LevelUp, function(event)
    game.level = event.level
    game.player:get(Player).might = 1 + 0.02 * event.level
  end)

  world:once("start", function()
    game.seed, game.time, game.level = 12345, 0, 1
    game.spawned, game.shots, game.hits, game.kills, game.gems, game.pairs = 0, 0, 0, 0, 0, 0
    game.player = world:spawn(Player, Position, Velocity, Health { hp = 1000, max = 1000 })
    for _, w in ipairs { { "wand", 0.1 }, { "knives", 0.15 }, { "fire", 0.2 }, { "frost", 0.25 }, { "garlic", 0.3 } } do
      world:spawn(relics.ChildOf(game.player), Weapon { kind = w[1], cooldown = w[2] })
    end
    world:spawn(Timer { left = 3, period = 3, action = "swarm" })
    world:spawn(Timer { left = 7, period = 7, action = "vacuum" })
    for _ = 1, HORDE do
      spawnEnemy(0, 0, 200, 900)
    end
  end)

  function TOTALS() -- luacheck: globals TOTALS
    local text = "enemies=%d projectiles=%d popups=%d spawned=%d shots=%d hits=%d kills=%d gems=%d level=%d pairs=%d"
    return text:format(
      enemies:count(),
      world:query(Projectile):count(),
      world:query(Popup):count(),
      game.spawned,
      game.shots,
      game.hits,
      game.kills,
      game.gems,
      game.level,
      game.pairs
    )
  end
end
