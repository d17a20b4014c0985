---@meta relics.addons.tilegrid.paths
--- A grid's paths, flow fields and lines of sight. The searches are in C and read only the locator's directory, so they
--- give no answer while that is behind the world. The general methods here bring it up to date, and ask again.
local support = require "relics.addons.support" --[[@as relics.addons.Support]]

local raise = support.raise

---@class relics.tilegrid.Paths
local paths = {}

local DIAGONAL, NO_LIMIT = true, math.maxinteger

--- Returns the results of `ask`, once the first of them shows that the directory could answer.
---@param chunkMap relics.tilegrid.ChunkMap
---@param ask fun(): any, any, any, any
---@return any, any, any, any
local function whenCurrent(chunkMap, ask)
  chunkMap:catchUp()
  local answered, second, third, fourth = ask()
  if not answered then
    chunkMap.locator:reset()
    chunkMap:all() -- This raises if a chunk has a fault.
    answered, second, third, fourth = ask()
  end
  if not answered then raise("conflict", "the search has met a chunk whose layers it cannot read") end
  return answered, second, third, fourth
end

---@param name string
---@param value any
local function checkFinite(name, value)
  if not (math.type(value) and value - value == 0) then
    raise(
      "bad_argument",
      ("%s must be a finite number, got %s"):format(name, math.type(value) and value or type(value))
    )
  end
end

local function checkEnds(x0, y0, x1, y1)
  checkFinite("x0", x0)
  checkFinite("y0", y0)
  checkFinite("x1", x1)
  checkFinite("y1", y1)
end

--- Makes a path from the lists of path.c. The points replace the items of `xs`, which already has the right size.
---@param xs any[]
---@param ys number[]
---@return relics.tilegrid.Point[]
local function pointsOf(xs, ys)
  for i = 1, #xs do
    xs[i] = { x = xs[i], y = ys[i] }
  end
  return xs
end

--- Returns `diagonal` and `limit`, or nothing if the options are wrong. Kernels can inline it.
---@param options any
---@return boolean?, integer?
local function readOptions(options)
  if options == nil then return DIAGONAL, NO_LIMIT end
  if type(options) ~= "table" then return end
  local diagonal, limit = DIAGONAL, NO_LIMIT
  for key, value in next, options do
    if key == "diagonal" and (value == true or value == false) then
      diagonal = value
    elseif key == "limit" and type(value) == "number" and value >= 1 and value == value // 1 then
      limit = math.tointeger(value) or NO_LIMIT
    else
      return
    end
  end
  return diagonal, limit
end

--- The general method `grid:path`.
---@param chunkMap relics.tilegrid.ChunkMap
---@return relics.tilegrid.Point[]?, number?
function paths.path(chunkMap, x0, y0, x1, y1, options)
  checkEnds(x0, y0, x1, y1)
  support.checkOptions(options, "path", "diagonal", "limit")
  local diagonal, limit = readOptions(options)
  if not limit then
    raise("bad_argument", "path: 'diagonal' must be a boolean, and 'limit' a whole number above zero")
  end
  local find = chunkMap.locator:pathFinder()
  local _, xs, ys, cost = whenCurrent(chunkMap, function() return find(x0, y0, x1, y1, diagonal, limit) end)
  if xs then return pointsOf(xs, ys), cost end
  return nil
end

--- The method `grid:flowField`.
---@param chunkMap relics.tilegrid.ChunkMap
---@return relics.tilegrid.FlowField
function paths.flowField(chunkMap, x, y, reach)
  checkFinite("x", x)
  checkFinite("y", y)
  if not (math.type(reach) and reach >= 0) then
    raise(
      "bad_argument",
      ("reach must be a number, at least zero, got %s"):format(math.type(reach) and reach or type(reach))
    )
  end
  return (whenCurrent(chunkMap, function() return chunkMap.locator:flowField(x, y, reach) end))
end

--- The general method `grid:lineOfSight`.
---@param chunkMap relics.tilegrid.ChunkMap
---@return boolean
function paths.lineOfSight(chunkMap, x0, y0, x1, y1)
  checkEnds(x0, y0, x1, y1)
  local see = chunkMap.locator:sightReader()
  local _, clear = whenCurrent(chunkMap, function()
    local answer = see(x0, y0, x1, y1)
    return answer >= 0, answer == 1
  end)
  return clear
end

--- Puts the fast paths in a grid's handle, as reads.lua does.
---@param grid table<string, function>
---@param locator relics.tilegrid.Locator
function paths.addFastPaths(grid, locator)
  local find, path = locator:pathFinder(), grid.path
  function grid.path(self, x0, y0, x1, y1, options)
    local diagonal, limit = readOptions(options)
    if self == grid and limit then
      local answered, xs, ys, cost = find(x0, y0, x1, y1, diagonal, limit)
      if xs then return pointsOf(xs, ys), cost end
      if answered then return nil end
    end
    return path(self, x0, y0, x1, y1, options)
  end

  local see, lineOfSight = locator:sightReader(), grid.lineOfSight
  function grid.lineOfSight(self, x0, y0, x1, y1)
    if self == grid then
      local answer = see(x0, y0, x1, y1)
      if answer >= 0 then return answer == 1 end
    end
    return lineOfSight(self, x0, y0, x1, y1)
  end
end

return paths
