--- What both ends know of the protocol in docs/websocket-protocol.md. It encodes and checks the JSON messages of
--- protocol 1.0, and has the framing of the binary batches that two relics-lua ends agree to use for the world's state.
local endpoint = require "relics.addons.net.endpoint" --[[@as relics.net.Endpoint]]
local json = require "relics.json"

---@class relics.websocket.Protocol
local protocol = {}

protocol.VERSION = "1.0"

--- The name of the batches extension. Batches hold numbers as they are in memory, so the name includes the byte order,
--- and ends that differ in it stay with JSON.
protocol.BATCHES = ("=I2"):pack(1) == "\1\0" and "batches-1-le" or "batches-1-be"

--- The name of the extension of batches that keeps values exact: codecs are used, and writes are binary.
protocol.EXACT = "exact-1"

--- The names of the extensions of that one: commands, and values that name their classes.
protocol.COMMANDS, protocol.CLASSES = "commands-1", "classes-1"

--- The first byte of a binary message: a piece of a batch, its last piece, or events.
protocol.PIECE, protocol.LAST_PIECE, protocol.EVENTS = "p", "l", "e"

--- The header of a batch: its kind, the sequence number of the client's last write that it acknowledges (or 0), and the
--- schema (or an empty string).
protocol.BATCH_HEADER = "<Bi8s4"

--- The kinds of batch: changes, a part of a snapshot, and the last part of a snapshot.
protocol.CHANGES, protocol.PART, protocol.LAST_PART = 0, 1, 2

--- A client's receipt for a part of a snapshot: this byte, and how many batch records it wants in later parts.
protocol.RECEIPT, protocol.RECEIPT_FORMAT = "r", "<c1I4"

--- A client's binary write, and its header: that byte, its sequence number, the entity's id, 1 if it adds the
--- component, and the component's name.
protocol.WRITE, protocol.WRITE_HEADER = "w", "<c1i8i8Bs4"

--- A client's command, and its header: that byte and the event's name.
protocol.COMMAND, protocol.COMMAND_HEADER = "c", "<c1s4"

--- The code of the error message that refuses a command.
protocol.COMMAND_REFUSED = "COMMAND_REFUSED"

--- How many batch records a part of a snapshot has until a receipt says otherwise.
protocol.FIRST_PART = 500

--- WebSocket close codes.
protocol.CLOSE = { normal = 1000, goingAway = 1001, protocol = 1002, policy = 1008, full = 1013 }

local NO_PREFAB, LONGEST_QUOTE = "entity", 100
local ENCODING = { bare = true, lossy = true }

local function isObject(value) return type(value) == "table" and not json.isArray(value) end

local function isNames(list)
  if not json.isArray(list) then return false end
  for _, name in ipairs(list) do
    if type(name) ~= "string" then return false end
  end
  return true
end

local function isComponents(components)
  if not isObject(components) then return false end
  for _, component in pairs(components) do
    if not isObject(component) then return false end
  end
  return true
end

local function isEntities(entities)
  if not isObject(entities) then return false end
  for _, entity in pairs(entities) do
    if not (isObject(entity) and type(entity.prefab) == "string" and isComponents(entity.components or {})) then
      return false
    end
  end
  return true
end

local KINDS = {
  string = function(value) return type(value) == "string" end,
  integer = function(value) return math.type(value) == "integer" end,
  object = isObject,
  ["list of names"] = isNames,
  ["object of components"] = isComponents,
  ["object of entities"] = isEntities,
  value = function() return true end,
}

--- The keys of each message's payload, and their kinds. Those with a question mark may be left out.
local PAYLOADS = {
  hello = { client_id = "string", protocol_version = "string?", requested_whitelist = "list of names?" },
  welcome = { server_id = "string", protocol_version = "string?", component_whitelist = "list of names?" },
  sync_request = { since_epoch = "integer?" },
  sync_full = { epoch = "integer", entities = "object of entities?" },
  entity_created = { entity_id = "string", prefab = "string", components = "object of components?" },
  entity_destroyed = { entity_id = "string" },
  component_changed = {
    entity_id = "string",
    component_type = "string",
    new_value = "object",
    old_value = "value?",
    epoch = "integer?",
  },
  heartbeat = { ping_id = "integer" },
  heartbeat_ack = { ping_id = "integer" },
  rejected = { original_sequence = "integer", reason = "string" },
  error = { code = "string", message = "string" },
  goodbye = { reason = "string?" },
}

--- Shortens text from a peer, so that it can be sent back or logged.
---@param text string
---@return string
function protocol.quote(text) return #text > LONGEST_QUOTE and text:sub(1, LONGEST_QUOTE) .. "..." or text end

--- Why a command with that name is refused, if the server's `commands` lacks it.
---@param name string
---@return string
function protocol.notAllowed(name)
  return ("%s is not allowed, as it is not among the server's commands"):format(protocol.quote(name))
end

--- Notes in a connection which extensions a hello offers, or a welcome accepts, and returns their names.
---@param connection { batches: boolean?, exact: boolean?, withCommands: boolean?, withClasses: boolean? }
---@param message relics.websocket.Message
---@return string[]
function protocol.agree(connection, message)
  local named = {}
  for _, name in ipairs(type(message.extensions) == "table" and message.extensions or {}) do
    if type(name) == "string" then named[name] = true end
  end
  local agreed = {}
  local function take(name, hasBase)
    if hasBase and named[name] then agreed[#agreed + 1] = name end
    return hasBase and named[name] or false
  end
  connection.batches = take(protocol.BATCHES, true)
  connection.exact = take(protocol.EXACT, connection.batches)
  connection.withCommands = take(protocol.COMMANDS, connection.exact)
  connection.withClasses = take(protocol.CLASSES, connection.exact)
  return agreed
end

--- Whether a connection's values pass through their codecs. Only plain batches have them as they are.
---@param connection { batches: boolean?, exact: boolean? }
---@return boolean
function protocol.usesCodecs(connection) return connection.exact or not connection.batches end

---@param name string
---@param payload table
---@return string? problem
local function checkPayload(name, payload)
  local keys = PAYLOADS[name]
  for key in pairs(payload) do
    if not keys[key] then return ("Invalid payload for %s: unknown key %s"):format(name, protocol.quote(key)) end
  end
  for key, kind in pairs(keys) do
    local optional = kind:byte(-1) == 63 -- 63 is "?".
    kind = optional and kind:sub(1, -2) or kind
    if not (optional and payload[key] == nil or KINDS[kind](payload[key])) then
      return ("Invalid payload for %s: %s is no %s"):format(name, key, kind)
    end
  end
end

---@class relics.websocket.Message
---@field type string The type of message, in lower case.
---@field payload table Its keys have been checked against PAYLOADS.
---@field sequence integer The sender's number for the message, or 0 if it gave none.
---@field rounded? table<number, true> The floats that stand for integers of more than 64 bits.
---@field [string] any Further keys of the envelope, which extensions use.

--- Rewrites the integers in JSON that do not fit 64 bits, which Python can send, as the nearest floats. Returns the
--- text and the set of those floats.
---@param text string
---@return string
---@return table<number, true>
local function roundHugeIntegers(text)
  local rounded = {}
  -- Two bytes that are not UTF-8 stand in for the escapes that could be taken for the end of a string.
  local masked = text:gsub("\\.", { ["\\\\"] = "\xfe", ['\\"'] = "\xff" })
  local function round(token)
    if not token:find "^%-?%d+$" then return nil end
    local number = tonumber(token) or token:find "^%-" and -math.huge or math.huge
    if math.type(number) == "integer" then return nil end
    rounded[number] = true
    return math.abs(number) == math.huge and json.encode(number, ENCODING) or ("%.17e"):format(number)
  end
  masked = masked:gsub(
    '([^"]*)("?[^"]*"?)',
    function(outside, quoted) return outside:gsub("[%w.+-]+", round) .. quoted end
  )
  return masked:gsub("[\xfe\xff]", { ["\xfe"] = "\\\\", ["\xff"] = '\\"' }), rounded
end

--- Parses and checks a text message. Returns nil and the reason if it is malformed, and raises if memory runs out.
---@param text string
---@param rounds? boolean Whether to take integers of any size. The message's `rounded` has those that became floats.
---@return relics.websocket.Message?
---@return string? problem
function protocol.decode(text, rounds)
  local ok, message, problem = pcall(json.decode, text)
  local rounded
  if ok and message == nil and rounds then
    text, rounded = roundHugeIntegers(text)
    ok, message, problem = pcall(json.decode, text)
  end
  if not ok and endpoint.isOutOfMemory(message) then error(message, 0) end
  if not ok or message == nil then return nil, "Invalid JSON: " .. protocol.quote(tostring(problem or message)) end
  if not isObject(message) then return nil, "A message must be a JSON object" end
  if type(message.type) ~= "string" then return nil, "A message needs a type, as a string" end
  local name = message.type:lower()
  if not PAYLOADS[name] then return nil, "Unknown message type: " .. protocol.quote(message.type) end
  if not isObject(message.payload) then return nil, "A message needs a payload, as an object" end
  message.type, message.sequence, message.rounded = name, message.sequence or 0, rounded
  if math.type(message.sequence) ~= "integer" then return nil, "A message's sequence must be an integer" end
  problem = checkPayload(name, message.payload)
  if problem then return nil, problem end
  return message
end

--- Encodes a value as the protocol's JSON, in which NaN and the infinities are bare words.
---@param value any
---@return string
function protocol.json(value) return json.encode(value, ENCODING) end

--- Returns the text of a message whose type is `name`.
---@param name string
---@param sequence integer
---@param payload table|string A table, or its JSON.
---@param extensions? table Further keys of the envelope.
---@return string
function protocol.encode(name, sequence, payload, extensions)
  local more = extensions and next(extensions) and "," .. protocol.json(extensions):sub(2, -2) or ""
  local body = type(payload) == "string" and payload or protocol.json(payload)
  return ('{"type":"%s","timestamp":%d.0,"sequence":%d,"payload":%s%s}'):format(name, os.time(), sequence, body, more)
end

--- What a message counts for against the rate limit: one, and one more for each whole KiB.
---@param text string
---@return integer
function protocol.cost(text) return 1 + #text // 1024 end

--- The name of an entity's prefab in protocol 1.0, which wants one for every entity.
---@param entity relics.Entity
---@return string
function protocol.prefab(entity) return entity:prefab() or NO_PREFAB end

--- The name that an entity has in protocol 1.0.
---@param entity relics.Entity
---@param id integer
---@return string
function protocol.name(entity, id) return protocol.prefab(entity) .. "_" .. id end

return protocol
