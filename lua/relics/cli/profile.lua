--- Formats the report that --profile prints: a line for each system, with its time and whether it compiled.
local profile = {}

local HEADINGS = { "system", "runs", "ms/run", "share", "rows", "ns/row", "exits", "mode", "reason" }
local LEFT_ALIGNED = { system = true, mode = true, reason = true }

--- Keeps control characters in names from reaching the terminal.
---@param text string
---@return string
local function printable(text) return (text:gsub("%c", "?")) end

---@param stats relics.SystemStats
---@return string
local function reason(stats)
  local text = printable(stats.reason or "")
  return stats.line and ("line %d: %s"):format(stats.line, text) or text
end

---@param system relics.System
---@param total number Seconds in all systems.
---@return string[]
local function cells(system, total)
  local name, stats = printable(system:name()), system:stats()
  if stats.runs == 0 then return { name, "0", "-", "-", "-", "-", "-", "not run", "" } end
  local mean, hasRows = stats.totalSeconds / stats.runs, stats.rows > 0
  local hasMode = hasRows or stats.mode == "compiled" or stats.reason -- A `run` function alone has none.
  return {
    name,
    tostring(stats.runs),
    ("%.3f"):format(mean * 1e3),
    ("%.0f%%"):format(total > 0 and stats.totalSeconds / total * 100 or 0),
    hasMode and tostring(stats.rows) or "-",
    hasRows and ("%.2f"):format(stats.seconds / stats.rows * 1e9) or "-",
    stats.mode == "compiled" and tostring(stats.exits) or "-",
    hasMode and stats.mode or "-",
    reason(stats),
  }
end

---@param text string
---@return integer
local function width(text) return utf8.len(text) or #text end

---@param rows string[][]
---@return string
local function layOut(rows)
  for column, heading in ipairs(HEADINGS) do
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

--- Describes each system of a world that has run for `ticks` ticks.
---@param world relics.World
---@param ticks integer
---@return string
function profile.report(world, ticks)
  local systems, total = world:systems(), 0.0
  for _, system in ipairs(systems) do
    total = total + system:stats().totalSeconds
  end
  local rows = { { table.unpack(HEADINGS) } }
  for _, system in ipairs(systems) do
    rows[#rows + 1] = cells(system, total)
  end
  local summary = "%d %s, %d entities, %.3f ms a tick in systems\n"
  return layOut(rows)
    .. summary:format(ticks, ticks == 1 and "tick" or "ticks", world:count(), total / math.max(ticks, 1) * 1e3)
end

return profile
