---@meta relics.json.native

--- The C half of relics.json.exact, in bindings/saves.
---@class relics.json.Native
---@field null lightuserdata
---@field mark fun(text: string, orderDepth: integer): string?, any, integer
---@field resolve fun(parsed: any, marks: table, orderDepth: integer, orders: table, arrays: table): any, integer
---@field members fun(text: string, position: integer, stride?: integer): integer[]?
---@field encode fun(value: any, options: table, orders: table, arrays: table): string
---@field rows fun(template: table, options: table, orders: table, arrays: table, count: integer): string
---@field checkDecodeOptions fun(options: any) Raises unless the public relics.json takes them.
---@field checkEncodeOptions fun(options: any)
---@field precedes fun(a: string, b: string): boolean
---@field single fun(number: number): number
local native = {}

return native
