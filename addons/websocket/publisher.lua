--- Sends a server's world to its clients: a snapshot to each that needs one, and a batch of changes to the rest.
local Narrator = require "relics.addons.websocket.narrator" --[[@as relics.websocket.Narrator]]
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
local MAX_SETBACKS = 3

--- A view and its clients: all of them, or with a filter just one.
---@class relics.websocket.Feed
---@field view relics.websocket.View
---@field peers relics.websocket.Peer[]
---@field filter? fun(entity: relics.Entity): any
---@field thorough? boolean
---@field full? boolean The view has all of its entities, and so can be sent.

---@class relics.websocket.Publisher
---@field server relics.websocket.Hub
---@field world relics.World
---@field feeds relics.websocket.Feed[]
---@field events { name: string, fields: table, entities: table<relics.Entity, integer> }[] Since the last batch.
---@field catalog? relics.websocket.Catalog There is none without clients, and so no cost.
---@field generation? integer Of the types in the catalog.
---@field types relics.Type[] Those that are replicated.
---@field quoted table<relics.Type, string> Their names in JSON.
---@field layouts table<relics.Type, relics.net.Layout>
---@field schema string
---@field narrators integer How many clients speak JSON, and share the time for it.
---@field feed relics.websocket.Feed The one that is being packed.
---@field damaged boolean Memory ran out while it served the clients.
---@field spare number The seconds that this poll can still give to filling views and sending snapshots.
---@field refer fun(userdata: any): integer?
local Publisher = {}
Publisher.__index = Publisher

---@param server relics.websocket.Hub
---@return relics.websocket.Publisher
function Publisher.new(server)
  local self = setmetatable({ server = server, world = server.world, feeds = {}, events = {} }, Publisher)
  self.damaged = false
  function self.refer(value)
    local id = fields.isLiveEntity(value, self.world) and value:id()
    return id and self.feed.view:refer(id) and id or nil
  end
  return self
end

--- Whether a client may see an entity.
---@param peer relics.websocket.Peer
---@param id integer
---@return boolean
function Publisher:shows(peer, id)
  if not self.server.options.visible then return true end
  return peer.feed ~= nil and peer.feed.view:has(id)
end

---@param peer relics.websocket.Peer
function Publisher:subscribe(peer)
  peer.asked = true
  if peer.feed then return end
  local server = self.server
  local feed = not server.options.visible and self.feeds[1]
  if not feed then
    feed = { view = native.view(), peers = {} }
    feed.filter = server.options.visible and function(entity) return server:ask("visible", peer.id, entity) end
    table.insert(self.feeds, feed)
  end
  table.insert(feed.peers, peer)
  peer.feed, peer.narrator = feed, not peer.batches and Narrator.new(self, peer) or nil
end

--- Queues an event for the next batch.
---@param E relics.Event
---@param event relics.Value
function Publisher:record(E, event)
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
  self.types, self.quoted, self.layouts = {}, {}, protocol.layouts()
  for _, T in ipairs(relics.types()) do
    if T:role() ~= "event" and not excluded[T] then
      table.insert(self.types, T)
      table.insert(schema, { name = T:name(), role = T:role(), layout = native.layout(T) })
      self.quoted[T] = protocol.json(T:name())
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

---@param place integer
---@param body string
---@param schema? string
---@param settles? integer
---@return string[]
local function pieces(place, body, schema, settles)
  local header, list = protocol.BATCH_HEADER:pack(place, settles or 0, schema or ""), {}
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
---@param view relics.websocket.View
---@param seen table<integer, true>
function Publisher:markSeen(view, seen)
  for _, event in ipairs(self.events) do
    for _, id in pairs(event.entities) do
      seen[id] = seen[id] or view:has(id) or nil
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
  if not (peer.asked or peer.stale) or peer.place or peer.narrator and peer.narrator.snapshot then return false end
  if peer.stale then return true end
  local now = self.server.now()
  if peer.snapshotTime > now then return false end
  peer.snapshotTime = math.max(peer.snapshotTime, now - SNAPSHOT_BURST + 1) + 1
  return true
end

--- After its batch, a client hears how each component that it wrote stands, whether the write was taken or not.
---@param peer relics.websocket.Peer
function Publisher:settle(peer)
  local records = {}
  for C, ids in pairs(peer.unsettled) do
    for id in pairs(ids) do
      records[#records + 1] = peer.feed.view:restate(self.catalog, id, C)
    end
  end
  self:send(peer, pieces(protocol.CHANGES, table.concat(records), nil, peer.settles))
  peer.unsettled, peer.settles = {}, nil
end

--- Whether a client has waited in vain too often, through no fault of its own.
---@param peer relics.websocket.Peer
---@return boolean
local function isStarved(peer) return peer.setbacks >= MAX_SETBACKS and #peer.parts < WINDOW end

--- Takes a binary message if it is a receipt that is due. Those cost a client nothing.
---@param peer relics.websocket.Peer
---@param bytes string
---@return boolean
function Publisher.takeReceipt(peer, bytes)
  if not peer.parts[1] or #bytes ~= protocol.RECEIPT_FORMAT:packsize() then return false end
  local kind, wanted = protocol.RECEIPT_FORMAT:unpack(bytes)
  if kind ~= protocol.RECEIPT then return false end
  peer.partBytes, peer.partSize = peer.partBytes - table.remove(peer.parts, 1), math.max(1, math.min(wanted, MAX_PART))
  return true
end

--- Repeats `step` until it returns true or the poll has no time to spare. It always runs once.
---@param step fun(): boolean?
function Publisher:spend(step)
  local now = self.server.now
  local deadline = now() + self.spare
  repeat
  until step() or now() > deadline
  self.spare = deadline - now()
end

--- Sends the next part of a snapshot, with its entities as they are now. Later batches keep them current.
---@param peer relics.websocket.Peer
function Publisher:sendPart(peer)
  local schema = peer.place == 0 and self.schema or ""
  local body, place = peer.feed.view:snapshot(self.catalog, peer.place, not isStarved(peer) and peer.partSize or nil)
  local messages = pieces(place and protocol.PART or protocol.LAST_PART, body, schema)
  local size = #schema + #body + #messages * FRAMING
  table.insert(peer.parts, size)
  peer.place, peer.partBytes = place, peer.partBytes + size
  if not place then peer.setbacks = 0 end
  self:send(peer, messages)
end

---@param peer relics.websocket.Peer
---@param news { body: string, batch: string[]? }
function Publisher:serveBatches(peer, news)
  if #peer.parts < WINDOW and self:snapshotIsDue(peer) then
    peer.asked, peer.stale, peer.current, peer.place = false, false, true, 0
  elseif peer.current and not peer.stale and news.body ~= "" then
    news.batch = news.batch or pieces(protocol.CHANGES, news.body)
    self:send(peer, news.batch)
  end
  if peer.place and #peer.parts < WINDOW then
    self:spend(function()
      self:sendPart(peer)
      return not peer.place or #peer.parts >= WINDOW
    end)
  end
  if peer.settles and peer.current and not peer.stale then self:settle(peer) end
end

---@param peer relics.websocket.Peer
---@param log integer[]
function Publisher:serveJson(peer, log)
  local narrator = peer.narrator --[[@as relics.websocket.Narrator]]
  if peer.stale then narrator:restart() end
  if peer.current then narrator:note(log) end
  peer.stale, peer.setbacks = false, 0
  if self:snapshotIsDue(peer) then
    peer.asked, peer.current = false, true
    narrator:beginSnapshot()
  end
  narrator:tell(self.server.limits.budget / self.narrators)
end

--- Starts a feed afresh, as after a load.
---@param feed relics.websocket.Feed
local function restart(feed)
  feed.view:close()
  feed.view, feed.full = native.view(), false
  for _, peer in ipairs(feed.peers) do
    if peer.asked or peer.stale or peer.place then peer.setbacks = peer.setbacks + 1 end
    peer.stale, peer.place = peer.current, nil
  end
end

---@param feed relics.websocket.Feed
function Publisher:fill(feed)
  local steps = FILL_STEPS
  for _, peer in ipairs(feed.peers) do
    if isStarved(peer) then steps = 0xFFFFFFFF end
  end
  self:spend(function()
    feed.full = feed.view:fill(self.catalog, feed.filter, steps)
    return feed.full
  end)
end

---@param feed relics.websocket.Feed
---@param restarted boolean
function Publisher:serve(feed, restarted)
  local log, seen = nil, {}
  self.feed = feed
  self:markSeen(feed.view, seen)
  if restarted then restart(feed) end
  for _, peer in ipairs(feed.peers) do
    log = log or peer.narrator and {}
  end
  local news = { body = feed.view:update(self.catalog, feed.filter, feed.thorough, log) }
  feed.thorough = false
  if not feed.full then self:fill(feed) end
  self:markSeen(feed.view, seen)
  local events = self:packEvents(feed, seen)
  for _, peer in ipairs(feed.peers) do
    if feed.full and peer.narrator then
      self:serveJson(peer, log --[[@as table]])
    elseif feed.full then
      self:serveBatches(peer, news)
    end
    if peer.batches and peer.current then self:send(peer, events) end
  end
end

--- Forgets the clients that have left. Hooks can make them leave at any time, so this waits for a safe one.
function Publisher:prune()
  self.narrators = 0
  for at = #self.feeds, 1, -1 do
    local feed = self.feeds[at]
    for i = #feed.peers, 1, -1 do
      if feed.peers[i].left then
        table.remove(feed.peers, i)
      elseif feed.peers[i].narrator then
        self.narrators = self.narrators + 1
      end
    end
    if not feed.peers[1] then table.remove(self.feeds, at).view:close() end
  end
  if not self.feeds[1] then self:dropCatalog() end
end

function Publisher:serveAll()
  if self.generation ~= native.generation() then self:makeCatalog() end
  local restarted = self.catalog:poll()
  self.spare = self.server.limits.budget
  for _, feed in ipairs(self.feeds) do
    self:serve(feed, restarted)
  end
end

function Publisher:publish()
  self:prune()
  if self.feeds[1] then
    local ok, problem = pcall(self.serveAll, self)
    if not ok then
      self.damaged = endpoint.lacksMemory(problem)
      self:dropCatalog() -- The views are in doubt; a new catalog starts them afresh.
      self.server.report(problem)
    end
  end
  if self.events[1] then self.events = {} end
end

return Publisher
