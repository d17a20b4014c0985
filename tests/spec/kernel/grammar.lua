--- The pieces from which generator.lua builds functions.
local grammar = {}

--- In a template, `$name` stands for whatever rule `name` expands to.
grammar.RULES = {
  floatLiteral = { "0.0", "-0.0", "0.5", "1.0", "-1.5", "2.0", "3.25", "1e308", "1e-320", "2^53", "2^63", "(0/0)", "0.1" },
  intLiteral = { "0", "1", "2", "3", "-1", "7", "8", "64", "-63", "255", "1000", "(1<<53)+1", "math.maxinteger" },
  floatField = { "a.x", "a.y", "a.x", "a.y", "a.f", "m.x", "a.list[1]", "a.list[3]", "a.list[$int % 3 + 1]" },
  wideField = { "a.n", "m.n" },
  narrowField = { "a.i8", "a.i16", "a.i32", "a.u8", "a.u16", "a.u32", "a.bytes[2]", "a.bytes[$int % 4 + 1]" },
  floatAtom = { "$floatField", "$floatField", "$floatField", "($floatLiteral)", "dt", "scale", "config.gravity" },
  intAtom = { "$wideField", "$narrowField", "$narrowField", "($intLiteral)", "turns", "config.deep.limit", "#PATH" },
  numberAtom = { "$floatAtom", "$floatAtom", "$intAtom", "$local", "$local", "shifty", "object.inherited" },
  boolAtom = { "a.on", "enabled", "true", "false", "e:has(Tag)", "e:has(Extra)", "(a.other ~= nil)", "(e == chief)" },
  stringAtom = { "a.state", "a.state", "a.label", '"idle"', '"run"', '""', '"fresh"', "mode" },
  divisor = { "($int | 1)", "($int | 1)", "($int | 1)", "3", "8", "-7", "-1" },
  float = {
    "($float + $number)", "($number - $float)", "($float * $number)", "($number / $number)", "($float % $number)",
    "($float // $number)", "(- $float)", "($number ^ 2)", "($number ^ $number)", "($float * $float + $float)",
    "($float - $float * $float)", "($float * $float - $float)", "math.sqrt($float * $float + $float * $float)",
    "math.sqrt($number)", "math.abs($float)", "math.$unary($number)", "math.atan($number, $number)",
    "math.log($number, $number)", "math.log($number, 2)", "math.log($number, 10)", "math.fmod($float, $number)",
    "math.min($float, $float)", "math.max($float, $float, $float)", "($bool and $float or $float)",
    "math.max(math.min($float, $float), $float)", "world:random()", "held.x", "fixed.y", "e:read(A, 'y')",
    "(e:has(Extra) and e:get(Extra).x or $float)", "(a.other and a.other:get(A).$xy or $float)", "$reach",
  },
  xy = { "x", "y", "f" },
  unary = { "sin", "cos", "tan", "asin", "acos", "atan", "exp", "log", "deg", "rad" },
  int = {
    "($int + $int)", "($int - $int)", "($int * $int)", "($int // $divisor)", "($int % $divisor)", "(- $int)",
    "($int & $int)", "($int | $int)", "($int ~ $int)", "(~ $int)", "($int << $int)", "($int >> $int)", "($int << 3)",
    "($int >> 2)", "(1 << $int)", "($int - 1)", "math.abs($int)", "math.min($int, $int)", "math.max($int, $int)",
    "math.fmod($int, $divisor)", "($bool and $int or $int)", "(math.tointeger($number) or $int)", "world:random(6)",
    "world:random(-5, 1000)", "#a.bytes", "e:id()", "world:epoch()", "#GRID[$int % 3 + 1]", "($narrowField + 0.0 | 0)",
  },
  number = {
    "$float", "$float", "$float", "$int", "$int", "($number + $number)", "($number - $number)", "($number * $number)",
    "(- $number)", "($number // 3)", "($number % 5)", "($number + 1)", "($number - 0)", "math.abs($number)",
    "math.min($number, $number)", "math.max(0, $number)", "math.floor($number)", "math.ceil($number)",
    "(math.modf($number))", "($bool and $number or $number)", "($helper($number, $number))", "$lookup", "$risky",
    "math.max($helper($number, $number))", "object:twice($number)", "first($number, $bool)",
    "({ $number, $helper($number, $number) })[3]", "#{ $number, $number, x = $bool }", "length(vector($number, $number))",
    "(a.list[$narrowField % 5] or $number)",
  },
  lookup = {
    "PATH[$int % #PATH + 1].$xOrY", "(MIXED[$narrowField % 9] or $number)", "GRID[$int % 3 + 1][$int % 2 + 1]",
    "(SPEED[$string] or 1)", "(STATS[a.state] or STATS.idle).speed", "($bool and PATH[1] or PATH[2]).x", "MIXED[turns]",
    "PATH[a.u8 % 4 + 1.0].x", "(SPEED[mode] or 0.5)", "(PATH[math.floor(a.u8 / 50)] or PATH[1]).y",
  },
  xOrY = { "x", "y" },
  risky = { "$number", "$number", "$number", "$lookup", "($number // $number)", "($number % $number)", "$rash" },
  rash = { "($number & 5)", "PATH[$narrowField].x", "MIXED[$number]", "a.list[$int]", "proxy.value", "total", "count" },
  comparison = { "<", "<=", ">", ">=", "==", "~=" },
  bool = {
    "($number $comparison $number)", "($number $comparison $number)", "($float $comparison $float)",
    "($int $comparison $int)", "($wideField $comparison $float)", "($number $comparison 3)", "(-2.0 $comparison $number)",
    "($bool and $bool)", "($bool or $bool)", "(not $bool)", "($bool == $bool)", "($string == $string)",
    "(a.state ~= 'idle')", "(math.type($number) == 'float')", "math.ult($int, $int)", "(a.other == e)",
    "(not MIXED[$narrowField % 9])", "(type(ODD[a.u8 % 7]) == 'number')", "(ODD[a.u8 % 7] == $number)",
    "chief:alive()", "e:has(Bond)", "(e:target(Link) == chief)", "(($bool and $number) == $number)",
  },
  string = { "($bool and $string or $string)", "(NEXT[a.state] or 'idle')", "$stringAtom" },
  rare = { "a.u8 % 32 == 0", "a.u16 % 50 == 1", "a.u8 % 16 == 3 and $bool", "e == chief" },
  effect = {
    "note($number)", "note(a.x, total, count)", "scale = scale + 1 note(scale)", "shifty = $number note()",
    "config.gravity = $float note()", "enabled = not enabled note()", "mode = mode .. 'x'", "PATH[2].x = $number note()",
    "victim():write(A, 'x', $float, 'u8', 3)", "victim():despawn()", "e:despawn()", "victim():set(Tag)",
    "victim():remove(M)", "e:remove(Optional)", "victim():set(Optional { x = 4 })", "victim():set(Extra)",
    "world:emit(Ping { value = $float })", "note(world:random(100))", "world:spawn(A, M)", "a.y = 7 note()",
    "turns = turns % 3 + 1 note()", "victim():remove(Bond)", "helper1, helper2 = helper2, helper1", "held.x = $float",
    "watch()", "note(changes())", "if $rare then error('at ' .. a.u16) end", "total = 0 note()", "$outreach", "note(t.x, t.y)",
  },
  accumulate = {
    "total = total + $float", "total = $number + total", "total = total - $number + $number", "count = count + 1",
    "count = count + $int", "total = total * $number", "best = math.max(best, $number)", "best = math.min($number, best)",
    "best = math.min(best, $float, $number)", "do local v = $number if v $comparison best then best = v end end",
    "do local v = $float if best > v then best, last = v, $number end end", "last = $number", "seen = $bool",
    "stats.sum = stats.sum + $number", "alias.sum = alias.sum + 1", "bump($number)",
    "if count < 9 then count = count + 1 end", "if world:random() < 0.03 then note() end",
  },
  assign = {
    "$floatField = $number", "$floatField = $number", "$floatField = $float", "a.x = a.x + a.y * dt",
    "a.x, a.y = a.y, a.x", "a.x, m.x = $number, $number", "$wideField = $int", "a.u8 = $int & 255", "a.i8 = $int % 100",
    "a.i16 = math.max(-9, math.min(9, $int))", "a.u16 = $int % 65536", "a.i32 = a.i32 // 2", "a.u32 = $int >> 32",
    "a.bytes[$int % 4 + 1] = a.u8", "a.on = $bool", "a.state = $string", "a.state, a.label = a.label, a.state",
    "a.other = $bool and e or nil", "a.bytes = COLOUR", "a.list = { $number, a.list[1], $float }", "t.x = $number", "t.$xOrY, w = t.y or 1, t.x",
    "if $bool then t = vector($number, t.x) end", "for _, v in ipairs(a.bytes) do u = u + v end", "if e:has(Extra) then e:write(Extra, 'x', $number) end",
    "e:get(A).y = $number", "$local = $number", "$local, $local = $helper($number, $number)", "$write",
    "if $local > 9 then $local = 9 end", "if $rare then $narrowField = $number end",
  },
  helper = { "helper1", "helper2" },
}

--- What each further term of the query lets a function read, write, and do at an exit.
grammar.TERMS = {
  optional = {
    reach = { "(o and o.x or $float)", "(o ~= nil and o.x * $number or 0.5)" },
    write = { "if o then o.x, o.n = $number, $int end", "if not o then return end" },
  },
  shared = { reach = { "s.x" }, outreach = { "s.x = $number" } },
  dense = { reach = { "link.w", "link.target:read(A, 'f')" }, write = { "link.w = $number" } },
  sparse = { reach = { "bond.w" }, write = { "bond.w = $number", "a.other = bond.target" } },
  via = { reach = { "up.x", "up.y", "up.list[2]", "up.i16 * 1.0" }, outreach = { "up.x = $number" } },
}
grammar.PARAMETERS = { optional = "o", shared = "s", dense = "link", sparse = "bond", via = "up" }

grammar.PRELUDE = [[
local world, chief, held, victim, note, watch, changes, types = ...
local math, type, ipairs, error, assert = math, type, ipairs, error, assert
local A, M, Tag, Extra, Optional, Link, Bond, Ping =
  types.A, types.M, types.Tag, types.Extra, types.Optional, types.Link, types.Bond, types.Ping
local scale, turns, shifty, enabled, mode = 1.5, 2, 3, true, "run"
local total, count, best, last, seen = 0, 0, %s, nil, false
local config, stats, fixed = { gravity = -9.5, deep = { limit = 90 } }, { sum = 0 }, A { y = 2.5 }
local alias = stats
local PATH = { { x = 1, y = 2.5 }, { x = -0.0, y = 1 << 60 }, { x = 7.5, y = 0 }, { x = 1 / 0, y = -3 } }
local MIXED, GRID = { [0] = 5, 1.5, 2, -0.0, false, 0 / 0, math.mininteger }, { { 1, 2 }, { 0.5, 4, 6 }, { 5, -6.5 } }
local ODD, COLOUR = { 1, "two", true, {}, print, 2.0 }, { 1, 2, 3.0, 255 }
local SPEED, NEXT = { idle = 0, run = 2.5, [""] = -1 }, { idle = "run", run = "rest", rest = "idle" }
local STATS = { idle = { speed = 1 }, run = setmetatable({}, { __index = { speed = 4.5 } }) }
local object = setmetatable({}, { __index = { inherited = 0.25, twice = function(self, v) return v * 2 end } })
local proxy = setmetatable({}, { __index = function() return 3 end })
local function first(...) local v = ... return v end
local function vector(x, y) return { x = x, y = y } end
local function length(v) return math.sqrt(v.x * v.x + v.y * v.y) end
local function bump(v) total = total + v end
local helper1, helper2
]]

grammar.REPORT = [[
return each, predicate, function()
  return scale, turns, shifty, enabled, mode, total, count, best, last, seen, config.gravity, stats.sum, PATH[2].x
end
]]

--- Inside a helper, which sees no row, these rules are all there is.
grammar.PURE = {
  number = {
    "$local", "$local", "($number + $number)", "($number * $number)", "math.min($number, $number)", "(- $number)",
    "($bool and $number or $number)", "($floatLiteral)", "($intLiteral)", "scale", "math.floor($number)",
  },
  numberAtom = { "$local" },
  bool = { "($number $comparison $number)", "($bool or $bool)", "(not $bool)" },
  boolAtom = { "($local < $local)" },
}

grammar.LOOPS = {
  "for $ = 1, 3 do", "for $ = 1, turns do", "for $ = turns, 1, -1 do", "for $ = 0.5, 1.6, 0.5 do",
  "for $ = 1, a.u8 % 4 do", "for $ = a.i8, a.i8 + 1 do", "for _, $ in ipairs(GRID[1]) do", "for $ = 3, 1 do",
  "for $ = math.maxinteger - 1, math.huge do", "for _, $ in ipairs(GRID[a.u8 % 3 + 1]) do", "for $ = 1, a.u8 / 25 do",
}

return grammar
