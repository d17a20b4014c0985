-- Codecs run in the middle of a save or a load, and may do anything to the world.
local helper = require "tests.spec.saves.helper"
local native = require "relics.native"
local relics = require "relics"
local sample = require "tests.spec.saves.sample"

local field, meddle = relics.field, nil

local function codec(value)
  local action = meddle
  meddle = nil
  if action then action() end
  return value
end

local function declare(extra)
  return relics.component("Meddler", { held = field.any(nil, { encode = codec, decode = codec }), extra = extra })
end

local ACTIONS = {
  clears = function(world) world:clear() end,
  closes = function(world) world:close() end,
  spawns = function(world) world:spawnMany(500, "boat") end,
  ticks = function(world) world:tick(1) end,
  saves = function(world) world:snapshot() end,
  ["restores another state"] = function(world) world:restore(relics.newWorld():snapshot()) end,
  ["changes a type"] = function() declare "text" end,
  ["changes a prefab"] = function(world) world:prefab("boat", sample.Afloat) end,
  ["suspends a loop"] = function(world)
    coroutine.wrap(function()
      for entity in world:query():iter() do
        coroutine.yield(entity:despawn())
      end
    end)()
  end,
}

for _, ending in ipairs(helper.ENDINGS) do
  describe("with a ." .. ending .. " save, a codec that", function()
    local path = helper.scratch(before_each, after_each)

    local function populated()
      local world = sample.world()
      world:spawn(declare() { held = { friend = world:entity(1) } })
      return world
    end

    --- The call may fail only because the world is closed. Returns whether it worked.
    local function during(world, method, action, options)
      meddle = function() action(world) end
      local ok, problem = pcall(world[method], world, path("save." .. ending), options)
      assert.is_nil(meddle)
      assert.equal(action ~= ACTIONS.closes, ok, problem)
      if not ok then assert.matches("relics[closed]", problem, 1, true) end
      return ok and native.validate(world)
    end

    for name, action in pairs(ACTIONS) do
      it(name .. " while it is saved leaves a file that loads", function()
        local world <close>, copy = populated(), relics.newWorld()
        if during(world, "save", action) then assert.equal(5, copy:load(path("save." .. ending)).entities) end
        native.validate(copy)
        copy:close()
      end)

      it(name .. " while it is loaded is overruled", function()
        local world <close> = populated()
        world:save(path("save." .. ending))
        if not during(world, "load", action) then return end
        local _, meddler = world:query(relics.lookup "Meddler"):first()
        assert.equal(5, world:count())
        -- A load within the load has ended the handles that were decoded before it.
        assert.equal(name ~= "restores another state", meddler.held.friend == world:entity(1))
      end)

      it(name .. " while it is merged does not disturb the merge", function()
        local world <close> = populated()
        local into <close> = sample.world()
        world:save(path("save." .. ending), { query = world:query() })
        if not during(into, "load", action, { merge = true }) then return end
        local _, meddler = into:query(relics.lookup "Meddler"):first()
        assert.equal(2, #meddler.held.friend:children())
      end)
    end
  end)
end
