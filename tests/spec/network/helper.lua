--- Polling, bare WebSocket ends and background processes for the network specs. Everything stays on loopback.
require "tests.support.private"
local fields = require "relics.addons.net.fields"
local json = require "relics.json"
local protocol = require "relics.addons.websocket.protocol"
local relics = require "relics"
local shell = require "tests.support.shell"
local sockets = require "relics.addons.net.sockets"
local system = require "system"
local websocket = require "relics.addons.websocket"

local helper = {}

local PATIENCE = 60
local polled, opened = {}, {}

--- What the ends have reported through `onError` since the last `helper.reset()`.
helper.problems = {}

--- Has `helper.reset()` close an object, and polls it meanwhile if it can be polled.
function helper.keep(object)
  table.insert(opened, object)
  if object.poll then table.insert(polled, object) end
  return object
end

--- Stops polling an object.
function helper.neglect(object)
  for i, other in ipairs(polled) do
    if other == object then table.remove(polled, i) end
  end
end

function helper.reset()
  for i = #opened, 1, -1 do
    opened[i]:close()
  end
  polled, opened, helper.problems = {}, {}, {}
end

--- As `reset`, and fails if an end has reported a problem.
function helper.resetUntroubled()
  local problems = helper.problems
  helper.reset()
  assert(not problems[1], table.concat(problems, "; "))
end

function helper.pump(rounds)
  for _ = 1, rounds or 1 do
    for _, object in ipairs(polled) do
      object:poll()
    end
    system.sleep(0.001)
  end
end

--- Polls until `condition` holds, and returns its results.
function helper.await(condition)
  local deadline = sockets.now() + PATIENCE
  while sockets.now() < deadline do
    local results = table.pack(condition())
    if results[1] then return table.unpack(results, 1, results.n) end
    helper.pump()
  end
  local place = debug.traceback():match "[%w_]+_spec.lua:%d+"
  error(("%s: waited in vain; problems: %s"):format(place, table.concat(helper.problems, "; ")), 0)
end

function helper.world(options)
  local world = relics.newWorld(options)
  table.insert(opened, world)
  return world
end

local function note(problem) table.insert(helper.problems, problem) end

function helper.serve(world, options)
  options = options or {}
  options.port, options.onError = options.port or 0, note
  return helper.keep(websocket.serve(world, options))
end

--- Connects a new world to a server, and returns the client and the world.
function helper.connect(server, options, world)
  options, world = options or {}, world or helper.world()
  options.url, options.onError = options.url or server:url(), note
  return helper.keep(websocket.connect(world, options)), world
end

function helper.join(...)
  local client, world = helper.connect(...)
  helper.await(function() return client:state() == "ready" end)
  return client, world
end

--- As `join`, but at once, and for the caller to poll and close.
function helper.pair(server, options)
  local world, deadline = relics.newWorld(), sockets.now() + PATIENCE
  options.url = server:url()
  local client = websocket.connect(world, options)
  repeat
    assert(sockets.now() < deadline, "the client never became ready")
    client:poll()
    server:poll()
  until client:state() == "ready"
  return client, world
end

local function normalise(value, idOf, open)
  if type(value) == "userdata" and value ~= relics.null then return idOf(value) and "entity " .. idOf(value) end
  if math.type(value) == "float" then return ("%a"):format(value) end
  if type(value) ~= "table" then return value end
  if open[value] then return "cycle" end
  local copy = {}
  open[value] = true
  for key, item in pairs(value) do
    copy[tostring(normalise(key, idOf, open))] = normalise(item, idOf, open)
  end
  open[value] = nil
  return copy
end

--- All of a world as text, with the server's ids. `shows` picks the entities that count.
function helper.describe(world, client, shows)
  local function idOf(entity)
    if not entity:alive() or shows and not shows(entity) then return nil end
    return client and client:remoteId(entity) or entity:id()
  end
  local entities = {}
  for _, entity in ipairs(world:query():includeDisabled():entities()) do
    if not shows or shows(entity) then
      local parts = { prefab = entity:prefab(), children = {} }
      for _, T in ipairs(relics.types()) do
        if T:role() == "component" and T ~= relics.DisabledByParent and entity:has(T) then
          parts[T:name()] = fields.copy(entity:get(T), T:fields())
        end
        for _, edge in ipairs(T:role() == "relationship" and entity:outgoing(T) or {}) do
          if idOf(edge.target) then
            parts[T:name()] = parts[T:name()] or {}
            table.insert(parts[T:name()], { edge.target, fields.copy(edge, T:fields()) })
          end
        end
      end
      for _, child in ipairs(entity:children()) do
        if idOf(child) then table.insert(parts.children, child) end
      end
      entities[tostring(idOf(entity))] = normalise(parts, idOf, {})
    end
  end
  return json.encode(entities, { indent = true, lossy = true })
end

--- Polls until a replica equals the server's world, and fails with the difference if it never does.
function helper.converge(world, client, replica, shows)
  for round = 1, 500 do
    helper.pump(round // 20 + 1)
    if helper.describe(world, nil, shows) == helper.describe(replica, client) then return end
  end
  local function only(text, other)
    return (text:gsub("[^\n]+\n", function(line) return other:find(line, 1, true) and "" end))
  end
  local wanted, got = helper.describe(world, nil, shows), helper.describe(replica, client)
  error(("the server has\n%s\nand the replica\n%s"):format(only(wanted, got), only(got, wanted)), 2)
end

--- A WebSocket end that sends what it is told to and keeps what it gets.
local Bare = {}
Bare.__index = Bare

function Bare:poll()
  self.hub:service(0.01)
  for kind, peer, bytes, code in self.hub.next, self.hub do
    if kind == "open" then
      self.peer, self.closed, self.connections = peer, nil, self.connections + 1
    elseif kind == "close" then
      self.closed = (self.peer or peer) == peer and { code = code, reason = bytes } or self.closed
    else
      table.insert(self.inbox, kind == "text" and assert(json.decode(bytes)) or bytes)
    end
  end
end

function Bare:close() self.hub:close() end

function Bare:url() return "ws://127.0.0.1:" .. self.hub:port() end

function Bare:send(bytes, binary) self.hub:send(self.peer, bytes, binary) end

function Bare:say(name, payload, envelope)
  envelope = envelope or {}
  envelope.type, envelope.payload = name, payload
  self:send(json.encode(envelope, { bare = true }))
end

function Bare:receive()
  return helper.await(function() return table.remove(self.inbox, 1) end)
end

--- The payload of the next message of a type, skipping the others.
function Bare:expect(name)
  while true do
    local message = self:receive()
    if message.type == name then return message.payload, message end
  end
end

function Bare:ending()
  return helper.await(function() return self.closed end)
end

local function bare(address)
  local hub = assert(sockets.open { address = address, port = 0, maxMessage = 1 << 24, maxPeers = 8 })
  return helper.keep(setmetatable({ hub = hub, inbox = {}, connections = 0 }, Bare))
end

function helper.bareServer() return bare "127.0.0.1" end

function helper.bareClient(server, path)
  local client = bare()
  client.hub:dial("127.0.0.1", server:port(), "127.0.0.1", path or "/")
  helper.await(function() return client.peer end)
  return client
end

--- A bare client of protocol 1.0 that has been welcomed.
function helper.greeted(server, id, writable)
  local client = helper.bareClient(server)
  client:say("hello", { client_id = id, requested_whitelist = json.array(writable or {}) })
  client:expect "welcome"
  return client
end

--- A bare server of protocol 1.0 that has welcomed a client, granting all that it asked for, and owes it a snapshot.
--- Returns the server, the client and the client's world.
function helper.jsonServer(options)
  local server = helper.bareServer()
  local client, world = helper.connect(server, options)
  local asked = server:expect("hello").requested_whitelist
  server:say("welcome", { server_id = "python", component_whitelist = asked })
  server:expect "sync_request"
  return server, client, world
end

--- A bare client that, like those of the first release, takes batches but no other extension. It has its snapshot.
function helper.plainBatchClient(server, writable)
  local client = helper.bareClient(server)
  local hello = { client_id = "plain", requested_whitelist = json.array(writable or {}) }
  client:say("hello", hello, { extensions = { protocol.BATCHES } })
  assert(#select(2, client:expect "welcome").extensions == 1)
  client:say("sync_request", {})
  return client, client:receive()
end

--- Stands between one client and a server, and takes every extension but batches out of the hello. Both ends then take
--- the other for one of the first release.
function helper.plainBatchRelay(server)
  local front, back = helper.bareServer(), helper.bareClient(server)
  local function forward(from, to)
    for _, message in ipairs(from.inbox) do
      if message.type == "hello" then message.extensions = { protocol.BATCHES } end
      local binary = type(message) == "string"
      to:send(binary and message or json.encode(message, { bare = true }), binary)
    end
    from.inbox = {}
  end
  helper.keep {
    close = function() end,
    poll = function()
      forward(front, back)
      forward(back, front)
    end,
  }
  return front
end

local Process = {}
Process.__index = Process

function Process:output() return shell.read(self.folder .. "/output") end

--- Its exit status, once it has one.
function Process:status()
  local file <close> = io.open(self.folder .. "/status")
  return file and file:read "n"
end

--- Polls until it ends, and returns its output and its status.
function Process:finish()
  local status = helper.await(function() return self:status() end)
  return self:output(), status
end

function Process:stop()
  if not self:status() then os.execute("kill " .. self.pid) end
  return self:finish()
end

function Process:close()
  polled = {}
  self:stop()
  shell.remove(self.folder)
end

--- Starts a command, given as words, in the background.
function helper.start(...)
  local folder = shell.folder()
  local script = '"$@" >"$0/output" 2>&1 </dev/null & echo $!; exec >&-; wait $!; echo $? >"$0/status"'
  shell.write(folder .. "/output", "")
  local pipe <close> = assert(io.popen(shell.quote("sh", "-c", script, folder, ...) .. " 2>/dev/null &"))
  return helper.keep(setmetatable({ folder = folder, pid = assert(pipe:read "n") }, Process))
end

--- Starts one of this folder's Python programs. Debian's packages serve only the system's own Python.
function helper.python(name, ...)
  local own = io.open "/usr/bin/python3"
  if own then own:close() end
  return helper.start(own and "/usr/bin/python3" or "python3", "-B", "tests/spec/network/" .. name, ...)
end

--- Makes an HTTP request with curl, and returns the status, the body and the headers.
function helper.fetch(url, ...)
  local output = helper.start("curl", "-q", "-sig", "--noproxy", "*", "-m", "30", "-H", "Expect:", url, ...):finish()
  local status, headers, body = output:match "^HTTP/1.%d (%d+)(.-)\r\n\r\n(.*)$"
  return tonumber(status), body, headers
end

--- Makes a folder that `helper.reset()` removes.
function helper.folder()
  local path = shell.folder()
  helper.keep { close = function() shell.remove(path) end }
  return path
end

return helper
