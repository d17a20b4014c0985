-- Tile grids: positions, layers, chunks and lifetime, and their agreement with Python Relics.
local expect = require "tests.support.expect"
local helper = require "tests.spec.addons.helper"
local relics = require "relics"
local shell = require "tests.support.shell"
local tilegrid = require "relics.addons.tilegrid"

local raises = expect.raises
local fixture = helper.fixture "tilegrid/fixtures/tilegrid.json"

local world, grid
before_each(function()
  world = relics.newWorld()
  grid = tilegrid.new(world, { chunkSize = 4 })
end)

describe("as in Python Relics", function()
  it("places positions", function()
    for i, case in ipairs(fixture.coordinates) do
      local sized = tilegrid.new(world, { chunkSize = case.chunk_size, name = "case " .. i })
      local suffix, axes = #case.position == 3 and "3d" or "", #case.position
      local found = { sized["locate" .. suffix](sized, table.unpack(case.position)) }
      assert.same(case.chunk, { table.unpack(found, 1, axes) })
      assert.same(case["local"], { table.unpack(found, axes + 1) })
      assert.same(case.chunk_center, { sized:chunkCenter(table.unpack(case.chunk)) })
      case.position[axes + 1], case.position[axes + 2] = "ground", 9
      sized["setTile" .. suffix](sized, table.unpack(case.position))
      assert.equal(9, sized:tiles(sized:chunk(table.unpack(case.chunk)), "ground")[case.index + 1])
    end
  end)

  it("looks tiles up", function()
    local map = fixture.maps[1]
    for _, chunk in ipairs(map.chunks) do
      grid:setLayer(grid:addChunk(table.unpack(chunk.grid_index)), chunk.layer, { tiles = chunk.tiles })
    end
    for _, lookup in ipairs(map.lookups) do
      local x, y = table.unpack(lookup.position)
      assert.equal(lookup.chunk ~= relics.null and grid:chunk(table.unpack(lookup.chunk)) or nil, grid:chunkAt(x, y))
      if lookup.error then
        raises("unknown_name", function() grid:tileAt(x, y, lookup.layer) end, "'decor'", "'ground'")
      else
        assert.equal(lookup.tile, grid:tileAt(x, y, lookup.layer) or relics.null)
      end
    end
  end)
end)

describe("positions", function()
  it("scale by the tile size, at any chunk size", function()
    grid = tilegrid.new(world, { chunkSize = 300, tileSize = 16 })
    assert.same({ 1, -1, 0, 299 }, { grid:locate(4800, -1e-20) })
    assert.same({ -1, 0, 299, 2 }, { grid:locate(-5e-324, 47.9) })
    grid:setTile(4799, 4799, "ground", 1 << 30)
    assert.equal(1 << 30, grid:tileAt(4784, 4784, "ground"))
  end)

  it("must be finite, and within range to be set", function()
    raises("bad_argument", function() grid:tileAt(0 / 0, 0, "ground") end, "x must be finite")
    raises("bad_argument", function() grid:locate(0, math.huge) end, "y must be finite")
    raises("bad_argument", function() grid:tileAt3d(0, 0, nil, "ground") end, "z must be")
    raises("limit", function() grid:setTile(1e300, 0, "ground", 1) end)
    assert.is_nil(grid:tileAt(1e300, 0, "ground"))
    assert.same({ (1 << 31) - 1, -(1 << 31), 3, 0 }, { grid:locate(2 ^ 33 - 0.5, -2 ^ 33) })
    raises("limit", function() grid:locate(2 ^ 33, 0) end)
    raises("bad_argument", function() tilegrid.new() end, "expected a world, got nil")
    raises("bad_argument", function() grid:layers "chunk" end, "expected an entity, got string")
  end)

  it("keep 2D chunks and the floors of 3D ones apart", function()
    grid = tilegrid.new(world, { chunkSize = 4, chunkDepth = 1 })
    grid:setTile(1, 1, "ground", 1)
    grid:setTile3d(1, 1, 0, "ground", 2)
    grid:setTile3d(1, 1, -1, "ground", 3)
    assert.same(
      { 1, 2, 3 },
      { grid:tileAt(1, 1, "ground"), grid:tileAt3d(1, 1, 0, "ground"), grid:tileAt3d(1, 1, -1, "ground") }
    )
    assert.equal(grid:chunk(0, 0, -1), grid:chunkAt3d(3, 3, -0.5))
    assert.equal(16, #grid:tiles(grid:chunk(0, 0, -1), "ground"))
  end)
end)

describe("layers", function()
  it("are ordered by zOrder, then by name", function()
    local chunk = grid:addChunk(0, 0)
    grid:setLayer(chunk, "roof", { zOrder = 5, affectedByElevation = false, tiles = 7 })
    grid:setTile(0, 0, "ground", 1)
    grid:setLayer(chunk, "decor")
    grid:setLayer(chunk, "roof", { zOrder = -5 })
    assert.same({
      { name = "roof", zOrder = -5, affectedByElevation = false },
      { name = "decor", zOrder = 0, affectedByElevation = true },
      { name = "ground", zOrder = 0, affectedByElevation = true },
    }, grid:layers(chunk))
    assert.equal(("<i4"):pack(7):rep(16), grid:tileBytes(chunk, "roof"))
    assert.equal(tilegrid.EMPTY_TILE, grid:tileAt(0, 0, "decor"))
    grid:removeLayer(chunk, "roof")
    assert.same({ 0, 0 }, { grid:tileAt(0, 0, "roof", 0), grid:tileAt(9, 9, "roof", 0) })
  end)

  it("hold elevation and collision", function()
    assert.is_nil(grid:elevationAt(0, 0))
    grid:setElevation(1, 0, 0.3)
    assert.same({ 0.3, 0, 1 }, { grid:elevationAt(1, 0), grid:elevationAt(0, 0), grid:collisionAt(0, 0) })
    grid:setSurface(grid:chunk(0, 0), "collision", 0.5)
    grid:setCollision(1, 0, 0)
    assert.same({ 0.5, 0, 0.5 }, { table.unpack(grid:surface(grid:chunk(0, 0), "collision"), 1, 3) })
    grid:setCollision3d(0, 0, 9, 2)
    grid:setElevation3d(0, 0, 9, 1)
    assert.same({ 2, 1 }, { grid:collisionAt3d(0, 0, 9), grid:elevationAt3d(0, 0, 9) })
  end)

  it("take tiles whose top bits are set, and give the same bits back", function()
    local flipped = 0x8000000C
    local signed = flipped - (1 << 32)
    local flat = tilegrid.new(world, { chunkSize = 2, name = "flipped" })
    flat:setTile(0, 0, "one", flipped)
    flat:setTile(1, 0, "one", flipped + 0.0)
    flat:setTile(0, 1, "one", 0xFFFFFFFF)
    flat:setTile(1, 1, "one", signed)
    flat:setTile3d(0, 0, 0, "one", flipped)
    flat:setLayer(flat:chunk(0, 0), "all", { tiles = flipped })
    flat:setLayer(flat:chunk(0, 0), "each", { tiles = { flipped, 1, -1, 0xE0000001 } })
    world:restore(world:snapshot())
    local chunk = flat:chunk(0, 0)
    assert.same({ signed, signed, tilegrid.EMPTY_TILE, signed }, flat:tiles(chunk, "one"))
    assert.equal(flipped, flat:tileAt(1, 1, "all") & 0xFFFFFFFF)
    assert.equal(signed, flat:tileAt3d(0, 0, 0, "one"))
    assert.equal(("<I4I4i4I4"):pack(flipped, 1, -1, 0xE0000001), flat:tileBytes(chunk, "each"))
    flat:markClean(chunk)
    flat:setTile(1, 1, "one", flipped)
    assert.is_false(flat:isDirty(chunk))
  end)

  it("refuse bad values, and nothing changes", function()
    raises("bad_value", function() grid:setTile(0, 0, "ground", 1.5) end, "1.5")
    raises("bad_value", function() grid:setTile(0, 0, "ground", 1 << 32) end)
    raises("bad_value", function() grid:setTile(0, 0, "ground", -(1 << 31) - 1) end)
    raises("bad_value", function() grid:setElevation(0, 0, "1") end, "string")
    raises("bad_argument", function() grid:setTile(0, 0, nil, 1) end, "layer")
    raises("bad_argument", function() grid:tileAt(0, 0) end, "layer")
    raises("bad_argument", function() tilegrid.new(world, { chunkSize = 0 }) end, "chunkSize")
    raises("bad_argument", function() tilegrid.new(world, { tileSize = 0 }) end, "tileSize")
    raises("limit", function() tilegrid.new(world, { chunkSize = 4096 }):setTile3d(0, 0, 0, "ground", 1) end)
    assert.equal(0, world:count())
    local chunk = grid:addChunk(0, 0)
    raises("bad_value", function() grid:setLayer(chunk, "ground", { tiles = { 1, 2 } }) end, "16 values")
    raises("bad_argument", function() grid:layers(world:spawn()) end, "not a chunk")
    assert.same({}, grid:layers(chunk))
  end)
end)

describe("chunks", function()
  it("are dirty from a change until they are marked clean", function()
    grid:setTile(0, 0, "ground", 1)
    grid:setTile(4, 0, "ground", 1)
    local a, b = table.unpack(grid:chunks())
    assert.same({ a, b }, grid:dirtyChunks())
    for _, change in ipairs {
      function() grid:setTile(4, 0, "ground", 2) end,
      function() grid:setCollision(4, 0, 0) end,
      function() grid:setCollision(4, 0, 2) end,
      function() grid:setLayer(b, "ground", { zOrder = 1 }) end,
      function() grid:setSurface(b, "collision", nil) end,
      function() grid:removeLayer(b, "ground") end,
    } do
      grid:markClean(a)
      grid:markClean(b)
      grid:setTile(0, 0, "ground", 1)
      change()
      assert.same({ b }, grid:dirtyChunks())
    end
  end)

  it("have one place each, and free it when they go", function()
    grid:setTile(0, 0, "ground", 5)
    local a, b = grid:chunk(0, 0), grid:addChunk(1, 0)
    raises("exists", function() grid:addChunk(0, 0) end, "0, 0")
    raises("exists", function() grid:moveChunk(a, 1, 0) end)
    b:despawn()
    grid:moveChunk(a, 1, 0)
    assert.same({ 5, 1 }, { grid:tileAt(4, 0, "ground"), grid:count() })
    assert.is_nil(grid:tileAt(0, 0, "ground"))
    raises("dead_entity", function() grid:layers(b) end)
  end)

  it("can be moved by a kernel, and cloned", function()
    grid:setTile(0, 0, "ground", 5)
    grid:markClean(grid:chunk(0, 0))
    local copy = grid:chunk(0, 0):clone()
    assert.is_true(grid:isDirty(copy))
    assert.equal(1, grid:count())
    grid:setTile(0, 0, "ground", 6)
    copy:write(tilegrid.ChunkMetadata, "y", 1)
    world:query(tilegrid.ChunkMetadata):each(function(_, chunk) chunk.x = chunk.x + 1 end)
    assert.same({ 6, 5 }, { grid:tileAt(4, 0, "ground"), grid:tileAt(4, 4, "ground") })
  end)

  it("that share a place hold it in the order of their ids", function()
    local chunks = { grid:addChunk(0, 0) }
    for i = 2, 6 do
      chunks[i] = chunks[1]:clone()
    end
    assert.equal(chunks[1], grid:chunk(0, 0))
    chunks[2]:despawn()
    chunks[1]:despawn()
    assert.equal(chunks[3], grid:chunk(0, 0))
    grid:moveChunk(chunks[3], 1, 0)
    assert.same({ chunks[3], chunks[4] }, grid:chunks())
  end)

  it("work at once inside a system or an observer", function()
    local seen
    grid:setTile(0, 0, "ground", 1)
    world:observe(tilegrid.ChunkMetadata, {
      onAdd = function() seen = grid:tileAt(1, 0, "ground") end,
      onRemove = function() grid:count() end,
    })
    world:defer(function()
      grid:chunk(0, 0):despawn()
      assert.is_nil(grid:tileAt(0, 0, "ground"))
      grid:setTile(1, 0, "ground", 2)
      grid:setTile(2, 0, "ground", 3)
      assert.equal(3, grid:tileAt(2, 0, "ground"))
    end)
    assert.same({ 2, -1, 1 }, { seen, grid:tileAt(0, 0, "ground"), world:count() })
    world:clear()
    assert.is_nil(grid:tileAt(2, 0, "ground"))
  end)

  it("give no cell of any kind once their despawn is staged", function()
    local function cells()
      return {
        grid:tileAt(0, 0, "roof", 9),
        grid:tileAt3d(0, 0, -1, "ground"),
        grid:collisionAt(0, 0),
        grid:elevationAt(0, 0),
        grid:collisionAt3d(0, 0, -1),
      }
    end
    grid:setElevation(0, 0, 0.5)
    grid:setTile3d(0, 0, -1, "ground", 2)
    assert.same({ 9, 2, 1, 0.5, 1 }, cells())
    world:defer(function()
      world:query(tilegrid.ChunkMetadata):despawn()
      assert.same({ 9 }, cells())
    end)
  end)

  it("can come from a prefab", function()
    world:prefab("meadow", tilegrid.ChunkMetadata { chunkSize = 4 })
    world:observe("meadow", { onSpawn = function(chunk) grid:setLayer(chunk, "ground", { tiles = 3 }) end })
    world:spawn("meadow", tilegrid.ChunkMetadata { x = -1 })
    assert.same({ 3, "meadow" }, { grid:tileAt(-4, 3, "ground"), grid:chunkAt(-1, 0):prefab() })
  end)

  it("belong to the grid of their name, which must have their size", function()
    grid:setTile(0, 0, "ground", 1)
    assert.is_nil(tilegrid.new(world, { name = "minimap" }):chunkAt(0, 0))
    raises("conflict", function() tilegrid.new(world, { chunkSize = 8 }) end, "chunkSize 4")
    grid:chunk(0, 0):write(tilegrid.ChunkMetadata, "chunkSize", 8)
    raises("conflict", function() grid:tileAt(0, 0, "ground") end, "chunkSize 8")
  end)
end)

describe("a grid's life", function()
  it("is saved with the world, in each format", function()
    grid:setTile(-1, -1, "ground", -2147483648)
    grid:setElevation3d(0, 0, 5, 0.1)
    grid:setLayer(grid:chunk(-1, -1), "ground", { zOrder = 3 })
    local path, hash = os.tmpname(), world:hash()
    for _, suffix in ipairs { ".json", ".db", ".bin" } do
      grid:markClean(grid:chunk(-1, -1))
      world:save(path .. suffix)
      world = relics.newWorld()
      grid = tilegrid.new(world, { chunkSize = 4 })
      world:load(path .. suffix)
      os.remove(path .. suffix)
      assert.same({ -2147483648, 0.1 }, { grid:tileAt(-1, -1, "ground"), grid:elevationAt3d(0, 0, 5) })
      assert.same({ 3, 2 }, { grid:layers(grid:chunk(-1, -1))[1].zOrder, #grid:dirtyChunks() })
      assert.equal(hash, world:hash())
    end
    os.remove(path)
    grid:setTile(-2, -1, "ground", 1)
    assert.not_equal(hash, world:hash())
  end)

  it("reads the sample of its save format", function()
    grid = tilegrid.new(world, { chunkSize = 2, name = "sample" })
    world:load "tests/spec/addons/tilegrid/fixtures/save_v1.json"
    assert.same({ -5, 0.1 }, { grid:tileAt(-1, -1, "ground"), grid:elevationAt3d(0, 0, 5) })
  end)

  it("refuses a save whose layers are damaged", function()
    local path = os.tmpname()
    finally(function() os.remove(path) end)
    grid:setTile(0, 0, "ground", 1)
    for sound, damaged in pairs {
      ["fbffffff"] = "fb",
      ["9a9999999999b93f"] = "000000000000f87f",
      ['"elevation"'] = '"altitude"',
      ['"styles":%s*{}'] = '"styles": { "ground": 1 }',
    } do
      shell.write(path, (shell.read("tests/spec/addons/tilegrid/fixtures/save_v1.json"):gsub(sound, damaged)))
      assert.error_matches(function() world:load(path) end, "bad_file.*damaged")
    end
    assert.equal(1, grid:tileAt(0, 0, "ground"))
  end)

  it("rolls back with a restore", function()
    grid:setTile(0, 0, "ground", 1)
    local snapshot = world:snapshot()
    for _ = 1, 2 do
      grid:setTile(0, 0, "ground", 2)
      grid:setTile(9, 9, "ground", 2)
      world:restore(snapshot)
      assert.same({ 1, 1 }, { grid:tileAt(0, 0, "ground"), grid:count() })
    end
  end)

  it("follows a reload of its script", function()
    local made = {}
    local reload = helper.use(world, "shared[#shared + 1] = require('relics.addons.tilegrid').new(world)", made)
    made[1]:setTile(0, 0, "ground", 1)
    reload()
    raises("closed", function() made[1]:tileAt(0, 0, "ground") end)
    assert.equal(1, made[2]:tileAt(0, 0, "ground"))
  end)

  it("survives a finalizer that closes the world", function()
    helper.withFinalizers(function()
      world = relics.newWorld()
      return function()
        grid = tilegrid.new(world)
        grid:setTile(0, 0, "ground", 1)
        grid:tileAt(0, 0, "ground")
      end, function() world:close() end
    end)
  end)
end)
