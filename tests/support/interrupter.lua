--- Has a finalizer strike in the middle of calls, at one allocation after another.
require "tests.support.private"
local collector = require "tests.support.collector"
local native = require "relics.native"

--- Runs `call` with a whole collection at each allocation, and `strike` in the `delay`-th. Returns whether it struck.
local function interrupt(s, call, strike, delay)
  local trigger = {}
  function trigger.__gc()
    delay = delay - 1
    if delay > 0 then setmetatable({}, trigger) end
    if delay == 0 then pcall(strike, s) end
  end
  collector.eager()
  setmetatable({}, trigger)
  local ok, message = pcall(call, s)
  local struck = delay <= 0
  delay = -1
  collector.normal()
  collectgarbage()
  -- A view that has gone reads as nil, which the calls do not expect.
  assert(ok or message:find "relics%[[%w_]+%]: " or message:find "nil value", message)
  ok, message = pcall(native.validate, s.world)
  assert(ok or message:find("relics[closed]", 1, true), message)
  s.world:close()
  return struck
end

--- The body of a script whose arguments are the name of a strike and the most allocations to try. Calls and strikes are
--- functions of what `newScene()` gives. It prints how often it struck.
return function(newScene, calls, strikes)
  local names, struck = {}, 0
  for name in pairs(calls) do
    names[#names + 1] = name
  end
  table.sort(names)
  for _, name in ipairs(names) do
    for delay = 1, tonumber(arg[2]) do
      io.stderr:write(("%s at allocation %d\n"):format(name, delay))
      if not interrupt(newScene(), calls[name], strikes[arg[1]], delay) then break end
      struck = struck + 1
    end
  end
  print(struck)
end
