-- Variants and trees across reloads: each ends as a restart would leave it.
local Project = require "tests.spec.scripts.helper"
local raises = require("tests.support.expect").raises
local relics = require "relics"
local shell = require "tests.support.shell"

local STATS = "local Stats = relics.component('Stats$', { hp = 1, speed = 1 }) local Tag = relics.component 'Tag$'"
local project, world, Stats

local function unit(speed, more) return ("world:prefab('unit', Stats { speed = %d }%s) "):format(speed, more or "") end

local function stats(name) return { world:spawn(name):read(Stats, "hp", "speed") } end

before_each(function()
  project = Project.new()
  world = project.world
  project:use(unit(2), STATS)
  Stats = project:type "Stats"
  world:use(project:script("boss", "world:prefab('boss', 'unit', Stats { hp = 500 })", STATS))
end)

after_each(function() project:close() end)

describe("a variant", function()
  it("follows its base down a chain, in what it did not give", function()
    world:prefab("king", "boss")
    world:prefab("quick", "king", Stats { speed = 9 })
    world:prefab("king", "king", Stats { hp = 900 })
    local order = world:prefabs()
    project:reload(unit(77, ", Tag"), STATS)
    assert.same({ { 500, 77 }, { 900, 77 }, { 900, 9 } }, { stats "boss", stats "king", stats "quick" })
    assert.is_true(world:spawn("quick"):has(project:type "Tag"))
    project:reload("world:prefab 'unit'", STATS)
    assert.same({ { 500, 1 }, { Stats }, order }, { stats "boss", world:spawn("quick"):components(), world:prefabs() })
  end)

  it("follows a base that has followed, even if its own script is reloaded too", function()
    world:use(project:script("king", "world:prefab('king', 'boss')", STATS))
    project:script("king", "world:prefab('king', 'boss', Stats { hp = 900 })", STATS)
    project:script("game", unit(77), STATS)
    assert.equal(2, world:reload())
    assert.same({ 900, 77 }, stats "king")
  end)

  it("keeps its base as it was then, within one script", function()
    project:reload(unit(3) .. "world:prefab('scout', 'unit')" .. unit(4), STATS)
    assert.same({ { 1, 3 }, { 500, 4 } }, { stats "scout", stats "boss" })
  end)

  it("is untouched by a refused reload, and follows the next", function()
    local hash = world:hash()
    project:refuse({ "oops" }, unit(77) .. "world:prefab 'boss' error 'oops'", STATS)
    assert.equal(hash, world:hash())
    project:reload(unit(78), STATS)
    assert.same({ 500, 78 }, stats "boss")
  end)

  it("keeps its own fields through a migration", function()
    world:unuse(project:path "boss")
    world:prefab("boss", "unit", Stats { hp = 500 })
    local top =
      "local Stats = relics.component('Stats$', { armour = 0, speed = 1, vigour = field.i32(1, { was = 'hp' }) })"
    project:reload("world:prefab('unit', Stats { armour = 3, speed = 4, vigour = 5 })", top)
    assert.same({ 3, 4, 500 }, { world:spawn("boss"):read(Stats, "armour", "speed", "vigour") })
  end)

  it("still follows after a load", function()
    world:prefab("king", "boss", Stats { hp = 900 })
    world:save(project.folder .. "/save.json")
    world:load(project.folder .. "/save.json")
    project:reload(unit(77), STATS)
    assert.same({ { 500, 77 }, { 900, 77 } }, { stats "boss", stats "king" })
  end)

  it("stays as it is while its base is gone", function()
    project:reload("", STATS)
    assert.same({ 500, 2 }, stats "boss")
    project:reload(unit(77), STATS)
    assert.same({ 500, 77 }, stats "boss")
  end)

  it("does not follow a base that was made from it", function()
    world:prefab("unit", "boss", Stats { speed = 5 })
    project:reload("world:prefab('other')", STATS)
    assert.same({ { 500, 5 }, { 500, 2 } }, { stats "unit", stats "boss" })
  end)

  it("follows a prefab file, which a script that loads it depends on", function()
    local file = project.folder .. "/units.json"
    local function write(speed)
      return shell.write(file, ('{"unit": {"components": {"%s": {"speed": %d}}}}'):format(Stats:name(), speed))
    end
    world:loadPrefabs(write(5))
    assert.same({ 500, 5 }, stats "boss")
    project:reload(("world:loadPrefabs(%q)"):format(write(6)), STATS)
    assert.same({ 500, 6 }, stats "boss")
    write(7)
    assert.equal(1, world:reload())
    assert.same({ { 500, 7 }, 0 }, { stats "boss", world:reload() })
  end)

  local function file(text) return shell.write(project.folder .. "/p.json", (text:gsub("Stats", Stats:name()))) end

  it("can be in a prefab file, with its base in a script, in that file or in another", function()
    world:loadPrefabs(
      file [[{"king": {"base": "ogre"}, "ogre": {"base": "unit", "components": {"Stats": {"hp": 80}}}}]]
    )
    assert.same({ 80, 2 }, stats "king")
    project:reload(unit(77), STATS)
    assert.same({ { 80, 77 }, { 80, 77 } }, { stats "ogre", stats "king" })
    world:loadPrefabs(file [[{"ogre": {"base": "ogre", "components": {"Stats": {"hp": 90}}}}]])
    assert.same({ 90, 77 }, stats "king")
  end)

  it("refuses a prefab file whose bases are missing or make a loop", function()
    local hash = world:hash()
    raises("unknown_name", function() world:loadPrefabs(file [[{"a": {}, "b": {"base": "unti"}}]]) end, "unit")
    raises(
      "cycle",
      function() world:loadPrefabs(file [[{"unit": {"base": "boss"}, "boss": {"base": "unit"}}]]) end,
      "p.json"
    )
    raises("bad_file", function() world:loadPrefabs(file [[{"a": {"base": 1}}]]) end, "a.base")
    assert.equal(hash, world:hash())
  end)
end)

describe("a tree", function()
  local AIM = STATS .. " local Aim = relics.component('Aim$', { at = field.entity() })"
  local function armed(name, speed) return unit(2, (", relics.child(%q, Stats { speed = %d })"):format(name, speed)) end
  local function squad(name)
    local body = "world:prefab('squad', Aim { at = relics.ref 'lead/%s' }, relics.child('lead', 'boss'))"
    return project:script("squad", body:format(name), AIM)
  end

  before_each(function()
    project:reload(armed("gun", 3), STATS)
    world:use(squad "gun")
  end)

  it("follows its base's children and its children's prefabs", function()
    world:prefab("elite", "boss", relics.child("gun", Stats { hp = 8 }))
    world:spawn "squad"
    world:restore(world:snapshot())
    project:reload(armed("gun", 4), STATS)
    assert.same({ 8, 4 }, { world:spawn("elite"):child("gun"):read(Stats, "hp", "speed") })
    assert.equal(4, world:spawn("squad"):get(project:type "Aim").at:get(Stats).speed)
  end)

  it("refuses a reload that breaks a ref, unless the ref changes with it", function()
    local hash = world:hash()
    project:refuse({ "unknown_name", "lead/gun" }, armed("bow", 3), STATS)
    assert.equal(hash, world:hash())
    squad "bow"
    assert.equal(2, world:reload())
    local made = world:spawn "squad"
    assert.equal(made:child "lead/bow", made:get(project:type "Aim").at)
  end)

  it("keeps its refs and its children's values through a migration, and its undoing", function()
    world:prefab("pair", relics.child("a", Stats { hp = 2.5 }), relics.child("b", Stats { hp = 3.5 }))
    world:spawn "pair"
    local top = "relics.component('Stats$', { speed = 1 })"
    project:refuse({ "oops" }, "error 'oops'", top)
    local pair = world:spawn "pair"
    assert.same({ 2.5, 3.5 }, { pair:child("a"):get(Stats).hp, pair:child("b"):get(Stats).hp })
    project:script("game", armed("gun", 3), STATS)
    world:prefab("copy", "squad")
    world:spawn "copy"
    project:script("squad", "", "relics.component('Aim$', { a = 1, foe = field.entity(nil, { was = 'at' }) })")
    assert.equal(1, world:reload())
    local made = world:spawn "copy"
    assert.equal(made:child "lead/gun", made:get(project:type "Aim").foe)
  end)
end)
