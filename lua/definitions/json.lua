---@meta relics.json

--- JSON that keeps the digits and the subtype of every number, and tells `[]` from `{}`.
---@class relics.json
---@field null lightuserdata A null. It is `relics.null`.
local json = {}

---@class relics.json.DecodeOptions
---@field order? boolean Remembers the order of each object's keys, for `keys` and `encode`.
---@field unique? boolean Refuses an object that has a key twice. Otherwise the last one counts.

--- Decodes JSON, with or without a byte-order mark, and with Python's bare `NaN` and `Infinity`.
---@param text string
---@param options? relics.json.DecodeOptions
---@return any value Nil if the text is not JSON.
---@return string? problem Such as "line 3: a trailing comma, which JSON does not allow".
---@return integer? line
function json.decode(text, options) end

---@class relics.json.EncodeOptions
---@field indent? boolean Gives each member a line.
---@field bare? boolean Writes `NaN` and `Infinity` as Python does, instead of null.
---@field lossy? boolean Replaces bytes that are not UTF-8, instead of raising.

--- Encodes a value. A table with the keys 1 to n is an array; any other is an object, with its keys sorted.
---@param value any
---@param options? relics.json.EncodeOptions
---@return string
function json.encode(value, options) end

--- Marks a table as an array, so that it is `[]` while it is empty.
---@generic T: table
---@param list T
---@return T
function json.array(list) end

--- Whether a value is a table that has a first item, or is marked as an array.
---@param value any
---@return boolean
function json.isArray(value) end

--- Names the keys of an object that come first, in their order.
---@generic T: table
---@param object T
---@param keys string[]
---@return T
function json.ordered(object, keys) end

--- An object's keys, in the order in which they are written.
---@param object table<string, any>
---@return string[]
function json.keys(object) end

--- The line of the member that a list of keys and indices leads to, or of the last one on the way that exists.
---@param text string
---@param path (string|integer)[]
---@return integer
function json.line(text, path) end

return json
