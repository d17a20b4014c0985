-- Loops that are left unfinished keep lists of ids, which a load can outdate and only the collector can free.
local expect = require "tests.support.expect"
local helper = require "tests.spec.helper"
local relics = require "relics"

local Foe = relics.component("Foe", { hit = 0 }, { monitored = true })

local world
before_each(function() world = relics.newWorld() end)
after_each(function() helper.finish(world) end)

local function suspended(...)
  local iterator = table.pack(...)
  return coroutine.wrap(function()
    for entity, foe in table.unpack(iterator, 1, 4) do
      coroutine.yield(entity, foe)
    end
  end)
end

describe("after a restore", function()
  local root, old
  local function spawnFoes() world:spawnMany(4, Foe, relics.ChildOf(root)) end
  local function replaceFoes(snapshot)
    world:restore(snapshot)
    spawnFoes()
    world:restore(world:snapshot())
  end
  before_each(function()
    root = world:spawn()
    old = world:spawn(Foe, relics.ChildOf(root))
  end)

  local function sorted() return world:query(Foe):sortedBy(Foe, "hit") end
  local function index() return world:createIndex("foes", sorted(), { materialized = true }) end
  for name, start in pairs {
    ["a loop in a coroutine"] = function() return suspended(sorted():iter()) end,
    ["a loop without `for`"] = function() return (sorted():iter()) end,
    ["a loop over an index"] = function() return suspended(index():iter()) end,
    ["a traversal"] = function()
      old:remove(relics.ChildOf):set(relics.ChildOf(root))
      return world:traverse(root, relics.ChildOf, { direction = "in" })
    end,
  } do
    it(name .. " visits the entities that were restored, and no new owner of an id", function()
      old:write(Foe, "hit", 1)
      local snapshot = world:snapshot()
      spawnFoes()
      local step = start()
      assert.not_equal(old, (step()))
      replaceFoes(snapshot)
      assert.same({ old }, helper.collect(step))
    end)
  end

  it("the view of a suspended loop does not follow its id", function()
    local snapshot = world:snapshot()
    spawnFoes()
    local step = suspended(world:query(Foe):iter())
    step()
    local _, foe = step()
    replaceFoes(snapshot)
    expect.raises("stale_view", function() foe.hit = 1 end)
  end)

  it("a column is stale if its ids have new owners, and not otherwise", function()
    local snapshot, kept = world:snapshot(), world:query(Foe):column(Foe, "hit")
    spawnFoes()
    local column = world:query(Foe):column(Foe, "hit")
    replaceFoes(snapshot)
    expect.raises("stale_view", function() column:fill(1) end)
    world:restore(snapshot)
    assert.equal(1, #kept)
  end)
end)

describe("with a memoryLimit", function()
  local LIMIT = 4 << 20
  local all, ballast
  before_each(function()
    world:close()
    world = relics.newWorld { memoryLimit = LIMIT }
    world:spawnMany(10000, Foe)
    all = world:query(Foe)
    ballast = ("x"):rep(30 << 20) -- With this much of its own to look after, the collector seldom runs.
    collectgarbage()
  end)
  after_each(function() ballast = ballast and nil end)

  for name, drop in pairs {
    ["loops in coroutines"] = function() suspended(all:iter())() end,
    ["loops without `for`"] = function() all:iter()() end,
    ["queries with an order"] = function() all:parentsFirst(relics.ChildOf):first() end,
    ["changed queries"] = function()
      for _ in all:changed(Foe):iter() do -- luacheck: ignore 512
        break
      end
    end,
  } do
    it("dropped " .. name .. " do not fill the world", function()
      for _ = 1, 300 do
        drop()
        world:spawn(Foe):despawn()
        assert(world:stats().bytes <= LIMIT)
      end
    end)
  end

  it("loops that are kept are refused once they have filled the world, until they are dropped", function()
    local kept = {}
    expect.fails(function()
      for i = 1, 300 do
        kept[i] = suspended(all:iter())
        kept[i]()
      end
    end, "relics[no_memory]", "unfinished loops")
    assert.is_true(#kept > 30 and world:stats().bytes < 1.1 * LIMIT)
    assert.equal(10000, #helper.collect(all:iter()))
    kept = {}
    assert.is_not_nil(suspended(all:iter())())
  end)
end)

it("dropped loops are collected in step with their size", function()
  world:spawnMany(100000, Foe)
  collectgarbage()
  local all, before, peak = world:query(Foe), world:stats().bytes, 0
  for i = 1, 500 do
    suspended(all:iter())()
    -- Until its first cycle, the collector may go by the size of garbage that is gone.
    peak = i > 200 and math.max(peak, world:stats().bytes) or 0
  end
  local allowed = 3 * 1024 * collectgarbage "count" + (4 << 20)
  assert(peak - before < allowed and allowed < 300 * 100000 * 8 // 2, ("%d of %d"):format(peak - before, allowed // 1))
end)
