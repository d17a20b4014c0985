-- The report that --profile prints.
local shell = require "tests.support.shell"

local folder = shell.folder()
teardown(function() shell.remove(folder) end)

--- Profiles a game whose function has that body from line 4, with `Count` declared.
local function profile(ticks, body)
  local source = [[
local relics = require "relics"
local Count = relics.component("Count", { n = 0 })
return function(world)
%s
end]]
  local path = shell.write(folder .. "/game.lua", source:format(body))
  return shell.relics({ "--run", path, "--ticks", tostring(ticks), "--profile" }).out
end

describe("--profile", function()
  it("shows each system's runs, rows, mode and reason", function()
    local out = profile(
      7,
      [[
world:spawnMany(500, Count)
world:system("add", { query = world:query(Count), each = function(_, count) count.n = count.n + 1 end })
world:system("grow", { query = world:query(Count), each = function(entity) world:spawn():despawn() end })
world:system("clock", { query = world:query(Count), each = function() os.time() end })
world:system("plain", { run = type })
world:system("off\27[2J", { enabled = false, run = print })]]
    )
    assert.matches("^system +runs +ms/run +share +rows +ns/row +exits +mode +reason\n", out)
    assert.matches("\nadd +7 +[%d.]+ +%d+%% +500 +[%d.]+ +0 +compiled\n", out)
    assert.matches("\ngrow +7 [^\n]* compiled +line 6: calls world:spawn\n", out)
    assert.matches("\nclock +7 [^\n]* interpreted +line 7: calls time, in game.lua\n", out)
    assert.matches("\n3500 +0 +add +vector\n", out)
    assert.matches("\n3500 +0 +grow +scalar\n", out)
    assert.matches("\nplain +7 +[%d.]+ +%d+%% +%- +%- +%- +%-\n", out)
    assert.matches("\noff%?%[2J +0 [^\n]* not run\n", out)
    assert.matches("\n7 ticks, 500 entities[^\n]*\nTimes are wall time", out)
    assert.not_matches("match nothing", out)
  end)

  it("covers the whole run, and counts exits by file and line", function()
    local out = profile(
      4,
      [[
world:spawnMany(2000, Count, function(entity, i) entity:write(Count, "n", i) end)
world:system("check", { query = world:query(Count), each = function(_, count)
  if count.n == 1 then os.time() end
  if count.n > 1995 then os.clock() end
end })
world:system("clear", { every = 2, run = function() world:query(Count):despawn() end })]]
    )
    assert.matches("\ncheck +4 +[%d.]+ +%d+%% +1000 +[%d.]+ +3 +compiled +line 7: calls clock", out)
    local sites = "\n +10 +check +%S*/game.lua:7 +calls clock\n +2 +check +%S*/game.lua:6 +calls time\n"
    assert.matches(sites, out)
    assert.matches("\n +2 +clear +%S*/game.lua:9 +calls %S+\n", out)
  end)

  it("shows the tiers and exits of run functions and observers", function()
    local out = profile(
      3,
      [[
local Ping = relics.event "Ping"
world:spawnMany(1000, Count, function(entity, i) entity:write(Count, "n", i) end)
world:system("loop", { run = function()
  for _, count in world:query(Count):iter() do if count.n == 1 then os.time() end end
  world:emit(Ping)
end })
world:observe(Ping, function() world:query(Count):each(function() collectgarbage "count" end) end)]]
    )
    assert.matches("\nloop +3 +[%d.]+ +%d+%% +1000 +[%d.]+ +1 +compiled +line 7: calls time", out)
    assert.matches("\n3000 +3 +loop +vector\n *300%d +0 +observer of Ping at %S+:10 +interpreted\n", out)
    assert.matches("\n +3 +loop +%S*/game.lua:7 +calls time\n *3000 +observer of Ping [^\n]* calls collectgarbage", out)
  end)

  it("lists the names that match nothing", function()
    local out = profile(1, [[world:system("move", { before = "mvoe", run = type }) world:pause "pa\27ly"]])
    assert.matches("\nNames that match nothing:\nsystem 'move' runs before 'mvoe'[^\n]*\ngroup 'pa%?ly' is paused", out)
  end)
end)
