--- Sends a server's world to its clients: a snapshot to each that needs one, and a batch of changes to the rest.
--- Without a `visible` filter clients share a feed, so a batch is encoded once. Snapshots go in parts, with a
--- sliding window of receipts for flow control. Clients without batches are served by json_publisher.lua.
local Events = require "relics.addons.websocket.events" --[[@as relics.websocket.Events]]
local JsonPublisher = require "relics.addons.websocket.json_publisher" --[[@as relics.websocket.JsonPublisher]]
local endpoint = require "relics.addons.net.endpoint" --[[@as relics.net.Endpoint]]
local fields = require "relics.addons.net.fields" --[[@as relics.net.Fields]]
local native = require "relics.addons.websocket.native" --[[@as relics.websocket.Native]]
local packer = require "relics.addons.websocket.packer" --[[@as relics.websocket.Packer]]
local protocol = require "relics.addons.websocket.protocol" --[[@as relics.websocket.Protocol]]
local relics = require "relics"
local tracked = require "relics.addons.net.tracked" --[[@as table<relics.Type, true>]]
local values = require "relics.addons.websocket.values" --[[@as relics.websocket.Values]]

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

--- How many different problems are reported about the values of one type.
local MAX_REPORTS = 16

--- A client view and the clients that share it: all that agree about codecs and classes, or just one if the server has
--- a `visible` filter.
---@class relics.websocket.Feed
---@field clientView relics.websocket.ClientView What the clients were last sent.
---@field peers relics.websocket.Peer[] The clients.
---@field filter? fun(entity: relics.Entity): any Asks the `visible` hook about the feed's one client.
---@field withCodecs boolean Its values pass through their `encode` functions.
---@field withClasses? boolean Its values name their classes.
---@field departed table<relics.Entity, boolean> Whether the filter passed each despawned entity. Its keys are weak.
---@field fullScan? boolean The next update sweeps every entity, as `server:refresh` asks.
---@field full? boolean The client view has all of its entities, and so can be sent.

---@class relics.websocket.Publisher
---@field server relics.websocket.ServerImpl The server that owns the publisher.
---@field world relics.World The world that is served.
---@field feeds relics.websocket.Feed[] The feeds of the clients that have asked for a snapshot.
---@field events relics.websocket.Events The events that wait for the next batch.
---@field catalog? relics.websocket.Catalog Nil while there are no feeds, so that nothing is tracked.
---@field generation? integer What `native.generation()` was when the catalog was made.
---@field types relics.Type[] The replicated types, in the catalog's order.
---@field quotedNames table<relics.Type, string> Their names as JSON strings.
---@field layouts table<relics.Type, relics.websocket.Layout> The fields of the types, as of the last `checkLayouts`.
---@field layoutGeneration? integer What `native.generation()` was when `layouts` was made.
---@field reported table<relics.Type, table> By type, the messages that `reportOnce` has passed on, and their `count`.
---@field schema string Their packed description, which a snapshot starts with.
---@field jsonClients integer How many clients take JSON. They share one time budget.
---@field feed relics.websocket.Feed The feed that is being packed.
---@field damaged boolean Memory ran out while publishing, so the server must drop its clients.
---@field timeLeft number The seconds that this poll can still give to filling client views and sending snapshots.
---@field refer fun(userdata: any): integer|false? As `packer.pack` wants it. An entity that `feed` lacks gives nil.
local Publisher = {}
Publisher.__index = Publisher

--- Makes the publisher of a server.
---@param server relics.websocket.ServerImpl
---@return relics.websocket.Publisher
function Publisher.new(server)
  local self = setmetatable({ server = server, world = server.world, feeds = {}, reported = {} }, Publisher)
  self.damaged, self.events = false, Events.new(self)
  function self.refer(value)
    local id = fields.liveId(value, self.world)
    return id and (self.feed.clientView:refer(id) and id or nil)
  end
  return self
end

--- Empties the cache of layouts if a type has been declared since it was made.
function Publisher:checkLayouts()
  local generation = native.generation()
  if self.layoutGeneration ~= generation then
    self.layouts, self.layoutGeneration = values.layouts(), generation
  end
end

--- Whether a client may see an entity.
---@param peer relics.websocket.Peer
---@param id integer
---@return boolean
function Publisher:isVisible(peer, id)
  if not self.server.options.visible then return true end
  return peer.feed ~= nil and peer.feed.clientView:has(id)
end

--- The name that a client knows an entity by. It is nil for one that is dead or hidden, and false for other userdata.
---@param peer relics.websocket.Peer
---@param value any
---@return string|false?
function Publisher:nameFor(peer, value)
  local id = fields.liveId(value, self.world)
  return id and (self:isVisible(peer, id) and protocol.name(value, id) or nil)
end

--- The fields of a component as a client's feed last packed them, if it has.
---@param peer relics.websocket.Peer
---@param id integer
---@param C relics.Component
---@return table<string, any>?
function Publisher:lastSent(peer, id, C)
  local isCurrent = peer.feed and self.generation == native.generation()
  local bytes = isCurrent and peer.feed.clientView:sent(self.catalog, id, C)
  if not bytes then return nil end
  return packer.unpackFields(bytes, self.layouts[C], function(other) return self.server:find(peer, other) end)
end

--- Notes that a client wants a snapshot, and adds it to a feed if it has none.
---@param peer relics.websocket.Peer
function Publisher:subscribe(peer)
  peer.wantsSnapshot = true
  if peer.feed then return end
  local server, withCodecs, feed = self.server, protocol.usesCodecs(peer), nil
  for _, other in ipairs(self.feeds) do
    if not other.filter and other.withCodecs == withCodecs and other.withClasses == peer.withClasses then
      feed = other
    end
  end
  if not feed then
    feed = { clientView = native.clientView(), peers = {}, withCodecs = withCodecs, withClasses = peer.withClasses }
    feed.departed = setmetatable({}, { __mode = "k" })
    feed.filter = server.options.visible and function(entity) return server:callHook("visible", peer.id, entity) end
    table.insert(self.feeds, feed)
  end
  table.insert(feed.peers, peer)
  peer.feed, peer.jsonPublisher = feed, not peer.batches and JsonPublisher.new(self, peer) or nil
end

--- Closes the catalog, if there is one.
function Publisher:dropCatalog()
  if self.catalog then self.catalog:close() end
  self.catalog, self.generation = nil, nil
end

--- Makes the catalog and the schema from the types that are declared now. The catalog's first poll restarts every feed.
function Publisher:makeCatalog()
  local excluded, schema = { [relics.DisabledByParent] = true }, {} -- Each disabled copy is so in its own right.
  for _, T in ipairs(self.server.options.exclude) do
    excluded[T] = true
  end
  self:dropCatalog()
  self:checkLayouts()
  self.types, self.quotedNames, self.reported = {}, {}, {}
  for _, T in ipairs(relics.types()) do
    if T:role() ~= "event" and not excluded[T] then
      table.insert(self.types, T)
      table.insert(schema, { name = T:name(), role = T:role(), layout = native.layout(T) })
      self.quotedNames[T] = protocol.json(T:name())
    end
  end
  self.schema = packer.pack(schema, self.refer)
  local function pack(entity, T, target, asWalk)
    local layout = self.layouts[T]
    local copy = fields.copy(target and entity:get(T, target) or entity:get(T), layout)
    self:reportOnce(T, values.convert(T, layout, copy, "encode", self.feed.withCodecs))
    if asWalk then return (packer.walk(copy, self.refer, self.feed.withCodecs, self.feed.withClasses)) end
    return self:pack(T, copy, self.refer)
  end
  self.catalog = native.catalog(self.world, self.types, pack, tracked)
  self.generation = native.generation()
end

--- Reports a problem with the values of a type, if there is one. Values are packed again and again, so each message is
--- passed on once for each catalog, and only the first few about a type.
---@param T relics.Type
---@param problem string?
function Publisher:reportOnce(T, problem)
  if not problem then return end
  local reported = self.reported[T] or { count = 0 }
  if reported[problem] or reported.count == MAX_REPORTS then return end
  self.reported[T], reported[problem], reported.count = reported, true, reported.count + 1
  self.server.report(problem)
end

--- Packs a value of a type for `feed`, and reports anything in it that cannot be sent.
---@param T relics.Type
---@param value table
---@param refer fun(userdata: any): integer|false?
---@return string
function Publisher:pack(T, value, refer)
  local bytes, lost = packer.pack(value, refer, self.feed.withCodecs, self.feed.withClasses)
  self:reportOnce(T, values.loss(T, lost))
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
  self.events:markSeen(feed, seen)
  if restarted then restart(feed) end
  for _, peer in ipairs(feed.peers) do
    log = log or peer.jsonPublisher and {}
  end
  local isLate, spare = packer.allowance(self.server.now, self.server.limits.budget / #self.feeds)
  local changes = { body = feed.clientView:update(self.catalog, feed.filter, feed.fullScan, log, isLate, spare) }
  feed.fullScan = false
  if not feed.full then self:fill(feed) end
  self.events:markSeen(feed, seen)
  local events = self.events:pack(feed, seen)
  for _, peer in ipairs(feed.peers) do
    if feed.full and peer.jsonPublisher then
      self:serveJson(peer, log --[[@as table]])
    elseif feed.full then
      self:serveBatches(peer, changes)
    end
    if peer.batches and peer.hasSnapshot then self:send(peer, { self.events:messageFor(peer, events, seen) }) end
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
  values.refreshCodecs(self.layouts)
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
  if self.events.queue[1] then self.events.queue = {} end
end

return Publisher
