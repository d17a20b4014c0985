--- Checks a build of the library on a host's Lua: host play.lua [exceptions] [json] [sqlite] [sockets]
--- Kernels must compile and be exact, and errors must pass through our C frames. The build must have exactly the
--- features that are named. Prints "ok".
local relics = require "relics"

local wanted = {}
for _, feature in ipairs(arg) do
  wanted[feature] = true
end

local Body = relics.component("Body", { x = 0.0, speed = 0.0, target = relics.field.entity() })

local function raises(text, action, ...)
  local ok, problem = pcall(action, ...)
  assert(not ok and tostring(problem):find(text, 1, true), ("expected '%s', got '%s'"):format(text, problem))
end

--- Runs a system over some rows, and returns its tier and the world's hash.
local function simulate(compile, each)
  local world = relics.newWorld { compile = compile }
  local previous
  for row = 1, 500 do
    previous = world:spawn(Body { x = 1 / row, speed = row / 7, target = previous })
  end
  local system = world:system("step", { query = world:query(Body), each = each })
  for _ = 1, 10 do
    world:tick(1 / 60)
  end
  return system:stats().tier, world:hash()
end

-- A fused multiplication and addition would change these results, and so would -ffast-math.
local function move(_, body, dt) body.x = body.x + body.speed * dt / 3 + body.x * body.x * dt end
local _, expected = simulate("never", move)
for compile, tier in pairs { auto = "vector", scalar = "scalar" } do
  local actualTier, hash = simulate(compile, move)
  assert(actualTier == tier, ("expected the tier %s, got %s"):format(tier, actualTier))
  assert(hash == expected, tier .. " kernels differ from the interpreter")
end

-- Errors: from a binding, from Lua's own checks, from a row of a kernel, from an observer and from a coroutine.
local world = relics.newWorld()
local entity = world:spawn(Body)
raises("unknown_field", function() entity:get(Body).mass = 1 end)
raises("attempt to index", simulate, "auto", function(_, body) body.x = body.target:get(Body).x end)
local observer = world:observe(Body, { onAdd = function() error "from an observer" end })
raises("from an observer", world.spawn, world, Body)
observer:remove()
local loop = coroutine.wrap(function()
  for each in world:query(Body):iter() do
    coroutine.yield(each)
    error "from a coroutine"
  end
end)
assert(loop() == entity)
raises("from a coroutine", loop)
raises("dead_entity", _G.watch, function()
  entity:despawn()
  entity:set(Body)
end)
assert(_G.thrown == wanted.exceptions, "errors are not of the expected kind")
world:tick(1)

local function check(feature, lack, action)
  if not wanted[feature] then return raises(lack, action) end
  action()
end

check("json", "cjson", function() assert(require("relics.json").decode('{"a":[1,2.5]}').a[2] == 2.5) end)
check("sqlite", "no SQLite", function()
  world:save "play.db"
  local file <close> = assert(io.open("play.db", "rb"))
  assert(file:read(6) == "SQLite" and os.remove "play.db")
end)
check(
  "sockets",
  "libwebsockets",
  function() require("relics.addons.prometheus").new(world):serve({ host = "127.0.0.1", port = 0 }):close() end
)
print "ok"
