-- No wrong argument crashes a call of the tile grid addon.
local scene = require "tests.spec.addons.scene"
local sweep = require "tests.spec.addons.sweep"
local tilegrid = require "relics.addons.tilegrid"

local methods = {
  chunk = { 0, 0, 0 },
  addChunk = { 5, 5, 5 },
  moveChunk = { "$deepChunk", 5, 5, 5 },
  chunkCenter = { 0, 0, 0 },
  isDirty = { "$chunk" },
  markClean = { "$chunk" },
  layers = { "$chunk" },
  setLayer = { "$chunk", "text", { tiles = { 1, 2, 3, 4 }, zOrder = 1, affectedByElevation = false } },
  removeLayer = { "$chunk", "x" },
  tiles = { "$chunk", "x" },
  tileBytes = { "$chunk", "x" },
  setSurface = { "$chunk", "collision", { 1, 2, 3, 4 } },
  surface = { "$chunk", "elevation" },
  path = { 0, 0, 1, 1, { diagonal = true, limit = 9 } },
  flowField = { 0, 0, 5 },
  lineOfSight = { 0, 0, 1, 1 },
}
for name, rest in pairs {
  locate = {},
  chunkAt = {},
  tileAt = { "x", 0 },
  setTile = { "x", 7 },
  elevationAt = {},
  setElevation = { 0.5 },
  collisionAt = {},
  setCollision = { 0.5 },
} do
  methods[name], methods[name .. "3d"] = { 0, 0, table.unpack(rest) }, { 0, 0, 0, table.unpack(rest) }
end

sweep {
  populate = scene.tilegrid,
  modules = { tilegrid = tilegrid },
  calls = { ["tilegrid.new"] = { "$world", { chunkSize = 2, chunkDepth = 2, tileSize = 0.5, name = "default" } } },
  objects = { grid = methods, flowField = { direction = { 1, 1 }, distance = { 1, 1 } } },
}
