-- The query terms that look at edges.
local expect = require "tests.support.expect"
local helper = require "tests.spec.helper"
local relics = require "relics"

local matches, raises = helper.matches, expect.raises
local targeting, via = relics.targeting, relics.via
local Data = relics.component("Data", { v = 0 }, { args = { "v" } })
local Tag = relics.component "Tag"

local world, a, b, c, d
before_each(function()
  world = relics.newWorld()
  a, b, c, d = world:spawn(Data(1)), world:spawn(Data(2)), world:spawn(Data(3)), world:spawn(Data(4), Tag)
end)
after_each(function() helper.finish(world) end)

helper.eachStorage(function(storage, declare)
  local Likes = declare("Likes", { fields = { amount = 0 }, args = { "amount" } })
  local In = declare("In", { exclusive = true, fields = { slot = 0 }, args = { "slot" } })

  describe("a query of " .. storage .. " edges", function()
    before_each(function()
      a:set(Likes(b, 12), Likes(c, 13))
      b:set(Likes(c, 23), In(a, 1))
      c:set(In(b, 2))
    end)

    it("matches any target, once for each entity", function()
      matches({ a, b }, world:query():with(Likes))
      matches({ c, d }, world:query():without(Likes))
      matches({ a, b, d }, world:query():any(Likes, Tag))
    end)

    it("matches one target", function()
      matches({ a }, world:query():with(targeting(Likes, b)))
      matches({ a }, world:query():with(targeting(Likes, b), targeting(Likes, c)))
      matches({ b, c, d }, world:query():without(targeting(Likes, b)))
      matches({ a, c }, world:query():any(targeting(Likes, b), targeting(In, b)))
    end)

    it("matches the targets of edges", function()
      matches({ b, c }, world:query(Data):withIncoming(Likes))
      matches({ c }, world:query(Data):withIncoming(Likes, b))
      a:despawn()
      matches({ c }, world:query(Data):withIncoming(Likes))
    end)

    it("matches those that are not the targets of edges", function()
      local unloved, heard = world:query(Data):withoutIncoming(Likes), {}
      local index = world:createIndex("unloved", unloved, { materialized = true })
      local function record(entity) heard[#heard + 1] = entity end
      world:observe(unloved, { onAdd = record, onRemove = record })
      matches({ a, d }, unloved)
      matches({ a, d }, index)
      matches({ a, b, d }, world:query(Data):withoutIncoming(Likes, b))
      a:despawn()
      local fan = world:spawn(Data, Likes(d))
      matches({ b, fan }, index)
      helper.sameEntities({ a, b, d, fan }, heard)
    end)

    it("passes over the targets of edges in a kernel", function()
      world:spawnMany(300, Data)
      world:query(Data):withoutIncoming(Likes):each(function(_, data) data.v = -1 end)
      assert.equal(2 + 3 - 302, world:query(Data):column(Data, "v"):sum())
    end)

    it("yields edges that can be written", function()
      for entity, edge in world:query(targeting(Likes, c)):iter() do
        assert.same({ entity, c }, { edge.source, edge.target })
        edge.amount = edge.amount + 100
      end
      world:query(Data, In):each(function(_, data, edge) edge.slot = edge.slot * 10 + data.v end)
      assert.same({ 12, 113, 123 }, { a:get(Likes, b).amount, a:get(Likes, c).amount, b:get(Likes).amount })
      assert.same({ 12, 23 }, { b:get(In).slot, c:get(In).slot })
    end)

    it("matches nothing of a dead target, whoever takes its slot", function()
      local fans, others = world:query(targeting(Likes, c)), world:query():without(targeting(Likes, c))
      c:despawn()
      local heir = world:spawn()
      a:set(Likes(heir))
      matches({}, fans)
      matches({ a, b, d, heir }, others)
    end)

    it("sees edges as of the last commit, and its loops skip what has lost one", function()
      local query = world:query():with(Likes)
      world:defer(function()
        d:set(Likes(a))
        b:remove(Likes)
        assert.same({ 2, false }, { query:count(), query:contains(d) })
        assert.same({ a }, helper.collect(query:iter()))
      end)
      matches({ a, d }, query)
    end)

    it("yields the target's component through via, while it has one", function()
      local query = world:query(Data, via(In, Data))
      local entity, own, parents = query:where(function(_, data) return data.v == 3 end):first()
      assert.same({ c, 3, 2 }, { entity, own.v, parents.v })
      query:each(function(_, _, parent) parent.v = parent.v * 10 end)
      assert.same({ 10, 20, 3 }, { a:get(Data).v, b:get(Data).v, c:get(Data).v })
      a:remove(Data)
      matches({ c }, query)
      c:set(In(a))
      matches({}, query)
    end)

    it("skips an entity whose via target has lost the component or died", function()
      for _, spoil in ipairs { b.remove, b.despawn } do
        b:set(Data)
        world:defer(function()
          spoil(b, Data)
          assert.is_true(world:query(via(In, Data)):contains(c))
          for entity in world:query(via(In, Data)):iter() do
            assert.not_equal(c, entity)
          end
        end)
      end
    end)

    it("visits parents first, so that a value flows down in one loop", function()
      a:set(In(d))
      assert.same({ d, a, b, c }, world:query(Data):parentsFirst(In):entities())
      world:query(Data, via(In, Data)):parentsFirst(In):each(function(_, own, parent) own.v = own.v + parent.v end)
      assert.same({ 5, 7, 10 }, { a:get(Data).v, b:get(Data).v, c:get(Data).v })
    end)

    it("visits an ancestor first across entities that do not match", function()
      a:set(In(d))
      c:set(Tag)
      d:set(Data(9), Likes(d))
      assert.same({ d, c }, world:query(Tag):parentsFirst(In):sortedBy(Data, "v"):entities())
    end)

    it("orders parents first afresh whenever an edge or a match has changed", function()
      local query = world:query(Data):without(Tag):parentsFirst(In)
      assert.same({ a, b, c }, query:entities())
      local saved = world:snapshot()
      b:remove(In)
      a:set(In(c))
      assert.same({ b, c, a }, query:entities())
      b:set(Tag)
      assert.same({ c, a }, query:entities())
      world:restore(saved)
      assert.same({ a, b, c }, query:entities())
      raises("bad_argument", function() query:parentsFirst(Likes) end)
    end)

    it("sets and removes edges in bulk", function()
      world:query(Data):set(In(d, 7))
      assert.same({ 4, 7 }, { d:countIncoming(In), c:get(In).slot })
      world:query(Data):without(Tag):remove(In)
      matches({ d }, world:query(In))
    end)

    it("refuses terms that have no single value or a foreign end", function()
      local foreign = relics.newWorld():spawn()
      raises("bad_argument", function() world:query(Likes) end, "exclusive")
      raises("bad_argument", function() world:query(via(Likes, Data)) end, "exclusive")
      raises("bad_argument", function() world:query(targeting(Data, a)) end)
      raises("bad_argument", function() world:query(targeting(Likes, foreign)) end)
      raises("bad_argument", function() world:query():withIncoming(Likes, foreign) end)
      raises("bad_argument", function() world:query():parentsFirst(Data) end)
    end)
  end)
end)
