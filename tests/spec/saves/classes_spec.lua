-- Instances of relics.class in saves.
local helper = require "tests.spec.saves.helper"
local relics = require "relics"
local sample = require "tests.spec.saves.sample"
local shell = require "tests.support.shell"

local Hold = sample.Hold
local Crate = relics.class "Crate"
local Chest = relics.class("Chest", Crate)

for _, ending in ipairs(helper.ENDINGS) do
  describe("an instance in a ." .. ending .. " save", function()
    local scratch = helper.scratch(before_each, after_each)
    local function path() return scratch("save." .. ending) end

    it("keeps its class, whatever its keys, depth and sharing", function()
      local world = relics.newWorld()
      local boat = world:spawn(Hold)
      local chest = setmetatable({ "gold", value = 3, ["$class"] = "odd", [boat] = true }, Chest)
      local deep = setmetatable({}, Crate)
      for _ = 1, 100 do
        deep = setmetatable({ [true] = deep }, Crate)
      end
      chest.self, boat:get(Hold).cargo = chest, chest
      world:resources().all = { chest, deep, { [setmetatable({ 1, 2 }, Crate)] = true } }
      local copy = helper.copy(world, path())
      boat, chest, deep = copy:entity(boat:id()), table.unpack(copy:resources().all, 1, 2)
      assert(getmetatable(chest) == Chest and chest.self == chest and boat:get(Hold).cargo == chest)
      assert(chest[1] == "gold" and chest.value == 3 and chest["$class"] == "odd" and chest[boat])
      for _ = 1, 100 do
        deep = deep[true]
        assert.equal(Crate, getmetatable(deep))
      end
      assert.equal(Crate, getmetatable((next(copy:resources().all[3]))))
    end)

    it("is saved without calling its metamethods", function()
      local Trap = relics.class "Trap"
      for _, name in ipairs { "__index", "__newindex", "__len", "__pairs", "__eq", "__tostring", "__name" } do
        Trap[name] = error
      end
      Trap.__metatable = false
      local world = relics.newWorld()
      local shared = setmetatable({ a = 1 }, Trap)
      world:resources().traps = { shared, shared, setmetatable({ 1 }, Trap), setmetatable({}, Trap) }
      assert.is_true(rawequal(Trap, debug.getmetatable(helper.copy(world, path()):resources().traps[4])))
    end)

    it("comes from a prefab, and through a merge", function()
      local world = relics.newWorld()
      world:prefab("boat", Hold { cargo = setmetatable({ n = 1 }, Crate) })
      local boat, into = world:spawn "boat", relics.newWorld()
      world:save(path(), { query = world:query(Hold) })
      local copy = into:load(path(), { merge = true }).ids[boat:id()]
      assert.equal(Crate, getmetatable(copy:get(Hold).cargo))
      assert.equal(Crate, getmetatable(into:spawn("boat"):get(Hold).cargo))
    end)

    it("is refused if its class is not declared, or is skipped and reported", function()
      helper.run(
        [[local world = relics.newWorld()
          world:resources().pet = setmetatable({ name = "Polly" }, relics.class "Parrot")
          world:save(arg[1])]],
        path()
      )
      local world = sample.world()
      local hash = world:hash()
      helper.fails("unknown_name", function() world:load(path()) end, "class 'Parrot'", "save." .. ending)
      assert.equal(hash, world:hash())
      assert.same({ "Parrot" }, world:load(path(), { unknown = "skip" }).skipped)
      assert.same({ name = "Polly" }, world:resources().pet)
      assert.is_nil(getmetatable(world:resources().pet))
    end)
  end)
end

describe("an instance", function()
  local path = helper.scratch(before_each, after_each)

  it("makes a save version 2, and its class counts in the hash", function()
    local world, hashes = relics.newWorld(), {}
    for i, class in ipairs { false, Crate, Chest } do
      world:resources().box = setmetatable({}, class or nil)
      assert.equal(class and 2 or 1, (string.unpack("<I4", world:snapshot(), 9)))
      assert.is_nil(hashes[world:hash()])
      hashes[world:hash()] = i
    end
  end)

  it("is looked into for what cannot be saved, and a class is not saved", function()
    local world = relics.newWorld()
    world:resources().box = setmetatable({ open = print }, Crate)
    helper.fails("bad_value", function() world:snapshot() end, "resources.box.open: it is a function")
    for _, class in ipairs { Crate, Chest } do
      world:resources().box = class
      helper.fails("bad_value", function() world:snapshot() end, "resources.box: it is a class")
    end
  end)

  it("cannot be the resources, or have other keys beside its tag", function()
    local world = relics.newWorld()
    world:save(path "save.json")
    local text = shell.read(path "save.json")
    for _, resources in ipairs {
      '{"$class": "Crate", "value": {}}',
      '{"box": {"$class": "Crate", "value": {}, "more": 1}}',
      '{"box": {"$class": "Crate", "value": {"$resources": true}}}',
      '{"box": {"$class": 1}}',
    } do
      shell.write(path "save.json", helper.replace(text, '"resources": {}', '"resources": ' .. resources))
      helper.fails("bad_file", function() world:load(path "save.json") end)
    end
  end)
end)
