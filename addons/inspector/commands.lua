--- The inspector's routes that change something, each served at /api/NAME. A command takes the inspector's state, the
--- request's decoded body and a table for its answer, and raises to refuse the request.
local edits = require "relics.addons.inspector.edits" --[[@as relics.inspector.Edits]]
local entities = require "relics.addons.inspector.entities" --[[@as relics.inspector.Entities]]
local relics = require "relics"

---@type table<string, fun(state: relics.inspector.State, request: table, answer: table)>
local commands = {}

--- Sets one field of a component or an edge, or one member of a table in a field or in the resources.
function commands.edit(state, request) edits.apply(state.world, request) end

--- Adds a component, or an edge to `request.target`. `request.fields` has the texts of any fields that are given.
function commands.add(state, request)
  local world = state.world
  local entity, T = entities.find(world, request.id), entities.typeOf(request.type)
  local target = T:role() == "relationship" and entities.find(world, request.target) or nil
  if target and entity:has(T, target) or not target and entity:has(T) then
    error(("entity %d already has that %s"):format(entity:id(), T:name()), 0)
  end
  entity:set(edits.value(world, T, request.fields or {}, target))
end

--- Removes a component, or the edge to `request.target`.
function commands.remove(state, request)
  local entity, T = entities.find(state.world, request.id), entities.typeOf(request.type)
  if request.target then
    entity:remove(T, entities.find(state.world, request.target))
  else
    entity:remove(T)
  end
end

--- Makes an entity a child of `request.parent`, or without one a root.
function commands.reparent(state, request)
  local entity = entities.find(state.world, request.id)
  if request.parent then
    entity:set(relics.ChildOf(entities.find(state.world, request.parent)))
  else
    entity:remove(relics.ChildOf)
  end
end

--- Spawns an entity from `request.prefab`, or an empty one.
function commands.spawn(state, request, answer)
  local world, prefab = state.world, request.prefab
  if prefab ~= nil and type(prefab) ~= "string" then error("a prefab is named by a string", 0) end
  -- The observers run at the end of `defer`, so the answer has the id even if one of them raises.
  world:defer(function() answer.id = (prefab and world:spawn(prefab) or world:spawn()):id() end)
end

--- Despawns an entity.
function commands.despawn(state, request) entities.find(state.world, request.id):despawn() end

--- Enables or disables an entity.
function commands.enable(state, request)
  local entity = entities.find(state.world, request.id)
  entity[request.enabled and "enable" or "disable"](entity)
end

--- Switches a system on or off.
function commands.switch(state, request)
  local system = state.world:system(request.name) or error(("there is no system '%s'"):format(request.name), 0)
  system[request.enabled and "enable" or "disable"](system)
end

--- Pauses or resumes the game.
function commands.pause(state, request)
  state.paused, state.steps = request.paused == true, 0
end

--- Pauses the game, and lets it run one more tick.
function commands.step(state)
  state.paused, state.steps = true, state.steps + 1
end

--- Saves the world as a relic in the inspector's folder.
function commands.save(state, request)
  state.world:saveRelic(request.name, state.folder, { overwrite = request.overwrite == true })
end

--- Loads a relic from the inspector's folder.
function commands.load(state, request) state.world:loadRelic(request.name, state.folder) end

return commands
