--- The inspector's reports on entities: lists of them, and one entity with its edges and its place in the graph. Each
--- runs as a job of `slices`, so an entity can die between two of its steps.
local fields = require "relics.addons.net.fields" --[[@as relics.net.Fields]]
local json = require "relics.json"
local relics = require "relics"
local scan = require "relics.addons.inspector.scan" --[[@as relics.inspector.Scan]]
local slices = require "relics.addons.net.slices" --[[@as relics.net.Slices]]
local values = require "relics.addons.inspector.values" --[[@as relics.inspector.Values]]

local PAGE, MAX_EDGES, MAX_OUTER_EDGES, MAX_NODES, MAX_TITLE = 50, 20, 5, 40, 120
local MAX_ANCESTORS, MAX_COUNTED = 24, 10000
local ROOTS = { { type = relics.ChildOf, negated = true } }

---@class relics.inspector.Entities
local entities = { PAGE = PAGE }

--- The entity that a request names. It raises if there is none.
---@param world relics.World
---@param id any
---@return relics.Entity
function entities.find(world, id)
  return math.type(id) == "integer" and world:entity(id) or error(("there is no entity %s"):format(id), 0)
end

--- The component or relationship that a request names. It raises if there is none.
---@param name any
---@return any
function entities.typeOf(name)
  local T = type(name) == "string" and relics.lookup(name)
  return T and T:role() ~= "event" and T or error(("there is no component or relationship '%s'"):format(name), 0)
end

---@return relics.Relationship[]
local function relationships()
  local found = {}
  for _, T in ipairs(relics.types()) do
    if T:role() == "relationship" then found[#found + 1] = T end
  end
  return found
end

--- Runs a search to its end.
---@param world relics.World
---@param options relics.inspector.SearchOptions
---@return relics.Entity[] page
---@return integer total
function entities.search(world, options)
  local search = scan.search(options)
  while true do
    local page, total = scan.advance(world, search)
    if page then return page, total end
    slices.pause()
  end
end

--- Names a living entity.
---@param entity relics.Entity
---@return table
function entities.label(entity)
  local title = scan.title(entity:world(), entity)
  return {
    id = entity:id(),
    prefab = entity:prefab(),
    title = title and values.cut(title, MAX_TITLE),
    disabled = not entity:enabled() or nil,
  }
end

--- Describes a living entity for one line of a list.
---@param entity relics.Entity
---@return table
local function summary(entity)
  local described = entities.label(entity)
  described.components, described.children = json.array {}, entity:countIncoming(relics.ChildOf)
  for i, C in ipairs(entity:components()) do
    described.components[i] = C:name()
  end
  return described
end

--- A page of the children of `request.parent`, or else of the entities that match `request.search`.
---@param world relics.World
---@param request table
---@return table
function entities.list(world, request)
  local offset = request.offset or 0
  local page, total
  if request.parent then
    page, total = scan.neighbours(world, entities.find(world, request.parent), relics.ChildOf, true, offset, PAGE)
  else
    local terms = request.roots == true and ROOTS or nil
    page, total = entities.search(world, { words = request.search, terms = terms, offset = offset, limit = PAGE })
  end
  local rows = json.array {}
  for _, entity in ipairs(page) do
    slices.pause()
    if entity:alive() then rows[#rows + 1] = summary(entity) end
  end
  return { rows = rows, total = total, size = PAGE }
end

--- Where the hierarchy has an entity. `steps` has each ancestor with the offset of the page that leads down, and
--- `offset` is that of the page of roots. If there are too many ancestors, `top` is the one to start from instead.
---@param world relics.World
---@param request table
---@return table
function entities.path(world, request)
  local entity, steps = entities.find(world, request.id), json.array {}
  while entity:alive() and entity:parent() do
    if #steps == MAX_ANCESTORS then return { steps = steps, offset = 0, top = entity:id() } end
    local parent = entity:parent() --[[@as relics.Entity]]
    local rank = scan.rank(world, parent, relics.ChildOf, true, entity)
    steps[#steps + 1], entity = { id = parent:id(), offset = rank // PAGE * PAGE }, parent
    slices.pause()
  end
  local _, rank = entities.search(world, { terms = ROOTS, before = entity:id() })
  return { steps = steps, offset = rank // PAGE * PAGE }
end

--- How many other entities a despawn would take with it. `more` says that the count stopped at its limit.
---@param world relics.World
---@param request table
---@return table
function entities.descendants(world, request)
  local start, cascading = entities.find(world, request.id), {}
  for _, R in ipairs(relationships()) do
    if R:options().cascadeDelete then cascading[#cascading + 1] = R end
  end
  local queue, seen = { start }, { [start] = true }
  for _, entity in ipairs(queue) do
    for _, R in ipairs(cascading) do
      local offset = 0
      repeat
        slices.pause()
        local sources, total = scan.neighbours(world, entity, R, true, offset, 500)
        for _, source in ipairs(sources) do
          if not seen[source] then queue[#queue + 1] = source end
          seen[source] = true
        end
        if #queue > MAX_COUNTED + 1 then return { count = MAX_COUNTED, more = true } end
        offset = offset + 500
      until offset >= total
    end
  end
  return { count = #queue - 1 }
end

--- The entities within two edges of `start`, found breadth first, and the edges that were followed. Each node has the
--- id that it was reached `via`. `cut` says that some were left out.
---@param world relics.World
---@param start relics.Entity
---@return table
local function graph(world, start)
  local order, nodes, links, linked, cut = { start }, { entities.label(start) }, json.array {}, {}, false
  local depths = { [start] = 0 }
  local function follow(entity, R, incoming)
    local limit = entity == start and MAX_EDGES or MAX_OUTER_EDGES
    local others, total = scan.neighbours(world, entity, R, incoming, 0, limit)
    cut = cut or total > #others
    for _, other in ipairs(others) do
      if not depths[other] and #order < MAX_NODES then
        order[#order + 1], nodes[#nodes + 1], depths[other] = other, entities.label(other), depths[entity] + 1
        nodes[#nodes].via = entity:id()
      end
      local from, to = (incoming and other or entity):id(), (incoming and entity or other):id()
      local key = ("%d %d %s"):format(from, to, R:name())
      if depths[other] and not linked[key] then links[#links + 1] = { from = from, to = to, type = R:name() } end
      linked[key], cut = true, cut or not depths[other]
    end
  end
  local types = relationships()
  for _, entity in ipairs(order) do
    for _, R in ipairs(depths[entity] < 2 and types or {}) do
      follow(entity, R, false)
      follow(entity, R, true)
      slices.pause()
    end
  end
  return { nodes = nodes, links = links, cut = cut }
end

--- Describes a component, or the edge to `target`; nil if the entity does not have it.
---@param entity relics.Entity
---@param T any
---@param target? relics.Entity
---@param unfolded table The tables that the page has unfolded, by the key of their part and then by field.
---@return table?
local function describePart(entity, T, target, unfolded)
  if not (entity:alive() and (not target or target:alive())) then return nil end
  local view
  if target then
    view = entity:get(T, target)
  else
    view = entity:get(T)
  end
  if not view then return nil end
  local world, layout = entity:world(), T:fields()
  local part = { type = T:name(), target = target and entities.label(target), fields = json.array {} }
  part.key, part.shared = ("%s %s"):format(target and target:id() or "", part.type), T:options().shared
  local copy, open = fields.copy(view, layout), unfolded[part.key]
  for i, field in ipairs(layout) do
    local value = copy[field.name]
    if field.kind == "entity" and value and not value:alive() then value = nil end
    local described = values.describe(world, field.kind, value)
    described.name = field.name
    described.linked = field.kind == "entity" and value and entities.label(value) or nil
    if field.kind == "any" then values.unfold(world, described, value, open and open[field.name]) end
    part.fields[i] = described
    slices.pause()
  end
  return part
end

--- One entity: its components and outgoing edges, which the page calls its `parts`; its incoming edges; and the graph
--- around it. `more` has the edges that are left out.
---@param world relics.World
---@param request table
---@return table
function entities.describe(world, request)
  if math.type(request.id) ~= "integer" then error("an entity's id is a whole number", 0) end
  local entity, unfolded = request.id > 0 and world:entity(request.id), request.unfolded or {}
  if not entity then return { gone = true } end
  local parts, incoming, more = json.array {}, json.array {}, json.array {}
  for _, C in ipairs(entity:components()) do
    parts[#parts + 1] = describePart(entity, C, nil, unfolded)
  end
  for _, R in ipairs(relationships()) do
    local sources, sourceCount = scan.neighbours(world, entity, R, true, 0, MAX_EDGES)
    for _, source in ipairs(sources) do
      incoming[#incoming + 1] = { type = R:name(), source = entities.label(source) }
    end
    local targets, targetCount = scan.neighbours(world, entity, R, false, 0, MAX_EDGES)
    for _, target in ipairs(targets) do
      parts[#parts + 1] = describePart(entity, R, target, unfolded)
    end
    if targetCount > #targets then more[#more + 1] = { type = R:name(), count = targetCount } end
    if sourceCount > #sources then more[#more + 1] = { type = R:name(), count = sourceCount, incoming = true } end
    slices.pause()
  end
  local around = entity:alive() and graph(world, entity)
  if not entity:alive() then return { gone = true } end
  local parent = entity:parent()
  return {
    summary = summary(entity),
    parent = parent and entities.label(parent),
    parts = parts,
    incoming = incoming,
    more = more,
    graph = around,
  }
end

return entities
