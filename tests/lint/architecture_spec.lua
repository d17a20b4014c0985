-- The page on architecture stays true: what it names exists, and its layers are those that ./dev lint checks.
local layers = require "tests.lint.layers"
local shell = require "tests.support.shell"

local page = shell.read("docs/architecture.md"):gsub("```.-```", "")

local function exists(path) return shell.run("test -e " .. shell.quote(path)).code == 0 end

describe("docs/architecture.md", function()
  it("lists the layers in their order", function()
    local listed = {}
    for cell in page:match("## Layers(.-)\n## "):gmatch "\n| (`.-`) |" do
      for layer in cell:gmatch "`(.-)`" do
        listed[#listed + 1] = layer
      end
    end
    assert.same(layers.ORDER, listed)
  end)

  it("names only files and folders that exist", function()
    local folder, count = nil, 0
    for name in page:gmatch "`(.-)`" do
      local isPath = name:find "^%l+/[%w_/.]*$"
      if isPath or name:find "^[%w_]+%.[ch]$" or name:find "^[%w_]+%.lua$" then
        local path = isPath and name or folder .. name
        assert.is_true(exists(path), path)
        folder, count = path:match ".*/", count + 1
      end
    end
    assert.is_true(count > 100)
  end)

  it("names only functions that exist, in the files that it says", function()
    local count = 0
    for name, after in page:gsub("%s+", " "):gmatch "`([%w_]+)%(%)`(%s?i?n?%s?`?[%w_/.]*)" do
      local where = after:match "^ in `(.*)" or "src bindings"
      local found = shell.run(("grep -rqE '^[a-z].*[ *]%s\\(' %s"):format(name, where))
      assert.equal(0, found.code, name .. " in " .. where)
      count = count + 1
    end
    assert.is_true(count > 10)
  end)
end)
