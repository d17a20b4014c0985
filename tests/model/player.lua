--- Plays a script on the real world and then on the model, noting all that it sees, and compares the notes.
local ENDINGS = require("tests.spec.saves.helper").ENDINGS
local describe = require "tests.model.describe"
local sides = require "tests.model.sides"
local store = require "tests.model.store"

local player = {}

local BODIES = 12 -- of loops and handlers, in one step of a script: they could breed for ever

-- Each of these adds some functions to a script's environment.
local commands = {
  (require "tests.model.commands.checks"),
  (require "tests.model.commands.loops"),
  (require "tests.model.commands.observers"),
  (require "tests.model.commands.population"),
  (require "tests.model.commands.scenes"),
}

--- Adds to `counts`, by name, how often the script did some things.
local function play(source, side, notes, counts)
  local function note(text) notes[#notes + 1] = text end
  local unset = { __index = function() error("skipped", 0) end }
  local env = setmetatable(store.copy(side.terms), { __index = side.types })
  env.world, env.born, env.e, env.q = side.world, {}, setmetatable({}, unset), setmetatable({}, unset)
  env.asker, side.keys = "reader", {}
  for _, add in ipairs(commands) do
    add(env, side, note)
  end

  local depth, fuel, steps, stride = 0, 0, 0, 1
  function env.checkEvery(count) stride = count end
  function env.settled() return depth == 0 end
  function env.tally(name) counts[name] = (counts[name] or 0) + 1 end

  function env.runBody(body, ...)
    fuel = fuel - 1
    if fuel >= 0 then body(...) end
  end

  function env.try(statement)
    if depth == 0 then fuel = BODIES end
    local asker = env.asker
    depth, env.asker = depth + 1, "reader"
    local ok, message = pcall(statement)
    depth, env.asker = depth - 1, asker
    local code = ok and "ok" or describe.error(message)
    note(("line %d: %s"):format(debug.getinfo(statement, "S").linedefined, code))
    if code == "skipped" then return end
    env.tally "operations"
    if depth > 0 then return end
    steps = steps + 1
    if steps % stride == 0 then side.afterStep(env.check, true) end
  end

  side.world:prefab("unit", side.types.A { v = 1 }, side.types.Shared { v = 2 })
  side.world:prefab("boss", side.types.Watched, side.types.Tag, side.types.Shared)
  assert(load(source, "=script", "t", env))()
  side.afterStep(env.check, true)
end

--- A note of a large world can list thousands of entities. This cuts it down to the part around `at`.
local function excerpt(text, at)
  if #text <= 300 then return text end
  return ("%s ... %s ..."):format(text:sub(1, 40), text:sub(math.max(41, at - 60), at + 200))
end

local function describeDifference(realNotes, notes, i)
  local real, model, at, before = tostring(realNotes[i]), tostring(notes[i]), 1, {}
  while real:byte(at) == model:byte(at) do
    at = at + 1
  end
  for earlier = math.max(1, i - 6), i - 1 do
    before[#before + 1] = excerpt(notes[earlier], 1)
  end
  return ("after: %s\nreal:  %s\nmodel: %s"):format(
    table.concat(before, "\n       "),
    excerpt(real, at),
    excerpt(model, at)
  )
end

--- Returns how the real world and the model differ on a script, or nil. `counts`, if given, is as for play().
function player.compare(source, counts)
  local births, realNotes, notes = {}, {}, {}
  local stem = os.tmpname()
  local real = sides.real(births)
  real.files, real.partFiles = {}, {}
  for i, ending in ipairs(ENDINGS) do
    real.files[i], real.partFiles[i] = stem .. "." .. ending, stem .. ".part." .. ending
  end
  local ok, message = pcall(play, source, real, realNotes, counts or {})
  real.world:close()
  os.remove(stem)
  for i in ipairs(ENDINGS) do
    os.remove(real.files[i])
    os.remove(real.partFiles[i])
  end
  if not ok then return "the real world failed: " .. message end

  ok, message = xpcall(play, debug.traceback, source, sides.model(births, realNotes, notes), notes, {})
  for i = 1, ok and math.max(#notes, #realNotes) or #notes do
    if notes[i] ~= realNotes[i] then return describeDifference(realNotes, notes, i) end
  end
  return not ok and "the model failed: " .. message or nil
end

--- Plays a script on a real world that has `room` bytes to grow by. It raises unless the world stays sound, and
--- returns how many steps ran out of memory.
function player.starve(source, room)
  local notes, sample = {}, sides.real {}
  play("", sample, notes, {})
  local real = sides.real({}, { memoryLimit = sample.world:stats().bytes + room })
  function real.afterStep(...)
    local ok, message = pcall(...)
    if not ok and not message:find("relics[no_memory]", 1, true) then error(message, 0) end
  end
  play(source, real, notes, {})
  real.world:close()
  return #store.filter(notes, function(text) return text:find "no_memory" end)
end

return player
