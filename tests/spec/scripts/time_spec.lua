-- Timers and tasks across reloads.
local Project = require "tests.spec.scripts.helper"

local project, world

before_each(function()
  project = Project.new()
  world = project.world
end)

after_each(function() project:close() end)

local function looping(word, pause)
  return ("world:start(function() while true do %s say %q end end) "):format(pause or "relics.wait()", word)
end

describe("a reload", function()
  it("replaces the tasks that the script started as it loaded, and keeps the others", function()
    local once = ("world:once('k', function() %s end) "):format(looping "once")
    project:use(("world:start(function() %s end)"):format(looping "old") .. once)
    assert.equal("old once", project:tick())
    project:reload(looping "new" .. once)
    assert.equal("once new", project:tick())
    world:unuse(project:path "game")
    assert.same({ "once", 1 }, { project:tick(), world:stats().tasks })
  end)

  it("that is refused leaves the old tasks as they were, and takes back the new ones and their timers", function()
    local top = "local E = relics.event 'E$'"
    project:use(looping "old" .. looping("heard", "relics.waitFor(E)") .. "world:after(1, E)", top)
    local hash = world:hash()
    project:refuse({ "oops" }, looping "new" .. "world:after(0, E) world:emit(E) error 'oops'", top)
    assert.equal(hash, world:hash())
    assert.same({ "old heard", 2 }, { project:tick(), world:stats().tasks })
  end)

  it("closes the tasks of a version that goes or is refused, with its clean-ups", function()
    local function guarded(word)
      local text = "world:start(function() local _ <close> = setmetatable({}, { __close = speaker %q }) %s end) "
      return text:format(word, "relics.wait(9)")
    end
    project:use(guarded "old")
    project:refuse({ "oops" }, guarded "refused" .. "error 'oops'")
    assert.same({ "refused", 1 }, { project:said(), world:stats().tasks })
    project:reload(guarded "new")
    assert.same({ "old", 1 }, { project:said(), world:stats().tasks })
    world:unuse(project:path "game")
    assert.same({ "new", 0 }, { project:said(), world:stats().tasks })
  end)

  describe("that changes an event", function()
    local BODY = "world:observe(E, function(e) say(tostring(e)) end) "

    before_each(function()
      project:use(BODY, "local E = relics.event('E$', { a = 1.5, gone = '' })")
      world:after(1, project:type "E" { a = 2.5, gone = "kept" })
    end)

    it("converts the events of waiting timers", function()
      project:reload(BODY, "local E = relics.event('F$', { b = field.f32(0, { was = 'a' }), c = '!' }, { was = 'E$' })")
      assert.matches('{ b = 2.5, c = "!" }', project:tick(), 1, true)
    end)

    it("restores them if it is refused", function()
      project:refuse({ "oops" }, "error 'oops'", "local E = relics.event('E$', { c = 'new' })")
      project:refuse({ "E$.a" }, BODY, "local E = relics.event('E$', { a = field.i32() })")
      assert.matches('{ a = 2.5, gone = "kept" }', project:tick(), 1, true)
    end)
  end)
end)
