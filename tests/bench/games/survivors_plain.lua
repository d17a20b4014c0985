-- The same game on plain tables with a hand-made spatial hash. Runs on lua5.4 and luajit.
local lcg = require "lcg"
local sqrt, sin, cos, min, max, pi, floor = math.sqrt, math.sin, math.cos, math.min, math.max, math.pi, math.floor
local atan2 = math.atan2 or math.atan -- luacheck: read globals math.atan2
local HORDE, SPACING, HIT_RADIUS, MAGNET, AURA = 5000, 18, 12, 260, 70
local CELL, STRIDE, SLOTS = SPACING, 128, 128 * 128

local game = { seed = 12345, time = 0, level = 1, spawned = 0, shots = 0, hits = 0, kills = 0, gems = 0, pairs = 0 }
local player = { x = 0, y = 0, vx = 0, vy = 0, hp = 1000, max = 1000, xp = 0, level = 1, might = 1 }
local enemies, shots, gems, popups = {}, {}, {}, {}
local KINDS = {
  bat = { hp = 20, speed = 70, bite = 1, xp = 1 },
  zombie = { hp = 45, speed = 45, bite = 2, xp = 2 },
  brute = { hp = 150, speed = 35, bite = 5, xp = 5 },
}

local listeners = {}
local function on(name, fn)
  listeners[name] = listeners[name] or {}
  table.insert(listeners[name], fn)
end
local function emit(name, event)
  for _, fn in ipairs(listeners[name]) do
    fn(event)
  end
end
local function removeAt(list, i)
  local n = #list
  list[i] = list[n]
  list[n] = nil
end

-- Spatial hash: a linked list for each cell, rebuilt once a tick after moving.
local cells, used, nUsed = {}, {}, 0
for i = 1, SLOTS do
  cells[i] = false
end
local function insert(e)
  local key = (floor(e.x / CELL) + floor(e.y / CELL) * STRIDE) % SLOTS + 1
  local head = cells[key]
  if not head then
    nUsed = nUsed + 1
    used[nUsed] = key
  end
  e.next, cells[key] = head or false, e
end
local function rebuild()
  for i = 1, nUsed do
    cells[used[i]] = false
  end
  nUsed = 0
  for i = 1, #enemies do
    insert(enemies[i])
  end
end
local found = {}
local function circle(x, y, r)
  local n = 0
  for cy = floor((y - r) / CELL), floor((y + r) / CELL) do
    for cx = floor((x - r) / CELL), floor((x + r) / CELL) do
      local e = cells[(cx + cy * STRIDE) % SLOTS + 1]
      while e do
        local dx, dy = e.x - x, e.y - y
        if dx * dx + dy * dy <= r * r and not e.dead then
          n = n + 1
          found[n] = e
        end
        e = e.next
      end
    end
  end
  return n
end
local function nearest(x, y, k, limit)
  local r, n = 32, circle(x, y, 32)
  while n < k and r < limit do
    r = min(r * 2, limit)
    n = circle(x, y, r)
  end
  local list = {}
  for i = 1, n do
    local e = found[i]
    list[i] = e
    e.d = (e.x - x) ^ 2 + (e.y - y) ^ 2
  end
  table.sort(list, function(a, b) return a.d < b.d end)
  for i = n, k + 1, -1 do
    list[i] = nil
  end
  return list
end

local function spawnEnemy(cx, cy, near, far)
  local angle, distance, roll = lcg.range(game, 0, 2 * pi), lcg.range(game, near, far), lcg.float(game)
  local name = roll < 0.5 and "bat" or roll < 0.9 and "zombie" or "brute"
  local kind = KINDS[name]
  game.spawned = game.spawned + 1
  local e = {
    x = cx + cos(angle) * distance,
    y = cy + sin(angle) * distance,
    vx = 0,
    vy = 0,
    px = 0,
    py = 0,
    hp = kind.hp,
    kind = kind,
    sheet = name,
    frame = 1,
    clock = 0,
    flip = false,
    next = false,
    dead = false,
    slowed = false,
    burning = false,
    flash = false,
    d = 0,
  }
  enemies[#enemies + 1] = e
  insert(e)
end
local function hurt(e, amount)
  e.hp, e.flash = e.hp - amount, 0.1
  emit("damaged", { victim = e, amount = amount, x = e.x, y = e.y })
end
local function shoot(x, y, angle, speed, damage, pierce, effect)
  game.shots = game.shots + 1
  shots[#shots + 1] = {
    x = x,
    y = y,
    vx = cos(angle) * speed,
    vy = sin(angle) * speed,
    life = 1.6,
    damage = damage,
    pierce = pierce,
    effect = effect,
    hit = {},
  }
end

local WEAPONS = {}
function WEAPONS.wand(x, y, might)
  for _, e in ipairs(nearest(x, y, 4, 500)) do
    shoot(x, y, atan2(e.y - y, e.x - x), 420, 14 * might, 3, "")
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
  for i = 1, circle(x, y, AURA) do
    hurt(found[i], 5 * might)
  end
end
local weapons = {}
for i, w in ipairs { { "wand", 0.1 }, { "knives", 0.15 }, { "fire", 0.2 }, { "frost", 0.25 }, { "garlic", 0.3 } } do
  weapons[i] = { kind = w[1], cooldown = w[2], left = 0 }
end
local timers = {
  {
    left = 3,
    period = 3,
    action = function()
      for _ = 1, 100 do
        spawnEnemy(player.x, player.y, 450, 500)
      end
    end,
  },
  {
    left = 7,
    period = 7,
    action = function()
      for _, g in ipairs(gems) do
        g.speed = g.speed or 100
      end
    end,
  },
}

on("damaged", function(event)
  game.hits = game.hits + 1
  popups[#popups + 1] =
    { x = event.x, y = event.y, vx = 0, vy = -40, life = 0.6, alpha = 1, text = tostring(floor(event.amount)) }
end)
on("killed", function(event)
  game.kills = game.kills + 1
  gems[#gems + 1] = { x = event.x, y = event.y, value = event.xp, speed = false }
end)
on("levelUp", function(event)
  game.level, player.might = event.level, 1 + 0.02 * event.level
end)

local NEIGHBOURS = { 1, STRIDE - 1, STRIDE, STRIDE + 1 }
local function separate()
  local count = 0
  for i = 1, nUsed do
    local key = used[i]
    local a = cells[key]
    while a do
      if not a.dead then
        local ax, ay, px, py = a.x, a.y, 0, 0
        for k = 0, 4 do
          local b
          if k == 0 then
            b = a.next
          else
            b = cells[(key - 1 + NEIGHBOURS[k]) % SLOTS + 1]
          end
          while b do
            local dx, dy = ax - b.x, ay - b.y
            local d2 = dx * dx + dy * dy
            if d2 <= SPACING * SPACING and d2 > 0 and not b.dead then
              local distance = sqrt(d2)
              local force = (SPACING - distance) / distance * 12
              local fx, fy = dx * force, dy * force
              px, py, b.px, b.py = px + fx, py + fy, b.px - fx, b.py - fy
              count = count + 1
            end
            b = b.next
          end
        end
        a.px, a.py = a.px + px, a.py + py
      end
      a = a.next
    end
  end
  game.pairs = game.pairs + count
end

local function moveAll(dt)
  local gx, gy = player.x, player.y
  for i = 1, #enemies do
    local e = enemies[i]
    local dx, dy = gx - e.x, gy - e.y
    local speed = e.kind.speed * (e.slowed and 0.4 or 1) / max(sqrt(dx * dx + dy * dy), 1)
    local vx, vy = dx * speed + e.px, dy * speed + e.py
    e.vx, e.vy, e.px, e.py, e.x, e.y = vx, vy, 0, 0, e.x + vx * dt, e.y + vy * dt
    e.clock = e.clock + dt
    e.frame, e.flip = floor(e.clock * 8) % 4 + 1, vx < 0
  end
  player.x, player.y = gx + player.vx * dt, gy + player.vy * dt
  for i = 1, #shots do
    local s = shots[i]
    s.x, s.y = s.x + s.vx * dt, s.y + s.vy * dt
  end
  for i = 1, #popups do
    local p = popups[i]
    p.x, p.y = p.x + p.vx * dt, p.y + p.vy * dt
  end
end

local function collide()
  for i = #shots, 1, -1 do
    local s = shots[i]
    for k = 1, circle(s.x, s.y, HIT_RADIUS) do
      local e = found[k]
      if not s.hit[e] then
        s.hit[e] = true
        hurt(e, s.damage)
        if s.effect == "burn" then
          e.burning = { left = 2, pulse = 0.5 }
        elseif s.effect == "slow" then
          e.slowed = 1.5
        end
        s.pierce = s.pierce - 1
        if s.pierce <= 0 then
          removeAt(shots, i)
          break
        end
      end
    end
  end
end

local function statuses(dt)
  for k = 1, circle(player.x, player.y, 20) do
    player.hp = player.hp - found[k].kind.bite * dt
  end
  for i = #enemies, 1, -1 do
    local e = enemies[i]
    local burning = e.burning
    if burning then
      burning.left, burning.pulse = burning.left - dt, burning.pulse - dt
      if burning.pulse <= 0 then
        burning.pulse = burning.pulse + 0.5
        hurt(e, 3)
      end
      if burning.left <= 0 then e.burning = false end
    end
    if e.slowed then e.slowed = e.slowed - dt > 0 and e.slowed - dt end
    if e.flash then e.flash = e.flash - dt > 0 and e.flash - dt end
    if e.hp <= 0 then
      emit("killed", { xp = e.kind.xp, x = e.x, y = e.y })
      e.dead = true
      removeAt(enemies, i)
    end
  end
end

local function pickups(dt)
  for i = #gems, 1, -1 do
    local g = gems[i]
    local dx, dy = player.x - g.x, player.y - g.y
    local distance = sqrt(dx * dx + dy * dy)
    if not g.speed and distance < MAGNET then g.speed = 100 end
    if g.speed then
      if distance < 16 then
        player.xp, game.gems = player.xp + g.value, game.gems + 1
        if player.xp >= player.level * 200 then
          player.xp, player.level = 0, player.level + 1
          emit("levelUp", { level = player.level })
        end
        removeAt(gems, i)
      else
        g.speed = min(g.speed + 300 * dt, 600)
        g.x, g.y = g.x + dx / distance * g.speed * dt, g.y + dy / distance * g.speed * dt
      end
    end
  end
end

local function step(dt)
  game.time = game.time + dt
  player.vx, player.vy = cos(game.time * 0.4) * 60, sin(game.time * 0.4) * 60
  player.hp = min(player.max, player.hp + 50 * dt)
  for _, t in ipairs(timers) do
    t.left = t.left - dt
    if t.left <= 0 then
      t.left = t.left + t.period
      t.action()
    end
  end
  for _ = 1, min(40, HORDE - #enemies) do
    spawnEnemy(player.x, player.y, 700, 900)
  end
  separate()
  moveAll(dt)
  rebuild()
  for _, w in ipairs(weapons) do
    w.left = w.left - dt
    if w.left <= 0 then
      w.left = w.left + w.cooldown
      WEAPONS[w.kind](player.x, player.y, player.might)
    end
  end
  collide()
  statuses(dt)
  pickups(dt)
  for i = #popups, 1, -1 do
    local p = popups[i]
    p.alpha, p.life = p.life / 0.6, p.life - dt
    if p.life <= 0 then removeAt(popups, i) end
  end
  for i = #shots, 1, -1 do
    local s = shots[i]
    s.life = s.life - dt
    if s.life <= 0 then removeAt(shots, i) end
  end
end

for _ = 1, HORDE do
  spawnEnemy(0, 0, 200, 900)
end

return {
  step = step,
  totals = function()
    local text = "enemies=%d projectiles=%d popups=%d spawned=%d shots=%d hits=%d kills=%d gems=%d level=%d pairs=%d"
    return text:format(
      #enemies,
      #shots,
      #popups,
      game.spawned,
      game.shots,
      game.hits,
      game.kills,
      game.gems,
      game.level,
      game.pairs
    )
  end,
}
