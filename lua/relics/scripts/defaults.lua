--- `world:resource`: defaults for resources, which a reload adds where they are missing.
local core = require "relics.scripts.core"
local native = require "relics.native"

local defaults = {}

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
function defaults.fill(owner, name, default, set)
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

return defaults
