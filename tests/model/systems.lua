--- The model's systems. They have one phase, and run in the order of their registration.
local store = require "tests.model.store"
local timers = require "tests.model.timers"

local systems = {}

local System = {}
System.__index = System

function System:enable() self.disabled = false end
function System:enabled() return not self.disabled end
function System:stats() return {} end

function System:remove()
  self.world.schedule = store.filter(self.world.schedule, function(system) return system ~= self end)
end

function systems.add(world, name, spec)
  local system = setmetatable(store.copy(spec), System)
  system.world, system.name = world, name
  table.insert(world.schedule, system)
  return system
end

function systems.onError(world, handler) world.errorHandler = handler end

--- A system that fails has not dealt with what its query's last loop left, even by a `break`.
function systems.giveBack(system) system.query.history:keepUnreached() end

local function run(system, dt)
  if not system.when(system.world) then return end
  system.query.history.unreached = {}
  local ok, message = pcall(function()
    if system.each then system.query:each(system.each, dt) end
    system.run(system.world, dt, system.query)
  end)
  if ok then return end
  systems.giveBack(system)
  error(message, 0)
end

function systems.tick(world, dt)
  timers.advance(world, dt)
  for _, system in ipairs(store.filter(world.schedule, System.enabled)) do
    local ok, message = pcall(world.defer, world, function() run(system, dt) end)
    if not ok then
      if not world.errorHandler then error(message, 0) end
      system.disabled = true
      world.errorHandler(message, system.name)
    end
  end
end

return systems
