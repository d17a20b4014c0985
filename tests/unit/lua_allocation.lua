-- Sets up one trial of lua_allocation.c. Given a file of steps, a step's number, a folder for files and an HTTP client,
-- this builds a small world and returns the step's name, a function that takes it while memory fails, and a judge.
local file, number, scratch, http = ...
dofile "tests/support/private.lua"
local native = require "relics.native"
local relics = require "relics"
local field, ChildOf = relics.field, relics.ChildOf

local function declarePosition(fields) return (relics.component("Position", fields, { monitored = true })) end

local Position = declarePosition { x = 0, y = 0 }
local Sheet = { name = "", bag = {}, rgb = field.u8 { 1, 2, 3 }, friend = field.entity() }
local Hero = relics.component("Hero", Sheet, { requires = { Position } })
local Mesh = relics.component("Mesh", { size = 1 }, { shared = true })
local Tag = relics.component "Tag"
local Likes = relics.relationship("Likes", { fields = { amount = 1 }, validate = function() return true end })
local Ping = relics.event("Ping", { text = "", payload = {} })

local world = relics.newWorld { seed = 1 }
world:prefab("hero", Hero { name = "prefab", bag = { { "rope" } } }, Mesh)
local a = world:spawn "hero"
local b = world:spawn("hero", Hero { friend = a }, ChildOf(a), Likes(a))
local c = world:spawn(Position { x = 3 }, ChildOf(b), Likes(b))
world:resources().leader = a

local s = { Position = Position, Hero = Hero, Mesh = Mesh, Tag = Tag, Likes = Likes, Ping = Ping }
s.world, s.a, s.b, s.c, s.placed, s.scratch, s.http = world, a, b, c, world:query(Position), scratch, http

s.declarePosition = declarePosition -- Only the file that declared a type may change it.

function s.ignore() end

function s.observeAll()
  local ignore = s.ignore
  world:observe(Position, { onAdd = ignore, onRemove = ignore, onChange = function(entity) entity:set(Tag) end })
  world:observe(Hero, { onRemove = function(_, hero) world:emit(Ping { text = hero.name }) end })
  world:observe(Likes, { onAdd = ignore, onRemove = ignore })
  world:observe(world:query(Tag), { onAdd = ignore, onRemove = ignore })
  world:observe(world, { onSpawn = ignore, onDespawn = ignore, onRestore = ignore })
  world:observe(Ping, ignore)
end

--- Loads an addon, and the module of scripts that its objects register with. Other steps fail the loading.
function s.addon(name)
  world:onUnload(s.ignore)
  return (require("relics.addons." .. name))
end

--- Writes a file in the folder, and returns its path.
function s.write(name, text)
  local out <close> = assert(io.open(scratch .. "/" .. name, "w"))
  out:write(text)
  return scratch .. "/" .. name
end

local steps = {}

--- A step's `prepare` runs before memory fails. Its `check` runs once memory is back, before the step is tried again,
--- and is told whether every later allocation failed too.
local function stepsThatLeave(outcome)
  return function(name, run, prepare, check)
    table.insert(steps, { name = name, run = run, prepare = prepare, check = check, leaves = outcome })
  end
end

s.atomic = stepsThatLeave "nothing" -- A failure changes nothing.
s.whole = stepsThatLeave "all or nothing" -- It can also fail once its work is done, while reporting.
s.compound = stepsThatLeave "anything" -- It may be cut short anywhere.
s.resilient = stepsThatLeave "a mess" -- It hands errors to a hook and goes on, so only its `check` can judge it.

assert(loadfile("tests/unit/lua_allocation/" .. file .. ".lua"))(s)
local step = steps[number]
if not step then return end

local function show(value)
  if type(value) ~= "table" then return (tostring(value):gsub("0x%x+", "")) end
  local items = {}
  for key, item in pairs(value) do
    items[#items + 1] = key .. "=" .. show(item)
  end
  table.sort(items)
  return "{" .. table.concat(items, ",") .. "}"
end

--- The entities with their values and edges, and the prefabs, as text.
local function contents()
  local all = {}
  for _, entity in ipairs(world:query():entities()) do
    all[entity:id()] = entity:alive() and entity:export() -- A despawn that had no memory stays staged.
  end
  for _, name in ipairs(world:prefabs()) do
    all[name] = world:getPrefab(name)
  end
  return show(all)
end

local function difference(actual, wanted)
  local at = 1
  while actual:byte(at) == wanted:byte(at) do
    at = at + 1
  end
  at = math.max(1, at - 20)
  return ("...%s instead of ...%s"):format(actual:sub(at, at + 70), wanted:sub(at, at + 70))
end

if step.prepare then step.prepare() end
local before = contents()

--- `expected` is what the step leaves when nothing is refused, or nil in that very trial. Returns what it left.
local function judge(problem, expected, exhausted)
  native.validate(world)
  local left = contents()
  if problem then
    -- Lua has words of its own for a block, and for a stack, that it cannot grow.
    local inLua = problem:find "not enough memory" or problem:find "stack overflow"
    assert(expected and (inLua or problem:find "relics%[no_memory%]"), problem)
    local allowed = step.leaves ~= "nothing" and (step.leaves ~= "all or nothing" or left == expected)
    if left ~= before and not allowed then error(("%s, but it left %s"):format(problem, difference(left, before))) end
  elseif expected and step.leaves ~= "a mess" then
    if left ~= expected then error("it raised nothing, but left " .. difference(left, expected)) end
  end
  if step.check then step.check(exhausted) end
  if problem then step.run() end
  world:tick(1)
  native.validate(world)
  world:close()
  return left
end

return step.name, step.run, judge
