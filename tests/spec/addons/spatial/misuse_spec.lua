-- No wrong argument crashes a call of the spatial addon.
local scene = require "tests.spec.addons.scene"
local spatial = require "relics.addons.spatial"
local sweep = require "tests.spec.addons.sweep"

local function ignore() end
local VISIT = { 5, ignore, tostring }
local REGION = { { containsPoint = function() return true end, intersectsBounds = type }, tostring }

sweep {
  populate = scene.spatial,
  modules = { spatial = spatial },
  calls = {
    ["spatial.index2d"] = function(s)
      return s.world,
        { component = s.Thing, fields = { "x", { "color", 2 } }, query = s.filtered, watches = { s.Near } }
    end,
    ["spatial.index3d"] = function(s) return s.world, { radius = { s.Thing, "color", 1 } } end,
    ["spatial.points2d"] = { "$world", { extent = "bounds" } },
    ["spatial.points3d"] = { "$world" },
    ["spatial.Circle"] = { 0, 0, 1 },
    ["spatial.Sphere"] = { 0, 0, 0, 1 },
    ["spatial.Rectangle"] = { 0, 0, 1, 1 },
    ["spatial.Box"] = { 0, 0, 0, 1, 1, 1 },
    ["spatial.distance2d"] = { 0, 0, 1, 1 },
    ["spatial.distanceSquared2d"] = { 0, 0, 1, 1 },
    ["spatial.distance3d"] = { 0, 0, 0, 1, 1, 1 },
    ["spatial.distanceSquared3d"] = { 0, 0, 0, 1, 1, 1 },
  },
  -- Both dimensions share their functions, so each kind of set is swept in one.
  objects = {
    shape = { containsPoint = { 0, 0, 0 }, intersectsBounds = { { 0, 0 }, { 1, 1 } }, intersectsBall = { 0, 0, 0, 1 } },
    index2d = {
      circle = { 0, 0, 5, "$filtered" },
      rect = { 0, 0, 5, 5 },
      sphere = false,
      box = false,
      nearest = { 0, 0, 2, 9, "$filtered" },
      raycast = { 0, 0, 9, 0, "$filtered" },
      overlaps = { ignore, "$filtered" },
      pairsWith = { "$points2d", 5, ignore, tostring },
      pairs = VISIT,
      region = REGION,
      contains = { "$entity" },
      gather = function(s) return 5, s.Near, { count = "count", x = { s.Thing, "color", 1 } } end,
    },
    points3d = {
      circle = false,
      rect = false,
      sphere = { 0, 0, 0, 5 },
      box = { 0, 0, 0, 5, 5, 5 },
      nearest = { 0, 0, 0, 2, 9, tostring },
      raycast = { 0, 0, 0, 9, 0, 0, tostring },
      overlaps = { ignore, tostring },
      pairsWith = { "$index3d", 5, ignore },
      pairs = VISIT,
      region = REGION,
      set = { 1, 0, 0, 0 },
      remove = { 1 },
      contains = { 1 },
      position = { 1 },
    },
  },
}
