---@meta relics.addons.support
--- LuaLS definitions for the native module in script.c. This file is never loaded.

--- Checks and errors for the addons' own use. Errors are raised at the line of the script's call, and `what` names the
--- checked value in their messages.
---@class relics.addons.Support
---@field raise fun(code: string, message: string) Raises a library error with a code such as "bad_argument".
--- Raises unless `options` is nil, or a table that has only the listed keys.
---@field checkOptions fun(options: any, what: string, ...: string)
--- Returns the value as an integer. Raises unless it is a whole number from `least` to `most`.
---@field checkInteger fun(value: any, what: string, least: integer, most: integer): integer
--- Returns the elements of an array as floats. Raises unless it is exactly `count` numbers, at most 16.
---@field checkNumbers fun(array: any, count: integer, what: string): ...: number
---@field checkWorld fun(world: any) Raises unless the value is an open world.
---@field checkAlive fun(entity: any, world: relics.World) Raises unless the value is a living entity of that world.
--- Returns whether the entity is alive. Raises unless it is an entity of that world.
---@field isAlive fun(entity: any, world: relics.World): boolean
---@field isSandbox fun(): boolean Returns whether this Lua state is sandboxed.
---@field roleOf fun(type: any): "component"|"relationship"|"event" Returns a type's role. Raises for a non-type.
---@field typeOf fun(value: any): any Returns the type of a value such as `E { ... }`, a type itself, or else nil.
---@field removePrefab fun(world: relics.World, name: string) Removes the world's prefab of that name.
local support = {}

return support
