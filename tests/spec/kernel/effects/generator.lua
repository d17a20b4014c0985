--- Writes random gameplay programs over the world of scene.lua: systems, loops and observers with effects.
---
--- In a template, `$name` expands a rule, and `$kindVar` is a variable of that kind. `@kind` declares one, and `@1` is
--- the template's first. Its scope is the template's next block, such as `$block` or `$loop`; in an entry point, all up
--- to `$close`; and in a statement that is only a `local`, the rest of the enclosing block.
local grammar = require "tests.spec.kernel.effects.grammar"
local language = require "tests.spec.kernel.effects.language"
local prelude = require "tests.spec.kernel.effects.prelude"

local generator = {}

local random = math.random

local function pick(list) return list[random(#list)] end

local function chance(percent) return random(100) <= percent end

local TOPICS = table.move(language, 1, #language, #grammar.TOPICS + 1, { table.unpack(grammar.TOPICS) })

--- Each kind of block: whether it is all that a row does, and how it can be left. Without `leave`, as its parent can.
local BLOCKS = {
  block = {},
  loop = { leave = "break" },
  callback = { leave = "" },
  body = { row = true, leave = "return" },
  rows = { row = true, leave = "break" },
}

--- Conditions for exits and errors, from one row in fifty to most rows.
local RATES = {
  { "$unitVar.small == 7", "$int % 47 == 11", "world:random(50) == 1" },
  { "$unitVar.small % 8 == 3", "$entVar:id() % 7 == 2", "$int % 9 == 4", "world:random(8) == 1" },
  { "$unitVar.small % 8 == 3", "$unitVar.hp > 85", "$posVar.x > 10.5" },
  { "$bool", "$unitVar.small % 4 ~= 0" },
}

local block

local function variable(writer, kind)
  local locals = writer.scope[kind]
  if locals and #locals > 0 and chance(kind == "int" and 60 or 88) then return pick(locals) end
  return pick(prelude.VARIABLES[kind])
end

--- The templates of a rule, from one of the program's topics if that has any.
local function templatesOf(writer, name)
  local templates = chance(60) and pick(writer.topics)[name] or grammar.CORE[name]
  while not templates do
    templates = pick(writer.topics)[name]
  end
  return templates
end

local function expression(writer, name, size)
  if name == "leave" then return pick(writer.leaves) end
  local kind = name:match "^(.*)Var$"
  if kind then return variable(writer, kind) end
  local atoms = grammar.CORE[name .. "Atom"]
  local templates = name == "rare" and writer.rate or atoms and (size <= 0 or chance(25)) and atoms
  local template = pick(templates or templatesOf(writer, name))
  if not template:find("$", 1, true) then return template end
  return (template:gsub("%$(%a+)", function(inner) return expression(writer, inner, atoms and size - 1 or size) end))
end

local function declare(writer, kind, name)
  writer.scope[kind] = writer.scope[kind] or {}
  table.insert(writer.scope[kind], name)
  table.insert(writer.declared, kind)
end

--- Ends the scope of all but the first `count` variables.
local function forget(writer, count)
  for _ = count + 1, #writer.declared do
    table.remove(writer.scope[table.remove(writer.declared)])
  end
end

local function expand(writer, template, depth)
  local names, kinds, shown, before = {}, {}, 0, #writer.declared
  local function show()
    for i = shown + 1, #names do
      declare(writer, kinds[i], names[i])
    end
    shown = #names
  end
  local isEntry = depth == nil
  local text = template:gsub("\n%f[%a]", "\n" .. writer.indent):gsub("([$@])(%w+)", function(sign, name)
    if sign == "@" then
      if tonumber(name) then return names[tonumber(name)] end
      writer.names = writer.names + 1
      names[#names + 1], kinds[#names + 1] = name .. writer.names, name
      return names[#names]
    end
    if isEntry or BLOCKS[name] then show() end
    if name == "close" then return forget(writer, before) or "" end
    if not BLOCKS[name] then return expression(writer, name, random(2)) end
    local lines = block(writer, BLOCKS[name], depth or writer.depth, kinds[1] == "label" and names[1])
    -- Lua 5.4.4 fails to close a loop that has both a `break` and a variable that is captured or to be closed.
    if template:find ":iter%(" and (lines:find "function" or lines:find "<close>") then
      lines = lines:gsub("then break", "then return")
    end
    if not isEntry then forget(writer, before) end
    return lines
  end)
  if isEntry or shown > 0 or not template:find "^local" then
    forget(writer, before)
  else
    show()
  end
  return text
end

local function statement(writer, depth)
  if depth > 0 and chance(25) then return expand(writer, pick(templatesOf(writer, "compound")), depth - 1) end
  if chance(writer.exits) then return expand(writer, "if $rare then $exit end", 0) end
  return expand(writer, pick(templatesOf(writer, "statement")), 0)
end

function block(writer, kind, depth, label)
  local before, leaves, indent, lines = #writer.declared, writer.leaves, writer.indent, {}
  writer.leaves = kind.leave and { kind.leave, label and "goto " .. label or nil } or leaves
  if kind == BLOCKS.rows and chance(30) then table.insert(writer.leaves, "return") end
  writer.indent = indent .. "  "
  local function add(text) lines[#lines + 1] = writer.indent .. text:gsub("^%(", ";(") end
  for _ = 1, kind.row and random(2, 4) or random(2) do
    add(statement(writer, depth))
  end
  if kind.row then
    if #writer.triggers > 0 then add(expand(writer, table.remove(writer.triggers), 0)) end
    -- These come after the row's effects, which then have to be undone.
    if writer.exits > 0 and chance(70) then add(expand(writer, "if $rare then $exit end", 0)) end
    if writer.faults and chance(60) then add(expand(writer, "if $rare then $fault end", 0)) end
    if chance(50) then add(statement(writer, 0)) end
  end
  forget(writer, before)
  writer.leaves, writer.indent = leaves, indent
  return table.concat(lines, "\n")
end

local function entry(writer)
  local term = pick(grammar.TERMS)
  local query = "world:query(Unit, Pos" .. term[1] .. ")" .. pick(grammar.CORE.filter)
  local template = chance(15) and grammar.MOSTLY_ARITHMETIC or pick(grammar.ENTRIES)
  return expand(writer, (template:gsub("QUERY", query):gsub("ROW", "@ent, @unit, @pos" .. term[2])))
end

--- Returns a program's source.
function generator.program(seed)
  math.randomseed(seed)
  local writer = { topics = {}, scope = {}, declared = {}, triggers = {}, names = 0, indent = "", leaves = { "" } }
  writer.rate, writer.exits, writer.faults = pick(RATES), pick { 0, 0, 3, 10 }, chance(20)
  for i = 1, random(4) do
    writer.topics[i] = pick(TOPICS)
  end

  local parts, triggers = { "-- The program." }, {}
  writer.depth = 1
  for i = 1, pick { 0, 0, 1, 1, 2 } do
    local observer = pick(grammar.OBSERVERS)
    table.insert(parts, expand(writer, observer[1]))
    triggers[i] = observer[2]
  end
  writer.triggers, writer.depth = triggers, pick { 1, 1, 2 }
  for _ = 1, pick { 1, 1, 2 } do
    table.insert(parts, entry(writer))
  end
  if chance(50) then
    table.insert(
      parts,
      expand(writer, "steps[#steps + 1] = function(tick) if tick < 2 then return end\n$vary\n$vary\nend")
    )
  end
  return prelude.wrap(table.concat(parts, "\n") .. "\n", chance(70))
end

return generator
