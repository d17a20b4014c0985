--- Keeps the identity of a file's tables when the file runs again. Each new table is paired with the old one that had
--- its place, the old one takes what the edit changed, and the new code is pointed at the old one.
---
--- It is a three-way merge: an entry takes the new version's value only if that differs from what the old version's
--- load left there. So what the game has written since stays, unless the edit is to that very entry.
local core = require "relics.scripts.core"

local NOTHING = {}

--- Shallow copies by object, as `core.capture` makes them.
---@alias relics.scripts.Copies table<table|function, table|false>

--- A local variable of a file's top level, as an upvalue of one of its functions.
---@class relics.scripts.Variable
---@field [1] function The function.
---@field [2] integer The upvalue's number.
---@field id lightuserdata What identifies the upvalue among all functions.
---@field value any What it held when the file had run.

--- What one run of a file has made.
---@class relics.scripts.Survey
--- The ways into it: what it returned, at 1, and by name its variables and what it stored in globals and classes.
---@field roots table
---@field copies relics.scripts.Copies The tables and functions that `roots` lead to, as the run left them.
---@field variables table<string, relics.scripts.Variable|false> By name; false if several have that name.
--- By table, the keys that other loads have written. Those loads are repeated too, so the next version replaces them.
---@field overwritten table<table, table<any, true>>

local merge = {}

--- Returns a test of whether a table that a run has made leads to one of that run's functions. It searches no table
--- twice, and so also passes those that are inside one that has passed, which keep their identity anyway.
---@param made relics.scripts.Copies
---@return fun(root: table): boolean
function merge.codeFinder(made)
  local searches = {} -- By table, the search that has met it.
  return function(root)
    local search = searches[root] or { root, found = false }
    searches[root] = search
    while search[1] and not search.found do
      for _, value in next, made[table.remove(search)] do
        if made[value] and (type(value) == "function" or searches[value] and searches[value].found) then
          search.found = true
        elseif made[value] and not searches[value] then
          search[#search + 1], searches[value] = value, search
        end
      end
    end
    return search.found
  end
end

---@param made relics.scripts.Copies
---@param path string
---@return table<string, relics.scripts.Variable|false>
local function findVariables(made, path)
  local variables = {}
  for object, copy in next, made do
    if copy and type(object) == "function" and core.fileOf(object) == path then
      for number = 1, math.huge do
        local name, id = core.upvalue(object, number)
        if not name then break end
        local known = variables[name]
        if known == nil then
          variables[name] = { object, number, id = id, value = copy[number] }
        elseif known and known.id ~= id then
          variables[name] = false
        end
      end
    end
  end
  variables._ENV = nil
  return variables
end

--- Makes the survey of a run.
---@param made relics.scripts.Copies All that the run has made.
---@param path string
---@param roots table The roots other than variables, which it adds.
---@param isKept fun(value: table): boolean Whether a variable's table keeps its identity.
---@return relics.scripts.Survey
function merge.survey(made, path, roots, isKept)
  local variables, copies, queue = findVariables(made, path), {}, { roots }
  for name, variable in next, variables do
    local value = variable and variable.value
    if made[value] and (type(value) == "function" or isKept(value)) then roots[name] = value end
  end
  for _, copy in ipairs(queue) do
    for _, value in next, copy do
      if made[value] and not copies[value] then
        copies[value] = type(value) == "table" and made[value] or NOTHING
        queue[#queue + 1] = copies[value]
      end
    end
  end
  return { roots = roots, copies = copies, variables = variables, overwritten = {} }
end

--- For each of a survey's objects, the name that it goes by, or the set of them if there are several.
---@param survey relics.scripts.Survey
---@return table<table|function, string|table<string, true>>
local function findNames(survey)
  local names, copies = {}, survey.copies
  local function addNames(copy)
    for key, value in next, copy do
      if copies[value] and type(key) == "string" then
        local known = names[value]
        if type(known) == "table" then
          known[key] = true
        else
          names[value] = known and { [known] = true, [key] = true } or key
        end
      end
    end
  end
  addNames(survey.roots)
  for _, copy in next, copies do
    if copy ~= NOTHING then addNames(copy) end
  end
  return names
end

---@param some? string|table<string, true>
---@param all? string|table<string, true>
---@return boolean
local function isSubset(some, all)
  if type(some) ~= "table" then return some == all or not some or type(all) == "table" and all[some] or false end
  for name in next, some do
    if not isSubset(name, all) then return false end
  end
  return true
end

--- What tells an element of a list from the others, if anything does.
---@param copy? table|false
---@return string|number?
local function labelOf(copy)
  local label = copy and (copy.name or copy.id)
  return (type(label) == "string" or math.type(label) == "integer") and label or nil
end

--- Calls `offer` with the values that have the same place in two copies. An edit can reorder a list, so its elements
--- go by their `name` or `id`, and otherwise by position only if its length is the same.
---@param old relics.scripts.Survey
---@param new relics.scripts.Survey
---@param before table
---@param after table
---@param offer fun(was: any, value: any)
local function eachPlace(old, new, before, after, offer)
  local labelled, length = nil, #after
  for at = 1, #before do
    local label = labelOf(old.copies[before[at]])
    if label then
      labelled = labelled or {}
      labelled[label] = labelled[label] or before[at]
    end
  end
  for key, value in next, after do
    if new.copies[value] then
      local listed = math.type(key) == "integer" and key >= 1 and key <= length
      local label = listed and labelOf(new.copies[value])
      if label and label ~= labelOf(old.copies[before[key]]) then
        offer(labelled and labelled[label], value)
      elseif label or not listed or #before == length then
        offer(before[key], value)
      end
    end
  end
end

--- Pairs the objects of two runs, one to one. An edit can point an alias elsewhere, as from `first = states.idle` to
--- `first = states.walk`. Each of those two then has a name that the other lacks, so such a pair waits for all others.
---@param old relics.scripts.Survey
---@param new relics.scripts.Survey
---@return table<any, any> olds By new object.
---@return table<any, any> news By old object; false for a function that several have replaced.
local function pair(old, new)
  local oldNames, newNames, olds, news = findNames(old), findNames(new), {}, {}
  local likely, doubtful, offered = {}, {}, {}
  local function offer(was, value)
    if not (old.copies[was] and new.copies[value]) or type(was) ~= type(value) or rawequal(offered[was], value) then
      return
    end
    offered[was] = value
    local some, others = oldNames[was], newNames[value]
    local queue = (some == others or isSubset(some, others) or isSubset(others, some)) and likely or doubtful
    queue[#queue + 1], queue[#queue + 2] = was, value
  end
  local function take(queue, at)
    local was, value = queue[at], queue[at + 1]
    if news[was] == nil and not olds[value] then
      news[was], olds[value] = value, was
      if type(was) == "table" then eachPlace(old, new, old.copies[was], new.copies[value], offer) end
    elseif queue == likely and type(was) == "function" and news[was] ~= value then
      news[was] = news[was] == nil and value
    end
    return at + 2
  end
  offer(old.roots[1], new.roots[1])
  for key, value in next, new.roots do
    offer(old.roots[key], value)
  end
  local nextLikely, nextDoubtful = 1, 1
  while likely[nextLikely] or doubtful[nextDoubtful] do
    if likely[nextLikely] then
      nextLikely = take(likely, nextLikely)
    else
      nextDoubtful = take(doubtful, nextDoubtful)
    end
  end
  return olds, news
end

--- Replaces the new tables with the old ones among the entries of an object and of its copy.
---@param object table|function
---@param copy table
---@param kept table<table, table> The old tables, by new table.
local function substitute(object, copy, kept)
  local moved
  for key, value in next, copy do
    if kept[value] then
      copy[key] = kept[value]
      core.set(object, key, kept[value])
    end
    if kept[key] then moved = { key, moved } end
  end
  while moved do
    local key = moved[1]
    core.set(object, kept[key], copy[key])
    core.set(object, key, nil)
    copy[kept[key]], copy[key], moved = copy[key], nil, moved[2]
  end
end

--- Gives an old table the entries that differ between two runs.
---@param object table
---@param old relics.scripts.Survey
---@param after table The copy of its counterpart in the new run.
---@param news table<any, any>
---@param set fun(object: table, key: any, value: any)
local function update(object, old, after, news, set)
  local before = old.copies[object] --[[@as table]]
  local resized, listEdited = rawlen(object) ~= #before, false
  local function take(key)
    local value, current = after[key], core.get(object, key)
    -- Where the game has chosen another of the file's functions, that one's successor takes the place.
    if type(value) == "function" and news[before[key]] == value and type(current) == "function" then
      value = news[current] or value
    end
    set(object, key, value)
    listEdited = listEdited or math.type(key) == "integer"
  end
  for key, value in next, after do
    if not rawequal(value, before[key]) or type(value) == "number" and math.type(value) ~= math.type(before[key]) then
      take(key)
    end
  end
  for key in next, before do
    if after[key] == nil then take(key) end
  end
  for key in next, old.overwritten[object] or NOTHING do
    take(key)
  end
  -- Positions mean nothing in a list that both the game and the edit have changed.
  for at = 1, listEdited and resized and math.max(rawlen(object), #after) or 0 do
    set(object, at, after[at])
  end
end

--- Clears the flags that the game has set in a module's table to say that a local variable is filled, since the
--- variable starts afresh.
---@param old relics.scripts.Survey
---@param new relics.scripts.Survey After `apply`.
---@param made relics.scripts.Copies
---@param namesBehind fun(flag: string): string[] The names in the code that sets a flag, and runs only until then.
---@param set fun(object: table, key: any, value: any)
function merge.clearFlags(old, new, made, namesBehind, set)
  local module = new.roots[1]
  local copy = type(module) == "table" and new.copies[module]
  if not copy then return end
  for key, value in next, module do
    for _, name in ipairs(value == true and not copy[key] and type(key) == "string" and namesBehind(key) or NOTHING) do
      local was, variable = old.variables[name], new.variables[name]
      if was and variable and not new.roots[name] then
        local isFresh = made[variable.value] or not rawequal(core.get(was[1], was[2]), was.value)
        if isFresh then set(module, key, copy[key]) end
      end
    end
  end
end

--- Merges a new run into the old one. Afterwards `new` describes the old tables, where they were kept.
---@param old relics.scripts.Survey
---@param new relics.scripts.Survey
---@param made relics.scripts.Copies All that the new run has made.
---@param set fun(object: table, key: any, value: any) Changes an old table.
---@return table<any, any> successors For `core.redirect`: what replaces old functions, variables and the new tables.
function merge.apply(old, new, made, set)
  local olds, news = pair(old, new)
  local successors, kept = {}, {}
  for value, was in next, olds do
    if type(value) == "table" then
      kept[value], successors[value] = was, was
    end
  end
  for was, value in next, news do
    if type(was) == "function" and value then successors[was] = value end
  end
  for object, copy in next, made do
    if copy then substitute(object, copy, kept) end
  end
  for value, was in next, kept do
    update(was, old, new.copies[value], news, set)
    new.copies[was], new.copies[value] = new.copies[value], nil
  end
  for key, value in next, new.roots do
    new.roots[key] = kept[value] or value
  end
  for name, variable in next, new.variables do
    local was = old.variables[name]
    if variable then variable.value = kept[variable.value] or variable.value end
    -- An old closure shares the new variable, unless the old one holds state: it was assigned, or is a table of data.
    if variable and was and rawequal(core.get(was[1], was[2]), was.value) then
      local kind = type(was.value)
      local constant = kind == "number" or kind == "string" or kind == "boolean"
      if constant and kind == type(variable.value) then successors[was.id] = variable end
    end
  end
  return successors
end

return merge
