-- Starts busted in the interpreter that runs this file. Its own launcher picks whatever `lua` is.
assert(_VERSION >= "Lua 5.4", "the specs need Lua 5.4 or 5.5")
if _VERSION ~= "Lua 5.4" then table.insert(package.searchers, 2, require("tests.support.loop_variables").search) end
require "tests.support.private"
require "busted.runner" { standalone = false }
