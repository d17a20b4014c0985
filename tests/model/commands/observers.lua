--- The functions of a script that add and remove observers.
local describe = require "tests.model.describe"
local schema = require "tests.model.schema"

--- What identifies one call of a handler, before it runs.
local function callKey(label, kind, entity, second)
  if kind == "onEvent" then return ("observer %d event %d"):format(label, entity.v) end
  local key = ("observer %d %s %s"):format(label, kind, describe.value(entity))
  if kind == "onChange" then return key .. " " .. second end
  return key
end

return function(env, side, note)
  local world, observers = side.world, {}

  function env.unobserve(label)
    if observers[label] then observers[label]:remove() end
  end

  function env.observe(label, subject, body)
    local description, handlers, kinds = schema.named[side.nameOf(subject)], {}, { "onAdd", "onRemove" }
    local isEdge = description and description.role == "relationships"
    if subject == world or type(subject) == "string" then kinds = { "onSpawn", "onDespawn" } end
    if description and description.monitored then kinds[3] = "onChange" end
    local function key(kind, entity, second)
      return callKey(label, kind, entity, second) .. (isEdge and " -> " .. describe.value(second.target) or "")
    end
    for _, kind in ipairs(subject == side.types.Ping and { "onEvent" } or kinds) do
      handlers[kind] = function(entity, value, old, new)
        note(key(kind, entity, value))
        if kind == "onChange" then note(describe.value(old) .. " becomes " .. describe.value(new)) end
        local hasValue = description and (kind == "onAdd" or kind == "onRemove")
        if hasValue and entity:alive() then note(describe.view(description, value)) end
        env.runBody(body, kind == "onEvent" and env.born[1] or entity)
      end
    end
    env.unobserve(label)
    env.observed = true
    observers[label] = world:observe(subject, handlers.onEvent or handlers)
    side.keys[observers[label]] = key
  end
end
