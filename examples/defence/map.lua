-- The tile map, and the road across it.
local relics = require "relics"
local tilegrid = require "relics.addons.tilegrid"
local types = require "types"

local map = { TILE = 25, COLUMNS = 32, ROWS = 18 }

local GRASS, ROAD, MUD, BUILT = 0, 1, 2, 3
local COLOURS = { [GRASS] = { 38, 66, 48 }, [ROAD] = { 118, 102, 78 }, [MUD] = { 82, 62, 44 } }
local CORNERS = { { 0, 3 }, { 25, 3 }, { 25, 8 }, { 5, 8 }, { 5, 14 }, { 29, 14 } }

map.KEEP = CORNERS[#CORNERS]

local Ground = relics.component "Ground"

--- The middle of a tile, as the fields of a Position.
---@param tile integer[] Its column and row.
---@return { x: number, y: number }
function map.centre(tile) return { x = (tile[1] + 0.5) * map.TILE, y = (tile[2] + 0.5) * map.TILE } end

--- The corners of the road, in pixels.
---@type { x: number, y: number }[]
map.PATH = {}
for i, corner in ipairs(CORNERS) do
  map.PATH[i] = map.centre(corner)
end

---@param world relics.World
function map.install(world) return tilegrid.new(world, { tileSize = map.TILE }) end

local function layRoad(world, grid)
  for i = 2, #map.PATH do
    local from, to = map.PATH[i - 1], map.PATH[i]
    for x = math.min(from.x, to.x), math.max(from.x, to.x), map.TILE do
      for y = math.min(from.y, to.y), math.max(from.y, to.y), map.TILE do
        local muddy = world:random() < 0.15
        grid:setTile(x, y, "ground", muddy and MUD or ROAD)
        grid:setCollision(x, y, muddy and 0.5 or 1)
      end
    end
  end
end

--- Lays the tiles, and gives each a box for the engine to draw.
---@param world relics.World
function map.build(world, grid)
  layRoad(world, grid)
  for row = 0, map.ROWS - 1 do
    for column = 0, map.COLUMNS - 1 do
      local at = map.centre { column, row }
      local tile = math.max(grid:tileAt(at.x, at.y, "ground", GRASS), GRASS)
      grid:setTile(at.x, at.y, "ground", tile)
      local size = tile == GRASS and map.TILE - 1 or map.TILE
      world:spawn(Ground, types.Position(at), types.Box { width = size, height = size, colour = COLOURS[tile] })
    end
  end
end

--- Marks the tile under a point as built on.
---@return { x: number, y: number }? centre Nil unless it was free grass.
function map.claim(grid, x, y)
  if grid:tileAt(x, y, "ground", BUILT) ~= GRASS then return nil end
  grid:setTile(x, y, "ground", BUILT)
  return map.centre { x // map.TILE, y // map.TILE }
end

return map
