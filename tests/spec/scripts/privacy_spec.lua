-- What a script can reach of the library. Each case has a process of its own, as the specs can reach everything.
local run = require("tests.spec.saves.helper").run

describe("a script", function()
  it("can require the public modules, and no other", function()
    local names = {}
    for name in pairs(require("relics.native").builtins) do
      names[#names + 1] = name
    end
    table.sort(names)
    local out = run(
      [[
      relics.newWorld():hash()
      for _, name in ipairs { ... } do
        if pcall(require, name) then io.write(name:match "%w+$", " ") end
      end]],
      "relics.native",
      table.unpack(names)
    )
    assert.equal("inspector procedural prometheus scenegraph spatial states tilegrid websocket json ", out)
  end)

  it("may assign to Lua's globals without breaking the library", function()
    local out = run [[
      local path, print, remove = os.tmpname(), print, os.remove
      type, pairs, ipairs, next, pcall, string, require = "orc"
      local world = relics.newWorld()
      world:spawn(relics.component("Loot", { items = { 1 } }))
      world:save(path .. ".json")
      print(world:load(path .. ".json").entities, world:reload())
      remove(path) remove(path .. ".json")
    ]]
    assert.equal("1\t0\n", out)
  end)
end)
