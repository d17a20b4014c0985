--- What loads do to a world's resources: they add defaults where those are missing, and a refusal takes back the code
--- that they stored there.
local core = require "relics.scripts.core"
local native = require "relics.native"

local DEPTH = 3 -- How many named steps below the resources code is looked for.
local SIZE = 1000 -- A table there with more entries is taken for data.

local resources = {}

--- Whether a value is a table that a default can add fields to.
---@param value any
---@return boolean
local function isRecord(value)
  return type(value) == "table" and (getmetatable(value) == nil or native.className(getmetatable(value)) ~= nil)
end

--- Stores a copy of a default unless there is a value, and does the same for each named field of a table, at any depth.
---@param owner table
---@param name string
---@param default any
---@param set fun(owner: table, key: string, value: any)
function resources.fill(owner, name, default, set)
  local pending, seen = { { owner, { [name] = core.deepCopy(default) } } }, {}
  for _, pair in ipairs(pending) do
    local present = pair[1]
    for key, value in next, pair[2] do
      local current = rawget(present, key)
      if type(key) == "string" and current == nil then
        set(present, key, value)
      elseif type(key) == "string" and isRecord(current) and isRecord(value) and not seen[value] then
        pending[#pending + 1], seen[value] = { current, value }, true
      end
    end
  end
end

--- Lists the tables near a root, which comes first, and says whether any of them holds a function.
---@param root table
---@param seen table<table, true> The tables to leave out. It gains those that are listed.
---@return table[]
---@return boolean
local function tablesNear(root, seen)
  local near, holdsCode, queue, depths = {}, false, { root }, { 0 }
  for at, object in ipairs(queue) do
    local size = 0
    for key, value in next, object do
      size, holdsCode = size + 1, holdsCode or type(value) == "function"
      if size > SIZE and at > 1 then break end
      if type(value) == "table" and type(key) == "string" and depths[at] < DEPTH and not seen[value] then
        queue[#queue + 1], depths[#queue + 1], seen[value] = value, depths[at] + 1, true
      end
    end
    if size <= SIZE or at == 1 then near[#near + 1] = object end
  end
  return near, holdsCode
end

--- Returns a function that takes back the functions, and the new tables with functions, that are stored from now on.
---@param world relics.World
---@return fun()
function resources.guard(world)
  local copies, seen = {}, {}
  for _, object in ipairs((tablesNear(world:resources(), seen))) do
    copies[object] = core.copy(object)
  end
  return function()
    for object, copy in next, copies do
      for _, key in ipairs(core.changes(object, copy) or {}) do
        local value = core.get(object, key)
        local isNew = type(value) == "table" and not seen[value]
        if isNew then seen[value] = true end
        local isCode = type(value) == "function"
          or type(key) == "function"
          or isNew and select(2, tablesNear(value, seen))
        if isCode then core.set(object, key, copy[key]) end
      end
    end
  end
end

return resources
