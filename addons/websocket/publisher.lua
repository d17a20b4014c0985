--- Sends a server's world to its clients: a snapshot to each that needs one, and a batch of changes to the rest.
local Narrator = require "relics.addons.websocket.narrator" --[[@as relics.websocket.Narrator]]
local fields = require "relics.addons.net.fields" --[[@as relics.net.Fields]]
local native = require "relics.addons.websocket.native" --[[@as relics.websocket.Native]]
local packer = require "relics.addons.websocket.packer" --[[@as relics.websocket.Packer]]
local protocol = require "relics.addons.websocket.protocol" --[[@as relics.websocket.Protocol]]
local relics = require "relics"

local PIECE_SIZE = 256 * 1024

--- A client gets this many snapshots at once, and then one a second.
local SNAPSHOT_BURST = 5

--- A view and its clients: all of them, or with a filter just one.
---@class relics.websocket.Feed
---@field view relics.websocket.View
---@field peers relics.websocket.Peer[]
---@field filter? fun(entity: relics.Entity): any
---@field thorough? boolean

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
---@field refer fun(userdata: any): integer?
local Publisher = {}
Publisher.__index = Publisher

---@param server relics.websocket.Hub
---@return relics.websocket.Publisher
function Publisher.new(server)
  local self = setmetatable({ server = server, world = server.world, feeds = {}, events = {} }, Publisher)
  function self.refer(value)
    local id = fields.isLiveEntity(value, self.world) and value:id()
    return id and self.feed.view:has(id) and id or nil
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

---@param body string
---@param schema? string
---@param settles? integer
---@return string[]
local function pieces(body, schema, settles)
  local header, list = protocol.BATCH_HEADER:pack(settles or 0, schema or ""), {}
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

--- Whether a client that asked for a snapshot, or whose world is out of date, gets one now. It waits for the last one
--- to be written, so that snapshots never pile up.
---@param peer relics.websocket.Peer
---@return boolean
function Publisher:snapshotIsDue(peer)
  if not (peer.asked or peer.stale) or peer.snapshotBytes > 0 or peer.narrator and peer.narrator.snapshot then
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
function Publisher:settle(peer)
  local records = {}
  for C, ids in pairs(peer.unsettled) do
    for id in pairs(ids) do
      records[#records + 1] = peer.feed.view:restate(self.catalog, id, C)
    end
  end
  self:send(peer, pieces(table.concat(records), nil, peer.settles))
  peer.unsettled, peer.settles = {}, nil
end

---@param peer relics.websocket.Peer
---@param news { body: string, batch: string[]?, events: string[], snapshot: string[]? }
function Publisher:serveBatches(peer, news)
  if self:snapshotIsDue(peer) then
    news.snapshot = news.snapshot or pieces(peer.feed.view:snapshot(self.catalog), self.schema)
    peer.asked, peer.stale, peer.current = false, false, true
    peer.snapshotBytes = #news.snapshot * (PIECE_SIZE + 1024) + #self.schema
    self:send(peer, news.snapshot)
  elseif peer.current and not peer.stale and news.body ~= "" then
    news.batch = news.batch or pieces(news.body)
    self:send(peer, news.batch)
  end
  if peer.current then self:send(peer, news.events) end
  if peer.settles and peer.current and not peer.stale then self:settle(peer) end
end

---@param peer relics.websocket.Peer
---@param log integer[]
---@param restarted boolean
function Publisher:serveJson(peer, log, restarted)
  local narrator = peer.narrator --[[@as relics.websocket.Narrator]]
  if peer.current and restarted then narrator:restart() end
  if peer.current then narrator:note(log) end
  if self:snapshotIsDue(peer) then
    peer.asked, peer.current = false, true
    narrator:beginSnapshot()
  end
  narrator:tell(self.server.limits.budget / self.narrators)
end

---@param feed relics.websocket.Feed
---@param restarted boolean
function Publisher:serve(feed, restarted)
  local log, seen = nil, {}
  self.feed = feed
  self:markSeen(feed.view, seen)
  if restarted then
    feed.view:close()
    feed.view = native.view()
  end
  for _, peer in ipairs(feed.peers) do
    peer.stale = peer.stale or restarted and peer.current and peer.batches
    log = log or peer.narrator and {}
  end
  local body = feed.view:update(self.catalog, feed.filter, feed.thorough, log)
  feed.thorough = false
  self:markSeen(feed.view, seen)
  local news = { body = body, events = self:packEvents(feed, seen) }
  for _, peer in ipairs(feed.peers) do
    if peer.narrator then
      self:serveJson(peer, log --[[@as table]], restarted)
    else
      self:serveBatches(peer, news)
    end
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
  for _, feed in ipairs(self.feeds) do
    self:serve(feed, restarted)
  end
end

function Publisher:publish()
  self:prune()
  if self.feeds[1] then
    local ok, problem = pcall(self.serveAll, self)
    if not ok then
      self:dropCatalog() -- The views are in doubt; a new catalog starts them afresh.
      self.server.report(problem)
    end
  end
  if self.events[1] then self.events = {} end
end

return Publisher
