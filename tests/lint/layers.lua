--- Checks the rules of layering in docs/architecture.md, from the text of the C sources.
--- It relies on clang-format's layout: a function's definition or declaration starts in the first column.
local layers = {}

--- From the bottom up. A layer may include and call only itself and those before it.
layers.ORDER = {
  "src/include/",
  "src/platform/",
  "src/base/",
  "src/type/",
  "src/storage/",
  "src/world/",
  "src/query/",
  "src/schedule/",
  "src/migrate/",
  "src/snapshot/",
  "src/kernel/ops/",
  "src/kernel/ir/",
  "src/kernel/vector/",
  "bindings/include/",
  "bindings/runtime/",
  "bindings/value/",
  "bindings/query/",
  "bindings/compiler/bytecode/",
  "bindings/compiler/inputs/",
  "bindings/compiler/vector/",
  "bindings/compiler/scalar/",
  "bindings/compiler/driver/",
  "bindings/api/",
  "bindings/json/",
  "bindings/reload/",
  "bindings/saves/",
  "bindings/builtin/",
  "bindings/open.c",
  "bindings/host/",
  "bindings/module/",
  "bindings/standalone/",
  "addons/",
}

--- The only upward dependencies. Each names a file or folder, and the headers and functions that it may use.
layers.EXCEPTIONS = {
  -- A store takes its memory, and counts its references, in the world that owns it. It calls nothing there.
  ["src/storage/"] = { "src/world/world.h" },
  -- A world holds its schedule, and so creates and frees it.
  ["src/world/world.h"] = { "src/schedule/schedule.h" },
  ["src/world/world.c"] = { "rl_schedule_init", "rl_schedule_free" },
  -- A commit asks which entities have started or stopped matching an observed query.
  ["src/world/observers.c"] = { "relics_query_world" },
  ["src/world/matches.c"] = {
    "src/query/query.h",
    "relics_query_release",
    "relics_query_retain",
    "rl_entity_matches",
    "rl_table_matches",
  },
  -- A tracker can follow a query's terms.
  ["src/world/tracker.c"] = { "src/query/query.h", "relics_query_retain", "relics_query_release", "rl_yield" },
  -- The library opens itself when a host first uses it.
  ["bindings/runtime/state.c"] = { "luaopen_relics" },
  -- An error about a wrong argument names the argument's component type.
  ["bindings/runtime/errors.c"] = { "bindings/value/value.h", "rlua_role_name" },
  -- A world's userdata gives the core its hooks, and looks after the loops that coroutines have left open.
  ["bindings/runtime/world.c"] = {
    "bindings/query/query.h",
    "bindings/saves/saves.h",
    "rlua_host_restore",
    "rlua_host_snapshot",
    "rlua_loops_abandon",
    "rlua_loops_resume",
    "rlua_loops_suspend_stopped",
  },
  -- A cursor is a view of the row that its loop is at.
  ["bindings/value/view.c"] = { "bindings/query/query.h" },
}

local BYTECODE = "bindings/compiler/bytecode/"
local CORE_ONLY = { stage = true, schedule = true, clock = true }
local LUA_HEADERS = { ["lua.h"] = true, ["lauxlib.h"] = true, ["lualib.h"] = true, ["luaconf.h"] = true }

local function startsWith(text, prefix) return text:sub(1, #prefix) == prefix end

local function isPublic(path) return path:find "^%w+/include/" ~= nil end

local function rankOf(path)
  for rank, layer in ipairs(layers.ORDER) do
    if startsWith(path, layer) then return rank end
  end
end

--- Blanks comments and literals, and keeps the line breaks.
local function codeOf(text)
  local pieces, at = {}, 1
  for start, opener in text:gmatch "()([\"'/])" do
    if start >= at and (opener ~= "/" or text:find("^/[*/]", start)) then
      local stop = start
      if opener == "/" then
        stop = select(2, text:find(text:find("^//", start) and "\n" or "*/", start + 2, true)) or #text
      else
        repeat
          stop = text:find("[\\" .. opener .. "]", stop + 1) or #text
          local escaped = text:sub(stop, stop) == "\\"
          if escaped then stop = stop + 1 end
        until not escaped
      end
      pieces[#pieces + 1] = text:sub(at, start - 1) .. text:sub(start, stop):gsub("[^\n]", " ")
      at = stop + 1
    end
  end
  return table.concat(pieces) .. text:sub(at)
end

--- Iterates over the functions that `code` defines (`ending` is "{") or declares (";"), with the words before each.
local function functionsOf(code, ending) return code:gmatch("\n([%a_][%w_ *]-[ *\n]+)([%w_]+)%b()%s*" .. ending) end

--- Maps each function that other files can call to the file that defines it.
local function findDefinitions(codes)
  local definitions = {}
  for path, code in pairs(codes) do
    for words, name in functionsOf(code, "{") do
      local shared = path:find "%.h$" and words:find "static" or path:find "%.c$" and not words:find "static"
      if shared and name ~= "main" then definitions[name] = path end
    end
  end
  return definitions
end

--- The file among `sources` that an #include in `path` names, if there is one.
local function resolve(sources, path, name)
  for _, folder in ipairs { path:match ".*/", "", "src/include/", "bindings/include/" } do
    local candidate, count = folder .. name, 1
    while count > 0 do
      candidate, count = candidate:gsub("[%w_]+/%.%./", "", 1)
    end
    if sources[candidate] then return candidate end
  end
end

--- Checks what the file at `path` includes. `use(name, target)` checks the order of the layers.
local function checkIncludes(path, text, sources, use, report)
  for name in text:gmatch '#%s*include%s*[<"](.-)[>"]' do
    local header = resolve(sources, path, name)
    if startsWith(path, "src/") and LUA_HEADERS[name:match "[^/]*$"] then
      report("includes %s, but the core must build without Lua", name)
    elseif header and startsWith(path, "addons/") and not (isPublic(header) or startsWith(header, "addons/")) then
      report("includes %s, but addons use the public headers alone", header)
    elseif header then
      use(header, header)
    end
  end
end

--- Checks the names in the code of a file that is not a public header.
local function checkNames(path, code, definitions, use, report)
  for name in code:gmatch "[%a_][%w_]*" do
    if definitions[name] then use(name, definitions[name]) end
    if name:find "^OP_%u" and not startsWith(path, BYTECODE) then
      report("names Lua's opcode %s outside %s", name, BYTECODE)
    end
  end
  for _, name in functionsOf(code, ";") do
    if definitions[name] and rankOf(definitions[name]) ~= rankOf(path) then
      report("declares %s, which belongs to %s", name, definitions[name])
    end
  end
  if startsWith(path, "bindings/") then
    for member in code:gmatch "%->([%w_]+)" do
      if CORE_ONLY[member] then report("reaches into the world's %s; call a function of the core instead", member) end
    end
  end
end

--- Returns a sorted list of messages, one for each breach of the rules in `sources`, a table from path to text.
--- An exception that nothing needs is a breach too, so that the list stays short.
function layers.check(sources, exceptions)
  local found, needed, codes = {}, {}, {}
  for path, text in pairs(sources) do
    if rankOf(path) then
      codes[path] = codeOf(text)
    else
      found[path .. ": is in no layer"] = true
    end
  end
  local definitions = findDefinitions(codes)

  for path, code in pairs(codes) do
    local function report(format, ...) found[path .. ": " .. format:format(...)] = true end
    local function use(name, target)
      if rankOf(target) <= rankOf(path) then return end
      for from, names in pairs(exceptions) do
        for _, allowed in ipairs(names) do
          if allowed == name and startsWith(path, from) then
            needed[from .. name] = true
            return
          end
        end
      end
      report("uses %s, of the higher layer %s", name, layers.ORDER[rankOf(target)])
    end
    checkIncludes(path, sources[path], codes, use, report)
    if not isPublic(path) then checkNames(path, code, definitions, use, report) end
  end

  for from, names in pairs(exceptions) do
    for _, name in ipairs(names) do
      if not needed[from .. name] then found[from .. ": no longer needs its exception for " .. name] = true end
    end
  end
  local messages = {}
  for message in pairs(found) do
    messages[#messages + 1] = message
  end
  table.sort(messages)
  return messages
end

return layers
