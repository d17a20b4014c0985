-- Queries keep summaries, orders and lists of edges between uses. After every kind of change, their answers must be
-- those that are worked out here from scratch.
local helper = require "tests.spec.helper"
local relics = require "relics"

local field, ChildOf, via = relics.field, relics.ChildOf, relics.via
local Mood = relics.component("KeptMood", { v = 0 }, { monitored = true })
local Pose = relics.component("KeptPose", { v = 0 }, { monitored = true })
local Key = relics.component("KeptKey", { x = 0, n = field.i8(0), name = "" })
local Team = relics.component("KeptTeam", { n = 0 }, { shared = true })
local Hidden = relics.component "KeptHidden"
local Other = relics.component "KeptOther"
local Holds = relics.relationship("KeptHolds", { sparse = true, reverseIndex = true })
local Likes = relics.relationship("KeptLikes", { reverseIndex = true })

local world, serial
after_each(function() helper.finish(world) end)

local function random(...) return world:random(...) end

--- A value that no row has had, so that a row has changed exactly if its value has.
local function fresh()
  serial = serial + 1
  return serial
end

local function key()
  local x = random(30) == 1 and 0 / 0 or random(-40, 40) / 2
  return Key { x = x, n = random(-3, 3), name = ("ab"):rep(random(0, 3)) }
end

local function spawn()
  local entity = world:spawn(Mood { v = fresh() }, Pose { v = fresh() }, key())
  if random(8) == 1 then entity:set(Team { n = random(3) }) end
  return entity
end

--- Every kind of change. `pick` gives a live entity.
local changes = {
  function(pick) pick():set(Mood { v = fresh() }) end,
  function(pick) pick():set(Pose { v = fresh() }) end,
  function(pick) pick():set(Mood { v = fresh() }, Pose { v = fresh() }) end,
  function(pick) pick():remove(({ Mood, Pose, Key, Hidden })[random(4)]) end,
  function(pick) pick():set(({ Hidden, Other, key() })[random(3)]) end,
  function(pick) pick():set(Holds(pick())) end,
  function(pick) pick():set(Likes(pick())) end,
  function(pick) pick():despawn() end,
  function(pick) spawn():set(ChildOf(pick())) end,
  function(pick)
    local child, parent = pick(), pick()
    if parent:id() % 2 ^ 32 < child:id() % 2 ^ 32 then pcall(child.set, child, ChildOf(parent)) end
  end,
  function()
    local edge = ({ Holds, ChildOf, Likes })[random(3)]
    local sources = world:query():with(edge):entities()
    if sources[1] then sources[random(#sources)]:remove(edge) end
  end,
  function() world:spawn(Other):despawn() end,
  function() world:spawnMany(random(70), Mood { v = fresh() }, key()) end,
  function()
    local entity = world:query():with(Hidden):first()
    if entity then entity:remove(Hidden) end
  end,
  function() world:query(Mood):with(Hidden):remove(Hidden) end,
  function() world:query(Mood):with(Other):set(Hidden) end,
  function() world:query(Mood):with(Other):column(Mood, "v"):fill(fresh()) end,
  function() world:query(Pose):with(Hidden):set(Pose { v = fresh() }) end,
  function() -- A vector kernel.
    world:query(Mood, Key):each(function(_, mood, at, x, v)
      if at.x == x then mood.v = v end
    end, random(-40, 40) / 2, fresh())
  end,
  function() -- The same over a list.
    world:query(Pose, Key):sortedBy(Key, "x"):each(function(_, pose, at, x, v)
      if at.x == x then pose.v = v end
    end, random(-40, 40) / 2, fresh())
  end,
  function() -- Rows that a kernel begins, undoes and leaves to the interpreter.
    world:query(Mood, Key):each(function(entity, mood, at, x, v)
      if at.x == x then
        mood.v = v
        entity:set(Other)
        coroutine.running()
      end
    end, random(-40, 40) / 2, fresh())
  end,
  function()
    world:query(Key):each(function(_, at) at.x = at.x + world:random(-1, 1) / 2 end)
  end,
}

--- Plays rounds of changes, and calls `check` after each. `check` is told when the world has been restored.
local function play(size, rounds, check)
  local migrations = 0
  for _ = 1, size do
    spawn()
  end
  for round = 1, rounds do
    local all = world:query():entities()
    local function pick()
      local entity = all[random(#all)]
      return entity:alive() and entity or spawn()
    end
    helper.modes[random(2)].run(world, function()
      for _ = 1, random(0, 4) do
        changes[random(#changes)](pick)
      end
    end)
    local restored = round % 41 == 0
    if restored then world:restore(world:snapshot()) end
    if round % 17 == 0 then world:compact() end
    if round % 29 == 0 then
      migrations = migrations + 1
      relics.component("KeptMood", { v = 0, a = migrations % 2 == 1 and 0 or nil }, { monitored = true })
      relics.component("KeptKey", { x = 0, a = migrations % 2 == 1 and 0 or nil, n = field.i8(0), name = "" })
    end
    check(restored)
  end
end

--- The matches in the order of the tables, found by testing every entity.
local function tested(query)
  local matches = {}
  for _, entity in ipairs(world:query():entities()) do
    if query:contains(entity) then matches[#matches + 1] = entity end
  end
  return matches
end

local function idsOf(entities) return table.concat(helper.ids(entities), " ") end

local function assertSame(expected, actual, what) assert(idsOf(expected) == idsOf(actual), tostring(what)) end

local function begin(seed)
  world, serial = relics.newWorld { seed = seed }, 0
end

describe("a changed query", function()
  for seed, size in ipairs { 40, 300, 2300 } do
    it("reports exactly the unseen changes among " .. size, function()
      begin(seed)
      local base = world:query()
      local readers = {
        { base, Mood },
        { base, Mood, Pose },
        { base:without(Hidden), Mood },
        { base:without(Hidden), Pose, Mood },
        { base:without(Holds), Mood },
        { base:with(Holds), Mood },
        { base:with(via(ChildOf, Key)), Pose },
        { base:where(function(entity) return not entity:has(Hidden) end), Mood },
      }
      for _, reader in ipairs(readers) do
        reader.query, reader.seen = reader[1]:changed(table.unpack(reader, 2)), { [Mood] = {}, [Pose] = {} }
      end

      local function consume(reader)
        local expected = {}
        for _, entity in ipairs(reader[1]:with(table.unpack(reader, 2)):entities()) do
          local changed = true
          for i = 2, #reader do
            local seen, value = reader.seen[reader[i]], entity:read(reader[i], "v")
            changed, seen[entity:id()] = changed and seen[entity:id()] ~= value, value
          end
          if changed then expected[#expected + 1] = entity end
        end
        assertSame(expected, reader.query:entities(), reader.query)
        assertSame(expected, helper.collect(reader.query:iter()), reader.query)
      end

      play(size, size > 1000 and 60 or 300, function(restored)
        for _, reader in ipairs(readers) do
          if restored then reader.seen = { [Mood] = {}, [Pose] = {} } end
          if random(2) == 1 then consume(reader) end
        end
      end)
    end)
  end

  it("finds from changed targets what it finds by testing every match", function()
    begin(4)
    local base, twins = world:query(), {}
    for i, query in ipairs {
      base:changed(via(ChildOf, Mood)),
      base:without(Hidden):changed(via(ChildOf, Mood)),
      base:with(Pose):changed(via(ChildOf, Mood), via(ChildOf, Pose)),
    } do
      twins[i] = { query, query:withoutIndex {} }
    end
    local parents, reported = { spawn(), spawn(), spawn() }, 0
    for i = 1, 60 do
      parents[#parents + 1] = spawn()
      parents[#parents]:set(ChildOf(parents[random(i)]), i % 4 == 0 and Hidden or Other)
    end
    play(200, 300, function()
      for _, twin in ipairs(twins) do
        if random(2) == 1 then
          local expected = helper.collect(twin[2]:iter())
          assertSame(expected, helper.collect(twin[1]:iter()), twin[1])
          reported = reported + #expected
        end
      end
    end)
    assert.is_true(reported > 200)
  end)

  it("finds the rows that the threads of a kernel have changed", function()
    world = relics.newWorld { threads = 3 }
    world:spawnMany(60000, Mood, Key, function(entity, i) entity:write(Key, "x", i % 7001) end)
    local changed = world:query():changed(Mood)
    changed:each(function() end)
    for x = 1, 3 do
      world:query(Mood, Key):each(function(_, mood, at)
        at.n = math.floor(math.sin(at.x) + math.cos(at.x))
        if at.x == x * 2000 then mood.v = x end
      end)
      local expected = world:query(Mood):where(function(_, mood) return mood.v == x end):entities()
      assert.is_true(#expected >= 8)
      assertSame(expected, helper.collect(changed:iter()))
    end
  end)
end)

describe("an ordered query", function()
  local function depthOf(entity)
    local parent = entity:target(ChildOf)
    return parent and depthOf(parent) + 1 or 1
  end

  local function sorted(order)
    local rows = {}
    for i, entity in ipairs(tested(order.of)) do
      local value = order.type and entity:has(order.type) and entity:read(order.type, order.field)
      local depth = order.parents and depthOf(entity) or 0
      rows[i] = { entity = entity, position = i, depth = depth, value = value == value and value or false }
    end
    table.sort(rows, function(a, b)
      if a.depth ~= b.depth then return a.depth < b.depth end
      if a.value == b.value then return a.position < b.position end
      if not (a.value and b.value) then return not b.value end
      return (a.value < b.value) == (order.way ~= "desc")
    end)
    return helper.map(rows, function(row) return row.entity end)
  end

  it("breaks ties by the present order of a target's edges", function()
    begin(1)
    local target = world:spawn()
    local first, second = world:spawn(Holds(target)), world:spawn(Holds(target))
    local base = world:query(relics.targeting(Holds, target))
    local query = base:parentsFirst(ChildOf)
    for _ = 1, 2 do
      assertSame({ first, second }, query:entities())
    end
    world:defer(function()
      first:remove(Holds):set(Holds(target))
      assertSame({ second, first }, base:entities())
      assertSame({ second, first }, query:entities())
    end)
  end)

  for seed, size in ipairs { 10, 400 } do
    it("gives a stable sort of its " .. size .. " matches", function()
      begin(seed)
      local base = world:query(Mood)
      local orders = {
        { of = base, type = Key, field = "x" },
        { of = base:without(Hidden), type = Key, field = "n", way = "desc" },
        { of = base:without(Holds), type = Key, field = "name", way = "desc" },
        { of = base, type = Team, field = "n" },
        { of = base, parents = true },
        { of = base:with(Hidden), parents = true },
        { of = base:with(via(ChildOf, Pose)), parents = true },
        { of = base, parents = true, type = Key, field = "name" },
      }
      for _, order in ipairs(orders) do
        order.query = order.parents and order.of:parentsFirst(ChildOf) or order.of
        if order.type then order.query = order.query:sortedBy(order.type, order.field, order.way) end
      end
      play(size, 150, function()
        for i, order in ipairs(orders) do
          if random(3) > 1 then assertSame(sorted(order), order.query:entities(), i) end
        end
      end)
    end)
  end
end)

--- Queries whose matches depend on edges.
local function relational()
  local base = world:query(Mood)
  return {
    base:with(Holds),
    base:without(Hidden):withIncoming(Holds),
    base:withIncoming(Likes),
    base:any(Holds, ChildOf),
    base:any(Hidden, Holds),
    base:with(ChildOf):without(Holds),
    base:with(via(ChildOf, Hidden)),
    base:with(via(ChildOf, Holds)),
    base:without(via(ChildOf, Key)),
  }
end

describe("a query that needs a rare edge", function()
  it("has the matches of its tables, in their order", function()
    begin(1)
    local queries = relational()
    local box = world:spawn()
    for i = 1, 900 do
      local entity = spawn()
      if i % 40 == 0 then entity:set(Holds(box)) end
    end
    play(0, 120, function()
      for _, query in ipairs(queries) do
        local expected = tested(query)
        assertSame(expected, query:entities(), query)
        assertSame(expected, helper.collect(query:iter()), query)
        local visited = {}
        query:each(function(entity) visited[#visited + 1] = entity end)
        assertSame(expected, visited, query)
        local step = query:iter() -- Outside a `for`, it lists its matches at the first step.
        assertSame(expected, helper.collect(function() return step() end), query)
        assert(query:count() == #expected and query:first() == expected[1])
      end
      local children = {}
      for _, entity in ipairs(world:query():entities()) do
        local parent = entity:target(ChildOf)
        if parent and parent:has(Key) then children[#children + 1] = entity end
      end
      assertSame(children, world:query(via(ChildOf, Key)):entities())
    end)
  end)
end)

describe("a column", function()
  it("is stale exactly when its matches or their order have changed", function()
    begin(2)
    local queries, columns, fates = relational(), {}, {}
    queries[#queries + 1] = world:query(Mood):with(Hidden)
    queries[#queries + 1] = world:query(Mood):with(Other):parentsFirst(ChildOf)
    play(150, 400, function(restored)
      for i, query in ipairs(queries) do
        local ids, kept = idsOf(query:entities()), columns[i]
        local usable = kept and pcall(kept.column.toTable, kept.column)
        if kept and not restored and kept.wide == pcall(Mood, { a = 1 }) then
          assert(usable == (ids == kept.ids), tostring(query))
          fates[usable] = true
        end
        if not usable or ids == "" then
          columns[i] = { column = query:column(Mood, "v"), ids = ids, wide = pcall(Mood, { a = 1 }) }
        end
      end
    end)
    assert.same({ [true] = true, [false] = true }, fates)
  end)
end)
