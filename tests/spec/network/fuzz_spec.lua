-- Damaged messages must never crash an end or corrupt its world. RELICS_FUZZ_SECONDS makes the run last
-- that long, and RELICS_FUZZ_SEED makes it another.
local helper = require "tests.spec.network.helper"
local json = require "relics.json"
local packer = require "relics.addons.websocket.packer"
local protocol = require "relics.addons.websocket.protocol"
local relics = require "relics"
local system = require "system"
local field = relics.field

local ROUNDS, TESTS, SECONDS = 1500, 3, tonumber(os.getenv "RELICS_FUZZ_SECONDS") or 0

--- Counts through one test's rounds, and on by hundreds for its share of the seconds.
local function rounds()
  local round, deadline = 0, system.monotime() + SECONDS / TESTS
  return function()
    if round >= ROUNDS and round % 100 == 0 and system.monotime() > deadline then return nil end
    round = round + 1
    return round
  end
end

local function receipt(records) return protocol.RECEIPT_FORMAT:pack(protocol.RECEIPT, records) end

local Position = relics.component("Position", { x = 0, y = 0 })
local Helm = relics.component("Helm", { rudder = 0, throttle = field.i8(), aim = field.entity(), on = false })
local Label = relics.component("Label", { text = "", colour = field.u8 { 1, 2, 3 } })
local Cargo = relics.component("Cargo", { crates = {} })
local Tows = relics.relationship("Tows", { fields = { rope = 0 } })
local Horn = relics.event("Horn", { from = field.entity() })
local Order = relics.event("Order", { to = field.entity(), speed = field.u8(), cargo = field.any() })
local Crate = relics.class "Crate"
local WRITABLE = { Helm, Label, Cargo }

local ODD_VALUES = { 0, -1, 0.5, 1e308, 0 / 0, math.mininteger, "", "entity_1", "_", "\0", true, json.null, {}, { {} } }

local function pick(list) return list[math.random(#list)] end

local function damageBytes(bytes, highest)
  for _ = 1, math.random(3) do
    local at, from = math.random(#bytes + 1), math.random(#bytes + 1)
    local insert =
      pick { "", string.char(math.random(0, highest)), string.char(math.random(0, 8)), bytes:sub(from, from + 12) }
    bytes = bytes:sub(1, at - 1) .. insert .. bytes:sub(at + pick { 0, 1, 1, #insert, #insert })
  end
  return bytes
end

local function damageValue(value)
  if type(value) ~= "table" or not next(value) or math.random(8) == 1 then return pick(ODD_VALUES) end
  local key = json.isArray(value) and math.random(#value) or pick(json.keys(value))
  value[key] = damageValue(value[key])
  return value
end

local function damageText(text)
  if math.random(3) == 1 then return damageBytes(text, 127) end
  local message = json.decode(text)
  damageValue(pick { message, message.payload, message.payload.new_value })
  return json.encode(message, { bare = true })
end

local function populate(world)
  world:prefab("tug", Position, Helm)
  local first = world:spawn("tug", Label { text = "first" }, Cargo { crates = { "salt", { 1.5 } } })
  for _ = 1, 3 do
    world:spawn(Helm { aim = first }, relics.ChildOf(first), Tows(first, { rope = 2 }))
  end
  return first
end

--- What our server sends to a client, with or without batches, as a world changes.
local function record(extension)
  local world = helper.world()
  local first, server = populate(world), helper.serve(world, { events = { Horn }, writable = WRITABLE })
  local client = helper.bareClient(server)
  client:say("hello", { client_id = "a", requested_whitelist = { "Helm" } }, { extensions = { extension } })
  client:say("sync_request", {})
  helper.await(function() return client.inbox[2] end)
  local other = populate(world)
  first:get(Position).x = 3
  first:children()[1]:set(relics.ChildOf(other))
  world:emit(Horn { from = first })
  helper.pump(10)
  if extension == protocol.BATCHES then
    client:send(receipt(4), true)
    client:say("sync_request", {})
    helper.pump(10)
  end
  first:despawn()
  helper.pump(10)
  helper.reset()
  return client.inbox
end

local function isSound(world)
  require("relics.native").validate(world)
  local copy <close> = relics.newWorld()
  copy:restore(world:snapshot())
  return copy:hash() == world:hash()
end

before_each(function() math.randomseed(tonumber(os.getenv "RELICS_FUZZ_SEED") or 1) end)
after_each(helper.reset)

describe("damaged messages", function()
  it("leave a server serving", function()
    local world = helper.world()
    local name = "tug_" .. populate(world):id()
    local orders = 0
    local function onCommand(_, order)
      assert(order.to == nil or order.to:alive())
      orders = orders + 1
    end
    local server =
      helper.serve(world, { writable = WRITABLE, commands = { Order }, onCommand = onCommand, limits = { rate = 1e9 } })
    local witness, replica = helper.join(server)
    local seeds =
      { protocol.encode("sync_request", 1, { since_epoch = 0 }), protocol.encode("hello", 1, { client_id = "b" }) }
    for type, value in pairs {
      Helm = { rudder = 1.5, throttle = 2, aim = name, on = true },
      Label = { text = "a", colour = { 4, 5, 6 } },
      Cargo = { crates = { "tea", { deep = 1 } } },
    } do
      seeds[#seeds + 1] =
        protocol.encode("component_changed", 2, { entity_id = name, component_type = type, new_value = value })
    end
    table.sort(seeds)
    local binarySeeds = {}
    for i, write in ipairs {
      { "Helm", { rudder = { 1.5 }, aim = { tonumber(name:match "%d+") } } },
      { "Label", { text = { "a" }, colour = { elements = { [2] = 5 } } } },
      { "Cargo", { crates = { { "tea", setmetatable({ deep = 1 }, Crate) } } } },
    } do
      local header = protocol.WRITE_HEADER:pack(protocol.WRITE, 2, tonumber(name:match "%d+"), 0, write[1])
      binarySeeds[i] = header .. packer.pack(write[2], nil, true, true)
    end
    local order = { to = { tonumber(name:match "%d+") }, speed = { 3 }, cargo = { setmetatable({ "tea" }, Crate) } }
    local command = protocol.COMMAND_HEADER:pack(protocol.COMMAND, "Order") .. packer.pack(order, nil, true, true)
    local clients = {}
    for i, extension in ipairs { protocol.BATCHES, "none", protocol.EXACT } do
      local client = helper.bareClient(server)
      clients[i] = client
      client:say("hello", { client_id = extension, requested_whitelist = { "Helm", "Label", "Cargo" } }, {
        extensions = extension == protocol.EXACT and { extension, protocol.BATCHES, protocol.COMMANDS }
          or { extension },
      })
    end
    for round in rounds() do
      clients[3]:send(damageBytes(pick(binarySeeds), 255), true)
      clients[3]:send(damageBytes(command, 255), true)
      for _, client in ipairs(clients) do
        client:send(damageText(pick(seeds)))
        if round % 10 == 0 then client:send(pick { receipt(math.random(0, 3)), damageBytes(receipt(1), 255) }, true) end
        if round % 100 == 0 then
          client:say("heartbeat", { ping_id = round })
          client:expect "heartbeat_ack"
        end
      end
    end
    assert.is_true(server:stats().rejected > ROUNDS / 10 and orders > ROUNDS / 100)
    -- A damaged binary write can be a valid one, of a value that the client without batches cannot be sent.
    for _, problem in ipairs(helper.problems) do
      assert.matches("JSON cannot carry", problem)
    end
    helper.converge(world, witness, replica)
    assert.is_true(isSound(world))
  end)

  for _, extension in ipairs { protocol.BATCHES, "none" } do
    it("leave a client's world sound, with the extension " .. extension, function()
      local messages, server = record(extension), helper.bareServer()
      local client, world = helper.connect(server, { writable = WRITABLE, reconnect = { delay = 1e-9 } })
      local function send(message, damaged)
        if type(message) == "string" then return server:send(damaged and damageBytes(message, 255) or message, true) end
        server:send(damaged and damageText(json.encode(message)) or json.encode(message))
      end
      local reported = 0
      for round in rounds() do
        local victim = math.random(2, #messages)
        for i, message in ipairs(messages) do
          if server.peer then send(message, i == victim) end
        end
        for _ = 1, 4 do
          server:poll()
          client:poll()
        end
        server.inbox = {}
        if round % 50 == 0 then assert.is_true(isSound(world)) end
        for _, problem in ipairs(helper.problems) do
          assert.not_matches("no_memory", problem)
        end
        reported, helper.problems = reported + #helper.problems, {}
      end
      assert.is_true(reported > 0)
    end)
  end
end)
