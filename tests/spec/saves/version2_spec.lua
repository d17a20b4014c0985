-- The samples of version 2, which every later release must load whole.
local fleet = require "tests.spec.saves.fleet"
local helper = require "tests.spec.saves.helper"
local relics = require "relics"
local sample = require "tests.spec.saves.sample"
local shell = require "tests.support.shell"

local FOLDER = helper.FIXTURES .. "version-2/"

local function checkTree(ship)
  local gun = ship:child "deck/gun"
  assert.equal(gun, ship:get(sample.Crew).captain)
  assert.equal(2, gun:get(sample.Tows, ship).rope)
  assert.equal(4, gun:get(sample.Paint).color[4])
end

local function checkFlagship(flagship)
  checkTree(flagship)
  checkTree(flagship:world():spawn "ship")
  assert.is_false(flagship:child("deck/gun"):enabled())
  flagship:child("deck"):enable()
  assert.is_true(flagship:child("deck/gun"):enabled())
  local cargo = flagship:get(sample.Hold).cargo
  assert(cargo[1] == cargo[2] and cargo[1].rum == 3 and getmetatable(cargo[1]) == fleet.Barrel)
end

--- The flags of the signals that each of the next three seconds brings.
local function signals(world)
  local heard = { "", "", "" }
  for second = 1, 3 do
    local observer = world:observe(fleet.Signal, function(signal) heard[second] = heard[second] .. signal.flag end)
    world:tick(1)
    observer:remove()
  end
  return heard
end

for _, ending in ipairs(helper.ENDINGS) do
  describe("the ." .. ending .. " sample of version 2", function()
    it("loads whole", function()
      local world = relics.newWorld()
      assert.equal(6, world:load(FOLDER .. "fleet." .. ending).entities)
      assert.equal(fleet.world():hash(), world:hash())
      assert(world:snapshot() == shell.read(FOLDER .. "fleet.bin"), "it saves other bytes")
      assert.equal(0.25, world:time())
      assert.equal(fleet.Barrel, getmetatable(world:resources().spare))
      checkFlagship(world:entity(1))
      assert.equal(world:entity(4), world:entity(1):get(sample.Hold).cargo[1].escort)
      assert.equal(4, world:after(9, fleet.Signal))
      assert.same({ "fire", "anchor", "" }, signals(world))
    end)

    it("of a part merges whole", function()
      local world = sample.world()
      local report = world:load(FOLDER .. "part." .. ending, { merge = true })
      local flagship = report.ids[1]
      assert.equal(3, report.entities)
      checkFlagship(flagship)
      assert.equal(4, flagship:child("deck"):get(sample.Wake).length)
      assert.is_false(flagship:has(sample.Hails))
      assert.is_false(flagship:get(sample.Hold).cargo[1].escort:alive())
      assert.same({ "fire", "", "" }, signals(world))
    end)
  end)
end

describe("version 2", function()
  it("writes a part as its sample has it", function()
    local world = fleet.world()
    assert(world:snapshot(fleet.part(world)) == shell.read(FOLDER .. "part.bin"), "it saves other bytes")
  end)

  it("is written only for a world that needs it, and the time is no part of the hash", function()
    local function version(world) return (string.unpack("<I4", world:snapshot(), 9)) end
    local world, twin = relics.newWorld(), relics.newWorld()
    local entity = world:spawn(sample.Place)
    assert.equal(1, version(world))
    entity:disable()
    assert.equal(2, version(world))
    entity:enable()
    assert.equal(1, version(world))
    twin:spawn(sample.Place)
    world:tick(0)
    twin:tick(1 / 60)
    assert.same({ 1, 2 }, { version(world), version(twin) })
    assert.equal(world:hash(), twin:hash())
  end)
end)
