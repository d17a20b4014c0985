-- Meson's configure step: which Lua it chooses, and what it says of a dependency that is missing or unsupported.
local json = require "relics.json"
local shell = require "tests.support.shell"

local folder
before_each(function() folder = shell.folder() end)
after_each(function() shell.remove(folder) end)

--- Configures with only these packages known to pkg-config, which are given as versions by name.
local function configure(packages, ...)
  for name, version in pairs(packages) do
    local text = ("Name: Lua\nDescription: Lua\nVersion: %s\nCflags: -DFROM_%s\n"):format(
      version,
      version:gsub("%.", "_")
    )
    shell.write(("%s/%s.pc"):format(folder, name), text)
  end
  local environment = shell.quote("env", "-u", "PKG_CONFIG_PATH", "PKG_CONFIG_LIBDIR=" .. folder, "CMAKE=false")
  return shell.run(environment .. " " .. shell.quote("meson", "setup", folder .. "/build", ...))
end

local function refuses(message, ...)
  local result = configure(...)
  assert.not_equal(0, result.code)
  assert.matches(message, result.out:match "ERROR: [^\n]*" or result.out, 1, true)
end

--- Checks the release of Lua that the bindings are compiled with, and where the module is installed.
local function chooses(release, ...)
  local result = configure(...)
  assert.equal(0, result.code, result.out)
  local commands = shell.read(folder .. "/build/compile_commands.json")
  for found in commands:gmatch "FROM_([%d_]+)" do
    assert.equal(release, (found:gsub("_", ".")))
  end
  assert.matches("FROM_", commands)
  local installed = json.decode(shell.read(folder .. "/build/meson-info/intro-installed.json"))
  local module = installed[folder .. "/build/bindings/module/relics.so"]
  assert.equal(("/usr/local/lib/lua/%s/relics.so"):format(release:sub(1, 3)), module)
end

--- Makes the scratch folder look like Lua's sources, and returns the option that names it.
local function sources(header)
  shell.write(folder .. "/lua.h", header)
  shell.write(folder .. "/lapi.c", "")
  return "-Dlua_source=" .. folder
end

describe("configuring", function()
  local BOTH = { lua = "5.4.8", ["lua5.5"] = "5.5.0" }

  it("takes Lua 5.4 before 5.5", function() chooses("5.4.8", BOTH) end)
  it("takes Lua 5.5 when asked to", function() chooses("5.5.0", BOTH, "-Dlua_version=5.5") end)
  it("takes Lua 5.5 when there is no 5.4", function() chooses("5.5.1", { lua = "5.5.1", ["lua5.3"] = "5.3.6" }) end)
  it("needs no Lua for the core alone", function() assert.equal(0, configure({}, "-Dlua=disabled").code) end)
end)

describe("configuring stops", function()
  it("without Lua", function() refuses("needs Lua 5.4 or 5.5, but found no Lua", {}) end)
  it("with Lua 5.3", function() refuses("found only lua5.3 5.3.6", { ["lua5.3"] = "5.3.6" }) end)
  it("with LuaJIT", function() refuses("found only luajit 2.1.0", { luajit = "2.1.0" }) end)

  it(
    "without the Lua that was asked for",
    function() refuses("needs Lua 5.5, but found only lua 5.4.8", { lua = "5.4.8" }, "-Dlua_version=5.5") end
  )

  it("with a folder that holds no Lua", function() refuses(folder .. "/lua.h", {}, "-Dlua_source=" .. folder) end)

  it(
    "with the sources of Lua 5.3",
    function() refuses("lua_source holds Lua 5.3", {}, sources "#define LUA_VERSION_NUM 503\n") end
  )

  it("with the sources of LuaJIT", function()
    shell.write(folder .. "/luajit.h", "")
    refuses("lua_source holds LuaJIT", {}, "-Dlua_source=" .. folder)
  end)

  it("with a Lua whose numbers have 32 bits", function()
    local header = "#define LUA_VERSION_NUM 504\ntypedef int lua_Integer;\ntypedef float lua_Number;\n"
    refuses("64-bit integers and floats", {}, sources(header))
  end)

  it(
    "with a folder that holds no lua-cjson",
    function() refuses(folder .. "/lua_cjson.c", { lua = "5.4.8" }, "-Dcjson_source=" .. folder) end
  )

  local hasLibrary = shell.run("cc -print-file-name=liblua5.5-cjson.so").out:find "/"
  local test = hasLibrary and pending or it
  test(
    "without the library of lua-cjson",
    function() refuses("needs the library lua5.5-cjson", { lua = "5.5.0" }, "-Dcjson=enabled") end
  )

  test = shell.run("cc -dumpmachine").out:find "^x86_64" and it or pending
  test("with x87 arithmetic", function() refuses("x87 arithmetic", {}, "-Dc_args=-mfpmath=387") end)
end)

it("./dev cross names its targets when it is given another", function()
  local result = shell.run "./dev cross amiga"
  assert.equal(1, result.code)
  assert.matches("unknown target 'amiga'; say one of: arm64 lua55 wasm windows x86-32", result.err, 1, true)
end)
