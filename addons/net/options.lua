--- Checks the tables of options that the network addons take. A caller describes each option with a rule, such as
--- `options.port(8000)`, and passes the rules to `options.check`.
local support = require "relics.addons.support" --[[@as relics.addons.Support]]

---@class relics.net.Options
local options = {}

--- What one option accepts.
---@class relics.net.Rule
---@field expected string What the value must be, in the words of the error message.
---@field accepts fun(value: any): any Returns a true value if the option may have this value.
---@field default any The value of an option that is left out.

---@param expected string
---@param accepts fun(value: any): any
---@return fun(default?: any): relics.net.Rule
local function rule(expected, accepts)
  return function(default) return { expected = expected, accepts = accepts, default = default } end
end

local function isText(value) return type(value) == "string" and value:find "^%Z+$" and utf8.len(value) end

local function isListOf(accepts)
  return function(list)
    if type(list) ~= "table" then return false end
    local count = 0
    for _ in next, list do
      count = count + 1
      if not accepts(rawget(list, count)) then return false end
    end
    return true
  end
end

--- Copies a table without its metatable, so that the caller cannot change an option after it has been checked.
---@param value any
---@return any
local function shallowCopy(value)
  if type(value) ~= "table" then return value end
  local copy = {}
  for key, item in next, value do
    copy[key] = item
  end
  return copy
end

---@param ... string
---@return fun(value: any): boolean
local function hasRole(...)
  local roles = { ... }
  return function(value)
    local ok, role = pcall(support.roleOf, value)
    return ok and (role == roles[1] or role == roles[2])
  end
end

local function isBetween(low, high)
  return function(value) return math.type(value) and value % 1 == 0 and value >= low and value <= high end
end

-- Each of these takes the default, if there is one, and returns a rule.
options.text = rule("a UTF-8 string that is not empty", isText)
options.texts = rule("a list of strings", isListOf(isText))
options.flag = rule("true or false", function(value) return type(value) == "boolean" end)
options.hook = rule("a function", function(value) return type(value) == "function" end)
options.table = rule("a table", function(value) return type(value) == "table" end)
options.port = rule("a whole number from 0 to 65535", isBetween(0, 65535))
options.peers = rule("a whole number from 1 to 10000", isBetween(1, 10000))
options.bytes = rule("a whole number from 1024 to 2^31", isBetween(1024, 1 << 31))
options.positive = rule("a number above zero", function(value) return math.type(value) and value > 0 end)
options.count = rule("a number, at least zero", function(value) return math.type(value) and value >= 0 end)
options.components = rule("a list of component types", isListOf(hasRole "component"))
options.stored = rule("a list of component or relationship types", isListOf(hasRole("component", "relationship")))
options.events = rule("a list of event types", isListOf(hasRole "event"))

--- Returns a copy of `given` with the defaults filled in. Raises for an unknown key or a value that breaks its rule.
---@param given any
---@param what string Names the call in messages.
---@param rules table<string, relics.net.Rule>
---@return table
function options.check(given, what, rules)
  local keys, checked = {}, {}
  for key in pairs(rules) do
    keys[#keys + 1] = key
  end
  table.sort(keys)
  support.checkOptions(given, what, table.unpack(keys))
  for _, key in ipairs(keys) do
    local value = given and rawget(given, key)
    if value == nil then
      value = rules[key].default
    elseif not rules[key].accepts(value) then
      support.raise("bad_argument", ("%s: '%s' must be %s"):format(what, key, rules[key].expected))
    end
    checked[key] = shallowCopy(value)
  end
  return checked
end

return options
