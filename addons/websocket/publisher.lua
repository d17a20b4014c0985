--- Sends a server's world to its clients: a snapshot to each that needs one, and a batch of changes to the rest.
local JsonPublisher = require "relics.addons.websocket.json_publisher" --[[@as relics.websocket.JsonPublisher]]
local endpoint = require "relics.addons.net.endpoint" --[[@as relics.net.Endpoint]]
local fields = require "relics.addons.net.fields" --[[@as relics.net.Fields]]
local native = require "relics.addons.websocket.native" --[[@as relics.websocket.Native]]
local packer = require "relics.addons.websocket.packer" --[[@as relics.websocket.Packer]]
local protocol = require "relics.addons.websocket.protocol" --[[@as relics.websocket.Protocol]]
local relics = require "relics"

--- The most of a batch that one message holds, and more than a message takes up in a queue besides.
local PIECE_SIZE, FRAMING = 256 * 1024, 128

--- A client gets this many snapshots at once, and then one a second.
local SNAPSHOT_BURST = 5

--- How many parts of a snapshot can be on their way to a client, and the most records that one may be asked to have.
local WINDOW, MAX_PART = 4, 1 << 20

--- How much of a view is filled between looks at the clock.
local FILL_STEPS = 128

--- A world that is replaced again and again would never be sent in parts. After this many tries it goes in one.
local MAX_RESTARTS = 3

--- A view and its clients: all of them, or with a filter just one.
---@class relics.websocket.Feed
---@field clientView relics.websocket.ClientView
---@field peers relics.websocket.Peer[]
---@field filter? fun(entity: relics.Entity): any
---@field fullScan? boolean
---@field full? boolean The view has all of its entities, and so can be sent.

---@class relics.websocket.Publisher
---@field server relics.websocket.ServerImpl
---@field world relics.World
---@field feeds relics.websocket.Feed[]
---@field events { name: string, fields: table, entities: table<relics.Entity, integer> }[] Since the last batch.
---@field catalog? relics.websocket.Catalog There is none without clients, and so no cost.
---@field generation? integer Of the types in the catalog.
---@field types relics.Type[] Those that are replicated.
---@field quotedNames table<relics.Type, string> Their names in JSON.
---@field layouts table<relics.Type, relics.net.Layout>
---@field schema string
---@field jsonClients integer How many clients speak JSON, and share the time for it.
---@field feed relics.websocket.Feed The one that is being packed.
---@field damaged boolean Memory ran out while it served the clients.
---@field timeLeft number The seconds that this poll can still give to filling views and sending snapshots.
---@field refer fun(userdata: any): integer?
local Publisher = {}
Publisher.__index = Publisher

---@param server relics.websocket.ServerImpl
---@return relics.websocket.Publisher
function Publisher.new(server)
  local self = setmetatable({ server = server, world = server.world, feeds = {}, events = {} }, Publisher)
  self.damaged = false
  function self.refer(value)
    local id = fields.isLiveEntity(value, self.world) and value:id()
    return id and self.feed.clientView:refer(id) and id or nil
  end
  return self
end

--- Whether a client may see an entity.
---@param peer relics.websocket.Peer
---@param id integer
---@return boolean
function Publisher:isVisible(peer, id)
  if not self.server.options.visible then return true end
  return peer.feed ~= nil and peer.feed.clientView:has(id)
end

---@param peer relics.websocket.Peer
function Publisher:subscribe(peer)
  peer.wantsSnapshot = true
  if peer.feed then return end
  local server = self.server
  local feed = not server.options.visible and self.feeds[1]
  if not feed then
    feed = { clientView = native.clientView(), peers = {} }
    feed.filter = server.options.visible and function(entity) return server:callHook("visible", peer.id, entity) end
    table.insert(self.feeds, feed)
  end
  table.insert(feed.peers, peer)
  peer.feed, peer.jsonPublisher = feed, not peer.batches and JsonPublisher.new(self, peer) or nil
end

--- Queues an event for the next batch.
---@param E relics.Event
---@param event relics.Value
function Publisher:queueEvent(E, event)
  if not self.feeds[1] then return end
  local layout, entities = E:fields(), {}
  local copy = fields.copy(event, layout)
  for _, field in ipairs(layout) do
    if field.kind == "entity" and copy[field.name] then entities[copy[field.name]] = copy[field.name]:id() end
  end
  table.insert(self.events, { name = E:name(), fields = copy, entities = entities })
end

function Publisher:dropCatalog()
  if self.catalog then self.catalog:close() end
  self.catalog, self.generation = nil, nil
end

function Publisher:makeCatalog()
  local excluded, schema = {}, {}
  for _, T in ipairs(self.server.options.exclude) do
    excluded[T] = true
  end
  self:dropCatalog()
  self.types, self.quotedNames, self.layouts = {}, {}, protocol.layouts()
  for _, T in ipairs(relics.types()) do
    if T:role() ~= "event" and not excluded[T] then
      table.insert(self.types, T)
      table.insert(schema, { name = T:name(), role = T:role(), layout = native.layout(T) })
      self.quotedNames[T] = protocol.json(T:name())
    end
  end
  self.schema = packer.pack(schema, self.refer)
  self.catalog = native.catalog(
    self.world,
    self.types,
    function(entity, T, target)
      return self:pack(
        T:name(),
        fields.copy(target and entity:get(T, target) or entity:get(T), self.layouts[T]),
        self.refer
      )
    end
  )
  self.generation = native.generation()
end

---@param owner string
---@param value table
---@param refer fun(userdata: any): integer?
---@return string
function Publisher:pack(owner, value, refer)
  local bytes, lost = packer.pack(value, refer)
  if lost then self.server.report(("%s holds %s, which is sent as nil"):format(owner, lost)) end
  return bytes
end

---@param batchKind integer
---@param body string
---@param schema? string
---@param ack? integer
---@return string[]
local function splitBatch(batchKind, body, schema, ack)
  local header, list = protocol.BATCH_HEADER:pack(batchKind, ack or 0, schema or ""), {}
  for first = 1, math.max(#body, 1), PIECE_SIZE do
    local last = first + PIECE_SIZE - 1
    list[#list + 1] = (last < #body and protocol.PIECE or protocol.LAST_PIECE) .. header .. body:sub(first, last)
    header = ""
  end
  return list
end

---@param peer relics.websocket.Peer
---@param messages string[]
function Publisher:send(peer, messages)
  for _, message in ipairs(messages) do
    self.server:send(peer, message, true)
  end
end

--- Which events name only entities that a view has. One that dies with its event was there before the update, and one
--- that is born with it is there after, so this is asked twice.
---@param clientView relics.websocket.ClientView
---@param seen table<integer, true>
function Publisher:markSeen(clientView, seen)
  for _, event in ipairs(self.events) do
    for _, id in pairs(event.entities) do
      seen[id] = seen[id] or clientView:has(id) or nil
    end
  end
end

---@param feed relics.websocket.Feed
---@param seen table<integer, true>
---@return string[]
function Publisher:packEvents(feed, seen)
  local packed = {}
  for _, event in ipairs(self.events) do
    local hidden = false
    for _, id in pairs(event.entities) do
      hidden = hidden or feed.filter ~= nil and not seen[id]
    end
    if not hidden then
      local function refer(value) return event.entities[value] or self.refer(value) end
      packed[#packed + 1] = self:pack(event.name, { event.name, event.fields }, refer)
    end
  end
  return { packed[1] and protocol.EVENTS .. table.concat(packed) }
end

--- Whether a client that asked for a snapshot, or whose world is out of date, gets one now. One that is under way is
--- finished first.
---@param peer relics.websocket.Peer
---@return boolean
function Publisher:snapshotIsDue(peer)
  if
    not (peer.wantsSnapshot or peer.stale)
    or peer.snapshotPosition
    or peer.jsonPublisher and peer.jsonPublisher.snapshot
  then
    return false
  end
  if peer.stale then return true end
  local now = self.server.now()
  if peer.snapshotTime > now then return false end
  peer.snapshotTime = math.max(peer.snapshotTime, now - SNAPSHOT_BURST + 1) + 1
  return true
end

--- After its batch, a client hears how each component that it wrote stands, whether the write was taken or not.
---@param peer relics.websocket.Peer
function Publisher:acknowledge(peer)
  local records = {}
  for C, ids in pairs(peer.unacked) do
    for id in pairs(ids) do
      records[#records + 1] = peer.feed.clientView:restate(self.catalog, id, C)
    end
  end
  self:send(peer, splitBatch(protocol.CHANGES, table.concat(records), nil, peer.ack))
  peer.unacked, peer.ack = {}, nil
end

--- Whether a client has waited in vain too often, through no fault of its own.
---@param peer relics.websocket.Peer
---@return boolean
local function isStarved(peer) return peer.restarts >= MAX_RESTARTS and #peer.partsInFlight < WINDOW end

--- Takes a binary message if it is a receipt that is due. Those cost a client nothing.
---@param peer relics.websocket.Peer
---@param bytes string
---@return boolean
function Publisher.takeReceipt(peer, bytes)
  if not peer.partsInFlight[1] or #bytes ~= protocol.RECEIPT_FORMAT:packsize() then return false end
  local kind, wanted = protocol.RECEIPT_FORMAT:unpack(bytes)
  if kind ~= protocol.RECEIPT then return false end
  peer.partBytes, peer.partSize =
    peer.partBytes - table.remove(peer.partsInFlight, 1), math.max(1, math.min(wanted, MAX_PART))
  return true
end

--- Repeats `step` until it returns true or the poll has no time to spare. It always runs once.
---@param step fun(): boolean?
function Publisher:runWithinBudget(step)
  local now = self.server.now
  local deadline = now() + self.timeLeft
  repeat
  until step() or now() > deadline
  self.timeLeft = deadline - now()
end

--- Sends the next part of a snapshot, with its entities as they are now. Later batches keep them current.
---@param peer relics.websocket.Peer
function Publisher:sendPart(peer)
  local schema = peer.snapshotPosition == 0 and self.schema or ""
  local body, nextPosition =
    peer.feed.clientView:snapshot(self.catalog, peer.snapshotPosition, not isStarved(peer) and peer.partSize or nil)
  local messages = splitBatch(nextPosition and protocol.PART or protocol.LAST_PART, body, schema)
  local size = #schema + #body + #messages * FRAMING
  table.insert(peer.partsInFlight, size)
  peer.snapshotPosition, peer.partBytes = nextPosition, peer.partBytes + size
  if not nextPosition then peer.restarts = 0 end
  self:send(peer, messages)
end

---@param peer relics.websocket.Peer
---@param changes { body: string, batch: string[]? }
function Publisher:serveBatches(peer, changes)
  if #peer.partsInFlight < WINDOW and self:snapshotIsDue(peer) then
    peer.wantsSnapshot, peer.stale, peer.hasSnapshot, peer.snapshotPosition = false, false, true, 0
  elseif peer.hasSnapshot and not peer.stale and changes.body ~= "" then
    changes.batch = changes.batch or splitBatch(protocol.CHANGES, changes.body)
    self:send(peer, changes.batch)
  end
  if peer.snapshotPosition and #peer.partsInFlight < WINDOW then
    self:runWithinBudget(function()
      self:sendPart(peer)
      return not peer.snapshotPosition or #peer.partsInFlight >= WINDOW
    end)
  end
  if peer.ack and peer.hasSnapshot and not peer.stale then self:acknowledge(peer) end
end

---@param peer relics.websocket.Peer
---@param log integer[]
function Publisher:serveJson(peer, log)
  local jsonPublisher = peer.jsonPublisher --[[@as relics.websocket.JsonPublisher]]
  if peer.stale then jsonPublisher:restart() end
  if peer.hasSnapshot then jsonPublisher:markLogged(log) end
  peer.stale, peer.restarts = false, 0
  if self:snapshotIsDue(peer) then
    peer.wantsSnapshot, peer.hasSnapshot = false, true
    jsonPublisher:beginSnapshot()
  end
  jsonPublisher:publish(self.server.limits.budget / self.jsonClients)
end

--- Starts a feed afresh, as after a load.
---@param feed relics.websocket.Feed
local function restart(feed)
  feed.clientView:close()
  feed.clientView, feed.full = native.clientView(), false
  for _, peer in ipairs(feed.peers) do
    if peer.wantsSnapshot or peer.stale or peer.snapshotPosition then peer.restarts = peer.restarts + 1 end
    peer.stale, peer.snapshotPosition = peer.hasSnapshot, nil
  end
end

---@param feed relics.websocket.Feed
function Publisher:fill(feed)
  local steps = FILL_STEPS
  for _, peer in ipairs(feed.peers) do
    if isStarved(peer) then steps = 0xFFFFFFFF end
  end
  self:runWithinBudget(function()
    feed.full = feed.clientView:fill(self.catalog, feed.filter, steps)
    return feed.full
  end)
end

---@param feed relics.websocket.Feed
---@param restarted boolean
function Publisher:serve(feed, restarted)
  local log, seen = nil, {}
  self.feed = feed
  self:markSeen(feed.clientView, seen)
  if restarted then restart(feed) end
  for _, peer in ipairs(feed.peers) do
    log = log or peer.jsonPublisher and {}
  end
  local changes = { body = feed.clientView:update(self.catalog, feed.filter, feed.fullScan, log) }
  feed.fullScan = false
  if not feed.full then self:fill(feed) end
  self:markSeen(feed.clientView, seen)
  local events = self:packEvents(feed, seen)
  for _, peer in ipairs(feed.peers) do
    if feed.full and peer.jsonPublisher then
      self:serveJson(peer, log --[[@as table]])
    elseif feed.full then
      self:serveBatches(peer, changes)
    end
    if peer.batches and peer.hasSnapshot then self:send(peer, events) end
  end
end

--- Forgets the clients that have left. Hooks can make them leave at any time, so this waits for a safe one.
function Publisher:prune()
  self.jsonClients = 0
  for at = #self.feeds, 1, -1 do
    local feed = self.feeds[at]
    for i = #feed.peers, 1, -1 do
      if feed.peers[i].left then
        table.remove(feed.peers, i)
      elseif feed.peers[i].jsonPublisher then
        self.jsonClients = self.jsonClients + 1
      end
    end
    if not feed.peers[1] then table.remove(self.feeds, at).clientView:close() end
  end
  if not self.feeds[1] then self:dropCatalog() end
end

function Publisher:serveAll()
  if self.generation ~= native.generation() then self:makeCatalog() end
  local restarted = self.catalog:poll()
  self.timeLeft = self.server.limits.budget
  for _, feed in ipairs(self.feeds) do
    self:serve(feed, restarted)
  end
end

function Publisher:publish()
  self:prune()
  if self.feeds[1] then
    local ok, problem = pcall(self.serveAll, self)
    if not ok then
      self.damaged = endpoint.isOutOfMemory(problem)
      self:dropCatalog() -- The views are in doubt; a new catalog starts them afresh.
      self.server.report(problem)
    end
  end
  if self.events[1] then self.events = {} end
end

return Publisher
