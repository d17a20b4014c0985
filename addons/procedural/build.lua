---@meta relics.addons.procedural.build
--- Spawns what a plan has worked out. The world can still refuse a part of it, and then all is taken back.
local plan = require "relics.addons.procedural.plan"
local support = require "relics.addons.support"

local build = {}

---@alias relics.procedural.Link fun(holder: relics.Entity, child: relics.Entity, R: relics.Relationship, edge?: table)

--- What one spawn has done to the world.
---@class relics.procedural.Job
---@field world relics.World
---@field based table<string, true> The world's prefabs that have been built on others.
---@field link relics.procedural.Link
---@field spawned (relics.Entity|false)[]
---@field prepared table<string, boolean> For each prefab that is ready, whether the world lacked it.
---@field part? relics.procedural.Part What is being built, for errors.

---@param world relics.World
---@param name string
---@return boolean
function build.isPrefab(world, name)
  local ok, problem = pcall(world.getPrefab, world, name)
  local code = not ok and tostring(problem):match "relics%[([%l_]+)%]"
  if not ok and code ~= "unknown_name" and code ~= "bad_argument" then error(problem, 0) end
  return ok
end

--- An entity's prefab is its definition's name, so the world needs a prefab of that name.
---@param job relics.procedural.Job
---@param blueprint relics.procedural.Blueprint
local function preparePrefab(job, blueprint)
  local world, based, name, base = job.world, job.based, blueprint.name, blueprint.base
  if job.prepared[name] ~= nil or not blueprint.definition then return end
  job.prepared[name] = not build.isPrefab(world, name)
  if base and base ~= name then
    world:prefab(name, base)
    based[name] = true
  elseif based[name] or job.prepared[name] then
    world:prefab(name)
    based[name] = nil
  end
end

---@param job relics.procedural.Job
---@param blueprint relics.procedural.Blueprint
---@return relics.Entity
local function spawn(job, blueprint)
  job.part = blueprint.definition or blueprint.attachment
  preparePrefab(job, blueprint)
  local place = #job.spawned + 1
  job.spawned[place] = false -- Makes the room first, as that can fail.
  local entity = job.world:spawn(blueprint.name, table.unpack(blueprint.values))
  job.spawned[place] = entity
  for _, each in ipairs(blueprint.children) do
    local child = spawn(job, each)
    job.part = each.attachment
    job.link(entity, child, each.edgeType, each.edgeFields)
  end
  return entity
end

---@param job relics.procedural.Job
local function undo(job)
  for _, entity in ipairs(job.spawned) do
    if entity then entity:despawn() end
  end
  for name, isNew in pairs(job.prepared) do
    if isNew then support.removePrefab(job.world, name) end
  end
end

--- Changes are staged meanwhile, so that no observer sees a part of the tree.
---@param world relics.World
---@param based table<string, true>
---@param blueprint relics.procedural.Blueprint
---@param link relics.procedural.Link
---@param finish fun() The last step, before the commit.
---@return relics.Entity root
function build.tree(world, based, blueprint, link, finish)
  local job = { world = world, based = based, link = link, spawned = {}, prepared = {} }
  local function steps()
    spawn(job, blueprint)
    finish()
  end
  local isBuilt = false
  local ok, problem = pcall(world.defer, world, function()
    local cause
    isBuilt, cause = pcall(steps)
    if isBuilt then return end
    undo(job)
    plan.blame(job.part, cause)
  end)
  if not ok then
    -- A commit that runs out of memory keeps some of its changes. An observer's error leaves the tree whole.
    if isBuilt and tostring(problem):find("relics[no_memory]", 1, true) then undo(job) end
    error(problem, 0)
  end
  return job.spawned[1] --[[@as relics.Entity]]
end

return build
