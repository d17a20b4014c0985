-- What the fast paths of the searches must keep: the order of pairs, and the hits of a plain scan.
local relics = require "relics"
local spatial = require "relics.addons.spatial"

--- Returns a generator of numbers from 0 to 1 that is the same in every version of Lua.
local function generator(seed)
  return function()
    seed = seed * 48271 % 0x7fffffff
    return seed / 0x7fffffff
  end
end

local function digestOfPairs(set, radius, idOf)
  local digest = 0
  set:pairs(radius, function(a, b) digest = ((digest * 31 + idOf(a)) * 31 + idOf(b)) % 0x7fffffff end)
  return digest
end

-- Forces are added up in this order, so a change would alter the course of released games.
it("gives pairs in the released order, whatever was searched before", function()
  local digests, draw = {}, generator(1)
  for axes = 2, 3 do
    local world <close> = relics.newWorld()
    local Position = spatial["Position" .. axes .. "D"]
    local index, points = spatial["index" .. axes .. "d"](world), spatial["points" .. axes .. "d"](world)
    for id = 1, 2000 do
      local x, y, z = draw() ^ 2 * 300, draw() * 300, axes == 3 and draw() * 20 or nil
      world:spawn(Position { x = x, y = y, z = z })
      points:set(id, x, y, z)
      if axes == 2 and id % 10 == 0 then assert.equal(#index:circle(x, y, 9), #points:circle(x, y, 9)) end
    end
    digests[#digests + 1] = digestOfPairs(index, 9, function(entity) return entity:id() end)
    digests[#digests + 1] = digestOfPairs(points, 9, math.tointeger)
  end
  assert.same({ 1425794401, 1978117864, 1066394633, 1066394633 }, digests)
end)

-- Each is spread evenly enough for a cell list.
local LAYOUTS = {
  square = function(draw) return draw() * 100, draw() * 100 end,
  row = function(draw) return draw() * 100, 5 end,
  column = function(draw) return -5, draw() * 100 end,
  lattice = function(draw) return draw() * 25 // 1 * 0.1, draw() * 25 // 1 * 0.1 end,
  distant = function(draw) return 1e15 + draw() * 30, draw() * 30 - 1e15 end,
  tiny = function(draw) return draw() * 1e-161, draw() * 1e-161 end,
}

for name, place in pairs(LAYOUTS) do
  it(("finds what a scan finds in a cell list: %s"):format(name), function()
    local world <close> = relics.newWorld()
    local index, draw, members = spatial.index2d(world), generator(#name), {}
    for i = 1, 600 do
      local x, y = place(draw)
      members[i] = { entity = world:spawn(spatial.Position2D(x, y)), x = x, y = y }
    end
    local function check(found, test)
      local count = 0
      for _, member in ipairs(members) do
        if test(member.x, member.y) then
          count = count + 1
          assert(found[count] == member.entity)
        end
      end
      assert.equal(count, #found)
    end
    for round = 1, 300 do
      local x0, y0 = place(draw)
      local x1, y1 = place(draw)
      local radius = round % 50 == 0 and 1e200 or math.abs(x1 - x0 + y1 - y0) / (round % 8 + 1)
      check(index:circle(x0, y0, radius), function(x, y) return (x - x0) ^ 2 + (y - y0) ^ 2 <= radius * radius end)
      check(index:rect(x0, y0, x1, y1), function(x, y) return x >= x0 and x <= x1 and y >= y0 and y <= y1 end)
      if round % 100 == 20 then assert.equal(3, #index:nearest(x0, y0, 3)) end
      if round % 5 == 0 then
        local member = members[round]
        member.x, member.y = x1, y0
        member.entity:write(spatial.Position2D, "x", x1, "y", y0)
      end
    end
  end)
end
