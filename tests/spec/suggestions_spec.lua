-- "Did you mean": the core, the bindings, saves and procedural prefabs offer only near names, by one rule.
local json = require "relics.json"
local procedural = require "relics.addons.procedural"
local relics = require "relics"
local shell = require "tests.support.shell"

local LONG = ("long"):rep(20)
local NAMES = { "age", "health", "Health", "x", "velocity", LONG .. "tail" }

local fields = {}
for _, name in ipairs(NAMES) do
  fields[name] = 0
end
local Person = relics.component("Person", fields)

local function loadMisspelt(world, name)
  local folder = shell.folder()
  local _ <close> = setmetatable({}, { __close = function() shell.remove(folder) end })
  local path = folder .. "/save.json"
  world:spawn(Person)
  world:save(path)
  local document = json.decode(shell.read(path))
  document.entities[1].components.Person[name] = 1
  world:load(shell.write(path, json.encode(document)))
end

for place, misspell in pairs {
  ["a field"] = function(_, name) return Person { [name] = 1 } end,
  ["a field in a save"] = loadMisspelt,
  ["a prefab"] = function(world, name)
    for _, known in ipairs(NAMES) do
      world:prefab(known)
    end
    world:spawn(name)
  end,
  ["a procedural prefab"] = function(world, name)
    local prefabs = procedural.new(world)
    for _, known in ipairs(NAMES) do
      prefabs:register { name = known }
    end
    prefabs:spawn(name)
  end,
} do
  it("only a near name is offered for " .. place, function()
    for wrong, offered in pairs {
      AGE = "age",
      aeg = "age",
      ages = "age",
      healht = "health",
      Healht = "Health",
      velsity = "velocity",
      X = "x",
      [LONG .. "tale"] = LONG .. "tail",
      remarks = false,
      eggs = false,
      veloc = false,
      z = false,
      [LONG .. "head"] = false,
    } do
      local world <close> = relics.newWorld()
      local _, message = pcall(misspell, world, wrong)
      assert.matches("relics%[unknown_.*'" .. wrong .. "'", message)
      assert.equal(offered, message:match "did you mean '(.-)'" or false)
      assert.is_nil(message:find "there are none")
    end
  end)
end
