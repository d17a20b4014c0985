--- One of everything that the world addons give out, for the sweeps of misuse.
local procedural = require "relics.addons.procedural"
local relics = require "relics"
local scenegraph = require "relics.addons.scenegraph"
local spatial = require "relics.addons.spatial"
local tilegrid = require "relics.addons.tilegrid"

local scene = {}

function scene.definition()
  return {
    name = "knight",
    base_prefab = "unit",
    params = { { name = "rank", type = "int", default = 1, allowed_values = { 1, 2 } } },
    graph = {
      components = { { type = "Thing", fields = { text = "rank @rank" }, when = { rank = 1 } } },
      conditionals = { { when = {}, derive = { { target = "pay", operation = "add", value = "@rank" } } } },
      attachments = { { from_list = "arms", slot = "hand", inherit_params = { "rank" } } },
    },
  }
end

-- Each of these adds to a scene of tests.support.scene.

function scene.spatial(s)
  local world = s.world
  s.At, s.Near = spatial.Position2D, relics.component("Near", { count = 0, x = 0 })
  for i, entity in ipairs { s.entity, s.child } do
    entity:set(s.At(i, 0), spatial.Position3D(i, 0, 0), s.Near)
  end
  s.points2d, s.points3d = spatial.points2d(world), spatial.points3d(world)
  for id = 1, 2 do
    s.points2d:set(id, id, 0)
    s.points3d:set(id, id, 0, 0)
  end
  s.index2d, s.index3d = spatial.index2d(world, { query = s.filtered }), spatial.index3d(world)
  s.shape, s.closedIndex, s.closedPoints = spatial.Circle(0, 0, 9), spatial.index2d(world), spatial.points2d(world)
  s.closedIndex:close()
  s.closedPoints:close()
end

function scene.scenegraph(s)
  local graph = scenegraph.new(s.world)
  s.root = graph:node "root"
  s.leaf, s.closedScene = graph:node("leaf", s.root), scenegraph.new(s.world)
  graph:attach(s.child, s.leaf)
  s.closedScene:close()
  s.vec3, s.quat, s.mat4 = scenegraph.Vec3.one(), scenegraph.Quat.identity(), scenegraph.Mat4.identity()
  s.scene = graph
end

function scene.tilegrid(s)
  local grid = tilegrid.new(s.world, { chunkSize = 2 })
  grid:setTile(0, 0, "x", 1)
  grid:setTile3d(0, 0, 0, "x", 1)
  grid:setElevation(0, 0, 0.5)
  s.chunk, s.deepChunk, s.closedGrid = grid:chunk(0, 0), grid:chunk(0, 0, 0), tilegrid.new(s.world, { name = "x" })
  s.closedGrid:close()
  s.grid, s.flowField = grid, grid:flowField(0, 0, 5)
end

function scene.procedural(s)
  local prefabs = procedural.new(s.world, { seed = 1, lists = { arms = { "unit" } } })
  prefabs:register(scene.definition())
  s.knight, s.closedPrefabs = prefabs:spawn "knight", procedural.new(s.world)
  s.sword = prefabs:children(s.knight)[1]
  s.closedPrefabs:close()
  s.prefabs = prefabs
end

return scene
