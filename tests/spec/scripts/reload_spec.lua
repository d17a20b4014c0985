-- Using, reloading and unusing scripts and their modules.
local Project = require "tests.spec.scripts.helper"
local relics = require "relics"

local Ping = relics.event "Ping"
local Mark = relics.component("Mark", { n = 0 })
local TYPES = 'local Ping, Mark = relics.lookup "Ping", relics.lookup "Mark"'

local project, world
before_each(function()
  project = Project.new()
  world = project.world
end)
after_each(function() project:close() end)

local function raises(text, ...) assert.matches(text, select(2, pcall(...)), 1, true) end

local function everything(word)
  return (
    ([[
    world:addPhase("WORD", { after = "update" })
    world:system("WORD", { phase = "WORD", run = speaker "WORD" })
    world:observe(Ping, speaker "heard-WORD")
    world:prefab("WORD", Mark { n = 1 })
    world:createIndex("WORD", world:query(Mark))
    world:onUnload(speaker "bye-WORD")
  ]]):gsub("WORD", word)
  )
end

local function assertOnly(word, gone)
  world:emit(Ping {})
  assert.equal(("heard-%s %s"):format(word, word), project:tick())
  assert.same({ word }, world:prefabs())
  assert.equal(0, world:index(word):count())
  raises("unknown_name", world.index, world, gone)
  raises("unknown_name", world.runPhase, world, gone, 1)
end

describe("use", function()
  it("accepts a byte-order mark and a #! line, and counts lines from the top", function()
    local path = project:write("game", "\239\187\191#!/bin/lua\r\nerror 'here'\r\n")
    raises("game.lua:2: here", world.use, world, path)
  end)

  it(
    "names UTF-16 as the cause",
    function() raises("UTF-16", world.use, world, project:write("wide", "\xFF\xFEr\0")) end
  )

  it("takes a #! line that ends in a bare carriage return", function()
    world:use(project:write("old", "#!/bin/lua\rreturn function(world) world:spawn() end"))
    assert.equal(1, world:count())
  end)

  it("names what is wrong with a path or a script", function()
    raises("relics[io]", world.use, world, project:path "absent")
    raises("relics[io]", world.use, world, project.folder)
    raises("relics[bad_argument]", world.use, world, 7)
    raises("must return function(world)", world.use, world, project:write("game", "return {}"))
    raises("relics[unknown_name]", world.unuse, world, "game.lua")
    raises("relics[unknown_name]", world.reload, world, "game.lua")
  end)

  it("leaves the methods' own errors as they are", function()
    raises("game.lua:2: relics[bad_argument]: argument 1 of 'system'", project.use, project, "world:system(7, {})")
    raises("'observe' must be called on a world", project.use, project, "world.observe 'p'")
    raises("'once' must be called on a world", project.use, project, "world.once('key', print)")
  end)

  it("leaves nothing behind if it fails", function()
    raises("oops", project.use, project, everything "a" .. "world:once('k', speaker 'once') error 'oops'", TYPES)
    world:emit(Ping {})
    assert.equal("bye-a", project:tick())
    assert.same({}, world:prefabs())
    assert.equal(0, world:reload())
  end)

  it("knows a script under any spelling of its path", function()
    project:use "world:observe(world, { onSpawn = speaker 'spawn' })"
    world:use(project.folder .. "/.//game.lua")
    world:spawn()
    assert.equal("spawn", project:said())
  end)

  it("is undone by unuse, which keeps entities", function()
    project:use(everything "a" .. "world:spawn 'a'", TYPES)
    world:unuse(project:path "game")
    world:emit(Ping {})
    assert.equal("bye-a", project:tick())
    assert.same({ 1, {}, {} }, { world:count(), world:prefabs(), world:systems() })
  end)

  it("has its clean-ups run by unuse while it still owns things", function()
    project:use(everything "a" .. "world:onUnload(function() say(world:index('a'):count()) end)", TYPES)
    world:unuse(project:path "game")
    assert.equal("0 bye-a", project:said())
  end)

  it("cannot yield, and survives a script that closes the world", function()
    raises("yield", coroutine.wrap(project.use), project, "coroutine.yield()")
    project:use(everything "a", TYPES)
    project:script("game", everything "b" .. "world:close()", TYPES)
    assert.matches("closed", select(2, world:reload()))
  end)
end)

describe("once", function()
  it("runs after a load that worked, and never again", function()
    project:use "world:once('a', speaker 'a') say 'body'"
    assert.equal("body a", project:said())
    project:refuse({ "no" }, "world:once('b', speaker 'b') error 'no'")
    project:reload "world:once('a', speaker 'a') world:once('b', speaker 'b')"
    assert.equal("b", project:said())
  end)

  it("tries again after its function has failed", function()
    project:use ""
    project:refuse({ "game.lua:2: typo" }, "world:once('a', function() error 'typo' end)")
    project:reload "world:once('a', speaker 'a')"
    assert.equal("a", project:said())
  end)

  it("runs at once outside a script, where onUnload does nothing", function()
    world:once("a", function(given) given:spawn() end)
    world:once("a", error)
    assert.equal(1, world:count())
    assert.is_nil(world:onUnload(error))
  end)
end)

describe("reload", function()
  -- After several edits each system and observer exists once, only the newest code runs, and deleted ones stop.
  it("leaves only the newest of everything", function()
    project:use(everything "a", TYPES)
    for version = 1, 3 do
      project:reload(everything "a" .. "--" .. version, TYPES)
    end
    project:reload(everything "b", TYPES)
    assert.equal("bye-a bye-a bye-a bye-a", project:said())
    assertOnly("b", "a")
  end)

  it("takes all of a failed version back", function()
    project:use(everything "a", TYPES)
    local system, index = world:system "a", world:index "a"
    project:refuse({ "game.lua:3:" }, "\nx = = 1")
    project:refuse({ "game.lua:14: late" }, everything "a" .. everything "b" .. "error 'late'", TYPES)
    assert.equal("bye-b bye-a", project:said())
    assertOnly("a", "b")
    assert.equal(system, world:system "a")
    assert.equal(index, world:index "a")
  end)

  it("does nothing for unchanged files, unless one is named", function()
    project:use "say 'ran'"
    assert.equal(0, world:reload())
    assert.equal(1, world:reload(project:path "game"))
    assert.equal("ran ran", project:said())
  end)

  -- A running count in the resources goes on through a reload, and entities are untouched.
  it("keeps entities, resources, pauses, places and clocks", function()
    local body = [[
      world:system("slow", { every = 3, run = function(_, dt) say("slow" .. dt) end })
      world:system("held", { group = "held", run = speaker "held" })
      world:system("count", { run = function() local all = world:resources() all.n = (all.n or 0) + 1 say(all.n) end })
    ]]
    project:use(body)
    world:system("host", { run = function() table.insert(world:resources().log, "host") end })
    world:pause "held"
    local entity = world:spawn(Mark { n = 5 })
    assert.equal("1 host", project:tick())
    project:reload(body .. " ")
    assert.equal("2 host", project:tick())
    project:refuse({ "no" }, body .. "error 'no'")
    assert.equal("slow3.0 3 host", project:tick())
    assert.equal(5, entity:get(Mark).n)
  end)

  it("lets two systems exchange their order", function()
    project:use "world:system('b', { run = speaker 'b' }) world:system('a', { after = { 'b' }, run = speaker 'a' })"
    project:reload "world:system('b', { after = { 'a' }, run = speaker 'b' }) world:system('a', { run = speaker 'a' })"
    assert.equal("a b", project:tick())
  end)

  it("does not let old observers hear what the new script does", function()
    project:use("world:observe(Ping, speaker 'old')", TYPES)
    project:reload("world:observe(Ping, speaker 'new') world:emit(Ping {})", TYPES)
    assert.equal("new", project:said())
  end)

  it("gives back what a failed script replaced, and leaves what others took over", function()
    local function host() table.insert(world:resources().log, "host") end
    world:system("theirs", { run = host })
    world:prefab("theirs", Mark { n = 7 })
    project:use("world:system('taken', { run = speaker 'script' }) world:prefab('taken', Mark)", TYPES)
    project:refuse({ "no" }, "world:system('theirs', { run = print }) world:prefab('theirs') error 'no'")
    world:system("taken", { run = host })
    world:prefab("taken", Mark)
    project:reload "pcall(world.system, world, 'theirs', { phase = 'absent', run = print })"
    assert.equal("host host", project:tick())
    assert.same({ "theirs", "taken" }, world:prefabs())
    assert.equal(7, world:spawn("theirs"):get(Mark).n)
  end)

  it("owns the prefabs that it loads from files, and keeps them through a restore", function()
    local other <close> = relics.newWorld()
    other:prefab("filed", Mark { n = 3 })
    other:savePrefabs(project.folder .. "/prefabs.json")
    project:use(("world:hash() world:loadPrefabs %q"):format(project.folder .. "/prefabs.json"))
    project:refuse({ "no" }, "world:restore(world:snapshot()) error 'no'")
    assert.equal(3, world:spawn("filed"):get(Mark).n)
    project:reload ""
    assert.same({}, world:prefabs())
  end)

  it("is all or nothing over several scripts", function()
    world:use(project:script("one", "world:system('one', { run = speaker 'one' })"))
    world:use(project:script("two", "world:system('two', { run = speaker 'two' })"))
    project:script("one", "world:system('two', { run = speaker 'moved' })")
    project:script("two", "error 'no'")
    assert.is_nil(world:reload())
    assert.equal("one two", project:tick())
    project:script("two", "")
    assert.equal(2, world:reload())
    assert.equal("moved", project:tick())
  end)

  it("follows the scripts that a script uses", function()
    local child = project:script("child", "world:system('child', { run = speaker 'child' }) say 'loaded'")
    project:use(("world:use %q"):format(child))
    project:script("child", "world:system('child', { run = speaker 'grown' })")
    assert.equal(1, world:reload())
    assert.equal("loaded grown", project:tick())
    project:refuse({ "relics[cycle]" }, ("world:use %q"):format(project:path "game"))
    project:reload ""
    assert.equal("", project:tick())
  end)

  it("is busy in a system or a load, and allowed after the tick", function()
    project:use "say(select(2, pcall(world.reload, world)):match 'busy')"
    world:system("probe", {
      run = function()
        raises("relics[busy]", world.reload, world)
        world:afterTick(function() assert.equal(1, world:reload(project:path "game")) end)
      end,
    })
    assert.equal("busy busy", project:tick())
  end)

  it("runs every clean-up, and reports one that fails", function()
    project:use "world:onUnload(speaker 'a') world:onUnload(function() error 'leak' end) world:onUnload(speaker 'b')"
    project:script("game", "")
    local count, problem = world:reload()
    assert.same({ 1, "b a" }, { count, project:said() })
    assert.matches("leak", problem)
  end)

  it("compiles the new kernel", function()
    local body = "world:system('add', { compile = 'require', query = world:query(Mark), each = function(_, m) %s end })"
    local entity = world:spawn(Mark { n = 3 })
    project:use(body:format "m.n = m.n + 1", TYPES)
    project:tick()
    project:reload(body:format "m.n = m.n * 10", TYPES)
    project:tick()
    assert.same({ 40, "vector" }, { entity:get(Mark).n, world:system("add"):stats().tier })
  end)

  it("leaves memory level over 1,000 reloads", function()
    local body = everything "a" .. "world:system('add', { query = world:query(C), each = function(_, c) c.x = 1 end })"
    local top = TYPES .. " local C = relics.component('C$', { x = 0, f%d = { 'list' }, s = 'text%d' }) require 'm$'"
    top = top .. " local Pet = relics.class 'Pet$' function Pet.n() return C end"
    body = body .. " world:tune() local floor = math.floor function math.floor(n) return floor(n) end"
    local module = "local M = { idle = { n = %d } } function M.make() return function() return M.idle end end return M"
    local function churn(count)
      for round = 1, count do
        project:write("m$", module:format(round))
        project:script("game", body .. (round % 4 == 0 and " error 'no'" or ""), top:format(round % 3, round))
        assert.equal(round % 4 ~= 0, world:reload() == 1)
        project:tick()
      end
      for _ = 1, 4 do
        collectgarbage()
      end
      return collectgarbage "count" * 1024 + world:stats().bytes
    end
    project:write("m$", module:format(0))
    project:use(body .. " world:spawnMany(50, C) world:resources().get = require('m$').make()", top:format(0, 0))
    local warm = churn(60)
    assert.near(warm, churn(1020), 16000)
    assert.equal(1019, world:resources().get().n)
    world:unuse(project:path "game")
  end)
end)

describe("a script's modules", function()
  local BODY = "world:system('s', { run = speaker(require('outer$').word) })"

  before_each(function()
    project:write("inner$", "return 'one'")
    project:write("state$", "return {}")
    project:write("outer$", "return { word = require 'inner$', state = require 'state$' }")
    project:use(BODY)
  end)

  local function loaded(name) return package.loaded[name .. project.suffix] end

  it("are reloaded with what requires them, while the others keep their state", function()
    local state = loaded "state"
    project:write("inner$", "return 'two'")
    assert.equal(1, world:reload())
    assert.equal("two", project:tick())
    assert.equal(state, loaded("outer").state)
    assert.equal(0, world:reload())
  end)

  it(
    "are reported at the script's line if they are missing",
    function() project:refuse({ "game.lua:2: module 'absent' not found" }, "require 'absent'") end
  )

  it("go back after a failure", function()
    local outer = loaded "outer"
    project:write("inner$", "return 'two'")
    project:refuse({ "no" }, BODY .. " error 'no'")
    project:write("inner$", "\nreturn {")
    project:refuse({ "inner$.lua:2:" }, BODY)
    assert.same({ "one", "one" }, { loaded "inner", project:tick() })
    assert.equal(outer, loaded "outer")
  end)

  it("may require each other only by way of package.loaded", function()
    project:write("inner$", "return require('outer$').word")
    project:refuse({ "relics[cycle]", "outer$" }, BODY)
    project:write("outer$", "package.loaded[...] = { word = 'early' } return { word = require 'inner$' }")
    project:reload(BODY)
    assert.equal("early", project:tick())
  end)

  it("reach every world that uses them", function()
    local other <close> = relics.newWorld()
    other:resources().log = {}
    other:use(project:path "game")
    project:write("inner$", "return 'two'")
    assert.same({ 1, 1 }, { world:reload(), (other:reload()) })
    other:tick(1)
    assert.same({ "two" }, other:resources().log)
  end)
end)

describe("a module that is first required after the load", function()
  local BODY = "world:system('s', { run = function() say(require('late$').word) end })"

  before_each(function()
    project:write("inner$", "return 'one'")
    project:write("late$", "return { word = require 'inner$' }")
    project:use(BODY)
  end)

  it("is found beside the script, and reloaded with it", function()
    assert.equal("one", project:tick())
    assert.equal(0, world:reload())
    for _, word in ipairs { "two", "three" } do
      project:write("inner$", ("return '%s'"):format(word))
      assert.not_equal(word, project:tick())
      assert.equal(1, world:reload())
    end
    assert.equal("three", project:tick())
  end)

  it("gives the results and errors that Lua's own require would", function()
    project:reload "world:resources().get = function(name) return pcall(require, name .. '$') end"
    local get = world:resources().get
    project:write("no$", "package.loaded.runs$ = (package.loaded.runs$ or 0) + 1 return false")
    project:write("thrower$", "error { code = 7 }")
    assert.same({ true, false, project:path "no$" }, { get "no" })
    assert.equal(1, package.loaded["runs" .. project.suffix])
    assert.same({ false, { code = 7 } }, { get "thrower" })
    assert.matches("^module 'absent_%d+' not found", (select(2, get "absent")))
  end)

  it("keeps its state until its own file changes", function()
    project:tick()
    package.loaded["late" .. project.suffix].word = "kept"
    project:reload(BODY .. " -- edited")
    assert.equal("kept", project:tick())
  end)

  it("refuses a reload while it is broken, but not once it is deleted", function()
    project:tick()
    project:write("late$", "return {")
    project:refuse({ "late$.lua:1:" }, BODY)
    assert.equal("one", project:tick())
    assert(os.remove(project:path "late$"))
    project:reload ""
  end)

  it("brings back its failed system when it is mended", function()
    project:write("late$", "return {")
    world:onError(function(message) table.insert(world:resources().log, message:match "lua:1:") end)
    assert.same({ "lua:1:", "" }, { project:tick(), project:tick() })
    project:write("late$", "return { word = 'mended' }")
    assert.equal(1, world:reload())
    assert.equal("mended", project:tick())
  end)

  it("belongs to each script whose code requires it, and to no other", function()
    project:write("tools$", "return function() local late = require 'late$' return late.word end")
    world:use(project:script("second", "world:once('x', require 'tools$')"))
    world:use(project:script("third", ""))
    project:tick()
    project:write("inner$", "return 'two'")
    assert.equal(2, world:reload())
  end)
end)

describe("closing a world", function()
  it("runs its scripts' clean-ups once, newest first, while it is still open", function()
    local log = world:resources().log
    project:use(everything "a" .. "world:onUnload(function() say(world:count()) world:close() end)", TYPES)
    world:use(project:script("second", "world:onUnload(speaker 'second') world:observe(world, { onDespawn = error })"))
    world:spawn()
    world:close()
    world:close()
    assert.same({ "second", 1, "bye-a" }, log)
  end)

  it("goes through although a clean-up raises, and then raises its error", function()
    local log = world:resources().log
    project:use "world:onUnload(speaker 'first') world:onUnload(function() error 'stuck' end)"
    raises("stuck", function() local _ <close> = world end)
    assert.same({ "first" }, log)
    raises("closed", world.count, world)
  end)

  it("runs none while it is busy, or when it is only collected", function()
    local log = {}
    project:use "world:onUnload(speaker 'bye') world:system('s', { run = world.close })"
    raises("busy", world.tick, world, 1)
    assert.equal("", project:said())
    do
      local dropped = relics.newWorld()
      dropped:resources().log = log
      dropped:use(project:path "game")
    end
    collectgarbage()
    collectgarbage()
    assert.same({}, log)
  end)
end)
