-- A save of each format gives back the world that was saved.
local helper = require "tests.spec.saves.helper"
local relics = require "relics"
local sample = require "tests.spec.saves.sample"
local shell = require "tests.support.shell"

local field, ChildOf = relics.field, relics.ChildOf
local Place, Crew, Paint, Hold, Wake, Tows =
  sample.Place, sample.Crew, sample.Paint, sample.Hold, sample.Wake, sample.Tows
local Extremes = relics.component("Extremes", {
  f32 = field.f32(),
  f64 = 0,
  i8 = field.i8(),
  i32 = field.i32(),
  i64 = field.i64(),
  u16 = field.u16(),
  u32 = field.u32(),
  pair = field.f32 { 0, 0 },
})
local Awkward = relics.component("awkward \"'; --", { order = 0, entity = 0, Entity = 0, ["a b"] = "" })
local Shouting = relics.component("AWKWARD \"'; --", { id = 0 })
local Sees = relics.relationship("Sees", { transient = true })

local Stack = {}
local Pile = relics.component("Pile", {
  stack = field.any(nil, {
    encode = function(stack) return { table.unpack(stack) } end,
    decode = function(list) return setmetatable(list, Stack) end,
  }),
})

local function checkSample(world)
  local pier, third = world:entity(1), world:entity(1 << 32 | 2)
  local second, first = table.unpack(pier:children())
  assert.same({ 4, 4, 3, 1 }, { world:count(), second:id(), first:id(), world:epoch() })
  assert.same({ "Søs\0", -3, true }, { first:read(Crew, "name", "count", "paid") })
  assert.equal(pier, first:get(Crew).captain)
  assert.equal("\xFF", third:get(Crew).name)
  assert.equal(-math.huge, 1 / pier:get(Place).x)
  assert.not_equal(second:get(Place).x, second:get(Place).x)
  assert.same({ 4, 3 }, helper.ids(world:relationshipSources(Tows, third)))
  assert.equal(0.1 + 0.2, first:get(Tows).rope)
  assert.equal("ahoy", second:get(sample.Hails).call)
  assert.is_false(first:has(Wake))
  local resources = world:resources()
  assert.equal(resources, resources.self)
  assert.equal(resources.chest, first:get(Hold).cargo.chest)
  assert.same(
    { "integer", "float", "key" },
    { math.type(resources.chest[1]), math.type(resources.chest[2]), resources.chest[pier] }
  )
  assert.same({ false, 2, "boat" }, { resources.lost:alive(), resources.lost:id(), resources.lost:prefab() })
  assert.equal(1 << 32 | 5, world:spawn():id())
  first:get(Paint).color[1] = 1
  assert.same(
    { 1, 1, 0 },
    { second:get(Paint).color[1], world:spawn("boat"):get(Paint).color[1], third:get(Paint).color[1] }
  )
end

for _, ending in ipairs(helper.ENDINGS) do
  describe("a ." .. ending .. " save", function()
    local path = helper.scratch(before_each, after_each)
    local function copy(world) return helper.copy(world, path("save." .. ending)) end

    it("holds all of a world", function()
      local world, report = copy(sample.world())
      assert.same({ entities = 4, skipped = {}, ids = {} }, report)
      checkSample(world)
    end)

    it("of version 1 still loads", function()
      local world = relics.newWorld()
      world:load(helper.FIXTURES .. "version-1/sample." .. ending)
      assert.equal(string.unpack("<i8", shell.read(helper.FIXTURES .. "version-1/sample.bin"), -8), world:hash())
      checkSample(world)
    end)

    it("is told by its content", function()
      local world, other = sample.world(), relics.newWorld()
      world:save(path("save." .. ending))
      assert(os.rename(path("save." .. ending), path "renamed.json"))
      other:load(path "renamed.json")
      assert.equal(world:hash(), other:hash())
    end)

    -- Save, spawn, load, spawn: the new entities have ids of their own, and are in the queries made before.
    it("of an empty world leaves ids unique and queries working", function()
      local world = relics.newWorld()
      local query = world:query(Place)
      world:save(path("save." .. ending))
      local early = world:spawn(Place)
      world:load(path("save." .. ending))
      local a, b = world:spawn(Place), world:spawn(Place)
      assert.is_false(early:alive())
      assert.not_equal(early, a)
      assert.same({ a, b }, query:entities())
    end)

    it("keeps a clock that has overflowed", function()
      local world = relics.newWorld()
      world:system("slow", { every = 5, run = function() end })
      world:tick(1e308)
      world:tick(1e308)
      copy(world)
    end)

    -- 7 and 7.0, the extreme integers and a float of 17 digits keep their values and subtypes.
    it("keeps every number exactly", function()
      local world = relics.newWorld()
      local fields = {
        f32 = 3.4028234663852886e38,
        f64 = 5e-324,
        i8 = -128,
        i32 = -1 << 31,
        i64 = math.maxinteger,
        u16 = 65535,
        u32 = 0xffffffff,
        pair = { 1e-45, 1 / 3 },
      }
      local entity = world:spawn(Extremes(fields))
      world:resources().numbers = { 7, 7.0, math.maxinteger, math.mininteger, 0.1 + 0.2, 2 ^ 63, -0.0, 1e300 }
      local other = copy(world)
      assert.same(entity:export(), other:entity(1):export())
      for i, number in ipairs(world:resources().numbers) do
        assert.equal(("%q"):format(number), ("%q"):format(other:resources().numbers[i]))
      end
    end)

    -- Gaps, and integer keys beside string keys, come back; the keys 1 and 1000000 make no huge file.
    it("keeps tables with any keys, and stays small", function()
      local world = relics.newWorld()
      local odd = {
        [1] = "a",
        [1000000] = "b",
        ["1"] = "c",
        [0] = 0,
        [-1] = -1,
        [1.5] = 1,
        [true] = false,
        ["\xFF"] = 2,
        [""] = 3,
      }
      world:resources().odd, world:resources().tagged = odd, { ["$entity"] = 1 }
      assert.same(world:resources(), copy(world):resources())
      assert.is_true(#shell.read(path("save." .. ending)) < 20000)
    end)

    it("keeps tables as keys, and chains of any length", function()
      local world = relics.newWorld()
      local resources, a, b = world:resources(), {}, {}
      resources.list, resources.set = { a, b }, { [a] = true, [b] = true, [{ 1 }] = true, [{ 2 }] = true }
      for i = 1, 3000 do
        resources.chain = { next = resources.chain, number = i }
      end
      local other = relics.newWorld()
      world:save(path("save." .. ending))
      other:load(path("save." .. ending))
      assert.equal(world:hash(), other:hash())
      assert.is_true(other:resources().set[other:resources().list[2]])
      assert.equal(2999, other:resources().chain.next.number)
    end)

    it("tells nil, false and null apart in an any field", function()
      local world = relics.newWorld()
      for i, value in ipairs { false, relics.null, "123", "[1]", 0 / 0 } do
        world:spawn(Hold { cargo = value }, Crew { count = i })
      end
      world:spawn(Hold):get(Hold).cargo = nil
      local other = copy(world)
      assert.is_false(other:entity(1):get(Hold).cargo)
      assert.equal(relics.null, other:entity(2):get(Hold).cargo)
      assert.equal("123", other:entity(3):get(Hold).cargo)
      assert.is_nil(other:entity(6):get(Hold).cargo)
    end)

    it("gives each entity its own copy of a default table, read or not", function()
      local world = relics.newWorld()
      world:prefab("barge", Hold { cargo = { { 1 } } })
      world:spawnMany(2, "barge")
      local hash = world:hash()
      assert.same({ { 1 } }, world:entity(1):get(Hold).cargo)
      assert.equal(hash, world:hash())
      local other = copy(world)
      other:entity(1):get(Hold).cargo[1][1] = 2
      other:spawn("barge"):get(Hold).cargo[1][1] = 3
      assert.same({ { 1 } }, other:entity(2):get(Hold).cargo)
      assert.same({ { 1 } }, other:spawn("barge"):get(Hold).cargo)
    end)

    -- A dead target stays absent or dead after a load, and after further spawns.
    it("never lets a dead target name another entity", function()
      local world = relics.newWorld()
      local target = world:spawn()
      world:spawn(Crew { captain = target }, Tows(target), Hold { cargo = target })
      target:despawn()
      local other = copy(world)
      other:spawnMany(5)
      local holder = other:entity(2)
      assert.is_nil(holder:get(Crew).captain)
      assert.is_false(holder:has(Tows))
      assert.is_false(holder:get(Hold).cargo:alive())
    end)

    it("leaves out what is transient, and keeps the order of the rest", function()
      local world = relics.newWorld()
      local first = world:spawn(Place, Wake)
      world:spawn(Place)
      world:spawn(Place, Sees(first), Crew { name = "x" })
      world:spawn(Place, Crew { name = "y" })
      local other = copy(world)
      assert.same({ 1, 2, 3, 4 }, helper.ids(other:query(Place):entities()))
      assert.same({ 0, 0 }, { other:query(Wake):count(), other:stats().edges })
      assert.is_nil(shell.read(path("save." .. ending)):find "Wake")
    end)

    it("passes fields through their codecs, once for each object", function()
      local world, stack = relics.newWorld(), setmetatable({ 1, 2 }, Stack)
      world:spawn(Pile):get(Pile).stack = stack
      world:spawn(Pile):get(Pile).stack = stack
      world:spawn(Pile)
      local other = copy(world)
      assert.equal(Stack, getmetatable(other:entity(1):get(Pile).stack))
      assert.equal(other:entity(1):get(Pile).stack, other:entity(2):get(Pile).stack)
      assert.is_nil(other:entity(3):get(Pile).stack)
    end)

    it("takes any names, and long strings", function()
      local world, long = relics.newWorld(), ("é"):rep(100000)
      world:prefab(long, Shouting { id = 4 })
      local entity = world:spawn(long, Awkward { order = 1, entity = 2, Entity = 3, ["a b"] = long })
      assert.same(entity:export(), copy(world):entity(1):export())
    end)

    it("holds more entities and edges than fit in one batch", function()
      local world = relics.newWorld()
      local root = world:spawn()
      world:spawnMany(2500, Place, function(entity, i) entity:write(Place, "x", i / 7) end)
      for id = 2501, 2, -1 do
        world:entity(id):set(ChildOf(root))
      end
      assert.same(helper.ids(root:children()), helper.ids(copy(world):entity(1):children()))
    end)

    it("is refused, with its path, for what cannot be saved", function()
      local world, file = relics.newWorld(), path("save." .. ending)
      world:save(file)
      local bytes = shell.read(file)
      local function refused(...)
        helper.fails("bad_value", function() world:save(file) end, ...)
      end
      world:resources().ui = { buttons = { {}, { ["on click"] = print } } }
      refused('resources.ui.buttons[2]["on click"]', "a function")
      world:resources().ui = { [io.stdout] = true }
      refused("resources.ui[a userdata]", "its key")
      world:resources().ui = relics.newWorld():spawn()
      refused("resources.ui", "another world")
      world:resources().ui = nil
      world:spawn(Hold):get(Hold).cargo = { bag = setmetatable({}, {}) }
      refused("Hold.cargo.bag of entity 1", "metatable")
      assert.equal(bytes, shell.read(file))
    end)
  end)
end
