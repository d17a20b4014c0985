-- Between our own ends, the replica equals the server.
local churn = require "tests.spec.network.churn"
local helper = require "tests.spec.network.helper"
local relics = require "relics"
local field = relics.field

local Position, Kinds, Bag, Frozen = churn.Position, churn.Kinds, churn.Bag, churn.Frozen
local Engine, Likes, Knows = churn.Engine, churn.Likes, churn.Knows
local Skin = relics.component("Skin", { tint = 0 }, { shared = true })
local Hit = relics.event("Hit", { victim = field.entity(), damage = field.i32() })
local Private = relics.event "Private"
local ChildOf = relics.ChildOf

describe("a replica", function()
  local world, server, client, replica

  local function start(options)
    server = helper.serve(world, options)
    client, replica = helper.join(server)
  end
  local function converge() helper.converge(world, client, replica) end
  local function copyOf(entity) return client:entity(entity:id()) end

  before_each(function() world = helper.world() end)
  after_each(helper.resetUntroubled)

  it("gets every kind of field exactly when it joins late", function()
    local friend = world:spawn(Frozen)
    local items = { 1, 2.0, "three", [10] = friend, nested = { relics.null, false }, [friend] = "key" }
    items.self = items
    local kinds = Kinds { single = 0.1, tiny = -128, huge = math.mininteger, colour = { 1, 2, 255 }, flag = true }
    kinds.text, kinds.friend = "Måke\0\xff", friend
    local entity = world:spawn(Position { x = -0.0, y = math.huge }, kinds, Bag { items = items, owner = friend })
    start()
    assert.equal(helper.describe(world), helper.describe(replica, client))
    assert.equal("Måke\0\xff", copyOf(entity):get(Kinds).text)
    assert.equal(copyOf(friend), copyOf(entity):get(Kinds).friend)
    local copied = copyOf(entity):get(Bag).items
    assert.equal(copied, copied.self)
    assert.equal("key", copied[copyOf(friend)])
  end)

  it("follows spawns, changes, removals and despawns", function()
    start()
    local entity = world:spawn(Position { x = 1 }, Frozen)
    converge()
    entity:get(Position).y = 5
    entity:remove(Frozen)
    entity:set(Kinds { text = "new" })
    converge()
    assert.equal(5, copyOf(entity):get(Position).y)
    local copy = copyOf(entity)
    entity:despawn()
    converge()
    assert.is_false(copy:alive())
  end)

  it("follows a system's writes, with nothing but ticks to drive it", function()
    world:spawnMany(1000, Position)
    world:system("move", { query = world:query(Position), each = function(_, p, dt) p.x = p.x + dt end })
    start()
    helper.neglect(server)
    helper.neglect(client)
    world:tick(2)
    helper.await(function()
      replica:tick(1)
      return replica:query(Position):column(Position, "x"):sum() == 2000
    end)
  end)

  it("can be polled from inside systems", function()
    start { autoPoll = false }
    helper.neglect(server)
    helper.neglect(client)
    local holder = world:spawn(Kinds)
    world:system("net", {
      run = function()
        if world:epoch() == 1 then holder:get(Kinds).friend = world:spawn(Position, ChildOf(holder)) end
        server:poll()
      end,
    })
    replica:system("net", { run = function() client:poll() end })
    helper.await(function()
      world:tick(1)
      replica:tick(1)
      return helper.describe(world) == helper.describe(replica, client)
    end)
    assert.equal(2, replica:count())
  end)

  it("keeps a prefab's name, and not the components that the entity has lost", function()
    world:prefab("ship", Position, Frozen, Skin)
    world:prefab("rock", Engine)
    local ship, other, rock = world:spawn "ship", world:spawn "ship", world:spawn "rock"
    ship:remove(Frozen)
    rock:remove(Frozen)
    server = helper.serve(world)
    replica = helper.world()
    replica:prefab("ship", Position, Frozen, Skin)
    client = helper.join(server, nil, replica)
    converge()
    assert.equal("rock", copyOf(rock):prefab())
    assert.same({ "ship" }, replica:prefabs())
    ship:get(Skin).tint = 3
    converge()
    assert.equal(3, copyOf(other):get(Skin).tint)
  end)

  it("has each entity of a tree once, though it has the prefab too", function()
    local function define(each)
      each:prefab("ship", Likes(relics.ref "mast/flag"), relics.child("mast", Position, relics.child "flag"))
    end
    define(world)
    local ship = world:spawn "ship"
    server = helper.serve(world)
    replica = helper.world()
    define(replica)
    client = helper.join(server, nil, replica)
    local later = world:spawn "ship"
    converge()
    assert.equal(6, replica:count())
    assert.equal(copyOf(ship:child "mast/flag"), copyOf(ship):child "mast/flag")
    assert.equal(copyOf(later):child "mast/flag", copyOf(later):target(Likes))
  end)

  it("keeps edges, their payloads and their order", function()
    local a, b, c, d = world:spawn(), world:spawn(), world:spawn(), world:spawn()
    a:set(Likes(c, { much = 1 }), Likes(b, { much = 2 }), Knows(b, { notes = { "met" } }))
    for _, child in ipairs { d, b, c } do
      child:set(ChildOf(a))
    end
    start()
    converge()
    a:remove(Likes, c)
    a:set(Likes(c, { much = 1 }))
    a:get(Likes, b).much = 7
    d:remove(ChildOf)
    d:set(ChildOf(a))
    converge()
    assert.same({ copyOf(b), copyOf(c), copyOf(d) }, copyOf(a):children())
  end)

  it("lets a parent and its child change places, and a child leave a dying parent", function()
    local a, b, c = world:spawn(), world:spawn(), world:spawn()
    b:set(ChildOf(a))
    c:set(ChildOf(a))
    start()
    b:remove(ChildOf)
    a:set(ChildOf(b))
    converge()
    a:remove(ChildOf)
    c:set(ChildOf(a))
    b:set(ChildOf(c))
    converge()
    b:remove(ChildOf)
    a:despawn()
    converge()
    assert.equal(1, replica:count())
  end)

  it("notices a table that was changed in place", function()
    local entity = world:spawn(Bag { items = { "salt" } })
    start()
    table.insert(entity:get(Bag).items, "tea")
    converge()
    assert.same({ "salt", "tea" }, copyOf(entity):get(Bag).items)
  end)

  it("sends a function as nil, and says so", function()
    local entity = world:spawn(Bag { items = { kept = 1, lost = print } })
    start()
    assert.same({ kept = 1 }, copyOf(entity):get(Bag).items)
    assert.equal("Bag holds a function, which is sent as nil", helper.problems[1])
    helper.problems = {}
  end)

  it("emits the chosen events after the changes, even of an entity that died", function()
    local victim, heard = world:spawn(Position), {}
    start { events = { Hit } }
    local copy = copyOf(victim)
    replica:observe(Hit, function(hit) heard[#heard + 1] = { hit.victim, hit.damage, replica:count() } end)
    replica:observe(Private, function() heard[#heard + 1] = "private" end)
    world:emit(Private {})
    world:emit(Hit { victim = victim, damage = 3 })
    world:emit(Hit { damage = 4 })
    victim:despawn()
    helper.await(function() return heard[2] end)
    assert.same({ { copy, 3, 0 }, { nil, 4, 0 } }, heard)
  end)

  it("tells its observers once, when an entity is whole", function()
    start()
    local seen = {}
    replica:observe(
      Position,
      { onAdd = function(entity, position) seen[#seen + 1] = { position.x, entity:has(Frozen) } end }
    )
    world:spawn(Position { x = 4 }, Frozen)
    converge()
    client:sync()
    helper.await(function() return client:state() == "ready" end)
    assert.same({ { 4, true } }, seen)
  end)

  it("leaves alone excluded types and the client's own entities", function()
    local entity = world:spawn(Position, Kinds { text = "secret" })
    start { exclude = { Kinds, Frozen } }
    assert.is_false(copyOf(entity):has(Kinds))
    local own = replica:spawn(Position)
    copyOf(entity):set(Frozen, Likes(own))
    client:sync()
    helper.await(function() return client:state() == "ready" end)
    assert.is_true(copyOf(entity):has(Frozen) and copyOf(entity):has(Likes, own) and own:alive())
  end)

  it("follows types that are declared or changed later", function()
    local entity = world:spawn(Position)
    start()
    local Late = relics.component("Late", { a = 1 })
    entity:set(Late { a = 2 })
    converge()
    relics.component("Late", { a = 1, b = "added" })
    entity:get(Late).b = "changed"
    converge()
    assert.equal("changed", copyOf(entity):get(Late).b)
  end)

  it("follows a restore", function()
    world:prefab("old", Position)
    local kept = world:spawn "old"
    start()
    local bytes = world:snapshot()
    kept:despawn()
    world:spawn(Frozen, ChildOf(world:spawn()))
    converge()
    world:restore(bytes)
    converge()
    assert.equal("old", copyOf(kept):prefab())
  end)

  it("gets a snapshot that is larger than the queue, in pieces", function()
    world:spawnMany(50000, Position, Kinds { text = ("x"):rep(40) })
    start { limits = { queue = 64 * 1024 } }
    assert.equal(50000, replica:query(Position, Kinds):count())
    assert.is_true(server:stats().bytesSent > 4e6 and server:stats().messagesSent > 16)
  end)

  it("is sent one message for a tick, and none for a tick that changes nothing", function()
    world:spawnMany(100, Position, Bag)
    local speed = 0
    world:system("move", { query = world:query(Position), each = function(_, p) p.x = p.x + speed end })
    start { limits = { heartbeat = 1000 } }
    local before = server:stats().messagesSent
    world:tick(1)
    assert.equal(before, server:stats().messagesSent)
    speed = 1
    world:tick(1)
    assert.equal(before + 1, server:stats().messagesSent)
  end)

  describe("under random changes", function()
    local function play(check)
      local entities = {}
      for i = 1, 20 do
        entities[i] = world:spawn(Position)
      end
      for _ = 1, 80 do
        churn.change(world, entities, world:random(30))
        check()
      end
    end

    it("stays equal", function()
      start()
      play(converge)
    end)

    it("stays equal to what its filter shows", function()
      local function shows(entity) return not entity:has(Position) or entity:get(Position).x < 7 end
      start { visible = function(_, entity) return shows(entity) end }
      play(function() helper.converge(world, client, replica, shows) end)
    end)
  end)
end)
