--- Runs the files of one transaction so that their code is what a restart would give, and can be taken back.
---
--- Before a load it copies all that the globals, the modules and the classes lead to, and a refusal restores that.
--- Before a file runs again, the functions that it put in others' tables are taken out (`scripts.patches`). After it,
--- its old tables take the new contents (`scripts.merge`). At the end the game's references to old functions are
--- pointed at the new ones. A state's limits do not interrupt this, but scripts pay for what they cause.
local Standing = require "relics.scripts.standing"
local core = require "relics.scripts.core"
local files = require "relics.scripts.files"
local merge = require "relics.scripts.merge"
local native = require "relics.native"
local patches = require "relics.scripts.patches"

local WATCH_DEPTH = 3 -- How many steps below a module or the globals a table is still watched for patches.
local WATCH_SIZE = 1000 -- A table there with more entries is taken for data.
local ENTRIES_PER_INSTRUCTION = 4 -- The charge for comparing.
local NOTHING = {}

--- What a file's last run has left.
---@class relics.scripts.Run
---@field survey? relics.scripts.Survey What it made.
---@field patches relics.scripts.Patch[] What it stored in others' tables.
---@field members relics.scripts.Patch[] The functions in the new tables that it stored there.
---@field text string The file's text.
---@field sources relics.scripts.Sources That, and the texts of the modules that it required.

--- A list of the tables to watch, near the globals, a module or a class.
---@class relics.scripts.Region: table[]
---@field depths table<any, integer> How far from the start each object that was searched is.
---@field bounds table<any, true> The objects that the search does not enter.

---@class relics.scripts.Code
---@field globals table The scripts' globals.
---@field modules table<any, true> The set of the modules' values and the globals.
---@field early table<any, true> The values that modules have given to `require` before they returned.
---@field snapshots relics.scripts.Copies[] One for each attempt in progress, the outermost first.
--- The first snapshot. What the transaction's runs have made joins it as false, and so is not restored.
---@field known relics.scripts.Copies
---@field merged relics.scripts.Copies The tables that runs have made or updated, as each run left them.
---@field watch relics.scripts.Watch The tables in which it looks for patches.
---@field standing relics.scripts.Standing Which patches it leaves in place.
---@field regions table<any, relics.scripts.Region> By where each starts.
---@field frame? relics.scripts.Frame The innermost file that is running.
---@field successors table<any, any> For `core.redirect`.
---@field transaction relics.scripts.Transaction Its transaction.
---@field set fun(object: table, key: any, value: any) Changes a table, so that a refusal takes the change back.
local Code = {}
Code.__index = Code

--- The set of the paths of all files that have run as scripts or modules.
local paths = {}

---@param name any
---@return boolean
local function isLibrary(name) return type(name) == "string" and name:find "^relics%f[.\0]" ~= nil end

--- Returns the copies that a search starts with, and so does not enter: the lists of modules and classes, and the
--- library's modules. A script can patch the public ones, but what is behind them must stay in step with the worlds.
---@return relics.scripts.Copies
local function foreignObjects()
  local loaded = files.environment().loaded
  local objects = { [loaded] = false, [native.classes] = false }
  for name, value in next, loaded do
    if type(value) == "table" and isLibrary(name) then
      objects[value] = (name == "relics" or native.builtins[name]) and core.copy(value) or false
    end
  end
  return objects
end

--- The globals, the modules and the classes.
---@return any[]
local function sharedRoots()
  local package, globals = files.environment()
  local roots = { globals }
  for _, values in ipairs { package.loaded, native.classes } do
    for _, value in next, values do
      roots[#roots + 1] = value
    end
  end
  return roots
end

---@param transaction relics.scripts.Transaction
---@return relics.scripts.Code
function Code.new(transaction)
  local self = { transaction = transaction, snapshots = {}, merged = {}, regions = {}, successors = {} }
  self.globals, self.modules, self.early = select(2, files.environment()), {}, {}
  self.standing = Standing.new(function(path) return paths[path] and files.readOnce(transaction.seen, path) end)
  function self.set(object, key, value)
    if self.snapshots[2] or not self.known[object] then self:remember(object) end
    core.set(object, key, value)
    self.watch:ignore(object, key, value)
  end
  return setmetatable(self, Code)
end

--- Adds a table to the snapshots that lack it, before it changes.
---@param object table
function Code:remember(object)
  for _, snapshot in ipairs(self.snapshots) do
    snapshot[object] = snapshot[object] or core.copy(object)
  end
end

---@param step fun(...): integer, any Returns the work done, and a result.
---@return any
local function charged(step, ...)
  local work, result = core.unlimited(false, step, ...)
  core.charge(work // ENTRIES_PER_INSTRUCTION)
  return result
end

---@return relics.scripts.Copies
---@return integer work
local function copyShared() return core.capture(foreignObjects(), sharedRoots(), paths) end

---@param self relics.scripts.Code
---@return integer work
local function takeSnapshot(self)
  if self.frame then self.watch:flush(self.frame) end
  local snapshot, work = copyShared()
  if not self.known then
    self.modules[self.globals] = true
    for _, value in next, files.environment().loaded do
      if type(value) == "table" then self.modules[value] = true end
    end
    self.watch = patches.watch(snapshot, self.merged)
    self.known = snapshot
  end
  self.snapshots[#self.snapshots + 1] = snapshot
  return work
end

--- Begins an attempt. A script pays for those that it causes, and not for the first of the host's load.
function Code:begin()
  if self.known or self.transaction.late then return charged(takeSnapshot, self) end
  core.unlimited(true, takeSnapshot, self)
end

--- Ends the attempt that is inside `depth` others, and with `failed` restores what it changed.
---@param depth integer
---@param failed boolean
function Code:conclude(depth, failed)
  local snapshot = self.snapshots[depth + 1]
  self.snapshots[depth + 1] = nil
  if not (snapshot and failed) then return end
  core.restoreCopies(snapshot)
  self.watch:reset()
end

--- Adds to a snapshot what has been written since a later one, unless that entry differed between the two.
---@param snapshot relics.scripts.Copies
---@param later table
local function addWrites(snapshot, later)
  for object, copy in next, later do
    local earlier = snapshot[object] --[[@as table]]
    for _, key in ipairs(copy and earlier and core.changes(object, copy) or NOTHING) do
      local hasMoved = math.type(key) == "integer" and #copy ~= #earlier
      if rawequal(copy[key], earlier[key]) and not hasMoved then earlier[key] = core.get(object, key) end
    end
  end
end

--- Restores what the outermost attempt changed. The failed version's clean-ups run first, as they expect to find what
--- it did. What they write stays, where it had changed nothing.
---@param cleanUp? fun()
function Code:refuse(cleanUp)
  local snapshot = self.snapshots[1]
  if cleanUp then
    local copied, failed = pcall(core.unlimited, true, copyShared)
    cleanUp()
    if snapshot and copied then pcall(core.unlimited, false, addWrites, snapshot, failed) end
  end
  if snapshot then core.restoreCopies(snapshot) end
end

--- Adds to a region the tables near `root` that could be patched: those that hold a function, or nothing yet.
---@param self relics.scripts.Code
---@param region relics.scripts.Region
---@param root table|function
---@return integer work
local function extendRegion(self, region, root)
  if region.depths[root] then return 0 end
  local depths, queue, work = region.depths, { root }, 0
  depths[root] = 0
  for _, object in ipairs(queue) do
    local copy, isTable, depth = self.merged[object] or self.known[object], type(object) == "table", depths[object]
    local size, holdsCode, isGlobals = 0, false, rawequal(object, self.globals)
    for key, value in next, copy or NOTHING do
      local kind = type(value)
      size, holdsCode = size + 1, holdsCode or kind == "function" or type(key) == "function"
      if size > WATCH_SIZE and depth > 0 then break end
      if kind == "table" and copy and not isGlobals then self.watch:addHolder(value, object, copy) end
      local isNear = (kind == "table" or kind == "function") and depth < WATCH_DEPTH and not depths[value]
      if isNear and not region.bounds[value] and not (isTable and type(key) == "number") then
        queue[#queue + 1], depths[value] = value, depth + 1
      end
    end
    if copy and isTable and (depth == 0 or size == 0 or holdsCode and size <= WATCH_SIZE) then
      region[#region + 1] = object
    end
    work = work + size
  end
  return work
end

--- Has the running file watch the globals, a module or a class. Returns the work done.
---@param self relics.scripts.Code
---@param root any
---@return integer
local function watchRegion(self, root)
  if not (self.frame and (self.merged[root] or self.known[root])) then return 0 end
  local work = 0
  if not self.regions[root] then
    local region = { depths = {}, bounds = rawequal(root, self.globals) and NOTHING or self.modules }
    work = extendRegion(self, region, root)
    self.regions[root] = region
  end
  return work + self.watch:add(self.frame, self.regions[root])
end

--- Adds to the snapshots a module that one of Lua's searchers has loaded since they were taken.
---@param self relics.scripts.Code
---@param name any
---@param value table
---@return integer work
local function addModule(self, name, value)
  if isLibrary(name) then
    self:remember(value)
    return 0
  end
  local copies, work = core.capture({}, { value }, paths, self.known)
  for _, snapshot in ipairs(self.snapshots) do
    for object, copy in next, copies do
      snapshot[object] = snapshot[object] or copy
    end
  end
  return work
end

--- Notes that the running file has required a module.
---@param name any
---@param value any
---@param isRunning boolean The module has not returned yet.
function Code:required(name, value, isRunning)
  if not self.frame or type(value) ~= "table" and type(value) ~= "function" then return end
  if self.known[value] == nil and isRunning then
    self.known[value], self.early[value] = false, true -- It is not this file's, though it is new.
  elseif self.known[value] == nil and type(value) == "table" then
    charged(addModule, self, name, value)
  end
  charged(watchRegion, self, value)
end

--- Notes that the running file is about to declare a class.
---@param class table
function Code:declaring(class)
  if not self.frame or self.frame.outer[class] ~= nil then return end
  self:remember(class)
  charged(watchRegion, self, class)
end

---@param self relics.scripts.Code
---@param successors table<any, any>
local function addSuccessors(self, successors)
  local all = self.successors
  self.transaction:log {
    undo = function()
      for key in next, successors do
        all[key] = nil
      end
    end,
  }
  for key, value in next, successors do
    if all[key] == nil then all[key] = value end
  end
end

---@param variable table
---@return boolean
local function isClass(variable) return rawget(variable, "__index") ~= nil end

--- Surveys what a file has made, and merges that into what its last run made.
---@param self relics.scripts.Code
---@param frame relics.scripts.Frame
---@param value any What the file returned.
---@param last? relics.scripts.Survey
---@param isScript boolean
---@return integer work
---@return relics.scripts.Survey
local function mergeRun(self, frame, value, last, isScript)
  local work, roots = self.watch:flush(frame), { value }
  if self.early[value] then self.known[value] = nil end
  local made, globals = core.capture({}, roots, paths, self.known), self.globals
  local holdsCode = merge.codeFinder(made)
  for _, patch in ipairs(frame.patches) do
    core.capture(made, { patch.after, patch.key }, paths, self.known)
  end
  for _, place in ipairs(frame.placed) do
    local owner, key, placed = table.unpack(place)
    core.capture(made, { placed }, paths, self.known)
    local class = native.className(owner)
    if made[placed] and (class or rawequal(owner, globals) and holdsCode(placed)) then
      roots[(class or "_G") .. "." .. key] = placed
    end
  end
  local survey = merge.survey(made, frame.path, roots, isScript and isClass or holdsCode)
  local successors = last and merge.apply(last, survey, made, self.set) or {}
  if last then
    local text = self.transaction.seen[frame.path] --[[@as string]]
    local function namesBehind(flag) return self.standing:outline(text).latches[flag] or NOTHING end
    merge.clearFlags(last, survey, made, namesBehind, self.set)
  end
  addSuccessors(self, successors)
  for object, copy in next, made do
    local kept = successors[object]
    self.known[object] = false
    if kept then
      self:remember(kept)
      self.merged[kept] = core.copy(kept)
    elseif copy then
      self.merged[object] = copy
    end
  end
  for _, place in ipairs(frame.placed) do
    local owner, key, placed = table.unpack(place)
    if successors[placed] and rawequal(rawget(owner, key), placed) then self.set(owner, key, successors[placed]) end
    if rawequal(owner, globals) then extendRegion(self, self.regions[globals], successors[placed] or placed) end
  end
  return work + (frame.placed[1] and watchRegion(self, globals) or 0), survey
end

--- Takes out the patches of a file's last run, other than those that stand.
---@param self relics.scripts.Code
---@param last? relics.scripts.Run
---@param text string The text that is to run.
---@return integer work
---@return { going: relics.scripts.Patch[], standing: relics.scripts.Patch[], removed: table }
local function retract(self, last, text)
  local work, going, standing = watchRegion(self, self.globals), NOTHING, NOTHING
  if last then
    going, standing = self.standing:divide(last, text)
  end
  work = work + #going + #standing
  return work, { going = going, standing = standing, removed = patches.retract(going, self.successors, self.set) }
end

--- Runs a script or a module.
---@param path string
---@param last? relics.scripts.Run Its last run.
---@param chunk fun(): any Runs the file, and returns its value.
---@param main? fun(value: any) For a script: calls the function that the file has returned.
---@return relics.scripts.Run run
---@return any value The file's value, or the old table that stands for it.
function Code:run(path, last, chunk, main)
  local globals, outer, text = self.globals, self.frame, self.transaction.seen[path] --[[@as string]]
  local frame = { path = path, outer = {}, patches = {}, placed = {} }
  local _ <close> = setmetatable({}, {
    __close = function()
      self.frame, frame.closed = outer, true
    end,
  })
  paths[path], self.frame = true, frame
  local old = charged(retract, self, last, text)
  local value = chunk()
  local survey = charged(mergeRun, self, frame, value, last and last.survey, main ~= nil)
  if main then main(value) end
  local run =
    { survey = survey, patches = frame.patches, members = NOTHING, text = text, sources = self.transaction.sources }
  charged(function()
    local work = main and self.watch:flush(frame) or 0
    local repeated, standing = self.standing:repeated(old.standing, run)
    addSuccessors(self, patches.supersede(repeated, run.patches, self.set))
    addSuccessors(self, patches.replace(old.going, run.patches, old.removed, self.set))
    run.members = patches.members(frame, WATCH_SIZE)
    run.patches = table.move(run.patches, 1, #run.patches, #standing + 1, standing)
    self.watch:close(frame)
    self.frame = outer
    if type(survey.roots[1]) == "table" then self.modules[survey.roots[1]] = true end
    return work + watchRegion(self, globals)
  end)
  return run, survey.roots[1]
end

--- Returns a run for a module that was loaded before any script required it. What it stored elsewhere is not known.
---@param path string
---@param value any
---@return relics.scripts.Run
function Code.adopt(path, value)
  paths[path] = true
  return core.unlimited(false, function()
    local others = foreignObjects()
    for _, values in ipairs { sharedRoots(), (select(2, files.environment())) } do
      for _, other in next, values do
        if type(other) == "table" or type(other) == "function" then others[other] = false end
      end
    end
    others[value] = nil
    local made = core.capture({}, { value }, paths, others)
    return {
      survey = merge.survey(made, path, { value }, merge.codeFinder(made)),
      patches = {},
      members = {},
      text = "",
      sources = {},
    }
  end)
end

--- Takes back what a file that is not to run again has put in the place of others' functions.
---@param run relics.scripts.Run
function Code:retire(run)
  local going = self.standing:divide(run, run.text)
  addSuccessors(self, patches.retire(going, self.successors))
end

--- Marks in a run's survey the entries that other loads of this transaction have written.
---@param run relics.scripts.Run
function Code:noteWrites(run)
  local survey = run.survey --[[@as relics.scripts.Survey]]
  for object in next, self.known and survey.copies or NOTHING do
    local before = type(object) == "table" and (self.merged[object] or self.known[object])
    for _, key in ipairs(before and core.changes(object, before) or NOTHING) do
      survey.overwritten[object] = survey.overwritten[object] or {}
      survey.overwritten[object][key] = true
    end
  end
end

--- Points the game's references at the new code, once the transaction has worked.
---@param worlds table<any, relics.World>
function Code:redirect(worlds)
  patches.settle(self.successors)
  if not next(self.successors) then return end
  local roots, visited = sharedRoots(), foreignObjects()
  for _, world in next, worlds do
    roots[#roots + 1] = world
  end
  core.redirect(self.successors, visited, roots)
end

return Code
