-- Saved time, loaded into a world whose steps and intervals differ.
local helper = require "tests.spec.saves.helper"
local relics = require "relics"

local Blend = relics.component("Blend", { alpha = 0 })

describe("saved time", function()
  local path = helper.scratch(before_each, after_each)

  for _, ending in ipairs(helper.ENDINGS) do
    it("in a ." .. ending .. " save gives a fraction as alpha, and the next tick runs its whole steps", function()
      local old, new, steps = relics.newWorld { fixedStep = 1 }, relics.newWorld { fixedStep = 1 / 8 }, 0
      new:system("step", { phase = "fixedUpdate", run = function() steps = steps + 1 end })
      old:tick(5.25 / 8)
      old:save(path("save." .. ending))
      new:load(path("save." .. ending))
      assert.same({ 0.25, old:hash() }, { new:alpha(), new:hash() })
      new:tick(0)
      assert.same({ 0.25, 5 }, { new:alpha(), steps })
    end)
  end

  for _, compile in ipairs { "require", "never" } do
    it("gives a fraction as alpha in a phase that runs alone: compile = " .. compile, function()
      local old, new = relics.newWorld { fixedStep = 1 }, relics.newWorld { fixedStep = 1 / 8 }
      old:spawnMany(100, Blend)
      old:tick(5.25 / 8)
      local function each(_, blend) blend.alpha = new:alpha() end
      new:system("draw", { phase = "render", query = new:query(Blend), compile = compile, each = each })
      new:restore(old:snapshot())
      new:runPhase("render", 0)
      assert.equal(0.25, new:entity(100):get(Blend).alpha)
    end)
  end

  it("gives a fraction, and at most 8 steps, however long it is", function()
    local old, new, steps = relics.newWorld { fixedStep = 1e308 }, relics.newWorld(), 0
    new:system("step", { phase = "fixedUpdate", run = function() steps = steps + 1 end })
    old:tick(9e307)
    new:restore(old:snapshot())
    assert.equal(0, new:alpha())
    new:tick(0)
    new:tick(0)
    assert.same({ 0, 8 }, { new:alpha(), steps })
  end)

  it("runs a system once if its wait has become shorter", function()
    local old, new, log = relics.newWorld(), relics.newWorld(), {}
    local function note(_, dt) log[#log + 1] = dt end
    old:system("every", { every = 100, run = note })
    old:system("interval", { interval = 100, run = note })
    new:system("every", { every = 3, run = note })
    new:system("interval", { interval = 3, run = note })
    for _ = 1, 11 do
      old:tick(1)
    end
    new:restore(old:snapshot())
    for _ = 1, 4 do
      new:tick(1)
    end
    assert.same({ 12, 12, 3, 3 }, log)
  end)
end)
