-- Loads and spawns mutated definitions. The reader is Lua, which a fuzzer guided by C coverage cannot see into, so the
-- mutations know the format instead. RELICS_FUZZ_SECONDS asks for a longer run, from a new seed.
local json = require "relics.json"
local procedural = require "relics.addons.procedural"
local relics = require "relics"
local shell = require "tests.support.shell"

local random = math.random
local FOLDER, RUNS = "tests/spec/addons/procedural/fixtures", 1500
local SECONDS = tonumber(os.getenv "RELICS_FUZZ_SECONDS")

local any = relics.field.any()
relics.component("Label", { text = "" })
relics.component("Travel", { speed = 0, terrain = "" })
relics.component("Cargo", { items = any, manifest = any })
relics.component("Permit", { toll = any, tags = any })
relics.component("Sturdiness", { value = relics.field.u8() })
relics.component("Item", { kind = "", grade = relics.field.i32() })
relics.component "Frozen"
relics.relationship("Pulls", { fields = { slot = "" } })

-- stylua: ignore
local SCRAPS = {
  "", "@", "@owner", "@goods @toll @tags", "@größe…", "a\0b", "%s%", ("é"):rep(150), "caravan", "ChildOf", "HeldBy",
  "multiply", "append", true, false, 0, -1, 1e308, 0 / 0, math.maxinteger, math.mininteger,
  json.null, {}, json.array {},
}
-- stylua: ignore
local TOKENS = {
  "&a ", "*a", "<<: *a, ", "!!int ", "!!map ", "\n---\n", "? ", "[", "{", '"', "\\u0000", "\\xff", "\xff",
  "#", "0o7", "~",
}

local function pick(list) return list[random(#list)] end

--- Lists every member of a document as its table and key.
local function places(value, found)
  for index, key in ipairs(json.isArray(value) and value or json.keys(value)) do
    key = json.isArray(value) and index or key
    found[#found + 1] = { value, key }
    if type(value[key]) == "table" then places(value[key], found) end
  end
  return found
end

local function mutate(text)
  local document = json.decode(text)
  for _ = 1, random(3) do
    local all = places(document, {})
    local place, donor = pick(all), pick(all)
    local holder, key = place[1], place[2]
    if type(key) == "string" and random(4) == 1 then key = type(donor[2]) == "string" and donor[2] or "base_prefab" end
    local scrap = pick(SCRAPS)
    if random(2) == 1 then scrap = donor[1][donor[2]] end
    holder[key] = json.decode(json.encode(scrap, { bare = true }))
  end
  text = json.encode(document, { bare = true, indent = true })
  for _ = 1, random(-3, 2) do
    local at = random(#text)
    text = text:sub(1, at) .. pick(TOKENS) .. text:sub(at + random(8))
  end
  return text
end

it("gives a sound tree, or a coded error and an untouched world", function()
  local folder, texts, runs, spawned = shell.folder(), {}, 0, 0
  finally(function() shell.remove(folder) end)
  for i, name in ipairs { "caravan", "caravan", "caravan", "driver", "wagon", "beast", "gear" } do
    texts[i] = shell.read(("%s/%s.procprefab.json"):format(FOLDER, name))
  end
  math.randomseed(SECONDS and os.time() or 1)
  local world, prefabs
  local deadline = os.time() + (SECONDS or 0)
  while runs < RUNS or os.time() < deadline do
    if runs % 8 == 0 then
      world = relics.newWorld()
      prefabs = procedural.new(world, { lists = { tools = { "gear" } } })
      prefabs:loadDirectory(FOLDER)
    end
    runs = runs + 1
    local text = mutate(pick(texts))
    local path = shell.write(folder .. pick { "/input.json", "/input.yaml" }, text)
    local params = { owner = "Mira", employer = "Ren", armed = random(2) == 1, route = pick { "desert", "tundra" } }
    local ok, result = pcall(function() return (prefabs:spawn(prefabs:load(path), params)) end)
    if ok then
      assert.equal(world:count() - 1, #prefabs:descendants(result), text)
      result:despawn()
      spawned = spawned + 1
    elseif not result:find "^[^\n]*_spec%.lua:%d+: relics%[[%l_]+%]" then
      error(result .. "\n" .. text)
    end
    assert.equal(0, world:count(), text)
  end
  assert.is_true(spawned > runs / 20)
  if SECONDS then io.stderr:write(("%d definitions, of which %d spawned\n"):format(runs, spawned)) end
end)
