--- Types with every kind of field and edge, and random changes to a world of them.
local relics = require "relics"
local field = relics.field

local Position = relics.component("Position", { x = 0, y = 0 })
local Kinds = relics.component("Kinds", {
  single = field.f32(),
  tiny = field.i8(),
  huge = field.i64(),
  colour = field.u8 { 0, 0, 0 },
  flag = false,
  text = "",
  friend = field.entity(),
})
local Bag = relics.component("Bag", { items = {}, owner = field.entity(), size = field.i32 { 1, 2 } })
local Frozen = relics.component "Frozen"
local Engine = relics.component("Engine", { power = 1 }, { requires = { Frozen } })
local Likes = relics.relationship("Likes", { fields = { much = 0 } })
local Knows = relics.relationship("Knows", { sparse = true, reverseIndex = true, fields = { notes = {} } })
local ChildOf = relics.ChildOf

local churn =
  { Position = Position, Kinds = Kinds, Bag = Bag, Frozen = Frozen, Engine = Engine, Likes = Likes, Knows = Knows }

local function change(world, entities)
  local function any() return entities[world:random(#entities)] end
  local a, b = any(), any()
  local changes = {
    function() entities[world:random(#entities)] = world:spawn(Position { x = world:random(10) }) end,
    function() a:despawn() end,
    function() a:set(Position { x = world:random(10) }) end,
    function() a:set(Kinds { friend = b, text = ("y"):rep(world:random(0, 200)) }) end,
    function() a:set(Bag { items = { b } }) end,
    function() a:remove(({ Position, Kinds, Bag, Frozen, ChildOf })[world:random(5)]) end,
    function() a:set(Engine) end,
    function() a:set(Likes(b, { much = world:random() })) end,
    function() a:remove(Likes, b) end,
    function() a:set(Knows(b)) end,
    function() a:set(ChildOf(b)) end,
    function() a:set(ChildOf(b)) end,
  }
  local ok, problem = pcall(changes[a:alive() and b:alive() and world:random(#changes) or 1])
  assert(ok or problem:find "relics%[cycle%]", problem)
end

--- Makes `count` changes among a list of entities, in which new ones take the place of others.
function churn.change(world, entities, count)
  for _ = 1, count do
    change(world, entities)
  end
end

return churn
