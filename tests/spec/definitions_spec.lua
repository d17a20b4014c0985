-- The LuaLS definitions must name exactly what the library exports.
local expect = require "tests.support.expect"
local native = require "relics.native"
local relics = require "relics"
local shell = require "tests.support.shell"

local text = ""
for _, name in ipairs(shell.list "lua/definitions") do
  text = text .. shell.read("lua/definitions/" .. name)
end

local function publicNames(exports)
  local names = {}
  for name in pairs(exports) do
    if not name:find "^__" then names[name] = true end
  end
  return names
end

local function definedFunctions(owner)
  local names = {}
  for name in text:gmatch("\nfunction " .. owner .. "[.:]([%w_]+)%(") do
    names[name] = true
  end
  return names
end

local function definedFields(class, names)
  for name in text:match("\n%-%-%-@class " .. class .. "(\n.-)\n[^-]"):gmatch "@field ([%w_]+)" do
    names[name] = true
  end
  return names
end

describe("the definitions", function()
  it(
    "cover the module",
    function() expect.sameNames(publicNames(relics), definedFields("relics", definedFunctions "relics")) end
  )

  it(
    "cover the kinds of field",
    function() expect.sameNames(publicNames(relics.field), definedFields("relics.FieldKinds", {})) end
  )

  for kind, methods in pairs(native.methods) do
    it(
      "cover the methods of " .. kind,
      function() expect.sameNames(publicNames(methods), definedFunctions((kind:gsub("^%l", string.upper)))) end
    )
  end

  it("describe no class that does not exist", function()
    for class in text:gmatch "\nfunction (%u%w*):" do
      assert.is_table(native.methods[class:lower()], class)
    end
  end)

  it(
    "cover the statistics of worlds",
    function() expect.sameNames(publicNames(relics.newWorld():stats()), definedFields("relics.WorldStats", {})) end
  )

  it("cover the statistics of systems", function()
    local world = relics.newWorld()
    local Tag = relics.component "Tag"
    world:spawn(Tag)
    local system =
      world:system("s", { query = world:query(Tag), each = function(entity) os.getenv(tostring(entity)) end })
    world:tick(1)
    expect.sameNames(publicNames(system:stats()), definedFields("relics.SystemStats", {}))
  end)
end)

it("the Lua reference lists every function", function()
  local page, exported, listed = shell.read "docs/lua-reference.md", {}, {}
  for name, value in pairs(relics) do
    exported["relics." .. name] = type(value) == "function" or nil
  end
  for kind, methods in pairs(native.methods) do
    for name in pairs(publicNames(methods)) do
      exported[kind .. ":" .. name] = true
    end
  end
  for name in page:gmatch "`(%l+[.:]%w+)%(" do
    listed[name] = true
  end
  expect.sameNames(exported, listed)
end)
