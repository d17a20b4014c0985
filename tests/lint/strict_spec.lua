-- The search for compiler extensions, and its result for a build in strict C11, which keeps its preprocessed files.
local extensions = require "tests.lint.extensions"
local shell = require "tests.support.shell"

local function findInOutput(command)
  local found = {}
  extensions.find(shell.run(command).out, found)
  return found
end

describe("the search for extensions", function()
  local PREPROCESS = "gcc -std=c11 -E -I. -Isrc/include %s src/kernel/vector/reductions.c"

  it("finds attributes, built-in functions and pragmas", function()
    local words = {}
    for place in pairs(findInOutput(PREPROCESS:format "")) do
      words[place:match "%S+$"] = true
    end
    assert.is_true(words.__attribute__ and words.__builtin_ctzll and words.__pragma)
  end)

  it(
    "finds none under RELICS_STRICT_C11",
    function() assert.same({}, findInOutput(PREPROCESS:format "-DRELICS_STRICT_C11")) end
  )
end)

if shell.build:find "%-strict$" then
  it("the strict build has used no extension", function()
    local found, files = {}, 0
    for path in shell.run(shell.quote("find", shell.build, "-name", "*.i")).out:gmatch "[^\n]+" do
      files = files + math.min(extensions.find(shell.read(path), found), 1)
    end
    assert.same({}, found)
    assert.is_true(files > 200)
  end)
end
