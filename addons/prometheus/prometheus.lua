--- A world's metrics, for Prometheus. docs/prometheus.md is the manual. The metrics of ticks and systems are
--- accumulated after each tick; the others are read from the world at each scrape.
local countEdges = require "relics.addons.prometheus.edges" --[[@as fun(world: relics.World, R: relics.Type): integer]]
local endpoint = require "relics.addons.net.endpoint" --[[@as relics.net.Endpoint]]
local exposition = require "relics.addons.prometheus.exposition" --[[@as relics.prometheus.Exposition]]
local handles = require "relics.addons.support.handles" --[[@as relics.addons.Handles]]
local http = require "relics.addons.net.http" --[[@as relics.net.Http]]
local options = require "relics.addons.net.options" --[[@as relics.net.Options]]
local relics = require "relics"
local sampler = require "relics.addons.net.sampler" --[[@as relics.net.Sampler]]
local support = require "relics.addons.support" --[[@as relics.addons.Support]]

local prometheus = {}

--- The media type of `metrics:text()`.
prometheus.contentType = "text/plain; version=0.0.4; charset=utf-8"

local TICK_BOUNDS = { 0.001, 0.005, 0.01, 0.016, 0.033, 0.05, 0.1, 0.5, 1.0 }
local SYSTEM_BOUNDS = { 0.0001, 0.0005, 0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1.0 }

--- Each metric's name, its kind, its help, and its label if it has one.
local METRICS = {
  { "relics_world_info", "gauge", "Always 1.", "version" },
  { "relics_world_epoch", "gauge", "The world's tick count." },
  { "relics_entities_total", "gauge", "Live entities." },
  { "relics_entities_by_prefab", "gauge", "Live entities from each prefab.", "prefab" },
  { "relics_entities_by_component", "gauge", "Live entities with each component.", "component" },
  { "relics_relationships_total", "gauge", "Edges." },
  { "relics_relationships_by_type", "gauge", "Edges of each relationship.", "edge_type" },
  { "relics_component_types_total", "gauge", "Declared component types." },
  { "relics_prefabs_total", "gauge", "Defined prefabs." },
  { "relics_indexes_total", "gauge", "Named indexes." },
  { "relics_index_entities", "gauge", "Entities in each index.", "index_name" },
  { "relics_observers_total", "gauge", "Registered observers." },
  { "relics_observer_queue_length", "gauge", "Notices that wait for their observers." },
  { "relics_observer_events_total", "counter", "Calls of observers, by kind.", "event_type" },
  { "relics_ticks_total", "counter", "Ticks since the metrics were made." },
  { "relics_tick_duration_seconds", "histogram", "The time of a tick." },
  { "relics_systems_total", "gauge", "Registered systems." },
  { "relics_system_execution_seconds", "histogram", "The time of a system's run.", "system_name" },
  { "relics_system_compiled", "gauge", "1 if a system's last run was a kernel.", "system_name" },
  { "relics_system_rows_total", "counter", "Entities that a system has visited.", "system_name" },
  { "relics_system_compiled_rows_total", "counter", "Those that a kernel finished.", "system_name" },
  { "relics_system_exits_total", "counter", "Those that a kernel handed to the interpreter.", "system_name" },
  { "relics_archetypes_total", "gauge", "Archetype tables." },
  { "relics_memory_bytes", "gauge", "Memory that the core holds for the world." },
  { "relics_lua_memory_bytes", "gauge", "Memory of the whole Lua state." },
}

--- The object behind the handle that `prometheus.new` returns.
---@class relics.prometheus.Collector
---@field world relics.World The world that is measured.
---@field label string The `world_id` label that every sample has.
---@field values table<string, any> The values by metric. A labelled metric has a table, whose keys are never removed.
---@field servers relics.net.HttpServer[] The servers that `metrics:serve` has started.
---@field closed? boolean The metrics have been closed.

local function add(counts, key, amount) counts[key] = (counts[key] or 0) + amount end

local function zero(counts)
  for key in pairs(counts) do
    counts[key] = 0
  end
  return counts
end

--- Adds a tick's runs of one system. Its stats describe only its last run, so each run is counted as if it were that
--- one.
---@param values table<string, any>
local function addSystemSample(values, name, stats, runs, seconds)
  if runs == 0 then return end
  local times, compiled = values.relics_system_execution_seconds, stats.mode == "compiled"
  times[name] = times[name] or exposition.histogram(SYSTEM_BOUNDS)
  exposition.observe(times[name], seconds, runs)
  values.relics_system_compiled[name] = compiled and 1 or 0
  add(values.relics_system_rows_total, name, stats.rows * runs)
  add(values.relics_system_compiled_rows_total, name, compiled and (stats.rows - stats.exits) * runs or 0)
  add(values.relics_system_exits_total, name, stats.exits * runs)
end

--- Counts the component types, the edges of each relationship, and the entities of each prefab and component.
---@param world relics.World
---@param values table<string, any>
local function countTypes(world, values)
  local prefabs, components = zero(values.relics_entities_by_prefab), zero(values.relics_entities_by_component)
  local edges, isComponent = values.relics_relationships_by_type, {}
  local uncounted = world:stats().edges
  values.relics_component_types_total = 0
  for _, T in ipairs(relics.types()) do
    if T:role() == "component" then
      isComponent[T:name()] = true
      local isBuiltIn = T:name():find "^relics%."
      values.relics_component_types_total = values.relics_component_types_total + (isBuiltIn and 0 or 1)
    elseif T:role() == "relationship" then
      local count = uncounted > 0 and countEdges(world, T) or 0
      uncounted = uncounted - count
      edges[T:name()] = (count > 0 or edges[T:name()]) and count or nil
    end
  end
  for _, archetype in ipairs(world:archetypes()) do
    if archetype.entities > 0 then
      if archetype.prefab then add(prefabs, archetype.prefab, archetype.entities) end
      for _, name in ipairs(archetype.components) do
        if isComponent[name] then add(components, name, archetype.entities) end
      end
    end
  end
end

--- Updates the metrics that are read at each scrape.
---@param world relics.World
---@param values table<string, any>
local function collect(world, values)
  local stats, indexes, sizes = world:stats(), world:indexes(), zero(values.relics_index_entities)
  for _, name in ipairs(indexes) do
    sizes[name] = world:index(name):count()
  end
  countTypes(world, values)
  values.relics_world_epoch, values.relics_entities_total = world:epoch(), stats.entities
  values.relics_relationships_total, values.relics_archetypes_total = stats.edges, stats.archetypes
  values.relics_prefabs_total, values.relics_indexes_total = #world:prefabs(), #indexes
  values.relics_systems_total, values.relics_observers_total = stats.systems, stats.observers
  values.relics_observer_queue_length, values.relics_observer_events_total = stats.pending, stats.noticesByKind
  values.relics_memory_bytes = stats.bytes
  values.relics_lua_memory_bytes = sampler.luaBytes() or values.relics_lua_memory_bytes
end

--- Returns the text of a scrape: every sample, or only those with the given names.
---@param self relics.prometheus.Collector
---@param names? string[]
---@return string
local function render(self, names)
  if self.closed then support.raise("closed", "the metrics were closed") end
  local wanted = names and {}
  for _, name in ipairs(names or {}) do
    wanted[name] = true
  end
  collect(self.world, self.values)
  local page = exposition.page(self.label, wanted)
  for _, metric in ipairs(METRICS) do
    page:metric(metric[1], metric[2], metric[3], self.values[metric[1]], metric[4])
  end
  return table.concat(page.lines)
end

---@class relics.prometheus.Server
local Server = {}
local servers = handles.class(Server, "metrics server", function(self) return "at " .. self:url() end)

--- Answers the scrapes that are waiting. It is called after each tick, so only a loop that stops ticking needs it.
function Server:poll() servers[self]:poll() end

--- Frees the port. The metrics go on being collected.
function Server:close() servers[self]:close() end

--- The port that the server listens on.
---@return integer
function Server:port() return servers[self].listener.port end

--- The URL to scrape.
---@return string
function Server:url() return ("http://%s/metrics"):format(servers[self].listener:authority()) end

---@class relics.prometheus.Metrics
local Metrics = {}
local collectors = handles.class(
  Metrics,
  "metrics collector",
  function(_, collector) return "with " .. collector.label end
)

--- All series as they are now, in Prometheus' text format.
---@return string
function Metrics:text() return render(collectors[self]) end

--- Serves the metrics over HTTP, on any path.
---@param given? { host: string?, port: integer? }
---@return relics.prometheus.Server
function Metrics:serve(given)
  local collector = collectors[self]
  local checked = options.check(given, "metrics:serve", { host = options.text "127.0.0.1", port = options.port(8000) })
  if collector.closed then support.raise("closed", "the metrics were closed") end
  local function answer(request)
    if request.method ~= "GET" and request.method ~= "HEAD" then return 405, "use GET\n", { Allow = "GET, HEAD" } end
    return 200, render(collector, request.arguments["name[]"]), { ["Content-Type"] = prometheus.contentType }
  end
  local server = http.serve(collector.world, checked.host, checked.port, answer)
  table.insert(collector.servers, server)
  return handles.new(Server, server)
end

--- Stops collecting, and closes the servers of these metrics.
function Metrics:close()
  collectors[self].closed = true
  for _, server in ipairs(collectors[self].servers) do
    server:close()
  end
end

--- Starts to collect a world's metrics.
---@param world relics.World
---@param given? { worldId: string? }
---@return relics.prometheus.Metrics
function prometheus.new(world, given)
  support.checkWorld(world)
  local worldId = options.check(given, "prometheus.new", { worldId = options.text "default" }).worldId
  local values = {}
  for _, metric in ipairs(METRICS) do
    values[metric[1]] = metric[4] and {} or 0
  end
  values.relics_world_info["1.0"], values.relics_tick_duration_seconds = 1, exposition.histogram(TICK_BOUNDS)
  local self = { world = world, label = exposition.label("world_id", worldId), values = values, servers = {} }
  local sample = sampler.new(world, function(...) addSystemSample(values, ...) end)
  local handle = handles.new(Metrics, self)
  endpoint.everyTick(world, function()
    if self.closed then return true end
    values.relics_ticks_total = values.relics_ticks_total + 1
    exposition.observe(values.relics_tick_duration_seconds, world:stats().tickSeconds, 1)
    sample()
  end)
  world:onUnload(function() handle:close() end)
  return handle
end

return prometheus
