-- Any allocation can run a finalizer, and a finalizer can do anything. Here one strikes in the middle of ordinary
-- calls, at one allocation after another. Usage: relics-lua interrupt.lua STRIKE MOST_ALLOCATIONS
local interrupter = require "tests.support.interrupter"
local relics = require "relics"
local scene = require "tests.support.scene"

local function drain(...)
  for key, value in ... do
    tostring(key or value)
  end
end

local calls = {
  spawn = function(s) s.world:spawn("unit", s.Thing { text = ("t"):rep(50), data = {} }, s.view, s.edge) end,
  spawnMany = function(s)
    s.world:spawnMany(5, s.value, s.edgeValue, function(entity) return entity:get(s.Thing) end)
  end,
  prefab = function(s)
    s.world:prefab("other", "unit", s.value, s.view)
    return s.world:getPrefab "other", s.world:prefabs()
  end,
  tree = function(s)
    local part = relics.child("part", "unit", s.view, s.Likes(relics.ref ""), relics.child("inner", s.value))
    s.world:prefab("tree", s.Thing { other = relics.ref "part/inner" }, part)
    local made = s.world:spawnGroup { { "tree", s.view }, { s.value, s.Likes(relics.ref(1)) } }
    return s.world:getPrefab "tree", made[1]:clone({ children = true }):child "part"
  end,
  set = function(s) s.child:set(s.view, s.value, s.Likes(s.child), s.Mesh):patch(s.edge):remove(s.Thing, s.Likes) end,
  read = function(s) return s.child:read(s.Thing, "text", "data", "color", "other", "text") end,
  write = function(s) s.child:write(s.Thing, "text", "new", "data", {}, "color", s.array, "other", s.entity) end,
  view = function(s)
    s.view.data, s.view.color, s.array[1] = s.view.data, s.valueArray, 7
    return drain(pairs(s.view)), tostring(s.view), tostring(s.edge), s.edge.target, s.cursor.data
  end,
  value = function(s) return drain(pairs(s.Thing { color = s.array, text = "a", data = {} })), tostring(s.value) end,
  reflect = function(s) return s.child:export(), s.child:clone():components(), s.Thing:fields(), s.world:stats() end,
  edges = function(s)
    s.world:forEachRelationship(s.child, s.Likes, tostring)
    return s.child:outgoing(s.Likes), s.entity:incoming(s.Likes), s.entity:children()
  end,
  walks = function(s)
    drain(s.world:traverse(s.child, s.Likes, { filter = tostring }))
    return s.world:path(s.child, s.entity, s.Likes, { weight = "x", filter = tostring })
  end,
  query = function(s)
    local query = s.world:query(s.via, s.optional, s.targeting):withIndex(s.index):withoutIndex { s.entity }
    return query:first(), query:entities(), query:count(), query:contains(s.child), tostring(query)
  end,
  pattern = function(s)
    local pattern = s.world:match { { "fan", s.Likes, "idol", transitive = true }, { s.entity, s.Thing } }
    pattern = pattern:where(tostring):includeDisabled()
    local step = pattern:iter { fan = s.child }
    drain(pattern:iter())
    return pattern:count(), pattern:first(), step(), s.entity:disable():enable()
  end,
  iter = function(s)
    for _, thing, mesh in s.world:query(s.Thing, s.Mesh):iter() do
      thing.text, mesh.text, thing.data = tostring(thing), tostring(mesh), thing.data
    end
  end,
  resume = function(s)
    local step = coroutine.wrap(function()
      for _, thing in s.filtered:iter() do
        coroutine.yield(tostring(thing))
      end
    end)
    while step() do
      tostring(s.view)
    end
    return s.step()
  end,
  each = function(s)
    s.filtered:each(function(_, thing) thing.color = { #tostring(thing) % 9, 0 } end)
  end,
  bulk = function(s)
    s.filtered:set(s.value, s.edgeValue)
    s.filtered:remove(s.Mesh)
    s.filtered:despawn()
  end,
  column = function(s)
    s.textColumn:assign { "a", "b" }
    s.textColumn:fill(s.textColumn[1] .. "c")
    return s.textColumn:toTable(), s.filtered:column(s.Thing, "data"):toTable(), s.column:bytes()
  end,
  index = function(s)
    local lazy = s.world:createIndex("lazy", s.filtered, { key = { s.Thing, "text" }, watches = { s.Mesh } })
    return lazy:find "unit", s.index:find "unit", s.index:entities(), drain(s.index:iter())
  end,
  system = function(s)
    s.world:system("y", { query = s.filtered, each = tostring, run = tostring, after = { "x" }, when = tostring })
    s.world:afterTick(function() return {} end)
    s.world:tick(1, { except = { "none" } })
    return s.world:systems(), s.system:stats()
  end,
  observe = function(s)
    s.world:observe(s.world:query(s.Tag), { onRemove = tostring })
    s.world:emit(s.Ping { text = "ping", other = s.entity, data = {} })
    s.entity:despawn()
  end,
  time = function(s)
    s.world:after(1, s.Ping { text = "ping", other = s.entity, data = {} }, s.child)
    s.world:start(function() return tostring(relics.waitFor(s.Ping, tostring)) end, s.entity)
    local task = s.world:start(function()
      for _, thing in s.filtered:iter() do
        relics.wait(#tostring(thing) > 0 and 1)
      end
    end)
    s.world:tick(1)
    return tostring(task), task:cancel()
  end,
  copy = function(s)
    s.column:assign(s.filtered:column(s.Thing, "x"))
    s.column:assign(s.column:bytes())
    return s.Thing(s.view), s.Likes(s.edge), s.Likes(s.child, s.edge), drain(pairs(s.textColumn))
  end,
  save = function(s)
    s.world:restore(s.world:snapshot(), { notify = true })
    return s.world:hash()
  end,
  merge = function(s) return s.world:restore(s.world:snapshot { query = s.filtered }, { merge = true }) end,
  declare = function() scene.declare(true) end,
}

local strikes = {
  close = function(s) s.world:close() end,
  clear = function(s) s.world:clear() end,
  compact = function(s) return s.query:despawn(), s.world:compact() end,
  grow = function(s) s.world:spawnMany(200, "unit", s.Likes(s.entity)) end,
  move = function(s) s.query:remove(s.Thing) end,
  overwrite = function(s) s.query:set(s.Thing, s.Mesh) end,
  migrate = function() scene.declare(true) end,
  unregister = function(s)
    s.index:remove()
    s.system:remove()
    s.observer:remove()
    s.world:prefab "unit"
  end,
}

interrupter(scene.new, calls, strikes)
