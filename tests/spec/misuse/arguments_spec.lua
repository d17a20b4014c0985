-- The misuse sweep of the core, and the proof that it leaves no function out.
local misuse = require "tests.support.misuse"
local native = require "relics.native"
local relics = require "relics"
local shell = require "tests.support.shell"

local field = relics.field

local function yes() return true end

--- The scene's object of each class. Loops have a step function each, and so do `pairs` and `traverse`.
local function objects(s)
  local chosen = { type = s.Thing, relationship = s.Likes, term = s.via }
  local names = "world entity value view edge cursor array field query loop step column index system observer"
  for name in names:gmatch "%a+" do
    chosen[name] = s[name]
  end
  chosen.task, s.timer = s.world:start(relics.wait, s.entity), s.world:after(1, s.event, s.entity)
  chosen.nextField, chosen.nextElement = pairs(s.view), (pairs(s.array))
  chosen.pattern = s.world:match { { "fan", s.Likes, "idol" } }
  chosen.nextAnswer = chosen.pattern:iter()
  s.kid = s.child -- The scene's entity, whose name the class of `relics.child` takes.
  chosen.child, chosen.ref = relics.child("part", "unit", s.value), relics.ref "part"
  chosen.nextCell = pairs(s.column)
  chosen.nextReached, s.walk = s.world:traverse(s.kid, s.Likes)
  return chosen
end

local function script(s)
  shell.write("script.lua", "return function(world) world:system('own', { run = type }) end")
  s.world:use "script.lua"
  return "script.lua"
end

local function relic(s)
  s.world:saveRelic("unit", "folder", { overwrite = true })
  return "unit", "folder"
end

local function loadOptions() return { notify = true, unknown = "skip" } end

local declared = 0
local function newName()
  declared = declared + 1
  return "New" .. declared
end

local calls = {
  ["relics.component"] = function(s)
    local options = { monitored = true, transient = true, requires = { s.Tag }, args = { "x" }, was = newName() }
    return newName(), { x = 0, y = s.field }, options
  end,
  ["relics.relationship"] = function(s)
    local options = { fields = { x = 0 }, args = { "x" }, requires = { s.Tag }, validate = yes, was = newName() }
    for flag in ("exclusive reverseIndex cascadeDelete sparse transient acyclic"):gmatch "%a+" do
      options[flag] = true
    end
    return newName(), options
  end,
  ["relics.class"] = function() return newName(), relics.class "misuse.Base" end,
  ["world:resource"] = function() return "rules", { boss = { hp = 1 } } end,
  ["world:tune"] = function() return true end,
  ["relics.event"] = function() return newName(), { x = 0 }, { args = { "x" } } end,
  ["relics.child"] = function(s) return "part", "unit", s.value, s.view, relics.child "inner" end,
  ["relics.ref"] = function() return "part/inner" end,
  ["child:__index"] = function() return "values" end,
  ["ref:__index"] = function() return "path" end,
  ["relics.typeOf"] = function(s) return s.view end,
  ["relics.lookup"] = function() return "Thing" end,
  ["relics.newWorld"] = function()
    return { seed = 1, threads = 1, fixedStep = 1, maxFixedSteps = 2, maxEntities = 9, memoryLimit = 1 << 20 }
  end,
  ["relics.wait"] = function() return 1 end,
  ["relics.waitFor"] = function(s) return s.Ping, yes end,
  ["relics.optional"] = function(s) return s.Thing end,
  ["relics.targeting"] = function(s) return s.Likes, s.entity end,
  ["relics.via"] = function(s) return s.ChildOf, s.Thing end,
  ["relics.listRelics"] = function(s) return select(2, relic(s)) end,
  ["relics.deleteRelic"] = relic,
  ["field.any"] = function() return { 1 }, { was = "old", encode = yes, decode = yes } end,
  ["field.entity"] = function() return nil, { required = true } end,
  ["field.string"] = function() return "text", { was = "old" } end,
  ["field.u8"] = function() return { 1, 2 } end,
  ["field.f32"] = function() return 0.5 end,
  ["type:__call"] = function(s) return { x = 1, text = "", other = s.entity, data = {}, color = { 1, 2 } } end,
  ["relationship:__call"] = function(s) return s.entity, { x = 1 } end,

  ["world:spawn"] = function(s) return "unit", s.value, s.edgeValue end,
  ["world:spawnMany"] = function(s) return 2, "unit", s.value, yes end,
  ["world:prefab"] = function(s) return "other", "unit", s.Thing { other = relics.ref "a" }, relics.child "a" end,
  ["world:spawnGroup"] = function(s) return { { "unit", s.value }, { s.Likes(relics.ref(1)) } } end,
  ["world:getPrefab"] = function() return "unit" end,
  ["world:entity"] = function(s) return s.entity:id() end,
  ["world:random"] = function() return 1, 6 end,
  ["world:get"] = function(s) return s.kid, s.Likes, s.entity end,
  ["world:has"] = function(s) return s.kid:id(), s.Likes, s.entity end,
  ["world:set"] = function(s) return s.kid, s.value, s.Tag end,
  ["world:remove"] = function(s) return s.kid, s.Thing, s.Likes, s.entity end,
  ["world:despawn"] = function(s) return s.entity end,
  ["world:defer"] = function() return yes end,
  ["world:relationshipSources"] = function(s) return s.Likes, s.entity end,
  ["world:forEachRelationship"] = function(s) return s.kid, s.Likes, yes end,
  ["world:traverse"] = function(s)
    return s.kid, s.Likes, { direction = "both", order = "depth", maxDepth = 2, filter = yes }
  end,
  ["world:path"] = function(s) return s.kid, s.entity, s.Likes, { weight = "x", direction = "out", filter = yes } end,
  ["world:query"] = function(s) return s.Thing, s.via, s.targeting end,
  ["world:match"] = function(s)
    return { { "a", s.Thing }, { "a", s.Likes, s.entity, transitive = true, absent = true } }
  end,
  ["world:createIndex"] = function(s)
    return "other", s.filtered, { materialized = true, watches = { s.Mesh }, key = { s.Thing, "text" } }
  end,
  ["world:index"] = function() return "x" end,
  ["world:system"] = function(s)
    local spec = { query = s.query, each = yes, run = yes, phase = "update", after = { "x" }, before = "*" }
    spec.every, spec.when, spec.group, spec.enabled, spec.compile = 2, yes, "other", true, "never"
    return "other", spec
  end,
  ["world:addPhase"] = function() return "other", { after = "update" } end,
  ["world:runPhase"] = function() return "update", 1 end,
  ["world:tick"] = function() return 1, { only = { "default" }, except = { "other" } } end,
  ["world:pause"] = function() return "default" end,
  ["world:paused"] = function() return "default" end,
  ["world:resume"] = function() return "default" end,
  ["world:afterTick"] = function() return yes end,
  ["world:after"] = function(s) return 1, s.event, s.entity end,
  ["world:cancel"] = function(s) return s.timer end,
  ["world:start"] = function(s) return relics.wait, s.entity end,
  ["world:onError"] = function() return yes end,
  ["world:quit"] = function() return 1 end,
  ["world:observe"] = function(s) return s.Thing, { onAdd = yes, onRemove = yes, onChange = yes } end,
  ["world:emit"] = function(s) return s.event end,

  ["world:use"] = script,
  ["world:unuse"] = script,
  ["world:reload"] = script,
  ["world:once"] = function() return "key", yes end,
  ["world:onUnload"] = function() return yes end,
  ["world:save"] = function(s) return "save.json", { query = s.world:query(), transient = true } end,
  ["world:snapshot"] = function(s) return { query = s.world:query(), transient = true } end,
  ["world:load"] = function(s)
    s.world:save "save.json"
    return "save.json", loadOptions()
  end,
  ["world:restore"] = function(s) return s.world:snapshot(), loadOptions() end,
  ["world:saveRelic"] = function() return "unit", "folder", { overwrite = true } end,
  ["world:loadRelic"] = function(s)
    local name, folder = relic(s)
    return name, folder, loadOptions()
  end,
  ["world:savePrefabs"] = function() return "prefabs.json" end,
  ["world:loadPrefabs"] = function(s)
    s.world:savePrefabs "prefabs.json"
    return "prefabs.json"
  end,

  ["entity:child"] = function() return "part/inner" end,
  ["entity:clone"] = function() return { children = true } end,
  ["entity:get"] = function(s) return s.Thing end,
  ["entity:has"] = function(s) return s.Likes, s.kid end,
  ["entity:read"] = function(s) return s.Thing, "x", "color" end,
  ["entity:write"] = function(s) return s.Thing, "x", 1, "other", s.kid, "color", { 3, 4 } end,
  ["entity:set"] = function(s) return s.Tag, s.value, s.edgeValue end,
  ["entity:patch"] = function(s) return s.Tag, s.value, s.edgeValue end,
  ["entity:remove"] = function(s) return s.Thing, s.Likes, s.kid end,
  ["view:__eq"] = function(s) return s.view end,
  ["edge:__eq"] = function(s) return s.edge end,
  ["array:__index"] = function() return 1 end,
  ["array:__newindex"] = function() return 1, 7 end,
  nextField = function(s) return s.view, "text" end,
  nextElement = function(s) return s.array, 1 end,
  nextCell = function(s) return s.column, 1 end,
  nextReached = function(s) return s.walk end,

  ["query:withIncoming"] = function(s) return s.Likes, s.kid end,
  ["query:withoutIncoming"] = function(s) return s.Likes, s.kid end,
  ["query:thenBy"] = function(s) return s.Thing, "x", "desc" end,
  ["pattern:where"] = function() return yes end,
  ["query:fromPrefab"] = function() return "unit" end,
  ["query:where"] = function() return yes end,
  ["query:withIndex"] = function(s) return s.index end,
  ["query:withoutIndex"] = function(s) return { s.entity } end,
  ["query:changed"] = function(s) return s.Thing end,
  ["query:parentsFirst"] = function(s) return s.ChildOf end,
  ["query:sortedBy"] = function(s) return s.Thing, "x", "desc" end,
  ["query:each"] = function()
    return function(_, thing) thing.x = thing.x + 1 end, 1
  end,
  ["query:contains"] = function(s) return s.entity end,
  ["query:set"] = function(s) return s.Tag, s.value, s.edgeValue end,
  ["query:remove"] = function(s) return s.Likes, s.entity end,
  ["query:column"] = function(s) return s.Thing, "color", 1 end,
  ["column:__index"] = function() return 1 end,
  ["column:__newindex"] = function() return 1, 7 end,
  ["column:fill"] = function() return 7 end,
  ["column:assign"] = function() return { 7, 8 } end,
  ["index:contains"] = function(s) return s.entity end,
  ["index:find"] = function() return "unit" end,
}
for name in ("target outgoing incoming countOutgoing countIncoming"):gmatch "%a+" do
  calls["entity:" .. name] = function(s) return s.Likes end
end
for name in ("iter count first"):gmatch "%a+" do
  calls["pattern:" .. name] = function(s) return { idol = s.entity } end
end
for name in ("with without any"):gmatch "%a+" do
  calls["query:" .. name] = function(s) return s.Tag, s.targeting end
end
for name in ("value view edge cursor"):gmatch "%a+" do
  calls[name .. ":__index"] = function() return "x" end
  calls[name .. ":__newindex"] = function() return "x", 1 end
end

-- The waits work only in a task, so each call of one gets a world and a task of its own.
local module = {}
for name, value in pairs(relics) do
  module[name] = value
end
for _, name in ipairs { "wait", "waitFor" } do
  module[name] = function(...)
    local world <close>, arguments = relics.newWorld(), table.pack(...)
    world:start(function() relics[name](table.unpack(arguments, 1, arguments.n)) end)
    world:tick(1)
  end
end

local swept = misuse.sweep { modules = { relics = module, field = field }, objects = objects, calls = calls }

it("the sweep has every function of every class that the library defines", function()
  local missing, classes = {}, 0
  for _, metatable in pairs(debug.getregistry()) do
    local class = type(metatable) == "table" and tostring(rawget(metatable, "__name")):match "^relics%.(%a+)$"
    classes = classes + (class and 1 or 0)
    for _, functions in ipairs(class and { metatable, native.methods[class] } or {}) do
      for name, value in pairs(functions) do
        missing[class .. ":" .. name] = type(value) == "function" and not swept[class .. ":" .. name] or nil
      end
    end
  end
  missing["guard:__gc"] = nil -- A guard never leaves the stack of the C function that made it.
  assert.is_true(classes > 10)
  assert.same({}, missing)
end)
