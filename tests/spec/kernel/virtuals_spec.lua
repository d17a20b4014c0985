-- Scalar kernels make a small table only once it leaves the row's variables, and no script can tell.
local support = require "tests.spec.kernel.support"
local twins = require "tests.spec.kernel.twins"

-- The globals of a spec come through a metamethod, which calls functions that no kernel can.
local getmetatable, next, pairs, setmetatable, type = getmetatable, next, pairs, setmetatable, type
local Body, SIZE, check, tick = support.Body, twins.SIZE, twins.check, twins.tick

local Vector = { zero = 0 }
Vector.__index = Vector
local function vector(x, y) return setmetatable({ x = x, y = y }, Vector) end
function Vector.__add(a, b) return vector(a.x + b.x, a.y + b.y) end
function Vector.__eq(a, b) return a.x == b.x and a.y == b.y end
function Vector.__lt(a, b) return a.x < b.x end
function Vector:__call(by) return vector(self.x * by, self.y * by) end
function Vector:sum() return self.x + self.y + self.zero end

after_each(function() collectgarbage "restart" end)

--- Checks that `compute(x)`, as a row of a scalar kernel, gives `expected` for the third body.
local function gives(expected, compute)
  check({ expected }, function(world, bodies)
    local results = {}
    return tick(world, function(e, b) results[e] = compute(b.small) end), results[bodies[3]]
  end)
end

describe("a table that a row makes", function()
  it("is never allocated if it stays in variables", function()
    local world <close> = support.world(1000, { compile = "scalar" })
    local stats = support.tick(world, function(_, b)
      local at = vector(b.x, b.y)
      for _ = 1, b.small % 5 do
        at = at + vector(1, 0.5)(2)
      end
      b.y = at ~= nil and type(at) == "table" and getmetatable(at) == Vector and at:sum() or 0
    end)
    support.assertScalar(stats)
    collectgarbage()
    collectgarbage "stop"
    local before = collectgarbage "count"
    world:tick(1)
    assert.is_true(collectgarbage "count" - before < 2)
  end)

  it("is no reason for a kernel if it is always stored", function()
    local world <close> = support.world(2000)
    support.tick(world, function(_, b) b.notes = { x = b.x } end)
    for _ = 1, 5 do
      world:tick(1)
    end
    assert.matches("makes too many Lua objects", world:system("subject"):stats().reason)
  end)

  it("is one table under all of its names, before and after it is made", function()
    gives(3 + 1 + 10, function(x)
      local a = { n = x }
      local b, holder = a, {}
      b.n = b.n + 1
      holder[1] = a
      holder[1].n = holder[1].n + 10
      return a == b and holder[1] == b and b.n
    end)
  end)

  it("differs from the one that its constructor made before", function()
    gives(2 * 10 + 3, function(x)
      local last, earlier
      for i = 1, x do
        earlier, last = last, { i = i }
      end
      return earlier and earlier ~= last and earlier.i * 10 + last.i
    end)
  end)

  it("gains, loses and retypes fields, and has Lua's order of keys", function()
    local function keys(x)
      local t = { a = x, b = 0.5 }
      t.b, t.c, t.d = "text", x > 2, t.missing
      if x % 2 == 1 then t.a = nil end
      t.e, t.f, t.g, t.h, t.i, t.j, t.k = 1, 2, 3, 4, 5, 6, 7
      local order = t.b
      for key in pairs(t) do
        order = order .. key
      end
      return order
    end
    gives(keys(3), keys)
  end)

  it("can be compared, nested, captured and used as a key", function()
    gives(3 + 4 + 1, function(x)
      local a, b = vector(x, 1), vector(x, 1)
      local function grow() b.x = b.x + 1 end
      local same = a == b
      grow()
      local outer = { inner = b, [a] = x }
      return same and a < b and outer[a] + outer.inner.x + (next(a) and 1)
    end)
  end)

  it("keeps its fields across recursive calls, which make their own", function()
    local function depth(n)
      local own = { n = n }
      if n == 0 then return own end
      return { n = own.n + depth(n - 1).n + own.n }
    end
    gives(2 * (3 + 2 + 1), function(x) return depth(x).n end)
  end)

  it("may have fields of more kinds than the code has versions for", function()
    local function mixed(x)
      local t = { a = 0, b = 0, c = 0, d = 0, e = 0, f = 0 }
      for i = x, x + 70 do
        t.a, t.b, t.c = i & 1 > 0 and i or 0.5, i & 2 > 0 and i or 0.5, i & 4 > 0 and i or 0.5
        t.d, t.e, t.f = i & 8 > 0 and i or 0.5, i & 16 > 0 and i or 0.5, i & 32 > 0 and i or 0.5
      end
      return t.a + t.b + t.c + t.d + t.e + t.f
    end
    gives(mixed(3), mixed)
  end)

  it("obeys a __newindex", function()
    local _, count = twins.play(function(world)
      local count = 0
      local class = { __newindex = function() count = count + 1 end }
      return tick(world, function(_, b)
        local t = setmetatable({ old = 1 }, class)
        t.old, t.new = 2, 3
        b.y = t.old + (t.new or 0)
      end),
        count
    end)
    assert.equal(SIZE, count)
  end)

  it("is not finalized by a __gc that came after its metatable", function()
    local _, count = twins.play(function(world)
      local count, class, kept = 0, {}, {}
      local function finalize() count = count + 1 end
      local system = tick(world, function(_, b)
        local t = setmetatable({ x = b.x }, class)
        class.__gc = finalize
        kept[1] = t
        class.__gc = nil
      end)
      assert.equal(class, getmetatable(kept[1]))
      class.__gc, kept[1] = finalize, nil
      collectgarbage()
      return system, count
    end)
    assert.equal(0, count)
  end)
end)

it("a new object that a row stores in an old table survives the collector", function()
  finally(function() collectgarbage "incremental" end)
  collectgarbage "generational"
  local world <close>, bodies = support.world(200, { compile = "scalar" })
  local alive = setmetatable({}, { __mode = "v" })
  for _, body in ipairs(bodies) do
    body:get(Body).notes = { false, last = false }
  end
  support.tick(world, function(_, b)
    local element, field = { b.x }, { b.y }
    b.notes[1], b.notes.last = element, field
    alive[b.small], alive[-b.small] = element, field
  end)
  collectgarbage()
  collectgarbage()
  world:tick(1)
  collectgarbage("step", 0)
  for i = 1, #bodies do
    assert.is_true(alive[i] ~= nil and alive[-i] ~= nil)
  end
  support.assertScalar(world:system("subject"):stats())
end)
