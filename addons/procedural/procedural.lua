---@meta relics.addons.procedural
--- Prefabs with parameters, conditions and attachments, from JSON or YAML files. This file is the public registry.
---
--- Loading reads a document (source.lua) and validates it (definition.lua). Spawning first expands a definition into
--- blueprints (plan.lua), and only then changes the world (build.lua), so it makes the whole tree or nothing.
local Picker = require "relics.addons.procedural.picker"
local Source = require "relics.addons.procedural.source"
local attachments = require "relics.addons.procedural.attachments"
local build = require "relics.addons.procedural.build"
local definition = require "relics.addons.procedural.definition"
local handles = require "relics.addons.support.handles" --[[@as relics.addons.Handles]]
local json = require "relics.json"
local plan = require "relics.addons.procedural.plan"
local platform = require "relics.platform"
local relics = require "relics"
local support = require "relics.addons.support"
local values = require "relics.addons.procedural.values"

local raise = support.raise

local procedural = {
  HasEquipped = attachments.HasEquipped,
  IsWearing = attachments.IsWearing,
  HasAttached = attachments.HasAttached,
}

--- The options of `procedural.new`.
---@class relics.procedural.Options
---@field seed? integer Seeds the picks from lists. Default: a seed from the world's generator.
---@field lists? table<string, string[]> Lists of prefab names for `from_list`.
---@field cascade? boolean|relics.Relationship[] The edge types whose targets die with their holder. Default: all.

--- The definitions and lists that can be spawned in one world.
---@class relics.procedural.Registry: relics.addons.State
---@field package definitions table<string, relics.procedural.Node> The checked definitions, by name.
---@field package lists table<string, string[]> The registered lists of prefab names, by name.
---@field package cascade true|table<relics.Relationship, true> The edge types that cascade despawns, or true for all.
--- The observer that `watch` made for each edge type, and the one for clones.
---@field package observers table<relics.Relationship|"clones", relics.Observer>
---@field package hasBase table<string, true> The names of the world's prefabs that it has given a base prefab.
---@field package picker relics.procedural.Picker Makes the random picks for `from_list`.
local Registry = {}

---@param value any
---@param what string
local function checkString(value, what)
  if type(value) ~= "string" then raise("bad_argument", ("%s must be a string, got %s"):format(what, type(value))) end
  if value:find("\0", 1, true) then raise("bad_argument", what .. " holds a zero byte") end
end

---@param edgeType any
local function checkEdgeType(edgeType)
  if support.roleOf(edgeType) ~= "relationship" then
    raise("bad_argument", edgeType:name() .. " is not a relationship")
  end
end

---@param seed any
---@return integer
local function checkSeed(seed) return support.checkInteger(seed, "a seed", math.mininteger, math.maxinteger) end

--- Checks a path, and raises in a sandbox: a sandboxed script may read no files, and must use `register`.
---@param path any
---@param what string
local function checkPath(path, what)
  if support.isSandbox() then raise("bad_argument", "reading files is not allowed in a sandbox") end
  checkString(path, what)
end

--- Observes an edge type, so that a child no longer dies with its holder once their edge is removed.
---@param registry relics.procedural.Registry
---@param edgeType relics.Relationship
local function watch(registry, edgeType)
  if registry.observers[edgeType] then return end
  registry.observers[edgeType] = registry.world:observe(edgeType, {
    onRemove = function(holder, edge)
      if holder:alive() and edge.target then attachments.release(edge.target) end
    end,
  })
end

--- Removes the registry's observers. What it spawned stays.
function Registry:close()
  for _, observer in pairs(self.observers) do
    observer:remove()
  end
end

--- Restarts the random picks, which then match those of Python's `random.Random(seed)`.
---@param seed integer
function Registry:setSeed(seed) self.picker:restart(checkSeed(seed)) end

-- Definitions and lists

---@param registry relics.procedural.Registry
---@param checked relics.procedural.Node
local function watchEdgeTypes(registry, checked)
  for _, attachment in ipairs(checked.graph.attachments) do
    local edgeType = relics.lookup(attachment.edge_type) --[[@as relics.Relationship?]]
    if edgeType and support.roleOf(edgeType) == "relationship" then watch(registry, edgeType) end
  end
end

---@param notes string[]
---@return string[]
local function warnOf(notes)
  for _, note in ipairs(notes) do
    warn(note)
  end
  return notes
end

---@param registry relics.procedural.Registry
---@param source relics.procedural.Source
---@return string name, string[] notes
local function define(registry, source)
  local notes = {}
  local checked = definition.check(source, notes)
  watchEdgeTypes(registry, checked)
  warnOf(notes)
  registry.definitions[checked.name] = checked
  return checked.name, notes
end

--- Loads the definition in one file, replacing any definition of the same name.
---@param path string
---@return string name, string[] notes Warnings about the keys and types that were ignored.
function Registry:load(path)
  checkPath(path, "the path")
  return define(self, Source.read(path))
end

--- Registers a definition given as a table, with the keys of the file format.
---@param document table
---@return string name, string[] notes
function Registry:register(document)
  local name = type(document) == "table" and type(document.name) == "string" and document.name
  return define(self, Source.of(name and ("definition '%s'"):format(name) or "definition", document))
end

--- Loads every *.procprefab.json, .yaml and .yml in a folder, in order of file name. If one fails, none is registered.
---@param folder string
---@return integer count, string[] notes
function Registry:loadDirectory(folder)
  checkPath(folder, "the folder")
  local names, problem, isMissing = platform.list(folder)
  if not names then
    problem = ("%s: %s"):format(folder, problem)
    if not isMissing then raise("io", "cannot list " .. problem) end
    return 0, warnOf { problem }
  end

  local loaded, notes, files = {}, {}, {}
  table.sort(names)
  for _, name in ipairs(names) do
    local format = name:lower():match "^[^.].*%.procprefab%.(%l+)$"
    if format == "json" or format == "yaml" or format == "yml" then
      local checked = definition.check(Source.read(folder:gsub("/$", "") .. "/" .. name), notes)
      if files[checked.name] then
        notes[#notes + 1] = checked.source:describe({ "name" }, "replaces the definition in " .. files[checked.name])
      end
      loaded[#loaded + 1], files[checked.name] = checked, name
    end
  end
  -- Growing a table can fail, so a copy takes the new definitions, and replaces the original last.
  local definitions = {}
  for name, checked in pairs(self.definitions) do
    definitions[name] = checked
  end
  for _, checked in ipairs(loaded) do
    watchEdgeTypes(self, checked)
    definitions[checked.name] = checked
  end
  warnOf(notes)
  self.definitions = definitions
  return #loaded, notes
end

--- Returns whether there is a definition of that name.
---@param name string
---@return boolean
function Registry:has(name) return self.definitions[name] ~= nil end

--- Returns a copy of a definition as it was written, or nil.
---@param name string
---@return table?
function Registry:get(name)
  local found = self.definitions[name]
  return found and found.source:copy()
end

--- Returns the names of the definitions, sorted.
---@return string[]
function Registry:listPrefabs() return json.keys(self.definitions) end

---@param name any
---@param entries any
---@return string[] copy
local function checkList(name, entries)
  checkString(name, "a list's name")
  if not values.isList(entries) then raise("bad_argument", ("the list '%s' must be an array of names"):format(name)) end
  local list = {}
  for i = 1, #entries do
    checkString(entries[i], ("entry %d of the list '%s'"):format(i, name))
    list[i] = entries[i]
  end
  return list
end

--- Registers a list for `from_list`. Repeating an entry makes it more likely.
---@param name string
---@param entries string[]
function Registry:registerList(name, entries) self.lists[name] = checkList(name, entries) end

--- Returns a copy of a registered list, or nil.
---@param name string
---@return string[]?
function Registry:getList(name)
  local list = self.lists[name]
  return list and table.move(list, 1, #list, 1, {})
end

--- Returns the names of the registered lists, sorted.
---@return string[]
function Registry:listPrefabLists() return json.keys(self.lists) end

-- Spawning

--- Starts to watch a type of edge that is about to be used, and returns whether its children die with their holders.
---@param registry relics.procedural.Registry
---@param edgeType relics.Relationship
---@return boolean cascades
local function useEdgeType(registry, edgeType)
  watch(registry, edgeType)
  return registry.cascade == true or registry.cascade[edgeType] == true
end

--- Spawns a definition with all its attachments, or nothing. Observers see the tree complete.
---@param name string
---@param params? table<string, any>
---@return relics.Entity
function Registry:spawn(name, params)
  checkString(name, "a prefab's name")
  if params ~= nil and values.kind(params) ~= "object" then raise("bad_argument", "params must be a table, by name") end

  local world, pick, keepPicks = self.world, self.picker:begin()
  local function isPrefab(prefab) return build.isPrefab(world, prefab) end
  local library = { definitions = self.definitions, lists = self.lists, isPrefab = isPrefab, pick = pick }
  local blueprint = plan.make(library, name, params or {})
  return build.tree(
    world,
    self.hasBase,
    blueprint,
    function(edgeType) return useEdgeType(self, edgeType) end,
    keepPicks
  )
end

-- Holders and what they hold

---@param registry relics.procedural.Registry
---@param entity relics.Entity
---@param edgeType relics.Relationship?
local function checkEntity(registry, entity, edgeType)
  support.checkAlive(entity, registry.world)
  if edgeType ~= nil then checkEdgeType(edgeType) end
end

--- Returns the edges to the entities that an entity holds, in the order of their creation.
---@param entity relics.Entity
---@param edgeType? relics.Relationship
---@return relics.Edge[]
function Registry:attachments(entity, edgeType)
  checkEntity(self, entity, edgeType)
  return attachments.from(entity, edgeType)
end

--- Returns the entities that an entity holds directly.
---@param entity relics.Entity
---@param edgeType? relics.Relationship
---@return relics.Entity[]
function Registry:children(entity, edgeType)
  local children = {}
  for i, edge in ipairs(self:attachments(entity, edgeType)) do
    children[i] = edge.target
  end
  return children
end

--- Returns the entities that an entity holds at any depth, depth first: each once, and before those that it holds.
---@param entity relics.Entity
---@param edgeType? relics.Relationship
---@return relics.Entity[]
function Registry:descendants(entity, edgeType)
  checkEntity(self, entity, edgeType)
  local found, seen, stack = {}, {}, { entity }
  while #stack > 0 do
    local holder = table.remove(stack)
    if not seen[holder] then
      seen[holder] = true
      if holder ~= entity then found[#found + 1] = holder end
      local edges = attachments.from(holder, edgeType)
      for i = #edges, 1, -1 do
        stack[#stack + 1] = edges[i].target
      end
    end
  end
  return found
end

--- Returns the entity's holder and the type of the edge between them, or nil.
---@param entity relics.Entity
---@param edgeType? relics.Relationship
---@return relics.Entity?, relics.Relationship?
function Registry:holder(entity, edgeType)
  checkEntity(self, entity, edgeType)
  local edge, found = attachments.holding(entity, edgeType)
  return edge and edge.source, found
end

--- Returns the entity's topmost holder, or the entity itself if nothing holds it.
---@param entity relics.Entity
---@param edgeType? relics.Relationship
---@return relics.Entity
function Registry:root(entity, edgeType)
  checkEntity(self, entity, edgeType)
  local seen = {}
  while not seen[entity] do
    seen[entity] = true
    entity = self:holder(entity, edgeType) or entity
  end
  return entity
end

--- Returns the name of the attachment slot that an entity is held in, or nil if nothing holds it.
---@param entity relics.Entity
---@return string?
function Registry:slot(entity)
  checkEntity(self, entity)
  local edge, edgeType = attachments.holding(entity)
  if not (edge and edgeType) then return nil end
  return attachments.fieldsFor(edgeType, "default").slot and edge.slot or "default"
end

--- Attaches an entity as a spawn would, taking it from any holder that it was attached to.
---@param holder relics.Entity
---@param child relics.Entity
---@param edgeType? relics.Relationship Default: `HasAttached`.
---@param slot? string
function Registry:attach(holder, child, edgeType, slot)
  checkEntity(self, holder, edgeType)
  checkEntity(self, child)
  if slot ~= nil then checkString(slot, "a slot") end
  edgeType = edgeType or attachments.HasAttached
  local fields, problem = attachments.fieldsFor(edgeType, slot or "default")
  if problem then raise("unknown_field", problem) end
  if attachments.isWithin(holder, child) then
    raise("cycle", ("%s cannot hold %s, which holds it"):format(holder, child))
  end
  self.world:defer(function() attachments.link(holder, child, edgeType, fields, useEdgeType(self, edgeType)) end)
end

--- Detaches an entity from its holder, so that it no longer dies with the holder. Returns the former holder, or nil.
--- The clone of an attached entity has no holder, but this stops it dying with the original's.
---@param entity relics.Entity
---@param edgeType? relics.Relationship
---@return relics.Entity? holder
function Registry:detach(entity, edgeType)
  local holder, found = self:holder(entity, edgeType)
  self.world:defer(function()
    if holder and found then holder:remove(found, entity) end
    attachments.release(entity)
  end)
  return holder
end

--- Despawns an entity and all that it holds at any depth, whatever `cascade` says. If `recursive` is false, it despawns
--- the entity and those that it holds directly, and anything deeper survives. So does what belongs to another holder.
---@param entity relics.Entity
---@param recursive? boolean Default true.
---@return integer count How many entities were despawned, including `entity`.
function Registry:destroy(entity, recursive)
  if recursive ~= nil and type(recursive) ~= "boolean" then raise("bad_argument", "recursive must be a boolean") end
  local entities, count = recursive == false and self:children(entity) or self:descendants(entity), 0
  local owned = attachments.ownedBy(entity, entities)
  table.insert(entities, 1, entity)
  self.world:defer(function()
    for i = #entities, 1, -1 do
      if owned[entities[i]] and entities[i]:alive() then
        attachments.spareChildren(entities[i], recursive == false and i > 1)
        entities[i]:despawn()
        count = count + 1
      end
    end
  end)
  return count
end

-- Making a registry

local newRegistry = handles.checkedClass("procedural registry", Registry)

---@param cascade any
---@return true|table<relics.Relationship, true>
local function cascadingTypes(cascade)
  if cascade == nil or cascade == true then return true end
  if cascade and not values.isList(cascade) then
    raise("bad_argument", "cascade must be a boolean or a list of edge types")
  end
  local types = {}
  for _, edgeType in ipairs(cascade or {}) do
    checkEdgeType(edgeType)
    types[edgeType] = true
  end
  return types
end

--- Makes a registry for a world. It starts with no definitions.
---@param world relics.World
---@param options? relics.procedural.Options
---@return relics.procedural.Registry
function procedural.new(world, options)
  support.checkWorld(world)
  support.checkOptions(options, "procedural.new", "seed", "lists", "cascade")
  options = options or {}
  local registry = { world = world, definitions = {}, lists = {}, observers = {}, hasBase = {} }
  registry.cascade, registry.picker = cascadingTypes(options.cascade), Picker.new(world)
  if type(options.lists or {}) ~= "table" then raise("bad_argument", "lists must be a table of lists, by name") end
  for name, list in pairs(options.lists or {}) do
    registry.lists[name] = checkList(name, list)
  end
  if options.seed ~= nil then registry.picker:restart(checkSeed(options.seed)) end
  for _, edgeType in ipairs(attachments.BUILT_IN) do
    watch(registry, edgeType)
  end
  registry.observers.clones = attachments.watchClones(world)
  return newRegistry(registry)
end

return procedural
