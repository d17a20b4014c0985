--- Timing for the benchmark's rows. Each figure is the best of several samples, as noise only ever adds time.
local shell = require "tests.support.shell"

local measure = {}

local SAMPLES, PAIRS, SAMPLE_SECONDS = 9, 21, 0.008

local function timeRepeats(clock, work, repeats)
  local start = clock()
  for _ = 1, repeats do
    work()
  end
  return clock() - start
end

--- A function that times one sample of `work`, and gives the seconds for a call.
local function sampler(clock, work)
  local repeats = 1
  -- A slow first call, or a pause to collect garbage, must not pass for a full sample.
  while math.min(timeRepeats(clock, work, repeats), timeRepeats(clock, work, repeats)) < SAMPLE_SECONDS do
    repeats = repeats * 2
  end
  return function() return timeRepeats(clock, work, repeats) / repeats end
end

local function fastest(clock, works)
  local samplers, best = {}, {}
  for i, work in ipairs(works) do
    samplers[i], best[i] = sampler(clock, work), math.huge
  end
  for _ = 1, SAMPLES do
    for i, sample in ipairs(samplers) do
      best[i] = math.min(best[i], sample())
    end
  end
  return table.unpack(best)
end

--- The processor seconds that one call of each function takes. They take turns, so a busy spell slows them all.
function measure.seconds(...) return fastest(os.clock, { ... }) end

--- As `seconds`, in elapsed time: for work that uses threads or waits.
function measure.elapsed(...) return fastest(require("system").monotime, { ... }) end

--- How many times as long `work` takes as `other`: the median over pairs of samples. It is for rows that report the
--- worst of many ratios, where one quiet moment on one side would decide a ratio of best times.
function measure.medianRatio(work, other)
  local sample, sampleOther, ratios = sampler(os.clock, work), sampler(os.clock, other), {}
  for i = 1, PAIRS do
    ratios[i] = sample() / sampleOther()
  end
  table.sort(ratios)
  return ratios[PAIRS // 2 + 1]
end

local UNIT_CALLS = 10000
local abs, halves = math.abs, {}
for i = 1, UNIT_CALLS do
  halves[i] = i + 0.5
end

local function trivialCalls()
  for i = 1, UNIT_CALLS do
    abs(halves[i])
  end
end

--- The seconds that a trivial call from Lua to C takes. Costs in this unit carry over between machines.
function measure.unit() return measure.seconds(trivialCalls) / UNIT_CALLS end

--- What `work` costs for each of its `items`, in trivial calls, and a note with the time.
function measure.calls(items, work)
  local seconds, unit = measure.seconds(work, trivialCalls)
  return seconds / items / (unit / UNIT_CALLS), measure.each(seconds, items)
end

--- The best time of three for work that uses up its subject. `prepare()` returns the function to time.
function measure.fresh(prepare)
  local best = math.huge
  for _ = 1, 3 do
    local work = prepare()
    collectgarbage()
    best = math.min(best, timeRepeats(os.clock, work, 1))
  end
  return best
end

--- The bytes of Lua garbage that a call of `work` leaves, once it is warm.
function measure.garbage(work)
  work()
  collectgarbage "stop"
  local before = collectgarbage "count"
  work()
  local bytes = (collectgarbage "count" - before) * 1024
  collectgarbage "restart"
  return bytes
end

--- A note on the time that each item took.
function measure.each(seconds, items) return ("%.2f ns each"):format(seconds / items * 1e9) end

--- Runs a command, given as words, and returns the numbers that it prints.
function measure.command(...)
  local result, numbers = shell.run(shell.quote(...)), {}
  assert(result.code == 0, result.err)
  for word in result.out:gmatch "%S+" do
    numbers[#numbers + 1] = assert(tonumber(word), result.out)
  end
  return table.unpack(numbers)
end

--- As `command`, for the program that is built from tests/bench/NAME.c.
function measure.program(name, ...) return measure.command(("%s/tests/%s_bench"):format(shell.build, name), ...) end

return measure
