-- 3,000 workers in 40 villages gather, haul, build, eat and sleep. Written the obvious way, with no thought for what
-- compiles: leave it so. Only `dispatch` hands out what is scarce, so the totals do not depend on the order of rows.
local lcg = require "lcg"
local map = require "colony_map"
local relics = require "relics"
local tilegrid = require "relics.addons.tilegrid"
local field, ChildOf = relics.field, relics.ChildOf
local abs, floor, max, min, sqrt = math.abs, math.floor, math.max, math.min, math.sqrt

local VILLAGES, HOUSES, BEDS, SITES = 40, 15, 5, 24
local GOODS = {
  wood = { weight = 2, effort = 0.5, keeps = 60 },
  stone = { weight = 3, effort = 0.7, keeps = 600 },
  berries = { weight = 0.5, effort = 0.3, keeps = 4 },
}
local TRADES = { "wood", "hauler", "berries", "stone", "hauler", "berries", "wood", "hauler", "builder" }
local YIELDS = { "wood", "stone", "berries" }

local Position = relics.component("Position", { x = 0, y = 0 }, { args = { "x", "y" } })
local Worker = relics.component("Worker", { serial = 0, trade = "", speed = 6, seed = 1, village = field.entity() })
local Needs = relics.component("Needs", { hunger = 0, energy = 100, mood = 50 })
local Brain = relics.component("Brain", { state = "idle", timer = 0, batch = 0, target = field.entity() })
local Inventory = relics.component("Inventory", { items = {}, weight = 0 })
local Path = relics.component("Path", { points = field.any(), step = field.i32(1) })
local Idle = relics.component "Idle"
local Tool = relics.component("Tool", { uses = 12, power = 1.5 })
local Village = relics.component("Village", { number = 0, born = 0, seed = 1, piles = {}, project = field.entity() })
local Stockpile = relics.component("Stockpile", { goods = { wood = 30, stone = 20, berries = 0, meals = 40 } })
local Kitchen = relics.component("Kitchen", { left = 0 })
local Site = relics.component("Site", { good = "", amount = 20 })
local Regrowing = relics.component("Regrowing", { left = 3 })
local Pile = relics.component("Pile", { good = "", count = 0, stamp = 0, left = 0, claimed = false })
local House = relics.component("House", { comfort = 0 })
local Blueprint = relics.component("Blueprint", { work = 24 })
local LivesIn = relics.relationship("LivesIn", { exclusive = true, sparse = true })

local Gathered = relics.event("Gathered", { worker = field.entity(), good = "", count = 0 })
local Delivered = relics.event("Delivered", { village = field.entity(), good = "", count = 0 })
local Built = relics.event("Built", { village = field.entity(), x = 0, y = 0 })

return function(world)
  local game = world:resources()
  local grid = tilegrid.new(world, { chunkSize = 32 })
  local route = map.router(function(x, y) return grid:tileAt(x, y, "ground") end)

  world:prefab("worker", Position, Worker, Needs, Brain, Inventory, Idle)

  local function count(name, amount) game.tally[name] = (game.tally[name] or 0) + (amount or 1) end

  local function settle(village, x, y, beds)
    local about = village:get(Village)
    local house = world:spawn(Position(x, y), House { comfort = lcg.int(about, 40, 90) })
    for _ = 1, beds do
      about.born = about.born + 1
      local worker = world:spawn(
        "worker",
        Position(x, y),
        Worker {
          serial = about.number * 1000 + about.born,
          trade = TRADES[about.born % #TRADES + 1],
          speed = lcg.range(about, 6, 9),
          seed = lcg.int(about, 1, 1000000),
          village = village,
        },
        Needs { hunger = lcg.range(about, 0, 70), energy = lcg.range(about, 20, 100) },
        LivesIn(house)
      )
      world:spawn(ChildOf(worker), Tool { uses = lcg.int(about, 1, 12) })
    end
  end

  local function toolOf(entity)
    for _, child in ipairs(entity:children()) do
      if child:has(Tool) then return child end
    end
  end

  local function distance(a, b) return abs(a.x - b.x) + abs(a.y - b.y) end

  local function send(entity, target, state, timer)
    local brain, from, to = entity:get(Brain), entity:get(Position), target:get(Position)
    brain.state, brain.target, brain.timer = state, target, timer
    entity:set(Path { points = route(from.x, from.y, to.x, to.y) })
    count "trips"
  end

  local function finish(entity, brain)
    brain.state, brain.target = "idle", nil
    entity:set(Idle)
  end

  -- Each of these starts a job and returns true, if there is one to start.
  local function gather(entity, worker, at)
    local best, least = nil, math.huge
    for _, child in ipairs(worker.village:children()) do
      local site = child:get(Site)
      if site and site.good == worker.trade and site.amount > 0 then
        local far = distance(at, child:get(Position))
        if far < least then
          best, least = child, far
        end
      end
    end
    if not best then return false end
    local site, brain = best:get(Site), entity:get(Brain)
    brain.batch = min(site.amount, lcg.int(worker, 3, 5))
    site.amount = site.amount - brain.batch
    if site.amount == 0 then best:set(Regrowing) end
    send(entity, best, "gather", brain.batch * GOODS[site.good].effort)
    return true
  end

  local function haul(entity, worker, at)
    local piles = worker.village:get(Village).piles
    local best, least, oldest = nil, math.huge, 0
    for i, candidate in ipairs(piles) do
      local far, stamp = distance(at, candidate:get(Position)), candidate:get(Pile).stamp
      if far < least or far == least and stamp < oldest then
        best, least, oldest = i, far, stamp
      end
    end
    if not best then return false end
    local pile = table.remove(piles, best)
    pile:get(Pile).claimed = true
    send(entity, pile, "load", 0.3)
    return true
  end

  local function build(entity, worker)
    local project = worker.village:get(Village).project
    if not project then return false end
    send(entity, project, "build", 1)
    return true
  end

  local function assign(entity, worker, needs, at)
    local goods = worker.village:get(Stockpile).goods
    if needs.hunger > 70 and goods.meals > 0 then
      goods.meals = goods.meals - 1
      send(entity, worker.village, "eat", 1)
    elseif needs.energy < 25 then
      send(entity, entity:target(LivesIn), "sleep", 0)
    elseif GOODS[worker.trade] and not toolOf(entity) and goods.wood >= 2 and goods.stone >= 1 then
      goods.wood, goods.stone = goods.wood - 2, goods.stone - 1
      send(entity, worker.village, "craft", 0.8)
    elseif
      not (
        GOODS[worker.trade] and gather(entity, worker, at)
        or worker.trade == "builder" and build(entity, worker)
        or haul(entity, worker, at)
      )
    then
      local brain = entity:get(Brain)
      brain.state, brain.timer = "loiter", lcg.range(worker, 0.3, 1.5)
    end
  end

  -- What a worker does on each tick, once it has arrived.
  local STATES = {}

  function STATES.loiter(entity, brain)
    if brain.timer <= 0 then finish(entity, brain) end
  end

  function STATES.gather(entity, brain, _, _, _, dt)
    local tool = toolOf(entity)
    if tool then brain.timer = brain.timer - (tool:get(Tool).power - 1) * dt end
    if brain.timer > 0 then return end
    if tool then
      local wear = tool:get(Tool)
      wear.uses = wear.uses - 1
      if wear.uses <= 0 then tool:despawn() end
    end
    world:emit(Gathered { worker = entity, good = brain.target:get(Site).good, count = brain.batch })
    finish(entity, brain)
  end

  function STATES.load(entity, brain, worker, _, inventory)
    if brain.timer > 0 then return end
    local pile = brain.target:get(Pile)
    inventory.items[pile.good] = (inventory.items[pile.good] or 0) + pile.count
    inventory.weight = inventory.weight + pile.count * GOODS[pile.good].weight
    brain.target:despawn()
    send(entity, worker.village, "unload", 0.3)
  end

  function STATES.unload(entity, brain, worker, _, inventory)
    if brain.timer > 0 then return end
    for good, amount in pairs(inventory.items) do
      world:emit(Delivered { village = worker.village, good = good, count = amount })
      inventory.items[good] = nil
    end
    inventory.weight = 0
    finish(entity, brain)
  end

  function STATES.build(entity, brain)
    if brain.timer > 0 then return end
    local blueprint = brain.target and brain.target:get(Blueprint)
    if blueprint then blueprint.work = blueprint.work - 1 end
    finish(entity, brain)
  end

  function STATES.craft(entity, brain)
    if brain.timer > 0 then return end
    world:spawn(ChildOf(entity), Tool)
    count "crafted"
    finish(entity, brain)
  end

  function STATES.eat(entity, brain, _, needs)
    if brain.timer > 0 then return end
    needs.hunger = 0
    count "eaten"
    finish(entity, brain)
  end

  function STATES.sleep(entity, brain, _, needs, _, dt)
    needs.energy = needs.energy + 40 * dt
    if needs.energy < 100 then return end
    count "slept"
    finish(entity, brain)
  end

  world:system("clock", { run = function() game.tick = game.tick + 1 end })

  world:system("needs", {
    query = world:query(Needs, Inventory, relics.via(LivesIn, House)),
    each = function(_, needs, inventory, house, dt)
      needs.hunger = min(100, needs.hunger + 2 * dt)
      needs.energy = max(0, needs.energy - (1.5 + inventory.weight * 0.1) * dt)
      local content = house.comfort - (needs.hunger > 70 and 30 or 0) - (needs.energy < 25 and 20 or 0)
      needs.mood = needs.mood + (content - needs.mood) * 0.2 * dt
    end,
  })

  local unemployed = world:query(Worker, Needs, Position):with(Idle):sortedBy(Worker, "serial")
  world:system("dispatch", {
    run = function()
      for entity, worker, needs, at in unemployed:iter() do
        assign(entity, worker, needs, at)
        entity:remove(Idle)
      end
    end,
  })

  world:system("walk", {
    query = world:query(Position, Path, Worker, Inventory),
    each = function(entity, at, path, worker, inventory, dt)
      local goal = path.points[path.step]
      local dx, dy = goal.x - at.x, goal.y - at.y
      local gap = sqrt(dx * dx + dy * dy)
      local stride = worker.speed * map.PACE[grid:tileAt(at.x, at.y, "ground")] / (1 + inventory.weight * 0.03) * dt
      if gap > stride then
        at.x, at.y = at.x + dx / gap * stride, at.y + dy / gap * stride
      else
        at.x, at.y, path.step = goal.x, goal.y, path.step + 1
        if path.step > #path.points then entity:remove(Path) end
      end
    end,
  })

  world:system("work", {
    query = world:query(Brain, Worker, Needs, Inventory):without(Path, Idle),
    each = function(entity, brain, worker, needs, inventory, dt)
      brain.timer = brain.timer - (needs.mood < 40 and 0.7 or 1) * dt
      STATES[brain.state](entity, brain, worker, needs, inventory, dt)
    end,
  })

  world:system("regrow", {
    query = world:query(Site, Regrowing),
    each = function(entity, site, regrowing, dt)
      regrowing.left = regrowing.left - dt
      if regrowing.left <= 0 then
        site.amount = 20
        entity:remove(Regrowing)
      end
    end,
  })

  world:system("spoil", {
    query = world:query(Pile),
    each = function(entity, pile, dt)
      pile.left = pile.left - dt
      if pile.left > 0 or pile.claimed then return end
      local piles = entity:parent():get(Village).piles
      for i, other in ipairs(piles) do
        if other == entity then
          table.remove(piles, i)
          break
        end
      end
      count("spoiled", pile.count)
      entity:despawn()
    end,
  })

  world:system("cook", {
    query = world:query(Kitchen, Stockpile),
    each = function(_, kitchen, stockpile, dt)
      local goods = stockpile.goods
      kitchen.left = kitchen.left - dt
      if kitchen.left <= 0 and goods.berries >= 2 then
        goods.berries, goods.meals, kitchen.left = goods.berries - 2, goods.meals + 1, 0.25
      end
    end,
  })

  world:system("construct", {
    query = world:query(Blueprint, Position),
    each = function(entity, blueprint, at)
      if blueprint.work <= 0 then
        world:emit(Built { village = entity:parent(), x = at.x, y = at.y })
        entity:despawn()
      end
    end,
  })

  local villages = world:query(Village, Stockpile, Position)
  world:system("plan", {
    run = function()
      for entity, village, stockpile, at in villages:iter() do
        local goods = stockpile.goods
        if not village.project and goods.wood >= 20 and goods.stone >= 10 then
          goods.wood, goods.stone = goods.wood - 20, goods.stone - 10
          village.project = world:spawn(ChildOf(entity), Position(map.plot(village, at.x, at.y, 8)), Blueprint)
        end
      end
    end,
  })

  local people = world:query(Needs, Brain)
  world:system("census", {
    run = function()
      local states, unhappy = {}, 0
      for _, needs, brain in people:iter() do
        states[brain.state] = (states[brain.state] or 0) + 1
        if needs.mood < 45 then unhappy = unhappy + 1 end
      end
      game.states, game.unhappy = states, unhappy
    end,
  })

  world:observe(Gathered, function(event)
    local worker, at = event.worker:get(Worker), event.worker:get(Position)
    local stamp = game.tick * 100000 + worker.serial
    local pile = world:spawn(
      ChildOf(worker.village),
      Position(at.x, at.y),
      Pile { good = event.good, count = event.count, stamp = stamp, left = GOODS[event.good].keeps }
    )
    table.insert(worker.village:get(Village).piles, pile)
    count("gathered", event.count)
  end)

  world:observe(Delivered, function(event)
    local goods = event.village:get(Stockpile).goods
    goods[event.good] = goods[event.good] + event.count
    count("delivered", event.count)
  end)

  world:observe(Built, function(event)
    settle(event.village, event.x, event.y, 2)
    count "built"
  end)

  world:observe(Tool, { onRemove = function() count "broken" end })

  world:once("start", function()
    game.tick, game.tally = 0, {}
    for y = 0, map.HEIGHT - 1 do
      for x = 0, map.WIDTH - 1 do
        grid:setTile(x, y, "ground", map.terrain(x, y))
      end
    end
    for number = 1, VILLAGES do
      local x, y = map.centre(number)
      local village = world:spawn(Position(x, y), Village { number = number, seed = number * 7919 }, Stockpile, Kitchen)
      local dice = village:get(Village)
      for i = 1, SITES do
        world:spawn(ChildOf(village), Position(map.plot(dice, x, y, 18)), Site { good = YIELDS[i % #YIELDS + 1] })
      end
      for _ = 1, HOUSES do
        local houseX, houseY = map.plot(dice, x, y, 8)
        settle(village, houseX, houseY, BEDS)
      end
    end
  end)

  function TOTALS() -- luacheck: globals TOTALS
    local places = 0
    for _, at in world:query(Position):with(Worker):iter() do
      places = places + floor(at.x * 16) + floor(at.y * 16)
    end
    local text = ("workers=%d piles=%d places=%d unhappy=%d gathering=%d"):format(
      people:count(),
      world:query(Pile):count(),
      places,
      game.unhappy,
      game.states.gather or 0
    )
    for name in ("trips gathered delivered spoiled eaten slept broken crafted built"):gmatch "%a+" do
      text = ("%s %s=%d"):format(text, name, game.tally[name] or 0)
    end
    return text
  end
end
