-- Instructions for single calls, from C (calls.c) and from Lua (calls.lua). Callgrind counts them, so they are exact.
local shell = require "tests.support.shell"

--- Runs a program that calls the C function `marker` before and after each row, and returns the instructions for an
--- item of each row, by name.
local function count(marker, ...)
  local folder, counts, dump = shell.folder(), {}, 0
  local options = { "-q", "--tool=callgrind", "--dump-before=" .. marker, "--callgrind-out-file=" .. folder .. "/out" }
  local result = shell.run(shell.quote("valgrind", table.unpack(options)) .. " " .. shell.quote(...))
  for name, items in (result.code == 0 and result.out or ""):gmatch "(%S+)%s+(%d+)\n" do
    dump = dump + 2
    counts[name] = shell.read(folder .. "/out." .. dump):match "\nsummary: (%d+)" / items
  end
  shell.remove(folder)
  assert(result.code == 0, result.err)
  return counts
end

local rows = {}

--- Adds rows, each a name and a target, that one run of a program counts.
local function add(prefix, unit, targets, ...)
  local command, counts = { ... }, nil
  for _, target in ipairs(targets) do
    local function run()
      counts = counts or count(table.unpack(command))
      return assert(counts[target[1]])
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
  { "step", 130 },
  { "step-writes" },
  { "iter-column", 20 },
}, "mark", shell.build .. "/tests/calls_bench")

add("lua-", "instructions an entity", {
  { "spawn-empty" },
  { "despawn-handles" },
  { "despawn-bulk" },
  { "fold", 30 },
}, "lua_warning", shell.interpreter, "tests/bench/calls.lua")

return rows
