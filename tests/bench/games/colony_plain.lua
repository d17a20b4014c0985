-- The same colony on plain tables. Runs on Lua 5.4 and LuaJIT.
local lcg = require "lcg"
local map = require "colony_map"
local abs, floor, max, min, sqrt = math.abs, math.floor, math.max, math.min, math.sqrt

local VILLAGES, HOUSES, BEDS, SITES, WIDTH, PACE = 40, 15, 5, 24, map.WIDTH, map.PACE
local GOODS = {
  wood = { weight = 2, effort = 0.5, keeps = 60 },
  stone = { weight = 3, effort = 0.7, keeps = 600 },
  berries = { weight = 0.5, effort = 0.3, keeps = 4 },
}
local TRADES = { "wood", "hauler", "berries", "stone", "hauler", "berries", "wood", "hauler", "builder" }
local YIELDS = { "wood", "stone", "berries" }

local game, tally = { tick = 0, claimed = 0 }, {}
local tiles, villages, workers, regrowing = {}, {}, {}, {}
local route = map.router(function(x, y) return tiles[y * WIDTH + x + 1] end)

local function count(name, amount) tally[name] = (tally[name] or 0) + (amount or 1) end

local function removeAt(list, i)
  local n = #list
  list[i] = list[n]
  list[n] = nil
end

local function settle(village, x, y, beds)
  local house = { x = x, y = y, comfort = lcg.int(village, 40, 90) }
  for _ = 1, beds do
    village.born = village.born + 1
    workers[#workers + 1] = {
      x = x,
      y = y,
      serial = village.number * 1000 + village.born,
      trade = TRADES[village.born % #TRADES + 1],
      speed = lcg.range(village, 6, 9),
      seed = lcg.int(village, 1, 1000000),
      hunger = lcg.range(village, 0, 70),
      energy = lcg.range(village, 20, 100),
      tool = { uses = lcg.int(village, 1, 12), power = 1.5 },
      village = village,
      house = house,
      mood = 50,
      state = "idle",
      timer = 0,
      batch = 0,
      target = false,
      items = {},
      weight = 0,
      points = false,
      step = 1,
    }
  end
end

local function send(w, target, state, timer)
  w.state, w.target, w.timer = state, target, timer
  w.points, w.step = route(w.x, w.y, target.x, target.y), 1
  count "trips"
end

local function finish(w)
  w.state, w.target = "idle", false
end

local function gather(w)
  local sites, best, least = w.village.sites[w.trade], nil, math.huge
  for i = 1, #sites do
    local site = sites[i]
    if site.amount > 0 then
      local far = abs(w.x - site.x) + abs(w.y - site.y)
      if far < least then
        best, least = site, far
      end
    end
  end
  if not best then return false end
  w.batch = min(best.amount, lcg.int(w, 3, 5))
  best.amount = best.amount - w.batch
  if best.amount == 0 then
    best.left, regrowing[#regrowing + 1] = 3, best
  end
  send(w, best, "gather", w.batch * GOODS[best.good].effort)
  return true
end

local function haul(w)
  local piles, best, least, oldest = w.village.piles, nil, math.huge, 0
  for i = 1, #piles do
    local pile = piles[i]
    local far = abs(w.x - pile.x) + abs(w.y - pile.y)
    if far < least or far == least and pile.stamp < oldest then
      best, least, oldest = i, far, pile.stamp
    end
  end
  if not best then return false end
  send(w, piles[best], "load", 0.3)
  removeAt(piles, best)
  game.claimed = game.claimed + 1
  return true
end

local function assign(w)
  local village = w.village
  local goods, gathers = village.goods, GOODS[w.trade]
  if w.hunger > 70 and goods.meals > 0 then
    goods.meals = goods.meals - 1
    send(w, village, "eat", 1)
  elseif w.energy < 25 then
    send(w, w.house, "sleep", 0)
  elseif gathers and not w.tool and goods.wood >= 2 and goods.stone >= 1 then
    goods.wood, goods.stone = goods.wood - 2, goods.stone - 1
    send(w, village, "craft", 0.8)
  elseif w.trade == "builder" and village.project then
    send(w, village.project, "build", 1)
  elseif not (gathers and gather(w) or haul(w)) then
    w.state, w.timer = "loiter", lcg.range(w, 0.3, 1.5)
  end
end

local STATES = {}

function STATES.loiter(w)
  if w.timer <= 0 then finish(w) end
end

function STATES.gather(w, dt)
  local tool = w.tool
  if tool then w.timer = w.timer - (tool.power - 1) * dt end
  if w.timer > 0 then return end
  if tool then
    tool.uses = tool.uses - 1
    if tool.uses <= 0 then
      w.tool = false
      count "broken"
    end
  end
  local piles, good, stamp = w.village.piles, w.target.good, game.tick * 100000 + w.serial
  piles[#piles + 1] = { x = w.x, y = w.y, good = good, count = w.batch, stamp = stamp, left = GOODS[good].keeps }
  count("gathered", w.batch)
  finish(w)
end

function STATES.load(w)
  if w.timer > 0 then return end
  local pile = w.target
  w.items[pile.good] = (w.items[pile.good] or 0) + pile.count
  w.weight, game.claimed = w.weight + pile.count * GOODS[pile.good].weight, game.claimed - 1
  send(w, w.village, "unload", 0.3)
end

function STATES.unload(w)
  if w.timer > 0 then return end
  local goods = w.village.goods
  for good, amount in pairs(w.items) do
    goods[good], w.items[good] = goods[good] + amount, nil
    count("delivered", amount)
  end
  w.weight = 0
  finish(w)
end

function STATES.build(w)
  if w.timer > 0 then return end
  w.target.work = w.target.work - 1
  finish(w)
end

function STATES.craft(w)
  if w.timer > 0 then return end
  w.tool = { uses = 12, power = 1.5 }
  count "crafted"
  finish(w)
end

function STATES.eat(w)
  if w.timer > 0 then return end
  w.hunger = 0
  count "eaten"
  finish(w)
end

function STATES.sleep(w, dt)
  w.energy = w.energy + 40 * dt
  if w.energy < 100 then return end
  count "slept"
  finish(w)
end

local function walk(w, dt)
  local points, x, y = w.points, w.x, w.y
  local goal = points[w.step]
  local dx, dy = goal.x - x, goal.y - y
  local gap = sqrt(dx * dx + dy * dy)
  local stride = w.speed * PACE[tiles[floor(y) * WIDTH + floor(x) + 1]] / (1 + w.weight * 0.03) * dt
  if gap > stride then
    w.x, w.y = x + dx / gap * stride, y + dy / gap * stride
  else
    w.x, w.y, w.step = goal.x, goal.y, w.step + 1
    if w.step > #points then w.points = false end
  end
end

local function runVillage(village, dt)
  local goods, piles, project = village.goods, village.piles, village.project
  for i = #piles, 1, -1 do
    local pile = piles[i]
    pile.left = pile.left - dt
    if pile.left <= 0 then
      count("spoiled", pile.count)
      removeAt(piles, i)
    end
  end
  village.cooking = village.cooking - dt
  if village.cooking <= 0 and goods.berries >= 2 then
    goods.berries, goods.meals, village.cooking = goods.berries - 2, goods.meals + 1, 0.25
  end
  if project and project.work <= 0 then
    village.project = false
    settle(village, project.x, project.y, 2)
    count "built"
  end
  if not village.project and goods.wood >= 20 and goods.stone >= 10 then
    goods.wood, goods.stone = goods.wood - 20, goods.stone - 10
    local x, y = map.plot(village, village.x, village.y, 8)
    village.project = { x = x, y = y, work = 24 }
  end
end

local function step(dt)
  game.tick = game.tick + 1
  for i = 1, #workers do
    local w = workers[i]
    local hunger, energy = min(100, w.hunger + 2 * dt), max(0, w.energy - (1.5 + w.weight * 0.1) * dt)
    local content = w.house.comfort - (hunger > 70 and 30 or 0) - (energy < 25 and 20 or 0)
    w.hunger, w.energy, w.mood = hunger, energy, w.mood + (content - w.mood) * 0.2 * dt
    if w.state == "idle" then assign(w) end
  end
  for i = 1, #workers do
    local w = workers[i]
    if w.points then walk(w, dt) end
    if not w.points then
      w.timer = w.timer - (w.mood < 40 and 0.7 or 1) * dt
      STATES[w.state](w, dt)
    end
  end
  for i = #regrowing, 1, -1 do
    local site = regrowing[i]
    site.left = site.left - dt
    if site.left <= 0 then
      site.amount = 20
      removeAt(regrowing, i)
    end
  end
  for i = 1, #villages do
    runVillage(villages[i], dt)
  end
  local states, unhappy = {}, 0
  for i = 1, #workers do
    local w = workers[i]
    states[w.state] = (states[w.state] or 0) + 1
    if w.mood < 45 then unhappy = unhappy + 1 end
  end
  game.states, game.unhappy = states, unhappy
end

for y = 0, map.HEIGHT - 1 do
  for x = 0, WIDTH - 1 do
    tiles[y * WIDTH + x + 1] = map.terrain(x, y)
  end
end
for number = 1, VILLAGES do
  local x, y = map.centre(number)
  local village = {
    x = x,
    y = y,
    number = number,
    born = 0,
    seed = number * 7919,
    goods = { wood = 30, stone = 20, berries = 0, meals = 40 },
    sites = { wood = {}, stone = {}, berries = {} },
    piles = {},
    project = false,
    cooking = 0,
  }
  villages[number] = village
  for i = 1, SITES do
    local good, siteX, siteY = YIELDS[i % #YIELDS + 1], map.plot(village, x, y, 18)
    table.insert(village.sites[good], { x = siteX, y = siteY, good = good, amount = 20, left = 0 })
  end
  for _ = 1, HOUSES do
    local houseX, houseY = map.plot(village, x, y, 8)
    settle(village, houseX, houseY, BEDS)
  end
end

local function totals()
  local places, piles = 0, game.claimed
  for _, w in ipairs(workers) do
    places = places + floor(w.x * 16) + floor(w.y * 16)
  end
  for _, village in ipairs(villages) do
    piles = piles + #village.piles
  end
  local text = ("workers=%d piles=%d places=%d unhappy=%d gathering=%d"):format(
    #workers,
    piles,
    places,
    game.unhappy,
    game.states.gather or 0
  )
  for name in ("trips gathered delivered spoiled eaten slept broken crafted built"):gmatch "%a+" do
    text = ("%s %s=%d"):format(text, name, tally[name] or 0)
  end
  return text
end

return { step = step, totals = totals }
