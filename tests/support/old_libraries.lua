--- Lets Lua 5.5 load Debian's busted and Penlight, which assign to loop variables that it makes read-only. Such a loop
--- gets a local copy of its variable. Only the system's libraries are changed.

--- Returns `source` with a copy of `name` in the last loop over it before `line`.
local function shadow(source, line, name)
  local stop, bodyStart = 0, nil
  for _ = 1, line do
    stop = source:find("\n", stop + 1, true)
  end
  for position in source:sub(1, stop):gmatch("%f[%w]for%s+" .. name .. "%f[^%w_].-%f[%w]do%f[%W]()") do
    bodyStart = position
  end
  return ("%s local %s = %s %s"):format(source:sub(1, bodyStart - 1), name, name, source:sub(bodyStart))
end

table.insert(package.searchers, 2, function(module)
  local path = package.searchpath(module, package.path)
  if not path or not path:find "^/usr/" then return nil end
  local file <close> = assert(io.open(path))
  local source = file:read "a"
  while true do
    local chunk, problem = load(source, "@" .. path)
    local line, name = (problem or ""):match ":(%d+): attempt to assign to const variable '(.-)'"
    if not line then return assert(chunk, problem), path end
    source = shadow(source, tonumber(line), name)
  end
end)
