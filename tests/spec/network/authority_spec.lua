-- What clients may write and see, and the life of a connection.
local expect = require "tests.support.expect"
local helper = require "tests.spec.network.helper"
local relics = require "relics"
local shell = require "tests.support.shell"
local websocket = require "relics.addons.websocket"
local field = relics.field

local Position = relics.component("Position", { x = 0, y = 0 })
local Helm = relics.component("Helm", { rudder = 0, throttle = field.i8(), aim = field.entity() })
local Paint = relics.component("Paint", { tint = 0 }, { shared = true })
local Owner = relics.component("Owner", { id = "" })
local Shout = relics.event("Shout", { from = field.entity(), words = "" })

local QUICK = { delay = 0.01, maxDelay = 0.05 }

local function owns(clientId, entity) return entity:has(Owner) and entity:get(Owner).id == clientId end

local function reaches(client, state)
  helper.await(function() return client:state() == state end)
  return select(2, client:state())
end

local world
before_each(function() world = helper.world() end)
after_each(helper.reset)

describe("a client's write", function()
  local server, mine, theirs, ann, annsWorld, rejections

  local function start(options)
    options.writable, rejections = { Helm, Paint }, {}
    mine, theirs = world:spawn(Helm, Position, Owner { id = "ann" }), world:spawn(Helm, Position)
    server = helper.serve(world, options)
    ann, annsWorld = helper.join(server, {
      clientId = "ann",
      writable = { Helm, Position, Paint },
      onRejected = function(...) table.insert(rejections, { ... }) end,
    })
  end

  it("reaches the server and the other clients", function()
    start { owns = owns }
    local bob, bobsWorld = helper.join(server, { writable = { Helm } })
    ann:entity(mine:id()):write(Helm, "throttle", 3, "aim", ann:entity(theirs:id()))
    helper.await(function() return mine:get(Helm).throttle == 3 end)
    assert.equal(theirs, mine:get(Helm).aim)
    helper.converge(world, bob, bobsWorld)
    helper.pump(10)
    assert.equal(0, server:stats().rejected)
  end)

  it("is undone if the entity is not its own", function()
    start { owns = owns }
    local copy = ann:entity(theirs:id())
    copy:get(Helm).throttle = 3
    copy:set(Paint)
    helper.await(function() return rejections[2] end)
    helper.converge(world, ann, annsWorld)
    assert.equal(0, theirs:get(Helm).throttle)
    assert.same({ copy, Helm, "Not authorized to modify Helm" }, rejections[1])
  end)

  it("is judged by the hook with its whole value, and refused if the hook fails", function()
    start {
      owns = function(_, _, _, helm) return helm.throttle < 5 or helm.throttle > 9 and error "oops", "too fast" end,
    }
    for count, throttle in ipairs { 7, 10 } do
      ann:entity(mine:id()):get(Helm).throttle = throttle
      helper.await(function() return rejections[count] end)
      helper.converge(world, ann, annsWorld)
    end
    assert.equal("too fast", rejections[1][3])
    assert.equal(0, mine:get(Helm).throttle)
    assert.matches("owns failed: .*oops", helper.problems[1])
  end)

  it("yields to the server, even if that puts back the old value", function()
    start {}
    world:observe(Paint, { onAdd = function(entity) entity:remove(Paint) end })
    ann:entity(mine:id()):set(Paint { tint = 1 })
    helper.await(function() return not ann:entity(mine:id()):has(Paint) end)
  end)

  it("is not overwritten by the echo of an older one", function()
    start {}
    local helm = ann:entity(mine:id()):get(Helm)
    for _ = 1, 100 do
      helm.rudder = helm.rudder + 1
      helper.pump()
    end
    helper.await(function() return mine:get(Helm).rudder == 100 end)
  end)

  it("waits its turn instead of breaking the rate limit", function()
    start { limits = { rate = 100 } }
    world:spawnMany(250, Helm)
    helper.converge(world, ann, annsWorld)
    annsWorld:query(Helm):column(Helm, "throttle"):fill(1)
    helper.await(function() return world:query(Helm):column(Helm, "throttle"):sum() == 252 end)
    assert.equal("ready", ann:state())
  end)

  it("changes one entity, not all that share the value", function()
    start {}
    world:prefab("boat", Paint)
    local first, second = world:spawn "boat", world:spawn "boat"
    helper.converge(world, ann, annsWorld)
    ann:entity(first:id()):get(Paint).tint = 2
    helper.await(function() return first:get(Paint).tint == 2 end)
    assert.equal(0, second:get(Paint).tint)
  end)

  it("leaves the fields that it does not name", function()
    local Hold = relics.component("Hold", { crates = { "salt" }, open = false, full = true })
    local entity = world:spawn(Hold { full = false })
    entity:get(Hold).crates = nil
    local client = helper.greeted(helper.serve(world, { writable = { Hold } }), "ann", { "Hold" })
    local change = { entity_id = "entity_" .. entity:id(), component_type = "Hold", new_value = { open = true } }
    client:say("component_changed", change)
    helper.await(function() return entity:get(Hold).open end)
    assert.same({ open = true, full = false }, entity:export().components.Hold)
  end)

  it("must pass the schema, or changes nothing", function()
    start {}
    local client = helper.greeted(server, "eve", { "Helm", "Position" })
    local name = "entity_" .. mine:id()
    local cases = {
      { name, "Position", { x = 1 }, "Not authorized to modify Position" },
      { "boat_" .. mine:id(), "Helm", {}, "Unknown entity: boat_" },
      { "entity_99999999999999999999", "Helm", {}, "Unknown entity" },
      { name, "Helm", { rudder = 1, throttle = "2" }, "Invalid value: .*throttle" },
      { name, "Helm", { rudder = 1, throttle = 128 }, "Invalid value: .*throttle" },
      { name, "Helm", { rudder = relics.null }, "Invalid value: .*rudder" },
      { name, "Helm", { rudder = 1, __dict__ = {} }, "Invalid value: .*__dict__" },
      { name, "Helm", { rudder = 1, aim = "entity_77" }, "Invalid value: field 'aim' names no known entity" },
    }
    for i, case in ipairs(cases) do
      client:say(
        "component_changed",
        { entity_id = case[1], component_type = case[2], new_value = case[3] },
        { sequence = i }
      )
      local rejected = client:expect "rejected"
      assert.equal(i, rejected.original_sequence)
      assert.matches(case[4], rejected.reason)
      assert.not_matches("%.lua", rejected.reason)
    end
    assert.equal(0, mine:get(Helm).rudder)
  end)
end)

describe("a filter", function()
  it("shows each client its own part, and its events", function()
    local anns, bobs = world:spawn(Owner { id = "ann" }, Helm), world:spawn(Owner { id = "bob" }, Helm)
    local server, heard = helper.serve(world, { visible = owns, events = { Shout }, writable = { Helm } }), {}
    local ann, replica = helper.join(server, { clientId = "ann" })
    replica:observe(Shout, function(shout) heard[#heard + 1] = shout.words end)
    world:emit(Shout { from = bobs, words = "hidden" })
    world:emit(Shout { from = anns, words = "seen" })
    helper.await(function() return heard[1] end)
    assert.same({ "seen" }, heard)
    assert.same({ ann:entity(anns:id()) }, replica:query():entities())

    local eve = helper.greeted(server, "eve", { "Helm" })
    eve:say("sync_request", {})
    assert.same({}, eve:expect("sync_full").entities)
    eve:say("component_changed", { entity_id = "entity_" .. bobs:id(), component_type = "Helm", new_value = {} })
    assert.matches("Unknown entity", eve:expect("rejected").reason)
  end)

  it("is asked again about all entities after a refresh", function()
    world:spawnMany(20000, Position)
    local shown = false
    local server = helper.serve(world, { visible = function() return shown end })
    local _, replica = helper.join(server)
    shown = true
    server:refresh()
    assert.equal(20000, helper.await(function() return replica:count() > 0 and replica:count() end))
  end)
end)

describe("a connection", function()
  it("needs the right token, from the hello or the URL", function()
    local asked
    local server = helper.serve(world, {
      authenticate = function(...)
        asked = { ... }
        return asked[2] == "open sesame"
      end,
    })
    assert.matches("UNAUTHORIZED", reaches(helper.connect(server, { token = "guess" }), "disconnected"))
    helper.join(server, { token = "open sesame", clientId = "ann" })
    assert.same({ "ann", "open sesame", "127.0.0.1" }, asked)
    helper.join(server, { url = server:url() .. "/game?token=open%20sesame", clientId = "bob" })
    assert.same({ "ann", "bob" }, server:clients())
  end)

  it("tells of joins and leaves, and stays away once kicked", function()
    local log = {}
    local function note(id, reason) log[#log + 1] = id .. " " .. (reason or "joined") end
    local server = helper.serve(world, { onJoin = note, onLeave = note })
    helper.join(server, { clientId = "ann" }):close()
    helper.await(function() return log[2] end)
    local bob = helper.join(server, { clientId = "bob", reconnect = QUICK })
    server:kick("bob", "rude")
    assert.equal("the server said goodbye: rude", reaches(bob, "disconnected"))
    assert.same({ "ann joined", "ann it said goodbye", "bob joined", "bob rude" }, log)
  end)

  it("comes back to a new server, with a fresh copy", function()
    local server, states = helper.serve(world), {}
    world:spawnMany(3, Position)
    local options = { reconnect = QUICK, onState = function(state) states[#states + 1] = state end }
    local client, replica = helper.join(server, options)
    server:close()
    reaches(client, "reconnecting")
    local other = helper.world()
    other:prefab("boat", Helm)
    other:spawn "boat"
    helper.serve(other, { port = server:port() })
    helper.converge(other, client, replica)
    assert.same({ "connected", "syncing", "ready", "reconnecting", "connected", "syncing", "ready" }, states)
  end)

  it("waits longer after each failure, and then gives up", function()
    local server, times, now = helper.bareServer(), {}, require("system").monotime
    local client = helper.connect(server, { reconnect = { attempts = 3, delay = 0.04 } })
    for i = 1, 4 do
      server:expect "hello"
      times[i] = now()
      server.hub:kill(server.peer, "")
    end
    reaches(client, "disconnected")
    assert.equal(4, server.connections)
    assert.is_true(times[4] - times[3] >= 0.04 * 4 * 0.75)
  end)

  it("is retried while its id or the server is taken", function()
    local server = helper.serve(world, { limits = { clients = 1 } })
    local first = helper.join(server, { clientId = "ann" })
    assert.matches("SERVER_FULL", reaches(helper.connect(server, { reconnect = { attempts = 0 } }), "disconnected"))
    local second = helper.connect(server, { clientId = "ann", reconnect = QUICK })
    assert.matches("DUPLICATE_CLIENT_ID", reaches(second, "reconnecting"))
    first:close()
    reaches(second, "ready")
  end)

  it("is ended by either side when the other stops answering", function()
    local reason
    local limits = { heartbeat = 0.02, timeout = 0.3 }
    local server = helper.serve(world, { limits = limits, onLeave = function(_, why) reason = why end })
    local client = helper.join(server, { limits = limits })
    helper.await(function() return server:stats().messagesReceived > 30 end)
    assert.is_nil(reason)
    helper.neglect(client)
    assert.matches("did not answer a heartbeat", helper.await(function() return reason end))

    local other = helper.join(server, { limits = limits })
    helper.neglect(server)
    assert.matches("did not answer in 0.3 seconds", reaches(other, "reconnecting"))
  end)

  it("survives hooks that close things", function()
    local server, client
    world:spawn(Position)
    server = helper.serve(world)
    client = helper.connect(server, { onState = function(state) return state == "connected" and client:close() end })
    reaches(client, "disconnected")
    server = helper.serve(world, { visible = function() server:close() end })
    reaches(helper.connect(server), "reconnecting")
    assert.same({}, helper.problems)
    server = helper.serve(world, { visible = function() world:close() end })
    reaches(helper.connect(server), "reconnecting")
  end)

  it("lets a validator ask for a snapshot in the middle of a batch", function()
    local client, asked
    local function validate()
      if not client or asked then return true end
      asked = true
      client:sync()
      return true
    end
    local Moored = relics.relationship("Moored", { validate = validate })
    world:spawnMany(3, Position, Moored(world:spawn()))
    local replica
    client, replica = helper.connect(helper.serve(world))
    helper.converge(world, client, replica)
    assert.is_true(asked)
    assert.same({}, helper.problems)
  end)

  it("gives up the port of a world that was closed", function()
    local port = websocket.serve(world, { port = 0 }):port()
    world:close()
    helper.join(helper.serve(helper.world(), { port = port }))
  end)

  it("ignores http_proxy, and leaves the handling of SIGPIPE to the host", function()
    local script = [[
      local world = require("relics").newWorld()
      local client = require("relics.addons.websocket").connect(world, { url = ... })
      repeat client:poll() until client:state() ~= "connecting"
      io.write(client:state(), " ")
      io.flush()
      os.execute "kill -PIPE $PPID"
      print "survived"
    ]]
    local path = shell.write(helper.folder() .. "/client.lua", script)
    local proxy = "http_proxy=http://127.0.0.1:" .. helper.bareServer().hub:port()
    local child =
      helper.start("env", "--default-signal=PIPE", proxy, shell.interpreter, path, helper.serve(world):url())
    assert.same({ "syncing ", 128 + 13 }, { child:finish() })
  end)

  it("outlives the reload of the scripts at both ends", function()
    local folder, replica = helper.folder(), helper.world()
    local probe = websocket.serve(world, { port = 0 })
    local port = probe:port()
    probe:close()
    local function write(name, call, version)
      local text = "return function(world) world:resources().net = require('relics.addons.websocket').%s %s end"
      return shell.write(folder .. "/" .. name, text:format(call:format(port), version))
    end
    local serve = "serve(world, { port = %d })"
    local connect = "connect(world, { url = 'ws://127.0.0.1:%d', clientId = 'ann', reconnect = { delay = 0.01 } })"
    local function follows()
      world:spawn(Position)
      helper.await(function()
        world:tick(1)
        replica:tick(1)
        return replica:count() == world:count()
      end)
    end
    world:use(write("server.lua", serve, ""))
    replica:use(write("client.lua", connect, ""))
    follows()
    assert.is_nil((world:reload(write("server.lua", serve, "error 'broken'"))))
    follows()
    assert.equal(1, world:reload(write("server.lua", serve, ";")))
    assert.equal(1, replica:reload(write("client.lua", connect, ";")))
    follows()
    replica:unuse(folder .. "/client.lua")
    world:unuse(folder .. "/server.lua")
    helper.serve(world, { port = port })
  end)
end)

describe("TLS", function()
  local function certify(name)
    local folder = helper.folder()
    local tls = { certificate = folder .. "/certificate.pem", key = folder .. "/key.pem" }
    local request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test "
    local files = shell.quote("-addext", "subjectAltName=" .. name, "-keyout", tls.key, "-out", tls.certificate)
    assert.equal(0, shell.run(request .. files).code)
    return tls
  end

  it("carries a world to a client that trusts the server, and to no other", function()
    local tls, stranger = certify "IP:127.0.0.1", certify "DNS:elsewhere.invalid"
    world:spawnMany(20000, Position)
    local server = helper.serve(world, { tls = tls })
    local _, replica = helper.join(server, { tls = { authority = tls.certificate } })
    assert.equal(20000, replica:count())
    local python = helper.python("peer.py", "secure", server:url(), tls.certificate)
    assert.same({ "welcome\n", 0 }, { python:finish() })

    local misnamed = helper.serve(world, { tls = stranger })
    for _, case in ipairs { { server }, { server, stranger }, { misnamed, stranger } } do
      local options = { tls = case[2] and { authority = case[2].certificate }, reconnect = { attempts = 0 } }
      local client, empty = helper.connect(case[1], options)
      assert.matches("cert", reaches(client, "disconnected"))
      assert.equal(0, empty:count())
    end
  end)

  it("names a file that it cannot use", function()
    local tls = certify "IP:127.0.0.1"
    local function serve(key) helper.serve(world, { tls = { certificate = tls.certificate, key = key } }) end
    expect.fails(function() serve(tls.key .. ".missing") end, "relics[io]: cannot read the TLS key", ".missing")
    expect.fails(function() serve(certify("IP:127.0.0.1").key) end, "relics[io]", "certificate and key")
  end)
end)

describe("IPv6", function()
  local probe, why =
    require("relics.addons.net.sockets").open { address = "::1", port = 0, maxMessage = 1, maxPeers = 1 }
  if not probe then return pending("this machine cannot listen on ::1: " .. why) end
  probe:close()

  it("carries a world, and tells the server who is there", function()
    world:spawn(Position)
    for _, host in ipairs { "::1", "[0:0:0:0:0:0:0:1]" } do
      local from
      local function authenticate(_, _, address)
        from = address
        return true
      end
      local server = helper.serve(world, { host = host, authenticate = authenticate })
      assert.equal("ws://[::1]:" .. server:port(), server:url())
      local _, replica = helper.join(server, { url = server:url() .. "/game" })
      assert.same({ "::1", world:count() }, { from, replica:count() })
      local taken = ("cannot listen on [::1]:%d"):format(server:port())
      expect.raises("io", function() websocket.serve(world, { host = "::1", port = server:port() }) end, taken)
    end
  end)

  it("serves the inspector too, under its own address only", function()
    local page = helper.keep(require("relics.addons.inspector").serve(world, { host = "::1", port = 0 }))
    assert.equal(200, (helper.fetch(page:url())))
    assert.equal(403, (helper.fetch(page:url(), "-H", "Host: [::2]")))
  end)

  it("needs whole brackets in a URL", function()
    for _, url in ipairs { "ws://::1:9", "ws://[::1:9", "ws://[::1]9", "ws://[]:9", "ws://[::1]:0" } do
      expect.raises("bad_argument", function() websocket.connect(world, { url = url }) end, "not a URL")
    end
  end)
end)

describe("a bad call", function()
  it("is refused by name, at the caller's line", function()
    local function refused(call, options, ...)
      expect.raises("bad_argument", function() call(world, options) end, ...)
    end
    local server = helper.serve(world)
    refused(websocket.serve, { port = 0, writeable = {} }, "writeable", "writable")
    refused(websocket.serve, { port = 0, writable = { Shout } }, "'writable' must be a list of component types")
    refused(websocket.serve, { port = 70000 }, "'port' must be")
    refused(websocket.serve, { port = 0, limits = { rate = 0 / 0 } }, "'rate' must be")
    refused(websocket.connect, { url = "http://127.0.0.1:" .. server:port() }, "not a URL")
    expect.raises("bad_argument", function() server.poll() end, "websocket server", "colon")
    expect.raises("bad_argument", function() server:kick(1) end, "id must be a string")
    local taken = ("cannot listen on 127.0.0.1:%d: Address already in use"):format(server:port())
    expect.raises("io", function() websocket.serve(world, { port = server:port() }) end, taken)
  end)
end)
