---@meta relics.addons.spatial.regions
--- Shapes as objects, for `index:region` and for tests of your own. Their borders count.
local support = require "relics.addons.support"

local checkNumbers = support.checkNumbers

---@class relics.spatial.Shape: relics.spatial.Region
local Shape = {}
local meta = { __name = "shape", __metatable = "shape", __index = Shape }

--- Each shape is all that lies within `radius` of the box from `low` to `high`. A flat one has no extent along z: it
--- holds a point whatever its z is.
---@type table<relics.spatial.Shape, { low: number[], high: number[], radius: number }>
local extents = setmetatable({}, { __mode = "k" })

---@param corner any Two numbers or three.
---@return number[]
local function checkCorner(corner)
  return { checkNumbers(corner, type(corner) == "table" and rawlen(corner) == 2 and 2 or 3, "a point") }
end

---@param min number[]
---@param max number[]
---@return boolean
function Shape:intersectsBounds(min, max)
  local extent, square = extents[self], 0
  if not extent then support.raise("bad_argument", "expected a shape (call methods with a colon)") end
  min, max = checkCorner(min), checkCorner(max)
  for axis, low in ipairs(extent.low) do
    local high, from, to = extent.high[axis], min[axis] or 0, max[axis] or 0
    local isValid = low <= high and from <= to -- A NaN fails too.
    if not isValid then return false end
    local gap = from > high and from - high or low > to and low - to or 0
    if gap > extent.radius then return false end
    square = square + gap * gap
  end
  return square <= extent.radius * extent.radius
end

---@param x number
---@param y number
---@param z? number
---@return boolean
function Shape:containsPoint(x, y, z)
  local point = { x, y, z }
  return Shape.intersectsBounds(self, point, point)
end

--- Makes the constructor of a ball, from its centre and radius, or of a box, from its two corners.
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

---@class relics.spatial.Shapes
local regions = {
  Circle = constructor("Circle", 2, true),
  Sphere = constructor("Sphere", 3, true),
  Rectangle = constructor("Rectangle", 2, false),
  Box = constructor("Box", 3, false),
}

return regions
