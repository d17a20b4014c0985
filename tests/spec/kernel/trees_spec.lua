-- Prefab trees in kernels: the same ids, refs and saved state as in the interpreter.
local relics = require "relics"
local support = require "tests.spec.kernel.support"
local twins = require "tests.spec.kernel.twins"

local error, time = error, os.time
local SIZE = twins.SIZE
local Aim = relics.component("KernelAim", { at = relics.field.entity(), n = 0 })
local DEEP = { children = true }
local Feeds = relics.relationship "KernelFeeds"

local function play(each)
  return twins.play(function(world)
    world:prefab(
      "tank",
      Aim { at = relics.ref "turret/gun" },
      Feeds(relics.ref "flag"),
      relics.child("turret", relics.child("gun", Aim { at = relics.ref "" })),
      relics.child "flag"
    )
    world:spawnMany(SIZE // 2, "tank", function(tank) tank:despawn() end)
    world:onError(function() end)
    local system = twins.tick(world, function(e, b) each(world, e, b) end)
    return system, world:hash(), world:count()
  end)
end

local function build(world, e, b)
  local tank = world:spawn("tank", relics.ChildOf(e))
  local gun = tank:child "turret/gun"
  gun:get(Aim).n = b.x
  b.awake = tank:get(Aim).at == gun and not tank:child(b.state)
end

describe("a tree in a scalar kernel", function()
  it("is spawned and searched with no exit", function()
    local stats, _, count = play(build)
    support.assertScalar(stats)
    assert.same({ {}, 5 * SIZE }, { stats.totalSites, count })
  end)

  it("is undone with a row that exits or raises", function()
    for _, leave in ipairs { time, function() error "oops" end } do
      local stats = play(function(world, e, b)
        build(world, e, b)
        e:children()[1]:clone(DEEP)
        if e:id() % 16 == 0 then leave() end
      end)
      assert.same({ "scalar", leave == time and SIZE // 16 or 0 }, { stats.totalTier, stats.totalExits })
    end
  end)
end)
