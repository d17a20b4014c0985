--- Measures a running game: what each system did in a tick, and the memory of its scripts.

---@class relics.net.Sampler
local sampler = {}

--- Returns a function that calls `visit` for each system, with its runs and its seconds since the function's last call.
--- `isNew` says that the system has been added or replaced since then.
---@param world relics.World
---@param visit fun(name: string, stats: relics.SystemStats, runs: integer, seconds: number, isNew: boolean)
---@return fun()
function sampler.new(world, visit)
  local handles, before = {}, {} ---@type table<string, relics.System>, table<string, relics.SystemStats>
  for _, system in ipairs(world:systems()) do
    handles[system:name()], before[system:name()] = system, system:stats()
  end
  return function()
    local oldHandles, oldStats = handles, before
    handles, before = {}, {}
    for _, system in ipairs(world:systems()) do
      local name, stats = system:name(), system:stats()
      local last = oldStats[name]
      handles[name], before[name] = system, stats
      -- A host's system has a new handle each time, but its old handle still finds it. A replaced one finds nothing.
      if last and last.runs <= stats.runs and (oldHandles[name] == system or oldHandles[name]:phase()) then
        visit(name, stats, stats.runs - last.runs, stats.totalSeconds - last.totalSeconds, false)
      else
        visit(name, stats, stats.runs, stats.totalSeconds, true)
      end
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
