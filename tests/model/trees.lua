--- The model's prefab trees and clones.
local store = require "tests.model.store"

local trees = {}

--- A node is `{ name, prefab, values, children }`.
function trees.child(name, ...)
  local node = { name = name, values = {}, children = {} }
  for _, item in ipairs { ... } do
    if type(item) == "string" then
      node.prefab = item
    else
      table.insert(item.children and node.children or node.values, item)
    end
  end
  return node
end

function trees.ref(path) return { path = path } end

--- The node of a variant: the base's values and children, and then its own. A child of the same name is overridden.
function trees.extend(base, own)
  local node = { name = base.name, prefab = base.prefab, children = store.copy(base.children) }
  node.values = table.move(own.values, 1, #own.values, #base.values + 1, store.copy(base.values))
  for _, child in ipairs(own.children) do
    local at = 1
    while node.children[at] and node.children[at].name ~= child.name do
      at = at + 1
    end
    node.children[at] = node.children[at] and trees.extend(node.children[at], child) or child
  end
  return node
end

--- A value like `value`, whose target and field `to` have gone through `translate`.
local function translated(value, translate)
  local given = store.copy(value.given)
  given.to = given.to and translate(given.to)
  return { type = value.type, target = value.target and translate(value.target), given = given }
end

--- Spawns an instance, parents first, with `values` for its root. `fill` gives an entity its prefab and values.
function trees.spawn(world, root, prefab, values, fill)
  local byPath, made = {}, {}
  local function create(node, path, parent)
    local entity = world:create(parent and node.prefab or not parent and prefab or nil)
    entity.name, byPath[path] = node.name, entity
    table.insert(made, { entity = entity, node = node, parent = parent })
    for _, child in ipairs(node.children) do
      create(child, parent and path .. "/" .. child.name or child.name, entity)
    end
  end
  create(root, "")

  for _, part in ipairs(made) do
    local own = {}
    for i, value in ipairs(part.node.values) do
      own[i] = translated(value, function(ref) return byPath[ref.path] end)
    end
    local more = part.parent and { world.types.ChildOf(part.parent) } or values
    fill(part.entity, part.node.prefab, table.move(more, 1, #more, #own + 1, own))
  end
  return made[1].entity
end

--- An entity and its descendants, each before its children.
function trees.subtree(entity, list)
  list = list or {}
  table.insert(list, entity)
  for _, child in ipairs(entity:children()) do
    trees.subtree(child, list)
  end
  return list
end

local function isShared(record)
  local function shares(other) return other ~= record and other.fields == record.fields end
  local world = record.owner.home
  for _, template in pairs(world.prefabs) do
    if store.find(template, record.type, shares) then return true end
  end
  return #store.filter(world.entities, function(entity) return store.find(entity.records, record.type, shares) end) > 0
end

--- What a clone has in place of an entity that its original names.
function trees.counterpart(copies, entity) return copies[entity] or entity end

function trees.clone(root, options)
  local world, copies, records = root.home, {}, {}
  local originals = options and options.children and trees.subtree(root) or { root }
  for _, original in ipairs(originals) do
    local copy = world:create(original.origin)
    copy.name, copy.switchedOff, copy.off = original.name, original.switchedOff, original.off
    copies[original], records[original] = copy, store.filter(original.records, store.visible)
  end
  local function translate(entity) return options and trees.counterpart(copies, entity) or entity end
  for _, original in ipairs(originals) do
    for _, record in ipairs(records[original]) do
      local value = translated({ type = record.type, target = record.target, given = record.fields }, translate)
      local copied = store.put(copies[original], value)
      local same = value.given.to == record.fields.to
      if record.type.shared and same and isShared(record) then copied.fields = record.fields end
    end
  end
  world:flush()
  return copies[root]
end

--- The descendant at a path of names.
function trees.find(entity, path)
  for name in path:gmatch "[^/]+" do
    entity = entity and store.filter(entity:children(), function(child) return child.name == name end)[1]
  end
  return entity and (entity:alive() or entity.dying and not entity.dead) and entity or nil
end

return trees
