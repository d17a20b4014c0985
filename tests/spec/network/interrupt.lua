-- A finalizer strikes in the middle of the network addons' work, at one allocation after another.
-- Usage: relics-lua interrupt.lua STRIKE MOST_ALLOCATIONS
local helper = require "tests.spec.network.helper"
local interrupter = require "tests.support.interrupter"
local native = require "relics.native"
local prometheus = require "relics.addons.prometheus"
local reports = require "relics.addons.inspector.reports"
local scan = require "relics.addons.inspector.scan"
local scene = require "tests.support.scene"
local websocket = require "relics.addons.websocket"

local last

--- A poll reports its trouble instead of raising it. Only what the library itself refused may be among that.
local function finish(s)
  for _, problem in ipairs(s.problems) do
    assert(problem:find "relics%[[%w_]+%]: ", problem)
  end
  local sound, problem = pcall(native.validate, s.replica)
  assert(sound or problem:find("relics[closed]", 1, true), problem)
  s.client:close()
  s.server:close()
  s.replica:close()
end

--- Each call starts with what it is about already waiting, so that the finalizer finds it at work.
local function newScene()
  if last then finish(last) end
  local s = scene.new()
  local function note(problem) table.insert(s.problems, problem) end
  s.problems, s.metrics, s.bytes, last = {}, prometheus.new(s.world), s.world:snapshot(), s
  local options = { port = 0, writable = { s.Thing }, events = { s.Ping }, onError = note }
  options.visible, options.owns, options.limits = tostring, tostring, { budget = math.huge }
  s.server = websocket.serve(s.world, options)
  s.client, s.replica = helper.pair(s.server, { writable = { s.Thing }, onError = note, limits = options.limits })
  s.world:spawn("unit", s.Likes(s.entity), s.ChildOf(s.entity))
  s.world:emit(s.event)
  s.server:poll()
  s.view.data, s.client:entity(s.child:id()):get(s.Thing).text = { s.child }, "edited"
  return s
end

local function exchange(s)
  for _ = 1, 2 do
    s.client:poll()
    s.server:poll()
  end
end

local calls = {
  publish = function(s) s.server:poll() end,
  exchange = exchange,
  resync = function(s)
    s.client:sync()
    exchange(s)
  end,
  close = function(s)
    s.client:close()
    s.server:close()
  end,
  scrape = function(s) return s.metrics:text() end,
  list = function(s) return reports.routes.entities(s, { search = "unit" }) end,
  neighbours = function(s) return scan.neighbours(s.world, s.entity, s.ChildOf, true, 0, 9) end,
  plot = function(s) return reports.routes.points(s, { type = "Thing", x = "x", y = "x" }) end,
}

local function both(method)
  return function(s)
    for _, world in ipairs { s.world, s.replica } do
      pcall(world[method], world)
    end
  end
end

local strikes = {
  close = both "close",
  clear = both "clear",
  compact = both "compact",
  closeEnds = calls.close,
  migrate = function() scene.declare(true) end,
  restore = function(s)
    s.world:restore(s.bytes)
    s.replica:restore(s.bytes)
  end,
  reenter = function(s)
    calls.resync(s)
    s.server:refresh()
    s.server:kick(s.client:id())
  end,
}

interrupter(newScene, calls, strikes)
finish(last)
