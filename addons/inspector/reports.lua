--- The inspector's read-only routes, each served at /api/NAME. A report takes the inspector's state and the request's
--- decoded body, and returns a value for JSON. Lists that grow with the world are cut to a size that a frame can
--- afford.
local fields = require "relics.addons.net.fields" --[[@as relics.net.Fields]]
local json = require "relics.json"
local relics = require "relics"
local sampler = require "relics.addons.net.sampler" --[[@as relics.net.Sampler]]
local scan = require "relics.addons.inspector.scan" --[[@as relics.inspector.Scan]]

local PAGE, MAX_POINTS, MAX_ARCHETYPES, MAX_EDGES, MAX_NODES, MAX_TEXT, MAX_TITLE = 50, 20000, 100, 20, 40, 10000, 60
local MAX_UNMATCHED = 100
local ENCODING = { bare = true, lossy = true }

---@class relics.inspector.Reports
local reports = {}

--- The entity that a request names. It raises if there is none.
---@param world relics.World
---@param id any
---@return relics.Entity
function reports.entityOf(world, id)
  return math.type(id) == "integer" and world:entity(id) or error(("there is no entity %s"):format(id), 0)
end

--- The component or relationship that a request names. It raises if there is none.
---@param name any
---@return any
function reports.typeOf(name)
  local T = type(name) == "string" and relics.lookup(name)
  return T and T:role() ~= "event" and T or error(("there is no type '%s'"):format(name), 0)
end

---@param role string
---@return relics.Type[]
local function typesOf(role)
  local found = {}
  for _, T in ipairs(relics.types()) do
    if T:role() == role then found[#found + 1] = T end
  end
  return found
end

--- Describes an entity for one line of a list. Its title is a string field called `name`, or else its first string.
---@param entity relics.Entity
---@return table
local function summary(entity)
  local names, title = json.array {}, nil
  for i, C in ipairs(entity:components()) do
    names[i] = C:name()
    for _, field in ipairs(C:fields()) do
      local text = field.kind == "string" and entity:read(C, field.name)
      if text and text ~= "" and (not title or field.name == "name") then title = text:sub(1, MAX_TITLE) end
    end
  end
  local children = entity:countIncoming(relics.ChildOf)
  return { id = entity:id(), prefab = entity:prefab(), title = title, components = names, children = children }
end

--- A field as the text of an input. It is read-only unless that text would give back the same value.
---@param world relics.World
---@param field { name: string, kind: string, default: any }
---@param value any
---@return table
local function describeField(world, field, value)
  local text, exact = value, true
  if field.kind == "entity" then
    text = value and tostring(value:id()) or ""
  elseif field.kind ~= "string" then
    local function name(item) return fields.isLiveEntity(item, world) and "entity " .. item:id() or "userdata" end
    value, exact = fields.toJson(value, name)
    text = json.encode(value, ENCODING)
    exact = exact and pcall(json.encode, value)
  end
  exact = exact and #text <= MAX_TEXT and utf8.len(text) ~= nil and not text:find "[%z\r]"
  local length = field.kind ~= "any" and type(field.default) == "table" and #field.default or nil
  return { name = field.name, kind = field.kind, length = length, text = text:sub(1, MAX_TEXT), locked = not exact }
end

--- Describes the fields of a component, or of the edge to `target`.
---@param entity relics.Entity
---@param T any
---@param target? relics.Entity
---@return table
local function describeComponentOrEdge(entity, T, target)
  local layout, described = T:fields(), json.array {}
  local values = fields.copy(target and entity:get(T, target) or entity:get(T), layout)
  for i, field in ipairs(layout) do
    described[i] = describeField(entity:world(), field, values[field.name])
  end
  return { type = T:name(), target = target and target:id(), fields = described }
end

--- Lists what can be plotted: in each component that some entity has, the fields x and y, x and z, or the start of an
--- array of two or three floats.
---@param world relics.World
---@return table[]
local function plots(world)
  local found = json.array {}
  for _, C in ipairs(typesOf "component") do
    local numbers = {}
    for _, field in ipairs(C:fields()) do
      if field.kind:find "^[fiu]%d" and type(field.default) ~= "table" then
        numbers[field.name] = true
      elseif field.kind:find "^f%d" and (#field.default == 2 or #field.default == 3) then
        found[#found + 1] = { type = C:name(), x = field.name, y = field.name }
      end
    end
    if numbers.x and numbers.y then found[#found + 1] = { type = C:name(), x = "x", y = "y" } end
    if numbers.x and numbers.z then found[#found + 1] = { type = C:name(), x = "x", y = "z" } end
  end
  for i = #found, 1, -1 do
    if world:query(reports.typeOf(found[i].type)):count() == 0 then table.remove(found, i) end
  end
  return found
end

--- The reports, by name.
---@type table<string, fun(state: relics.inspector.State, request: table): any>
reports.routes = {}
local routes = reports.routes

--- The world's totals, its systems with their recent times, the names in its schedule that match nothing, the component
--- types, and what can be plotted.
function routes.overview(state)
  local world, systems, components = state.world, json.array {}, json.array {}
  for i, system in ipairs(world:systems()) do
    local stats = system:stats()
    systems[i] = {
      name = system:name(),
      phase = system:phase(),
      enabled = system:enabled(),
      mode = stats.mode,
      rows = stats.rows,
      exits = stats.exits,
      reason = stats.reason,
      line = stats.line,
      history = state.history:of(system:name()),
    }
  end
  for i, C in ipairs(typesOf "component") do
    components[i] = C:name()
  end
  local stats, unmatched = world:stats(), world:unmatchedNames()
  return {
    epoch = world:epoch(),
    paused = state.paused,
    entities = stats.entities,
    edges = stats.edges,
    archetypes = stats.archetypes,
    bytes = stats.bytes,
    luaBytes = sampler.luaBytes() or 0,
    tickSeconds = stats.tickSeconds,
    systems = systems,
    unmatched = table.move(unmatched, 1, math.min(#unmatched, MAX_UNMATCHED), 1, json.array {}),
    components = components,
    plots = plots(world),
  }
end

--- A page of the children of `request.parent`, or else of the entities that match `request.search`.
function routes.entities(state, request)
  local offset = request.offset or 0
  local page, total
  if request.parent then
    local parent = reports.entityOf(state.world, request.parent)
    page, total = scan.neighbours(state.world, parent, relics.ChildOf, true, offset, PAGE)
  else
    page, total = scan.find(state.world, request.search or "", request.roots == true, offset, PAGE)
  end
  local rows = json.array {}
  for i, entity in ipairs(page) do
    rows[i] = summary(entity)
  end
  return { rows = rows, total = total, size = PAGE }
end

--- The entities within two edges of `start`, found breadth first, and the edges that were followed. `cut` says that
--- some were left out.
---@param world relics.World
---@param start relics.Entity
---@return table
local function graph(world, start)
  local order, depths, nodes, links, linked, cut = { start }, { [start] = 0 }, {}, json.array {}, {}, false
  local function follow(entity, R, incoming)
    local others, total = scan.neighbours(world, entity, R, incoming, 0, depths[entity] == 0 and MAX_EDGES or 5)
    cut = cut or total > #others
    for _, other in ipairs(others) do
      if not depths[other] and #order < MAX_NODES then
        order[#order + 1], depths[other] = other, depths[entity] + 1
      end
      local from, to = (incoming and other or entity):id(), (incoming and entity or other):id()
      local key = ("%d %d %s"):format(from, to, R:name())
      if depths[other] and not linked[key] then links[#links + 1] = { from = from, to = to, type = R:name() } end
      linked[key], cut = true, cut or not depths[other]
    end
  end
  local relationships = typesOf "relationship"
  for i, entity in ipairs(order) do
    nodes[i] = summary(entity)
    nodes[i].depth = depths[entity]
    for _, R in ipairs(depths[entity] < 2 and relationships or {}) do
      follow(entity, R, false)
      follow(entity, R, true)
    end
  end
  return { nodes = nodes, links = links, cut = cut }
end

--- One entity's components and edges, which the page calls its `parts`, and the graph around it.
function routes.entity(state, request)
  local entity, parts, moreEdges = reports.entityOf(state.world, request.id), json.array {}, 0
  for _, C in ipairs(entity:components()) do
    parts[#parts + 1] = describeComponentOrEdge(entity, C)
  end
  for _, R in ipairs(typesOf "relationship") do
    local targets, total = scan.neighbours(state.world, entity, R, false, 0, MAX_EDGES)
    moreEdges = moreEdges + total - #targets
    for _, target in ipairs(targets) do
      parts[#parts + 1] = describeComponentOrEdge(entity, R, target)
    end
  end
  return { summary = summary(entity), parts = parts, moreEdges = moreEdges, graph = graph(state.world, entity) }
end

--- The points of a plot, as doubles instead of JSON: the number of entities with the component, then an id, x and y for
--- each of a sample.
function routes.points(state, request)
  local C, second = reports.typeOf(request.type), request.x == request.y and 1 or 0
  local points, total = scan.points(state.world, C, request.x, 0, request.y, second, MAX_POINTS)
  return ("d"):pack(total) .. points
end

--- The archetype tables that use the most memory, largest first.
function routes.archetypes(state)
  local all, rows = state.world:archetypes(), json.array {}
  for _, archetype in ipairs(all) do
    -- Only the largest are sorted: a dense relationship can make very many.
    local at = #rows + 1
    while at > 1 and rows[at - 1].bytes < archetype.bytes do
      at = at - 1
    end
    if at <= MAX_ARCHETYPES then table.insert(rows, at, archetype) end
    rows[MAX_ARCHETYPES + 1] = nil
  end
  for _, row in ipairs(rows) do
    json.array(row.components)
  end
  return { rows = rows, total = #all }
end

--- The relics in the inspector's folder, or none if it cannot be read.
function routes.relics(state)
  local found, list = pcall(relics.listRelics, state.folder)
  return json.array(found and list or {})
end

return reports
