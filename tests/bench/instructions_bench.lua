-- Instructions for single calls, from C (calls.c) and from Lua (calls.lua). Callgrind counts them, so they are exact.
local shell = require "tests.support.shell"

local function countLines(text) return select(2, text:gsub("\n", "")) end

--- Runs callgrind with more arguments. They name the C function that the program calls before and after each row, and
--- then the program. Returns the instructions for an item of each row, by name.
local function count(...)
  local folder, counts = shell.folder(), {}
  local output = "--callgrind-out-file=" .. folder .. "/out"
  local result = shell.run(shell.quote("valgrind", "-q", "--tool=callgrind", output, ...))
  -- The program may also call that function as it starts, so the rows have the last of the numbered files.
  local dump = countLines(shell.run(shell.quote("find", folder, "-name", "out.*")).out) - 2 * countLines(result.out)
  for name, items in (result.code == 0 and result.out or ""):gmatch "(%S+)%s+(%d+)\n" do
    dump = dump + 2
    counts[name] = shell.read(folder .. "/out." .. dump):match "\nsummary: (%d+)" / items
  end
  shell.remove(folder)
  assert(result.code == 0, result.err)
  return counts
end

local CALLS = shell.build .. "/tests/calls_bench"
local rows = {}

--- Adds rows, each a name and a target, that one run of a program counts.
local function add(prefix, unit, targets, ...)
  local command, counts = { ... }, nil
  for _, target in ipairs(targets) do
    local function run()
      counts = counts or count(table.unpack(command))
      assert(counts[target[1]] > 0, "nothing was counted")
      return counts[target[1]]
    end
    table.insert(rows, { name = prefix .. target[1], unit = unit, atMost = target[2], exact = true, run = run })
  end
end

add("core-", "instructions a call", {
  { "spawn-empty", 150 },
  { "spawn", 520 },
  { "get", 90 },
  { "set", 165 },
  { "write", 80 },
  { "add-staged", 1100 },
  { "add-observed", 1400 },
  { "remove-observed", 1250 },
}, "--dump-before=mark", CALLS)

add("core-", "instructions inside the call", {
  { "step", 130 },
  { "step-writes", 130 },
  { "iter-column", 20 },
}, "--dump-before=mark", "--toggle-collect=relics_iter_next", "--toggle-collect=relics_iter_column", CALLS)

add("lua-", "instructions an entity", {
  { "spawn-empty", 1500 },
  { "despawn-handles", 125 },
  { "despawn-bulk", 45 },
  { "fold", 30 },
}, "--dump-before=lua_warning", shell.interpreter, "tests/bench/calls.lua")

return rows
