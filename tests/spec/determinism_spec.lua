-- Addresses and the order of `pairs` differ between processes. Nothing that a world does may depend on them.
local shell = require "tests.support.shell"

local SCRIPT = [[
  local relics = require "relics"
  local Stats = relics.component("Stats", { hp = 0, mana = 0, name = "" }, { monitored = true })
  local Likes = relics.relationship "Likes"
  local world, all, tags = relics.newWorld(), {}, {}
  world:observe(Stats, { onAdd = print, onRemove = print, onChange = print })
  world:observe(Likes, { onRemove = print })
  world:observe(world:query(Stats):withIncoming(Likes), { onAdd = print, onRemove = print })
  for i = 1, 8 do
    tags[i] = relics.component("Tag" .. i)
    world:system("s" .. i, { after = { "s" .. i * 2, "s" .. i * 3 }, run = function() print(i) end })
  end
  for i = 1, 60 do
    all[i] = world:spawn(Stats, tags[world:random(8)], tags[world:random(8)])
    all[i]:set(Likes(all[world:random(i)]), Stats { name = "n" .. i % 5, mana = i, hp = 1 })
  end
  local index = world:createIndex("names", world:query(Stats), { key = { Stats, "name" } })
  world:query(Stats):each(function(entity) if world:random(3) == 1 then entity:despawn() end end)
  print(table.unpack(index:find "n1"))
  print(table.unpack(world:query(Stats):sortedBy(Stats, "name"):parentsFirst(Likes):entities()))
  for entity in world:traverse(world:query(Stats):first(), Likes, { direction = "both" }) do print(entity) end
  world:tick(1)
  world:clear()
]]

it("ids, loops, walks, observers and systems have the same order in every process", function()
  local first = shell.relics({ "-" }, SCRIPT)
  assert.equal(0, first.code, first.err)
  assert.is_true(#first.out > 10000)
  for _ = 1, 3 do
    assert.equal(first.out, shell.relics({ "-" }, SCRIPT).out)
  end
end)
