-- Starts busted in the interpreter that runs this file. Its own launcher picks whatever `lua` is.
assert(_VERSION >= "Lua 5.4", "the specs need Lua 5.4 or 5.5")
if _VERSION ~= "Lua 5.4" then require "tests.support.old_libraries" end
require "tests.support.private"
require "busted.runner" { standalone = false }
