--- `relics-lua --run`: makes a world for a script and ticks it.
local native = require "relics.native"
local profile = require "relics.cli.profile"
local relics = require "relics"

local DEFAULT_RATE = 60
local NAP = 0.02 -- The longest sleep, in seconds, so that a slow rate still answers files and sockets.
local BACKLOG = 0.25 -- How many seconds a paced game may fall behind before it stops catching up.
local PROGRESS_DELAY, PROGRESS_PERIOD = 1, 0.2
local CLEAR_LINE = "\r\27[K"

---@class relics.cli.Game
---@field host relics.cli.Host
---@field given relics.cli.Options
---@field world relics.World
---@field dt number
---@field ticks integer How many have run.
---@field chores fun()[] What to do between ticks.
---@field showsProgress? boolean The progress line is on the screen.
local Game = {}
Game.__index = Game

function Game:clearProgress()
  if self.showsProgress then io.stderr:write(CLEAR_LINE) end
  self.showsProgress = false
end

--- Returns a chore that keeps a line on the terminal, once the run has lasted long enough to need one.
---@return fun()
function Game:progress()
  local now, total = self.host.now, self.given.ticks
  local start = now()
  local due = start + PROGRESS_DELAY
  return function()
    local time = now()
    if time < due then return end
    due, self.showsProgress = time + PROGRESS_PERIOD, true
    local speed = self.ticks / (time - start)
    local line = "tick %d of %d (%.0f%%), %.0f a second, %.0f s left"
    line = line:format(self.ticks, total, self.ticks / total * 100, speed, (total - self.ticks) / speed)
    -- The cursor goes back to the margin, so that what the game prints starts there.
    io.stderr:write(CLEAR_LINE, line, "\r")
  end
end

---@return boolean
function Game:stopping() return self.host.stopSignal() ~= nil or native.quitCode(self.world) ~= nil end

function Game:doChores()
  for _, chore in ipairs(self.chores) do
    chore()
  end
end

function Game:tick()
  self.world:tick(self.dt)
  self.ticks = self.ticks + 1
  self:doChores()
end

function Game:runCounted()
  if self.host.isTerminal "stderr" then table.insert(self.chores, self:progress()) end
  while self.ticks < self.given.ticks and not self:stopping() do
    self:tick()
  end
end

function Game:runPaced()
  local due = self.host.now()
  while not self:stopping() do
    local wait = due - self.host.now()
    if wait > 0 then
      self.host.sleep(math.min(wait, NAP))
      if wait > NAP then self:doChores() end
    else
      due = (wait < -BACKLOG and due - wait or due) + self.dt
      self:tick()
      io.stdout:flush()
    end
  end
end

function Game:start()
  self.world = relics.newWorld { seed = self.given.seed }
  self.world:use(self.given.run)
end

function Game:play()
  self:start()
  self.host.catchStop()
  if self.given.ticks then
    self:runCounted()
  else
    self:runPaced()
  end
  self:clearProgress()
  if self.given.profile then io.stdout:write(profile.report(self.world, self.ticks)) end
  if self.given.save then self.world:save(self.given.save) end
end

--- Ctrl-C is the usual end of an endless run, but it leaves a counted one unfinished.
---@return integer
function Game:status()
  local code, signal = native.quitCode(self.world), self.host.stopSignal()
  if code then return code end
  if not (signal and self.given.ticks and self.ticks < self.given.ticks) then return 0 end
  self.host.say(("interrupted after %d of %d ticks"):format(self.ticks, self.given.ticks))
  return 128 + signal
end

---@param host relics.cli.Host
---@param given relics.cli.Options
---@return integer status
return function(host, given)
  local game = { host = host, given = given, dt = 1 / (given.rate or DEFAULT_RATE), ticks = 0, chores = {} }
  setmetatable(game, Game)
  local ok, problem = host.call(game.play, game)
  if ok then return game:status() end
  game:clearProgress()
  host.say(problem)
  return 1
end
