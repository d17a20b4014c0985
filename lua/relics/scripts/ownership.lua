--- Who owns a world's systems, phases, observers, prefabs and indexes. The methods that register them are wrapped, so
--- that a script also owns what the modules and addons that it calls register.
local core = require "relics.scripts.core"
local native = require "relics.native"

--- One version of a script.
---@class relics.scripts.Script
---@field key string Its path in one spelling.
---@field path string Its path as first given.
---@field sources relics.scripts.Sources
---@field systems table<string, relics.System>
---@field indexes table<string, relics.Index>
---@field observers relics.Observer[]
---@field cleanups fun()[]
---@field onces { key: string, run: fun(world: relics.World) }[]
---@field late table<string|integer, string|true> The modules that it required once it had loaded: a list and a set.
---@field uses table<string, true> The keys of the scripts that it used.
---@field transaction? relics.scripts.Transaction The one that is loading it.
---@field running? boolean
---@field suspended? boolean
---@field abandoned boolean Its load was taken back.

--- What a world knows of its scripts.
---@class relics.scripts.Book
---@field keys string[] In the order of first use.
---@field current table<string, relics.scripts.Script>
---@field direct table<string, true> The scripts that were used from outside any script.
---@field phases table<string, relics.scripts.Script> Their owners.
---@field prefabs table<string, relics.scripts.Script>
---@field transaction? relics.scripts.Transaction

local ownership = {}

--- The world of each book.
---@type table<relics.scripts.Book, relics.World>
ownership.books = setmetatable({}, { __mode = "k" })

--- The wrapper of each method, once they are installed.
---@type table<string, function>?
local wrappers

---@param value any
---@param method string
function ownership.checkWorld(value, method)
  if getmetatable(value) == "relics.world" then return end
  native.raise("bad_argument", ("'%s' must be called on a world, got %s"):format(method, core.describe(value)))
end

---@param world relics.World
---@return relics.scripts.Book
function ownership.book(world)
  local private = native.private(world)
  if not private.scripts then
    private.scriptPrefabs = private.scriptPrefabs or {}
    local book = { keys = {}, current = {}, direct = {}, phases = {}, prefabs = private.scriptPrefabs }
    ownership.books[book] = world
    private.scripts = book
  end
  return private.scripts
end

--- Takes the system of that name, if any, out of the schedule. Its successor gets its place and clock.
---@param transaction relics.scripts.Transaction
---@param name any
local function setSystemAside(transaction, name)
  local detached
  transaction:record {
    undo = function() return detached and core.reattach(detached) end,
    finish = function() return detached and core.discard(detached) end,
  }
  detached = core.detach(transaction.world, name)
end

---@param transaction relics.scripts.Transaction
---@param name any
local function setIndexAside(transaction, name)
  local indexes = core.indexes(transaction.world)
  local index = indexes[name]
  if not index then return end
  transaction:set(indexes, name, nil)
  transaction:record {
    finish = function()
      local successor = indexes[name]
      index:remove()
      indexes[name] = successor
    end,
  }
end

---@param transaction relics.scripts.Transaction
---@param observer relics.Observer
local function setObserverAside(transaction, observer)
  transaction:record { undo = function() core.mute(observer, false) end, finish = function() observer:remove() end }
  core.mute(observer, true)
end

--- Sets aside all that a script owns, so that its next version starts from what the first one found.
---@param transaction relics.scripts.Transaction
---@param script relics.scripts.Script
function ownership.suspend(transaction, script)
  if script.suspended then return end
  local world, book = transaction.world, ownership.book(transaction.world)
  transaction:set(script, "suspended", true)
  transaction:append(transaction.retired, script)
  for name, system in pairs(script.systems) do
    if world:system(name) == system then setSystemAside(transaction, name) end
  end
  for name, index in pairs(script.indexes) do
    if core.indexes(world)[name] == index then setIndexAside(transaction, name) end
  end
  for _, observer in ipairs(script.observers) do
    setObserverAside(transaction, observer)
  end
  for name, owner in pairs(book.prefabs) do
    if owner == script then
      transaction:set(book.prefabs, name, nil)
      core.removePrefab(world, name)
    end
  end
end

--- Removes the phases whose owners have gone. One that others' systems still run in goes when they have.
---@param world relics.World
function ownership.sweepPhases(world)
  local phases = ownership.book(world).phases
  for name, owner in pairs(phases) do
    if owner.suspended and core.removePhase(world, name) then phases[name] = nil end
  end
end

--- Runs a registering method during a load. If it raises, what it would have replaced is still there.
---@param transaction relics.scripts.Transaction
---@param setAside? fun(transaction: relics.scripts.Transaction, name: any)
---@param method function
---@return any
local function register(transaction, setAside, method, ...)
  local made
  local mark = #transaction.steps
  local _ <close> = setmetatable({}, { __close = function() return made or transaction:undoTo(mark) end })
  if setAside then setAside(transaction, (select(2, ...))) end
  transaction:record { undo = function() return made and made:remove() end }
  made = method(...)
  return made
end

--- What each method does while a script loads. `plain` is the method itself.
---@type table<string, fun(transaction: relics.scripts.Transaction, plain: function, ...): ...>
local owning = {}

function owning.system(transaction, plain, world, name, ...)
  if ... == nil then return plain(world, name, ...) end
  local system = register(transaction, setSystemAside, plain, world, name, ...)
  transaction.loading.systems[name] = system
  return system
end

function owning.createIndex(transaction, plain, world, name, ...)
  local index = register(transaction, setIndexAside, plain, world, name, ...)
  transaction.loading.indexes[name] = index
  return index
end

function owning.observe(transaction, plain, ...)
  local observer = register(transaction, nil, plain, ...)
  table.insert(transaction.loading.observers, observer)
  return observer
end

function owning.addPhase(transaction, plain, world, name, ...)
  plain(world, name, ...)
  transaction:set(ownership.book(world).phases, name, transaction.loading)
end

function owning.prefab(transaction, plain, world, name, ...)
  plain(world, name, ...)
  transaction:set(ownership.book(world).prefabs, name, transaction.loading)
end

--- Outside a load, defining a script's phase or prefab again takes it from the script.
local RECLAIMS = { addPhase = "phases", prefab = "prefabs" }

--- An error names a method, and counts its arguments, only if it is called as one.
local CALLS = {
  addPhase = function(world, ...) return world:addPhase(...) end,
  createIndex = function(world, ...) return world:createIndex(...) end,
  observe = function(world, ...) return world:observe(...) end,
  prefab = function(world, ...) return world:prefab(...) end,
  system = function(world, ...) return world:system(...) end,
}

--- Returns a function that makes such a call, with the method in its wrapper's place meanwhile.
---@param name string
---@param method function
---@return function
local function asMethod(name, method)
  local methods = native.methods.world
  local putBack = setmetatable({}, {
    __close = function() methods[name] = assert(wrappers)[name] end,
  })
  return function(...)
    local _ <close> = putBack
    methods[name] = method
    return CALLS[name](...)
  end
end

---@param name string
---@param method function
---@return function
local function wrap(name, method)
  local plain = asMethod(name, method)
  return function(world, ...)
    ownership.checkWorld(world, name)
    local book = native.private(world).scripts
    local transaction = book and book.transaction
    if transaction and transaction.loading then return owning[name](transaction, plain, world, ...) end
    if not (book and RECLAIMS[name]) then return plain(world, ...) end
    plain(world, ...)
    book[RECLAIMS[name]][...] = nil
  end
end

--- Wraps the methods, once for each Lua state.
function ownership.install()
  if wrappers then return end
  local methods, made = native.methods.world, {}
  for name in pairs(owning) do
    made[name] = wrap(name, methods[name])
  end
  wrappers = made
  for name, wrapper in pairs(made) do
    methods[name] = wrapper
  end
end

return ownership
