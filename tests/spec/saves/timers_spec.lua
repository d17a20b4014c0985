-- The time and the timers in saves.
local helper = require "tests.spec.saves.helper"
local native = require "relics.native"
local relics = require "relics"
local shell = require "tests.support.shell"

local field = relics.field
local Alarm = relics.event("SavedAlarm", { n = field.i32(), text = "", who = field.entity(), data = field.any() })
local path = helper.scratch(before_each, after_each)

--- A world with four timers, which fire in the order of their `n`.
local function armed()
  local world = relics.newWorld()
  local owner, dead = world:spawn(), world:spawn()
  world:tick(0.1)
  world:after(3, Alarm { n = 4, who = dead })
  world:after(1, Alarm { n = 1, text = "one", who = owner, data = { owner, 7 } })
  world:after(2, Alarm { n = 2 }, owner)
  world:cancel(world:after(1, Alarm))
  world:after(2, Alarm { n = 3 })
  dead:despawn()
  return world
end

--- Runs all timers, and describes their events.
local function drain(world)
  local heard = {}
  local observer = world:observe(Alarm, function(alarm)
    local data = alarm.data and alarm.data[1] == alarm.who and alarm.data[2]
    heard[#heard + 1] = ("%d%s%s%s"):format(alarm.n, alarm.text, alarm.who and "@" or "", data or "")
  end)
  world:tick(10)
  observer:remove()
  native.validate(world)
  return table.concat(heard, " ")
end

for _, ending in ipairs(helper.ENDINGS) do
  describe("a ." .. ending .. " save", function()
    it("keeps the time, and the timers with their order, ids and owners", function()
      local world = armed()
      local copy = helper.copy(world, path("armed." .. ending))
      assert.same({ 0.1, 6 }, { copy:time(), copy:after(2, Alarm { n = 9 }) })
      assert.equal("1one@7 2 3 9 4", drain(copy))
      copy:load(path("armed." .. ending))
      copy:entity(1):despawn()
      assert.is_true(copy:cancel(1))
      assert.equal("1one 3", drain(copy))
    end)

    it("converts or skips an event whose declaration has changed", function()
      armed():save(path("armed." .. ending))
      local script = [[
        local world = relics.newWorld()
        print(select(2, pcall(world.load, world, arg[1])):match "unknown_name.*SavedAlarm" ~= nil)
        print(world:load(arg[1], { unknown = "skip" }).skipped[1], world:stats().timers)
        local Bell = relics.event("Bell", { m = relics.field.f64(0, { was = "n" }) }, { was = "SavedAlarm" })
        world:observe(Bell, function(bell) io.write(tostring(bell.m), " ") end)
        world:load(arg[1])
        world:tick(2)
      ]]
      assert.equal("true\nSavedAlarm\t0\n1.0 2.0 3.0 ", helper.run(script, path("armed." .. ending)))
    end)
  end)
end

describe("a rollback", function()
  it("brings back fired timers, drops later ones, and gives out the same ids again", function()
    local world = armed()
    local saved = world:snapshot()
    local id, heard = world:after(5, Alarm { n = 5 }), drain(world)
    world:after(1, Alarm { n = 6 })
    world:restore(saved)
    assert.same({ 0.1, id, heard }, { world:time(), world:after(5, Alarm { n = 5 }), drain(world) })
  end)

  it("to before the first tick and timer leaves neither", function()
    local world = armed()
    world:restore(relics.newWorld():snapshot())
    assert.same({ 0, "" }, { world:time(), drain(world) })
  end)
end)

it("the hash covers timers, but not tasks or the time", function()
  local a, b = relics.newWorld { fixedStep = 1 }, relics.newWorld { fixedStep = 1 }
  a:tick(1)
  b:tick(2)
  b:start(relics.wait)
  assert.equal(a:hash(), b:hash())
  a:after(2, Alarm)
  b:after(2, Alarm)
  assert.not_equal(a:hash(), b:hash())
end)

it("a timer that holds a function cannot be saved", function()
  local world = relics.newWorld()
  world:after(1, Alarm { data = print })
  helper.fails("bad_value", function() world:snapshot() end, "SavedAlarm.data")
end)

it("a damaged timer is refused by its place in the file, and changes nothing", function()
  local world = armed()
  world:save(path "armed.json")
  local text, hash = shell.read(path "armed.json"), world:hash()
  for _, case in ipairs {
    { '"time": 0.1', '"time": -1', "(at time)" },
    { '"due": 3.1', '"due": "soon"', "timers.waiting[4].due" },
    { '"last": 5', '"last": 4', "timers.waiting[3].id" },
    { '"id": 5', '"id": 2', "comes twice" },
    { '"owner": 1', '"owner": 2', "an entity of the save" },
  } do
    shell.write(path "bad.json", helper.replace(text, case[1], case[2]))
    helper.fails("bad_file", function() world:load(path "bad.json") end, case[3])
    assert.equal(hash, world:hash())
  end
end)
