-- What a despawn takes with it, and what it leaves.
local helper = require "tests.spec.helper"
local native = require "relics.native"
local relics = require "relics"

local Data = relics.component("Data", { v = 0 }, { args = { "v" } })

local world
before_each(function() world = relics.newWorld() end)
after_each(function() helper.finish(world) end)

helper.eachStorage(function(storage, declare)
  local In = declare("In", { exclusive = true, reverseIndex = true, cascadeDelete = true })
  local Under = declare("Under", { exclusive = true, reverseIndex = true })
  local Likes = declare("Likes", { fields = { amount = 0 }, args = { "amount" } })
  local Fears = declare "Fears"

  for _, mode in ipairs(helper.modes) do
    local function despawn(entity)
      mode.run(world, function() entity:despawn() end)
    end

    describe(("a %s cascade, %s,"):format(storage, mode.name), function()
      it("takes siblings that point at each other, whichever came first", function()
        for first = 1, 2 do
          local parent = world:spawn()
          local children = { world:spawn(In(parent)), world:spawn(In(parent)) }
          children[first]:set(Likes(children[3 - first]))
          despawn(parent)
          assert.same({ 0, 0 }, { world:count(), world:stats().edges })
        end
      end)

      it("costs other sources only their edges to the target", function()
        local target, other = world:spawn(), world:spawn()
        local child = world:spawn(Likes(target), In(target))
        local fan = world:spawn(Data(7), Likes(target, 1), Likes(other, 2), Fears(target), Under(target))
        despawn(target)
        assert.same({ false, 7, 2 }, { child:alive(), fan:get(Data).v, fan:get(Likes, other).amount })
        assert.same({ 1, false, false }, { world:stats().edges, fan:has(Fears), fan:has(Under) })
      end)

      it("removes each of a tangle once, time after time", function()
        local deaths = 0
        world:observe(world, { onDespawn = function() deaths = deaths + 1 end })
        for round = 1, 50 do
          mode.run(world, function()
            local parent = world:spawn(Data)
            parent:set(Likes(world:spawn(Data, In(parent), Likes(parent, 1)), 2))
          end)
          mode.run(world, function() world:query(Data):despawn() end)
          assert.same({ 2 * round, 0, 0 }, { deaths, world:count(), world:stats().edges })
        end
      end)

      it("ends on a loop of parents", function()
        local own, first = world:spawn(), world:spawn()
        mode.run(world, function()
          own:set(In(own))
          first:set(In(world:spawn(In(world:spawn(In(first))))))
        end)
        assert.equal(2, #helper.collect(world:traverse(first, In)))
        assert.equal(4, #world:query(In):parentsFirst(In):entities())
        despawn(own)
        despawn(first)
        assert.equal(0, world:count())
      end)

      it("goes down a very long chain", function()
        local root = world:spawn()
        mode.run(world, function()
          local last = root
          for _ = 1, 30000 do
            last = world:spawn(In(last))
          end
        end)
        despawn(root)
        assert.equal(0, world:count())
      end)

      it("is not set off by removing or replacing an edge, nor by a child's death", function()
        local parent, other = world:spawn(), world:spawn()
        local freed, moved, dead = world:spawn(In(parent)), world:spawn(In(parent)), world:spawn(In(other))
        mode.run(world, function()
          freed:remove(In)
          moved:set(In(other))
          dead:despawn()
          parent:despawn()
        end)
        helper.matches({ other, freed, moved }, world:query())
      end)

      it("takes a child that was just spawned", function()
        local parent, child = world:spawn(), nil
        mode.run(world, function()
          child = world:spawn(In(world:spawn(In(parent))))
          parent:despawn()
        end)
        assert.same({ false, 0 }, { child:alive(), world:count() })
      end)

      it("lets each child's observer write to the parent before the parent's own runs", function()
        local parent, left = world:spawn(Data(3)), nil
        world:spawnMany(3, In(parent))
        world:observe(world, {
          onDespawn = function(entity)
            local owner = entity:target(In)
            if owner then owner:write(Data, "v", owner:read(Data, "v") - 1) end
            if entity == parent then left = entity:get(Data).v end
          end,
        })
        despawn(parent)
        assert.equal(0, left)
      end)

      it("reports children before parents, and removals before the despawn", function()
        local log, root = {}, world:spawn(Data(1))
        world:spawn(Data(3), In(world:spawn(Data(2), In(root))))
        local function note(what)
          return function(entity)
            assert.is_false(entity:alive())
            native.validate(world)
            log[#log + 1] = ("%s %d"):format(what, entity:read(Data, "v"))
          end
        end
        world:observe(world, { onDespawn = note "despawn" })
        world:observe(Data, { onRemove = note "remove" })
        despawn(root)
        assert.same({ "remove 3", "despawn 3", "remove 2", "despawn 2", "remove 1", "despawn 1" }, log)
      end)

      it("reports every lost edge once, with its payload", function()
        local entity, other, lost = world:spawn(), world:spawn(), {}
        entity:set(Likes(other, 1), Likes(entity, 2))
        other:set(Likes(entity, 3))
        world:observe(Likes, {
          onRemove = function(source, edge) lost[edge.amount] = { source, edge.target, lost[edge.amount] } end,
        })
        despawn(entity)
        assert.same({ { entity, other }, { entity, entity }, { other, entity } }, lost)
      end)

      it("leaves memory and archetypes level as targets come and go", function()
        local fans = {}
        world:spawnMany(20, Data, function(fan, i) fans[i] = fan end)
        local query = world:query(Data):with(Likes)
        local function churn()
          for i = 1, 2000 do
            local target = world:spawn()
            mode.run(world, function()
              world:spawn(In(target))
              fans[i % 20 + 1]:set(Likes(target))
            end)
            assert(query:count() == 1)
            despawn(target)
          end
          collectgarbage() -- Dropped queries count until then.
          return world:stats()
        end
        local early, late = churn(), churn()
        assert.same({ early.archetypes, early.bytes }, { late.archetypes, late.bytes })
        assert.is_true(late.archetypes < 10)
      end)
    end)
  end

  describe("a " .. storage .. " cascade", function()
    it("follows the edges as they stand at the commit", function()
      local parent, haven = world:spawn(), world:spawn()
      local rescued, lost = world:spawn(In(parent)), world:spawn(In(parent))
      world:defer(function()
        parent:despawn()
        assert.is_true(lost:alive())
        rescued:set(In(haven))
      end)
      assert.same({ true, false }, { rescued:alive(), lost:alive() })
    end)
  end)
end)
