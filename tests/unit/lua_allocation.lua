-- The steps of lua_allocation.c. Given a step's number and a folder for files, this builds a small world and returns
-- the step's name, a function that takes it while memory fails, and a judge of the outcome.
local number, scratch = ...
dofile "tests/support/private.lua"
local relics = require "relics"
local native = require "relics.native"
local field, ChildOf = relics.field, relics.ChildOf

local Position = relics.component("Position", { x = 0, y = 0 }, { monitored = true })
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
local placed = world:query(Position)

local function ignore() end
local steps = {}

local function stepsThatLeave(outcome)
  return function(name, run, prepare)
    table.insert(steps, { name = name, run = run, prepare = prepare, leaves = outcome })
  end
end

local atomic = stepsThatLeave "nothing" -- A failure changes nothing.
local whole = stepsThatLeave "all or nothing" -- It can also fail once its work is done, while reporting.
local compound = stepsThatLeave "anything" -- It may be cut short anywhere.

atomic(
  "declare",
  function() relics.component("New", { list = { {} }, text = "x", n = field.i8(1) }, { args = { "n" } }) end
)
atomic("migrate", function() relics.component("Position", { x = field.f32(), z = "new" }, { monitored = true }) end)
atomic("newWorld", function() relics.newWorld():spawn(Hero) end)
atomic("prefab", function() world:prefab("villain", "hero", Hero { name = "other" }, Tag) end)
atomic("spawn", function() world:spawn("hero", Hero { name = "new" }, Tag, ChildOf(c), Likes(a)) end)
atomic("plain spawn", function() world:spawn(Position) end)
atomic("spawnMany", function() world:spawnMany(20, "hero", ChildOf(c)) end)
compound("spawnMany with init", function()
  world:spawnMany(5, Hero, function(e) e:set(Tag) end)
end)
atomic("clone", function() b:clone() end)
atomic("set", function() c:set(Hero { name = "set", bag = { 1 } }, Mesh, Likes(a), ChildOf(a)) end)
atomic("patch", function() a:patch(Hero { name = "patched" }, Tag) end)
atomic("write", function() a:write(Hero, "name", "written", "bag", { 1 }, "rgb", { 4, 5, 6 }) end)
atomic("write through a view", function() a:get(Hero).name = "viewed" end)
atomic("remove", function() b:remove(Hero, Likes) end)
atomic("despawn", function() b:despawn() end)
atomic("clear", function() world:clear() end)
atomic(
  "reflect",
  function() return b:export(), b:components(), Hero:fields(), world:getPrefab "hero", world:archetypes() end
)
atomic("describe", function() return tostring(b:get(Hero)), tostring(placed), tostring(b), world:stats() end)
atomic("edges", function() return a:incoming(Likes), b:outgoing(Likes), a:children(), b:get(Likes).target end)
atomic("path", function()
  assert(#world:path(c, a, Likes, { weight = function() return 2 end }) == 3)
end)
atomic("traverse", function()
  for _ in world:traverse(a, ChildOf, { direction = "in", filter = tostring }) do
    ignore()
  end
end)

atomic("query", function()
  local query = world:query(Position, relics.optional(Hero), relics.via(ChildOf, Position)):without(Tag)
  assert(#query:where(tostring):withIndex({ b, c }):sortedBy(Position, "x"):parentsFirst(ChildOf):entities() == 2)
end)
atomic("bulk set", function() placed:set(Tag, Hero { name = "all", bag = {} }) end)
atomic("bulk remove", function() placed:remove(Hero) end)
atomic("bulk despawn", function() placed:despawn() end)
atomic("column", function() world:query(Hero):column(Hero, "name"):assign { "first", "second" } end)
atomic(
  "index",
  function()
    assert(
      #world:createIndex("x", placed:where(tostring), { materialized = true, key = { Position, "x" } }):find(3) == 1
    )
  end
)

compound("iter", function()
  for entity, position in placed:changed(Position):iter() do
    position.x = position.x + 1
    entity:set(Tag, Likes(a))
    world:spawn(Tag)
  end
end)
compound("iter in a coroutine", function()
  local resume = coroutine.wrap(function()
    for entity in placed:iter() do
      coroutine.yield(entity:set(Tag))
    end
  end)
  resume()
  world:spawn(Position)
  resume()
end)

local function observeAll()
  world:observe(Position, { onAdd = ignore, onRemove = ignore, onChange = function(entity) entity:set(Tag) end })
  world:observe(Hero, { onRemove = function(_, hero) world:emit(Ping { text = hero.name }) end })
  world:observe(Likes, { onAdd = ignore, onRemove = ignore })
  world:observe(world:query(Tag), { onAdd = ignore, onRemove = ignore })
  world:observe(world, { onSpawn = ignore, onDespawn = ignore, onRestore = ignore })
  world:observe(Ping, ignore)
end
atomic("observe", observeAll)
compound("observed changes", function()
  world:spawn("hero", Likes(a)):get(Position).x = 9
  world:emit(Ping { text = "ping", payload = { 1 } })
  b:despawn()
end, observeAll)

local function addSystems()
  local steer = { speed = 2, by = { 1, 2, 3 } }
  world:addPhase("late", { after = "update" })
  world:system("kernel", {
    query = placed,
    each = function(entity, position, dt)
      position.y = math.max(0, position.y + steer.speed * dt)
      if position.x == 3 then world:emit(Ping { text = tostring(entity) }) end
    end,
  })
  world:system("plain", { phase = "late", after = { "other" }, when = tostring, run = function() world:spawn(Tag) end })
  world:afterTick(ignore)
end
atomic("system", addSystems)
compound("tick", function() world:tick(1) end, function()
  addSystems()
  observeAll()
  world:spawnMany(300, Position)
end)
compound("each", function()
  placed:each(function(_, position, by) position.x = position.x + by end, 2)
end)

local saved
local function snapshot()
  saved = world:snapshot()
  b:despawn()
end
atomic("snapshot", function() return world:snapshot(), world:hash() end)
whole("restore", function() world:restore(saved) end, snapshot)
compound("restore with notices", function() world:restore(saved, { notify = true }) end, function()
  snapshot()
  observeAll()
end)

for _, format in ipairs { "bin", "json" } do
  local path = scratch .. "/save." .. format
  atomic("save " .. format, function() world:save(path) end)
  whole("load " .. format, function() world:load(path) end, function()
    world:save(path)
    b:despawn()
  end)
end

local script = scratch .. "/script.lua"
local function writeScript(fields)
  local file <close> = assert(io.open(script, "w"))
  file:write(([[
    local Own = require("relics").component("Own", { %s })
    return function(world)
      world:prefab("own", Own)
      world:system("own", { query = world:query(Own), each = function(_, own) own.n = own.n + 1 end })
      world:observe(Own, { onAdd = type })
      world:once("own", function() world:spawn "own" end)
    end]]):format(fields))
end
compound("use", function() world:use(script) end, function() writeScript "n = 0" end)
whole("reload", function() assert(world:reload(script)) end, function()
  writeScript "n = 0"
  world:use(script)
  writeScript "n = 0, added = 'text'"
end)

atomic("spatial", function()
  local index = require("relics.addons.spatial").index2d(world, { component = Position })
  assert(#index:circle(0, 0, 5) == 3 and #index:nearest(0, 0, 2) == 2)
  index:pairs(1, ignore)
end)
compound("scenegraph", function()
  local scene = require("relics.addons.scenegraph").new(world)
  scene:attach(a, scene:node("leaf", scene:node("root" .. world:count())))
  scene:worldTransform(a)
end)
compound("tilegrid", function()
  local grid = require("relics.addons.tilegrid").new(world, { chunkSize = 4 })
  grid:setTile(5, 6, "ground", 7)
  assert(grid:tileAt(5, 6, "ground") == 7)
end)
atomic("metrics", function() assert(require("relics.addons.prometheus").new(world):text():find "relics_") end)

--- The entities, their values and their edges, as text.
local function contents()
  local function show(value)
    if type(value) ~= "table" then return tostring(value) end
    local items = {}
    for key, item in pairs(value) do
      items[#items + 1] = key .. "=" .. show(item)
    end
    table.sort(items)
    return "{" .. table.concat(items, ",") .. "}"
  end
  local entities = {}
  for _, entity in ipairs(world:query():entities()) do
    entities[entity:id()] = entity:export()
  end
  return show(entities)
end

local step = steps[number]
if not step then return end
if step.prepare then step.prepare() end
local before = contents()

local function judge(problem, refused)
  native.validate(world)
  if problem then
    -- Lua has words of its own for a block, and for a stack, that it cannot grow.
    local inLua = problem:find "not enough memory" or problem:find "stack overflow"
    assert(refused and (inLua or problem:find "relics%[no_memory%]"), problem)
    local left = contents()
    step.run()
    local allowed = step.leaves == "anything" or step.leaves == "all or nothing" and left == contents()
    assert(left == before or allowed, "it failed, but changed the world: " .. problem)
  end
  world:tick(1)
  native.validate(world)
  world:close()
end

return step.name, step.run, judge
