--- Records what each system cost in the last 120 ticks, and describes the systems for the page.
local json = require "relics.json"
local native = require "relics.native"
local sampler = require "relics.addons.net.sampler" --[[@as relics.net.Sampler]]
local slices = require "relics.addons.net.slices" --[[@as relics.net.Slices]]
local values = require "relics.addons.inspector.values" --[[@as relics.inspector.Values]]

local RECENT_TICKS, MAX_SITES, MAX_FAILURE = 120, 10, 2000

--- One system's recent ticks. Each list is a ring buffer.
---@class relics.inspector.Ring
---@field first integer The first tick that saw this version of the system.
---@field last integer The last tick that did.
---@field seconds table<integer, number> Its time in each tick.
---@field runs table<integer, integer> How often it ran in each tick.

---@class relics.inspector.Systems
---@field world relics.World The world whose systems are recorded.
---@field rings table<string, relics.inspector.Ring> By the system's name.
---@field ticks integer The number of the last tick that was recorded.
---@field totals table<integer, number> A ring buffer of the seconds of whole ticks.
---@field sample fun() Fills in the rings for one tick.
local Systems = {}
Systems.__index = Systems

---@param world relics.World
---@return relics.inspector.Systems
function Systems.new(world)
  local self = setmetatable({ world = world, rings = {}, ticks = 0, totals = {} }, Systems)
  self.sample = sampler.new(world, function(name, _, runs, seconds, isNew)
    local ring, at = not isNew and self.rings[name], self.ticks % RECENT_TICKS
    ring = ring or { first = self.ticks, seconds = {}, runs = {} }
    self.rings[name], ring.last, ring.seconds[at], ring.runs[at] = ring, self.ticks, seconds, runs
    self.totals[at] = self.totals[at] + seconds
  end)
  return self
end

--- Records the tick that has just ended, and forgets the systems that are gone.
function Systems:record()
  local at = (self.ticks + 1) % RECENT_TICKS
  self.totals[at], self.ticks = 0, self.ticks + 1
  self.sample()
  -- A tick also spends time outside its systems. A host that only runs phases has no tick to measure.
  self.totals[at] = math.max(self.totals[at], self.world:stats().tickSeconds)
  for name, ring in pairs(self.rings) do
    if ring.last ~= self.ticks then self.rings[name] = nil end
  end
end

--- Adds a system's recent times to its description: each tick's, in tenths of a microsecond; the mean seconds of
--- each run, so that skipped ticks do not count; and its share of those ticks.
---@param described table
function Systems:addTimes(described)
  local ring, history = self.rings[described.name], json.array {}
  local seconds, runs, total = 0, 0, 0
  for tick = ring and math.max(ring.first, ring.last - RECENT_TICKS + 1) or 1, ring and ring.last or 0 do
    local at = tick % RECENT_TICKS
    local spent = ring.seconds[at] or 0
    seconds, runs, total = seconds + spent, runs + (ring.runs[at] or 0), total + self.totals[at]
    history[#history + 1] = math.floor(spent * 1e7) -- Integers are much faster to encode.
  end
  described.history, described.runs = history, runs
  described.mean = runs > 0 and seconds / runs or nil
  described.share = total > 0 and seconds / total or 0
end

--- The tier of the last run, or of all runs if that had no rows.
---@param stats relics.SystemStats
---@return string?
local function tierOf(stats) return stats.rows > 0 and stats.tier or stats.totalRows > 0 and stats.totalTier or nil end

--- Describes each system, in running order.
---@return table[]
function Systems:describe()
  local list = json.array {}
  for _, system in ipairs(self.world:systems()) do
    slices.pause()
    local phase, group, stats = system:phase(), system:group(), system:stats()
    if phase then
      local failure, file, line = native.describeSystem(system)
      list[#list + 1] = {
        name = system:name(),
        phase = phase,
        enabled = system:enabled(),
        pausedGroup = self.world:paused(group) and group or nil,
        failure = failure and values.cut(failure, MAX_FAILURE),
        file = file,
        line = line,
        tier = tierOf(stats),
        rows = stats.rows,
        exits = stats.totalExits,
        sites = table.move(stats.totalSites, 1, math.min(#stats.totalSites, MAX_SITES), 1, json.array {}),
        siteCount = #stats.totalSites,
      }
      self:addTimes(list[#list])
    end
  end
  return list
end

return Systems
