-- Saving a part of a world, and merging a save into a live world.
local helper = require "tests.spec.saves.helper"
local native = require "relics.native"
local relics = require "relics"
local sample = require "tests.spec.saves.sample"
local shell = require "tests.support.shell"

local Place, Crew, Paint, Hold, Afloat = sample.Place, sample.Crew, sample.Paint, sample.Hold, sample.Afloat
local Tows, Hails, ChildOf = sample.Tows, sample.Hails, relics.ChildOf
local Dock = relics.component "Dock"
local Bell = relics.event("Bell", { strokes = 0, ringer = relics.field.entity() })

--- A dock with two boats, which refer to each other and to a buoy that is no part of it.
local function harbor()
  local world = relics.newWorld()
  world:prefab("boat", Place { x = 1 }, Paint { color = { 9, 8, 7, 6 } })
  world:prefab("raft", Afloat)
  local buoy = world:spawn("raft", Crew { name = "outsider" })
  local dock = world:spawn(Dock, ChildOf(buoy))
  local tug = world:spawn("boat", Crew { name = "tug", captain = buoy }, Tows(buoy, { rope = 1 }), Hails(buoy))
  local barge = world:spawn("boat", Crew { name = "barge", captain = tug }, ChildOf(dock))
  tug:set(ChildOf(dock), Tows(barge, { rope = 2 }), Hails(dock, { call = "ahoy" }))
  tug:set(Hold { cargo = { barge, [dock] = "home", buoy = buoy, again = buoy } })
  buoy:set(Tows(tug))
  world:resources().secret = "outsider"
  return world, { buoy = buoy, dock = dock, tug = tug, barge = barge }
end

local function targets(entity, relationship)
  local list = {}
  for i, edge in ipairs(entity:outgoing(relationship)) do
    list[i] = edge.target
  end
  return list
end

--- Checks the entities that a load has made of the dock and its boats.
local function checkHarbor(dock, tug, barge)
  native.validate(dock:world())
  assert.same({ barge, tug }, dock:children())
  assert.is_nil(dock:parent())
  assert.equal("boat", tug:prefab())
  assert.is_nil(tug:get(Crew).captain)
  assert.equal(tug, barge:get(Crew).captain)
  assert.same({ barge }, targets(tug, Tows))
  assert.equal(2, tug:get(Tows, barge).rope)
  assert.same({ dock }, targets(tug, Hails))
  assert.equal("ahoy", tug:get(Hails, dock).call)
  local cargo = tug:get(Hold).cargo
  assert(cargo[1] == barge and cargo[dock] == "home")
  assert(cargo.buoy == cargo.again and not cargo.buoy:alive())
end

for _, ending in ipairs(helper.ENDINGS) do
  describe("a ." .. ending .. " save", function()
    local scratch = helper.scratch(before_each, after_each)
    local function path() return scratch("part." .. ending) end

    --- Saves a query's matches, and merges them into a world. Returns a function from an entity to its copy.
    local function transfer(from, query, into, options)
      from:save(path(), { query = query })
      local report = into:load(path(), options or { merge = true })
      return function(entity) return report.ids[entity:id()] end, report
    end

    it("of a query has only the matches and their descendants, and leaves the world as it was", function()
      local world, old = harbor()
      local hash, copy = world:hash(), relics.newWorld()
      world:resources().unsavable = print
      old.buoy:set(Hold { cargo = print })
      copy:prefab("own", Afloat)
      copy:resources().score = 3
      local _, report = transfer(world, world:query(Dock), copy, {})
      assert.equal(3, report.entities)
      assert.equal(3, copy:count())
      checkHarbor(copy:entity(old.dock:id()), copy:entity(old.tug:id()), copy:entity(old.barge:id()))
      assert.same({ "boat", "own" }, copy:prefabs())
      assert.same({ score = 3 }, copy:resources())
      assert.is_nil(shell.read(path()):find("outsider", 1, true))
      assert.equal(old.buoy:id(), copy:spawn():id())
      world:resources().unsavable = nil
      old.buoy:remove(Hold)
      assert.equal(hash, world:hash())
    end)

    it("merges into the world that it came from, again and again", function()
      local world, old = harbor()
      world:save(path(), { query = world:query(Dock) })
      for round = 1, 3 do
        local ids = world:load(path(), { merge = true }).ids
        checkHarbor(ids[old.dock:id()], ids[old.tug:id()], ids[old.barge:id()])
        assert.is_nil(ids[old.buoy:id()])
        assert.equal(4 + 3 * round, world:count())
      end
      assert.equal(old.buoy, old.tug:get(Crew).captain)
      assert.equal(old.buoy, old.tug:get(Hold).cargo.buoy)
      assert.same({ old.barge, old.tug }, old.dock:children())
      helper.copy(world, path())
    end)

    it("gives a merge the ids that spawns would take, in the order of the saved slots", function()
      local world, old = harbor()
      local into, twin = relics.newWorld(), relics.newWorld()
      for _, each in ipairs { into, twin } do
        local entities = { each:spawn(), each:spawn(), each:spawn() }
        entities[1]:despawn()
        entities[3]:despawn()
      end
      local new = transfer(world, world:query(Dock), into)
      for _, entity in ipairs { old.dock, old.tug, old.barge } do
        assert.equal(twin:spawn():id(), new(entity):id())
        assert.equal(new(entity), into:entity(new(entity):id()))
      end
      assert.equal(twin:spawn():id(), into:spawn():id())
    end)

    it("of a whole world merges its entities, and leaves the rest to the world", function()
      local world, into = sample.world(), harbor()
      into:once("key", function() end)
      local before, draw = into:snapshot(), into:random()
      into:restore(before)
      local _, report = transfer(world, nil, into)
      native.validate(into)
      assert.equal(4 + world:count(), into:count())
      assert.same({ secret = "outsider" }, into:resources())
      assert.equal("key", report.resources.chest[report.ids[1]])
      assert.is_false(report.resources.lost:alive())
      assert.same({ 0, 0, draw }, { into:epoch(), into:time(), into:random() })
      into:once("key", error)
    end)

    it("merges a shared value as one, and as the prefab's if it was", function()
      local world, old = harbor()
      local new = transfer(world, world:query(Dock), world)
      old.tug:get(Paint).color[1] = 1
      assert.equal(1, new(old.barge):get(Paint).color[1])

      world:prefab("boat", Place)
      new = transfer(world, world:query(Dock), world)
      new(old.tug):get(Paint).color[1] = 2
      assert.equal(2, new(old.barge):get(Paint).color[1])
      assert.equal(1, old.barge:get(Paint).color[1])
    end)

    it("defines the prefabs that a merge's world lacks, and changes no other", function()
      local world, old = harbor()
      local into = relics.newWorld()
      world:prefab("boat", Place { x = 1 }, Tows(old.buoy), Tows(old.dock), Crew { captain = old.dock })
      into:spawnMany(9, Afloat)
      into:prefab("raft", Place { x = 5 })
      world:spawn("raft", ChildOf(old.dock))
      local new = transfer(world, world:query(Dock), into)
      assert.equal(5, into:spawn("raft"):get(Place).x)
      local boat = into:spawn "boat"
      assert.same({ new(old.dock) }, targets(boat, Tows))
      assert.equal(new(old.dock), boat:get(Crew).captain)
    end)

    it("brings along the timers of its entities, with the time that they had left", function()
      local world, old = harbor()
      local into, heard = relics.newWorld(), {}
      world:after(3, Bell { strokes = 1, ringer = old.barge }, old.tug)
      world:after(3, Bell { strokes = 2, ringer = old.buoy }, old.dock)
      world:after(3, Bell { strokes = 3 }, old.buoy)
      world:after(3, Bell { strokes = 4 })
      world:tick(1)
      into:tick(10)
      local own = into:after(100, Bell)
      into:observe(Bell, function(bell) heard[#heard + 1] = { bell.strokes, bell.ringer } end)
      local new = transfer(world, world:query(Dock), into)
      into:tick(1.5)
      assert.same({}, heard)
      into:tick(0.5)
      assert.same({ { 1, new(old.barge) }, { 2 } }, heard)

      new = transfer(world, nil, into)
      assert.equal(4, into:stats().timers)
      new(old.buoy):despawn()
      assert.equal(1, into:stats().timers)
      assert.is_true(into:cancel(own))
    end)

    it("keeps entities disabled, unless that was by an ancestor that it leaves out", function()
      local world, old = harbor()
      local into, dinghy = relics.newWorld(), world:spawn(ChildOf(old.tug))
      old.tug:disable()
      for _, query in ipairs { world:query(Dock), world:query(Dock):includeDisabled() } do
        local new = transfer(world, query, into)
        native.validate(into)
        assert(new(old.dock):enabled() and new(old.barge):enabled() and not new(dinghy):enabled())
        new(old.tug):enable()
        assert.is_true(new(dinghy):enabled())
        old.buoy:disable()
      end
    end)

    it("merges through changes of its types", function()
      local name = "Cargo" .. ending
      local field = relics.field
      local Cargo = relics.component(name, { from = field.entity(), to = field.any(), tons = 0, gone = 0 })
      local world, into = relics.newWorld(), harbor()
      local port = world:spawn()
      local crate = world:spawn(Cargo { from = port, to = port, tons = 2 })
      world:save(path())
      world:close()
      relics.component(name, { from = field.any(), to = field.entity(), tons = field.u8(), fresh = 7 })
      local ids = into:load(path(), { merge = true }).ids
      local cargo = ids[crate:id()]:get(Cargo)
      assert(cargo.from == ids[port:id()] and cargo.to == cargo.from and cargo.tons == 2 and cargo.fresh == 7)
    end)

    it("adds nothing if its edges break a rule that is new", function()
      local Feeds = relics.relationship("Feeds" .. ending)
      local world, into = relics.newWorld(), harbor()
      local a, b = world:spawn(), world:spawn()
      a:set(Feeds(b), Feeds(a))
      world:save(path())
      world:close()
      local hash = into:hash()
      into:observe(into, { onSpawn = error })
      for _, rule in ipairs { "exclusive", "acyclic" } do
        relics.relationship("Feeds" .. ending, { [rule] = true })
        helper.fails("conflict", function() into:load(path(), { merge = true }) end, rule, "entity " .. a:id())
        assert.equal(hash, into:hash())
      end
    end)

    it("of a query with no matches is empty", function()
      local world = harbor()
      local _, report = transfer(world, world:query(Dock, Afloat), world)
      assert.same({ entities = 0, skipped = {}, ids = {} }, report)
    end)
  end)
end

describe("a part", function()
  local path = helper.scratch(before_each, after_each)

  it("is as small in a large world as in a small one", function()
    local sizes = {}
    for i, count in ipairs { 0, 50000 } do
      local world <close> = relics.newWorld()
      world:spawnMany(count, Afloat)
      world:spawnMany(3, Dock)
      sizes[i] = #world:snapshot { query = world:query(Dock) }
    end
    assert.equal(sizes[1], sizes[2])
  end)

  it("follows a query's predicates, keeps the order of loops, and leaves its changes unseen", function()
    local world = relics.newWorld()
    for x = 1, 9 do
      world:spawn(Place { x = x })
    end
    world:query(Place):first():despawn()
    local query = world:query(Place):changed(Place):where(function(_, place) return place.x ~= 5 end)
    local into, order = relics.newWorld(), {}
    into:restore(world:snapshot { query = query }, { merge = true })
    for _, place in into:query(Place):iter() do
      order[#order + 1] = place.x
    end
    assert.same({ 9, 2, 3, 4, 6, 7, 8 }, order)
    assert.equal(7, query:count())
  end)

  it("can be a relic", function()
    local world = harbor()
    world:saveRelic("dock", path(), { query = world:query(Dock) })
    assert.equal(3, world:loadRelic("dock", path(), { merge = true }).entities)
    assert.equal(7, world:count())
  end)

  it("names the entity whose value cannot be saved", function()
    local world, old = harbor()
    old.buoy:set(Hold)
    old.barge:set(Hold { cargo = { print } })
    local function save() world:snapshot { query = world:query(Dock) } end
    helper.fails("bad_value", save, "Hold.cargo[1] of entity " .. old.barge:id())
  end)

  it("is refused for options that are wrong", function()
    local world, other = harbor(), relics.newWorld()
    helper.fails("bad_argument", function() world:snapshot { query = Dock } end, "'query' must be a query")
    helper.fails("bad_argument", function() world:snapshot { query = false } end, "'query' must be a query")
    helper.fails("bad_argument", function() world:snapshot { query = other:query(Dock) } end, "another world")
    helper.fails("bad_argument", function() world:snapshot { transient = 1 } end, "'transient'")
    helper.fails("bad_argument", function() world:restore(other:snapshot(), { merge = 1 }) end, "'merge'")
    assert.error_matches(function() world:save(path "part.json", { querry = 1 }) end, "query")
  end)

  it("is not asked for by a surplus argument", function()
    local world = harbor()
    world:save(path("part.txt"):gsub("txt$", "bin"))
    assert(shell.read(path "part.bin") == world:snapshot(1), "it saves other bytes")
  end)

  it("may have any ids in a merge, but not skip millions of slots otherwise", function()
    local world = harbor()
    world:save(path "part.json", { query = world:query(Dock, Afloat) })
    local text = shell.read(path "part.json")
    shell.write(path "part.json", helper.replace(text, '"entities": []', '"entities": [{"id": 4294967295}]'))
    helper.fails("limit", function() world:load(path "part.json") end, "merge it instead")
    assert.is_true(world:load(path "part.json", { merge = true }).ids[4294967295]:alive())
    shell.write(path "part.json", helper.replace(text, '"entities": []', '"entities": [], "resources": {}'))
    helper.fails("bad_file", function() world:load(path "part.json") end, "has no 'resources'")
  end)
end)

describe("a merge", function()
  it("is heard entity by entity, once all are there", function()
    local world, old = harbor()
    local into, heard = harbor(), {}
    local function note(what)
      return function(entity) heard[#heard + 1] = ("%s %d of %d"):format(what, entity:id(), into:count()) end
    end
    into:observe(into:query(Crew):with(Tows), { onAdd = note "match", onRemove = note "unmatch" })
    into:observe(Hails, { onAdd = note "edge" })
    into:observe(Crew, { onAdd = note "add" })
    into:observe(into, { onSpawn = note "spawn", onRestore = error })
    local ids = into:restore(world:snapshot { query = world:query(Dock) }, { merge = true }).ids
    ids[old.tug:id()]:remove(Crew)
    local expected = { "spawn 5", "spawn 7", "add 7", "spawn 6", "add 6", "edge 6", "match 6", "unmatch 6" }
    assert.equal(table.concat(expected, " of 7, ") .. " of 7", table.concat(heard, ", "))
  end)

  it("outlasts an observer's error, and still reports if the world has a handler", function()
    local world, problems = harbor(), 0
    local bytes = world:snapshot()
    world:observe(Dock, { onAdd = function() error "aground" end })
    assert.error_matches(function() world:restore(bytes, { merge = true }) end, "aground")
    world:onError(function() problems = problems + 1 end)
    assert.equal(4, world:restore(bytes, { merge = true }).entities)
    assert.same({ 12, 1 }, { world:count(), problems })
  end)

  it("reaches indexes, and counts as a change of its own rows only", function()
    local world, old = harbor()
    local changed, index =
      world:query(Place):changed(Place), world:createIndex("names", world:query(Crew), { key = { Crew, "name" } })
    for _ in changed:iter() do
    end
    assert.same({ old.tug }, index:find "tug")
    local bytes = world:snapshot { query = world:query(Dock) }
    old.tug:despawn()
    local ids = world:restore(bytes, { merge = true }).ids
    assert.same({ ids[old.tug:id()] }, index:find "tug")
    assert.same({ ids[old.barge:id()], ids[old.tug:id()] }, changed:entities())
    assert.is_false(old.tug:alive())
  end)

  it("is rolled back by a restore, which never revives its dead references", function()
    local world, old = harbor()
    local into = relics.newWorld()
    into:spawnMany(1, Afloat)
    local tug = into:restore(world:snapshot { query = world:query(Dock) }, { merge = true }).ids[old.tug:id()]
    local buoy, frame, hash = tug:get(Hold).cargo.buoy, into:snapshot(), into:hash()
    local later = into:restore(frame, { merge = true }).ids[1]
    into:restore(frame)
    assert(tug:alive() and not later:alive() and not buoy:alive())
    assert.equal(hash, into:hash())
  end)

  it("adds nothing past the world's limits", function()
    local world = relics.newWorld()
    world:spawnMany(20000, Place)
    local bytes = world:snapshot()
    for code, options in pairs { limit = { maxEntities = 20000 }, no_memory = { memoryLimit = 500000 } } do
      local into = relics.newWorld(options)
      into:spawn(Place)
      local hash = into:hash()
      helper.fails(code, function() into:restore(bytes, { merge = true }) end)
      assert.equal(hash, into:hash())
      native.validate(into)
    end
  end)

  it("leaves tasks running, and is busy inside a system", function()
    local world = harbor()
    local task, bytes = world:start(function() relics.wait(5) end), world:snapshot()
    world:restore(bytes, { merge = true })
    assert.is_false(task:done())
    world:system("stream", { run = function() world:restore(bytes, { merge = true }) end })
    helper.fails("busy", function() world:tick(0) end)
  end)

  it("gives decoders the handles that the entities will have", function()
    local function wrap(entity) return setmetatable({ entity }, {}) end
    local codec = { encode = function(box) return box[1] end, decode = wrap }
    local Tether = relics.component("Tether", { box = relics.field.any(nil, codec) })
    local world = relics.newWorld()
    local entity = world:spawn()
    entity:set(Tether { box = wrap(entity) })
    local copy = world:restore(world:snapshot(), { merge = true }).ids[entity:id()]
    assert(copy ~= entity and copy:get(Tether).box[1] == copy)
  end)

  it("takes a save of Python Relics", function()
    local world = harbor()
    local report = world:load(helper.FIXTURES .. "python/harbor.json", { merge = true, unknown = "skip" })
    assert.is_true(report.entities > 0)
    assert.equal(4 + report.entities, world:count())
    for name, entity in pairs(report.ids) do
      assert.equal(tostring(name):match "^(.*)_%d+$", entity:prefab())
    end
    native.validate(world)
  end)
end)

describe("a level that is streamed out and in", function()
  local function stream(world, query)
    local bytes = world:snapshot { query = query }
    query:despawn()
    return function() return world:restore(bytes, { merge = true }).ids end
  end

  it("is found by the spatial index", function()
    local spatial = require "relics.addons.spatial"
    local world <close> = relics.newWorld()
    local index, rock = spatial.index2d(world), world:spawn(spatial.Position2D(3, 4))
    local merge = stream(world, world:query())
    assert.same({}, (index:nearest(0, 0, 1)))
    local ids = merge()
    assert.same({ ids[rock:id()] }, (index:nearest(0, 0, 1)))
  end)

  it("has its transforms in the scene graph", function()
    local world <close> = relics.newWorld()
    local scene = require("relics.addons.scenegraph").new(world)
    scene:node("mast", scene:node("ship", nil, { position = { 100, 0, 0 } }), { position = { 1, 0, 0 } })
    local merge = stream(world, world:query())
    assert.is_nil(scene:find "/ship/mast")
    merge()
    assert.equal(101, scene:worldTransform(scene:find "/ship/mast")[1])
  end)

  it("has its tiles in the grid", function()
    local world <close> = relics.newWorld()
    local grid = require("relics.addons.tilegrid").new(world)
    grid:setTile(2, 3, "ground", 7)
    local merge = stream(world, world:query())
    assert.is_nil(grid:tileAt(2, 3, "ground"))
    merge()
    assert.equal(7, grid:tileAt(2, 3, "ground"))
  end)
end)
