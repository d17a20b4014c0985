---@meta relics.addons.scenegraph.maths
--- Vectors, quaternions and matrices. Each is an array of floats with a metatable, so it fits an array field, and
--- any array of the right length can be an operand. No operation changes its operands.
local support = require "relics.addons.support"

local TINY = 1e-10

---@class relics.Vec3: { [integer]: number }
---@field x number
---@field y number
---@field z number
---@operator add(number[]): relics.Vec3
---@operator sub(number[]): relics.Vec3
---@operator mul(number): relics.Vec3
---@operator unm: relics.Vec3
---@overload fun(x?: number|number[], y?: number, z?: number): relics.Vec3
local Vec3 = {}

--- In the order x, y, z, w. `a * b` applies b first.
---@class relics.Quat: { [integer]: number }
---@field x number
---@field y number
---@field z number
---@field w number
---@operator mul(number[]): relics.Quat
---@overload fun(x?: number|number[], y?: number, z?: number, w?: number): relics.Quat
local Quat = {}

--- Row-major, acting on column vectors.
---@class relics.Mat4: { [integer]: number }
---@operator mul(number[]): relics.Mat4
---@overload fun(numbers?: number[]): relics.Mat4
local Mat4 = {}

--- Makes a class callable, with numbers, an array of them or nothing, and returns its instances' metatable.
---@param class any
---@param name string
---@param default number[]
---@param axes table<string, integer>
---@return metatable
local function define(class, name, default, axes)
  local meta = { __name = name }
  function meta.__index(value, key) return class[key] or rawget(value, axes[key] or 0) end
  function meta.__newindex() support.raise("bad_argument", ("a %s cannot be changed: make a new one"):format(name)) end
  function meta.__tostring(value) return ("%s(%s)"):format(name, table.concat(value, ", ")) end
  function meta.__eq(a, b)
    for i = 1, #default do
      if a[i] ~= b[i] then return false end
    end
    return #a == #b
  end

  local function construct(_, first, ...)
    local given, numbers = first == nil and default or first, {}
    if type(given) ~= "table" and type(given) ~= "userdata" then given = { first, ... } end
    for i = 1, math.max(#given, #default) do
      if i > #default or i > #given or type(given[i]) ~= "number" then
        support.raise("bad_argument", ("a %s needs %d numbers"):format(name, #default))
      end
      numbers[i] = given[i] * 1.0
    end
    return setmetatable(numbers, meta)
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

function vec3Meta.__add(a, b) return vec3(a[1] + b[1], a[2] + b[2], a[3] + b[3]) end
function vec3Meta.__sub(a, b) return vec3(a[1] - b[1], a[2] - b[2], a[3] - b[3]) end
function vec3Meta.__unm(v) return vec3(-v[1], -v[2], -v[3]) end

function vec3Meta.__mul(v, factor)
  if type(v) == "number" then
    v, factor = factor, v
  end
  if type(factor) ~= "number" then support.raise("bad_argument", "a Vec3 is multiplied by a number: see hadamard") end
  return vec3(v[1] * factor, v[2] * factor, v[3] * factor)
end

function Vec3.zero() return vec3(0.0, 0.0, 0.0) end
function Vec3.one() return vec3(1.0, 1.0, 1.0) end
function Vec3.unitX() return vec3(1.0, 0.0, 0.0) end
function Vec3.unitY() return vec3(0.0, 1.0, 0.0) end
function Vec3.unitZ() return vec3(0.0, 0.0, 1.0) end

---@param v number[]
---@return number
function Vec3:dot(v) return self[1] * v[1] + self[2] * v[2] + self[3] * v[3] end

---@param v number[]
function Vec3:cross(v)
  return vec3(self[2] * v[3] - self[3] * v[2], self[3] * v[1] - self[1] * v[3], self[1] * v[2] - self[2] * v[1])
end

--- The product on each axis.
---@param v number[]
function Vec3:hadamard(v) return vec3(self[1] * v[1], self[2] * v[2], self[3] * v[3]) end

function Vec3:lengthSquared() return self:dot(self) end
function Vec3:length() return math.sqrt(self:dot(self)) end

--- Of length 1, or zero if it is too short to have a direction.
function Vec3:normalized()
  local length = self:length()
  return length < TINY and Vec3.zero() or vec3(self[1] / length, self[2] / length, self[3] / length)
end

function quatMeta.__mul(p, q)
  return quat(
    p[4] * q[1] + p[1] * q[4] + p[2] * q[3] - p[3] * q[2],
    p[4] * q[2] - p[1] * q[3] + p[2] * q[4] + p[3] * q[1],
    p[4] * q[3] + p[1] * q[2] - p[2] * q[1] + p[3] * q[4],
    p[4] * q[4] - p[1] * q[1] - p[2] * q[2] - p[3] * q[3]
  )
end

function Quat.identity() return quat(0.0, 0.0, 0.0, 1.0) end

--- A right-handed turn about an axis of length 1.
---@param axis number[]
---@param radians number
function Quat.fromAxisAngle(axis, radians)
  local sine = math.sin(radians / 2)
  return quat(axis[1] * sine, axis[2] * sine, axis[3] * sine, math.cos(radians / 2))
end

--- Turns about X, then Y, then Z, in radians.
---@type fun(x: number, y: number, z: number): relics.Quat
function Quat.fromEuler(x, y, z)
  return Quat.fromAxisAngle({ 0, 0, 1 }, z) * Quat.fromAxisAngle({ 0, 1, 0 }, y) * Quat.fromAxisAngle({ 1, 0, 0 }, x)
end

---@param q relics.Quat
local function squaredNorm(q) return q[1] * q[1] + q[2] * q[2] + q[3] * q[3] + q[4] * q[4] end

---@param q relics.Quat
---@param divisor number
local function divided(q, divisor)
  if divisor < TINY then return Quat.identity() end
  return quat(q[1] / divisor, q[2] / divisor, q[3] / divisor, q[4] / divisor)
end

function Quat:conjugate() return quat(-self[1], -self[2], -self[3], self[4]) end
function Quat:inverse() return divided(self:conjugate(), squaredNorm(self)) end
function Quat:normalized() return divided(self, math.sqrt(squaredNorm(self))) end

---@param v number[]
---@return relics.Vec3
function Quat:rotateVector(v)
  local axis = vec3(self[1], self[2], self[3])
  local twice = axis:cross(v) * 2
  return twice * self[4] + v + axis:cross(twice)
end

function mat4Meta.__mul(a, b)
  local product = {}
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

function Mat4.identity() return Mat4() end

---@param rows number[][]
function Mat4.fromRows(rows)
  local numbers = {}
  for _, row in ipairs(rows) do
    if #row ~= 4 then support.raise("bad_argument", "each row of a Mat4 needs 4 numbers") end
    table.move(row, 1, 4, #numbers + 1, numbers)
  end
  return Mat4(numbers)
end

--- Scales, then rotates, then translates.
---@type fun(position: number[], rotation: number[], scale: number[]): relics.Mat4
function Mat4.fromTrs(position, rotation, scale)
  local turn = Quat(rotation)
  local x = turn:rotateVector { scale[1], 0, 0 }
  local y = turn:rotateVector { 0, scale[2], 0 }
  local z = turn:rotateVector { 0, 0, scale[3] }
  local function row(i) return { x[i], y[i], z[i], position[i] } end
  return Mat4.fromRows { row(1), row(2), row(3), { 0, 0, 0, 1 } }
end

---@param position number[]
function Mat4.fromTranslation(position) return Mat4.fromTrs(position, Quat.identity(), Vec3.one()) end

---@param rotation number[]
function Mat4.fromRotation(rotation) return Mat4.fromTrs(Vec3.zero(), rotation, Vec3.one()) end

---@param scale number[]
function Mat4.fromScale(scale) return Mat4.fromTrs(Vec3.zero(), Quat.identity(), scale) end

---@param row integer From 1 to 4.
---@param column integer From 1 to 4.
---@return number
function Mat4:get(row, column)
  if not (row >= 1 and row <= 4 and column >= 1 and column <= 4) then
    support.raise("bad_argument", "the rows and columns of a Mat4 run from 1 to 4")
  end
  return self[4 * (row - 1) + column]
end

--- Transforms a direction, which translation does not affect.
---@param v number[]
function Mat4:transformVector(v)
  local x, y, z = v[1], v[2], v[3]
  return vec3(
    self[1] * x + self[2] * y + self[3] * z,
    self[5] * x + self[6] * y + self[7] * z,
    self[9] * x + self[10] * y + self[11] * z
  )
end

--- Transforms a point, with no perspective divide.
---@param point number[]
---@return relics.Vec3
function Mat4:transformPoint(point) return self:transformVector(point) + { self[4], self[8], self[12] } end

return { Vec3 = Vec3, Quat = Quat, Mat4 = Mat4 }
