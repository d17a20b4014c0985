--- Reads a client's write on the server, and makes the value to store: the component as it is, with the fields that the
--- client changed. A binary write names just those. A JSON write may have the whole component, so a field that is as
--- the client was told does not count as changed: it may stand for something that is hidden, could not travel, or has
--- changed since. A command has the form of a binary write's changes, and is read in the same way.
local endpoint = require "relics.addons.net.endpoint" --[[@as relics.net.Endpoint]]
local fields = require "relics.addons.net.fields" --[[@as relics.net.Fields]]
local json = require "relics.json"
local packer = require "relics.addons.websocket.packer" --[[@as relics.websocket.Packer]]
local protocol = require "relics.addons.websocket.protocol" --[[@as relics.websocket.Protocol]]
local values = require "relics.addons.websocket.values" --[[@as relics.websocket.Values]]

---@class relics.websocket.Writes
local writes = {}

local NONE = {}

--- The most keys in one write that may collide in a Lua table.
local MAX_COLLISIONS = 4096

--- A write in either form.
---@class relics.websocket.Request
---@field sequence integer The client's number for it.
---@field entityId string|integer The entity's name in JSON, or its id in a binary write.
---@field typeName string The component's name.
---@field given? table<string, any> The `new_value` of JSON.
---@field old any The `old_value` of JSON.
---@field packed? string The changes of a binary write.
---@field edits? boolean It is for a component that the client has been sent, and does not add one.

--- Reads the header of a binary write, and raises if that is malformed. The rest is read only if the client may write.
---@param bytes string
---@return relics.websocket.Request
function writes.unpack(bytes)
  local _, sequence, id, adds, name, at = protocol.WRITE_HEADER:unpack(bytes)
  assert(adds <= 1)
  return { sequence = sequence, entityId = id, typeName = name, packed = bytes:sub(at), edits = adds == 0 }
end

--- The fields of a component as a client that sends JSON knows them, ready for JSON.
---@param server relics.websocket.ServerImpl
---@param peer relics.websocket.Peer
---@param entity relics.Entity
---@param C relics.Component
---@param layout relics.websocket.Layout
---@return table<string, any>
local function knownFields(server, peer, entity, C, layout)
  local publisher = server.publisher
  local function nameOf(value) return publisher:nameFor(peer, value) end
  local sent, known = peer.batches and publisher:lastSent(peer, entity:id(), C), {}
  if not sent then return (values.toJson(entity, C, layout, nameOf, protocol.usesCodecs(peer))) end
  local written = (peer.unacked[C] or NONE)[entity:id()] or NONE
  for _, field in ipairs(layout) do
    local item = fields.toJson(sent[field.name], nameOf)
    -- Such a client takes an empty table for a list only if the field's default is one.
    if type(item) == "table" and not next(item) and json.isArray(field.default) then json.array(item) end
    -- Once it has written a field, what it was last sent is no longer what it has.
    if not written[field.name] then known[field.name] = item end
  end
  return known
end

--- Whether a field of a write is the same as another value would be after a trip through JSON.
---@param item any
---@param other any
---@return boolean
local function isSame(item, other)
  if type(other) ~= "table" and type(other) ~= "string" then return item == other end
  return protocol.json(item) == protocol.json((json.decode(protocol.json(other))))
end

--- Returns what a field of a JSON write is to become, or nil if it is to stay.
---@param field relics.websocket.Field
---@param item any
---@param known any What the client was told of the field.
---@param old any What the write says that the field was.
---@return any
local function jsonChange(field, item, known, old)
  if isSame(item, known) or isSame(item, old) then return nil end
  if field.kind == "any" then return values.fromJson(field, item) end
  return field.kind == "entity" and item == json.null and values.NIL or item
end

--- Returns what a field of a binary write is to become. Raises if the change is malformed.
---@param field relics.websocket.Field
---@param change any
---@param current any A view of the component, or nil.
---@return any
local function binaryChange(field, change, current)
  local function refuse(problem) error(("field '%s' %s"):format(field.name, problem), 0) end
  if type(change) ~= "table" then refuse "has a malformed change" end
  local key, item = next(change)
  if key == nil then return (field.kind == "any" or field.kind == "entity") and values.NIL or refuse "cannot be nil" end
  if key ~= 1 and key ~= "elements" or next(change, key) ~= nil then refuse "has a malformed change" end
  if key == 1 then return item end
  if not (current and field.count > 0 and type(item) == "table") then refuse "has no elements" end
  local array = fields.read(current, field)
  for index, element in next, item do
    if array[index] == nil then refuse "has no such element" end
    array[index] = element
  end
  return array
end

--- Unpacks the changes of a binary write. Raises if they are malformed.
---@param server relics.websocket.ServerImpl
---@param peer relics.websocket.Peer
---@param bytes string
---@return table
local function unpackChanges(server, peer, bytes)
  local given, after, unknown = packer.unpack(bytes, function(id) return server:find(peer, id) end, 1, MAX_COLLISIONS)
  if unknown then error(("there is no class '%s'"):format(protocol.quote(unknown)), 0) end
  return type(given) == "table" and after == #bytes + 1 and given or error("a malformed value", 0)
end

--- Returns the value that a write or a command asks for, and its changes by field. Raises if it does not fit the type.
---@param server relics.websocket.ServerImpl
---@param peer relics.websocket.Peer
---@param entity relics.Entity? Nil for a command.
---@param C any The component, or a command's event.
---@param request relics.websocket.Request|{ packed: string }
---@return relics.Value
---@return table<string, any>
function writes.value(server, peer, entity, C, request)
  server.publisher:checkLayouts()
  local layout, current, changes = server.publisher.layouts[C], entity and entity:has(C) and entity:get(C) or nil, {}
  if request.edits and not current then error(("%s has been removed"):format(C:name()), 0) end
  local mayBeWhole = current and request.given
  local known = mayBeWhole and knownFields(server, peer, entity --[[@as relics.Entity]], C, layout) or NONE
  local old = mayBeWhole and type(request.old) == "table" and request.old or NONE
  local byName = {}
  for _, field in ipairs(layout) do
    byName[field.name] = field
  end
  for name, item in next, request.given or unpackChanges(server, peer, request.packed) do
    if type(name) ~= "string" then error("a field's name must be a string", 0) end
    local field = byName[name] or error(("%s has no field '%s'"):format(C:name(), protocol.quote(name)), 0)
    if request.packed then
      item = binaryChange(field, item, current)
    else
      item = jsonChange(field, item, known[name], old[name])
    end
    if field.kind == "entity" and item ~= nil and item ~= values.NIL then
      local isReference = request.packed or type(item) == "string"
      item = isReference and server:find(peer, item) or error(("field '%s' names no known entity"):format(name), 0)
    end
    changes[name] = item
  end
  local problem, failed = values.convert(C, layout, changes, "decode", protocol.usesCodecs(peer))
  if failed then error(problem, 0) end
  return values.merge(C, layout, changes, current), changes
end

--- Returns the event of a command. Raises if it is malformed, is not allowed, or does not fit its type.
---@param server relics.websocket.ServerImpl
---@param peer relics.websocket.Peer
---@param bytes string
---@return relics.Value
function writes.command(server, peer, bytes)
  local isSound, _, name, at = pcall(string.unpack, protocol.COMMAND_HEADER, bytes)
  if not isSound then error("a malformed header", 0) end
  local E = server.commands[name] or error(protocol.notAllowed(name), 0)
  local ok, event = pcall(writes.value, server, peer, nil, E, { packed = bytes:sub(at) })
  return ok and event or error(("%s: %s"):format(name, endpoint.cause(event)), 0)
end

return writes
