-- The metrics endpoint, and the work that the network addons do after each tick.
local expect = require "tests.support.expect"
local helper = require "tests.spec.network.helper"
local json = require "relics.json"
local prometheus = require "relics.addons.prometheus"
local relics = require "relics"
local shell = require "tests.support.shell"

local Position = relics.component("Position", { x = 0, y = 0 })
local Helm = relics.component("Helm", { rudder = 0 })
local Label = relics.component("Label", { text = "" })
local Cargo = relics.component("Cargo", { crates = {} })
local Anchored = relics.component "Anchored"
local Tows = relics.relationship "Tows"

local ODD_NAME = 'a "quoted" \\ name\nrelics_forged 1'

--- The value of each series and the kind of each metric.
local function parse(text)
  local series, kinds = {}, {}
  for line in text:gmatch "[^\n]+" do
    local name, kind = line:match "^# TYPE (%S+) (%S+)$"
    if name then kinds[name] = kind end
    local key, value = line:match "^(relics_.*) (%S+)$"
    if key then series[key] = tonumber(value) end
  end
  return series, kinds
end

describe("metrics", function()
  local world, metrics, tug

  local function value(name, labels)
    return parse(metrics:text())[('%s{%sworld_id="harbour"}'):format(name, labels and labels .. "," or "")]
  end

  before_each(function()
    world = helper.world()
    world:prefab("tug_boat", Position, Helm, Label)
    world:prefab("barge", Position, Cargo)
    tug = world:spawn("tug_boat", Tows(world:spawn "barge"))
    world:spawn "barge"
    world:system("Drift", { query = world:query(Position), each = function(_, p, dt) p.x = p.x + dt end })
    world:createIndex("laden", world:query(Cargo))
    metrics = helper.keep(prometheus.new(world, { worldId = "harbour" }))
    for _ = 1, 3 do
      world:tick(1)
    end
  end)
  after_each(helper.reset)

  it("count disabled entities and their edges, except in an index", function()
    tug:disable():outgoing(Tows)[1].target:disable()
    assert.same({ 3, 2, 1, 1 }, {
      value "relics_entities_total",
      value("relics_entities_by_component", 'component="relics.Disabled"'),
      value("relics_relationships_by_type", 'edge_type="Tows"'),
      value("relics_index_entities", 'index_name="laden"'),
    })
  end)

  it("have every series of Python Relics, with its values for the same world", function()
    local ours, kinds = parse(metrics:text())
    local theirs, theirKinds = parse(shell.read "tests/spec/network/fixtures/metrics.txt")
    local compared = 0
    for key, expected in pairs(theirs) do
      if not (key:find "_created{" or key:find "^relics_observer_events") then
        assert.is_number(ours[key], key)
        if not key:find "_seconds_" then assert.equal(expected, ours[key], key) end
        compared = compared + 1
      end
    end
    assert.equal(43, compared)
    for name, kind in pairs(theirKinds) do
      if name:find "^relics_" and not name:find "_created$" then assert.equal(kind, kinds[name], name) end
    end
  end)

  it("time the ticks and systems, and count rows and observers", function()
    world:observe(Anchored, { onAdd = function() end })
    tug:set(Anchored)
    local stats = world:system("Drift"):stats()
    assert.equal(3, value "relics_tick_duration_seconds_count")
    assert.equal(3, value("relics_system_execution_seconds_bucket", 'le="+Inf",system_name="Drift"'))
    assert.near(stats.totalSeconds, value("relics_system_execution_seconds_sum", 'system_name="Drift"'), 1e-12)
    assert.is_true(value "relics_tick_duration_seconds_sum" >= stats.totalSeconds)
    assert.equal(9, value("relics_system_rows_total", 'system_name="Drift"'))
    assert.equal(1, value("relics_observer_events_total", 'event_type="add"'))
    collectgarbage "stop" -- Collecting a dropped query would change the figure.
    finally(function() collectgarbage "restart" end)
    assert.equal(world:stats().bytes, value "relics_memory_bytes")
  end)

  it("tell a kernel's rows from its exits", function()
    local time = os.time
    world:spawnMany(997, Position { x = -100 })
    world:system("Watch", {
      query = world:query(Position),
      each = function(_, position)
        if position.x > 0 then time() end
      end,
    })
    world:tick(1)
    assert.equal(1, value("relics_system_compiled", 'system_name="Watch"'))
    assert.equal(997, value("relics_system_compiled_rows_total", 'system_name="Watch"'))
    assert.equal(3, value("relics_system_exits_total", 'system_name="Watch"'))
  end)

  it("keep counting when a system is replaced, and leave at zero what has vanished", function()
    assert.equal(1, value("relics_relationships_by_type", 'edge_type="Tows"'))
    world:system("Drift", { run = function() end })
    tug:despawn()
    world:tick(1)
    assert.equal(4, value("relics_system_execution_seconds_count", 'system_name="Drift"'))
    assert.equal(0, value("relics_relationships_by_type", 'edge_type="Tows"'))
    assert.equal(0, value("relics_entities_by_prefab", 'prefab="tug_boat"'))
  end)

  it("escape their labels", function()
    for _, name in ipairs { ODD_NAME, "\xff" } do
      world:prefab(name)
      world:spawn(name)
    end
    assert.equal(1, value("relics_entities_by_prefab", [[prefab="a \"quoted\" \\ name\nrelics_forged 1"]]))
    assert.equal(1, value("relics_entities_by_prefab", [[prefab="\\xFF"]]))
  end)

  it("are served over HTTP, until they are closed", function()
    local server = helper.keep(metrics:serve { port = 0 })
    local status, body, headers = helper.fetch(server:url())
    assert.equal(200, status)
    assert.equal(3, parse(body)['relics_entities_total{world_id="harbour"}'])
    assert.matches("Content-Type: text/plain; version=0.0.4; charset=utf-8", headers, 1, true)
    body = select(2, helper.fetch(server:url() .. "?name[]=relics_world_epoch&name[]=relics_prefabs_total"))
    assert.same(
      { ['relics_world_epoch{world_id="harbour"}'] = 3, ['relics_prefabs_total{world_id="harbour"}'] = 2 },
      (parse(body))
    )
    assert.equal(200, (helper.fetch(server:url(), "--head")))
    assert.equal(405, (helper.fetch(server:url(), "--data", "x")))
    metrics:close()
    assert.is_nil((helper.fetch(server:url())))
    expect.raises("closed", function() metrics:text() end)
  end)

  it("are scraped from a running game by a real Prometheus", function()
    local folder = helper.folder()
    local script = "return function(world) world:prefab(%q) world:spawnMany(1234, %q) end"
    local path = shell.write(folder .. "/game.lua", script:format(ODD_NAME, ODD_NAME))
    local game = helper.start(shell.interpreter, "--run", path, "--metrics", "0")
    local target = helper.await(function() return game:output():match "http://(127.0.0.1:%d+)/metrics" end)
    local config = "scrape_configs: [{ job_name: game, scrape_interval: 500ms, static_configs: [{ targets: ['%s'] }] }]"
    local probe = metrics:serve { port = 0 }
    local address = "127.0.0.1:" .. probe:port()
    probe:close()
    helper.start(
      "prometheus",
      "--config.file=" .. shell.write(folder .. "/prometheus.yml", config:format(target)),
      "--storage.tsdb.path=" .. folder .. "/data",
      "--web.listen-address=" .. address
    )
    local function query(expression)
      helper.pump(200)
      local status, body = helper.fetch(("http://%s/api/v1/query?query=%s"):format(address, expression))
      return status == 200 and json.decode(body).data.result[1]
    end
    local found = helper.await(function() return query "relics_entities_by_prefab" end)
    assert.same({ ODD_NAME, "default", "1234" }, { found.metric.prefab, found.metric.world_id, found.value[2] })
    assert.is_true(tonumber(query("relics_ticks_total").value[2]) > 0)
  end)
end)

describe("the work that follows each tick", function()
  local function ticks(metrics) return parse(metrics:text())['relics_ticks_total{world_id="default"}'] end

  it("resumes, once, after there was no memory to queue it", function()
    local world, methods = helper.world(), require("relics.native").methods.world
    local metrics, afterTick = prometheus.new(world), methods.afterTick
    methods.afterTick = function() error("not enough memory", 0) end
    local ticked = pcall(world.tick, world, 1)
    collectgarbage()
    methods.afterTick = afterTick
    assert.is_false(ticked)
    for _ = 1, 3 do
      collectgarbage()
      world:tick(1)
    end
    assert.equal(3, ticks(metrics))
  end)

  it("goes on in a world that is at its memory limit", function()
    local world = helper.world { memoryLimit = 100000 }
    local metrics = prometheus.new(world)
    world:tick(1)
    world:tick(1)
    local queries = {} -- The limit does not refuse these.
    for i = 1, 2000 do
      queries[i] = world:query(Position)
    end
    assert.is_true(#queries > 0 and world:stats().bytes > 100000)
    world:tick(1)
    world:tick(1)
    assert.equal(4, ticks(metrics))
  end)

  it("does not keep a world from being collected", function()
    local worlds = setmetatable({}, { __mode = "k" })
    worlds[relics.newWorld()] = true
    prometheus.new((next(worlds)))
    for _ = 1, 5 do
      collectgarbage()
    end
    assert.is_nil(next(worlds))
  end)
end)
