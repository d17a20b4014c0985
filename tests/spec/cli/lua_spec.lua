-- relics-lua beside lua5.4: the same arguments and input must give the same output and status.
local shell = require "tests.support.shell"

describe("relics-lua, like lua5.4,", function()
  local folder

  setup(function()
    folder = shell.folder()
    shell.write(folder .. "/args.lua", "print(select('#', ...), ...) for i = -3, #arg do print(i, arg[i]) end")
    shell.write(folder .. "/greeting.lua", "return { text = 'hello' }")
    shell.write(folder .. "/fails.lua", "local function inner() error 'deep' end\ninner()")
    shell.write(folder .. "/marked.lua", "\239\187\191#!/usr/bin/env lua\r\nprint(debug.getinfo(1).currentline)\r\n")
    shell.write(folder .. "/dumped.luac", string.dump(load "print 'from bytecode'"))
  end)

  teardown(function() shell.remove(folder) end)

  local function run(program, case)
    local command = ("cd %s && %s %s %s"):format(shell.quote(folder), case.env or "", shell.quote(program), case[2])
    local result = shell.run(command, case.input)
    for _, stream in ipairs { "out", "err" } do
      local text = result[stream]:gsub(program:gsub("%p", "%%%0"), "PROGRAM")
      result[stream] = text:gsub("relics%-lua [%d.]+, on ", "")
    end
    return result
  end

  for _, case in ipairs {
    { "passes arguments to a script", "args.lua one '' -x" },
    { "keeps earlier options in arg", "-e x=1 args.lua one" },
    { "stops reading options at --", "-- args.lua --ticks" },
    { "runs -e in order", "-e 'x = 1' -e'print(x)'" },
    { "sets arg without a script", "-e 'print(#arg, arg[1])'" },
    { "lets -e edit arg", "-e 'arg[1] = 5' args.lua one" },
    { "refuses an arg that is no table", "-e 'arg = 5' args.lua" },
    {
      "finds arg through __index",
      "-e 'arg = nil setmetatable(_G, { __index = { arg = { 7 } } })' - x",
      input = "print(...)",
    },
    { "requires with -l", "-l greeting -lg=greeting -e 'print(greeting.text, g.text)'" },
    { "reads a script from -", "- one two", input = "print(...)" },
    { "reads a script from a pipe", "", input = "print 'piped'" },
    { "ignores a pipe after -e", "-e 'print(1)'", input = "print 'piped'" },
    { "shows its version", "-v" },
    { "keeps warnings off", "-e 'warn \"quiet\"'" },
    { "turns warnings on in order", "-e 'warn \"a\"' -W -e 'warn \"b\"'" },
    { "runs LUA_INIT", "-e 'print(x)'", env = "LUA_INIT='x = 1'" },
    { "prefers its version's LUA_INIT", "-e 'print(x)'", env = "LUA_INIT=x=1 LUA_INIT_5_4=x=2 LUA_INIT_5_5=x=3" },
    { "runs the file that LUA_INIT names", "-e 'print(1)'", env = "LUA_INIT=@fails.lua" },
    { "follows LUA_PATH", "-e 'print(package.path)'", env = "LUA_PATH='here/?.lua;;'" },
    {
      "ignores the environment with -E",
      "-E -l greeting -e 'print(x, package.path, package.cpath)'",
      env = "LUA_INIT='x = 1' LUA_PATH=a LUA_CPATH=b",
    },
    { "skips a byte-order mark and a #! line", "marked.lua" },
    { "runs bytecode", "dumped.luac" },
    { "loads C modules", "-e 'print(require(\"cjson\").encode { true })'" },
    { "reports a missing script", "absent.lua" },
    { "reports a syntax error", "-e 'x = = 1'" },
    { "gives a traceback", "fails.lua" },
    { "reports an error that is no string", "-e 'error {}'" },
    {
      "lets an error describe itself",
      "-e 'error(setmetatable({}, { __tostring = function() return \"mine\" end }))'",
    },
    { "exits with the script's status", "-e 'os.exit(7)'" },
    { "runs finalizers at the end", "-e 'x = setmetatable({}, { __gc = function() print \"closed\" end })'" },
    { "runs scripts at the top of the main thread", "-e 'print(select(2, coroutine.running()), debug.getinfo(3))'" },
    { "collects by generations", "-e 'print(collectgarbage \"incremental\")'" },
    { "survives a script that removes the globals", "-e 'local G = _G for k in next, G do G[k] = nil end' marked.lua" },
  } do
    it(case[1], function() assert.same(run(shell.stockLua, case), run(shell.interpreter, case)) end)
  end

  for _, args in ipairs { "-x", "-e", "-l", "-e -v", "-vx", "--nonsense" } do
    it("refuses " .. args, function()
      local theirs, ours = run(shell.stockLua, { "", args }), run(shell.interpreter, { "", args })
      assert.same({ 1, theirs.err:match "[^\n]+" }, { ours.code, ours.err:match "[^\n]+" })
    end)
  end
end)

describe("relics-lua", function()
  it("has relics built in, whatever the paths", function()
    local code = "package.path, package.cpath = '', '' print(require('relics').newWorld():count())"
    assert.same({ code = 0, out = "0\n", err = "" }, shell.relics { "-e", code })
  end)

  it("describes every option in --help", function()
    local result = shell.relics { "--help" }
    assert.equal(0, result.code)
    for option in ("-e -l -i -v -E -W --run --ticks --rate --seed --watch --load --save --profile"):gmatch "%S+" do
      assert.truthy(result.out:find("\n  " .. option, 1, true), option)
    end
  end)
end)
