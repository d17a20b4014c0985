-- Running a game from the command line: --run, --watch, --save, --load and signals.
local shell = require "tests.support.shell"
local terminal = require "tests.spec.cli.terminal"

local folder, games = shell.folder(), 0
teardown(function() shell.remove(folder) end)

--- Writes a game whose function has that body, and returns its path.
local function game(body)
  games = games + 1
  local source = 'local relics = require "relics"\nreturn function(world)\n%s\nend\n'
  return shell.write(("%s/game%d.lua"):format(folder, games), source:format(body))
end

--- A game that runs `body` on every tick, with `dt` at hand.
local function ticking(body) return game(("world:system('s', { run = function(_, dt) %s end })"):format(body)) end

--- Lua code that sends a signal to its own process.
local function signal(name) return ("io.popen('kill -%s $PPID'):close()"):format(name) end

local COUNTER = [[
local Count = relics.component("Count", { n = 0 })
world:once("start", function() world:spawn(Count) print "spawned" end)
world:system("count", { query = world:query(Count), each = function(_, count) count.n = count.n + 1 end })
world:system("show", { run = function() print(world:epoch(), world:query(Count):column(Count, "n"):sum()) end })]]

describe("--run", function()
  it("ticks as often as --ticks says", function()
    local result = shell.relics { "--run", ticking "print(world:epoch(), dt == 1 / 60)", "--ticks", "2" }
    assert.same({ code = 0, out = "1\ttrue\n2\ttrue\n", err = "" }, result)
  end)

  it(
    "only loads the game for --ticks 0",
    function() assert.equal("spawned\n", shell.relics({ "--ticks=0", "--run=" .. game(COUNTER) }).out) end
  )

  it(
    "takes dt from --rate, and does not wait under --ticks",
    function()
      assert.equal(
        "1000.0\n1000.0\n",
        shell.relics({ "--run", ticking "print(dt)", "--rate", "0.001", "--ticks", "2" }).out
      )
    end
  )

  it("waits between ticks without --ticks", function()
    local now = require("system").monotime
    local start = now()
    local result = shell.relics { "--run", ticking "if world:epoch() == 6 then world:quit() end", "--rate", "20" }
    assert.equal(0, result.code)
    assert.is_true(now() - start >= 0.25)
  end)

  it("exits after the tick with the code of world:quit", function()
    local result = shell.relics { "--run", ticking "world:quit(9) print 'last'", "--ticks", "5" }
    assert.same({ code = 9, out = "last\n", err = "" }, result)
  end)

  it("seeds the world", function()
    local path = game "print(world:random(1 << 40))"
    local function draw(seed) return shell.relics({ "--run", path, "--ticks", "0", "--seed", seed }).out end
    assert.equal(require("relics").newWorld({ seed = -7 }):random(1 << 40) .. "\n", draw "-7")
    assert.not_equal(draw "1", draw "2")
  end)

  it("runs -e first, and gives the game what follows --", function()
    local result =
      shell.relics { "-e", "x = 5", "--run", game "print(x, arg[1], arg[2])", "--ticks", "0", "--", "a", "-b" }
    assert.equal("5\ta\t-b\n", result.out)
  end)

  it("lets the game require the modules beside it", function()
    shell.write(folder .. "/neighbour.lua", "return 'next door'")
    assert.equal("next door\n", shell.relics({ "--run", game "print((require 'neighbour'))", "--ticks", "0" }).out)
  end)

  it("reports a module of the game that one along package.path shadows, unless they are alike", function()
    local elsewhere, path = shell.folder(), game "print((require 'shaded'))"
    finally(function() shell.remove(elsewhere) end)
    local own = shell.write(folder .. "/shaded.lua", "return 'own'")
    local function runIn(current, ...)
      return shell.run(("cd %s && %s"):format(shell.quote(current), shell.quote(shell.interpreter, ...)))
    end
    shell.write(elsewhere .. "/shaded.lua", "return 'other'")
    local err = ("relics-lua: module 'shaded' is ./shaded.lua, along package.path, which shadows %s\n"):format(own)
    assert.same({ code = 0, out = "other\n", err = err }, runIn(elsewhere, "--run", path, "--ticks", "0"))
    assert.equal(
      shell.build .. "/" .. err,
      runIn(elsewhere, "-e", ("require('relics').newWorld():use %q"):format(path)).err
    )
    assert.same({ code = 0, out = "own\n", err = "" }, runIn(folder, "--run", path, "--ticks", "0"))
    shell.write(elsewhere .. "/shaded.lua", "error 'broken'")
    assert.matches("shadows.*broken", runIn(elsewhere, "--run", path, "--ticks", "0").err)
  end)

  it(
    "unloads the game at the end",
    function()
      assert.equal(
        "bye\n",
        shell.relics({ "--run", game "world:onUnload(function() print 'bye' end)", "--ticks", "1" }).out
      )
    end
  )

  it("reports a failing system by name and line, with none of its own frames", function()
    local path = ticking "error 'broken'"
    local result = shell.relics { "--run", path, "--ticks", "3" }
    assert.equal(1, result.code)
    assert.truthy(result.err:find(path .. ":3: broken", 1, true), result.err)
    assert.matches("'s'", result.err)
    assert.not_matches("relics%.cli", result.err)
    assert.equal(1, select(2, result.err:gsub("stack traceback", "")))
  end)

  it("reports a game that cannot be used", function()
    for path, cause in pairs {
      [folder .. "/absent.lua"] = "absent%.lua",
      [game "x = = 1"] = "game%d+%.lua:3:",
      [shell.write(folder .. "/plain.lua", "return 1")] = "function",
    } do
      local result = shell.relics { "--run", path }
      assert.equal(1, result.code)
      assert.matches(cause, result.err)
    end
  end)

  for args, problem in pairs {
    ["--run"] = "--run needs a file name",
    ["--run --ticks 1"] = "--run needs a file name",
    ["--run g --ticks"] = "--ticks needs a whole number, 0 or more",
    ["--run g --ticks -1"] = "--ticks needs a whole number, 0 or more, not '-1'",
    ["--run g --ticks 1.5"] = "--ticks needs a whole number, 0 or more, not '1.5'",
    ["--run g --rate 0"] = "--rate needs a number from 0.001 to 1000000, not '0'",
    ["--run g --seed x"] = "--seed needs a whole number, not 'x'",
    ["--run g --inspect 65536"] = "--inspect needs a port from 0 to 65535, not '65536'",
    ["--run g --watch=yes"] = "--watch takes no value",
    ["--run g --run h"] = "--run is given twice",
    ["--run g extra"] = "unexpected 'extra'; arguments for the game go after --",
    ["--run g -i"] = "-i and --run cannot be combined",
    ["--ticks 5 g"] = "--ticks needs --run GAME",
  } do
    it("refuses " .. args, function()
      local err = ("relics-lua: %s\nTry 'relics-lua --help'.\n"):format(problem)
      assert.same({ code = 1, out = "", err = err }, shell.run(shell.quote(shell.interpreter) .. " " .. args))
    end)
  end
end)

it(
  "a game that is started without --run gets a hint",
  function() assert.equal(0, terminal.converse({ game "" }, { { "start it with %-%-run", "" } }).code) end
)

describe("--watch", function()
  it("reloads a saved file, reports a failing system, and recovers", function()
    local path = game ""
    local function save(body)
      return function() assert(os.rename(ticking(body), path)) end
    end
    save "if world:epoch() == 1 then print 'first version' end"()
    local screen = terminal.converse({ "--run", path, "--watch" }, {
      { "first version", save "x = = 1" },
      { "%.lua:3: unexpected symbol", save "error 'second version'" },
      { "%.lua:3: second version", save "world:quit(4)" },
    })
    assert.equal(4, screen.code)
  end)
end)

describe("a signal", function()
  for _, name in ipairs { "INT", "TERM" } do
    it(name .. " ends an endless run after its tick", function()
      local result = shell.relics { "--run", ticking(signal(name) .. " print 'finished'"), "--profile" }
      assert.equal(0, result.code)
      assert.matches("^finished\nsystem .*\n1 tick, ", result.out)
    end)
  end

  it("leaves a counted run unfinished", function()
    local result = shell.relics { "--run", ticking(signal "INT"), "--ticks", "100" }
    assert.same({ code = 130, out = "", err = "relics-lua: interrupted after 1 of 100 ticks\n" }, result)
  end)

  it("raises an error in a plain script", function()
    local result = shell.relics { "-e", signal "INT" .. " while true do end" }
    assert.equal(1, result.code)
    assert.matches("interrupted!", result.err)
  end)

  it("abandons a tick that never ends, the second time", function()
    local screen = terminal.converse({ "--run", ticking "print 'stuck' while true do end" }, {
      { "stuck", "\3" },
      { "waiting for the tick", "\3" },
      { "interrupted!", "" },
    })
    assert.equal(1, screen.code)
  end)
end)

describe("a long counted run", function()
  it("shows its progress on a terminal", function()
    local screen = terminal.converse({ "--run", ticking "", "--ticks", "1e15" }, {
      { "tick %d+ of 1000000000000000 %(0%%%)", "\3" },
      { "interrupted after %d+ of", "" },
    })
    assert.equal(130, screen.code)
  end)

  it("shows none elsewhere", function()
    local result = shell.relics { "--run", ticking "require('system').sleep(0.4)", "--ticks", "4" }
    assert.same({ code = 0, out = "", err = "" }, result)
  end)
end)

describe("--save and --load", function()
  for _, name in ipairs { "save.json", "save.bin" } do
    it("carry on through " .. name .. ", without running `once` again", function()
      local path, save = game(COUNTER), folder .. "/" .. name
      assert.equal("spawned\n1\t1.0\n", shell.relics({ "--run", path, "--ticks", "1", "--save", save }).out)
      assert.equal("2\t2.0\n", shell.relics({ "--run", path, "--ticks", "1", "--load", save, "--save", save }).out)
      assert.equal("3\t3.0\n", shell.relics({ "--run", path, "--ticks", "1", "--load", save }).out)
    end)
  end

  it("save after Ctrl-C", function()
    local save = folder .. "/stopped.json"
    assert.equal(0, shell.relics({ "--run", ticking(signal "INT"), "--save", save }).code)
    assert.equal("2\n", shell.relics({ "--run", ticking "print(world:epoch())", "--ticks", "1", "--load", save }).out)
  end)

  it("leave the old file alone when the load or the game fails", function()
    local save = shell.write(folder .. "/kept.json", "{ damaged")
    local result = shell.relics { "--run", game(COUNTER), "--ticks", "1", "--load", save, "--save", save }
    assert.same({ 1, "" }, { result.code, result.out })
    assert.matches("relics%[bad_file%]", result.err)
    assert.equal(1, shell.relics({ "--run", ticking "error()", "--save", save }).code)
    assert.equal("{ damaged", shell.read(save))
  end)

  it("refuse a place that cannot be written before the game starts", function()
    for _, save in ipairs { folder .. "/absent/save.json", folder } do
      local result = shell.relics { "--run", game(COUNTER), "--ticks", "1", "--save", save }
      assert.same({ 1, "" }, { result.code, result.out })
      assert.matches(("cannot write '%s'"):format(save), result.err, 1, true)
    end
  end)
end)

it("--run reports the error of a clean-up, and the one that ended the game too", function()
  local cleanup = "world:onUnload(function() error 'untidy' end)"
  local result = shell.relics { "--run", game(cleanup .. " world:afterTick(function() error 'broken' end)") }
  assert.equal(1, result.code)
  assert.matches("broken.*untidy", result.err)
  assert.equal(1, shell.relics({ "--run", game(cleanup), "--ticks", "1" }).code)
end)

it("--run unloads its game however that ends", function()
  for ending, code in pairs { ["world:quit()"] = 0, ["error()"] = 1, ["world:unuse(arg[0]) world:quit()"] = 0 } do
    local body = "world:onUnload(function() print 'bye' end)"
      .. (" world:system('s', { run = function() world:afterTick(function() %s end) end })"):format(ending)
    local result = shell.relics { "--run", game(body) }
    assert.same({ code, "bye\n" }, { result.code, result.out })
  end
end)
