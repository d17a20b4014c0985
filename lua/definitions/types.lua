---@meta _

--- Each field's default. A bare number is `f64`, a boolean `bool`, a string `string` and a table `any`.
---@alias relics.Fields table<string, number|boolean|string|table|relics.Field>

--- A field's kind, default and options.
---@class relics.Field

---@class relics.FieldOptions
---@field required? boolean It has no default, and must be given.
---@field was? string Its former name, for reloads and old saves.
---@field encode? fun(value: any): any Turns an `any` field into something that can be saved.
---@field decode? fun(saved: any): any The reverse of `encode`, for loading.

--- A list as the default makes the field a fixed array.
---@alias relics.NumericKind fun(default?: number|number[], options?: relics.FieldOptions): relics.Field

--- The kinds of field. In a numeric kind, `f` is a float, `i` a signed and `u` an unsigned integer of that many bits.
---@class relics.FieldKinds
---@field f32 relics.NumericKind
---@field f64 relics.NumericKind
---@field i8 relics.NumericKind
---@field i16 relics.NumericKind
---@field i32 relics.NumericKind
---@field i64 relics.NumericKind
---@field u8 relics.NumericKind
---@field u16 relics.NumericKind
---@field u32 relics.NumericKind
---@field bool fun(default?: boolean, options?: relics.FieldOptions): relics.Field
---@field string fun(default?: string, options?: relics.FieldOptions): relics.Field
---@field entity fun(default?: nil, options?: relics.FieldOptions): relics.Field It reads nil once that entity is dead.
---@field any fun(default?: any, options?: relics.FieldOptions): relics.Field

--- A component, relationship or event type. It serves every world of the Lua state.
---@class relics.Type
local Type = {}

--- The name that it was declared with.
---@return string
function Type:name() end

--- Whether it is a component, a relationship or an event.
---@return "component"|"relationship"|"event"
function Type:role() end

--- The boolean options that it was declared with, such as `monitored` or `sparse`.
---@return table<string, true>
function Type:options() end

--- Its fields, ordered by name.
---@return { name: string, kind: string, default: any, required: true? }[]
function Type:fields() end

--- `C { x = 1 }` makes a value, and so do `C(view)`, and `C(1, 2)` if it has `args`. A bare `C` stands for its defaults.
---@class relics.Component: relics.Type
---@overload fun(...: any): relics.Value

--- `R(target, { weight = 1 })` makes an edge value. `R(edge)` and `R(target, edge)` copy one.
---@class relics.Relationship: relics.Type
---@overload fun(target: relics.Entity|integer|relics.Edge|relics.Value, ...: any): relics.Value

--- `E { amount = 1 }` makes an event.
---@class relics.Event: relics.Type
---@overload fun(...: any): relics.Value

--- Checked fields that belong to no entity. Storing a value copies its fields, but not a table in an `any` field.
---@class relics.Value
---@field [string] any

--- The fields of one entity's component, read and written in place.
---@class relics.View
---@field [string] any

--- The view of an edge.
---@class relics.Edge: relics.View
---@field source relics.Entity Read-only.
---@field target relics.Entity Read-only.

--- What can be given to an entity.
---@alias relics.Storable relics.Component|relics.Value|relics.View
