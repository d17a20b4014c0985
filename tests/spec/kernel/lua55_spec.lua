-- What Lua 5.5 has and 5.4 lacks means the same in a kernel. `./dev cross lua55` runs these.
local support = require "tests.spec.kernel.support"
local twins = require "tests.spec.kernel.twins"

local it = _VERSION == "Lua 5.5" and it or pending

--- Compiles `body` as an `each` function, whose upvalue `shared` is given.
local function each(body, shared)
  local source = ("local shared = ... return function(e, b) %s end"):format(body)
  return assert(load(source, "=body", "t", { math = math, table = table, string = string, error = error }))(shared)
end

--- A string that is short, but not interned: Lua hands over the large buffer that it was read into.
local function external(text)
  local file <close> = assert(io.tmpfile())
  file:write(text):seek "set"
  return file:read(1 << 16)
end

describe("on Lua 5.5, a kernel", function()
  it("compiles declared globals, table.create and math.ldexp", function()
    twins.check({ 6 * twins.SIZE }, function(world)
      local shared = { sum = 0 }
      local body = [[
        global table, math
        local list = table.create(4)
        list[1] = math.ldexp(3, 1)
        shared.sum = shared.sum + math.floor(list[#list])]]
      return twins.tick(world, each(body, shared)), shared.sum
    end)
  end)

  it("leaves named varargs to the interpreter, and gets its results", function()
    for _, use in ipairs { "return rest[2] + rest.n", "rest[1] = 5 return (...) + #rest + 1" } do
      local stats, sum = twins.play(function(world)
        local shared = { sum = 0 }
        local body = ("local function f(...rest) %s end shared.sum = shared.sum + f(1, 6)"):format(use)
        return twins.tick(world, each(body, shared)), shared.sum
      end)
      assert.same({ 8 * twins.SIZE, "interpreted" }, { sum, stats.mode })
    end
  end)

  it("sees that a string which is not interned names a field that it has loaded", function()
    local _, hp, added = twins.play(function(world)
      local shared = { hp = 0, keys = { external "hp", external "new" } }
      local body = "shared[shared.keys[1]] = shared.hp + 1 shared[shared.keys[2]] = shared.hp"
      return twins.tick(world, each(body, shared)), shared.hp, shared.new
    end)
    assert.same({ twins.SIZE, twins.SIZE }, { hp, added })
  end)

  it("finds such a string equal to the interned one", function()
    twins.check({ twins.SIZE }, function(world)
      local shared = { count = 0, state = external "idle" }
      local body = "if shared.state == 'idle' then shared.count = shared.count + 1 end"
      return twins.tick(world, each(body, shared)), shared.count
    end)
  end)

  -- Lua steps the collector by the length of such a string, and leaves it out of the bytes in use.
  for _, state in ipairs { "restart", "stop" } do
    it(("runs no finalizer inside a row that builds a long string, after %q"):format(state), function()
      local world <close> = support.world(200, { compile = "scalar" })
      local shared, seen, finalized = { inside = { 0 }, at = 1, text = ("x"):rep(100000) }, 0, 0
      local function litter()
        setmetatable({}, {
          __gc = function()
            seen, finalized = seen + shared.inside[1], finalized + 1
          end,
        })
      end
      local body = "shared.inside[shared.at] = 1 b.x = #string.upper(shared.text) shared.inside[shared.at] = 0"
      local system = twins.tick(world, each(body, shared))
      collectgarbage()
      collectgarbage(state)
      finally(function() collectgarbage "restart" end)
      litter()
      world:tick(1)
      support.assertScalar(system:stats())
      assert.same({ 0, state == "restart" and 1 or 0 }, { seen, finalized })
    end)
  end
end)

it("on Lua 5.5, a string that is not interned names a component's field", function()
  local Body, x = support.Body, external "x"
  local _, sum = twins.play(function(world, bodies)
    local system = twins.tick(world, function(e, b)
      b[x] = 1
      e:get(Body)[x] = b[x] + 1
      e:write(Body, x, e:get(Body)[x] + 1)
    end)
    return system, bodies[1]:read(Body, x) + Body({ [x] = 4 })[x]
  end)
  assert.equal(7, sum)
end)

it("on Lua 5.5, a coroutine closes itself, but not from inside a system", function()
  local world <close> = support.world(3)
  local close = coroutine.close
  for _, isNamed in ipairs { false, true } do
    local function quit()
      if isNamed then close(coroutine.running()) end
      close()
    end
    assert.same({ true }, { coroutine.resume(coroutine.create(function() return "went on", quit() end)) })
    local system = world:system("quit", { run = quit })
    local ok, problem = coroutine.resume(coroutine.create(function() world:tick(1) end))
    assert.is_false(ok)
    assert.matches("close the running coroutine across a C-call boundary", problem, 1, true)
    system:remove()
    world:tick(1)
  end
end)
