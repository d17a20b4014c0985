-- The scene graph's vectors, quaternions and matrices.
local expect = require "tests.support.expect"
local helper = require "tests.spec.addons.helper"
local scenegraph = require "relics.addons.scenegraph"

local Vec3, Quat, Mat4 = scenegraph.Vec3, scenegraph.Quat, scenegraph.Mat4
local near, raises = helper.near, expect.raises
local QUARTER = Quat.fromAxisAngle(Vec3.unitZ(), math.pi / 2)

it("does arithmetic on vectors, and takes plain arrays", function()
  local v = Vec3(1, 2, 2)
  assert.equal(Vec3(2, 3, 3), v + { 1, 1, 1 })
  assert.equal(Vec3(0, 1, 1), v - Vec3.one())
  assert.equal(Vec3(-2, -4, -4), 2 * -v)
  assert.equal(Vec3(2, 6, 8), v:hadamard { 2, 3, 4 })
  assert.equal(Vec3.unitZ(), Vec3.unitX():cross(Vec3.unitY()))
  assert.same({ 1, 2, 3, 9, 5 }, { v.x, v.z, v:length(), v:lengthSquared(), v:dot { 1, 1, 1 } })
  near({ 1 / 3, 2 / 3, 2 / 3 }, v:normalized())
  assert.equal(Vec3.zero(), Vec3(1e-11, 0, 0):normalized())
  assert.equal("Vec3(1.0, 2.0, 2.0)", tostring(v))
end)

it("turns right-handedly, the right-hand factor first", function()
  near({ 0, 1, 0 }, QUARTER:rotateVector { 1, 0, 0 })
  near({ 0, 0, 1 }, (Quat.fromAxisAngle({ 1, 0, 0 }, math.pi / 2) * QUARTER):rotateVector { 1, 0, 0 })
  near(
    { 0.03813457647485, 0.189307857412, 0.23929833774473, 0.951548524643788 },
    Quat.fromEuler(math.rad(10), math.rad(20), math.rad(30))
  )
  near(Quat.identity(), Quat(1, 2, 3, 4) * Quat(1, 2, 3, 4):inverse())
  near({ 0, 0.6, 0, 0.8 }, Quat(0, 3, 0, 4):normalized())
  assert.equal(Quat(-1, -2, -3, 4), Quat(1, 2, 3, 4):conjugate())
  assert.equal(Quat(), Quat(0, 0, 0, 0):inverse())
end)

it("keeps matrices row-major", function()
  local matrix = Mat4.fromTrs({ 1, 2, 3 }, QUARTER, { 2, 3, 4 })
  near(Mat4.fromRows { { 0, -3, 0, 1 }, { 2, 0, 0, 2 }, { 0, 0, 4, 3 }, { 0, 0, 0, 1 } }, matrix)
  near(matrix, Mat4.fromTranslation { 1, 2, 3 } * Mat4.fromRotation(QUARTER) * Mat4.fromScale { 2, 3, 4 })
  near({ 1, 4, 3 }, matrix:transformPoint { 1, 0, 0 })
  near({ 0, 2, 0 }, matrix:transformVector { 1, 0, 0 })
  assert.equal(2, matrix:get(2, 4))
  assert.equal(matrix, matrix * Mat4.identity())
end)

it("refuses misuse", function()
  raises("bad_argument", function() Vec3(1, 2) end, "3 numbers")
  raises("bad_argument", function() Mat4 { 1, 2, 3 } end, "16 numbers")
  raises("bad_argument", function() Mat4():get(0, 1) end, "1 to 4")
  raises("bad_argument", function() return Vec3() + 1 end, "3 numbers")
  raises("bad_argument", function() return Quat() * Vec3() end, "4 numbers")
  raises("bad_argument", function() Vec3().x = 1 end, "cannot be changed")
  raises("bad_argument", function() return Vec3() * Vec3() end, "hadamard")
end)
