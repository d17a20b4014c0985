--- Measures a running game: what each system did in a tick, and the memory of its scripts.

---@class relics.net.Sampler
local sampler = {}

--- Returns a function that calls `visit` for each system, with its runs and its seconds since the function's last call.
--- `isNew` says that the system has been added or replaced since then.
---@param world relics.World
---@param visit fun(name: string, stats: relics.SystemStats, runs: integer, seconds: number, isNew: boolean)
---@return fun()
function sampler.new(world, visit)
  local before = setmetatable({}, { __mode = "k" }) ---@type table<relics.System, relics.SystemStats>
  local systems = world:systems() -- Kept, so that each Lua system has the same handle the next time.
  for _, system in ipairs(systems) do
    before[system] = system:stats()
  end
  -- A host's system has a new handle each time, but its old handle still finds it. A replaced one's finds nothing.
  local function byName(handles)
    local found = {}
    for _, system in ipairs(handles) do
      found[system:name()] = system:phase() and before[system]
    end
    return found
  end
  return function()
    local previous, named = systems, nil
    systems = world:systems()
    for _, system in ipairs(systems) do
      local name, stats, last = system:name(), system:stats(), before[system]
      if not last then
        named = named or byName(previous)
        last = named[name]
      end
      if last and last.runs <= stats.runs then
        visit(name, stats, stats.runs - last.runs, stats.totalSeconds - last.totalSeconds, false)
      else
        visit(name, stats, stats.runs, stats.totalSeconds, true)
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
