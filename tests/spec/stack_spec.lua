-- The deepest calls that Lua allows fit the C stack, which is small and has no guard under WebAssembly.
local expect = require "tests.support.expect"
local helper = require "tests.spec.helper"
local json = require "relics.json"
local relics = require "relics"

local Deep = relics.component("Deep", { x = 1 })
local NESTED = ("["):rep(200) .. ("]"):rep(200)
local SYSTEM = "return function(_, d) d.x = d.x" .. (" * 0.5 + d.x"):rep(40) .. " end"

local world
before_each(function()
  world = relics.newWorld()
  world:spawn(Deep)
end)
after_each(function() helper.finish(world) end)

for name, descend in pairs {
  ["a loop"] = function(again) world:query(Deep):each(again) end,
  ["a scope"] = function(again) world:defer(again) end,
  ["a filter"] = function(again) world:query(Deep):where(again):count() end,
  ["spawnMany"] = function(again) world:spawnMany(1, again) end,
  ["a coroutine"] = function(again) coroutine.wrap(again)() end,
  ["string.gsub"] = function(again) string.gsub("x", "x", again) end,
} do
  it("recursion through " .. name .. " ends in an error, with deep work at each level", function()
    local depth, other <close> = 0, relics.newWorld()
    other:spawnMany(20, Deep)
    local function again()
      depth = depth + 1
      assert(json.encode((json.decode(NESTED))) == NESTED)
      assert(("a"):rep(190):find(("a?"):rep(190)))
      other:query(Deep):each(assert(load(SYSTEM))())
      descend(again)
    end
    expect.fails(again, "overflow")
    assert.is_true(depth > 90, depth)
  end)
end

it("a chain of 100,000 children is saved and despawned", function()
  local root = world:spawn()
  local last = root
  for _ = 1, 100000 do
    last = world:spawn(relics.ChildOf(last))
  end
  world:restore(world:snapshot())
  root:despawn()
  assert.equal(1, world:count())
end)

local on32Bits = string.packsize "T" == 4 and it or pending
on32Bits("more entities than a 32-bit platform can address are no_memory", function()
  expect.raises("no_memory", function() world:spawnMany((1 << 29) + 1, Deep, print) end)
  expect.raises("no_memory", function() world:spawnMany(300000000, Deep) end)
  assert.equal(1, world:count())
end)
