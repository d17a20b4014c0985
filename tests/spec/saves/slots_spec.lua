-- Version 2 of the formats, in which a world that is mostly free slots is saved.
local helper = require "tests.spec.saves.helper"
local relics = require "relics"
local sample = require "tests.spec.saves.sample"
local shell = require "tests.support.shell"

local Mote, Speck = relics.component "Mote", relics.component "Speck"
local COUNT = 40000

local function versionOf(bytes) return (string.unpack("<I4", bytes, 9)) end

--- Ways to spawn COUNT entities, and to despawn all or most of them.
local WAYS = {
  cleared = function(world)
    world:spawnMany(COUNT, Mote)
    world:clear()
  end,
  ["despawned by table"] = function(world)
    for _ = 1, COUNT // 4 do
      world:spawnMany(3, Mote)
      world:spawn(Mote, Speck)
    end
    world:query(Mote):despawn()
  end,
  ["despawned by cascade"] = function(world)
    for _ = 1, COUNT // 4 do
      world:spawnMany(3, relics.ChildOf(world:spawn(Mote)))
    end
    world:query(Mote):despawn()
  end,
  ["despawned below a survivor"] = function(world)
    world:spawnMany(COUNT, Mote)
    world:spawn(Speck)
    world:query(Mote):despawn()
  end,
}

local function despawnAtRandom(world)
  world:spawnMany(COUNT, Mote)
  for _ = 1, 2 do
    local entities = world:query(Mote):entities()
    for left = #entities, 1, -1 do
      local at = world:random(left)
      entities[at]:despawn()
      entities[at] = entities[left]
    end
    world:spawnMany(#entities // 2, Mote)
  end
  world:query(Mote):despawn()
end

--- Checks that two worlds give out the same ids, in every free slot and beyond.
local function checkSameIds(world, copy)
  local function nextIds(from)
    from:spawnMany(COUNT + 10, Mote)
    return table.concat(helper.ids(from:query(Mote):entities()), " ")
  end
  assert.equal(world:hash(), copy:hash())
  assert(nextIds(world) == nextIds(copy), "the copy gives out other ids")
end

describe("a world with many free slots", function()
  local path = helper.scratch(before_each, after_each)

  for name, way in pairs(WAYS) do
    it("has a small snapshot when they were " .. name, function()
      local world <close>, copy = relics.newWorld(), relics.newWorld()
      way(world)
      local bytes = world:snapshot()
      assert.is_true(#bytes < 600, #bytes)
      copy:restore(bytes)
      checkSameIds(world, copy)
    end)
  end

  it("keeps a random order of them, until it is compacted", function()
    local world <close> = relics.newWorld()
    despawnAtRandom(world)
    helper.copy(world, path "save.bin")
    assert.is_true(#world:snapshot() > COUNT * 4)
    world:compact()
    assert.is_true(#world:snapshot() < 600)
    checkSameIds(world, (helper.copy(world, path "save.bin")))
  end)

  it("has the hash that it had in version 1", function()
    local world <close> = relics.newWorld()
    WAYS.cleared(world)
    assert.equal(0x546735b84d032ff6, world:hash())
  end)

  it("is saved as version 1 while they are few, or fewer than its entities", function()
    for _, counts in ipairs { { 0, 32767, 1 }, { 0, 32768, 2 }, { COUNT, COUNT, 1 }, { COUNT - 1, COUNT, 2 } } do
      local world <close> = relics.newWorld()
      world:spawnMany(counts[1], Speck)
      world:spawnMany(counts[2], Mote)
      world:query(Mote):despawn()
      assert.equal(counts[3], versionOf(world:snapshot()))
    end
  end)

  for _, ending in ipairs(helper.ENDINGS) do
    it("has a small ." .. ending .. " save, and the sample of version 2 loads", function()
      local world <close>, loaded = sample.world(), relics.newWorld()
      world:spawnMany(COUNT, Mote)
      world:query(Mote):despawn()
      local copy = helper.copy(world, path("save." .. ending))
      local plain = shell.read(helper.FIXTURES .. "version-1/sample." .. ending)
      assert.is_true(#shell.read(path("save." .. ending)) < #plain + 5000)
      loaded:load(helper.FIXTURES .. "version-2/emptied." .. ending)
      assert.equal(world:hash(), loaded:hash())
      checkSameIds(world, copy)
    end)
  end

  it("is refused if a run of its JSON is wrong, or too long", function()
    local world <close> = relics.newWorld()
    local text = shell.read(helper.FIXTURES .. "version-2/emptied.json")
    for _, case in ipairs {
      { '"version": 2', '"version": 1', "an entity's id" },
      { '"step": -1', '"step": -2', "an entity's id" },
      { '"step": -1', '"stride": -1', "stride" },
      { '"step": -1', '"step": 0}, {"first": 9, "step": 1, "count": 2097152', "an integer from 1 to 205" },
      { '"step": -1', '"step": 1000', "too high" },
      -- As keys of a Lua table these all collide, which would outlast the limit on a test's time.
      { '"step": -1', '"step": -1' .. ('}, {"first": 1, "step": 65535, "count": 65536'):rep(30), "too high" },
    } do
      local edited = shell.write(path "edited.json", helper.replace(text, case[1], case[2]))
      helper.fails("bad_file", function() world:load(edited) end, case[3])
    end
  end)
end)
