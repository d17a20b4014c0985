---@meta relics.json.native

--- The C half of relics.json.exact. bindings/json/json.h says more.
---@class relics.json.Native
---@field null lightuserdata A null. It is `relics.null`.
---@field arrays table<table, true> The weak set of the tables that are arrays even if empty. Copies join it too.
---@field openCjson? fun(): table Makes a new instance of lua-cjson. It is there if RELICS_LINK_CJSON was defined.
--- Rewrites a text for lua-cjson. Returns it with the marks and the count of keys; or nil, a problem and its position.
---@field mark fun(text: string, orderDepth: integer): string?, any, integer
--- Undoes `mark` in the value that lua-cjson parsed. Returns the value and its count of keys.
---@field resolve fun(parsed: any, marks: table, orderDepth: integer, orders: table, arrays: table): any, integer
--- Returns the first and last position of each key and value of the array or object at `position`.
---@field members fun(text: string, position: integer, stride?: integer): integer[]?
---@field encode fun(value: any, options: table, orders: table, arrays: table): string Does the work of `exact.encode`.
--- Does the work of `exact.encodeRows`.
---@field rows fun(template: table, options: table, orders: table, arrays: table, count: integer): string
---@field checkDecodeOptions fun(options: any) Raises unless the public `json.decode` takes these options.
---@field checkEncodeOptions fun(options: any) Raises unless the public `json.encode` takes these options.
---@field precedes fun(a: string, b: string): boolean Whether `a` sorts before `b` by bytes, whatever the locale.
---@field single fun(number: number): number Returns a number of few digits that rounds to the same 32-bit float.
local native = {}

return native
