--- The inspector's routes that change something, each served at /api/NAME. A command takes the inspector's state and
--- the request's decoded body, and raises to refuse it. Values arrive as text, which is read as JSON and never as code.
local fields = require "relics.addons.net.fields" --[[@as relics.net.Fields]]
local json = require "relics.json"
local reports = require "relics.addons.inspector.reports" --[[@as relics.inspector.Reports]]

---@type table<string, fun(state: relics.inspector.State, request: table)>
local commands = {}

--- Reads the text of an input as a value for a field of this kind.
---@param kind string?
---@param text string
---@return any
local function parse(kind, text)
  if kind == "string" then return text end
  if kind == "entity" and not text:find "%S" then return json.null end
  local value = json.decode(text)
  if value == nil then error("that is not a JSON value, such as 1.5, true or [1, 2]", 0) end
  return value
end

--- Sets one field of a component, or of the edge to `request.target`.
function commands.edit(state, request)
  local entity, T = reports.entityOf(state.world, request.id), reports.typeOf(request.type)
  local target = request.target and reports.entityOf(state.world, request.target)
  if type(request.field) ~= "string" or type(request.text) ~= "string" then
    error("an edit needs a field and a text", 0)
  end
  if not (target and entity:has(T, target) or not target and T:role() == "component" and entity:has(T)) then
    error(("entity %d has no such %s"):format(entity:id(), T:name()), 0)
  end
  local layout, kind = T:fields(), nil
  for _, field in ipairs(layout) do
    if field.name == request.field then kind = field.kind end
  end
  local given = { [request.field] = parse(kind, request.text) }
  local function find(id) return reports.entityOf(state.world, id) end
  entity:patch(fields.fromJson(T, layout, given, find, target))
end

--- Adds a component with its defaults, unless the entity has it.
function commands.add(state, request)
  local entity, C = reports.entityOf(state.world, request.id), reports.typeOf(request.type)
  if not entity:has(C) then entity:set(C) end
end

--- Removes a component, or the edge to `request.target`.
function commands.remove(state, request)
  local entity, T = reports.entityOf(state.world, request.id), reports.typeOf(request.type)
  if request.target then
    entity:remove(T, reports.entityOf(state.world, request.target))
  else
    entity:remove(T)
  end
end

--- Despawns an entity.
function commands.despawn(state, request) reports.entityOf(state.world, request.id):despawn() end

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
