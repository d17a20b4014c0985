-- Edges and their options. Dense and sparse ones must behave alike, staged or not.
local expect = require "tests.support.expect"
local helper = require "tests.spec.helper"
local relics = require "relics"

local map, raises = helper.map, expect.raises
local Data = relics.component("Data", { v = 0 }, { args = { "v" } })

local world, a, b, c
before_each(function()
  world = relics.newWorld()
  a, b, c = world:spawn(Data(1)), world:spawn(Data(2)), world:spawn(Data(3))
end)
after_each(function() helper.finish(world) end)

local function targets(entity, R)
  return map(entity:outgoing(R), function(edge) return edge.target end)
end

local function sources(entity, R)
  return map(entity:incoming(R), function(edge) return edge.source end)
end

helper.eachStorage(function(storage, declare)
  local Likes = declare("Likes", { fields = { amount = 1, note = "" }, args = { "amount" }, reverseIndex = true })
  local Knows = declare "Knows"
  local Follows = declare("Follows", { exclusive = true, fields = { gap = 0 }, args = { "gap" } })
  local Needs = declare("Needs", { acyclic = true })
  local Under = declare("Under", { acyclic = true, exclusive = true })

  for _, mode in ipairs(helper.modes) do
    -- `check` must hold both right after `change`, while that may be staged, and after the commit.
    local function case(name, change, check)
      it(name, function()
        mode.run(world, function()
          change()
          check()
        end)
        check()
      end)
    end

    describe(("a %s edge, %s,"):format(storage, mode.name), function()
      case("is seen from both ends", function() a:set(Likes(b, { amount = 2 })) end, function()
        assert.same({ true, true, false, false }, { a:has(Likes), a:has(Likes, b), a:has(Likes, c), b:has(Likes) })
        local edge = a:get(Likes, b)
        assert.same({ a, b, 2 }, { edge.source, edge.target, edge.amount })
        assert.same({ b, 2 }, { a:target(Likes), b:incoming(Likes)[1].amount })
        assert.same({ 1, 0, 1 }, { a:countOutgoing(Likes), a:countIncoming(Likes), b:countIncoming(Likes) })
        assert.same({ a }, world:relationshipSources(Likes, b))
        assert.same({}, { a:get(Likes, c), b:get(Likes), b:target(Likes) })
      end)

      case("comes in the order of linking, which a new payload does not change", function()
        c:set(Likes(b))
        a:set(Likes(c), Likes(a), Likes(b))
        b:set(Likes(b))
        a:set(Likes(c, 5))
        c:set(Likes(b, 6))
      end, function()
        assert.same({ c, a, b }, targets(a, Likes))
        assert.same({ c, a, b }, sources(b, Likes))
        assert.same({ c, 5 }, { a:target(Likes), a:get(Likes).amount })
      end)

      it("comes last when it is removed and linked again", function()
        a:set(Likes(b, 5), Likes(c))
        c:set(Likes(b))
        mode.run(world, function()
          a:remove(Likes, b)
          a:patch(Likes(b))
        end)
        assert.same({ c, b }, targets(a, Likes))
        assert.same({ c, a }, sources(b, Likes))
        assert.equal(1, a:get(Likes, b).amount)
      end)

      case("has its payload replaced by set, and changed by patch or a view", function()
        a:set(Likes(b, { amount = 2, note = "b" }), Likes(c, { amount = 2, note = "c" }))
        a:set(Likes(b, 3)):patch(Likes(c, 4))
        local edge = c:incoming(Likes)[1]
        edge.amount = edge.amount + 1
      end, function()
        assert.same({ 3, "" }, { a:get(Likes, b).amount, a:get(Likes, b).note })
        assert.same({ 5, "c" }, { a:get(Likes, c).amount, a:get(Likes, c).note })
      end)

      case("is removed by target, or with all of its type", function()
        a:set(Likes(b), Likes(c), Knows(b), Knows(c))
        a:remove(Likes, b)
        a:remove(Likes, a)
        a:remove(Knows)
      end, function()
        assert.same({ c }, targets(a, Likes))
        assert.same({ false, 0, 0 }, { a:has(Knows), b:countIncoming(Likes), c:countIncoming(Knows) })
        assert.equal(1, a:get(Data).v)
      end)

      case("finds its sources without a reverse index too", function()
        c:set(Knows(b))
        a:set(Knows(b))
      end, function() helper.sameEntities({ a, c }, world:relationshipSources(Knows, b)) end)

      case("that is exclusive replaces the last", function()
        a:set(Follows(b, 1))
        a:set(Follows(c, 2))
        b:set(Follows(a), Follows(c))
      end, function()
        assert.same({ { c }, { c } }, { targets(a, Follows), targets(b, Follows) })
        assert.same({ 2, 0 }, { a:get(Follows).gap, b:countIncoming(Follows) })
      end)

      it("that is exclusive can go back to its old target", function()
        a:set(Follows(b, 1))
        mode.run(world, function() a:set(Follows(c, 2)):set(Follows(b, 3)) end)
        assert.same({ { b }, 3 }, { targets(a, Follows), a:get(Follows).gap })
      end)

      case("goes with either end", function()
        a:set(Likes(b), Likes(c), Follows(b))
        b:set(Likes(c), Likes(b))
        b:despawn()
      end, function()
        assert.same({ { c }, { a } }, { targets(a, Likes), sources(c, Likes) })
        assert.same({ false, false, 1 }, { a:has(Follows), a:has(Likes, b), a:countOutgoing(Likes) })
        assert.same({ {}, {}, 0 }, { b:outgoing(Likes), b:incoming(Likes), b:countIncoming(Likes) })
      end)

      case("that is acyclic closes no loop", function()
        a:set(Needs(b), Needs(c), Under(b))
        b:set(Needs(c), Under(c))
        raises("cycle", function() c:set(Needs(a)) end)
        raises("cycle", function() a:set(Needs(a)) end)
        raises("cycle", function() b:set(Data(9), Under(a)) end)
      end, function() assert.same({ false, c, 2 }, { c:has(Needs), b:target(Under), b:get(Data).v }) end)

      case("that is acyclic can be turned round", function()
        a:set(Under(b))
        a:remove(Under)
        b:set(Under(a))
      end, function() assert.equal(a, b:target(Under)) end)

      it("that is acyclic is refused just when a path leads back, however long", function()
        for _, R in ipairs { Needs, Under } do
          local nodes, refused = { a }, 0
          for i = 2, 400 do
            nodes[i] = world:spawn(R(nodes[math.max(1, i - world:random(2))]))
          end
          mode.run(world, function()
            for turn = 1, 200 do
              local source, target = nodes[world:random(#nodes)], nodes[world:random(#nodes)]
              local closes = world:path(target, source, R) ~= nil
              assert.equal(not closes, (pcall(source.set, source, R(target))))
              if turn % 20 == 0 then target:remove(R) end
              refused = refused + (closes and 1 or 0)
            end
          end)
          assert.is_true(refused > 3 and refused < 150)
        end
      end)

      it("is visited by forEachRelationship, which can remove it", function()
        local seen = {}
        mode.run(world, function()
          a:set(Likes(c, 1), Likes(b, 2))
          world:forEachRelationship(a, Likes, function(edge)
            seen[#seen + 1] = edge.amount
            a:remove(Likes, edge.target)
          end)
        end)
        assert.same({ { 1, 2 }, false }, { seen, a:has(Likes) })
      end)

      it("brings the components that it requires", function()
        local Rides = declare("Rides", { requires = { Data } })
        mode.run(world, function()
          assert.is_true(world:spawn(Rides(a)):has(Data))
          assert.is_true(world:spawn():set(Rides(a)):has(Data))
        end)
      end)

      it("is not yet there for its validator, at a spawn as at a set", function()
        local Seats
        Seats = declare("Seats", { validate = function(_, bench) return bench:countIncoming(Seats) < 2 end })
        mode.run(world, function()
          raises("invalid_edge", function() world:spawnMany(3, Seats(b)) end)
          a:set(Seats(b))
          world:spawn(Seats(b))
          raises("invalid_edge", function() world:spawn(Seats(b)) end)
          raises("invalid_edge", function() c:set(Seats(b)) end)
        end)
        assert.equal(2, b:countIncoming(Seats))
      end)

      it("is validated with its ends and payload, wherever it is set", function()
        local asked
        local Trades = declare("Trades", {
          fields = { price = 0 },
          validate = function(source, target, edge)
            asked = { source, target, edge.price }
            if edge.price > 100 then error "broken" end
            if edge.price < 0 then return false, "no refunds" end
          end,
        })
        mode.run(world, function()
          a:set(Trades(b, { price = 3 }))
          assert.same({ a, b, 3 }, asked)
          local refund = Trades(b, { price = -1 })
          raises("invalid_edge", function() a:set(Data(9), refund) end, "no refunds")
          raises("invalid_edge", function() world:spawn(refund) end)
          raises("invalid_edge", function() world:spawnMany(2, refund) end)
          raises("invalid_edge", function() world:query(Data):set(refund) end)
          expect.fails(function() c:set(Trades(b, { price = 101 })) end, "broken")
        end)
        assert.same({ 3, 1, 3, 1 }, { a:get(Trades).price, a:get(Data).v, world:count(), world:stats().edges })
      end)
    end)
  end

  describe("a " .. storage .. " edge", function()
    it("has read-only ends", function()
      local edge = a:set(Likes(b)):get(Likes)
      raises("bad_value", function() edge.target = c end, "target")
      raises("bad_value", function() edge.source = c end, "source")
      raises("bad_value", function() a:write(Likes, "target", c) end, "target")
      assert.same({ a, b, a, b }, { edge.source, edge.target, a:read(Likes, "source", "target") })
    end)

    it("leaves a stale view, even when another target takes its place", function()
      local edge = a:set(Follows(b)):get(Follows)
      a:set(Follows(c))
      raises("stale_view", function() return edge.gap end)
    end)

    it("passes as a value, with its target", function()
      c:set(a:set(Likes(b, 4)):get(Likes))
      assert.equal(4, c:get(Likes, b).amount)
    end)

    it("is copied into a value by its type, with its target or another", function()
      local edge = a:set(Likes(b, 4)):get(Likes)
      local same, moved = Likes(edge), Likes(c, edge)
      a:remove(Likes)
      assert.same({ b, 4, c, 4 }, { same.target, same.amount, moved.target, moved.amount })
    end)

    it("without a payload obeys every rule at a spawn", function()
      local spawned = { world:spawn(Data, Knows(a)), world:spawn(Under(a)), world:spawn(Knows(a), Knows(b)) }
      assert.same({ { spawned[1], spawned[3] }, { a, b } }, { sources(a, Knows), targets(spawned[3], Knows) })
      assert.same({ b }, targets(world:spawn(Under(a), Under(b)), Under))
      helper.matches({ a, b }, world:query():withIncoming(Knows))
      local heard
      world:observe(Knows, { onAdd = function(source) heard = source end })
      assert.equal(world:spawn(Knows(c)), heard)
    end)

    it("needs a live target of the same world", function()
      local value = Likes(b)
      b:despawn()
      raises("dead_entity", function() a:set(Likes(c), value) end)
      raises("dead_entity", function() world:spawn(Likes(b)) end)
      raises("bad_argument", function() a:set(Likes(relics.newWorld():spawn())) end)
      raises("bad_argument", function() Likes() end)
      raises("bad_argument", function() Likes { amount = 1 } end)
      assert.same({ 0, 2 }, { world:stats().edges, world:count() })
    end)

    it("is refused to an entity whose despawn is staged, and comes to nothing from one", function()
      world:defer(function()
        b:despawn()
        raises("dead_entity", function() a:set(Likes(b)) end)
        b:set(Likes(c))
        assert.same({ false, 0 }, { a:has(Likes), c:countIncoming(Likes) })
      end)
      assert.equal(0, world:stats().edges)
    end)

    it(storage == "dense" and "makes an archetype for each target" or "makes no archetype", function()
      local before = world:stats().archetypes
      a:set(Knows(b))
      b:set(Knows(c))
      assert.equal(before + (storage == "dense" and 2 or 0), world:stats().archetypes)
    end)

    it("is refused in bulk if it closes one loop", function()
      raises("cycle", function() world:query(Data):set(Under(c)) end)
      assert.equal(0, world:stats().edges)
    end)
  end)
end)

describe("an id", function()
  local Owes = relics.relationship("Owes", { fields = { sum = 0 }, args = { "sum" } })

  it("can be the target of an edge, in any world", function()
    local debt = Owes(b:id(), 5)
    world:set(a:id(), debt)
    assert.same({ b, 5 }, { a:target(Owes), a:read(Owes, "sum") })
    assert.equal(b, world:spawn(Owes(debt)):target(Owes))
    assert.same({ b:id(), tostring(Owes(b, 5)) }, { debt.target, tostring(debt) })
    local other <close> = relics.newWorld()
    other:spawnMany(3, Data)
    assert.equal(other:entity(b:id()), other:spawn(debt):target(Owes))
  end)

  it("can be the other end in a query", function()
    a:set(Owes(b))
    helper.matches({ b }, world:query():withIncoming(Owes, a:id()))
    helper.matches({ a }, world:query(relics.targeting(Owes, b:id())))
  end)

  it("of no live entity is dead_entity as a target, and matches nothing later", function()
    local query = world:query(relics.targeting(Owes, 4))
    raises("dead_entity", function() world:set(a, Owes(4)) end)
    raises("bad_argument", function() Owes(1.5) end)
    a:set(Owes(world:spawn()))
    assert.same({ 4, 0 }, { a:target(Owes):id(), query:count() })
  end)
end)

describe("a relationship", function()
  it("refuses bad options", function()
    raises("bad_argument", function() relics.relationship("Bad", { cascadeDelete = true }) end, "exclusive")
    raises("bad_argument", function() relics.relationship("Bad", { cascadeDelete = true, exclusive = true }) end)
    raises("bad_argument", function() relics.relationship("Bad", { cascadeDelete = true, reverseIndex = true }) end)
    raises("bad_argument", function() relics.relationship("Bad", { exlusive = true }) end, "exclusive")
    raises("bad_argument", function() relics.relationship("Bad", { validate = true }) end)
    raises("bad_argument", function() relics.relationship("Bad", { fields = { target = 0 } }) end, "target")
    assert.is_nil(relics.lookup "Bad")
  end)

  it("is no component, and a component is no relationship", function()
    raises("bad_argument", function() a:target(Data) end)
    raises("bad_argument", function() a:outgoing(Data) end)
    raises("bad_argument", function() world:relationshipSources(Data, a) end)
  end)

  it("works with every valid set of options", function()
    local names = { "exclusive", "reverseIndex", "cascadeDelete", "sparse", "transient", "acyclic" }
    for bits = 0, 63 do
      local options = {}
      for i, name in ipairs(names) do
        options[name] = bits >> (i - 1) & 1 == 1
      end
      if not options.cascadeDelete or (options.exclusive and options.reverseIndex) then
        local R, target = relics.relationship("Options" .. bits, options), world:spawn()
        local source = world:spawn(R(a)):set(R(target))
        assert.equal(options.exclusive and 1 or 2, source:countOutgoing(R))
        assert.equal(not options.acyclic, (pcall(target.set, target, R(source))))
        target:despawn()
        assert.equal(not options.cascadeDelete, source:alive())
        assert.equal(options.exclusive and 0 or 1, world:query():with(R):count())
      end
    end
  end)
end)

it("ChildOf has ordered children, one parent and no loops", function()
  local ChildOf, archetypes = relics.ChildOf, world:stats().archetypes
  c:set(ChildOf(a))
  b:set(ChildOf(a))
  assert.same({ { c, b }, a, archetypes }, { a:children(), b:parent(), world:stats().archetypes })
  b:set(ChildOf(c))
  assert.same({ { c }, { b } }, { a:children(), c:children() })
  assert.is_nil(a:parent())
  raises("cycle", function() a:set(ChildOf(b)) end)
  a:despawn()
  assert.equal(0, world:count())
end)
