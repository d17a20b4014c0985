--- Makes random scripts.
---
--- A script is a list of steps. A step is a statement, or a block `{ head = "...function(it)", steps... }`.
--- They use the API and the functions of tests/model/commands.
local expressions = require "tests.model.expressions"
local scenes = require "tests.model.scenes"
local schema = require "tests.model.schema"

local generate = {}

local random, named = math.random, schema.named
local pick, entity, values, query = expressions.pick, expressions.entity, expressions.values, expressions.query
local anyType, relationship, label = expressions.anyType, expressions.relationship, expressions.label

-- What the script being made draws on; see expressions.lua.
local cast

local steps

local function block(head, depth, place)
  local body = steps(random(cast.theme == "structure" and 5 or 3), depth + 1, place)
  body.head = head
  return body
end

local function prefab() return pick { "", "", '"unit", ', '"boss", ' } end

local function spawnMany(place)
  local count = cast.large and random(300, 900) or random(4)
  return ("spawnMany(%d, %d, %s%s)"):format(label(), count, prefab(), values(2, place))
end

local function write(place)
  local type, name = expressions.field()
  return ("%s:write(%s, %q, %s)"):format(entity(place), type, name, expressions.fieldValue(name, place))
end

local function fill()
  local type, name = expressions.field()
  return ("%s:with(%s):column(%s, %q):fill(%s)"):format(query(), type, type, name, expressions.fieldValue(name))
end

local function sweep()
  local kind, stride = random(6), pick(cast.large and { 1, 2, 3, 17, 300 } or { 1, 2, 3 })
  local change = ("it:%s(%s)"):format(pick { "set", "patch" }, values(2, "sweep"))
  if kind == 1 then change = ("it:remove(%s)"):format(anyType()) end
  if kind == 2 then
    change, stride = "it:despawn()", stride + 4
  end
  return ("sweep(%d, function(it, other, n) %s end)"):format(stride, change)
end

--- Keeps a query. Plans suit what it yields, so each of the two labels that loops use is given out only once.
local function keep()
  local at, text, type = #cast.kept < 2 and #cast.kept + 1 or random(3, 4), expressions.newQuery()
  cast.kept[math.min(at, 3)] = type
  return ("q[%d] = %s"):format(at, text)
end

local function watchOrder() return ("watchOrder(%d, %s)"):format(random(2), expressions.orderedQuery()) end

local function index() return ("index(%d, %s)"):format(random(2), expressions.index()) end

--- Makes blocks that call a command with a label up to `labels`, if it takes one, and with a loop's query and plan.
local function looping(command, labels)
  return function(_, depth)
    local first = labels and random(labels) .. ", " or ""
    return block(("%s(%s%s, function(it, view)"):format(command, first, expressions.loop(command)), depth, "body")
  end
end

-- These leave a loop suspended at its first entity, and take it to its end, so that other steps come in between.
local function suspend() return ("suspended(3, %s, {}, function() end) resume(3)"):format((query())) end
local function finish() return "for _ = 1, 30 do resume(3) end" end

local function observe(_, depth)
  local kind = random(8)
  local subject = kind <= 6 and anyType() or pick { "world", '"unit"', "Ping", "Watched" }
  return block(
    ("observe(%d, %s, function(it)"):format(random(6), kind <= 2 and expressions.structuralQuery() or subject),
    depth,
    "body"
  )
end

local function redefinePrefab() return ('world:prefab("unit", B %s, Shared)'):format(expressions.fields(named.B)) end
local function save() return pick { "save()", "save(1)", "save(2)", "save(3)" } end

local function walk(place)
  return ("walk(living(%s), %s, %q)"):format(entity(place), relationship(), pick { "out", "in", "both" })
end

-- Each kind of step has a weight, and may have another for a theme or for a `large` world. It is `outer` if it cannot
-- be in a scope, or `inner` if it must.
local kinds = {
  { 14, function(place) return ("spawn(%d, %s%s)"):format(label(), prefab(), values(3, place)) end, changes = 6 },
  { 2, spawnMany, large = 4 },
  { 2, function(place) return ("clone(%d, living(%s))"):format(label(), entity(place)) end },
  { 20, function(place) return ("%s:set(%s)"):format(entity(place), values(3, place)) end, changes = 12, large = 8 },
  { 5, function(place) return ("%s:patch(%s)"):format(entity(place), values(2, place)) end },
  { 8, function(place) return ("%s:remove(%s)"):format(entity(place), anyType()) end },
  { 4, function(place) return ("%s:remove(%s, %s)"):format(entity(place), relationship(), entity(place)) end },
  { 5, function(place) return entity(place) .. ":despawn()" end, references = 14, changes = 3 },
  { 0.1, function() return "churn()" end, references = 1, large = 0.5, outer = true },
  { 5, write, references = 10 },
  { 1, fill },
  { 0.5, sweep, references = 4, changes = 4, large = 14, outer = true },
  { 4, function() return "bump(view)" end, inner = true },
  { 1, function(place) return ("point(view, %s)"):format(expressions.fieldValue("to", place)) end, inner = true },
  { 1, function() return ("world:emit(Ping { v = %d })"):format(random(9)) end },
  { 3, function(place) return ("bulk(%s):set(%s)"):format(query(), values(2, place)) end },
  { 2, function() return ("bulk(%s):remove(%s)"):format(query(), anyType()) end, changes = 1 },
  { 0.7, function() return ("bulk(%s):despawn()"):format((query())) end, large = 0.2 },
  { 0.1, function() return "world:clear()" end, large = 0.02 },
  { 2, walk, references = 0, changes = 0 },
  { 8, function() return "check()" end, inner = true, changes = 3, large = 2 },
  { 0, function() return "look()" end, references = 12, changes = 4, large = 2 },
  { 1, function() return "world:commit()" end, inner = true },
  { 8, function(place, depth) return block("world:defer(function()", depth, place) end, nests = true, changes = 3 },
  { 5, looping "loop", nests = true, changes = 10 },
  { 2, looping("suspended", 2), outer = true, changes = 4 },
  { 0.5, suspend, outer = true, changes = 4 },
  { 0.3, finish, outer = true, changes = 3 },
  { 4, function() return ("resume(%d)"):format(random(2)) end, changes = 10 },
  { 0.5, looping("system", 3), outer = true, changes = 2, large = 4 },
  { 2, function() return "tick()" end, outer = true, changes = 14, large = 14 },
  {
    0.3,
    function() return ("enable(%d)"):format(random(cast.large and 4 or 3)) end,
    outer = true,
    changes = 5,
    large = 6,
  },
  { 0.3, function() return ("handleErrors(%s)"):format(random(3) > 1) end, outer = true, changes = 1 },
  { 2, keep, outer = true },
  { 1, watchOrder, outer = true },
  { 1, function() return "world:compact()" end, outer = true },
  { 0.2, function() return "disperse()" end, outer = true },
  { 1.5, function() return ("migrate(%s)"):format(anyType()) end, outer = true },
  { 0.5, function(place) return ("regroup(%s, %s)"):format(entity(place), entity(place)) end, changes = 1.5 },
  { 1, index, outer = true, references = 3 },
  { 0.3, redefinePrefab, outer = true },
  { 0.7, save, outer = true, changes = 3, large = 2, scenes = 5 },
  {
    0.7,
    function() return cast.restores and "restore()" or "check()" end,
    outer = true,
    changes = 3,
    large = 2,
    scenes = 5,
  },
  { 1, function() return ("unobserve(%d)"):format(random(6)) end },
  { 4, observe, outer = true, observes = true, changes = 2, large = 2 },
}

local sceneKinds = table.move(scenes.kinds, 1, #scenes.kinds, #kinds + 1, { table.unpack(kinds) })

local function step(depth, place)
  while true do
    local kind = pick(cast.theme == "scenes" and sceneKinds or kinds)
    local fits = not (kind.outer and depth > 0 or kind.inner and depth == 0 or kind.nests and depth > 1)
    local weight = cast.large and kind.large or kind[cast.theme] or kind[1]
    if fits and (cast.observed or not kind.observes) and random() * 20 < weight then return kind[2](place, depth) end
  end
end

function steps(count, depth, place)
  local list = {}
  for i = 1, count do
    list[i] = step(depth, place)
  end
  return list
end

--- Some of a list's types, after those that are named. Few types make more collisions; many, more variety.
local function some(list, ...)
  local chosen = {}
  for i, name in ipairs { ... } do
    chosen[i] = named[name]
  end
  for _ = 1, pick(chosen[1] and { 1, 2 } or { 1, 2, 3, 12 }) do
    chosen[#chosen + 1] = pick(list)
  end
  return chosen
end

-- A theme chooses a script's types, and the makers of its first steps.
local themes = {
  structure = function() return some(schema.components), some(schema.relationships), { watchOrder } end,
  references = function()
    local holder = pick { "Link", "Watched", "Shared" }
    local opening = { sweep, sweep, index, index, random(2) == 1 and function() return "churn()" end or keep }
    return some(schema.components, holder, holder), some(schema.relationships, pick { "Follows", "Holds" }), opening
  end,
  changes = function()
    local opening = { sweep, sweep, keep, keep, looping("system", 3), looping("system", 3), save }
    return some(schema.components, "Watched", "Watched", "Aim"), some(schema.relationships), opening
  end,
  scenes = function()
    local function listen() return block("observe(7, Ping, function(it)", 0, "body") end
    local opening =
      { scenes.definitions, scenes.plant, scenes.pattern, scenes.savePart, keep, random(3) > 1 and listen or keep }
    return some(schema.components, pick { "Link", "Watched" }), some(schema.relationships, "ChildOf"), opening
  end,
}

--- Fills a large world with tables of several blocks each, of which one spans two regions of marks. It gives the world
--- a query of a rare edge, and a system that is sure to compile.
local function populate(add)
  for _, rows in ipairs { 2000, 250, 250 } do
    local count = rows + random(50, 150)
    add(("spawnMany(%d, %d, %sA, %s)"):format(label(), count, prefab(), pick(cast.components).name))
  end
  local rare = pick { "with(Knows)", "withIncoming(Knows)", "any(Knows, Holds)", "with(via(Holds, A))" }
  add(("sweep(%d, function(it, other) it:set(Knows(other), Holds(other)) end)"):format(pick { 50, 300 }))
  add(("watchOrder(3, world:query(A):%s, world:query())"):format(rare))
  local changed = cast.theme == "changes" and ":changed(Watched)" or ""
  local plan = ('{ each = true, kernel = "turn", exits = 199, failAt = %d }'):format(random(2, 12))
  add(block(("system(4, world:query(A)%s, %s, function(it, view)"):format(changed, plan), 0, "body"))
  add(("handleErrors(%s) tick()"):format(random(2) == 1))
end

-- Seeds take these in turn, unless a theme is asked for.
local THEMES = { "references", "changes", "structure" }

--- The script of a seed. Its world has about two dozen entities at most or, if it is `large`, thousands.
function generate.script(seed, length, large, theme)
  math.randomseed(seed)
  local opening
  cast = { theme = theme or THEMES[(seed - 1) % #THEMES + 1], large = large, labels = random(3, 8), kept = {} }
  cast.components, cast.relationships, opening = themes[cast.theme]()
  -- A world without observers takes short cuts of its own.
  cast.observed = random(3) > 1
  cast.restores = random(5) > 1
  expressions.use(cast)

  -- A check makes queries and indexes catch up, so most scripts let several steps go by between two.
  local script = { ("checkEvery(%d)"):format(large and 20 or pick { 1, 4, 8, 16, 16 }) }
  local function add(item) script[#script + 1] = item end
  add(("stopSpawningAt(%d)"):format(large and 3000 or 24))
  for at = 1, cast.labels do
    add(("spawn(%d, %s)"):format(at, cast.components[1].name))
  end
  if large then populate(add) end
  for _, make in ipairs(opening) do
    add(make(nil, 0))
  end
  return table.move(steps(length, 0), 1, length, #script + 1, script)
end

return generate
