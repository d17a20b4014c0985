--- Runs a generated function in a world of edge-case data, and logs everything that it did.
local relics = require "relics"

local scene = {}

local field, random = relics.field, math.random

local types = {
  A = relics.component("SceneA", {
    x = 0,
    y = 0,
    sink = 0,
    f = field.f32(0),
    n = field.i64(0),
    i8 = field.i8(0),
    i16 = field.i16(0),
    i32 = field.i32(0),
    u8 = field.u8(0),
    u16 = field.u16(0),
    u32 = field.u32(0),
    on = false,
    state = "",
    label = "",
    other = field.entity(),
    list = field.f64 { 0, 0, 0 },
    bytes = field.u8 { 0, 0, 0, 0 },
    plan = { { x = 1, y = 2 }, leg = 1, mood = "idle" },
  }),
  M = relics.component("SceneM", { x = 0, n = field.i64(0), sink = 0 }, { monitored = true }),
  Optional = relics.component("SceneOptional", { x = 0, n = field.i64(0) }),
  Extra = relics.component("SceneExtra", { x = 0 }),
  Note = relics.component("SceneNote", { text = "blank", on = true, f = field.f32(0.1), small = field.i8(-3) }),
  Shared = relics.component("SceneShared", { x = 0 }, { shared = true }),
  Tag = relics.component "SceneTag",
  Link = relics.relationship("SceneLink", { exclusive = true, fields = { w = 0 } }),
  Bond = relics.relationship("SceneBond", { exclusive = true, sparse = true, fields = { w = field.f32(0) } }),
  Ping = relics.event("ScenePing", { value = 0 }),
}

local TERMS = {
  optional = relics.optional(types.Optional),
  shared = types.Shared,
  dense = types.Link,
  sparse = types.Bond,
  via = relics.via(types.Bond, types.A),
  denseVia = relics.via(types.Link, types.A),
}

local FILTERS = {
  function(query) return query:with(types.Bond) end,
  function(query) return query:without(types.Bond) end,
  function(query) return query:with(types.Link) end,
  function(query) return query:without(types.Link) end,
  function(query) return query:any(types.Bond, types.Tag) end,
  function(query) return query:changed(types.M) end,
  function(query) return query:sortedBy(types.A, "state") end,
  function(query) return query:sortedBy(types.A, "u8") end,
  function(query, chief) return query:withoutIndex { chief } end,
  function(query) return query:withIncoming(types.Bond) end,
  function(query, chief) return query:with(relics.targeting(types.Link, chief)) end,
  function(query, chief) return query:without(relics.targeting(types.Bond, chief)) end,
}

local FLOATS = {
  0.0,
  -0.0,
  0 / 0,
  1 / 0,
  -1 / 0,
  1.0,
  -1.0,
  2.0,
  0.5,
  -0.5,
  3.0,
  10.0,
  2 ^ 53,
  2 ^ 53 + 2,
  2 ^ 63,
  -2 ^ 63,
  1e308,
  5e-324,
  16777217.0,
  3.5e38,
}
local INTEGERS = {
  0,
  1,
  -1,
  2,
  63,
  64,
  -64,
  1 << 53,
  (1 << 53) + 1,
  math.maxinteger,
  math.maxinteger - 1,
  math.mininteger,
  1 << 31,
}
local STRINGS = { "idle", "run", "rest", "", "zero\0byte" }

local function pick(list) return list[random(#list)] end

local function float() return random(3) == 1 and pick(FLOATS) or (random() - 0.5) * 40 end

local function integer() return random(2) == 1 and pick(INTEGERS) or random(-20, 20) end

local function between(low, high) return random(8) == 1 and pick { low, high } or random(math.max(low, -99), 99) end

--- What an `any` field holds: usually a route, which may inherit, be weak or have holes.
local function plan()
  local route = { leg = random(4), mood = pick(STRINGS), rate = pick { float(), integer(), false } }
  for i = 1, random(0, 4) do
    route[i] = { x = float(), y = pick { float(), integer() } }
  end
  local odd = random(40)
  if odd == 1 then return pick { 2.5, 7, "run", true, print } end
  if odd == 2 then route[random(3)] = nil end
  if odd == 3 then setmetatable(route, { __index = { rate = 3, [4] = { x = 9, y = 9 } } }) end
  if odd == 4 then setmetatable(route, { __mode = "k", __len = function() return 2 end }) end
  return route
end

local function spawn(world, variety)
  local entity = world:spawn(
    "base",
    types.A {
      x = float(),
      y = float(),
      f = float(),
      n = integer(),
      i8 = between(-128, 127),
      i16 = between(-32768, 32767),
      i32 = between(-1 << 31, (1 << 31) - 1),
      u8 = random(0, 255),
      u16 = between(0, 65535),
      u32 = between(0, (1 << 32) - 1),
      on = random(2) == 1,
      state = pick(STRINGS),
      label = "only " .. random(1000),
      list = { float(), float(), float() },
      bytes = { random(0, 255), random(0, 255), 0, 255 },
      plan = random(20) > 1 and plan() or nil,
    },
    types.M { x = float(), n = integer() }
  )
  if random(variety) == 1 then entity:set(types.Optional { x = float(), n = integer() }) end
  if random(variety) == 1 then entity:set(types.Extra { x = float() }, types.Tag, types.Note { small = 1 }) end
  if random(8) == 1 then entity:set(types.Shared { x = float() }) end
  return entity
end

local function populate(world, terms)
  local has, entities = {}, {}
  for _, term in ipairs(terms) do
    has[term] = true
  end
  world:prefab("base", types.Shared { x = 1.25 })
  local variety = pick { 2, 3, 50 }
  for i = 1, random(25) == 1 and random(250, 600) or random(3, 40) do
    entities[i] = spawn(world, variety)
  end
  local hubs, linked = pick { 2, 2, #entities }, pick { 1, 1, 6 }
  for _, entity in ipairs(entities) do
    if random(2) == 1 then entity:write(types.A, "other", pick(entities)) end
    if random(10) <= ((has.dense or has.denseVia) and 9 or linked) then
      entity:set(types.Link(entities[random(2)], { w = float() }))
    end
    if random(10) <= ((has.sparse or has.via) and 9 or linked) then
      entity:set(types.Bond(entities[random(hubs)], { w = float() }))
    end
  end
  if random(3) == 1 then entities[#entities]:despawn() end
  return entities
end

--- Formats a value so that any two which a script can tell apart differ, except NaNs.
local function show(value)
  if math.type(value) == "float" then return value ~= value and "nan" or ("%a"):format(value) end
  if type(value) == "table" then return "table " .. show(rawget(value, "leg")) end
  return type(value) == "userdata" and "#" .. value:id() or tostring(value)
end

local STORED, NAMES =
  { types.A, types.M, types.Optional, types.Extra, types.Note, types.Shared, types.Link, types.Bond }, {}
for _, type in ipairs(STORED) do
  NAMES[type] = {}
  for i, about in ipairs(type:fields()) do
    NAMES[type][i] = about.name
  end
end

local function showView(out, type, view)
  for _, name in ipairs(NAMES[type]) do
    local value = view[name]
    out[#out + 1] = name
    if name == "list" or name == "bytes" then
      for i = 1, #value do
        out[#out + 1] = show(value[i])
      end
    else
      out[#out + 1] = show(value)
    end
  end
end

local function showEntity(entity)
  local out = { show(entity), tostring(entity:has(types.Tag)) }
  for _, type in ipairs(STORED) do
    local view = entity:get(type)
    if view then showView(out, type, view) end
  end
  return table.concat(out, " ")
end

--- The functions that a program gets. Each writes to `log`, or has some other effect that makes a row exit.
local function effects(world, entities, log)
  local function note(...)
    local shown = {}
    for i = 1, select("#", ...) do
      shown[i] = show((select(i, ...)))
    end
    log[#log + 1] = table.concat(shown, " ")
  end
  local function anyEntity()
    local entity = entities[#log * 7 % #entities + 1]
    note(entity)
    return entity:alive() and entity or world:spawn(types.A)
  end
  local observer
  local function watch()
    observer = observer and observer:remove() and nil or world:observe(types.M, { onChange = note })
  end
  local changed = world:query(types.M):changed(types.M)
  local positive = world:query(types.A):where(function(_, a) return a.x > 0 or a.sink > 0 end)
  local index = world:createIndex("positive", positive, { materialized = true })
  local function changes()
    local ids = {}
    changed:each(function(entity) table.insert(ids, entity:id()) end)
    return table.concat(ids, ",") .. " of " .. index:count()
  end
  world:observe(types.Ping, function(event) note(event.value) end)
  return anyEntity, note, watch, changes
end

--- Runs a generated program for a few ticks, in a world with that `compile` option. Returns a log of every observable
--- result, and a list with the first tick's stats.
function scene.run(program, chunk, compile)
  local seed, terms = program.seed, program.terms
  math.randomseed(seed)
  local world <close> = relics.newWorld { seed = seed, compile = compile }
  local entities, log = populate(world, terms), {}
  local anyEntity, note, watch, changes = effects(world, entities, log)
  local main = assert(load(chunk))
  local each, predicate, changeVariables, report =
    main(world, entities[2], entities[1]:get(types.A), anyEntity, note, watch, changes, types)

  local yields = { types.A, types.M }
  for _, term in ipairs(terms) do
    table.insert(yields, TERMS[term])
  end
  local query = world:query(table.unpack(yields))
  if predicate then query = query:where(predicate) end
  if random(12) == 1 then query = query:without(types.Tag) end
  if random(3) == 1 then query = pick(FILTERS)(query, entities[2]) end
  local system = world:system("subject", { query = query, each = each })
  local stats
  changes()
  for tick = 1, seed % 5 == 0 and 7 or 2 do
    if tick > 2 then changeVariables(tick) end
    local ok, message = pcall(world.tick, world, tick / 4)
    note(ok or message:match("[^\n]*"):gsub("%-nan", "nan"), changes(), report())
    note(ok and system:stats().rows)
    stats = stats or system:stats()
  end
  note(world:random(1 << 40), world:count())
  for _, entity in ipairs(entities) do
    log[#log + 1] = showEntity(entity)
  end
  return log, { stats }
end

return scene
