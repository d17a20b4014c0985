--- Takes a world's state out, and puts one in. Every format goes through here, as a binary image and the Lua values
--- that go with it.
local core = require "relics.saves.native"
local json = require "relics.json.exact"
local native = require "relics.native"

local state = {}

local NONE = {}
local LONGEST_PATH = 24

--- Returns a function that applies a codec to a value. An object that several fields hold stays one object.
---@return fun(codec: function, value: any): any
function state.coder()
  local results = {}
  return function(codec, value)
    if value == nil then return nil end
    if type(value) ~= "table" and type(value) ~= "userdata" then return (codec(value)) end
    local known = results[codec] or {}
    results[codec] = known
    if known[value] == nil then known[value] = codec(value) end
    return known[value]
  end
end

---@param values any[]
---@param codecs table<integer, function>
local function applyCodecs(values, codecs)
  if not next(codecs) then return end
  local numbers, apply = {}, state.coder()
  for number in pairs(codecs) do
    numbers[#numbers + 1] = number
  end
  table.sort(numbers)
  for _, number in ipairs(numbers) do
    values[number] = apply(codecs[number], values[number])
  end
end

--- A key as it is written after a table's name.
---@param key any
---@return string
function state.showKey(key)
  if type(key) == "string" then return (key:find "^[%a_][%w_]*$" and ".%s" or "[%q]"):format(key:sub(1, 80)) end
  return ("[%s]"):format((type(key) == "number" or type(key) == "boolean") and key or "a " .. type(key))
end

--- What keeps a value from being saved, if anything does, leaving aside what it holds.
---@param world relics.World
---@param value any
---@return string?
local function obstacle(world, value)
  local kind = type(value)
  if core.isEntity(value) then return value:world() ~= world and "an entity of another world" or nil end
  if kind == "table" then return getmetatable(value) ~= nil and "a table with a metatable" or nil end
  local opaque = kind == "function" or kind == "thread" or kind == "userdata" and value ~= json.null
  return opaque and "a " .. kind or nil
end

--- Raises `bad_value` with the path to something that cannot be saved.
---@param world relics.World
---@param once table
---@param values any[]
local function refuse(world, once, values)
  local queue, parents, keys = { world:resources(), values, once }, {}, {}
  local names = { [queue[1]] = "resources", [once] = "once" }
  local function pathTo(holder, key)
    local path, steps = "", 0
    while holder and holder ~= values do
      steps = steps + 1
      path = (steps <= LONGEST_PATH and state.showKey(key) or steps == LONGEST_PATH + 1 and "[...]" or "") .. path
      if names[holder] then return names[holder] .. path end
      holder, key = parents[holder], keys[holder]
    end
    local field, id = core.owner(world, key)
    return ("%s%s of %s"):format(field, path, id == 0 and "a prefab or a shared value" or ("entity %s"):format(id))
  end
  local function visit(holder, key, value, role)
    if names[value] or parents[value] then return end
    local what = obstacle(world, value)
    if what then native.raise("bad_value", ("cannot save %s: %s is %s"):format(pathTo(holder, key), role, what)) end
    if type(value) == "table" then
      queue[#queue + 1], parents[value], keys[value] = value, holder, key
    end
  end
  for _, holder in ipairs(queue) do
    for _, key in ipairs(core.sortedKeys(world, holder)) do
      visit(holder, key, key, "its key")
      visit(holder, key, rawget(holder, key), "it")
    end
  end
  native.raise("bad_value", "cannot save a value that changed while it was being saved")
end

--- Takes a snapshot.
---@param world relics.World
---@param what "save"|"snapshot"|"hash"
---@param hashOnly? boolean Gives only its checksum.
---@return any bytes
---@return any[] values Of its `any` fields, as they were encoded.
---@return table once
function state.capture(world, what, hashOnly)
  local values, encoders, image = core.capture(world, what)
  applyCodecs(values, encoders)
  local once = native.private(world).once or NONE
  local script = core.pack(world, once, values, what ~= "hash")
  if not script then refuse(world, once, values) end
  return core.seal(image, script --[[@as string]], hashOnly), values, once
end

---@class relics.saves.Mode
---@field label? string The file's name, for messages.
---@field skip? boolean Undeclared types are left out.
---@field notify? boolean
---@field rewinds? boolean It is a rollback: the shared values of a script's prefabs are restored too.
---@field imports? boolean It is a save of Python Relics: what it lacks is left alone.

---@class relics.saves.Content
---@field bytes string An image.
---@field values any[]
---@field encoded? boolean The values have yet to pass through their fields' decoders.
---@field resources? table
---@field once? table
---@field skipped? table<string, any> The types that have already been left out.
---@field ids? table<string, relics.Entity> The entity that each id of a Python Relics save will be.

---@param mode relics.saves.Mode
---@return any, any, any
local function checked(mode, result, code, message)
  if not result then native.raise(code, mode.label and mode.label .. ": " .. message or message) end
  return result, code, message
end

--- Reads a binary snapshot.
---@param world relics.World
---@param bytes string
---@param mode relics.saves.Mode
---@return relics.saves.Content
function state.open(world, bytes, mode)
  local resources, once, values = checked(mode, core.unpack(world, bytes))
  return { bytes = bytes, values = values, encoded = true, resources = resources, once = once }
end

--- Replaces the world's state, or fails and changes nothing.
---@param world relics.World
---@param content relics.saves.Content
---@param mode relics.saves.Mode
---@return relics.LoadReport
function state.install(world, content, mode)
  local private, bytes, values = native.private(world), content.bytes, content.values
  local owned = private.scriptPrefabs or NONE
  if mode.notify or content.encoded and next(values) and core.decodes() then
    local decoders = checked(mode, core.survey(world, bytes, values, owned, NONE, mode, NONE))
    if content.encoded then applyCodecs(values, decoders) end
  end
  -- All that needs memory comes before the world changes.
  private.once = private.once or {}
  local refills = content.resources and { world:resources(), content.resources, private.once, content.once } or NONE
  local report = { entities = 0, skipped = json.keys(content.skipped or NONE), ids = content.ids or {} }
  -- An observer's error must not leave the world empty, so it waits until the end.
  local cleared, problem = true, nil
  if mode.notify then
    cleared, problem = pcall(world.clear, world)
  end
  checked(mode, core.install(world, bytes, values, owned, refills, mode, report))
  core.announce(world, mode.notify)
  if not cleared then error(problem, 0) end
  return report
end

return state
