-- Every search against a plain scan, on awkward sets of points, while the world changes in every way.
local helper = require "tests.spec.addons.helper"
local relics = require "relics"
local spatial = require "relics.addons.spatial"

local random = math.random
local Marked = relics.component "Marked"
local Crowd = relics.component("Crowd", { count = relics.field.i32(), weight = 0 })
local Weight = relics.component("Weight", { value = relics.field.u8(1) })

local ODD = { 0 / 0, math.huge, -math.huge, 1e100, -1e100, 1e12, 0.0, -0.0 }
local LAYOUTS = {
  uniform = function() return random() * 200 - 100 end,
  lattice = function() return random(-6, 6) * 0.1 end,
  coincident = function() return 7.5 end,
  clustered = function() return random(0, 2) * 1e6 + random() * 1e-3 end,
  exponential = function() return 2.0 ^ random(-300, 300) end,
  tailed = function() return (random(2) * 2 - 3) * (1 - random()) ^ -3 end,
  strewn = function() return random(12) == 1 and ODD[random(#ODD)] or random() * 50 end,
}

local Trial = {}
Trial.__index = Trial

function Trial:point()
  return { x = self.coordinate(), y = self.coordinate(), z = self.axes == 3 and self.coordinate() or nil }
end

function Trial:spawn()
  local entity = self.world:spawn(self.Position(self:point()), Crowd, Weight { value = random(9) })
  if random(3) > 1 then entity:set(Marked) end
end

function Trial:change()
  local Position, choice = self.Position, random(8)
  local entities = self.world:query(Crowd):entities()
  for _ = 1, random(4) do
    local entity = entities[random(#entities)]
    if choice == 1 or not entity:alive() then
      self:spawn()
    elseif choice == 2 then
      entity:despawn()
      self:spawn()
    elseif choice == 3 then
      entity:remove(random(2) == 1 and Position or Marked)
    elseif choice == 4 then
      entity:set(Marked)
    elseif choice == 5 then
      self.world:query(Position):each(function(_, position)
        position.x, position.y = position.y, position.x
      end)
    elseif choice == 6 then
      self.world:query(Position):without(Marked):column(Position, "y"):fill(self.coordinate())
    else
      entity:set(Position(self:point()))
    end
  end
end

function Trial:members()
  local members = {}
  for entity, position in self.query:iter() do
    members[#members + 1] = { position.x, position.y, self.axes == 3 and position.z or 0, entity = entity }
  end
  table.sort(members, function(a, b) return a.entity:id() < b.entity:id() end)
  return members
end

local function square(a, b) return (a[1] - b[1]) ^ 2 + (a[2] - b[2]) ^ 2 + (a[3] - b[3]) ^ 2 end

local function idsWhere(members, test)
  local ids = {}
  for _, member in ipairs(members) do
    if test(member) then ids[#ids + 1] = member.entity:id() end
  end
  return ids
end

function Trial:spot() return { self.coordinate(), self.coordinate(), self.axes == 3 and self.coordinate() or 0 } end

--- A finite distance that is often exactly that between two points.
function Trial:distance()
  local distance = math.sqrt(square(self:spot(), self:spot())) * (random(2) == 1 and 1 or 0.1)
  return distance < math.huge and distance or 1
end

function Trial:checkRegions(members)
  local index, a, b, radius = self.index, self:spot(), self:spot(), self:distance()
  local function inBall(point) return square(point, a) <= radius * radius end
  local function inBox(p)
    return p[1] >= a[1] and p[1] <= b[1] and p[2] >= a[2] and p[2] <= b[2] and p[3] >= a[3] and p[3] <= b[3]
  end
  local ball = self.axes == 2 and index:circle(a[1], a[2], radius) or index:sphere(a[1], a[2], a[3], radius)
  assert.same(idsWhere(members, inBall), helper.ids(ball))
  local box = self.axes == 2 and index:rect(a[1], a[2], b[1], b[2]) or index:box(a[1], a[2], a[3], b[1], b[2], b[3])
  assert.same(idsWhere(members, inBox), helper.ids(box))
  local region = {
    containsPoint = function(_, x, y, z) return inBox { x, y, z } end,
    intersectsBounds = function(_, min, max) return min[1] <= b[1] and max[1] >= a[1] end,
  }
  assert.same(helper.ids(box), helper.ids(index:region(region)))
end

function Trial:checkNearest(members)
  local at, count, limit = self:spot(), random(0, 3) ^ 4, random(2) == 1 and self:distance() or nil
  local ranked, ids, distances = {}, {}, {}
  for _, member in ipairs(members) do
    member.square = square(member, at)
    if member.square <= (limit or math.huge) ^ 2 then ranked[#ranked + 1] = member end
  end
  table.sort(
    ranked,
    function(a, b) return a.square < b.square or a.square == b.square and a.entity:id() < b.entity:id() end
  )
  for i = 1, math.min(count, #ranked) do
    ids[i], distances[i] = ranked[i].entity:id(), math.sqrt(ranked[i].square)
  end
  local arguments = self.axes == 2 and { at[1], at[2], count, limit } or { at[1], at[2], at[3], count, limit }
  local found, measured = self.index:nearest(table.unpack(arguments))
  assert.same(distances, measured)
  assert.same(ids, helper.ids(found))
end

function Trial:checkPairs(members)
  local radius, unseen = self:distance(), {}
  self.index:gather(radius, Crowd, { count = "count", weight = { Weight, "value" } })
  for _, a in ipairs(members) do
    local count, weight = 0, 0
    unseen[a.entity] = {}
    for _, b in ipairs(members) do
      if a ~= b and square(a, b) <= radius * radius then
        count, weight = count + 1, weight + b.entity:read(Weight, "value")
        if a.entity:id() < b.entity:id() then unseen[a.entity][b.entity] = math.sqrt(square(a, b)) end
      end
    end
    assert.same({ count, weight }, { a.entity:read(Crowd, "count", "weight") })
  end
  self.index:pairs(radius, function(a, b, distance)
    if unseen[a][b] ~= distance then error "a wrong or repeated pair" end
    unseen[a][b] = nil
  end)
  for _, partners in pairs(unseen) do
    assert.is_nil(next(partners))
  end
end

for layout, coordinate in pairs(LAYOUTS) do
  for axes = 2, 3 do
    it(("agrees with a scan of %s points in %dD"):format(layout, axes), function()
      math.randomseed(#layout, axes)
      for _, size in ipairs { 12, 200, 900 } do
        local world <close> = relics.newWorld()
        local Position, narrowed = axes == 2 and spatial.Position2D or spatial.Position3D, size == 200
        local trial = setmetatable({ world = world, axes = axes, coordinate = coordinate, Position = Position }, Trial)
        trial.query = narrowed and world:query(Position):with(Marked) or world:query(Position)
        trial.index = spatial["index" .. axes .. "d"](world, { query = narrowed and world:query(Marked) or nil })
        for _ = 1, size do
          trial:spawn()
        end
        for round = 1, 40 do
          local members = trial:members()
          assert.equal(#members, trial.index:count())
          assert.same(idsWhere(members, next), helper.ids(trial.index:entities()))
          trial:checkRegions(members)
          trial:checkNearest(members)
          if round % 10 == 0 and size < 900 then trial:checkPairs(members) end
          trial:change()
        end
      end
    end)
  end
end
