-- Every platform writes the samples' bytes and reads the samples, so a save made on one loads on all.
local deepcompare = require("luassert.util").deepcompare
local helper = require "tests.spec.saves.helper"
local shell = require "tests.support.shell"
local voyage = require "tests.spec.saves.voyage"

local SAMPLE = helper.FIXTURES .. "platforms/voyage."

-- The hashes of the samples' world, and of that world when it has been played on. They are from x86-64 Linux.
local HASH, LATER_HASH = 0xf284f238f6852e76, 0xebac70ab6fa320b1

describe("a simulation", function()
  for compile, tiers in pairs {
    auto = { sail = "vector", measure = "vector", strain = "vector", steer = "scalar" },
    scalar = { sail = "scalar", measure = "scalar", strain = "scalar", steer = "scalar" },
    never = { sail = "interpreted", measure = "interpreted", strain = "interpreted", steer = "interpreted" },
  } do
    it("has the same hashes on every platform, with compile = " .. compile, function()
      local world, systems = voyage.world(compile)
      assert.equal(HASH, world:hash())
      for name, system in pairs(systems) do
        assert.equal(tiers[name], system:stats().tier, name)
      end
      voyage.play(world)
      assert.equal(LATER_HASH, world:hash())
    end)
  end
end)

for _, ending in ipairs { "bin", "json", "db" } do
  local block = (ending ~= "db" or helper.ENDINGS[3]) and describe or pending
  block("a ." .. ending .. " save" .. (block == pending and " (this build has no SQLite)" or ""), function()
    local path = helper.scratch(before_each, after_each)

    it("from another platform loads, and plays on alike", function()
      local world = voyage.empty()
      world:load(SAMPLE .. ending)
      assert.equal(HASH, world:hash())
      voyage.play(world)
      assert.equal(LATER_HASH, world:hash())
    end)

    it("has the contents that another platform writes", function()
      local function contents(file)
        local bytes = shell.read(file)
        -- Releases of SQLite lay the same tables out in different bytes.
        return ending == "db" and assert(require("relics.saves.sqlite").read(bytes)) or bytes
      end
      voyage.world():save(path("voyage." .. ending))
      assert.is_true(deepcompare(contents(SAMPLE .. ending), contents(path("voyage." .. ending))))
    end)
  end)
end
