-- Reloading scripts when their files change.
local Project = require "tests.spec.scripts.helper"
local shell = require "tests.support.shell"
local watch = require "relics.scripts.watch"

local project, clock, lines, poll

local function saying(word) return ("world:system('talk', { run = speaker '%s' })"):format(word) end

--- Lets time pass at 60 polls a second, and returns what the watcher said.
local function wait(seconds)
  lines = {}
  for _ = 1, math.floor(seconds * 60) do
    clock = clock + 1 / 60
    poll()
  end
  return table.concat(lines, "\n")
end

before_each(function()
  project, clock = Project.new(), 0
  project:use(saying "one" .. " world:system('spare', { run = function() end })", "relics.component('C$', { a = 0 })")
  poll = watch(project.world, function() return clock end, function(line) table.insert(lines, line) end)
  assert.equal("", wait(1))
end)
after_each(function() project:close() end)

describe("the watcher", function()
  it("applies a save within a quarter of a second, and says what changed", function()
    project:script("game", saying "two" .. " world:system('new', { run = function() end })", "relics.component 'C$'")
    local line = "reloaded %s in 0 ms: 2 systems; added new; removed spare; migrated C%s"
    assert.equal(line:format(project:path "game", project.suffix), wait(0.25))
    assert.same({ "two", "" }, { project:tick(), wait(2) })
  end)

  it("sees a second save of the same size", function()
    for _, word in ipairs { "two", "six" } do
      project:script("game", saying(word))
      wait(0.25)
      assert.equal(word, project:tick())
    end
  end)

  it("waits out a save by rename, or in parts", function()
    local path, text = project:path "game", shell.read(project:script("next", saying "two"))
    os.remove(path)
    assert.equal("", wait(0.3))
    shell.write(path, "")
    assert.equal("", wait(0.3))
    shell.write(path, text:sub(1, 90))
    assert.equal("", wait(0.05))
    assert(os.remove(path) and os.rename(project:path "next", path)) -- Windows would not rename over it.
    assert.matches("^reloaded[^\n]*$", wait(0.25))
    assert.equal("two", project:tick())
  end)

  it("reports a fault once, and recovers when only a new module is mended", function()
    project:write("m$", "\nreturn {")
    project:script("game", "world:system('talk', { run = speaker(require 'm$') })")
    assert.matches("^reload failed.*m_%d+.lua:2:", wait(0.25))
    assert.same({ "", "one" }, { wait(2), project:tick() })
    project:write("m$", "return 'two'")
    assert.matches("^reloaded", wait(0.25))
    assert.equal("two", project:tick())
  end)

  it("confirms a save that only takes the fault back", function()
    local good = shell.read(project:path "game")
    project:write("game", "oops")
    assert.matches("^reload failed", wait(0.25))
    project:write("game", good)
    assert.matches("^reloaded", wait(0.25))
    assert.equal("", wait(2))
  end)

  it("reports a file that stays missing", function()
    os.remove(project:path "game")
    assert.matches("^reload failed[^\n]*relics%[io%]", wait(2))
    assert.equal("one", project:tick())
  end)
end)

describe("relics-lua --watch", function()
  it("brings back a failed system with the next good save", function()
    local mended = project:script("next", "world:system('talk', { run = function() print 'back' world:quit(7) end })")
    local body = "world:system('talk', { run = function() os.rename(%q, %q) error 'broken' end })"
    local game = project:script("live", body:format(mended, project:path "live"))
    local result = shell.run(shell.quote("timeout", "20", shell.interpreter, "--run", game, "--watch"))
    assert.same({ 7, "back\n" }, { result.code, result.out })
    assert.matches("live.lua:2: broken.*reloaded", result.err)
  end)
end)
