-- The misuse sweep of the network addons. The guards keep every socket on 127.0.0.1, at a port of the test's own.
local helper = require "tests.spec.network.helper"
local inspector = require "relics.addons.inspector"
local misuse = require "tests.support.misuse"
local prometheus = require "relics.addons.prometheus"
local websocket = require "relics.addons.websocket"

local HOST = "127.0.0.1"

local function yes() return true end

--- Whether options are sure to be refused, or else listen on a free port of this machine.
local function listensHere(_, options)
  if type(options) ~= "table" then return options and true or false end
  local host, port = rawget(options, "host"), rawget(options, "port")
  local isOtherPort = port == nil or math.type(port) and port >= 1 and port <= 65535
  return not isOtherPort and (host == HOST or type(host) ~= "string")
end

local ownUrls = {}

local function connectsHere(_, options)
  if type(options) ~= "table" then return options and true or false end
  local url = rawget(options, "url")
  return url ~= nil and (ownUrls[url] or type(url) ~= "string" or not url:find "://")
end

local function closeAll(...)
  local names = { ... }
  return function(s)
    for _, name in ipairs(names) do
      s[name]:close()
    end
  end
end

describe("websocket", function()
  misuse.sweep {
    modules = { websocket = websocket },
    objects = function(s)
      local server = websocket.serve(
        s.world,
        { port = 0, writable = { s.Thing }, commands = { s.Ping }, onCommand = yes, onError = yes }
      )
      local client, replica = helper.pair(server, { clientId = "x", writable = { s.Thing }, onError = yes })
      s.replica, s.copy, ownUrls[server:url()] = replica, client:entity(s.entity:id()), true
      return { server = server, client = client }
    end,
    close = closeAll("client", "server", "replica"),
    calls = {
      ["websocket.serve"] = function(s)
        local options = { host = HOST, port = 0, serverId = "a", autoPoll = false, origins = { "*" } }
        options.writable, options.exclude, options.events = { s.Thing }, { s.Likes }, { s.Ping }
        options.commands = { s.Ping }
        options.limits = { budget = 1, clients = 1, heartbeat = 1, hello = 1, message = 1024, queue = 1024, rate = 1 }
        for hook in ("authenticate onCommand onError onJoin onLeave owns visible"):gmatch "%a+" do
          options[hook] = yes
        end
        return s.world, options
      end,
      ["websocket.connect"] = function(s)
        local options = { url = s.server:url(), clientId = "a", token = "b", writable = { s.Thing }, autoPoll = false }
        options.limits = { budget = 1, heartbeat = 1, message = 1024, queue = 1024, timeout = 1 }
        options.reconnect = { attempts = 1, delay = 1, maxDelay = 1 }
        options.onError, options.onRejected, options.onState = yes, yes, yes
        return s.world, options
      end,
      ["server:kick"] = function() return "x", "rude" end,
      ["server:send"] = function(s) return "x", s.Ping {} end,
      ["client:send"] = function(s) return s.Ping {} end,
      ["server:refresh"] = function() return "x" end,
      ["client:entity"] = function(s) return s.entity:id() end,
      ["client:remoteId"] = function(s) return s.copy end,
    },
    guards = { ["websocket.serve"] = listensHere, ["websocket.connect"] = connectsHere },
  }
end)

describe("prometheus", function()
  misuse.sweep {
    modules = { prometheus = prometheus },
    objects = function(s)
      local metrics = prometheus.new(s.world)
      return { metrics = metrics, exporter = metrics:serve { port = 0 } }
    end,
    close = closeAll "metrics",
    calls = {
      ["prometheus.new"] = function(s) return s.world, { worldId = "a" } end,
      ["metrics:serve"] = function() return { host = HOST, port = 0 } end,
    },
    guards = { ["metrics:serve"] = listensHere },
  }
end)

describe("inspector", function()
  misuse.sweep {
    modules = { inspector = inspector },
    objects = function(s) return { page = inspector.serve(s.world, { port = 0 }) } end,
    close = closeAll "page",
    calls = { ["inspector.serve"] = function(s) return s.world, { host = HOST, port = 0, relics = "folder" } end },
    guards = { ["inspector.serve"] = listensHere },
  }
end)

misuse.interrupt("tests/spec/network/interrupt.lua", "close closeEnds clear compact migrate restore reenter")
