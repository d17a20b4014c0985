-- The spatial index, on uniform points and on clustered ones: 100 tight clumps far apart, and a stray at 1e12.
-- In the layout "tail", distances from the origin follow a power law, over fifteen orders of magnitude.
local crowd = require "tests.bench.crowd"
local measure = require "tests.bench.measure"
local relics = require "relics"
local spatial = require "relics.addons.spatial"

local Position, Velocity = crowd.Position, crowd.Velocity
local SEARCHES, HITS = 1000, 80
local rows = {}

local function populate(size, layout)
  local world, points, clumps = relics.newWorld(), {}, {}
  math.randomseed(size)
  for i = 1, 100 do
    clumps[i] = { math.random() * 1e7, math.random() * 1e7 }
  end
  for i = 1, size do
    local x, y = math.random() * 1000, math.random() * 1000
    if layout == "-tail" then
      local reach, angle = (1 - math.random()) ^ -3, math.random() * 2 * math.pi
      x, y = reach * math.cos(angle), reach * math.sin(angle)
    elseif layout == "-clumps" then
      local clump = i == 1 and { 1e12, 1e12 } or clumps[math.random(#clumps)]
      local reach, angle = 30 * math.sqrt(-math.log(1 - math.random())), math.random() * 2 * math.pi
      x, y = clump[1] + reach * math.cos(angle), clump[2] + reach * math.sin(angle)
    end
    points[i] = { x = x, y = y }
    world:spawn(Position(points[i]), Velocity { x = math.random() - 0.5, y = math.random() - 0.5 })
  end
  return world, spatial.index2d(world, { component = Position }), points
end

local function moveAll(size, layout)
  local world <close>, index = populate(size, layout)
  world:system("move", {
    query = world:query(Position, Velocity),
    each = function(_, position, velocity, dt)
      position.x, position.y = position.x + velocity.x * dt, position.y + velocity.y * dt
    end,
  })
  return measure.calls(size, function()
    world:tick(crowd.DT)
    index:circle(500, 500, 1)
  end)
end

local function nearest(size, layout)
  local _ <close>, index, points = populate(size, layout)
  return measure.calls(SEARCHES, function()
    for i = 2, SEARCHES + 1 do
      index:nearest(points[i].x + 1, points[i].y, 5)
    end
  end)
end

local function circle(size, layout)
  local _ <close>, index, points = populate(size, layout)
  for i = 2, SEARCHES + 1 do
    points[i].radius = select(2, index:nearest(points[i].x, points[i].y, HITS))[HITS]
  end
  return measure.calls(SEARCHES, function()
    for i = 2, SEARCHES + 1 do
      index:circle(points[i].x, points[i].y, points[i].radius)
    end
  end)
end

local function moveOne(size, layout)
  local world <close>, index, points = populate(size, layout)
  local entities, last = world:query(Position):entities(), 0
  return measure.calls(SEARCHES, function()
    for _ = 1, SEARCHES do
      last = last % size + 1
      local point = points[last]
      point.x = point.x + 0.01
      entities[last]:write(Position, "x", point.x)
      index:nearest(point.x, point.y, 1)
    end
  end)
end

local function movePointSet()
  local world <close>, _, points = populate(100000, "")
  local set, shift = spatial.points2d(world), 0
  return measure.calls(#points, function()
    shift = shift + 0.01
    for id, point in ipairs(points) do
      set:set(id, point.x + shift, point.y)
    end
    set:circle(500, 500, 1)
  end)
end

for _, kind in ipairs {
  { "reindex", moveAll, "calls a point, to move all in a kernel and search again", 5 },
  { "nearest", nearest, "calls for the five nearest", 150 },
  { "circle", circle, "calls for a circle with 80 hits", 300 },
  { "nudge", moveOne, "calls to move one point and search again" },
} do
  for _, layout in ipairs { "", "-clumps", kind[2] == moveAll and "-tail" or nil } do
    for _, size in ipairs { 10000, 100000 } do
      rows[#rows + 1] = {
        name = ("%s%s-%dk"):format(kind[1], layout, size // 1000),
        unit = kind[3],
        atMost = kind[4],
        run = function() return kind[2](size, layout) end,
      }
    end
  end
end

rows[#rows + 1] =
  { name = "points-100k", unit = "calls a point, to move all in a point set and search again", run = movePointSet }

local Size = relics.component("Size", { radius = 0 }, { args = { "radius" } })

--- Returns an index of circles in a square. A few `huge` ones lie among them, and are each as wide as half the square.
local function circles(size, side, huge)
  local world = relics.newWorld()
  math.randomseed(size)
  for i = 1, size + (huge or 0) do
    world:spawn(Position { x = math.random() * side, y = math.random() * side }, Size(i > size and side / 4 or 1))
  end
  return spatial.index2d(world, { component = Position, radius = { Size, "radius" } }), world
end

--- Returns a function that makes a search from each of some random places, given a random direction.
local function searcher(side, search)
  local places = {}
  for i = 1, SEARCHES do
    local angle = math.random() * 2 * math.pi
    places[i] = { math.random() * side, math.random() * side, math.cos(angle), math.sin(angle) }
  end
  return function()
    for _, place in ipairs(places) do
      search(place[1], place[2], place[3], place[4])
    end
  end
end

--- Returns a function that casts rays as long as the square's side.
local function caster(size, side)
  local index = circles(size, side)
  return searcher(side, function(x, y, dx, dy) index:raycast(x, y, x + dx * side, y + dy * side) end)
end

for _, side in ipairs { 1000 * math.sqrt(10), 1000 } do
  rows[#rows + 1] = {
    name = side > 1000 and "ray" or "ray-denser",
    unit = "times the cost among 100,000 circles as among 10,000, " .. (side > 1000 and "as dense" or "in one area"),
    atMost = 2,
    run = function()
      local small, large = measure.seconds(caster(10000, 1000), caster(100000, side))
      return large / small, measure.each(large, SEARCHES)
    end,
  }
end

--- Returns a function that casts rays across a square of points without extents, which they all miss.
local function misser(size)
  local points = spatial.points2d(relics.newWorld())
  for id = 1, size do
    points:set(id, math.random() * 1000, math.random() * 1000)
  end
  return searcher(1000, function(x, y, dx, dy) points:raycast(x, y, x + dx * 1000, y + dy * 1000) end)
end

rows[#rows + 1] = {
  name = "ray-miss",
  unit = "times the cost among 100,000 points as among 10,000, of a long ray that hits none",
  run = function()
    local small, large = measure.seconds(misser(10000), misser(100000))
    return large / small, measure.each(large, SEARCHES)
  end,
}

rows[#rows + 1] = {
  name = "circle-huge",
  unit = "times the cost of a circle among 100,000 circles, with 20 huge ones as without",
  atMost = 2,
  run = function()
    local works = {}
    for i, index in ipairs { circles(100000, 3000), (circles(100000, 3000, 20)) } do
      works[i] = searcher(3000, function(x, y) index:circle(x, y, 15) end)
    end
    local without, with = measure.seconds(table.unpack(works))
    return with / without, measure.each(with, SEARCHES)
  end,
}

rows[#rows + 1] = {
  name = "overlaps-100k",
  unit = "calls a member, to visit every two circles that touch",
  run = function()
    local index, _ <close> = circles(100000, 1000)
    return measure.calls(100000, function()
      index:overlaps(function() end)
    end)
  end,
}

return rows
