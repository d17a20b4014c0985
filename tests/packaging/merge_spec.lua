-- The amalgamator keeps the meaning of files whose private names clash.
package.path = "lua/?.lua;" .. package.path
local merge = require "amalgamate.merge"
local shell = require "tests.support.shell"

--- Merges a.c, b.c and a function that prints their results, and returns what that prints and the object's symbols.
local function run(files)
  files["x/main.c"] = [[
#include <stdio.h>
int rl_a(void), rl_b(void);
int relics_main(void) { return printf("%d %d", rl_a(), rl_b()) < 0; }
]]
  local text = merge({ "x/a.c", "x/b.c", "x/main.c" }, function(path) return files[path] end)
  local folder = shell.folder()
  finally(function() shell.remove(folder) end)
  shell.write(folder .. "/all.c", text .. "int main(void) { return relics_main(); }\n")
  local commands = "cd %s && cc -Wall -Werror -c all.c && cc all.o && ./a.out && echo && nm -g --defined-only -j all.o"
  local result = shell.run(commands:format(shell.quote(folder)))
  assert.equal(0, result.code, result.err .. text)
  return result.out:match "(.-)\n(.*)"
end

describe("merging", function()
  it("separates functions, variables, types, constants and macros", function()
    local source = [[
#define SCALE %d
enum { BASE = SCALE * 10 };
typedef struct item { int value; } item;
static int total, (*hook)(item);
static int get(item one) { return one.value + BASE; }
int rl_%s(void) { hook = get; return total += hook((struct item){SCALE}); }
]]
    assert.equal("11 22", (run { ["x/a.c"] = source:format(1, "a"), ["x/b.c"] = source:format(2, "b") }))
  end)

  it("leaves members, attributes and quoted arguments alone", function()
    local files = {
      ["x/box.h"] = "#ifndef BOX_H\n#define BOX_H\nstruct box { char pad, count; };\n#endif\n",
      ["x/a.c"] = [[
#include "box.h"
#include <stddef.h>
static int count(struct box *box) { return box->count + (int)offsetof(struct box, count); }
int rl_a(void) { return count(&(struct box){.count = 4}); }
]],
      ["x/b.c"] = [[
#include "box.h"
#define LENGTH(name) (int)(sizeof #name - 1)
struct local { int unused, count[2]; };
static int count = 1, unused __attribute__((unused));
int rl_b(void) { return LENGTH(count) + (struct local){.count = {count}}.count[0]; }
]],
    }
    assert.equal("5 6", (run(files)))
  end)

  it("gives each includer its own copy of a template, with the names that it pastes", function()
    local files = {
      ["x/ops.h"] = [[
#ifndef OPS_H
#define OPS_H
#define OP(name, value) static int op_##name(void) { return value * WIDTH; }
#define HELPER(name) static int name(void) { return op_ONE(); }
OP(ONE, 1)
HELPER(first)
int ENTRY(void) { return first(); }
#endif
]],
      ["x/a.c"] = '#define WIDTH 2\n#define ENTRY rl_a\n#include "ops.h"\n',
      ["x/b.c"] = '#define WIDTH 8\n#define ENTRY rl_b\n#include "ops.h"\n',
    }
    assert.equal("2 8", (run(files)))
  end)

  it("keeps clear of system headers, and includes a header again after a branch that is not taken", function()
    local files = {
      ["x/limit.h"] = "#ifndef LIMIT_H\n#define LIMIT_H\nenum { LIMIT = 7 };\n#endif\n",
      ["x/a.c"] = '#if 0\n#include "limit.h"\n#endif\nstatic int puts = 3;\nint rl_a(void) { return puts; }\n',
      ["x/b.c"] = '#include "limit.h"\nint rl_b(void) { return LIMIT; }\n',
    }
    assert.equal("3 7", (run(files)))
  end)

  it("keeps private symbols out of the link", function()
    local output, symbols = run {
      ["x/a.c"] = "const int rl_table[] = {1, 2};\nint rl_a(void) { return rl_table[0]; }\n",
      ["x/b.c"] = "extern const int rl_table[];\nint rl_b(void) { return rl_table[1]; }\n",
    }
    assert.equal("1 2", output)
    assert.equal("main\nrelics_main\nrelics_private_rl_table\n", symbols)
  end)
end)
