-- Runs the code blocks of the manual, each page's in a folder of its own.
--
-- * A page's `lua` blocks are one script, which must print what its `-->` comments say.
-- * A block marked `file=NAME` is written to that file first.
-- * A `c` block is a whole program, or else the body of a function in `BODY` below. It must build without a warning.
-- * Each line of an `sh` block is run, unless it is one of `ELSEWHERE`.
-- * `json` and `yaml` blocks must parse.
local json = require "relics.json"
local shell = require "tests.support.shell"

local quote, ROOT = shell.quote, shell.run("pwd").out:match "[^\n]+"

-- Commands that build, install or test the project, which a test cannot do, or that need a display. `./dev packaging`
-- runs the installations, tests/unit/engine.c the host, and differential_spec.lua the differential test.
local ELSEWHERE = { "^%./dev ", "^meson ", "^luarocks ", "^build/examples/host/host ", "/differential%.lua " }
local NOT_RUN = { [""] = true, text = true, ini = true, meson = true, cmake = true }

local GIVEN = {
  ["script.lua"] = 'require("relics").newWorld():spawn()',
  ["game.c"] = "#include <relics_lua/host.h>\nint main(void) { lua_State *L; return relics_lua_create(NULL, &L); }",
  ["game.lua"] = "return function(world) world:system('end', { every = 3, run = function() world:quit() end }) end",
}

-- Scripts that fill the world for a page's C blocks.
local SETTINGS = {
  ["docs/scenegraph.md"] = "return function(world) require('relics.addons.scenegraph').new(world):node 'root' end",
}

local BODY = [[
#include <relics.h>
#include <relics_lua/host.h>
#include <stdio.h>
static void block(relics_registry *registry, relics_world *world, double dt) {
%s
}
int main(int argc, char **argv) {
    lua_State *L = NULL;
    relics_registry *registry;
    relics_world *world;
    if (relics_registry_create(NULL, &registry) || relics_world_create(registry, NULL, &world)) return 1;
    relics_lua_desc desc = {.registry = registry};
    if (argc > 1 && (relics_lua_create(&desc, &L) || relics_lua_use(L, world, argv[1]))) return 2;
    block(registry, world, 1.0 / 60);
    int failed = *relics_registry_error(registry) && fputs(relics_registry_error(registry), stderr) >= 0;
    failed = failed || relics_world_destroy(world);
    if (L) lua_close(L);
    relics_registry_release(registry);
    return failed;
}
]]

local ENVIRONMENT = ([[
export PATH=%s:$PATH LD_LIBRARY_PATH=%s PKG_CONFIG_PATH=%s/meson-uninstalled
cc() { command ${CC:-cc} ${RELICS_PRELOAD:+-fsanitize=address,undefined} "$@"; }
]]):format(quote(shell.build), quote(shell.build), quote(shell.build))

--- The page's blocks, as `{ language, file, line, code }`.
local function readBlocks(page)
  local blocks, block, number = {}, nil, 0
  for line in (shell.read(page) .. "\n"):gmatch "(.-)\r?\n" do
    number = number + 1
    local language, mark = line:match "^%s*```(%S*)%s*(.-)%s*$"
    if language and not block then
      block = { language = language, file = mark:match "^file=([%w_][%w_.-]*)$", line = number, code = "" }
      blocks[#blocks + 1] = block
      assert(mark == "" or block.file, ("%s:%d: unknown mark '%s'"):format(page, number, mark))
    elseif language then
      block = nil
    elseif block then
      block.code = block.code .. line .. "\n"
    end
  end
  return blocks
end

--- Calls `test(run)` with a folder that holds the page's files. `run(command, [name, text])` runs a command there,
--- after writing one more file, and returns its output.
local function inFolder(blocks, test)
  local folder = shell.folder()
  finally(function() shell.remove(folder) end)
  for name, text in pairs(GIVEN) do
    shell.write(folder .. "/" .. name, text)
  end
  for _, block in ipairs(blocks) do
    if block.file then shell.write(folder .. "/" .. block.file, block.code) end
  end
  test(function(command, name, text)
    if name then shell.write(folder .. "/" .. name, text) end
    local result = shell.run(("%scd %s && %s"):format(ENVIRONMENT, quote(folder), command))
    assert.equal(0, result.code, command .. "\n" .. result.err)
    return result.out
  end)
end

--- Blank lines stand for the prose, so that errors give the page's own lines.
local function runScript(run, page, blocks)
  local script, lines, expected = "", 0, ""
  for _, block in ipairs(blocks) do
    if block.language == "lua" and not block.file then
      script = script .. ("\n"):rep(block.line - lines) .. block.code
      lines = select(2, script:gsub("\n", ""))
    end
  end
  for text in script:gmatch "%-%-> ?([^\n]*)" do
    expected = expected .. text .. "\n"
  end
  local name = page:match "[^/]+$"
  local out = run(quote("relics-lua", name), name, script)
  if expected ~= "" then assert.equal(expected, (out:gsub("\t", " "))) end
end

local runners = {}

function runners.c(run, code, page)
  local whole = code:find "int main%("
  local flags = "-std=c11 -Wall -Werror -Wno-unused-variable $(pkg-config --cflags --libs relics-lua)"
  run("cc block.c -o block " .. flags, "block.c", whole and code or BODY:format(code))
  run(SETTINGS[page] and "./block setting.lua" or "./block", "setting.lua", SETTINGS[page] or "")
end

--- `./dev run` is the interpreter. A game is given an end, and a server any free port.
local function runCommand(run, command)
  command = command
    :gsub("^%./dev run", "relics-lua")
    :gsub(" examples/", function() return " " .. quote(ROOT) .. "/examples/" end)
  for _, pattern in ipairs(ELSEWHERE) do
    if command:find(pattern) then return end
  end
  assert(command:find "^relics%-lua " or command:find "^cc ", "no test runs the command: " .. command)
  if not command:find "%-%-ticks" then command = command:gsub("%-%-run %S+", "%0 --ticks 3") end
  run((command:gsub("%-%-inspect ?%d*", "--inspect 0 "):gsub("%-%-metrics ?%d*", "--metrics 0 ")))
end

function runners.sh(run, code)
  for line in code:gmatch "[^\n]+" do
    runCommand(run, (line:gsub("%s+#.*", "")))
  end
end

function runners.json(_, code) assert(json.decode(code)) end

function runners.yaml(_, code) assert.is_table(require("lyaml").load(code)) end

for page in shell.run("ls README.md; find docs -name '*.md' | sort").out:gmatch "[^\n]+" do
  local blocks, hasScript = readBlocks(page), false
  for _, block in ipairs(blocks) do
    if block.language == "lua" then
      hasScript = true
    elseif not NOT_RUN[block.language] then
      it(("the block at %s:%d works"):format(page, block.line), function()
        local runner = assert(runners[block.language], "no test runs a block of this language")
        inFolder(blocks, function(run) runner(run, block.code, page) end)
      end)
    end
  end
  if hasScript then
    it(("the Lua of %s works"):format(page), function()
      inFolder(blocks, function(run) runScript(run, page, blocks) end)
    end)
  end

  it(("the links of %s lead somewhere"):format(page), function()
    local folder = page:match "^(.*/)" or ""
    for target in shell.read(page):gsub("```.-```", ""):gsub("`[^`\n]*`", ""):gmatch "%]%(([^)]*)%)" do
      local file, anchor = target:match "^([^#]*)#?(.*)"
      local path = file == "" and page or folder .. file
      if not file:find "^https?:" then assert(io.open(path)):close() end
      if anchor ~= "" and path:find "%.md$" and not file:find "^https?:" then
        local anchors = {}
        for heading in ("\n" .. shell.read(path)):gmatch "\n#+ ([^\n]*)" do
          anchors[heading:lower():gsub("[^%w _-]", ""):gsub(" ", "-")] = true
        end
        assert(anchors[anchor], "there is no heading " .. target)
      end
    end
  end)
end
