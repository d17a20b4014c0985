-- Patterns: their answers, their loops, and what they refuse.
local expect = require "tests.support.expect"
local helper = require "tests.spec.helper"
local relics = require "relics"

local ChildOf, raises = relics.ChildOf, expect.raises
local Hero, Town = relics.component "PatternHero", relics.component "PatternTown"
local Likes = relics.relationship "PatternLikes"
local Owes = relics.relationship("PatternOwes", { sparse = true })
local Serves = relics.relationship("PatternServes", { exclusive = true })

local world
before_each(function() world = relics.newWorld() end)
after_each(function() helper.finish(world) end)

local function describeAnswer(...) return table.concat(helper.ids { ... }, " ") end

--- A pattern's answers in order, each as a string of ids.
local function answers(pattern, bound)
  local list = {}
  for a, b, c, d in pattern:iter(bound) do
    list[#list + 1] = describeAnswer(a, b, c, d)
  end
  return list
end

local function sorted(list)
  table.sort(list)
  return list
end

describe("a pattern", function()
  local ann, bob, cid, street, town, likings
  before_each(function()
    town = world:spawn(Town)
    street = world:spawn(ChildOf(town))
    cid = world:spawn(ChildOf(street))
    ann, bob = world:spawn(Hero, Likes(cid)), world:spawn(Hero, Likes(cid), Likes(street))
    likings = world:match { { "hero", Hero }, { "hero", Likes, "friend" } }
  end)

  local function check(expected, pattern, bound)
    assert.same(
      sorted(helper.map(expected, function(answer) return describeAnswer(table.unpack(answer)) end)),
      sorted(answers(pattern, bound))
    )
    assert.equal(#expected, pattern:count(bound))
    assert.equal(answers(pattern, bound)[1] or "", describeAnswer(pattern:first(bound)))
  end

  it("joins components, edges, paths and negations", function()
    local feuds = world:match {
      { "hero", Hero },
      { "hero", Likes, "friend" },
      { "friend", ChildOf, "town", transitive = true },
      { "town", Town },
      { "town", Owes, "hero", absent = true },
    }
    check({ { ann, cid, town }, { bob, cid, town }, { bob, street, town } }, feuds)
    town:set(Owes(bob))
    check({ { ann, cid, town } }, feuds)
    assert.equal("pattern (hero, friend, town)", tostring(feuds))
  end)

  it("takes bound variables and predicates", function()
    check({ { bob, cid }, { bob, street } }, likings, { hero = bob })
    check({ { bob, street } }, likings, { hero = bob, friend = street })
    check({}, likings, { hero = cid })
    local ofCid = likings:where(function(_, friend) return friend == cid end)
    check({ { ann, cid } }, ofCid:where(function(hero) return hero ~= bob end))
    check({ { ann, cid }, { bob, cid } }, ofCid)
  end)

  it("takes constants, which have nothing once they are dead", function()
    local fans = world:match { { "hero", Likes, street } }
    local others = world:match { { "hero", Hero }, { "hero", Likes, street, absent = true } }
    local fact = world:match { { cid, ChildOf, town, transitive = true } }
    check({ { bob } }, fans)
    check({ { ann } }, others)
    assert.same({ 1, true }, { fact:count(), fact:first() })
    street:despawn()
    check({}, fans)
    check({ { ann }, { bob } }, others)
    check({}, likings, { friend = street })
    assert.same({ 0 }, { fact:count(), fact:first() })
  end)

  it("goes round a cycle once", function()
    cid:set(Likes(bob))
    check({ { bob }, { cid } }, world:match { { "x", Likes, "x", transitive = true } })
    check({ { cid }, { bob }, { street } }, world:match { { ann, Likes, "x", transitive = true } })
  end)

  it("passes over disabled entities, unless it is told not to", function()
    street:disable()
    check({}, likings)
    assert.equal(3, likings:includeDisabled():count())
    check(
      { { ann, cid }, { bob, cid }, { bob, street } },
      world:match { { "a", Likes, "b" }, { "b", relics.Disabled } }
    )
    check({ { bob } }, world:match { { "hero", Likes, street } })
  end)

  it("stages changes until its loop ends, breaks or raises", function()
    local towns = world:query(Town)
    for hero in likings:iter() do
      hero:set(Town, Likes(town))
      assert.equal(1, towns:count())
      raises("busy", function() world:commit() end)
    end
    assert.equal(3, towns:count())
    for hero in likings:iter() do -- luacheck: ignore 512
      hero:remove(Town)
      break
    end
    assert.equal(2, towns:count())
    assert.has_error(function()
      for _ in likings:iter() do
        world:spawn(Town)
        error "stop"
      end
    end)
    assert.has_error(function() likings:where(error):count() end)
    assert.equal(3, towns:count())
    world:commit()
  end)

  it("passes over the answers that its loop has ended", function()
    for _, change in ipairs {
      function() bob:remove(Hero) end,
      function() bob:remove(Likes) end,
      function() bob:disable() end,
      function() bob:despawn() end,
    } do
      local saved, seen = world:snapshot(), {}
      for hero in likings:iter() do
        seen[#seen + 1] = hero
        change()
      end
      assert.same({ ann }, seen)
      world:restore(saved)
    end
  end)

  it("keeps a path that its loop has cut, but not one whose end it has despawned", function()
    cid:set(Owes(street))
    street:set(Owes(town))
    local saved, debtors = world:snapshot(), world:match { { "debtor", Owes, town, transitive = true } }
    for debtor in debtors:iter() do
      debtor:remove(Owes)
    end
    assert.equal(0, world:query():with(Owes):count())
    world:restore(saved)
    local seen = 0
    for _ in debtors:iter() do
      seen = seen + 1
      town:despawn()
    end
    assert.equal(1, seen)
  end)

  it("gives each answer once while its loop reorders the edges", function()
    world:spawnMany(100, Owes(town))
    local seen = 0
    for debtor in world:match({ { "debtor", Owes, town } }):iter() do
      seen = seen + 1
      debtor:remove(Owes)
      debtor:set(Owes(town))
    end
    assert.equal(100, seen)
  end)

  it("finds a first answer that is far down a list of edges", function()
    for _, before in ipairs { 40, 6000 } do
      local lord = world:spawn()
      world:spawnMany(before, Owes(lord), Hero)
      local commoner = world:spawn(Owes(lord))
      world:spawnMany(before, Owes(lord), Hero)
      check({ { commoner } }, world:match { { "debtor", Owes, lord }, { "debtor", Hero, absent = true } })
    end
  end)

  it("can be used inside its own loop", function()
    local counts = {}
    for hero in likings:iter() do
      counts[#counts + 1] = likings:count { hero = hero } .. "/" .. #answers(likings)
    end
    assert.same({ "1/3", "2/3", "2/3" }, counts)
  end)

  it("lets the world commit while its coroutine waits, and goes on", function()
    local step = coroutine.wrap(function()
      for hero, friend in likings:iter() do
        hero:set(Town)
        coroutine.yield(hero, friend)
      end
    end)
    assert.same({ ann, cid }, { step() })
    assert.equal(2, world:query(Town):count())
    bob:remove(Likes, cid)
    world:compact()
    assert.same({ bob, street }, { step() })
    assert.is_nil(step())
  end)

  it("does not hold the world when its iterator is stepped by hand or dropped", function()
    local step = likings:iter()
    assert.same({ ann, cid }, { step() })
    bob:despawn()
    assert.equal(4, world:count())
    assert.is_nil(step())
    coroutine.wrap(function()
      for hero in likings:iter() do
        coroutine.yield(hero:despawn())
      end
    end)()
    helper.collectGarbage()
    assert.equal(3, world:count())
  end)

  it("does not take a new entity for one that a load has undone", function()
    local saved = world:snapshot()
    local late = world:spawn(Hero, Likes(cid))
    local ofLate, step = world:match { { late, Likes, "friend" } }, likings:iter { hero = late }
    world:restore(saved)
    assert.equal(late:id(), world:spawn(Hero, Likes(cid)):id())
    assert.same({ 0 }, { ofLate:count(), step() })
  end)

  it("works in the rows of a system, and in its `run`", function()
    local found = 0
    world:system("each", {
      query = world:query(Hero),
      each = function(hero) found = found + likings:count { hero = hero } end,
    })
    world:system("run", {
      run = function()
        for _, friend in likings:iter() do
          found = found + 10
          friend:set(Town)
        end
      end,
    })
    for _ = 1, 20 do
      world:tick(1)
    end
    assert.same({ 20 * 33, 3 }, { found, world:query(Town):count() })
  end)

  it("refuses what makes no sense", function()
    local stranger <close> = relics.newWorld()
    for _, clauses in ipairs {
      {},
      { "hero", Hero },
      { { "hero" } },
      { { "", Hero } },
      { { 1, Hero } },
      { { stranger:spawn(), Hero } },
      { { "hero", Hero, "friend" } },
      { { "hero", Likes } },
      { { "hero", Likes, "friend", "more" } },
      { { "hero", Hero, transitive = true } },
      { { "hero", Hero, absent = 1 } },
      { { "hero", Hero }, transitive = true },
      { { "hero", Hero }, nil, { "hero", Town } },
    } do
      raises("bad_argument", function() world:match(clauses) end)
    end
    assert.matches(
      "transitive",
      raises("bad_argument", function() world:match { { "a", Likes, "b", transitiv = true } } end)
    )
    assert.matches(
      "'b'",
      raises("bad_argument", function() world:match { { "a", Hero }, { "a", Likes, "b", absent = true } } end)
    )
    assert.matches("did you mean 'hero'", raises("unknown_name", function() likings:count { heros = ann } end))
    assert.matches("'hero' must be bound", raises("bad_argument", function() likings:iter { hero = "ann" } end))
    raises("bad_argument", function() likings:first { hero = stranger:spawn() } end)
  end)

  it("has at most 32 clauses", function()
    local clauses = {}
    for i = 1, 32 do
      clauses[i] = { "a" .. i, Likes, "b" .. i }
    end
    assert.equal(64, select("#", world:match(clauses):where(tostring):first()))
    clauses[33] = { "a1", Hero }
    raises("limit", function() world:match(clauses) end)
  end)

  it("gives the first of very many answers at once, and lets a hook stop it from counting them", function()
    world:spawnMany(2000, Hero)
    local endless = world:match { { "a", Hero }, { "b", Hero }, { "c", Hero }, { "d", Hero } }
    assert.equal(4, select("#", endless:first()))
    local ok, message = pcall(function()
      debug.sethook(function() error "enough" end, "", 1000)
      endless:count()
    end)
    debug.sethook()
    assert.is_false(ok)
    assert.matches("enough", message)
  end)
end)

describe("random patterns", function()
  local RELATIONSHIPS, NAMES = { Likes, Owes, Serves, ChildOf }, { "a", "b", "c" }
  local function pick(list) return list[world:random(#list)] end

  --- Edges are skewed towards the first entities, so that some are crowded.
  local function populate(size)
    local entities = {}
    for i = 1, size do
      entities[i] = world:spawn()
      if world:random(2) == 1 then entities[i]:set(Hero) end
      if world:random(12) == 1 then entities[i]:set(Town) end
      if i > 1 then entities[i]:set(ChildOf(entities[world:random(2) == 1 and i - 1 or 1])) end
    end
    for i, entity in ipairs(entities) do
      entity:set(Likes(entities[1]), Serves(entities[world:random(20) == 1 and world:random(size) or i % size + 1]))
      entity:set(pick { Likes, Owes }(pick(entities)))
    end
    entities[size - 1]:disable()
    return entities
  end

  local function randomClauses(entities)
    local clauses, variables = {}, {}
    local function operand(mayBeNew)
      local name = mayBeNew and pick(NAMES) or variables[1] and pick(variables)
      if not name or (variables[1] and world:random(8) == 1) then return entities[world:random(world:random(4))] end
      if not variables[name] then
        variables[name], variables[#variables + 1] = true, name
      end
      return name
    end
    for i = 1, world:random(4) do
      local absent = i > 1 and world:random(4) == 1
      local clause = { operand(not absent), pick { Hero, Town }, absent = absent }
      if world:random(3) > 1 then
        clause[2], clause[3], clause.transitive = pick(RELATIONSHIPS), operand(not absent), world:random(3) == 1
      end
      clauses[i] = clause
    end
    return clauses, variables
  end

  --- By source, the set of the targets of its edges, or of its paths.
  local function pairsOf(entities, type, transitive)
    local found = {}
    for _, source in ipairs(entities) do
      local queue = { source }
      found[source] = {}
      for _, entity in ipairs(queue) do
        for _, edge in ipairs(entity:outgoing(type)) do
          if transitive and not found[source][edge.target] then queue[#queue + 1] = edge.target end
          found[source][edge.target] = true
        end
      end
    end
    return found
  end

  --- Tries every entity for every variable.
  local function scan(entities, links, clauses, variables)
    local list, values = {}, {}
    local function isConsistent()
      for _, clause in ipairs(clauses) do
        local subject, object = values[clause[1]] or clause[1], values[clause[3] or 0] or clause[3]
        if type(subject) ~= "string" and type(object) ~= "string" then
          local holds = object and links[clause[2]][clause.transitive][subject][object]
            or not object and subject:has(clause[2])
          if holds == clause.absent then return false end
        end
      end
      return true
    end
    local function bind(depth, ...)
      if not isConsistent() then return end
      if depth == 0 then return table.insert(list, describeAnswer(...)) end
      for _, entity in ipairs(entities) do
        values[variables[depth]] = entity
        if entity:enabled() then bind(depth - 1, entity, ...) end
      end
      values[variables[depth]] = nil
    end
    bind(#variables)
    return list
  end

  for seed, size in ipairs { 8, 12, 24, 40 } do
    it(("give what a scan of %d entities gives, in an order that a save keeps"):format(size), function()
      world:close()
      world = relics.newWorld { seed = seed }
      local entities, links = populate(size), {}
      for _, type in ipairs(RELATIONSHIPS) do
        links[type] = { [false] = pairsOf(entities, type, false), [true] = pairsOf(entities, type, true) }
      end
      for _ = 1, 1200 // size do
        local clauses, variables = randomClauses(entities)
        local pattern = world:match(clauses)
        local found = table.concat(answers(pattern), ",")
        world:restore(world:snapshot())
        local again = answers(pattern)
        assert.equal(found, table.concat(again, ","))
        assert.equal(#again, pattern:count())
        assert.equal(
          table.concat(sorted(scan(entities, links, clauses, variables)), ","),
          table.concat(sorted(again), ",")
        )
      end
    end)
  end
end)
