---@meta relics.native

--- What the bindings lend to the library's own Lua modules. It is no part of the public API.
---@class relics.Native
---@field methods table<string, table<string, function>> The method table of each kind of userdata.
---@field public private fun(world: relics.World): table A table that belongs to the world.
---@field raise fun(code: string, message: string) Raises a coded error at the line of the script's call.
---@field builtins table<string, boolean> Whether each built-in module is public.
---@field hostFiles? { read: function, write: function } The host's callbacks, which stand in for the disk.
---@field sandbox? table The globals, modules and search path of the state's scripts, if it is a sandbox.
---@field redeclarations? userdata[] While a script loads, it gains a record of each type that changes.
---@field [string] any
local native = {}

return native
