-- What a load does about `requires`.
local helper = require "tests.spec.saves.helper"
local native = require "relics.native"
local relics = require "relics"

local field = relics.field
local Handle = relics.component("Handle", { name = "none", uses = {} }, { transient = true })
local Texture = relics.component("Texture", { id = 7 }, { transient = true, monitored = true, requires = { Handle } })
local Pivot = relics.component("Pivot", { x = 0 })
local Decal = relics.component("Decal", { file = "" }, { requires = { Texture, Pivot } })

describe("a required transient component", function()
  local path = helper.scratch(before_each, after_each)

  for _, ending in ipairs(helper.ENDINGS) do
    local function copy(world)
      local loaded = helper.copy(world, path("save." .. ending))
      native.validate(loaded)
      return loaded
    end

    it("comes back from a ." .. ending .. " save with its defaults, and with what it requires", function()
      local world = relics.newWorld()
      world:spawnMany(300, Decal, Texture { id = 1 })
      world:spawn(Texture)
      local loaded = copy(world)
      assert.same({ 300, 300 }, { loaded:query(Decal, Texture, Handle):count(), loaded:query(Handle):count() })
      local first, last = loaded:entity(1), loaded:entity(300)
      first:get(Handle).uses[1] = true
      assert.same({ 7, "none", {} }, { last:get(Texture).id, last:get(Handle).name, last:get(Handle).uses })
    end)

    for _, sparse in ipairs { false, true } do
      it(("comes back from a .%s save for the sources of edges (sparse: %s)"):format(ending, sparse), function()
        local Shows = relics.relationship("Shows" .. tostring(sparse), { sparse = sparse, requires = { Texture } })
        local world = relics.newWorld()
        local target = world:spawn()
        world:spawn(Shows(target))
        world:spawn()
        world:spawn(Shows(target))
        assert.same({ 2, 4 }, helper.ids(copy(world):query(Texture, Handle):entities()))
      end)
    end

    it("is the only requirement that a ." .. ending .. " save adds", function()
      local world = relics.newWorld()
      local Sign = relics.component("Sign" .. ending)
      world:spawn(Decal):remove(Pivot)
      world:spawn(Sign)
      relics.component("Sign" .. ending, nil, { requires = { Pivot, Handle } })
      local loaded = copy(world)
      assert.same({ 0, 2 }, { loaded:query(Pivot):count(), loaded:query(Handle):count() })
    end)
  end

  it("has the value of the entity's prefab, and shares it if it is shared", function()
    local Atlas = relics.component("Atlas", { page = 0 }, { transient = true, shared = true })
    local Glyph = relics.component("Glyph", nil, { requires = { Atlas, Texture } })
    local world = relics.newWorld()
    world:prefab("letter", Glyph, Atlas { page = 1 }, Texture { id = 3 })
    local a, b, c, d = world:spawn "letter", world:spawn "letter", world:spawn(Glyph), world:spawn(Glyph)
    world:restore(world:snapshot())
    a:get(Atlas).page, c:get(Atlas).page = 2, 5
    assert.same({ 2, 3, 0, 7 }, { b:get(Atlas).page, b:get(Texture).id, d:get(Atlas).page, d:get(Texture).id })
    native.validate(world)
  end)

  it("stays out if nothing gives its required field", function()
    local Socket = relics.component("Socket", { port = field.i32(nil, { required = true }) }, { transient = true })
    local Peer = relics.component("Peer", nil, { requires = { Socket } })
    local world = relics.newWorld()
    world:prefab("server", Peer, Socket { port = 80 })
    local server, client = world:spawn "server", world:spawn(Peer, Socket { port = 1 })
    world:restore(world:snapshot())
    assert.same({ 80, false }, { server:get(Socket).port, client:has(Socket) })
  end)

  it("is there for onRestore, is announced with notify, and counts as changed", function()
    local world, log = relics.newWorld(), {}
    local entity = world:spawn(Decal)
    world:system(
      "upload",
      { query = world:query(Texture):changed(Texture), each = function() log[#log + 1] = "up" end }
    )
    world:tick(0)
    world:observe(Texture, { onAdd = function() log[#log + 1] = "add" end })
    world:observe(world, { onRestore = function() log[#log + 1] = tostring(entity:has(Texture)) end })
    world:restore(world:snapshot())
    world:tick(0)
    world:restore(world:snapshot(), { notify = true })
    assert.equal("up true up add true", table.concat(log, " "))
  end)
end)
