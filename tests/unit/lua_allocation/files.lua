-- Steps of the allocation sweep: saves and scripts.
local relics = require "relics"
local s = ...
local world, scratch, atomic, whole, compound = s.world, s.scratch, s.atomic, s.whole, s.compound

local saved
local function snapshot()
  saved = world:snapshot()
  s.b:despawn()
end
atomic("snapshot", function() return world:snapshot(), world:hash() end)
atomic("restore", function() world:restore(saved) end, snapshot)
local crowd = {}
atomic("restore of entities whose handles are held", function() world:restore(saved) end, function()
  world:spawnMany(1000, function(entity, i) crowd[i] = entity end)
  snapshot()
  for _, entity in ipairs(crowd) do
    entity:despawn()
  end
  world:compact()
end, function()
  world:spawnMany(1000, s.Tag)
  for entity in world:query(s.Tag):iter() do
    -- A kernel cannot run os.time(), so the loop is sure to fetch the handle.
    assert(os.time() and entity:alive(), "a slot has a handle from the failed restore")
  end
end)
atomic("restore and migrate", function() world:restore(saved) end, function()
  relics.component("Old", { n = 1, gone = "text" })
  s.a:set(relics.lookup "Old")
  snapshot()
  relics.component("Old", { n = relics.field.i32(), added = { 1 } })
end)
compound("restore with notices", function() world:restore(saved, { notify = true }) end, function()
  snapshot()
  s.observeAll()
end)

local function addOddValues()
  local Coded = relics.component("Coded", { it = relics.field.any(nil, { encode = tostring, decode = tonumber }) })
  s.c:set(Coded { it = 7 })
  local resources = world:resources()
  resources.loop, resources.odd = resources, { [1.5] = 0 / 0, [10] = "\xff", big = math.maxinteger }
  resources.pet = setmetatable({ s.a }, relics.class "Pet")
end

-- The first call loads the modules. The steps after it have them loaded already.
atomic("first save", function() world:save(scratch .. "/first.json") end)

local hasSqlite = package.preload["relics.saves.sqlite"]
for _, format in ipairs { "bin", "json", hasSqlite and "db" or nil } do
  local path, hashes = scratch .. "/save." .. format, {}
  local function saveAndChange()
    addOddValues()
    world:save(path)
    hashes[world:hash()] = true
    s.b:despawn()
    hashes[world:hash()] = true
  end
  atomic("save " .. format, function() world:save(path) end, saveAndChange, function()
    local copy <close> = relics.newWorld()
    copy:load(path)
    assert(hashes[copy:hash()], "the file holds neither the old save nor the new")
  end)
  atomic("load " .. format, function() world:load(path) end, saveAndChange)
  local function savePart() world:save(path, { query = world:query(), transient = true }) end
  atomic("save a part as " .. format, savePart, addOddValues)
  atomic("merge " .. format, function() world:load(path, { merge = true }) end, function()
    addOddValues()
    savePart()
  end)
end

local python
atomic("load a save of Python Relics", function() world:load(python, { unknown = "skip" }) end, function()
  require "relics.saves.python"
  relics.listRelics(scratch)
  python = s.write(
    "python.json",
    [[{"metadata": {"version": "1.0", "epoch": 3}, "prefabs": {"lamp": {"components": {"Tag": {}}}},
       "entities": {"lamp_1": {"prefab": "lamp"}, "lamp_2": {"prefab": "lamp"}},
       "components": {"Hero": {"lamp_1": {"bag": [null, 1]}}, "Unknown": {"lamp_2": {}}},
       "relationships": {"Likes": {"lamp_1": [{"target": "lamp_2", "edge": {"amount": NaN}}]}}}]]
  )
end)

local folder = scratch .. "/relics"
local function saveRelic() world:saveRelic("dawn", folder, { overwrite = true }) end
atomic("saveRelic", saveRelic, saveRelic)
atomic("listRelics", function() assert(#relics.listRelics(folder) == 1) end, saveRelic)
atomic("deleteRelic", function() relics.deleteRelic("dawn", folder) end, saveRelic, saveRelic)
atomic("loadRelic", function() world:loadRelic("dawn", folder) end, function()
  saveRelic()
  s.b:despawn()
end)

local prefabs = scratch .. "/prefabs.json"
atomic("savePrefabs", function() world:savePrefabs(prefabs) end, function() world:savePrefabs(prefabs) end)
atomic("loadPrefabs", function() world:loadPrefabs(prefabs) end, function()
  world:prefab("second", s.Tag)
  world:savePrefabs(prefabs)
  world:prefab "hero"
  world:prefab "second"
end)

local function defineTree()
  local child, ref = relics.child, relics.ref
  world:prefab("band", s.Likes(ref "lead"), child("lead", "hero", s.Hero { friend = ref "" }, child("pet", s.Mesh)))
end
atomic("loadPrefabs with a tree and a variant", function() world:loadPrefabs(prefabs) end, function()
  defineTree()
  world:savePrefabs(prefabs)
  world:prefab("hero", s.Tag)
  world:prefab("variant", "hero", s.Mesh)
end)
local withTree
atomic("restore a tree", function() world:restore(withTree) end, function()
  defineTree()
  withTree = world:snapshot()
  world:prefab "band"
end)

local script = scratch .. "/script.lua"
local function writeScript(fields)
  s.write("module.lua", ("return { %s }"):format(fields))
  s.write(
    "script.lua",
    [[local Own = require("relics").component("Own", (require "module"))
      return function(world)
        world:prefab("own", Own)
        world:addPhase("own", { after = "update" })
        world:system("own", { query = world:query(Own), each = function(_, own) own.n = own.n + 1 end })
        world:observe(Own, { onAdd = type })
        world:createIndex("own", world:query(Own), { materialized = true })
        world:onUnload(function() end)
        world:once("own", function() world:spawn "own" end)
      end]]
  )
end
local function useScript()
  writeScript "n = 0"
  world:use(script)
end
local function runsOnce()
  local counts = ("%d systems, %d observers, %d indexes"):format(
    #world:systems(),
    world:stats().observers,
    #world:indexes()
  )
  assert(counts == "1 systems, 1 observers, 1 indexes", counts)
end

compound("use", function() world:use(script) end, function() writeScript "n = 0" end)
compound("unuse", function() world:unuse(script) end, useScript, function() world:use(script) end)
whole("reload", function() assert(world:reload()) end, function()
  useScript()
  writeScript "n = 0, added = 'text'"
end, runsOnce)
local function writeObjects(n)
  s.write("objects.lua", ("local M = { idle = { n = %d } } function M.n() return M.idle.n end return M"):format(n))
  local text = [[local objects, relics = require "objects", require "relics"
    local Pet, Tuned = relics.class "Pet", relics.component("Tuned", { n = 0 })
    function Pet.n() return %d end
    return function(world)
      world:tune()
      world:prefab("tuned", Tuned { n = Pet.n() })
      world:resource("pets", { [Pet.n() .. ""] = true })
      world:once("pet", function() world:spawn "tuned" end)
      world:system("n", { run = function() assert(objects.n() == Pet.n() and Pet.n() == %d, "two versions") end })
    end]]
  s.write("pets.lua", text:format(n, n))
  return scratch .. "/pets.lua"
end
compound(
  "reload of objects",
  function() assert(select("#", assert(world:reload())) == 1, "not enough memory") end,
  function()
    world:use(writeObjects(1))
    writeObjects(2)
  end,
  function() world:tick(1) end
)
atomic("reload that is refused", function()
  local count, message = world:reload(script)
  assert(not count and message:find "relics%[conflict%]", message)
end, function()
  useScript()
  writeScript "n = 'text'"
end, runsOnce)
