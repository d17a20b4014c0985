-- Queries, predicates and other calls back into a script, inside the rows of scalar kernels.
local relics = require "relics"
local support = require "tests.spec.kernel.support"

-- The globals of a spec come through a metamethod, which a kernel cannot call.
local error, ipairs, pcall, select, setmetatable, string, table =
  error, ipairs, pcall, select, setmetatable, string, table
local collectgarbage, getinfo = collectgarbage, debug.getinfo
local Body = support.Body

local Probe = relics.component("NestedProbe", { n = relics.field.i32(0) })
local Armour = relics.component("NestedArmour", { value = 0 }, { monitored = true })
local Marked = relics.component "NestedMarked"
local Knows = relics.relationship("NestedKnows", { fields = { weight = 0 } })

local BODIES, PROBES = 60, 6

local function populate(compile)
  local world, bodies = support.world(BODIES, { compile = compile })
  for i, body in ipairs(bodies) do
    if i % 3 == 0 then body:set(Armour { value = i }) end
    if i % 4 == 0 then body:set(Marked) end
  end
  for n = 1, PROBES do
    world:spawn(
      Probe { n = n },
      Knows(bodies[n], { weight = 1 }),
      Knows(bodies[n + 10], { weight = 2 }),
      Knows(bodies[n + 20], { weight = 3 })
    )
  end
  return world, bodies
end

--- Runs the system that `make(world, note, bodies)` describes, or its `each` over the probes, for two ticks in a
--- scalar kernel and in Lua. Checks that they agree, and returns the kernel's stats and what it has noted.
local function both(make)
  local outcomes, stats = {}, nil
  for i, compile in ipairs { "scalar", "never" } do
    local world <close>, bodies = populate(compile)
    local notes = {}
    local function note(...)
      for n = 1, select("#", ...) do
        notes[#notes + 1] = select(n, ...) or false
      end
    end
    local made = make(world, note, bodies)
    local system =
      world:system("subject", type(made) == "table" and made or { query = world:query(Probe), each = made })
    for _ = 1, 2 do
      local _, message = pcall(world.tick, world, 1)
      note(message and tostring(message):match "[^\n]*")
      collectgarbage()
    end
    for n, value in ipairs(notes) do
      notes[n] = type(value) == "userdata" and "entity " .. value:id() or value
    end
    outcomes[i], stats = { notes, world:hash() }, stats or system:stats()
  end
  assert.same(outcomes[2], outcomes[1])
  return stats, outcomes[1][1]
end

local function compiles(make)
  local stats, notes = both(make)
  assert.same({ "scalar", 0, {} }, { stats.tier, stats.totalExits, stats.totalSites })
  return notes
end

local function exits(reason, make)
  local site = both(make).totalSites[1]
  assert.equal(reason, site and site.reason)
  return site
end

local function far(world)
  return world:query(Body):where(function(_, body) return body.x > 50 end)
end

describe("a query with predicates, inside a row", function()
  it("is looped over", function()
    local notes = compiles(function(world, note)
      local calls = 0
      local query = world
        :query(Body, relics.optional(Armour))
        :where(function(_, body)
          calls = calls + 1
          return body.x > 50
        end)
        :where(function(_, _, armour) return armour end)
      return function(_, probe)
        local sum = 0
        for _, body, armour in query:iter() do
          if armour.value == 60 then break end
          sum, body.y = sum + armour.value, probe.n
        end
        note(sum, calls)
      end
    end)
    assert.same({ 51 + 54 + 57, BODIES }, { notes[1], notes[2] })
  end)

  for name, refine in pairs {
    plain = function(world) return world:query(Body) end,
    filtered = far,
    empty = function(world) return far(world):with(Probe) end,
    sorted = function(world) return far(world):sortedBy(Body, "y") end,
    changed = function(world) return far(world):changed(Armour) end,
  } do
    it("is counted, listed and searched after staged changes: " .. name, function()
      compiles(function(world, note, bodies)
        local query = refine(world)
        return function(_, probe)
          bodies[49 + probe.n]:despawn()
          local first, body = query:first()
          local all = query:entities()
          note(query:count(), #all, all[1], all[#all], first, body and body.x, select("#", query:first()))
          note(query:contains(bodies[60]), query:contains(bodies[1]), query:contains(bodies[51]))
        end
      end)
    end)
  end

  it("may be that of a lazy index, or have sets", function()
    compiles(function(world, note, bodies)
      local index = world:createIndex("far", far(world))
      local chosen = far(world):withIndex { bodies[55], bodies[2], bodies[52] }
      return function()
        note(index:count(), index:contains(bodies[51]), index:entities()[2], chosen:count(), (chosen:first()))
        for entity in index:iter() do
          note(entity)
        end
      end
    end)
  end)

  it("may be made anew for each tick", function()
    compiles(function(world, note)
      local query, limit = nil, 0
      world:system("before", {
        run = function()
          local own = limit + 20
          query, limit = world:query(Body):where(function(_, body) return body.x < own end), own
        end,
      })
      return function() note(query:count()) end
    end)
  end)

  it("undoes its predicates' effects when one raises, and blames that line", function()
    local line = support.line(5)
    local site = exits("raises an error, or has a number out of the usual range", function(world, note)
      local query = world:query(Body):where(function(entity, body)
        body.hp = body.hp + 1
        entity:set(Marked)
        return body.x < 30 or error "too far"
      end)
      return function() note(pcall(query.count, query)) end
    end)
    assert.equal(line, site.line)
  end)

  it("makes no Lua garbage", function()
    local world <close>, bodies = populate "scalar"
    local query, total = far(world), 0
    for _ = 1, 500 do
      world:spawn(Probe)
    end
    world:system("subject", {
      query = world:query(Probe),
      each = function()
        total = total + query:count() + #query:entities() + select(2, query:first()).x
        if query:contains(bodies[60]) then world:query(Armour):each(function() total = total + 1 end) end
      end,
    })
    collectgarbage "stop"
    finally(function() collectgarbage "restart" end)
    world:tick(1)
    local before = collectgarbage "count"
    world:tick(1)
    assert.is_true(collectgarbage "count" - before < 4)
  end)
end)

describe("query:each, inside a row", function()
  it("calls a closure with the row's locals, and extra arguments", function()
    local notes = compiles(function(world, note)
      local query = far(world)
      return function(self, probe)
        local sum = 0
        query:each(function(entity, body, edges, step)
          sum = sum + body.x * step + edges[2].weight
          if body.small == 50 + probe.n then entity:despawn() end
        end, self:outgoing(Knows), 2)
        note(sum)
      end
    end)
    assert.equal(555 * 2 + 20, notes[1])
  end)

  it("leaves a view that is kept after the loop to the interpreter", function()
    exits("uses a loop's view, or a local function, after its scope has ended", function(world, note)
      local query = far(world)
      return function()
        local kept
        query:each(function(_, body) kept = body end)
        note(pcall(function() return kept.x end))
      end
    end)
  end)

  it("leaves a long loop that may be a vector kernel to run by itself", function()
    for count, tier in pairs { [100] = "scalar", [1000] = "interpreted" } do
      local world <close> = support.world(count)
      local query, sum = world:query(Body), 0
      world:spawn(Probe)
      local function add(_, body) sum = sum + body.x end
      local stats = support.tick(world, function() query:each(add) end, world:query(Probe))
      assert.same({ tier, count * (count + 1) / 2 }, { stats.tier, sum })
    end
  end)

  it("blames the script's line for a query that it cannot loop over", function()
    local line = support.line(4)
    local site = exits("loops over a query that has a `changed` term", function(world, note)
      local query = world:query(Body):changed(Armour)
      return function()
        query:each(function(entity) note(entity) end)
      end
    end)
    assert.equal(line, site.line)
  end)
end)

describe("a query that a row makes", function()
  it("is refined by terms and by closures", function()
    local notes = compiles(function(world, note)
      local base = far(world)
      return function(_, probe)
        note(world:query(Body, Armour):with(Marked):count(), world:query(Body):without(Marked, Armour):count())
        note(base:any(Marked, Armour):count())
        local limit = probe.n * 5
        local near = world:query(Body):where(function(_, body) return body.x < limit end)
        for entity in near:with(Marked):iter() do
          note(entity)
        end
        limit = 2
        note(near:count())
      end
    end)
    assert.same({ 5, 30, 6 }, { notes[1], notes[2], notes[3] })
  end)

  it("follows the query that it refines", function()
    compiles(function(world, note)
      local bases = { world:query(Body), far(world), world:query(Armour) }
      return function(_, probe) note(bases[probe.n % 3 + 1]:with(Marked):count()) end
    end)
  end)

  it("is a new one each time to a script that can tell", function()
    exits("stores a query that it has made", function(world, note)
      local last
      return function()
        local previous = last
        last = world:query(Body)
        note(previous == last)
      end
    end)
    exits("compares a query that it has made", function(world, note)
      local function make() return world:query(Body) end
      return function() note(make() == make()) end
    end)
    exits("refines a query that has a `changed` term", function(world, note)
      local query = world:query(Armour):changed(Armour)
      query:each(function() end)
      return function()
        note(query:where(function() return true end):count())
      end
    end)
  end)

  it("raises for a bad term even if it is not used", function()
    exits("raises an error, or has a number out of the usual range", function(world, note)
      return function() note((pcall(world.query, world, Knows))) end
    end)
  end)
end)

describe("world:forEachRelationship, inside a row", function()
  it("skips the edges that its function removes", function()
    local notes = compiles(function(world, note, bodies)
      return function(self, probe)
        world:forEachRelationship(self, Knows, function(edge)
          note(edge.weight, edge.target)
          self:remove(Knows, bodies[probe.n + 10])
        end)
      end
    end)
    assert.same({ 1, 3 }, { notes[1], notes[3] })
  end)
end)

describe("the predicates of a call from interpreted code", function()
  local function interpreted(body)
    return { run = function() body(getinfo(1, "l")) end }
  end

  it("run in a kernel", function()
    local stats, notes = both(function(world, note, bodies)
      local query = far(world)
      return interpreted(function()
        bodies[51]:despawn()
        note(query:count(), #query:entities(), (query:first()))
        query:set(Armour { value = 1 })
        query:remove(Marked)
        query:with(Armour):despawn()
      end)
    end)
    assert.same({ "scalar", 0, {} }, { stats.totalTier, stats.totalExits, stats.totalSites })
    assert.same({ 10, 10 }, { notes[1], notes[2] })
  end)

  it("run once for each row, also if some exit or change later rows", function()
    local stats = both(function(world, note, bodies)
      local calls = 0
      local query = world:query(Body):where(function(_, body)
        calls = calls + 1
        if body.small % 20 == 1 then bodies[body.small + 1]:despawn() end
        return body.small % 10 == 0 and getinfo(1, "l") or body.small % 7 == 2
      end)
      return interpreted(function() note(query:count(), calls, query:entities()[1], calls, (query:first()), calls) end)
    end)
    assert.same({ "scalar", "calls getinfo" }, { stats.tier, stats.sites[1].reason })
  end)
end)

describe("a scalar kernel", function()
  it("calls __eq, __lt and __le", function()
    compiles(function(_, note)
      local Rank = {}
      local function level(a) return a == 3 and 3 or a.level end
      function Rank.__eq(a, b) return note "eq" or a.level == b.level and "same" end
      function Rank.__lt(a, b) return level(a) < level(b) end
      function Rank.__le(a, b)
        if level(a) <= level(b) then return 0 end
      end
      local middle, plain = setmetatable({ level = 3 }, Rank), { level = 2 }
      return function(_, probe)
        local own = setmetatable({ level = probe.n }, Rank)
        note(own == middle, own ~= middle, own == own, plain == own, own == 3)
        note(own < middle, own <= middle, own > middle, plain >= own, own > 3, 3 <= own)
      end
    end)
  end)

  it("repeats strings, unless that would take long", function()
    compiles(function(_, note)
      return function(_, probe) note(("ab"):rep(probe.n - 2), string.rep("x", probe.n, ", ")) end
    end)
    exits("repeats a string too many times", function(_, note)
      return function() note(#("x"):rep(100000)) end
    end)
  end)

  it("moves elements either way, and between tables", function()
    compiles(function(_, note)
      local list = { 1, 2, 3, 4, 5, 6, 7, 8, 9 }
      return function(_, probe)
        note(table.concat(table.move(list, 3, 5, probe.n)), table.concat(table.move(list, probe.n, 4, 1, {})))
      end
    end)
  end)

  it("sorts with Lua's own comparisons, and its order of equal elements", function()
    compiles(function(world, note)
      return function(_, probe)
        for length = 0, 12 * probe.n, probe.n do
          local list = {}
          for i = 1, length do
            list[i] = world:random(1000)
          end
          table.sort(list, function(a, b) return note(a - b) or a % 7 < b % 7 end)
          note(table.concat(list, " "))
          table.sort(list)
          note(table.concat(list, " "))
        end
      end
    end)
  end)

  it("leaves an order that is not valid to the interpreter", function()
    exits("raises an error, or has a number out of the usual range", function(_, note)
      return function()
        note(pcall(table.sort, { 1, 1, 1, 1, 1 }, function(a, b) return a <= b end))
      end
    end)
  end)
end)

describe("a row", function()
  it("includes disabled entities in a query", function()
    local notes = compiles(function(world, note, bodies)
      bodies[4]:disable()
      local marked = world:query(Body):with(Marked)
      return function()
        note(marked:count(), marked:includeDisabled():count(), world:query(Body):includeDisabled():with(Marked):count())
      end
    end)
    assert.same({ 14, 15, 15 }, { notes[1], notes[2], notes[3] })
  end)

  local function acquaintances(world) return world:match { { "probe", Knows, "body" }, { "body", Marked } } end

  it("counts a pattern's answers, and finds the first", function()
    local notes = compiles(function(world, note, bodies)
      local pattern, fact = acquaintances(world), world:match { { bodies[4], Marked } }
      local gone = world:spawn()
      gone:despawn()
      return function(probe)
        note(pattern:count(), pattern:count { probe = probe }, pattern:count { body = gone }, fact:first())
        local _, body = pattern:first { probe = probe }
        if body then body:remove(Marked) end
        note(pattern:first { probe = probe })
        note(pattern:first())
      end
    end)
    assert.same({ 4, 0, 0, true }, { table.unpack(notes, 1, 4) })
  end)

  it("runs a search of many slices", function()
    local notes = compiles(function(world, note)
      local pattern = world:match { { "a", Body }, { "b", Body }, { "c", Marked }, { "a", Knows, "c", absent = true } }
      return function() note(pattern:count()) end
    end)
    assert.equal(BODIES * BODIES * 15, notes[1])
  end)

  it("leaves a pattern's predicates, other tables and errors to the interpreter", function()
    exits("uses a pattern that has a predicate", function(world, note)
      local pattern = acquaintances(world):where(function(_, body) return body:has(Armour) end)
      return function() note(pattern:count()) end
    end)
    exits("binds a pattern's variables with a table that it has not just made", function(world, note, bodies)
      local pattern, bound = acquaintances(world), { body = bodies[4] }
      return function() note(pattern:count(bound)) end
    end)
    for expected, bind in pairs {
      ["did you mean 'probe'"] = function(probe) return { prob = probe } end,
      ["must be bound to an entity"] = function() return { probe = 1 } end,
    } do
      local _, notes = both(function(world)
        local pattern = acquaintances(world)
        return function(probe) pattern:first(bind(probe)) end
      end)
      assert.matches(expected, notes[1])
    end
  end)
end)
