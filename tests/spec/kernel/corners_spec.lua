-- Rare corners of Lua and of the library, which the generated programs do not reach. Each is the same in every tier.
local relics = require "relics"

-- The globals of a spec come through a metamethod, which calls functions that no kernel can.
local pairs, pcall, select, setmetatable = pairs, pcall, select, setmetatable

local Count = relics.component("CornerCount", { n = relics.field.i64() })
local Point = relics.component("CornerPoint", { x = 0 }, { monitored = true })
local Bag = relics.component("CornerBag", { items = relics.field.any() })
local Pair = relics.component("CornerPair", { both = relics.field.f64 { 0, 0 }, k = 0 })
local Link = relics.component("CornerLink", { to = relics.field.entity(), seen = 0 })

--- Tests that `play` returns `expected` in each mode. It gets a world, and a query of entities that count from 1 to 6.
local function gives(expected, name, play)
  it(name, function()
    for _, compile in ipairs { "never", "scalar", "auto" } do
      local world = relics.newWorld { compile = compile }
      for i = 1, 6 do
        world:spawn(Count { n = i })
      end
      assert.same({ compile, expected }, { compile, (play(world, world:query(Count))) })
    end
  end)
end

local function sum(world, type, field) return world:query(type):column(type, field):sum() end

describe("a scalar kernel", function()
  it("keeps a row that passes a view to a change, and then reads it", function()
    local world = relics.newWorld { compile = "scalar" }
    world:spawnMany(5, Point { x = 2 }, Count)
    local system = world:system("copy", {
      query = world:query(Count),
      each = function(e, count)
        local point = e:get(Point)
        world:spawn(point)
        count.n = point.x
      end,
    })
    world:tick(1)
    assert.same({ "scalar", 0, 10 }, { system:stats().tier, system:stats().exits, sum(world, Count, "n") })
  end)

  it("gives up a long row before much garbage has gathered", function()
    local world, peak = relics.newWorld { compile = "scalar" }, 0
    local collectgarbage = collectgarbage
    collectgarbage()
    local before = collectgarbage "count"
    world:system("churn", {
      run = function()
        for i = 1, 400000 do
          local _ = { i, i, i }
        end
        peak = collectgarbage "count"
      end,
    })
    world:tick(1)
    assert.matches("too many Lua objects", world:system("churn"):stats().reason)
    assert.is_true(peak < 3 * before + 16384)
  end)

  it("compiles a long function a part at a time, and then runs all of it", function()
    local world = relics.newWorld()
    local line = "if count.n >= 0 then point.x = point.x + 1 end "
    local source = "local Point, hub = ... return function(_, count) local point = hub:get(Point) %s end"
    local each = load(source:format(line:rep(600)))(Point, world:spawn(Point))
    world:spawnMany(16, Count)
    local system = world:system("long", { query = world:query(Count), each = each })
    world:tick(1)
    assert.matches("a part at a time", system:stats().reason)
    for _ = 2, 30 do
      world:tick(1)
    end
    assert.same({ "scalar", 0 }, { system:stats().tier, system:stats().exits })
    assert.equal(16 * 600 * 30, sum(world, Point, "x"))
  end)

  it("says why an observer of removed edges is interpreted", function()
    local Likes = relics.relationship("CornerLikes", { fields = { amount = 0 } })
    local world, total = relics.newWorld(), 0
    local observer = world:observe(Likes, { onRemove = function(_, edge) total = total + edge.amount end })
    world:spawn(Likes(world:spawn(), { amount = 3 })):remove(Likes)
    assert.equal(3, total)
    assert.matches("removed edge", observer:stats().sites[1].reason)
  end)
end)

describe("a table field that rows keep changing", function()
  gives(21, "is current when a type is called with its table", function(world, query)
    local fields = { x = 0 }
    query:each(function(e)
      fields.x = fields.x + 1
      e:set(Point(fields))
    end)
    return sum(world, Point, "x")
  end)

  gives(6, "is current when `clone` copies its table", function(world, query)
    local items, last = { gold = 0 }, nil
    local chest = world:spawn(Bag { items = items })
    query:each(function()
      items.gold = items.gold + 1
      last = chest:clone()
    end)
    return last:get(Bag).items.gold
  end)

  gives(39, "is current through a variable that has come to hold the same table", function(world, query)
    local a, b, late = { x = 0 }, { x = 0 }, false
    local function step(_, count)
      a.x = a.x + 1
      if late and count.n > 3 then
        count.n = b.x
      elseif b.y then
        count.n = 0
      end
    end
    query:each(step)
    b, late = a, true
    query:each(step)
    return sum(world, Count, "n")
  end)

  gives(48, "is current after a store under a key that is not a constant", function(world, query)
    local keys, holder = { "n" }, world:spawn(Bag { items = { n = 0 } })
    query:each(function(_, count)
      local items = holder:get(Bag).items
      items.n = items.n + 1
      items[keys[1]] = 8
      count.n = items.n
    end)
    return sum(world, Count, "n")
  end)
end)

describe("the rows after one that", function()
  local function chain(world)
    world:spawnMany(600, Count, Link)
    local query = world:query(Count, Link)
    local all = query:entities()
    for i, e in ipairs(all) do
      e:write(Count, "n", i):write(Link, "to", all[i - 1])
    end
    return query
  end

  gives(588, "despawns itself read nil from an entity field", function(world)
    chain(world):each(function(e, count, link)
      link.seen = link.to and 1 or 0
      if count.n % 100 == 0 then e:despawn() end
    end)
    return sum(world, Link, "seen")
  end)

  gives(501, "spawns find the new entity by its id", function(world)
    local query = chain(world)
    local id = world:spawn():id() + 1
    query:each(function(_, count, link)
      link.seen = world:entity(id) and 1 or 0
      if count.n % 100 == 99 then world:spawn() end
    end)
    return sum(world, Link, "seen")
  end)
end)

describe("an observer that takes many events in one call", function()
  local Note, Other = relics.event("CornerNote", { n = 0 }), relics.event "CornerOther"
  local time = os.time

  gives("1 2 3 - 4 5 6 7 8 9 - 10 11 12, 12 runs", "keeps their order through exits", function(world, query)
    local heard = {}
    local observer = world:observe(Note, function(note)
      heard[#heard + 1] = note.n // 1 | 0
      if note.n % 5 == 0 then time() end
    end)
    world:observe(Other, function() heard[#heard + 1] = "-" end)
    query:each(function(_, count)
      world:emit(Note { n = 2 * count.n - 1 })
      if count.n % 3 == 2 then world:emit(Other) end
      world:emit(Note { n = 2 * count.n })
    end)
    return ("%s, %d runs"):format(table.concat(heard, " "), observer:stats().runs)
  end)
end)

describe("in Lua", function()
  gives(
    6 * #{ table.unpack({ 1, nil, 3 }, 1, 3) },
    "a constructor with an open list makes room for its nils",
    function(world, query)
      local function length(...) return #{ ... } end
      query:each(function(_, count) count.n = length(1, nil, 3) end)
      return sum(world, Count, "n")
    end
  )

  gives(false, "recursion through a metamethod overflows the C stack", function(_, query)
    local deep = setmetatable({}, { __index = function(t, k) return k == 0 and 0 or t[k - 1] + 1 end })
    return pcall(query.each, query, function(_, count) count.n = deep[300] end)
  end)

  gives(0, "a function is not pcall because of its name", function(_, query)
    local calls, holder = 0, {}
    holder.pcall = coroutine.wrap(function()
      while true do
        coroutine.yield(false)
      end
    end)
    query:each(function()
      holder.pcall(function() calls = calls + 1 end)
    end)
    return calls
  end)

  gives(0, "`pairs` of a list starts from nil", function(world, query)
    query:each(function(_, count) count.n = select(3, pairs(query:entities())) and 1 or 0 end)
    return sum(world, Count, "n")
  end)

  gives(1006, "no finalizer runs in the middle of a row", function(_, query)
    local text, total = ("x"):rep(1 << 25), 0
    collectgarbage()
    setmetatable({}, { __gc = function() total = total + 1000 end })
    query:each(function(_, count)
      total = total + 1
      if count.n == 3 then count.n = #(text .. text .. text .. text .. text .. text .. text .. text .. text) end
    end)
    collectgarbage()
    return total
  end)
end)

describe("in the library", function()
  gives(6, "a `write` that names a field twice is one change", function(world, query)
    local changes = 0
    query:set(Point)
    world:observe(Point, { onChange = function() changes = changes + 1 end })
    query:each(function(e) e:write(Point, "x", 1, "x", 2) end)
    return changes
  end)

  gives(9, "a value copies its array when it is made", function(world, query)
    local function change(list)
      list[1] = 9
      return 1
    end
    query:each(function(e)
      local list = { 1, 2 }
      e:set(Pair { both = list, k = change(list) })
    end)
    return world:query(Pair):first():get(Pair).both[1]
  end)

  gives(false, "a stale view has no array", function(_, query)
    query:set(Pair)
    return pcall(query.each, query, function(e, count)
      local view = e:get(Pair)
      e:remove(Pair)
      count.n = #view.both
    end)
  end)

  gives(0, "a `break` closes an iterator that has been taken apart", function(world, query)
    query:each(function(_, count)
      local step, state, control, closing = query:iter()
      for _ in step, state, control, closing do -- luacheck: ignore 512
        break
      end
      count.n = 0
      for _ in step, state do
        count.n = count.n + 1
      end
    end)
    return sum(world, Count, "n")
  end)
end)
