-- A copy catches up after its own world, or the server's, has been restored, loaded or cleared.
local churn = require "tests.spec.network.churn"
local helper = require "tests.spec.network.helper"
local relics = require "relics"

local Position = churn.Position
local Orders = relics.component("Orders", { go = 0 })

local world, server, client, replica, moving, doomed
local function converge() helper.converge(world, client, replica) end

before_each(function()
  world = helper.world()
  moving, doomed = world:spawn(Position { x = 1 }), world:spawn(Position)
  server = helper.serve(world, { writable = { Position, Orders }, exclude = { Orders } })
  client, replica = helper.join(server, { writable = { Position, Orders } })
end)
after_each(helper.resetUntroubled)

--- Changes, despawns and spawns an entity on the server, and lets the copy follow.
local function advance()
  moving:write(Position, "x", 2)
  doomed:despawn()
  world:spawn(Position { x = 3 }, relics.ChildOf(moving))
  converge()
end

describe("a replica", function()
  local ways = {
    restored = function()
      local frame = replica:snapshot()
      return function() replica:restore(frame) end
    end,
    ["restored with notices"] = function()
      local frame = replica:snapshot()
      return function() replica:restore(frame, { notify = true }) end
    end,
    loaded = function()
      local path = helper.folder() .. "/copy.json"
      replica:save(path)
      return function() replica:load(path) end
    end,
    cleared = function()
      return function() replica:clear() end
    end,
  }
  for way, prepare in pairs(ways) do
    it("catches up and writes nothing when it is " .. way, function()
      local rollBack = prepare()
      advance()
      rollBack()
      converge()
      assert.equal(2, moving:read(Position, "x"))
      client:entity(moving:id()):write(Position, "y", 5)
      helper.await(function() return moving:read(Position, "y") == 5 end)
    end)

    it("catches up when it is " .. way .. " between two clients", function()
      local rollBack = prepare()
      advance()
      rollBack()
      client:close()
      rollBack()
      client = helper.join(server, nil, replica)
      converge()
      assert.equal(2, moving:read(Position, "x"))
    end)
  end

  it("keeps its own entities, even those that take the id of a copy", function()
    local before = replica:spawn()
    local frame = replica:snapshot()
    local brief = world:spawn()
    local id = helper.await(function() return client:entity(brief:id()) end):id()
    brief:despawn()
    helper.await(function() return replica:count() == 3 end)
    replica:restore(frame)
    local after = replica:spawn()
    assert.equal(id, after:id())
    for _ = 1, 2 do
      client:poll()
      helper.await(function() return client:state() == "ready" end)
      assert.is_true(before:alive() and after:alive())
      replica:restore(replica:snapshot())
    end
  end)

  it("does not write a rolled-back component that the server excludes", function()
    local copy = client:entity(moving:id()):set(Orders { go = 1 })
    local frame = replica:snapshot()
    copy:write(Orders, "go", 2)
    helper.await(function() return moving:has(Orders) and moving:read(Orders, "go") == 2 end)
    replica:restore(frame)
    client:poll()
    helper.await(function() return client:state() == "ready" end)
    copy:write(Position, "y", 5)
    helper.await(function() return moving:read(Position, "y") == 5 end)
    helper.pump(5)
    assert.equal(2, moving:read(Orders, "go"))
  end)

  it("leaves a copy despawned while others remain", function()
    client:entity(doomed:id()):despawn()
    helper.pump(20)
    assert.equal(1, replica:count())
  end)

  it("catches up when it is cleared in the middle of a snapshot", function()
    world:spawnMany(3000, Position)
    client, replica = helper.connect(server, { limits = { budget = 1e-6 } })
    helper.await(function() return replica:count() > 0 end)
    assert.equal("syncing", client:state())
    replica:clear()
    helper.await(function() return client:state() == "ready" and replica:count() == world:count() end)
  end)

  it("stays equal while both ends go back and forth among their snapshots", function()
    local entities, frames = { moving, doomed }, { [world] = {}, [replica] = {} }
    for round = 1, 5 do
      for _, each in ipairs { world, replica } do
        frames[each][round] = each:snapshot()
      end
      for i = 1, 10 do
        entities[i] = world:spawn(Position)
      end
      churn.change(world, entities, 30)
      converge()
      local each = round == 3 and world or replica
      each:restore(frames[each][round // 2 + 1])
      converge()
    end
  end)
end)
