-- Rows that exit from a vector kernel over several blocks, and what they may change of the rows computed ahead.
local native = require "relics.native"
local relics = require "relics"

-- The globals of a spec come through a metamethod, which calls functions that no kernel can.
local error, time = error, os.time
local field = relics.field

local SIZE, TICKS = 700, 6
local Cell = relics.component("HandoverCell", { n = 0, value = 0, seen = 0, next = field.entity() })
local Narrow = relics.component("HandoverNarrow", { count = field.i16(0), label = "" })
local Marked = relics.component("HandoverMarked", { level = 0 })
local Ping = relics.event("HandoverPing", { n = 0 })

--- Plays `make(world, cells, log)`, which returns an `each` function, with and without kernels. Returns the
--- last tick's stats with them.
local function play(make, asLoop)
  local outcomes, stats = {}, nil
  for _, compile in ipairs { "never", "auto" } do
    local world <close> = relics.newWorld { compile = compile }
    local cells, log = {}, {}
    for n = 1, SIZE do
      cells[n] = world:spawn(Cell { n = n }, Narrow)
    end
    for n, cell in ipairs(cells) do
      cell:write(Cell, "next", cells[(n - 4) % SIZE + 1])
    end
    world:observe(Ping, function(ping) log[#log + 1] = ping.n end)
    local query, each = world:query(Cell, Narrow), make(world, cells, log)
    local function run()
      for entity, cell, narrow in query:iter() do
        each(entity, cell, narrow)
      end
    end
    local system = world:system("subject", asLoop and { run = run } or { query = query, each = each })
    for _ = 1, TICKS do
      local ok, problem = pcall(world.tick, world, 1)
      log[#log + 1] = { ok or tostring(problem):match "[^\n]*", world:hash() }
    end
    native.validate(world)
    outcomes[compile], stats = log, system:stats()
  end
  assert.same(outcomes.never, outcomes.auto)
  return stats
end

-- Each makes an `each` function whose rows mostly stay in a vector kernel.
local CASES = {
  ["emit, alone and side by side"] = function(world)
    return function(_, cell)
      cell.value = cell.value + cell.n
      if cell.n % 32 < 2 or cell.n % 97 == 0 then world:emit(Ping { n = cell.value }) end
    end
  end,
  ["set and despawn, beside narrow and string stores"] = function()
    return function(entity, cell, narrow)
      narrow.count, narrow.label = narrow.count + 1, narrow.count % 2 == 0 and "even" or "odd"
      if (cell.n + narrow.count) % 90 == 0 then entity:despawn() end
      if cell.n % 100 == 7 then entity:set(Marked { level = narrow.count }) end
    end
  end,
  ["read the rows before and after them"] = function(world, cells)
    return function(_, cell)
      cell.value = cell.value + 1
      if cell.n % 50 == 9 then
        world:emit(Ping { n = 0 })
        cell.seen = cells[cell.n - 1]:get(Cell).value * 100 + cells[cell.n + 1]:get(Cell).value
      end
    end
  end,
  ["change a later row, after many that did not"] = function(world, cells)
    return function(_, cell)
      cell.value = cell.value + 1
      if cell.n % 60 == 0 then
        world:emit(Ping { n = cell.n })
        if cell.n == 420 and cell.value > 3 then cells[425]:get(Cell).value = -50 end
      end
    end
  end,
  ["go on to the interpreter, and change later rows there"] = function(_, cells)
    return function(_, cell, narrow)
      cell.value = cell.value + narrow.count
      if cell.n % 70 == 1 then
        time()
        cells[cell.n]:get(Cell).seen = 1
        if cell.n % 140 == 1 then cells[cell.n + 30]:get(Narrow).count = cell.value % 9 + 1 end
      end
    end
  end,
  ["go on to the interpreter, and remove later rows from the query"] = function(_, cells)
    return function(_, cell)
      cell.value = cell.value + 1
      if cell.n % 70 == 1 then
        time()
        cells[cell.n + 9 + cell.value // 1 | 0]:remove(Narrow)
      end
    end
  end,
  ["go on to the interpreter, and change the inputs"] = function()
    local settings, word = { step = 1 }, "a"
    return function(_, cell, narrow)
      cell.value, narrow.label = cell.value + settings.step, word
      if cell.n % 100 == 0 then
        time()
        if cell.n == 200 then settings = { step = cell.value % 5 } end
        if cell.n == 400 then word = word .. "b" end
        if cell.n == 500 then settings.step = settings.step + 1 end
      end
    end
  end,
  ["raise an error, after others have emitted"] = function(world)
    return function(_, cell)
      cell.value = cell.value + 1
      if cell.n % 40 == 0 then
        world:emit(Ping { n = cell.n })
        if cell.n == 520 and cell.value == 4 then error "stop" end
      end
    end
  end,
  ["despawn an entity that a later row refers to"] = function()
    return function(entity, cell)
      cell.value = cell.value + 1
      if cell.next then cell.seen = cell.seen + 1 end
      if cell.n % 300 == 10 * cell.value then entity:despawn() end
    end
  end,
}

describe("rows that exit from a vector kernel", function()
  for name, make in pairs(CASES) do
    it(name, function()
      assert.equal("vector", play(make).tier)
      play(make, true)
    end)
  end

  it("keep an index of the stored field true", function()
    play(function(world, _, log)
      local index = require("relics.addons.spatial").index2d(world, { component = Cell, fields = { "value", "seen" } })
      world:system("read", { phase = "postUpdate", run = function() log[#log + 1] = #index:circle(0, 0, 900) end })
      return CASES["emit, alone and side by side"](world)
    end)
  end)

  it("leave the rest to the scalar kernel too, if they are most", function()
    local stats = play(function(world)
      return function(_, cell)
        cell.value = cell.value + 1
        if cell.n % 3 ~= 0 then world:emit(Ping { n = cell.n }) end
      end
    end)
    assert.same({ "scalar", 0 }, { stats.tier, stats.exits })
  end)
end)
