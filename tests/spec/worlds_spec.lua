-- Worlds: their options, limits and state, and what is left when they go.
local expect = require "tests.support.expect"
local helper = require "tests.spec.helper"
local native = require "relics.native"
local relics = require "relics"

local raises = expect.raises
local Position = relics.component("Position", { x = 0, y = 0 })
local Holder = relics.component("Holder", { thing = relics.field.any() })
local Tag = relics.component "Tag"
local Likes = relics.relationship "Likes"

describe("a world", function()
  local world
  before_each(function() world = relics.newWorld() end)
  after_each(function() helper.finish(world) end)

  it("refuses bad options", function()
    raises("bad_argument", function() relics.newWorld { sead = 1 } end, "sead", "seed")
    raises("bad_argument", function() relics.newWorld(1) end)
    for _, options in ipairs {
      { seed = "1" },
      { threads = 0 },
      { fixedStep = 0 },
      { fixedStep = 0 / 0 },
      { maxEntities = -1 },
      { memoryLimit = 1.5 },
    } do
      raises("bad_argument", function() relics.newWorld(options) end, (next(options)))
    end
  end)

  it("counts and clears its entities, and keeps the rest", function()
    world:prefab("unit", Tag)
    world:resources().score = 3
    local entity = world:spawn "unit"
    world:spawnMany(4, Likes(entity))
    assert.same({ 5, 5, 4 }, { world:count(), world:stats().entities, world:stats().edges })
    world:clear()
    assert.same({ 0, 0, false }, { world:count(), world:stats().edges, entity:alive() })
    assert.same({ 3, true }, { world:resources().score, world:spawn("unit"):has(Tag) })
  end)

  it("counts its archetypes and bytes", function()
    local before = world:stats()
    world:spawnMany(10000, Position)
    world:spawn(Position, Tag)
    assert.equal(before.archetypes + 2, world:stats().archetypes)
    assert.is_true(world:stats().bytes >= before.bytes + 10000 * 16)
  end)

  it("has one plain table of resources", function()
    assert.equal(world:resources(), world:resources())
    assert.is_nil(getmetatable(world:resources()))
    assert.not_equal(world:resources(), relics.newWorld():resources())
  end)

  it("draws random numbers in math.random's ranges", function()
    local seen = {}
    for _ = 1, 300 do
      local fraction = world:random()
      assert.is_true(math.type(fraction) == "float" and fraction >= 0 and fraction < 1)
      seen[world:random(3)], seen[world:random(-2, -1)] = true, true
    end
    assert.same({ true, true, true, [-1] = true, [-2] = true }, seen)
    assert.equal(5, world:random(5, 5))
    assert.equal("integer", math.type(world:random(0)))
    assert.equal("integer", math.type(world:random(math.mininteger, math.maxinteger)))
    raises("bad_argument", function() world:random(2, 1) end)
    raises("bad_argument", function() world:random(1.5) end)
  end)

  it("draws the same numbers from the same seed", function()
    local function draws(seed)
      local seeded <close> = relics.newWorld { seed = seed }
      math.random()
      return { seeded:random(), seeded:random(1 << 40), seeded:random(0) }
    end
    assert.same(draws(7), draws(7))
    assert.not_same(draws(7), draws(8))
  end)

  it("stays level while queries are made and dropped", function()
    local function churn()
      for _ = 1, 2000 do
        local target = world:spawn()
        world:query(Position):with(relics.targeting(Likes, target)):count()
        world:query(Position):without(Tag):count()
        target:despawn()
      end
      helper.collectGarbage()
      return world:stats().bytes, collectgarbage "count"
    end
    local bytes, kilobytes = churn()
    churn()
    local laterBytes, laterKilobytes = churn()
    assert.is_true(laterBytes < bytes + 100000 and laterKilobytes < kilobytes + 100)
  end)
end)

describe("a full world", function()
  for _, mode in ipairs(helper.modes) do
    it("refuses entities past maxEntities, " .. mode.name, function()
      local world = relics.newWorld { maxEntities = 3 }
      local entity = world:spawn()
      mode.run(world, function()
        raises("limit", function() world:spawnMany(3, Tag) end)
        world:spawnMany(2, Tag)
        raises("limit", function() world:spawn() end)
        raises("limit", function() entity:clone() end)
      end)
      entity:despawn()
      world:spawn()
      assert.equal(3, world:count())
      helper.finish(world)
    end)
  end

  it("takes a memoryLimit that 32 bits cannot hold", function()
    local world <close> = relics.newWorld { memoryLimit = (1 << 32) + 1 }
    world:spawnMany(1000)
    assert.equal(1000, world:count())
  end)

  it("stays within memoryLimit, and can shrink and go on", function()
    local world = relics.newWorld { memoryLimit = 1 << 18 }
    raises("no_memory", function() world:spawnMany(100000, Position) end)
    assert.equal(0, world:count())
    local last, made = world:spawn(), 1
    raises("no_memory", function()
      while true do
        last, made = world:spawn(Position, Likes(last)), made + 1
      end
    end)
    assert.equal(made, world:count())
    assert.is_true(world:stats().bytes <= (1 << 18) + 1024, "only undoing a change may pass the limit")
    native.validate(world)
    world:clear()
    assert.is_true(world:spawn(Position):alive())
    helper.finish(world)
  end)
end)

describe("a closed world", function()
  it("raises from everything that it gave out", function()
    local world = relics.newWorld()
    local entity, query = world:spawn(Position), world:query(Position)
    local view, column, index = entity:get(Position), query:column(Position, "x"), world:createIndex("all", query)
    local system = world:system("idle", { run = print })
    world:close()
    world:close()
    raises("closed", function() world:spawn() end)
    raises("closed", function() world:tick(1) end)
    raises("closed", function() entity:get(Position) end)
    raises("closed", function() entity:set(Tag) end)
    raises("closed", function() return view.x end)
    raises("closed", function() query:iter() end)
    raises("closed", function() column:sum() end)
    raises("closed", function() index:count() end)
    raises("closed", function() system:stats() end)
    assert.is_false(entity:alive())
    for _, object in ipairs { world, entity, view, query, column, index, system } do
      assert.is_string(tostring(object))
    end
  end)

  it("comes of leaving a <close> variable", function()
    local kept
    do
      local world <close> = relics.newWorld()
      kept = world
    end
    raises("closed", function() kept:count() end)
  end)
end)

describe("the collector", function()
  it("keeps a world for as long as an entity of it", function()
    local entity = relics.newWorld():spawn()
    helper.collectGarbage()
    assert.equal(1, entity:world():count())
  end)

  it("frees a world that only its own parts refer to", function()
    local weak = setmetatable({}, { __mode = "k" })
    local function build()
      local world = relics.newWorld()
      local function closure() return world end
      weak[world], world:resources().world = true, world
      world:prefab("holder", Holder { thing = closure })
      world:spawn(Holder { thing = world })
      world:system("keep", { query = world:query(Holder):where(closure), each = closure, when = closure })
      world:observe(world:query(Holder), { onAdd = closure })
      world:createIndex("keep", world:query(Holder):where(closure), { materialized = true })
      world:afterTick(closure)
      world:onError(closure)
    end
    build()
    helper.collectGarbage()
    helper.collectGarbage()
    assert.is_nil(next(weak))
  end)

  it("lets a finalizer meet a finalized world with an error", function()
    local errors = {}
    local function build()
      -- Finalizers run in reverse order, so this one runs after those of the world and its parts.
      local late = setmetatable({}, {
        __gc = function(calls)
          for i, call in ipairs(calls) do
            errors[i] = select(2, pcall(call))
          end
        end,
      })
      local world = relics.newWorld()
      local entity, query = world:spawn(Position), world:query(Position)
      local view, index = entity:get(Position), world:createIndex("all", query, { materialized = true })
      late[1] = function() world:spawn() end
      late[2] = function() query:count() end
      late[3] = function() entity:set(Tag) end
      late[4] = function() view.x = 1 end
      late[5] = function() index:count() end
    end
    build()
    helper.collectGarbage()
    assert.equal(5, #errors)
    for _, message in ipairs(errors) do
      assert.matches("relics[closed]", message, 1, true)
    end
  end)
end)
