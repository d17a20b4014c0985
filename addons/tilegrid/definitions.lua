---@meta relics.addons.tilegrid.block

--- A flat C array: one layer of one chunk.
---@class relics.tilegrid.Block

---@class relics.tilegrid.Blocks
---@field new fun(holdsTiles: boolean, count: integer, values: number|number[]): relics.tilegrid.Block
---@field get fun(block: relics.tilegrid.Block, cell: integer): number
---@field set fun(block: relics.tilegrid.Block, cell: integer, value: number): boolean Whether it changed.
---@field count fun(value: any): integer? Nil unless the value is a block.
---@field claim fun(block: relics.tilegrid.Block, layers: table, chunk: integer): relics.tilegrid.Block
---@field toTable fun(block: relics.tilegrid.Block): number[]
---@field toBytes fun(block: relics.tilegrid.Block): string
---@field fromBytes fun(bytes: string, holdsTiles: boolean): relics.tilegrid.Block
local blocks = {}

---@class relics.tilegrid.Locator
---@field key fun(self: self, x: integer, y: integer, z?: integer): integer|string
---@field locate fun(self: self, x: number, y: number, z?: number): integer?, ...: integer
---@field nextChange fun(self: self): integer|true?, relics.Entity?
---@field reset fun(self: self)
---@field slotOf fun(self: self, entity: relics.Entity): integer
---@field quicken fun(self: self, grid: table, method: function, groups: table, ids: table, ...): function
---@field close fun(self: self)

return blocks
