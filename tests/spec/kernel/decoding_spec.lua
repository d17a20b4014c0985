-- Source that Lua compiles to its rarer instructions, or whose operands it rewrites, means the same in a kernel.
local support = require "tests.spec.kernel.support"

--- Joins `template` for each of 1 to `count`, with that number in place of each `#`.
local function series(count, template)
  local pieces = {}
  for i = 1, count do
    pieces[i] = template:gsub("#", i)
  end
  return table.concat(pieces)
end

--- An object whose metamethods give a different number for each operator, operand and order of operands.
local function newProbe()
  local metatable, number = {}, 0
  for event in ("add sub mul mod pow div idiv band bor bxor shl shr unm bnot"):gmatch "%a+" do
    number = number + 1000
    local code, type = number, type
    metatable["__" .. event] = function(a, b)
      return code + (type(a) == "number" and a * 7 or 0) + (type(b) == "number" and b or 0)
    end
  end
  return setmetatable({}, metatable)
end

local BODIES = {
  ["a literal zero that is subtracted"] = "local zero = 0 b.x, b.y = -(b.x * 0) - 0, -(b.x * 0) - zero",
  ["shifts by literals, and of them"] = "b.x, b.y = (n << 1) + (n >> 2) + (n << -3), (3 << n % 9) + (900 >> n % 9)",
  ["comparisons with literals"] = "b.x = (n > 2.0 and 1 or 0) + (4 >= n and 2 or 0) + (n ~= 3.0 and 4 or 0)",
  ["comparisons as values"] = "local low = n < 5 b.awake = low ~= (n % 2 == 0)",
  ["a branch backwards"] = "local i = 0 repeat i = i + 1 until i > n % 4 b.x = i",
  ["a list of more than 255 items"] = ("local t = { %s n } b.x, b.y = t[301], t[299]"):format(series(300, "#.5, ")),
  ["integers of every length"] = "b.x, b.y = (n + 0x7fffffffffffffff) % 1000003, (n - 0x123456789a) % -70001",
  ["a loop downwards from a variable"] = "for i = n % 3 + 2, 1, -2 do b.x = b.x * 3 + i end",
  ["a long method name"] = ("local o = { # = function(_, a) return a + 1 end } b.x = o:#(n)"):gsub("#", ("m"):rep(50)),
  ["more than 255 constants"] = ("if n < 0 then b.x = 0 %s end b.y = n * 0.125 + e:id()"):format(
    series(300, "+ n * #.5")
  ),
  ["more than 131,071 constants"] = ("if n < 0 then b.x = { %s } end b.y = n + 0.25"):format(series(131100, "#.5,")),
}
for operator in ("+ - * % ^ / // & | ~ << >>"):gmatch "%S+" do
  local body = "b.x, b.y, b.hp = (probe ? 2) * 1e5 + (3 ? probe), (probe ? 500) * 1e5 + (600 ? probe), n ? probe"
  BODIES["the metamethod for " .. operator] = body:gsub("%?", { ["?"] = operator })
end
BODIES["unary metamethods"] = "b.x, b.y = -probe, ~probe"

describe("a kernel agrees with the interpreter on", function()
  for name, body in pairs(BODIES) do
    it(name, function()
      local each = assert(load(("local probe = ... return function(e, b) local n = b.small %s end"):format(body)))
      local results = {}
      for _, compile in ipairs { "never", "require" } do
        local world <close> = support.world(300)
        local stats = support.tick(world, each(newProbe()), nil, compile)
        if compile == "require" then support.assertVector(stats) end
        results[compile] = {}
        for _, field in ipairs { "x", "y", "hp", "awake" } do
          results[compile][field] = world:query(support.Body):column(support.Body, field):bytes()
        end
      end
      assert.same(results.never, results.require)
    end)
  end
end)

it("decoded code takes under 80 bytes for each of Lua's instructions", function()
  local COUNT = 20000
  local source = "return function(_, b) if b.small < 0 then b.x = { %s } end b.y = 1 end"
  local each = assert(load(source:format(series(COUNT, "#,"))))()
  local world <close> = support.world(300)
  local function bytesInUse()
    collectgarbage()
    collectgarbage()
    return collectgarbage "count" * 1024
  end
  local before = bytesInUse()
  support.tick(world, each, nil, "never") -- It decodes the function to learn whether it uses its entity.
  local perInstruction = (bytesInUse() - before) / COUNT
  assert.is_true(perInstruction > 8 and perInstruction < 80, tostring(perInstruction))
end)
