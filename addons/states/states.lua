---@meta relics.addons.states
--- A stack of named game states, such as a menu above a level. The stack is a list in the world's resources, so it is
--- saved with the world, and a handle keeps no state that a load or a reload could outdate.
local handles = require "relics.addons.support.handles" --[[@as relics.addons.Handles]]
local relics = require "relics"
local support = require "relics.addons.support"

local KEY = "relics.states"
local NONE = {}

local function stateField() return { state = relics.field.string(nil, { required = true }) } end

local Scoped = relics.component("relics.states.Scoped", stateField())
local Entered = relics.event("relics.states.Entered", stateField())
local Exited = relics.event("relics.states.Exited", stateField())
local Settled = relics.event "relics.states.Settled"

local states = {
  --- An entity with it is despawned when its `state` leaves the stack.
  Scoped = Scoped,
  --- Emitted when a `state` is put on the stack.
  Entered = Entered,
  --- Emitted when a `state` is taken off the stack.
  Exited = Exited,
}

--- A world's stack of states.
---@class relics.states.Stack
local Stack = {}

---@type table<relics.states.Stack, relics.World>
local worlds = handles.class(Stack, "stack of states")

---@param name any
local function checkName(name)
  if type(name) == "string" and name ~= "" then return end
  local got = name == "" and "an empty one" or type(name)
  support.raise("bad_argument", "a state's name must be a string that is not empty, got " .. got)
end

--- The names on a world's stack, from the bottom up.
---@param world relics.World
---@return string[]
local function namesOf(world)
  local names = rawget(world:resources(), KEY) or NONE
  if type(names) ~= "table" then support.raise("bad_value", ("the resource '%s' is not a list"):format(KEY)) end
  return names
end

--- Despawns the entities of a state, unless the first `depth` names of the stack have it.
---@param world relics.World
---@param name string
---@param depth? integer
local function despawnScoped(world, name, depth)
  local names = namesOf(world)
  for i = 1, depth or #names do
    if names[i] == name then return end
  end
  world:query(Scoped):includeDisabled():where(function(_, scoped) return scoped.state == name end):despawn()
end

--- Despawns the entities of the top state, and announces its exit.
---@param world relics.World
---@param name string
---@param below integer How many states are under it.
local function leave(world, name, below)
  local exited = Exited { state = name }
  -- A query cannot see what is still staged, or what observers are about to spawn. So this looks again two rounds of
  -- the commit later.
  world:start(function()
    relics.waitFor(Exited)
    world:emit(Settled)
    relics.waitFor(Settled)
    despawnScoped(world, name)
  end)
  despawnScoped(world, name, below)
  world:emit(exited)
end

--- Takes the top state off if `pops`, and puts `entering` on if it is given. Observers hear of it when both are done.
---@param world relics.World
---@param pops boolean
---@param entering? string
---@return string? left
local function change(world, pops, entering)
  return world:defer(function()
    local names = namesOf(world)
    local left = pops and names[#names] or nil
    if left then
      leave(world, left, #names - 1)
      names[#names] = nil
    end
    if entering then
      names = names == NONE and {} or names
      world:emit(Entered { state = entering })
      names[#names + 1] = entering
    end
    rawset(world:resources(), KEY, names[1] and names or nil)
    return left
  end)
end

--- Puts a state on top of the others, which stay.
---@param name string
function Stack:push(name)
  checkName(name)
  change(worlds[self], false, name)
end

--- Takes the top state off, and returns its name; nil if the stack is empty.
---@return string?
function Stack:pop() return (change(worlds[self], true)) end

--- Replaces the top state, if there is one.
---@param name string
function Stack:switch(name)
  checkName(name)
  change(worlds[self], true, name)
end

--- The name of the top state; nil if the stack is empty.
---@return string?
function Stack:current()
  local names = namesOf(worlds[self])
  return names[#names]
end

--- Makes a predicate for a system's `when`, which holds while the state is on top.
---@param name string
---@return fun(): boolean
function Stack:is(name)
  checkName(name)
  local world = worlds[self]
  return function()
    local names = namesOf(world)
    return names[#names] == name
  end
end

--- Returns a handle of a world's stack. All handles of one world share the stack.
---@param world relics.World
---@return relics.states.Stack
function states.new(world)
  support.checkWorld(world)
  return handles.new(Stack, world)
end

return states
