-- What a copy gets of classes, disabled entities, prefab trees and merged saves.
local helper = require "tests.spec.network.helper"
local packer = require "relics.addons.websocket.packer"
local protocol = require "relics.addons.websocket.protocol"
local relics = require "relics"
local field = relics.field

local Position = relics.component("Position", { x = 0, y = 0 })
local Bag = relics.component("Bag", { item = field.any() })
local Secret = relics.component "Secret"
local Gift = relics.event("Gift", { item = field.any() })

local world
before_each(function() world = helper.world() end)
after_each(helper.resetUntroubled)

describe("an instance of a class", function()
  local Item = relics.class "Item"
  local Sword = relics.class("Sword", Item)
  function Item:label() return "a " .. self.name end

  local function sword()
    local item = setmetatable({ name = "sword", gem = setmetatable({}, Item) }, Sword)
    item.gem.setIn = item
    return item
  end

  local function isSword(item)
    return getmetatable(item) == Sword and getmetatable(item.gem) == Item and item.gem.setIn:label() == "a sword"
  end

  it("keeps its class in components, writes, commands and events", function()
    local hero, server, gift = world:spawn(Bag { item = sword() }), nil, nil
    local function onCommand(id, event) server:send(id, event) end
    server = helper.serve(world, { writable = { Bag }, commands = { Gift }, onCommand = onCommand })
    local client, replica = helper.join(server, { writable = { Bag } })
    local copy = client:entity(hero:id())
    assert.is_true(isSword(copy:get(Bag).item))

    copy:get(Bag).item = { spare = sword() }
    replica:observe(Gift, function(event) gift = event.item end)
    client:send(Gift { item = sword() })
    helper.await(function() return gift end)
    assert.is_true(isSword(gift) and isSword(hero:get(Bag).item.spare))

    setmetatable(hero:get(Bag).item, Item)
    helper.await(function() return getmetatable(copy:get(Bag).item) == Item end)
  end)

  it("is a plain table to a client of the first release, beside one that is newer", function()
    local hero, server = world:spawn(Bag { item = sword() }), helper.serve(world)
    local new, old = helper.join(server), helper.join(helper.plainBatchRelay(server))
    local item = old:entity(hero:id()):get(Bag).item
    assert.same({ "sword", nil }, { item.name, getmetatable(item) })
    assert.is_true(isSword(new:entity(hero:id()):get(Bag).item))
  end)

  it("of a class that is not declared is reported by a client, and refused by a server", function()
    local extensions = { protocol.BATCHES, protocol.EXACT, protocol.COMMANDS, protocol.CLASSES }
    local function misnamed(value) return (packer.pack(value, nil, true, true):gsub("Sword", "Spear")) end
    local server, gift = helper.bareServer(), nil
    local _, replica = helper.connect(server)
    replica:observe(Gift, function(event) gift = event.item end)
    server:expect "hello"
    server:say("welcome", { server_id = "a" }, { extensions = extensions })
    server:send(protocol.EVENTS .. misnamed { "Gift", { item = sword() } }, true)
    helper.await(function() return gift end)
    assert.same({ "sword", nil }, { gift.name, getmetatable(gift) })
    assert.matches("no class 'Spear'", table.remove(helper.problems))

    local client = helper.bareClient(helper.serve(world, { commands = { Gift } }))
    client:say("hello", { client_id = "a" }, { extensions = extensions })
    client:send(protocol.COMMAND_HEADER:pack(protocol.COMMAND, "Gift") .. misnamed { item = { sword() } }, true)
    assert.matches("no class 'Spear'", client:expect("error").message)
  end)
end)

describe("a disabled entity", function()
  it("stays on the copy, disabled there, and goes on being updated", function()
    local parent = world:spawn(Position)
    local child = world:spawn(Position, relics.ChildOf(parent))
    parent:disable()
    local client, replica = helper.join(helper.serve(world))
    local copy = client:entity(child:id())
    assert.same({ 2, 0, false }, { replica:count(), replica:query(Position):count(), copy:enabled() })
    child:disable():write(Position, "x", 5)
    helper.await(function() return copy:read(Position, "x") == 5 end)
    parent:enable()
    helper.await(function() return copy:parent():enabled() end)
    assert.is_false(copy:enabled())
  end)

  it("is right on the copy however trees are switched, moved and hidden", function()
    math.randomseed(1)
    local function shows(entity) return not entity:has(Secret) end
    local server, entities = helper.serve(world, { visible = function(_, entity) return shows(entity) end }), {}
    local client, replica = helper.join(server)
    for i = 1, 12 do
      entities[i] = world:spawn(Position)
    end
    local changes = {
      function(entity) entity:disable() end,
      function(entity) entity:enable() end,
      function(entity) entity:enable() end,
      function(entity, i) return i > 1 and entity:set(relics.ChildOf(entities[math.random(i - 1)])) end,
      function(entity) return math.random(4) == 1 and entity:remove(relics.ChildOf) end,
      function(entity) return math.random(4) == 1 and entity:set(Secret) or entity:remove(Secret) end,
    }
    for round = 1, 80 do
      for _ = 1, math.random(8) do
        local i = math.random(#entities)
        changes[math.random(#changes)](entities[i], i)
      end
      if round % 30 == 0 then client:sync() end
      helper.converge(world, client, replica, shows)
    end
  end)
end)

it("a prefab tree arrives once, with its names and refs, whatever the client's own prefab is", function()
  local Aim, Guards = relics.component("Aim", { gun = field.entity() }), relics.relationship "Guards"
  local function define(owner)
    owner:prefab("mount", Position, relics.child("gun", Guards(relics.ref "")))
    owner:prefab(
      "tank",
      Aim { gun = relics.ref "turret/gun" },
      Guards(relics.ref "flag"),
      relics.child("turret", "mount"),
      relics.child "flag"
    )
    return owner
  end
  local first, server = define(world):spawn "tank", helper.serve(world)
  for _, replica in ipairs { helper.world(), define(helper.world()) } do
    local client, spawned = helper.join(server, {}, replica), 0
    replica:observe(replica, { onSpawn = function() spawned = spawned + 1 end })
    local second = world:spawn "tank"
    second:child("flag"):despawn()
    helper.converge(world, client, replica)
    assert.same({ world:count(), 3 }, { replica:count(), spawned })
    for _, tank in ipairs { first, second } do
      local copy = client:entity(tank:id())
      assert.equal(client:entity(tank:child("turret/gun"):id()), assert(copy:child "turret/gun"))
      assert.equal(copy:child "turret/gun", copy:read(Aim, "gun"))
    end
    second:despawn()
    helper.converge(world, client, replica)
  end
end)

it("a server of protocol 1.0 gives a prefab tree only the children that it sends", function()
  local server, client, replica = helper.jsonServer()
  replica:prefab("cart", Position { x = 1 }, relics.child("wheel", Position))
  local cart = { prefab = "cart", components = { Position = { y = 2 } } }
  local wheel = { prefab = "entity", components = { ["relics.Name"] = { value = "wheel" } } }
  server:say("sync_full", { epoch = 1, entities = { cart_1 = cart, entity_2 = wheel } })
  server:say("entity_created", { entity_id = "cart_3", prefab = "cart", components = cart.components })
  local copy = helper.await(function() return client:entity "cart_3" end)
  assert.same({ 3, "cart", 1, 2 }, { replica:count(), copy:prefab(), copy:read(Position, "x", "y") })
end)

it("a merged save arrives as new entities, and the old copies stay", function()
  local root = world:spawn(Position { x = 1 })
  world:spawn(Bag { item = { owner = root } }, relics.ChildOf(root)):disable()
  local client, replica = helper.join(helper.serve(world))
  local copy, part = client:entity(root:id()), world:snapshot { query = world:query(Position) }
  local merged = world:restore(part, { merge = true }).ids[root:id()]
  helper.converge(world, client, replica)
  assert.same({ 4, true }, { replica:count(), copy:alive() })
  local mergedCopy = client:entity(merged:id())
  assert.equal(mergedCopy, mergedCopy:children()[1]:get(Bag).item.owner)
end)
