-- The examples run, and print what they should.
local relics = require "relics"
local shell = require "tests.support.shell"

local function run(...)
  local result = shell.relics { ... }
  assert.same({ 0, "" }, { result.code, result.err })
  return result.out
end

describe("the example", function()
  for path in shell.run("ls examples/*.lua examples/*/main.lua").out:gmatch "examples/([^\n]+)" do
    it(path .. " runs from other folders, whatever modules they hold", function()
      local isGame = shell.read("examples/" .. path):find "\nreturn function%(world%)"
      for folder, examples in pairs {
        examples = "",
        ["examples/defence"] = "../",
        ["lua/definitions"] = "../../examples/",
      } do
        local args = isGame and { "--run", examples .. path, "--ticks", "1" } or { examples .. path }
        local result = shell.run(("cd %s && %s"):format(folder, shell.quote(shell.interpreter, table.unpack(args))))
        assert.same({ 0, "" }, { result.code, result.err })
      end
    end)
  end

  it(
    "hello moves its ship with a kernel",
    function() assert.equal("Hello from (3.0, 4.0).\nThe system ran compiled.\n", run "examples/hello.lua") end
  )

  it("swarm draws 100,000 flies, stops by itself and shows its systems as compiled", function()
    local out = run("--run", "examples/swarm.lua", "--profile", "--ticks", "1000", "--", "2")
    assert.matches("@[^\n]*\n.*\n100000 flies, tick 120\n", out)
    for _, system in ipairs { "chase", "limitSpeed", "move", "locate" } do
      assert.matches("\n" .. system .. " [^\n]* 100000 +[%d.]+ +0 +compiled\n", out)
    end
    assert.matches("\n120 ticks, 100000 entities", out)
  end)

  it("balls paints red exactly those that overlap", function()
    local world <close> = relics.newWorld { seed = 3 }
    world:use "examples/balls.lua"
    local Ball, Colour = relics.lookup "Ball", relics.lookup "Colour"
    local balls, seen = world:query(Ball):entities(), {}
    for _ = 1, 200 do
      world:tick(0.05, { except = { "drawing" } })
      for _, entity in ipairs(balls) do
        local a, touching = entity:get(Ball), 0
        for _, other in ipairs(balls) do
          local b = other:get(Ball)
          if math.sqrt((a.x - b.x) ^ 2 + (a.y - b.y) ^ 2) < a.radius + b.radius then touching = touching + 1 end
        end
        local red = entity:get(Colour).rgb[2] < 100
        assert.equal(touching > 1, red) -- Each touches itself.
        seen[red] = true
      end
    end
    assert.same({ [true] = true, [false] = true }, seen)
  end)

  it("balls draws both colours", function()
    local out = run("--run", "examples/balls.lua", "--ticks", "60", "--seed", "3")
    assert.matches("255;40;40m#", out)
    assert.matches("220;220;220m#", out)
  end)

  it("football has goals, and tires the outfield more than the keepers", function()
    local out = run "examples/football.lua"
    local reds, blues = out:match "Full time: Reds (%d+), Blues (%d+)"
    assert.is_true(reds + blues > 0)
    assert.equal(tonumber(reds), select(2, out:gsub("Goal for the Reds", "")))
    assert.equal(tonumber(blues), select(2, out:gsub("Goal for the Blues", "")))
    assert.matches("keeper[^\n]*\n[^\n]*keeper[^\n]*\n$", out)
  end)

  it(
    "inventory nests items and links factions",
    function()
      assert.equal(
        [[
Mara carries:
  pack
    purse
      ruby
    rope
  sword
  5.2 kg in all
The rope stays out of the purse: that is full
The pack falls in the river. Is the rope still there? false
Mara carries:
  sword
  ruby
  1.6 kg in all
Mara is a master of the Guild
Odo is a recruit of the Guild
Ysolde is a captain of the Crown
The Guild has 2 members
The cheapest way to the Crown, for 3: Guild > Abbey > Crown
The Guild is dissolved. Is Mara in a faction? false
]],
        run "examples/inventory.lua"
      )
    end
  )

  it("quests come and go with the shape of the graph", function()
    local story = [[
Day 0. A troll has raided the village.
  Ann: bring the miller the ring
  Ann: free the smith from the cave, past the troll
  Bo: free the smith from the cave, past the troll
Bo has 1 quest, and sets out.
Day 3. The troll is slain, and Ann has found the ring.
  Ann: bring the miller the ring
Day 4. The ring is in the miller's purse.
  No quests
]]
    assert.equal(story, run "examples/quests.lua")
  end)

  it(
    "party turns a change into an event",
    function()
      assert.equal(
        [[
Bram: 100 -> 60 health
Bram: 60 -> 20 health
Bram: 20 -> 0 health
Ada mourns Bram
Allies of Ada: 1
Heroes standing: 1
Ada is at (2.00, 1.00)
Bram is at (11.50, 0.75)
]],
        run "examples/party.lua"
      )
    end
  )
end)
