--- A small world with one of everything that the API gives out.
local relics = require "relics"

local field = relics.field

local scene = {}

--- Declares the scene's main component, in one of two forms that migrate into each other.
function scene.declare(wide)
  return relics.component("Thing", {
    x = wide and field.f32() or 0,
    text = "",
    other = field.entity(),
    data = { 1 },
    color = field.u8 { 1, 2 },
    extra = wide and "more" or nil,
  }, { monitored = true, args = { "x" } })
end

function scene.new()
  local s = { Thing = scene.declare(false), Tag = relics.component "Tag" }
  s.Mesh = relics.component("Mesh", { x = 0, text = "" }, { shared = true })
  s.Likes = relics.relationship("Likes", { fields = { x = 0, text = "" }, validate = function() return {} end })
  s.ChildOf, s.Ping = relics.ChildOf, relics.event("Ping", { text = "", other = field.entity(), data = {} })
  local world = relics.newWorld { maxEntities = 500 }
  world:prefab("unit", s.Thing { text = "unit" }, s.Mesh)
  s.world, s.entity, s.dead = world, world:spawn "unit", world:spawn "unit"
  s.child = world:spawn("unit", s.Tag, s.ChildOf(s.entity), s.Likes(s.entity, { text = "much" }))
  s.staleView, s.view, s.edge = s.dead:get(s.Thing), s.entity:get(s.Thing), s.child:get(s.Likes)
  s.deadEdgeValue, s.edgeValue = s.Likes(s.dead), s.Likes(s.child)
  s.dead:despawn()
  s.value, s.event = s.Thing { text = "value", other = s.entity }, s.Ping { other = s.entity }
  s.array, s.valueArray, s.field = s.view.color, s.value.color, field.u8(1)
  s.optional, s.via, s.targeting =
    relics.optional(s.Tag), relics.via(s.ChildOf, s.Thing), relics.targeting(s.Likes, s.entity)
  s.query = world:query(s.Thing)
  s.filtered = s.query:where(function(_, thing) return thing.text .. "?" end):sortedBy(s.Thing, "text")
  s.column, s.textColumn = s.query:column(s.Thing, "x"), s.query:column(s.Thing, "text")
  s.index = world:createIndex("x", s.filtered, { materialized = true, key = { s.Thing, "text" } })
  s.system = world:system("x", { query = s.query, each = function(_, thing) thing.x = thing.x + 1 end })
  local function copy(...) return { ... } end
  s.observer = world:observe(s.Thing, { onAdd = copy, onRemove = copy, onChange = copy })
  world:observe(s.Ping, copy)
  for _, cursor in s.query:iter() do
    s.staleCursor = cursor
  end
  local iteration = { s.query:iter() }
  s.step, s.loop = iteration[1], iteration[4]
  s.cursor = select(2, s.step())
  return s
end

return scene
