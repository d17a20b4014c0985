--- The command line of relics-lua, which accepts that of `lua5.4`. It runs in a coroutine that
--- bindings/standalone/main.c drives, and yields to have the user's code called on the main thread.
local native = require "relics.native"
local options = require "relics.cli.options"
local paths = require "relics.paths"
local platform = require "relics.platform"

-- These are kept in locals because scripts are free to change the libraries.
local getenv, unpack, yield = os.getenv, table.unpack, coroutine.yield
local globals, stderr, stdout = _G, io.stderr, io.stdout

--- What the command line needs from the process. All but the last four are provided by bindings/standalone.
---@class relics.cli.Host
---@field version string The line that -v prints.
---@field ignoreEnvironment fun() Resets the module paths to Lua's defaults.
---@field isTerminal fun(stream: "stdin"|"stdout"|"stderr"): boolean Whether that stream is a terminal.
---@field readLine fun(prompt: string): string? Prompts for a line. Returns nil at the end of the input.
---@field saveLine fun(text: string) Adds a statement to the history of the line editor, if one is in use.
---@field sleep fun(seconds: number) Sleeps for less than a second. A signal ends it early.
---@field catchStop fun() Until the current `call` ends, SIGINT and SIGTERM only ask for a stop.
---@field stopSignal fun(): integer? Returns the signal that has asked for a stop, if any has.
---@field now fun(): number Returns the seconds on a steady clock.
---@field call fun(fn: function, ...): boolean, ... As `pcall`, but on the main thread and with a traceback.
---@field say fun(message: string) Writes a line to the standard error, under the program's name.
---@field readGlobal fun(name: string): any Returns a global, through `__index` too. It is nil if that raises.

--- Runs what `load` or `loadfile` returned, and reports any failure.
---@param host relics.cli.Host
---@param args any[]
---@param chunk function?
---@param message string?
---@return boolean ok
---@return any result The chunk's first result, or the error.
local function runChunk(host, args, chunk, message)
  local ok, result = false, message or ""
  if chunk then
    ok, result = host.call(chunk, unpack(args))
  end
  if not ok then host.say(result) end
  return ok, result
end

local VERSIONED_INIT = "LUA_INIT_" .. _VERSION:match("%d.*"):gsub("%.", "_")

--- Runs this Lua's own variable, such as LUA_INIT_5_4, or else LUA_INIT, if either is set.
---@param host relics.cli.Host
---@return boolean ok
local function runInit(host)
  local name = getenv(VERSIONED_INIT) and VERSIONED_INIT or "LUA_INIT"
  local init = getenv(name)
  if not init then return true end
  if init:sub(1, 1) == "@" then return (runChunk(host, {}, loadfile(init:sub(2)))) end
  return (runChunk(host, {}, load(init, "=" .. name)))
end

--- Carries out one -e, -l or -W.
---@param host relics.cli.Host
---@param action relics.cli.Action
---@return boolean ok
local function runAction(host, action)
  if action.flag == "W" then
    warn "@on"
    return true
  elseif action.flag == "e" then
    return (runChunk(host, {}, load(action.value, "=(command line)")))
  end
  local name, module = action.value:match "^([^=]*)=(.*)$"
  local ok, result = host.call(host.readGlobal "require", module or action.value)
  if ok then
    globals[name or action.value] = result
  else
    host.say(result)
  end
  return ok
end

---@param host relics.cli.Host
---@param path string? Nil for the standard input.
---@return boolean ok
local function runScript(host, path)
  local args = host.readGlobal "arg" -- An earlier -e may have edited it.
  if type(args) ~= "table" then
    host.say "'arg' is not a table"
    return false
  end
  local ok, result = runChunk(host, args, loadfile(path))
  if ok and path and type(result) == "function" and host.isTerminal "stderr" then
    host.say(("%s returns a function. If it is a game, start it with --run."):format(path))
  end
  return ok
end

--- Runs whatever follows the -e and -l options.
---@param host relics.cli.Host
---@param given relics.cli.Options
---@return integer status
local function runProgram(host, given)
  if given.run then return require "relics.cli.run"(host, given) end
  if given.script and not runScript(host, not given.stdin and given.script or nil) then return 1 end
  if given.interactive then
    require "relics.cli.repl"(host)
  elseif not (given.script or given.evaluates or given.version) then
    if not host.isTerminal "stdin" then return runChunk(host, {}, loadfile()) and 0 or 1 end
    stdout:write(host.version, "\n")
    require "relics.cli.repl"(host)
  end
  return 0
end

--- Runs the command line, and returns the process's exit status.
---@param host relics.cli.Host
---@param argv string[] With the program's name at 0.
---@return integer status
return function(host, argv)
  local given, problem = options.parse(argv)
  local program = argv[0] ~= "" and argv[0] or "relics-lua"
  -- lua5.4 reports under the whole of argv[0]. A game's log is easier to read with the bare name.
  if given.ofGame then program = paths.name(program) end
  host.call, host.now = yield, platform.seconds
  function host.say(message)
    stdout:flush()
    stderr:write(program, ": ", message, "\n")
  end
  function host.readGlobal(name)
    local ok, value = host.call(function() return globals[name] end)
    if ok then return value end
  end
  native.warn = host.say

  if problem then
    host.say(problem .. "\nTry '" .. program .. " --help'.")
    return 1
  elseif given.help then
    stdout:write(options.help)
    return 0
  end

  if given.version or given.interactive then stdout:write(host.version, "\n") end
  rawset(globals, "arg", given.arg)
  if given.ignoreEnvironment then
    host.ignoreEnvironment()
  elseif not runInit(host) then
    return 1
  end
  for _, action in ipairs(given.actions) do
    if not runAction(host, action) then return 1 end
  end
  return runProgram(host, given)
end
