--- Records the functions that a file stores in tables that are not its own, and takes them out before it runs again.
--- Those tables are the globals, the modules that it requires and the classes that it declares. Each is compared with a
--- copy whenever another file takes over, so every change is put down to the file that was running.
local core = require "relics.scripts.core"
local native = require "relics.native"

local METATABLE = core.metatableKey()
local ELEMENT = {} -- The key of a patch that adds to a list, where it can move.
local CHANGE_WORK = 8 -- How much more work a table is if it has changed.

--- One store into another's table.
---@class relics.scripts.Patch
---@field table table The table.
---@field key any The key, or ELEMENT.
---@field before any What it replaced.
---@field after any What was stored.
---@field path string The file that stored it.
---@field order integer A patch covers those of the same place that have a lower number.
---@field isOwn boolean `after` is a function that the run made.
---@field owner? string For a function in a table that the run made, the key under which it stored that table.
---@field definition? relics.scripts.Definition|false Where its function is defined, once that has been looked up.

--- A file that is running.
---@class relics.scripts.Frame
---@field path string Its path.
---@field outer table<table, relics.scripts.Frame|false> The tables that it watches, and who watched each before.
---@field patches relics.scripts.Patch[] What it has stored so far.
---@field placed [table, any, table][] The table, key and value of each new table that it has stored.
---@field closed? boolean It has ended or failed.

--- The tables that one transaction watches.
---@class relics.scripts.Watch
---@field known relics.scripts.Copies The objects that are older than the runs in progress.
---@field merged relics.scripts.Copies The tables that runs have made or updated, as each run left them.
---@field entries table<table, { copy: table, frame: relics.scripts.Frame|false, time: integer }> By table.
---@field holders table<table, table<table|function, table>> By table, the objects that hold it, and their copies.
---@field ended table<string, integer> When each file that has run ended, by path.
---@field time integer How many have ended.
local Watch = {}
Watch.__index = Watch

local patches = {}

--- The patch that last stored each function.
---@type table<function, relics.scripts.Patch>
local stored = setmetatable({}, { __mode = "k" })
local lastOrder = 0

---@param known relics.scripts.Copies
---@param merged relics.scripts.Copies
---@return relics.scripts.Watch
function patches.watch(known, merged)
  return setmetatable({ known = known, merged = merged, entries = {}, holders = {}, ended = {}, time = 0 }, Watch)
end

---@param list table
---@return table<function, true>
local function functionsIn(list)
  local functions = {}
  for at = 1, rawlen(list) do
    local element = rawget(list, at)
    if type(element) == "function" then functions[element] = true end
  end
  return functions
end

--- Returns the patches that a table's changes amount to. The others are changes of data.
---@param object table
---@param copy table The table as it was before.
---@param keys any[] The keys that have changed.
---@return relics.scripts.Patch[]
local function classify(object, copy, keys)
  local found, had, has = {}, functionsIn(copy), functionsIn(object)
  local length, isClass = math.max(#copy, rawlen(object)), native.className(object)
  for _, key in ipairs(keys) do
    local patch = { table = object, key = key, before = copy[key], after = core.get(object, key) }
    local isCode = core.fileOf(patch.after) or type(patch.before) == "function"
    if math.type(key) == "integer" and key >= 1 and key <= length then
      isCode = isCode and has[patch.after] and not had[patch.after]
      if has[patch.before] or not had[patch.before] then
        patch.key, patch.before = ELEMENT, nil
      end
    elseif core.fileOf(key) then
      isCode = patch.before == nil
    elseif isClass then
      isCode = isCode or key == METATABLE or patch.before == nil and type(patch.after) ~= "table"
    end
    if isCode then found[#found + 1] = patch end
  end
  return found
end

--- Notes that an object has a table as a field or an upvalue.
---@param held table
---@param holder table|function
---@param copy table The holder as it was before the runs in progress.
function Watch:addHolder(held, holder, copy)
  self.holders[held] = self.holders[held] or {}
  self.holders[held][holder] = copy
end

--- Whether a number or a list of data beside a list has grown along with it. That counts, numbers or describes the
--- elements, and would be wrong if one were taken out.
---@param list table
---@return boolean
function Watch:isCounted(list)
  local length = rawlen(list)
  self:addHolder(list, list, self.entries[list].copy)
  for holder, copy in next, self.holders[list] do
    for key, was in next, copy do
      local now, before = core.get(holder, key), self.merged[was] or self.known[was]
      if math.type(was) and math.type(now) and now > was and (now == length or now == length + 1) then return true end
      local hasGrown = before and type(was) == "table" and #before < length and rawlen(was) == length
      if hasGrown and type(rawget(was, length)) ~= "function" then return true end
    end
  end
  return false
end

--- Records a table's changes as a file's.
---@param frame relics.scripts.Frame
---@param object table
---@param keys any[] The keys that have changed.
---@param since integer When the table was last compared.
function Watch:record(frame, object, keys, since)
  local copy, isCounted = self.entries[object].copy, nil
  for _, patch in ipairs(classify(object, copy, keys)) do
    local file = core.fileOf(patch.after)
    if patch.key == ELEMENT and isCounted == nil then isCounted = self:isCounted(object) end
    -- A module that has run meanwhile can reach the table without watching it, through another module.
    if (self.ended[file or core.fileOf(patch.key)] or 0) <= since and not (isCounted and patch.key == ELEMENT) then
      lastOrder = lastOrder + 1
      patch.path, patch.order, patch.isOwn = frame.path, lastOrder, file ~= nil and self.known[patch.after] == nil
      frame.patches[#frame.patches + 1] = patch
    end
  end
  for _, key in ipairs(keys) do
    local value = rawget(object, key)
    if type(value) == "table" and self.known[value] == nil and type(key) == "string" then
      frame.placed[#frame.placed + 1] = { object, key, value }
    end
  end
end

--- Puts a table's changes down to the file that watches it, and brings its copy up to date. Returns the work done.
---@param object table
---@return integer
function Watch:compare(object)
  local entry = self.entries[object]
  local frame, since = entry.frame, entry.time
  while frame and frame.closed do
    frame = frame.outer[object]
  end
  entry.frame, entry.time = frame, self.time
  local keys, work = core.changes(object, entry.copy)
  if not keys then return work end
  if frame then self:record(frame, object, keys, since) end
  entry.copy = core.copy(object)
  return CHANGE_WORK * work
end

--- Has a file watch some tables from now on. Returns the work done.
---@param frame relics.scripts.Frame
---@param tables table[]
---@return integer
function Watch:add(frame, tables)
  local work = #tables
  for _, object in ipairs(tables) do
    if frame.outer[object] == nil then
      if self.entries[object] then
        work = work + self:compare(object)
      else
        self.entries[object] = { copy = core.copy(object), frame = false, time = self.time }
      end
      frame.outer[object], self.entries[object].frame = self.entries[object].frame, frame
    end
  end
  return work
end

--- Compares all the tables that a file watches. Returns the work done.
---@param frame relics.scripts.Frame
---@return integer
function Watch:flush(frame)
  local work = 0
  for object in next, frame.outer do
    work = work + self:compare(object)
  end
  return work
end

--- Notes that a file has ended, just after a flush.
---@param frame relics.scripts.Frame
function Watch:close(frame)
  self.time = self.time + 1
  self.ended[frame.path], frame.closed = self.time, true
  for object in next, frame.outer do
    self.entries[object].time = self.time
  end
end

--- Hides a change that the reload itself has made.
---@param object table
---@param key any
---@param value any
function Watch:ignore(object, key, value)
  local entry = self.entries[object]
  if entry then entry.copy[key] = value end
end

--- Hides all changes so far, after a rollback.
function Watch:reset()
  for object, entry in next, self.entries do
    entry.copy = core.copy(object)
  end
end

--- Returns as patches the file's functions in the new tables that it has stored, as by `Enemy = Enemy or {}`.
---@param frame relics.scripts.Frame
---@param limit integer How many entries of each table to look at.
---@return relics.scripts.Patch[]
function patches.members(frame, limit)
  local members, path = {}, frame.path
  for _, place in ipairs(frame.placed) do
    local owner, size = place[2], 0
    local object = rawget(place[1], owner)
    for key, value in next, type(object) == "table" and object or {} do
      size = size + 1
      if size > limit then break end
      if type(key) == "string" and core.fileOf(value) == path and not stored[value] then
        members[#members + 1] =
          { table = object, key = key, after = value, path = path, order = 0, isOwn = true, owner = owner }
      end
    end
  end
  return members
end

--- What now stands for a value: its successor, nil if it is gone, or else itself.
---@param successors table<any, any>
---@param value any
---@return any
local function latest(successors, value)
  -- A transaction can replace a function's successor in turn, but not for ever.
  for _ = 1, 100 do
    if type(value) ~= "function" or successors[value] == nil then break end
    value = successors[value]
    if not value then return nil end
  end
  return value
end

--- The patch that has put a value in the same place as another patch, if one has.
---@param patch relics.scripts.Patch
---@param value any
---@return relics.scripts.Patch?
local function neighbour(patch, value)
  local other = stored[value]
  return other and rawequal(other.table, patch.table) and rawequal(other.key, patch.key) and other or nil
end

--- Removes functions from a list, and closes the gaps.
---@param list table
---@param counts table<function, integer> How many times to remove each.
---@param set fun(object: table, key: any, value: any)
local function removeElements(list, counts, set)
  local kept = 0
  for at = 1, rawlen(list) do
    local element = rawget(list, at)
    if (counts[element] or 0) > 0 then
      counts[element] = counts[element] - 1
    else
      kept = kept + 1
      if kept < at then set(list, kept, element) end
    end
  end
  for at = rawlen(list), kept + 1, -1 do
    set(list, at, nil)
  end
end

--- Takes out patches, newest first, where they are still in place or other patches cover them.
---@param list relics.scripts.Patch[]
---@param successors table<any, any>
---@param set fun(object: table, key: any, value: any)
---@return table<relics.scripts.Patch, function|boolean> removed True, or the function of another file that covered it.
function patches.retract(list, successors, set)
  local removed, elements = {}, {}
  for at = #list, 1, -1 do
    local patch = list[at]
    local object, key = patch.table, patch.key
    if key == ELEMENT then
      elements[object] = elements[object] or {}
      elements[object][patch.after] = (elements[object][patch.after] or 0) + 1
    else
      local current = core.get(object, key)
      local cover = neighbour(patch, current)
      if rawequal(current, patch.after) or cover and cover.order > patch.order then
        set(object, key, latest(successors, patch.before))
        removed[patch] = cover and cover.path ~= patch.path and current or true
      end
    end
  end
  for object, counts in next, elements do
    removeElements(object, counts, set)
  end
  return removed
end

--- Gives a file's new patches the places of its old ones, and puts back on top what covered those.
---@param old relics.scripts.Patch[]
---@param new relics.scripts.Patch[]
---@param removed table<relics.scripts.Patch, function|boolean> From `retract`.
---@param set fun(object: table, key: any, value: any)
---@return table<function, function|false> successors What replaces each old function; false if nothing does.
function patches.replace(old, new, removed, set)
  local successors, places = {}, {}
  for _, patch in ipairs(new) do
    places[patch.table] = places[patch.table] or {}
    places[patch.table][patch.key] = patch
    -- Another world's run of the same file is not something to go back to.
    local twin = neighbour(patch, patch.before)
    if twin and twin.path == patch.path and twin.before == nil then patch.before = nil end
  end
  for _, patch in ipairs(old) do
    local key = patch.key
    local heir = places[patch.table] and places[patch.table][key]
    if heir and removed[patch] then heir.order = patch.order end
    if patch.isOwn and key ~= ELEMENT then
      -- If the patch was not taken out, something may have wrapped it, and the heir that wrapper.
      local successor = not removed[patch] and patch.before or heir and heir.after or patch.before
      successors[patch.after] = type(successor) == "function" and successor
    end
    if type(removed[patch]) == "function" then set(patch.table, key, removed[patch]) end
  end
  for _, patch in ipairs(new) do
    if patch.isOwn then stored[patch.after] = patch end
  end
  return successors
end

--- Whether a function has a value among its upvalues.
---@param closure any
---@param value any
---@return boolean
local function closesOver(closure, value)
  for _, upvalue in next, core.fileOf(closure) and core.copy(closure) or {} do
    if rawequal(upvalue, value) then return true end
  end
  return false
end

--- Takes out patches that were left in place while their file ran, and that it has made again.
---@param old relics.scripts.Patch[]
---@param new relics.scripts.Patch[]
---@param set fun(object: table, key: any, value: any)
---@return table<function, function> successors
function patches.supersede(old, new, set)
  local successors, handlers, heirs = {}, {}, {}
  for _, patch in ipairs(new) do
    if type(patch.before) == "function" then heirs[patch.before] = patch end
  end
  for _, patch in ipairs(old) do
    local heir = heirs[patch.after]
    if patch.key == ELEMENT or type(patch.key) == "function" then
      handlers[#handlers + 1] = patch
    elseif heir and patch.isOwn then
      -- The heir may wrap the old function, and must then reach what that one wrapped.
      heir.before = patch.before
      successors[patch.after] = patch.before or not closesOver(heir.after, patch.after) and heir.after or nil
    end
  end
  patches.retract(handlers, {}, set)
  return successors
end

--- Puts back the functions that an unloaded file had replaced, and takes its own out of lists and sets. Those that it
--- only defined stay, as data does.
---@param list relics.scripts.Patch[]
---@param successors table<any, any>
---@return table<function, function|false> successors As from `replace`.
function patches.retire(list, successors)
  local going = {}
  for _, patch in ipairs(list) do
    if type(patch.before) == "function" or patch.key == ELEMENT or type(patch.key) == "function" then
      going[#going + 1] = patch
    end
  end
  return patches.replace(going, {}, patches.retract(going, successors, core.set), core.set)
end

--- Once a transaction has worked, makes each function's successor its last one, in the map and in all patches.
---@param successors table<any, any>
function patches.settle(successors)
  for _, patch in next, stored do
    patch.before = latest(successors, patch.before)
  end
  for value in next, successors do
    if type(value) == "function" then successors[value] = latest(successors, value) or false end
  end
end

return patches
