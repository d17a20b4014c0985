-- The marks of json.array in snapshots and saves.
local helper = require "tests.spec.saves.helper"
local json = require "relics.json"
local relics = require "relics"

local Rack = relics.component("Rack", { items = relics.field.any() })
local scratch = helper.scratch(before_each, after_each)

local function itemsOf(entity) return entity:read(Rack, "items") end

for _, ending in ipairs(helper.ENDINGS) do
  it("an empty list is still a list after a save as ." .. ending, function()
    local world, twice = relics.newWorld(), json.array {}
    world:prefab("rack", Rack { items = json.array {} })
    local id = world:spawn(Rack { items = { json.array {}, {}, twice } }):id()
    world:resources().twice = twice
    local copy = helper.copy(world, scratch("save." .. ending))
    local found = { itemsOf(copy:entity(id)), itemsOf(copy:spawn "rack"), copy:resources() }
    assert.equal('[[[],{},[]],[],{"twice":[]}]', json.encode(found))
  end)
end

it("a list that is emptied after a restore is still a list", function()
  local world = relics.newWorld()
  local entity = world:spawn(Rack { items = { "sword" } })
  local hash = world:hash()
  json.array(itemsOf(entity))
  world:restore(world:snapshot())
  assert.equal(hash, world:hash())
  table.remove(itemsOf(entity))
  assert.equal("[]", json.encode(itemsOf(entity)))
end)

it("an empty list is still a list in a prefab file", function()
  local world, copy = relics.newWorld(), relics.newWorld()
  world:prefab("rack", Rack { items = { json.array {}, {} } })
  world:savePrefabs(scratch "prefabs.json")
  copy:loadPrefabs(scratch "prefabs.json")
  assert.equal("[[],{}]", json.encode(itemsOf(copy:spawn "rack")))
end)
