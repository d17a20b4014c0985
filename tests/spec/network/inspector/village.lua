-- A small game for the browser's tests, with a value of each sort that is hard to edit.
local relics = require "relics"
local field = relics.field

local Name = relics.component("Name", { name = "" })
local Health = relics.component("Health", { hp = 10, age = 0 }, { monitored = true })
local Mind = relics.component("Mind", { brain = field.any(), diary = "", friend = field.entity() })
local Coat = relics.component("Coat", { size = 1 }, { shared = true })
local Dead, Hero = relics.component "Dead", relics.component "Hero"
local Likes = relics.relationship("Likes", { fields = { much = 1 } })
relics.component("Badge", { number = field.i32(0, { required = true }) })

local Brain = relics.class "Brain"
function Brain:think() return self.mood end

local function found(world)
  local resources = world:resources()
  resources.rules, resources.explodes = { speed = 1.5, days = { "Mon", "Tue", "Wed" } }, false
  local ada = world:spawn("villager", Name { name = "Ada" }, Hero, Mind { brain = setmetatable({ mood = 1 }, Brain) })
  world:spawn("villager", Name { name = "Élodie" }, Mind { brain = resources.rules, diary = "one\ntwo", friend = ada })
  local elder = world:spawn(Name { name = ("順風満帆"):rep(20) .. "!" })
  for i = 1, 20 do
    world:spawn("villager", Name { name = "Admirer number " .. i }, Health { hp = i * 7 % 20 }, Likes(ada))
  end
  world:entity(4):set(Dead)
  world:spawnMany(60)
  local hall = world:spawn(Name { name = "Hall" })
  for i = 1, 74 do
    world:spawn(Name { name = "Guest " .. i }, relics.ChildOf(hall))
  end
  elder:disable()
end

return function(world)
  local resources = world:resources()
  world:prefab("villager", Health, Coat)
  world:observe(Health, {
    onChange = function(_, name, _, new) assert(name ~= "hp" or new ~= 13, "unlucky") end,
  })
  world:system("age", { query = world:query(Health), each = function(_, health) health.age = health.age + 1 end })
  world:system("think", {
    query = world:query(Mind):with(Hero),
    each = function(_, mind)
      resources.thought = os.date "%Y" and mind.brain:think()
      if resources.explodes then error "boom" end
    end,
  })
  world:system("toil", {
    every = 10,
    run = function()
      local start = os.clock()
      repeat
      until os.clock() > start + 0.005
    end,
  })
  world:once("found", found)
end
