--- The variables and helpers that gameplay programs share. A program declares only those that it mentions, which keeps
--- it short, and leaves most worlds without the indexes that would watch their components.
local prelude = {}

--- The variables of each kind that are in scope everywhere. Those with a capital are globals.
prelude.VARIABLES = {
  int = { "sum", "hits", "Score", "Level" },
  count = { "LIMIT" },
  float = { "heat", "Wind" },
  number = { "amount", "Rate" },
  bool = { "flag" },
  str = { "label" },
  mixed = { "first", "second", "Loose" },
  ent = { "chosen" },
  list = { "queue", "Stack" },
  map = { "lookup", "Registry" },
  record = { "config", "alias" },
  unit = { "bossUnit" },
  pos = { "bossPos" },
  vital = { "bossVital" },
  bag = { "bossBag" },
  kind = { "bossKind" },
  edge = { "bossEdge" },
  maybeBuff = { "STRONG" },
  hit = { "lastHit" },
  ping = { "lastPing" },
}

local TYPES = [[
local Unit, Pos, Vital, Bag, Buff, Tag, Hit, Hunts, ChildOf = Unit, Pos, Vital, Bag, Buff, Tag, Hit, Hunts, ChildOf
]]

local HEAD = [[
local world, cast, boss, ghost, trace, steps, system, newRecord, Counter = ...
local resources, fuel, room = world:resources(), 0, 0
local function note(a, b, c, d)
  local n = trace.n + 1
  trace[n], trace.n = a, n
  if b ~= nil or c ~= nil or d ~= nil then trace[n + 1], trace[n + 2], trace[n + 3], trace.n = b, c, d, n + 3 end
end
Score, Level, Wind, Rate, Stack, Registry = 0, 1, 0.25, 2, { 3, 1, 2 }, resources.map
]]

-- Each declaration starts with `local`, and may use those before it.
local DECLARATIONS = [=[
local sum = 0
local hits = 5
local LIMIT <const> = 4
local heat = 1.5
local amount = 1
local flag = true
local label = 'idle'
local first = 1
local second = 'two'
local chosen = cast[3]
local queue = boss:get(Bag).items
local lookup = { a = 1, idle = 2.5, [1] = 'one', [cast[2]] = true }
local tally = {}
local config = resources.record
local alias = config
local defaults = setmetatable({}, { __index = { bonus = 2 } })
local graves = { ghost, cast[4], cast[5] }
local bossUnit = boss:get(Unit)
local bossPos = boss:get(Pos)
local bossVital = boss:get(Vital)
local bossBag = boss:get(Bag)
local bossKind = boss:get(Kind)
local bossEdge = boss:get(Oath)
local kept = boss:get(Unit)
local START = Pos(3, 4)
local STRONG = Buff { power = 9 }
local lastHit = Hit { victim = cast[2], amount = 3 }
local lastPing = Ping(2)
local tagged = world:query(Unit):with(Tag)
local moved = world:query(Pos):with(Tag):changed(Pos)
local weak = world:query(Unit):where(function(_, unit) return unit.hp < 20 end)
local picky = weak:where(function(x, unit) hits = hits + 1 return unit.n % 2 == 0 and x ~= boss end)
local hunters = world:query(Unit, relics.optional(Buff), Tag):sortedBy(Unit, 'hp'):where(function(_, _, b) return b end)
local reaper = world:query(Unit):with(Tag):where(function(x, unit)
  if unit.small % 16 == 5 and unit.foe and unit.foe ~= boss then unit.foe:despawn() end
  if unit.small % 8 == 1 then x:remove(Tag) end
  return unit.hp > 30 end)
local elect = world:query(Unit):withIndex { cast[6], cast[2], cast[7] }
local lazy = world:createIndex('lazy', weak)
local wounded = world:createIndex('wounded', weak, { materialized = true })
local byState = world:createIndex('byState', tagged, { key = { Unit, 'state' } })
local byFoe = world:createIndex('byFoe', world:query(Unit), { materialized = true, key = { Unit, 'foe' } })
local space = spatial.index2d(world, { component = Pos })
local grid = tilegrid.new(world, { chunkSize = 8 })
  grid:setTile(1, 1, 'ground', 7) grid:setLayer(grid:chunk(0, 0), 'ground', { tiles = 3 }) grid:setCollision(2, 2, 0)
local function living(x) if x:alive() then return x end return boss end
local function mortal(x) return x == boss and ghost or x end
local function clock() note(os.time() > 0) end
local ticket = coroutine.wrap(function() for i = 1, math.huge do coroutine.yield(i) end end)
local function resumer(f)
  local thread
  return function()
    if not thread or coroutine.status(thread) == 'dead' then thread = coroutine.create(f) end
    local ok, a, b, c, d = coroutine.resume(thread)
    if not ok then coroutine.close(thread) end
    return ok, a, b, c, d
  end
  end
local function depth(x) local parent = x:parent() return parent and 1 + depth(parent) or 0 end
local function descendants(x)
  local n = 0 for _, child in ipairs(x:children()) do n = n + 1 + descendants(child) end return n end
local function size(t) local n = 0 for _ in pairs(t) do n = n + 1 end return n end
local function bump() sum = sum + 1 end
local function peek() return sum end
local function scale(x) return x * 3 end
local function divide(x) return x // 7, x % 7 end
local function pass(...) return ... end
local function total(...) local n = 0 for _, x in ipairs { ... } do n = n + x end return n end
local function fibonacci(n) if n < 2 then return n end return fibonacci(n - 1) + fibonacci(n - 2) end
local isEven do
  local function isOdd(n) return n ~= 0 and isEven(n - 1) end
  function isEven(n) if n == 0 then return true end return isOdd(n - 1) end end
local function range(n) local i = 0 return function() i = i + 1 if i <= n then return i, i * i end end end
local later = { function() return 1 end, function() return sum end, function() hits = hits + 1 return hits end }
local STATES = {
  idle = function(unit, n) unit.n = unit.n + n if unit.n % 3 == 0 then unit.state = 'hunt' end end,
  hunt = function(unit, n) unit.hp, unit.state = n, unit.foe and 'rest' or 'idle' end,
  rest = function(unit) hits = hits + 1 unit.state = 'idle' end }
local Twice = setmetatable({ step = 2 }, Counter) Twice.__index = Twice
  function Twice:add(n) return Counter.add(Counter.add(self, n), n) end
local counter = Counter.new(0)
local twice = setmetatable({ count = 1 }, Twice)
local hidden = {}
local proxy = setmetatable({}, {
  __index = function(_, k) return hidden[k] or k end, __newindex = function(_, k, v) hidden[k] = v hits = hits + 1 end,
  __len = function() return hits end, __call = function(_, x) return x + 1 end })
local closer = setmetatable({}, { __close = function() note('closed') end })
local vector do
  local V = {}
  function vector(x, y) return setmetatable({ x = x, y = y }, V) end
  function V.__add(a, b) return vector(a.x + b.x, a.y + b.y) end
  function V.__mul(a, k) return vector(a.x * k, a.y * k) end
  function V.__unm(a) return vector(-a.x, -a.y) end
  function V.__eq(a, b) return a.x == b.x end
  function V.__lt(a, b) return a.x < b.x end
  function V.__le(a, b) hits = hits + 1 return (type(a) == 'table' and a.x or a) <= b.x or nil end
  function V.__concat(a, s) return s .. a.y end
  function V.__tostring(a) return 'v' .. a.x end end
]=]

local declarations = {}
for line in DECLARATIONS:gmatch "[^\n]*\n" do
  local name = line:match "^local function (%w+)" or line:match "^local (%w+)"
  if name then table.insert(declarations, { name = name, text = "" }) end
  declarations[#declarations].text = declarations[#declarations].text .. line
end

--- Makes a chunk of a program's body. It returns a function that begins a tick, and one that gives its variables.
function prelude.wrap(body, typesAreLocal)
  local text, names = body, { "fuel", "room", "Score", "Level", "Wind", "Rate", "Loose", "Stack", "Registry" }
  for i = #declarations, 1, -1 do
    local declaration = declarations[i]
    if text:find(declaration.name, 1, true) then
      text = declaration.text .. text
      table.insert(names, declaration.name)
    end
  end
  for i, name in ipairs(names) do
    names[i] = name .. " = " .. name
  end
  local tail = "return function() fuel, room = 24, 6 end, function() return { %s } end\n"
  return (typesAreLocal and TYPES or "") .. HEAD .. text .. tail:format(table.concat(names, ", "))
end

return prelude
