-- What is promised to run as a scalar kernel, with no exit, and the calls that run one.
local relics = require "relics"
local spatial = require "relics.addons.spatial"
local support = require "tests.spec.kernel.support"
local tilegrid = require "relics.addons.tilegrid"
local twins = require "tests.spec.kernel.twins"

-- The globals of a spec come through a metamethod, which calls functions that no kernel can.
local ipairs, math, pairs, setmetatable, table, tostring = ipairs, math, pairs, setmetatable, table, tostring
local Body, ChildOf, SIZE, check, tick = support.Body, relics.ChildOf, twins.SIZE, twins.check, twins.tick

local Armour = relics.component("ScalarArmour", { value = 1, weight = 2 }, { args = { "value", "weight" } })
local Marked = relics.component "ScalarMarked"
local Watched = relics.component("ScalarWatched", { n = relics.field.i32(), word = "" }, { monitored = true })
local Follows = relics.relationship("ScalarFollows", { exclusive = true, fields = { gap = 0 } })
local Likes = relics.relationship("ScalarLikes", { fields = { amount = 0 } })
local Hit = relics.event("ScalarHit", { victim = relics.field.entity(), damage = 0, word = "" })

local TOTAL = SIZE * (SIZE + 1) // 2 -- Of all the bodies' x.

local function sum(world, type, field) return world:query(type):column(type, field):sum() end

--- Gives body i an armour of value 10 i, and calls `link(body, nextBody, i)`. The first comes after the last.
local function ring(bodies, link)
  for i, body in ipairs(bodies) do
    body:set(Armour(10 * i))
    link(body, bodies[i % SIZE + 1], i)
  end
end

describe("a scalar kernel reaches another entity", function()
  it("through get, has, read and write", function()
    check({ 20 + 2, 7, 10 * TOTAL + SIZE }, function(world, bodies)
      ring(bodies, function() end)
      local system = tick(world, function(_, b)
        local other = bodies[b.small % SIZE + 1]
        if other:has(Marked) or other:get(Marked) or not other:alive() then return end
        local armour = other:get(Armour)
        b.y = armour.value + other:read(Armour, "weight")
        other:write(Armour, "weight", 7)
        armour.value = armour.value + 1
      end)
      return system, bodies[1]:read(Body, "y"), bodies[2]:read(Armour, "weight"), sum(world, Armour, "value")
    end)
  end)

  it("in any of more archetypes than the machine's cache of columns holds", function()
    local COUNT, tags = 1000, {}
    for bit = 0, 9 do
      tags[bit] = relics.component("ScalarBit" .. bit)
    end
    check({ SIZE * (COUNT * (COUNT + 1) // 2 + 3 * COUNT // 2) }, function(world)
      local others = {}
      for i = 1, COUNT do
        others[i] = world:spawn(Armour(i))
        if i % 2 == 0 then others[i]:set(Watched { n = 3 }) end
        for bit = 0, 9 do
          if i >> bit & 1 == 1 then others[i]:set(tags[bit]) end
        end
      end
      local system = tick(world, function(_, b)
        b.y = 0
        for _, other in ipairs(others) do
          local watched = other:get(Watched)
          b.y = b.y + other:get(Armour).value + (watched and watched.n or 0)
        end
      end)
      return system, sum(world, Body, "y")
    end)
  end)

  it("through an entity field, which is nil once its target is gone", function()
    check({ 98, -1, true }, function(world, bodies)
      ring(bodies, function(body, other) body:write(Body, "friend", other) end)
      bodies[5]:despawn()
      local system = tick(world, function(e, b)
        if b.friend then
          local friend = b.friend:get(Body)
          friend.hp = friend.hp - b.small
        else
          b.y, b.friend = -1, e
        end
      end)
      return system, bodies[3]:read(Body, "hp"), bodies[4]:read(Body, "y"), bodies[4]:get(Body).friend == bodies[4]
    end)
  end)

  it("through target and parent, and writes the edge's own fields", function()
    check({ 3 + 40, 4, TOTAL }, function(world, bodies)
      local root = world:spawn(Armour(0))
      ring(bodies, function(body, other, i) body:set(Follows(other, { gap = i }), ChildOf(root)) end)
      local system = tick(world, function(e, b)
        local edge, total = e:get(Follows), e:parent():get(Armour)
        b.y = edge.gap + e:target(Follows):get(Armour).value
        edge.gap, total.value = edge.target:get(Body).x, total.value + b.x
      end)
      return system, bodies[3]:read(Body, "y"), bodies[3]:get(Follows).gap, root:read(Armour, "value")
    end)
  end)
end)

describe("a scalar kernel", function()
  it("spawns from tables, positional values, edges and prefabs, and uses what it has spawned", function()
    check({ SIZE * 4, 2 * TOTAL + 5 * SIZE, SIZE * (2 + 3 + 2) + TOTAL, "guard", 9 }, function(world, bodies)
      world:prefab("guard", Armour(5), Marked)
      local system = tick(world, function(e, b)
        world:spawn(Armour { value = b.x })
        world:spawn(Armour(b.x, 3), ChildOf(e))
        b.friend = world:spawn("guard", Likes(e, { amount = b.x }))
        b.friend:get(Armour).weight = 2 + b.x
      end)
      local guard = bodies[9]:get(Body).friend
      local values, weights = sum(world, Armour, "value"), sum(world, Armour, "weight")
      return system, world:count(), values, weights, guard:prefab(), guard:outgoing(Likes)[1].amount
    end)
  end)

  it("despawns its own entity, a later row, and their children", function()
    check({ SIZE // 2, 0 }, function(world, bodies)
      local system = tick(world, function(e, b)
        world:spawn(Marked, ChildOf(e))
        e:despawn()
        bodies[b.small + 1]:despawn()
      end)
      return system, system:stats().rows, world:count()
    end)
  end)

  it("sets, patches and removes components and edges, and sees its own changes", function()
    check({ { 3, 2 }, { 40, 9 }, false, SIZE // 2, SIZE - 1, 0 }, function(world, bodies)
      ring(bodies, function(body, other) body:set(Marked, Follows(other)):write(Armour, "weight", 5) end)
      local system = tick(world, function(e, b)
        if b.small % 2 == 1 then
          e:set(Armour { value = b.x }):remove(Marked)
        else
          e:patch(Armour { weight = 9 })
        end
        e:remove(Follows)
        if e ~= bodies[1] then e:set(Likes(bodies[1])) end
        b.awake = e:has(Marked)
      end)
      local set, patched = { bodies[3]:read(Armour, "value", "weight") }, { bodies[4]:read(Armour, "value", "weight") }
      local marked, following = world:query(Marked):count(), world:query(Follows):count()
      return system, set, patched, bodies[3]:read(Body, "awake"), marked, bodies[1]:countIncoming(Likes), following
    end)
  end)

  it("emits events in order", function()
    check({ { "20 10.0 at 20", "20 0.0 ", "40 20.0 at 40", "40 0.0 " } }, function(world)
      local log = {}
      world:observe(
        Hit,
        function(hit) table.insert(log, ("%d %s %s"):format(hit.victim:get(Body).x, hit.damage, hit.word)) end
      )
      return tick(world, function(e, b, dt)
        if b.small % 20 ~= 0 then return end
        world:emit(Hit { victim = e, damage = b.x * dt, word = "at " .. b.small })
        world:emit(Hit { victim = e })
      end),
        log
    end)
  end)

  it("draws the numbers that the interpreter would", function()
    check({ true }, function(world)
      local system = tick(world, function(_, b)
        b.x, b.y, b.hp = world:random(), math.random(), math.random(5, 9)
      end)
      local hp = sum(world, Body, "hp")
      return system, hp > 5 * SIZE and hp < 9 * SIZE
    end)
  end)
end)

describe("a scalar kernel loops over", function()
  it("any number of children", function()
    check({ 3000 * 3001 // 2, 0 }, function(world, bodies)
      for i = 1, 3000 do
        world:spawn(Armour(i), ChildOf(bodies[2]))
      end
      local system = tick(world, function(e, b)
        b.y = 0
        for _, child in ipairs(e:children()) do
          b.y = b.y + child:get(Armour).value
        end
      end)
      return system, bodies[2]:read(Body, "y"), bodies[3]:read(Body, "y")
    end)
  end)

  it("outgoing and incoming edges, nested", function()
    check({ 2 * (3 + 4 + 5), 5 }, function(world, bodies)
      for i = 3, 5 do
        bodies[i]:set(Likes(bodies[1], { amount = i }), Likes(bodies[2], { amount = i }))
      end
      local system = tick(world, function(e, b)
        b.y = 0
        for _, out in ipairs(e:outgoing(Likes)) do
          local incoming = out.target:incoming(Likes)
          for i = 1, #incoming do
            b.y = b.y + incoming[i].amount
            b.hp = math.max(b.hp % 100, incoming[i].source:get(Body).small)
          end
        end
      end)
      return system, bodies[3]:read(Body, "y", "hp")
    end)
  end)

  it("the results of an index", function()
    check({ TOTAL, 4 }, function(world, bodies)
      ring(bodies, function(body, _, i) body:write(Body, "hp", i % 10) end)
      local index = world:createIndex("hp", world:query(Body), { materialized = true, key = { Body, "hp" } })
      local armoured = world:createIndex("armoured", world:query(Armour))
      local totals, last = world:spawn(Watched), world:spawn(Marked)
      index:count()
      local system = tick(world, {
        query = world:query(Marked),
        each = function()
          local total = totals:get(Watched)
          for _, armour in armoured:iter() do
            total.n = total.n + armour.value // 10
          end
          for _, found in ipairs(index:find(3)) do
            found:set(Follows(last))
          end
        end,
      })
      return system, totals:read(Watched, "n"), last:countIncoming(Follows)
    end)
  end)

  it("the results of spatial searches, and reads a tile grid", function()
    check({ 9 + 10 + 11, 1, 7 }, function(world, bodies)
      local index, grid = spatial.index2d(world, { component = Body }), tilegrid.new(world)
      local probe = world:spawn(Armour(10), Watched)
      grid:setTile(10, 0, "ground", 7)
      grid:tileAt(0, 0, "ground")
      local system = tick(world, {
        query = world:query(Armour, Watched),
        each = function(_, armour, watched)
          local x = armour.value
          armour.value = 0
          for _, near in ipairs(index:circle(x, -x / 4, 1.5)) do
            armour.value = armour.value + near:get(Body).x
          end
          local found, distances = index:nearest(x, -x / 4 + 1, 1, 5)
          armour.weight = found[1] == bodies[10] and distances[1] or -1
          watched.n = grid:tileAt(x, 0, "ground")
        end,
      })
      local value, weight = probe:read(Armour, "value", "weight")
      return system, value, weight, probe:read(Watched, "n")
    end)
  end)

  it("an array of entities, and leaves it early", function()
    check({ 100 - SIZE, 99, (SIZE - 1) * SIZE // 2 + SIZE }, function(world, bodies)
      local system = tick(world, function(e)
        for _, other in ipairs(bodies) do
          other:get(Body).hp = other:get(Body).hp - 1
          if other == e then break end
        end
      end)
      return system, bodies[1]:read(Body, "hp"), bodies[SIZE]:read(Body, "hp"), 100 * SIZE - sum(world, Body, "hp")
    end)
  end)

  it("nested queries, with iter, count and entities", function()
    check({ 9, SIZE + 1, 100 + TOTAL }, function(world, bodies)
      local all, armoured, plate = world:query(Body), world:query(Armour), world:spawn(Armour(1, 100))
      local system = tick(world, function(_, b)
        b.hp = 0
        for _, other in all:iter() do
          if other.x < b.x then b.hp = b.hp + 1 end
        end
        plate:get(Armour).value = plate:get(Armour).value + armoured:count()
        for _, entity in ipairs(armoured:entities()) do
          entity:get(Armour).weight = entity:get(Armour).weight + b.x
        end
      end)
      return system, bodies[10]:read(Body, "hp"), plate:read(Armour, "value", "weight")
    end)
  end)

  it("a tree, by recursion", function()
    check({ TOTAL, 20 + 40, 6765 }, function(world, bodies)
      for i = 2, SIZE do
        bodies[i]:set(ChildOf(bodies[i // 2]))
      end
      local function weigh(entity)
        local weight = entity:get(Body).x
        for _, child in ipairs(entity:children()) do
          weight = weight + weigh(child)
        end
        return weight
      end
      local function fib(n) return n < 2 and n or fib(n - 1) + fib(n - 2) end
      local system = tick(world, function(e, b)
        b.y, b.hp = weigh(e), fib(b.small % 21)
      end)
      return system, bodies[1]:read(Body, "y"), bodies[20]:read(Body, "y", "hp")
    end)
  end)
end)

describe("a scalar kernel reads and writes tables", function()
  it("in any fields", function()
    check({ { "rope", "gem 3", count = 2 }, { count = 0 } }, function(world, bodies)
      for i = 1, SIZE - 1 do
        bodies[i]:write(Body, "notes", { "torch", "rope", count = 1 })
      end
      local system = tick(world, function(_, b)
        local bag = b.notes
        if not bag then
          b.notes = { count = 0 }
          return
        end
        table.insert(bag, "gem " .. b.small)
        if table.remove(bag, 1) == "torch" then bag.count = bag.count + 1 end
      end)
      return system, bodies[3]:read(Body, "notes"), bodies[SIZE]:read(Body, "notes")
    end)
  end)

  it("in the resources", function()
    check({ { total = TOTAL, byParity = { [0] = 20, 20 } } }, function(world)
      world:resources().stale = true
      return tick(world, function(_, b)
        local resources = world:resources()
        local counts = resources.byParity or {}
        counts[b.small % 2] = (counts[b.small % 2] or 0) + 1
        resources.total, resources.byParity, resources.stale = (resources.total or 0) + b.x, counts, nil
      end),
        world:resources()
    end)
  end)

  it("in upvalues, with entities as keys and values, and assigns upvalues", function()
    check({ SIZE, 7, true, "40", 6 * SIZE }, function(world, bodies)
      local seen, order, weights, last, word, total = {}, {}, { a = 1, b = 2, c = 3 }, nil, nil, 0
      local system = tick(world, function(e, b)
        seen[e], order[#order + 1] = b.small, e
        last, word = e, tostring(b.small)
        for _, weight in pairs(weights) do
          total = total + weight
        end
      end)
      return system, #order, seen[order[7]], last == bodies[SIZE], word, total
    end)
  end)

  it("of a state machine with methods", function()
    check({ "rest", 3, "walk", 0.5 }, function(world, bodies)
      local Mind, states = {}, {}
      Mind.__index = Mind
      function Mind:enter(state)
        self.state, self.changes = state, self.changes + 1
      end
      function states.idle(mind) mind:enter "walk" end
      function states.rest() end
      function states.walk(mind, b, dt)
        b.y = dt
        if b.small % 2 == 0 then mind:enter "rest" end
      end
      local minds = {}
      local system = tick(world, function(e, b, dt)
        minds[e] = minds[e] or setmetatable({ state = "idle", changes = 1 }, Mind)
        states[minds[e].state](minds[e], b, dt)
      end)
      world:tick(0.5)
      world:tick(0.5)
      local second, third = minds[bodies[2]], minds[bodies[3]]
      return system, second.state, second.changes, third.state, bodies[3]:read(Body, "y")
    end)
  end)
end)

describe("a scalar kernel runs", function()
  it("query:each, with its extra arguments", function()
    check({ "#40", SIZE }, function(world, bodies)
      local function label(e, b, prefix, tag)
        b.state = prefix .. b.small
        e:set(tag)
      end
      local all = world:query(Body)
      local system = tick(world, { run = function() all:each(label, "#", Marked) end })
      return system, bodies[SIZE]:read(Body, "state"), world:query(Marked):count()
    end)
  end)

  it("a for loop, with the locals around it", function()
    check({ SIZE, true, SIZE }, function(world, bodies)
      local all, results = world:query(Body), {}
      local function work()
        local list, best = {}, nil
        for e in all:iter() do
          list[#list + 1], best = e:set(Marked), e
        end
        return #list, best == bodies[SIZE]
      end
      local system = tick(world, { run = function() results = { work() } end })
      return system, results[1], results[2], system:stats().rows
    end)
  end)

  it("a run function, which is not a row", function()
    check({ 1.5, 3, 0 }, function(world)
      local clock = 0
      local system = tick(world, {
        run = function(own, dt)
          clock = clock + dt
          own:spawn(Armour(clock))
        end,
      })
      world:tick(1)
      return system, clock, sum(world, Armour, "value") + 1, system:stats().rows
    end)
  end)

  it("a predicate, once for each row", function()
    check({ SIZE, 10, 10 }, function(world)
      local tested = {}
      local query = world:query(Body):where(function(e, b)
        tested[#tested + 1] = e
        return #tostring(b.small) == 2 and b.small < 20
      end)
      local system = tick(world, { query = query, each = function(e) e:set(Marked) end })
      return system, #tested, system:stats().rows, world:query(Marked):count()
    end)
  end)

  it("the function of index:pairs", function()
    check({ SIZE - 1, 99, 98, 0 }, function(world, bodies)
      local index, wrong = spatial.index2d(world, { component = Body }), 0
      local function touch(a, b, distance)
        local first, second = a:get(Body), b:get(Body)
        first.hp, second.hp = first.hp - 1, second.hp - 1
        if math.abs(distance - math.sqrt(17 / 16)) > 1e-9 then wrong = wrong + 1 end
      end
      local system = tick(world, { run = function() index:pairs(1.5, touch) end })
      return system, system:stats().rows, bodies[1]:read(Body, "hp"), bodies[2]:read(Body, "hp"), wrong
    end)
  end)

  it("the function of spawnMany", function()
    check({ 500, 500 * 501 // 2, 250 }, function(world)
      local function init(e, i)
        e:write(Armour, "value", i)
        if i % 2 == 0 then e:set(Marked) end
      end
      local system = tick(world, { run = function() world:spawnMany(500, Armour, init) end })
      return system, system:stats().rows, sum(world, Armour, "value"), world:query(Marked):count()
    end)
  end)
end)

describe("a scalar kernel runs an observer", function()
  --- `observe(world, say)` makes the observer, and `act(world, first, second)` is a scope that it hears of.
  local function hears(name, expected, observe, act)
    it(name, function()
      check({ expected, #expected }, function(world, bodies)
        local log = {}
        local observer = observe(world, function(text) log[#log + 1] = text end)
        act(world, bodies[1], bodies[2])
        return observer, { table.unpack(log) }, observer:stats().totalRows
      end)
    end)
  end

  hears("of a component", { "add 1 3.0", "add 2 4.0", "remove 1 4.0 false", "remove 2 5.0 true" }, function(world, say)
    return world:observe(Armour, {
      onAdd = function(e, armour)
        say(("add %d %s"):format(e:get(Body).small, armour.value))
        armour.value = armour.value + 1
      end,
      onRemove = function(e, armour, despawning)
        say(("remove %d %s %s"):format(e:get(Body).small, armour.value, despawning))
      end,
    })
  end, function(world, first, second)
    world:defer(function() return first:set(Armour(3)), second:set(Armour(4)) end)
    first:remove(Armour)
    second:despawn()
  end)

  hears("of a tag", { "true" }, function(world, say)
    return world:observe(Marked, { onAdd = function(_, tag) say(tostring(tag)) end })
  end, function(_, first) first:set(Marked) end)

  hears("of changes", { "n 0 5", "word  new", "n 5 6" }, function(world, say)
    return world:observe(
      Watched,
      { onChange = function(_, field, old, new) say(field .. " " .. old .. " " .. new) end }
    )
  end, function(world, first)
    first:set(Watched)
    world:defer(function()
      local watched = first:get(Watched)
      watched.n = 5
      watched.word = "new"
      watched.n = 6
    end)
  end)

  hears("of new edges", { "1 to 2 by 3.0" }, function(world, say)
    return world:observe(Likes, {
      onAdd = function(e, edge)
        say(e:get(Body).small .. " to " .. edge.target:get(Body).small .. " by " .. edge.amount)
      end,
    })
  end, function(_, first, second) first:set(Likes(second, { amount = 3 })) end)

  hears("of a query", { "in 2", "out 2" }, function(world, say)
    return world:observe(world:query(Body, Marked), {
      onAdd = function(e) say("in " .. e:get(Body).small) end,
      onRemove = function(e) say("out " .. e:get(Body).small) end,
    })
  end, function(_, _, second) second:set(Marked):remove(Marked) end)

  hears("of spawns and despawns", { "born 7 true", "died 1 false" }, function(world, say)
    return world:observe(world, {
      onSpawn = function(e) say(("born %d %s"):format(e:read(Body, "small"), e:alive())) end,
      onDespawn = function(e) say(("died %d %s"):format(e:read(Body, "small"), e:alive())) end,
    })
  end, function(world, first)
    world:spawn(Body { small = 7 })
    first:despawn()
  end)

  hears("of events that it emits itself", { "hit 98", "again 97" }, function(world, say)
    return world:observe(Hit, function(hit)
      local body = hit.victim:get(Body)
      body.hp = body.hp - hit.damage
      say(hit.word .. " " .. body.hp)
      if hit.damage > 1 then world:emit(Hit { victim = hit.victim, damage = hit.damage - 1, word = "again" }) end
    end)
  end, function(world, first) world:emit(Hit { victim = first, damage = 2, word = "hit" }) end)
end)
