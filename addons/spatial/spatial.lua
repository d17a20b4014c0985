---@meta relics.addons.spatial
--- Indexes of entities by position, and sets of other points, in two or three dimensions. This file has the
--- constructors and the type annotations. The searches are in C, on a bounding volume hierarchy: start at tree.h.
-- luacheck: no max comment line length (an annotation cannot be wrapped)
local native = require "relics.addons.spatial.native" --[[@as { newIndex: function, newPoints: function }]]
local regions = require "relics.addons.spatial.regions"
local relics = require "relics"
local support = require "relics.addons.support"

--- The options of `index2d` and `index3d`.
---@class relics.spatial.Options
---@field component? relics.Component Holds the positions. Default: `Position2D` or `Position3D`.
---@field fields? (string|[string, integer])[] The coordinates: fields, or elements of arrays. Default: x, y, z.
---@field query? relics.Query If given, only the entities that it matches are indexed.
---@field watches? relics.Component[] Further components that the query's `where` reads.
---@field radius? [relics.Component, string, integer?] Members are circles or spheres, with their radius in this field.
--- Members are the boxes in this component, such as `Bounds2D` or `AABB`. With `component` or `fields`, a box's centre
--- is an offset from that position.
---@field bounds? relics.Component

--- The options of `points2d` and `points3d`.
---@class relics.spatial.PointOptions
---@field extent? "radius"|"bounds" After the coordinates, `set` takes a radius, or half of each side of a box.

--- A custom shape to search. Its methods must not change the index.
---@class relics.spatial.Region
---@field containsPoint fun(self: any, x: number, y: number, z: number): boolean Tests one point; z is 0 in 2D.
--- Tests a bounding box: that of a member with an extent, or that of many members, which are all skipped if it fails.
---@field intersectsBounds? fun(self: any, min: number[], max: number[]): boolean
--- Tests a member that has a radius.
---@field intersectsBall? fun(self: any, x: number, y: number, z: number, radius: number): boolean

--- The last argument of an index's search: only the query's matches, or what the function accepts, are found.
---@alias relics.spatial.Filter relics.Query|fun(entity: relics.Entity): any

--- The last argument of a point set's search: only the ids that it accepts are found.
---@alias relics.spatial.IdFilter fun(id: integer): any

--- Receives each pair of a join: a member of one index or point set, a member of the other, and their distance.
---@alias relics.spatial.JoinVisitor fun(a: any, b: any, distance: number)

--- Maps each field that receives a total to its source: "count", or a component, a field and an optional element.
---@alias relics.spatial.Sums table<string, "count"|[relics.Component, string, integer?]>

--- The entities that have a position. It catches up with the world before each search, and arrays of entities are
--- sorted by id unless stated otherwise. Distances to members with extents are measured from their surfaces.
---@class relics.spatial.Index
--- Returns the members in a region.
---@field region fun(self: self, region: relics.spatial.Region, filter?: relics.spatial.Filter): relics.Entity[]
--- Calls `fn` once for each two members at most `distance` apart, with the lower id first.
---@field pairs fun(self: self, distance: number, fn: fun(a: relics.Entity, b: relics.Entity, distance: number), filter?: relics.spatial.Filter)
--- Calls `fn` once for each two members that touch, with the lower id first.
---@field overlaps fun(self: self, fn: fun(a: relics.Entity, b: relics.Entity), filter?: relics.spatial.Filter)
--- Calls `fn` for each member of this and each of `other` that are at most `distance` apart.
---@field pairsWith fun(self: self, other: relics.spatial.Index|relics.spatial.Points, distance: number, fn: relics.spatial.JoinVisitor, filter?: relics.spatial.Filter)
--- For each member, adds up fields of the other members within `distance`, and stores the totals in `into`.
---@field gather fun(self: self, distance: number, into: relics.Component, sums: relics.spatial.Sums)
--- Returns the number of members.
---@field count fun(self: self, filter?: relics.spatial.Filter): integer
---@field contains fun(self: self, entity: relics.Entity): boolean Returns whether the entity is a member.
--- Returns all members.
---@field entities fun(self: self, filter?: relics.spatial.Filter): relics.Entity[]
---@field invalidate fun(self: self) Makes the next search read every entity again.
---@field close fun(self: self) Frees the index.

--- An index in two dimensions.
---@class relics.spatial.Index2D: relics.spatial.Index
--- Returns the members within `radius` of a point.
---@field circle fun(self: self, x: number, y: number, radius: number, filter?: relics.spatial.Filter): relics.Entity[]
--- Returns the members between a lowest and a highest corner.
---@field rect fun(self: self, x0: number, y0: number, x1: number, y1: number, filter?: relics.spatial.Filter): relics.Entity[]
--- Returns up to `count` members, nearest first and then by id, and their distances.
---@field nearest fun(self: self, x: number, y: number, count: integer, within?: number, filter?: relics.spatial.Filter): relics.Entity[], number[]
--- Returns the first member on the way from one point to another, and the fraction of the way; or nil.
---@field raycast fun(self: self, x0: number, y0: number, x1: number, y1: number, filter?: relics.spatial.Filter): relics.Entity?, number?

--- An index in three dimensions.
---@class relics.spatial.Index3D: relics.spatial.Index
--- Returns the members within `radius` of a point.
---@field sphere fun(self: self, x: number, y: number, z: number, radius: number, filter?: relics.spatial.Filter): relics.Entity[]
--- Returns the members between a lowest and a highest corner.
---@field box fun(self: self, x0: number, y0: number, z0: number, x1: number, y1: number, z1: number, filter?: relics.spatial.Filter): relics.Entity[]
--- Returns up to `k` members, nearest first and then by id, and their distances.
---@field nearest fun(self: self, x: number, y: number, z: number, k: integer, max?: number, filter?: relics.spatial.Filter): relics.Entity[], number[]
--- Returns the first member on the way from one point to another, and the fraction of the way; or nil.
---@field raycast fun(self: self, x0: number, y0: number, z0: number, x1: number, y1: number, z1: number, filter?: relics.spatial.Filter): relics.Entity?, number?

--- A set of points that are not entities. Ids are positive integers of your choice, and arrays of them are sorted
--- unless stated otherwise.
---@class relics.spatial.Points
---@field remove fun(self: self, id: integer): boolean Removes a point, and returns whether it was there.
--- Returns the ids in a region.
---@field region fun(self: self, region: relics.spatial.Region, filter?: relics.spatial.IdFilter): integer[]
--- Calls `fn` once for each two points at most `distance` apart, with the lower id first.
---@field pairs fun(self: self, distance: number, fn: fun(a: integer, b: integer, distance: number), filter?: relics.spatial.IdFilter)
--- Calls `fn` once for each two members that touch, with the lower id first.
---@field overlaps fun(self: self, fn: fun(a: integer, b: integer), filter?: relics.spatial.IdFilter)
--- Calls `fn` for each member of this and each of `other` that are at most `distance` apart.
---@field pairsWith fun(self: self, other: relics.spatial.Index|relics.spatial.Points, distance: number, fn: relics.spatial.JoinVisitor, filter?: relics.spatial.IdFilter)
--- Returns the number of points.
---@field count fun(self: self, filter?: relics.spatial.IdFilter): integer
---@field contains fun(self: self, id: integer): boolean Returns whether the set has a point with that id.
--- Returns all ids.
---@field ids fun(self: self, filter?: relics.spatial.IdFilter): integer[]
---@field clear fun(self: self) Removes all points.
---@field close fun(self: self) Frees the set.

--- A set of points in two dimensions.
---@class relics.spatial.Points2D: relics.spatial.Points
--- Adds a point, or moves it. In a set with extents, its radius or the halves of its sides follow.
---@field set fun(self: self, id: integer, x: number, y: number, ...: number)
---@field position fun(self: self, id: integer): number?, number? Returns a point's coordinates, or nil.
--- Returns the ids within `radius` of a point.
---@field circle fun(self: self, x: number, y: number, radius: number, filter?: relics.spatial.IdFilter): integer[]
--- Returns the ids between a lowest and a highest corner.
---@field rect fun(self: self, x0: number, y0: number, x1: number, y1: number, filter?: relics.spatial.IdFilter): integer[]
--- Returns up to `count` ids, nearest first and then by id, and their distances.
---@field nearest fun(self: self, x: number, y: number, count: integer, within?: number, filter?: relics.spatial.IdFilter): integer[], number[]
--- Returns the first member on the way from one point to another, and the fraction of the way; or nil.
---@field raycast fun(self: self, x0: number, y0: number, x1: number, y1: number, filter?: relics.spatial.IdFilter): integer?, number?

--- A set of points in three dimensions.
---@class relics.spatial.Points3D: relics.spatial.Points
--- Adds a point, or moves it. In a set with extents, its radius or the halves of its sides follow.
---@field set fun(self: self, id: integer, x: number, y: number, z: number, ...: number)
---@field position fun(self: self, id: integer): number?, number?, number? Returns a point's coordinates, or nil.
--- Returns the ids within `radius` of a point.
---@field sphere fun(self: self, x: number, y: number, z: number, radius: number, filter?: relics.spatial.IdFilter): integer[]
--- Returns the ids between a lowest and a highest corner.
---@field box fun(self: self, x0: number, y0: number, z0: number, x1: number, y1: number, z1: number, filter?: relics.spatial.IdFilter): integer[]
--- Returns up to `k` ids, nearest first and then by id, and their distances.
---@field nearest fun(self: self, x: number, y: number, z: number, k: integer, max?: number, filter?: relics.spatial.IdFilter): integer[], number[]
--- Returns the first member on the way from one point to another, and the fraction of the way; or nil.
---@field raycast fun(self: self, x0: number, y0: number, z0: number, x1: number, y1: number, z1: number, filter?: relics.spatial.IdFilter): integer?, number?

local spatial = {}

local CENTERS, HALVES = { "centerX", "centerY", "centerZ" }, { "halfWidth", "halfHeight", "halfDepth" }

--- The components that an index follows by default.
spatial.Position2D = relics.component("Position2D", { x = 0, y = 0 }, { monitored = true, args = { "x", "y" } })
spatial.Position3D = relics.component(
  "Position3D",
  { x = 0, y = 0, z = 0 },
  { monitored = true, args = { "x", "y", "z" } }
)

--- Declares `f64` fields in camelCase from their snake_case names, which they keep as former names so that the saves of
--- Python Relics load.
---@param ... string
local function extents(...)
  local fields = {}
  for _, name in ipairs { ... } do
    fields[name:gsub("_(%l)", string.upper)] = relics.field.f64(0, { was = name })
  end
  return fields
end

--- Bounding boxes, for the option `bounds`.
spatial.Bounds2D =
  relics.component("Bounds2D", extents("center_x", "center_y", "half_width", "half_height"), { monitored = true })
spatial.AABB = relics.component(
  "AABB",
  extents("center_x", "center_y", "center_z", "half_width", "half_height", "half_depth"),
  { monitored = true }
)

spatial.Circle, spatial.Sphere = regions.Circle, regions.Sphere
spatial.Rectangle, spatial.Box = regions.Rectangle, regions.Box

--- Closes the object when the script that is now loading is unloaded, and returns the object.
---@param world relics.World
local function closeOnUnload(world, object)
  world:onUnload(function() object:close() end)
  return object
end

--- Returns the component that holds the members' extents, and its fields as the native index takes them.
---@param options relics.spatial.Options
---@param axes integer
---@param hasPosition boolean Whether a box's centre is an offset from a position, rather than the position itself.
---@return relics.Component?, table?
local function sizesOf(options, axes, hasPosition)
  local radius, bounds = options.radius, options.bounds
  if radius ~= nil and bounds ~= nil then support.raise("bad_argument", "give either radius or bounds, not both") end
  if radius ~= nil then
    if type(radius) ~= "table" then support.raise("bad_argument", 'radius must be { Component, "field" }') end
    return radius[1], { { radius[2], radius[3] } }
  end
  if bounds == nil then return nil, nil end
  local fields = table.move(HALVES, 1, axes, 1, {})
  return bounds, hasPosition and table.move(CENTERS, 1, axes, axes + 1, fields) or fields
end

---@param world relics.World
---@param options relics.spatial.Options?
---@param component relics.Component
---@param fields string[]
local function newIndex(world, options, component, fields)
  local axes = #fields
  local what = ("spatial.index%dd"):format(axes)
  support.checkOptions(options, what, "component", "fields", "query", "watches", "radius", "bounds")
  options = options or {}
  local hasPosition = options.component ~= nil or options.fields ~= nil or options.bounds == nil
  if not hasPosition then fields = table.move(CENTERS, 1, axes, 1, {}) end
  local sizeComponent, sizeFields = sizesOf(options, axes, hasPosition)
  component = options.component or not hasPosition and options.bounds or component
  fields = options.fields or fields
  local watches = options.watches or {}
  return closeOnUnload(
    world,
    native.newIndex(world, axes, component, fields, options.query, watches, sizeComponent, sizeFields)
  )
end

---@param world relics.World
---@param options relics.spatial.PointOptions?
---@param axes integer
local function newPoints(world, options, axes)
  if type(options) ~= "table" then options = nil end -- A surplus argument is ignored.
  support.checkOptions(options, ("spatial.points%dd"):format(axes), "extent")
  local extent = options and options.extent
  local sizes = extent == nil and 0 or extent == "radius" and 1 or extent == "bounds" and axes
  if not sizes then support.raise("bad_argument", 'extent must be "radius" or "bounds"') end
  return closeOnUnload(world, native.newPoints(world, axes, sizes))
end

--- Makes a 2D index, which keeps itself up to date with the world.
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
---@param options? relics.spatial.PointOptions
---@return relics.spatial.Points2D
function spatial.points2d(world, options) return newPoints(world, options, 2) end

--- As `points2d`, in three dimensions.
---@param world relics.World
---@param options? relics.spatial.PointOptions
---@return relics.spatial.Points3D
function spatial.points3d(world, options) return newPoints(world, options, 3) end

--- Returns the squared difference of two coordinates. It and the functions below are plain Lua so that the kernel
--- compiler can inline them.
---@return number
local function gapSquared(from, to)
  if type(from) ~= "number" or type(to) ~= "number" then
    support.raise("bad_argument", "a coordinate must be a number")
  end
  return (to - from) ^ 2
end

--- Returns the squared distance between two points in 2D.
---@type fun(x1: number, y1: number, x2: number, y2: number): number
function spatial.distanceSquared2d(x1, y1, x2, y2) return gapSquared(x1, x2) + gapSquared(y1, y2) end

--- Returns the squared distance between two points in 3D.
---@type fun(x1: number, y1: number, z1: number, x2: number, y2: number, z2: number): number
function spatial.distanceSquared3d(x1, y1, z1, x2, y2, z2)
  return gapSquared(x1, x2) + gapSquared(y1, y2) + gapSquared(z1, z2)
end

--- Returns the distance between two points in 2D.
---@type fun(x1: number, y1: number, x2: number, y2: number): number
function spatial.distance2d(x1, y1, x2, y2) return math.sqrt(spatial.distanceSquared2d(x1, y1, x2, y2)) end

--- Returns the distance between two points in 3D.
---@type fun(x1: number, y1: number, z1: number, x2: number, y2: number, z2: number): number
function spatial.distance3d(x1, y1, z1, x2, y2, z2)
  local square = spatial.distanceSquared3d(x1, y1, z1, x2, y2, z2)
  return math.sqrt(square)
end

return spatial
