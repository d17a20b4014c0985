-- Paths, flow fields and sight. Random maps are checked against a plain Dijkstra and a plain scan.
local helper = require "tests.spec.addons.helper"
local relics = require "relics"
local tilegrid = require "relics.addons.tilegrid"

local HALF = 11 -- A random map has the tiles from -HALF to HALF along each axis, and the rest of their chunks.

--- Makes a grid from rows of text: "#" is a wall, a digit is that factor, and a space has no chunk.
local function drawn(...)
  local world = relics.newWorld()
  local grid = tilegrid.new(world, { chunkSize = 1 })
  for y, row in ipairs { ... } do
    for x, mark in row:gmatch "()(%S)" do
      grid:setCollision(x - 1, y - 1, mark == "#" and 0 or tonumber(mark) or 1)
    end
  end
  return grid, world
end

local function costOf(grid, ...) return (select(2, grid:path(...))) end

local function randomGrid(seed)
  math.randomseed(seed)
  local size = ({ 1, 0.25, 16 })[seed % 3 + 1]
  local grid = tilegrid.new(relics.newWorld(), { chunkSize = ({ 1, 3, 4, 16, 19 })[seed % 5 + 1], tileSize = size })
  local kinds = { { 0, 1, 1, 1 }, { 0, 0.5, 1, 2, 8 }, { -1, 1e-9, 0.3, 0.7, 1e9 }, { 0, 1, 1, 1, 1, 1, 1, 1, 1, 1 } }
  local factors = kinds[seed % 4 + 1]
  for y = -HALF, HALF do
    for x = -HALF, HALF do
      grid:setCollision(x * size, y * size, factors[math.random(#factors)])
    end
  end
  grid:chunkAt(-HALF * size, math.random(-HALF, HALF) * size):despawn()
  local function factorAt(x, y) return grid:collisionAt(x * size, y * size) or 0 end
  return grid, size, factorAt
end

--- The cost of one step between tiles, or nil if it is not allowed.
local function stepCost(factorAt, x, y, dx, dy, diagonal)
  local isDiagonal = dx ~= 0 and dy ~= 0
  if factorAt(x, y) <= 0 or factorAt(x + dx, y + dy) <= 0 or dx == 0 and dy == 0 then return nil end
  if isDiagonal and not (diagonal and factorAt(x + dx, y) > 0 and factorAt(x, y + dy) > 0) then return nil end
  return (isDiagonal and math.sqrt(2) or 1) / factorAt(x + dx, y + dy)
end

--- Returns a function that gives the least cost from a tile to the goal.
local function dijkstra(factorAt, goalX, goalY, diagonal)
  local function key(x, y) return x * 1000 + y end
  local costs, open = {}, { factorAt(goalX, goalY) > 0 and { x = goalX, y = goalY, cost = 0 } or nil }
  while open[1] do
    local best = 1
    for i, other in ipairs(open) do
      if other.cost < open[best].cost then best = i end
    end
    local at = table.remove(open, best)
    for i = 0, costs[key(at.x, at.y)] and -1 or 8 do
      costs[key(at.x, at.y)] = at.cost
      local x, y = at.x + i % 3 - 1, at.y + i // 3 - 1
      local step = not costs[key(x, y)] and stepCost(factorAt, x, y, at.x - x, at.y - y, diagonal)
      if step then open[#open + 1] = { x = x, y = y, cost = at.cost + step } end
    end
  end
  return function(x, y) return costs[key(x, y)] end
end

local function isNear(expected, actual)
  return expected == actual or expected and actual and math.abs(expected - actual) <= expected * 1e-12
end

local function randomTile() return math.random(-HALF, HALF), math.random(-HALF, HALF) end

describe("a path", function()
  it("has the centres of its tiles from end to end, and its cost", function()
    local grid = tilegrid.new(relics.newWorld(), { tileSize = 10 })
    grid:setCollision(10, 0, 0)
    grid:setCollision(20, 10, 0.25)
    local path, cost = grid:path(1, 2, 29, 0)
    assert.same({ { x = 5, y = 5 }, { x = 5, y = 15 }, { x = 15, y = 15 }, { x = 25, y = 15 }, { x = 25, y = 5 } }, {
      table.unpack((grid:path(1, 2, 29, 0, { diagonal = false }))),
    })
    helper.near({ 6, 2 + 3 * math.sqrt(2) }, { #path, cost })
    assert.same({ { { x = 5, y = 5 } }, 0 }, { grid:path(1, 1, 9, 9) })
  end)

  it("is nil where an end is closed, or only a corner or a missing chunk leads on", function()
    local grid = drawn(".#. .", "#..")
    for _, ends in ipairs { { 0, 0, 1, 1 }, { 1, 0, 2, 0 }, { 2, 0, 1, 0 }, { 2, 0, 4, 0 }, { 2, 0, 1e300, 0 } } do
      assert.same({}, { grid:path(table.unpack(ends)) })
    end
    assert.equal(2, costOf(grid, 1, 1, 2, 0))
  end)

  it("is the cheapest on random maps", function()
    local found = 0
    for seed = 1, 30 do
      local grid, size, factorAt = randomGrid(seed)
      local diagonal, goalX, goalY = seed % 7 < 4, randomTile()
      local least = dijkstra(factorAt, goalX, goalY, diagonal)
      for _ = 1, 20 do
        local x, y = randomTile()
        local path, cost = grid:path(x * size, y * size, goalX * size, goalY * size, { diagonal = diagonal })
        assert(isNear(least(x, y), cost), seed)
        if path then
          local sum = 0
          assert(path[1].x == (x + 0.5) * size and path[1].y == (y + 0.5) * size)
          for i = 2, #path do
            local dx, dy = path[i].x / size - 0.5 - x, path[i].y / size - 0.5 - y
            assert(math.abs(dx) <= 1 and math.abs(dy) <= 1)
            sum, x, y = sum + stepCost(factorAt, x, y, dx, dy, diagonal), x + dx, y + dy
          end
          assert.same({ goalX, goalY, cost }, { x, y, sum })
          found = found + 1
        end
      end
    end
    assert.is_true(found > 200)
  end)

  it("takes a road that was laid since the last search, through any grid of that name", function()
    local grid, world = drawn(".......", ".#####.", ".#####.", ".......")
    local twin = tilegrid.new(world, { chunkSize = 1 })
    local before = world:snapshot()
    assert.same({ 6, 6 }, { costOf(grid, 0, 0, 6, 0), costOf(twin, 0, 0, 6, 0) })
    for _, factor in ipairs { 4, 16, 8 } do
      for i = 0, 6 do
        grid:setCollision(i, 3, factor)
        grid:setCollision(0, i % 4, factor)
        grid:setCollision(6, i % 4, factor)
      end
      assert.same({ 12 / factor, 12 / factor }, { costOf(grid, 0, 0, 6, 0), costOf(twin, 0, 0, 6, 0) })
    end
    world:restore(before)
    assert.equal(6, costOf(grid, 0, 0, 6, 0))
  end)

  it("depends only on the map, and is the same on every platform", function()
    local grid = tilegrid.new(relics.newWorld())
    grid:setCollision(2, 1, 0)
    local function route()
      local steps = {}
      for i, point in ipairs(grid:path(0, 0, 7, 3)) do
        steps[i] = ("%d%d"):format(point.x // 1, point.y // 1)
      end
      return table.concat(steps, " ")
    end
    assert.equal("00 10 20 30 41 52 63 73", route())
    grid:setCollision(15, 15, 50)
    route()
    grid:setCollision(15, 15, 1)
    assert.equal("00 10 20 30 41 52 63 73", route())
  end)

  it("explores at most `limit` tiles, and on open ground only its own", function()
    local grid = tilegrid.new(relics.newWorld(), { chunkSize = 4096 })
    grid:addChunk(0, 0)
    assert.equal(4001, #grid:path(0, 0, 4000, 1500, { limit = 4001 }))
    assert.is_nil(grid:path(0, 0, 4000, 1500, { limit = 4000 }))
    assert.equal(5501, #grid:path(0, 0, 4000, 1500, { limit = 5501, diagonal = false }))
    assert.equal(2, #grid:path(0, 0, 1, 1, { limit = math.huge }))
    for x = 1, 4 do
      grid:addChunk(x, 0)
    end
    assert.equal(17001, #grid:path(0, 0, 17000, 1500, { limit = 17001 })) -- Too long to be walked without a search.
  end)

  it("across nearly open ground is as cheap as a flow field's", function()
    for seed = 1, 40 do
      math.randomseed(seed)
      local grid, ground = tilegrid.new(relics.newWorld(), { chunkSize = 5 }), seed % 2 + 1
      for i = 0, 23 * 23 - 1 do
        grid:setCollision(i % 23 - HALF, i // 23 - HALF, math.random(25) > 1 and ground or math.random(0, 1) / 2)
      end
      local goalX, goalY = randomTile()
      local field = grid:flowField(goalX, goalY, math.huge)
      for _ = 1, 20 do
        local x, y = randomTile()
        assert(isNear(field:distance(x, y), costOf(grid, x, y, goalX, goalY)), seed)
      end
    end
  end)

  it("is refused once it has spread over too many tiles", function()
    local grid = tilegrid.new(relics.newWorld(), { chunkSize = 4096 })
    for x = 0, 69 do
      grid:addChunk(x, 0)
    end
    assert.error_matches(function() grid:path(0, 0, 70 * 4096 - 1, 0) end, "relics%[limit%].*8388608 tiles")
    assert.equal(1, costOf(grid, 0, 0, 1, 0))
  end)

  it("stops at the edge of the coordinates", function()
    for _, size in ipairs { 3, 16 } do
      local grid = tilegrid.new(relics.newWorld(), { chunkSize = size })
      grid:addChunk(0x7fffffff, 0)
      grid:addChunk(-0x80000000, 0)
      local edge = size * 2 ^ 31
      assert.equal(2, costOf(grid, edge - 1, 0, edge - 1, 2))
      assert.equal(2, costOf(grid, -edge, 0, -edge, 2))
      assert.is_nil(grid:path(edge - 1, 0, -edge, 0))
      assert.is_false(grid:lineOfSight(edge - 1, 0, edge, 0))
      assert.is_nil(grid:flowField(edge, 0, 5):distance(edge - 1, 0))
    end
  end)

  it("sees chunks that are staged, to come or to go", function()
    local grid, world = drawn ". ."
    world:defer(function()
      local bridge = grid:addChunk(1, 0)
      assert.equal(2, costOf(grid, 0, 0, 2, 0))
      bridge:despawn()
      assert.is_nil(grid:path(0, 0, 2, 0))
      assert.is_false(grid:lineOfSight(0, 0, 2, 0))
    end)
  end)

  it("crosses a disabled chunk, which keeps its place through a load", function()
    local grid, world = drawn ".2."
    grid:chunk(1, 0):disable()
    world:restore(world:snapshot())
    grid:setCollision(1, 0, 4)
    assert.same({ 1.25, 3 }, { costOf(grid, 0, 0, 2, 0), world:count() })
  end)

  it("keeps within the world's memory limit, and gives back what a large search took", function()
    for _, limit in ipairs { 1 << 20, 1 << 30 } do
      local world = relics.newWorld { memoryLimit = limit }
      local grid = tilegrid.new(world, { chunkSize = 400 })
      grid:addChunk(0, 0)
      grid:addChunk(2, 0)
      local before, ok, problem = world:stats().bytes, pcall(grid.path, grid, 0, 0, 800, 0)
      if limit == 1 << 20 then assert.matches("relics%[no_memory%]", problem) end
      if limit == 1 << 30 then assert.is_true(ok and world:stats().bytes - before < 20000) end
      assert.equal(1, costOf(grid, 0, 0, 1, 0))
    end
  end)
end)

describe("a flow field", function()
  it("leads the cheapest way from all that is within reach, on random maps", function()
    local reached = 0
    for seed = 1, 20 do
      local grid, size, factorAt = randomGrid(seed)
      local reach, goalX, goalY = seed % 3 == 0 and math.huge or 7.3, randomTile()
      local least, field = dijkstra(factorAt, goalX, goalY, true), grid:flowField(goalX * size, goalY * size, reach)
      for i = 0, 41 * 41 - 1 do
        local x, y = i % 41 - 20, i // 41 - 20
        local expected, at = least(x, y), { (x + 0.9) * size, (y + 0.1) * size }
        local distance, dx, dy = field:distance(at[1], at[2]), field:direction(at[1], at[2])
        assert(isNear(expected and expected <= reach and expected or nil, distance), seed)
        if distance and distance > 0 then
          local stepX, stepY = math.floor(dx + 0.5), math.floor(dy + 0.5)
          assert(isNear(1, dx * dx + dy * dy))
          assert(isNear(distance, stepCost(factorAt, x, y, stepX, stepY, true) + least(x + stepX, y + stepY)))
          reached = reached + 1
        else
          assert(dx == distance and dy == distance)
        end
      end
    end
    assert.is_true(reached > 2000)
  end)

  it("stays as it was made, and outlives its world", function()
    local grid, world = drawn "...."
    local field = grid:flowField(0, 0, 2)
    grid:setCollision(1, 0, 0)
    world:close()
    assert.same({ 2, -1, 0 }, { field:distance(2, 0), field:direction(2, 0) })
    assert.is_nil(field:distance(3, 0))
    assert.is_nil(field:direction(1e300, 0))
  end)

  it("is right, or raises a coded error, whatever a finalizer does", function()
    for _, meddle in ipairs { function(grid) grid:path(0, 0, 30, 31) end, function(grid) grid:close() end } do
      helper.withFinalizers(function()
        local grid = tilegrid.new(relics.newWorld(), { chunkSize = 32 })
        grid:setCollision(30, 31, 0.5) -- So that the path to there takes a search.
        local function search()
          assert(grid:flowField(0, 0, 9):distance(9, 0) == 9)
          assert(#grid:path(0, 0, 30, 0) == 31)
        end
        return search, function() meddle(grid) end
      end)
    end
  end)
end)

describe("a line of sight", function()
  --- Whether a segment meets the square of a tile, borders included.
  local function touches(x0, y0, x1, y1, x, y)
    if math.max(x0, x1) < x or math.min(x0, x1) > x + 1 or math.max(y0, y1) < y or math.min(y0, y1) > y + 1 then
      return false
    end
    local least, most = math.huge, -math.huge
    for corner = 0, 3 do
      local side = (x + corner % 2 - x0) * (y1 - y0) - (y + corner // 2 - y0) * (x1 - x0)
      least, most = math.min(least, side), math.max(most, side)
    end
    return least <= 0 and most >= 0
  end

  it("is blocked by just the closed tiles that it touches, on random maps", function()
    local answers = { [true] = 0, [false] = 0 }
    for seed = 1, 20 do
      local grid, size, factorAt = randomGrid(seed)
      for turn = 1, 80 do
        local function offset() return turn % 2 == 0 and 0.5 or math.random() end
        local x, y = randomTile()
        local x0, y0, x1, y1 =
          x + offset(), y + offset(), x + math.random(-5, 5) + offset(), y + math.random(-5, 5) + offset()
        local clear = true
        for i = 0, 120 do
          local tileX, tileY = x + i % 11 - 5, y + i // 11 - 5
          if touches(x0, y0, x1, y1, tileX, tileY) and factorAt(tileX, tileY) <= 0 then clear = false end
        end
        assert(grid:lineOfSight(x0 * size, y0 * size, x1 * size, y1 * size) == clear, seed)
        assert(grid:lineOfSight(x1 * size, y1 * size, x0 * size, y0 * size) == clear, seed)
        answers[clear] = answers[clear] + 1
      end
    end
    assert.is_true(answers[true] > 250 and answers[false] > 250)
  end)

  it("runs along a border in the tiles that the border belongs to", function()
    local grid = drawn("###", "#..", "#..")
    assert.is_true(grid:lineOfSight(1, 1, 2, 1) and grid:lineOfSight(1, 2, 1, 1) and grid:lineOfSight(1, 1, 2, 2))
    assert.is_true(grid:lineOfSight(1, 1, 1, 1))
    assert.is_false(grid:lineOfSight(1, 1, 0.99, 1))
  end)
end)

it("a search refuses bad arguments, a faulty chunk and a closed grid", function()
  local grid = drawn "..."
  local field = grid:flowField(0, 0, 1)
  for pattern, call in pairs {
    ["x0 must be a finite"] = { grid.path, grid, 0 / 0, 0, 1, 0 },
    ["y1 must be a finite"] = { grid.lineOfSight, grid, 0, 0, 1, math.huge },
    ["must be a number"] = { grid.path, grid, "0", 0, 1, 0 },
    ["diagonl"] = { grid.path, grid, 0, 0, 1, 0, { diagonl = true } },
    ["'diagonal' must"] = { grid.path, grid, 0, 0, 1, 0, { diagonal = 1 } },
    ["'limit'"] = { grid.path, grid, 0, 0, 1, 0, { limit = 0 } },
    ["reach must.*%-1"] = { grid.flowField, grid, 0, 0, -1 },
    ["reach must.*nil"] = { grid.flowField, grid, 0, 0 },
    ["y must be finite"] = { field.direction, field, 0, 0 / 0 },
    ["flow field"] = { field.distance, 0, 0 },
  } do
    assert.matches("relics%[bad_argument%].*" .. pattern, (select(2, pcall(table.unpack(call)))))
  end
  for _, case in ipairs {
    { "conflict.*chunkSize 2", function() grid:chunk(1, 0):write(tilegrid.ChunkMetadata, "chunkSize", 2) end },
    { "closed", function() grid:close() end },
  } do
    case[2]()
    assert.error_matches(function() grid:path(0, 0, 2, 0) end, case[1])
    assert.error_matches(function() grid:flowField(0, 0, 2) end, case[1])
    assert.error_matches(function() grid:lineOfSight(0, 0, 2, 0) end, case[1])
  end
end)
