--- Writes random `each` functions over the components of scene.lua, using all that kernels can do and some that they
--- cannot. A program is a chunk that takes the scene's environment and returns the function, a predicate or nil, and
--- functions that change and report its variables.
local grammar = require "tests.spec.kernel.grammar"

local generator = {}

local random = math.random

local function pick(list) return list[random(#list)] end

local function chance(percent) return random(100) <= percent end

local function newWriter(terms)
  local rules = setmetatable(
    { termRead = { "$float" }, write = { "a.y = $number" }, termEffect = { "note()" } },
    { __index = grammar.RULES }
  )
  for _, term in ipairs(terms) do
    for name, templates in pairs(grammar.TERMS[term]) do
      for _ = 1, 3 do
        table.move(templates, 1, #templates, #rules[name] + 1, rules[name])
      end
    end
  end
  return { rules = rules, names = 0, locals = {} }
end

local function expand(writer, template, depth)
  return (
    template:gsub("%$(%a+)", function(name)
      if name == "local" then return pick(writer.locals) end
      local atoms = writer.rules[name .. "Atom"]
      if atoms and (depth <= 0 or chance(20)) then return expand(writer, pick(atoms), depth - 1) end
      local choice = pick(writer.rules[name])
      -- Without this, a row-chosen element would ask for another for ever.
      while depth < -2 and choice:find "%$int " do
        choice = pick(writer.rules[name])
      end
      return expand(writer, choice, atoms and depth - 1 or depth)
    end)
  )
end

local block

local function withLocal(writer, write)
  writer.names = writer.names + 1
  local name = "v" .. writer.names
  return write(name, function() table.insert(writer.locals, name) end)
end

local function loop(writer, depth)
  return withLocal(writer, function(name, declare)
    local kept = #writer.locals
    if chance(25) then
      local head = ("do local %s = %s "):format(name, pick { "0", "a.u8 % 5", "turns" })
      local body, step = block(writer, depth - 1), ("%s = %s + 1"):format(name, name)
      if chance(50) then return ("%s while %s < 4 do %s %s end end"):format(head, name, step, body) end
      return ("%s repeat %s do %s end until %s > 2 end"):format(head, step, body, name)
    end
    declare()
    local body = block(writer, depth - 1)
    local leave = chance(30) and expand(writer, "if $bool then " .. pick { "break", "goto next" .. name } .. " end", 1)
    writer.locals[kept + 1] = nil
    return ("%s %s do %s end ::next%s:: end"):format(pick(grammar.LOOPS):gsub("%$", name), leave or "", body, name)
  end)
end

local function statement(writer, depth)
  local roll, size = random(100), random(3)
  if roll <= 12 then
    return withLocal(writer, function(name, declare)
      local text = expand(writer, "local " .. name .. " = $number", size)
      declare()
      return text
    end)
  elseif roll <= 32 and depth > 0 then
    local text = expand(writer, "if $bool then\n", size) .. block(writer, depth - 1)
    if chance(25) then text = text .. expand(writer, "elseif $bool then\n", 1) .. block(writer, depth - 1) end
    return text .. (chance(40) and "else\n" .. block(writer, depth - 1) or "") .. "end"
  elseif roll <= 38 and depth > 0 then
    return loop(writer, depth)
  elseif roll <= 41 then
    return expand(writer, pick { "if $bool then return end", "assert(a.u16 ~= 51 or $bool)" }, size)
  elseif roll <= 53 and writer.effects then
    return expand(writer, "if $rare then $effect end", 1)
  elseif roll <= 68 and writer.accumulates then
    return expand(writer, "$accumulate", size)
  end
  return expand(writer, "$assign", size)
end

function block(writer, depth)
  local kept, lines = #writer.locals, {}
  for i = 1, random(depth + 2) do
    lines[i] = statement(writer, depth) .. ";\n"
  end
  for i = #writer.locals, kept + 1, -1 do
    writer.locals[i] = nil
  end
  return table.concat(lines)
end

local function helper(name)
  local writer = { rules = setmetatable(grammar.PURE, { __index = grammar.RULES }), locals = { "p", "q" } }
  local body = "if $bool then return $number, $number end q = $number return $number, $number"
  return ("function %s(p, q) %s end\n"):format(name, expand(writer, body, 2))
end

--- Returns a program's source, and the names of the further terms that its query needs, in order.
function generator.program(seed)
  math.randomseed(seed)
  local terms, parameters = {}, "e, a, m"
  for _, term in ipairs { "optional", "shared", "dense", "sparse", "via", "denseVia" } do
    if chance(20) then
      table.insert(terms, term)
      parameters = parameters .. ", " .. grammar.PARAMETERS[term]
    end
  end
  local writer = newWriter(terms)
  writer.effects, writer.accumulates, writer.locals = chance(50), chance(40), { "u", "w" }
  local head = "local u, w, t = a.x, a.i16, { x = a.y }\n"
  local source = {
    grammar.PRELUDE:format(pick { "0", "-math.huge", "math.huge", "0.5" }),
    helper "helper1",
    helper "helper2",
    ("local function each(%s, dt)\n%s%sa.sink = u m.sink = w + t.x\nend\n"):format(parameters, head, block(writer, 2)),
    "local predicate\n",
  }
  if chance(15) then
    local test = expand(writer, chance(30) and "if $rare then note(1) end return $bool" or "return $bool", 2)
    table.insert(source, ("function predicate(%s)\nlocal dt = 2.0 %s%s\nend\n"):format(parameters, head, test))
  end
  return table.concat(source) .. grammar.REPORT, terms
end

return generator
