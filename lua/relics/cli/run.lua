--- `relics-lua --run`: makes a world for a script, and ticks it. A "paced" run keeps to real time. A "counted" run,
--- with --ticks, goes as fast as it can.
local profile = require "relics.cli.profile"
local relics = require "relics"
local scripts = require "relics.scripts"

local DEFAULT_RATE = 60
local MAX_SLEEP = 0.02 -- The longest sleep, in seconds, so that files and sockets are polled even at a slow rate.
local MAX_LAG = 0.25 -- How many seconds a paced game may fall behind before it stops catching up.
local PROGRESS_DELAY, PROGRESS_PERIOD = 1, 0.2
local CLEAR_LINE = "\r\27[K"

--- The state of one run.
---@class relics.cli.Game
---@field host relics.cli.Host The process's services.
---@field given relics.cli.Options The command line's options.
---@field world relics.World The game's world.
---@field dt number The seconds of game time in a tick.
---@field ticks integer How many ticks have run.
---@field tasks fun()[] The functions to call between ticks, and while waiting for one.
---@field servers table[] The open servers. Each polls itself after a tick, so `idle` must poll them while no tick runs.
---@field inspector? table The inspector's server, which can hold ticks back.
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

--- Returns a task that updates a progress line on the terminal, once the run has lasted long enough to need one.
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

--- Whether a signal or `world:quit` has asked for a stop.
---@return boolean
function Game:stopping() return self.host.stopSignal() ~= nil or self.world:quitting() ~= nil end

function Game:runTasks()
  for _, task in ipairs(self.tasks) do
    task()
  end
end

--- Sleeps for at most that long, and then polls the servers and runs the tasks.
---@param seconds number
function Game:idle(seconds)
  self.host.sleep(math.min(seconds, MAX_SLEEP))
  for _, server in ipairs(self.servers) do
    server:poll()
  end
  self:runTasks()
end

--- Runs one tick, unless the inspector is holding the game.
function Game:tick()
  if self.inspector and self.inspector:holding() then return self:idle(self.dt) end
  self.world:tick(self.dt)
  self.ticks = self.ticks + 1
  self:runTasks()
end

--- Runs the ticks that --ticks asks for, without waiting between them.
function Game:runCounted()
  if self.host.isTerminal "stderr" then table.insert(self.tasks, self:progress()) end
  while self.ticks < self.given.ticks and not self:stopping() do
    self:tick()
  end
end

--- Ticks in step with real time, until a stop is asked for.
function Game:runPaced()
  local due = self.host.now()
  while not self:stopping() do
    local wait = due - self.host.now()
    if wait > 0 then
      self:idle(wait)
    else
      due = (wait < -MAX_LAG and due - wait or due) + self.dt
      self:tick()
      io.stdout:flush()
    end
  end
end

--- Loads the script, and then any save, before the script's `once` functions run.
function Game:load()
  local given, world = self.given, self.world
  local function say(message) self:say(message) end
  if given.watch then world:onError(say) end
  scripts.use(world, given.run, given.load and function() world:load(given.load) end)
  if given.watch then table.insert(self.tasks, require "relics.scripts.watch"(world, self.host.now, say)) end
end

--- Starts the servers of --inspect and --metrics.
function Game:serve()
  local function listen(label, server)
    table.insert(self.servers, server)
    self:say(("%s at %s"):format(label, server:url()))
    return server
  end
  local function on(port) return { port = port ~= true and port or nil } end
  if self.given.inspect then
    local options, token = on(self.given.inspect), os.getenv "RELICS_INSPECTOR_TOKEN"
    options.token = token ~= "" and token or nil
    self.inspector = listen("inspector", require("relics.addons.inspector").serve(self.world, options))
  end
  if self.given.metrics then
    listen("metrics", require("relics.addons.prometheus").new(self.world):serve(on(self.given.metrics)))
  end
end

--- Carries out --save and --profile.
function Game:finish()
  self:clearProgress()
  if self.given.save then self.world:save(self.given.save) end
  if self.given.profile then io.stdout:write(profile.report(self.world, self.ticks)) end
end

--- The whole run, from making the world to the exit status.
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

--- Returns the exit status. Ctrl-C is the usual end of a paced run, but for a counted one it is a failure.
---@return integer
function Game:status()
  local code, signal = self.world:quitting(), self.host.stopSignal()
  if code then return code end
  if not (signal and self.given.ticks and self.ticks < self.given.ticks) then return 0 end
  self.host.say(("interrupted after %d of %d ticks"):format(self.ticks, self.given.ticks))
  return 128 + signal
end

--- Closes the servers, and then the world, which the inspector needs to tell its page of a crash.
function Game:close()
  for _, server in ipairs(self.servers) do
    server:close()
  end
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

--- Runs a game, and returns the process's exit status.
---@param host relics.cli.Host
---@param given relics.cli.Options
---@return integer status
return function(host, given)
  local dt = 1 / (given.rate or DEFAULT_RATE)
  local game = setmetatable({ host = host, given = given, dt = dt, ticks = 0, tasks = {}, servers = {} }, Game)
  local _, status = game:attempt(game.play)
  return game:attempt(game.close) and status or 1
end
