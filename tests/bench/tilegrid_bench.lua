-- The tile grid, at random positions in a square map of so many tiles, with the default chunk size.
local luaPaths = require "tests.bench.lua_paths"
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

--- A square map with those shares of walls and of mud, as a grid and as a flat array, with routes across it.
local function terrain(side, walls, mud)
  local grid, factors, routes = tilegrid.new(relics.newWorld()), {}, {}
  math.randomseed(side)
  for i = 0, side * side - 1 do
    local roll = math.random()
    factors[i + 1] = roll < walls and 0.0 or roll < walls + mud and 0.5 or 1.0
    grid:setCollision(i % side, i // side, factors[i + 1])
  end
  local function any() return math.random(side) - 1 end
  while #routes < 10 do
    local route = { any(), any(), any(), any() }
    if grid:path(table.unpack(route)) then routes[#routes + 1] = route end
  end
  return grid, luaPaths(factors, side), routes
end

for _, case in ipairs {
  { name = "tile-path", walls = 0.25, mud = 0.1, diagonal = true },
  { name = "tile-path-straight", walls = 0.25, mud = 0.1, diagonal = false },
  { name = "tile-path-open", walls = 0, mud = 0, diagonal = true },
} do
  rows[#rows + 1] = {
    name = case.name,
    unit = "x A* in Lua, on 256 by 256 tiles",
    atLeast = 10,
    run = function()
      local grid, luaPath, routes = terrain(256, case.walls, case.mud)
      local options = { diagonal = case.diagonal }
      local function inLua(r) return luaPath(r[1], r[2], r[3], r[4], case.diagonal) end
      local function inC(r) return grid:path(r[1], r[2], r[3], r[4], options) end
      local function all(find)
        return function()
          for _, route in ipairs(routes) do
            find(route)
          end
        end
      end
      all(function(route) assert(math.abs(select(2, inLua(route)) - select(2, inC(route))) < 1e-9) end)()
      local slow, fast = measure.seconds(all(inLua), all(inC))
      return slow / fast, ("%.0f us a path"):format(fast / #routes * 1e6)
    end,
  }
end

return rows
