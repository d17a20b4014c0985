--- Replaces the functions of tests/support/shell.lua that need a POSIX shell. On Windows a command line is one program
--- and its arguments, after at most one NAME=VALUE, and its output is given with plain line breaks.
require "tests.support.private"
local platform = require "relics.platform"
local process = require "process"

local PATIENCE = 300 -- seconds

return function(shell)
  -- The launcher in shell.build is a script for the machine that runs Wine.
  shell.interpreter = shell.build .. "/../relics-lua.exe"

  --- Quotes by the rules of the C runtime, where only the backslashes before a quote are special.
  function shell.quote(...)
    local words = {}
    for i, word in ipairs { ... } do
      words[i] = '"' .. tostring(word):gsub('(\\*)"', '%1%1\\"'):gsub("\\+$", "%0%0") .. '"'
    end
    return table.concat(words, " ")
  end

  local function newPath() return ("%s/relics-%.12s"):format(os.getenv("TEMP"):gsub("\\", "/"), platform.token()) end

  function shell.file() return shell.write(newPath(), "") end

  function shell.folder()
    local path = newPath()
    return assert(platform.makeFolder(path)) and path
  end

  function shell.remove(path)
    if platform.isRegular(path) then return assert(platform.remove(path)) end
    for _, name in ipairs(shell.list(path)) do
      shell.remove(path .. "/" .. name)
    end
    process.removeFolder([[\\?\]] .. path:gsub("/", "\\"))
  end

  local function readText(path) return (shell.read(path):gsub("\r\n", "\n")) end

  function shell.run(command, input)
    local name, value, rest = command:match "^([%u_]+)=(%S*) (.*)"
    local paths = { shell.write(newPath(), input or ""), shell.file(), shell.file() }
    local code
    do
      if name then process.setenv(name, value) end
      local child <close> = process.start(rest or command, table.unpack(paths))
      if name then process.setenv(name) end
      code = child and assert(child:wait(PATIENCE), "it never ended: " .. command) or 127
    end
    local result = { code = code, out = readText(paths[2]), err = readText(paths[3]) }
    for _, path in ipairs(paths) do
      os.remove(path)
    end
    return result
  end
end
