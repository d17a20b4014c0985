---@meta relics.addons.tilegrid.components
--- The two components of a chunk entity, and how its layers are saved and replicated. `ChunkMetadata` says where the
--- chunk is, and `ChunkLayers` holds its tile blocks.
local tileBlocks = require "relics.addons.tilegrid.block"
local relics = require "relics"
local support = require "relics.addons.support"
local tracked = require "relics.addons.net.tracked"

local field = relics.field
local components = {}

--- How a renderer should draw a visual layer. The grid only stores it, and sorts layers by `zOrder`.
---@class relics.tilegrid.Style
---@field zOrder integer Layers with lower numbers are drawn first.
---@field affectedByElevation boolean Whether the chunk's elevation applies to the layer.

--- The value of `ChunkLayers.layers`. A save holds each tile block as its little-endian bytes.
---@class relics.tilegrid.Layers
---@field tiles table<string, relics.tilegrid.TileBlock> The visual layers, by name.
---@field styles table<string, relics.tilegrid.Style> The styles of visual layers, by name. One may be absent.
---@field surfaces table<string, relics.tilegrid.TileBlock> The optional "elevation" and "collision" surfaces.
--- The chunk's id, set by `markClean` and cleared by any change. The chunk is dirty unless this is its own id, so a
--- clone starts dirty. It is never saved, so drawing changes neither a world's hash nor its replay.
---@field cleanIn? integer

--- What the tile cells of each surface hold until they are set.
components.SURFACE_DEFAULTS = { elevation = 0.0, collision = 1.0 }

--- Returns whether `group` is a table whose entries all pass the test.
---@param group any
---@param test fun(name: any, member: any): any
---@return boolean
local function allPass(group, test)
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

--- Returns whether a value has the structure of `Layers`. The tile blocks are not checked, so they may still be bytes.
---@param layers any
---@return boolean
function components.areLayers(layers)
  return type(layers) == "table"
    and allPass(layers.tiles, isLayer)
    and allPass(layers.styles, isStyle)
    and allPass(layers.surfaces, isSurface)
end

--- Returns a function that copies layers, passing each tile block through `convert`. It serves to encode and decode.
---@param code string The error code to raise if the layers are malformed.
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
    { encode = converter("bad_value", tileBlocks.encode), decode = converter("bad_file", tileBlocks.fromBytes) }
  ),
})
tracked[components.ChunkLayers] = true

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
