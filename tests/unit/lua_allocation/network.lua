-- Steps of the allocation sweep: servers and their clients, all on 127.0.0.1. A poll may drop a peer that it lacks the
-- memory to serve. Once memory is back, everything must work again.
local relics = require "relics"
local s = ...
local world, http, Position, Hero, atomic, resilient = s.world, s.http, s.Position, s.Hero, s.atomic, s.resilient

if not package.preload["relics.addons.websocket"] then return end

for name in ("websocket inspector"):gmatch "%a+" do
  atomic("require " .. name, function() require("relics.addons." .. name) end)
end

local PATIENCE, TURNS = 2, 50 -- processor seconds of a check; polls of a step

--- Polls until `done` holds, and says whether it did. Without `patient` it gives up soon.
local function pollUntil(done, patient, ...)
  local start, turn = os.clock(), 0
  repeat
    turn = turn + 1
    for i = 1, select("#", ...) do
      select(i, ...):poll()
    end
    if done() then return true end
  until patient and os.clock() - start > PATIENCE or not patient and turn == TURNS
  return false
end

local websocket, server, client, replica, problem
local function note(message) problem = message end

local function serve()
  local options = { host = "127.0.0.1", port = 0, writable = { Position }, events = { s.Ping }, onError = note }
  options.commands, options.onCommand = { s.Ping }, function(id, ping) server:send(id, ping) end
  server = websocket.serve(world, options)
end

local function connect()
  local reconnect = { delay = 0.001, maxDelay = 0.001 }
  client =
    websocket.connect(replica, { url = server:url(), writable = { Position }, reconnect = reconnect, onError = note })
end

local function agrees()
  if client:state() ~= "ready" or replica:count() ~= world:count() then return false end
  for entity, position in s.placed:iter() do
    local copy = client:entity(entity:id())
    if not copy or not copy:has(Position) or copy:read(Position, "x") ~= position.x then return false end
    if copy:has(s.Tag) ~= entity:has(s.Tag) or copy:countOutgoing(s.Likes) ~= entity:countOutgoing(s.Likes) then
      return false
    end
    if entity:has(Hero) and not (copy:has(Hero) and copy:read(Hero, "name") == entity:read(Hero, "name")) then
      return false
    end
  end
  return true
end

local function exchange() pollUntil(agrees, false, server, client) end

local function converges()
  if not pollUntil(agrees, true, server, client) then
    local state, why = client:state()
    error(("the copy never caught up: it is %s (%s); the last error was %s"):format(state, why, problem))
  end
  require("relics.native").validate(replica)
end

--- Makes a function that prepares with the first `count` stages of a connection.
local function after(count)
  return function()
    websocket, replica = s.addon "websocket", relics.newWorld()
    for _, stage in ipairs { table.unpack({ serve, connect, converges }, 1, count) } do
      stage()
    end
  end
end

atomic("websocket serve", serve, after(0))
atomic("websocket connect", connect, after(1))
resilient("websocket join", exchange, after(2), converges)
resilient("websocket changes", exchange, function()
  after(3)()
  world:spawn("hero", Hero { name = "new", friend = s.a }, s.Likes(s.c))
  s.a:set(s.Tag):write(Position, "x", 7)
  world:emit(s.Ping { text = "ping", payload = { s.a } })
  s.c:remove(s.Likes)
  s.b:write(Hero, "name", "renamed")
end, converges)
resilient("websocket write", exchange, function()
  after(3)()
  client:entity(s.a:id()):write(Position, "x", 9)
end, converges)
local echo
local function askForEcho(patient)
  echo = nil
  client:send(s.Ping { text = "echo", payload = { client:entity(s.a:id()) } })
  return pollUntil(function() return echo end, patient, server, client)
end
resilient("websocket command", askForEcho, function()
  after(3)()
  replica:observe(s.Ping, function(ping) echo = ping.text end)
end, function()
  converges()
  -- A connection that lacked memory may be about to end, and would take one command with it.
  assert(askForEcho(true) or askForEcho(true), problem)
end)
resilient("websocket restored copy", exchange, function()
  after(3)()
  local frame = replica:snapshot()
  s.a:write(Position, "x", 7)
  s.c:despawn()
  converges()
  replica:restore(frame)
end, converges)
atomic("websocket close", function()
  server:kick(client:id(), "bye")
  client:close()
  server:close()
end, after(3))

--- A step that sends `request()` to the server that `open` makes. It must be answered once memory is back.
local function httpStep(name, open, request)
  local listener, text
  local function ask(patient)
    http.send(listener:port(), text)
    pollUntil(http.status, patient, listener)
  end
  resilient(name, function() ask(false) end, function()
    listener = open()
    text = request(listener)
  end, function()
    ask(true)
    assert(http.status() == 200, ("the next request got %s"):format(http.status() or "no answer"))
  end)
end

local function openInspector()
  world:system("idle", { query = s.placed, each = s.ignore })
  world:saveRelic("dawn", s.scratch .. "/inspected", { overwrite = true })
  local options = { host = "127.0.0.1", port = 0, relics = s.scratch .. "/inspected" }
  return require("relics.addons.inspector").serve(world, options)
end

local inspector
atomic(
  "inspector serve",
  function() inspector.serve(world, { host = "127.0.0.1", port = 0 }) end,
  function() inspector = s.addon "inspector" end
)

local function request(method, path, body)
  return function(listener)
    local head = "%s %s%s HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: %d\r\n\r\n%s"
    return head:format(method, path, listener:url():match "%?.*" or "", #body, body)
  end
end

httpStep("inspector page", openInspector, request("GET", "/", ""))
for _, route in ipairs {
  { "overview", "{}" },
  { "entities", '{"search": "hero"}' },
  { "entity", '{"id": 2}' },
  { "points", '{"type": "Position", "x": "x", "y": "y"}' },
  { "archetypes", "{}" },
  { "query", '{"text": "Position, ?Hero", "sort": {"type": "Position", "field": "x"}}' },
  { "path", '{"id": 2}' },
  { "resources", "{}" },
  { "relics", "{}" },
  { "edit", '{"id": 2, "type": "Hero", "field": "bag", "text": "[1, 2]"}' },
  { "load", '{"name": "dawn"}' },
} do
  httpStep("inspector " .. route[1], openInspector, request("POST", "/api/" .. route[1], route[2]))
end

httpStep(
  "metrics scrape",
  function() return require("relics.addons.prometheus").new(world):serve { host = "127.0.0.1", port = 0 } end,
  request("GET", "/metrics", "")
)
