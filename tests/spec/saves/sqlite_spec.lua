-- SQLite saves that other programs have open, or have left a journal or a write-ahead log beside.
local helper = require "tests.spec.saves.helper"
local native = require "relics.native"
local relics = require "relics"
local shell = require "tests.support.shell"

if not helper.ENDINGS[3] then return pending "SQLite saves (this build has no SQLite)" end

local Gauge = relics.component("Gauge", { level = relics.field.i32() })

-- It answers each line of SQL with the first cell of the result, and dies without closing the database.
local TOOL = [[
import os, sqlite3, sys
db = sqlite3.connect(sys.argv[1], isolation_level=None)
with open(sys.argv[2], "w") as out:
    for line in sys.stdin:
        rows = [db.execute(sql).fetchall() for sql in line.split(";")][-1]
        print(rows[0][0] if rows else "", file=out, flush=True)
os._exit(0)
]]
local READ = "SELECT level FROM component_Gauge"
local EDIT = "UPDATE component_Gauge SET level = 99"
local WAL = "PRAGMA journal_mode = wal;"
-- With so small a cache, the edit reaches the disk before any commit.
local HALF_EDIT = "PRAGMA cache_size = 1; BEGIN;" .. EDIT .. "; CREATE TABLE filler AS SELECT zeroblob(500000)"
local LEFTOVERS = { journal = HALF_EDIT, wal = WAL .. EDIT }

--- Opens a database in another process, which dies when the result is closed. Call the result with SQL.
local function openTool(path)
  local folder = shell.folder()
  assert(os.execute(shell.quote("mkfifo", folder .. "/out")))
  local input = assert(io.popen(shell.quote("python3", "-c", TOOL, path, folder .. "/out"), "w"))
  local output = assert(io.open(folder .. "/out"))
  return setmetatable({}, {
    __call = function(_, sql)
      input:write(sql, "\n"):flush()
      return output:read() or error "the tool failed"
    end,
    __close = function()
      input:close()
      output:close()
      shell.remove(folder)
    end,
  })
end

local function runAndDie(path, sql)
  local tool <close> = openTool(path)
  return tool(sql)
end

local function save(path, level)
  local world <close> = relics.newWorld()
  world:spawn(Gauge { level = level })
  world:save(path)
  return path
end

local function load(path)
  local world <close> = relics.newWorld()
  world:load(path)
  return world:entity(1):get(Gauge).level
end

describe("a SQLite save", function()
  local path = helper.scratch(before_each, after_each)
  local function listing() return shell.run(shell.quote("ls", "-A", path())).out end
  local slot
  before_each(function() slot = save(path "slot.db", 10) end)

  for side, sql in pairs(LEFTOVERS) do
    describe("with a dead tool's " .. side, function()
      before_each(function()
        runAndDie(slot, sql)
        assert.is_true(#shell.read(slot .. "-" .. side) > 0)
      end)

      it("loads as SQLite shows it", function() assert.equal(side == "wal" and 99 or 10, load(slot)) end)

      it("is not overlaid after the next save", function()
        save(slot, 55)
        assert.equal("slot.db\n", listing())
        assert.same({ "55", 55 }, { runAndDie(slot, READ), load(slot) })
      end)

      it("is recovered and replaced through a link", function()
        assert(os.execute(shell.quote("ln", "-s", "slot.db", path "link.db")))
        assert.equal(side == "wal" and 99 or 10, load(path "link.db"))
        runAndDie(slot, sql)
        os.remove(slot)
        save(path "link.db", 55)
        assert.equal("link.db\nslot.db\n", listing())
        assert.equal("55", runAndDie(slot, READ))
      end)

      for name, spoil in pairs {
        missing = os.remove,
        empty = function(file) shell.write(file, "") end,
        ["cut short"] = function(file) shell.write(file, shell.read(file):sub(1, 50)) end,
        ["not a database"] = function(file) shell.write(file, ("junk"):rep(5000)) end,
        JSON = function(file) os.rename(save(path "other.json", 7), file) end,
      } do
        it("is replaced when the file is " .. name, function()
          spoil(slot)
          save(slot, 55)
          assert.is_nil(listing():find("slot.db-" .. side, 1, true))
          assert.same({ "55", 55 }, { runAndDie(slot, READ), load(slot) })
        end)
      end

      for _, ending in ipairs { "bin", "json" } do
        it("leaves a ." .. ending .. " save in its place alone", function()
          os.rename(save(path("other." .. ending), 7), slot)
          assert.same({ 7, 7 }, { load(slot), load(slot) })
        end)

        it("loses its side files to a ." .. ending .. " save", function()
          local link = path("link." .. ending)
          assert(os.execute(shell.quote("ln", "-s", "slot.db", link)))
          assert.equal(55, load(save(link, 55)))
          assert.equal("link." .. ending .. "\nslot.db\n", listing())
        end)
      end

      it("is refused through a host's file callbacks", function()
        native.hostFiles = { read = function(file) return require("relics.platform").read(file) end, write = error }
        finally(function() native.hostFiles = nil end)
        helper.fails("io", function() load(slot) end, "slot.db-" .. side)
        helper.fails("io", function() save(slot, 55) end, "slot.db-" .. side)
      end)
    end)
  end

  it("gets its header back from a journal", function()
    runAndDie(slot, HALF_EDIT)
    shell.write(slot, ("\0"):rep(100) .. shell.read(slot):sub(101))
    assert.equal(10, load(slot))
  end)

  for name, sql in pairs {
    ["a rollback journal"] = "",
    ["WAL mode"] = WAL,
    ["WAL mode and another page size"] = "PRAGMA page_size = 512; VACUUM;" .. WAL,
    ["auto-vacuum"] = "PRAGMA auto_vacuum = full; VACUUM;",
    ["a journal that persists"] = "PRAGMA journal_mode = persist;",
  } do
    it("is shared with an open tool that uses " .. name, function()
      local tool <close> = openTool(slot)
      tool(sql .. EDIT)
      assert.equal(99, load(slot))
      save(slot, 55)
      assert.same({ "55", "ok", 55 }, { tool(READ), tool "PRAGMA integrity_check", load(slot) })
      assert(os.execute(shell.quote("cp", slot, path "copy.db")))
      assert.equal(55, load(path "copy.db"))
    end)
  end

  for name, sql in pairs { ["in its cache"] = "BEGIN;" .. EDIT, ["in the log"] = WAL .. HALF_EDIT } do
    it("hides an open writer's edits " .. name .. ", and is not saved over", function()
      local tool <close> = openTool(slot)
      tool(sql)
      assert.equal(10, load(slot))
      helper.fails("io", function() save(slot, 55) end, "cannot write", "locked", "slot.db-")
      tool "COMMIT"
      assert.equal(99, load(slot))
    end)
  end

  it("is not loaded while a writer has half written it", function()
    local tool <close> = openTool(slot)
    tool(HALF_EDIT)
    helper.fails("io", function() load(slot) end, "cannot read", "locked", "slot.db-journal")
    tool "ROLLBACK"
    assert.equal(10, load(slot))
  end)

  it("stays whole while a reader holds it", function()
    local tool <close> = openTool(slot)
    tool("BEGIN;" .. READ)
    helper.fails("io", function() save(slot, 55) end, "locked")
    assert.same({ 10, "slot.db\n" }, { load(slot), listing() })
    tool("COMMIT;" .. WAL .. "BEGIN;" .. READ)
    save(slot, 55)
    assert.same({ 55, "10" }, { load(slot), tool(READ) })
  end)

  it("is replaced if it is damaged, and is bad_file until then", function()
    local bytes = shell.read(slot)
    for _, start in ipairs { 16, 100, 4096 } do
      shell.write(slot, bytes:sub(1, start) .. ("\xff"):rep(#bytes - start))
      helper.fails("bad_file", function() load(slot) end, "damaged")
      assert.equal(55, load(save(slot, 55)))
    end
  end)

  it("is refused beside a pipe, or a journal that would have another file deleted", function()
    assert(os.execute(shell.quote("mkfifo", slot .. "-journal")))
    helper.fails("io", function() load(slot) end, "slot.db-journal", "regular file")
    helper.fails("io", function() save(slot, 55) end, "slot.db-journal", "regular file")
    os.remove(slot .. "-journal")

    runAndDie(slot, HALF_EDIT)
    local other, journal, sum = shell.write(path "other", "kept"), shell.read(slot .. "-journal"), 0
    for i = 1, #other do
      sum = sum + other:byte(i)
    end
    shell.write(slot .. "-journal", journal .. other .. (">I4I4"):pack(#other, sum) .. journal:sub(1, 8))
    helper.fails("io", function() load(slot) end, "slot.db-journal", "other files")
    helper.fails("io", function() save(slot, 55) end, "slot.db-journal", "other files")
    assert.equal("kept", shell.read(other))
  end)

  it("may have a name that means something to SQLite, or is too long for it", function()
    local script = [[
      local world = require("relics").newWorld()
      for _, name in ipairs(arg) do
        for round = 1, 2 do
          world:resources().round = round
          world:save(name)
        end
        assert(os.rename(name, ":memory:"))
        world:load ":memory:"
        assert(os.rename(":memory:", name))
        world:load(name)
        io.write(world:resources().round)
      end
    ]]
    local deep = ("d"):rep(200):rep(3, "/")
    local names = { "file:slot.db", "file:a?mode=memory&.db", "%41#.db", ("n"):rep(252) .. ".db", deep .. "/a.db" }
    local command = 'lua=$(realpath %s) && cd %s && mkdir -p %s && "$lua" - %s'
    local result = shell.run(
      command:format(shell.quote(shell.interpreter), shell.quote(path()), deep, shell.quote(table.unpack(names))),
      script
    )
    assert.equal("22222", result.out, result.err)
    assert.equal(10, load(slot))
  end)

  it("leaves a backup that is a hard link as it was", function()
    assert(os.execute(shell.quote("ln", slot, path "backup.db")))
    assert.same({ 55, 10 }, { load(save(slot, 55)), load(path "backup.db") })
  end)

  it("with a hard link is still not saved over while a tool is writing", function()
    assert(os.execute(shell.quote("ln", slot, path "backup.db")))
    local tool <close> = openTool(slot)
    tool("BEGIN;" .. EDIT)
    helper.fails("io", function() save(slot, 55) end, "locked")
  end)

  it("does not take another format's neighbours for side files", function()
    save(path "quest-journal", 1)
    assert.same({ 2, 3 }, { load(save(path "quest", 2)), load(save(path "quest", 3)) })
    assert.equal(1, load(path "quest-journal"))
  end)

  for name, mode in pairs { ["a rollback journal"] = "PRAGMA journal_mode = delete;", ["WAL mode"] = WAL } do
    for failure, trap in pairs { ["has no room"] = "trap '' XFSZ; ", ["is killed"] = "" } do
      it(("stays whole in %s when its writer %s"):format(name, failure), function()
        runAndDie(slot, mode .. READ)
        local script = 'local w = require("relics").newWorld() w:spawnMany(30000) w:save(arg[1])'
        local limits = trap .. "ulimit -c 0; ulimit -f 200; "
        local result = shell.run(limits .. shell.quote(shell.interpreter, "-", slot), script)
        assert.matches(trap == "" and "slot.db%-" or "relics%[io%]", trap == "" and listing() or result.err)
        assert.same({ 10, "slot.db\n" }, { load(slot), listing() })
      end)
    end
  end

  describe("that cannot be written", function()
    --- Runs a script on the save, without the right of root to write anywhere.
    local function run(script)
      local drop = helper.IS_ROOT and "setpriv --bounding-set -dac_override " or ""
      local prelude = 'local relics = require "relics" local world = relics.newWorld() '
        .. 'local Gauge = relics.component("Gauge", { level = relics.field.i32() }) '
      local result = shell.run(drop .. shell.quote(shell.interpreter, "-", slot), prelude .. script)
      return result.out .. result.err
    end
    local LOAD = "world:load(arg[1]) io.write(world:entity(1):get(Gauge).level)"

    for _, name in ipairs { "slot.db", "." } do
      it("loads in WAL mode, and leaves nothing beside it: " .. name, function()
        runAndDie(slot, WAL .. EDIT)
        load(slot)
        assert(os.execute(shell.quote("chmod", "a-w", path(name))))
        finally(function() os.execute(shell.quote("chmod", "u+w", path(name))) end)
        assert.matches("relics%[io%].*Permission denied", run "world:save(arg[1])")
        assert.same({ "99", "slot.db\n" }, { run(LOAD), listing() })
      end)
    end

    it("is refused if it needs rolling back", function()
      runAndDie(slot, HALF_EDIT)
      assert(os.execute(shell.quote("chmod", "a-w", slot)))
      assert.matches("relics%[io%].*slot.db%-journal", run(LOAD))
    end)
  end)

  it("is listed, loaded and deleted as a relic with its side files", function()
    local relic = shell.write(path "dock.db", shell.read(helper.FIXTURES .. "python/drydock.db"))
    local tool <close> = openTool(relic)
    tool "BEGIN EXCLUSIVE"
    helper.fails("io", function() relics.deleteRelic("dock", path()) end, "locked")
    tool("COMMIT;" .. WAL .. "UPDATE metadata SET value = '12' WHERE key = 'epoch'")
    local world = relics.newWorld()
    world:loadRelic("dock", path(), { unknown = "skip" })
    assert.same({ 12, 12 }, { relics.listRelics(path())[1].epoch, world:epoch() })
    relics.deleteRelic("dock", path())
    assert.equal("slot.db\n", listing())
  end)
end)
