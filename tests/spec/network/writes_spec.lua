-- A client's write changes the fields that the client changed, and no others.
local helper = require "tests.spec.network.helper"
local fields = require "relics.addons.net.fields"
local json = require "relics.json"
local packer = require "relics.addons.websocket.packer"
local protocol = require "relics.addons.websocket.protocol"
local relics = require "relics"
local field = relics.field

local Unit = relics.component("Unit", { heading = 0, hp = 10, prey = field.entity(), tint = field.u8 { 0, 0, 0 } })
local Bag = relics.component("Bag", { open = false, label = "", items = field.any(), owner = field.entity() })
local Hidden = relics.component "Hidden"

local function visible(_, entity) return not entity:has(Hidden) end

local world, server, ghost, unit
before_each(function()
  world = helper.world()
  ghost = world:spawn(Hidden)
  unit = world:spawn(Unit { prey = ghost }, Bag { owner = ghost })
  server = helper.serve(world, { writable = { Unit, Bag }, visible = visible })
end)
after_each(helper.reset)

local function join(through, options)
  options = options or {}
  options.writable = { Unit, Bag }
  local client, replica = helper.join(through or server, options)
  return client:entity(unit:id()), client, replica
end

local function reads(entity, C, name, value)
  helper.await(function() return entity:read(C, name) == value end)
end

for _, case in ipairs { { "a write" }, { "a write without the exact extension", helper.plainBatchRelay } } do
  describe(case[1], function()
    local function connect() return join(case[2] and case[2](server)) end

    it("keeps the targets that the client cannot see, and values that could not travel", function()
      local items = { use = print, ghost, file = io.stdout }
      unit:write(Bag, "items", items, "label", "\xff")
      local copy = connect()
      copy:write(Unit, "heading", 90)
      copy:write(Bag, "open", true)
      reads(unit, Bag, "open", true)
      assert.same({ 90, ghost }, { unit:read(Unit, "heading", "prey") })
      assert.equal(items, unit:read(Bag, "items"))
      assert.same({ "\xff", ghost }, { unit:read(Bag, "label", "owner") })
    end)

    it("keeps what the server has changed meanwhile", function()
      local copy = connect()
      unit:write(Unit, "hp", 5)
      unit:write(Bag, "items", relics.null)
      server:poll()
      copy:write(Unit, "heading", 90)
      copy:write(Bag, "open", true)
      reads(unit, Bag, "open", true)
      assert.equal(5, unit:read(Unit, "hp"))
      assert.equal(relics.null, unit:read(Bag, "items"))
      reads(copy, Unit, "hp", 5)
    end)

    it("keeps another client's write of another field", function()
      local anns, bobs = connect(), connect()
      anns:write(Unit, "heading", 90)
      bobs:write(Unit, "hp", 3)
      reads(anns, Unit, "hp", 3)
      reads(bobs, Unit, "heading", 90)
      assert.same({ 90, 3 }, { unit:read(Unit, "heading", "hp") })
    end)

    it("does not clear a field because its target has died", function()
      local first = world:spawn()
      unit:write(Unit, "prey", first)
      local copy = connect()
      first:despawn()
      reads(copy, Unit, "prey", nil)
      unit:write(Unit, "prey", ghost)
      copy:write(Unit, "heading", 90)
      reads(unit, Unit, "heading", 90)
      assert.equal(ghost, unit:read(Unit, "prey"))
    end)

    it("clears the fields that the client clears", function()
      unit:write(Bag, "owner", unit, "items", { 1 })
      connect():write(Bag, "owner", nil, "items", nil)
      reads(unit, Bag, "owner", nil)
      assert.is_nil(unit:read(Bag, "items"))
    end)
  end)
end

describe("a write", function()
  it("keeps the other elements of an array", function()
    local anns, bobs = join(), join()
    unit:get(Unit).tint[1], anns:get(Unit).tint[2], bobs:get(Unit).tint[3] = 1, 2, 3
    helper.await(function() return table.concat(anns:export().components.Unit.tint) == "123" end)
    assert.same({ 1, 2, 3 }, unit:export().components.Unit.tint)
  end)

  it("carries entities, any keys and any bytes", function()
    local copy = join()
    copy:write(Bag, "items", { [7] = copy, bytes = "\xff\0", list = json.array {} }, "label", "\xfe")
    reads(unit, Bag, "label", "\xfe")
    assert.same({ [7] = unit, bytes = "\xff\0", list = {} }, unit:read(Bag, "items"))
    assert.is_true(json.isArray(unit:read(Bag, "items").list))
  end)

  it("is made of a table that was changed in place", function()
    unit:write(Bag, "items", { "salt" })
    table.insert(join():read(Bag, "items"), "tea")
    helper.await(function() return unit:read(Bag, "items")[2] == "tea" end)
  end)

  it("is made of such a table before the server's change of another field replaces it", function()
    unit:write(Bag, "items", { "salt" })
    local copy, client = join()
    helper.neglect(client)
    unit:write(Bag, "open", true)
    helper.pump(20)
    table.insert(copy:read(Bag, "items"), "tea")
    helper.keep(client)
    reads(copy, Bag, "open", true)
    assert.same({ "salt", "tea" }, copy:read(Bag, "items"))
    helper.await(function() return unit:read(Bag, "items")[2] == "tea" end)
  end)

  it("reports what it cannot carry", function()
    local copy, _, replica = join()
    copy:write(Bag, "items", { kept = 1, lost = print })
    copy:write(Unit, "prey", replica:spawn())
    helper.await(function() return unit:read(Bag, "items") end)
    assert.same({
      "Unit holds an entity that the other end cannot know, which is sent as nil",
      "Bag holds a function, which is sent as nil",
    }, helper.problems)
  end)

  it("holds back only its own fields while it is unacknowledged", function()
    local copy, client = join()
    helper.neglect(server)
    helper.neglect(client)
    unit:write(Unit, "hp", 5, "heading", 1)
    unit:write(Bag, "label", "new", "items", 1)
    server:poll()
    copy:write(Unit, "heading", 90)
    copy:write(Bag, "items", 2)
    helper.keep(client)
    reads(copy, Unit, "hp", 5)
    assert.equal(90, copy:read(Unit, "heading"))
    assert.same({ "new", 2 }, { copy:read(Bag, "label", "items") })
  end)

  it("does not bring back a component that the server has removed", function()
    local reason
    local copy = join(nil, { onRejected = function(_, _, why) reason = why end })
    unit:remove(Unit)
    copy:write(Unit, "heading", 90)
    helper.await(function() return not copy:has(Unit) end)
    assert.is_false(unit:has(Unit))
    assert.matches("Unit has been removed", reason)
  end)

  it("is whole after the server has refused a component that it excludes", function()
    local Orders, allowed, refusals = relics.component("Orders", { a = 0, b = 0 }), false, 0
    server = helper.serve(world, { writable = { Orders }, exclude = { Orders }, owns = function() return allowed end })
    local client = helper.join(server, { writable = { Orders }, onRejected = function() refusals = refusals + 1 end })
    local copy = client:entity(unit:id()):set(Orders { a = 1 })
    helper.await(function() return refusals == 1 end)
    allowed = true
    copy:write(Orders, "b", 2)
    helper.await(function() return unit:has(Orders) end)
    assert.same({ 1, 2 }, { unit:read(Orders, "a", "b") })
  end)

  it("is not made of an excluded component whose target is hidden", function()
    local Aim, target = relics.component("Aim", { at = field.entity() }), world:spawn()
    server = helper.serve(world, { writable = { Aim, Unit }, exclude = { Aim }, visible = visible })
    local client = helper.join(server, { writable = { Aim, Unit } })
    local copy = client:entity(unit:id()):set(Aim { at = client:entity(target:id()) })
    helper.await(function() return unit:has(Aim) end)
    client:sync()
    client:poll()
    helper.await(function() return client:state() == "ready" end)
    target:set(Hidden)
    reads(copy, Aim, "at", nil)
    copy:write(Unit, "heading", 90)
    reads(unit, Unit, "heading", 90)
    assert.equal(target, unit:read(Aim, "at"))
  end)

  it("leaves a field alone if its new target is hidden before the write is sent", function()
    local first, second, reason = world:spawn(), world:spawn(), nil
    unit:write(Unit, "prey", first)
    local copy, client = join(nil, { onRejected = function(_, _, why) reason = why end })
    helper.neglect(client)
    second:set(Hidden)
    helper.pump(20)
    copy:write(Unit, "prey", client:entity(second:id()))
    helper.keep(client)
    helper.await(function() return reason or unit:read(Unit, "prey") ~= first end)
    assert.matches("field 'prey'", reason)
    reads(copy, Unit, "prey", client:entity(first:id()))
    assert.equal(first, unit:read(Unit, "prey"))
  end)
end)

describe("a binary write", function()
  local client
  before_each(function()
    client = helper.bareClient(server)
    local extensions = { protocol.BATCHES, protocol.EXACT }
    client:say("hello", { client_id = "eve", requested_whitelist = { "Unit", "Bag" } }, { extensions = extensions })
    client:say("sync_request", {})
    helper.await(function() return client.inbox[2] end)
  end)

  local function send(name, changes)
    local header = protocol.WRITE_HEADER:pack(protocol.WRITE, 1, unit:id(), 0, name)
    client:send(header .. (type(changes) == "string" and changes or packer.pack(changes)), true)
  end

  it("is refused whole if it is malformed", function()
    local before, valid = world:hash(), packer.pack { hp = { 1 } }
    for _, case in ipairs {
      { { speed = { 1 }, hp = { 1 } }, "no field 'speed'" },
      { { { 1 } }, "name must be a string" },
      { { hp = 1 }, "'hp' has a malformed change" },
      { { prey = { other = 1 } }, "'prey' has a malformed change" },
      { { tint = { { 1, 2, 3 }, elements = { 1 } } }, "'tint' has a malformed change" },
      { { hp = {} }, "'hp' cannot be nil" },
      { { hp = { "ten" } }, "hp" },
      { { hp = { elements = { 1 } } }, "has no elements" },
      { { tint = { elements = { 1, [4] = 1 } } }, "no such element" },
      { { tint = { elements = { 256 } } }, "tint" },
      { { prey = { ghost:id() } }, "names no known entity" },
      { valid .. "n", "malformed value" },
      { ("{"):rep(1000), "malformed value" },
      { "{" .. packer.pack "prey" .. "{" .. packer.pack(1) .. ("<c1I4"):pack("r", 9) .. "}}", "malformed value" },
    } do
      send("Unit", case[1])
      assert.matches(case[2], client:expect("rejected").reason)
    end
    for size = 0, #valid - 1 do
      send("Unit", valid:sub(1, size))
      local reason = client:expect("rejected").reason
      assert.matches("malformed value", reason)
    end
    client:send(protocol.WRITE .. "short", true)
    assert.equal("A write has a malformed header", client:expect("error").message)
    assert.equal(before, world:hash())
  end)

  it("can have a long list, but not many keys that may collide", function()
    local list, floats, integers = {}, {}, {}
    for i = 1, 4097 do
      floats[i + 0.5], integers[i << 20] = true, true
    end
    for _, items in ipairs { floats, integers } do
      send("Bag", { items = { items } })
      assert.matches("over 4096 keys are floats or large integers", client:expect("rejected").reason)
    end
    for i = 1, 72000 do
      list[i] = true
    end
    send("Bag", { items = { list } })
    assert.equal(#list, #helper.await(function() return unit:read(Bag, "items") end))
  end)

  it("cannot make huge JSON by repeating one table", function()
    local text, items = { ("x"):rep(10000) }, {}
    for i = 1, 5000 do
      items[i] = text
    end
    send("Bag", { items = { items } })
    local copy, _, lost = fields.toJson(helper.await(function() return unit:read(Bag, "items") end), print)
    assert.is_true(#json.encode(copy) < 7e6)
    assert.equal("too large or deep a table", lost)
  end)
end)

describe("a client whose declaration differs", function()
  it("neither erases the fields that it lacks or has in another kind, nor loses its own", function()
    local Crate = relics.component("Crate", { mass = 1, serial = 7, grade = "a", notes = field.any() })
    local crate = world:spawn(Crate { notes = { "dry" } })
    local script = [[
      local relics = require "relics"
      local Crate = relics.component("Crate", { mass = 1, grade = 0, notes = relics.field.any(), shine = 0 })
      local world = relics.newWorld()
      local options = { url = ..., writable = { Crate }, onError = print }
      local client = require("relics.addons.websocket").connect(world, options)
      local function await(done)
        local stop = os.time() + 60
        repeat client:poll() until done() or os.time() > stop
      end
      await(function() return client:state() == "ready" end)
      local crate = world:query(Crate):entities()[1]:get(Crate)
      crate.mass, crate.shine = 2, 3
      await(function() return crate.notes[1] == "wet" end)
      print(crate.mass, crate.shine, crate.notes[1])
    ]]
    local shell = require "tests.support.shell"
    local path = shell.write(helper.folder() .. "/client.lua", script)
    local child = helper.start(shell.interpreter, path, helper.serve(world, { writable = { Crate } }):url())
    reads(crate, Crate, "mass", 2)
    assert.same({ 7, "a" }, { crate:read(Crate, "serial", "grade") })
    crate:write(Crate, "notes", { "wet" })
    local output = "Crate.grade is of another kind on the server, and is not copied\n2.0\t3.0\twet\n"
    assert.same({ output, 0 }, { child:finish() })
  end)
end)

describe("a write of a whole component", function()
  local function write(client, name, new, old)
    local payload = { entity_id = "entity_" .. unit:id(), component_type = name, new_value = new, old_value = old }
    client:say("component_changed", payload)
  end

  local function jsonClient()
    local client = helper.greeted(server, "python", { "Unit", "Bag" })
    client:say("sync_request", {})
    return client, client:expect("entity_created").components
  end

  it("from a client of the first release keeps what it was not sent", function()
    local items = { "salt", use = print }
    unit:write(Bag, "items", items)
    local client = helper.plainBatchClient(server, { "Unit", "Bag" })
    helper.neglect(server)
    write(client, "Bag", { open = true, label = "", items = { "salt" }, owner = json.null })
    write(client, "Unit", { heading = 90.0, hp = 10.0, prey = json.null, tint = { 0, 0, 0 } })
    helper.pump(20)
    unit:write(Unit, "hp", 5)
    helper.keep(server)
    reads(unit, Unit, "heading", 90)
    assert.same({ 5, ghost }, { unit:read(Unit, "hp", "prey") })
    assert.same({ true, ghost }, { unit:read(Bag, "open", "owner") })
    assert.equal(items, unit:read(Bag, "items"))
  end)

  it("from such a client can put a field back at once", function()
    local client = helper.plainBatchClient(server, { "Unit" })
    write(client, "Unit", { heading = 90.0, hp = 10.0 })
    write(client, "Unit", { heading = 0.0, hp = 9.0 })
    reads(unit, Unit, "hp", 9)
    assert.equal(0, unit:read(Unit, "heading"))
  end)

  it("from a client of protocol 1.0 keeps what it was not sent, and what equals its old value", function()
    local items = { use = print, [2.5] = unit }
    unit:write(Bag, "items", items, "label", "\xff")
    local client, components = jsonClient()
    components.Bag.open = true
    write(client, "Bag", components.Bag)
    unit:write(Unit, "hp", 5)
    write(client, "Unit", { heading = 90, hp = 10, prey = json.null }, { heading = 0, hp = 10, prey = json.null })
    reads(unit, Unit, "heading", 90)
    assert.same({ 5, ghost }, { unit:read(Unit, "hp", "prey") })
    assert.same({ true, ghost, "\xff" }, { unit:read(Bag, "open", "owner", "label") })
    assert.equal(items, unit:read(Bag, "items"))
  end)

  it("is sent back to such a client only with a change that it has not had", function()
    local client = jsonClient()
    write(client, "Unit", { heading = 90 })
    reads(unit, Unit, "heading", 90)
    helper.neglect(server)
    write(client, "Unit", { heading = 91 })
    helper.pump(20)
    unit:write(Unit, "hp", 5)
    helper.keep(server)
    assert.equal(5, client:expect("component_changed").new_value.hp)
  end)
end)
