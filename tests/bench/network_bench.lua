-- What the network addons cost a game, on loopback. Clients run in this process, outside the time that is measured.
require "tests.support.private"
local crowd = require "tests.bench.crowd"
local inspector = require "relics.addons.inspector"
local measure = require "tests.bench.measure"
local prometheus = require "relics.addons.prometheus"
local relics = require "relics"
local system = require "system"
local websocket = require "relics.addons.websocket"

local Position, Velocity = crowd.Position, crowd.Velocity
local RATE, TICKS = 20, 30

local function moving(size)
  local world = crowd.world(size)
  world:system("move", {
    query = world:query(Position, Velocity),
    each = function(_, position, velocity, dt)
      position.x = position.x + velocity.x * dt
      position.y = position.y + velocity.y * dt
    end,
  })
  return world
end

local function serve(world, count)
  local server = websocket.serve(world, { port = 0, autoPoll = false, limits = { heartbeat = 1e6 } })
  local clients, replicas = {}, {}
  for i = 1, count do
    replicas[i] = relics.newWorld()
    clients[i] = websocket.connect(replicas[i], { url = server:url(), reconnect = { attempts = 0 } })
    while clients[i]:state() ~= "ready" do
      assert(clients[i]:state() ~= "disconnected")
      server:poll()
      clients[i]:poll()
    end
  end
  return server, clients, replicas
end

local function timed(object)
  local start = os.clock()
  object:poll()
  return os.clock() - start
end

local function median(list)
  table.sort(list)
  return list[#list // 2 + 1]
end

local function total(world) return world:query(Position):column(Position, "x"):sum() end

local function sync(size, count)
  return function()
    local world = moving(size)
    local server, clients, replicas = serve(world, count)
    local sending, applying, bytes = {}, {}, server:stats().bytesSent
    for tick = 1, TICKS do
      local due = system.monotime() + 1 / RATE
      world:tick(1 / RATE)
      sending[tick], applying[tick] = timed(server), 0
      for i, client in ipairs(clients) do
        applying[tick] = applying[tick] + timed(client) / count
        while total(replicas[i]) ~= total(world) do
          assert(client:state() == "ready")
          sending[tick], applying[tick] = sending[tick] + timed(server), applying[tick] + timed(client) / count
        end
      end
      system.sleep(math.max(0, due - system.monotime()))
    end
    bytes = (server:stats().bytesSent - bytes) / TICKS
    server:close()
    local note = "a tick takes the server %.2f ms and a client %.2f ms, and sends %.0f bytes"
    return median(sending) / size / measure.unit(), note:format(median(sending) * 1e3, median(applying) * 1e3, bytes)
  end
end

--- The longest poll of each end while the first client joins, in the best of three tries.
local function join()
  local size, best, polls, bytes = 100000, { math.huge, math.huge }, 0, 0
  for _ = 1, 3 do
    local world <close>, replica = crowd.world(size), relics.newWorld()
    local server <close> = websocket.serve(world, { port = 0 })
    local client <close> = websocket.connect(replica, { url = server:url(), reconnect = { attempts = 0 } })
    local longest = { 0, 0 }
    polls = 0
    collectgarbage()
    while client:state() ~= "ready" do
      assert(client:state() ~= "disconnected")
      longest, polls = { math.max(longest[1], timed(server)), math.max(longest[2], timed(client)) }, polls + 1
    end
    assert(replica:count() == size)
    best, bytes = { math.min(best[1], longest[1]), math.min(best[2], longest[2]) }, server:stats().bytesSent
  end
  local note = "the longest of %d polls is %.1f ms on the server and %.1f ms on the client, for %d bytes"
  return math.max(best[1], best[2]) / size / measure.unit(), note:format(polls, best[1] * 1e3, best[2] * 1e3, bytes)
end

local function idle()
  local function polling(size)
    local server, clients = serve(crowd.world(size), 1)
    local bytes = server:stats().bytesSent
    return function() server:poll() end, function()
      assert(server:stats().bytesSent == bytes and server:clients()[1] == clients[1]:id())
    end
  end
  local pollSmall, checkSmall = polling(1000)
  local pollLarge, checkLarge = polling(100000)
  local small, large = measure.seconds(pollSmall, pollLarge)
  checkSmall()
  checkLarge()
  return large / small, ("%.1f us, then %.1f; nothing sent"):format(small * 1e6, large * 1e6)
end

--- What an addon adds to a tick of 20 systems, for each of them.
local function overhead(attach)
  return function()
    local function ticking(attached)
      local world = relics.newWorld()
      for i = 1, 20 do
        world:system("system" .. i, { run = function() end })
      end
      if attached then attach(world) end
      return function() world:tick(crowd.DT) end
    end
    local with, without = measure.seconds(ticking(true), ticking(false))
    return (with - without) / 20 / measure.unit(), ("%.1f us a tick"):format((with - without) * 1e6)
  end
end

local function scrape()
  local world, entities = crowd.world(100000)
  for i = 2, #entities do
    entities[i]:set(relics.ChildOf(entities[i // 2]))
  end
  local metrics = prometheus.new(world)
  local seconds = measure.seconds(function() metrics:text() end)
  return seconds / #entities / measure.unit(), ("%.2f ms"):format(seconds * 1e3)
end

local function report(route, request)
  return function()
    local state, routes = { world = moving(100000) }, require("relics.addons.inspector.reports").routes
    local seconds = measure.seconds(function() routes[route](state, request) end)
    return seconds / 100000 / measure.unit(), ("%.2f ms"):format(seconds * 1e3)
  end
end

local function collect(world) prometheus.new(world):serve { port = 0 } end
local function inspect(world) inspector.serve(world, { port = 0 }) end

return {
  {
    name = "sync-1",
    unit = "C calls for each of 10,000 moving entities, to 1 client",
    run = sync(10000, 1),
  },
  { name = "sync-32", unit = "C calls for each of 1,000, to 32 clients", run = sync(1000, 32) },
  { name = "sync-join", unit = "C calls in the longest poll of a join, for each of 100,000", run = join },
  { name = "sync-idle", unit = "times the cost of an idle poll at 100,000 as at 1,000", atMost = 1.5, run = idle },
  { name = "metrics-tick", unit = "C calls that metrics add for a system", run = overhead(collect) },
  { name = "metrics-scrape", unit = "C calls to scrape, for each of 100,000 in a hierarchy", run = scrape },
  { name = "inspector-tick", unit = "C calls that the inspector adds for a system", run = overhead(inspect) },
  {
    name = "inspector-search",
    unit = "C calls to search each of 100,000",
    run = report("entities", { search = "none" }),
  },
  {
    name = "inspector-plot",
    unit = "C calls to plot each of 100,000",
    run = report("points", { type = "Position", x = "x", y = "y" }),
  },
}
