-- Paths and saves on Windows.
local helper = require "tests.spec.saves.helper"
local procedural = require "relics.addons.procedural"
local process = require "process"
local relics = require "relics"
local shell = require "tests.support.shell"

local NAME = "spiel é世🎲"

local path = helper.scratch(before_each, after_each)

local function makeFolder(folder) return assert(require("relics.platform").makeFolder(folder)) and folder end

--- Starts relics-lua, with its output going to the file `log`.
local function start(log, ...) return assert(process.start(shell.quote(shell.interpreter, ...), "NUL", log, log)) end

local function saved(file, number)
  local world = relics.newWorld()
  world:resources().number = number
  world:save(file)
  return file
end

local function numberIn(file)
  local world = relics.newWorld()
  world:load(file)
  return world:resources().number
end

describe("a script", function()
  it("finds and reloads its sibling modules, by a path with a drive, backslashes and any letters", function()
    local folder = makeFolder(path(NAME)):gsub("/", "\\")
    assert.matches("^%a:\\", folder)
    makeFolder(folder .. "\\parts")
    shell.write(folder .. "\\parts\\speed.lua", "return 1")
    local source = "local speed = require 'parts.speed' return function(world) world:resources().speed = speed end"
    local world = relics.newWorld()
    world:use(shell.write(folder .. "\\main.lua", source))
    shell.write(folder .. "\\parts\\speed.lua", "return 2")
    assert.same({ 1, 1, 2 }, { world:resources().speed, world:reload(), world:resources().speed })
  end)

  it("is one script, however its path is spelt", function()
    local file = shell.write(path "count.lua", "return function(_) end")
    local world = relics.newWorld()
    world:use(file)
    world:use((file:gsub("/", "\\")))
    world:use(file:sub(1, 1):lower() .. file:sub(2):gsub("count", "none\\..\\.\\count"))
    shell.write(file, "return function() end")
    assert.equal(1, world:reload())
  end)

  it("that is missing, or a folder, is an io error", function()
    helper.fails("io", function() relics.newWorld():use(path "é.lua") end, "é.lua", "No such file")
    helper.fails("io", function() relics.newWorld():use(path()) end, "directory")
  end)
end)

it("a path is taken apart at either slash, and keeps its drive or share", function()
  local paths = require "relics.paths"
  for given, expected in pairs {
    [ [[c:\a\..\b/c.lua]] ] = { "C:/b/c.lua", [[c:\a\..\b/]], "c.lua" },
    ["C:c.lua"] = { "C:c.lua", "C:", "c.lua" },
    [ [[\\host\share\a\c.lua]] ] = { "//HOST/SHARE/a/c.lua", [[\\host\share\a\]], "c.lua" },
    [ [[..\c.lua]] ] = { "../c.lua", [[..\]], "c.lua" },
  } do
    assert.same(expected, { paths.normalise(given), paths.folder(given), paths.name(given) })
  end
  assert.equal([[\\host\share\a]], paths.steps [[\\host\share\a\b]]())
end)

it("procedural definitions load from a folder with any letters", function()
  relics.component("Lamp", { lit = false })
  local folder = makeFolder(path(NAME))
  shell.write(folder .. "/灯.procprefab.json", '{"name": "lamp", "graph": {"components": [{"type": "Lamp"}]}}')
  assert.equal(1, (procedural.new(relics.newWorld()):loadDirectory(folder:gsub("/", "\\") .. "\\")))
end)

describe("a save", function()
  for _, ending in ipairs(helper.ENDINGS) do
    it("replaces a ." .. ending .. " with any letters in its name, and leaves nothing else", function()
      local name = NAME .. "." .. ending
      saved(path(name), 1)
      assert.equal(2, numberIn(saved(path(name):gsub("/", "\\"), 2)))
      assert.same({ name }, shell.list(path()))
    end)
  end

  it("has a path longer than MAX_PATH, in folders that it makes", function()
    local folder = path():gsub("/", "\\") .. ("\\" .. ("ü"):rep(100)):rep(3)
    relics.newWorld():saveRelic(NAME, folder)
    assert.equal(NAME, relics.listRelics(folder)[1].name)
  end)

  it("stays whole while another program holds it open, and is replaced once that lets go", function()
    local file = saved(path "save", 1)
    local script = "local world = require('relics').newWorld() world:resources().number = 3"
      .. " repeat until io.open(%q) world:save(%q)"
    local writer <close> = start(path "log", "-e", script:format(path "go", file)) -- Later it would inherit `holder`.
    local holder = assert(io.open(file))
    helper.fails("io", function() saved(file, 2) end, "cannot write")
    assert.same({ 1, { "log", "save" } }, { numberIn(file), shell.list(path()) })

    shell.write(path "go", "")
    repeat
    until shell.list(path())[1]:find "%.tmp$" or writer:wait(0.005)
    assert.is_nil(writer:wait(0.05))
    holder:close()
    assert.same({ 0, 3 }, { writer:wait(60), numberIn(file) })
  end)

  it("that is read-only is refused", function()
    local file = saved(path "save", 1)
    process.setReadOnly(file, true)
    finally(function() process.setReadOnly(file, false) end)
    helper.fails("io", function() saved(file, 2) end, "Permission denied")
    assert.equal(1, numberIn(file))
  end)

  it("refuses a device, a hidden stream, a wildcard and a name that is not UTF-8", function()
    helper.fails("io", function() saved("NUL", 1) end, "regular file")
    for _, name in ipairs { "a:b", "a?", "\xE9" } do
      helper.fails("io", function() saved(path(name), 1) end, "cannot write")
    end
    assert.same({}, shell.list(path()))
  end)

  it("stays whole when two writers race and are killed, 10 times", function()
    local script = [[
      local world = require("relics").newWorld()
      world:resources().padding = ("x"):rep(2000000)
      for i = 1, 1000 do
        world:resources().number = i
        world:save(arg[1])
        io.write("saved\n"):flush()
      end
    ]]
    local code, world = ("arg = { %q } %s"):format(path "save", script), relics.newWorld()
    for round = 1, 10 do
      do
        local logs = { shell.write(path "one", ""), shell.write(path "two", "") }
        local one <close> = start(logs[1], "-e", code)
        local two <close> = start(logs[2], "-e", code)
        while not (shell.read(logs[1]):find "^saved" and shell.read(logs[2]):find "^saved") do
          assert.is_nil(one:wait(0.005) or two:wait(0.005), shell.read(logs[1]) .. shell.read(logs[2]))
        end
        one:wait(round / 1000)
      end
      world:load(path "save")
      assert.equal(2000000, #world:resources().padding)
    end
    assert.is_true(#shell.list(path()) <= 5, "temporary files pile up")
    assert.equal(7, numberIn(saved(path "save", 7))) -- A shorter save reuses what was left.
  end)
end)
