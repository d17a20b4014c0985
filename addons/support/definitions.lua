---@meta relics.addons.support

--- Checks and errors for the addons' own use. They raise at the line of the script's call.
---@class relics.addons.Support
---@field raise fun(code: string, message: string)
---@field checkOptions fun(options: any, what: string, ...: string) It must be nil, or a table with only these keys.
---@field checkInteger fun(value: any, what: string, least: integer, most: integer): integer
---@field checkNumbers fun(array: any, count: integer, what: string): ...: number Its elements, at most 16, as floats.
---@field checkWorld fun(world: any)
---@field checkAlive fun(entity: any, world: relics.World)
---@field isAlive fun(entity: any, world: relics.World): boolean It must be an entity of that world.
---@field isSandbox fun(): boolean
---@field roleOf fun(type: any): "component"|"relationship"|"event"
---@field removePrefab fun(world: relics.World, name: string)
local support = {}

return support
