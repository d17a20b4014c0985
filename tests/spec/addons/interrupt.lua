-- A finalizer strikes in the middle of the world addons' calls, at one allocation after another.
-- Usage: relics-lua interrupt.lua STRIKE MOST_ALLOCATIONS
local addons = require "tests.spec.addons.scene"
local interrupter = require "tests.support.interrupter"
local scene = require "tests.support.scene"

local function newScene()
  local s = scene.new()
  for _, addon in ipairs { "spatial", "scenegraph", "tilegrid", "procedural" } do
    addons[addon](s)
  end
  s.crowd = require("relics.addons.spatial").index2d(s.world)
  s.world:spawnMany(70, s.At(9, 9)) -- These have no handles yet.
  return s
end

local function nearest(set, ...)
  local found, distances = set:nearest(...)
  assert(#found == #distances)
end

local function search(set)
  set:circle(9, 9, 1)
  set:region { containsPoint = function() return {} end, intersectsBounds = type }
end

local calls = {
  nearest = function(s) nearest(s.crowd, 9, 9, 70) end,
  search = function(s) search(s.index2d) end,
  recall = function(s)
    for _ = 1, 4 do
      s.index3d:sphere(0, 0, 0, 9)
    end
  end,
  pairs = function(s) s.index2d:pairs(9, tostring) end,
  gather = function(s) s.index2d:gather(9, s.Near, { count = "count", x = { s.Thing, "x" } }) end,
  points = function(s) return nearest(s.points2d, 0, 0, 2), s.points2d:pairs(9, tostring), search(s.points2d) end,
  nodes = function(s) return s.scene:roots(), s.scene:reparent(s.scene:node("x", s.leaf), s.root) end,
  transforms = function(s) return s.scene:worldTransform(s.child), s.scene:detach(s.child), s.scene:update() end,
  readTiles = function(s)
    return s.grid:tileAt3d(9, 9, 9, "x"), s.grid:collisionAt3d(0, 0, 0), s.grid:tiles(s.chunk, "x")
  end,
  writeTiles = function(s) return s.grid:setTile3d(9, 9, 9, "x", 1), s.chunk:clone(), s.grid:dirtyChunks() end,
  spawn = function(s) return s.prefabs:spawn "knight" end,
  attach = function(s) return s.prefabs:attach(s.entity, s.sword), s.prefabs:destroy(s.entity) end,
  create = function(s)
    addons.spatial(s)
    addons.tilegrid(s)
  end,
}

local function closeObjects(s)
  for name in ("crowd index2d index3d points2d scene grid prefabs"):gmatch "%w+" do
    s[name]:close()
  end
end

local function use(s)
  s.crowd:pairs(0, function(a) a:despawn() end)
  return s.index2d:count(), s.index3d:count(), s.scene:update(), s.grid:count()
end

local strikes = {
  closeObjects = closeObjects,
  closeAll = function(s) return closeObjects(s), s.world:close() end,
  clear = function(s) return s.world:clear(), s.points2d:clear(), use(s) end,
  compact = function(s) return s.world:clear(), s.world:compact(), use(s) end,
  grow = function(s)
    s.world:spawnMany(200, "unit", s.At(9, 9), require("relics.addons.spatial").Position3D)
    for id = 1, 200 do
      s.points2d:set(id, id, id)
    end
    return use(s)
  end,
  restore = function(s) return s.world:restore(s.world:snapshot()), use(s) end,
}

interrupter(newScene, calls, strikes)
