-- Prefab trees, the refs inside them, groups, and clones of subtrees.
local expect = require "tests.support.expect"
local helper = require "tests.spec.helper"
local relics = require "relics"

local ChildOf, child, ref, field = relics.ChildOf, relics.child, relics.ref, relics.field
local plain, raises = helper.plain, expect.raises
local Position = relics.component("Position", { x = 0, y = 0 }, { args = { "x", "y" } })
local Aim = relics.component("Aim", { gun = field.entity(), spare = field.entity() })
local Bag = relics.component("Bag", { items = field.any() })
local Paint = relics.component("Paint", { colour = "", by = field.entity() }, { shared = true })
local Serial = relics.component("Serial", { n = field.i32(0, { required = true }) })
local Hull, Barrel = relics.component "Hull", relics.component "Barrel"

local world
before_each(function()
  world = relics.newWorld()
  world:prefab("mount", Position(1, 1), Aim { gun = ref "sight" }, child "sight")
  world:prefab(
    "tank",
    Hull,
    Aim { gun = ref "turret/gun", spare = ref "" },
    child("turret", "mount", Position { y = 2 }, child("gun", Barrel, Aim { gun = ref "flag" })),
    child("flag", Bag { items = { 1 } })
  )
end)
after_each(function() helper.finish(world) end)

local TANK = "(turret(sight gun) flag)"

--- The names in a subtree, such as "(turret(gun) flag)".
local function shape(entity)
  local names = helper.map(entity:children(), function(each) return each:get(relics.Name).value .. shape(each) end)
  return names[1] and "(" .. table.concat(names, " ") .. ")" or ""
end

local function checkTank(tank)
  local turret, gun = tank:child "turret", tank:child "turret/gun"
  assert.equal(TANK, shape(tank))
  assert.same({ gun, tank }, { tank:read(Aim, "gun", "spare") })
  assert.same({ turret:child "sight", tank:child "flag" }, { turret:get(Aim).gun, gun:get(Aim).gun })
end

--- Checks that a call raises, and leaves the world as it was, down to the ids to come.
local function refuses(code, call, ...)
  local hash = world:hash()
  raises(code, call, ...)
  assert.equal(hash, world:hash())
end

for _, mode in ipairs(helper.modes) do
  describe("a tree, " .. mode.name .. ",", function()
    it("has its children, their values and its own refs", function()
      local tanks = {}
      mode.run(world, function()
        tanks = { world:spawn "tank", world:spawn("tank", Position(5, 5)), world:spawn "tank" }
        helper.map(tanks, checkTank)
      end)
      helper.map(tanks, checkTank)
      local turret = tanks[1]:child "turret"
      assert.same({ "mount", { x = 1, y = 2 } }, { turret:prefab(), plain(turret:get(Position)) })
      assert.same({ false, true, false }, helper.map(tanks, function(tank) return tank:has(Position) end))
      assert.is_nil(turret:child("gun"):prefab())
      tanks[1]:child("flag"):get(Bag).items[1] = 2
      assert.same({ 1 }, tanks[2]:child("flag"):get(Bag).items)
      tanks[1]:despawn()
      assert.equal(10, world:count())
    end)

    it("takes ids in preorder, from free slots too", function()
      local twin, ids = relics.newWorld(), {}
      for _, each in ipairs { world, twin } do
        each:spawnMany(7)
        each:clear()
      end
      mode.run(world, function()
        world:spawnMany(2, "tank", function(tank, i)
          checkTank(tank)
          assert.equal(#ids // 5 + 1, i)
          for _, path in ipairs { "", "turret", "turret/sight", "turret/gun", "flag" } do
            ids[#ids + 1] = tank:child(path):id()
          end
        end)
      end)
      assert.same(helper.map(ids, function() return twin:spawn():id() end), ids)
    end)

    it("lets a spawn override a ref", function()
      mode.run(world, function()
        local other = world:spawn()
        local tank = world:spawn("tank", Aim { gun = other }, ChildOf(other))
        assert.same({ other, tank, other }, { tank:get(Aim).gun, tank:get(Aim).spare, tank:parent() })
      end)
    end)

    it("is not spawned in part", function()
      local gone = world:spawn()
      local Owes = relics.relationship "Owes"
      world:prefab("unnumbered", "tank", child("plate", Serial))
      world:prefab("indebted", "tank", child("flag", Owes(gone)))
      gone:despawn()
      local hash = world:hash()
      mode.run(world, function()
        raises("bad_value", function() world:spawn "unnumbered" end, "Serial.n")
        raises("dead_entity", function() world:spawnMany(3, "indebted") end)
      end)
      assert.equal(hash, world:hash())
    end)

    it("is disabled whole, by its root or by its parent", function()
      local off = world:spawn():disable()
      mode.run(world, function()
        world:spawn("tank", relics.Disabled)
        world:spawn("tank", ChildOf(off))
      end)
      assert.same({ 11, 0 }, { world:count(), world:query():count() })
    end)

    helper.eachStorage(function(storage, declare)
      it("has " .. storage .. " edges to refs, forwards and back", function()
        local Feeds = declare("Feeds", { fields = { rate = 0, via = field.entity() } })
        local Knows = declare "Knows"
        world:prefab("pump", Feeds(ref "pipe", { rate = 1 }), child("pipe", Knows(ref ""), Knows(ref "pipe")))
        world:prefab("works", child("pump", "pump", Feeds(ref "pump/pipe", { via = ref "" })), Knows(ref "pump"))
        local works
        mode.run(world, function()
          world:spawn "works"
          works = world:spawn "works"
        end)
        local pump, pipe = works:child "pump", works:child "pump/pipe"
        assert.same({ pump, 1 }, { works:target(Knows), pump:countOutgoing(Feeds) })
        assert.same({ rate = 1, via = works }, plain(pump:get(Feeds, pipe)))
        assert.same({ pump, pipe }, helper.map(pipe:outgoing(Knows), function(edge) return edge.target end))
      end)

      it("cannot close a loop of " .. storage .. " acyclic edges", function()
        local Above = declare("Above", { acyclic = true })
        world:prefab("chain", child("a", Above(ref "b")), child "b")
        world:prefab("loop", "chain", child("b", Above(ref "a")))
        world:spawn "chain"
        local hash = world:hash()
        mode.run(world, function()
          raises("cycle", function() world:spawn "loop" end, "Above")
        end)
        assert.equal(hash, world:hash())
      end)
    end)
  end)
end

describe("spawning a tree", function()
  it("gives one world, whether it is staged, observed or neither", function()
    local hashes = helper.map({ "direct", "staged", "observed" }, function(how)
      local each = relics.newWorld()
      each:prefab("mount", table.unpack(world:getPrefab "mount"))
      each:prefab("tank", table.unpack(world:getPrefab "tank"))
      if how == "observed" then each:observe(Barrel, { onAdd = function() end }) end
      helper.modes[how == "staged" and 2 or 1].run(each, function() each:spawnMany(3, "tank") end)
      return each:hash()
    end)
    world:spawnMany(3, "tank")
    assert.same({ world:hash(), world:hash(), world:hash() }, hashes)
  end)

  it("tells observers once it is whole, in preorder", function()
    local heard = {}
    world:observe(world, {
      onSpawn = function(entity)
        heard[#heard + 1] = entity:has(relics.Name) and entity:get(relics.Name).value or shape(entity)
        assert.equal(5, world:count())
      end,
    })
    world:observe(Hull, { onAdd = checkTank })
    world:spawn "tank"
    assert.same({ TANK, "turret", "sight", "gun", "flag" }, heard)
  end)

  it("leaves nothing if a validator refuses an edge", function()
    local Picky =
      relics.relationship("Picky", { validate = function(_, target) return not target:has(Barrel), "no" end })
    local log, note = helper.recorder()
    world:observe(world, { onSpawn = note "spawn", onDespawn = note "despawn" })
    world:prefab("bad", "tank", child("flag", Picky(ref "turret"), Picky(ref "turret/gun")))
    raises("invalid_edge", function() world:spawnMany(2, "bad") end, "no")
    assert.same({ 0, {} }, { world:count(), log })
  end)

  it("leaves nothing at the world's limits", function()
    local small = relics.newWorld { maxEntities = 5 }
    small:prefab("pair", child "other")
    small:spawnMany(2, "pair")
    raises("limit", function() small:spawn "pair" end)
    assert.equal(4, small:count())
    for _, mode in ipairs(helper.modes) do
      local full = relics.newWorld { memoryLimit = 200000 }
      full:prefab(
        "ship",
        Hull,
        child("sail", Position),
        child("mast", relics.component("Wide", { a = field.f64 { ("\0"):rep(64):byte(1, -1) } }))
      )
      expect.fails(function()
        for _ = 1, 10000 do
          mode.run(full, function() full:spawnMany(7, "ship") end)
        end
      end, "no_memory")
      assert.equal(3 * full:query(Hull):count(), full:count())
      helper.finish(full)
    end
  end)

  it("shares a child's shared values among instances", function()
    world:prefab("boat", child("a", Paint { colour = "red" }), child("b", Paint { colour = "red" }))
    local first = world:spawn "boat"
    world:prefab("boat", table.unpack(world:getPrefab "boat"))
    local second = world:spawn "boat"
    first:child("a"):get(Paint).colour = "blue"
    assert.same({ "blue", "red" }, { second:child("a"):get(Paint).colour, second:child("b"):get(Paint).colour })
  end)
end)

describe("a variant of a tree", function()
  it("overrides the given fields of a child, and adds children last", function()
    world:prefab("heavy", "tank", child "plate", child("turret", Position { x = 9 }, child("sight", Barrel)))
    local heavy = world:spawn "heavy"
    assert.equal("(turret(sight gun) flag plate)", shape(heavy))
    assert.same({ x = 9, y = 2 }, plain(heavy:child("turret"):get(Position)))
    assert.same({ "mount", true }, { heavy:child("turret"):prefab(), heavy:child("turret/sight"):has(Barrel) })
    assert.equal(heavy:child "turret/gun", heavy:get(Aim).gun)
    checkTank(world:spawn "tank")
  end)

  it("can give a child another prefab, at any depth", function()
    world:prefab("lens", Hull, child "cap")
    world:prefab("a", "tank", child("turret", "lens"))
    world:prefab("b", "tank", child("turret", child("sight", "lens")))
    assert.equal("(turret(cap gun) flag)", shape(world:spawn "a"))
    assert.equal("(turret(sight(cap) gun) flag)", shape(world:spawn "b"))
  end)
end)

describe("defining a tree", function()
  it("lets a child follow its prefab", function()
    world:spawn "tank"
    world:prefab("mount", Position(7, 7))
    local tank = world:spawn "tank"
    assert.same({ "(turret(gun) flag)", 7 }, { shape(tank), tank:child("turret"):get(Position).x })
  end)

  it("refuses a ref to no child, and a change that would leave one", function()
    for _, path in ipairs { "turet", "turret/", "/turret", "turret//gun", "gun" } do
      refuses("unknown_name", function() world:prefab("tank", "tank", Aim { gun = ref(path) }) end, path, "Aim")
    end
    refuses("unknown_name", function() world:prefab("new", relics.relationship "Owes"(ref "x")) end, "'x'")
    refuses("unknown_name", function() world:prefab("new", child("x", "mont")) end, "mount")
    world:prefab("scout", "tank", Aim { spare = ref "turret/sight" })
    refuses("unknown_name", function() world:prefab("mount", Hull) end, "scout", "turret/sight")
  end)

  it("refuses a prefab that contains itself, but not one nested in itself", function()
    refuses("cycle", function() world:prefab("new", child("x", "new")) end, "new")
    refuses("cycle", function() world:prefab("mount", child("x", child("y", "tank"))) end, "mount")
    refuses("cycle", function() world:prefab("mount", "tank") end, "mount")
    world:prefab("heavy", "tank")
    refuses("cycle", function() world:prefab("tank", child("escort", "heavy")) end, "tank")
    refuses("cycle", function() world:prefab("new", ChildOf(ref "x"), child "x") end)
    world:prefab("new", child("x", "mount", child("y", "mount")))
    assert.equal("(x(sight y(sight)))", shape(world:spawn "new"))
  end)

  it("refuses what cannot be in a tree, and refs outside one", function()
    local entity = world:spawn(Aim)
    refuses("bad_argument", function() world:prefab("new", child "x", child "x") end, "'x'")
    refuses("bad_argument", function() world:prefab("new", child("x", ChildOf(entity))) end, "ChildOf")
    refuses("bad_argument", function() world:prefab("new", child("x", relics.Name)) end, "Name")
    refuses("bad_argument", function() world:prefab("new", Aim { gun = ref(1) }) end, "group")
    refuses("bad_argument", function() child "a/b" end)
    refuses("bad_argument", function() child("a", Hull, 7) end, "argument 3")
    refuses("bad_argument", function() world:spawn(child "x") end, "a child")
    refuses("bad_value", function() world:prefab("new", Paint { by = ref "" }) end, "Paint.by")
    refuses("bad_value", function() world:prefab("new", Bag { items = ref "" }) end, "ref")
    refuses("bad_value", function() entity:set(Aim { gun = ref "" }) end, "ref")
    refuses("bad_value", function() world:spawn(ChildOf(ref "")) end, "ref")
    refuses("bad_value", function() entity:get(Aim).gun = ref "" end, "ref")
  end)

  it("is limited to 64 levels and 16,384 entities", function()
    world:prefab "deep0"
    for i = 1, 64 do
      world:prefab("deep" .. i, child("x", "deep" .. i - 1))
    end
    assert.truthy(world:spawn("deep64"):child(("x/"):rep(63) .. "x"))
    refuses("limit", function() world:prefab("deep65", child("x", "deep64")) end, "64")
    refuses("limit", function() world:prefab("deep0", child "x") end, "deep64")
    world:clear()
    world:prefab "wide0"
    for i = 1, 13 do
      world:prefab("wide" .. i, child("a", "wide" .. i - 1), child("b", "wide" .. i - 1))
    end
    world:prefab("most", "wide13", child "c")
    refuses("limit", function() world:prefab("more", "most", child "d") end, "16384")
    world:spawn "most"
    assert.equal(16384, world:count())
    raises("limit", function()
      local node = child "leaf"
      for _ = 1, 60 do
        node = child("fork", child("a", node), child("b", node))
      end
    end)
  end)

  it("can be read back", function()
    local _, aim, turret, flag = table.unpack(world:getPrefab "tank")
    assert.same({ "turret/gun", "turret", "mount" }, { aim.gun.path, turret.name, turret.prefab })
    assert.same({ 2, "gun" }, { turret.values[1].y, turret.values[2].name })
    assert.same({ 'child "flag"', 'ref ""' }, { tostring(flag), tostring(aim.spare), flag.prefab })
  end)
end)

describe("entity:child", function()
  it("follows the names that children have now", function()
    local tank = world:spawn "tank"
    for _, path in ipairs { "gun", "turret/", "/turret", "turret/gun/x", "never interned" } do
      assert.is_nil(tank:child(path))
    end
    local flag, spare = tank:child "flag", world:spawn(relics.Name { value = "flag" }, ChildOf(tank))
    assert.equal(flag, tank:child "flag")
    world:defer(function()
      flag:despawn()
      assert.equal(spare, tank:child "flag")
    end)
    raises("bad_argument", function() tank:child(1) end)
    tank:despawn()
    assert.is_nil(tank:child "")
  end)
end)

for _, mode in ipairs(helper.modes) do
  describe("a clone with children, " .. mode.name .. ",", function()
    it("points at the copies, and keeps what points outside", function()
      local Likes = relics.relationship("Likes", { fields = { for_ = field.entity() } })
      mode.run(world, function()
        local outside = world:spawn()
        local tank = world:spawn("tank", ChildOf(outside))
        tank:child("flag"):set(Likes(outside, { for_ = tank }), Likes(tank:child "turret"), Aim { gun = outside })
        tank:child("flag"):get(Bag).items[2] = 2
        local copy = tank:clone { children = true }
        checkTank(copy)
        checkTank(tank)
        local flag = copy:child "flag"
        assert.same({ outside, "tank", outside }, { copy:parent(), copy:prefab(), flag:get(Aim).gun })
        assert.same({ copy, true }, { flag:get(Likes, outside).for_, flag:has(Likes, copy:child "turret") })
        flag:get(Bag).items[1] = 9
        assert.same({ { 9, 2 }, { 1, 2 } }, { flag:get(Bag).items, tank:child("flag"):get(Bag).items })
        assert.equal("", shape(tank:clone { children = false }))
      end)
    end)

    it("unshares only a shared value that points inside", function()
      local root = world:spawn()
      world:prefab("inner", Paint { by = root })
      world:prefab("plain", Paint { colour = "red" })
      local inner, red = world:spawn("inner", ChildOf(root)), world:spawn("plain", ChildOf(root))
      mode.run(world, function()
        local copy = root:clone { children = true }
        red:get(Paint).colour = "blue"
        local copies = copy:children()
        assert.same(
          { root, copy, "blue" },
          { inner:get(Paint).by, copies[1]:get(Paint).by, copies[2]:get(Paint).colour }
        )
      end)
    end)

    it("copies a chain of any depth", function()
      local root = world:spawn()
      local last = root
      for _ = 1, 3000 do
        last = world:spawn(ChildOf(last))
      end
      mode.run(world, function() root:clone { children = true } end)
      assert.equal(6002, world:count())
    end)

    it("takes only a table for its options", function()
      local tank = world:spawn "tank"
      mode.run(world, function() assert.equal("", shape(tank:clone(true))) end)
      raises("bad_argument", function() tank:clone { childern = true } end, "children")
    end)

    it("points at the copies from `any` fields, at any depth and from keys", function()
      local Memo = relics.relationship("Memo", { fields = { about = field.any() } })
      local outside, root, elsewhere = world:spawn(), world:spawn(), relics.newWorld()
      elsewhere:spawn()
      local namesake = elsewhere:spawn()
      assert.equal(root:id(), namesake:id())
      mode.run(world, function()
        world:spawnMany(2, Bag { items = { root } }, ChildOf(root)) -- Their tables are copied only when first read.
        local kid = root:children()[2]
        root:set(Bag { items = { { kid, outside, namesake }, [kid] = root } }, Memo(kid, { about = kid }))
        local copy = root:clone { children = true }
        local twin, items = copy:children()[2], copy:get(Bag).items
        assert.same({ { twin, outside, namesake }, [twin] = copy }, items)
        assert.same({ copy, twin }, { twin:get(Bag).items[1], copy:get(Memo, twin).about })
        assert.same({ root, root }, { kid:get(Bag).items[1], root:get(Bag).items[kid] })
        assert.equal(root, root:clone():get(Bag).items[kid])
      end)
      elsewhere:close()
    end)
  end)

  describe("a group, " .. mode.name .. ",", function()
    it("spawns members that name each other", function()
      mode.run(world, function()
        local made =
          world:spawnGroup { { Aim { gun = ref(3) } }, { "tank", ChildOf(ref(1)) }, { Aim { gun = ref(2) } } }
        checkTank(made[2])
        assert.same({ made[3], made[1], made[2] }, { made[1]:get(Aim).gun, made[2]:parent(), made[3]:get(Aim).gun })
        assert.same({}, world:spawnGroup {})
      end)
    end)

    it("spawns none if one is at fault, and names it", function()
      local hash = world:hash()
      mode.run(world, function()
        raises("bad_value", function() world:spawnGroup { { "tank" }, { Serial }, {} } end, "member 2")
        raises("unknown_name", function() world:spawnGroup { {}, { "tnak" } } end, "member 2", "tank")
        raises("bad_argument", function() world:spawnGroup { { ChildOf(ref(2)) } } end, "member 1")
        raises("bad_argument", function() world:spawnGroup { {}, { Hull, "tank" } } end, "member 2")
        raises("cycle", function() world:spawnGroup { { ChildOf(ref(2)) }, { ChildOf(ref(1)) } } end)
      end)
      assert.equal(hash, world:hash())
    end)
  end)
end
