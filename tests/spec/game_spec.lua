-- Plays examples/defence, a whole game.
local native = require "relics.native"
local relics = require "relics"
local shell = require "tests.support.shell"

stub(_G, "print") -- The game logs its score.

local GAME, TICKS, DT = "examples/defence/main.lua", 10000, 1 / 60

--- A new game. With `compile`, all of its systems get that option.
local function start(options, compile)
  local world, methods = relics.newWorld(options), native.methods.world
  world:onUnload(function() end) -- Loads the methods that scripts use, before one of them is wrapped.
  local register = methods.system
  function methods.system(self, name, spec)
    if spec then spec.compile = compile end
    return register(self, name, spec)
  end
  world:use(GAME)
  methods.system = register
  return world
end

--- Returns how many rows went through kernels.
local function play(world, ticks)
  local systems, compiled = world:systems(), 0
  for tick = 1, ticks do
    world:tick(DT)
    for _, system in ipairs(tick % 100 == 0 and systems or {}) do
      local stats = system:stats()
      compiled = compiled + (stats.mode == "compiled" and stats.rows - stats.exits or 0)
    end
  end
  return compiled
end

local function press(world, key) world:emit(relics.lookup "Key" { name = key }) end

--- A world starts its threads when it first shares out a kernel.
local function threadCount()
  local status <close> = assert(io.open "/proc/self/status")
  return tonumber(status:read("a"):match "Threads:%s*(%d+)")
end

local function caption(world)
  play(world, 10)
  return select(2, world:query(relics.lookup "Caption"):first()).text
end

describe("the tower defence", function()
  local reference

  setup(function()
    local world <close> = start { seed = 7 }
    local compiled = play(world, TICKS)
    reference = { hash = world:hash(), compiled = compiled, kills = world:resources().kills }
    assert.is_true(native.validate(world))
  end)

  it("is fought out, on kernels", function()
    assert.is_true(reference.kills > 100, reference.kills)
    assert.is_true(reference.compiled > 1000, reference.compiled)
  end)

  it("ends the same when it is interpreted", function()
    local world <close> = start({ seed = 7 }, "never")
    assert.equal(0, play(world, TICKS))
    assert.equal(reference.hash, world:hash())
  end)

  it("ends the same with threads", function()
    local world <close> = start { seed = 7, threads = 2 }
    local before = threadCount()
    play(world, TICKS)
    assert.equal(before + 1, threadCount())
    assert.equal(4000, world:system("snow"):stats().rows) -- What they computed is still there to be hashed.
    assert.equal(reference.hash, world:hash())
  end)

  it("ends otherwise from another seed", function()
    local world <close> = start { seed = 8 }
    play(world, TICKS)
    assert.not_equal(reference.hash, world:hash())
  end)

  for _, name in ipairs { "half.save", "half.json" } do
    it("ends the same through " .. name .. " in another world", function()
      local folder = shell.folder()
      finally(function() shell.remove(folder) end)
      local first <close> = start { seed = 7 }
      play(first, TICKS // 2)
      first:save(folder .. "/" .. name)
      local resumed <close> = start { seed = 99 }
      play(resumed, 10)
      resumed:load(folder .. "/" .. name)
      play(resumed, TICKS // 2)
      assert.equal(reference.hash, resumed:hash())
    end)
  end

  it("ends the same when it is reloaded on the way", function()
    local world <close> = start { seed = 7 }
    for _ = 1, 4 do
      play(world, TICKS // 4)
      assert.equal(1, world:reload(GAME))
    end
    assert.equal(reference.hash, world:hash())
  end)

  it("builds the chosen tower on a click, but not on the road", function()
    local world <close> = start { seed = 7 }
    local Click = relics.lookup "Click"
    press(world, "3")
    world:emit(Click { x = 60, y = 85 })
    assert.matches("90 gold", caption(world))
    world:emit(Click { x = 60, y = 30 })
    assert.matches("50 gold.*building: frost", caption(world))
    local tower = world:query(relics.lookup "Position"):fromPrefab("frost"):first()
    assert.same({ 62.5, 37.5 }, { tower:read(relics.lookup "Position", "x", "y") })
  end)

  it("reloads its towers, rests its raiders and ends its squalls by timers", function()
    local world <close> = start { seed = 7 }
    local resting = world:query(relics.lookup "Raider"):where(function(_, raider) return raider.state == "resting" end)
    local reloading = world:query(relics.lookup "Weapon"):without(relics.lookup "Loaded")
    local flakes, seen = world:query(relics.lookup "Flake"), { resting = 0, reloading = 0, snowing = 0 }
    for _ = 1, 900 do
      world:tick(0.1)
      seen.resting, seen.reloading = seen.resting + resting:count(), seen.reloading + reloading:count()
      seen.snowing = seen.snowing + math.min(flakes:count(), 1)
      local waiting = world:query(relics.lookup "Raider"):count() + reloading:count() + math.min(flakes:count(), 1)
      assert.equal(waiting, world:stats().timers) -- None outlives its raider.
    end
    assert.same({ true, true, 40 }, { seen.resting > 0, seen.reloading > 0, seen.snowing })
  end)

  it("stops when the keep falls", function()
    local world <close> = start { seed = 7 }
    press(world, "A")
    play(world, 6000)
    assert.matches("the keep has fallen", caption(world))
    assert.is_true(world:paused "play")
  end)

  it("saves on F5 and goes back on F9", function()
    local folder = shell.folder()
    finally(function() shell.remove(folder) end)
    local script = [[
      local relics = require "relics"
      local world = relics.newWorld()
      world:use(...)
      local function pressAfter(ticks, key)
        for _ = 1, ticks do world:tick(1 / 60) end
        world:emit(relics.lookup "Key" { name = key })
        world:tick(1 / 60)
        return world:hash()
      end
      print(pressAfter(500, "F5") == pressAfter(500, "F9"), world:epoch())
    ]]
    local command = ('game=$PWD/%s; cd %s && %s - "$game"'):format(
      GAME,
      shell.quote(folder),
      shell.quote(shell.interpreter)
    )
    local result = shell.run(command, script)
    assert.equal("true\t501\n", result.out, result.err)
  end)
end)
