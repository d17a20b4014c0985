-- The tile grid, at random positions in a square map of so many tiles, with the default chunk size.
local measure = require "tests.bench.measure"
local relics = require "relics"
local tilegrid = require "relics.addons.tilegrid"

local PROBES = 10000
local rows = {}

local function survey(tiles)
  local grid, half, xs, ys = tilegrid.new(relics.newWorld()), math.floor(math.sqrt(tiles) / 2), {}, {}
  for y = -half, half do
    for x = -half, half do
      grid:setTile(x, y, "ground", x * y)
    end
  end
  math.randomseed(tiles)
  for i = 1, PROBES do
    xs[i], ys[i] = (math.random() * 2 - 1) * half, (math.random() * 2 - 1) * half
  end
  return grid, xs, ys
end

for _, tiles in ipairs { 10000, 100000 } do
  rows[#rows + 1] = {
    name = ("tile-at-%dk"):format(tiles // 1000),
    unit = "calls for one tileAt",
    atMost = 8,
    run = function()
      local grid, xs, ys = survey(tiles)
      return measure.calls(PROBES, function()
        for i = 1, PROBES do
          grid:tileAt(xs[i], ys[i], "ground")
        end
      end)
    end,
  }
end

rows[#rows + 1] = {
  name = "set-tile-100k",
  unit = "calls for one setTile",
  run = function()
    local grid, xs, ys = survey(100000)
    local tile = 0
    return measure.calls(PROBES, function()
      tile = tile + 1
      for i = 1, PROBES do
        grid:setTile(xs[i], ys[i], "ground", tile)
      end
    end)
  end,
}

return rows
