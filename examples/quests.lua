-- Quests as patterns. A quest is not a script but a shape in the graph: whoever fits it is offered the quest, and it is
-- over when they no longer do.
--
--   relics-lua examples/quests.lua
local relics = require "relics"
local ChildOf = relics.ChildOf

local Named = relics.component("Named", { name = "" }, { args = { "name" } })
local Hero = relics.component "Hero"
local Lair = relics.component "Lair"
local Likes = relics.relationship "Likes"
local Owns = relics.relationship "Owns"
local Guards = relics.relationship "Guards"

local world = relics.newWorld()

-- `ChildOf` says where a thing is: in a place, in a chest, or on a person.
local function spawn(name, place, ...)
  local entity = world:spawn(Named(name), ...)
  return place and entity:set(ChildOf(place)) or entity
end

local village, cave = spawn "the village", spawn("the cave", nil, Lair)
local ring = spawn("the ring", spawn("the chest", cave))
local troll = spawn("the troll", cave, Guards(cave))
local miller = spawn("the miller", village, Owns(ring))
local smith = spawn("the smith", spawn("the cage", cave))
local ann = spawn("Ann", village, Hero, Likes(miller), Likes(smith))
local bo = spawn("Bo", village, Hero, Likes(smith))

-- Each text takes the pattern's variables, in the order in which they first appear.
local quests = {
  {
    text = "%s: free %s from %s, past %s",
    pattern = world:match {
      { "hero", Hero },
      { "hero", Likes, "friend" },
      { "friend", ChildOf, "lair", transitive = true },
      { "lair", Lair },
      { "guard", Guards, "lair" },
    },
  },
  {
    text = "%s: bring %s %s",
    pattern = world:match {
      { "hero", Hero },
      { "hero", Likes, "friend" },
      { "friend", Owns, "item" },
      { "item", ChildOf, "friend", transitive = true, absent = true },
    },
  },
}

local function describe(text, ...)
  local names = {}
  for i, entity in ipairs { ... } do
    names[i] = entity:read(Named, "name")
  end
  return text:format(table.unpack(names))
end

local function report(news)
  local lines = {}
  for _, quest in ipairs(quests) do
    for a, b, c, d in quest.pattern:iter() do
      lines[#lines + 1] = "  " .. describe(quest.text, a, b, c, d)
    end
  end
  table.sort(lines)
  print(("Day %d. %s\n%s"):format(world:time(), news, lines[1] and table.concat(lines, "\n") or "  No quests"))
end

-- The story is a task, and a tick is a day. It only moves things about, and the quests follow.
local story = world:start(function()
  report "A troll has raided the village."
  relics.wait(2)
  print(("Bo has %d quest, and sets out."):format(quests[1].pattern:count { hero = bo }))
  troll:despawn()
  smith:set(ChildOf(village))
  ring:set(ChildOf(ann))
  relics.wait()
  report "The troll is slain, and Ann has found the ring."
  ring:set(ChildOf(spawn("a purse", miller)))
  relics.wait()
  report "The ring is in the miller's purse."
end)

while not story:done() do
  world:tick(1)
end
