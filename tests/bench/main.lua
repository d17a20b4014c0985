--- Runs the rows of every tests/bench/NAME_bench.lua: `./dev bench [--list] [FILE or ROW]...`
---
--- Such a file returns an array of rows, `{ name, unit, run, [atLeast], [atMost] }`. `run()` returns the figure and,
--- if it likes, a note. Files declare types freely, so each runs in a process of its own.
package.path = "./?.lua;" .. package.path
local shell = require "tests.support.shell"

local LINE = "%-24s %9s  %-8s %-5s  %s"

local function runRow(row)
  collectgarbage()
  local ok, figure, note = pcall(row.run)
  if not ok then return LINE:format(row.name, "-", "", "ERROR", (tostring(figure):gsub("\n", " "))) end
  local target = row.atLeast and ">= " .. row.atLeast or row.atMost and "<= " .. row.atMost
  local met = figure >= (row.atLeast or -math.huge) and figure <= (row.atMost or math.huge)
  local verdict = not target and "-" or met and "ok" or "SHORT"
  return LINE:format(
    row.name,
    ("%.2f"):format(figure),
    target or "",
    verdict,
    row.unit .. (note and "; " .. note or "")
  )
end

--- In the child: prints a line for each wanted row of one file.
local function runFile(file, wanted)
  io.stdout:setvbuf "line"
  for _, row in ipairs(dofile(("tests/bench/%s_bench.lua"):format(file))) do
    if wanted["--list"] then
      print(("%-12s %-24s %s"):format(file, row.name, row.unit))
    elseif not next(wanted) or wanted[file] or wanted[row.name] then
      print(runRow(row))
    end
  end
end

local function runAll(names, wanted)
  local seen, met, missed = { ["--list"] = true }, 0, {}
  for file in shell.run("ls tests/bench").out:gmatch "([^\n]+)_bench%.lua\n" do
    seen[file] = true
    local child = assert(io.popen(shell.quote(shell.interpreter, arg[0], "--file", file, table.unpack(names))))
    for line in child:lines() do
      print(line)
      local name = line:match "^%S*"
      seen[name] = true
      if line:find "  ok     " then met = met + 1 end
      if line:find " SHORT  " or line:find " ERROR  " then table.insert(missed, name) end
    end
    if not child:close() then table.insert(missed, file .. " (failed)") end
  end
  for _, name in ipairs(names) do
    if not seen[name] then table.insert(missed, name .. " (no such row or file)") end
  end
  if not wanted["--list"] then
    local summary = ("%d of %d targets met"):format(met, met + #missed)
    print(#missed > 0 and summary .. "; not met: " .. table.concat(missed, ", ") or summary)
  end
  return #missed == 0
end

local isChild = arg[1] == "--file"
local names, wanted = { table.unpack(arg, isChild and 3 or 1) }, {}
for _, name in ipairs(names) do
  wanted[name] = true
end
if isChild then
  runFile(arg[2], wanted)
else
  os.exit(runAll(names, wanted))
end
