--- Works out the transform that an entity must have under a new parent, to stay where it is in the world. These are
--- the inverses of compose() in propagate.c and of compose_poses() in planar.c.
local maths = require "relics.addons.scenegraph.maths"
local support = require "relics.addons.support"

local Mat4, Quat = maths.Mat4, maths.Quat

---@class relics.scenegraph.Relative
local relative = {}

--- Raises if one of a parent's scales is zero, as nothing can then undo it. Returns the sign of each.
---@param ... number
---@return integer ...
local function signsOf(...)
  local signs = {}
  for i, scale in ipairs { ... } do
    if scale == 0 or scale ~= scale then
      support.raise("bad_argument", "keepWorld is impossible under a parent whose scale is zero or NaN")
    end
    signs[i] = scale < 0 and -1 or 1
  end
  return table.unpack(signs)
end

--- Returns a node's local transform. Both arguments are a world position, rotation and scale.
---@param own number[][]
---@param parent number[][]
---@return relics.scenegraph.Transform
function relative.in3D(own, parent)
  local origin, turn, scale = table.unpack(parent)
  local x, y, z = signsOf(table.unpack(scale))
  local q = Quat.inverse(turn) * own[2]
  return {
    position = Mat4.fromTrs({ 0, 0, 0 }, turn, scale):inverse():transformVector(maths.Vec3(own[1]) - origin),
    rotation = { y * z * q[1], x * z * q[2], x * y * q[3], q[4] },
    scale = { own[3][1] / scale[1], own[3][2] / scale[2], own[3][3] / scale[3] },
  }
end

--- Returns the numbers of a relative 2D transform. Both arguments are a world x, y, rotation and two scales.
---@param own number[]
---@param parent number[]
---@return number x, number y, number rotation, number scaleX, number scaleY
function relative.in2D(own, parent)
  local x, y, rotation, scaleX, scaleY = own[1] - parent[1], own[2] - parent[2], table.unpack(parent, 3)
  local signX, signY = signsOf(scaleX, scaleY)
  local cosine, sine = math.cos(rotation), math.sin(rotation)
  x, y = (x * cosine + y * sine) / scaleX, (y * cosine - x * sine) / scaleY
  return x, y, (own[3] - rotation) * signX * signY, own[4] / scaleX, own[5] / scaleY
end

return relative
