-- Puts a wrong value in each place of the sample saves in turn. A fuzzer of bytes seldom gets that far.
local check = require "tests.fuzz.check"
local helper = require "tests.spec.saves.helper"
local json = require "relics.json.exact"
local native = require "relics.native"
local shell = require "tests.support.shell"

local WRONG = { false, 0, 3, -1.5, 1 << 53, "", "Place", "a\0_1", json.null, {}, { 1 }, { a = {} }, { ["$table"] = 1 } }

--- Calls `try` with each member of each table under `holder` replaced by each wrong value, and removed.
local function mutate(holder, try)
  for _, key in ipairs(json.keys(holder)) do
    local original = holder[key]
    for i = 1, #WRONG + 1 do
      holder[key] = WRONG[i]
      try()
    end
    holder[key] = original
    if type(original) == "table" then mutate(original, try) end
  end
end

local function attempt(bytes, method)
  native.hostFiles = { read = function() return bytes end }
  local merges = method == "merge"
  check(function(world, options) return world[not merges and method or "load"](world, "input", options) end, merges)
  native.hostFiles = nil
end

describe("a wrong value anywhere gives a coded error or a sound world", function()
  for file, method in pairs {
    ["version-1/sample"] = "load",
    ["version-1/seen"] = "load",
    ["version-2/part"] = "merge",
    ["python/harbor"] = "load",
    ["python/prefabs"] = "loadPrefabs",
  } do
    it("in " .. file .. ".json", function()
      local document = json.decode(shell.read(helper.FIXTURES .. file .. ".json"))
      mutate(document, function() attempt(json.encode(document), method) end)
    end)
  end

  for _, file in ipairs(helper.ENDINGS[3] and { "version-1/sample.db", "python/drydock.db" } or {}) do
    it("in " .. file, function()
      local sqlite, statements = require "relics.saves.sqlite", {}
      local tables = sqlite.read(shell.read(helper.FIXTURES .. file))
      for i, found in ipairs(tables) do
        local create = ('CREATE TABLE %s ("%s")'):format(found.name, table.concat(found.columns, '", "'))
        local insert = ("INSERT INTO %s VALUES (%s)"):format(found.name, ("?"):rep(#found.columns, ","))
        table.move({ create, {}, insert, found.cells }, 1, 4, 4 * i - 3, statements)
      end
      for _, found in ipairs(tables) do
        for i, original in ipairs(found.cells) do
          for _, wrong in ipairs { false, 3, -1.5, "", "null", "[1]", '{"Place": 1}', '{"Place": {"table": 1}}' } do
            found.cells[i] = wrong
            attempt(sqlite.write(statements))
          end
          found.cells[i] = original
        end
      end
    end)
  end
end)
