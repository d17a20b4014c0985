-- The inspector's server, and its page in a browser.
local helper = require "tests.spec.network.helper"
local inspector = require "relics.addons.inspector"
local json = require "relics.json"
local relics = require "relics"
local shell = require "tests.support.shell"
local field = relics.field

local Position = relics.component("Position", { x = 0, y = field.i16() })
local Name = relics.component("Name", { name = "" })
local Mixed =
  relics.component("Mixed", { big = field.i64(), pal = field.entity(), size = field.f32 { 1, 2 }, notes = {} })
local Likes = relics.relationship("Likes", { fields = { much = 0 } })

after_each(helper.reset)

describe("the inspector's server", function()
  local world, server, folder, base, token

  local function post(route, body, ...)
    local path = shell.write(folder .. "/body", type(body) == "string" and body or json.encode(body))
    return helper.fetch(
      base .. "api/" .. route,
      "-H",
      "Authorization: Bearer " .. token,
      "--data-binary",
      "@" .. path,
      ...
    )
  end

  local function call(route, body)
    local status, answer = post(route, body or {})
    assert.equal(200, status, answer)
    return json.decode(answer)
  end

  before_each(function()
    world, folder = helper.world(), helper.folder()
    server = helper.keep(inspector.serve(world, { port = 0, relics = folder .. "/relics" }))
    base, token = server:url():match "^(http://127.0.0.1:%d+/)%?token=(%x+)$"
  end)

  it("needs its token, its own host and its own origin", function()
    assert.equal(32, #token)
    assert.not_equal(token, helper.keep(inspector.serve(world, { port = 0 })):url():match "%x+$")
    local status, page, headers = helper.fetch(server:url())
    assert.equal(200, status)
    assert.matches("Content%-Security%-Policy: default%-src 'none'; script%-src 'nonce%-%x+'", headers)
    assert.not_matches("src=", page)
    assert.equal(403, (helper.fetch(base)))
    assert.equal(403, (helper.fetch(base .. "?token=" .. ("0"):rep(32))))
    assert.equal(403, (helper.fetch(base .. "api/step", "--data", "{}")))
    assert.equal(403, (post("step", {}, "-H", "Host: evil.example:" .. server:port())))
    assert.equal(403, (post("step", {}, "-H", "Host: 127.0.0.1.evil.example")))
    assert.equal(403, (post("step", {}, "-H", "Origin: http://127.0.0.1:1")))
    assert.equal(403, (post("step", {}, "-H", "Origin: null")))
    assert.is_false(call("overview").paused)
    assert.equal(200, (post("overview", {}, "-H", "Origin: " .. base:sub(1, -2))))
  end)

  it("answers while another connection stays silent", function()
    local program = "import socket, sys, time; s = socket.create_connection(('127.0.0.1', sys.argv[1])); "
    local silent = helper.start("python3", "-uc", program .. "print('in'); time.sleep(60)", server:port())
    helper.await(function() return silent:output() == "in\n" end)
    assert.equal(0, call("overview").entities)
  end)

  it("refuses malformed requests with a reason", function()
    assert.equal(404, (post("eval", {})))
    assert.equal(405, (helper.fetch(base .. "api/step?token=" .. token)))
    assert.equal(413, (post("edit", (" "):rep(1024 * 1024 + 1))))
    for _, case in ipairs {
      { "entities", "{" },
      { "entities", "7" },
      { "entities", { offset = -1 } },
      { "entities", { search = {} } },
      { "entity", { id = "1" } },
      { "points", { type = "Name", x = "name", y = "name" } },
      { "save", { name = "../outside" } },
      { "load", { name = "absent" } },
    } do
      local status, answer = post(table.unpack(case))
      assert.equal(400, status, case[1])
      assert.is_string(json.decode(answer).error)
    end
  end)

  it("edits every kind of field, and reads no text as code", function()
    local pal = world:spawn()
    local entity = world:spawn(Position, Name, Mixed, Likes(pal))
    local function edit(type, name, text, target)
      return post("edit", { id = entity:id(), type = type, field = name, text = text, target = target })
    end
    edit("Name", "name", "os.exit(1)")
    edit("Mixed", "big", "9007199254740993")
    edit("Mixed", "pal", tostring(pal:id()))
    edit("Mixed", "size", "[3, 4.5]")
    edit("Mixed", "notes", '{"a": [1]}')
    edit("Likes", "much", "0.25", pal:id())
    assert.equal(400, (edit("Position", "x", "os.exit(1)")))
    assert.equal(400, (edit("Position", "y", "1.5")))
    assert.equal(400, (edit("Position", "z", "1")))
    assert.same({
      Position = { x = 0, y = 0 },
      Name = { name = "os.exit(1)" },
      Mixed = { big = 9007199254740993, pal = pal:id(), size = { 3, 4.5 }, notes = { a = { 1 } } },
    }, entity:export().components)
    assert.equal(0.25, entity:get(Likes, pal).much)
    edit("Mixed", "pal", "")
    assert.is_nil(entity:get(Mixed).pal)
  end)

  it("locks a field that its text would not bring back", function()
    local notes = { print }
    notes[2] = notes
    local parts = call("entity", { id = world:spawn(Mixed { notes = notes }, Name { name = "\xff" }):id() }).parts
    local locked = {}
    for _, part in ipairs(parts) do
      for _, shown in ipairs(part.fields) do
        locked[shown.name] = shown.locked and shown.text or nil
      end
    end
    assert.same({ notes = "[null,null]", name = "\u{FFFD}" }, locked)
  end)

  it("pages, searches and samples 100,000 entities", function()
    local root = world:spawn(Name { name = "Root" })
    world:spawnMany(99999, Position { x = 2, y = -3 }, relics.ChildOf(root))
    local last = call("entities", { offset = 99990 })
    assert.same({ 100000, 10 }, { last.total, #last.rows })
    assert.equal(root:id(), call("entities", { search = "rOO" }).rows[1].id)
    assert.equal(99999, call("entities", { search = "position" }).total)
    assert.same({ last.rows[3] }, call("entities", { search = tostring(last.rows[3].id) }).rows)
    assert.equal(99999, call("entities", { roots = true }).rows[1].children)
    assert.equal(49, #call("entities", { parent = root:id(), offset = 99950 }).rows)
    assert.is_true(call("entity", { id = root:id() }).graph.cut)
    local _, points = post("points", { type = "Position", x = "x", y = "y" })
    local total, _, x, y = ("dddd"):unpack(points)
    assert.same({ 99999, 2, -3, 20000 }, { total, x, y, (#points - 8) / 24 })
  end)

  it("lists the names in the schedule that match nothing", function()
    assert.same({}, call("overview").unmatched)
    world:system("move", { before = "mvoe", run = type })
    world:pause "paly"
    local unmatched = call("overview").unmatched
    assert.same({ 2, "mvoe", "paly" }, { #unmatched, unmatched[1].name, unmatched[2].name })
  end)

  it("holds a host that asks, and pauses the systems of one that does not", function()
    local runs = 0
    world:system("count", { run = function() runs = runs + 1 end })
    world:system("off", { group = "menu", run = function() end })
    world:pause "menu"
    local function play(asks)
      for _ = 1, 3 do
        if not (asks and server:holding()) then world:tick(1) end
      end
      return runs
    end
    for _, asks in ipairs { false, true } do
      runs = 0
      call("pause", { paused = true })
      assert.equal(0, play(asks))
      call "step"
      assert.equal(1, play(asks))
      call("pause", { paused = false })
      assert.equal(4, play(asks))
    end
    assert.is_true(world:paused "menu")
    assert.equal(8, #call("overview").systems[1].history)
  end)
end)

describe("the inspector's page", function()
  it("works in Chromium, on a game of 100,000 entities", function()
    local game = helper.start(
      "sh",
      "-c",
      'game=$PWD/$2; cd "$0" && exec "$1" --run "$game" --inspect 0',
      helper.folder(),
      shell.interpreter,
      "tests/spec/network/town.lua"
    )
    local url = helper.await(function() return game:output():match "http://%S+token=%x+" end)
    assert.same({ "passed\n", 0 }, { helper.python("browser.py", url):finish() })
  end)
end)
