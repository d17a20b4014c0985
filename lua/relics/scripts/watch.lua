--- Reloads a world's scripts when their files change, by polling with a debounce. It compares contents, so it misses no
--- edit, however an editor writes the file and whatever the file system's clock says.
local files = require "relics.scripts.files"
local ownership = require "relics.scripts.ownership"
local scripts = require "relics.scripts"

local POLL_INTERVAL = 0.03 -- Seconds between reads of the files.
local DEBOUNCE = 0.08 -- How long they must stay the same, since an editor may write a file in parts.
local EMPTY_DEBOUNCE = 1 -- The wait for a missing or empty file, which many editors leave while they write.

---@param set table<string, any>
---@param except? table<string, any>
---@return string[]
local function sortedKeys(set, except)
  local keys = {}
  for key in pairs(set) do
    if not (except and except[key]) then keys[#keys + 1] = key end
  end
  table.sort(keys)
  return keys
end

---@param versions relics.scripts.Script[]
---@return table<string, true>
local function systemNames(versions)
  local names = {}
  for _, script in ipairs(versions) do
    for name in pairs(script.systems) do
      names[name] = true
    end
  end
  return names
end

--- For example: "reloaded game.lua in 2 ms: 4 systems; added gravity; migrated Position".
---@param transaction relics.scripts.Transaction
---@param paths string[]
---@param seconds number
---@return string
local function describe(transaction, paths, seconds)
  local old, new = systemNames(transaction.oldVersions), systemNames(transaction.loaded)
  local count = #sortedKeys(new)
  local line = "reloaded %s in %.0f ms: %d system%s"
  local parts = { line:format(table.concat(paths, ", "), seconds * 1000, count, count == 1 and "" or "s") }
  local lists = { sortedKeys(new, old), sortedKeys(old, new), transaction.migrated }
  for at, verb in ipairs { "added ", "removed ", "migrated " } do
    if #lists[at] > 0 then parts[#parts + 1] = verb .. table.concat(lists[at], ", ") end
  end
  return table.concat(parts, "; ")
end

--- The state of the watch on one world.
---@class relics.scripts.Watcher
---@field world relics.World The world whose scripts are watched.
---@field now fun(): number A steady clock, in seconds.
---@field say fun(line: string) Reports what was reloaded, or why not.
---@field due number When to read the files next.
---@field last relics.scripts.Sources What the files held at the last poll.
---@field since number When the files last changed.
--- If the last reload failed: the files as it read them, and the scripts that it tried to replace.
---@field failure? { seen: relics.scripts.Sources, scripts: table<relics.scripts.Script, true> }
local Watcher = {}
Watcher.__index = Watcher

--- Returns the scripts to reload, and the files that have changed. After a failed reload there are none until a file
--- changes again. The scripts that failed are then included, even if the change only undid the faulty edit.
---@param seen relics.scripts.Sources
---@return relics.scripts.Script[] stale
---@return table<string, true> paths
function Watcher:find(seen)
  local state, failure, stale, paths = ownership.stateOf(self.world), self.failure, {}, {}
  local retried = failure and files.changed(failure.seen, seen) or {}
  for _, path in ipairs(retried) do
    paths[path] = true
  end
  for _, key in ipairs(state.keys) do
    local script = state.current[key]
    local changed = files.changed(script.sources, seen)
    for _, path in ipairs(changed) do
      paths[path] = not (failure and failure.seen[path] == seen[path]) or nil
    end
    if #changed > 0 or (failure and failure.scripts[script]) then stale[#stale + 1] = script end
  end
  return next(paths) and stale or {}, paths
end

--- Reloads the stale scripts, and reports the result.
---@param stale relics.scripts.Script[]
---@param paths table<string, true>
---@param seen relics.scripts.Sources
function Watcher:reload(stale, paths, seen)
  local start = self.now()
  local transaction, problem = scripts.replace(self.world, stale, seen)
  self.failure = nil
  if #transaction.loaded > 0 then
    self.say(describe(transaction, sortedKeys(paths), self.now() - start))
    transaction.problems[#transaction.problems + 1] = problem
    for _, text in ipairs(transaction.problems) do
      self.say(text)
    end
    return
  end
  self.failure = { seen = seen, scripts = {} }
  for _, script in ipairs(stale) do
    self.failure.scripts[script] = true
  end
  self.say("reload failed, and the old code runs on: " .. problem)
end

--- Reads the files if that is due, and reloads once their changes have stopped for long enough.
function Watcher:poll()
  local time = self.now()
  if time < self.due then return end
  local seen = {}
  local stale, paths = self:find(seen)
  if #files.changed(self.last, seen) > 0 then self.since = time end
  self.last, self.due = seen, self.now() + POLL_INTERVAL
  local wait = DEBOUNCE
  for path in pairs(paths) do
    if (seen[path] or "") == "" then wait = EMPTY_DEBOUNCE end
  end
  if #stale == 0 then
    self.since = time
  elseif time - self.since >= wait then
    self:reload(stale, paths, seen)
  end
end

--- Returns a function that polls the files. Call it between ticks, as often as is convenient.
---@param world relics.World
---@param now fun(): number A steady clock, in seconds.
---@param say fun(line: string) Reports what was reloaded, or why not.
---@return fun()
return function(world, now, say)
  local watcher = setmetatable({ world = world, now = now, say = say, due = 0, last = {}, since = now() }, Watcher)
  return function() watcher:poll() end
end
