-- Spawning the procedural prefabs of examples/bandits.
local measure = require "tests.bench.measure"
local procedural = require "relics.addons.procedural"
local relics = require "relics"

relics.component("Title", { text = "" })

return {
  {
    name = "procedural-spawn",
    unit = "calls an entity, to spawn and despawn a tree of three",
    run = function()
      local world <close> = relics.newWorld()
      local prefabs = procedural.new(world, { seed = 1, lists = { gems = { "ruby" } } })
      world:prefab "ruby"
      prefabs:loadDirectory "examples/bandits"
      return measure.calls(3, function() prefabs:spawn("bandit", { name = "Morwen", rank = "chief" }):despawn() end)
    end,
  },
}
