--- Runs the rows of every tests/bench/NAME_bench.lua: `./dev bench [--list] [FILE or ROW]...`
---
--- Such a file returns an array of rows, `{ name, unit, run, [atLeast], [atMost], [exact] }`. `run()` returns the
--- figure and, if it likes, a note. Files declare types freely, so each runs in a process of its own. A row that misses
--- is measured again at the end, unless it is `exact`: a count that noise cannot move.
package.path = "./?.lua;" .. package.path
local retry = require "tests.bench.retry"
local shell = require "tests.support.shell"

local LINE = "%-24s %9s  %-8s %-5s  %s"

--- Returns a row's outcome and its line. The outcome is "met", "doubtful", "missed", or "none" if it has no target.
local function runRow(row)
  collectgarbage()
  local ok, figure, note = pcall(row.run)
  if not ok then return "missed", LINE:format(row.name, "-", "", "ERROR", (tostring(figure):gsub("\n", " "))) end
  local target = row.atLeast and ">= " .. row.atLeast or row.atMost and "<= " .. row.atMost
  local met = figure >= (row.atLeast or -math.huge) and figure <= (row.atMost or math.huge)
  local verdict = not target and "-" or met and "ok" or "SHORT"
  local outcome = not target and "none" or met and "met" or row.exact and "missed" or "doubtful"
  local detail = row.unit .. (note and "; " .. note or "")
  return outcome, LINE:format(row.name, ("%.2f"):format(figure), target or "", verdict, detail)
end

--- In the child: prints the name, outcome and line of each wanted row of one file.
local function runFile(file, wanted)
  io.stdout:setvbuf "line"
  for _, row in ipairs(dofile(("tests/bench/%s_bench.lua"):format(file))) do
    if wanted["--list"] then
      print(row.name, "none", ("%-12s %-24s %s"):format(file, row.name, row.unit))
    elseif not next(wanted) or wanted[file] or wanted[row.name] then
      print(row.name, runRow(row))
    end
  end
end

--- Runs one file's wanted rows in a child, and prints their lines. Returns a list of their names and outcomes, and
--- whether the child ended well.
local function runChild(file, names)
  local child, results =
    assert(io.popen(shell.quote(shell.interpreter, arg[0], "--file", file, table.unpack(names)))), {}
  for line in child:lines() do
    local name, outcome, shown = line:match "^(%S+)\t(%l+)\t(.*)"
    print(shown or line)
    results[#results + 1] = name and { file = file, name = name, outcome = outcome }
  end
  return results, child:close()
end

--- Measures the doubtful rows again, each time in a new process. Adds those that still miss to `missed`, and returns
--- how many do not.
local function measureAgain(doubtful, missed)
  print(
    ("\nMeasuring again the rows that missed. Each must meet its target %d times in %d."):format(
      retry.NEEDED,
      retry.TRIES
    )
  )
  retry.settle(doubtful, function(row)
    local results, ended = runChild(row.file, { row.name })
    return ended and results[1].outcome == "met"
  end)
  local cleared = {}
  for _, row in ipairs(doubtful) do
    local list = row.met >= retry.NEEDED and cleared or missed
    table.insert(list, ("%s (%d of %d tries met)"):format(row.name, row.met, row.tries + 1))
  end
  if cleared[1] then print("Met when measured again: " .. table.concat(cleared, ", ")) end
  return #cleared
end

local function runAll(names, wanted)
  local seen, met, doubtful, missed = { ["--list"] = true }, 0, {}, {}
  for file in shell.run("ls tests/bench").out:gmatch "([^\n]+)_bench%.lua\n" do
    local results, ended = runChild(file, names)
    seen[file] = true
    for _, row in ipairs(results) do
      seen[row.name] = true
      if row.outcome == "met" then met = met + 1 end
      if row.outcome == "doubtful" then table.insert(doubtful, row) end
      if row.outcome == "missed" then table.insert(missed, row.name) end
    end
    if not ended then table.insert(missed, file .. " (failed)") end
  end
  if doubtful[1] then met = met + measureAgain(doubtful, missed) end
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
