--- Runs relics-lua on a pseudo-terminal, through script(1), and types at it.
local shell = require "tests.support.shell"
local system = require "system"

local terminal = {}

local PATIENCE = 60 -- seconds

--- Each step is `{ pattern, keys }`: it waits for new output that matches, then types. In the place of the keys,
--- a function is called with the output so far. Returns `{ code, out }`.
function terminal.converse(args, steps, locale)
  local log = os.tmpname()
  local command = "exec "
    .. shell.quote("env", "LC_ALL=" .. (locale or "C.UTF-8"), shell.interpreter, table.unpack(args))
  local script = shell.quote("timeout", PATIENCE, "script", "--quiet", "--return", "--command", command, "/dev/null")
  local keyboard = assert(io.popen(("TERM=xterm %s >%s"):format(script, shell.quote(log)), "w"))
  local seen, missed, deadline = 0, nil, system.monotime() + PATIENCE
  for _, step in ipairs(steps) do
    local _, last = shell.read(log):find(step[1], seen + 1)
    while not last and system.monotime() < deadline do
      system.sleep(0.02)
      _, last = shell.read(log):find(step[1], seen + 1)
    end
    if not last then
      missed = step[1]
      break
    end
    seen = last
    if type(step[2]) == "function" then
      step[2](shell.read(log))
    else
      keyboard:write(step[2]):flush()
    end
  end
  local _, _, code = keyboard:close()
  local out = shell.read(log)
  os.remove(log)
  assert(not missed, ("%q never appeared in %q"):format(missed, out))
  return { code = code, out = out }
end

return terminal
