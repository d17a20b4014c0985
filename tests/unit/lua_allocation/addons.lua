-- Steps of the allocation sweep: the addons that need no network.
local relics = require "relics"
local s = ...
local world, a, Position, atomic, compound = s.world, s.a, s.Position, s.atomic, s.compound

for name in ("spatial scenegraph tilegrid procedural prometheus"):gmatch "%a+" do
  atomic("require " .. name, function() require("relics.addons." .. name) end)
end

local spatial, index
local function openIndex()
  local query = s.placed:where(tostring)
  index = spatial.index2d(world, { component = Position, query = query })
end
local function crowd()
  spatial = s.addon "spatial"
  world:spawnMany(100, Position, function(entity, i) entity:write(Position, "x", 100 + i % 10, "y", i // 10) end)
end
local function search() assert(#index:circle(0, 0, 5) == 3 and #index:rect(99, -1, 200, 200) == 100) end
atomic("spatial index", openIndex, crowd)
atomic("spatial searches", function()
  search()
  assert(#index:nearest(0, 0, 50) == 50 and #index:region(spatial.Circle(0, 0, 1)) == 2 and #index:entities() == 103)
  index:pairs(1, s.ignore)
end, function()
  crowd()
  openIndex()
end, search)
local Seen = relics.component("Seen", { count = 0, x = 0 })
compound("spatial gather", function() index:gather(2, Seen, { count = "count", x = { Position, "x" } }) end, function()
  crowd()
  s.placed:set(Seen)
  openIndex()
end, search)

local function searchBodies()
  assert(index:raycast(50, 3, 200, 3, s.placed) and #index:nearest(0, 0, 70, tostring) == 70)
  assert(#index:circle(0, 0, 500, tostring) == 103)
  index:overlaps(s.ignore)
  index:pairsWith(index, 0, s.ignore, s.placed)
end
compound("spatial extents", function()
  searchBodies()
  a:write(Position, "y", 0.5)
  searchBodies()
end, function()
  crowd()
  index = spatial.index2d(world, { component = Position, radius = { Position, "y" } })
end, searchBodies)

local points
local function scatter()
  points = points or spatial.points2d(world)
  for id = 1, 100 do
    points:set(id, id % 10, id // 10)
  end
  points:pairs(1, s.ignore)
  assert(#points:circle(0, 0, 1) == 2 and #points:ids() == 100)
end
atomic("spatial points", scatter, function() spatial = s.addon "spatial" end, scatter)

local scenegraph, scene, root, leaf
local function openScene()
  scenegraph = s.addon "scenegraph"
  scene = scenegraph.new(world)
  root = scene:node("root", nil, { position = { 1, 2, 3 } })
  leaf = scene:node("leaf", root)
end
local function placesLeaf()
  local position = scene:worldTransform(scene:find(scene:path(leaf)))
  assert(position[1] == (leaf:parent() and 1 or 0))
end
atomic("scene", function() scenegraph.new(world) end, function() scenegraph = s.addon "scenegraph" end)
atomic("scene node", function() scene:node("twig", leaf, { scale = { 2, 2, 2 } }) end, openScene, placesLeaf)
atomic("scene rename", function() scene:rename(leaf, "other") end, openScene, placesLeaf)
compound("scene attach", function()
  scene:attach(a, leaf, { position = { 1, 0, 0 } })
  scene:update()
  assert(scene:worldMatrix(a) and #scene:descendants(root) == 1 and #scene:roots() == 1)
  scene:detach(a)
end, openScene, placesLeaf)

atomic("scene reparent", function() scene:reparent(leaf, root, { keepWorld = true }) end, openScene, placesLeaf)
local turret
local function placesTurret()
  scene:update()
  assert(turret:read(scenegraph.Transform2D, "x") == 3 and scene:worldTransform2D(turret) == 3)
end
compound("scene in 2D", placesTurret, function()
  openScene()
  turret = world:spawn(scenegraph.RelativeTransform2D(1), relics.ChildOf(world:spawn(scenegraph.Transform2D(2))))
end, placesTurret)

local grid
local function openGrid()
  grid = require("relics.addons.tilegrid").new(world, { chunkSize = 4 })
  grid:setTile(0, 0, "ground", 1)
end
local function keepsTile() assert(grid:tileAt(0, 0, "ground") == 1) end
compound("tile in a new chunk", function() grid:setTile(5, 6, "ground", 7) end, openGrid, keepsTile)
compound("tile layers", function()
  local chunk = grid:chunkAt(0, 0)
  grid:setLayer(chunk, "roof", { tiles = 3, zOrder = 1 })
  grid:setElevation(1, 1, 2)
  assert(#grid:layers(chunk) == 2 and #grid:tiles(chunk, "roof") == 16 and #grid:chunks() == 1)
end, openGrid, keepsTile)
local function findsWays()
  assert(#grid:path(0, 0, 3, 1) == 4 and grid:flowField(0, 0, 9):distance(3, 0) == 3 and grid:lineOfSight(0, 0, 3, 1))
end
atomic("tile searches", findsWays, openGrid, findsWays)
compound("tiles through a save", function()
  world:restore(world:snapshot())
  keepsTile()
end, openGrid, keepsTile)

local prefabs
local function openPrefabs()
  prefabs = require("relics.addons.procedural").new(world, { seed = 1, lists = { allies = { "hero" } } })
  s.write(
    "knight.procprefab.json",
    [[{"name": "knight", "params": [{"name": "level", "type": "int", "default": 1}], "graph": {
        "components": [{"type": "Hero", "fields": {"name": "rank @level"}}],
        "conditionals": [{"when": {"level": 2}, "add": [{"type": "Tag"}]}],
        "attachments": [{"from_list": "allies", "slot": "left"}, {"prefab": "squire", "slot": "right"}]}}]]
  )
  s.write("squire.procprefab.yaml", "name: squire\ngraph:\n  components:\n    - { type: Position, fields: { x: 1 } }\n")
end
local function loadPrefabs()
  openPrefabs()
  prefabs:loadDirectory(s.scratch)
end
atomic(
  "procedural load",
  function() assert(prefabs:loadDirectory(s.scratch) == 2) end,
  openPrefabs,
  function() assert(prefabs:has "knight" == prefabs:has "squire", "a folder is loaded whole or not at all") end
)
-- An edge type that is new to the registry needs an observer, which is among the last things to be allocated.
atomic("procedural load with a new edge type", function() prefabs:loadDirectory(s.scratch) end, function()
  prefabs = s.addon("procedural").new(world)
  s.write(
    "knight.procprefab.json",
    '{"name": "knight", "graph": {"attachments": [{"prefab": "a", "edge_type": "ChildOf"}]}}'
  )
  s.write("squire.procprefab.yaml", "name: squire")
end, function() assert(prefabs:has "knight" == prefabs:has "squire", "a folder is loaded whole or not at all") end)
atomic("procedural register", function() prefabs:register(prefabs:get "knight") end, loadPrefabs)
local knight
local function spawnKnight() knight = prefabs:spawn("knight", { level = 2 }) end
local function withKnight()
  loadPrefabs()
  spawnKnight()
end
-- The first spawn also makes prefabs and archetypes. Taking it back needs a little memory too.
compound(
  "procedural first spawn",
  spawnKnight,
  loadPrefabs,
  function(exhausted) assert(exhausted or world:count() == (knight and 6 or 3)) end
)
-- If the addon's own observer finds no memory left at all, there is none to despawn the finished tree with.
s.whole("procedural spawn", spawnKnight, withKnight)
compound("procedural cascade", function()
  if knight:alive() then prefabs:attachments(knight) end
  knight:despawn()
end, withKnight)

local stack
compound("states", function() stack:switch "menu" end, function()
  local states = s.addon "states"
  stack = states.new(world)
  stack:push "level"
  world:spawn(states.Scoped { state = "level" })
end)

local prometheus
atomic("metrics", function()
  local metrics = prometheus.new(world)
  world:tick(1)
  assert(metrics:text():find "relics_system_rows_total{")
end, function()
  prometheus = s.addon "prometheus"
  world:system("idle", { query = s.placed, each = s.ignore })
end)
