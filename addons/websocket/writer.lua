--- Finds a client's own edits of writable components, and sends them as the outbox allows. An edit is the fields of a
--- component whose packed bytes differ from those last seen, and only those fields are sent.
---
--- An edited field is held: the server's values for it are older than the edit, and are ignored until the server has
--- acknowledged the write.
local fields = require "relics.addons.net.fields" --[[@as relics.net.Fields]]
local fingerprints = require "relics.addons.websocket.fingerprints" --[[@as relics.websocket.Fingerprints]]
local json = require "relics.json"
local native = require "relics.addons.websocket.native" --[[@as relics.websocket.Native]]
local packer = require "relics.addons.websocket.packer" --[[@as relics.websocket.Packer]]
local protocol = require "relics.addons.websocket.protocol" --[[@as relics.websocket.Protocol]]
local values = require "relics.addons.websocket.values" --[[@as relics.websocket.Values]]

--- A server of protocol 1.0 may reject a write but never acknowledges one, so a write is kept for this many messages.
local REMEMBERED_WRITES = 1024

--- No tracker detects a Lua table that is changed in place, so each poll looks at up to this many components that can
--- hold one.
local SWEEP = 64

--- A key among the names of fields. It says that the client has added the component.
local ADDED = {}

local NONE = {}

--- The edits of one component of the copy with the server's `id`, for as long as any is held.
---@class relics.websocket.Edit
---@field C relics.Component The component.
---@field id any The server's id of the entity.
---@field unsent? relics.websocket.Changed The fields that wait to be sent.
---@field awaiting table<any, integer> The fields that have been sent, with the sequence numbers of their last writes.

---@class relics.websocket.Writer
---@field client relics.websocket.ClientImpl The client that owns the writer.
---@field mirror relics.websocket.Mirror That client's copies.
---@field granted relics.Component[] The components that the client may write.
---@field catalog relics.websocket.Catalog Tracks and packs those components. It is nil if there are none.
---@field lastBytes table<relics.Type, table<any, string>> By component and id, the fingerprint that was last seen.
--- By component and id, those that the server excludes and may not have as they were last seen. It never corrects
--- them, so their next write is whole.
---@field unconfirmed table<relics.Type, table<any, true>>
---@field held table<relics.Type, table<any, relics.websocket.Edit>> By component and id, the edits that are held.
---@field queue relics.websocket.Edit[] The edits that have unsent fields, oldest first.
--- The unacknowledged writes, by sequence number.
---@field sent table<integer, { edit: relics.websocket.Edit, changed: relics.websocket.Changed }>
---@field touched table<relics.Component, table<any, true>> By component, the ids whose values the server is changing.
---@field unswept any[] A flat list of the ids and components that this round of the sweep has yet to visit.
---@field comparison? fun(isLate: function): boolean? Goes on with the last of those, if the sweep has paused in it.
---@field spare integer How many more bytes of long tables this poll may pack without a store to them.
local Writer = {}
Writer.__index = Writer

--- Makes a writer that watches for edits from now on.
---@param client relics.websocket.ClientImpl
---@param granted relics.Component[]
---@return relics.websocket.Writer
function Writer.new(client, granted)
  local self = { client = client, mirror = client.mirror, granted = granted, unconfirmed = {}, spare = 0 }
  self.lastBytes, self.held, self.queue, self.sent, self.touched, self.unswept = {}, {}, {}, {}, {}, {}
  for _, C in ipairs(granted) do
    self.lastBytes[C], self.held[C], self.unconfirmed[C] = {}, {}, {}
  end
  self.catalog = granted[1] and native.catalog(client.world, granted)
  if self.catalog then self.catalog:poll() end -- What is there already is no edit.
  return setmetatable(self, Writer)
end

--- Stops watching for edits.
function Writer:close()
  if self.catalog then self.catalog:close() end
end

--- The fingerprint of a copy's component, if it has the component.
---@param entity relics.Entity
---@param C relics.Component
---@return string?
function Writer:fingerprint(entity, C)
  local bytes, layout = self.catalog:pack(entity, C), self.mirror.layouts[C]
  if not (bytes and layout.hasAnyFields) then return bytes end
  return bytes .. fingerprints.ofAnyFields(entity, C, layout, protocol.usesCodecs(self.client))
end

--- Takes the fingerprints of the components that the server excludes. A snapshot does not replace those, and what they
--- hold already is no edit.
function Writer:acceptExcluded()
  for _, C in ipairs(self.granted) do
    for id, entity in pairs(self.mirror.serverFields[C] and NONE or self.mirror.entities) do
      if not self.lastBytes[C][id] then
        self.lastBytes[C][id], self.unconfirmed[C][id] = self:fingerprint(entity, C), true
      end
    end
  end
end

--- Holds and queues the fields of one component that have changed since it was last seen. Removals are not sent, so a
--- component that the client removes and adds again is compared with what it was before.
---@param id any
---@param entity relics.Entity
---@param C relics.Component
function Writer:collect(id, entity, C)
  local old = self.lastBytes[C][id] ---@type string?
  local new = self:fingerprint(entity, C)
  if not new or new == old then return end
  local edit, onServer = self.held[C][id] or { C = C, id = id, awaiting = {} }, self.mirror.serverFields[C]
  local world, layout, changed = self.client.world, self.mirror.layouts[C], edit.unsent or {}
  fingerprints.compare(world, layout, old, new, changed)
  if self.unconfirmed[C][id] and next(changed) then
    old, self.unconfirmed[C][id] = nil, nil
    fingerprints.compare(world, layout, nil, new, changed)
  end
  for name in pairs(changed) do
    if onServer and onServer[name] == nil and name ~= ADDED then changed[name] = nil end
  end
  if not old then changed[ADDED] = true end
  if next(changed) and not edit.unsent then
    table.insert(self.queue, edit)
    edit.unsent, self.held[C][id] = changed, edit
  end
  self.lastBytes[C][id] = new
end

--- Whether a component that has had no store is worth a look for tables that were changed in place. A long one is left
--- to the sweep once the spare bytes are used up.
---@param id any
---@param C relics.Component
---@return boolean
function Writer:canSpare(id, C)
  local size = #(self.lastBytes[C][id] or "")
  if size <= native.SHORT_VALUE or not self.mirror.layouts[C].hasAnyFields then return true end
  if size > self.spare then return false end
  self.spare = self.spare - size
  return true
end

--- Collects what has been edited since the last call, but not on copies that a snapshot has yet to replace. What a
--- restore has changed is no edit.
function Writer:collectEdits()
  local catalog, ids, seen = self.catalog, self.mirror.ids, self.mirror.seen
  for i = 1, catalog and not self.mirror.restored and select(2, catalog:poll()) or 0 do
    local entity, stored = catalog:changed(i)
    ---@cast entity relics.Entity
    local id = ids[entity]
    for _, C in ipairs(id and (not seen or seen[id]) and self.granted or NONE) do
      if stored or self:canSpare(id, C) then self:collect(id, entity, C) end
    end
  end
end

--- Whether a component's tables are as they were last seen, or nil if the time is up before that is known.
---@param id any
---@param C relics.Component
---@param isLate fun(): boolean
---@return boolean?
function Writer:compare(id, C, isLate)
  local entity, old = self.mirror.entities[id], self.lastBytes[C][id]
  if not (old and entity:has(C)) then return true end
  self.comparison = self.comparison
    or fingerprints.comparison(entity, C, self.mirror.layouts[C], protocol.usesCodecs(self.client), old)
  return self.comparison(isLate)
end

--- Collects the edits of the next few components whose tables have been changed in place, within the budget. Tracked
--- edits are collected first, so that they keep their order.
function Writer:sweep()
  local unswept, isLate, spare = self.unswept, packer.allowance(self.client.now, self.client.limits.budget)
  self.spare = spare
  for _, C in ipairs(unswept[1] and NONE or self.granted) do
    for id in pairs(fingerprints.needSweep(C, self.mirror.layouts[C]) and self.lastBytes[C] or NONE) do
      unswept[#unswept + 1] = id
      unswept[#unswept + 1] = C
    end
  end
  if unswept[1] then self:collectEdits() end
  for _ = 1, self.mirror.restored and 0 or math.min(SWEEP, #unswept // 2) do
    local id, C = unswept[#unswept - 1], unswept[#unswept]
    local same = self:compare(id, C, isLate)
    if same == nil then return end
    self.comparison, unswept[#unswept - 1], unswept[#unswept] = nil, nil, nil
    if not same then
      self:collect(id, self.mirror.entities[id], C)
      self.spare = self.spare - #self.lastBytes[C][id]
    end
    if not same and self.spare <= 0 or isLate() then return end
  end
end

--- Stops holding an edit if none of its fields is left.
---@param edit relics.websocket.Edit
function Writer:release(edit)
  if edit.unsent and not next(edit.unsent) then edit.unsent = nil end
  local held = self.held[edit.C]
  if held[edit.id] == edit and not (edit.unsent or next(edit.awaiting)) then held[edit.id] = nil end
end

--- Collects a change in place that the sweep has not reached, before the server's value replaces the table.
---@param id any
---@param C any
function Writer:rescue(id, C)
  local mirror, touched = self.mirror, self.touched[C] or NONE
  if self.client.state ~= "ready" or mirror.restored or touched[id] or not self.lastBytes[C][id] then return end
  if fingerprints.needSweep(C, mirror.layouts[C]) then self:collect(id, mirror.entities[id], C) end
end

--- What to ignore of the server's value of a component: true for all of it, a set of names of fields, or nil for
--- nothing. Unless that is all, the component is noted for `acceptServerValues`. An unsent edit is dropped during a
--- snapshot, because it may be based on a value whose references had yet to arrive.
---@param id any
---@param C relics.Type
---@return true|table<string, any>?
function Writer:holds(id, C)
  if not self.held[C] then return nil end
  self:rescue(id, C)
  local edit, names = self.held[C][id], nil
  if edit and self.client.state ~= "ready" then
    edit.unsent = nil
    self:release(edit)
    edit = self.held[C][id]
  end
  if edit then
    names = {}
    for _, group in ipairs { edit.awaiting, edit.unsent } do
      for name in pairs(group) do
        names[name] = true
      end
    end
    -- The server's value of a shared component can only be stored whole.
    if names[ADDED] or C:options().shared then return true end
  end
  self.touched[C] = self.touched[C] or {}
  self.touched[C][id] = true
  return names
end

--- Stores the fingerprints of the components that the server has just changed, so that they do not look like edits. It
--- runs before those changes' observers, whose own writes are edits like any other.
function Writer:acceptServerValues()
  local entities = self.mirror.entities
  for C, ids in pairs(self.touched) do
    for id in pairs(ids) do
      self.lastBytes[C][id] = entities[id] and self:fingerprint(entities[id], C)
    end
  end
  self.touched = {}
end

--- Drops what is known about a copy that has been removed.
---@param id any
function Writer:forget(id)
  for _, C in ipairs(self.granted) do
    self.lastBytes[C][id], self.held[C][id], self.unconfirmed[C][id] = nil, nil, nil
  end
end

--- Stops holding the fields whose newest writes the server has dealt with.
---@param last integer The sequence number of the last write that the server has dealt with.
function Writer:acknowledge(last)
  for sequence, write in pairs(self.sent) do
    if sequence <= last then
      local awaiting = write.edit.awaiting
      for name in pairs(write.changed) do
        if awaiting[name] == sequence then awaiting[name] = nil end
      end
      self.sent[sequence] = nil
      self:release(write.edit)
    end
  end
end

--- Gives up a rejected write, and any later edit of its fields. Returns its edit, if the write is known.
---@param sequence integer
---@return relics.websocket.Edit?
function Writer:reject(sequence)
  local write = self.sent[sequence]
  if not write then return nil end
  local edit = write.edit
  for name in pairs(write.changed) do
    edit.awaiting[name] = nil
    if edit.unsent then edit.unsent[name] = nil end
  end
  self:release(edit)
  if not self.mirror.serverFields[edit.C] then self.unconfirmed[edit.C][edit.id] = true end
  return edit
end

--- Returns a binary write of some fields, without its header, and a message if it is not exact.
---@param entity relics.Entity
---@param C relics.Component
---@param changed relics.websocket.Changed
---@return string
---@return string? problem
---@return boolean? failed A codec has failed, so a field would be erased.
function Writer:packChanges(entity, C, changed)
  local layout, onServer, changes = self.mirror.layouts[C], self.mirror.serverFields[C] or NONE, {}
  local copy = fields.copy(entity:get(C), layout, changed)
  local problem, failed = values.convert(C, layout, copy, "encode", true)
  local function refer(value) return self.mirror:idOf(value) end
  for _, field in ipairs(layout) do
    local name, item = field.name, copy[field.name]
    if type(changed[name]) == "table" and onServer[name] then
      changes[name] = { elements = {} }
      for index in
        pairs(changed[name] --[[@as table]])
      do
        changes[name].elements[index] = item[index]
      end
    elseif changed[name] then
      -- An entity field has the bare id, so that the server can refuse one that it does not know.
      changes[name] = { field.kind == "entity" and item and refer(item) or item }
    end
  end
  local bytes, lost = packer.pack(changes, refer, true, self.client.withClasses)
  return bytes, problem or values.loss(C, lost), failed
end

--- As `packChanges`, but returns the payload of a component_changed.
---@param entity relics.Entity
---@param C relics.Component
---@param changed relics.websocket.Changed
---@return string
---@return string? problem
---@return boolean? failed
function Writer:encodeChanges(entity, C, changed)
  local function nameOf(value) return self.mirror:nameOf(value) end
  local copy, problem, failed =
    values.toJson(entity, C, self.mirror.layouts[C], nameOf, protocol.usesCodecs(self.client), changed)
  local payload = { entity_id = nameOf(entity), component_type = C:name(), new_value = copy, old_value = json.null }
  payload.epoch = self.client.world:epoch()
  return protocol.json(payload), problem, failed
end

--- Takes out of `changed` the entity fields whose new targets have gone since, and returns the name of one. The server
--- may only have hidden such a target, so nil must not replace what it has. It restates that with its acknowledgement.
---@param entity relics.Entity
---@param C relics.Component
---@param changed relics.websocket.Changed
---@return string?
local function dropLostTargets(entity, C, changed)
  local dropped
  for name, how in pairs(changed) do
    if how == "target" and not entity:read(C, name) then
      changed[name], dropped = nil, name
    end
  end
  return dropped
end

--- Sends the current values of an edit's fields. If they cannot be encoded or are too large, that is reported, and a
--- snapshot will undo the edit.
---@param edit relics.websocket.Edit
---@param entity relics.Entity
---@param changed relics.websocket.Changed
function Writer:send(edit, entity, changed)
  local client, C = self.client, edit.C
  local dropped = client.batches and dropLostTargets(entity, C, changed)
  local body, problem, failed = (client.exact and self.packChanges or self.encodeChanges)(self, entity, C, changed)
  if #body + #C:name() > client.maxMessage - 128 then -- The 128 bytes are for the message's envelope.
    problem, failed = ("a write of %s is over the server's limit of %d bytes"):format(C:name(), client.maxMessage), true
  end
  if problem then client.report(problem) end
  if failed then
    client.wantsSync = true
    return
  end
  if client.exact then
    client.sequence = client.sequence + 1
    local adds = changed[ADDED] and 1 or 0
    client.outbox:post(protocol.WRITE_HEADER:pack(protocol.WRITE, client.sequence, edit.id, adds, C:name()) .. body)
  else
    client.outbox:charge(body)
    client:sendMessage("component_changed", body)
  end
  self.sent[client.sequence] = { edit = edit, changed = changed }
  -- A server of protocol 1.0 acknowledges nothing, so its values count again at once.
  for name in pairs(client.batches and changed or NONE) do
    edit.awaiting[name] = client.sequence
  end
  if not client.batches then self.sent[client.sequence - REMEMBERED_WRITES] = nil end
  if dropped then client:callHook("onRejected", entity, C, ("The target of field '%s' has gone"):format(dropped)) end
end

--- Sends the oldest edits, as far as the allowance goes. The others go later, with the values that they have then.
---@param all? boolean The others are packed now too, and wait in the outbox.
function Writer:sendEdits(all)
  local outbox, queue, count = self.client.outbox, self.queue, 0
  outbox:drain()
  while queue[count + 1] and (all or outbox.allowance > 0) and not self.mirror.restored do
    count = count + 1
    local edit = queue[count]
    local changed, entity = edit.unsent, self.held[edit.C][edit.id] == edit and self.mirror.entities[edit.id]
    edit.unsent = nil
    if changed and entity and entity:has(edit.C) then self:send(edit, entity, changed) end
    self:release(edit)
  end
  if count > 0 then self.queue = table.move(queue, count + 1, #queue, 1, {}) end
end

return Writer
