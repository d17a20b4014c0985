-- The public face of the C libraries.
local expect = require "tests.support.expect"
local shell = require "tests.support.shell"

local headers = shell.run("find src/include bindings/include -name '*.h' | sort").out
local FLAGS =
  "-fsyntax-only -Wall -Wextra -Wpedantic -Werror -Isrc/include -Ibindings/include $(pkg-config --cflags lua5.4)"

describe("a public header", function()
  for header in headers:gmatch "[^\n]+" do
    for language, compiler in pairs { C11 = "${CC:-cc} -x c -std=c11", ["C++17"] = "${CXX:-c++} -x c++ -std=c++17" } do
      it(("compiles alone as %s: %s"):format(language, header), function()
        local twice = ('#include "%s"\n'):format(header):rep(2)
        assert.same({ code = 0, out = "", err = "" }, shell.run(("%s %s -"):format(compiler, FLAGS), twice))
      end)
    end
  end
end)

--- Compiles a program of the fixtures against the core, and runs it.
local function runFixture(compiler, name)
  local program, build = os.tmpname(), shell.quote(shell.build)
  local flags = "-Wall -Wextra -Wpedantic -Wconversion -Werror -Isrc/include tests/spec/fixtures/" .. name
  local built = shell.run(("%s %s -L%s -lrelics -o %s"):format(compiler, flags, build, program))
  local run = "LD_PRELOAD=$RELICS_PRELOAD LD_LIBRARY_PATH=%s %s"
  local result = built.code == 0 and shell.run(run:format(build, program)) or built
  os.remove(program)
  return result
end

it("a world that a C++ exception has left busy can be destroyed, and leaks nothing", function()
  local out = [[
caught; system: busy, ok, 0 bytes
caught; when: busy, ok, 0 bytes
caught; error handler: busy, ok, 0 bytes
caught; observer: busy, ok, 0 bytes
inside: busy
nested observer: busy, ok, 0 bytes
]]
  assert.same({ code = 0, err = "", out = out }, runFixture("${CXX:-c++} -std=c++17", "exceptions.cpp"))
end)

describe("RELICS_FIELD", function()
  for language, compiler in pairs { C11 = "${CC:-cc} -x c -std=c11", ["C++11"] = "${CXX:-c++} -x c++ -std=c++11" } do
    it("takes only the kinds that suit a member, as " .. language, function()
      local result = runFixture(compiler, "members.c")
      assert.same({ code = 0, err = "", out = shell.read "tests/spec/fixtures/members.txt" }, result)
    end)
  end
end)

describe("a library", function()
  local function declared(folders, ...)
    local names, text = {}, shell.run(("cat $(find %s -name '*.h')"):format(folders)).out
    for _, prefix in ipairs { "RELICS_API", ... } do
      for name in text:gmatch("\n" .. prefix .. "[^(;]-([%w_]+)%(") do
        names[name] = true
      end
    end
    return names
  end

  local function exported(library)
    local names, symbols =
      {}, shell.run(shell.quote("nm", "--dynamic", "--defined-only", shell.build .. "/" .. library))
    for name in symbols.out:gmatch " %u (%a[%w_]*)\n" do
      names[name] = true
    end
    return names
  end

  it(
    "exports what relics.h declares, and no more",
    function() expect.sameNames(declared "src/include", exported "librelics.so") end
  )

  it(
    "exports what relics_lua.h declares, and no more",
    function() expect.sameNames(declared "src/include bindings/include", exported "librelics-lua.so") end
  )

  it("has all of its functions in the C reference", function()
    local listed = {}
    for cell in shell.read("docs/c-reference.md"):match("\n## .*"):gmatch "\n|([^|]*)" do
      for name in cell:gmatch "`([%l_]+)`" do
        listed[name] = true
      end
    end
    expect.sameNames(declared("src/include bindings/include", "static inline"), listed)
  end)
end)
