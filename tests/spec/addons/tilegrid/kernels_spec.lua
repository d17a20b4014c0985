-- Reading a tile grid from kernels, which must agree with the interpreter however the grid changes under them.
local relics = require "relics"
local tilegrid = require "relics.addons.tilegrid"

local Probe = relics.component("TileProbe", { x = 0, y = 0, found = 0 })
local Mark = relics.component "TileMark"

--- Runs the function that `make` returns over 600 probes, on and off a map, for three ticks and in every mode.
--- Returns the stats of the last tick in the default mode, and what the probes have found.
local function compare(make)
  local expected, stats
  for _, compile in ipairs { "never", "scalar", "auto" } do
    local world = relics.newWorld { compile = compile }
    local grid = tilegrid.new(world, { chunkSize = 4 })
    for i = 0, 63 do
      grid:setTile(i % 8, i // 8, "ground", i - 5)
      grid:setTile3d(i % 8, i // 8, -1, "ground", 2 * i)
    end
    grid:setTile(0, 0, "walls", 7)
    grid:setElevation(1, 1, 2.5)
    for i = 1, 600 do
      world:spawn(Probe { x = i % 23 / 2 - 1, y = i % 19 / 2 - 1 })
    end
    local system = world:system("probe", { query = world:query(Probe), each = make(grid, world) })
    local _, failure = pcall(function()
      for _ = 1, 3 do
        world:tick(1)
      end
    end)
    local got = { world:query(Probe):column(Probe, "found"):toTable(), failure and failure:match "^[^\n]*" }
    expected, stats = expected or got, system:stats()
    assert.same(expected, got)
  end
  return stats, expected[1], expected[2]
end

describe("a vector kernel", function()
  for name, make in pairs {
    tileAt = function(grid)
      return function(_, p) p.found = grid:tileAt(p.x, p.y, "ground") or -100 end
    end,
    ["tileAt with a fallback"] = function(grid)
      return function(_, p) p.found = grid:tileAt(p.x, p.y, "walls", -100) end
    end,
    tileAt3d = function(grid)
      return function(_, p) p.found = grid:tileAt3d(p.x, p.y, -0.5, "ground") or -100 end
    end,
    ["elevationAt and collisionAt"] = function(grid)
      return function(_, p) p.found = (grid:elevationAt(p.x, p.y) or -100) + (grid:collisionAt(p.x, p.y) or 0) end
    end,
  } do
    it("calls " .. name, function()
      local stats, found = compare(make)
      assert.same({ "vector", 0 }, { stats.tier, stats.exits })
      assert.equal(-100, math.min(table.unpack(found)))
      assert.is_true(math.max(table.unpack(found)) > 1)
    end)
  end
end)

describe("searches", function()
  local function walled(grid)
    for y = 1, 6 do
      grid:setCollision(4, y, 0)
    end
    return grid
  end

  for name, case in pairs {
    lineOfSight = {
      "vector",
      function(grid)
        return function(_, p) p.found = grid:lineOfSight(p.x, p.y, 1, 3) and 2 or -100 end
      end,
    },
    ["a flow field that each tick replaces"] = {
      "scalar",
      function(grid, world)
        local field
        world:system("aim", { before = "probe", run = function() field = grid:flowField(world:epoch(), 3, 6) end })
        return function(_, p)
          local dx, dy = field:direction(p.x, p.y)
          p.found = dx and field:distance(p.x, p.y) + dx + dy / 4 or -100
        end
      end,
    },
    path = {
      "scalar",
      function(grid)
        return function(_, p)
          local path, cost = grid:path(p.x, p.y, 1, 3, { diagonal = p.x > 3, limit = 40 })
          p.found = path and cost + #path + path[1].x or -100
        end
      end,
    },
  } do
    it("compile: " .. name, function()
      local stats, found = compare(function(grid, world) return case[2](walled(grid), world) end)
      assert.same({ case[1], 0 }, { stats.tier, stats.exits })
      assert.equal(-100, math.min(table.unpack(found)))
      assert.is_true(math.max(table.unpack(found)) > 1)
    end)
  end

  it("see a wall that a row has built, and a chunk that it has despawned", function()
    compare(function(grid)
      return function(entity, p)
        p.found = (grid:lineOfSight(p.x, p.y, 1, 3) and 100 or 0) + (select(2, grid:path(p.x, p.y, 1, 3)) or -1)
        if entity:id() % 50 == 0 then grid:setCollision(2, entity:id() // 50 % 8, entity:id() % 3) end
        if entity:id() == 333 and grid:chunk(1, 1) then grid:chunk(1, 1):despawn() end
      end
    end)
  end)
end)

describe("later rows", function()
  it("see a tile that a row has set, and a chunk that it has moved", function()
    compare(function(grid)
      return function(entity, p)
        p.found = grid:tileAt(p.x, p.y, "ground") or -100
        if entity:id() % 100 == 0 then grid:setTile(2, 2, "ground", entity:id()) end
        if entity:id() == 250 and grid:chunk(1, 1) then grid:chunk(1, 1):write(tilegrid.ChunkMetadata, "x", 2) end
      end
    end)
  end)

  it("see a chunk that the loop itself has moved", function()
    local sums = {}
    for i, compile in ipairs { "never", "auto" } do
      local world = relics.newWorld { compile = compile }
      local grid = tilegrid.new(world, { chunkSize = 1 })
      for x = 0, 299 do
        grid:setTile(x, 0, "ground", 1)
      end
      local sum = grid:tileAt(0, 0, "ground")
      world:query(tilegrid.ChunkMetadata):each(function(_, chunk)
        sum = sum + (grid:tileAt(chunk.x - 1, 1, "ground") or 0)
        chunk.y = 1
      end)
      sums[i] = sum
    end
    assert.same({ 300, 300 }, sums)
  end)

  for name, change in pairs {
    ["despawned itself"] = function(entity) entity:despawn() end,
    ["stopped being one"] = function(entity) entity:remove(tilegrid.ChunkMetadata) end,
    ["only gained a component"] = function(entity) entity:set(Mark) end,
  } do
    it("agree with the interpreter after a chunk has " .. name, function()
      local found = {}
      for _, compile in ipairs { "never", "auto" } do
        local world = relics.newWorld { compile = compile }
        local grid = tilegrid.new(world, { chunkSize = 1 })
        for x = 0, 299 do
          grid:setTile(x, 0, "ground", 1)
          grid:chunk(x, 0):set(Probe { x = x })
        end
        local system = world:system("probe", {
          query = world:query(Probe),
          each = function(entity, p)
            p.found = grid:tileAt(p.x - 1, 0, "ground", 0) or 0
            if p.x % 100 == 50 then change(entity) end
          end,
        })
        grid:tileAt(0, 0, "ground")
        world:tick(1)
        found[compile] = world:query(Probe):column(Probe, "found"):toTable()
        assert.equal(compile == "auto" and "vector" or "interpreted", system:stats().tier)
      end
      assert.same(found.never, found.auto)
    end)
  end

  it("fail once the grid is closed, or where a layer is missing", function()
    local _, _, closed = compare(function(grid)
      return function(entity, p)
        p.found = grid:tileAt(p.x, p.y, "ground") or -100
        if entity:id() == 300 then grid:close() end
      end
    end)
    assert.matches("closed", closed)
    local _, _, missing = compare(function(grid)
      return function(_, p) p.found = grid:tileAt(p.x, p.y, "walls") or -100 end
    end)
    assert.matches("walls", missing)
  end)
end)

it("a grid answers for more layers than it keeps readers for", function()
  local grid = tilegrid.new(relics.newWorld(), { chunkSize = 2 })
  for i = 1, 300 do
    grid:setTile(0, 0, "layer" .. i, i)
  end
  for i = 1, 900 do
    assert.equal(i // 2 % 300 + 1, grid:tileAt(0, 0, "layer" .. i // 2 % 300 + 1))
  end
end)
