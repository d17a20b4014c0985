---@meta relics.addons.spatial.regions
--- Circles, spheres, rectangles and 3D boxes as region objects, for `index:region` and for a script's own tests. A
--- shape includes its border.
local support = require "relics.addons.support"

local checkNumbers = support.checkNumbers

--- A region that has all three methods.
---@class relics.spatial.Shape: relics.spatial.Region
local Shape = {}
local meta = { __name = "shape", __metatable = "shape", __index = Shape }

--- The private geometry of each shape: all points within `radius` of the bounding box from `low` to `high`. A 2D shape
--- has no z bounds, so it contains a point whatever its z is.
---@type table<relics.spatial.Shape, { low: number[], high: number[], radius: number }>
local extents = setmetatable({}, { __mode = "k" })

---@param corner any Two numbers or three.
---@return number[]
local function checkCorner(corner)
  return { checkNumbers(corner, type(corner) == "table" and rawlen(corner) == 2 and 2 or 3, "a point") }
end

--- Returns whether a shape is at most `margin` from the bounding box with these corners.
---@param self relics.spatial.Shape
---@param min number[]
---@param max number[]
---@param margin number
---@return boolean
local function reaches(self, min, max, margin)
  local extent, square = extents[self], 0
  if not extent then support.raise("bad_argument", "expected a shape (call methods with a colon)") end
  min, max = checkCorner(min), checkCorner(max)
  local radius = extent.radius + margin
  for axis, low in ipairs(extent.low) do
    local high, from, to = extent.high[axis], min[axis] or 0, max[axis] or 0
    local isValid = low <= high and from <= to -- A NaN fails too.
    if not isValid then return false end
    local gap = from > high and from - high or low > to and low - to or 0
    if gap > radius then return false end
    square = square + gap * gap
  end
  return square <= radius * radius
end

--- Returns whether the shape touches the bounding box with these corners.
---@param min number[]
---@param max number[]
---@return boolean
function Shape:intersectsBounds(min, max) return reaches(self, min, max, 0) end

--- Returns whether the shape touches the circle or sphere with this centre and radius.
---@param x number
---@param y number
---@param z number
---@param radius number
---@return boolean
function Shape:intersectsBall(x, y, z, radius)
  local centre = { x, y, z }
  return reaches(self, centre, centre, math.abs(checkNumbers({ radius }, 1, "a radius")))
end

--- Returns whether the point is inside the shape or on its border.
---@param x number
---@param y number
---@param z? number
---@return boolean
function Shape:containsPoint(x, y, z)
  local point = { x, y, z }
  return reaches(self, point, point, 0)
end

--- Returns a constructor that takes a centre and a radius if `isBall`, or else two corners.
---@param name string
---@param axes integer
---@param isBall boolean
---@return fun(...: number): relics.spatial.Shape
local function constructor(name, axes, isBall)
  local count = isBall and axes + 1 or 2 * axes
  return function(...)
    local numbers, shape = { checkNumbers({ ... }, count, name) }, setmetatable({}, meta)
    local low = table.move(numbers, 1, axes, 1, {})
    local high = isBall and low or table.move(numbers, axes + 1, count, 1, {})
    extents[shape] = { low = low, high = high, radius = isBall and math.abs(numbers[count]) or 0 }
    return shape
  end
end

--- The constructors. `Circle` and `Sphere` take a centre and a radius; `Rectangle` and `Box` take the lowest corner and
--- then the highest.
---@class relics.spatial.Shapes
local regions = {
  Circle = constructor("Circle", 2, true),
  Sphere = constructor("Sphere", 3, true),
  Rectangle = constructor("Rectangle", 2, false),
  Box = constructor("Box", 3, false),
}

return regions
