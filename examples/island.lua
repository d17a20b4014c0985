-- An island on a tile grid, with a renderer that redraws only the chunks that have changed.
--
--   relics-lua examples/island.lua
local relics = require "relics"
local tilegrid = require "relics.addons.tilegrid"

local WATER, SAND, GRASS, ROCK, TREE = 0, 1, 2, 3, 4
local LOOKS = { [WATER] = "~", [SAND] = ".", [GRASS] = ",", [ROCK] = "^", [TREE] = "T" }

local world = relics.newWorld { seed = 7 }
local grid = tilegrid.new(world, { chunkSize = 8 })

for y = -8, 7 do
  for x = -24, 23 do
    local height = 1 - math.sqrt((x / 22) ^ 2 + (y / 7) ^ 2) + 0.12 * math.sin(x * 0.6) * math.cos(y * 0.9)
    local ground = height < 0.1 and WATER or height < 0.25 and SAND or height < 0.75 and GRASS or ROCK
    grid:setTile(x, y, "ground", ground)
    grid:setElevation(x, y, math.max(height, 0))
    grid:setCollision(x, y, ground == WATER and 0 or ground == SAND and 0.5 or 1)
    if ground == GRASS and world:random() < 0.2 then grid:setTile(x, y, "plants", TREE) end
  end
end

-- In place of a texture, each chunk has a string with a character for each tile.
local textures = {}

local function bake()
  local dirty = grid:dirtyChunks()
  for _, chunk in ipairs(dirty) do
    local picture = {}
    for _, layer in ipairs(grid:layers(chunk)) do
      for cell, tile in ipairs(grid:tiles(chunk, layer.name)) do
        picture[cell] = LOOKS[tile] or picture[cell]
      end
    end
    textures[chunk] = table.concat(picture)
    grid:markClean(chunk)
  end
  print(("baked %d of %d chunks"):format(#dirty, grid:count()))
end

bake()
for y = -8, 7 do
  for x = -24, 23, grid.chunkSize do
    local _, _, _, row = grid:locate(x, y)
    local texture = textures[grid:chunkAt(x, y)]
    io.write(texture:sub(row * grid.chunkSize + 1, (row + 1) * grid.chunkSize))
  end
  io.write "\n"
end

local beforeTheFlood = world:snapshot()
grid:setTile(0, 0, "ground", WATER)
bake()
world:restore(beforeTheFlood)
print(
  ("after the rollback the summit is '%s' again, %.2f high"):format(
    LOOKS[grid:tileAt(0, 0, "ground")],
    grid:elevationAt(0, 0)
  )
)
