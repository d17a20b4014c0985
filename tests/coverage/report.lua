-- Prints how many lines of each built-in Lua module were run. Usage: report.lua FOLDER, with what record.lua wrote.
require "tests.support.private"

local builtins = require("relics.native").builtins

local function output(command)
  local pipe <close> = assert(io.popen(command))
  return pipe:read "a"
end

--- addons/spatial/spatial.lua is relics.addons.spatial, and lua/relics/cli/run.lua is relics.cli.run.
local function moduleOf(path)
  local name = path:gsub("^lua/", ""):gsub("^addons/", "relics/addons/"):gsub("%.lua$", "")
  return (name:gsub("/([^/]+)/%1$", "/%1"):gsub("/", "."))
end

local ran = {}
for entry in output(("cat '%s'/*.lines"):format(arg[1])):gmatch "[^\n]+" do
  ran[entry] = true
end

local allRun, allLines = 0, 0
for path in output("git ls-files 'lua/relics/*.lua' 'addons/*.lua'"):gmatch "[^\n]+" do
  local module, seen, run, lines = moduleOf(path), {}, 0, 0
  local isDefinition = output(("head -n 3 '%s'"):format(path)):find "%-%-%-@meta" and builtins[module] == nil
  -- A line counts if it has an instruction. The return that ends every function is left out: it is often unreachable.
  for block in output(("luac5.4 -l -p '%s'"):format(path)):gsub("\n\n", "\n\0"):gmatch "[^\0]+" do
    for line in block:gsub("[^\n]*\n$", ""):gmatch "\n%s+%d+%s+%[(%d+)%]" do
      if not seen[line] and not isDefinition then
        seen[line], lines, run = true, lines + 1, run + (ran[module .. " " .. line] and 1 or 0)
      end
    end
  end
  if lines > 0 then print(("%-48s %5d of %5d %4.0f%%"):format(path, run, lines, 100 * run / lines)) end
  allRun, allLines = allRun + run, allLines + lines
end
print(("Lua lines: %.1f%% (%d out of %d)"):format(100 * allRun / allLines, allRun, allLines))
