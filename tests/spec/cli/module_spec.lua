-- relics.so in a stock lua5.4.
local shell = require "tests.support.shell"

local MODULE = shell.build .. "/bindings/module/relics.so"

local function stockLua(...)
  local preload = "LD_PRELOAD=" .. (os.getenv "RELICS_PRELOAD" or "")
  return shell.run(
    shell.quote("env", preload, "LUA_CPATH=" .. MODULE:gsub("relics%.so$", "?.so;;"), shell.stockLua, ...)
  )
end

describe("the module", function()
  it(
    "compiles systems in a stock interpreter",
    function()
      assert.same(
        { code = 0, out = "Hello from (3.0, 4.0).\nThe system ran compiled.\n", err = "" },
        stockLua "examples/hello.lua"
      )
    end
  )

  it("mends the buffers of a Lua that once ran out of memory while it made its first", function()
    local code = "debug.getregistry()['_UBOX*'] = {} require 'relics' print(#('x'):rep(100000))"
    assert.same({ code = 0, out = "100000\n", err = "" }, stockLua("-e", code))
  end)

  it("brings no second copy of Lua", function()
    local libraries = shell.run(shell.quote("readelf", "--dynamic", MODULE)).out
    assert.matches("NEEDED", libraries)
    assert.not_matches("liblua", libraries)
  end)

  for name, public in pairs(require("relics.native").builtins) do
    if public then
      it(
        "gives " .. name .. " before relics is required",
        function()
          assert.same(
            { code = 0, out = "table\n", err = "" },
            stockLua("-e", ("print(type((require %q)))"):format(name))
          )
        end
      )
    end
  end
end)
