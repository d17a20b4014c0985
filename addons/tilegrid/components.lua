---@meta relics.addons.tilegrid.components
--- What a chunk is made of, and how its layers are saved.
local blocks = require "relics.addons.tilegrid.block"
local relics = require "relics"
local support = require "relics.addons.support"

local field = relics.field
local components = {}

---@class relics.tilegrid.Style
---@field zOrder integer
---@field affectedByElevation boolean

--- The value of `ChunkLayers.layers`. In a save, each block is its little-endian bytes.
---@class relics.tilegrid.Layers
---@field tiles table<string, relics.tilegrid.Block> The visual layers, by name.
---@field styles table<string, relics.tilegrid.Style>
---@field surfaces table<string, relics.tilegrid.Block> "elevation" and "collision".
---@field cleanIn? integer The id of the chunk in which a renderer has seen them as they are. It is never saved, so
---drawing changes neither a world's hash nor its replay, and a clone starts dirty.

--- What the cells of each surface hold until they are set.
components.SURFACE_DEFAULTS = { elevation = 0.0, collision = 1.0 }

---@param group any
---@param test fun(name: any, member: any): any
---@return boolean
local function holdsOnly(group, test)
  if type(group) ~= "table" then return false end
  for name, member in next, group do
    if not test(name, member) then return false end
  end
  return true
end

local function isLayer(name) return type(name) == "string" and name ~= "" end
local function isSurface(name) return components.SURFACE_DEFAULTS[name] end
local function isStyle(_, style)
  return type(style) == "table"
    and math.type(style.zOrder) == "integer"
    and type(style.affectedByElevation) == "boolean"
end

--- Whether a value has the form of layers, whatever is in the place of its blocks.
---@param layers any
---@return boolean
function components.areLayers(layers)
  return type(layers) == "table"
    and holdsOnly(layers.tiles, isLayer)
    and holdsOnly(layers.styles, isStyle)
    and holdsOnly(layers.surfaces, isSurface)
end

---@param code string Of the error if they are malformed.
---@param convert fun(block: any, holdsTiles: boolean): any
local function converter(code, convert)
  return function(layers)
    if not components.areLayers(layers) then support.raise(code, "a chunk's layers are damaged") end
    local converted = { tiles = {}, styles = layers.styles, surfaces = {} }
    for _, group in ipairs { "tiles", "surfaces" } do
      for name, block in pairs(layers[group]) do
        converted[group][name] = convert(block, group == "tiles")
      end
    end
    return converted
  end
end

components.ChunkLayers = relics.component("ChunkLayers", {
  layers = field.any(
    { tiles = {}, styles = {}, surfaces = {} },
    { encode = converter("bad_value", blocks.toBytes), decode = converter("bad_file", blocks.fromBytes) }
  ),
})

components.ChunkMetadata = relics.component("ChunkMetadata", {
  grid = "default",
  x = field.i32(),
  y = field.i32(),
  z = field.i32(),
  chunkSize = field.i32(),
  chunkDepth = field.i32(), -- Zero in a 2D chunk.
  spriteSheets = {},
}, { monitored = true, requires = { components.ChunkLayers } })

return components
