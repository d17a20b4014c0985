-- A sun, a planet and a moon in a scene graph. Each node only spins; the orbits come from the hierarchy.
--
--   relics-lua examples/orrery.lua
local relics = require "relics"
local scenegraph = require "relics.addons.scenegraph"

local Quat, Vec3 = scenegraph.Quat, scenegraph.Vec3
local Spin = relics.component("Spin", { period = 1, angle = 0 }, { args = { "period" } })

local world = relics.newWorld()
local scene = scenegraph.new(world)

local sun = scene:node("sun"):set(Spin(360))
local planet = scene:node("planet", sun, { position = { 100, 0, 0 } }):set(Spin(30))
local moon = scene:node("moon", planet, { position = { 10, 0, 0 }, scale = { 0.25, 0.25, 0.25 } })

-- Any entity can ride on a node without being one.
local lander = world:spawn()
scene:attach(lander, moon, { position = { 0, 4, 0 } })

world:system("spin", {
  query = world:query(Spin, scenegraph.LocalTransform),
  each = function(_, spin, transform, days)
    spin.angle = spin.angle + 2 * math.pi * days / spin.period
    transform.rotation = Quat.fromAxisAngle(Vec3.unitZ(), spin.angle)
  end,
})

local function where(entity)
  local position = scene:worldTransform(entity)
  return ("(%6.1f, %6.1f)"):format(position[1], position[2])
end

for day = 45, 180, 45 do
  world:tick(45)
  print(("day %3d: planet %s, moon %s, lander %s"):format(day, where(planet), where(moon), where(lander)))
end

scene:reparent(moon, sun)
print(("the moon escapes to %s, at %s"):format(scene:path(moon), where(scene:find "/sun/moon")))
