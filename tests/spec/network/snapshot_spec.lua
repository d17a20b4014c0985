-- A large snapshot is spread over polls, while the world goes on changing.
local churn = require "tests.spec.network.churn"
local helper = require "tests.spec.network.helper"
local json = require "relics.json"
local protocol = require "relics.addons.websocket.protocol"
local relics = require "relics"

local Position, Kinds, Bag, ChildOf = churn.Position, churn.Kinds, churn.Bag, relics.ChildOf

-- With no time to spare each poll takes one step, so these tests do not depend on the clock.
local function stepwise(options)
  options = options or {}
  options.limits = { budget = 1e-9 }
  return options
end

local function isReady(client) return client:state() == "ready" end

local world
before_each(function() world = helper.world() end)
after_each(helper.resetUntroubled)

it("a client whose first dial lacks memory dials again, however often it polls meanwhile", function()
  local Mirror = require "relics.addons.websocket.mirror"
  local client, claim = helper.connect(helper.serve(world), { reconnect = { delay = 0.05 } }), Mirror.claim
  Mirror.claim = function() error("not enough memory", 0) end
  client:poll()
  Mirror.claim = claim
  client:poll()
  assert.same({ "reconnecting", "not enough memory" }, { client:state() })
  helper.await(function() return isReady(client) end)
end)

it("the batches are as their page in the manual says", function()
  local Done = relics.event("Done", { by = relics.field.entity() })
  local Likes, notes = churn.Likes, { n = 1, half = 0.5, yes = true, no = false, null = relics.null }
  world:prefab "boat"
  world:spawn():despawn()
  local boat, doomed = world:spawn("boat", Position, churn.Frozen), world:spawn()
  world:spawnMany(700, Position)
  local ann, bob = world:spawn(ChildOf(boat)), world:spawn(ChildOf(boat), Bag { items = { notes, notes, boat } })
  local kinds = { single = 0.5, tiny = -2, huge = -1 << 60, colour = { 1, 2, 3 }, flag = true, friend = bob }
  ann:set(Kinds(kinds), Likes(bob, { much = 2 }))
  local python = helper.python("batches.py", helper.serve(world, { events = { Done } }):url())
  helper.await(function() return python:output() ~= "" end)
  boat:remove(churn.Frozen)
  doomed:despawn()
  kinds.text, kinds.friend = ("Måke"):rep(70000), "entity " .. bob:id()
  ann:get(Kinds).text = kinds.text
  world:emit(Done { by = ann })

  local output, status = python:finish()
  assert.equal(0, status, output)
  local copy = json.decode(output:match "^ready\n(.*)")
  local function of(entity) return copy.world[tostring(entity:id())] end
  local child = "ChildOf " .. boat:id()
  assert.same({ ["1"] = "Done", ["2"] = { by = "entity " .. ann:id() } }, copy.event)
  assert.equal(703, #json.keys(copy.world))
  assert.same({ prefab = "boat", Position = { x = 0, y = 0 }, ["ChildOf sources"] = { ann:id(), bob:id() } }, of(boat))
  assert.same({ prefab = "", Kinds = kinds, [child] = {}, ["Likes " .. bob:id()] = { much = 2 } }, of(ann))
  local items = { ["1"] = notes, ["2"] = notes, ["3"] = "entity " .. boat:id() }
  assert.same({ prefab = "", Bag = { items = items, size = { ["1"] = 1, ["2"] = 2 } }, [child] = {} }, of(bob))
end)

describe("a large snapshot", function()
  it("takes a bounded share of each poll, and each entity arrives whole", function()
    world:spawnMany(2000, Position { x = 4 }, Kinds { text = "whole" })
    local asked, mostAsked, mostSpawned, count, whole = 0, 0, 0, 0, 0
    local server = helper.serve(
      world,
      stepwise {
        visible = function()
          asked = asked + 1
          return true
        end,
      }
    )
    local client, replica = helper.connect(server, stepwise())
    replica:observe(replica, {
      onSpawn = function(entity) whole = whole + (entity:read(Kinds, "text") == "whole" and 1 or 0) end,
    })
    helper.await(function()
      mostAsked, mostSpawned = math.max(mostAsked, asked), math.max(mostSpawned, replica:count() - count)
      asked, count = 0, replica:count()
      return isReady(client)
    end)
    assert.same({ 2000, 2000, protocol.FIRST_PART }, { count, whole, mostSpawned })
    assert.is_true(mostAsked < 200)
  end)

  it("waits for a client's receipts, which do not count against its rate", function()
    world:spawnMany(5000, Position)
    local server = helper.serve(world, { limits = { rate = 2, heartbeat = 1000 } })
    local client = helper.bareClient(server)
    client:say("hello", { client_id = "a" }, { extensions = { "a-later-one", protocol.BATCHES } })
    client:say("sync_request", {})
    helper.await(function() return client.inbox[5] end)
    helper.pump(20)
    assert.equal(5, #client.inbox)
    for parts = 5, 33 do
      assert.equal(protocol.PART, client.inbox[parts]:byte(2))
      client:send(protocol.RECEIPT_FORMAT:pack(protocol.RECEIPT, 100), true)
      helper.await(function() return client.inbox[parts + 1] end)
    end
    client:send(protocol.RECEIPT_FORMAT:pack(protocol.RECEIPT, 100), true)
    assert.equal(protocol.LAST_PART, helper.await(function() return client.inbox[35] end):byte(2))
    client.inbox = {}
    for _ = 1, 5 do
      client:send(protocol.RECEIPT_FORMAT:pack(protocol.RECEIPT, 100), true)
    end
    assert.matches("must be text", client:expect("error").message)
  end)

  it("fills in references to entities of later parts", function()
    local first = world:spawn()
    world:spawnMany(600, Position)
    local last, sibling = world:spawn(), world:spawn()
    sibling:set(ChildOf(last))
    first:set(Kinds { friend = last }, ChildOf(last))
    world:entity(first:id() + 1):set(Bag { items = { last } })
    local client, replica = helper.join(helper.serve(world), stepwise())
    assert.equal(helper.describe(world), helper.describe(replica, client))
  end)

  it("follows a reference to an entity that is hidden at any moment of it, and shown again", function()
    local first = world:spawn()
    world:spawnMany(300, Position)
    local last = world:spawn()
    first:set(Kinds { friend = last })
    for delay = 1, 6 do
      local polls
      local function visible(_, entity)
        polls = polls or 0
        return not entity:has(churn.Frozen)
      end
      local client = helper.connect(helper.serve(world, stepwise { visible = visible }))
      helper.await(function()
        polls = polls and polls + 1
        return polls == delay
      end)
      last:set(churn.Frozen)
      helper.await(function() return isReady(client) and not client:entity(last:id()) end)
      last:remove(churn.Frozen)
      local copy = helper.await(function() return client:entity(last:id()) end)
      assert.equal(copy, client:entity(first:id()):get(Kinds).friend)
    end
  end)

  it("does not let an edit undo a reference that had yet to come", function()
    local first = world:spawn()
    world:spawnMany(600, Position)
    local last = world:spawn(Kinds)
    first:set(Kinds { friend = last })
    local client, replica =
      helper.connect(helper.serve(world, { writable = { Kinds } }), stepwise { writable = { Kinds } })
    helper.await(function() return client:entity(first:id()) end):get(Kinds).tiny = 1
    helper.await(function() return client:entity(last:id()) end):get(Kinds).tiny = 2
    helper.await(function() return last:get(Kinds).tiny == 2 end)
    helper.converge(world, client, replica)
    assert.equal(last, first:get(Kinds).friend)
  end)

  it("removes old copies a few at a time, and is ready after the last", function()
    local empty, states = world:snapshot(), {}
    world:spawnMany(1000, Position)
    local client, replica = helper.connect(helper.serve(world), stepwise())
    helper.await(function() return isReady(client) end)
    world:restore(empty)
    helper.await(function()
      states[replica:count()] = client:state()
      return replica:count() == 0
    end)
    for count, state in pairs(states) do
      assert.equal(count % 1000 == 0 and "ready" or "syncing", state)
    end
    assert.is_not_nil(states[1000 - 64])
  end)

  it("is given up, not left half applied, by a client whose world has no memory for it", function()
    world:spawnMany(20000, Position)
    local small = helper.world { memoryLimit = 256 * 1024 }
    local client = helper.connect(helper.serve(world), { reconnect = { attempts = 0 } }, small)
    helper.await(function() return client:state() == "disconnected" or isReady(client) end)
    assert.matches("memory", select(2, client:state()))
    helper.problems = {}
  end)

  it("loses nothing to a cascade over the edges of old copies", function()
    local function populate(into, prefab)
      into:prefab(prefab)
      local watcher, child = into:spawn(), into:spawn()
      into:spawnMany(600, Position)
      local parent = into:spawn(prefab)
      child:set(ChildOf(parent))
      watcher:set(Kinds { friend = child })
      into:spawnMany(600, Position)
      return child
    end
    local other = helper.world()
    local child = populate(world, "boat")
    local client, replica = helper.join(helper.serve(world), stepwise())
    local copy = client:entity(child:id())
    populate(other, "barge")
    world:restore(other:snapshot())
    helper.converge(world, client, replica)
    assert.is_true(copy:alive())
  end)

  it("still arrives if the world is restored before every poll", function()
    world:spawnMany(2000, Position)
    local bytes = world:snapshot()
    local _, replica = helper.connect(helper.serve(world, stepwise()), stepwise())
    helper.await(function()
      world:restore(bytes)
      return replica:count() == 2000
    end)
  end)

  it("of protocol 1.0 is spread too, and later messages wait for it", function()
    local server, entities, most = helper.bareServer(), {}, 0
    local client, replica = helper.connect(server, stepwise())
    for i = 1000, 1299 do
      entities["boat_" .. i] = { prefab = "boat", components = { Kinds = { friend = "boat_1299" } } }
    end
    server:expect "hello"
    server:say("welcome", { server_id = "old" })
    server:say("sync_full", { epoch = 1, entities = entities })
    server:say("component_changed", { entity_id = "boat_1299", component_type = "Kinds", new_value = { tiny = 5 } })
    helper.await(function()
      most = isReady(client) and most or replica:count()
      return isReady(client) and client:entity("boat_1299"):get(Kinds).tiny == 5
    end)
    assert.is_true(most > 0)
    assert.equal(client:entity "boat_1299", client:entity("boat_1000"):get(Kinds).friend)
    assert.equal(#json.keys(entities), replica:count())
  end)

  it("of protocol 1.0 keeps up the heartbeats, even if it fills the inbox", function()
    local server, entities = helper.bareServer(), {}
    local client = helper.connect(server, { limits = { budget = 1e-9, heartbeat = 1e-9 } })
    for i = 1, 2000 do
      entities["boat_" .. i] = { prefab = "boat" }
    end
    server:expect "hello"
    server:say("welcome", { server_id = "old" })
    server:say("sync_full", { epoch = 1, entities = entities }, { padding = (" "):rep(9 << 20) })
    helper.await(function() return client:entity "boat_1" end)
    helper.pump(5)
    server.inbox = {}
    server:expect "heartbeat"
    assert.equal("syncing", client:state())
  end)

  -- RELICS_SNAPSHOT_SEEDS makes the run longer.
  for seed = 1, tonumber(os.getenv "RELICS_SNAPSHOT_SEEDS") or 2 do
    it("ends equal under random changes, and again over the copies of another world: seed " .. seed, function()
      local function shows(entity) return seed % 2 == 0 or not entity:has(Position) or entity:get(Position).x < 9 end
      local function filter(_, entity) return shows(entity) end
      local client, replica, port
      for round = 1, 2 do
        world = helper.world { seed = seed * 2 + round }
        world:prefab("boat" .. round)
        local entities = {}
        for i = 1, 700 do
          entities[i] = world:random(4) == 1 and world:spawn("boat" .. round) or world:spawn(Position)
        end
        churn.change(world, entities, 1500)
        local server = helper.serve(world, stepwise { port = port, visible = seed % 2 == 1 and filter or nil })
        if not client then
          client, replica = helper.connect(server, stepwise { reconnect = { delay = 0.01 } })
        end
        helper.await(function() return client:state() == "syncing" end)
        helper.await(function()
          churn.change(world, entities, 10)
          return isReady(client)
        end)
        helper.converge(world, client, replica, shows)
        port = server:port()
        server:close()
        helper.await(function() return client:state() == "reconnecting" end)
      end
    end)
  end
end)
