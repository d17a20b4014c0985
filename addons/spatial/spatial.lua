---@meta relics.addons.spatial
--- Indexes of entities by position, and sets of other points, in two or three dimensions.
local native = require "relics.addons.spatial.native" --[[@as { newIndex: function, newPoints: function }]]
local regions = require "relics.addons.spatial.regions"
local relics = require "relics"
local support = require "relics.addons.support"

---@class relics.spatial.Options
---@field component? relics.Component Default: `Position2D` or `Position3D`.
---@field fields? (string|[string, integer])[] The coordinates: fields, or elements of arrays. Default: x, y, z.
---@field query? relics.Query Only its matches are indexed.
---@field watches? relics.Component[] Further components that the query's `where` reads.

---@class relics.spatial.Region
---@field containsPoint fun(self: any, x: number, y: number, z: number): boolean
---@field intersectsBounds? fun(self: any, min: number[], max: number[]): boolean False skips all in that box.

---@alias relics.spatial.Sums table<string, "count"|[relics.Component, string, integer?]>

---@class relics.spatial.Index
---@field region fun(self: self, region: relics.spatial.Region): relics.Entity[]
---@field pairs fun(self: self, distance: number, fn: fun(a: relics.Entity, b: relics.Entity, distance: number))
---@field gather fun(self: self, distance: number, into: relics.Component, sums: relics.spatial.Sums)
---@field count fun(self: self): integer
---@field contains fun(self: self, entity: relics.Entity): boolean
---@field entities fun(self: self): relics.Entity[]
---@field invalidate fun(self: self)
---@field close fun(self: self)

---@class relics.spatial.Index2D: relics.spatial.Index
---@field circle fun(self: self, x: number, y: number, radius: number): relics.Entity[]
---@field rect fun(self: self, x0: number, y0: number, x1: number, y1: number): relics.Entity[]
---@field nearest fun(self: self, x: number, y: number, count: integer, within?: number): relics.Entity[], number[]

---@class relics.spatial.Index3D: relics.spatial.Index
---@field sphere fun(self: self, x: number, y: number, z: number, radius: number): relics.Entity[]
---@field box fun(self: self, x0: number, y0: number, z0: number, x1: number, y1: number, z1: number): relics.Entity[]
---@field nearest fun(self: self, x: number, y: number, z: number, k: integer, max?: number): relics.Entity[], number[]

--- Points that are not entities. Ids are positive integers of your choice.
---@class relics.spatial.Points
---@field remove fun(self: self, id: integer): boolean
---@field region fun(self: self, region: relics.spatial.Region): integer[]
---@field pairs fun(self: self, distance: number, fn: fun(a: integer, b: integer, distance: number))
---@field count fun(self: self): integer
---@field contains fun(self: self, id: integer): boolean
---@field ids fun(self: self): integer[]
---@field clear fun(self: self)
---@field close fun(self: self)

---@class relics.spatial.Points2D: relics.spatial.Points
---@field set fun(self: self, id: integer, x: number, y: number)
---@field position fun(self: self, id: integer): number?, number?
---@field circle fun(self: self, x: number, y: number, radius: number): integer[]
---@field rect fun(self: self, x0: number, y0: number, x1: number, y1: number): integer[]
---@field nearest fun(self: self, x: number, y: number, count: integer, within?: number): integer[], number[]

---@class relics.spatial.Points3D: relics.spatial.Points
---@field set fun(self: self, id: integer, x: number, y: number, z: number)
---@field position fun(self: self, id: integer): number?, number?, number?
---@field sphere fun(self: self, x: number, y: number, z: number, radius: number): integer[]
---@field box fun(self: self, x0: number, y0: number, z0: number, x1: number, y1: number, z1: number): integer[]
---@field nearest fun(self: self, x: number, y: number, z: number, k: integer, max?: number): integer[], number[]

local spatial = {}

spatial.Position2D = relics.component("Position2D", { x = 0, y = 0 }, { monitored = true, args = { "x", "y" } })
spatial.Position3D = relics.component(
  "Position3D",
  { x = 0, y = 0, z = 0 },
  { monitored = true, args = { "x", "y", "z" } }
)

--- Fields in camelCase that load from the saves of Python Relics, where they have these names.
---@param ... string
local function extents(...)
  local fields = {}
  for _, name in ipairs { ... } do
    fields[name:gsub("_(%l)", string.upper)] = relics.field.f64(0, { was = name })
  end
  return fields
end

--- Extents, for the game's own use: an index reads only points.
spatial.Bounds2D =
  relics.component("Bounds2D", extents("center_x", "center_y", "half_width", "half_height"), { monitored = true })
spatial.AABB = relics.component(
  "AABB",
  extents("center_x", "center_y", "center_z", "half_width", "half_height", "half_depth"),
  { monitored = true }
)

spatial.Circle, spatial.Sphere = regions.Circle, regions.Sphere
spatial.Rectangle, spatial.Box = regions.Rectangle, regions.Box

--- Ties an object's life to that of the script that is loading.
---@param world relics.World
local function owned(world, object)
  world:onUnload(function() object:close() end)
  return object
end

---@param world relics.World
---@param options relics.spatial.Options?
---@param component relics.Component
---@param axes string[]
local function newIndex(world, options, component, axes)
  support.checkOptions(options, ("spatial.index%dd"):format(#axes), "component", "fields", "query", "watches")
  options = options or {}
  local fields, watches = options.fields or axes, options.watches or {}
  return owned(world, native.newIndex(world, #axes, options.component or component, fields, options.query, watches))
end

--- Makes an index that keeps itself current.
---@param world relics.World
---@param options? relics.spatial.Options
---@return relics.spatial.Index2D
function spatial.index2d(world, options) return newIndex(world, options, spatial.Position2D, { "x", "y" }) end

--- As `index2d`, in three dimensions.
---@param world relics.World
---@param options? relics.spatial.Options
---@return relics.spatial.Index3D
function spatial.index3d(world, options) return newIndex(world, options, spatial.Position3D, { "x", "y", "z" }) end

--- Makes an empty set of points, in the world's memory.
---@param world relics.World
---@return relics.spatial.Points2D
function spatial.points2d(world) return owned(world, native.newPoints(world, 2)) end

--- As `points2d`, in three dimensions.
---@param world relics.World
---@return relics.spatial.Points3D
function spatial.points3d(world) return owned(world, native.newPoints(world, 3)) end

--- In plain Lua, as are the functions below, so that a kernel can take them in.
---@return number
local function gapSquared(from, to)
  if type(from) ~= "number" or type(to) ~= "number" then
    support.raise("bad_argument", "a coordinate must be a number")
  end
  return (to - from) ^ 2
end

---@type fun(x1: number, y1: number, x2: number, y2: number): number
function spatial.distanceSquared2d(x1, y1, x2, y2) return gapSquared(x1, x2) + gapSquared(y1, y2) end

---@type fun(x1: number, y1: number, z1: number, x2: number, y2: number, z2: number): number
function spatial.distanceSquared3d(x1, y1, z1, x2, y2, z2)
  return gapSquared(x1, x2) + gapSquared(y1, y2) + gapSquared(z1, z2)
end

---@type fun(x1: number, y1: number, x2: number, y2: number): number
function spatial.distance2d(x1, y1, x2, y2) return math.sqrt(spatial.distanceSquared2d(x1, y1, x2, y2)) end

---@type fun(x1: number, y1: number, z1: number, x2: number, y2: number, z2: number): number
function spatial.distance3d(x1, y1, z1, x2, y2, z2)
  local square = spatial.distanceSquared3d(x1, y1, z1, x2, y2, z2)
  return math.sqrt(square)
end

return spatial
