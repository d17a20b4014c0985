---@meta relics.addons.spatial.regions
--- Shapes as objects, for `index:region` and for tests of your own. Their borders count.
local support = require "relics.addons.support"

--- A flat shape has no extent along z: it holds a point whatever its z is.
---@class relics.spatial.Shape: relics.spatial.Region
---@field low number[] The corners of a box, or twice the centre of a ball.
---@field high number[]
---@field radius number Zero for a box.
local Shape = {}
Shape.__index = Shape

---@param min number[]
---@param max number[]
---@return boolean
function Shape:intersectsBounds(min, max)
  local square = 0
  for axis, low in ipairs(self.low) do
    local high, from, to = self.high[axis], min[axis] or 0, max[axis] or 0
    local isValid = low <= high and from <= to -- A NaN fails too.
    if not isValid then return false end
    local gap = from > high and from - high or low > to and low - to or 0
    if gap > self.radius then return false end
    square = square + gap * gap
  end
  return square <= self.radius * self.radius
end

---@param x number
---@param y number
---@param z? number
---@return boolean
function Shape:containsPoint(x, y, z)
  local point = { x, y, z }
  return self:intersectsBounds(point, point)
end

--- Makes the constructor of a ball, from its centre and radius, or of a box, from its two corners.
---@param name string
---@param axes integer
---@param isBall boolean
---@return fun(...: number): relics.spatial.Shape
local function constructor(name, axes, isBall)
  local count = isBall and axes + 1 or 2 * axes
  return function(...)
    local numbers = { ... }
    for i = 1, count do
      if type(numbers[i]) ~= "number" then
        support.raise("bad_argument", ("%s takes %d numbers"):format(name, count))
      end
      numbers[i] = numbers[i] + 0.0
    end
    local low = table.move(numbers, 1, axes, 1, {})
    local high = isBall and low or table.move(numbers, axes + 1, count, 1, {})
    return setmetatable({ low = low, high = high, radius = isBall and math.abs(numbers[count]) or 0 }, Shape)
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
