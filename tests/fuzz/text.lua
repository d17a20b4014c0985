--- Fuzzes the readers of JSON and SQLite saves, in a load and in a merge, and of prefab files.
local check = require "tests.fuzz.check"
local native = require "relics.native"

return function(input)
  native.hostFiles = { read = function() return input end }
  if input:find '^%s*{%s*"pier"' then
    return check(function(world) world:loadPrefabs "input" end)
  end
  local function load(world, options) return world:load("input", options) end
  check(load)
  check(load, true)
end
