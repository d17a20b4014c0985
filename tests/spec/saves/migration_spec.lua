-- Loading a save of each format after its types have changed.
local helper = require "tests.spec.saves.helper"
local relics = require "relics"

local field = relics.field

for _, ending in ipairs(helper.ENDINGS) do
  describe("loading a ." .. ending .. " save of older types", function()
    local path = helper.scratch(before_each, after_each)
    local count = 0

    --- Saves a world in another process, where `T` is a new type's name. Returns the name and the file.
    local function saveElsewhere(script)
      count = count + 1
      local name, file = ending .. count, path("old." .. ending)
      helper.run(
        ("local T, field, world = ..., relics.field, relics.newWorld()\n%s\nworld:save(arg[2])"):format(script),
        name,
        file
      )
      return name, file
    end

    local function load(file, options)
      local world = relics.newWorld()
      return world, world:load(file, options)
    end

    it("adds, drops, renames and converts fields", function()
      local name, file = saveElsewhere [[
        local Old = relics.component(T, { hp = 0, gone = "", size = field.f32(), tint = field.u8 { 0, 0 }, bag = {} })
        world:prefab("orc", Old { hp = 9 })
        world:spawnMany(2, "orc", Old { hp = 7, gone = "x", size = 0.1, tint = { 1, 2 }, bag = { 5 } })
      ]]
      local New = relics.component("new " .. name, {
        health = field.i32(0, { was = "hp" }),
        size = 0,
        tint = field.f32 { 0, 0, 3 },
        pack = field.any(nil, { was = "bag", decode = function(bag) return #bag end }),
        notes = { "none" },
      }, { was = name })
      local world = load(file)
      world:entity(2):get(New).notes[1] = "some"
      local expected = {
        health = 7,
        size = string.unpack("f", string.pack("f", 0.1)),
        tint = { 1, 2, 3 },
        pack = 1,
        notes = { "none" },
      }
      assert.same(expected, world:entity(1):export().components[New:name()])
      assert.equal(9, world:spawn("orc"):get(New).health)
    end)

    for text, declare in pairs {
      ["1.5"] = function() return field.i32() end,
      ["string"] = function() return "" end,
      ["entity"] = function() return field.entity() end,
      ["f64"] = function() return field.f64 { 0, 0 } end,
    } do
      it("refuses a change that would lose a value: " .. text, function()
        local name, file = saveElsewhere "world:spawn(relics.component(T, { hp = 1.5 }))"
        relics.component(name, { hp = declare() })
        local world = relics.newWorld()
        local kept = world:spawn()
        helper.fails("conflict", function() world:load(file) end, name .. ".hp", text ~= "f64" and text or nil)
        assert.is_true(kept:alive())
      end)
    end

    it("moves values into `any` fields", function()
      local name, file = saveElsewhere [[
        local fields = { f = 0, n = field.u8(), s = "", b = false, e = field.entity(), h = field.f32() }
        local Old = relics.component(T, fields)
        local first = world:spawn(Old { f = 1 / 0, s = "\xFF" })
        world:spawn(Old { f = 2, n = 3, s = "NaN", b = true, e = first, h = 0.5 })
      ]]
      local any = field.any(nil, { decode = error })
      local New = relics.component(name, { f = any, n = any, s = any, b = any, e = any, h = any })
      local world = load(file, { notify = true })
      local first, second = world:entity(1):get(New), world:entity(2):get(New)
      assert.same({ math.huge, "\xFF", false }, { first.f, first.s, first.b, first.e })
      assert.equal("2.0 3 NaN 0.5", table.concat({ second.f, second.n, second.s, second.h }, " "))
      assert.is_true(second.b and second.e == world:entity(1) and collectgarbage "isrunning")
    end)

    it("moves values out of `any` fields, if each fits", function()
      local name, file = saveElsewhere [[
        local Old, gone = relics.component(T, { f = {}, n = {}, s = {}, b = {}, e = {} }), world:spawn()
        gone:despawn()
        world:resources().gone = gone
        local first = world:spawn(Old { f = 1 / 0, n = 3.0, s = "\xFF", b = false, e = gone })
        world:spawn(Old { f = 2, n = 4, s = "NaN", b = true, e = first })
      ]]
      local fields = { f = 0, n = field.u8(), s = "", b = false, e = field.entity() }
      local New = relics.component(name, fields)
      local world <close> = load(file)
      local first, second = table.unpack(world:query(New):entities())
      assert.same({ math.huge, 3, "\xFF", false }, { first:read(New, "f", "n", "s", "b", "e") })
      assert.same({ 2, 4, "NaN", true, first }, { second:read(New, "f", "n", "s", "b", "e") })
      world:close()
      for key, misfit in pairs { s = 0, f = field.i64(), n = "", b = field.entity(), e = false } do
        local fitting = fields[key]
        fields[key] = misfit
        relics.component(name, fields)
        helper.fails("conflict", function() load(file) end, name .. "." .. key)
        fields[key] = fitting
      end
    end)

    it("refuses a number in an `any` field that the new kind would change", function()
      for number, kind in pairs { ["(1 << 53) + 1"] = field.f64, ["1e300"] = field.f32 } do
        local name, file = saveElsewhere(("world:spawn(relics.component(T, { n = {} }) { n = %s })"):format(number))
        relics.component(name, { n = kind() })
        helper.fails("conflict", function() load(file) end, name .. ".n")
      end
    end)

    it("refuses a new required field, and a changed role", function()
      local name, file = saveElsewhere "world:spawn((relics.component(T)))"
      relics.component(name, { owner = field.string(nil, { required = true }) })
      helper.fails("conflict", function() load(file) end, name .. ".owner")
      name, file = saveElsewhere "world:spawn((relics.component(T)))"
      relics.relationship(name)
      helper.fails("conflict", function() load(file) end, name)
    end)

    it("matches by name what was declared in another order, with very long names and strings", function()
      local name, file = saveElsewhere [[
        local long = ("n"):rep(5000)
        local First, Second = relics.component(T .. long, { [long] = "", z = 0 }), relics.component(T, { z = 0 })
        world:spawn(First { [long] = long:rep(100), z = 1 }, Second { z = 2 })
      ]]
      local long = ("n"):rep(5000)
      local Second, First =
        relics.component(name, { a = 0, z = 0 }), relics.component(name .. long, { [long] = "", z = 0 })
      local entity = load(file):entity(1)
      assert.same({ long:rep(100), 1 }, { entity:read(First, long, "z") })
      assert.same({ 0, 2 }, { entity:read(Second, "a", "z") })
    end)

    it("reports an undeclared type once, or skips it", function()
      local name, file = saveElsewhere [[
        local Gone, Link = relics.component(T, { bag = {} }, { shared = true }), relics.relationship(T .. "Link")
        world:prefab("orc", Gone)
        world:spawnMany(3, "orc", Link(world:spawn()))
      ]]
      helper.fails("unknown_name", function() load(file) end, name, file)
      local world, report = load(file, { unknown = "skip" })
      assert.same({ entities = 4, skipped = { name, name .. "Link" }, ids = {} }, report)
      assert.equal("orc", world:entity(2):prefab())
    end)

    it("moves edges between dense and sparse, and shared values to their entities", function()
      local name, file = saveElsewhere [[
        local Dense = relics.relationship(T .. "a", { fields = { w = 0 } })
        local Sparse = relics.relationship(T .. "b", { fields = { w = 0 }, sparse = true })
        local Shared = relics.component(T .. "c", { bag = { 1 } }, { shared = true })
        world:prefab("orc", Shared, relics.component(T .. "d", { n = 4 }))
        local target = world:spawn()
        world:spawnMany(2, "orc", Dense(target, { w = 1 }), Sparse(target, { w = 2 }))
      ]]
      local A = relics.relationship(name .. "a", { fields = { w = 0 }, sparse = true })
      local B = relics.relationship(name .. "b", { fields = { w = 0 } })
      local C, D =
        relics.component(name .. "c", { bag = {} }), relics.component(name .. "d", { n = 0 }, { shared = true })
      local world = load(file)
      local first, second = world:entity(2), world:entity(3)
      first:get(C).bag[1], first:get(D).n = 2, 5
      assert.same({ 1, 2, 1, 4 }, { second:get(A).w, second:get(B).w, second:get(C).bag[1], second:get(D).n })
      assert.equal(2, world:query(relics.targeting(B, world:entity(1))):count())
    end)

    for _, rule in ipairs { "exclusive", "acyclic" } do
      it("refuses edges that are no longer allowed: " .. rule, function()
        local name, file = saveElsewhere [[
          local Link, a, b, c = relics.relationship(T), world:spawn(), world:spawn(), world:spawn()
          a:set(Link(b), Link(c))
          c:set(Link(b), Link(a))
        ]]
        relics.relationship(name, { [rule] = true })
        helper.fails("conflict", function() load(file) end, name, rule)
      end)
    end
  end)
end
