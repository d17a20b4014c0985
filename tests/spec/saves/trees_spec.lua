-- Prefab trees in saves and prefab files.
local helper = require "tests.spec.saves.helper"
local native = require "relics.native"
local relics = require "relics"
local shell = require "tests.support.shell"

local child, ref, field = relics.child, relics.ref, relics.field
local Spot = relics.component("TreeSpot", { x = 0, y = 0 })
local Aim = relics.component("TreeAim", { gun = field.entity(), notes = field.any() })
local Paint = relics.component("TreePaint", { colour = "" }, { shared = true })
local Glow = relics.component("TreeGlow", { on = field.entity() }, { transient = true })
local Feeds = relics.relationship("TreeFeeds", { fields = { rate = 0 } })
local path = helper.scratch(before_each, after_each)

local function armoury()
  local world = relics.newWorld()
  world:prefab "tank"
  world:prefab("mount", Spot { x = 1, y = 1 }, child("sight", Paint { colour = "red" }))
  world:prefab(
    "tank",
    Aim { gun = ref "turret/gun" },
    child("turret", "mount", Spot { y = 2 }, child("gun", Feeds(ref "", { rate = 3 }), Feeds(ref "flag"), Spot)),
    child("flag", Paint { colour = "blue" }, Aim { gun = ref "", notes = { 7 } })
  )
  return world
end

local function checkTank(tank)
  local turret, gun, flag = tank:child "turret", tank:child "turret/gun", tank:child "flag"
  assert.same({ "mount", 1, 2 }, { turret:prefab(), turret:read(Spot, "x", "y") })
  assert.same({ gun, tank, { 7 } }, { tank:get(Aim).gun, flag:read(Aim, "gun", "notes") })
  assert.same({ 3, 0 }, { gun:get(Feeds, tank).rate, gun:get(Feeds, flag).rate })
  assert.same({ "red", "blue" }, { turret:child("sight"):get(Paint).colour, flag:get(Paint).colour })
  native.validate(tank:world())
end

for _, ending in ipairs(helper.ENDINGS) do
  describe("a ." .. ending .. " save", function()
    it("keeps trees and their instances, which go on sharing", function()
      local world = armoury()
      local id = world:spawn("tank"):id()
      local copy = helper.copy(world, path("trees." .. ending))
      local old, new = copy:entity(id), copy:spawn "tank"
      checkTank(old)
      checkTank(new)
      world:spawn "tank"
      assert.equal(world:hash(), copy:hash())
      old:child("flag"):get(Paint).colour = "green"
      assert.equal("green", new:child("flag"):get(Paint).colour)
    end)

    it("follows a renamed field that has a ref", function()
      armoury():save(path("trees." .. ending))
      local script = [[
        relics.component("Aim", { a = 0, weapon = relics.field.entity(nil, { was = "gun" }) }, { was = "TreeAim" })
        local world = relics.newWorld()
        world:load(..., { unknown = "skip" })
        local tank = world:spawn "tank"
        print(tank:get(relics.lookup "Aim").weapon == tank:child "turret/gun", world:count())]]
      assert.equal("true\t5\n", helper.run(script, path("trees." .. ending)))
    end)
  end)
end

describe("a rollback", function()
  it("brings a tree's definition back, with the transient values that it has now", function()
    local world = armoury()
    local bytes = world:snapshot()
    world:prefab("tank", "tank", child("flag", Glow { on = ref "turret" }), child("extra", Glow))
    assert.truthy(world:spawn("tank"):child "extra")
    world:restore(bytes)
    local tank = world:spawn "tank"
    checkTank(tank)
    assert.same({ tank:child "turret", 5 }, { tank:child("flag"):get(Glow).on, world:count() })
  end)
end)

describe("a merge", function()
  it("brings an instance, and the prefabs that spawn more", function()
    local world, other = armoury(), relics.newWorld()
    world:spawn("tank"):child("turret"):despawn()
    other:spawnMany(3)
    other:restore(world:snapshot { query = world:query():fromPrefab "tank" }, { merge = true })
    local merged = other:query():fromPrefab("tank"):first()
    assert.equal(merged, merged:child("flag"):get(Aim).gun)
    checkTank(other:spawn "tank")
  end)
end)

describe("a damaged tree", function()
  it("is refused in a save", function()
    local world = armoury()
    world:save(path "trees.json")
    local text, hash = shell.read(path "trees.json"), world:hash()
    for _, case in ipairs {
      { '"depth": 2', '"depth": 3', "from 1 to 2" },
      { '"name": "flag"', '"name": "turret"', "no sibling has" },
      { '"name": "flag"', '"name": "a/b"', "no slash" },
      { '"trees": [', '"trees": [{"prefab": "tank", "depth": 1, "name": "x"},', "must follow the root" },
      { '"trees": [', '"trees": [{"prefab": "tank"},', "in one root" },
      {
        '"trees": [',
        '"trees": [{"prefab": "tank"}, {"prefab": "tank", "depth": 1, "name": "x", "values": [{"type": "ChildOf"}]},',
        "gets its ChildOf from the tree",
      },
      { '"gun": "turret/gun"', '"notes": "turret/gun"', "an entity field" },
      { '"ref": "flag"', '"ref": 7', "a name" },
    } do
      shell.write(path "bad.json", helper.replace(text, case[1], case[2]))
      helper.fails("bad_file", function() world:load(path "bad.json") end, case[3], "(at trees[")
      assert.equal(hash, world:hash())
    end
  end)

  it("fails to spawn if a save has given it a cycle, or a ref or prefab that is missing", function()
    armoury():save(path "trees.json")
    local text = shell.read(path "trees.json")
    for _, case in ipairs {
      { '"base": "mount"', '"base": "tank"', "cycle" },
      { '"base": "mount"', '"base": "gone"', "unknown_name" },
      { '"ref": "flag"', '"ref": "gone"', "unknown_name" },
    } do
      local world <close> = relics.newWorld()
      world:load(shell.write(path "bad.json", helper.replace(text, case[1], case[2])))
      helper.fails(case[3], function() world:spawn "tank" end)
      assert.equal(0, world:count())
    end
  end)
end)

describe("a prefab file", function()
  it("keeps trees, and a child that comes later than its container", function()
    armoury():savePrefabs(path "prefabs.json")
    local world = relics.newWorld()
    world:loadPrefabs(path "prefabs.json")
    checkTank(world:spawn "tank")
  end)

  it("defines nothing if a tree is wrong", function()
    local world = armoury()
    local hash = world:hash()
    for text, code in pairs {
      ['"a": {"children": {"x": {"prefab": "b"}}}, "b": {"children": {"x": {"prefab": "a"}}}'] = "cycle",
      ['"mount": {"children": {"x": {"prefab": "tank"}}}'] = "cycle",
      ['"a": {"components": {"TreeAim": {"gun": {"$ref": "x"}}}}'] = "unknown_name",
      ['"a": {"components": {"TreeAim": {"gun": {"ref": ""}}}}'] = "bad_file",
      ['"a": {"children": {"x/y": {}}}'] = "bad_file",
      ['"a": {"edges": [{"type": "TreeFeeds", "target": 1}]}'] = "bad_file",
    } do
      shell.write(path "bad.json", '{"first": {}, ' .. text .. "}")
      helper.fails(code, function() world:loadPrefabs(path "bad.json") end)
      assert.equal(hash, world:hash())
    end
  end)
end)
