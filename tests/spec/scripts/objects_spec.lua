-- A reload reaches the objects, closures and coroutines that a game keeps.
local Project = require "tests.spec.scripts.helper"
local relics = require "relics"

local Holder = relics.component("objects.Holder", { value = relics.field.any(), n = 0 })

local project, world, game
before_each(function()
  project = Project.new()
  world, game = project.world, project.world:resources()
end)
after_each(function() project:close() end)

--- Starts a game with the module `m`, and returns what that gives.
local function start(text, body)
  project:write("m$", text)
  project:use(body or "", "local m = require 'm$'")
  return package.loaded["m" .. project.suffix]
end

local function edit(text)
  project:write("m$", text)
  assert.same({ 1 }, { world:reload() })
end

describe("a module's tables", function()
  it("keep their identity, and have what the new file has", function()
    local m = start "local M = { gone = 1, deep = { speed = 1, old = print } } M.deep.top = M return M"
    local deep = m.deep
    edit "local M = { deep = { speed = 2 }, added = {} } M.added.deep = M.deep function M.me() return M end return M"
    assert.equal(m, package.loaded["m" .. project.suffix])
    assert.is_true(m.deep == deep and m.added.deep == deep and m.me() == m and m.gone == nil)
    assert.same({ speed = 2 }, deep)
  end)

  it("give instances the new methods of exported, private and base classes", function()
    local text = [[
      local Base = {} Base.__index = Base
      local Hidden = setmetatable({}, Base) Hidden.__index = Hidden
      function Base:word() return "WORD" end
      function Hidden.__len() return #"WORD" end
      function Hidden:WORD() end
      return { new = function() return setmetatable({}, Hidden) end }]]
    local m = start((text:gsub("WORD", "one")))
    local first = m.new()
    edit((text:gsub("WORD", "three")))
    assert.same({ "three", 5 }, { first:word(), #first })
    assert.is_true(first.one == nil and first.three ~= nil and getmetatable(m.new()) == getmetatable(first))
  end)

  it("keep what the game has written, except where the edit is", function()
    local text = "local n = 0 return { score = 0, lives = %d, seen = {}, bump = function() n = n + 1 return n end }"
    local m = start(text:format(3))
    m.score, m.lives, m.seen[1], m.extra = 70, 1, "orc", m.bump()
    edit(text:format(5))
    assert.same({ 70, 5, { "orc" }, 1, 1 }, { m.score, m.lives, m.seen, m.extra, m.bump() })
  end)

  it("lose what other loads wrote, since those are repeated", function()
    local m = start("return { list = { 'own' }, n = 0 }", "table.insert(m.list, 'added') m.n = m.n + 1")
    edit "return { list = { 'own' }, n = 0 } -- edited"
    assert.same({ list = { "own", "added" }, n = 1 }, m)
  end)

  it("are not mixed up when an alias moves", function()
    local text = "local s = { idle = { n = 1 }, walk = { n = 2 } } s.idle.next = s.X return { states = s, first = s.X }"
    local m = start((text:gsub("X", "idle")))
    local idle, walk = m.states.idle, m.states.walk
    edit((text:gsub("X", "walk")))
    assert.is_true(m.states.idle == idle and m.states.walk == walk and m.first == walk and idle.next == walk)
    assert.same({ 1, 2 }, { idle.n, walk.n })
  end)

  it("go by name in a list, and are new in an unnamed one that has another length", function()
    local m = start "return { { name = 'axe', n = 1 }, { name = 'bow', n = 2 }, path = { { x = 1 } } }"
    local axe, step = m[1], m.path[1]
    edit "return { { name = 'bow', n = 2 }, { name = 'axe', n = 9 }, path = { { x = 0 }, { x = 1 } } }"
    assert.is_true(m[2] == axe and axe.n == 9 and step.x == 1 and m.path[1].x == 0)
  end)

  it("leave no hole in a list that the game and the edit have both changed", function()
    local m = start "return { 1, 2, 3 }"
    m[4] = 4
    edit "return { 1, 2 }"
    assert.same({ 1, 2 }, m)
  end)

  it("stay the keys that they were", function()
    local text = "local M = { red = {} } M.cost = { [M.red] = %d } return M"
    local m = start(text:format(1))
    local red = m.red
    edit(text:format(2))
    assert.is_true(m.cost[red] == 2 and next(m.cost, (next(m.cost))) == nil)
  end)

  it("do not include those of other modules, or of the game", function()
    project:write("other$", "return { inner = { n = 1 } }")
    local m = start "return { a = require('other$').inner, b = {} }"
    local other, mine = m.a, { n = 5 }
    m.b = mine
    edit "return { a = { n = 2 }, b = { n = 3 } }"
    assert.same({ 1, 2, 5 }, { other.n, m.a.n, mine.n })
  end)

  it("are one copy for scripts that share them, even if only one is reloaded", function()
    local m = start "return { n = 1 }"
    world:use(
      project:script("second", "world:system('s', { run = function() say(m.n) end })", "local m = require 'm$'")
    )
    project:write("m$", "return { n = 2 }")
    assert.equal(1, world:reload(project:path "game"))
    assert.same({ "2", 2 }, { project:tick(), m.n })
  end)

  it("are one copy for modules that require each other", function()
    project:write("back$", "local m = require 'm$' return { get = function() return m end }")
    local text = "local M = { n = %d } package.loaded[...] = M M.back = require 'back$' return M"
    local m = start(text:format(1))
    edit(text:format(2))
    assert.is_true(m.n == 2 and m.back.get() == m and package.loaded["m" .. project.suffix] == m)
  end)

  it("keep their identity if the host required the module first, or a system did later", function()
    local early = dofile(project:write("m$", "return { inner = { n = 1 } }"))
    package.loaded["m" .. project.suffix] = early
    project:write("late$", "return { inner = { n = 1 } }")
    project:use [[
      require "m$"
      world:system("s", { run = function() world:resources().late = require("late$").inner end })]]
    project:tick()
    local inner = early.inner
    project:write("late$", "return { inner = { n = 3 } }")
    edit "return { inner = { n = 2 } }"
    assert.same({ 2, 3 }, { inner.n, game.late.n })
  end)
end)

describe("stored code", function()
  local TEXT = [[
    local M, BONUS, count = {}, N00, 0
    local function helper() return N0 end
    function M.base() return N end
    function M.make() return function() count = count + 1 return M.base() + helper() + BONUS, count end end
    function M.loop() local base = M.base while true do coroutine.yield(base() + helper()) end end
    return M]]
  local function version(n) return (TEXT:gsub("N(0*)%f[%W]", n .. "%1")) end

  it("is the new function, in resources, fields, keys and the game's own systems", function()
    local m = start(
      version(1),
      "world:once('s', function() local f = m.base world:system('s', { run = function() say(f()) end }) end)"
    )
    local entity = world:spawn(Holder { value = m.base })
    game.deep = { { call = m.base }, [m.base] = "key" }
    for n = 2, 3 do
      edit(version(n))
      assert.same({ n, n, "key" }, { entity:get(Holder).value(), game.deep[1].call(), game.deep[m.base] })
      assert.equal(tostring(n), project:tick())
    end
  end)

  it("calls new functions and reads new constants from an old closure, which keeps its state", function()
    game.closure = start(version(1)).make()
    assert.same({ 111, 1 }, { game.closure() })
    for n = 2, 3 do
      edit(version(n))
      assert.same({ 111 * n, n }, { game.closure() })
    end
  end)

  it("does the same from a suspended coroutine or a task", function()
    local m = start(
      version(1),
      [[local function task() local f = m.base while true do relics.wait() say(f()) end end
        world:once("t", function() world:start(task) end)]]
    )
    game.wrapped = coroutine.wrap(m.loop)
    assert.same({ 11, "1" }, { game.wrapped(), project:tick() })
    edit(version(2))
    assert.same({ 22, "2" }, { game.wrapped(), project:tick() })
  end)

  it("is the new function in a coroutine that has not started", function()
    game.later = coroutine.wrap(start(version(1)).base)
    edit(version(2))
    assert.equal(2, game.later())
  end)

  it("follows a module that is a function, and a script's own local functions", function()
    local body = "local all = world:resources() all.f = all.f or function() return m() + own() end"
    project:write("m$", "return function() return 1 end")
    project:use(body, "local m = require 'm$' local function own() return 10 end")
    project:write("m$", "return function() return 2 end")
    project:reload(body, "local m = require 'm$' local function own() return 20 end")
    assert.equal(22, game.f())
  end)

  it("is still the old version's in that version's clean-ups", function()
    local body = "world:onUnload(function() say(word()) end)"
    project:use(body, "local function word() return 'old' end")
    project:reload(body, "local function word() return 'new' end")
    assert.equal("old", project:said())
  end)
end)

describe("a script's classes", function()
  local BODY = "local all = world:resources() all.pet = all.pet or setmetatable({}, Pet)"
  local STYLES = {
    ["relics.class"] = "local Pet = relics.class 'Pet$'",
    ["a local"] = "local Pet = {} Pet.__index = Pet",
    ["a global"] = "Pet$ = {} local Pet = Pet$ Pet.__index = Pet",
  }
  after_each(function() rawset(_G, "Pet" .. project.suffix, nil) end)

  for name, head in pairs(STYLES) do
    it("reach their instances, from " .. name, function()
      project:use(
        BODY,
        head .. " Pet.legs = 4 Pet.moods = { calm = { n = 1 } } function Pet.sit() end function Pet.say() return 1 end"
      )
      local calm = game.pet.moods.calm
      project:refuse({ "no" }, BODY .. " error 'no'", head .. " function Pet.say() return 2 end function Pet.run() end")
      assert.is_true(game.pet.say() == 1 and game.pet.legs == 4 and game.pet.sit ~= nil and game.pet.run == nil)
      project:reload(BODY, head .. " Pet.moods = { calm = { n = 3 } } function Pet.say() return 3 end")
      assert.is_true(game.pet.say() == 3 and game.pet.legs == nil and game.pet.sit == nil)
      assert.is_true(game.pet.moods.calm == calm and calm.n == 3)
    end)
  end

  it("change and lose their base", function()
    local bases =
      "local A, B = relics.class 'A$', relics.class 'B$' A.kind, B.kind = 'a', 'b' function A.__len() return 7 end "
    project:use(BODY, bases .. "local Pet = relics.class('Pet$', A)")
    assert.same({ "a", 7 }, { game.pet.kind, #game.pet })
    project:reload(BODY, bases .. "local Pet = relics.class('Pet$', B)")
    assert.same({ "b", 0 }, { game.pet.kind, #game.pet })
    project:reload(BODY, bases .. "local Pet = relics.class 'Pet$'")
    assert.is_nil(game.pet.kind)
  end)

  it("keep the methods that another script has added", function()
    project:use(BODY, "local Pet = relics.class 'Pet$' function Pet.own() return 1 end")
    world:use(project:script("mod", "", "relics.class('Pet$').extra = function() return 5 end"))
    project:reload(BODY, "local Pet = relics.class 'Pet$' function Pet.own() return 2 end")
    assert.same({ 2, 5 }, { game.pet.own(), game.pet.extra() })
  end)
end)

for _, mode in ipairs { "auto", "scalar" } do
  it("a kernel that outlives a reload runs the new code, with compile = " .. mode, function()
    local text = [[
      local M, STEP = { Pet = require("relics").class "Pet$" }, %d
      local function twice(n) return n * %d end
      function M.Pet:speed() return %d end
      function M.make(pet) return function(_, holder) holder.n = holder.n + STEP + twice(10) + pet:speed() end end
      return M]]
    local m = start(text:format(1, 1, 100))
    local each = m.make(setmetatable({}, m.Pet))
    local system = world:system("s", { query = world:query(Holder), each = each, compile = mode })
    world:spawnMany(600, Holder)
    local total = 0
    for n = 1, 3 do
      for _ = 1, 3 do
        world:tick(1)
        total = total + 111 * n
      end
      for _, holder in world:query(Holder):iter() do
        assert(holder.n == total, "a row ran old code")
      end
      assert.equal("compiled", system:stats().mode)
      edit(text:format(n + 1, n + 1, (n + 1) * 100))
    end
  end)
end
