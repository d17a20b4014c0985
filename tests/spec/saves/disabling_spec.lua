-- Edited saves whose tags of disabling contradict the hierarchy.
local helper = require "tests.spec.saves.helper"
local native = require "relics.native"
local relics = require "relics"
local sample = require "tests.spec.saves.sample"
local shell = require "tests.support.shell"

local OWN, BY_PARENT = '"relics.Disabled": {}, ', '"relics.DisabledByParent": {}, '
local TAGS = { "", OWN, BY_PARENT, OWN .. BY_PARENT }
local ENTITY = '{"id": %d, "components": {%s"Crew": {"name": "n%d"}}, "relationships": {"ChildOf": [%s]}}'

describe("an edited save", function()
  local path = helper.scratch(before_each, after_each)

  --- Writes a chain of entities with these tags, each the child of the one before, and lists the youngest first.
  local function writeChain(empty, tags)
    local entities = {}
    for id = #tags, 1, -1 do
      entities[#entities + 1] = ENTITY:format(id, tags[id], id, id > 1 and ('{"target": %d}'):format(id - 1) or "")
    end
    local list = ('"entities": [%s]'):format(table.concat(entities, ", "))
    shell.write(path "edited.json", helper.replace(empty, '"entities": []', list))
  end

  local function checkChain(world, tags, find)
    native.validate(world)
    local off, enabled = false, 0
    for id, given in ipairs(tags) do
      local entity, own = find(id), given == OWN
      assert.equal(off and not own, entity:has(relics.DisabledByParent))
      off = off or own
      assert.equal(not off, entity:enabled())
      assert.equal("n" .. id, entity:get(sample.Crew).name)
      enabled = enabled + (off and 0 or 1)
    end
    assert.equal(enabled, world:query(sample.Crew):count())
  end

  it("disables exactly the entities that are off in their own right, and their descendants", function()
    relics.newWorld():save(path "empty.json")
    local empty = shell.read(path "empty.json")
    for case = 0, 63 do
      local tags = { TAGS[case % 4 + 1], TAGS[case // 4 % 4 + 1], TAGS[case // 16 + 1], OWN .. BY_PARENT }
      writeChain(empty, tags)
      local world <close> = relics.newWorld()
      local merged <close> = relics.newWorld()
      world:load(path "edited.json")
      checkChain(world, tags, function(id) return world:entity(id) end)
      merged:spawn()
      local ids = merged:load(path "edited.json", { merge = true }).ids
      checkChain(merged, tags, function(id) return ids[id] end)
    end
  end)
end)
