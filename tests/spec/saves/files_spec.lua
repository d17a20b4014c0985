-- Saves on disk: edited JSON, missing and damaged files, and folders of named saves.
local helper = require "tests.spec.saves.helper"
local json = require "relics.json"
local relics = require "relics"
local sample = require "tests.spec.saves.sample"
local shell = require "tests.support.shell"

local replace = helper.replace

local function listing(folder) return (table.concat(shell.list(folder), "\n"):gsub(".+", "%0\n")) end

describe("an edited JSON save", function()
  local path = helper.scratch(before_each, after_each)
  local text = shell.read(helper.FIXTURES .. "version-1/sample.json")

  local function load(edited)
    local world = relics.newWorld()
    world:load(shell.write(path "edited.json", edited))
    return world
  end

  for name, edited in pairs {
    ["a byte-order mark and CRLF"] = "\xEF\xBB\xBF" .. text:gsub("\n", "\r\n"),
    ["its keys sorted, on one line"] = json.encode((json.decode(text))),
    ["a line for every value"] = json.encode(json.decode(text), { indent = true }):gsub("  ", "\t"),
    ["floats for integers"] = text:gsub('("[%$%a]+": %-?%d+)([,}])', "%1.0%2"),
    ["objects for empty arrays"] = text:gsub("%[%]", "{}"),
  } do
    it("loads like a clean one with " .. name, function() assert.equal(load(text):hash(), load(edited):hash()) end)
  end

  for old, case in pairs {
    ['"version": 1'] = { '"version": 3, "novelty": 1', "bad_file", "newer" },
    ['"format"'] = { '"formatt"', "bad_file", "'format'" },
    ['"entities"'] = { '"entites"', "bad_file", "'entities'" },
    ['"incoming"'] = { '"incomming"', "bad_file", "'incoming'" },
    ['"paid": true'] = { '"payd": true', "unknown_field", "'paid'" },
    ['"Afloat": {}'] = { '"Aflote": {}', "unknown_name", "'Afloat'" },
    ['"count": -3'] = { '"count": 40000', "bad_file", "Crew.count is i16" },
    ['"rope": 7.5'] = { '"rope": "7.5"', "bad_file", "Tows.rope" },
    ['"ahoy"'] = { '"ahoy",', "bad_file", "trailing comma" },
    ['"slots"'] = { '// mine\n"slots"', "bad_file", "comment" },
    ['"slots": 5'] = { '"slots": 4000000000', "bad_file", "an integer from 0" },
    ['{"id": 3,'] = { '{"id": 4000000000,', "bad_file", "too high" },
    ['{"target": 4,'] = { '{"target": 44,', "bad_file", "entity 44 is not in the save" },
    ['"$float"'] = { '"$flaot"', "bad_file", "'$float'" },
    ['"call": "ahoy"'] = { '"call": "ahoy", "call": "ho"', "bad_file", "twice" },
  } do
    it("gets the line and the cause for " .. case[1]:gsub("\n", " "), function()
      local line = select(2, text:sub(1, (text:find(old, 1, true))):gsub("\n", "")) + 1
      helper.fails(
        case[2],
        function() load(replace(text, old, case[1])) end,
        case[3],
        ("edited.json, line %d:"):format(line)
      )
    end)
  end

  it("is not taken for binary when it is UTF-16", function()
    helper.fails("bad_file", function() load("\xFF\xFE" .. text:gsub(".", "%0\0")) end, "UTF-16")
  end)

  it("may gain an entity, with defaults for what is left out", function()
    local world =
      load(replace(text, '"entities": [', '"entities": [{"id": 9, "components": {"Paint": {}, "Crew": {"count": 2}}},'))
    assert.same({ 2, 255 }, { world:entity(9):get(sample.Crew).count, world:entity(9):get(sample.Paint).color[4] })
  end)
end)

describe("a file", function()
  local path = helper.scratch(before_each, after_each)

  for _, ending in ipairs(helper.ENDINGS) do
    it("that is a cut ." .. ending .. " save is bad_file, and changes nothing", function()
      local world, bytes = sample.world(), shell.read(helper.FIXTURES .. "version-1/sample." .. ending)
      world:spawn()
      local hash = world:hash()
      for length = 0, #bytes - 2, 1 + #bytes // 300 do
        helper.fails("bad_file", function() world:load(shell.write(path "cut", bytes:sub(1, length))) end, path "cut")
      end
      assert.equal(hash, world:hash())
    end)
  end

  if helper.ENDINGS[3] then
    it("that is a database has no text that other tools cannot read", function()
      sample.world():save(path "save.db")
      local script =
        "import sqlite3, sys; print(ascii([row[0] for row in sqlite3.connect(sys.argv[1]).execute(sys.argv[2])]))"
      local result = shell.run(shell.quote("python3", "-c", script, path "save.db", "SELECT name FROM component_Crew"))
      assert.equal("[b'\\xff', b'S\\xc3\\xb8s\\x00']\n", result.out, result.err)
    end)

    it("that is a database has none of its SQL run", function()
      local function load(statement)
        local bytes = assert(require("relics.saves.sqlite").write { statement, {} })
        return function() relics.newWorld():load(shell.write(path "save.db", bytes)) end
      end
      helper.fails("bad_file", load "CREATE VIEW metadata AS SELECT 'version' AS key, '1.0' AS value", "no table")
      helper.fails("bad_file", load "CREATE TABLE metadata (key, value AS (hex(key)))", "computed column")
    end)
  end

  it("that is a damaged or newer snapshot says so", function()
    local world = sample.world()
    local bytes = world:snapshot()
    helper.fails(
      "bad_file",
      function() world:restore(bytes:sub(1, 8) .. "\3" .. bytes:sub(10)) end,
      "version 3",
      "newer"
    )
    helper.fails("bad_file", function() world:restore(replace(bytes, "ahoy", "ahoi")) end, "checksum")
    helper.fails("bad_file", function() world:restore(bytes:sub(1, 100)) end, "cut short", "byte 100")
  end)

  it("that is missing, or no file, is an io error", function()
    local world = relics.newWorld()
    helper.fails("io", function() world:load(path "missing.json") end, "missing.json", "files_spec.lua")
    helper.fails("io", function() world:save(path "missing/save.json") end, "missing/save.json")
    helper.fails("io", function() world:load(path()) end, "regular file")
    helper.fails("io", function() world:save(path()) end, "regular file")
    helper.fails("bad_argument", function() world:save(path "a\0.json") end)
  end)

  it("keeps its permissions and the link to it when it is replaced", function()
    shell.write(path "real", "old")
    assert(os.execute(("cd %s && chmod 600 real && ln -s real link"):format(shell.quote(path()))))
    relics.newWorld():save(path "link")
    assert.equal(relics.newWorld():snapshot(), shell.read(path "real"))
    assert.equal("600\n", shell.run(shell.quote("stat", "-c", "%a", path "real")).out)
  end)

  for _, ending in ipairs(helper.IS_ROOT and helper.ENDINGS or {}) do
    it("keeps its owner and group when root saves a ." .. ending, function()
      local file = shell.write(path("save." .. ending), "old")
      assert(os.execute(shell.quote("chown", "1234:5678", file) .. " && " .. shell.quote("chmod", "640", file)))
      for _ = 1, 2 do
        relics.newWorld():save(file)
        assert.equal("1234:5678 640\n", shell.run(shell.quote("stat", "-c", "%u:%g %a", file)).out)
      end
    end)
  end

  if helper.IS_ROOT then
    it("keeps its group when a member saves who may not give it away", function()
      local file = shell.write(path "save", "old")
      assert(os.execute(shell.quote("chown", "1234:5678", file)))
      local command = "setpriv --groups 5678 --bounding-set -chown " .. shell.quote(shell.interpreter, "-", file)
      assert.equal("", shell.run(command, 'require("relics").newWorld():save(arg[1])').err)
      assert.equal("0:5678\n", shell.run(shell.quote("stat", "-c", "%u:%g", file)).out)
    end)
  end

  it("keeps a link whose file does not exist yet, and refuses a loop of links", function()
    assert(
      os.execute(("cd %s && mkdir d && ln -s ../real d/a && ln -s d/a link && ln -s x x"):format(shell.quote(path())))
    )
    relics.newWorld():save(path "link")
    assert.equal(relics.newWorld():snapshot(), shell.read(path "real"))
    helper.fails("io", function() relics.newWorld():save(path "x") end, "ymbolic link") -- As each C library words it.
  end)

  it("stays whole when there is no room for the new one", function()
    shell.write(path "save", "old")
    local script = 'local w = require("relics").newWorld() w:spawnMany(100000) w:save(arg[1])'
    local result = shell.run("trap '' XFSZ; ulimit -f 16; " .. shell.quote(shell.interpreter, "-", path "save"), script)
    assert.matches("relics[io]", result.err, 1, true)
    assert.same({ "old", "save\n" }, { shell.read(path "save"), listing(path()) })
  end)

  it("stays whole when its writer is killed, 100 times", function()
    local script = [[
      local world = require("relics").newWorld()
      world:resources().padding = ("x"):rep(2000000)
      world:save(arg[1])
      print "saving"
      io.stdout:flush()
      for i = 1, 10000 do
        world:resources().number = i
        world:save(arg[1])
      end
    ]]
    local writer = shell.quote(shell.interpreter, shell.write(path "writer.lua", script), path "save")
    local world, interrupted = relics.newWorld(), 0
    assert(os.execute(shell.quote("mkfifo", path "ready")))
    for i = 1, 100 do
      local command = "%s >%s & read -r line <%s; sleep %.4f; kill -9 $!; wait $!"
      assert.equal(
        137,
        shell.run(command:format(writer, shell.quote(path "ready"), shell.quote(path "ready"), i / 5000)).code
      )
      world:load(path "save")
      assert.equal(2000000, #world:resources().padding)
      if listing(path()):find ".tmp" then interrupted = interrupted + 1 end
    end
    assert.is_true(interrupted > 0)
    world:save(path "save")
    assert.equal("ready\nsave\nwriter.lua\n", listing(path()))
  end)
end)

describe("relics", function()
  local path = helper.scratch(before_each, after_each)

  local function names(folder)
    local list = {}
    for i, relic in ipairs(relics.listRelics(folder)) do
      list[i] = relic.name .. "@" .. relic.epoch
    end
    return list
  end

  it("are saved, listed newest first, loaded and deleted", function()
    local world, folder = sample.world(), path "new/folder"
    local hash = world:hash()
    assert.same({}, names(folder))
    world:saveRelic("_dawn", folder)
    world:tick(0)
    world:saveRelic("früh 2.0", folder)
    helper.fails("exists", function() world:saveRelic("_dawn", folder) end, "overwrite")
    assert.same({ "früh 2.0@2", "_dawn@1" }, names(folder))
    world:loadRelic("_dawn", folder)
    assert.equal(hash, world:hash())
    world:saveRelic("_dawn", folder, { overwrite = true })
    assert.same({ "_dawn@1", "früh 2.0@2" }, names(folder))
    helper.fails("unknown_name", function() world:loadRelic("dawn", folder) end, "'_dawn'")
    relics.deleteRelic("_dawn", folder)
    helper.fails("unknown_name", function() relics.deleteRelic("_dawn", folder) end)
    assert.equal("früh 2.0.json\n", listing(folder))
  end)

  it("are told from the other files of their folder", function()
    relics.newWorld():saveRelic("whole", path())
    shell.write(path "cut.json", shell.read(path "whole.json"):sub(1, -10))
    shell.write(path "list.json", "[1]")
    shell.write(path "package.json", '{"metadata": 1}')
    assert.same({ "whole@0" }, names(path()))
    helper.fails("unknown_name", function() relics.deleteRelic("package", path()) end)
    relics.deleteRelic("cut", path())
    assert.equal("list.json\npackage.json\nwhole.json\n", listing(path()))
  end)

  it("cannot leave their folder", function()
    local world = relics.newWorld()
    for _, name in ipairs { "../out", "a/b", path "out", "..", ".", "", "a\\b", "a\0b", ("n"):rep(201), 7 } do
      helper.fails("bad_argument", function() world:saveRelic(name, path "in") end)
      helper.fails("bad_argument", function() world:loadRelic(name, path "in") end)
      helper.fails("bad_argument", function() relics.deleteRelic(name, path "in") end)
    end
    assert.equal("", listing(path()))
  end)
end)
