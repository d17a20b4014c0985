--- Runs a generated program in every tier, finds where the logs differ, and shrinks a program that differs.
local loopVariables = require "tests.support.loop_variables"

local compare = {}

--- The values of `compile` that are compared with "never".
compare.MODES = { "auto", "scalar" }

--- Each family's generator and scene, and a pattern for the line after which statements may be dropped.
compare.FAMILIES = {
  arithmetic = {
    generator = require "tests.spec.kernel.generator",
    scene = require "tests.spec.kernel.scene",
    start = "local function each%(",
  },
  effects = {
    generator = require "tests.spec.kernel.effects.generator",
    scene = require "tests.spec.kernel.effects.scene",
    start = "%-%- The program%.",
  },
}

--- Returns the program of a seed, as `{ family, seed, source, terms }`.
function compare.generate(family, seed)
  local source, terms = compare.FAMILIES[family].generator.program(seed)
  return { family = family, seed = seed, source = source, terms = terms }
end

--- Returns, for each mode, zeroed counts of the programs that were compiled and of rows by where they ran.
function compare.newTotals()
  local totals = {}
  for _, mode in ipairs(compare.MODES) do
    totals[mode] = { programs = 0, vector = 0, scalar = 0, exited = 0, interpreted = 0 }
  end
  return totals
end

local function count(total, runs)
  local compiled = false
  for _, stats in ipairs(runs) do
    local exited = stats.mode == "compiled" and stats.exits or 0
    total[stats.tier], total.exited = total[stats.tier] + stats.rows - exited, total.exited + exited
    compiled = compiled or stats.mode == "compiled"
  end
  if compiled then total.programs = total.programs + 1 end
end

--- Shows two lines of a log from shortly before the first byte in which they differ.
local function excerpts(expected, actual)
  local at = 1
  while expected:byte(at) == actual:byte(at) do
    at = at + 1
  end
  local from, label = math.max(1, at - 200), expected:sub(1, 12)
  return ("(%s...)\ninterpreted: %s\ncompiled:    %s"):format(
    label,
    expected:sub(from, at + 100),
    actual:sub(from, at + 100)
  )
end

local function firstDifference(expected, actual)
  for i = 1, math.max(#expected, #actual) do
    if expected[i] ~= actual[i] then
      return ("line %d of the log %s"):format(i, excerpts(expected[i] or "no more lines", actual[i] or "no more lines"))
    end
  end
end

local function differenceOf(program, source, modes, totals, detailed)
  local scene = compare.FAMILIES[program.family].scene
  -- Each run loads functions of its own, so that it inherits no kernel, and no record of exits, from another.
  local chunk = string.dump(loopVariables.load(source, "=program"))
  local expected = scene.run(program, chunk, "never", detailed)
  for _, mode in ipairs(modes) do
    local ok, actual, runs = pcall(scene.run, program, chunk, mode, detailed)
    local text = not ok and "the scene failed: " .. tostring(actual) or firstDifference(expected, actual)
    if text then return { mode = mode, text = text } end
    if totals then count(totals[mode], runs) end
  end
end

--- Runs a program in every mode, and adds to `totals`. Returns nil, or the first difference as `{ mode, text }`.
function compare.run(program, totals) return differenceOf(program, program.source, compare.MODES, totals) end

--- Returns the source without the fewest lines from `first` on that leave it valid Lua, and the lines that are left.
local function without(head, lines, first)
  if lines[first]:find "^%s*end" or lines[first]:find "^%s*until" then return end
  for last = first, #lines do
    local rest = table.move(lines, last + 1, #lines, first, { table.unpack(lines, 1, first - 1) })
    local source = head .. table.concat(rest)
    if load(source) then return source, rest end
  end
end

--- Drops statements from a program for as long as it differs in `mode`. Returns its source, and the last difference.
function compare.shrink(program, mode)
  local head, body = program.source:match("^(.-" .. compare.FAMILIES[program.family].start .. "[^\n]*\n)(.*)")
  local lines, at = {}, 1
  for line in body:gmatch "[^\n]*\n?" do
    lines[#lines + 1] = line
  end
  while at <= #lines do
    local source, rest = without(head, lines, at)
    local ok, difference = pcall(differenceOf, program, source, { mode })
    if ok and difference then
      lines = rest
    else
      at = at + 1
    end
  end
  local source = head .. table.concat(lines)
  local difference = differenceOf(program, source, { mode }, nil, true) or differenceOf(program, source, { mode })
  return source, difference or { mode = mode, text = "It did not differ when it was run again." }
end

return compare
