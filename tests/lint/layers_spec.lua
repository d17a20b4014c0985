-- The check of layers finds each kind of breach, in small made-up trees.
local layers = require "tests.lint.layers"

local function check(sources, exceptions) return layers.check(sources, exceptions or {}) end

local TICK = "\nrelics_status relics_world_tick(relics_world *world,\n    double dt) {\n    return 0;\n}\n"

describe("the check of layers", function()
  it(
    "accepts includes and calls that point down",
    function()
      assert.same(
        {},
        check {
          ["src/base/heap.h"] = "\nvoid *rl_alloc(size_t size);\n",
          ["src/base/heap.c"] = '#include "src/base/heap.h"\nvoid *rl_alloc(size_t size) {\n}\n',
          ["src/world/set.c"] = '#include "src/base/heap.h"\nstatic void f(void) {\n    rl_alloc(1);\n}\n',
        }
      )
    end
  )

  it("finds an include that points up, however its path is written", function()
    for _, name in ipairs { "src/query/query.h", "../query/query.h" } do
      assert.same(
        { "src/world/set.c: uses src/query/query.h, of the higher layer src/query/" },
        check { ["src/query/query.h"] = "", ["src/world/set.c"] = ('#include "%s"\n'):format(name) }
      )
    end
  end)

  it(
    "finds a call that points up, even through a public header",
    function()
      assert.same(
        { "src/world/set.c: uses relics_world_tick, of the higher layer src/schedule/" },
        check { ["src/schedule/tick.c"] = TICK, ["src/world/set.c"] = "    f('\"', relics_world_tick(w, 1));" }
      )
    end
  )

  it("ignores comments, strings and static functions", function()
    local text = '/* relics_world_tick, OP_ADD */ f("\\" relics_world_tick"); // OP_ADD\n    run();'
    local tick = TICK .. "\nstatic void run(void) {\n}\n"
    assert.same({}, check { ["src/schedule/tick.c"] = tick, ["src/world/set.c"] = text })
  end)

  it("allows an exception to its own file alone, and reports one that is not needed", function()
    local call = "    relics_world_tick(w, 1);"
    assert.same(
      {
        "src/world/commit.c: uses relics_world_tick, of the higher layer src/schedule/",
        "src/world/set.c: no longer needs its exception for rl_gone",
      },
      check(
        { ["src/schedule/tick.c"] = TICK, ["src/world/set.c"] = call, ["src/world/commit.c"] = call },
        { ["src/world/set.c"] = { "relics_world_tick", "rl_gone" } }
      )
    )
  end)

  it(
    "finds a header that declares another folder's function",
    function()
      assert.same(
        { "src/snapshot/snapshot.h: declares relics_world_tick, which belongs to src/schedule/tick.c" },
        check { ["src/schedule/tick.c"] = TICK, ["src/snapshot/snapshot.h"] = "\nint relics_world_tick(void);\n" }
      )
    end
  )

  it(
    "keeps Lua out of the core",
    function()
      assert.same(
        {
          "src/base/map.c: includes lua5.4/lauxlib.h, but the core must build without Lua",
          "src/type/type.c: uses bindings/include/relics_lua.h, of the higher layer bindings/include/",
        },
        check {
          ["src/base/map.c"] = "#include <lua5.4/lauxlib.h>",
          ["src/type/type.c"] = "#include <relics_lua.h>",
          ["bindings/include/relics_lua.h"] = "#include <lua.h>",
        }
      )
    end
  )

  it(
    "keeps opcodes in their folder",
    function()
      assert.same(
        { "bindings/compiler/vector/number.c: names Lua's opcode OP_ADD outside bindings/compiler/bytecode/" },
        check {
          ["bindings/compiler/bytecode/decode.c"] = "    case OP_ADD:",
          ["bindings/compiler/vector/number.c"] = "    f(OP_ADD, RL_OP_FADD);",
        }
      )
    end
  )

  it(
    "keeps addons to the public headers",
    function()
      assert.same(
        { "addons/spatial/index.c: includes src/base/heap.h, but addons use the public headers alone" },
        check {
          ["src/base/heap.h"] = "",
          ["src/include/relics.h"] = "",
          ["addons/spatial/index.c"] = '#include <relics.h>\n#include "../../src/base/heap.h"',
        }
      )
    end
  )

  it(
    "keeps the bindings out of the stage",
    function()
      assert.same(
        { "bindings/api/spawn.c: reaches into the world's stage; call a function of the core instead" },
        check { ["bindings/api/spawn.c"] = "    core->stage.depth++;", ["src/world/set.c"] = "    w->stage.depth++;" }
      )
    end
  )

  it(
    "finds a file in no layer",
    function() assert.same({ "bindings/loose.c: is in no layer" }, check { ["bindings/loose.c"] = "" }) end
  )
end)
