--- Runs a gameplay program for a few ticks in a small world whose entities and tables refer to each other, and logs
--- everything that it did.
local relics = require "relics"
local spatial = require "relics.addons.spatial"
local tilegrid = require "relics.addons.tilegrid"
local describe = require "tests.spec.kernel.effects.describe"

local scene = {}

local field, random = relics.field, math.random

local function pick(list) return list[random(#list)] end

local function newRecord() return { count = 0, total = 0.5, name = "rest", list = { 1 } } end

local function newClass()
  local Counter = { step = 1 }
  Counter.__index = Counter
  function Counter.new(count) return setmetatable({ count = count }, Counter) end
  function Counter:get() return self.count end
  function Counter:add(n)
    self.count = self.count + n * self.step
    return self
  end
  return Counter
end

-- The state of the run in progress, for the functions that belong to types.
local validations, class

local function validate(source, target, edge)
  validations = validations * 31 + source:id() * 7 + target:id()
  return edge.w < 50, "too much"
end

local brain = field.any(nil, {
  encode = function(object) return { count = object.count, step = rawget(object, "step") } end,
  decode = function(saved) return setmetatable(saved, class) end,
})

local function relationship(name, options)
  options.fields, options.args = { w = 0 }, { "w" }
  return relics.relationship("Effects" .. name, options)
end

local T = {
  Unit = relics.component("EffectsUnit", {
    hp = field.i32(50),
    n = field.i64(0),
    small = field.u8(1),
    speed = field.f32(0.1),
    on = false,
    state = "idle",
    foe = field.entity(),
    slots = field.i16 { 1, 2, 3 },
  }, { args = { "hp", "state" } }),
  Pos = relics.component("EffectsPos", { x = 0, y = 0 }, { args = { "x", "y" }, monitored = true }),
  Vital = relics.component("EffectsVital", { level = field.i32(1), name = "", friend = field.entity() }, {
    monitored = true,
  }),
  Bag = relics.component("EffectsBag", {
    items = { 1, 2 },
    notes = {},
    record = newRecord(),
    data = field.any(),
    brain = brain,
  }),
  Buff = relics.component("EffectsBuff", { power = 1, turns = field.i32(3) }, { args = { "power", "turns" } }),
  Kind = relics.component("EffectsKind", { scale = 1 }, { shared = true }),
  Tag = relics.component "EffectsTag",
  Likes = relationship("Likes", {}),
  Team = relationship("Team", { exclusive = true }),
  Owns = relationship("Owns", { sparse = true, reverseIndex = true }),
  Hunts = relationship("Hunts", { sparse = true, exclusive = true }),
  Above = relationship("Above", { sparse = true, acyclic = true }),
  Trusts = relationship("Trusts", { sparse = true, validate = validate }),
  Oath = relationship("Oath", { sparse = true }),
  ChildOf = relics.ChildOf,
  Hit = relics.event("EffectsHit", { victim = field.entity(), amount = field.i32(), kind = "", extra = field.any() }, {
    args = { "victim", "amount" },
  }),
  Ping = relics.event("EffectsPing", { value = 0 }, { args = { "value" } }),
}
T.Armed = relics.component("EffectsArmed", { ammo = field.u8(6) }, { requires = { T.Buff } })

local GLOBALS = { relics = relics, spatial = spatial, tilegrid = tilegrid }
for _, source in ipairs { _G, T } do
  for name, value in pairs(source) do
    GLOBALS[name] = value
  end
end

local STATES, DATA = { "idle", "hunt", "rest" }, { 1, 2, 2.5, "text", false }

local function spawn(world, prefab)
  local unit = T.Unit { hp = random(0, 99), n = random(-9, 9), small = random(0, 40), on = random(2) == 1 }
  unit.state = pick(STATES)
  return world:spawn(prefab, unit, T.Pos(random(0, 47) / 4, random() * 12))
end

--- Fills a world. Programs spare its first entity, the boss, so that they always have something alive to fall back on.
local function populate(world)
  local resources, cast = world:resources(), {}
  resources.record, resources.map = newRecord(), { a = 1 }
  world:prefab("grunt", T.Unit, T.Pos, T.Vital, T.Kind)
  world:prefab("chief", "grunt", T.Bag { items = { 5, 6, 7 } }, T.Kind { scale = 2 })
  for i = 1, random(8) == 1 and random(20, 40) or random(8, 14) do
    cast[i] = spawn(world, (i == 1 or random(4) > 1) and "chief" or "grunt")
  end
  local boss, ghost = cast[1], world:spawn()
  for i, entity in ipairs(cast) do
    local roll, bag = random(0), entity:get(T.Bag)
    if roll & 3 > 0 then entity:write(T.Unit, "foe", pick(cast)) end
    if roll >> 2 & 1 > 0 then entity:write(T.Vital, "friend", pick(cast)) end
    if roll >> 3 & 3 == 0 then entity:set(T.Tag) end
    if roll >> 5 & 3 == 0 then entity:set(T.Buff(i)) end
    if roll >> 7 & 3 > 0 then entity:set(T.Hunts(pick(cast), i)) end
    if roll >> 9 & 3 > 0 then entity:set(T.Team(boss, i)) end
    if roll >> 11 & 7 == 0 then entity:set(T.Likes(cast[2], i), T.Likes(cast[3])) end
    if roll >> 14 & 1 > 0 then entity:set(T.Owns(pick(cast), i), T.Owns(pick(cast))) end
    if roll >> 15 & 1 > 0 and i > 1 then entity:set(T.ChildOf(cast[random(i - 1)])) end
    if bag then
      bag.data = DATA[random(#DATA + 1)]
      if roll >> 16 & 3 == 0 then
        bag.record, bag.notes = resources.record, resources.map
      end
      if roll >> 18 & 3 == 0 then bag.items = boss:get(T.Bag).items end
      if roll >> 20 & 1 == 0 then bag.brain = class.new(i) end
    end
  end
  boss:set(T.Oath(boss, 2))
  ghost:despawn()
  return cast, boss, ghost
end

local function environment(seed)
  if seed % 4 == 0 then return setmetatable({}, { __index = GLOBALS }) end
  local globals = {}
  for name, value in pairs(GLOBALS) do
    globals[name] = value
  end
  return globals
end

--- Runs a program in a world with that `compile` option. Returns a log of every observable result, and the stats of
--- each run of a system. With `detailed`, the log spells out the entities that it otherwise only has the hash of.
function scene.run(program, chunk, compile, detailed)
  local seed = program.seed
  math.randomseed(seed)
  validations, class = 0, newClass()
  local world <close> = relics.newWorld { seed = seed, compile = compile }
  local cast, boss, ghost = populate(world)
  local log, stats, trace, steps, systems, runs = {}, {}, { n = 0 }, {}, {}, {}
  local function system(spec) systems[#systems + 1] = world:system("system" .. #systems + 1, spec) end
  local function record(label, ...) log[#log + 1] = label .. ": " .. describe(...) end
  if seed % 2 == 0 then world:onError(function(...) record("onError", trace.n, ...) end) end

  local main = assert(load(chunk, "=program", "bt", environment(seed)))
  local begin, variables = main(world, cast, boss, ghost, trace, steps, system, newRecord, class)
  for tick = 1, seed % 7 == 0 and 6 or 3 do
    begin()
    record("tick", pcall(world.tick, world, tick / 4))
    for _, each in ipairs(systems) do
      local latest = each:stats()
      if latest.runs > (runs[each] or 0) then
        stats[#stats + 1], runs[each] = latest, latest.runs
      end
      each:enable()
    end
    for _, step in ipairs(steps) do
      record("step", pcall(step, tick))
    end
    record("state", variables(), cast, validations, table.unpack(trace, 1, trace.n))
    for i = trace.n, 1, -1 do
      trace[i] = nil
    end
    trace.n = 0
    if detailed then
      record("resources", world:resources())
      for _, entity in ipairs(world:query():entities()) do
        record("entity", entity:export())
      end
    end
    record("hash", world:hash())
  end
  record("next", world:random(1 << 40), math.random(1 << 40), world:count())
  return log, stats
end

return scene
