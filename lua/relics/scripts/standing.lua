--- Decides which of a file's patches stand when the file runs again or is unloaded. They are those that its next run
--- would not or could not make again: the ones behind a flag (`scripts.guards`), and new keys of a strict table.
local core = require "relics.scripts.core"
local guards = require "relics.scripts.guards"
local native = require "relics.native"

local METATABLE = core.metatableKey()
local MAX_TEXT = 1 << 20 -- A longer file is not outlined, and all its patches stand.

--- The outlines that one transaction has read.
---@class relics.scripts.Standing
---@field read fun(path: string): string|false|nil Gives a script's or a module's present text.
---@field outlines table<string, relics.scripts.Outline> By text.
---@field defined table<string, table<string, true>> By text, the names of its functions.
local Standing = {}
Standing.__index = Standing

---@param read fun(path: string): string|false|nil
---@return relics.scripts.Standing
function Standing.new(read) return setmetatable({ read = read, outlines = {}, defined = {} }, Standing) end

---@param text string
---@return relics.scripts.Outline
function Standing:outline(text)
  self.outlines[text] = self.outlines[text] or guards.outline(#text <= MAX_TEXT and text or "")
  return self.outlines[text]
end

--- Returns the set of the names that patterns capture in a text. It shows cheaply whether an outline could matter.
---@param text string
---@param ... string
---@return table<string, true>
local function namesIn(text, ...)
  local names = {}
  for _, pattern in ipairs { ... } do
    for name in text:gmatch(pattern) do
      names[name] = true
    end
  end
  return names
end

--- Returns the text of the file that defines a patch's function, or "", and the function's line.
---@param patch relics.scripts.Patch
---@param text string The text of the file that has made the patch.
---@return string
---@return integer
function Standing:home(patch, text)
  local file, line = core.fileOf(type(patch.key) == "function" and patch.key or patch.after)
  return file == patch.path and text or file and self.read(file) or "", line or 0
end

--- Returns where a patch's function is defined. The patch remembers that, as it may outlive the text.
---@param patch relics.scripts.Patch
---@param text string The text of the file that has made the patch.
---@return relics.scripts.Definition?
function Standing:locate(patch, text)
  if patch.definition == nil then
    local home, line = self:home(patch, text)
    patch.definition = guards.definition(self:outline(home), line, patch.key) or false
  end
  return patch.definition or nil
end

--- Whether a patch's key could not be added again, were it taken out.
---@param patch relics.scripts.Patch
---@return boolean
local function isLocked(patch)
  local metatable = patch.before == nil and type(patch.key) == "string" and core.get(patch.table, METATABLE)
  return metatable and rawget(metatable, "__newindex") ~= nil or false
end

--- Whether any of some files has a function of that name that has a flag.
---@param sources relics.scripts.Sources
---@param name? string
---@return boolean
function Standing:isGuarding(sources, name)
  for _, text in next, name and sources or {} do
    if text then
      self.defined[text] = self.defined[text]
        or namesIn(text, "function +[%w_.:]-%f[%w_]([%w_]+) *%(", "%f[%w_]([%w_]+) *= *function")
      if self.defined[text][name] and self:outline(text).guarding[name] then return true end
    end
  end
  return false
end

--- Returns a test of whether a patch is sure to be made again. It is if a class has inherited it, or if the file has
--- as many plain definitions of its key as there are patches.
---@param list relics.scripts.Patch[]
---@param text string
---@return fun(patch: relics.scripts.Patch): boolean
local function plainFinder(list, text)
  local spare = list[1] and guards.plainNames(text) or {}
  for _, patch in ipairs(list) do
    spare[patch.key] = (spare[patch.key] or 0) - 1
  end
  return function(patch)
    local isInherited = native.className(patch.table)
      and (patch.key == METATABLE or core.fileOf(patch.after) and not patch.isOwn)
    return isInherited or spare[patch.key] >= 0 and not isLocked(patch)
  end
end

--- Divides a run's patches.
---@param run relics.scripts.Run
---@param text string The text that is to run next.
---@return relics.scripts.Patch[] going
---@return relics.scripts.Patch[] standing
function Standing:divide(run, text)
  if #text > MAX_TEXT then return {}, run.patches end
  local going, standing, taken = {}, {}, {} -- `taken` has the definitions that stand, and their number by label.
  local function stands(patch)
    local home, definition = self:home(patch, text), self:locate(patch, run.text)
    local guarded = definition and self:outline(home).labels[definition.label]
    if definition and not guarded then return false end -- It has been deleted.
    if definition and definition.isGuarded and guarded > 0 then
      -- Handlers can have the same label, and then as many stand as are left.
      local count = taken[definition.label] or 0
      if not taken[definition] and count < guarded then
        taken[definition], taken[definition.label] = true, count + 1
      end
      return taken[definition]
    end
    local outer = definition and definition.outer
    return isLocked(patch)
      or definition and self:isGuarding(run.sources, definition.callee)
      or outer and self:isGuarding(run.sources, outer.callee)
      or definition and definition.name and guarded > 0 -- The edit has put it behind a flag.
      or guards.stores(self:outline(text), patch.key, definition)
      or guards.stores(self:outline(home), patch.key, definition)
  end
  local tested = run.members[1] and namesIn(text, "%f[%w_]([%w_]+)%s+or%f[^%w_]", "not +[%w_.]-%f[%w_]([%w_]+)%s") or {}
  for _, patch in ipairs(run.members) do
    local isKept = tested[patch.owner] and self:outline(text).flags[patch.owner]
    if isKept then table.insert(stands(patch) and standing or going, patch) end
  end
  local isPlain = plainFinder(run.patches, text)
  for _, patch in ipairs(run.patches) do
    table.insert(not isPlain(patch) and stands(patch) and standing or going, patch)
  end
  return going, standing
end

--- After a run, divides the standing patches by whether it has made them again after all, as when a flag was cleared.
---@param standing relics.scripts.Patch[]
---@param run relics.scripts.Run
---@return relics.scripts.Patch[] repeated
---@return relics.scripts.Patch[] others
function Standing:repeated(standing, run)
  local places, repeated, others = {}, {}, {}
  local function placeOf(patch)
    if type(patch.key) ~= "table" and type(patch.key) ~= "function" then return patch.key end
    local definition = self:locate(patch, run.text)
    return definition and definition.label .. tostring(definition.isGuarded) or patch.after
  end
  for _, patch in ipairs(standing[1] and run.patches or {}) do
    places[patch.table] = places[patch.table] or {}
    places[patch.table][placeOf(patch)] = true
  end
  for _, patch in ipairs(standing) do
    table.insert(places[patch.table] and places[patch.table][placeOf(patch)] and repeated or others, patch)
  end
  return repeated, others
end

return Standing
