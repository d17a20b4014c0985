-- A long game at a steady population must not grow.
local relics = require "relics"
local native = require "relics.native"
local shell = require "tests.support.shell"

local TICKS, RELOAD_EVERY, ROLLBACK_EVERY = 100000, 100, 1000

-- Every tick a leader is born with a child and a follower. They die 20 ticks later, from a kernel's side exit.
-- Each version of the script has another field, so that every reload migrates.
local GAME = [[
local relics = require "relics"
local Life = relics.component("Life", { left = 20, name = "", bag = {}, extra%d = 0 }, { monitored = true })
local Tired = relics.component "Tired"
local Follows = relics.relationship "Follows"
local Died = relics.event("Died", { who = relics.field.entity(), words = "" })

return function(world)
  local living = world:query(Life)
  local byName = world:createIndex("byName", living, { materialized = true, key = { Life, "name" } })
  world:prefab("mortal", Life { bag = { "bread" } })
  world:system("age", {
    query = living,
    each = function(entity, life)
      life.left = life.left - 1
      if life.left == 0 then entity:despawn() end
    end,
  })
  world:system("breed", {
    run = function()
      local name = "leader" .. world:epoch()
      local leader = world:spawn("mortal", Life { name = name })
      world:spawn(relics.ChildOf(leader), Tired)
      world:spawn("mortal", Follows(leader))
      world:afterTick(function() assert(byName:find(name)[1] == leader) end)
      for entity in world:query(relics.targeting(Follows, leader)):iter() do
        entity:set(Tired)
      end
    end,
  })
  world:observe(Life, { onRemove = function(entity, life) world:emit(Died { who = entity, words = life.name }) end })
  world:observe(Died, function() world:resources().deaths = (world:resources().deaths or 0) + 1 end)
end
]]

it("100,000 ticks with churn, reloads and rollbacks keep memory level", function()
  local folder, world = shell.folder(), relics.newWorld()
  finally(function() shell.remove(folder) end)
  local path = shell.write(folder .. "/game.lua", GAME:format(0))
  world:use(path)

  local function play(first, last)
    for tick = first, last do
      world:tick(1 / 60)
      if tick % RELOAD_EVERY == 0 then
        shell.write(path, GAME:format(tick))
        assert.equal(1, assert(world:reload(path)))
      end
      if tick % ROLLBACK_EVERY == 0 then world:restore(world:snapshot()) end
    end
    native.validate(world)
    for _ = 1, 3 do
      collectgarbage() -- Finalizers free things for the next cycle.
    end
    return world:stats(), collectgarbage "count"
  end

  local early, earlyHeap = play(1, TICKS // 5)
  local late, lateHeap = play(TICKS // 5 + 1, TICKS)
  assert.equal(2 * (TICKS - 20), world:resources().deaths)
  assert.same({ early.entities, early.edges, early.archetypes }, { late.entities, late.edges, late.archetypes })
  assert.is_true(
    late.bytes <= early.bytes * 1.05,
    ("the core grew from %d to %d bytes"):format(early.bytes, late.bytes)
  )
  assert.is_true(lateHeap <= earlyHeap + 32, ("Lua's heap grew from %.0f to %.0f KiB"):format(earlyHeap, lateHeap))
end)
