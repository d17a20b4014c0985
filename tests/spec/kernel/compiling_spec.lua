-- The compiler's work is bounded, whatever it is given, and is enough for functions of a realistic size.
local support = require "tests.spec.kernel.support"

local function series(count, template)
  local pieces = {}
  for i = 1, count do
    pieces[i] = template:gsub("@", i)
  end
  return table.concat(pieces, " ")
end

local function newFunction(setup, body)
  return assert(load(("local math = math %s return function(_, b) %s end"):format(setup, body)))()
end

local FIB = "local function fib(n) if n < 2 then return n end return fib(n - 1) + fib(n - 2) end"

describe("compiling", function()
  local RUNAWAYS = {
    ["a recursion that branches"] = { FIB, "b.y = fib(b.hp)" },
    ["a mutual recursion"] = {
      [[local g
        local function f(n) if n < 2 then return n end return g(n - 1) + g(n - 2) + f(n - 3) end
        function g(n) if n < 1 then return 1 end return f(n - 1) * f(n - 2) end]],
      "b.y = f(b.hp)",
    },
    ["nested loops"] = { "", "for _ = 1, 300 do for j = 1, 300 do b.x = b.x + j end end" },
    ["an endless loop"] = { "", "while true do b.y = b.y + 1 end" },
    ["tangled branches"] = { "", "local p for i = 1, 1000 do p = p ~= (b.x > i) if p then b.hp = b.hp + 1 end end" },
    ["a huge function"] = { "", series(30000, "b.y = b.y * b.x + @") },
    ["a huge table"] = { "", "local t = { " .. series(100000, "@.5,") .. " } b.y = t[b.hp]" },
    ["a long key"] = { "local t = {}", "for i = 1, 1000 do b.y = t." .. ("k"):rep(50000) .. " or i end" },
    ["many lookups"] = {
      "local t = {} for i = 1, 32 do t[i] = {} end",
      "for i = 1, 32 do local found = t[i][b.hp] " .. series(23, "b.y = b.y + found.f@") .. " end",
    },
  }
  for name, source in pairs(RUNAWAYS) do
    it(name .. " takes little work, by the memory that it allocates", function()
      local world <close>, entities = support.world(3)
      local each = newFunction(source[1], ("b.y = 7 if b.x < 0 then %s end"):format(source[2]))
      collectgarbage "stop"
      local before = collectgarbage "count"
      support.tick(world, each)
      local kibibytes = collectgarbage "count" - before
      collectgarbage "restart"
      assert.is_true(kibibytes < 9000, tostring(kibibytes))
      assert.equal(7, entities[3]:read(support.Body, "y"))
    end)
  end

  local LARGE = {
    ["a loop of 1,024 turns"] = { "", "for i = 1, 1024 do b.y = b.y + math.sin(b.x * i) end" },
    ["a sum of 1,000 turns"] = { "local sum = 0", "for i = 1, 1000 do sum = sum + b.x * i end" },
    ["a list of 1,000 weights"] = {
      "local t = {} for i = 1, 1000 do t[i] = i / 3 end",
      "for i = 1, #t do b.y = b.y + t[i] * b.x end",
    },
    ["200 attractors"] = {
      "local t = {} for i = 1, 200 do t[i] = { x = i / 3, y = i / 7 } end",
      [[for _, a in ipairs(t) do
          local dx, dy = a.x - b.x, a.y - b.y
          local d = math.sqrt(dx * dx + dy * dy)
          if d < 10 then b.x, b.y = b.x + dx / d, b.y + dy / d end
        end]],
    },
    ["100 alternatives"] = {
      "",
      "if b.x == 0 then " .. series(100, "elseif b.small == @ then b.y = b.y * @") .. " end",
    },
    ["500 conditions"] = { "", series(500, "if b.x > @ then b.y = b.y * 0.5 + @ end") },
    ["a recursion on a constant"] = { FIB, "b.y = b.y + fib(12)" },
    ["a recursion that rows take only a few levels of"] = { FIB, "b.y = fib(b.small % 5)" },
  }
  for name, source in pairs(LARGE) do
    it(name .. " gives a vector kernel", function()
      local hashes = {}
      for _, compile in ipairs { "never", "auto" } do
        local world <close> = support.world(512, { seed = 1 })
        local stats = support.tick(world, newFunction(source[1], source[2]), nil, compile)
        if compile == "auto" then support.assertVector(stats) end
        hashes[compile] = world:hash()
      end
      assert.equal(hashes.never, hashes.auto)
    end)
  end

  it("keeps the rows that return before a part that is too long", function()
    local world <close> = support.world(2000)
    local body = "if b.x ~= 5 then b.y = 1 return end for _ = 1, 300 do for j = 1, 300 do b.y = b.y + j end end"
    local stats = support.tick(world, newFunction("", body))
    assert.same({ 2000, -1.25 + 300 * 150 * 301 + 1999 }, {
      stats.rows,
      world:query(support.Body):column(support.Body, "y"):sum(),
    })
    assert.matches("is too long", stats.reason)
  end)

  it("works harder for a system that requires a kernel", function()
    local each = newFunction("", "for _ = 1, 10 do for j = 1, 1000 do b.y = b.y + j end end")
    local world <close> = support.world(512)
    assert.matches("is too long", support.tick(world, each).reason)
    support.assertVector(support.tick(world, each, nil, "require"))
  end)

  it("leaves very long strings to the scalar kernel, but not empty ones", function()
    local world <close>, entities = support.world(2000)
    local setup = "local long = ('x'):rep(70000) local t = { [2] = long, [3] = '' }"
    local body = "b.state = '' if b.x == 1 then b.state = long elseif b.x <= 3 then b.state = t[b.small] end"
    local stats = support.tick(world, newFunction(setup, body))
    support.assertVector(stats, 0)
    assert.equal("reads a string of more than 65536 bytes", stats.reason)
    for i = 1, 2 do
      assert.equal(70000, #entities[i]:read(support.Body, "state"))
    end
  end)
end)
