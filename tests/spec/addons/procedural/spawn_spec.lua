-- Spawning procedural prefabs: references, derived values, bases, attachments, random picks and failures.
local expect = require "tests.support.expect"
local helper = require "tests.spec.addons.helper"
local procedural = require "relics.addons.procedural"
local relics = require "relics"

local raises, null = expect.raises, relics.null
local Note = relics.component("Note", { value = relics.field.any() })
local Stats = relics.component("Stats", { health = 1, speed = 1, name = "" })
local Pulls = relics.relationship("Pulls", { fields = { slot = "default" } })

local world, prefabs
before_each(function()
  world = relics.newWorld()
  prefabs = procedural.new(world, { seed = 42 })
  prefabs:register { name = "leaf" }
end)

local function define(name, graph, rest)
  local document = rest or {}
  document.name, document.graph = name, graph
  prefabs:register(document)
end

local function note(value) return { { type = "Note", fields = { value = value } } } end
local function stats(fields) return { { type = "Stats", fields = fields } } end

local function resolved(value, params, derive)
  define("probe", { conditionals = { { when = {}, derive = derive, add = note(value) } } })
  return prefabs:spawn("probe", params):read(Note, "value")
end

local function step(operation, value) return { target = "k", operation = operation, value = value } end

describe("an attachment's edge", function()
  it("is validated and observed after all that it holds", function()
    local log = {}
    local function validate(_, held) return held:prefab() == "leaf" or #prefabs:children(held) == 1 end
    local Rides = relics.relationship("Rides", { validate = validate })
    define("horse", { attachments = { { prefab = "leaf", edge_type = "Rides" } } })
    define("knight", { attachments = { { prefab = "horse", edge_type = "Rides" } } })
    world:observe(world, { onSpawn = function(entity) log[#log + 1] = entity:prefab() end })
    world:observe(Rides, { onAdd = function(holder) log[#log + 1] = holder:prefab() .. " rides" end })
    prefabs:spawn "knight"
    assert.same({ "knight", "horse", "leaf", "horse rides", "knight rides" }, log)
  end)
end)

describe("references", function()
  it("keep their type when they stand alone", function()
    local other = world:spawn()
    assert.same(
      { 2.0, { a = false }, null, other },
      resolved({ "@x", { a = "@y" }, "@z", "@e" }, { x = 2.0, y = false, e = other })
    )
    assert.is_nil(resolved "@missing")
  end)

  it("become Python's text inside a string", function()
    for text, value in pairs {
      ["True"] = true,
      ["2"] = 2,
      ["2.0"] = 2.0,
      ["-0.0"] = -0.0,
      ["1e+16"] = 1e16,
      ["1000000000000000.0"] = 1e15,
      ["0.0001"] = 1e-4,
      ["1.5e-05"] = 1.5e-5,
      ["0.30000000000000004"] = 0.1 + 0.2,
      ["123.456"] = 123.456,
      ["-inf"] = -math.huge,
      ["['a', 1, \"it's\", '\\n']"] = { "a", 1, "it's", "\n" },
      ["{'k': None}"] = { k = null },
    } do
      assert.equal("<" .. text .. ">", resolved("<@v>", { v = value }))
    end
  end)

  it("take the longest name, in one pass", function()
    local params = { a = "@b", b = "no", ["größe"] = 3 }
    assert.equal("@a_x @b.b @@b 3—3… @", resolved("@a_x @a.b @@a @größe—@größe… @", params))
  end)
end)

describe("derive", function()
  it("starts from nothing, not from the parameter", function()
    assert.equal(5, resolved("@k", { k = 10 }, { step("add", 5) }))
    assert.equal(9, resolved("@k", { k = 3 }, { step("multiply", "@k"), step("multiply", "@k") }))
    assert.same({ { 1 }, 2 }, resolved("@k", nil, { step("append", { 1 }), step("append", 2) }))
    assert.equal("abab", resolved("@k", nil, { step("set", "a"), step("add", "b"), step("multiply", 2) }))
    assert.equal(2.0 ^ 64, resolved("@k", nil, { step("set", 1 << 62), step("multiply", 4) }))
    expect.fails(function() resolved("@k", nil, { step("add", "a") }) end, "[bad_value]", "derive[1]", "cannot add 'a'")
  end)

  it("cannot trigger another conditional", function()
    define("a", { conditionals = { { when = {}, derive = { step("set", 1) } }, { when = { k = 1 }, add = note(1) } } })
    assert.is_false(prefabs:spawn("a"):has(Note))
    assert.is_true(prefabs:spawn("a", { k = true }):has(Note))
  end)
end)

describe("base_prefab", function()
  it("builds on a definition, field by field", function()
    local base = { components = stats { health = 5, name = "@n" }, attachments = { { prefab = "leaf" } } }
    define("base", base, { params = { { name = "n", required = true } } })
    define(
      "orc",
      { components = stats { speed = 3 } },
      { base_prefab = "base", params = { { name = "n", default = "Ugg" } } }
    )
    local orc = prefabs:spawn "orc"
    assert.same({ 5, 3, "Ugg" }, { orc:read(Stats, "health", "speed", "name") })
    assert.same({ "orc", 1 }, { orc:prefab(), #prefabs:children(orc) })
    define("base", {}, { base_prefab = "orc" })
    raises("cycle", function() prefabs:spawn "orc" end, "orc -> base -> orc")
  end)

  it("builds on a prefab of the world, which can be attached too", function()
    world:prefab("creature", Stats { health = 7 })
    define(
      "elf",
      { components = stats { speed = 3 }, attachments = { { prefab = "creature" } } },
      { base_prefab = "creature" }
    )
    local elf = prefabs:spawn "elf"
    assert.same({ "elf", 7, 3 }, { elf:prefab(), elf:read(Stats, "health", "speed") })
    assert.equal("creature", prefabs:children(elf)[1]:prefab())
    define("elf", {})
    assert.is_false(prefabs:spawn("elf"):has(Stats))
  end)
end)

describe("a spawn that fails", function()
  local function leavesNothing(code, name, ...)
    local seen, count = 0, world:count()
    local observer = world:observe(world, { onSpawn = function() seen = seen + 1 end })
    raises(code, function() prefabs:spawn(name) end, ...)
    observer:remove()
    assert.same({ 0, count, {} }, { seen, world:count(), world:prefabs() })
  end

  it("names the place and leaves nothing behind", function()
    for code, case in pairs {
      unknown_name = { { components = { { type = "Nope" } } }, "graph.components[1]", "'Nope'" },
      unknown_field = { { components = stats { helth = 1 } }, "graph.components[1]", "health" },
      bad_value = { { components = stats { name = "@missing" } }, "graph.components[1]", "name" },
      bad_argument = { { attachments = { { prefab = "leaf", edge_type = "Note" } } }, "not a relationship" },
      cycle = { { attachments = { { prefab = "top" } } }, "top -> bad -> top" },
    } do
      define("top", { attachments = { { prefab = "leaf" }, { prefab = "bad" } } })
      define("bad", case[1])
      leavesNothing(code, "top", "definition 'bad'", table.unpack(case, 2))
    end
    leavesNothing("unknown_name", "laef", "did you mean 'leaf'")
  end)

  it("does so when the world itself refuses", function()
    relics.relationship("Picky", { validate = function() return false, "no room" end })
    define("a", { attachments = { { prefab = "leaf" }, { prefab = "leaf", edge_type = "Picky" } } })
    leavesNothing("invalid_edge", "a", "attachments[2]", "no room")
  end)

  it("is stopped at the limits", function()
    for i = 1, 70 do
      define("deep" .. i, { attachments = { { prefab = "deep" .. i + 1 } } })
      local fork = { prefab = i < 30 and "wide" .. i + 1 or "leaf" }
      define("wide" .. i, { attachments = { fork, fork } })
    end
    leavesNothing("limit", "deep1", "64 deep")
    leavesNothing("limit", "wide1", "20000 entities")
    for _, growth in ipairs { step("set", "@k@k"), step("set", { "@k", "@k" }), step("multiply", 1 << 62) } do
      local steps = { step("set", "x") }
      for i = 2, 60 do
        steps[i] = growth
      end
      define("growing", { conditionals = { { when = {}, derive = steps } } })
      leavesNothing("limit", "growing", "derive[")
    end
    local loop = {}
    loop.self = loop
    raises("limit", function() prefabs:spawn("leaf", loop) end, "64 deep")
  end)
end)

describe("attachments", function()
  local hero, sword, cart, hat, gem
  local function equip()
    define("sword", { attachments = { { prefab = "leaf", slot = "hilt" } } })
    define("hero", {
      attachments = {
        { prefab = "sword", edge_type = "IsWearing", slot = "belt" },
        { prefab = "leaf", edge_type = "Pulls" },
        { prefab = "leaf", edge_type = "HasEquipped" },
      },
    })
    hero = prefabs:spawn "hero"
    sword, gem, cart, hat = table.unpack(prefabs:descendants(hero))
  end
  before_each(equip)

  it("are listed in order, with those set directly last", function()
    local coin = world:spawn()
    hero:set(procedural.HasEquipped(coin, "purse"))
    assert.same({ sword, cart, hat, coin }, prefabs:children(hero))
    assert.same({ cart }, prefabs:children(hero, Pulls))
    assert.same({ sword, procedural.HasAttached }, { prefabs:holder(gem) })
    assert.same(
      { hero, hero, "hilt", "purse" },
      { prefabs:root(gem), prefabs:root(hero), prefabs:slot(gem), prefabs:slot(coin) }
    )
  end)

  it("die with their holder, even in a world that was loaded", function()
    local loaded = relics.newWorld()
    loaded:restore(world:snapshot())
    loaded:despawn(hero:id())
    assert.same({ 5, 0 }, { world:count(), loaded:count() })
  end)

  it("outlive a holder that they have left", function()
    local thief = world:spawn()
    assert.equal(hero, prefabs:detach(hat))
    hero:remove(Pulls, cart)
    prefabs:attach(thief, sword, procedural.HasEquipped, "hand")
    raises("cycle", function() prefabs:attach(gem, thief) end)
    assert.same({}, prefabs:children(hero))
    hero:despawn()
    assert.equal(5, world:count())
    thief:despawn()
    assert.equal(2, world:count())
  end)

  it("cascade only by the chosen types", function()
    prefabs = procedural.new(world, { cascade = { Pulls } })
    prefabs:register { name = "leaf" }
    equip()
    hero:despawn()
    assert.same({ true, false }, { sword:alive(), cart:alive() })
    assert.equal(2, prefabs:destroy(sword))
  end)

  it("can be destroyed one level deep", function()
    assert.equal(4, prefabs:destroy(hero, false))
    assert.same({ true, 1 }, { gem:alive(), world:count() })
  end)

  it("outlive a clone of their holder, however it ends, even in a world that was loaded", function()
    for _, holder in ipairs { hero, sword } do
      local clones = { holder:clone(), holder:clone(), holder:clone() }
      world:restore(world:snapshot())
      assert.same({ 1, 1 }, { prefabs:destroy(clones[1]), prefabs:destroy(clones[2], false) })
      clones[3]:despawn()
      assert.same({ sword, gem, cart, hat }, prefabs:descendants(hero))
    end
  end)

  it("keep their holder when it is cloned, and die with it", function()
    local clone = hero:clone()
    assert.same({ hero, hero }, { prefabs:holder(sword), prefabs:root(gem) })
    assert.equal(5, prefabs:destroy(hero))
    assert.same({}, prefabs:children(clone))
  end)

  it("go with the holder that they were handed to, and not with a clone of the last", function()
    local clone, other, thief = hero:clone(), hero:clone(), world:spawn()
    prefabs:attach(thief, sword)
    prefabs:attach(clone, hat)
    assert.same({ 1, 2, 2 }, { prefabs:destroy(other), prefabs:destroy(hero), prefabs:destroy(clone) })
    assert.same({ sword, gem }, prefabs:descendants(thief))
  end)

  it("that were set directly are destroyed with the last of their holders", function()
    local purse, coin = world:spawn(), world:spawn()
    hero:set(procedural.HasEquipped(purse))
    purse:set(procedural.HasAttached(coin))
    coin:set(procedural.HasAttached(purse))
    local first, last = hero:clone(), hero:clone()
    assert.same({ 1, 5, 3 }, { prefabs:destroy(first), prefabs:destroy(hero), prefabs:destroy(last) })
  end)

  it("have clones that nothing holds, which outlive the holder", function()
    local spare, chest = sword:clone(), hat:clone()
    assert.is_nil(prefabs:holder(spare))
    prefabs:attach(chest, hero)
    hero:despawn()
    assert.same({ true, true, 2 }, { spare:alive(), chest:alive(), world:count() })
  end)

  it("have clones that, once detached, outlive a holder that is despawned in the same commit", function()
    world:defer(function()
      assert.is_nil(prefabs:detach(sword:clone()))
      hero:despawn()
    end)
    assert.equal(1, world:count())
  end)

  it("have clones that outlive a holder that is destroyed in the same commit", function()
    world:defer(function()
      gem:clone()
      assert.equal(5, prefabs:destroy(hero))
    end)
    assert.equal(1, world:count())
  end)
end)

describe("picks", function()
  local function picker(size)
    local names = {}
    for i = 1, size do
      names[i] = tostring(i)
      define(names[i], {})
    end
    prefabs:registerList("all", names)
    define("chest", { attachments = { { from_list = "all" }, { prefab = "@extra", optional = true } } })
  end

  local function draw(count)
    local picks = {}
    for i = 1, count do
      picks[i] = tonumber(prefabs:children(prefabs:spawn "chest")[1]:prefab())
    end
    return picks
  end

  it("are Python's", function()
    -- For each seed and length: the sum of i times the i-th of 2,000 one-based picks by CPython's random.choice.
    for _, case in ipairs {
      { 42, 3, 4069538 },
      { 0, 4, 5047457 },
      { -7, 10, 10720032 },
      { (1 << 40) + 5, 100, 100733220 },
      { math.mininteger, 2, 2987989 },
    } do
      local sum = 0
      picker(case[2])
      prefabs:setSeed(case[1])
      for i, pick in ipairs(draw(2000)) do
        sum = sum + i * pick
      end
      assert.equal(case[3], sum)
    end
  end)

  it("are not used up by a spawn that fails", function()
    picker(3)
    raises("unknown_name", function() prefabs:spawn("chest", { extra = "ghost" }) end)
    assert.same({ 3, 1, 1, 3, 2 }, draw(5))
  end)

  it("are each registry's own", function()
    for _, each in ipairs { prefabs, procedural.new(world, { seed = 42 }) } do
      prefabs = each
      picker(3)
      assert.same({ 3, 1, 1, 3, 2 }, draw(5))
    end
  end)

  it("replay after a restore, with or without a seed", function()
    for _, options in ipairs { { seed = 1 }, {} } do
      prefabs = procedural.new(world, options)
      picker(10)
      for _ = 1, 2 do
        local snapshot, picks = world:snapshot(), draw(20)
        world:restore(snapshot)
        assert.same(picks, draw(20))
      end
    end
  end)
end)

it("ends with its script", function()
  local made = {}
  local body =
    "shared[#shared + 1] = require('relics.addons.procedural').new(world); shared[#shared]:register { name = 'a' }"
  local reload = helper.use(world, body .. "; shared[#shared]:spawn 'a'", made)
  reload()
  raises("closed", function() made[1]:spawn "a" end)
  assert.equal("a", made[2]:spawn("a"):prefab())
end)
