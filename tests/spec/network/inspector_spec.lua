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

  local function refusal(route, body)
    local status, answer = post(route, body)
    assert.equal(400, status, answer)
    return json.decode(answer).error
  end

  local function ids(page)
    local list = {}
    for i, row in ipairs(page.rows) do
      list[i] = row.id or row.entity.id
    end
    return list
  end

  it("refuses a command that is late, or that was meant for another run", function()
    local status, entity = call "status", world:spawn()
    assert.matches("nothing was done", refusal("despawn", { id = entity:id(), deadline = status.now }))
    assert.matches("restarted", refusal("despawn", { id = entity:id(), session = "earlier" }))
    assert.is_true(entity:alive())
    call("despawn", { id = entity:id(), deadline = status.now + 600, session = status.session })
    assert.is_false(entity:alive())
  end)

  it("edits a table in place, and one member at a time if JSON cannot hold it", function()
    local class, inner, key = {}, { 1.5, "b" }, world:spawn()
    local notes = setmetatable({ inner = inner, [key] = 1, [true] = print }, class)
    local id = world:spawn(Mixed { notes = notes }):id()
    local function change(path, text, more)
      local request = more or {}
      request.id, request.type, request.field, request.path, request.text = id, "Mixed", "notes", path, text
      return request
    end
    assert.matches("one member at a time", refusal("edit", change(nil, "{}")))
    assert.matches("must be a table", refusal("edit", change({ "sinner" }, "3")))
    assert.matches("no longer there", refusal("edit", change({ "sabsent" }, "3")))
    assert.matches("already has", refusal("edit", change({ "sinner" }, "3", { adds = true })))
    call("edit", change({ "sinner" }, '[2, "c", true]'))
    call("edit", change({ "sinner", "j2" }, nil, { removes = true }))
    call("edit", change({ "e" .. key:id() }, "+7"))
    assert.same({ { 2, true }, "float", 7 }, { inner, math.type(inner[1]), notes[key] })
    assert.is_true(world:entity(id):get(Mixed).notes == notes and notes.inner == inner and getmetatable(notes) == class)
  end)

  it("keeps the tables within a table that is edited as one text", function()
    local axe, bow, class = { name = "axe" }, { name = "bow" }, {}
    local kit = { items = { axe, bow }, owner = setmetatable({ hp = 1 }, class) }
    world:resources().kit = kit
    local function edit(items, hp)
      call("edit", { path = { "skit" }, text = json.encode { items = items, owner = { hp = hp } } })
    end
    edit({ { name = "axe" }, { name = "harp" } }, 2)
    edit({ { name = "harp" } }, 3)
    assert.same({ "axe", "harp", 1, 3 }, { axe.name, bow.name, #kit.items, kit.owner.hp })
    assert.is_true(kit.items[1] == bow and getmetatable(kit.owner) == class)
  end)

  it("pages through a large table, and says that it has more keys", function()
    local resources = world:resources()
    resources.list, resources.map = {}, {}
    for i = 1, 5000 do
      resources.list[i], resources.map["key" .. i] = i * 2, i
    end
    local rows = call("resources", { unfolded = { members = { slist = { offset = 4950 }, smap = {} } } }).rows
    assert.same({ "10000", 5000, false }, { rows[1].page.rows[50].text, rows[1].page.total, rows[1].page.more })
    assert.same({ true, true }, { rows[2].locked, rows[2].page.more })
  end)

  it("finds every word in any case, and cuts a title between characters", function()
    local names = { "Élodie ΣΟΦΊΑ", "Жанна", "a" .. ("船"):rep(100) }
    for _, name in ipairs(names) do
      world:spawn(Name { name = name }, Position)
    end
    for search, found in pairs { ["σοφία éLODIE"] = { 1 }, ["жанна\u{3000}posi"] = { 2 }, ["2 élodie"] = {} } do
      assert.same(found, ids(call("entities", { search = search })), search)
    end
    assert.equal("a" .. ("船"):rep(39) .. "…", call("entities", { search = "船" }).rows[1].title)
  end)

  it("answers queries over components and edges, with disabled entities", function()
    local a = world:spawn(Position, Name)
    local b = world:spawn(Position, Likes(a, { much = 2 }))
    world:spawn(Name, Likes(b)):disable()
    for text, found in pairs {
      ["Position, !Name"] = { 2 },
      ['"Name", ?Position'] = { 1, 3 },
      ["Name || Likes, !Disabled"] = { 1, 2 },
      ["Likes"] = { 2, 3 },
      ["(Likes, *), !Likes(2)"] = { 2 },
      ["Likes($this, #1)"] = { 2 },
      ["(Likes, *, $this)"] = { 1, 2 },
      ["Likes(3, $this)"] = { 2 },
    } do
      assert.same(found, ids(call("query", { text = text })), text)
    end
    assert.same({ { entities = { { id = 1 } } }, "2.0" }, call("query", { text = "Likes(1)" }).rows[1].cells)
    assert.is_true(call("query", { text = "Disabled" }).rows[1].entity.disabled)
    for text, cause in pairs {
      ["Position Name"] = "expected ',' at 'Name'",
      ["Position,"] = "at the end",
      ["Position(1)"] = "not a relationship",
      ["(Likes, 99)"] = "no entity 99",
      ["?Name || Position"] = "optional",
      [("Name,"):rep(32) .. "Name"] = "at most 32 terms",
    } do
      assert.matches(cause, refusal("query", { text = text }), 1, true)
    end
  end)

  it("sorts as a plain sort does, with ties by id and missing values last", function()
    local all = {}
    for i = 1, 3000 do
      local big, name = (1 << 60) + i * 7919 % 500, ("n%d"):format(i * 31 % 700)
      local entity = world:spawn(Position { x = i % 9 > 0 and i * 13 % 1000 or 0 / 0 }, Mixed { big = big })
      all[i] =
        { id = entity:id(), x = i % 9 > 0 and i * 13 % 1000 or nil, big = big, name = i % 2 == 0 and name or nil }
      if all[i].name then entity:set(Name { name = name }) end
    end
    for name, T in pairs { x = "Position", big = "Mixed", name = "Name" } do
      for offset, descending in pairs { [0] = false, [950] = true } do
        table.sort(all, function(a, b)
          if a[name] == b[name] then return a.id < b.id end
          return not b[name] or a[name] ~= nil and (a[name] > b[name]) == descending
        end)
        local sort = { type = T, field = name, descending = descending }
        local page = call("query", { text = "Position, Mixed, ?Name", sort = sort, offset = offset })
        assert.same(ids { rows = table.move(all, offset + 1, offset + 50, 1, {}) }, ids(page), name)
        assert.same({ 3000, 1000 }, { page.total, page.reach })
      end
    end
  end)

  it("samples every kind of a crowd that was spawned in turns", function()
    world:spawnMany(40000, Position, function(entity, i) entity:write(Position, "x", i % 2) end)
    local _, points = post("points", { type = "Position", x = "x", y = "y" })
    local odd = 0
    for at = 17, #points, 24 do
      odd = odd + ("d"):unpack(points, at)
    end
    assert.near(10000, odd, 500)
  end)

  it("finishes its reports while the game replaces its entities", function()
    local root = world:spawn()
    world:spawnMany(20000, Position, Name { name = "one" }, relics.ChildOf(root))
    local frame, polls = world:snapshot(), 0
    helper.keep {
      close = function() end,
      poll = function()
        polls = polls + 1
        if polls % 2 == 0 then return world:restore(frame) end
        world:clear()
        world:compact()
      end,
    }
    local sort = { type = "Name", field = "name" }
    assert.is_true(call("query", { text = "Position, Name, ChildOf", sort = sort }).total <= 20000)
    assert.is_true(call("entities", { search = "one" }).total <= 20000)
    assert.is_table(call("entity", { id = root:id() }))
  end)

  it("counts what a despawn takes with it, and finds a deep entity's place", function()
    local Holds = relics.relationship("Holds", { exclusive = true, reverseIndex = true, cascadeDelete = true })
    local chain = { world:spawn() }
    for i = 2, 30 do
      chain[i] = world:spawn(relics.ChildOf(chain[i - 1]), Holds(chain[1]))
    end
    world:spawn(Holds(chain[30]))
    assert.equal(30, call("descendants", { id = 1 }).count)
    assert.same({ 6, 24 }, { call("path", { id = 30 }).top, #call("path", { id = 30 }).steps })
  end)

  it("lists large relics by their two ends", function()
    world:spawnMany(500, Position)
    world:saveRelic('odd}"name', folder .. "/relics")
    local text = shell.read(folder .. '/relics/odd}"name.json')
    shell.write(folder .. "/relics/cut.json", text:match "^.*}}")
    shell.write(folder .. "/relics/unread.json", (text:gsub('"id": 250', "]]]")))
    shell.write(folder .. "/relics/sorted.json", json.encode(json.decode(text), { indent = true }))
    local function listed(list)
      local epochs = {}
      for _, relic in ipairs(list) do
        epochs[relic.name] = relic.epoch or "unknown"
      end
      return epochs
    end
    assert.same({ ['odd}"name'] = 0, unread = 0, sorted = 0 }, listed(relics.listRelics(folder .. "/relics")))
    assert.same({ ['odd}"name'] = 0, unread = 0, sorted = "unknown" }, listed(call "relics"))
  end)

  it("keeps a script's server through its reloads, until the script is unloaded", function()
    local source = "return function(world) world:resources().url = require('relics.addons.inspector')"
      .. ".serve(world, { port = 0 }):url() %s end"
    local path, resources = shell.write(folder .. "/game.lua", source:format ""), world:resources()
    world:use(path)
    local url = resources.url
    helper.keep { close = function() end, poll = function() world:tick(0) end }
    for _, ending in ipairs { "local _", "error 'refused'" } do
      shell.write(path, source:format(ending))
      world:reload()
      assert.same({ url, 200 }, { resources.url, (helper.fetch(url)) })
    end
    assert.matches("refused", call("status").reloadProblem)
    world:unuse(path)
    assert.is_nil((helper.fetch(url)))
  end)

  it("answers after ticks that fail, and says what ended them", function()
    local fails, waited = true, false
    world:system("faulty", { run = function() assert(not fails, "boom") end })
    world:afterTick(function() waited = true end)
    helper.neglect(server)
    helper.keep {
      close = function() end,
      poll = function()
        local ok, problem = pcall(world.tick, world, 0)
        assert(ok == not fails and (ok or problem:find "boom %(in system 'faulty'%)"), problem)
      end,
    }
    local overview = call "overview"
    assert.matches("boom %(in system 'faulty'%)", overview.crash)
    assert.matches("boom", overview.systems[1].failure)
    assert.is_false(waited)
    fails = false
    assert.same({ [2] = true }, { call("status").crash, waited })
  end)

  it("takes a token that is long enough", function()
    assert.matches(
      "token=" .. ("a"):rep(16),
      helper.keep(inspector.serve(world, { port = 0, token = ("a"):rep(16) })):url()
    )
    assert.error_matches(function() inspector.serve(world, { port = 0, token = "short" }) end, "bad_argument")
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

  for group, what in pairs {
    edits = "edits fields, tables and resources, and builds and destroys entities",
    views = "finds, queries and sorts, and shows and switches systems",
    outages = "says when the game fails to reload, does not answer, has restarted or has crashed",
    host = "works with a C host that serves it from a script",
  } do
    it(
      what,
      function() assert.same({ "passed\n", 0 }, { helper.python("inspector/jobs.py", group, shell.build):finish() }) end
    )
  end
end)
