-- The other addons work on a copy as they do on the server.
local helper = require "tests.spec.network.helper"
local relics = require "relics"
local scenegraph = require "relics.addons.scenegraph"
local spatial = require "relics.addons.spatial"
local tilegrid = require "relics.addons.tilegrid"

local Hidden = relics.component "Hidden"

local world, grid
before_each(function()
  world = helper.world()
  grid = tilegrid.new(world, { chunkSize = 4 })
end)
after_each(helper.resetUntroubled)

--- All of a map as text.
local function describeMap(map)
  local chunks = {}
  for i, chunk in ipairs(map:chunks()) do
    local parts = { chunk:read(tilegrid.ChunkMetadata, "x", "y", "z", "chunkDepth") }
    for _, layer in ipairs(map:layers(chunk)) do
      table.insert(parts, ("%s %d %s"):format(layer.name, layer.zOrder, layer.affectedByElevation))
      table.insert(parts, table.concat(map:tiles(chunk, layer.name), ","))
    end
    for _, name in ipairs { "elevation", "collision" } do
      table.insert(parts, table.concat(map:surface(chunk, name) or {}, ","))
    end
    chunks[i] = table.concat(parts, " ")
  end
  table.sort(chunks)
  return table.concat(chunks, "\n")
end

local function follows(copy)
  helper.await(function() return describeMap(copy) == describeMap(grid) end)
end

describe("a copy's tile map", function()
  it("has every layer, whether its grid was made before or after connecting", function()
    grid:setTile(1, 1, "ground", 0x8000000C)
    grid:setLayer(grid:chunk(0, 0), "roof", { tiles = 3, zOrder = 2, affectedByElevation = false })
    grid:setCollision(-1, 9, 0)
    grid:setElevation3d(0, 0, 5, 0.1)
    local replica = helper.world()
    local before = tilegrid.new(replica, { chunkSize = 4 })
    helper.join(helper.serve(world), nil, replica)
    assert.equal(describeMap(grid), describeMap(before))
    assert.equal(0, tilegrid.new(replica, { chunkSize = 4 }):collisionAt(-1, 9))
  end)

  it("follows each kind of edit, which makes only that chunk dirty", function()
    grid:setTile(0, 0, "ground", 1)
    grid:setTile(40, 40, "ground", 1)
    local chunk = grid:chunk(0, 0)
    local client, replica = helper.join(helper.serve(world))
    local copy = tilegrid.new(replica, { chunkSize = 4 })
    for _, edit in ipairs {
      function() grid:setTile(1, 0, "ground", 2) end,
      function()
        grid:count()
        grid:setTile(1, 0, "ground", 3)
        grid:setTile(2, 0, "ground", 4)
      end,
      function() grid:setTile(1, 0, "props", 2) end,
      function() grid:setCollision(1, 0, 0) end,
      function() grid:setCollision(1, 1, 0.5) end,
      function() grid:setLayer(chunk, "props", { zOrder = 4 }) end,
      function() grid:removeLayer(chunk, "props") end,
      function() grid:setSurface(chunk, "elevation", 2) end,
      function() grid:setSurface(chunk, "collision", nil) end,
    } do
      for _, dirty in ipairs(copy:dirtyChunks()) do
        copy:markClean(dirty)
      end
      edit()
      grid:markClean(chunk)
      follows(copy)
      assert.same({ client:entity(chunk:id()) }, copy:dirtyChunks())
    end
  end)

  it("follows chunks that are cloned, moved, removed and restored", function()
    grid:setTile(0, 0, "ground", 1)
    local copy = tilegrid.new(select(2, helper.join(helper.serve(world))), { chunkSize = 4 })
    local frame, clone = world:snapshot(), grid:chunk(0, 0):clone()
    clone:write(tilegrid.ChunkMetadata, "x", 1)
    helper.await(function() return copy:count() == 2 end)
    grid:setTile(4, 0, "ground", 2)
    follows(copy)
    grid:chunk(0, 0):despawn()
    follows(copy)
    world:restore(frame)
    follows(copy)
    grid:setTile(0, 0, "ground", 3)
    follows(copy)
  end)

  it("has the chunks that its filter shows, also after it reconnects", function()
    grid:setTile(0, 0, "ground", 1)
    grid:setTile(4, 0, "ground", 2)
    grid:chunk(1, 0):set(Hidden)
    local function visible(_, entity) return not entity:has(Hidden) end
    local server = helper.serve(world, { visible = visible })
    local _, replica = helper.join(server, { reconnect = { delay = 0.01 } })
    local copy = tilegrid.new(replica, { chunkSize = 4 })
    assert.same({ 1 }, { copy:tileAt(0, 0, "ground"), copy:tileAt(4, 0, "ground") })
    server:close()
    grid:setTile(0, 0, "ground", 3)
    grid:chunk(1, 0):remove(Hidden)
    helper.serve(world, { port = server:port(), visible = visible })
    follows(copy)
  end)

  it("is encoded once for each poll in which a tile has changed, and never otherwise", function()
    grid:setTile(0, 0, "ground", 1)
    local packer, packed = require "relics.addons.websocket.packer", 0
    helper.join(helper.serve(world))
    local pack = packer.pack
    function packer.pack(value, ...)
      packed = packed + (value.layers and 1 or 0)
      return pack(value, ...)
    end
    grid:setTile(0, 0, "ground", 1)
    helper.pump(5)
    local idle = packed
    grid:setTile(0, 0, "ground", 2)
    helper.pump(5)
    packer.pack = pack
    assert.same({ 0, 1 }, { idle, packed })
  end)

  it("is reported as missing for an end of the first release, and for one of protocol 1.0", function()
    grid:setTile(0, 0, "ground", 1)
    local server = helper.serve(world)
    helper.join(helper.plainBatchRelay(server))
    local python = helper.greeted(server, "python")
    python:say("sync_request", {})
    assert.equal(relics.null, python:expect("entity_created").components.ChunkLayers.layers)
    local problems = table.concat(helper.problems, "\n")
    assert.matches("ChunkLayers.layers is copied without its encode", problems)
    assert.matches("ChunkLayers.layers is copied without its decode", problems)
    assert.matches("ChunkLayers.layers holds text that is not UTF%-8", problems)
    helper.problems = {}
  end)
end)

describe("a copy", function()
  it("has the scene graph", function()
    local scene = scenegraph.new(world)
    local ship = scene:node("ship", nil, { position = { 100, 0, 0 } })
    scene:node("mast", ship, { position = { 0, 8, 0 } })
    local _, replica = helper.join(helper.serve(world))
    local copy = scenegraph.new(replica)
    scene:rename(ship, "boat")
    scene:setLocal(ship, { position = { 50, 0, 0 } })
    local position = copy:worldTransform(helper.await(function() return copy:find "/boat/mast" end))
    assert.same({ 50, 8 }, { position[1], position[2] })
  end)

  it("has the 2D transforms", function()
    local scene, tank = scenegraph.new(world), world:spawn(scenegraph.Transform2D)
    local gun = world:spawn(relics.ChildOf(tank), scenegraph.RelativeTransform2D(16, 0))
    local client = helper.join(helper.serve(world))
    tank:write(scenegraph.Transform2D, "x", 50)
    scene:update()
    helper.await(function() return client:entity(gun:id()):read(scenegraph.Transform2D, "x") == 66 end)
  end)

  it("keeps a spatial index current", function()
    local buoy = world:spawn(spatial.Position2D(0, 0))
    local client, replica = helper.join(helper.serve(world))
    local index = spatial.index2d(replica)
    buoy:write(spatial.Position2D, "x", 50)
    helper.await(function() return select(2, index:nearest(50, 0, 1))[1] == 0 end)
    assert.same({ client:entity(buoy:id()) }, (index:nearest(50, 0, 1)))
  end)
end)
