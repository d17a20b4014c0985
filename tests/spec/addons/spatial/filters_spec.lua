-- The rules of filters, extents, rays and joins: their edge cases, their errors, and their use in kernels.
local expect = require "tests.support.expect"
local helper = require "tests.spec.addons.helper"
local relics = require "relics"
local spatial = require "relics.addons.spatial"
local twins = require "tests.spec.kernel.twins"

local raises, At, Bounds = expect.raises, spatial.Position2D, spatial.Bounds2D
local Enemy = relics.component "FilterEnemy"
local Size = relics.component("FilterSize", { r = 0 }, { args = { "r" } })

local world, index, row
before_each(function()
  world, row = relics.newWorld(), {}
  index = spatial.index2d(world, { radius = { Size, "r" } })
  for i = 1, 100 do
    row[i] = world:spawn(At(10 * i, 0), Size(1))
    if i % 10 == 0 then row[i]:set(Enemy) end
  end
end)

describe("a filter", function()
  it("is called once for each candidate, in the order of the results, until enough have passed", function()
    local asked = {}
    local function isEnemy(entity)
      asked[#asked + 1] = entity
      return entity:has(Enemy)
    end
    assert.same({ { row[10], row[20] }, { 99, 199 } }, { index:nearest(0, 0, 2, nil, isEnemy) })
    assert.same({ table.unpack(row, 1, 20) }, asked)
    asked = {}
    assert.same({ row[10], 0.099 }, { index:raycast(0, 0, 1000, 0, isEnemy) })
    assert.same({ table.unpack(row, 1, 10) }, asked)
  end)

  it("may search, and what it despawns is not found", function()
    local function isCrowded(entity) return #index:circle(entity:get(At).x, 0, 10) == 3 end
    assert.same({ row[2] }, (index:nearest(0, 0, 1, isCrowded)))
    local function killSecond() return row[2]:despawn() or true end
    assert.same({ row[1], row[3] }, index:rect(0, 0, 30, 0, killSecond))
    assert.is_nil(index:raycast(0, 0, 15, 0, function(entity) return entity:despawn() or true end))
  end)

  it("passes its errors on, and may close the index or the world", function()
    assert.error_matches(function()
      index:circle(10, 0, 1, function() error "mine" end)
    end, "mine")
    assert.error_matches(function()
      index:nearest(0, 0, 1, world:query(At):where(function() error "mine" end))
    end, "mine")
    local other = spatial.index2d(world)
    local function closeOther() other:close() end
    raises("closed", function() index:pairsWith(other, 1, print, closeOther) end, "closed")
    raises("closed", function()
      index:raycast(0, 0, 99, 0, function() world:close() end)
    end, "closed")
  end)

  it("is not what a surplus number or boolean is taken for", function()
    for _, surplus in ipairs { 7, true, false } do
      assert.same(row, index:circle(0, 0, math.huge, surplus))
      assert.same(row, index:region(spatial.Circle(0, 0, math.huge), surplus))
      assert.same({ row[1] }, (index:nearest(0, 0, 1, 100, surplus)))
      assert.equal(#row, index:count(surplus))
      local visited = 0
      index:pairs(math.huge, function() visited = visited + 1 end, surplus)
      assert.equal(#row * (#row - 1) // 2, visited)
      assert.equal(0, spatial.points2d(world, surplus):count())
    end
  end)

  it("must be a function, or a query of an index's world", function()
    local foreign, points = relics.newWorld():query(At), spatial.points2d(world)
    raises("bad_argument", function() index:circle(0, 0, 1, "Enemy") end, "a query or a function")
    raises("bad_argument", function() index:circle(0, 0, 1, Enemy) end, "query")
    raises("bad_argument", function() index:raycast(0, 0, 1, 1, foreign) end, "another world")
    raises("bad_argument", function() points:nearest(0, 0, 1, world:query(At)) end, "must be a function")
    raises("bad_argument", function() index:pairsWith(points, 1, print, world:query(At)) end, "must be a function")
  end)
end)

describe("a disabled entity", function()
  it("is a member only if the index's query includes it", function()
    local narrow = spatial.index2d(world, { query = world:query(At) })
    local wide = spatial.index2d(world, { query = world:query(At):includeDisabled(), radius = { Size, "r" } })
    local Seen = relics.component("FilterSeen", { count = 0 })
    row[2]:set(relics.ChildOf(row[1]), Seen)
    for _ = 1, 2 do
      row[1]:disable()
      assert.same({ { row[3] }, { row[3] } }, { index:circle(0, 0, 30), narrow:circle(0, 0, 30) })
      assert.same({ row[1], 0.09 }, { wide:raycast(0, 0, 100, 0) })
      assert.same({ row[3] }, wide:circle(0, 0, 30, world:query(At)))
      wide:gather(8, Seen, { count = "count" })
      assert.equal(2, row[2]:get(Seen).count)
      row[1]:enable()
      assert.equal(3, #index:circle(0, 0, 30))
    end
  end)
end)

describe("extents", function()
  it("may be in the position's component, or in a shared one", function()
    local Ball = relics.component("FilterBall", { x = 0, y = 0, sizes = relics.field.f32 { 0, 0 } })
    local Shared = relics.component("FilterShared", { r = 3 }, { shared = true })
    world:prefab("ball", Ball { sizes = { 0, 2 } }, Shared)
    local ball = world:spawn "ball"
    for radius, source in pairs { [2] = { Ball, "sizes", 2 }, [3] = { Shared, "r" } } do
      local balls = spatial.index2d(world, { component = Ball, radius = source })
      assert.same({ { ball }, { 9 - radius } }, { balls:nearest(9, 0, 1) })
    end
  end)

  it("come and go at the commit, and change at once", function()
    assert.equal(100, index:count())
    world:defer(function()
      row[1]:remove(Size)
      row[2]:get(Size).r = 4
      assert.same({ row[1], row[2] }, index:rect(11, 0, 16, 0))
    end)
    assert.same({ row[2] }, index:rect(11, 0, 16, 0))
  end)

  it("are found again after a reload has changed their component", function()
    local shared = { fields = { r = 2 } }
    local reload = helper.use(world, "require('relics').component('FilterReloaded', shared.fields)", shared)
    local Reloaded = relics.lookup "FilterReloaded"
    local own = spatial.index2d(world, { radius = { Reloaded, "r" } })
    row[1]:set(Reloaded)
    assert.same({ row[1], 0.8 }, { own:raycast(0, 0, 10, 0) })
    shared.fields = { a = "", r = relics.field.i8() }
    reload()
    assert.same({ row[1], 0.8 }, { own:raycast(0, 0, 10, 0) })
    shared.fields = { a = "" }
    reload()
    raises("unknown_field", function() own:count() end, "'r'")
  end)

  it("hide a member if they are NaN, and may be infinite", function()
    row[1]:set(Size(0 / 0))
    row[50]:set(Size(math.huge))
    for _ = 1, 2 do
      assert.same({ row[50] }, index:circle(10, 0, 5))
      assert.same({ row[50], 0 }, { index:raycast(0, 0, 10, 0) })
      assert.equal(100, index:count())
      index:invalidate()
    end
  end)

  it("are tested by their bounding boxes or centres, in a region with fewer methods", function()
    local region = { containsPoint = function(_, x) return x <= 19.5 end }
    assert.same({ row[1] }, index:region(region))
    function region:intersectsBounds(low) return low[1] <= 19.5 end
    assert.same({ row[1], row[2] }, index:region(region))
  end)

  it("are refused unless they are one kind of numbers", function()
    local function refused(code, text, options)
      raises(code, function() spatial.index3d(world, options) end, text)
    end
    refused("bad_argument", "not both", { radius = { Size, "r" }, bounds = spatial.AABB })
    refused("bad_argument", "radius must be", { radius = 3 })
    refused("bad_argument", "a component", { radius = {} })
    refused("bad_argument", "a component", { bounds = true })
    refused("unknown_field", "'size'", { radius = { Size, "size" } })
    refused("unknown_field", "centerZ", { bounds = Bounds })
    raises("bad_argument", function() spatial.points2d(world, { extent = "ball" }) end, "extent")
    raises("bad_argument", function() spatial.points2d(world, { extent = "radius" }):set(1, 0, 0, 0 / 0) end, "NaN")
  end)
end)

describe("a ray", function()
  it("hits what it starts in, grazes or ends on", function()
    assert.same({ row[1], 0 }, { index:raycast(10, 0, 10, 0) })
    assert.same({ row[1], 0.5 }, { index:raycast(0, 1, 20, 1) })
    assert.same({ row[1], 1 }, { index:raycast(0, 0, 9, 0) })
    assert.is_nil(index:raycast(0, 0, 8.9, 0))
    assert.is_nil(index:raycast(10.9, 0.9, 12, 2))
  end)

  it("meets the circle and not its bounding box, however long it is", function()
    for _, length in ipairs { 100, 1e77, 1e78, 1e200, 1e308 } do
      local hit, fraction = index:raycast(0, 0.6, length, 0.6)
      assert.equal(row[1], hit)
      assert.near(9.2, fraction * length, 1e-9)
      assert.is_nil(index:raycast(10.9, 0.9, length, length))
    end
  end)

  it("hits a point that it passes exactly through, far from the origin too", function()
    for _, far in ipairs { 0, 1e9 + 0.5 } do
      local points <close> = spatial.points2d(world)
      points:set(1, far + 3, far + 7)
      assert.same({ 1, 1 / 3 }, { points:raycast(far, far, far + 9, far + 21) })
      assert.is_nil(points:raycast(far, far, far + 9, far + 21.001))
    end
  end)

  it("finds nothing from NaN, and must be finite", function()
    assert.is_nil(index:raycast(0, 0, 0 / 0, 0))
    raises("bad_argument", function() index:raycast(0, 0, math.huge, 0) end, "finite")
    raises("bad_argument", function() index:raycast(-math.huge, 0, 0, 0) end, "finite")
  end)
end)

describe("a join", function()
  it("needs an open set of the same world and dimensions", function()
    local foreign, closed = spatial.index2d(relics.newWorld()), spatial.points2d(world)
    closed:close()
    raises("bad_argument", function() index:pairsWith(spatial.index3d(world), 1, print) end, "3D")
    raises("bad_argument", function() index:pairsWith(foreign, 1, print) end, "another world")
    raises("bad_argument", function() index:pairsWith(world, 1, print) end, "index or a point set")
    raises("closed", function() index:pairsWith(closed, 1, print) end, "point set")
  end)

  it("skips the pairs of an entity that it has despawned", function()
    local shots, hits = spatial.index2d(world, { bounds = Bounds }), 0
    world:spawn(Bounds { centerX = 15, halfWidth = 5 })
    shots:pairsWith(index, 0, function(shot)
      hits = hits + 1
      shot:despawn()
    end)
    assert.equal(1, hits)
  end)
end)

it("survives finalizers that change or close everything", function()
  for _, closes in ipairs { false, true } do
    helper.withFinalizers(function()
      local own = relics.newWorld()
      local a, b = spatial.index2d(own, { radius = { Size, "r" } }), spatial.index2d(own)
      own:spawnMany(70, At, Size(1))
      local function work()
        a:pairsWith(b, 0, type, tostring)
        return a:nearest(0, 0, 70, tostring), a:raycast(0, 0, 1, 1, tostring), a:circle(0, 0, 1, own:query(At))
      end
      return work,
        function()
          own:clear()
          return a:count(), b:count(), closes and b:close(), closes and own:close()
        end
    end)
  end
end)

describe("in a kernel", function()
  local Out = relics.component("FilterOut", { n = 0, a = 0, b = 0, c = 0, d = 0 })

  local function scenario(axes, search)
    return function(own)
      local Position = spatial["Position" .. axes .. "D"]
      local set = spatial["index" .. axes .. "d"](own, { radius = { Size, "r" } })
      local probe = own:spawn(Out)
      own:spawnMany(20, Out, function(entity, i) entity:write(Out, "n", i) end)
      for i = 1, 30 do
        local entity = own:spawn(Position { x = 10 * i }, Size(1))
        if i % 10 == 0 then entity:set(Enemy) end
      end
      local system = twins.tick(own, { query = own:query(Out), each = search(set, own:query(Enemy), own) })
      return system, probe:read(Out, "a", "b", "c", "d")
    end
  end

  it("every search takes a query in 2D", function()
    twins.check(
      { 0.09 + 0.99, 99 + 99, 1 + 2, 3 + 3 },
      scenario(2, function(set, enemies, own)
        return function(_, out)
          local _, first = set:raycast(0, out.n, 100, out.n)
          local enemy, second = set:raycast(0, out.n, 100, out.n, enemies)
          out.a = enemy and enemy:has(Enemy) and first + second or -1
          local _, early = set:nearest(0, out.n, 1, enemies)
          local _, late = set:nearest(0, out.n, 1, 500, own:query(At):with(Enemy))
          out.b = early[1] + late[1]
          out.c = #set:circle(0, out.n, 150, enemies) + #set:rect(0, out.n, 199, 9, enemies)
          out.d = set:count(enemies) + #set:entities(enemies)
        end
      end)
    )
  end)

  it("every search takes a query in 3D", function()
    twins.check(
      { 0.99, 99, 1, 2 },
      scenario(3, function(set, enemies)
        return function(_, out)
          local _, fraction = set:raycast(0, 0, out.n, 100, 0, out.n, enemies)
          local _, distances = set:nearest(0, 0, out.n, 1, nil, enemies)
          out.a, out.b = fraction or -1, distances[1]
          out.c, out.d = #set:sphere(0, 0, out.n, 150, enemies), #set:box(0, 0, out.n, 199, 9, 9, enemies)
        end
      end)
    )
  end)

  it("a query of another world is refused", function()
    local foreign, own = world:query(Enemy), relics.newWorld { compile = "scalar" }
    local play = scenario(2, function(set)
      return function(_, out) out.a = set:count(foreign) end
    end)
    expect.fails(function() play(own) end, "a query of another world")
  end)

  it("a filter that runs scripts gives the same results", function()
    local function isFar(entity) return entity:read(At, "x") > 150 end
    for form = 1, 3 do
      local _, a = twins.play(scenario(2, function(set, enemies)
        local far = enemies:where(isFar)
        return function(_, out)
          local filter = form == 1 and far or form == 2 and enemies:where(isFar) or isFar
          local _, distances = set:nearest(0, out.n, 1, filter)
          out.a = distances[1]
        end
      end))
      assert.equal(form == 3 and 159 or 199, a)
    end
  end)
end)
