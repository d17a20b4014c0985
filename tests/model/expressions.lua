--- Makes the random expressions of a script, as Lua source: entities, values, queries and the plans of loops.
---
--- A `place` says what is in scope: nil at the top level, "body" where there is an `it`, and "sweep" where there are
--- also an `other` and a number `n`.
local schema = require "tests.model.schema"
local store = require "tests.model.store"

local expressions = {}

local random, named = math.random, schema.named

local function pick(list) return list[random(#list)] end
expressions.pick = pick

--- What the script being made draws on: `components`, `relationships`, how many `labels` there are for entities, the
--- `theme` that it dwells on, whether its world is `large`, whether it `restores`, and by label the types that
--- its `kept` queries yield first.
local cast

function expressions.use(chosen) cast = chosen end

local function component() return pick(cast.components) end
local function relationship() return pick(cast.relationships) end
local function monitored() return pick { named.Watched, named.Watched, named.Aim } end

local function exclusive()
  local type = relationship()
  return type.exclusive and type or named.Follows
end

function expressions.component() return component().name end
function expressions.label() return random(cast.labels) end
function expressions.relationship() return relationship().name end
function expressions.anyType() return (random(2) == 1 and relationship() or component()).name end

local function entity(place)
  if place == "sweep" and random(4) > 1 then return "other" end
  return place and random(3) == 1 and "it" or ("e[%d]"):format(random(cast.labels))
end
expressions.entity = entity

function expressions.fieldValue(name, place)
  if name == "text" then return ("%q"):format(pick { "", "a", "b" }) end
  if name == "to" then return random(5) == 1 and "nil" or ("living(%s)"):format(entity(place)) end
  return place == "sweep" and "n" or tostring(random(0, 3))
end

function expressions.fields(type, place)
  local given = {}
  for _, name in ipairs(type.order) do
    if random(4) > 1 then given[#given + 1] = ("%s = %s"):format(name, expressions.fieldValue(name, place)) end
  end
  return "{ " .. table.concat(given, ", ") .. " }"
end

--- Up to `most` values of different types.
function expressions.values(most, place)
  local list, used = {}, {}
  for _ = 1, random(most) do
    local isEdge = random(cast.theme == "structure" and 2 or 3) == 1
    local type = isEdge and relationship() or component()
    if isEdge and not used[type] then
      -- Dense edges to thousands of targets would leave no table with more than a few rows.
      local target = entity((type.sparse or place ~= "sweep") and place or nil)
      list[#list + 1] = ("%s(%s, %s)"):format(type.name, target, expressions.fields(type, place))
    elseif not used[type] then
      list[#list + 1] = random(4) == 1 and type.name or type.name .. " " .. expressions.fields(type, place)
    end
    used[type] = true
  end
  return table.concat(list, ", ")
end

--- A component that has fields, and the name of one.
function expressions.field()
  local type = component()
  type = type.order[1] and type or named.A
  return type.name, pick(type.order)
end

local function targeting(type) return ("targeting(%s, living(%s))"):format(type.name, entity()), type end
local function via(type) return ("via(%s, %s)"):format(exclusive().name, type.name), type end
local function plain(type) return type.name, type end
local function term() return random(4) > 1 and expressions.anyType() or (targeting(relationship())) end

-- Each returns a query's terms, and the type of the first.
local yields = {
  function() return "", named.Tag end,
  function() return plain(component()) end,
  function() return plain(component()) end,
  function()
    local type = component()
    return ("%s, optional(%s)"):format(type.name, component().name), type
  end,
  function() return plain(exclusive()) end,
  function() return via(component()) end,
  function() return targeting(relationship()) end,
}

local refinements = {
  function() return (":with(%s)"):format(term()) end,
  function() return (":without(%s)"):format(term()) end,
  function() return (":any(%s, %s)"):format(term(), term()) end,
  function() return (":withIncoming(%s)"):format(relationship().name) end,
  function() return (":withIncoming(%s, living(%s))"):format(relationship().name, entity()) end,
  function() return ':fromPrefab("unit")' end,
}

--- A query that an observer can have, and the type that it yields first. Outside the theme of structure it is wider,
--- so that most have some matches.
function expressions.structuralQuery()
  local narrow = cast.theme == "structure"
  local terms, type = yields[(narrow or random(2) == 1) and random(#yields) or 2]()
  local text = ("world:query(%s)"):format(terms)
  for _ = 1, pick(narrow and { 0, 0, 1, 1, 2 } or { 0, 0, 1 }) do
    text = text .. refinements[(narrow or random(3) == 1) and random(#refinements) or random(2)]()
  end
  if cast.theme == "scenes" then
    local unreached = (":withoutIncoming(%s)"):format(relationship().name)
    text = text .. pick { "", "", "", ":includeDisabled()", unreached }
  end
  return text, type
end

local function predicate(type)
  if type.fields.to ~= nil and random(cast.theme == "references" and 4 or 2) > 1 then
    return pick { "aimless", "aiming" }
  end
  return type.fields.v and pick { "small", "small", "risky" } or "odd"
end

local function filter(type)
  local kind = random(7)
  if kind <= (cast.theme == "references" and 4 or 2) then return (":where(%s)"):format(predicate(type)) end
  if kind < 7 then return "" end
  local set = pick { "group", ("holders(%s)"):format(component().name), ("{ %s, %s }"):format(entity(), entity()) }
  return (":%s(%s)"):format(pick { "withIndex", "withoutIndex" }, set)
end

--- A save lists waiting changes by type, so after a load one term's counts for any other term of that type too. Only a
--- script without `restores` has two terms of one type.
local function changes()
  local text, type = "", monitored()
  for _ = 1, pick(cast.theme == "changes" and { 0, 1, 1, 1, 1, 1, 2 } or { 0, 0, 0, 0, 0, 1 }) do
    text = text .. (":changed(%s)"):format((pick { plain, plain, plain, via }(type)))
    if cast.restores or random(2) == 1 then type = type == named.Aim and named.Watched or named.Aim end
  end
  return text
end

local orders = {
  ":parentsFirst(ChildOf)",
  ":parentsFirst(In)",
  ":parentsFirst(Needs)",
  ':with(A):sortedBy(A, "v")',
  ':sortedBy(Watched, "v")',
  ':parentsFirst(Holds):sortedBy(Shared, "v", "desc")',
}

--- The arguments of `watchOrder`, after its label. A query that names an entity may go by that entity's edges, and any
--- other goes by the order of all entities. A cycle has no depths, so `In` is left out.
function expressions.orderedQuery()
  local text, order = expressions.structuralQuery(), pick(orders):gsub("%(In%)", "(Holds)")
  local wider = text:find "living" and text or "world:query():includeDisabled()"
  return ("%s%s, %s"):format(text, random(4) > 1 and order or "", wider)
end

--- A new query, and the type that it yields first.
function expressions.newQuery()
  local text, type = expressions.structuralQuery()
  local order = random(cast.theme == "structure" and 2 or 4) == 1 and pick(orders) or ""
  return text .. changes() .. filter(type) .. order, type
end

--- A new query, or one that the script has kept and which so has a history.
function expressions.query()
  if random(4) > (cast.theme == "changes" and 3 or 1) then return expressions.newQuery() end
  local label = random(2)
  return ("q[%d]"):format(label), cast.kept[label] or named.Tag
end

--- The arguments of `index`, after its label.
function expressions.index()
  local keys = store.filter({ component(), exclusive(), named.A }, function(type) return type.order[1] end)
  local query, options = expressions.query(), { "materialized = " .. tostring(random(4) > 1) }
  if random(4) == 1 then
    local type = pick(keys)
    query = ("%s:where(reading(%s, %s))"):format(expressions.structuralQuery(), type.name, predicate(type))
    options[2] = ("watches = { %s }"):format(type.name)
  end
  if random(3) > 1 then
    local type = pick(keys)
    table.insert(
      options,
      ("key = { %s, %q }"):format(type.name, type.fields.to ~= nil and random(4) > 1 and "to" or "v")
    )
  end
  -- A loop over a lazy index would consume its query's changes, and a kept query can have some.
  local loops = not (query:find ":changed" or query:find "^q%[")
  return ("%s, { %s }, %s"):format(query, table.concat(options, ", "), loops)
end

--- A query and the plan of a loop over it, for a `user`: "loop", "suspended" or "system".
function expressions.loop(user)
  local query, type = expressions.query()
  local each = user ~= "suspended" and random(2) == 1
  local plan, last = { each and "each = true" or nil }, 3
  if each and type.fields.v and random(3) <= (cast.large and 2 or 1) then
    local kernel = type.fields.to ~= nil and pick { "turn", "count", "rewrite", "retarget" } or "turn"
    table.insert(
      plan,
      ("kernel = %q, exits = %d"):format(kernel, pick(cast.large and { 61, 199, 401 } or { 3, 7, 99 }))
    )
  elseif cast.large and user ~= "suspended" then
    last = pick { 3, 700 }
  end
  local ending = pick { "", "", "failAt", each and "" or "breakAt" }
  if ending ~= "" then table.insert(plan, ("%s = %d"):format(ending, random(last))) end
  if user == "system" and random(ending == "breakAt" and 2 or 8) == 1 then table.insert(plan, "thenFail = true") end
  return ("%s, { %s }"):format(query, table.concat(plan, ", "))
end

return expressions
