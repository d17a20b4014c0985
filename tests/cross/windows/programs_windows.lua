-- The interpreter, the module, the libraries and the kernels on Windows.
local helper = require "tests.spec.saves.helper"
local platform = require "relics.platform"
local process = require "process"
local relics = require "relics"
local shell = require "tests.support.shell"

local PROGRAMS = shell.build .. "/../tests/cross/windows/"
local PATIENCE = 60 -- seconds

-- Wine gives a program on a pseudoconsole no standard streams, and closes that console at a typed Ctrl-C. So another
-- program there opens the streams, and sends Ctrl-C whenever a file appears.
local RELAY = [[
  local process = require "process"
  local child = process.start(%q, "CONIN$", "CONOUT$", "CONOUT$")
  while not child:wait(0.02) do
    if os.remove(%q) then process.sendCtrlC() end
  end
  os.exit(child:wait(0))
]]

local path = helper.scratch(before_each, after_each)

local function succeeds(out, ...) assert.same({ code = 0, out = out, err = "" }, shell.run(shell.quote(...))) end

local function game(body, name)
  return shell.write(path(name or "game.lua"), ("return function(world) %s end"):format(body))
end

local function ctrlC() shell.write(path "ctrl-c", "") end

--- Runs relics-lua on a console. Each step is `{ pattern, keys }`: it waits for new output that matches, and then
--- types, or calls a function. Returns the exit status.
local function converse(args, steps)
  local relay = RELAY:format(shell.quote(shell.interpreter, table.unpack(args)), path "ctrl-c")
  local child <close> = assert(process.startOnConsole(shell.quote(shell.interpreter, "-e", relay)))
  local screen, deadline = "", platform.seconds() + PATIENCE
  for _, step in ipairs(steps) do
    local after
    while not after do
      assert(platform.seconds() < deadline, ("%q never appeared in %q"):format(step[1], screen))
      child:wait(0.02)
      screen = (screen .. child:read()):gsub("\27%[[?%d;]*%a", "")
      after = screen:match(step[1] .. "(.*)")
    end
    screen = after
    if type(step[2]) == "function" then
      step[2]()
    elseif step[2] then
      child:type(step[2])
    end
  end
  return child:wait(PATIENCE)
end

describe("relics-lua.exe", function()
  it("takes arguments, scripts and Lua's own files with any letters", function()
    local script = shell.write(path "é世.lua", "print(#arg[1], arg[1], arg[2], io.open(arg[0]):read(5))")
    succeeds('9\té世🎲\ta "b" c\\\tprint\n', shell.interpreter, script, "é世🎲", 'a "b" c\\')
  end)

  it("runs a game from a path with backslashes, saves it, loads it and profiles it", function()
    shell.write(path "step.lua", "return 2")
    local run = "local r = world:resources() r.n = (r.n or 0) + require 'step' print(r.n)"
    local file = game(("world:system('count', { run = function() %s end })"):format(run)):gsub("/", "\\")
    succeeds("2\n4\n", shell.interpreter, "--run", file, "--ticks", 2, "--save", path "é.json")
    local out = shell.relics({ "--run", file, "--ticks", 1, "--load", path "é.json", "--profile" }).out
    assert.matches("^6\n.*count", out)
    assert.matches("^relics%-lua.exe: ", shell.relics({ "--run", path "none.lua" }).err)
  end)

  it("keeps the pace of --rate", function()
    local run = "world:resources().n = (world:resources().n or 0) + 1 if world:resources().n > 50 then world:quit() end"
    local file, start = game(("world:system('n', { run = function() %s end })"):format(run)), platform.seconds()
    succeeds("", shell.interpreter, "--run", file, "--rate", 50)
    assert.is_true(platform.seconds() - start >= 1)
  end)

  it("reloads under --watch, runs on after a syntax error, and saves at Ctrl-C", function()
    local function version(word)
      return function() game(("world:resources().word = %q print(%q)"):format(word, word), "世.lua") end
    end
    version "first"()
    local code = converse({ "--run", path "世.lua", "--watch", "--save", path "save" }, {
      { "first", function() game("(", "世.lua") end },
      { "failed", version "second" },
      { "reloaded", ctrlC },
    })
    local world = relics.newWorld()
    world:load(path "save")
    assert.same({ 0, "second" }, { code, world:resources().word })
  end)

  it("abandons a tick that never ends at the second Ctrl-C", function()
    local file = game "world:system('spin', { run = function() print 'spinning' while true do end end })"
    assert.equal(1, converse({ "--run", file }, { { "spinning", ctrlC }, { "abandons", ctrlC }, { "interrupted!" } }))
  end)

  it(
    "fails a counted run that Ctrl-C cuts short",
    function()
      assert.equal(130, converse({ "--run", game "print 'begun'", "--ticks", 1 << 40 }, { { "begun", ctrlC } }))
    end
  )

  it("has a REPL that reads and shows any letters, survives Ctrl-C, and leaves at Ctrl-Z", function()
    local code = converse({}, {
      { ">", "#'é世' * 111, utf8.char(0xFC, 0x416)\r" },
      { "555.*üЖ", "print(6 * 7) while true do end\r" },
      { "42", ctrlC },
      { "interrupted!.*>", "\26\r" },
    })
    assert.equal(0, code)
  end)
end)

it("relics.dll compiles systems, and gives addons, in a stock lua.exe", function()
  local cpath = ("package.cpath = %q"):format(shell.build .. "/../bindings/module/?.dll")
  local lua = PROGRAMS .. "lua.exe"
  succeeds("Hello from (3.0, 4.0).\nThe system ran compiled.\n", lua, "-e", cpath, "examples/hello.lua")
  succeeds("table\n", lua, "-e", cpath, "-e", "print(type((require 'relics.addons.spatial')))")
end)

describe("a host", function()
  for _, linking in ipairs { "dll", "static" } do
    it("reads and saves by UTF-8 paths, whatever its code page: " .. linking, function()
      local folder = path "spiel é世"
      assert(platform.makeFolder(folder))
      shell.write(folder .. "/größe.lua", "return 7")
      local body =
        "print((require 'größe')) world:saveRelic('ü', %q) print(require('relics').listRelics(%q)[1].name)"
      game(body:format(folder, folder), "spiel é世/main.lua")
      succeeds("7\nü\n", PROGRAMS .. "host-" .. linking .. ".exe", path())
      assert.same({ "größe.lua", "main.lua", "ü.json" }, shell.list(folder))
    end)
  end

  it("keeps its Lua's own square roots, if those are inexact", function()
    assert(platform.makeFolder(path "spiel é世"))
    local body = [[
      local Root = require("relics").component("Root", { x = 0x1.fffffffffffffp-1 })
      local entity = world:spawn(Root)
      world:spawnMany(5000, Root)
      local roots = world:query(Root)
      world:system("roots", { query = roots, each = function(_, root) root.x = math.sqrt(root.x) end })
      world:afterTick(function() print(entity:get(Root).x == 1, math.sqrt(0x1.fffffffffffffp-1) == 1) end)
    ]]
    game(body, "spiel é世/main.lua")
    succeeds("true\ttrue\n", PROGRAMS .. "host-static.exe", path())
    succeeds("false\tfalse\n", PROGRAMS .. "host-dll.exe", path())
  end)

  it("stops a script that spends its budget's time in few instructions", function()
    assert(platform.makeFolder(path "spiel é世"))
    local spin = "local a, b = ('x'):rep(1 << 24), ('x'):rep(1 << 24) while a == b do end"
    game(("world:system('spin', { run = function() %s end })"):format(spin), "spiel é世/main.lua")
    local start = platform.seconds()
    assert.matches("relics[limit]", shell.run(shell.quote(PROGRAMS .. "host-dll.exe", path())).err, 1, true)
    assert.is_true(platform.seconds() - start < PATIENCE) -- Its instructions alone would last half an hour.
  end)

  it("imports our DLLs only if it is not static, and no DLL of MinGW's", function()
    local static = shell.read(PROGRAMS .. "host-static.exe")
    assert.truthy(shell.read(PROGRAMS .. "host-dll.exe"):find "relics%-lua%-0%.dll")
    assert.falsy(static:find "relics%-lua%-0%.dll" or static:find "lua54%.dll" or static:find "lib[%w_-]+%.dll")
  end)

  it("links the core's DLL alone", function()
    local result = shell.run(shell.quote(PROGRAMS .. "core-dll.exe"))
    assert.same({ 0, "" }, { result.code, result.err })
  end)
end)

describe("kernels", function()
  local Root = relics.component("Root", { x = 0.0, y = 0.0 })

  local sin, sqrt = math.sin, math.sqrt -- Kernels cannot read the globals that busted gives a spec.

  local function rootsOf(options)
    local world = relics.newWorld(options)
    world:spawnMany(200000, Root)
    world:query(Root):each(function(_, root) root.x = world:random() * 1000 end)
    local system = world:system("roots", {
      query = world:query(Root),
      each = function(_, root) root.y = sqrt(root.x) + sin(root.x) end,
    })
    for _ = 1, 3 do
      world:tick(1)
    end
    return world, system:stats().tier
  end

  it("use AVX2 if the processor has it", function()
    local has, uses = shell.run(shell.quote(PROGRAMS .. "isa.exe")).out:match "(%d) (%d)"
    assert.equal(assert(has), uses)
  end)

  it("give the interpreter's square roots and sines in every tier, and on threads", function()
    local expected = rootsOf({ compile = "never" }):hash()
    local scalar, scalarTier = rootsOf { compile = "scalar" }
    assert.same({ expected, "scalar" }, { scalar:hash(), scalarTier })
    local before = process.countThreads()
    local world, tier = rootsOf { threads = 4 }
    assert.same({ expected, "vector", before + 3 }, { world:hash(), tier, process.countThreads() })
    world:close()
    assert.equal(before, process.countThreads())
  end)
end)
