-- Steps of the allocation sweep: types, entities, queries, observers and systems.
local relics = require "relics"
local s = ...
local world, a, b, c, placed, atomic, compound = s.world, s.a, s.b, s.c, s.placed, s.atomic, s.compound
local Position, Hero, Mesh, Tag, Likes, Ping = s.Position, s.Hero, s.Mesh, s.Tag, s.Likes, s.Ping
local field, ChildOf, ignore, observeAll = relics.field, relics.ChildOf, s.ignore, s.observeAll

atomic(
  "declare",
  function() relics.component("New", { list = { {} }, text = "x", n = field.i8(1) }, { args = { "n" } }) end
)
atomic("migrate", function() s.declarePosition { x = field.f32(), z = "new" } end)
atomic("newWorld", function() relics.newWorld():spawn(Hero) end)
atomic("prefab", function() world:prefab("villain", "hero", Hero { name = "other" }, Tag) end)
atomic("spawn", function() world:spawn("hero", Hero { name = "new" }, Tag, ChildOf(c), Likes(a)) end)
atomic("plain spawn", function() world:spawn(Position) end)
atomic("spawnMany", function() world:spawnMany(20, "hero", ChildOf(c)) end)
compound("spawnMany with init", function()
  world:spawnMany(5, Hero, function(e) e:set(Tag) end)
end)
atomic("clone", function() b:clone() end)
local child, ref = relics.child, relics.ref
local function defineTree()
  world:prefab("arm", Mesh, child("hand", "hero", Hero { friend = ref "" }))
  world:prefab("band", "hero", Likes(ref "left/hand"), child("left", "arm", child("hand", Tag)), child("right", "arm"))
end
atomic("tree", function() world:prefab("big", "band", child("left", Position), child("new", Hero)) end, defineTree)
atomic("prefab in a tree", function() world:prefab("hero", Tag) end, defineTree)
atomic("spawn a tree", function() world:spawnMany(3, "arm", ChildOf(c)) end, defineTree)
s.whole("spawn an observed tree", function() world:spawn "band" end, function()
  defineTree()
  world:observe(Tag, { onAdd = ignore })
end)
atomic("spawn a tree in a scope", function()
  world:defer(function() world:spawn "band" end)
end, defineTree)
atomic("read a tree", function() return world:getPrefab("band")[4].values end, defineTree)
atomic(
  "spawnGroup",
  function() world:spawnGroup { { "arm", Likes(ref(2)) }, { Hero { friend = ref(1) } } } end,
  defineTree
)
atomic("clone a subtree", function() a:clone { children = true } end, function() a:get(Hero).bag[2] = { b, c } end)
atomic("set", function() c:set(Hero { name = "set", bag = { 1 } }, Mesh, Likes(a), ChildOf(a)) end)
atomic("patch", function() a:patch(Hero { name = "patched" }, Tag) end)
atomic("write", function() a:write(Hero, "name", "written", "bag", { 1 }, "rgb", { 4, 5, 6 }) end)
atomic("write through a view", function() a:get(Hero).name = "viewed" end)
atomic("remove", function() b:remove(Hero, Likes) end)
atomic("despawn", function() b:despawn() end)
compound("compact", function() world:compact() end)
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
atomic("pattern", function()
  local pattern = world:match({ { "x", ChildOf, "y", transitive = true }, { "y", Position } }):where(tostring)
  local step = pattern:includeDisabled():iter { y = a }
  assert(step() and pattern:first() and pattern:count() == 3)
end)
atomic("disable", function() a:disable() end)
atomic("disable by the tag", function() a:set(relics.Disabled) end)
atomic("compiled loop", function()
  local count, exits = 0, 0
  for entity in placed:iter() do
    count = count + 1
    if entity == a then exits = #tostring(entity) end
  end
  assert(count == placed:count() and exits > 0)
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

compound("changes that wait", function()
  local news = placed:without(Tag):changed(Position)
  local children = world:query():without(Tag):changed(relics.via(relics.ChildOf, Position))
  world:system("react", { query = news, each = ignore })
  world:spawn(Tag, relics.ChildOf(a))
  for _, change in ipairs { a.set, a.remove } do
    world:tick(1)
    children:each(ignore)
    change(a, Tag)
    world:restore(world:snapshot())
  end
end)
local Aim = relics.component("Aim", { at = relics.field.entity() })
compound("despawn of the targets of watched fields", function()
  local index = world:createIndex("aims", world:query(Aim), { materialized = true })
  for _ = 1, 10 do
    local target = world:spawn()
    world:spawn(Aim { at = target })
    target:despawn()
    assert(index:count() > 0)
  end
end)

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

atomic("declare edges and events", function()
  relics.relationship(
    "Owns",
    { exclusive = true, fields = { n = 1 }, args = { "n" }, requires = { Tag }, validate = type }
  )
  relics.event("Pong", { list = { 1 }, who = field.entity() })
end)
atomic(
  "list",
  function()
    return relics.types(), ChildOf:options(), world:prefabs(), world:systems(), world:indexes(), world:resources()
  end,
  addSystems
)
atomic("values", function()
  local value = Hero { name = "value", rgb = { 7, 8, 9 }, friend = a }
  value.bag, value.rgb[1] = value.bag, 1
  for _, item in pairs(value) do
    tostring(item)
  end
end)
atomic("sources", function()
  world:forEachRelationship(b, Likes, tostring)
  return world:relationshipSources(Likes, a), world:entity(c:id()), c:parent()
end)
atomic("edge query", function()
  local query = world:query(relics.targeting(Likes, a)):any(Hero, Tag):withIncoming(ChildOf):fromPrefab "hero"
  assert(query:first() == b and query:contains(b) and query:withoutIndex({ b }):count() == 0)
end)
atomic("read a column", function()
  local column = placed:column(Position, "x")
  assert(#column:toTable() == 3 and #column:bytes() == 24 and column:sum() == 3)
end)
atomic("fill a column", function() world:query(Hero):column(Hero, "bag"):fill {} end)
compound("observed column", function() placed:column(Position, "x"):fill(7) end, observeAll)

local index
compound("index that catches up", function()
  world:spawnMany(40, Position { x = 5 })
  assert(#index:find(5) % 40 == 0 and index:count() == #index:entities())
  for entity in index:iter() do
    assert(index:contains(entity))
  end
end, function()
  index = world:createIndex("x", placed, { materialized = true, watches = { Hero }, key = { Position, "x" } })
  index:count()
end)

compound("defer", function()
  world:defer(function()
    world:spawn(Hero, Likes(c), ChildOf(c)):clone()
    world:commit()
    c:remove(Position):set(Position, Mesh)
  end)
end)
compound("groups and phases", function()
  world:pause "resting"
  world:tick(1, { only = { "default", "resting" }, except = { "other" } })
  world:runPhase("late", 1)
end, addSystems)

local function addFaulty()
  world:system("faulty", { run = function() error "on purpose" end })
  world:observe(Tag, { onAdd = function() error "on purpose" end })
end
compound("errors sent to onError", function()
  world:onError(ignore)
  c:set(Tag)
  world:tick(1)
end, addFaulty, function() world:onError(ignore) end)

local function square(x) return x * x end
local function addKernels()
  local table, total = { 1, 2, 3, 4 }, 0.0
  world:system("lookups and sums", {
    query = world:query(Position, relics.optional(Hero)):where(function(_, position) return position.x < 9 end),
    each = function(_, position, hero)
      for i = 1, 2 do
        position.y = position.y + square(table[i]) + table[math.floor(position.x) + 1]
      end
      if hero and hero.name == "prefab" then total = total + position.y end
    end,
  })
  world:system("via", {
    query = world:query(Position, relics.via(ChildOf, Mesh)),
    each = function(_, position, mesh) position.y = math.sin(position.y) + mesh.size end,
  })
  world:spawnMany(300, Position, ChildOf(a))
end
compound("kernels", function() world:tick(1) end, addKernels)

-- Each row counts itself before and after its effects. A kernel that runs out of memory undoes its row, so at most the
-- one row in which the interpreter then fails is left half done.
local tally, scalar = { begun = 0, ended = 0, log = {} }, nil
local function weigh(entity)
  local weight = 1
  for _, each in ipairs(entity:children()) do
    weight = weight + weigh(each)
  end
  return weight
end
local function addScalarKernels()
  local Knows = relics.relationship("Knows", { fields = { amount = 1 } })
  world:observe(Ping, function(ping) tally[ping.text] = world:spawn(Tag) end)
  world:observe(Position, { onChange = function(entity) entity:set(Knows(a, { amount = 2 })) end })
  scalar = world:system("effects", {
    query = placed,
    compile = "scalar",
    each = function(entity, position)
      tally.begun = tally.begun + 1
      local name = "row " .. weigh(entity)
      position.y = position.y + world:random()
      world:spawn(Mesh, Knows(entity)):despawn()
      entity:patch(Hero { name = name, bag = { name } }):remove(Mesh)
      world:emit(Ping { text = name, payload = { entity } })
      table.insert(tally.log, name)
      if entity == b then os.time() end
      tally.ended = tally.ended + 1
    end,
  })
  world:system("run", { run = function() world:resources().last = { world:spawn(Tag, ChildOf(c)) } end })
end
compound("scalar kernels", function() world:tick(1) end, addScalarKernels, function()
  local begun, ended, logged = tally.begun, tally.ended, #tally.log
  assert(ended <= logged and logged <= begun and begun <= math.min(ended + 1, 3), "a row was repeated or torn")
end)
compound("scalar kernels that have run before", function() world:tick(1) end, function()
  addScalarKernels()
  world:tick(1)
  assert(scalar:stats().tier == "scalar" and scalar:stats().exits == 1, scalar:stats().reason)
end)

atomic(
  "after",
  function() world:after(1, Ping { text = "later", payload = { a } }, b) end,
  nil,
  function() assert(world:stats().timers + 1 == world:after(1, Ping), "an id was used up") end
)
local rings = 0
compound("timers that fire", function() world:tick(1) end, function()
  world:observe(Ping, function() rings = rings + 1 end)
  world:after(1, Ping { text = "first" }, b)
  world:after(1, Ping { text = "second" })
end, function() assert(rings + world:stats().timers >= 1, "a timer was lost") end)
compound("timers in a scalar kernel", function() world:tick(1) end, function()
  local function each(entity) world:cancel(world:after(5, Ping { text = "later" }, entity) - 1) end
  world:system("arm", { query = placed, compile = "scalar", each = each })
end)
atomic("timers in a migration", function() s.declareDue { n = field.f32(), text = "new" } end, function()
  function s.declareDue(fields) return (relics.event("Due", fields)) end
  world:after(9, s.declareDue { n = 1 })
end)
compound("tasks", function()
  world:start(function() relics.waitFor(Ping, tostring) end, b)
  local task = world:start(function()
    for entity in placed:iter() do
      entity:set(Tag)
      relics.wait(1)
      world:emit(Ping)
    end
  end)
  world:tick(1)
  task:cancel()
end)

atomic("threads", function()
  local wide <close> = relics.newWorld { threads = 2 }
  wide:spawnMany(100000, relics.component("Wide", { x = 1 }))
  wide:query(relics.lookup "Wide"):each(function(_, row) row.x = math.sin(row.x) end)
end)
