---@meta relics.native

--- What the bindings provide to the library's own Lua modules, and where those keep what belongs to the whole Lua
--- state. It is no part of the public API.
---@class relics.Native
---@field methods table<string, table<string, function>> The method table of each kind of userdata.
--- Returns the table in which the built-in modules keep a world's state.
---@field public private fun(world: relics.World): table
---@field raise fun(code: string, message: string) Raises a coded error at the line of the script's call.
---@field builtins table<string, boolean> Whether each built-in module is public.
---@field hostFiles? { read: function, write: function } The host's file callbacks, which replace the disk.
---@field sandbox? table The globals, modules and search path of the state's scripts, if it is a sandbox.
---@field warn? fun(message: string) Replaces Lua's `warn` for the library's warnings. The interpreter sets it.
--- While a script loads, the list to which the bindings add a record of each type that is declared anew.
---@field redeclarations? userdata[]
---@field classes table<string|table, table|string> Each `relics.class` by its name, and each name by its class.
---@field className fun(metatable: any): string? The name of a `relics.class`.
---@field classNamed fun(name: any): table? The `relics.class` of that name, if it is declared.
---@field onClass? fun(class: table) Hears each call of `relics.class`.
---@field [string] any The other functions that the bindings add, such as `validate` for tests.
local native = {}

return native
