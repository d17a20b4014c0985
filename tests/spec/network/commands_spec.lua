-- Commands from a client, and events to one client.
local helper = require "tests.spec.network.helper"
local packer = require "relics.addons.websocket.packer"
local protocol = require "relics.addons.websocket.protocol"
local relics = require "relics"
local field = relics.field

local Helm = relics.component("Helm", { rudder = 0 })
local Secret = relics.component "Secret"
local Fire = relics.event("Fire", { at = field.entity(), power = field.u8(1), extra = field.any(), aim = { 0, 0 } })
local Cheat = relics.event "Cheat"
local Note = relics.event("Note", { text = "", about = field.entity(), extra = field.any() })
local Scaled = relics.event("Scaled", {
  amount = field.any(
    0,
    { encode = function(n) return n * 2 end, decode = function(n) return assert(n < 100) and n + 1 end }
  ),
})

local world, boat, heard

--- Serves `world`. Each command goes to `heard`, with the client's id and the boat's rudder at that moment.
local function serve(options)
  options = options or {}
  options.commands, options.writable = { Fire, Scaled }, { Helm }
  options.onCommand = options.onCommand
    or function(id, event)
      table.insert(heard, { id = id, event = event, rudder = boat:has(Helm) and boat:read(Helm, "rudder") })
    end
  return helper.serve(world, options)
end

local function awaitCommands(count)
  helper.await(function() return #heard >= count end)
end

local function takeProblem()
  return helper.await(function() return table.remove(helper.problems, 1) end)
end

--- The list of the notes that a world hears.
local function notesOf(replica)
  local notes = {}
  replica:observe(Note, function(note) notes[#notes + 1] = { note.text, note.about, note.extra } end)
  return notes
end

before_each(function()
  world, heard = helper.world(), {}
  boat = world:spawn(Helm)
end)
after_each(helper.resetUntroubled)

describe("a command", function()
  it("reaches onCommand with the values that it had when sent, and the server's entities", function()
    local replica = helper.world()
    replica:spawnMany(5, Secret)
    local client = helper.join(serve(), { clientId = "ann" }, replica)
    local copy = client:entity(boat:id())
    local extra = { targets = { copy } }
    client:send(Fire { at = copy, power = 9, extra = extra, aim = { 1, 2 } })
    extra.targets = nil
    client:send(Fire)
    client:send(Scaled { amount = 4 })
    awaitCommands(3)
    local event = heard[1].event
    assert.same({ "ann", 9, 2 }, { heard[1].id, event.power, event.aim[2] })
    assert.is_true(event.at == boat and event.extra.targets[1] == boat)
    assert.same({ 1, 9 }, { heard[2].event.power, heard[3].event.amount, heard[2].event.at })
  end)

  for name, rate in pairs { ["at once"] = math.huge, ["when it must wait for the rate"] = 100 } do
    it("keeps its place among the writes, " .. name, function()
      local client, replica = helper.join(serve { limits = { rate = rate } }, { writable = { Helm } })
      local copy = client:entity(boat:id())
      replica:defer(function()
        for turn = 1, 55 do
          copy:get(Helm).rudder = turn
          client:send(Fire { power = turn })
        end
        copy:get(Helm).rudder = -1
      end)
      helper.await(function() return boat:read(Helm, "rudder") == -1 end)
      assert.equal(55, #heard)
      for turn, command in ipairs(heard) do
        assert.same({ turn, turn }, { command.event.power, command.rudder })
      end
      helper.converge(world, client, replica)
    end)
  end

  it("follows a component that the same system has added, and can come from an observer", function()
    boat:remove(Helm)
    local client, replica = helper.join(serve(), { writable = { Helm } })
    replica:defer(function()
      client:entity(boat:id()):set(Helm { rudder = 3 })
      client:send(Fire)
    end)
    awaitCommands(1)
    replica:observe(Secret, { onAdd = function(copy) client:send(Fire { at = copy }) end })
    boat:set(Secret, Helm { rudder = 4 })
    awaitCommands(2)
    assert.same({ 3, 4, true }, { heard[1].rudder, heard[2].rudder, heard[2].event.at == boat })
  end)

  it("that the server does not allow is a coded error, and nothing is sent", function()
    local server = serve { limits = { message = 2048 } }
    local client, replica = helper.join(server)
    helper.pump(3)
    local received = server:stats().messagesReceived
    for pattern, event in pairs {
      ["bad_argument%]: Cheat is not allowed"] = Cheat {},
      ["bad_argument%]: send takes an event, got Helm"] = Helm {},
      ["bad_argument%]: send takes an event, got table"] = {},
      ["bad_value%]: .*an entity that the other end cannot know"] = Fire { at = replica:spawn() },
      ["bad_value%]: .*a function"] = Fire { extra = { print } },
      ["bad_value%]: cannot encode Scaled.amount"] = Scaled { amount = {} },
      ["limit%]: .*2048 bytes"] = Fire { extra = ("x"):rep(2048) },
    } do
      assert.error_matches(function() client:send(event) end, pattern)
    end
    helper.pump(5)
    assert.same({ received, "ready" }, { server:stats().messagesReceived, (client:state()) })
    client:close()
    assert.error_matches(function() client:send(Fire) end, "relics%[closed%]")
  end)

  it("waits until the client is ready, and is judged then", function()
    local client = helper.connect(serve())
    client:send(Fire { power = 2 })
    client:send(Cheat)
    client:send(Fire { power = 3 })
    awaitCommands(2)
    assert.same({ 2, 3 }, { heard[1].event.power, heard[2].event.power })
    assert.matches("relics%[bad_argument%]: Cheat is not allowed", takeProblem())
  end)

  it("is reported if its connection ends first, and only so many wait", function()
    local server = serve { limits = { rate = 2 } }
    local client = helper.join(server, { limits = { queue = 2048 } })
    assert.error_matches(function()
      for _ = 1, 100 do
        client:send(Fire)
      end
    end, "relics%[limit%]: over 2048 bytes")
    server:kick(client:id())
    assert.matches("relics%[io%]: the connection ended before %d+ of its commands", takeProblem())
  end)

  it("is sent before the goodbye of a client that closes", function()
    local client = helper.join(serve())
    client:send(Fire)
    client:close()
    awaitCommands(1)
  end)

  it("is refused if it names an entity that has gone or is hidden, or cannot be decoded", function()
    local server = serve { visible = function(_, entity) return not entity:has(Secret) end }
    local client = helper.join(server)
    client:send(Scaled { amount = 50 })
    assert.matches("relics%[bad_value%].*cannot decode Scaled.amount", takeProblem())
    boat:set(Secret)
    server:poll()
    client:send(Fire { at = client:entity(boat:id()) })
    assert.matches("relics%[bad_value%].*Fire: field 'at' names no known entity", takeProblem())
    assert.same({ 0, 2 }, { #heard, server:stats().rejected })
  end)

  it("is checked by the server too, and counts against the rate", function()
    local server = serve { limits = { rate = 10 } }
    local client = helper.bareClient(server)
    local extensions = { protocol.BATCHES, protocol.EXACT, protocol.COMMANDS }
    client:say("hello", { client_id = "a" }, { extensions = extensions })
    assert.same({ "Fire", "Scaled" }, select(2, client:expect "welcome").commands)
    local function command(name, changes) return protocol.COMMAND_HEADER:pack("c", name) .. packer.pack(changes) end
    for pattern, bytes in pairs {
      ["Cheat is not allowed"] = command("Cheat", {}),
      ["Helm is not allowed"] = command("Helm", {}),
      ["no field 'x'"] = command("Fire", { x = { 1 } }),
      power = command("Fire", { power = { 256 } }),
      ["malformed value"] = command("Fire", {}) .. "n",
      ["malformed header"] = "c\1",
    } do
      client:send(bytes, true)
      local refusal = client:expect "error"
      assert.equal("COMMAND_REFUSED", refusal.code)
      assert.matches(pattern, refusal.message)
    end
    assert.equal(0, #heard)
    for _ = 1, 1000 do
      client:send(command("Fire", {}), true)
    end
    assert.equal(1008, client:ending().code)
    assert.is_true(#heard > 0 and #heard < 1000)
  end)

  it("that the server does not allow changes nothing there, whatever the client has agreed to", function()
    local server, emitted = serve(), 0
    world:observe(Cheat, function() emitted = emitted + 1 end)
    local before, cheat = world:hash(), protocol.COMMAND_HEADER:pack(protocol.COMMAND, "Cheat") .. packer.pack {}
    local current = helper.bareClient(server)
    current:say("hello", { client_id = "a" }, { extensions = { protocol.BATCHES, protocol.EXACT, protocol.COMMANDS } })
    for client, code in pairs {
      [current] = "COMMAND_REFUSED",
      [helper.greeted(server, "python")] = "PROTOCOL_ERROR",
      [helper.bareClient(server)] = "PROTOCOL_ERROR",
    } do
      client:send(cheat, true)
      assert.equal(code, client:expect("error").code)
    end
    assert.same({ before, 0, 0, 1 }, { world:hash(), emitted, #heard, server:stats().rejected })
  end)

  it("whose hook raises is reported, and the next one arrives", function()
    local client = helper.join(serve { onCommand = function(_, event) error("power " .. event.power) end })
    client:send(Fire { power = 1 })
    client:send(Fire { power = 2 })
    assert.matches("onCommand failed: .*power 1", takeProblem())
    assert.matches("onCommand failed: .*power 2", takeProblem())
  end)

  it("is not allowed by a server of the first release, or of protocol 1.0", function()
    local old = helper.join(helper.plainBatchRelay(serve()))
    assert.error_matches(function() old:send(Fire) end, "Fire is not allowed")
    local _, python = helper.jsonServer()
    assert.error_matches(function() python:send(Fire) end, "Fire is not allowed")
  end)
end)

describe("an event for one client", function()
  it("reaches only that client, after the changes and in order with the events for all", function()
    local server = serve { events = { Note } }
    local ann, annWorld = helper.join(server, { clientId = "ann" })
    local _, bobWorld = helper.join(server)
    local annNotes, bobNotes, raft = notesOf(annWorld), notesOf(bobWorld), world:spawn(Helm)
    world:emit(Note { text = "1" })
    assert.is_true(server:send("ann", Note { text = "2", about = raft, extra = { raft } }))
    world:emit(Note { text = "3" })
    helper.await(function() return annNotes[3] and bobNotes[2] end)
    local copy = ann:entity(raft:id())
    assert.same({ { "1" }, { "2", copy, { copy } }, { "3" } }, annNotes)
    assert.same({ { "1" }, { "3" } }, bobNotes)
  end)

  it("waits for the snapshot of a client that has just joined", function()
    world:spawnMany(3000, Helm)
    local last, server = world:spawn(Helm), nil
    server = serve { onJoin = function(id) server:send(id, Note { text = "yours", about = last }) end }
    local client, replica = helper.connect(server)
    local notes = notesOf(replica)
    helper.await(function() return notes[1] end)
    assert.same({ { "yours", (assert(client:entity(last:id()))) } }, notes)
  end)

  it("names an entity that has just gone, but none that is hidden", function()
    local server = serve { visible = function(_, entity) return not entity:has(Secret) end }
    local client, replica = helper.join(server)
    local notes, copy, spy = notesOf(replica), client:entity(boat:id()), world:spawn(Secret)
    server:send(client:id(), Note { text = "sunk", about = boat })
    server:send(client:id(), Note { text = "spy", about = spy, extra = { spy } })
    boat:despawn()
    helper.await(function() return notes[2] end)
    assert.same({ { "sunk", copy }, { "spy", nil, {} } }, notes)
  end)

  it("reaches a client of the first release, and is false for any that cannot hear it", function()
    local server = serve()
    local old, replica = helper.join(helper.plainBatchRelay(server))
    local notes = notesOf(replica)
    assert.is_true(server:send(old:id(), Note))
    helper.await(function() return notes[1] end)
    assert.is_false(server:send("nobody", Note))
    helper.greeted(server, "python")
    assert.is_false(server:send("python", Note))
    assert.matches("Note cannot be sent to a client of protocol 1.0", takeProblem())
    assert.error_matches(function() server:send(old:id(), Helm) end, "relics%[bad_argument%]")
    assert.error_matches(
      function() server:send(old:id(), Note { about = replica:spawn() }) end,
      "relics%[bad_argument%]"
    )
  end)

  it("does not pile up for a client that never asks for a snapshot", function()
    local server = serve()
    local client, sent = helper.bareClient(server), 0
    client:say("hello", { client_id = "idle" }, { extensions = { protocol.BATCHES } })
    client:expect "welcome"
    while sent < 20000 and server:send("idle", Cheat) do
      sent = sent + 1
    end
    assert.same({ 10000, {} }, { sent, server:clients() })
  end)
end)
