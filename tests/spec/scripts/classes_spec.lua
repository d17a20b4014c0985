local expect = require "tests.support.expect"
local native = require "relics.native"
local relics = require "relics"

describe("relics.class", function()
  it("gives one metatable for each name", function()
    local Cat = relics.class "classes.Cat"
    assert.equal(Cat, Cat.__index)
    assert.equal(Cat, relics.class "classes.Cat")
    assert.equal(Cat, native.classNamed "classes.Cat")
    assert.equal("classes.Cat", native.className(Cat))
    assert.is_nil(native.className { __name = "classes.Cat" })
    assert.is_nil(native.classNamed "classes.Unknown")
    assert.matches("^classes.Cat: ", tostring(setmetatable({}, Cat)))
  end)

  it("inherits methods and metamethods, and keeps its base when it is named without one", function()
    local Shape = relics.class "classes.Shape"
    function Shape.__len() return 4 end
    local Square = relics.class("classes.Square", Shape)
    function Shape:area() return self.side ^ 2 end
    local square = setmetatable({ side = 3 }, relics.class "classes.Square")
    assert.same({ 9, 4, "classes.Square" }, { square:area(), #square, Square.__name })
  end)

  it("refuses bad names and bases, and changes nothing", function()
    local Top = relics.class "classes.Top"
    local Low = relics.class("classes.Low", Top)
    expect.raises("bad_argument", function() relics.class "" end)
    expect.raises("bad_argument", function() relics.class("classes.Never", 7) end)
    expect.raises("cycle", function() relics.class("classes.Top", Low) end)
    expect.raises("limit", function()
      for depth = 1, 100 do
        Low = relics.class("classes.Deep" .. depth, Low)
      end
    end)
    assert.is_nil(native.classNamed "classes.Never")
    assert.is_nil(native.classNamed "classes.Deep100")
    assert.is_nil(getmetatable(Top))
  end)

  it("has instances that defaults, prefabs, spawnMany and clones copy", function()
    local Bag = relics.class "classes.Bag"
    local Sack = relics.class("classes.Sack", Bag)
    local function new() return setmetatable({ inner = setmetatable({}, Sack), kinds = { Bag, Sack } }, Bag) end
    local Holds = relics.component("classes.Holds", { bag = relics.field.any(new()) })
    local world = relics.newWorld()
    world:prefab("porter", Holds { bag = new() })
    world:spawnMany(2, Holds { bag = new() })
    for _ = 1, 2 do
      world:spawn(Holds)
      world:spawn "porter"
    end
    world:spawn(Holds { bag = new() }):clone()
    local seen = {}
    for _, holds in world:query(Holds):iter() do
      assert.is_true(getmetatable(holds.bag) == Bag and getmetatable(holds.bag.inner) == Sack)
      assert.is_true(holds.bag.kinds[1] == Bag and holds.bag.kinds[2] == Sack)
      assert.is_nil(seen[holds.bag.inner])
      seen[holds.bag.inner] = true
    end
    assert.equal(8, world:query(Holds):count())
  end)
end)
