-- What a reload does to the state: tuned prefabs, defaults of resources, and `changed` systems.
local Project = require "tests.spec.scripts.helper"
local expect = require "tests.support.expect"
local relics = require "relics"

local Stats = relics.component("tuning.Stats", { hp = 1, speed = 1, title = "" }, { monitored = true })
local Look = relics.component("tuning.Look", { size = 1 }, { shared = true })
local Kit = relics.component("tuning.Kit", { items = {}, aim = relics.field.entity() })
local Seen = relics.component("tuning.Seen", { n = 0 }, { monitored = true })
local TYPES = [[local function T(name) return relics.lookup("tuning." .. name) end
  local Stats, Look, Kit, Seen, child = T "Stats", T "Look", T "Kit", T "Seen", relics.child]]

local project, world
before_each(function()
  project = Project.new()
  world = project.world
end)
after_each(function() project:close() end)

local function stats(entity) return { entity:get(Stats).hp, entity:get(Stats).speed } end

describe("tuning", function()
  local ORC = "world:prefab('orc', Stats { hp = %d, speed = %d, title = '%s' })"

  it("reaches the fields that still have the old value, and observers hear", function()
    project:use("world:tune()" .. ORC:format(10, 2, "a"), TYPES)
    local fresh, hurt, plain = world:spawn "orc", world:spawn "orc", world:spawn(Stats { hp = 10 })
    local heard = 0
    hurt:get(Stats).hp = 4
    world:observe(Stats, { onChange = function() heard = heard + 1 end })
    project:reload("world:tune()" .. ORC:format(20, 3, "b"), TYPES)
    assert.same({ { 20, 3 }, { 4, 3 }, { 10, 1 } }, { stats(fresh), stats(hurt), stats(plain) })
    assert.same({ "b", 5 }, { hurt:get(Stats).title, heard })
  end)

  it("happens only while a script or the host asks, and not in a refused reload", function()
    project:use("world:tune()" .. ORC:format(1, 1, ""), TYPES)
    local orc = world:spawn "orc"
    project:refuse({ "no" }, "world:tune()" .. ORC:format(2, 1, "") .. "error 'no'", TYPES)
    assert.same({ 1, 1 }, stats(orc))
    project:reload(ORC:format(3, 1, ""), TYPES)
    assert.same({ 1, 1 }, stats(orc))
    world:tune()
    project:reload(ORC:format(3, 4, ""), TYPES)
    world:tune(false)
    project:reload(ORC:format(3, 5, ""), TYPES)
    assert.same({ 1, 4 }, stats(orc))
    expect.raises("bad_argument", function() world:tune "orc" end)
  end)

  it("follows a base to its variants in other scripts, which a refusal does not", function()
    world:tune()
    project:use(ORC:format(10, 2, ""), TYPES)
    world:use(project:script("boss", "world:prefab('boss', 'orc', Stats { hp = 10 })", TYPES))
    local boss = world:spawn "boss"
    project:refuse({ "no" }, ORC:format(20, 9, "") .. "error 'no'", TYPES)
    assert.same({ { 10, 2 }, { 10, 2 } }, { stats(boss), stats(world:spawn "boss") })
    project:reload(ORC:format(20, 3, ""), TYPES)
    assert.same({ { 10, 3 }, { 10, 3 } }, { stats(boss), stats(world:spawn "boss") })
  end)

  it("reaches each child of a tree from the definition that decides its field", function()
    local tree = [[
      world:prefab("gun", Stats { hp = N, speed = N }, child("sight", Stats { hp = N }))
      world:prefab("tank", Kit { aim = relics.ref(AIM) },
        child("left", "gun", Stats { hp = 1 }), child("right", "gun", child("sight", Stats { speed = N0 })))]]
    local function version(n, aim) return (tree:gsub("N%f[^%u]", n):gsub("AIM", aim)) end
    world:tune()
    project:use(version(1, "'left'"), TYPES)
    local tank = world:spawn "tank"
    project:refuse({ "unknown_name" }, version(2, "'none'"), TYPES)
    assert.same({ 1, 1 }, stats(tank:child "right"))
    project:reload(version(2, "'right'"), TYPES)
    local fresh = world:spawn "tank"
    for path, wanted in pairs {
      left = { 1, 2 },
      right = { 2, 2 },
      ["left/sight"] = { 2, 1 },
      ["right/sight"] = { 2, 20 },
    } do
      assert.same({ wanted, wanted }, { stats(tank:child(path)), stats(fresh:child(path)) }, path)
    end
    assert.equal(tank:child "left", tank:get(Kit).aim)
  end)

  it("keeps shared values shared, and compares tables by their contents", function()
    local body = "world:tune() world:prefab('p', Look { size = %d }, Kit { items = { '%s' } })"
    project:use(body:format(1, "axe"), TYPES)
    local unread, read, changed = world:spawn "p", world:spawn "p", world:spawn "p"
    local items = read:get(Kit).items
    changed:get(Kit).items[2] = "rope"
    changed:set(Look { size = 7 })
    project:reload(body:format(2, "axe"), TYPES)
    assert.equal(items, read:get(Kit).items)
    project:reload(body:format(2, "bow"), TYPES)
    assert.same({ { "bow" }, { "bow" } }, { unread:get(Kit).items, read:get(Kit).items })
    assert.not_equal(unread:get(Kit).items, read:get(Kit).items)
    assert.same({ 2, 7, { "axe", "rope" } }, { read:get(Look).size, changed:get(Look).size, changed:get(Kit).items })
    world:spawn("p"):get(Look).size = 3
    assert.equal(3, unread:get(Look).size)
  end)

  it("works in the reload that migrates the component", function()
    local body = "world:tune() world:prefab('p', C { hp = %d })"
    project:use(body:format(5), "local C = relics.component('C$', { hp = 0 })")
    local entity = world:spawn "p"
    local dead = world:spawn("p", project:type "C" { hp = 0 })
    project:reload(body:format(6), "local C = relics.component('C$', { armour = 1, hp = 0 })")
    assert.same({ 6, 0 }, { entity:get(project:type "C").hp, dead:get(project:type "C").hp })
  end)
end)

describe("a resource's default", function()
  it("is added where it is missing, at any depth, unless the reload is refused", function()
    project:use [[
      say(world:resource("score", 0))
      world:resource("rules", { on = true, waves = { 1, 2 }, boss = { hp = 5 } })]]
    local game = world:resources()
    game.score, game.rules.on, game.rules.waves[2] = 70, false, nil
    local body = "say(world:resource('score', 1)) world:resource('lives', 3)"
      .. "world:resource('rules', { on = true, waves = { 1, 2 }, boss = { hp = 6, speed = 2 } })"
    project:refuse({ "no" }, body .. "error 'no'")
    assert.is_true(game.lives == nil and game.rules.boss.speed == nil)
    project:reload(body)
    assert.same({ 3, { on = false, waves = { 1 }, boss = { hp = 5, speed = 2 } } }, { game.lives, game.rules })
    assert.equal("0 70 70", project:said())
  end)

  it("is a copy, and may contain itself", function()
    local default = {}
    default.self = default
    local first = world:resource("ring", default)
    assert.is_true(first ~= default and first.self == first and world:resource("ring", default) == first)
    expect.raises("bad_argument", function() world:resource(7) end)
  end)
end)

describe("a changed system", function()
  local BODY =
    "world:system('s', { query = world:query(Seen)%s, each = function(_, seen) say(math.floor(seen.n)) end })"

  it("keeps what it has seen, and what waits, through a reload or a refusal", function()
    project:use(BODY:format ":changed(Seen):without(Kit)", TYPES)
    local first, second = world:spawn(Seen { n = 1 }), world:spawn(Seen { n = 2 })
    world:spawn(Seen { n = 3 })
    assert.equal("1 2 3", project:tick())
    second:set(Kit, Seen { n = 5 })
    assert.equal("", project:tick())
    first:get(Seen).n = 4
    project:refuse({ "no" }, BODY:format ":changed(Seen)" .. "error 'no'", TYPES)
    project:reload(BODY:format ":changed(Seen):without(Kit) ", TYPES)
    assert.equal("4", project:tick())
    project:reload(BODY:format ":changed(Seen)", TYPES)
    assert.same({ "5", "" }, { project:tick(), project:tick() })
  end)

  it("starts afresh if it looks for other changes", function()
    world:spawn(Seen { n = 1 }, Stats)
    project:use(BODY:format ":changed(Seen)", TYPES)
    assert.equal("1", project:tick())
    project:reload(BODY:format ":changed(Stats)", TYPES)
    assert.equal("1", project:tick())
  end)

  it("keeps its place through a migration, and just after a load", function()
    local body = "world:system('s', { query = world:query(C):changed(C), each = speaker 'row' })"
    local top = "local C = relics.component('C$', { n = 0, %s = 0 }, { monitored = true })"
    project:use(body .. "world:spawnMany(3, C)", top:format "a")
    assert.equal("row row row", project:tick())
    project:reload(body, top:format "b")
    assert.equal("", project:tick())
    world:query(project:type "C"):first():set(project:type "C" { n = 1 })
    world:restore(world:snapshot())
    project:reload(body .. " ", top:format "b")
    assert.equal("row", project:tick())
  end)
end)
