--- Reloading a game of 100 modules beside 100,000 entities.
local measure = require "tests.bench.measure"
local relics = require "relics"
local shell = require "tests.support.shell"

local MODULES, METHODS, ENTITIES = 100, 10, 100000
local Unit = relics.component("Unit", { hp = 0, brain = relics.field.any() })

--- A module with a class, some states and a local function. It requires the one before it.
local function moduleText(name, number, version)
  local lines = {
    number > 1 and ("local before = require '%s%d'"):format(name, number - 1) or "local before = {}",
    "local Brain = {} Brain.__index = Brain",
    ("local M = { Brain = Brain, states = { idle = { speed = %d }, walk = { speed = 2 } } }"):format(version),
    "local function scale(n) return n * M.states.idle.speed, before end",
  }
  for method = 1, METHODS do
    lines[#lines + 1] = ("function Brain:m%d() return scale(self.n + %d) end"):format(method, method)
  end
  return table.concat(lines, "\n") .. "\nreturn M"
end

--- The milliseconds of a reload in which every module has changed. `fill(world, Brain)` prepares the entities.
local function reload(name, fill)
  local folder, version = shell.folder(), 0
  local world <close> = relics.newWorld()
  local function edit()
    version = version + 1
    for number = 1, MODULES do
      shell.write(("%s/%s%d.lua"):format(folder, name, number), moduleText(name, number, version))
    end
    local text = [[for number = 1, %d do require("%s" .. number) end
      return function(world) world:prefab("unit", require("relics").lookup "Unit" { hp = %d }) end]]
    return shell.write(folder .. "/game.lua", text:format(MODULES, name, version))
  end
  world:use(edit())
  world:spawnMany(ENTITIES, "unit")
  local first = package.loaded[name .. 1]
  fill(world, first.Brain)
  local seconds = measure.fresh(function()
    edit()
    return function() assert(world:reload() == 1 and first.states.idle.speed == version) end
  end)
  shell.remove(folder)
  for number = 1, MODULES do
    package.loaded[name .. number] = nil
  end
  return seconds * 1000
end

local function giveBrains(world, Brain)
  for _, unit in world:query(Unit):iter() do
    unit.brain = setmetatable({ n = 1, state = "idle" }, Brain)
  end
end

local function row(name, fill)
  return { name = "reload-" .. name, unit = "ms", atMost = 50, run = function() return reload(name, fill) end }
end

return {
  row("modules", function() end),
  row("instances", giveBrains),
  row("tuned", function(world) world:tune() end),
}
