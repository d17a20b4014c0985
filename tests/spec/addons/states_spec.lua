local Project = require "tests.spec.scripts.helper"
local expect = require "tests.support.expect"
local helper = require "tests.spec.helper"
local relics = require "relics"
local saves = require "tests.spec.saves.helper"
local states = require "relics.addons.states"

local world, stack, log

before_each(function()
  world, log = relics.newWorld(), {}
  stack = states.new(world)
  world:observe(states.Entered, function(event) log[#log + 1] = "+" .. event.state end)
  world:observe(states.Exited, function(event) log[#log + 1] = "-" .. event.state end)
end)

after_each(function()
  assert.equal(0, world:stats().tasks)
  helper.finish(world)
end)

local function scoped(state) return world:spawn(states.Scoped { state = state }) end

for _, mode in ipairs(helper.modes) do
  local function run(fn) mode.run(world, fn) end

  describe("a stack of states, changed " .. mode.name, function()
    it("announces what comes and goes, in order", function()
      run(function()
        assert.same({ n = 2 }, table.pack(stack:current(), stack:pop()))
        stack:switch "menu"
        stack:switch "level"
        stack:push "paused"
        assert.same({ "paused", "paused", "level" }, { stack:current(), stack:pop(), states.new(world):current() })
      end)
      assert.same({ "+menu", "-menu", "+level", "+paused", "-paused" }, log)
    end)

    it("despawns a state's entities when its last place on the stack goes", function()
      local level, off, later = scoped "level", scoped("level"):disable(), scoped "later"
      local child = world:spawn(relics.ChildOf(level))
      run(function()
        stack:push "level"
        stack:push "paused"
        stack:push "level"
        stack:pop()
        stack:pop()
      end)
      assert.equal(4, world:count())
      run(function() stack:switch "later" end)
      assert.same({ false, false, false, true }, { level:alive(), off:alive(), child:alive(), later:alive() })
    end)

    it("despawns those that were spawned just before, or by an observer", function()
      world:observe(states.Entered, function(event) scoped(event.state) end)
      run(function()
        stack:push "brief"
        scoped "brief"
        stack:switch "lasting"
      end)
      assert.same({ 1, "lasting" }, { world:count(), world:query(states.Scoped):first():get(states.Scoped).state })
    end)

    it("starts a state again when it switches to itself", function()
      local made = {}
      world:observe(states.Entered, function(event) made[#made + 1] = scoped(event.state) end)
      stack:push "level"
      run(function() stack:switch "level" end)
      assert.same({ false, true }, { made[1]:alive(), made[2]:alive() })
      assert.same({ "+level", "-level", "+level" }, log)
    end)

    it("can be changed by its own observers", function()
      world:observe(states.Entered, function(event) return event.state == "loading" and stack:switch "level" end)
      local spinner = scoped "loading"
      run(function() stack:push "loading" end)
      assert.same({ "level", false }, { stack:current(), spinner:alive() })
      assert.same({ "+loading", "-loading", "+level" }, log)
    end)
  end)
end

describe("a stack of states", function()
  local path = saves.scratch(before_each, after_each)

  it("runs a system only while its state is on top", function()
    local system = world:system("play", { when = stack:is "level", run = function() stack:push "paused" end })
    world:tick(1)
    stack:push "level"
    world:tick(1)
    world:tick(1)
    assert.same({ 1, "paused" }, { system:stats().runs, stack:current() })
  end)

  it("is saved in every format, and rolled back without events", function()
    stack:push "level"
    stack:push "paused"
    local entity, isPaused = scoped "paused", stack:is "paused"
    for _, ending in ipairs(saves.ENDINGS) do
      local copy <close> = saves.copy(world, path("states." .. ending))
      assert.same({ "paused", "level", 0 }, { states.new(copy):pop(), states.new(copy):current(), copy:count() })
    end
    local saved = world:snapshot()
    stack:switch "over"
    log = {}
    world:restore(saved)
    assert.same({ true, true, {} }, { isPaused(), entity:alive(), log })
  end)

  it("outlasts a reload, and so does an old handle", function()
    local project = Project.new()
    finally(function() project:close() end)
    local body = [[
      local stack = require("relics.addons.states").new(world)
      world:once("start", function()
        stack:push "level"
        world:start(function() relics.wait(2) stack:pop() end)
      end)
      world:system("play", { when = stack:is "level", run = speaker %q })
    ]]
    project:use(body:format "old")
    project:reload(body:format "new")
    assert.same({ "new", "" }, { project:tick(), project:tick() })
  end)

  it("refuses bad input, and changes nothing", function()
    stack:push "level"
    for _, method in ipairs { "push", "switch", "is" } do
      expect.raises("bad_argument", function() stack[method](stack, 7) end, "got number")
      expect.raises("bad_argument", function() stack[method](stack, "") end, "empty")
      expect.raises("bad_argument", function() stack[method]({}, "menu") end, "with a colon")
    end
    expect.raises("bad_argument", function() states.new {} end)
    expect.raises("bad_value", function() world:spawn(states.Scoped) end, "state")
    assert.same({ "level", { "+level" } }, { stack:current(), log })
    world:resources()["relics.states"] = "level"
    expect.raises("bad_value", function() stack:pop() end, "not a list")
    local closed = relics.newWorld()
    local orphan = states.new(closed)
    closed:close()
    expect.raises("closed", function() orphan:push "menu" end)
  end)
end)
