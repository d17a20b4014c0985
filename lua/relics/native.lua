---@meta relics.native

--- What the bindings lend to the library's own Lua modules. It is no part of the public API.
---@class relics.Native
---@field methods table<string, table<string, function>> The method table of each kind of userdata.
---@field public private fun(world: relics.World): table A table that belongs to the world.
---@field raise fun(code: string, message: string) Raises a coded error at the line of the script's call.
---@field quitCode fun(world: relics.World): integer? The code given to `world:quit`, once it has been called.
---@field [string] any
local native = {}

return native
