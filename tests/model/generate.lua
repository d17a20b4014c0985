--- Makes random scripts, writes them as Lua, and shrinks those that fail.
---
--- A script is a list of steps. A step is a statement, or a block `{ head = "...function(it)", steps... }`.
--- They use the API and the functions of tests/model/player.lua.
local schema = require "tests.model.schema"

local generate = {}

local random = math.random

local function pick(list) return list[random(#list)] end

-- What the script being made draws on. Few types and entities make more collisions; many, more variety.
local components, relationships, labels

local function entity(inBody) return inBody and random(3) == 1 and "it" or ("e[%d]"):format(random(labels)) end

local function fieldValue(name, inBody)
  if name == "text" then return ("%q"):format(pick { "", "a", "b" }) end
  return name == "to" and ("living(%s)"):format(entity(inBody)) or tostring(random(0, 3))
end

local function fields(type, inBody)
  local given = {}
  for _, name in ipairs(type.order) do
    if random(4) > 1 then given[#given + 1] = ("%s = %s"):format(name, fieldValue(name, inBody)) end
  end
  return "{ " .. table.concat(given, ", ") .. " }"
end

--- Up to `most` values of different types.
local function values(most, inBody)
  local list, used = {}, {}
  for _ = 1, random(most) do
    local isEdge = random(2) == 1
    local type = pick(isEdge and relationships or components)
    if isEdge and not used[type] then
      list[#list + 1] = ("%s(%s, %s)"):format(type.name, entity(inBody), fields(type, inBody))
    elseif not used[type] then
      list[#list + 1] = random(4) == 1 and type.name or type.name .. " " .. fields(type, inBody)
    end
    used[type] = true
  end
  return table.concat(list, ", ")
end

local function anyType() return pick(random(2) == 1 and relationships or components).name end

local function exclusive()
  local type = pick(relationships)
  return type.exclusive and type.name or "Follows"
end

local function term()
  if random(4) > 1 then return anyType() end
  return ("targeting(%s, living(%s))"):format(pick(relationships).name, entity())
end

local yields = {
  function() return "" end,
  function() return pick(components).name end,
  function() return pick(components).name end,
  function() return ("%s, optional(%s)"):format(pick(components).name, pick(components).name) end,
  exclusive,
  function() return ("via(%s, %s)"):format(exclusive(), pick(components).name) end,
  function() return ("targeting(%s, living(%s))"):format(pick(relationships).name, entity()) end,
}

local refinements = {
  function() return (":with(%s)"):format(term()) end,
  function() return (":without(%s)"):format(term()) end,
  function() return (":any(%s, %s)"):format(term(), term()) end,
  function() return (":withIncoming(%s)"):format(pick(relationships).name) end,
  function() return (":withIncoming(%s, living(%s))"):format(pick(relationships).name, entity()) end,
  function() return ':fromPrefab("unit")' end,
}

local orders = { "", "", "", ":parentsFirst(ChildOf)", ":parentsFirst(In)", ':with(A):sortedBy(A, "v")' }

local function structuralQuery()
  local text = ("world:query(%s)"):format(pick(yields)())
  for _ = 1, pick { 0, 0, 1, 1, 2 } do
    text = text .. pick(refinements)()
  end
  return text
end

local function query()
  local set = (":%s { %s, %s }"):format(pick { "withIndex", "withoutIndex" }, entity(), entity())
  return structuralQuery() .. pick { "", "", "", "", ":where(small)", ":where(small)", set } .. pick(orders)
end

local function fill()
  local name = pick { "A", "Watched", "Shared" }
  return ('%s:with(%s):column(%s, "v"):fill(%d)'):format(query(), name, name, random(0, 3))
end

local function prefab() return pick { "", "", '"unit", ', '"boss", ' } end

local function write(inBody)
  local type = pick(components)
  local name = type.order[1] and pick(type.order)
  if not name then return "check()" end
  return ("%s:write(%s, %q, %s)"):format(entity(inBody), type.name, name, fieldValue(name, inBody))
end

local function subject()
  local kind = random(8)
  if kind <= 2 then return structuralQuery() end
  return kind <= 6 and anyType() or pick { "world", '"unit"', "Ping", "Watched" }
end

local steps

local function block(head, depth, inBody)
  local body = steps(random(5), depth + 1, inBody)
  body.head = head
  return body
end

-- Each kind of step has a weight, and is `outer` if it cannot be in a scope, or `inner` if it must.
local kinds = {
  { 14, function(it) return ("spawn(%d, %s%s)"):format(random(labels), prefab(), values(3, it)) end },
  { 2, function(it) return ("spawnMany(%d, %d, %s%s)"):format(random(labels), random(4), prefab(), values(2, it)) end },
  { 2, function(it) return ("clone(%d, living(%s))"):format(random(labels), entity(it)) end },
  { 20, function(it) return ("%s:set(%s)"):format(entity(it), values(2, it)) end },
  { 5, function(it) return ("%s:patch(%s)"):format(entity(it), values(2, it)) end },
  { 8, function(it) return ("%s:remove(%s)"):format(entity(it), anyType()) end },
  { 4, function(it) return ("%s:remove(%s, %s)"):format(entity(it), pick(relationships).name, entity(it)) end },
  { 5, function(it) return entity(it) .. ":despawn()" end },
  { 5, write },
  { 1, fill },
  { 4, function() return ("resume(%d)"):format(random(2)) end },
  {
    2,
    function(_, depth)
      local head = ("suspended(%d, %s, function(it, view)"):format(random(2), query())
      return block(head, depth, true)
    end,
    outer = true,
  },
  { 4, function() return "bump(view)" end, inner = true },
  { 1, function() return ("world:emit(Ping { v = %d })"):format(random(9)) end },
  { 3, function(it) return ("bulk(%s):set(%s)"):format(query(), values(2, it)) end },
  { 2, function() return ("bulk(%s):remove(%s)"):format(query(), anyType()) end },
  { 0.7, function() return ("bulk(%s):despawn()"):format(query()) end },
  { 0.1, function() return "world:clear()" end },
  {
    2,
    function(it)
      return ("walk(living(%s), %s, %q)"):format(entity(it), pick(relationships).name, pick { "out", "in", "both" })
    end,
  },
  { 8, function() return "check()" end, inner = true },
  { 1, function() return "world:commit()" end, inner = true },
  { 8, function(it, depth) return block("world:defer(function()", depth, it) end, nests = true },
  {
    5,
    function(_, depth)
      return block(("%s(%s, function(it, view)"):format(pick { "iter", "each" }, query()), depth, true)
    end,
    nests = true,
  },
  { 2, function() return ("q[%d] = %s"):format(random(4), query()) end, outer = true },
  { 1, function() return ("index(%d, %s, %s)"):format(random(2), query(), tostring(random(4) > 1)) end, outer = true },
  {
    0.3,
    function() return ('world:prefab("unit", B %s, Shared)'):format(fields(schema.components[2])) end,
    outer = true,
  },
  { 1, function() return pick { pick { "save()", "save(1)", "save(2)", "save(3)" }, "restore()" } end, outer = true },
  { 1, function() return ("unobserve(%d)"):format(random(6)) end },
  {
    4,
    function(_, depth) return block(("observe(%d, %s, function(it)"):format(random(6), subject()), depth, true) end,
    outer = true,
    observes = true,
  },
}

local observed

local function step(depth, inBody)
  while true do
    local kind = pick(kinds)
    local fits = not (kind.outer and depth > 0 or kind.inner and depth == 0 or kind.nests and depth > 1)
    if fits and (observed or not kind.observes) and random() * 20 < kind[1] then return kind[2](inBody, depth) end
  end
end

function steps(count, depth, inBody)
  local list = {}
  for i = 1, count do
    list[i] = step(depth, inBody)
  end
  return list
end

local function some(list)
  local chosen = {}
  for i = 1, pick { 1, 2, 3, 12 } do
    chosen[i] = pick(list)
  end
  return chosen
end

function generate.script(seed, length)
  math.randomseed(seed)
  components, relationships, labels = some(schema.components), some(schema.relationships), random(3, 8)
  -- A world without observers takes short cuts of its own.
  observed = random(3) > 1
  local script = steps(length, 0, false)
  for label = 1, labels do
    table.insert(script, label, ("spawn(%d)"):format(label))
  end
  -- A check makes queries and indexes catch up, so most scripts let several steps go by between two.
  table.insert(script, 1, ("checkEvery(%d)"):format(pick { 1, 4, 8, 16, 16 }))
  return script
end

local function render(list, indent, lines)
  for _, item in ipairs(list) do
    if type(item) == "string" then
      lines[#lines + 1] = ("%stry(function() %s end)"):format(indent, item)
    else
      lines[#lines + 1] = ("%stry(function() %s"):format(indent, item.head)
      render(item, indent .. "  ", lines)
      lines[#lines + 1] = indent .. "end) end)"
    end
  end
  return lines
end

function generate.source(script) return table.concat(render(script, "", {}), "\n") end

--- Takes steps out of a script, in place, for as long as `fails(script)` holds.
function generate.shrink(script, fails)
  local function prune(list)
    local pruned = false
    for i = #list, 1, -1 do
      local taken = table.remove(list, i)
      if fails(script) then
        pruned = true
      else
        table.insert(list, i, taken)
        pruned = type(taken) == "table" and prune(taken) or pruned
      end
    end
    return pruned
  end
  repeat
  until not prune(script)
end

return generate
