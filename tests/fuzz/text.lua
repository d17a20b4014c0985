--- Fuzzes the readers of JSON and SQLite saves, and of prefab files.
local check = require "tests.fuzz.check"
local native = require "relics.native"

return function(input)
  native.hostFiles = { read = function() return input end }
  check(function(world)
    if input:find '^%s*{%s*"pier"' then return world:loadPrefabs "input" end
    world:load("input", { unknown = "skip" })
  end)
end
