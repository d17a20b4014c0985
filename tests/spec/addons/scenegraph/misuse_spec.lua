-- No wrong argument crashes a call of the scene graph addon.
local scene = require "tests.spec.addons.scene"
local scenegraph = require "relics.addons.scenegraph"
local sweep = require "tests.spec.addons.sweep"

local V, Q = { 1, 2, 3 }, { 0, 0, 0, 1 }
local TRANSFORM = { position = V, rotation = Q, scale = V }

local function constructor(class)
  return function(...) return (class(...)) end
end

local methods = {
  node = { "x", "$root", TRANSFORM },
  find = { "/root/leaf" },
  wouldCreateCycle = { "$root", "$leaf" },
  reparent = { "$leaf", "$root", { keepWorld = true } },
  worldTransform2D = function(s) return s.entity:set(scenegraph.RelativeTransform2D) end,
  rename = { "$leaf", "x" },
  setLocal = { "$leaf", TRANSFORM },
  attach = { "$entity", "$root", TRANSFORM },
}
for name in ("isNode path attached parent children ancestors descendants"):gmatch "%a+" do
  methods[name] = { "$leaf" }
end
for name in ("localTransform worldTransform worldMatrix detach nodeOf"):gmatch "%a+" do
  methods[name] = { "$child" }
end

-- A class is one table of methods and constructors, which ignore the receiver or are swept as a module's functions.
local Vec3, Quat, Mat4 = scenegraph.Vec3, scenegraph.Quat, scenegraph.Mat4
local modules = {
  scenegraph = scenegraph,
  Vec3 = { new = constructor(Vec3) },
  Quat = { new = constructor(Quat) },
  Mat4 = { new = constructor(Mat4) },
}
local calls = { ["scenegraph.new"] = { "$world" }, ["Vec3.new"] = V, ["Quat.new"] = { Q }, ["Mat4.new"] = { "$mat4" } }
local objects = {
  scene = methods,
  vec3 = { __add = { V }, __sub = { V }, __mul = { 2 }, dot = { V }, cross = { V }, hadamard = { V } },
  quat = { __mul = { Q }, rotateVector = { V } },
  mat4 = { __mul = { "$mat4" }, get = { 1, 4 }, transformPoint = { V }, transformVector = { V } },
}
for class, makers in pairs {
  Vec3 = {},
  Quat = { fromAxisAngle = { V, 1 }, fromEuler = V },
  Mat4 = {
    fromRows = { { Q, Q, Q, Q } },
    fromTrs = { V, Q, V },
    fromTranslation = { V },
    fromRotation = { Q },
    fromScale = { V },
  },
} do
  local object = objects[class:lower()]
  object.__newindex, object.__index, object.__eq = false, { "x" }, { V }
  for name, arguments in pairs(makers) do
    object[name], modules[class][name], calls[class .. "." .. name] = false, scenegraph[class][name], arguments
  end
end

sweep {
  populate = scene.scenegraph,
  modules = modules,
  calls = calls,
  objects = objects,
  methods = { vec3 = Vec3, quat = Quat, mat4 = Mat4 },
}
