-- Spatial sets of plain points, which need no world.
local expect = require "tests.support.expect"
local relics = require "relics"
local spatial = require "relics.addons.spatial"

local raises, random = expect.raises, math.random

local world, points
before_each(function()
  world = relics.newWorld()
  points = spatial.points2d(world)
end)

it("holds points by id, and no entities", function()
  points:set(7, 3, 4)
  points:set(math.maxinteger, -1, 0)
  points:set(7, 0, 2)
  assert.same({ { 7, math.maxinteger }, 2, 0 }, { points:ids(), points:count(), world:count() })
  assert.same({ { 0, 2 }, {} }, { { points:position(7) }, { points:position(8) } })
  assert.same({ { math.maxinteger, 7 }, { 1, 2 } }, { points:nearest(0, 0, 5) })
  assert.same({ 7 }, points:region(spatial.Circle(0, 3, 1)))
  assert.same({ true, false, false }, { points:remove(7), points:remove(7), points:contains(7) })
  points:clear()
  assert.same({ {}, 0 }, { points:circle(0, 0, math.huge), points:count() })
end)

it("refuses bad ids and coordinates, and stays as it was", function()
  raises("bad_argument", function() points:set(0, 1, 1) end, "an id", "from 1")
  raises("bad_argument", function() points:set(1, 1) end, "y must be a number")
  raises("bad_argument", function() points:sphere(0, 0, 0, 1) end, "2D")
  raises("bad_argument", function() points.count(spatial.index2d(world)) end, "point set")
  assert.equal(0, points:count())
end)

it("agrees with a scan while points come, move and go", function()
  math.randomseed(1)
  local set, model = spatial.points3d(world), {}
  local function coordinate() return random(50) == 1 and 0 / 0 or random(-9, 9) end
  local function square(a, b) return (a[1] - b[1]) ^ 2 + (a[2] - b[2]) ^ 2 + (a[3] - b[3]) ^ 2 end
  for round = 1, 300 do
    for _ = 1, round % 50 == 1 and 900 or random(4) do
      local key = random(400)
      model[key] = random(4) > 1 and { coordinate(), coordinate(), coordinate() } or nil
      if model[key] then
        set:set(key << 32, table.unpack(model[key]))
      else
        set:remove(key << 32)
      end
    end
    local centre, all, near = { random(-9, 9), random(-9, 9), random(-9, 9) }, {}, {}
    for key = 1, 400 do
      all[#all + 1] = model[key] and key << 32
      near[#near + 1] = model[key] and square(model[key], centre) <= 25 and key << 32 or nil
    end
    assert.equal(table.concat(all, " "), table.concat(set:ids(), " "))
    assert.same(near, set:sphere(centre[1], centre[2], centre[3], 5))
    table.sort(near, function(a, b)
      local first, second = square(model[a >> 32], centre), square(model[b >> 32], centre)
      return first < second or first == second and a < b
    end)
    assert.same({ table.unpack(near, 1, math.min(#near, 3)) }, (set:nearest(centre[1], centre[2], centre[3], 3, 5)))
  end
end)

it("visits each pair once, even if the visitor empties it", function()
  local seen = {}
  for id = 1, 100 do
    points:set(id, id, 0)
  end
  points:pairs(1, function(a, b, distance)
    assert.same({ a + 1, 1 }, { b, distance })
    seen[a] = (seen[a] or 0) + 1
    points:clear()
  end)
  assert.equal(("1"):rep(99), table.concat(seen))
end)

it("stays small when it is changed and never searched", function()
  local before = world:stats().bytes
  for id = 1, 100000 do
    points:set(id + 10, id, 0)
    points:remove(id)
  end
  assert.is_true(world:stats().bytes - before < 20000)
end)

it("loses no point at a world's memory limit", function()
  local set, last = spatial.points2d(relics.newWorld { memoryLimit = 1 << 20 }), 0
  raises("no_memory", function()
    for id = 1, 1 << 20 do
      set:set(id, id, 0)
      last = id
    end
  end)
  assert.equal(last, set:count())
  for _ = 1, 30 do
    assert.same({ last - 1, last }, set:circle(last, 0, 1))
  end
  assert.is_true(set:remove(1))
end)
