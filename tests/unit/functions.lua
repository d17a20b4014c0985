-- Calls the addons' host functions as a kernel does, and compares that with the interpreter. functions.c runs this.
local relics = require "relics"
local spatial = require "relics.addons.spatial"
local tilegrid = require "relics.addons.tilegrid"

local asKernel, show = rawget(_G, "asKernel"), rawget(_G, "show")
local random = math.random
local world <close> = relics.newWorld()
local other <close> = relics.newWorld()

local function exits(fn, ...) return not pcall(asKernel(fn, world), ...) end

--- The kernel's version must give the same results, and fail where the interpreter raises.
local function compare(fn, ...)
  local compiled, interpreted = table.pack(pcall(asKernel(fn, world), ...)), table.pack(pcall(fn, ...))
  assert(compiled[1] == interpreted[1], show(compiled[2], interpreted[2]))
  local got, wanted = show(table.unpack(compiled, 1, compiled.n)), show(table.unpack(interpreted, 1, interpreted.n))
  assert(not compiled[1] or got == wanted, got .. " is not " .. wanted)
end

local ODD = { 0 / 0, math.huge, -1, 0.5 }
local function number() return random(25) == 1 and ODD[random(#ODD)] or random(0, 30) end

local Marked = relics.component "Marked"
local marked = world:query(Marked)

local function search(set, axes)
  local arities = { circle = 3, sphere = 4, rect = 4, box = 6, nearest = axes + 1 + random(0, 1), raycast = 2 * axes }
  arities.count, arities[set.ids and "ids" or "entities"] = 0, 0
  for _, name in ipairs {
    "circle",
    "sphere",
    "rect",
    "box",
    "nearest",
    "raycast",
    "count",
    set.ids and "ids" or "entities",
  } do
    local arguments = {}
    for i = 1, arities[name] do
      arguments[i] = number()
    end
    compare(set[name], set, table.unpack(arguments))
    arguments[#arguments + 1] = marked
    compare(set[name], set, table.unpack(arguments))
  end
end

math.randomseed(1)
for axes = 2, 3 do
  local Position = spatial["Position" .. axes .. "D"]
  local index, points = spatial["index" .. axes .. "d"](world), spatial["points" .. axes .. "d"](world)
  local entities = {}
  for id = 1, 150 do
    local at = { x = number(), y = number(), z = axes == 3 and number() or nil }
    entities[id] = world:spawn(Position(at))
    if id % 3 == 0 then entities[id]:set(Marked) end
    points:set(id, at.x, at.y, at.z)
    points:remove(random(300))
    world:defer(function()
      local entity = entities[random(id)]
      if id % 5 == 0 then entity:despawn() end
      search(index, axes)
      compare(index.contains, index, entity)
    end)
    search(points, axes)
    compare(points.contains, points, random(-1, id))
    if points:contains(id) then compare(points.position, points, id) end
  end
  assert(exits(points.position, points, 1000))
  assert(not pcall(asKernel(index.count, other), index))
  index:close()
  assert(exits(index.count, index))
end

--- Returns the host function that a grid's method calls.
local function readerOf(method, layer)
  for i = 1, 9 do
    local name, value = debug.getupvalue(method, i)
    if name == "flat" then return value[layer] end
    if name:find "^read" then return value end
  end
end

for _, size in ipairs { 4, 5 } do
  local grid = tilegrid.new(world, { name = "by " .. size, chunkSize = size, tileSize = 0.5 })
  local general = {}
  for name, method in pairs(grid) do
    for i = 1, type(method) == "function" and 9 or 0 do
      local upvalue, value = debug.getupvalue(method, i)
      if upvalue == name or upvalue == "general" then general[name] = value end
    end
  end
  for round = 1, 200 do
    local x, y, layer = random(-20, 20) / 4, random(-20, 20) / 4, random(2) == 1 and "ground" or "roof"
    grid:setTile(y, x, layer, round)
    grid:setCollision(x, -y, round / 8)
    local chunk = grid:chunkAt(-x, y)
    if chunk and round % 7 == 0 then grid:removeLayer(chunk, layer) end
    if chunk and round % 11 == 0 then
      chunk:despawn()
      assert(exits(readerOf(grid.chunkAt), x, y))
    end
    for _, name in ipairs { "tileAt", "elevationAt", "collisionAt", "chunkAt", "locate" } do
      assert(show(grid[name](grid, x, y, layer, false)) == show(general[name](grid, x, y, layer, false)), name)
      compare(readerOf(grid[name], layer), x, y)
    end
    for _, name in ipairs { "chunk", "chunkCenter" } do
      local z = round % 3 == 0 and round or nil
      assert(show(grid[name](grid, x // 2, y // 2, z)) == show(general[name](grid, x // 2, y // 2, z)), name)
      compare(readerOf(grid[name]), x // 2, y // 2, z)
    end
  end
  grid:close()
  assert(exits(readerOf(grid.chunkAt), 0, 0))
end
