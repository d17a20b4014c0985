--- Sends a server's world to its clients: a snapshot to each that needs one, and a batch of changes to the rest.
--- Without a `visible` filter all clients share one feed, so a batch is encoded once. Snapshots go in parts, with a
--- sliding window of receipts for flow control. Clients without batches are served by json_publisher.lua.
local JsonPublisher = require "relics.addons.websocket.json_publisher" --[[@as relics.websocket.JsonPublisher]]
local endpoint = require "relics.addons.net.endpoint" --[[@as relics.net.Endpoint]]
local fields = require "relics.addons.net.fields" --[[@as relics.net.Fields]]
local native = require "relics.addons.websocket.native" --[[@as relics.websocket.Native]]
local packer = require "relics.addons.websocket.packer" --[[@as relics.websocket.Packer]]
local protocol = require "relics.addons.websocket.protocol" --[[@as relics.websocket.Protocol]]
local relics = require "relics"

--- The most bytes of a batch in one message, and an upper bound on what else a message adds to a peer's queue.
local PIECE_SIZE, FRAMING = 256 * 1024, 128

--- A client gets this many snapshots at once, and then one a second.
local SNAPSHOT_BURST = 5

--- How many parts of a snapshot can await a client's receipt, and the most batch records that it may ask for in a part.
local WINDOW, MAX_PART = 4, 1 << 20

--- How many steps of filling a client view are taken between checks of the deadline.
local FILL_STEPS = 128

--- A snapshot in parts would never finish if the world kept being replaced. After this many restarts it goes in one
--- part.
local MAX_RESTARTS = 3

--- A client view and the clients that share it: all of them, or just one if the server has a `visible` filter.
---@class relics.websocket.Feed
---@field clientView relics.websocket.ClientView What the clients were last sent.
---@field peers relics.websocket.Peer[] The clients.
---@field filter? fun(entity: relics.Entity): any Asks the `visible` hook about the feed's one client.
---@field fullScan? boolean The next update sweeps every entity, as `server:refresh` asks.
---@field full? boolean The client view has all of its entities, and so can be sent.

---@class relics.websocket.Publisher
---@field server relics.websocket.ServerImpl The server that owns the publisher.
---@field world relics.World The world that is served.
---@field feeds relics.websocket.Feed[] The feeds of the clients that have asked for a snapshot.
--- The events since the last batch, each with the ids of the entities that its fields name.
---@field events { name: string, fields: table, entities: table<relics.Entity, integer> }[]
---@field catalog? relics.websocket.Catalog Nil while there are no feeds, so that nothing is tracked.
---@field generation? integer What `native.generation()` was when the catalog was made.
---@field types relics.Type[] The replicated types, in the catalog's order.
---@field quotedNames table<relics.Type, string> Their names as JSON strings.
---@field layouts table<relics.Type, relics.net.Layout> Their fields.
---@field schema string Their packed description, which a snapshot starts with.
---@field jsonClients integer How many clients take JSON. They share one time budget.
---@field feed relics.websocket.Feed The feed that is being packed.
---@field damaged boolean Memory ran out while publishing, so the server must drop its clients.
---@field timeLeft number The seconds that this poll can still give to filling client views and sending snapshots.
---@field refer fun(userdata: any): integer? The id to send for an entity, or nil if `feed` does not have it.
local Publisher = {}
Publisher.__index = Publisher

--- Makes the publisher of a server.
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

--- Notes that a client wants a snapshot, and adds it to a feed if it has none.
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

--- Closes the catalog, if there is one.
function Publisher:dropCatalog()
  if self.catalog then self.catalog:close() end
  self.catalog, self.generation = nil, nil
end

--- Makes the catalog and the schema from the types that are declared now. The catalog's first poll restarts every feed.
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

--- Packs a value, and reports anything in it that cannot be sent. `owner` names its type in that report.
---@param owner string
---@param value table
---@param refer fun(userdata: any): integer?
---@return string
function Publisher:pack(owner, value, refer)
  local bytes, lost = packer.pack(value, refer)
  if lost then self.server.report(("%s holds %s, which is sent as nil"):format(owner, lost)) end
  return bytes
end

--- Adds the header to a batch, and cuts it into binary messages.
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

--- Sends binary messages to a client.
---@param peer relics.websocket.Peer
---@param messages string[]
function Publisher:send(peer, messages)
  for _, message in ipairs(messages) do
    self.server:send(peer, message, true)
  end
end

--- Adds to `seen` the entities that queued events name and that a client view has. It is called both before and after
--- an update: an entity that died with its event is only there before, and one that was born with it only after.
---@param clientView relics.websocket.ClientView
---@param seen table<integer, true>
function Publisher:markSeen(clientView, seen)
  for _, event in ipairs(self.events) do
    for _, id in pairs(event.entities) do
      seen[id] = seen[id] or clientView:has(id) or nil
    end
  end
end

--- Returns a list with the message of the queued events, or an empty list. A filtered feed gets only the events whose
--- entities are all in `seen`.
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

--- Whether a client that asked for a snapshot, or whose world is out of date, gets one now. A snapshot under way is
--- finished first. A snapshot that the client asked for counts against SNAPSHOT_BURST.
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

--- Sends a batch that acknowledges a client's writes. It has the server's value of each component written, whether the
--- write was accepted or not.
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

--- Whether a client's snapshot has been restarted too often, although the client keeps up with its receipts.
---@param peer relics.websocket.Peer
---@return boolean
local function isStarved(peer) return peer.restarts >= MAX_RESTARTS and #peer.partsInFlight < WINDOW end

--- If a binary message is the receipt for a part in flight, handles it and returns true. Such receipts do not count
--- against the rate limit.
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

--- Repeats `step` until it returns true or `timeLeft` is used up. It always runs at least once.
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

--- Sends a client that takes batches this poll's changes, parts of its snapshot, and the acknowledgement of its writes.
--- `changes.batch` caches the messages for the feed's other clients.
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

--- Passes this poll's changes to a client's JSON publisher, and runs that for its share of the time.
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

--- Gives a feed an empty client view, as after a load. The clients that had a snapshot become stale.
---@param feed relics.websocket.Feed
local function restart(feed)
  feed.clientView:close()
  feed.clientView, feed.full = native.clientView(), false
  for _, peer in ipairs(feed.peers) do
    if peer.wantsSnapshot or peer.stale or peer.snapshotPosition then peer.restarts = peer.restarts + 1 end
    peer.stale, peer.snapshotPosition = peer.hasSnapshot, nil
  end
end

--- Goes on filling a feed's client view. If a client is starved, it finishes regardless of the time.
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

--- Updates a feed's client view, and sends the changes and events to its clients.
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

--- Removes from the feeds the clients that have left, and then the empty feeds. A hook can make a client leave in the
--- middle of a loop over a feed, so the removal is put off until here.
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

--- Polls the catalog, making it anew if types have been declared, and serves every feed.
function Publisher:serveAll()
  if self.generation ~= native.generation() then self:makeCatalog() end
  local restarted = self.catalog:poll()
  self.timeLeft = self.server.limits.budget
  for _, feed in ipairs(self.feeds) do
    self:serve(feed, restarted)
  end
end

--- Does one poll's publishing. An error while serving the feeds is reported, not raised.
function Publisher:publish()
  self:prune()
  if self.feeds[1] then
    local ok, problem = pcall(self.serveAll, self)
    if not ok then
      self.damaged = endpoint.isOutOfMemory(problem)
      self:dropCatalog() -- The client views may be half updated; a new catalog restarts them.
      self.server.report(problem)
    end
  end
  if self.events[1] then self.events = {} end
end

return Publisher
