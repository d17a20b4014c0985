--- Snapshots, rollback and the file formats.
require "tests.support.private"

local crowd = require "tests.bench.crowd"
local measure = require "tests.bench.measure"
local relics = require "relics"
local shell = require "tests.support.shell"

local CALLS = "calls an entity"
local Name = relics.component("Name", { text = "" })
local Bag = relics.component("Bag", { items = { 1, 2, 3 } })
local Level, LEVEL_SIZE = relics.component "Level", 1000

local function rollback(world)
  return measure.calls(crowd.SIZE, function() world:restore(world:snapshot()) end)
end

local function saveAndLoad(ending)
  local world, folder = crowd.world(), shell.folder()
  local cost, note = measure.calls(crowd.SIZE, function()
    world:save(folder .. "/save." .. ending)
    world:load(folder .. "/save." .. ending)
  end)
  shell.remove(folder)
  return cost, note
end

local GROWTH = [[
  local crowd, size, path = require "tests.bench.crowd", tonumber(arg[1]), arg[2]
  local world = require("relics").newWorld()
  world:spawnMany(size, crowd.Position, crowd.Velocity)
  local column = world:query(crowd.Position):column(crowd.Position, "x")
  for i = 1, size do column[i] = crowd.member(i) end
  local start = os.clock()
  world:save(path)
  world:load(path)
  print(os.clock() - start, io.open("/proc/self/status"):read("a"):match "VmHWM:%s*(%d+)")
]]

--- How much more an entity costs among a million than among 100,000: the worse of time and peak memory.
local function growth(ending)
  local folder = shell.folder()
  local script, path = shell.write(folder .. "/growth.lua", GROWTH), folder .. "/save." .. ending
  local fewSeconds, fewPeak = measure.command(shell.interpreter, script, 100000, path)
  local seconds, peak = measure.command(shell.interpreter, script, 1000000, path)
  shell.remove(folder)
  local note = ("%.3f s and %.0f MB, then %.3f s and %.0f MB"):format(fewSeconds, fewPeak / 1024, seconds, peak / 1024)
  return math.max(seconds / fewSeconds, peak / fewPeak) / 10, note
end

--- A level of 1,000 entities in a world with `size` others. Returns functions that save it, and that merge it and
--- despawn the copy.
local function level(size)
  local world = relics.newWorld()
  local hub = world:spawn()
  world:spawnMany(size, crowd.Position, crowd.Velocity, relics.ChildOf(hub))
  local root = world:spawn(Level)
  world:spawnMany(LEVEL_SIZE - 1, crowd.Position, crowd.Velocity, Name { text = "rock" }, relics.ChildOf(root))
  local options = { query = world:query(Level) }
  local bytes = world:snapshot(options)
  return function() world:snapshot(options) end, function()
    world:restore(bytes, { merge = true }).ids[root:id()]:despawn()
  end
end

--- How much longer one of those functions takes beside a million entities than beside 10,000.
local function streaming(which)
  local few, many = measure.seconds((select(which, level(10000))), (select(which, level(1000000))))
  return many / few, measure.each(many, LEVEL_SIZE)
end

local rows = {
  { name = "rollback", unit = CALLS, atMost = 2, run = function() return rollback((crowd.world())) end },
  {
    name = "rollback-ticked",
    unit = CALLS,
    atMost = 2,
    run = function()
      local world = crowd.world()
      world:tick(crowd.DT)
      return rollback(world)
    end,
  },
  {
    name = "rollback-graph",
    unit = CALLS,
    run = function()
      local world, entities = crowd.world()
      for i = 2, #entities do
        entities[i]:set(relics.ChildOf(entities[i // 2]), Name { text = "name " .. i % 100 })
      end
      return rollback(world)
    end,
  },
  {
    name = "rollback-tables",
    unit = CALLS,
    run = function()
      local world = crowd.world()
      world:query(crowd.Position):set(Bag)
      return rollback(world)
    end,
  },
  {
    name = "hash",
    unit = CALLS,
    run = function()
      local world = crowd.world()
      return measure.calls(crowd.SIZE, function() world:hash() end)
    end,
  },
  { name = "part-growth", unit = "times", atMost = 1.5, run = function() return streaming(1) end },
  { name = "merge-growth", unit = "times", atMost = 1.5, run = function() return streaming(2) end },
  { name = "json", unit = CALLS, atMost = 400, run = function() return saveAndLoad "json" end },
  { name = "binary-growth", unit = "times linear", atMost = 1.5, run = function() return growth "bin" end },
  { name = "json-growth", unit = "times linear", atMost = 1.5, run = function() return growth "json" end },
}
if package.preload["relics.saves.sqlite"] then
  rows[#rows + 1] = { name = "sqlite", unit = CALLS, run = function() return saveAndLoad "db" end }
end
return rows
