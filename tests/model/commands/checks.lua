--- The functions of a script that make indexes and sets, and that look at entities, queries, indexes and walks.
local describe = require "tests.model.describe"
local store = require "tests.model.store"

local SAMPLE = 100 -- entities that are asked about one by one, except in the full check after a step

return function(env, side, note)
  local world, indexes, keys, loops, reportedDead, turn = side.world, {}, {}, {}, {}, 0

  --- All the entities of a small world, or an even spread of a large one's that differs each time.
  local function sample()
    local stride, entities = #env.born // SAMPLE + 1, {}
    turn = turn + 1
    for i = turn % stride + 1, #env.born, stride do
      entities[#entities + 1] = env.born[i]
    end
    return entities
  end

  local function noteMatches(what, query)
    local contained = store.filter(sample(), function(entity) return query:contains(entity) end)
    note(("%s has %d: %s"):format(what, query:count(), describe.list(query:entities(), true)))
    note(("%s contains %s"):format(what, describe.list(contained)))
  end

  local function noteIndex(label, index)
    noteMatches("index " .. label, index)
    if loops[label] then
      local visited = {}
      for entity in index:iter() do
        visited[#visited + 1] = entity
      end
      note("visits " .. describe.list(visited, true))
    end
    local function find(key)
      note(("finds for %s: %s"):format(describe.value(key), describe.list(index:find(key), true)))
    end
    if keys[label] == "v" then find(1) end
    if keys[label] ~= "to" then return end
    find(nil)
    for at = 1, 3 do
      if rawget(env.e, at) then find(env.e[at]) end
    end
  end

  local ordered = {}

  --- Has each look check a query's order: a stable sort, by its own keys if it has any, of the order of `wider`.
  function env.watchOrder(label, query, wider) ordered[label] = { query = query, wider = wider } end

  local function noteOrder(watched)
    local unsorted = side.order(watched.wider:entities())
    note("unsorted " .. describe.list(unsorted))
    note("in order " .. describe.list(side.listed(watched.query, unsorted)))
  end

  local patterns = {}

  --- Has each look ask a pattern, with all its variables free and then with its first, `a`, bound.
  function env.match(label, clauses) patterns[label] = world:match(clauses) end

  local function noteAnswers(pattern, bound)
    local answers = {}
    for a, b, c in pattern:iter(bound) do
      answers[#answers + 1] = describe.list { a, b, c }
    end
    table.sort(answers)
    note(("%d answers, %s: %s"):format(pattern:count(bound), pattern:first(bound) ~= nil, table.concat(answers, ", ")))
    if answers[2] then env.tally "patterns with answers" end
  end

  --- Reads the indexes, the patterns and the queries that the script has kept.
  function env.look()
    for label = 1, 4 do
      local query = rawget(env.q, label)
      if query then
        noteMatches("query " .. label, query)
        note("has a first: " .. tostring(query:first() ~= nil))
      end
      if ordered[label] then noteOrder(ordered[label]) end
      if indexes[label] then noteIndex(label, indexes[label]) end
      if patterns[label] and env.settled() then
        noteAnswers(patterns[label])
        if rawget(env.e, label) then noteAnswers(patterns[label], { a = env.e[label] }) end
      end
    end
  end

  --- The dead are asked about until a whole step has ended with them dead.
  function env.check(stepEnded)
    side.validate()
    note("count " .. world:count())
    if world:count() >= 1000 then env.tally "checks of 1,000 entities or more" end
    for _, entity in ipairs(stepEnded and env.born or sample()) do
      local alive = entity:alive()
      if alive or not reportedDead[entity] then note(describe.entity(side, entity)) end
      if stepEnded then reportedDead[entity] = not alive end
    end
    env.look()
  end

  --- With `loop`, checks also loop over the index.
  function env.index(label, query, options, loop)
    indexes[label], keys[label], loops[label] = nil, options.key and options.key[2], loop
    indexes[label] = world:createIndex("index" .. label, query, options)
  end

  env.group = {}
  local holders = {}

  --- Changes the array `group`, which queries use as a set.
  function env.regroup(first, second)
    env.group[1], env.group[2] = first, second
  end

  --- The index of the entities that have a component, for a query to use as a set.
  function env.holders(type)
    holders[type] = holders[type] or world:createIndex(side.nameOf(type), world:query(type), { materialized = true })
    return holders[type]
  end

  function env.walk(start, type, direction)
    local steps = {}
    for entity, depth in world:traverse(start, type, { direction = direction }) do
      steps[#steps + 1] = describe.value(entity) .. "@" .. depth
    end
    note("walk " .. describe.list(steps, true))
  end
end
