-- Protocol 1.0, against a recording of Python Relics and against an independent WebSocket library.
local helper = require "tests.spec.network.helper"
local json = require "relics.json"
local relics = require "relics"

local Position = relics.component("Position", { x = 0, y = 0 })
local Helm = relics.component("Helm", { rudder = 0, throttle = relics.field.i32() })
local Cargo = relics.component("Cargo", { crates = { "salt" } })
local Anchored = relics.component("Anchored", { depth = 0 })
local Label = relics.component("Label", { text = "Måke" })

local BARGE, TUG = "barge_1798177203666000", "tug_boat_1798177203677000"

local function harbour()
  local world = helper.world()
  world:prefab("tug_boat", Position, Helm, Label)
  world:prefab("barge", Position, Cargo)
  return world
end

--- The recorded frames of a step that go one way.
local function frames(step, direction)
  local found = {}
  for line in io.lines "tests/spec/network/fixtures/exchange.jsonl" do
    local entry = json.decode(line)
    if entry.step == step and entry.direction:find("^" .. direction) then found[#found + 1] = entry.frame end
  end
  return table.unpack(found)
end

after_each(helper.reset)

describe("the recorded exchange", function()
  it("is answered by our server as by Python's", function()
    local world, names = harbour(), {}
    local function translate(frame) return (frame:gsub("[%l_]+_%d+", names)) end
    local barge = world:spawn("barge", Position { x = 40, y = 8.5 })
    local server = helper.serve(world, { serverId = "harbour", writable = { Helm } })
    local client = helper.bareClient(server)
    local function send(step, which) client:send(translate((select(which or 1, frames(step, "client"))))) end
    local function expect(step)
      local wanted, got = json.decode(translate((frames(step, "server")))), client:receive()
      assert.equal("float", math.type(got.timestamp))
      wanted.payload.epoch = wanted.payload.epoch and world:epoch()
      assert.equal(wanted.type .. json.encode(wanted.payload), got.type .. json.encode(got.payload))
    end
    names[BARGE] = "barge_" .. barge:id()
    send(1)
    expect(1)
    barge:get(Position).x = 40
    helper.pump(5)
    send(2)
    expect(2)
    assert.equal(names[BARGE], client:expect("entity_created").entity_id)
    local tug = world:spawn "tug_boat"
    names[TUG] = "tug_boat_" .. tug:id()
    expect(3)
    tug:write(Position, "x", 3.5, "y", -1.25)
    expect(4)
    tug:set(Anchored { depth = 12 })
    expect(5)
    -- Python's server tells nobody of step 6.
    tug:remove(Anchored)
    tug:get(Label).text = "Terne"
    assert.same({ text = "Terne" }, client:expect("component_changed").new_value)
    table.insert(barge:get(Cargo).crates, "tea")
    assert.same({ crates = { "salt", "tea" } }, client:expect("component_changed").new_value)
    send(7)
    for step = 8, 11 do
      send(step)
      expect(step)
    end
    tug:despawn()
    expect(12)
    send(9, 2)
    send(13)
    assert.equal(1000, client:ending().code)
    assert.same({}, client.inbox)
  end)

  it("is followed by our client", function()
    local server, rejected = helper.bareServer(), nil
    local options =
      { clientId = "pilot", writable = { Helm, Position }, onRejected = function(_, _, why) rejected = why end }
    local client, world = helper.connect(server, options, harbour())
    local function send(step, which)
      server:send((select(which or 1, frames(step, "server"))))
      server:say("heartbeat", { ping_id = -step })
    end
    local function play(step)
      send(step)
      assert.same({ ping_id = -step }, (server:expect "heartbeat_ack"))
    end
    local function expect(step, which)
      local wanted = json.decode((select(which or 1, frames(step, "client"))))
      wanted.payload.epoch = wanted.payload.epoch and world:epoch()
      -- Python's client writes the whole component, and ours only the field that it changed.
      if wanted.payload.new_value then wanted.payload.new_value.rudder = nil end
      local payload, message = server:expect(wanted.type)
      assert.equal(json.encode(wanted.payload), json.encode(payload))
      return message.sequence
    end
    expect(1)
    send(1)
    expect(2)
    server:expect "heartbeat_ack"
    for step = 2, 5 do
      play(step)
    end
    local tug = client:entity(TUG)
    assert.equal("ready", client:state())
    assert.same({
      Position = { x = 3.5, y = -1.25 },
      Helm = { rudder = 0, throttle = 0 },
      Label = { text = "Måke" },
      Anchored = { depth = 12 },
    }, tug:export().components)
    assert.equal(40, client:entity(BARGE):get(Position).x)
    tug:get(Helm).throttle = 2
    local sequence = expect(7)
    server:send((select(2, frames(9, "server"))))
    expect(9, 2)
    play(10)
    assert.same({ "the server says PROTOCOL_ERROR: Unknown message type: wave" }, helper.problems)
    server:say("rejected", { original_sequence = sequence, reason = "no" })
    expect(11)
    play(11)
    assert.equal("no", rejected)
    assert.is_false(tug:has(Anchored))
    assert.same({ "salt", "tea" }, client:entity(BARGE):get(Cargo).crates)
    play(12)
    assert.is_false(tug:alive())
    client:close()
    expect(13)
  end)
end)

describe("the server", function()
  local world
  before_each(function() world = harbour() end)

  it("answers a malformed message with an error, and goes on", function()
    local client = helper.greeted(helper.serve(world), "ann")
    local cases = {
      ["{"] = "Invalid JSON",
      [""] = "Invalid JSON",
      [("["):rep(100000)] = "Invalid JSON",
      ["7"] = "must be a JSON object",
      ['{"type":7,"payload":{}}'] = "needs a type",
      ['{"type":"heartbeat"}'] = "needs a payload",
      ['{"type":"heartbeat","payload":[]}'] = "needs a payload",
      ['{"type":"heartbeat","payload":{}}'] = "ping_id is no integer",
      ['{"type":"heartbeat","payload":{"ping_id":1,"more":2}}'] = "unknown key more",
      ['{"type":"goodbye","payload":{},"sequence":"1"}'] = "sequence must be an integer",
      ['{"type":"component_changed","payload":{"entity_id":"a_1","component_type":"A","new_value":[]}}'] = "value",
    }
    for text, complaint in pairs(cases) do
      client:send(text)
      local answer = client:expect "error"
      assert.equal("PROTOCOL_ERROR", answer.code)
      assert.matches(complaint, answer.message)
    end
    client:send("{}", true)
    assert.matches("must be text", client:expect("error").message)
    client:say("HEARTBEAT", { ping_id = 5 }, { unknown = true })
    assert.same({ ping_id = 5 }, (client:expect "heartbeat_ack"))
  end)

  it("closes a connection that does not start with a proper hello", function()
    local server = helper.serve(world, { limits = { hello = 0.5 } })
    local firsts = { { "sync_request", {} }, { "hello", { client_id = "" } }, { "hello", { client_id = 1 } }, {} }
    for _, first in ipairs(firsts) do
      local client = helper.bareClient(server)
      if first[1] then client:say(table.unpack(first)) end
      assert.equal("PROTOCOL_ERROR", client:expect("error").code)
      assert.equal(1002, client:ending().code)
    end
    assert.same({}, server:clients())
  end)

  it("closes on a message that is too large, too frequent or not UTF-8", function()
    local server = helper.serve(world, { limits = { message = 2048, rate = 10 } })
    local large, flooding, garbled =
      helper.greeted(server, "a"), helper.greeted(server, "b"), helper.greeted(server, "c")
    local heartbeat = '{"type":"heartbeat","payload":{"ping_id":1}}'
    large:send(heartbeat .. (" "):rep(2048 - #heartbeat))
    large:expect "heartbeat_ack"
    large:send((" "):rep(2049))
    assert.same({ code = 1009, reason = "a message is limited to 2048 bytes" }, large:ending())
    for _ = 1, 5000 do
      flooding:send(heartbeat)
    end
    assert.matches("Too many messages", flooding:expect("error").message)
    assert.equal(1008, flooding:ending().code)
    garbled:send "\xff\xfe"
    assert.equal(1007, garbled:ending().code)
  end)

  it("drops a client that does not read, while the others go on", function()
    local reason
    local entity = world:spawn(Label)
    local server = helper.serve(world, { limits = { queue = 1 << 20 }, onLeave = function(_, why) reason = why end })
    local client = helper.join(server, { clientId = "reader" })
    helper.neglect(helper.join(server))
    for round = 1, 1000 do
      local text = tostring(round):rep(50000)
      entity:get(Label).text = text
      helper.await(function() return client:entity(entity:id()):get(Label).text == text end)
      if reason then break end
    end
    assert.equal("it fell more than 1048576 bytes behind", reason)
    assert.same({ "reader" }, server:clients())
  end)

  it("tells a client of a world that was replaced", function()
    local barge = world:spawn "barge"
    local bytes = world:snapshot()
    local tug = world:spawn "tug_boat"
    barge:get(Position).x = 0 / 0
    local client = helper.greeted(helper.serve(world), "ann")
    client:say("sync_request", {})
    local x = client:expect("sync_full").entities["barge_" .. barge:id()].components.Position.x
    assert.is_true(x ~= x)
    helper.pump(5)
    world:restore(bytes)
    assert.equal("tug_boat_" .. tug:id(), client:expect("entity_destroyed").entity_id)
  end)
end)

describe("Python's websockets", function()
  it("gets a large world in messages under 1 MiB, and writes to it", function()
    local world = harbour()
    world:spawnMany(12000, "tug_boat")
    local server = helper.serve(world, { writable = { Helm } })
    assert.same({ "12000 entities\n", 0 }, { helper.python("peer.py", "join", server:url(), 12000):finish() })
    helper.await(function() return world:query(Helm):column(Helm, "throttle"):sum() == 9 end)
  end)

  it("is refused as a page from a foreign origin", function()
    local server = helper.serve(harbour(), { origins = { "https://game.example" } })
    local origins = { "https://game.example", "https://game.example.evil.example", "null", "http://127.0.0.1:1" }
    origins[5] = "http://127.0.0.1:" .. server:port()
    local python = helper.python("peer.py", "origins", server:url(), table.unpack(origins))
    assert.same({ "open 403 403 403 open\n", 0 }, { python:finish() })
  end)

  it("serves our client a snapshot over 1 MiB, with a broadcast before it", function()
    local python = helper.python("peer.py", "serve")
    local port = helper.await(function() return python:output():match "^(%d+)\n" end)
    local client, world = helper.join(nil, { url = "ws://localhost:" .. port })
    assert.equal(20000, world:query(Position):fromPrefab("barge"):count())
    assert.equal(math.huge, client:entity("barge_7"):get(Position).y)
    assert.equal(20000, world:count())
    client:close()
    assert.same({ port .. "\ngoodbye\n", 0 }, { python:finish() })
  end)
end)
