--- Finds a client's own edits of writable components, and sends them within the server's rate, using a token bucket. An
--- edit is a component whose packed bytes differ from those last seen.
---
--- An edited component is held: the server's values for it are older than the edit, and are ignored until the server
--- has acknowledged the write.
local fields = require "relics.addons.net.fields" --[[@as relics.net.Fields]]
local json = require "relics.json"
local native = require "relics.addons.websocket.native" --[[@as relics.websocket.Native]]
local packer = require "relics.addons.websocket.packer" --[[@as relics.websocket.Packer]]
local protocol = require "relics.addons.websocket.protocol" --[[@as relics.websocket.Protocol]]

--- The fraction of the server's rate limit that writes may use.
local RATE_SHARE = 0.9

--- A server of protocol 1.0 may reject a write but never acknowledges one, so a write is kept for this many messages.
local REMEMBERED_WRITES = 1024

local NONE = {}

--- An edit of one component of the copy with the server's `id`. It has a `sequence` once it has been sent.
---@alias relics.websocket.Write { C: relics.Component, id: any, sequence: integer? }

---@class relics.websocket.Writer
---@field client relics.websocket.ClientImpl The client that owns the writer.
---@field mirror relics.websocket.Mirror That client's copies.
---@field granted relics.Component[] The components that the client may write.
---@field catalog relics.websocket.Catalog Tracks and packs those components. It is nil if there are none.
---@field layouts table<relics.Type, relics.net.Layout> Their fields.
---@field lastBytes table<relics.Type, table<any, string>> By component and id, the packed bytes that were last seen.
--- By component and id, the newest unacknowledged write.
---@field held table<relics.Type, table<any, relics.websocket.Write>>
---@field unsent relics.websocket.Write[] The writes that wait to be sent, oldest first.
---@field sent table<integer, relics.websocket.Write> The unacknowledged writes, by sequence number.
---@field touched any[] A flat list of ids and components that the server is changing, for `acceptServerValues`.
---@field allowance number How many messages it may still send, as `protocol.cost` counts them.
---@field refilledAt number When `allowance` was last refilled.
local Writer = {}
Writer.__index = Writer

--- Makes a writer that watches for edits from now on.
---@param client relics.websocket.ClientImpl
---@param granted relics.Component[]
---@return relics.websocket.Writer
function Writer.new(client, granted)
  local self = { client = client, mirror = client.mirror, granted = granted, layouts = protocol.layouts() }
  self.lastBytes, self.held, self.unsent, self.sent, self.touched = {}, {}, {}, {}, {}
  self.allowance, self.refilledAt = client.rate * RATE_SHARE, client.now()
  for _, C in ipairs(granted) do
    self.lastBytes[C], self.held[C] = {}, {}
  end
  local function refer(value) return fields.isLiveEntity(value, client.world) and value:id() or nil end
  local function pack(entity, C) return (packer.pack(fields.copy(entity:get(C), self.layouts[C]), refer)) end
  self.catalog = granted[1] and native.catalog(client.world, granted, pack)
  if self.catalog then self.catalog:poll() end -- What is there already is no edit.
  return setmetatable(self, Writer)
end

--- Stops watching for edits.
function Writer:close()
  if self.catalog then self.catalog:close() end
end

--- Holds and queues what has been edited since the last call, but not on copies that a snapshot has yet to replace.
function Writer:collectEdits()
  local catalog, ids, seen = self.catalog, self.mirror.ids, self.mirror.seen
  for i = 1, catalog and select(2, catalog:poll()) or 0 do
    local entity = catalog:changed(i)
    local id = ids[entity]
    for _, C in ipairs(id and (not seen or seen[id]) and self.granted or NONE) do
      local bytes, write = catalog:pack(entity --[[@as relics.Entity]], C), self.held[C][id]
      if bytes and bytes ~= self.lastBytes[C][id] and (not write or write.sequence) then
        self.held[C][id] = { C = C, id = id }
        table.insert(self.unsent, self.held[C][id])
      end
      self.lastBytes[C][id] = bytes
    end
  end
end

--- Whether to ignore the server's value of a component. If not, the component is noted for `acceptServerValues`. An
--- unsent edit is dropped during a snapshot, because it may be based on a value whose references had yet to arrive.
---@param id any
---@param C relics.Type
---@return boolean
function Writer:holds(id, C)
  if not self.held[C] then return false end
  local write = self.held[C][id]
  if write and (write.sequence or self.client.state == "ready") then return true end
  self.held[C][id] = nil
  local touched = self.touched
  touched[#touched + 1] = id
  touched[#touched + 1] = C
  return false
end

--- Stores the bytes of the components that the server has just changed, so that they do not look like edits. It runs
--- before those changes' observers, whose own writes are edits like any other.
function Writer:acceptServerValues()
  local touched, entities = self.touched, self.mirror.entities
  for i = 1, #touched, 2 do
    local id, C = touched[i], touched[i + 1]
    self.lastBytes[C][id] = entities[id] and self.catalog:pack(entities[id], C)
  end
  self.touched = {}
end

--- Drops what is known about a copy that has been removed.
---@param id any
function Writer:forget(id)
  for _, C in ipairs(self.granted) do
    self.lastBytes[C][id], self.held[C][id] = nil, nil
  end
end

--- Stops holding the components whose newest writes the server has dealt with.
---@param last integer The sequence number of the last write that the server has dealt with.
function Writer:acknowledge(last)
  for sequence, write in pairs(self.sent) do
    if sequence <= last then
      self.sent[sequence] = nil
      if self.held[write.C][write.id] == write then self.held[write.C][write.id] = nil end
    end
  end
end

--- Gives up a rejected write, and any later edit that built on it. Returns the write, if it is known.
---@param sequence integer
---@return relics.websocket.Write?
function Writer:reject(sequence)
  local write = self.sent[sequence]
  if write then self.held[write.C][write.id] = nil end
  return write
end

--- Sends a component's current value. If that is too large, the edit is reported and a snapshot will undo it.
---@param write relics.websocket.Write
---@param entity relics.Entity
function Writer:send(write, entity)
  local client, C = self.client, write.C
  local function nameOf(value) return self.mirror:nameOf(value) end
  local payload = protocol.json {
    entity_id = nameOf(entity),
    component_type = C:name(),
    new_value = protocol.fields(entity, C, self.layouts[C], nameOf),
    old_value = json.null,
    epoch = client.world:epoch(),
  }
  if #payload > client.maxMessage - 128 then -- The 128 bytes are for the message's envelope.
    self.held[C][write.id] = nil
    client.report(("a write of %s is over the server's limit of %d bytes"):format(C:name(), client.maxMessage))
    client.wantsSync = true
    return
  end
  self.allowance = self.allowance - protocol.cost(payload)
  write.sequence = client:sendMessage("component_changed", payload)
  self.sent[write.sequence] = write
  -- A server of protocol 1.0 acknowledges nothing, so its values count again at once.
  if not client.batches then
    self.held[C][write.id] = nil
    self.sent[write.sequence - REMEMBERED_WRITES] = nil
  end
end

--- Sends the oldest edits, as far as the allowance goes. The others go later, with the values that they have then.
function Writer:sendEdits()
  local now, rate, unsent = self.client.now(), self.client.rate * RATE_SHARE, self.unsent
  self.allowance, self.refilledAt = math.min(self.allowance + (now - self.refilledAt) * rate, rate), now
  local count = 0
  while unsent[count + 1] and self.allowance > 0 do
    count = count + 1
    local write = unsent[count]
    local entity = self.held[write.C][write.id] == write and self.mirror.entities[write.id]
    if entity and entity:has(write.C) then
      self:send(write, entity)
    elseif entity then
      self.held[write.C][write.id] = nil
    end
  end
  if count > 0 then self.unsent = table.move(unsent, count + 1, #unsent, 1, {}) end
end

return Writer
