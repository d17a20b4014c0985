--- The set of component types whose owner reports every change to their `any` fields as a store, so that trackers see
--- it. Replication does not sweep these types for tables that were changed in place.
---@type table<relics.Type, true>
local tracked = {}

return tracked
