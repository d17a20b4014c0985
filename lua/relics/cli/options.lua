--- Parses the interpreter's arguments: those of `lua5.4`, and those that go with --run.
local options = {}

--- The text that --help prints.
options.help = [=[
usage: relics-lua [OPTION...] [SCRIPT [ARG...]]
       relics-lua [OPTION...] --run GAME [OPTION...] [-- ARG...]

Lua with the relics entity-component system and its addons built in.

As in lua5.4:
  -e CODE           run CODE
  -l [NAME=]MODULE  require MODULE into the global NAME
  -i                start the REPL after SCRIPT
  -v, --version     show the version
  -E                ignore LUA_INIT, LUA_PATH and LUA_CPATH
  -W                turn warnings on
  --                stop reading options
  -                 read SCRIPT from the standard input
  -h, --help        show this text

To run a game, a script that returns function(world):
  --run GAME        make a world, use GAME, and tick until Ctrl-C or world:quit()
  --ticks N         run N ticks as fast as possible, then stop
  --rate HZ         ticks in a second of game time (default 60)
  --seed N          seed world:random()
  --watch           reload GAME and its modules when they change
  --load FILE       start from a save
  --save FILE       save on stopping: JSON for .json, SQLite for .db, else binary
  --profile         on stopping, show each system's time and whether it compiled
  --inspect [PORT]  serve the inspector on 127.0.0.1
  --metrics [PORT]  serve Prometheus metrics on 127.0.0.1
]=]

--- An -e, -l or -W. These are carried out in order, before any script.
---@class relics.cli.Action
---@field flag "e"|"l"|"W" The option's letter.
---@field value string Its argument, which is empty for -W.

--- A parsed command line.
---@class relics.cli.Options
---@field ofGame? boolean Whether any option is one for a game, which lua5.4 lacks.
---@field actions relics.cli.Action[] The -e, -l and -W options, in the order given.
---@field arg table<integer, string> The global `arg`.
---@field script? string The script's path.
---@field stdin? boolean The script is the standard input.
---@field evaluates? boolean There is an -e.
---@field interactive? boolean There is an -i.
---@field version? boolean There is a -v or --version.
---@field ignoreEnvironment? boolean There is an -E.
---@field help? boolean There is an -h or --help.
---@field run? string The path of the game to run.
---@field ticks? integer How many ticks to run, as fast as possible.
---@field rate? number The ticks in a second of game time.
---@field seed? integer The world's random seed.
---@field watch? boolean Scripts are reloaded when their files change.
---@field load? string The path of the save to start from.
---@field save? string The path to save to on stopping.
---@field profile? boolean The systems' times are printed on stopping.
---@field inspect? integer|true The inspector's port, or true for its default.
---@field metrics? integer|true The metrics server's port, or true for its default.

--- How to read the value of an option.
---@class relics.cli.Value
---@field wants string What a valid value is, for messages.
---@field read fun(text: string): any Returns the value, or nil if the text is not valid.
---@field optional? boolean The value may be left out.

---@param min integer
---@param max integer
---@return fun(text: string): integer?
local function integerBetween(min, max)
  return function(text)
    local number = math.tointeger(tonumber(text))
    return number and number >= min and number <= max and number or nil
  end
end

---@param text string
---@return number?
local function readRate(text)
  local rate = tonumber(text)
  return rate and rate >= 1e-3 and rate <= 1e6 and rate or nil
end

local FILE = { wants = "a file name", read = function(text) return text ~= "" and text or nil end }
local PORT = { wants = "a port from 0 to 65535", read = integerBetween(0, 65535), optional = true }

--- The options that belong to --run, each with its value, or false if it takes none.
---@type table<string, relics.cli.Value|false>
local GAME_OPTIONS = {
  run = FILE,
  ticks = { wants = "a whole number, 0 or more", read = integerBetween(0, math.maxinteger) },
  rate = { wants = "a number from 0.001 to 1000000", read = readRate },
  seed = { wants = "a whole number", read = integerBetween(math.mininteger, math.maxinteger) },
  watch = false,
  load = FILE,
  save = FILE,
  profile = false,
  inspect = PORT,
  metrics = PORT,
}

local SWITCHES = {
  ["-i"] = "interactive",
  ["-v"] = "version",
  ["--version"] = "version",
  ["-E"] = "ignoreEnvironment",
  ["-h"] = "help",
  ["--help"] = "help",
}

--- Reads `--name`, `--name VALUE` or `--name=VALUE`.
---@param given relics.cli.Options
---@param word string
---@param following string?
---@return integer? used How many words it took.
---@return string? problem
local function readGameOption(given, word, following)
  local name, equals, text = word:match "^%-%-([^=]*)(=?)(.*)$"
  local value = GAME_OPTIONS[name]
  if value == nil then return nil, ("unrecognized option '%s'"):format(word) end
  given.ofGame = true
  if given[name] ~= nil then return nil, ("--%s is given twice"):format(name) end

  local used = 1
  if equals == "" then
    local isValue = following and not following:find "^%-%D"
    if not value or (value.optional and not isValue) then
      given[name] = true
      return used
    end
    if not isValue then return nil, ("--%s needs %s"):format(name, value.wants) end
    text, used = following, 2
  elseif not value then
    return nil, ("--%s takes no value"):format(name)
  end
  given[name] = value.read(text)
  if given[name] == nil then return nil, ("--%s needs %s, not '%s'"):format(name, value.wants, text) end
  return used
end

---@param given relics.cli.Options
---@param word string
---@param following string?
---@return integer? used How many words it took.
---@return string? problem
local function readOption(given, word, following)
  if SWITCHES[word] then
    given[SWITCHES[word]] = true
    return 1
  elseif word == "-W" then
    table.insert(given.actions, { flag = "W", value = "" })
    return 1
  end
  local flag, attached = word:match "^%-([el])(.*)$"
  if flag then
    if attached == "" and (not following or following:sub(1, 1) == "-") then
      return nil, ("'%s' needs argument"):format(word)
    end
    given.evaluates = given.evaluates or flag == "e"
    table.insert(given.actions, { flag = flag, value = attached ~= "" and attached or following })
    return attached ~= "" and 1 or 2
  end
  if word:sub(1, 2) == "--" then return readGameOption(given, word, following) end
  return nil, ("unrecognized option '%s'"):format(word)
end

--- Sets `script` and `arg` from the words that follow the options.
---@param given relics.cli.Options
---@param argv string[]
---@param first integer The first of those words.
---@param dashes boolean A `--` came before it.
---@return string? problem
local function readOperands(given, argv, first, dashes)
  if given.run then
    if given.interactive then return "-i and --run cannot be combined" end
    if argv[first] and not dashes then
      return ("unexpected '%s'; arguments for the game go after --"):format(argv[first])
    end
    given.arg = table.move(argv, first, #argv, 1, { [-1] = argv[0], [0] = given.run })
    return nil
  end
  local stray
  for name in pairs(GAME_OPTIONS) do
    if given[name] ~= nil and (not stray or name < stray) then stray = name end
  end
  if stray then return ("--%s needs --run GAME"):format(stray) end
  given.script = argv[first]
  given.stdin = given.script == "-" and not dashes
  given.arg = table.move(argv, 0, #argv, given.script and -first or 0, {})
  return nil
end

--- Parses a command line, or as much as comes before what is wrong with it.
---@param argv string[] With the program's name at 0.
---@return relics.cli.Options
---@return string? problem
function options.parse(argv)
  local given, at, dashes = { actions = {}, arg = {} }, 1, false
  while not dashes and argv[at] and argv[at]:find "^%-." do
    if argv[at] == "--" then
      at, dashes = at + 1, true
    else
      local used, problem = readOption(given, argv[at], argv[at + 1])
      if not used then return given, problem end
      at = at + used
    end
  end
  return given, not given.help and readOperands(given, argv, at, dashes) or nil
end

return options
