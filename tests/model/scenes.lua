--- Makes the steps of the theme "scenes": prefab trees, clones of subtrees, disabling, timers, merges and patterns.
local expressions = require "tests.model.expressions"
local schema = require "tests.model.schema"

local scenes = {}

local random, named = math.random, schema.named
local pick, entity, label = expressions.pick, expressions.entity, expressions.label

local PATHS = { "", "a", "a/b", "c" }

local function ref() return ("ref %q"):format(pick(PATHS)) end

--- Some values for one entity of a tree, each followed by a comma. Refs make no edge that must not be in a cycle.
local function treeValues()
  local text = ""
  for _, name in ipairs { "A", "B", "Watched", "Link", "Body", "Likes", "Knows", "Follows", "In" } do
    local type = named[name]
    local fields = type.fields.v and random(2) == 1 and ("v = %d, "):format(random(0, 3)) or ""
    if type.fields.to ~= nil and random(3) > 1 then fields = fields .. "to = " .. ref() end
    local value = type.role == "components" and ("%s { %s }"):format(name, fields)
      or ("%s(%s, { %s })"):format(name, ref(), fields)
    if random(4) == 1 then text = text .. value .. ", " end
  end
  return text
end

local function child(name, children)
  local text = ("child(%q, %s%s%s"):format(name, pick { "", '"unit", ', '"boss", ' }, treeValues(), children or "")
  return text:gsub(", $", "") .. ")"
end

--- Defines the tree "squad", and its variant "elite", which overrides one child and adds another.
function scenes.definitions()
  local squad = ('world:prefab("squad", %s%s, %s)'):format(treeValues(), child("a", child "b"), child "c")
  return ('%s world:prefab("elite", "squad", child("a", B { v = 3 }), %s)'):format(squad, child "d")
end

function scenes.plant(place)
  local values = random(2) == 1 and ", " .. expressions.values(2, place) or ""
  return ("plant(%d, %d, %q%s)"):format(label(), pick { 1, 1, 2 }, pick { "squad", "elite" }, values)
end

--- A pattern of up to three variables. Each clause but the first starts or ends at a variable that is bound by then.
function scenes.pattern()
  local clauses, names = { ('{ "a", %s }'):format(pick { expressions.component(), "A" }) }, { '"a"' }
  for i = 2, random(2, 4) do
    local known, absent = pick(names), i > 2 and random(3) == 1
    local other = random(8) == 1 and ("living(%s)"):format(entity()) or pick(names)
    if not absent and #names < 3 and random(4) > 1 then
      other = ({ '"b"', '"c"' })[#names]
      table.insert(names, other)
    end
    local ends = random(2) == 1 and { known, other } or { other, known }
    local clause = ("%s, %s, %s"):format(ends[1], expressions.relationship(), ends[2])
    clause = clause .. (random(3) == 1 and ", transitive = true" or "")
    if other == known and random(3) > 1 then clause = ("%s, %s"):format(known, expressions.component()) end
    clauses[i] = ("{ %s%s }"):format(clause, absent and ", absent = true" or "")
  end
  return ("match(%d, { %s })"):format(random(3), table.concat(clauses, ", "))
end

local function after(place)
  local owner = random(2) == 1 and ", " .. entity(place) or ""
  return ("after(%s, Ping { v = %d }%s)"):format(pick { 0, 0.5, 1, 1, 2.5 }, random(9), owner)
end

function scenes.savePart()
  return ("savePart(%s%s)"):format(expressions.structuralQuery(), pick { "", "", "", ", 1", ", 2", ", 3" })
end

--- Kinds of step, as in generate.lua.
scenes.kinds = {
  { 6, scenes.plant },
  { 4, function(place) return ("cloneTree(%d, living(%s))"):format(label(), entity(place)) end },
  { 6, function(place) return ("descend(%d, %s, %q)"):format(label(), entity(place), pick(PATHS)) end },
  { 12, function(place) return entity(place) .. ":disable()" end },
  { 12, function(place) return entity(place) .. ":enable()" end },
  { 10, after },
  { 3, function() return ("cancel(%d)"):format(random(0, 3)) end },
  { 8, function() return "tick()" end, outer = true },
  { 4, scenes.savePart, outer = true },
  { 6, function() return ("merge(%d)"):format(label()) end, outer = true },
  { 3, scenes.pattern, outer = true },
}

return scenes
