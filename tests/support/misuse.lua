--- Sweeps an API with wrong arguments. Whatever a function or metamethod is given, it must return or raise a coded
--- error, and leave a sound world; a call that raises must leave the same world.
---
--- Each function starts from a call that works. Each of its arguments in turn, and each entry of a table among them, is
--- replaced by each value of a stock: odd plain values, and the objects of this world, another and a closed one. Then
--- come calls that are random throughout. A run takes a seeded sample, unless RELICS_THOROUGH is set.
---
--- The working directory is a temporary folder, and no string in the stock leads out of it.
local busted = require "busted"
local collector = require "tests.support.collector"
local lfs = require "lfs"
local native = require "relics.native"
local scene = require "tests.support.scene"
local shell = require "tests.support.shell"

local misuse = {}

local THOROUGH = os.getenv "RELICS_THOROUGH" ~= nil
local SAMPLE, RANDOM_CALLS = 60, THOROUGH and 2000 or 40

local function sortedKeys(map)
  local keys = {}
  for key in next, map do
    keys[#keys + 1] = (type(key) == "string" or type(key) == "number") and key or nil
  end
  table.sort(keys, function(a, b) return tostring(a) < tostring(b) end)
  return keys
end

local function oddValues(s)
  local trap = setmetatable({}, { __index = function() return s.world end, __len = function() return 1 << 40 end })
  local loop = {}
  loop[1], loop.x = loop, loop
  local values = { true, false, 0, 1, 2, -1, 0.5, 0 / 0, math.huge, math.maxinteger, math.mininteger, s.entity:id() }
  for _, list in ipairs {
    { "", "x", "text", "color", "other", "unit", "update", "a\0b", "\xff", "%s%n", ("long"):rep(3000) },
    { {}, { 1, 2 }, { "x" }, { x = 1 }, { s.entity, s.dead, 1 }, { s.Thing, "x" }, trap, loop },
    { function() end, coroutine.create(print), io.stdout, debug.upvalueid(oddValues, 1) },
  } do
    table.move(list, 1, #list, #values + 1, values)
  end
  return values
end

-- Scenes -------------------------------------------------------------------------------------------------------------

local Stage = {}
Stage.__index = Stage

function Stage:newScene()
  local s = scene.new()
  for name, object in pairs(self.api.objects and self.api.objects(s) or {}) do
    s[name], self.classes[name] = object, true
  end
  self.scenes[#self.scenes + 1] = s
  return s
end

function Stage:close()
  for _, s in ipairs(self.scenes) do
    s.world:close()
    if self.api.close then self.api.close(s) end
  end
  self.scenes = {}
end

Stage.__close = Stage.close

--- Makes `own`, the scene that calls are about, and the stock afresh. The stock's last value is nil.
function Stage:reset()
  self:close()
  local own, foreign, closed = self:newScene(), self:newScene(), self:newScene()
  closed.world:close()
  self.own, self.stock, self.hash = own, oddValues(own), nil
  for _, s in ipairs { own, foreign, closed } do
    for _, name in ipairs(sortedKeys(s)) do
      self.stock[#self.stock + 1] = type(s[name]) ~= "function" and s[name] or nil
    end
  end
  self.size = #self.stock + 1
end

local function newStage(api) return setmetatable({ api = api, scenes = {}, classes = {} }, Stage) end

-- What there is to sweep ----------------------------------------------------------------------------------------------

--- An object's metamethods and methods, by name.
local function functionsOf(object)
  local metatable, found = debug.getmetatable(object) or {}, {}
  local class = tostring(rawget(metatable, "__name")):match "^relics%.(%a+)$"
  local methods = native.methods[class] or rawget(metatable, "__index")
  for _, owner in ipairs { metatable, type(methods) == "table" and methods or {} } do
    for name, value in next, owner do
      found[name] = type(value) == "function" and value or nil
    end
  end
  return found
end

--- Every function of the API as `{ label, find, receiver }`, in order. `find(s)` gives the function itself.
local function listTargets(api)
  local stage, targets = newStage(api), {}
  local s = stage:newScene()
  for _, owner in ipairs(sortedKeys(api.modules or {})) do
    local module = api.modules[owner]
    for _, name in ipairs(sortedKeys(module)) do
      local target = { label = owner .. "." .. name, find = function() return module[name] end }
      targets[#targets + 1] = type(module[name]) == "function" and target or nil
    end
  end
  for _, owner in ipairs(sortedKeys(stage.classes)) do
    local object = s[owner]
    if type(object) == "function" then
      targets[#targets + 1] = { label = owner, find = function(own) return own[owner] end }
    end
    for _, name in ipairs(sortedKeys(functionsOf(object))) do
      local function find(own) return functionsOf(own[owner])[name] end
      targets[#targets + 1] = { label = owner .. ":" .. name, find = find, receiver = owner }
    end
  end
  stage:close()
  return targets
end

--- Fails if a result is, or holds, an object with functions that no object of the scene has.
local function checkKnown(s, result, seen)
  if seen[result] then return end
  local name, fn = next(functionsOf(result))
  if fn and (type(result) == "userdata" or type(result) == "table") then
    for _, object in pairs(s) do
      if functionsOf(object)[name] == fn then return end
    end
    error("the sweep has no object like " .. tostring(result))
  elseif type(result) == "table" then
    seen[result] = true
    for _, item in next, result do
      checkKnown(s, item, seen)
    end
  end
end

-- Calls ---------------------------------------------------------------------------------------------------------------

local function inFinalizer(_, call)
  setmetatable({}, { __gc = call })
  collectgarbage()
end

--- A whole collection at every allocation.
local function underEagerCollector(_, call)
  collector.eager()
  call()
  collector.normal()
end

local contexts = {
  function(_, call) call() end,
  function(_, call) coroutine.wrap(call)() end,
  function(s, call) pcall(s.world.defer, s.world, call) end,
  function(s, call) pcall(s.query.each, s.query, call) end,
  function(s, call)
    local observer = s.world:observe(s.Ping, call)
    pcall(s.world.emit, s.world, s.Ping)
    pcall(observer.remove, observer)
  end,
}

local function validArguments(stage, target)
  local given = stage.api.calls and stage.api.calls[target.label] or function() end
  if target.receiver then return table.pack(stage.own[target.receiver], given(stage.own)) end
  return table.pack(given(stage.own))
end

local function describeCall(target, arguments)
  local shown = {}
  for i = 1, arguments.n do
    shown[i] = select(2, pcall(tostring, arguments[i])):sub(1, 60)
  end
  return ("%s(%s)"):format(target.label, table.concat(shown, ", "))
end

--- Makes one call and judges it. Returns what `pcall` gave, packed.
local function attempt(stage, target, arguments, context, note)
  local s, guard, results = stage.own, stage.api.guards and stage.api.guards[target.label], nil
  if guard and guard(table.unpack(arguments, 1, arguments.n)) == false then return end
  local fn = target.find(s)
  stage.hash = stage.hash or s.world:hash()
  context(s, function() results = results or table.pack(pcall(fn, table.unpack(arguments, 1, arguments.n))) end)

  local function check(holds, problem)
    if not holds then error(("%s%s: %s"):format(describeCall(target, arguments), note or "", problem), 0) end
  end
  check(results, "it was not called")
  local sound, problem = pcall(native.validate, s.world)
  check(sound or results[1] and problem:find("relics[closed]", 1, true), problem)
  if not results[1] then
    check(tostring(results[2]):find "relics%[[%w_]+%]: ", results[2])
    check(s.world:hash() == stage.hash, "it changed the world, and raised " .. results[2])
  end
  return results
end

--- As `attempt`, and then has scenes ready that nothing has changed.
local function try(stage, ...)
  local results = attempt(stage, ...)
  if results and results[1] then stage:reset() end
end

--- The keys that lead to each argument, to one more, and to each entry of the plain tables among them.
local function listPlaces(arguments)
  local places = {}
  local function visit(value, ...)
    places[#places + 1] = { ... }
    if type(value) ~= "table" or getmetatable(value) or select("#", ...) == 4 then return end
    for _, key in ipairs(sortedKeys(value)) do
      local path = { ... }
      path[#path + 1] = key
      visit(value[key], table.unpack(path))
    end
  end
  for i = 1, arguments.n + 1 do
    visit(arguments[i], i)
  end
  return places
end

--- A copy of `holder` with `value` at the end of `path`. The original may belong to the scene.
local function replaced(holder, value, path, depth)
  local copy, key = {}, path[depth]
  for name, item in next, holder do
    copy[name] = item
  end
  copy[key] = value
  if depth < #path then copy[key] = replaced(holder[key], value, path, depth + 1) end
  return copy
end

local function substitute(stage, target)
  local places = listPlaces(validArguments(stage, target))
  local total = #places * stage.size
  for turn = 1, THOROUGH and total * 2 or SAMPLE do
    local pick = THOROUGH and turn % total or math.random(total) - 1
    local path, value = places[pick % #places + 1], stage.stock[pick // #places + 1]
    local arguments = replaced(validArguments(stage, target), value, path, 1)
    arguments.n = math.max(arguments.n, path[1])
    local note = (" with %s at %s"):format(select(2, pcall(tostring, value)):sub(1, 60), table.concat(path, "."))
    try(stage, target, arguments, contexts[turn % 2 == 0 and 1 or math.random(#contexts)], note)
  end
end

local function scramble(stage, target)
  for turn = 1, RANDOM_CALLS do
    local arguments = { n = math.random(0, 5) }
    for i = 1, arguments.n do
      arguments[i] = stage.stock[math.random(stage.size)]
    end
    if target.receiver and math.random(5) > 1 then arguments[1] = stage.own[target.receiver] end
    try(stage, target, arguments, turn % 100 == 0 and inFinalizer or contexts[turn % #contexts + 1])
  end
end

local function sweepTarget(stage, target)
  math.randomseed(1)
  for _, context in ipairs { contexts[1], inFinalizer, THOROUGH and underEagerCollector or nil } do
    stage:reset()
    local results = assert(attempt(stage, target, validArguments(stage, target), context), "its guard refuses it")
    assert(results[1], ("`calls` needs arguments that work for %s: %s"):format(target.label, results[2]))
    checkKnown(stage.own, results, {})
  end
  stage:reset()
  substitute(stage, target)
  scramble(stage, target)
end

--- Calls `fn` with an empty temporary folder as the working directory.
local function confined(fn)
  local home, folder, path = lfs.currentdir(), shell.folder(), package.path
  assert(lfs.chdir(folder))
  package.path = home .. "/?.lua;" .. path
  local ok, result = xpcall(fn, debug.traceback)
  package.path = path
  assert(lfs.chdir(home))
  shell.remove(folder)
  if not ok then error(result, 0) end
  return result
end

--- Defines a test for each function of an API, and returns the set of their labels: `module.name`, `object:name`, or
--- `object` for one that is a function. All keys of `api` are optional.
---
--- * `modules`: tables of functions, by name.
--- * `objects(s)`: given a new scene, returns one object of each class to sweep, by name. They join the scene, as does
---   whatever else it stores in `s`, and so the stock. It may write files, by relative names.
--- * `close(s)`: frees what closing the scene's world does not.
--- * `calls`: by label, `function(s)` returning arguments that work, without the receiver. The default is none.
--- * `guards`: by label, a function of a call's arguments that returns false if the call must not be made, such as one
---   that would listen or connect anywhere but at a server of the test's own on 127.0.0.1.
function misuse.sweep(api)
  local labels = {}
  for _, target in ipairs(confined(function() return listTargets(api) end)) do
    labels[target.label] = true
    busted.it(target.label .. " survives any arguments", function()
      confined(function()
        local stage <close> = newStage(api)
        sweepTarget(stage, target)
      end)
    end)
  end
  for _, named in ipairs { api.calls or {}, api.guards or {} } do
    for label in pairs(named) do
      assert(labels[label], "there is no function " .. label)
    end
  end
  return labels
end

--- Defines a test for each of the named strikes of a script that calls tests.support.interrupter. The script has a
--- process of its own, as whole collections are only quick with a small heap.
function misuse.interrupt(script, strikes)
  for strike in strikes:gmatch "%S+" do
    busted.it(("every call survives a finalizer that does '%s' in the middle of it"):format(strike), function()
      local result = shell.relics { script, strike, THOROUGH and 200 or 8 }
      assert(result.code == 0, result.err:match ".*\n(%w+ at allocation .*)" or result.err)
      assert(tonumber(result.out) >= 8, "the finalizer hardly struck")
    end)
  end
end

return misuse
