-- What reloads and refusals do to globals, and to the tables of modules that have not changed.
local Project = require "tests.spec.scripts.helper"

local project, world

--- Evaluates an expression in which `$` is the project's suffix, as in its scripts.
local function value(expression) return assert(load("return " .. expression:gsub("%$", project.suffix)))() end

local function run(text) assert(load((text:gsub("%$", project.suffix))))() end

before_each(function()
  project = Project.new()
  world = project.world
end)
after_each(function()
  project:close()
  for name in pairs(_G) do
    if name:find(project.suffix .. "$") then rawset(_G, name, nil) end
  end
end)

describe("a refused reload", function()
  it("takes back globals, at any depth, and metatables", function()
    project:use "function f$() return 1 end A$ = { deep = { n = 1 }, list = { 1, 2 } } B$ = 0.0"
    local a = value "A$"
    project:refuse(
      { "no" },
      [[
      function f$() return 2 end NEW$ = true B$ = 0
      A$.deep.n = 2 table.remove(A$.list, 1) setmetatable(A$.deep, {}) A$.deep = nil A$ = nil error "no"]]
    )
    assert.is_true(value "A$" == a and value "NEW$" == nil and getmetatable(a.deep) == nil)
    assert.same({ 1, { deep = { n = 1 }, list = { 1, 2 } }, "float" }, { value "f$()", a, value "math.type(B$)" })
  end)

  it("takes back changed and unchanged modules, their variables, and Lua's libraries", function()
    project:write("edited$", "return { inner = { n = 1 }, f = function() return 1 end }")
    project:write("bus$", "local all, n = {}, 0 return { on = function(f) n = n + 1 all[n] = f return n, #all end }")
    local top = "local edited, bus = require 'edited$', require 'bus$'"
    project:use("", top)
    local edited, upper = value "require 'edited$'", string.upper
    world:resources().f = edited.f
    project:write("edited$", "return { inner = { n = 2 }, added = true, f = function() return 2 end }")
    project:refuse({ "no" }, "bus.on(print) bus.extra = 1 string.upper = print error 'no'", top)
    assert.same({ 1, 1, 1 }, { edited.inner.n, edited.f(), world:resources().f() })
    assert.is_true(edited.added == nil and value "require('bus$').extra" == nil and string.upper == upper)
    assert.same({ 1, 1 }, { value "require('bus$').on(print)" })
    project:reload("", top)
    assert.same({ 2, 2, true }, { edited.inner.n, world:resources().f(), edited.added })
  end)

  it("leaves none of its code in the resources, as the error handler, or to run after the tick", function()
    local body = [[
      local all = world:resources()
      all.f, all.api, all.n = speaker "X", { f = speaker "X" }, "X"
      all.hooks = all.hooks or {} table.insert(all.hooks, speaker "X")
      world:system("s", { run = function() all.f() all.api.f() say(#all.hooks) error "stop" end })
      world:onError(speaker "error-X") world:afterTick(speaker "after-X")]]
    project:use((body:gsub("X", "old")))
    project:refuse({ "no" }, body:gsub("X", "new") .. " error 'no'")
    assert.same({ "old old 1 error-old after-old", "new" }, { project:tick(), world:resources().n })
  end)

  it("lets the failed version's clean-ups find what it did", function()
    local body = "N$ = (N$ or 0) + 1 world:onUnload(function() say(N$) N$ = N$ - 1 CLEANED$ = true end)"
    project:use(body)
    project:refuse({ "no" }, body .. " error 'no'")
    assert.same({ "2", 1, true }, { project:said(), value "N$", value "CLEANED$" })
  end)

  it("of a script that another one uses takes back only that script's changes", function()
    local child = project:script("child", "A$ = 'child' function f$() end error 'no'")
    project:use(("A$ = 'parent' function g$() end pcall(world.use, world, %q)"):format(child))
    assert.is_true(value "A$" == "parent" and value "f$" == nil and value "g$" ~= nil)
    project:reload ""
    assert.is_nil(value "g$")
  end)
end)

describe("a reload", function()
  local function wrapper(letter, name)
    return ("local before = NAME function NAME() return before() .. '%s' end"):format(letter):gsub("NAME", name or "f$")
      .. ""
  end

  it("keeps the data in globals, and drops the functions that are no longer defined", function()
    local body = "LOADS$ = (LOADS$ or 0) + 1 STATE$ = STATE$ or { f = function() end }"
    project:use(body .. " DATA$ = {} function gone$() end")
    local state = value "STATE$"
    project:reload(body)
    assert.is_true(value "LOADS$" == 2 and value "STATE$" == state and state.f ~= nil and value "DATA$" ~= nil)
    assert.is_nil(value "gone$")
  end)

  it("wraps a function once, in a global, a library, a nested table or a module", function()
    run "function f$() return '' end string.f$ = f$ engine$ = { audio = { f = f$ } }"
    project:write("m$", "return { f = function() return '' end }")
    local names = { "f$", "string.f$", "engine$.audio.f", "m.f" }
    for _, letter in ipairs { "a", "b", "c" } do
      local body = "local m = require 'm$'"
      for _, name in ipairs(names) do
        body = body .. " " .. wrapper(letter, name)
      end
      project:use(body)
      project:refuse({ "no" }, body .. " error 'no'")
      assert.equal(letter:rep(4), value "f$() .. string.f$() .. engine$.audio.f() .. require('m$').f()")
    end
    world:unuse(project:path "game")
    assert.equal("", value "f$() .. string.f$() .. engine$.audio.f() .. require('m$').f()")
    run "string.f$ = nil"
  end)

  it("does the same in the library's modules, and in one that the host has preloaded", function()
    run "package.preload.engine$ = function() return { f = function() return '' end } end"
    run "require('relics.json').f$ = function() return '' end"
    local top = "local engine, json = require 'engine$', require 'relics.json'"
    for _, letter in ipairs { "a", "b" } do
      local body = wrapper(letter, "engine.f") .. " " .. wrapper(letter, "json.f$")
      project:use(body, top)
      project:refuse({ "no" }, body .. " relics.deleteRelic = nil error 'no'", top)
      assert.equal(letter:rep(2), value "require('engine$').f() .. require('relics.json').f$()")
    end
    assert.is_function(value "require('relics').deleteRelic")
    run "require('relics.json').f$, package.preload.engine$ = nil"
  end)

  it("keeps the order of several scripts' wrappers", function()
    local function write(name, letter) return project:script(name, letter and wrapper(letter) or "") end
    project:use "function f$() return '0' end"
    world:use(write("one", "a"))
    world:use(write("two", "b"))
    write("one", "c")
    assert.same({ 1, "0cb" }, { world:reload(), value "f$()" })
    project:reload "function f$() return '1' end"
    assert.equal("1cb", value "f$()")
    write("two", "d")
    assert.same({ 1, "1cd" }, { world:reload(), value "f$()" })
    write("one", "e")
    write("two", "f")
    assert.same({ 2, "1ef" }, { world:reload(), value "f$()" })
    world:unuse(project:path "one")
    assert.equal("1f", value "f$()")
    write "two"
    assert.same({ 1, "1" }, { world:reload(), value "f$()" })
  end)

  it("tells a module's wrapper from that of its script, whoever wrote the function", function()
    run "function f$() return '' end"
    project:write("hook$", "return function(letter) local f = f$ function f$() return f() .. letter end end")
    project:write("m$", "require 'hook$' 'a'")
    project:use "require 'm$' require 'hook$' 'b'"
    project:reload "require 'm$' require 'hook$' 'c'"
    assert.equal("ac", value "f$()")
    project:write("m$", "require 'hook$' 'd'")
    assert.same({ 1, "dc" }, { world:reload(), value "f$()" })
  end)

  it("wraps the new function of a module that has changed", function()
    project:write("m$", "return { f = function() return '0' end }")
    project:use(wrapper("a", "m.f"), "local m = require 'm$'")
    world:use(project:script("two", wrapper("b", "m.f"), "local m = require 'm$'"))
    project:write("m$", "return { f = function() return '1' end }")
    assert.same({ 2, "1ab" }, { world:reload(), value "require('m$').f()" })
  end)

  it("takes a script's handlers out of an unchanged module, and leaves those of other modules", function()
    project:write(
      "bus$",
      [[
      local list, set = {}, {}
      local function emit() local text = "" for _, f in ipairs(list) do text = text .. f() end
        for f in pairs(set) do text = text .. f() end return text end
      return { on = function(f) table.insert(list, f) end, add = function(f) set[f] = true end, emit = emit }]]
    )
    project:write("api$", "local bus = require 'bus$' return function(f) bus.on(f) end")
    project:write("far$", "require 'api$'(function() return 'far' end)")
    local body =
      "local bus = require 'bus$' bus.on(function() return 'X' end) require 'far$' bus.add(function() return 'X' end)"
    project:use((body:gsub("X", "1")))
    project:reload((body:gsub("X", "2")))
    assert.equal("far22", value "require('bus$').emit()")
  end)

  describe("of code behind a flag", function()
    local guards = {
      "if not P$ then P$ = true\nCODE\nend",
      "if P$ then return end\nP$ = true\nCODE",
      "if not rawget(_G, 'P$') then\nCODE\nrawset(_G, 'P$', true) end",
      "P$ = (P$ or 0) + 1\nif P$ == 1 then\nCODE\nend",
      "local first = not P$\nP$ = true\nif first then\nCODE\nend",
      "local all = world:resources()\nif not all.done then all.done, all.n = true, 1\nCODE\nend",
      "local function install()\nCODE\nreturn true end\nP$ = P$ or install()",
      "if not package.loaded['flag$'] then package.loaded['flag$'] = true\nCODE\nend",
    }
    for _, guard in ipairs(guards) do
      it("keeps what is still defined, after " .. guard:gsub("\n", " "), function()
        run "function f$() return '' end bus$ = { list = {} }"
        local function body(...) return (guard:gsub("CODE", table.concat({ ... }, "\n"))) end
        local handler = "table.insert(bus$.list, function() return 'h' end)"
        project:use(body(wrapper "a", "function g$() return 1 end", "function gone$() end", handler))
        for _, letter in ipairs { "a", "b" } do
          local text = body("-- function gone$() end", handler, "function g$() return 2 end", wrapper(letter))
          project:refuse({ "no" }, "say(g$()) error 'no'\n" .. text)
          project:reload("say(g$())\n" .. text)
          assert.same({ "a", "1 1", 1 }, { value "f$()", project:said(), value "#bus$.list" })
          assert.is_nil(value "gone$")
        end
        project:reload(body "")
        assert.same({ "", 0, true }, { value "f$()", value "#bus$.list", value "g$ == nil" })
      end)
    end

    it("keeps a function that is defined outside the guard, or by a module with a flag of its own", function()
      run "function f$() return '' end function g$() return '' end"
      project:write(
        "m$",
        "local done\nreturn function() if done then return end done = true\n" .. wrapper("m", "g$") .. "\nend"
      )
      local body =
        "require 'm$'()\nlocal function mine() return OLD$() .. 'a' end\nif not OLD$ then OLD$ = f$ f$ = mine end"
      for _ = 1, 3 do
        project:use(body)
        assert.equal("am", value "f$() .. g$()")
      end
      world:unuse(project:path "game")
      project:use(body)
      assert.equal("am", value "f$() .. g$()")
    end)

    it("keeps what is given to a function that ignores a second call", function()
      project:write(
        "m$",
        [[
        local M = { seen = {}, list = {} }
        function M.once(key, f) if M.seen[key] then return end M.seen[key] = true f() end
        function M.on(key, f) if not M.seen[key] then M.seen[key] = true table.insert(M.list, f) end end
        return M]]
      )
      local body = "m.once('a', function()\nfunction f$() return 1 end\nend)\nm.on('b', function() end)"
      for _ = 1, 3 do
        project:use(body, "local m = require 'm$'")
        assert.same({ 1, 1 }, { value "f$()", value "#require('m$').list" })
      end
      project:reload ""
      assert.same({ true, 0 }, { value "f$ == nil", value "#require('m$').list" })
    end)

    it("clears a module's flag along with the variable that it stands for", function()
      local text = [[
        local M, data = {}, nil
        function M.get() if not M.ready then M.ready = true data = { N } end return data[1] end
        function M.start() if not M.started then M.started = true end end
        return M]]
      project:write("m$", (text:gsub("N", "1")))
      project:use "require 'm$'"
      run "require('m$').get() require('m$').start()"
      project:write("m$", (text:gsub("N", "2")))
      assert.same({ 1, 2, true }, { world:reload(), value "require('m$').get()", value "require('m$').started" })
    end)

    it("updates a module that keeps itself in a global", function()
      for n = 1, 3 do
        project:write("m$", ("G$ = G$ or {}\nlocal M = G$\nfunction M.f() return %d end\nreturn M"):format(n))
        project:use "require 'm$' world:once('k', function() world:resources().f = G$.f end)"
        assert.same({ n, n }, { value "require('m$').f()", world:resources().f() })
      end
    end)

    it("runs it anew, and once, if the flag is cleared", function()
      run "function f$() return '' end bus$ = { list = {} }"
      for _, letter in ipairs { "a", "b", "c" } do
        run "P$ = nil"
        project:use("if not P$ then P$ = true\n" .. wrapper(letter) .. "\ntable.insert(bus$.list, function() end) end")
        assert.same({ letter, 1 }, { value "f$()", value "#bus$.list" })
      end
    end)

    it("does not take a setting for a flag", function()
      project:use "ON$ = true\nif ON$ then function f$() end end"
      project:reload "ON$ = false\nif ON$ then function f$() end end"
      assert.is_nil(value "f$")
    end)

    it("keeps a table's functions while the file has them", function()
      local top = "E$ = E$ or { a = function() return 1 end, B }"
      project:use("function E$.c() return 1 end\nfunction E$.d() end", (top:gsub("B", "b = function() end")))
      world:resources().c = value "E$.c"
      for n = 2, 3 do
        project:reload(("say(E$.a())\nfunction E$.c() return %d end"):format(n), (top:gsub("B", "")))
        assert.same({ "1", n, true }, { project:said(), world:resources().c(), value "E$.b == nil and E$.d == nil" })
      end
    end)
  end)

  it("redefines the functions of a table that has since been locked", function()
    run "api$ = {}"
    local lock = "\nsetmetatable(api$, { __newindex = function() error 'locked' end })"
    project:use("function api$.f() return 1 end\nfunction api$.g() end" .. lock)
    world:resources().f = value "api$.f"
    project:reload("function api$.f() return 2 end" .. lock)
    assert.same({ 2, 2, true }, { value "api$.f()", world:resources().f(), value "api$.g == nil" })
  end)

  it("leaves a handler in a list that keeps a count, for the script to take out by its id", function()
    project:write(
      "bus$",
      [[
      local all, n = {}, 0
      return { on = function(f) n = n + 1 all[n] = f return n end, off = function(id) all[id] = false end,
        emit = function() for id = 1, n do if all[id] ~= false then all[id]() end end end }]]
    )
    for _, text in ipairs { "a", "b", "c" } do
      project:use(
        ("local id = bus.on(speaker %q) world:onUnload(function() bus.off(id) end)"):format(text),
        "local bus = require 'bus$'"
      )
      run "require('bus$').emit()"
      assert.equal(text, project:said())
    end
  end)

  it("keeps a list of handlers in step with a list of their names", function()
    project:write(
      "m$",
      [[
      local M = { names = {}, list = {} }
      function M.on(f) table.insert(M.names, 'n') table.insert(M.list, f) end
      return M]]
    )
    project:use "require('m$').on(function() end)"
    project:reload "require('m$').on(function() return 1 end)"
    assert.same({ 2, 2 }, { value "#require('m$').names", value "#require('m$').list" })
  end)

  it("gives a function that the game has stored the global's new code", function()
    project:use "function f$() return 1 end world:once('k', function() world:resources().f = f$ end)"
    project:reload "function f$() return 2 end"
    assert.equal(2, world:resources().f())
  end)
end)
