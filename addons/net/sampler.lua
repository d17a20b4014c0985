--- Measures a running game: what each system did in a tick, and the memory of its scripts.

---@class relics.net.Sampler
local sampler = {}

--- Returns a function that calls `visit` for each system, with its runs and its seconds since the function's last call.
---@param world relics.World
---@param visit fun(name: string, stats: relics.SystemStats, runs: integer, seconds: number)
---@return fun()
function sampler.new(world, visit)
  local before = setmetatable({}, { __mode = "k" }) ---@type table<relics.System, relics.SystemStats>
  local systems = world:systems() -- Kept, so that each system has the same handle the next time.
  for _, system in ipairs(systems) do
    before[system] = system:stats()
  end
  return function()
    systems = world:systems()
    for _, system in ipairs(systems) do
      local stats, last = system:stats(), before[system]
      if last and last.runs <= stats.runs then
        visit(system:name(), stats, stats.runs - last.runs, stats.totalSeconds - last.totalSeconds)
      else
        visit(system:name(), stats, stats.runs, stats.totalSeconds)
      end
      before[system] = stats
    end
  end
end

--- The bytes that the Lua state holds, or nil inside a finalizer, where Lua does not say.
---@return number?
function sampler.luaBytes()
  local kibibytes = collectgarbage "count"
  return kibibytes and kibibytes * 1024 // 1
end

return sampler
