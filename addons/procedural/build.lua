---@meta relics.addons.procedural.build
--- Spawns the tree of blueprints that plan.lua has worked out. Its entities are one group for `world:spawnGroup`, so
--- the core spawns them as it does a prefab's tree. The holders' edges are set afterwards, so that observers and
--- validators meet an edge only after what it holds. If the world refuses a step, all that was made is removed again.
local attachments = require "relics.addons.procedural.attachments"
local plan = require "relics.addons.procedural.plan"
local relics = require "relics"
local support = require "relics.addons.support"

local build = {}

--- Returns whether a child that is attached by an edge of type `R` dies with its holder.
---@alias relics.procedural.Cascades fun(R: relics.Relationship): boolean

--- The state of one spawn, including what must be undone if it fails.
---@class relics.procedural.Job
---@field world relics.World The world to spawn in.
---@field hasBase table<string, true> The names of the world's prefabs to which the registry has given a base prefab.
---@field cascades relics.procedural.Cascades Is asked about each attachment.
---@field members any[][] The group's members, the root first.
---@field blueprints relics.procedural.Blueprint[] The blueprint of each member.
---@field holders table<integer, integer> By member, the position of its holder.
---@field attached integer[] The positions of the members that have holders, each after those that it holds.
---@field spawned relics.Entity[] The members' entities, once there are any.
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

--- Adds a blueprint and its children to the group.
---@param job relics.procedural.Job
---@param blueprint relics.procedural.Blueprint
---@param holder? integer The position of its holder.
local function addMember(job, blueprint, holder)
  job.node = blueprint.definition or blueprint.attachment
  preparePrefab(job, blueprint)
  local position, member = #job.members + 1, { blueprint.name, table.unpack(blueprint.values) }
  job.members[position], job.blueprints[position] = member, blueprint
  for _, each in ipairs(blueprint.children) do
    addMember(job, each, position)
  end
  if not holder then return end
  local edgeType = blueprint.edgeType --[[@as relics.Relationship]]
  member[#member + 1], member[#member + 2] = attachments.edgesBack(relics.ref(holder), edgeType, job.cascades(edgeType))
  job.holders[position], job.attached[#job.attached + 1] = holder, position
end

--- Spawns the group. If the world refuses a member, the error is about that member's definition or attachment.
---@param job relics.procedural.Job
local function spawnMembers(job)
  local ok, result = pcall(job.world.spawnGroup, job.world, job.members)
  if ok then
    job.spawned = result
    return
  end
  local head, position, cause = tostring(result):match "^(.-relics%[[%l_]+%]: )member (%d+): (.*)"
  local blueprint = job.blueprints[tonumber(position) or 1]
  job.node = blueprint.definition or blueprint.attachment
  error(head and head .. cause or result, 0)
end

---@param job relics.procedural.Job
local function attachMembers(job)
  for _, position in ipairs(job.attached) do
    local blueprint, holder = job.blueprints[position], job.spawned[job.holders[position]]
    job.node = blueprint.attachment
    holder:set(blueprint.edgeType(job.spawned[position], blueprint.edgeFields))
  end
end

---@param job relics.procedural.Job
local function undo(job)
  for _, entity in ipairs(job.spawned) do
    entity:despawn()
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
---@param cascades relics.procedural.Cascades
---@param finish fun() The last step, before the commit.
---@return relics.Entity root
function build.tree(world, hasBase, blueprint, cascades, finish)
  local job = { world = world, hasBase = hasBase, cascades = cascades }
  job.members, job.blueprints, job.holders, job.attached, job.spawned, job.prepared = {}, {}, {}, {}, {}, {}
  local function steps()
    addMember(job, blueprint)
    spawnMembers(job)
    attachMembers(job)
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
    -- An observer's error leaves the tree whole, unless it is for want of memory.
    if isBuilt and tostring(problem):find("relics[no_memory]", 1, true) then undo(job) end
    error(problem, 0)
  end
  return job.spawned[1]
end

return build
