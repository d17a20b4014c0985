-- A save holds what the `changed` queries of systems have seen.
local helper = require "tests.spec.saves.helper"
local relics = require "relics"
local sample = require "tests.spec.saves.sample"
local shell = require "tests.support.shell"

local Place, Wake = sample.Place, sample.Wake
local Tally = relics.component("Tally", { early = 0, late = 0, rare = 0 }, { monitored = true })

--- Systems that look at different times, and count what they see, so that one look too many shows.
local function addSystems(world)
  local function moved() return world:query(Tally):changed(Place) end
  world:system("early", { query = moved(), each = function(_, tally) tally.early = tally.early + 1 end })
  world:system("stir", {
    query = world:query(Place),
    run = function(_, _, query)
      for entity, place in query:iter() do
        if world:random(4) == 1 then place.x = place.x + 1 end
        if world:random(40) == 1 then entity:despawn() end
      end
      world:spawn(Place, Tally)
    end,
  })
  world:system("late", { query = moved(), each = function(_, tally) tally.late = tally.late + 1 end })
  world:system("rare", {
    query = world:query(Tally):changed(Tally),
    every = 3,
    each = function(_, tally) tally.rare = tally.rare + 1 end,
  })
  return world
end

local function play(world, ticks)
  for _ = 1, ticks do
    world:tick(1)
  end
  return world
end

local function pending(world, name)
  local seen = {}
  local query = world:query(Place):changed(Place)
  world:system(name, { query = query, run = function() end })
  for i, entity in ipairs(query:entities()) do
    seen[i] = entity:id()
  end
  return seen
end

describe("a system on a changed query", function()
  local path = helper.scratch(before_each, after_each)

  it("replays exactly after a rollback, from before its first run too", function()
    local world = addSystems(relics.newWorld { seed = 5 })
    for ticks = 1, 12 do
      local before = world:snapshot()
      local after = play(world, ticks):snapshot()
      world:restore(before)
      assert(world:snapshot() == before)
      assert(play(world, ticks):snapshot() == after)
    end
    assert.is_true(world:query(Tally):column(Tally, "rare"):sum() > 50)
  end)

  for _, ending in ipairs(helper.ENDINGS) do
    it("carries on from a ." .. ending .. " save, even if it is registered afterwards", function()
      local world = play(addSystems(relics.newWorld { seed = 5 }), 20)
      local copy = addSystems((helper.copy(world, path("save." .. ending))))
      assert.equal(play(world, 10):hash(), play(copy, 10):hash())
    end)

    it("has seen what version 1 of a ." .. ending .. " save says", function()
      local world = relics.newWorld()
      world:load(helper.FIXTURES .. "version-1/seen." .. ending)
      assert.equal(string.unpack("<i8", shell.read(helper.FIXTURES .. "version-1/seen.bin"), -8), world:hash())
      assert.same({ { 2, 3 }, { 3 } }, { pending(world, "first"), pending(world, "second") })
      assert.same({ 1, 2, 3 }, pending(world, "other"))
    end)
  end

  it("sees what is edited into a JSON save, and does not mind what is edited out", function()
    local text = shell.read(helper.FIXTURES .. "version-1/seen.json"):gsub('{"id": 1,', '{"id": 7,')
    local world = relics.newWorld()
    world:load(shell.write(path "edited.json", text))
    assert.same({ 7, 3 }, pending(world, "second"))
  end)

  it("is saved alike whatever is transient", function()
    local world = play(addSystems(relics.newWorld { seed = 5 }), 20)
    world:query(Place):first():set(Wake)
    helper.copy(world, path "save.json")
  end)

  it("may share its query with another", function()
    local world = relics.newWorld()
    local query, rows = world:query(Place):changed(Place), 0
    for _, name in ipairs { "b", "a" } do
      world:system(name, { query = query, each = function() rows = rows + 1 end })
    end
    world:spawn(Place)
    play(world, 1):spawn(Place)
    local snapshot = world:snapshot()
    play(world, 1):restore(snapshot)
    assert(world:snapshot() == snapshot)
    play(world, 1)
    assert.equal(3, rows)
  end)
end)

describe("a change that waits", function()
  local path = helper.scratch(before_each, after_each)
  local Veil = relics.component "Veil"

  --- Entities come and go, hide and show, and change, and the systems fail now and then.
  local function addFickleSystems(world)
    local function watch(name, field, query)
      world:system(name, {
        query = query,
        each = function(_, tally)
          tally[field] = tally[field] + 1
          assert(world:random(60) > 1)
        end,
      })
    end
    local shown = world:query(Tally):without(Veil)
    watch("own", "early", shown:changed(Place):where(function() return world:random(4) > 1 end))
    watch("parent", "late", shown:changed(relics.via(relics.ChildOf, Place)))
    watch("both", "rare", shown:changed(Place, Tally))
    world:system("stir", {
      run = function()
        local all = world:query(Place):entities()
        for _, entity in ipairs(all) do
          local choice = world:random(24)
          if choice <= 3 then entity:write(Place, "x", world:random(99)) end
          if choice == 4 then entity:set(Veil) end
          if choice == 5 or choice == 6 then entity:remove(Veil) end
          if choice == 7 then entity:remove(relics.ChildOf) end
          if choice == 8 then pcall(entity.set, entity, relics.ChildOf(all[world:random(#all)])) end
          if choice == 9 and world:random(4) == 1 then entity:despawn() end
        end
        world:spawn(Place, Tally)
        world:spawn(Place, Tally, Veil)
      end,
    })
    world:onError(function(_, name) world:system(name):enable() end)
    return world
  end

  it("replays exactly after a rollback", function()
    local world, twin = addFickleSystems(relics.newWorld()), addFickleSystems(relics.newWorld())
    for _ = 1, 150 do
      local snapshot = play(world, 1):snapshot()
      assert(play(twin, 1):snapshot() == snapshot)
      twin:restore(snapshot)
      assert(twin:snapshot() == snapshot)
    end
  end)

  for _, ending in ipairs(helper.ENDINGS) do
    it("goes on waiting in a ." .. ending .. " save, also before its system is registered", function()
      local world = play(addFickleSystems(relics.newWorld()), 40)
      local copy = addFickleSystems((helper.copy(world, path("save." .. ending))))
      assert.equal(play(world, 20):hash(), play(copy, 20):hash())
    end)

    it("is read from the sample of a ." .. ending .. " save", function()
      local world = relics.newWorld()
      world:load(helper.FIXTURES .. "version-1/waiting." .. ending)
      assert.same({ { 2 }, {} }, { pending(world, "shown"), pending(world, "all") })
    end)
  end
end)
