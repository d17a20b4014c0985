--- The inspector's read-only routes, each served at /api/NAME. A report takes the inspector's state and the request's
--- decoded body, and returns a table for JSON. It runs as a job of `slices`, and pauses between short steps.
local entities = require "relics.addons.inspector.entities" --[[@as relics.inspector.Entities]]
local folder = require "relics.saves.folder"
local json = require "relics.json"
local native = require "relics.native"
local platform = require "relics.platform"
local query = require "relics.addons.inspector.query" --[[@as relics.inspector.Query]]
local relics = require "relics"
local sampler = require "relics.addons.net.sampler" --[[@as relics.net.Sampler]]
local scan = require "relics.addons.inspector.scan" --[[@as relics.inspector.Scan]]
local scripts = require "relics.scripts"
local slices = require "relics.addons.net.slices" --[[@as relics.net.Slices]]
local values = require "relics.addons.inspector.values" --[[@as relics.inspector.Values]]

local MAX_POINTS, MAX_ARCHETYPES, MAX_UNMATCHED, MAX_PROBLEM = 20000, 100, 100, 2000

---@class relics.inspector.Reports
local reports = {}

--- The reports, by name.
---@type table<string, fun(state: relics.inspector.State, request: table): any>
reports.routes = {}
local routes = reports.routes

--- The world's totals, and what the page must know to trust all else: which run of the game this is, the time on its
--- clock, and how its last tick and its last reload went.
local function statusOf(state)
  local world = state.world
  local stats, reloads, problem, refused = world:stats(), scripts.status(world)
  return {
    crash = state.crash and values.cut(state.crash, MAX_PROBLEM),
    reloads = reloads,
    reloadProblem = problem and values.cut(tostring(problem), MAX_PROBLEM),
    reloadRefused = refused,
    session = state.session,
    now = platform.seconds(),
    epoch = world:epoch(),
    time = world:time(),
    paused = state.paused,
    held = state.hostCooperates,
    entities = stats.entities,
    edges = stats.edges,
    bytes = stats.bytes,
    luaBytes = sampler.luaBytes() or 0,
    tickSeconds = stats.tickSeconds,
  }
end

--- The page's heartbeat. `request.sawCrash` says that the last status which it got had a crash.
function routes.status(state, request)
  state.unawareAt = not request.sawCrash and platform.seconds() or nil
  return statusOf(state)
end

--- As `status`, with the systems and the names in the schedule that match nothing.
function routes.overview(state)
  local systems, unmatched = state.systems:describe(), state.world:unmatchedNames()
  local overview = statusOf(state)
  overview.systems, overview.unmatchedCount = systems, #unmatched
  overview.unmatched = table.move(unmatched, 1, math.min(#unmatched, MAX_UNMATCHED), 1, json.array {})
  return overview
end

function routes.entities(state, request) return entities.list(state.world, request) end

function routes.entity(state, request) return entities.describe(state.world, request) end

function routes.path(state, request) return entities.path(state.world, request) end

function routes.descendants(state, request) return entities.descendants(state.world, request) end

function routes.query(state, request) return query.run(state.world, request) end

--- A page of the world's resources, with the tables in them that `request.unfolded` names.
function routes.resources(state, request)
  local described = {}
  values.unfold(state.world, described, state.world:resources(), request.unfolded or {})
  return described.page
end

--- The points of a plot, as `binary` pieces of doubles: the number of entities with the component, then an id, x and y
--- for each of an even sample.
function routes.points(state, request)
  local world, C, second = state.world, entities.typeOf(request.type), request.x == request.y and 1 or 0
  local total = world:count()
  if total > MAX_POINTS then total = select(2, entities.search(world, { terms = { { type = C } } })) end
  local stride, pieces, slot, seen = math.ceil(total / MAX_POINTS), { "" }, 0, 0
  repeat
    local points, count, following = scan.points(world, C, request.x, 0, request.y, second, stride, slot, seen)
    pieces[#pieces + 1], seen, slot = points, count, following or slot
    slices.pause()
  until not following
  pieces[1] = ("d"):pack(seen)
  return { binary = pieces }
end

--- Adds what can be plotted of a component: the fields x and y, x and z, or the start of an array of two or three
--- floats.
---@param plots table[]
---@param C relics.Type
local function addPlots(plots, C)
  local numbers = {}
  for _, field in ipairs(C:fields()) do
    if field.kind:find "^[fiu]%d" and type(field.default) ~= "table" then
      numbers[field.name] = true
    elseif field.kind:find "^f%d" and (#field.default == 2 or #field.default == 3) then
      plots[#plots + 1] = { type = C:name(), x = field.name, y = field.name }
    end
  end
  if numbers.x and numbers.y then plots[#plots + 1] = { type = C:name(), x = "x", y = "y" } end
  if numbers.x and numbers.z then plots[#plots + 1] = { type = C:name(), x = "x", y = "z" } end
end

--- The archetype tables that use the most memory, largest first, and what can be plotted of the components in any.
function routes.archetypes(state)
  local rows, total, present, first = json.array {}, 0, {}, 0
  repeat
    local found = native.surveyArchetypes(state.world, first, rows[MAX_ARCHETYPES] and rows[MAX_ARCHETYPES].bytes or -1)
    for _, archetype in ipairs(found) do
      local at = #rows + 1
      while at > 1 and rows[at - 1].bytes < archetype.bytes do
        at = at - 1
      end
      table.insert(rows, at, archetype)
      rows[MAX_ARCHETYPES + 1] = nil
      json.array(archetype.components)
    end
    for name in pairs(found.types) do
      present[name] = true
    end
    total, first = total + found.seen, found.next
    slices.pause()
  until not first
  local plots = json.array {}
  for _, T in ipairs(relics.types()) do
    if present[T:name()] and T:role() == "component" then addPlots(plots, T) end
    slices.pause()
  end
  return { rows = rows, total = total, plots = plots }
end

--- What the page can add: the prefabs, and the components and relationships with the fields that they require.
function routes.catalog(state)
  local types = json.array {}
  for _, T in ipairs(relics.types()) do
    local required = json.array {}
    for _, field in ipairs(T:fields()) do
      if field.required then required[#required + 1] = { name = field.name, kind = field.kind } end
    end
    if T:role() ~= "event" then types[#types + 1] = { name = T:name(), role = T:role(), required = required } end
    slices.pause()
  end
  return { types = types, prefabs = json.array(state.world:prefabs()) }
end

--- The relics in the inspector's folder, newest first.
function routes.relics(state) return json.array(folder.list(state.folder, slices.pause)) end

return reports
