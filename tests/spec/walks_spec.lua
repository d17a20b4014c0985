-- world:traverse and world:path.
local expect = require "tests.support.expect"
local helper = require "tests.spec.helper"
local relics = require "relics"

local raises = expect.raises

helper.eachStorage(function(storage, declare)
  local Road = declare("Road", { fields = { km = 1, toll = false, lanes = relics.field.u8(2) }, args = { "km" } })
  local world, at, names

  before_each(function()
    world, names = relics.newWorld(), {}
    at = setmetatable({}, {
      __index = function(places, name)
        places[name] = world:spawn()
        names[places[name]] = name
        return places[name]
      end,
    })
  end)
  after_each(function() helper.finish(world) end)

  -- "ab3" is a road of 3 km from a to b.
  local function build(roads)
    for from, to, km in roads:gmatch "(%a)(%a)(%S*)" do
      at[from]:set(Road(at[to], tonumber(km) or 1))
    end
  end

  local function tour(start, options)
    local steps = {}
    for entity, depth in world:traverse(at[start], Road, options) do
      steps[#steps + 1] = names[entity] .. depth
    end
    return table.concat(steps, " ")
  end

  local function route(from, to, options)
    local path, cost = world:path(at[from], at[to], Road, options)
    return { path and table.concat(helper.map(path, function(entity) return names[entity] end)), cost }
  end

  describe("a traversal of " .. storage .. " edges", function()
    it("gives each entity once, breadth first, without the start", function()
      build "ab ac bd cd da aa de"
      assert.equal("b1 c1 d2 e3", tour "a")
      assert.equal("", tour "e")
    end)

    it("goes depth first", function()
      build "ab ac bc bd ce"
      assert.equal("b1 c2 e3 d2", tour("a", { order = "depth" }))
    end)

    it("goes against the edges, or both ways", function()
      build "ab cb bd ec"
      assert.equal("b1 a2 c2 e3", tour("d", { direction = "in" }))
      assert.equal("d1 a1 c1 e2", tour("b", { direction = "both" }))
    end)

    it("reaches all within maxDepth, in either order", function()
      build "ab bc ac cd de"
      assert.equal("", tour("a", { maxDepth = 0 }))
      assert.equal("b1 c1 d2", tour("a", { maxDepth = 2 }))
      assert.equal("b1 c1 d2 e3", tour("a", { maxDepth = math.huge }))
      assert.equal("b1 c2 d2", tour("a", { maxDepth = 2, order = "depth" }))
    end)

    it("skips the edges that the filter refuses", function()
      build "ab9 ac cb bd"
      assert.equal("c1 b2 d3", tour("a", { filter = function(edge) return edge.km < 5 end }))
    end)

    it("sees staged changes", function()
      build "ab ac ad"
      world:defer(function()
        build "ce"
        at.b:despawn()
        at.a:remove(Road, at.d)
        assert.same({ "c1 e2", "" }, { tour "a", tour "b" })
        assert.same({ "ace", 2 }, route("a", "e"))
        assert.same({}, route("a", "b"))
      end)
    end)

    it("skips what its own loop has despawned", function()
      build "ab ac ad"
      local seen = {}
      for entity in world:traverse(at.a, Road) do
        seen[#seen + 1] = entity
        at.c:despawn()
      end
      assert.same({ at.b, at.d }, seen)
    end)

    it("survives a filter that changes the graph", function()
      world:defer(function()
        build "ab ac ad"
        local function filter()
          at.a:remove(Road, at.c)
          world:spawnMany(200, Road(at.z))
          return true
        end
        assert.equal("b1 d1", tour("a", { filter = filter }))
      end)
    end)

    it("walks a very long chain", function()
      local last = at.a
      for _ = 1, 30000 do
        last = world:spawn(Road(last))
      end
      assert.equal(30000, #helper.collect(world:traverse(last, Road, { order = "depth" })))
      assert.equal(30001, #world:path(last, at.a, Road))
    end)
  end)

  describe("a path over " .. storage .. " edges", function()
    it("has the fewest edges, and of equals the first linked", function()
      build "ab bc cd ae9 af ed9 fd"
      assert.same({ "aed", 2 }, route("a", "d"))
      assert.same({ "a", 0 }, route("a", "a"))
      assert.same({}, route("d", "a"))
    end)

    it("is the cheapest by a field or a function", function()
      build "ab1 bc1.5 cd0 ad5 ac4"
      assert.same({ "abcd", 2.5 }, route("a", "d", { weight = "km" }))
      assert.same({ "ad", 2 }, route("a", "d", { weight = "lanes" }))
      assert.same({ "ad", 15 }, route("a", "d", { weight = function(edge) return edge.km + 10 end }))
    end)

    it("follows the direction and the filter", function()
      build "ab cb ac9"
      assert.same({ "ba", 1 }, route("b", "a", { direction = "in" }))
      assert.same({ "abc", 2 }, route("a", "c", { direction = "both", weight = "km" }))
      assert.same({}, route("a", "c", { filter = function(edge) return edge.km < 5 end }))
    end)

    it("costs what Bellman and Ford's method says, on a random graph", function()
      local best = { [at[1]] = 0 }
      for _ = 1, 200 do
        at[world:random(40)]:set(Road(at[world:random(40)], world:random(0, 20)))
      end
      for _ = 1, 40 do
        for i = 1, 40 do
          for _, edge in ipairs(at[i]:outgoing(Road)) do
            best[edge.target] = math.min(best[edge.target] or math.huge, (best[at[i]] or math.huge) + edge.km)
          end
        end
      end
      for i = 1, 40 do
        local path, cost = world:path(at[1], at[i], Road, { weight = "km" })
        assert.equal(best[at[i]] or math.huge, cost or math.huge)
        for step = 2, #(path or {}) do
          cost = cost - path[step - 1]:get(Road, path[step]).km
        end
        assert.equal(0, cost or 0)
      end
    end)

    it("refuses a cost that is negative or no number", function()
      build "ab-1"
      local a, b = at.a, at.b
      raises("bad_value", function() world:path(a, b, Road, { weight = "km" }) end, "-1")
      for _, cost in ipairs { 0 / 0, "1", false } do
        raises("bad_value", function()
          world:path(a, b, Road, { weight = function() return cost end })
        end)
      end
    end)

    it("passes on a callback's error, and commits what that staged", function()
      build "ab"
      local thrown = {}
      local function filter()
        world:spawn()
        error(thrown)
      end
      assert.equal(thrown, select(2, pcall(route, "a", "b", { filter = filter })))
      assert.equal(3, world:count())
    end)
  end)

  it("walks over " .. storage .. " edges refuse bad arguments", function()
    local a, dead = at.a, at.b
    dead:despawn()
    raises("dead_entity", function() world:traverse(dead, Road) end)
    raises("dead_entity", function() world:path(a, dead, Road) end)
    raises("bad_argument", function() world:traverse(relics.newWorld():spawn(), Road) end)
    raises("bad_argument", function() world:traverse(a, relics.component "Place") end)
    raises("bad_argument", function() world:traverse(a, Road, { maxdepth = 1 }) end, "maxDepth")
    raises("bad_argument", function() world:traverse(a, Road, { maxDepth = -1 }) end)
    raises("bad_argument", function() world:traverse(a, Road, { direction = "inn" }) end, "inn")
    raises("bad_argument", function() world:path(a, a, Road, { weight = 1 }) end)
    raises("bad_argument", function() world:path(a, a, Road, { weight = "toll" }) end, "toll")
    raises("unknown_field", function() world:path(a, a, Road, { weight = "kms" }) end, "'km'")
  end)
end)
