--- Formats the report that --profile prints: a line for each system, the tiers of systems and observers, the places
--- where rows left for the interpreter, and the names in the schedule that match nothing. Figures cover all runs.
local native = require "relics.native"
local paths = require "relics.paths"

local profile = {}

local HEADINGS = { "system", "runs", "ms/run", "share", "rows", "ns/row", "exits", "mode", "reason" }
local TIER_HEADINGS = { "rows", "exits", "system", "tier" }
local SITE_HEADINGS = { "rows", "system", "place", "reason" }
local LEFT_ALIGNED = { system = true, mode = true, tier = true, place = true, reason = true }

--- Keeps control characters in names from reaching the terminal.
---@param text string
---@return string
local function printable(text) return (text:gsub("%c", "?")) end

--- The commonest reason for interpreting rows, or else the first thing that would be one.
---@param stats relics.SystemStats
---@return string
local function reason(stats)
  local site = stats.totalSites[1]
  if site then return printable(("line %d: %s, in %s"):format(site.line, site.reason, paths.name(site.file))) end
  local text = printable(stats.reason or "")
  return stats.line and ("line %d: %s"):format(stats.line, text) or text
end

--- A mean for each run. A whole one has no decimals, and a small one does not round to zero.
---@param count integer
---@param runs integer
---@return string
local function perRun(count, runs)
  if count % runs == 0 then return tostring(count // runs) end
  return (count < runs and "%.2g" or "%.1f"):format(count / runs)
end

---@param stats relics.SystemStats
---@return string
local function mode(stats)
  if stats.compiledRuns > 0 then return stats.compiledRuns >= stats.runs and "compiled" or "mixed" end
  return (stats.totalRows > 0 or stats.reason) and "interpreted" or "-" -- A `run` with no loop has none.
end

---@param name string
---@param stats relics.SystemStats
---@param total number Seconds in all systems.
---@return string[]
local function cells(name, stats, total)
  if stats.runs == 0 then return { name, "0", "-", "-", "-", "-", "-", "not run", "" } end
  return {
    name,
    tostring(stats.runs),
    ("%.3f"):format(stats.totalSeconds / stats.runs * 1e3),
    ("%.0f%%"):format(total > 0 and stats.totalSeconds / total * 100 or 0),
    mode(stats) ~= "-" and perRun(stats.totalRows, stats.runs) or "-",
    stats.totalRows > 0 and ("%.2f"):format(stats.totalSeconds / stats.totalRows * 1e9) or "-",
    stats.compiledRuns > 0 and perRun(stats.totalExits, stats.runs) or "-",
    mode(stats),
    reason(stats),
  }
end

---@param text string
---@return integer
local function width(text) return utf8.len(text) or #text end

---@param headings string[]
---@param body string[][]
---@return string
local function layOut(headings, body)
  local rows = table.move(body, 1, #body, 2, { { table.unpack(headings) } })
  for column, heading in ipairs(headings) do
    local widest = 0
    for _, row in ipairs(rows) do
      widest = math.max(widest, width(row[column]))
    end
    for _, row in ipairs(rows) do
      local padding = (" "):rep(widest - width(row[column]))
      row[column] = LEFT_ALIGNED[heading] and row[column] .. padding or padding .. row[column]
    end
  end
  local lines = {}
  for i, row in ipairs(rows) do
    lines[i] = table.concat(row, "  "):gsub(" +$", "") .. "\n"
  end
  return table.concat(lines)
end

--- The names and stats of a world's observers, in the order of their names.
---@param world relics.World
---@return { name: string, stats: relics.SystemStats }[]
local function observersOf(world)
  local list = {}
  for i, observer in ipairs(native.observers(world)) do
    list[i] = { name = printable(tostring(observer)), stats = observer:stats() }
  end
  table.sort(list, function(a, b) return a.name < b.name end)
  return list
end

--- Describes each system of a world that has run for `ticks` ticks.
---@param world relics.World
---@param ticks integer
---@return string
function profile.report(world, ticks)
  local systems, allStats, total = world:systems(), {}, 0.0
  for i, system in ipairs(systems) do
    allStats[i] = system:stats()
    total = total + allStats[i].totalSeconds
  end
  local rows, subjects, tiers, sites = {}, {}, {}, {}
  for i, system in ipairs(systems) do
    subjects[i] = { name = printable(system:name()), stats = allStats[i] }
    rows[i] = cells(subjects[i].name, allStats[i], total)
  end
  local observers = observersOf(world)
  for _, subject in ipairs(table.move(observers, 1, #observers, #subjects + 1, subjects)) do
    local name, stats = subject.name, subject.stats
    if stats.totalRows > 0 then
      tiers[#tiers + 1] = { tostring(stats.totalRows), tostring(stats.totalExits), name, stats.totalTier }
    end
    for _, site in ipairs(stats.totalSites) do
      sites[#sites + 1] =
        { tostring(site.rows), name, printable(site.file .. ":" .. site.line), printable(site.reason) }
    end
  end

  local summary = "%d %s, %d entities, %.3f ms a tick in systems\n"
  local parts = {
    layOut(HEADINGS, rows),
    summary:format(ticks, ticks == 1 and "tick" or "ticks", world:count(), total / math.max(ticks, 1) * 1e3),
    "Times are wall time. Times, rows and exits are means over all of a system's runs.\n",
  }
  if #tiers > 0 then
    parts[#parts + 1] = "\nThe tier that ran most rows, in all runs together:\n" .. layOut(TIER_HEADINGS, tiers)
  end
  if #sites > 0 then
    parts[#parts + 1] = "\nRows left to the interpreter, in all runs together:\n" .. layOut(SITE_HEADINGS, sites)
  end
  for i, unmatched in ipairs(world:unmatchedNames()) do
    if i == 1 then parts[#parts + 1] = "\nNames that match nothing:\n" end
    parts[#parts + 1] = printable(unmatched.message) .. "\n"
  end
  return table.concat(parts)
end

return profile
