--- `relics-lua --run`: makes a world for a script and ticks it.
local profile = require "relics.cli.profile"
local relics = require "relics"
local scripts = require "relics.scripts"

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
---@field servers table[] Each polls itself after a tick, and needs polling while there is none.
---@field inspector? table
---@field showsProgress? boolean The progress line is on the screen.
local Game = {}
Game.__index = Game

function Game:clearProgress()
  if self.showsProgress then io.stderr:write(CLEAR_LINE) end
  self.showsProgress = false
end

--- Reports a message, without the command line's own part of any traceback.
---@param message any
function Game:say(message)
  self:clearProgress()
  local text = tostring(message)
  self.host.say(text:match "^(.-)\n\t%[relics%] relics%.cli" or text)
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
function Game:stopping() return self.host.stopSignal() ~= nil or self.world:quitting() ~= nil end

function Game:doChores()
  for _, chore in ipairs(self.chores) do
    chore()
  end
end

--- Lets some time go by without a tick.
---@param seconds number
function Game:idle(seconds)
  self.host.sleep(math.min(seconds, NAP))
  for _, server in ipairs(self.servers) do
    server:poll()
  end
  self:doChores()
end

function Game:tick()
  if self.inspector and self.inspector:holding() then return self:idle(self.dt) end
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
      self:idle(wait)
    else
      due = (wait < -BACKLOG and due - wait or due) + self.dt
      self:tick()
      io.stdout:flush()
    end
  end
end

function Game:load()
  local given, world = self.given, self.world
  local function say(message) self:say(message) end
  if given.watch then world:onError(say) end
  scripts.use(world, given.run, given.load and function() world:load(given.load) end)
  if given.watch then table.insert(self.chores, require "relics.scripts.watch"(world, self.host.now, say)) end
end

function Game:serve()
  local function listen(label, server)
    table.insert(self.servers, server)
    self:say(("%s at %s"):format(label, server:url()))
    return server
  end
  local function on(port) return { port = port ~= true and port or nil } end
  if self.given.inspect then
    self.inspector = listen("inspector", require("relics.addons.inspector").serve(self.world, on(self.given.inspect)))
  end
  if self.given.metrics then
    listen("metrics", require("relics.addons.prometheus").new(self.world):serve(on(self.given.metrics)))
  end
end

function Game:finish()
  self:clearProgress()
  if self.given.save then self.world:save(self.given.save) end
  if self.given.profile then io.stdout:write(profile.report(self.world, self.ticks)) end
  for _, server in ipairs(self.servers) do
    server:close()
  end
end

---@return integer status
function Game:play()
  -- Better to fail now than to lose a whole session later.
  if self.given.save then require("relics.saves.formats").checkWritable(self.given.save) end
  self.world = relics.newWorld { seed = self.given.seed }
  self.host.catchStop()
  self:load()
  self:serve()
  if self.given.ticks then
    self:runCounted()
  else
    self:runPaced()
  end
  self:finish()
  return self:status()
end

--- Ctrl-C is the usual end of an endless run, but it leaves a counted one unfinished.
---@return integer
function Game:status()
  local code, signal = self.world:quitting(), self.host.stopSignal()
  if code then return code end
  if not (signal and self.given.ticks and self.ticks < self.given.ticks) then return 0 end
  self.host.say(("interrupted after %d of %d ticks"):format(self.ticks, self.given.ticks))
  return 128 + signal
end

function Game:close()
  if self.world then self.world:close() end
end

--- Runs a step, and reports its error.
---@param step fun(game: table): any
---@return boolean ok
---@return any result
function Game:attempt(step)
  -- An error from the game has its traceback already, so pcall keeps `call` from adding another.
  local called, ok, result = self.host.call(pcall, step, self)
  if called and ok then return true, result end
  self:say(called and result or ok)
  return false, nil
end

---@param host relics.cli.Host
---@param given relics.cli.Options
---@return integer status
return function(host, given)
  local dt = 1 / (given.rate or DEFAULT_RATE)
  local game = setmetatable({ host = host, given = given, dt = dt, ticks = 0, chores = {}, servers = {} }, Game)
  local _, status = game:attempt(game.play)
  return game:attempt(game.close) and status or 1
end
