--- Captures a world's state, and installs a saved one. Every format goes through here, as a binary image and the Lua
--- values that go with it. A codec is the `encode` or `decode` function of an `any` field.
local core = require "relics.saves.native"
local json = require "relics.json.exact"
local native = require "relics.native"

local state = {}

local NONE = {}
local MAX_PATH_STEPS = 24

--- Returns a function that applies a codec to a value. It memoises the results for tables and userdata, so that an
--- object that several fields hold stays one object.
---@return fun(codec: function, value: any): any
function state.codecRunner()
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
  local numbers, apply = {}, state.codecRunner()
  for number in pairs(codecs) do
    numbers[#numbers + 1] = number
  end
  table.sort(numbers)
  for _, number in ipairs(numbers) do
    values[number] = apply(codecs[number], values[number])
  end
end

--- Formats a key for a path in a message, as `.name` or `[key]`.
---@param key any
---@return string
function state.showKey(key)
  if type(key) == "string" then return (key:find "^[%a_][%w_]*$" and ".%s" or "[%q]"):format(key:sub(1, 80)) end
  return ("[%s]"):format((type(key) == "number" or type(key) == "boolean") and key or "a " .. type(key))
end

--- Describes a value if it cannot be saved, and otherwise returns nil. It does not look inside a table.
---@param world relics.World
---@param value any
---@return string?
local function whyUnsavable(world, value)
  local kind = type(value)
  if core.isEntity(value) then return value:world() ~= world and "an entity of another world" or nil end
  if kind == "table" then
    if native.className(value) then return "a class" end
    return getmetatable(value) ~= nil and not core.classOf(value) and "a table with a metatable" or nil
  end
  local opaque = kind == "function" or kind == "thread" or kind == "userdata" and value ~= json.null
  return opaque and "a " .. kind or nil
end

--- After `pack` has failed: searches breadth-first for a value that cannot be saved, and raises `bad_value` with its
--- path.
---@param world relics.World
---@param image userdata
---@param once table? Nil for a part of a world, which has no resources either.
---@param values any[]
local function raiseUnsavable(world, image, once, values)
  local queue, parents, keys = once and { world:resources(), values, once } or { values }, {}, {}
  local names = { [world:resources()] = "resources", [once or NONE] = "once" }
  local function pathTo(holder, key)
    local path, steps = "", 0
    while holder and holder ~= values do
      steps = steps + 1
      path = (steps <= MAX_PATH_STEPS and state.showKey(key) or steps == MAX_PATH_STEPS + 1 and "[...]" or "") .. path
      if names[holder] then return names[holder] .. path end
      holder, key = parents[holder], keys[holder]
    end
    local field, id = core.owner(image, key)
    return ("%s%s of %s"):format(
      field,
      path,
      id == 0 and "a prefab, a timer or a shared value" or ("entity %s"):format(id)
    )
  end
  local function visit(holder, key, value, role)
    if names[value] or parents[value] then return end
    local what = whyUnsavable(world, value)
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

--- Takes a snapshot of an idle world.
---@param world relics.World
---@param what "save"|"snapshot"|"hash"
---@param options? relics.SaveOptions
---@return any bytes For a "hash", only their checksum.
---@return any[] values The values of its `any` fields, after their encoders.
---@return table once
function state.capture(world, what, options)
  options = options or NONE
  local values, encoders, image = core.capture(world, what, options.transient, options.query)
  applyCodecs(values, encoders)
  local partial = options.query ~= nil
  local once = not partial and native.private(world).once or NONE
  local script, extended = core.pack(world, once, values, what ~= "hash", partial)
  if not script then raiseUnsavable(world, image, not partial and once or nil, values) end
  return core.seal(image, script --[[@as string]], extended), values, once
end

--- How a load is to be done.
---@class relics.saves.Mode
---@field label? string The file's name, for messages.
---@field skip? boolean Undeclared types are left out, and instances of undeclared classes become plain tables.
---@field skipped? table<string, true> With `skip`, it gathers the names of those classes.
--- Only for a merge: by saved id, the handles that its entities will have. They are dead until it is applied.
---@field ids? table<integer, relics.Entity>
---@field notify? boolean Observers are called for everything that the load removes and adds.
---@field rewinds? boolean It is a rollback: the shared values of a script's prefabs are restored too.
---@field imports? boolean It is a save of Python Relics. State that such a save cannot hold is left alone.

--- A save that has been read, and is ready to install.
---@class relics.saves.Content
---@field bytes string A binary image.
---@field values any[] The values of its `any` fields, by number.
---@field encoded? boolean The values have yet to pass through their fields' decoders.
---@field resources? table The new content of `world:resources()`. If nil, that and the `once` keys are kept.
---@field once? table The set of the keys of `world:once`.
---@field skipped? table<string, any> The types that have already been left out.
---@field ids? table<string, relics.Entity> The entity that each id of a Python Relics save will be.

--- Returns the results of a C function that reads a save, or raises its failure with the file's name.
---@param mode relics.saves.Mode
---@return any, any, any, any
local function checked(mode, result, code, message, more)
  if not result then native.raise(code, mode.label and mode.label .. ": " .. message or message) end
  return result, code, message, more
end

--- Returns the handle that an entity of the save will have once it is loaded.
---@param world relics.World
---@param mode relics.saves.Mode
---@param id integer
---@return relics.Entity
function state.futureHandle(world, mode, id)
  if not mode.ids then return core.handle(world, id) end
  mode.ids[id] = mode.ids[id] or core.handle(world, id, "")
  return mode.ids[id]
end

--- Verifies a binary snapshot, and reads its Lua values.
---@param world relics.World
---@param bytes string
---@param mode relics.saves.Mode
---@return relics.saves.Content
function state.open(world, bytes, mode)
  bytes = checked(mode, core.decompress(bytes))
  local resources, once, values, partial = checked(mode, core.unpack(world, bytes, mode))
  return { bytes = bytes, values = values, encoded = true, resources = not partial and resources or nil, once = once }
end

--- Replaces the world's state or merges into it, or fails and changes nothing.
---@param world relics.World
---@param content relics.saves.Content
---@param mode relics.saves.Mode
---@return relics.LoadReport
function state.install(world, content, mode)
  local private, bytes, values = native.private(world), content.bytes, content.values
  local owned = private.scriptPrefabs or NONE
  if mode.notify or content.encoded and next(values) and core.hasDecoders() then
    local decoders = checked(mode, core.dryRun(world, bytes, values, owned, NONE, mode, NONE))
    if content.encoded then applyCodecs(values, decoders) end
  end
  -- All that needs memory comes before the world changes.
  private.once = private.once or {}
  local skipped = json.keys(content.skipped or NONE)
  for _, class in ipairs(json.keys(mode.skipped or NONE)) do
    skipped[#skipped + 1] = class
  end
  local report, replacements = { entities = 0, skipped = skipped, ids = content.ids or mode.ids or {} }, NONE
  if mode.ids then
    report.resources = content.resources
  elseif content.resources then
    replacements = { world:resources(), content.resources, private.once, content.once }
  end
  -- An observer's error must not leave the world empty, so it is raised only after the load.
  local cleared, problem = true, nil
  if mode.notify then
    cleared, problem = pcall(world.clear, world)
  end
  checked(mode, core.install(world, bytes, values, owned, replacements, mode, report))
  if mode.ids then
    native.methods.world.commit(world) -- The merge has queued its events.
  else
    core.announce(world, mode.notify)
  end
  if not cleared then error(problem, 0) end
  return report
end

return state
