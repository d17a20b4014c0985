-- Filters, extents, rays and joins against a plain scan, on random worlds that change.
local relics = require "relics"
local spatial = require "relics.addons.spatial"

local random, abs, max, min, sqrt = math.random, math.abs, math.max, math.min, math.sqrt
local Marked, Any = relics.component "BodyMarked", relics.component "BodyAny"
local Size = relics.component("BodySize", { r = relics.field.f32() })
local CENTERS, HALVES = { "centerX", "centerY", "centerZ" }, { "halfWidth", "halfHeight", "halfDepth" }

-- The model. A member is { x, y, z, half = { ... }, radius = r, key = what the set gives for it }.

local function coreGap(a, b)
  local square = 0
  for axis = 1, 3 do
    square = square + max(0, abs(a[axis] - b[axis]) - a.half[axis] - b.half[axis]) ^ 2
  end
  return sqrt(square)
end

local function separation(a, b) return max(0, coreGap(a, b) - a.radius - b.radius) end

local function body(at, radius, half)
  half = half or { 0, 0, 0 }
  return { at[1], at[2], at[3], radius = radius or 0, half = half }
end

local function fractionToBall(member, from, to)
  local a, b, c = 0, 0, -member.radius ^ 2
  for axis = 1, 3 do
    local along, offset = to[axis] - from[axis], from[axis] - member[axis]
    a, b, c = a + along * along, b + along * offset, c + offset * offset
  end
  if c <= 0 then return 0 end
  local t = (-b - sqrt(b * b - a * c)) / a
  return t >= 0 and t <= 1 and t or nil
end

local function fractionTo(member, from, to)
  if member.radius > 0 then return fractionToBall(member, from, to) end
  local first, last = 0, 1
  for axis = 1, 3 do
    local along, offset, half = to[axis] - from[axis], member[axis] - from[axis], member.half[axis]
    if along ~= 0 then
      local a, b = (offset - half) / along, (offset + half) / along
      first, last = max(first, min(a, b)), min(last, max(a, b))
    elseif abs(offset) > half then
      return nil
    end
  end
  return first <= last and first or nil
end

local function idOf(key) return math.type(key) and key or key:id() end

--- Compares two arrays. It is much faster than `assert.same`.
local function same(expected, actual, tolerance)
  for i = 1, max(#expected, #actual) do
    local a, b = expected[i], actual[i]
    if a ~= b and not (tolerance and a and b and abs(a - b) <= tolerance) then assert.same(expected, actual) end
  end
end

-- A trial holds an index or a point set. Coordinates are multiples of 1/4, so ties and touches are common and exact.

local Trial = {}
Trial.__index = Trial

function Trial:spot(spread)
  local reach = spread or self.reach
  return { random(-reach, reach) / 4, random(-reach, reach) / 4, self.axes == 3 and random(-reach, reach) / 4 or 0 }
end

local function size() return random(40) == 1 and random(-4000, 4000) / 4 or random(-2, 8) / 4 end

local function fieldsOf(axes, numbersByNames)
  local fields = {}
  for names, numbers in pairs(numbersByNames) do
    for axis = 1, axes do
      fields[names[axis]] = numbers[axis]
    end
  end
  return fields
end

function Trial:placePoint(id)
  local at, sizes = self:spot(), { size(), size(), self.axes == 3 and size() or 0 }
  local arguments = table.move(sizes, 1, 3, self.axes + 1, { table.unpack(at) })
  self.set:set(id, table.unpack(arguments))
  local half = self.kind == "bounds" and { abs(sizes[1]), abs(sizes[2]), abs(sizes[3]) } or nil
  self.points[id] = body(at, self.kind == "radius" and abs(sizes[1]) or 0, half)
end

function Trial:resize(entity)
  local centre = self:spot(self.kind == "offset" and 8 or nil)
  local box = self.Bounds(fieldsOf(self.axes, { [CENTERS] = centre, [HALVES] = { size(), size(), size() } }))
  entity:set(Size { r = size() }, box)
end

function Trial:spawn()
  if self.points then return self:placePoint(random(2 * self.count)) end
  local entity = self.world:spawn(Any, self.Position(table.unpack(self:spot(), 1, self.axes)))
  if random(6) > 1 then self:resize(entity) end
  if random(3) == 1 then entity:set(Marked) end
end

function Trial:changeEntity(entity, choice)
  if choice == 1 then
    entity:despawn()
    self:spawn()
  elseif choice == 2 then
    entity:remove(Size, self.Bounds)
  elseif choice == 3 then
    self:resize(entity)
  elseif choice == 4 then
    entity[entity:enabled() and "disable" or "enable"](entity)
  elseif choice == 5 then
    self.world:query(Size, self.Bounds):each(function(_, own, box)
      own.r, box.halfWidth, box.halfHeight = 1 - own.r, box.halfHeight, box.halfWidth
    end)
  elseif choice == 6 then
    self.world:restore(self.world:snapshot())
  elseif choice == 7 then
    entity:patch(Size { r = self.reach / 4 }, self.Bounds { halfWidth = self.reach / 4 })
  else
    entity:set(self.Position(table.unpack(self:spot(), 1, self.axes)))
  end
end

function Trial:change()
  for _ = 1, random(4) do
    if self.points then
      local id = random(2 * self.count)
      self.set:remove(id)
      self.points[id] = nil
      self:spawn()
    else
      local entities = self.world:query(Any):includeDisabled():entities()
      self:changeEntity(entities[random(#entities)], random(9))
    end
  end
end

function Trial:bodyOf(entity)
  local position, box = entity:get(self.Position), entity:get(self.Bounds)
  local member = body { position.x, position.y, self.axes == 3 and position.z or 0 }
  if self.kind == "radius" and entity:has(Size) then member.radius = abs(entity:get(Size).r) end
  if self.kind == "bounds" and not box then return nil end
  for axis = 1, box and (self.kind == "bounds" or self.kind == "offset") and self.axes or 0 do
    member[axis] = box[CENTERS[axis]] + (self.kind == "offset" and member[axis] or 0)
    member.half[axis] = abs(box[HALVES[axis]])
  end
  return member
end

--- Returns the members that pass, by id.
function Trial:members(passes)
  local members, bodies = {}, self.points or {}
  for _, entity in ipairs(self.points and {} or self.world:query(Any):entities()) do
    bodies[entity] = self:bodyOf(entity)
  end
  for key, member in pairs(bodies) do
    member.key, member.id = key, idOf(key)
    if passes(key) then members[#members + 1] = member end
  end
  table.sort(members, function(a, b) return a.id < b.id end)
  return members
end

--- Returns a filter of the round's kind, and a function that does the same.
function Trial:filter(round)
  local function isRare(key) return idOf(key) % 13 == 0 end
  local function isMarked(entity) return entity:has(Marked) end
  if round % 4 == 0 then return nil, idOf end
  if round % 4 == 1 or self.points then return isRare, isRare end
  if round % 4 == 2 then return self.world:query(Marked), isMarked end
  return self.world:query(Any):where(isMarked), isMarked
end

--- Calls a method with the coordinates of some spots, and then with further arguments.
function Trial:call(name, spots, ...)
  local arguments, rest = {}, table.pack(...)
  for _, spot in ipairs(spots) do
    table.move(spot, 1, self.axes, #arguments + 1, arguments)
  end
  local count = #arguments
  return self.set[name](self.set, table.unpack(table.move(rest, 1, rest.n, count + 1, arguments), 1, count + rest.n))
end

local function keysWithin(members, area)
  local keys = {}
  for _, member in ipairs(members) do
    if coreGap(member, area) <= member.radius + area.radius then keys[#keys + 1] = member.key end
  end
  return keys
end

function Trial:checkRanges(members, filter)
  local flat, at, radius = self.axes == 2, self:spot(), random(0, 24) / 4
  local inBall = keysWithin(members, body(at, radius))
  same(inBall, self:call(flat and "circle" or "sphere", { at }, radius, filter))
  local shape = flat and spatial.Circle(at[1], at[2], radius) or spatial.Sphere(at[1], at[2], at[3], radius)
  same(inBall, self.set:region(shape, filter))
  local half, low, high = { radius, 2, flat and 0 or 3 }, {}, {}
  for axis = 1, 3 do
    low[axis], high[axis] = at[axis] - half[axis], at[axis] + half[axis]
  end
  same(keysWithin(members, body(at, 0, half)), self:call(flat and "rect" or "box", { low, high }, filter))
  same({}, self:call(flat and "rect" or "box", { high, low }, filter))
  same(keysWithin(members, body(at, math.huge)), self.set[self.points and "ids" or "entities"](self.set, filter))
  assert.equal(#members, self.set:count(filter))
end

--- Returns the keys and the measures of the first `count` members that have a measure.
local function rank(members, count, measure)
  local ranked, keys, measures = {}, {}, {}
  for _, member in ipairs(members) do
    member.measure = measure(member)
    ranked[#ranked + 1] = member.measure and member or nil
  end
  table.sort(ranked, function(a, b) return a.measure < b.measure or a.measure == b.measure and a.id < b.id end)
  for i = 1, min(count, #ranked) do
    keys[i], measures[i] = ranked[i].key, ranked[i].measure
  end
  return keys, measures
end

function Trial:checkNearest(members, filter)
  local at, count, limit = body(self:spot()), random(0, 3) ^ 4, random(2) == 1 and random(0, 40) / 4 or nil
  local keys, distances = rank(members, count, function(member)
    local distance = separation(member, at)
    return distance <= (limit or math.huge) and distance or nil
  end)
  local found, measured = self:call("nearest", { at }, count, limit or filter, limit and filter)
  same(distances, measured, 1e-9)
  same(keys, found)
end

--- Returns whether the ray hit anything.
function Trial:checkRay(members, filter)
  local from, to, aim = self:spot(), self:spot(), members[random(#members + 1)]
  for axis = 1, aim and random(2) == 1 and 3 or 0 do
    to[axis] = 2 * aim[axis] - from[axis]
  end
  local keys, fractions = rank(members, 1, function(member) return fractionTo(member, from, to) end)
  local found, fraction = self:call("raycast", { from, to }, filter)
  same(fractions, { fraction }, 1e-9)
  same(keys, { found })
  return found ~= nil
end

--- Checks that `search(visit)` visits exactly the pairs that are close, and that `wanted(a, b)` accepts.
local function checkPairs(these, those, radius, wanted, search)
  local unseen, count = {}, 0
  for _, a in ipairs(these) do
    unseen[a.key] = {}
    for _, b in ipairs(those) do
      if wanted(a, b) and coreGap(a, b) <= radius + a.radius + b.radius then
        unseen[a.key][b.key], count = separation(a, b), count + 1
      end
    end
  end
  search(function(a, b, distance)
    if not unseen[a][b] or abs(unseen[a][b] - (distance or 0)) > 1e-9 then error "a wrong or repeated pair" end
    unseen[a][b], count = nil, count - 1
  end)
  assert.equal(0, count)
end

function Trial:checkAllPairs(members, filter, passes, other)
  local set, radius = self.set, random(0, 12) / 4
  local function ascend(a, b) return a.id < b.id end
  local function differ(a, b) return a.key ~= b.key or other ~= self and self.points end
  checkPairs(members, members, radius, ascend, function(visit) set:pairs(radius, visit, filter) end)
  checkPairs(members, members, 0, ascend, function(visit) set:overlaps(visit, filter) end)
  if other.points and type(filter) == "userdata" then
    members, filter, passes = self:members(idOf), nil, idOf
  end
  local function join(visit) set:pairsWith(other.set, radius, visit, filter) end
  checkPairs(members, other:members(passes), radius, differ, join)
end

local function newTrial(world, axes, kind, ofPoints, count)
  local trial = setmetatable({ world = world, axes = axes, kind = kind, count = count }, Trial)
  trial.Position, trial.Bounds = spatial["Position" .. axes .. "D"], axes == 2 and spatial.Bounds2D or spatial.AABB
  trial.reach = math.floor(6 * count ^ (1 / axes))
  if ofPoints then
    trial.points = {}
    trial.set = spatial["points" .. axes .. "d"](world, { extent = kind ~= "point" and kind or nil })
  else
    trial.set = spatial["index" .. axes .. "d"](world, {
      radius = kind == "radius" and { Size, "r" } or nil,
      bounds = (kind == "bounds" or kind == "offset") and trial.Bounds or nil,
      component = kind == "offset" and trial.Position or nil,
    })
  end
  return trial
end

local KINDS = { "point", "radius", "bounds", "offset" }

local function run(axes, kind, ofPoints, count)
  local world <close> = relics.newWorld()
  local trial, hits = newTrial(world, axes, kind, ofPoints, count), 0
  local others = { trial }
  for i = 1, 3 do
    others[i + 1] = newTrial(world, axes, KINDS[i], i == count % 3 + 1, 40)
    for _ = 1, others[i + 1].points and 40 or 0 do
      others[i + 1]:spawn()
    end
  end
  for _ = 1, count do
    trial:spawn()
  end
  for round = 1, 24 do
    local filter, passes = trial:filter(round)
    local members = trial:members(passes)
    trial:checkRanges(members, filter)
    for _ = 1, 2 do
      trial:checkNearest(members, filter)
      hits = hits + (trial:checkRay(members, filter) and 1 or 0)
    end
    if round % 3 == 0 and count < 200 then trial:checkAllPairs(members, filter, passes, others[random(#others)]) end
    trial:change()
  end
  assert.is_true(hits > 0)
end

for axes = 2, 3 do
  for i, kind in ipairs(KINDS) do
    for _, ofPoints in ipairs { false, kind ~= "offset" or nil } do
      it(
        ("%s of kind %s agrees with a scan in %dD"):format(ofPoints and "a point set" or "an index", kind, axes),
        function()
          math.randomseed(i, axes)
          for _, count in ipairs { 12, 80, 301 } do
            run(axes, kind, ofPoints, count)
          end
        end
      )
    end
  end
end
