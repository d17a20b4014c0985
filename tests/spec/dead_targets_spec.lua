-- An entity field turns nil when its target dies, with no store. Whatever watches the field must notice.
local helper = require "tests.spec.helper"
local relics = require "relics"

local function fields() return { aim = relics.field.entity(), heat = 0 } end
local Turret = relics.component("Turret", fields())
local Sentry = relics.component("Sentry", fields(), { monitored = true })
local Order = relics.component("Order", fields(), { shared = true })
local Doomed = relics.component "Doomed"

local world, orc
before_each(function()
  world = relics.newWorld()
  orc = world:spawn(Doomed)
end)
after_each(function() helper.finish(world) end)

local function isIdle(_, view) return view.aim == nil end
local function idleIndex(term)
  return world:createIndex("idle", world:query(term):where(isIdle), { materialized = true })
end

--- Enough despawns for the world to stop scanning the fields, and keep a reverse index.
local function warmUp()
  for _ = 1, 40 do
    world:spawn():despawn()
  end
end

local deaths = {
  ["a despawn"] = function() orc:despawn() end,
  ["a bulk despawn"] = function() world:query(Doomed):despawn() end,
  ["a cascade"] = function()
    local camp = world:spawn()
    orc:set(relics.ChildOf(camp))
    camp:despawn()
  end,
  ["a system"] = function()
    world:system("kill", { query = world:query(Doomed), each = function(entity) entity:despawn() end })
    world:tick(1)
  end,
}

--- Each gives a term and an entity for which it yields a field that names the orc.
local holders = {
  ["a component"] = function() return Turret, world:spawn(Turret { aim = orc }) end,
  ["a shared component"] = function()
    world:prefab("squad", Order { aim = orc })
    return Order, world:spawn "squad"
  end,
  ["a parent"] = function()
    return relics.via(relics.ChildOf, Turret), world:spawn(relics.ChildOf(world:spawn(Turret { aim = orc })))
  end,
}
helper.eachStorage(function(storage, declare)
  local Guards = declare("Guards", { exclusive = true, fields = fields() })
  holders["a " .. storage .. " edge"] = function() return Guards, world:spawn(Guards(world:spawn(), { aim = orc })) end
end)

for searchName, prepare in pairs { scanning = function() end, indexed = warmUp } do
  for holderName, hold in pairs(holders) do
    for deathName, kill in pairs(deaths) do
      it(("an index notices %s in %s, %s"):format(deathName, holderName, searchName), function()
        local term, holder = hold()
        local index = idleIndex(term)
        prepare()
        assert.equal(0, index:count())
        kill()
        assert.same({ holder }, index:entities())
      end)
    end
  end

  it("an index notices a staged despawn, as a lazy one does, " .. searchName, function()
    local index, elf = idleIndex(Turret), world:spawn()
    world:spawn(Turret { aim = orc })
    world:spawn(Turret { aim = elf })
    prepare()
    assert.equal(0, index:count())
    world:defer(function()
      orc:despawn()
      assert.equal(1, index:count())
      elf:despawn()
      assert.equal(2, index:count())
    end)
  end)

  it("a monitored field counts as changed, and onChange gets the dead entity, " .. searchName, function()
    local first, second, log = world:spawn(Sentry, Turret), world:spawn(Sentry { aim = orc }), {}
    world:spawn(Sentry { aim = first })
    world:spawn(Sentry { aim = orc }, relics.ChildOf(orc))
    prepare()
    first:write(Sentry, "aim", orc)
    second:write(Sentry, "heat", 1)
    local query = world:query(Sentry):changed(Sentry)
    query:each(function() end)
    world:observe(Sentry, { onChange = function(...) log[#log + 1] = table.pack(...) end })
    orc:despawn()
    assert.same({ { first, "aim", orc, n = 4 }, { second, "aim", orc, n = 4 } }, log)
    helper.matches({ first, second }, query)
  end)
end

for name, aim in pairs {
  write = function(query) query:first():write(Turret, "aim", orc) end,
  ["a column"] = function(query) query:column(Turret, "aim"):fill(orc) end,
  ["a kernel"] = function(query)
    query:each(function(_, turret) turret.aim = orc end)
  end,
  ["a spawn"] = function() world:spawn(Turret { aim = orc }) end,
  ["a restore"] = function(query)
    query:first():write(Turret, "aim", orc)
    local snapshot = world:snapshot()
    query:first():write(Turret, "aim", nil)
    warmUp()
    world:restore(snapshot)
  end,
} do
  it("the reverse index learns of a target from " .. name, function()
    local index = idleIndex(Turret)
    world:spawnMany(300, Turret { aim = world:spawn() })
    warmUp()
    aim(world:query(Turret))
    assert.equal(0, index:count())
    orc:despawn()
    local idle = world:query(Turret):where(isIdle):count()
    assert.same({ true, idle }, { idle > 0, index:count() })
  end)
end

it("an index that is made later notices too", function()
  world:spawn(Sentry)
  world:spawn(Turret { aim = orc })
  helper.collectGarbage()
  warmUp()
  local index = idleIndex(Turret)
  assert.equal(0, index:count())
  orc:despawn()
  assert.equal(1, index:count())
end)

it("an index judges only the entities that named the dead one, in memory that stays level", function()
  local judged, turrets = 0, {}
  world:spawnMany(500, Turret, function(turret, i) turrets[i] = turret end)
  local query = world:query(Turret):where(function(_, turret)
    judged = judged + 1
    return turret.aim == nil
  end)
  local index, sizes = world:createIndex("idle", query, { materialized = true }), {}
  for i = 1, 20000 do
    local target, turret = world:spawn(), turrets[i % 500 + 1]
    turret:write(Turret, "aim", target)
    index:count()
    judged = 0
    target:despawn()
    assert(index:count() == 500 and judged == 1)
    sizes[i // 10000] = math.max(sizes[i // 10000] or 0, world:stats().bytes)
  end
  assert.is_true(sizes[1] < 1.1 * sizes[0])
end)
