-- The most that an open inspector page adds to one tick. The requests are real ones, from curl.
local helper = require "tests.spec.network.helper"
local inspector = require "relics.addons.inspector"
local json = require "relics.json"
local relics = require "relics"

local SIZE, ROUNDS = 100000, 5

local Position = relics.component("Position", { x = 0, y = 0 })
local Name = relics.component("Name", { name = "" })
local Follows = relics.relationship "Follows"

--- Everything that a page can show, all at once, and each in its costliest form.
local REQUESTS = {
  { "status", {} },
  { "overview", {} },
  { "entities", { search = "CITOYEN élodie" } },
  { "entities", { parent = 1, offset = SIZE - 100 } },
  { "path", { id = SIZE } },
  { "entity", { id = 1 } },
  { "descendants", { id = 1 } },
  { "query", { text = "Position, Name, ChildOf", sort = { type = "Position", field = "x", descending = true } } },
  { "query", { text = "Name, ?Follows", sort = { type = "Name", field = "name", descending = true }, offset = 950 } },
  { "points", { type = "Position", x = "x", y = "y" } },
  { "resources", { unfolded = { members = { slist = { offset = SIZE - 50 }, smap = {} } } } },
  { "archetypes", {} },
  { "catalog", {} },
  { "relics", {} },
}

--- A world with one huge family, 10,000 archetypes, two huge resources and 20 systems, and three relics of it.
local function town(folder)
  local world = relics.newWorld()
  local root, resources = world:spawn(), world:resources()
  resources.list, resources.map = {}, {}
  world:spawnMany(SIZE - 1, Position, Name, relics.ChildOf(root), function(entity, i)
    entity:write(Position, "x", i):write(Name, "name", ("Citoyen numéro %06d"):format(i))
    resources.list[i], resources.map["key" .. i] = i, i
  end)
  for id = 2, 10001 do
    world:entity(id):set(Follows(world:entity(id + 1)))
  end
  for i = 1, 3 do
    world:saveRelic("large" .. i, folder)
  end
  for i = 1, 20 do
    world:system("system" .. i, { run = function() end })
  end
  return world
end

local function longestTick()
  local _ <close> = setmetatable({}, { __close = helper.reset })
  local folder = helper.folder()
  local world <close> = town(folder)
  local server <close> = inspector.serve(world, { port = 0, relics = folder })
  collectgarbage()
  local clients = {}
  for i, request in ipairs(REQUESTS) do
    local url = server:url():gsub("%?", ("api/%s?round=[1-%d]&"):format(request[1], ROUNDS))
    local body = json.encode(request[2])
    clients[i] = helper.start("curl", "-q", "-s", "--noproxy", "*", "-w", "\nstatus %{http_code}\n", "-d", body, url)
  end
  local longest, ticks = 0, 0
  for _, client in ipairs(clients) do
    while not client:status() do
      local start = os.clock()
      world:tick(1 / 60) -- Its systems do nothing, so all of its time is the inspector's.
      longest, ticks = math.max(longest, os.clock() - start), ticks + 1
      helper.pump()
    end
  end
  for i, client in ipairs(clients) do
    assert(select(2, client:output():gsub("\nstatus 200\n", "")) == ROUNDS, REQUESTS[i][1] .. " was not answered")
  end
  return longest * 1e3, ("the longest of %d ticks"):format(ticks)
end

return {
  {
    name = "inspector-page",
    unit = "ms that every report at once adds to a tick, at 100,000 entities",
    atMost = 5,
    run = longestTick,
  },
}
