-- A row of a scalar kernel is all or nothing: one that exits or raises is undone, and then interpreted.
local relics = require "relics"
local support = require "tests.spec.kernel.support"
local twins = require "tests.spec.kernel.twins"

-- The globals of a spec come through a metamethod, which calls functions that no kernel can.
local error, math, rawset, table, time = error, math, rawset, table, os.time
local Body, ChildOf, SIZE, tick = support.Body, relics.ChildOf, twins.SIZE, twins.tick

local Armour = relics.component("UndoArmour", { value = 1 }, { args = { "value" } })
local Marked = relics.component "UndoMarked"
local Watched = relics.component("UndoWatched", { n = 0 }, { monitored = true })
local Follows = relics.relationship("UndoFollows", { exclusive = true, fields = { gap = 0 } })
local Likes = relics.relationship("UndoLikes", { sparse = true, fields = { amount = 0 } })
local Ping = relics.event("UndoPing", { n = 0, payload = relics.field.any() })

--- Adds to `log` all that observers can hear.
local function listen(world, log)
  local function note(word)
    return function(e, ...) table.insert(log, ("%s %d %d"):format(word, e:id(), select("#", ...))) end
  end
  for _, type in ipairs { Armour, Marked, Follows, Likes } do
    world:observe(type, { onAdd = note("add " .. type:name()), onRemove = note("remove " .. type:name()) })
  end
  world:observe(world, { onSpawn = note "spawn", onDespawn = note "despawn" })
  world:observe(Watched, { onChange = function(_, _, old, new) table.insert(log, old .. " to " .. new) end })
  world:observe(Ping, function(ping) table.insert(log, { ping.n, ping.payload }) end)
end

-- Each changes the outcome if it happens twice, or is lost. `s` has the world, a `hub` entity and a table of `data`.
local count = 0
local EFFECTS = {
  ["writes its own fields"] = function(_, _, b)
    b.x, b.hp, b.single, b.awake = b.x * 2, b.hp - 1, b.single + 1, not b.awake
    b.slots[2], b.state = b.slots[2] + 1, b.state .. "!"
  end,
  ["writes an any field and an entity field"] = function(s, e, b)
    b.notes, b.friend = { b.notes or false }, b.friend and e or s.hub
  end,
  ["writes another entity"] = function(s) s.hub:write(Armour, "value", s.hub:read(Armour, "value") + 1) end,
  ["writes an observed field"] = function(s) s.hub:get(Watched).n = s.hub:get(Watched).n + 1 end,
  ["writes an edge"] = function(_, e) e:get(Follows).gap = e:get(Follows).gap + 1 end,
  spawns = function(s, e, b) b.friend = s.world:spawn("guard", Armour(b.x), ChildOf(e), Likes(s.hub)) end,
  ["spawns and despawns"] = function(s, _, b)
    local made = s.world:spawn(Marked)
    b.y = made:id()
    made:despawn()
  end,
  clones = function(s, _, b) b.friend = s.hub:clone() end,
  despawns = function(_, e, b)
    b.friend = nil
    if e:alive() then e:children()[1]:despawn() end
    e:despawn()
  end,
  ["sets and removes"] = function(_, e) return e:has(Marked) and e:remove(Marked) or e:set(Marked):remove(Armour) end,
  ["sets what it has staged"] = function(s)
    local armour = s.data.staged and s.hub:get(Body)
    s.hub:set(Body { hp = armour and armour.hp + 1 or 0 })
    s.data.staged = true
  end,
  patches = function(s) s.hub:patch(Armour { value = s.hub:get(Armour).value * 1.5 }) end,
  ["links and unlinks"] = function(s, e, b)
    b.hp = s.hub:countIncoming(Likes) + s.hub:countIncoming(Follows) * 100
    e:set(Likes(s.hub, { amount = b.hp })):remove(Follows)
  end,
  emits = function(s, _, b)
    s.world:emit(Ping { n = b.x })
    s.world:emit(Ping { n = -b.x, payload = { b.small } })
  end,
  ["draws from the world"] = function(s, _, b)
    b.y, b.hp = s.world:random(), s.world:random(1000)
  end,
  ["draws from math.random"] = function(_, _, b)
    b.y, b.hp = math.random(), math.random(1000)
  end,
  ["stores in tables"] = function(s, _, b)
    local data = s.data
    data.n, data[b.small], data.flip = (data.n or 0) + 1, not data[b.small], not data.flip or nil
    rawset(data, "raw", (data.raw or "") .. "r")
    s.world:resources().n = (s.world:resources().n or 0) + 1
  end,
  ["inserts and removes"] = function(s, _, b)
    table.insert(s.data.list, 1, b.small)
    table.insert(s.data.list, -b.small)
    b.hp = table.remove(s.data.list, 2)
  end,
  ["assigns an upvalue"] = function(_, _, b)
    count = count + 1
    b.hp = count
  end,
}

--- Plays `effect` on every row, and then `finish()` on every fifth.
local function play(effect, finish)
  return twins.play(function(world, bodies)
    local s, log = { world = world, hub = world:spawn(Armour, Watched), data = { list = { 0 } } }, {}
    world:prefab("guard", Marked)
    for _, body in ipairs(bodies) do
      world:spawn(ChildOf(body:set(Follows(s.hub), Armour)))
    end
    listen(world, log)
    world:onError(function(message) log.error = message:match "[^\n]*" end)
    count = 0
    local system = tick(world, function(e, b)
      local isLast = b.small % 5 == 0
      effect(s, e, b)
      if isLast then finish() end
    end)
    return system, log, s.data, count
  end)
end

for name, effect in pairs(EFFECTS) do
  describe("a row that " .. name, function()
    it("and then exits does it once", function()
      local stats = play(effect, function() time() end)
      support.assertScalar(stats, SIZE // 5)
      assert.same({ 1, "calls time" }, { #stats.sites, stats.reason })
    end)

    it("and then raises does it once", function()
      local stats, log = play(effect, function() error "on purpose" end)
      assert.same({ "scalar", 4 }, { stats.tier, stats.rows })
      assert.matches("on purpose", log.error)
    end)
  end)
end

describe("an exit after effects", function()
  it("in an observer, a run function or a callback repeats none of them", function()
    local _, log, values = twins.play(function(world)
      local log = {}
      local function work(word, n)
        table.insert(log, word .. n)
        world:spawn(Armour(n))
        if n == 2 then time() end
      end
      local function init(_, i) work("init", i) end
      world:observe(Ping, function(ping) work("ping", math.floor(ping.n)) end)
      world:system("first", { run = function() work("run", 2) end })
      local system = tick(world, {
        run = function()
          world:spawnMany(3, Marked, init)
          for n = 1, 3 do
            world:emit(Ping { n = n })
          end
        end,
      })
      return system, log, world:query(Armour):column(Armour, "value"):toTable()
    end)
    assert.same({ "run2", "init1", "init2", "init3", "ping1", "ping2", "ping3" }, log)
    assert.same({ 2, 1, 2, 3, 1, 2, 3 }, values)
  end)

  it("in a for loop puts back the locals around it", function()
    local stats, total, word = twins.play(function(world)
      local all, results = world:query(Body), {}
      local system = tick(world, {
        run = function()
          local total, word = 0, ""
          for _, b in all:iter() do
            total, word = total + b.small, word .. "x"
            if b.small % 5 == 0 then time() end
          end
          results = { total, word }
        end,
      })
      return system, table.unpack(results)
    end)
    support.assertScalar(stats, SIZE // 5)
    assert.same({ SIZE * (SIZE + 1) // 2, ("x"):rep(SIZE) }, { total, word })
  end)
end)

describe("the message and traceback are the interpreter's when a row", function()
  local function deep(n) return n == 0 and error "deep" or 1 + deep(n - 1) end
  local FAULTS = {
    ["calls error"] = { "on purpose", function() error "on purpose" end },
    ["fails an assertion"] = {
      "not so",
      load "local assert = assert return function(_, b) assert(b.x < 0, 'not so') end"(),
    },
    ["fails deep in a recursion"] = { "deep", function(_, b) b.hp = deep(b.small) end },
    ["indexes nil"] = { "attempt to index a nil value", function(e, b) b.x = e:get(Armour).value end },
    ["adds nil"] = { "attempt to perform arithmetic", function(_, b) b.x = b.x + b.notes end },
    ["divides by zero"] = { "attempt to", function(_, b) b.hp = 1 // (b.small - 7) end },
    ["compares unlike values"] = { "attempt to compare", function(_, b) b.awake = b.state < b.x end },
    ["stores under a NaN"] = { "index is NaN", function(_, b) b.notes = { [b.x * 0 / 0] = 1 } end },
    ["inserts out of bounds"] = { "position out of bounds", function(_, b) table.insert({}, b.small, 1) end },
    ["overflows a field"] = { "relics[bad_value]", function(_, b) b.small = b.small * 100 end },
    ["names no field"] = { "relics[unknown_", function(e) e:set(Armour { vaule = 1 }) end },
    ["reads a missing component"] = { "relics[missing_component]", function(e) e:read(Armour, "value") end },
    ["makes a cycle"] = { "relics[cycle]", function(e) e:set(ChildOf(e)) end },
    ["spawns an unknown prefab"] = { "relics[unknown_name]", function(e) e:world():spawn "nobody" end },
    ["sets on a dead entity"] = {
      "relics[dead_entity]",
      function(_, _, dead) dead:set(Marked) end,
    },
  }

  -- Each calls `row(entity, body)` for all bodies, and returns the system or observer.
  local ENTRIES = {
    each = function(world, row) return world:system("subject", { query = world:query(Body), each = row }) end,
    iter = function(world, row)
      local all = world:query(Body)
      return world:system("subject", {
        run = function()
          for e, b in all:iter() do
            row(e, b)
          end
        end,
      })
    end,
    run = function(world, row, bodies)
      return world:system("subject", {
        run = function()
          for i = 1, SIZE do
            row(bodies[i], bodies[i]:get(Body))
          end
        end,
      })
    end,
    observer = function(world, row)
      world:system("mark", { query = world:query(Body), each = function(e) e:set(Watched) end })
      return world:observe(Watched, { onAdd = function(e) row(e, e:get(Body)) end })
    end,
  }

  for name, fault in pairs(FAULTS) do
    it(name, function()
      local text, fail = fault[1], fault[2]
      for entry, enter in pairs(ENTRIES) do
        local stats, message = twins.play(function(world, bodies)
          local dead = world:spawn()
          dead:despawn()
          local subject = enter(world, function(e, b)
            b.y = 1
            if b.small == 7 then fail(e, b, dead) end
          end, bodies)
          return subject, select(2, coroutine.resume(coroutine.create(world.tick), world, 1))
        end)
        assert.matches(text, message, 1, true)
        assert.matches("stack traceback", message)
        assert.equal(entry == "run" and "interpreted" or "scalar", stats.tier, entry)
      end
    end)
  end
end)

describe("a scalar kernel sees one", function()
  it("table through an upvalue, a field, the resources and an any field", function()
    twins.check({ 4 * SIZE, 4 * SIZE }, function(world, bodies)
      local shared = { n = 0 }
      local holder = { inner = shared }
      world:resources().shared = shared
      for _, body in ipairs(bodies) do
        body:get(Body).notes = shared
      end
      local system = tick(world, function(_, b)
        shared.n = shared.n + 1
        holder.inner.n = holder.inner.n + 1
        world:resources().shared.n = world:resources().shared.n + 1
        b.notes.n = b.notes.n + 1
        b.hp = shared.n
      end)
      return system, shared.n, bodies[SIZE]:read(Body, "hp")
    end)
  end)

  it("field by its name and by a computed key", function()
    twins.check({ 2 * SIZE, 1 }, function(world, bodies)
      local state, keys = { n = 0 }, { "n" }
      local system = tick(world, function(_, b)
        local before = state.n
        state[keys[b.small // 100 + 1]] = before + 1
        b.hp = state.n - before
        state.n = state.n + 1
      end)
      return system, state.n, bodies[SIZE]:read(Body, "hp")
    end)
  end)

  it("table after another has taken its place", function()
    twins.check({ { n = 20 }, { n = 20 } }, function(world)
      local first, second = { n = 0 }, { n = 0 }
      local holder = { current = first }
      local system = tick(world, function()
        holder.current.n = holder.current.n + 1
        holder.current = holder.current == first and second or first
      end)
      return system, first, second
    end)
  end)

  it("upvalue through its own function and through closures in a table", function()
    twins.check({ 3 * SIZE, 3 * SIZE }, function(world, bodies)
      local n = 0
      local tools = { function() n = n + 1 end, function() n = n + 1 end, read = function() return n end }
      local system = tick(world, function(_, b)
        n = n + 1
        tools[b.small % 2 + 1]()
        n = n + 1
        b.hp = tools.read()
      end)
      return system, n, bodies[SIZE]:read(Body, "hp")
    end)
  end)

  it("variable for each closure of one function", function()
    twins.check({ SIZE + 1, 2 * SIZE + 1 }, function(world)
      local function newCounter()
        local n = 0
        return function()
          n = n + 1
          return n
        end
      end
      local once, twice = newCounter(), newCounter()
      return tick(world, function() return twice(), once(), twice() end), once(), twice()
    end)
  end)

  it("component through its row, its entity and an entity field", function()
    twins.check({ 104, 104 }, function(world, bodies)
      local system = tick(world, function(e, b)
        b.friend = e
        local again = b.friend:get(Body)
        b.hp = b.hp + 1
        again.hp = again.hp + 1
        e:write(Body, "hp", e:read(Body, "hp") + 1)
        b.hp = b.hp + 1
        b.y = again.hp
      end)
      return system, bodies[9]:read(Body, "hp", "y")
    end)
  end)
end)
