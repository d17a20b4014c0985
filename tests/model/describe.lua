--- Puts what a script sees into words that are the same for the real world and the model.
local schema = require "tests.model.schema"

local describe = {}

local shown = setmetatable({}, { __mode = "k" })

function describe.value(value)
  if value == nil then return "nil" end
  local text = shown[value]
  if text then return text end
  if type(value) == "number" then
    text = ("%d"):format(value)
  else
    text = (type(value) == "table" or type(value) == "userdata") and "#" .. value:id() or tostring(value)
  end
  shown[value] = text
  return text
end

function describe.list(list, sorted)
  local texts = {}
  for i, value in ipairs(list) do
    texts[i] = describe.value(value)
  end
  if sorted then table.sort(texts) end
  return table.concat(texts, " ")
end

function describe.view(description, view)
  local text, order = description.name, description.order
  for i = 1, #order do
    text = text .. " " .. order[i] .. "=" .. describe.value(view[order[i]])
  end
  return text
end

local function describeEdges(description, entity, type)
  local out, into = entity:countOutgoing(type), entity:countIncoming(type)
  if out + into == 0 and not entity:has(type) then return "" end
  local text, sources = ", " .. describe.list { out, into, entity:target(type) }, {}
  for _, edge in ipairs(entity:outgoing(type)) do
    text = text .. ", " .. describe.view(description, edge) .. " -> " .. describe.value(edge.target)
  end
  for i, edge in ipairs(entity:incoming(type)) do
    sources[i] = edge.source
  end
  return text .. ", " .. description.name .. " <- " .. describe.list(sources, not description.reverseIndex)
end

--- All that an entity says of itself. Of a dying one, only its components.
function describe.entity(side, entity)
  local types, alive = side.typesOf(entity), entity:alive()
  local text = describe.value(entity) .. (alive and ", alive, " or ", dead, ") .. describe.value(entity:prefab())
  if alive and not entity:enabled() then text = text .. ", disabled" end
  for i = 1, #schema.components do
    local description = schema.components[i]
    local type = types[description.name]
    if type and entity:has(type) then text = text .. ", " .. describe.view(description, entity:get(type)) end
  end
  for i = 1, alive and #schema.relationships or 0 do
    local description = schema.relationships[i]
    local type = types[description.name]
    if type then text = text .. describeEdges(description, entity, type) end
  end
  return text
end

--- The code of an error that a script may meet. Any other is raised again.
function describe.error(message)
  local code = message == "skipped" and message or message:match "^[^\n]-relics%[([%w_]+)%]"
  if not code or code == "conflict" then error(message, 0) end
  return code
end

return describe
