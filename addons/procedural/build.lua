---@meta relics.addons.procedural.build
--- Spawns the tree of blueprints that plan.lua has worked out. The world can still refuse a step, and then the entities
--- and prefabs that were made so far are removed again.
local plan = require "relics.addons.procedural.plan"
local support = require "relics.addons.support"

local build = {}

--- Attaches a child to its holder by an edge of type `R`, with the fields in `edge`.
---@alias relics.procedural.Link fun(holder: relics.Entity, child: relics.Entity, R: relics.Relationship, edge?: table)

--- The state of one spawn, including what must be undone if it fails.
---@class relics.procedural.Job
---@field world relics.World The world to spawn in.
---@field hasBase table<string, true> The names of the world's prefabs to which the registry has given a base prefab.
---@field link relics.procedural.Link Makes each attachment's edge.
---@field spawned (relics.Entity|false)[] The entities so far, the root first. False stands for a failed spawn.
---@field prepared table<string, boolean> For each prefab that has been prepared, whether this spawn created it.
---@field node? relics.procedural.Node The definition or attachment that is being built, for error messages.

--- Returns whether the world has a prefab of that name.
---@param world relics.World
---@param name string
---@return boolean
function build.isPrefab(world, name)
  local ok, problem = pcall(world.getPrefab, world, name)
  local code = not ok and tostring(problem):match "relics%[([%l_]+)%]"
  if not ok and code ~= "unknown_name" and code ~= "bad_argument" then error(problem, 0) end
  return ok
end

--- Makes sure that the world has a prefab with the definition's name and base, because an entity reports that name as
--- its prefab.
---@param job relics.procedural.Job
---@param blueprint relics.procedural.Blueprint
local function preparePrefab(job, blueprint)
  local world, hasBase, name, base = job.world, job.hasBase, blueprint.name, blueprint.base
  if job.prepared[name] ~= nil or not blueprint.definition then return end
  job.prepared[name] = not build.isPrefab(world, name)
  if base and base ~= name then
    world:prefab(name, base)
    hasBase[name] = true
  elseif hasBase[name] or job.prepared[name] then
    world:prefab(name)
    hasBase[name] = nil
  end
end

---@param job relics.procedural.Job
---@param blueprint relics.procedural.Blueprint
---@return relics.Entity
local function spawn(job, blueprint)
  job.node = blueprint.definition or blueprint.attachment
  preparePrefab(job, blueprint)
  local index = #job.spawned + 1
  job.spawned[index] = false -- Growing the array can fail, so do it before there is an entity to lose.
  local entity = job.world:spawn(blueprint.name, table.unpack(blueprint.values))
  job.spawned[index] = entity
  for _, each in ipairs(blueprint.children) do
    local child = spawn(job, each)
    job.node = each.attachment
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

--- Spawns a blueprint and all its children. The changes are staged until the end, so that no observer sees an
--- incomplete tree.
---@param world relics.World
---@param hasBase table<string, true> See `Job.hasBase`. It is updated.
---@param blueprint relics.procedural.Blueprint
---@param link relics.procedural.Link
---@param finish fun() The last step, before the commit.
---@return relics.Entity root
function build.tree(world, hasBase, blueprint, link, finish)
  local job = { world = world, hasBase = hasBase, link = link, spawned = {}, prepared = {} }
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
    plan.reraiseAt(job.node, cause)
  end)
  if not ok then
    -- A commit that runs out of memory keeps some of its changes. An observer's error leaves the tree whole.
    if isBuilt and tostring(problem):find("relics[no_memory]", 1, true) then undo(job) end
    error(problem, 0)
  end
  return job.spawned[1] --[[@as relics.Entity]]
end

return build
