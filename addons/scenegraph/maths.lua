---@meta relics.addons.scenegraph.maths
--- Vectors, quaternions and matrices. Each is an array of floats with a metatable, so it fits an array field, and
--- any array of the right length can be an operand. No operation changes its operands.
local support = require "relics.addons.support"

local TINY = 1e-10
local checkNumbers, raise = support.checkNumbers, support.raise

--- A vector in three dimensions.
---@class relics.Vec3: { [integer]: number }
---@field x number Element 1.
---@field y number Element 2.
---@field z number Element 3.
---@operator add(number[]): relics.Vec3
---@operator sub(number[]): relics.Vec3
---@operator mul(number): relics.Vec3
---@operator unm: relics.Vec3
---@overload fun(x?: number|number[], y?: number, z?: number): relics.Vec3
local Vec3 = {}

--- A quaternion, stored in the order x, y, z, w. The rotation `a * b` applies b first.
---@class relics.Quat: { [integer]: number }
---@field x number Element 1.
---@field y number Element 2.
---@field z number Element 3.
---@field w number Element 4, the scalar term.
---@operator mul(number[]): relics.Quat
---@overload fun(x?: number|number[], y?: number, z?: number, w?: number): relics.Quat
local Quat = {}

--- A 4 by 4 matrix, stored row-major, that acts on column vectors.
---@class relics.Mat4: { [integer]: number }
---@operator mul(number[]): relics.Mat4
---@overload fun(numbers?: number[]): relics.Mat4
local Mat4 = {}

--- Makes a class callable as a constructor, which takes numbers, an array of them, or nothing for `default`. Returns
--- the metatable of its instances. `axes` maps names such as "x" to element indices.
---@param class any
---@param name string
---@param default number[]
---@param axes table<string, integer>
---@return metatable
local function define(class, name, default, axes)
  local meta, count, what = { __name = name }, #default, "a " .. name
  function meta.__index(value, key)
    if axes[key] and type(value) == "table" then return rawget(value, axes[key]) end
    return class[key]
  end
  function meta.__newindex() raise("bad_argument", what .. " cannot be changed: make a new one") end
  function meta.__tostring(value)
    return ("%s(%s)"):format(name, table.concat({ checkNumbers(value, count, what) }, ", "))
  end
  function meta.__eq(a, b)
    if type(a) ~= "table" or type(b) ~= "table" or rawlen(a) ~= rawlen(b) then return false end
    for i = 1, count do
      if rawget(a, i) ~= rawget(b, i) then return false end
    end
    return true
  end

  local function construct(_, first, ...)
    local given = select("#", ...) > 0 and { first, ... } or first == nil and default or first
    return setmetatable({ checkNumbers(given, count, what) }, meta)
  end
  setmetatable(class, { __call = construct })
  return meta
end

local vec3Meta = define(Vec3, "Vec3", { 0, 0, 0 }, { x = 1, y = 2, z = 3 })
local quatMeta = define(Quat, "Quat", { 0, 0, 0, 1 }, { x = 1, y = 2, z = 3, w = 4 })
local mat4Meta = define(Mat4, "Mat4", { 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1 }, {})

---@type fun(x: number, y: number, z: number): relics.Vec3
local function vec3(x, y, z) return setmetatable({ x, y, z }, vec3Meta) end

---@type fun(x: number, y: number, z: number, w: number): relics.Quat
local function quat(x, y, z, w) return setmetatable({ x, y, z, w }, quatMeta) end

---@type fun(vector: any): number, number, number
local function xyz(vector) return checkNumbers(vector, 3, "a vector") end

---@type fun(rotation: any): number, number, number, number
local function xyzw(rotation) return checkNumbers(rotation, 4, "a quaternion") end

---@type fun(matrix: any): number[]
local function elementsOf(matrix) return { checkNumbers(matrix, 16, "a matrix") } end

-- Vec3

function vec3Meta.__add(a, b)
  local ax, ay, az = xyz(a)
  local bx, by, bz = xyz(b)
  return vec3(ax + bx, ay + by, az + bz)
end

function vec3Meta.__sub(a, b)
  local ax, ay, az = xyz(a)
  local bx, by, bz = xyz(b)
  return vec3(ax - bx, ay - by, az - bz)
end

function vec3Meta.__mul(v, factor)
  if type(v) == "number" then
    v, factor = factor, v
  end
  if type(factor) ~= "number" then raise("bad_argument", "a Vec3 is multiplied by a number: see hadamard") end
  local x, y, z = xyz(v)
  return vec3(x * factor, y * factor, z * factor)
end

function vec3Meta.__unm(v) return vec3Meta.__mul(v, -1) end

--- Returns (0, 0, 0).
function Vec3.zero() return vec3(0.0, 0.0, 0.0) end

--- Returns (1, 1, 1).
function Vec3.one() return vec3(1.0, 1.0, 1.0) end

--- Returns (1, 0, 0).
function Vec3.unitX() return vec3(1.0, 0.0, 0.0) end

--- Returns (0, 1, 0).
function Vec3.unitY() return vec3(0.0, 1.0, 0.0) end

--- Returns (0, 0, 1).
function Vec3.unitZ() return vec3(0.0, 0.0, 1.0) end

--- Returns the dot product.
---@param v number[]
---@return number
function Vec3:dot(v)
  local ax, ay, az = xyz(self)
  local bx, by, bz = xyz(v)
  return ax * bx + ay * by + az * bz
end

---@type fun(ax: number, ay: number, az: number, bx: number, by: number, bz: number): number, number, number
local function cross(ax, ay, az, bx, by, bz) return ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx end

--- Returns the cross product.
---@param v number[]
function Vec3:cross(v)
  local x, y, z = xyz(self)
  return vec3(cross(x, y, z, xyz(v)))
end

--- Returns the element-wise product.
---@param v number[]
function Vec3:hadamard(v)
  local ax, ay, az = xyz(self)
  local bx, by, bz = xyz(v)
  return vec3(ax * bx, ay * by, az * bz)
end

--- Returns the square of the length.
---@return number
function Vec3:lengthSquared()
  local x, y, z = xyz(self)
  return x * x + y * y + z * z
end

--- Returns the Euclidean length.
function Vec3:length() return math.sqrt(Vec3.lengthSquared(self)) end

--- Returns the vector scaled to length 1, or the zero vector if it is too short to have a direction.
function Vec3:normalized()
  local length, x, y, z = Vec3.length(self), xyz(self)
  return length < TINY and Vec3.zero() or vec3(x / length, y / length, z / length)
end

-- Quat

function quatMeta.__mul(p, q)
  local px, py, pz, pw = xyzw(p)
  local qx, qy, qz, qw = xyzw(q)
  return quat(
    pw * qx + px * qw + py * qz - pz * qy,
    pw * qy - px * qz + py * qw + pz * qx,
    pw * qz + px * qy - py * qx + pz * qw,
    pw * qw - px * qx - py * qy - pz * qz
  )
end

--- Returns the rotation that changes nothing.
function Quat.identity() return quat(0.0, 0.0, 0.0, 1.0) end

--- Returns a right-handed rotation about an axis, which must have length 1.
---@param axis number[]
---@param radians number
function Quat.fromAxisAngle(axis, radians)
  if type(radians) ~= "number" then raise("bad_argument", "an angle must be a number, got " .. type(radians)) end
  local sine, x, y, z = math.sin(radians / 2), xyz(axis)
  return quat(x * sine, y * sine, z * sine, math.cos(radians / 2))
end

--- Returns the rotation about X, then Y, then Z, by angles in radians.
---@type fun(x: number, y: number, z: number): relics.Quat
function Quat.fromEuler(x, y, z)
  return Quat.fromAxisAngle({ 0, 0, 1 }, z) * Quat.fromAxisAngle({ 0, 1, 0 }, y) * Quat.fromAxisAngle({ 1, 0, 0 }, x)
end

---@param q relics.Quat
local function squaredNorm(q)
  local x, y, z, w = xyzw(q)
  return x * x + y * y + z * z + w * w
end

---@param q relics.Quat
---@param divisor number
local function divided(q, divisor)
  if divisor < TINY then return Quat.identity() end
  local x, y, z, w = xyzw(q)
  return quat(x / divisor, y / divisor, z / divisor, w / divisor)
end

--- Returns the conjugate, which for a unit quaternion is the opposite rotation.
function Quat:conjugate()
  local x, y, z, w = xyzw(self)
  return quat(-x, -y, -z, w)
end

--- Returns the inverse, or the identity if the quaternion is nearly zero.
function Quat:inverse() return divided(Quat.conjugate(self), squaredNorm(self)) end

--- Returns the quaternion scaled to length 1, or the identity if it is nearly zero.
function Quat:normalized() return divided(self, math.sqrt(squaredNorm(self))) end

--- Returns the vector rotated by this quaternion, which should have length 1.
---@param v number[]
---@return relics.Vec3
function Quat:rotateVector(v)
  local qx, qy, qz, w = xyzw(self)
  local x, y, z = xyz(v)
  local tx, ty, tz = cross(qx, qy, qz, 2 * x, 2 * y, 2 * z)
  local ux, uy, uz = cross(qx, qy, qz, tx, ty, tz)
  return vec3(x + w * tx + ux, y + w * ty + uy, z + w * tz + uz)
end

-- Mat4

function mat4Meta.__mul(left, right)
  local a, b, product = elementsOf(left), elementsOf(right), {}
  for row = 0, 12, 4 do
    for column = 1, 4 do
      local sum = 0.0
      for i = 0, 3 do
        sum = sum + a[row + i + 1] * b[4 * i + column]
      end
      product[row + column] = sum
    end
  end
  return setmetatable(product, mat4Meta)
end

--- Returns the identity matrix.
function Mat4.identity() return Mat4() end

--- Makes a matrix from four rows of four numbers.
---@param rows number[][]
function Mat4.fromRows(rows)
  if type(rows) ~= "table" or rawlen(rows) ~= 4 then raise("bad_argument", "a Mat4 needs 4 rows") end
  local elements = {}
  for i = 1, 4 do
    table.move({ checkNumbers(rows[i], 4, "each row of a Mat4") }, 1, 4, #elements + 1, elements)
  end
  return setmetatable(elements, mat4Meta)
end

--- Returns the matrix that scales, then rotates, then translates.
---@type fun(position: number[], rotation: number[], scale: number[]): relics.Mat4
function Mat4.fromTrs(position, rotation, scale)
  local quaternion, px, py, pz = quat(xyzw(rotation)), xyz(position)
  local sx, sy, sz = xyz(scale)
  local x, y, z =
    quaternion:rotateVector { sx, 0, 0 }, quaternion:rotateVector { 0, sy, 0 }, quaternion:rotateVector { 0, 0, sz }
  return Mat4 { x[1], y[1], z[1], px, x[2], y[2], z[2], py, x[3], y[3], z[3], pz, 0, 0, 0, 1 }
end

--- Returns a matrix that only translates.
---@param position number[]
function Mat4.fromTranslation(position) return Mat4.fromTrs(position, Quat.identity(), Vec3.one()) end

--- Returns a matrix that only rotates, by a quaternion.
---@param rotation number[]
function Mat4.fromRotation(rotation) return Mat4.fromTrs(Vec3.zero(), rotation, Vec3.one()) end

--- Returns a matrix that only scales.
---@param scale number[]
function Mat4.fromScale(scale) return Mat4.fromTrs(Vec3.zero(), Quat.identity(), scale) end

--- Returns one element.
---@param row integer From 1 to 4.
---@param column integer From 1 to 4.
---@return number
function Mat4:get(row, column)
  row, column = support.checkInteger(row, "a row", 1, 4), support.checkInteger(column, "a column", 1, 4)
  return elementsOf(self)[4 * (row - 1) + column]
end

local abs = math.abs

--- For each row or column, from 0, the three others.
local OTHERS = { [0] = { 1, 2, 3 }, { 0, 2, 3 }, { 0, 1, 3 }, { 0, 1, 2 } }

--- A determinant that is smaller than this part of its terms is only rounding error.
local SINGULAR = 2 ^ -48

--- Returns the cofactor of an element, and the sum of the sizes of its terms. The row and column count from 0.
---@type fun(m: number[], row: integer, column: integer): number, number
local function cofactor(m, row, column)
  local rows, columns = OTHERS[row], OTHERS[column]
  local function line(i)
    local at = 4 * rows[i] + 1
    return m[at + columns[1]], m[at + columns[2]], m[at + columns[3]]
  end
  local ax, ay, az = line(1)
  local bx, by, bz = line(2)
  local cx, cy, cz = line(3)
  local x, y, z = cross(bx, by, bz, cx, cy, cz)
  local size = abs(ax) * (abs(by * cz) + abs(bz * cy))
    + abs(ay) * (abs(bz * cx) + abs(bx * cz))
    + abs(az) * (abs(bx * cy) + abs(by * cx))
  return (ax * x + ay * y + az * z) * (-1) ^ (row + column), size
end

--- Returns the inverse. It raises if there is none, as when a scale is zero.
---@return relics.Mat4
function Mat4:inverse()
  local m, inverse, determinant, terms = elementsOf(self), {}, 0.0, 0.0
  for i = 0, 15 do
    local row, column = i % 4, i // 4
    local value, size = cofactor(m, row, column)
    inverse[i + 1] = value
    if row == 0 then
      determinant, terms = determinant + m[column + 1] * value, terms + abs(m[column + 1]) * size
    end
  end
  if abs(determinant) <= SINGULAR * terms then determinant = 0.0 end
  for i = 1, 16 do
    inverse[i] = inverse[i] / determinant + 0.0 -- The sum turns -0 into 0.
    local isFinite = abs(inverse[i]) < math.huge -- A NaN fails too.
    if not isFinite then raise("bad_argument", "the matrix has no inverse: it is singular, or is not finite") end
  end
  return setmetatable(inverse, mat4Meta)
end

---@param matrix relics.Mat4
---@param v number[]
---@param isPoint boolean
local function transform(matrix, v, isPoint)
  local m, x, y, z = elementsOf(matrix), xyz(v)
  local function row(at) return m[at] * x + m[at + 1] * y + m[at + 2] * z + (isPoint and m[at + 3] or 0) end
  return vec3(row(1), row(5), row(9))
end

--- Transforms a direction, which translation does not affect.
---@param v number[]
function Mat4:transformVector(v) return transform(self, v, false) end

--- Transforms a point, with no perspective divide.
---@param point number[]
function Mat4:transformPoint(point) return transform(self, point, true) end

return { Vec3 = Vec3, Quat = Quat, Mat4 = Mat4 }
