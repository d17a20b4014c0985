-- Records the lines of built-in modules that a process runs. LUA_INIT loads it into every process of a spec.
local folder = assert(os.getenv "RELICS_COVERAGE")
local getinfo, sethook, open, exit = debug.getinfo, debug.sethook, io.open, os.exit
local sources, linesOf = {}, setmetatable({}, { __mode = "k" })

local function hook(_, line)
  local fn = getinfo(2, "f").func
  local lines = linesOf[fn]
  if lines == nil then
    local module = getinfo(fn, "S").source:match "^=%[relics%] (.+)"
    if module then sources[module] = sources[module] or {} end
    lines = sources[module] or false
    linesOf[fn] = lines
  end
  if lines then lines[line] = true end
end

local function write()
  sethook()
  local file <close> = assert(open(("%s/%d.lines"):format(folder, math.random(0)), "a"))
  for module, lines in pairs(sources) do
    for line in pairs(lines) do
      file:write(module, " ", line, "\n")
    end
  end
end

function os.exit(...) -- luacheck: ignore 122
  write()
  return exit(...)
end
debug.getregistry()["coverage"] = setmetatable({}, { __gc = write })
sethook(hook, "l")
