--- Sets the pace of the collector, whose parameters differ between Lua 5.4 and 5.5.
local collector = {}

local function set(pause, multiplier, stepSize)
  collectgarbage "incremental"
  collectgarbage("param", "pause", pause)
  collectgarbage("param", "stepmul", multiplier)
  collectgarbage("param", "stepsize", stepSize)
end

--- Makes every allocation run a whole collection.
function collector.eager()
  if _VERSION == "Lua 5.4" then
    collectgarbage("incremental", 4, 1000, 40)
  else
    set(0, 0, 0)
  end
  collectgarbage()
end

function collector.normal()
  if _VERSION == "Lua 5.4" then
    collectgarbage("incremental", 200, 100, 13)
  else
    set(250, 200, 9600)
  end
end

return collector
