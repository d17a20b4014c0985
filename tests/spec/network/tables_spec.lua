-- Long tables in `any` fields are compared over several polls, and no change to one is lost.
local helper = require "tests.spec.network.helper"
local json = require "relics.json"
local packer = require "relics.addons.websocket.packer"
local relics = require "relics"
local field = relics.field

local encodings = 0
local function count(value)
  encodings = encodings + 1
  return value
end

local Spot = relics.component("Spot", { x = 0, near = field.entity() })
local Route = relics.component("Route", { stop = 0, points = field.any(), notes = field.any() })
local Counted =
  relics.component("Counted", { items = field.any(nil, { encode = count, decode = function(v) return v end }) })
local Trail = relics.relationship("Trail", { sparse = true, fields = { points = field.any() } })
local Veiled = relics.component "Veiled"

local LENGTH = 5000

local function list(length)
  local points = {}
  for i = 1, length or LENGTH do
    points[i] = i
  end
  return points
end

local function late() return true end
local function refer(entity) return entity:id() end

after_each(helper.resetUntroubled)

describe("a walk", function()
  local function sample()
    local shared = { 1 }
    local value =
      { points = list(), twins = { { 2 }, { 2 } }, a = shared, b = shared, [{ "key" }] = "text", empty = {} }
    value.self = value
    return value
  end

  --- Compares with a pause wherever it can, and returns the verdict and the number of pauses.
  local function compare(value, bytes, duringPause)
    local walk = packer.walk(value, refer, true)
    for pauses = 0, math.huge do
      local same = walk:compare("xx" .. bytes, 2, late)
      if same ~= nil then return same, pauses end
      if duringPause then duringPause() end
    end
  end

  it("pauses in a long table, and finds it the same", function()
    local value = sample()
    local same, pauses = compare(value, (packer.pack(value, refer, true)))
    assert.is_true(same and pauses > 2)
  end)

  it("finds every kind of change", function()
    for i, change in ipairs {
      function(value) value.points[1] = 0 end,
      function(value) value.points[LENGTH] = LENGTH + 0.0 end,
      function(value) value.points[LENGTH] = nil end,
      function(value) value.points[LENGTH + 1] = false end,
      function(value) value.twins[2] = value.twins[1] end,
      function(value) value.b = { 1 } end,
      function(value) value.self = value.a end,
      function(value) json.array(value.empty) end,
    } do
      local value = sample()
      local bytes = packer.pack(value, refer, true)
      change(value)
      assert.is_false(compare(value, bytes), i)
    end
  end)

  it("outlasts the loss of the key that it paused at", function()
    local value = {}
    for i = 1, LENGTH do
      value["key" .. i] = { i }
    end
    assert.is_false((compare(value, packer.pack(value, refer), function()
      for key in pairs(value) do
        value[key] = nil
      end
      table.move(list(), 1, LENGTH, 1, value)
      collectgarbage()
    end)))
  end)

  it("gives bytes that are refused once they are cut short or wrong", function()
    local bytes = packer.pack({ 1, 2.5, "three", { true, json.null } }, refer)
    for length = 0, #bytes - 1 do
      assert.error(function() packer.unpack(bytes:sub(1, length), error) end, "a malformed value")
    end
    for _, wrong in ipairs { "?", "{0r\2\0\0\0}", ("{0"):rep(101) .. "0" .. ("}"):rep(101) } do
      assert.error(function() packer.unpack(wrong, error) end, "a malformed value")
    end
    assert.same({}, (packer.unpack("{n1f" .. ("<d"):pack(0 / 0) .. "1}", error)))
  end)

  it("numbers many repeated tables rightly", function()
    local value = {}
    for i = 1, LENGTH do
      value[i] = { i }
      value[-i] = value[i]
    end
    local copy = packer.unpack(packer.pack(value, refer), error)
    for i = 1, LENGTH do
      assert(copy[i][1] == i and copy[-i] == copy[i])
    end
  end)
end)

describe("with no time to spare", function()
  local world, server, client, replica

  local function shows(entity) return not entity:has(Veiled) end
  local function start()
    local limits = { budget = 1e-9 }
    local function visible(_, entity) return shows(entity) end
    server = helper.serve(world, { limits = limits, writable = { Route, Spot }, visible = visible })
    client, replica = helper.join(server, { limits = limits, writable = { Route, Spot } })
  end
  local function copyOf(entity) return client:entity(entity:id()) end

  before_each(function() world = helper.world() end)

  it("changes in place reach a client, from any item of an entity that keeps moving", function()
    local ends = { world:spawn(), world:spawn() }
    local mover = world:spawn(Spot, Route { points = list(), notes = list() })
    mover:set(Trail(ends[1], { points = list() }), Trail(ends[2], { points = list() }))
    start()
    for _, find in ipairs {
      function(entity) return entity:get(Route).points end,
      function(entity) return entity:get(Route).notes end,
      function(entity) return entity:outgoing(Trail)[2].points end,
    } do
      for _, index in ipairs { LENGTH, 1 } do
        find(mover)[index] = "new"
        helper.await(function()
          mover:get(Spot).x = mover:get(Spot).x + 1
          return find(copyOf(mover))[index] == "new"
        end)
      end
    end
    helper.converge(world, client, replica)
  end)

  it("a long table is not packed again for a store to another type, but is for its own", function()
    local mover = world:spawn(Spot, Counted { items = list(40 * LENGTH) })
    start()
    encodings = 0
    for x = 1, 20 do
      mover:get(Spot).x = x
      server:poll()
    end
    assert.is_true(encodings <= 1) -- The sweep may have started again.
    helper.await(function() return copyOf(mover):get(Spot).x == 20 end)
    assert.equal(20, select(2, helper.join(server)):query(Spot):column(Spot, "x"):sum())
    local view, sent = mover:get(Counted), server:stats().bytesSent
    view.items[1] = 0
    view.items = view.items
    server:poll()
    assert.is_true(server:stats().bytesSent - sent > 40 * LENGTH)
  end)

  it("references in a kept table, and beside one, follow the filter at once", function()
    local inside, beside, points = world:spawn(), world:spawn(), list(4 * LENGTH)
    points[#points + 1] = inside
    local mover = world:spawn(Spot { near = beside }, Route { points = points })
    start()
    for _, target in ipairs { inside, beside, inside, beside } do
      mover:get(Spot).x = mover:get(Spot).x + 1
      helper.pump()
      local veils = shows(target)
      target[veils and "set" or "remove"](target, Veiled)
      helper.await(function() return (copyOf(target) == nil) == veils end)
      assert.equal(copyOf(inside), copyOf(mover):get(Route).points[4 * LENGTH + 1])
      assert.equal(copyOf(beside), copyOf(mover):get(Spot).near)
    end
  end)

  it("hiding an entity packs only its referrers, once each", function()
    local shy, other = world:spawn(), world:spawn()
    world:spawn(Counted { items = { shy, shy, shy } })
    for _ = 1, 20 do
      world:spawn(Counted { items = { other } })
    end
    start()
    for _, method in ipairs { "set", "remove" } do
      encodings = 0
      shy[method](shy, Veiled)
      server:poll()
      assert.is_true(encodings >= 1 and encodings <= 3) -- The sweep looks at an entity or two.
      helper.converge(world, client, replica, shows)
    end
  end)

  it("a client's changes in place reach the server, while the server moves the entity", function()
    local mover = world:spawn(Spot, Route { points = list(), notes = list() })
    start()
    for _, name in ipairs { "notes", "points" } do
      copyOf(mover):read(Route, name)[LENGTH] = "new"
      helper.await(function()
        mover:get(Spot).x = mover:get(Spot).x + 1
        return mover:read(Route, name)[LENGTH] == "new"
      end)
    end
  end)

  it("a client's change in place survives the server's value of its component", function()
    local mover = world:spawn(Route { points = list(8 * LENGTH) })
    start()
    helper.neglect(client)
    mover:get(Route).stop = 1
    helper.pump(20)
    copyOf(mover):get(Route).points[8 * LENGTH] = "new"
    helper.keep(client)
    helper.await(function() return mover:get(Route).points[8 * LENGTH] == "new" end)
    assert.equal(1, copyOf(mover):get(Route).stop)
  end)
end)
