-- The core as a C game uses it (embedding.c), and what a reload costs.
local measure = require "tests.bench.measure"
local relics = require "relics"
local shell = require "tests.support.shell"

local function calls(name, mode)
  local function run()
    local seconds = measure.program("embedding", mode)
    return seconds / measure.unit(), measure.each(seconds, 1)
  end
  return { name = name, unit = "C calls an entity", atMost = 6, run = run }
end

local function system()
  local seconds, bare = measure.program("embedding", "system")
  return seconds / bare, measure.each(seconds, 1)
end

local SCRIPT = [[
local Body = require("relics").component("Body", { x = 0, y = 0, %s = 0 })
return function(world)
  world:system("drift", { query = world:query(Body), each = function(_, body, dt) body.x = body.x + dt end })
  world:once("crowd", function() world:spawnMany(100000, Body) end)
end
]]

local function migration()
  local folder, world, flip = shell.folder(), relics.newWorld(), false
  local path = shell.write(folder .. "/game.lua", SCRIPT:format "a")
  world:use(path)
  local seconds = measure.seconds(function()
    flip = not flip
    shell.write(path, SCRIPT:format(flip and "b" or "a"))
    assert(world:reload() == 1)
  end)
  shell.remove(folder)
  return seconds * 1000, "100,000 entities"
end

return {
  { name = "c-system", unit = "times a bare loop", atMost = 1.1, run = system },
  calls("c-tag", "tag"),
  calls("c-spawn", "spawn"),
  { name = "reload-migrate", unit = "ms", run = migration },
}
