-- Snapshots in memory: restoring them, and hashing worlds.
local helper = require "tests.spec.saves.helper"
local relics = require "relics"
local sample = require "tests.spec.saves.sample"
local shell = require "tests.support.shell"

local Place, Crew, Paint, Hold, Wake, Tows =
  sample.Place, sample.Crew, sample.Paint, sample.Hold, sample.Wake, sample.Tows
local ChildOf = relics.ChildOf

--- Makes changes that depend on the world's generator and on the order of its loops and edges.
local function play(world, steps)
  for _ = 1, steps do
    local all = world:query(Place):entities()
    local a, b, choice = all[world:random(math.max(#all, 1))], all[world:random(math.max(#all, 1))], world:random(9)
    if not a or choice <= 3 then
      world:spawn("boat", Crew { captain = a })
    elseif choice == 4 then
      (a:children()[1] or world:relationshipSources(Tows, a)[1] or a):despawn()
    elseif choice == 5 then
      a:set(Tows(b, { rope = world:random() }), sample.Hails(b))
    elseif choice == 6 then
      pcall(a.set, a, ChildOf(b))
    elseif choice == 7 then
      a:remove(Crew, Tows)
    elseif choice == 8 then
      a:patch(Hold { cargo = { b, world:epoch() } })
    else
      world:tick(0.007)
    end
  end
end

describe("restore", function()
  local path = helper.scratch(before_each, after_each)

  it("and the same calls give the same world", function()
    local world = relics.newWorld { seed = 3 }
    local function drift(_, place, dt) place.x = place.x + dt end
    world:prefab("boat", Place, Paint, Hold)
    world:system("slow", { query = world:query(Place), interval = 0.03, each = drift })
    world:system("fixed", { query = world:query(Place), phase = "fixedUpdate", every = 2, each = drift })
    for _ = 1, 25 do
      local snapshot = world:snapshot()
      play(world, 60)
      local after = world:snapshot()
      world:restore(snapshot)
      assert(world:snapshot() == snapshot)
      play(world, 60)
      assert(world:snapshot() == after)
    end
    assert.is_true(world:count() > 50)
  end)

  it("regroups entities that differed only in transient components, unless a query sorts them", function()
    local world = relics.newWorld()
    world:spawn(Place { x = 1 })
    world:spawn(Place { x = 2 }, Crew)
    world:spawn(Place { x = 3 }, Wake)
    local plain, sorted = world:query(Place), world:query(Place):sortedBy(Place, "x")
    local hash = world:hash()
    assert.same({ 1, 2, 3 }, helper.ids(plain:entities()))
    world:restore(world:snapshot())
    assert.equal(hash, world:hash())
    assert.same({ 1, 3, 2 }, helper.ids(plain:entities()))
    assert.same({ 1, 2, 3 }, helper.ids(sorted:entities()))
  end)

  it("keeps the content of a table keyed by entities, and the order of a list of them", function()
    local world = relics.newWorld()
    local resources = world:resources()
    resources.list, resources.places = {}, {}
    for i = 1, 50 do
      resources.list[i] = world:spawn()
      resources.places[resources.list[i]] = i
    end
    local copy = relics.newWorld()
    copy:restore(world:snapshot())
    for i, entity in ipairs(copy:resources().list) do
      assert.same({ i, i }, { entity:id(), copy:resources().places[entity] })
    end
    assert.same({ 50, world:hash() }, { #copy:resources().list, copy:hash() })
  end)

  -- Restoring a world into itself gives the same entities and ids each time, and no copies.
  it("keeps recycled ids, three times over", function()
    local world = sample.world()
    local snapshot, entities = world:snapshot(), world:query(Place):entities()
    for _ = 1, 3 do
      assert.equal(4, world:restore(snapshot).entities)
      assert.same(entities, world:query(Place):entities())
    end
  end)

  it("revives the handles and views of restored entities, and no others", function()
    local world = relics.newWorld()
    local hero = world:spawn(Place { x = 1 })
    local view, early = hero:get(Place), world:snapshot()
    hero:despawn()
    local late = world:spawn(Place)
    local later = world:snapshot()
    world:restore(later)
    assert.same({ false, true }, { hero:alive(), late:alive() })
    world:restore(early)
    assert.same({ true, false, 1.0 }, { hero:alive(), late:alive(), view.x })
    assert.equal(hero, world:entity(hero:id()))
    hero:despawn()
    local again = world:spawn(Place)
    assert.equal(late:id(), again:id())
    world:restore(later)
    assert.same({ false, true }, { late:alive(), again:alive() })
  end)

  it("refills the resources in place, with the handles that scripts hold", function()
    local world = relics.newWorld()
    local resources, hero, fallen = world:resources(), world:spawn(), world:spawn()
    resources.hero, resources.fallen = hero, fallen
    fallen:despawn()
    local snapshot = world:snapshot()
    resources.hero, resources.extra = nil, 1
    hero:despawn()
    world:restore(snapshot)
    assert.equal(resources, world:resources())
    assert(resources.hero == hero and hero:alive() and resources.fallen == fallen and resources.extra == nil)
  end)

  it("keeps a dead handle dead though its id is in use again", function()
    local world = relics.newWorld()
    local empty = world:snapshot()
    local ghost = world:spawn()
    world:restore(empty)
    world:resources().both = { [ghost] = "ghost", [world:spawn()] = "alive" }
    for _, ending in ipairs(helper.ENDINGS) do
      local seen = {}
      for entity, name in pairs(helper.copy(world, path("save." .. ending)):resources().both) do
        seen[name] = entity:alive()
      end
      assert.same({ ghost = false, alive = true }, seen)
    end
  end)

  for _, sparse in ipairs { false, true } do
    it(("never turns a query to the next owner of an id (sparse: %s)"):format(sparse), function()
      local Near = relics.relationship(sparse and "SparseNear" or "DenseNear", { sparse = sparse })
      local small = relics.newWorld()
      local anchor, mortal = small:spawn(), small:spawn()
      anchor:set(Near(mortal))
      local snapshot = small:snapshot()
      local lost = small:spawn()
      mortal:despawn()
      local term = relics.targeting(Near, lost)
      local earlier = { small:query(term), small:query():withIncoming(Near, lost) }
      local revived = small:query(relics.targeting(Near, mortal))

      small:restore(snapshot)
      local heir = small:spawn(Near(anchor))
      anchor:set(Near(heir))
      assert.equal(lost:id(), heir:id())
      small:restore(small:snapshot())
      for _, query in ipairs { small:query(term), small:query():withIncoming(Near, lost), table.unpack(earlier) } do
        assert.equal(0, query:count())
      end
      assert.same({ anchor }, small:query(relics.targeting(Near, heir)):entities())
      assert.same({ anchor }, revived:entities())
      assert.matches(("entity %d"):format(lost:id()), tostring(earlier[1]))
    end)
  end

  it("brings indexes and changed queries up to date", function()
    local world = relics.newWorld()
    local entity = world:spawn(Crew { name = "a" }, Place)
    local index = world:createIndex("names", world:query(Crew), { materialized = true, key = { Crew, "name" } })
    local changed, snapshot = world:query(Place):changed(Place), world:snapshot()
    entity:write(Crew, "name", "b")
    changed:each(function() end)
    assert.same({ { entity }, 0 }, { index:find "b", changed:count() })
    world:restore(snapshot)
    assert.same({ { entity }, {}, 1 }, { index:find "a", index:find "b", changed:count() })
  end)

  it("tells observers only that it happened, or everything with notify", function()
    local world, log = relics.newWorld(), {}
    local function note(what)
      return function(entity) log[#log + 1] = what .. (entity and entity:id() or "") end
    end
    local parent = world:spawn()
    local child = world:spawn(Place, ChildOf(parent))
    local snapshot = world:snapshot()
    world:observe(world, { onRestore = note "restore", onSpawn = note "spawn", onDespawn = note "despawn" })
    world:observe(Place, { onAdd = note "add", onRemove = note "remove" })
    world:observe(ChildOf, { onAdd = note "link" })
    world:observe(world:query(Place), { onAdd = note "match" })
    world:restore(snapshot)
    assert.same({ "restore" }, log)
    log = {}
    world:restore(snapshot, { notify = true })
    assert.equal("remove2 despawn2 despawn1 spawn1 spawn2 add2 link2 match2 restore", table.concat(log, " "))
    assert.equal(parent, child:parent())
  end)

  it("goes through although an observer raises", function()
    local world = sample.world()
    local snapshot = world:snapshot()
    world:observe(world, { onDespawn = function() error "no" end })
    assert.error_matches(function() world:restore(snapshot, { notify = true }) end, "no")
    assert(world:snapshot() == snapshot)
  end)

  it("changes nothing if a decoder raises", function()
    local Fussy = relics.component("Fussy", { value = relics.field.any(1, { decode = function() error "fuss" end }) })
    local world = relics.newWorld()
    world:spawn(Fussy)
    local snapshot = world:snapshot()
    world:clear()
    local hash = world:hash()
    assert.error_matches(function() world:restore(snapshot) end, "fuss")
    assert.equal(hash, world:hash())
  end)

  it("undoes prefabs, but keeps the program's own and their transient values", function()
    local world, other = relics.newWorld(), relics.newWorld()
    world:prefab("boat", Wake { length = 2 }, Place { x = 1 })
    local snapshot = world:snapshot()
    world:prefab("raft", Place)
    world:prefab("boat", Wake { length = 2 }, Place { x = 2 })
    world:restore(snapshot)
    assert.same({ "boat" }, world:prefabs())
    assert.same({ 1, 2 }, { world:spawn("boat"):get(Place).x, world:spawn("boat"):get(Wake).length })
    other:prefab("dragon", Place)
    other:restore(snapshot)
    assert.same({ "boat", "dragon" }, other:prefabs())
  end)

  it("lets a script's prefab win, and keeps its once keys", function()
    local script = [[
      local sample = require "tests.spec.saves.sample"
      return function(world)
        world:prefab("boat", sample.Place { x = %d }, sample.Paint { color = { %d, 0, 0, 0 } })
        world:once("level", function() world:spawn "boat" end)
      end
    ]]
    for _, ending in ipairs(helper.ENDINGS) do
      local old, new = relics.newWorld(), relics.newWorld()
      old:use(shell.write(path "game.lua", script:format(1, 1)))
      old:save(path("save." .. ending))
      new:load(path("save." .. ending))
      new:use(shell.write(path "game.lua", script:format(2, 2)))
      assert.equal(1, new:count())
      new:load(path("save." .. ending))
      local saved, fresh = new:entity(1), new:spawn "boat"
      assert.same({ 1, 2, 2 }, { saved:get(Place).x, fresh:get(Place).x, saved:get(Paint).color[1] })
      local snapshot = new:snapshot()
      saved:get(Paint).color[1] = 9
      assert.equal(9, fresh:get(Paint).color[1])
      new:restore(snapshot)
      assert(new:snapshot() == snapshot)
    end
  end)

  it("is busy inside loops and systems, and checks its arguments", function()
    local world = sample.world()
    local snapshot = world:snapshot()
    for _ in world:query(Crew):iter() do
      helper.fails("busy", function() world:snapshot() end)
      helper.fails("busy", function() world:restore(snapshot) end)
      helper.fails("busy", function() world:save(path "save.json") end)
      helper.fails("busy", function() world:load(path "missing") end)
    end
    helper.fails(
      "bad_argument",
      function() world:restore(snapshot, { notfy = true }) end,
      "notify",
      "rollback_spec.lua"
    )
    helper.fails("bad_argument", function() world:restore(snapshot, { unknown = "drop" }) end)
    helper.fails("bad_argument", function() world:restore(7) end, "rollback_spec.lua")
    helper.fails("limit", function() relics.newWorld({ maxEntities = 3 }):restore(snapshot) end)
    world:close()
    helper.fails("closed", function() world:restore(snapshot) end)
  end)

  it("works in a world at its memory limit, and makes no garbage for each entity", function()
    local world = relics.newWorld { memoryLimit = 1500000 }
    world:spawnMany(20000, Place, function() end)
    assert.is_true(world:stats().bytes > 750000)
    local snapshot = world:snapshot()
    world:restore(snapshot)
    collectgarbage "stop"
    local before = collectgarbage "count"
    world:restore(snapshot)
    local garbage = collectgarbage "count" - before
    collectgarbage "restart"
    assert.is_true(garbage < 4)
    helper.fails("no_memory", function() relics.newWorld({ memoryLimit = 100000 }):restore(snapshot) end)
  end)
end)

describe("hash", function()
  it("changes with anything that is saved", function()
    local world, seen = sample.world(), {}
    local entity = world:entity(3)
    for _, change in ipairs {
      function() end,
      function() entity:write(Place, "x", 9) end,
      function() entity:get(Hold).cargo.chest[1] = 7.0 end,
      function() entity:get(Tows).rope = 1 end,
      function() entity:remove(ChildOf) end,
      function() world:random() end,
      function() world:tick(0) end,
      function() world:spawn():despawn() end,
      function() world:prefab "raft" end,
    } do
      change()
      assert.is_nil(seen[world:hash()])
      seen[world:hash()] = true
    end
    entity:write(Wake, "length", 5)
    assert.is_true(seen[world:hash()])
  end)

  it("is the same for every NaN, and in every process", function()
    local a, b = relics.newWorld(), relics.newWorld()
    a:spawn(Place { x = 0 / 0, y = 0 / 0 }, Hold { cargo = 0 / 0 })
    b:spawn(Place { x = -(0 / 0), y = -(0 / 0) }, Hold { cargo = -(0 / 0) })
    assert.equal(a:hash(), b:hash())
    local script = 'relics.component "Earlier" print(require("tests.spec.saves.sample").world():hash())'
    assert.equal(sample.world():hash(), tonumber(helper.run(script)))
  end)
end)
