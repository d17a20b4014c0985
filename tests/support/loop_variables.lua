--- Lets Lua 5.5 load code that assigns to a loop's variable, which it makes read-only: Debian's busted and Penlight,
--- and generated programs. Such a loop gets a local copy of its variable.
local loopVariables = {}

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

--- As `assert(load(source, chunkName))`.
function loopVariables.load(source, chunkName)
  while true do
    local chunk, problem = load(source, chunkName)
    local line, name = (problem or ""):match ":(%d+): attempt to assign to const variable '(.-)'"
    if not line then return (assert(chunk, problem)) end
    source = shadow(source, tonumber(line), name)
  end
end

--- A searcher for `require`. It finds only the system's libraries, so that the project's own files load unchanged.
function loopVariables.search(module)
  local path = package.searchpath(module, package.path)
  if not path or not path:find "^/usr/" then return nil end
  local file <close> = assert(io.open(path))
  return loopVariables.load(file:read "a", "@" .. path), path
end

return loopVariables
