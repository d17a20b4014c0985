--- Calls functions with anything at all. Each must return or raise a coded error, and leave a sound world.
--- RELICS_MISUSE_CALLS sets how often each is called.
local assert = require "luassert"
local busted = require "busted"
local native = require "relics.native"

local CALLS = math.tointeger(os.getenv "RELICS_MISUSE_CALLS" or 400)

local sweeper = {}

local function sortedKeys(map)
  local keys = {}
  for key in pairs(map) do
    keys[#keys + 1] = type(key) == "string" and key or nil
  end
  table.sort(keys)
  return keys
end

local function valuesOf(map)
  local values = sortedKeys(map)
  for i, key in ipairs(values) do
    values[i] = map[key]
  end
  return values
end

local function oddValues(s)
  local trap = setmetatable({}, { __index = function() return s.world end, __len = function() return 1 << 40 end })
  local values = { true, false, 0, 1, 2, -1, 0.5, 0 / 0, math.huge, math.maxinteger, math.mininteger, s.entity:id() }
  for _, list in ipairs {
    { "", "x", "text", "color", "other", "unit", "update", "a\0b", "%s%n", ("long"):rep(3000) },
    { {}, { 1, 2 }, { "x" }, { x = 1 }, { s.entity, s.dead, 1 }, { s.Thing, "x" }, trap },
    { { key = { s.Thing, "other" }, watches = { s.Likes } }, { run = type, after = { "x" } }, { onAdd = type } },
    { function() end, coroutine.create(print), io.stdout, debug.upvalueid(oddValues, 1) },
  } do
    table.move(list, 1, #list, #values + 1, values)
  end
  return values
end

--- The objects of a world of their own, of another, and of a closed one, and the plain values.
local function newStock(newScene)
  local own, foreign, closed = newScene(), newScene(), newScene()
  closed.world:close()
  own.step, foreign.step, closed.step = nil, nil, nil
  local objects = valuesOf(own)
  return own, { objects, objects, objects, oddValues(own), oddValues(own), valuesOf(foreign), valuesOf(closed) }
end

local function draw(stock)
  local list = stock[math.random(#stock)]
  return list[math.random(#list + 1)]
end

local contexts = {
  function(_, call) call() end,
  function(_, call) coroutine.wrap(call)() end,
  function(own, call) pcall(own.world.defer, own.world, call) end,
  function(own, call) pcall(own.query.each, own.query, call) end,
}

--- Calls `fn` with random arguments, mostly after the scene's object named `receiver`.
local function sweep(newScene, fn, receiver)
  math.randomseed(1)
  local own, stock, uncoded
  for i = 0, CALLS - 1 do
    if i % 50 == 0 or not pcall(own.world.count, own.world) then
      own, stock = newStock(newScene)
    end
    local arguments = { receiver and math.random(5) > 1 and own[receiver] or draw(stock) }
    local count = math.random(0, 5)
    for at = 2, count do
      arguments[at] = draw(stock)
    end
    contexts[i % #contexts + 1](own, function()
      local ok, message = pcall(fn, table.unpack(arguments, 1, count))
      if not ok and not tostring(message):find "relics%[[%w_]+%]: " then uncoded = message end
    end)
    assert.is_nil(uncoded)
    local sound, message = pcall(native.validate, own.world)
    assert(sound or message:find("relics[closed]", 1, true), message)
  end
end

sweeper.sortedKeys = sortedKeys

--- Returns `sweepAll(owner, functions, receiver)`, which makes a test for each function that `skipped` does not name.
--- `newScene()` gives what `scene.new` does, and may add to it. All of that is drawn on for arguments.
function sweeper.over(newScene, skipped)
  return function(owner, functions, receiver)
    for _, name in ipairs(sortedKeys(functions)) do
      if type(functions[name]) == "function" and not skipped[name] then
        local title = ("%s %s survives any arguments"):format(owner, name)
        busted.it(title, function() sweep(newScene, functions[name], receiver) end)
      end
    end
  end
end

return sweeper
