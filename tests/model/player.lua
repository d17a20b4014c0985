--- Plays a script on the real world and then on the model, noting all that it sees, and compares the notes.
local ENDINGS = require("tests.spec.saves.helper").ENDINGS
local World = require "tests.model.world"
local native = require "relics.native"
local relics = require "relics"
local schema = require "tests.model.schema"
local store = require "tests.model.store"

local player = {}

local BODIES = 12 -- of loops and handlers, in one step of a script: they could breed for ever
local CROWD = 24 -- living entities at which spawning stops: the model takes cubic time over a larger one

local realTypes = { ChildOf = relics.ChildOf }
for _, role in ipairs { "components", "relationships", "events" } do
  for _, description in ipairs(schema[role]) do
    local name, options, fields = description.name, store.copy(description), store.copy(description.fields)
    fields.to = fields.to == false and relics.field.entity() or nil
    options.name, options.fields, options.order, options.requires = nil, nil, nil, { realTypes[description.requires] }
    if role == "relationships" then
      options.fields = fields
      realTypes[name] = realTypes[name] or relics.relationship(name, options)
    else
      realTypes[name] = role == "events" and relics.event(name, fields) or relics.component(name, fields, options)
    end
  end
end

local descriptions, isRelationship = {}, {}
for _, list in ipairs { schema.components, schema.relationships } do
  for _, description in ipairs(list) do
    descriptions[description.name], isRelationship[description] = description, list == schema.relationships
  end
end

local shown = setmetatable({}, { __mode = "k" })

local function show(value)
  if value == nil then return "nil" end
  local text = shown[value]
  if text then return text end
  if type(value) == "number" then
    text = ("%d"):format(value)
  else
    text = (type(value) == "table" or type(value) == "userdata") and "#" .. value:id() or tostring(value)
  end
  shown[value] = text
  return text
end

local function showAll(list, sorted)
  local texts = {}
  for i, value in ipairs(list) do
    texts[i] = show(value)
  end
  if sorted then table.sort(texts) end
  return table.concat(texts, " ")
end

local function showView(description, view)
  local text, order = description.name, description.order
  for i = 1, #order do
    text = text .. " " .. order[i] .. "=" .. show(view[order[i]])
  end
  return text
end

local function showEdges(description, entity, type)
  local out, into = entity:countOutgoing(type), entity:countIncoming(type)
  if out + into == 0 and not entity:has(type) then return "" end
  local text, sources = ", " .. showAll { out, into, entity:target(type) }, {}
  for _, edge in ipairs(entity:outgoing(type)) do
    text = text .. ", " .. showView(description, edge) .. " -> " .. show(edge.target)
  end
  for i, edge in ipairs(entity:incoming(type)) do
    sources[i] = edge.source
  end
  return text .. ", " .. description.name .. " <- " .. showAll(sources, not description.reverseIndex)
end

--- All that an entity says of itself. Of a dying one, only its components.
local function describe(side, entity)
  local types, alive = side.typesOf(entity), entity:alive()
  local text = show(entity) .. (alive and ", alive, " or ", dead, ") .. show(entity:prefab())
  for i = 1, #schema.components do
    local description = schema.components[i]
    local type = types[description.name]
    if type and entity:has(type) then text = text .. ", " .. showView(description, entity:get(type)) end
  end
  for i = 1, alive and #schema.relationships or 0 do
    local description = schema.relationships[i]
    local type = types[description.name]
    if type then text = text .. showEdges(description, entity, type) end
  end
  return text
end

--- What identifies one call of a handler, before it runs.
local function callKey(label, kind, entity, second, old, new)
  if kind == "onEvent" then return ("observer %d event %d"):format(label, entity.v) end
  local key = ("observer %d %s %s"):format(label, kind, show(entity))
  if kind == "onChange" then return key .. " " .. showAll { second, old, new } end
  return key
end

--- The field `v` of whatever a loop has yielded, if it has one.
local function valueOf(view)
  local ok, v = pcall(function() return view.v end)
  return ok and v or nil
end

local function small(_, view) return (valueOf(view) or 0) < 2 end

local function bump(view)
  if valueOf(view) then view.v = (view.v + 1) % 4 end
end

--- The functions of a script that only look.
local function addChecks(env, side, note)
  local world, types, indexes, reportedDead = side.world, side.types, {}, {}

  local function noteMatches(what, query)
    local contained = store.filter(env.born, function(entity) return query:contains(entity) end)
    note(
      ("%s has %d: %s; contains %s"):format(what, query:count(), showAll(query:entities(), true), showAll(contained))
    )
  end

  --- The dead are asked about until a whole step has ended with them dead.
  function env.check(stepEnded)
    side.validate()
    note("count " .. world:count())
    for _, entity in ipairs(env.born) do
      local alive = entity:alive()
      if alive or not reportedDead[entity] then note(describe(side, entity)) end
      if stepEnded then reportedDead[entity] = not alive end
    end
    for label = 1, 4 do
      if rawget(env.q, label) then noteMatches("query " .. label, env.q[label]) end
      if indexes[label] then
        noteMatches("index " .. label, indexes[label])
        note("found " .. showAll(indexes[label]:find(1), true))
      end
    end
  end

  function env.index(label, query, materialized)
    indexes[label] = world:createIndex("index" .. label, query, { materialized = materialized, key = { types.A, "v" } })
  end

  function env.walk(start, type, direction)
    local steps = {}
    for entity, depth in world:traverse(start, type, { direction = direction }) do
      steps[#steps + 1] = show(entity) .. "@" .. depth
    end
    note("walk " .. showAll(steps, true))
  end
end

local function addSpawning(env, side)
  local world = side.world

  local function bear(label, make)
    if #store.filter(env.born, function(entity) return entity:alive() end) >= CROWD then error("skipped", 0) end
    local made = side.births()
    make(made)
    table.move(made, 1, #made, #env.born + 1, env.born)
    env.e[label] = made[1]
  end

  function env.spawn(label, ...)
    local values = { ... }
    bear(label, function(made) made[1] = world:spawn(table.unpack(values)) end)
  end

  function env.spawnMany(label, count, ...)
    local values = { ... }
    bear(label, function(made)
      values[#values + 1] = function(entity, i) made[i] = entity end
      world:spawnMany(count, table.unpack(values))
    end)
  end

  function env.clone(label, original)
    bear(label, function(made) made[1] = original:clone() end)
  end

  local saved, file
  function env.save(format)
    file = side.files and format and side.files[(format - 1) % #side.files + 1]
    saved = file or world:snapshot()
    if file then world:save(file) end
  end

  function env.restore() world[file and "load" or "restore"](world, saved or error("skipped", 0)) end
end

local function addCallbacks(env, side, note)
  local world, observers = side.world, {}

  local function run(body, ...)
    env.fuel = env.fuel - 1
    if env.fuel >= 0 then body(...) end
  end

  local function visitor(body)
    return function(entity, view)
      note("visit " .. show(entity))
      note("yields " .. show(valueOf(view) or view ~= nil))
      run(body, entity, view)
    end
  end

  for _, loop in ipairs { "iter", "each" } do
    env[loop] = function(query, body)
      note "loop"
      side[loop](query, visitor(body))
    end
  end

  --- Makes a loop that takes one step at each `resume`. Any that had its label is abandoned.
  function env.suspended(label, query, body) env.steppers[label] = side.stepper(query, visitor(body)) end

  -- After a load, the ids that a suspended loop remembers can be those of other entities.
  local restore = env.restore
  function env.restore(...)
    env.steppers = {}
    restore(...)
  end

  local running = {}
  function env.resume(label)
    local step = env.steppers[label]
    if not step or running[step] then return end
    note "loop"
    running[step] = true
    step()
    running[step] = nil
  end

  function env.bulk(query)
    note("bulk " .. side.order(query))
    return query
  end

  function env.unobserve(label)
    if observers[label] then observers[label]:remove() end
  end

  function env.observe(label, subject, body)
    local description, handlers, kinds = descriptions[side.nameOf(subject)], {}, { "onAdd", "onRemove" }
    local isEdge = description and isRelationship[description]
    if subject == world or type(subject) == "string" then kinds = { "onSpawn", "onDespawn" } end
    if description and description.monitored then kinds[3] = "onChange" end
    local function key(kind, entity, second, ...)
      return callKey(label, kind, entity, second, ...) .. (isEdge and " -> " .. show(second.target) or "")
    end
    for _, kind in ipairs(subject == side.types.Ping and { "onEvent" } or kinds) do
      handlers[kind] = function(entity, value, ...)
        note(key(kind, entity, value, ...))
        if description and kind ~= "onChange" and entity:alive() then note(showView(description, value)) end
        run(body, kind == "onEvent" and env.born[1] or entity)
      end
    end
    env.unobserve(label)
    observers[label] = world:observe(subject, handlers.onEvent or handlers)
    side.keys[observers[label]] = key
  end
end

local function play(source, side, notes)
  local function note(text) notes[#notes + 1] = text end
  local unset = { __index = function() error("skipped", 0) end }
  local env = setmetatable(store.copy(side.terms), { __index = side.types })
  env.world, env.small, env.born, env.e, env.q = side.world, small, {}, setmetatable({}, unset), setmetatable({}, unset)
  env.bump, env.steppers, side.keys = bump, {}, {}
  addChecks(env, side, note)
  addSpawning(env, side)
  addCallbacks(env, side, note)

  function env.living(entity) return entity:alive() and entity or error("skipped", 0) end

  local depth, operations, steps, stride = 0, 0, 0, 1
  function env.checkEvery(count) stride = count end

  function env.try(statement)
    if depth == 0 then env.fuel = BODIES end
    depth = depth + 1
    local ok, message = pcall(statement)
    depth = depth - 1
    local code = ok and "ok" or message == "skipped" and message or message:match "^[^\n]-relics%[([%w_]+)%]"
    if not code or code == "conflict" then error(message, 0) end
    note(("line %d: %s"):format(debug.getinfo(statement, "S").linedefined, code))
    if code == "skipped" then return end
    operations = operations + 1
    if depth > 0 then return end
    steps = steps + 1
    if steps % stride == 0 then side.afterStep(env.check, true) end
  end

  side.world:prefab("unit", side.types.A { v = 1 }, side.types.Shared { v = 2 })
  side.world:prefab("boss", side.types.Watched, side.types.Tag, side.types.Shared)
  assert(load(source, "=script", "t", env))()
  side.afterStep(env.check, true)
  return operations
end

local function call(work, ...) work(...) end

local function realSide(births, options)
  local world = relics.newWorld(options)
  local side = { world = world, types = realTypes }
  side.terms = { optional = relics.optional, targeting = relics.targeting, via = relics.via }
  side.afterStep = call
  function side.validate() native.validate(world) end
  function side.typesOf() return realTypes end
  function side.nameOf(subject) return getmetatable(subject) == getmetatable(relics.ChildOf) and subject:name() end

  function side.births()
    births[#births + 1] = {}
    return births[#births]
  end

  function side.iter(query, visit)
    for entity, view in query:iter() do
      visit(entity, view)
    end
  end

  function side.each(query, visit) query:each(visit) end

  function side.stepper(query, visit)
    local thread = coroutine.create(side.iter)
    local function visitAndYield(...) coroutine.yield(visit(...)) end
    return function()
      local ok, message = true, nil
      if coroutine.status(thread) ~= "dead" then
        ok, message = coroutine.resume(thread, query, visitAndYield)
      end
      world:count() -- The world learns here that the coroutine has stopped.
      if not ok then error(message, 0) end
    end
  end

  function side.order(query)
    local visited = {}
    for entity in query:iter() do
      visited[#visited + 1] = entity
    end
    return showAll(visited)
  end

  return side
end

--- The model, with an oracle that reads what the real world did next from its notes.
local function modelSide(births, realNotes, notes)
  local side, oracle, ids, spawns = {}, {}, {}, 0
  local world = World.new(oracle)
  side.world, side.types = world, world.types
  side.terms = {
    optional = function(type) return { type = type, optional = true } end,
    targeting = function(type, target) return { type = type, other = target } end,
    via = function(relationship, type) return { type = type, via = relationship } end,
  }
  side.afterStep, side.typesOf = call, store.typesOf
  function side.validate() end
  function side.nameOf(subject) return subject.role and subject.name end

  function side.births()
    spawns, ids = spawns + 1, {}
    for i, entity in ipairs(births[spawns] or {}) do
      ids[i] = entity:id()
    end
    return {}
  end
  function oracle.id() return table.remove(ids, 1) or 0 end

  function side.each(query, visit) query:each(visit) end
  side.iter = side.each

  function side.stepper(query, visit)
    local step = query:stepper(visit)
    return function() world:scope(true, step) end
  end

  function oracle.visit(allowed)
    return store.filter(allowed, function(entity) return realNotes[#notes + 1] == "visit " .. show(entity) end)[1]
  end

  function oracle.call(calls)
    for i, one in ipairs(calls) do
      if side.keys[one.observer](one.notice.kind, table.unpack(one.notice)) == realNotes[#notes + 1] then return i end
    end
  end

  local order
  function oracle.order(entities)
    local function position(entity) return order:find(show(entity) .. " ", 1, true) or #order + entity:id() end
    table.sort(entities, function(a, b) return position(a) < position(b) end)
    return entities
  end

  function side.order(query)
    order = (realNotes[#notes + 1] or "") .. " "
    return showAll(oracle.order(store.filter(query:entities(), function(entity) return query:visits(entity) end)))
  end

  return side
end

--- Returns how the real world and the model differ on a script; or nil, and how many operations it ran. `tamper`, if
--- given, is called with the model's world first.
function player.compare(source, tamper)
  local births, realNotes, notes = {}, {}, {}
  local stem = os.tmpname()
  local real = realSide(births)
  real.files = {}
  for i, ending in ipairs(ENDINGS) do
    real.files[i] = stem .. "." .. ending
  end
  local ok, message = pcall(play, source, real, realNotes)
  real.world:close()
  for _, path in ipairs { stem, table.unpack(real.files) } do
    os.remove(path)
  end
  if not ok then return "the real world failed: " .. message end

  local model = modelSide(births, realNotes, notes)
  if tamper then tamper(model.world) end
  ok, message = xpcall(play, debug.traceback, source, model, notes)
  for i = 1, ok and math.max(#notes, #realNotes) or #notes do
    if notes[i] ~= realNotes[i] then
      local before = table.concat(notes, "\n       ", math.max(1, i - 4), i - 1)
      return ("after: %s\nreal:  %s\nmodel: %s"):format(before, realNotes[i], notes[i])
    end
  end
  if not ok then return "the model failed: " .. message end
  return nil, message
end

--- Plays a script on a real world that has `room` bytes to grow by. It raises unless the world stays sound, and
--- returns how many steps ran out of memory.
function player.starve(source, room)
  local notes, sample = {}, realSide {}
  play("", sample, notes)
  local real = realSide({}, { memoryLimit = sample.world:stats().bytes + room })
  function real.afterStep(...)
    local ok, message = pcall(...)
    if not ok and not message:find("relics[no_memory]", 1, true) then error(message, 0) end
  end
  play(source, real, notes)
  real.world:close()
  return #store.filter(notes, function(text) return text:find "no_memory" end)
end

return player
