--- What the specs of saving share.
local assert = require "luassert"
local relics = require "relics"
local shell = require "tests.support.shell"

local helper = { FIXTURES = "tests/spec/saves/fixtures/", ENDINGS = { "bin", "json" } }
if package.preload["relics.saves.sqlite"] then helper.ENDINGS[3] = "db" end
helper.IS_ROOT = shell.run("id -u").out == "0\n"

--- Gives each test of a block a new folder. Returns a function from a file's name to its path there.
function helper.scratch(beforeEach, afterEach)
  local folder
  beforeEach(function() folder = shell.folder() end)
  afterEach(function() shell.remove(folder) end)
  return function(name) return name and folder .. "/" .. name or folder end
end

--- Checks that `work` raises an error with this code and all of these texts, and returns the message.
function helper.fails(code, work, ...)
  local ok, message = pcall(work)
  assert(not ok, "expected relics[" .. code .. "], but nothing was raised")
  for _, text in ipairs { "relics[" .. code .. "]", ... } do
    assert(message:find(text, 1, true), ("expected %q in: %s"):format(text, message))
  end
  return message
end

--- Saves a world and loads it into a new one, which must have the same hash and save the same bytes.
function helper.copy(world, path)
  local copy = relics.newWorld()
  world:save(path)
  local bytes, report = shell.read(path), copy:load(path)
  assert.equal(world:hash(), copy:hash())
  copy:save(path)
  assert(shell.read(path) == bytes, "the copy saves other bytes")
  return copy, report
end

helper.ids = require("tests.spec.helper").ids

--- Replaces the only occurrence of a text.
function helper.replace(text, old, new)
  local first, last = text:find(old, 1, true)
  assert(first and not text:find(old, last + 1, true), "expected one " .. old)
  return text:sub(1, first - 1) .. new .. text:sub(last + 1)
end

--- Runs a script in a process of its own, with `relics` and the given `arg`, and returns what it prints.
function helper.run(script, ...)
  local result = shell.relics({ "-", ... }, 'local relics = require "relics"\n' .. script)
  assert(result.code == 0, result.err)
  return result.out
end

return helper
