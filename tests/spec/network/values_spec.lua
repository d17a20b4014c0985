-- How the values of `any` fields travel: through their codecs, with a report of what cannot, and to and from JSON.
local helper = require "tests.spec.network.helper"
local json = require "relics.json"
local relics = require "relics"
local field = relics.field

local Queue = {}
local function queue(...) return setmetatable({ items = { ... } }, Queue) end
local CODEC = {
  encode = function(value) return table.concat(value.items, ",") end,
  decode = function(text) return queue(text:match "^(%a+),(%a+)$" or error "no pair", text:match "%a+$") end,
}

local Route = relics.component("Route", { stops = field.any(nil, CODEC), speed = 0 })
local Via = relics.relationship("Via", { fields = { stops = field.any(nil, CODEC) } })
local Planned = relics.event("Planned", { stops = field.any(nil, CODEC) })
local Bag = relics.component("Bag", { items = {}, count = field.i64(), mass = 0 })
local Hold = relics.component("Hold", { decks = { crates = { "salt" }, crew = { cook = 1 } } })

local function isQueue(value, ...)
  assert.equal(Queue, getmetatable(value))
  assert.same({ ... }, value.items)
end

local function hasProblem(pattern)
  helper.await(function() return table.concat(helper.problems, "\n"):find(pattern) end)
end

local function jsonClient(server, writable)
  local client = helper.greeted(server, "python", writable)
  client:say("sync_request", {})
  return client, client:expect("entity_created")
end

local world
before_each(function() world = helper.world() end)
after_each(helper.reset)

describe("codecs", function()
  it("carry components, edges, events and writes", function()
    local gate, heard = world:spawn(), nil
    local walker = world:spawn(Route { stops = queue("a", "b") }, Via(gate, { stops = queue("c", "d") }))
    local server = helper.serve(world, { events = { Planned }, writable = { Route } })
    local client, replica = helper.join(server, { writable = { Route } })
    local copy = client:entity(walker:id())
    isQueue(copy:read(Route, "stops"), "a", "b")
    isQueue(copy:get(Via, client:entity(gate:id())).stops, "c", "d")
    replica:observe(Planned, function(event) heard = event.stops end)
    world:emit(Planned { stops = queue("e", "f") })
    isQueue(helper.await(function() return heard end), "e", "f")
    copy:write(Route, "stops", queue("g", "h"))
    helper.await(function() return walker:read(Route, "stops").items[1] == "g" end)
    isQueue(walker:read(Route, "stops"), "g", "h")
    assert.same({}, helper.problems)
  end)

  it("can be replaced while a client is connected", function()
    local function declare(factor)
      local codec = { encode = function(n) return n * factor end, decode = function(n) return n + factor end }
      return relics.component("Scaled", { n = field.any(nil, codec) })
    end
    local Scaled = declare(2)
    local entity = world:spawn(Scaled { n = 1 })
    local copy = helper.join(helper.serve(world)):entity(entity:id())
    assert.equal(4, copy:read(Scaled, "n"))
    declare(10)
    helper.await(function() return copy:read(Scaled, "n") == 20 end)
  end)

  it("serve a client of protocol 1.0", function()
    local walker = world:spawn(Route { stops = queue("a", "b") })
    local client, created = jsonClient(helper.serve(world, { writable = { Route } }), { "Route" })
    assert.equal("a,b", created.components.Route.stops)
    local change = { entity_id = created.entity_id, component_type = "Route", new_value = { stops = "?" } }
    client:say("component_changed", change)
    assert.matches("cannot decode Route.stops: no pair", client:expect("rejected").reason)
    change.new_value.stops = "c,d"
    client:say("component_changed", change)
    helper.await(function() return walker:read(Route, "stops").items[1] == "c" end)
  end)

  it("that fail are reported, and the rest is copied", function()
    local broken, odd = world:spawn(Route { stops = 1, speed = 2 }), world:spawn(Route { stops = queue "a", speed = 3 })
    local client = helper.join(helper.serve(world))
    hasProblem "cannot encode Route.stops"
    hasProblem "cannot decode Route.stops: no pair"
    assert.same({ speed = 2 }, client:entity(broken:id()):export().components.Route)
    assert.same({ speed = 3 }, client:entity(odd:id()):export().components.Route)
  end)

  it("that fail on a write leave the server's value", function()
    local walker = world:spawn(Route { stops = queue("a", "b") })
    local copy =
      helper.join(helper.serve(world, { writable = { Route } }), { writable = { Route } }):entity(walker:id())
    copy:write(Route, "stops", 1)
    helper.await(function() return copy:read(Route, "stops") ~= 1 end)
    hasProblem "cannot encode Route.stops"
    isQueue(walker:read(Route, "stops"), "a", "b")
  end)

  it("are left out for an end of the first release, and both ends say so", function()
    local walker = world:spawn(Route { stops = queue("a", "b") })
    local server = helper.serve(world)
    local new, old = helper.join(server), helper.join(helper.plainBatchRelay(server))
    isQueue(new:entity(walker:id()):read(Route, "stops"), "a", "b")
    assert.same({ items = { "a", "b" } }, old:entity(walker:id()):read(Route, "stops"))
    hasProblem "Route.stops is copied without its encode"
    hasProblem "Route.stops is copied without its decode"
  end)
end)

describe("what cannot travel", function()
  local cycle = {}
  cycle[1] = cycle

  local cases = { ["a userdata"] = io.stdout, ["a thread"] = coroutine.create(print), ["a function"] = print }
  for what, value in pairs(cases) do
    it("is reported once if it is " .. what, function()
      world:spawn(Bag { items = { value } })
      helper.join(helper.serve(world))
      helper.pump(5)
      assert.same({ ("Bag holds %s, which is sent as nil"):format(what) }, helper.problems)
    end)
  end

  it("includes an entity of another world, but not a dead or hidden one", function()
    local dead, hidden = world:spawn(), world:spawn()
    local bag = world:spawn(Bag { items = { dead, hidden } })
    dead:despawn()
    helper.join(helper.serve(world, { visible = function(_, entity) return entity ~= hidden end }))
    assert.same({}, helper.problems)
    bag:write(Bag, "items", helper.world():spawn())
    hasProblem "Bag holds an entity that the other end cannot know"
  end)

  for what, value in pairs {
    ["a cycle"] = cycle,
    ["text that is not UTF%-8"] = "\xff",
    ["a table as a key"] = { [{}] = 1 },
  } do
    it("in JSON includes " .. what, function()
      world:spawn(Bag { items = value })
      jsonClient(helper.serve(world))
      hasProblem("Bag.items holds " .. what)
    end)
  end
end)

describe("an emptied list", function()
  local function nextValue(peer, name) return json.encode(peer:expect("component_changed").new_value[name]) end

  it("is a list to a client of protocol 1.0, and an emptied map is a map", function()
    local bag = world:spawn(Bag { items = { "salt" } })
    local client = jsonClient(helper.serve(world))
    for _, step in ipairs {
      { function(view) table.remove(view.items) end, "[]" },
      { function(view) view.items = { { 1 }, { a = 1 } } end, '[[1],{"a":1}]' },
      {
        function(view)
          view.items[1][1], view.items[2].a = nil, nil
        end,
        "[[],{}]",
      },
      { function(view) view.items = {} end, "[]" },
      { function(view) view.items = { a = 1 } end, '{"a":1}' },
      { function(view) view.items = {} end, "{}" },
    } do
      step[1](bag:get(Bag))
      assert.equal(step[2], nextValue(client, "items"))
    end
  end)

  it("is a list wherever the default has one", function()
    world:spawn(Hold { decks = { crates = {}, crew = {} } })
    local _, created = jsonClient(helper.serve(world))
    assert.equal('{"crates":[],"crew":{}}', json.encode(created.components.Hold.decks))
  end)

  it("goes back to the server of protocol 1.0 that it came from as a list", function()
    local server, client = helper.jsonServer { writable = { Bag } }
    local function bag(items) return { prefab = "bag", components = { Bag = { items = items } } } end
    server:say("sync_full", { epoch = 1, entities = { bag_1 = bag { { "salt" } }, bag_2 = bag { "tea" } } })
    helper.await(function() return client:state() == "ready" end)
    client:entity("bag_2"):write(Bag, "items", {})
    assert.equal("[]", nextValue(server, "items"))
    table.remove(client:entity("bag_1"):read(Bag, "items")[1])
    assert.equal("[[]]", nextValue(server, "items"))
  end)
end)

describe("a snapshot in JSON", function()
  local function snapshot(components)
    local entities = ('{"bag_1":{"prefab":"bag","components":%s}}'):format(components)
    return ('{"type":"sync_full","payload":{"epoch":1,"entities":%s}}'):format(entities)
  end

  local function bagOf(components)
    local server, client = helper.jsonServer()
    server:send(snapshot(components))
    helper.await(function() return client:state() == "ready" end)
    return client:entity("bag_1"):get(Bag)
  end

  it("can have integers of any size in what the client skips", function()
    local huge = ('{"a":9223372036854775808,"b":[-%s]}'):format(("9"):rep(400))
    local text = [["\\\" 99999999999999999999 \\"]]
    local bag = bagOf(('{"Uuid":%s,"Bag":{"uuid":%s,"count":9223372036854775807,"items":%s}}'):format(huge, huge, text))
    assert.equal(math.maxinteger, bag.count)
    assert.equal([[\" 99999999999999999999 \]], bag.items)
    assert.same({}, helper.problems)
  end)

  it("gives such an integer to a float field, and reports it in any other", function()
    local bag =
      bagOf '{"Bag":{"mass":18446744073709551616,"count":-9223372036854775809,"items":[18446744073709551617]}}'
    assert.same({ 2 ^ 64, 0, {} }, { bag.mass, bag.count, bag.items })
    hasProblem "Bag.count holds an integer that does not fit 64 bits"
    hasProblem "Bag.items holds an integer that does not fit 64 bits"
  end)

  for cause, text in pairs {
    ["Invalid JSON"] = snapshot "{",
    ["no object of entities"] = snapshot "[1]",
    ["nested more than"] = snapshot(("["):rep(300) .. ("]"):rep(300)),
    ["too busy"] = '{"type":"error","payload":{"code":"PROTOCOL_ERROR","message":"too busy"}}',
  } do
    it("ends the connection with its cause: " .. cause, function()
      local server, client = helper.jsonServer { reconnect = { attempts = 0 } }
      server:send(text)
      helper.await(function() return client:state() == "disconnected" end)
      assert.matches(cause, select(2, client:state()))
    end)
  end

  it("is not awaited for ever from a server that only answers heartbeats", function()
    local server, client =
      helper.jsonServer { reconnect = { attempts = 0 }, limits = { heartbeat = 0.01, timeout = 1 } }
    helper.await(function()
      if table.remove(server.inbox) then server:say("heartbeat_ack", { ping_id = 1 }) end
      return client:state() == "disconnected"
    end)
    assert.matches("sent no snapshot in 1 seconds", select(2, client:state()))
  end)
end)
