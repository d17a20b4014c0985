--- Writes and reads prefab files. They have the format of Python Relics: plain JSON, without the tags of `saves.tags`.
--- A tree adds `children` and `edges` to that, and `{"$ref": path}` for an entity. A variant adds `base`, which is read
--- but never written, so that Python Relics can read the prefabs that it could define.
local Source = require "relics.saves.source"
local checkpoints = require "relics.scripts.core"
local core = require "relics.saves.native"
local export = require "relics.saves.export"
local json = require "relics.json.exact"
local native = require "relics.native"
local relics = require "relics"
local schema = require "relics.saves.schema"
local single = require("relics.json.native").single
local state = require "relics.saves.state"
local tags = require "relics.saves.tags"
local trees = require "relics.saves.trees"

local prefabs = {}

local null = json.null
local MAX_DEPTH = 190 -- Leaves room, within JSON's 200 levels, for those that enclose a field.
local PREFAB, CHILD = Source.keys "base components edges children", Source.keys "prefab components edges"
local EDGE = Source.keys "type target fields"
local NODE_ORDER, EDGE_ORDER = { "prefab", "components", "edges", "children" }, { "type", "target", "fields" }

---@param path string
---@param what string
local function refuse(path, what)
  native.raise("bad_value", ("cannot save %s in a prefab file: it is %s"):format(path:sub(1, 400), what))
end

--- Checks that plain JSON can hold a value.
---@param value any
---@param path string
---@param depth integer
local function checkPlain(value, path, depth)
  local kind = type(value)
  if kind == "table" then
    if getmetatable(value) ~= nil then refuse(path, "a table with a metatable") end
    if depth == MAX_DEPTH then refuse(path, "part of a cycle, or nested too deep") end
    if not tags.shapeOf(value, true) then refuse(path, "a table that is neither a list nor a map of names") end
    for key, member in pairs(value) do
      checkPlain(member, path .. state.showKey(key), depth + 1)
    end
  elseif kind == "string" then
    if not utf8.len(value) then refuse(path, "a string that is not UTF-8") end
  elseif kind ~= "number" and kind ~= "boolean" and value ~= null then
    refuse(path, core.isEntity(value) and "an entity" or "a " .. kind)
  end
end

--- The fields of a prefab's value, without the required ones that it does not give. A child has only those that it
--- gives, because it overrides its own prefab.
---@param node table
---@param value table
---@param fields table<string, any>
---@return table<string, any>
local function plainFields(node, value, fields)
  local declared = core.findType(value.type) --[[@as relics.Type]]
  local given, plain, refs = {}, {}, value.refs or {}
  for _, name in ipairs(value.given or {}) do
    given[name] = true
  end
  for _, field in ipairs((schema.describe(declared, {}))) do
    local member = fields[field.name]
    if refs[field.name] then
      plain[field.name] = { ["$ref"] = refs[field.name] }
    elseif not ((field.required or node.depth) and value.given) or given[field.name] then
      if member ~= nil and field.encode then member = field.encode(member) end
      plain[field.name] = member == nil and null or member
      checkPlain(plain[field.name], ("prefab '%s', %s.%s"):format(node.prefab, value.type, field.name), 0)
    end
  end
  return plain
end

--- The object for a prefab's root or child, without its children.
---@param node table In the form of `saves.trees`.
---@param shared table[]
---@return table
local function plainNode(node, shared)
  local components, order, edges = {}, {}, {}
  for _, value in ipairs(node.values) do
    if value.target then refuse(("prefab '%s', %s"):format(node.prefab, value.type), "an edge") end
    local fields = plainFields(node, value, value.fields or shared[value.shared].fields)
    if value.ref then
      edges[#edges + 1] =
        json.ordered({ type = value.type, target = { ["$ref"] = value.ref }, fields = fields }, EDGE_ORDER)
    else
      order[#order + 1], components[value.type] = value.type, fields
    end
  end
  local object = { prefab = node.base, components = json.ordered(components, order), edges = edges[1] and edges }
  return json.ordered(object, NODE_ORDER)
end

--- The text of a prefab file with all of a world's prefabs.
---@param world relics.World
---@return string
function prefabs.encode(world)
  local values, _, capture = core.capture(world, "save prefabs")
  local image = export.open(core.seal(capture, ""), {
    f32 = single,
    string = function(text) return text end,
    entity = function(id) return id ~= 0 and world:entity(id) or null end,
    any = function(number) return values[number] end,
  })
  local shared, document, names = image:sharedValues(), {}, {}
  for i, prefab in ipairs((image:prefabs())) do
    names[i], document[prefab.name] = prefab.name, plainNode({ prefab = prefab.name, values = prefab.values }, shared)
  end
  local steps, paths = {}, {}
  for _, node in ipairs(trees.export(image)) do
    if node.depth then
      local root = document[node.prefab]
      steps[node.depth] = node.name
      paths[#paths + 1] = table.concat(steps, "/", 1, node.depth)
      root.children = root.children or json.ordered({}, paths)
      root.children[paths[#paths]] = plainNode(node, shared)
    else
      document[node.prefab], paths = plainNode(node, shared), {}
    end
  end
  return export.encode(json.ordered(document, names), { indent = true, bare = true }) .. "\n"
end

---@param source relics.saves.Source
---@param value any
---@param key string
---@return relics.Ref
local function readRef(source, value, key)
  local path = type(value) == "table" and value["$ref"]
  if type(path) ~= "string" or next(value, next(value)) then
    source:expected('null or {"$ref": path}, as a prefab file cannot name an entity', value, key)
  end
  return relics.ref(path --[[@as string]])
end

---@param source relics.saves.Source
---@param name string
---@param object table<string, any>
---@param target? relics.Ref
---@return relics.Value
local function readValue(source, name, object, target)
  local binding = assert(schema.bind(source, name, target ~= nil, { names = json.keys(object), droppable = {} }))
  local fields, nils = {}, {}
  schema.checkKeys(source, binding, object)
  for _, field in ipairs(binding.fields) do
    local value, kind = object[field.key], field.kind.name
    if value ~= nil and kind ~= "any" and kind ~= "entity" then
      value = schema.convert(source, binding, field, value)
    elseif value == null then
      value, nils[#nils + 1] = nil, field.name
    elseif value ~= nil and kind == "entity" then
      value = readRef(source, value, field.key)
    elseif value ~= nil and field.decode then
      value = field.decode(value)
    end
    fields[field.name] = value
  end
  local construct = binding.type --[[@as fun(...): relics.Value]]
  local value = target and construct(target, fields) or construct(fields)
  for _, field in ipairs(nils) do
    value[field] = nil
  end
  return value
end

--- Reads the components and edges of a root or a child, which is at the path of keys `...`.
---@param source relics.saves.Source
---@param object table
---@param ... string
---@return any[]
local function readValues(source, object, ...)
  local values, keys, depth = {}, { ... }, select("#", ...)
  local function at(...)
    keys[depth + 1], keys[depth + 2], keys[depth + 3] = ...
    source:at(table.unpack(keys, 1, 6))
  end
  local components, edges = source:object(object.components, "components"), source:array(object.edges, "edges")
  for _, name in ipairs(json.keys(components)) do
    at("components", name)
    values[#values + 1] = readValue(source, name, source:object(components[name]))
  end
  for i, edge in ipairs(edges) do
    at("edges", i)
    local name = source:name(source:record(edge, EDGE).type, "type")
    local target = readRef(source, edge.target, "target")
    at("edges", i, "fields")
    values[#values + 1] = readValue(source, name, source:object(edge.fields), target)
  end
  return values
end

--- Reads one prefab. Returns the arguments that define it, and the names of its base and its children's prefabs.
---@param source relics.saves.Source
---@param name string
---@param object any
---@return any[] items
---@return string[] needed
local function readPrefab(source, name, object)
  source:at(name)
  source:name(name)
  local children = source:object(source:record(object, PREFAB).children, "children")
  local base = object.base ~= nil and source:name(object.base, "base") or nil
  local nodes = { [""] = { prefab = base, items = readValues(source, object, name) } }
  local paths, needed = json.keys(children), { base ~= name and base or nil }
  for _, path in ipairs(paths) do
    source:at(name, "children", path)
    local child, parent, step = source:record(children[path], CHILD), source:name(path):match "^(.*)/([^/]+)$"
    if not nodes[parent or ""] or parent == "" or path:sub(-1) == "/" then
      source:expected("the path of a child, after its parent's", path)
    end
    local prefab = child.prefab ~= nil and source:name(child.prefab, "prefab") or nil
    needed[#needed + 1] = prefab
    nodes[path] = { name = step or path, prefab = prefab, items = readValues(source, child, name, "children", path) }
    table.insert(nodes[parent or ""], nodes[path])
  end
  -- Children come after their parents, so going backwards finds each one's own children made.
  for i = #paths, 0, -1 do
    local node = nodes[paths[i] or ""] ---@type table
    if node.prefab then table.insert(node.items, 1, node.prefab) end
    for _, child in ipairs(node) do
      table.insert(node.items, relics.child(child.name, table.unpack(child.items)))
    end
  end
  return nodes[""].items, needed
end

--- The transaction of the script that is loading, if any. It checks the trees itself, once all its scripts have run.
---@param world relics.World
---@return relics.scripts.Transaction?
local function loadingIn(world)
  local scripts = native.private(world).scripts
  local transaction = scripts and scripts.transaction
  return transaction and transaction.loading and transaction
end

--- Defines the prefabs in a file's text: all of them, or none if it raises. Their variants follow them.
---@param world relics.World
---@param label string
---@param text string
function prefabs.define(world, label, text)
  local transaction = loadingIn(world)
  if transaction then
    transaction.seen[label], transaction.sources[label] = text, text -- A change to the file reloads the script.
  end
  local source, items, needed = Source.new(label, text), {}, {}
  local document = source:object(source:decode(5))
  local names = json.keys(document)
  for _, name in ipairs(names) do
    items[name], needed[name] = readPrefab(source, name, document[name])
  end
  -- A base or a child's prefab may come later in the file. One that leads back to a prefab in `open` is a cycle.
  local open = {}
  local function define(name)
    if open[name] then
      native.raise("cycle", ("%s: prefab '%s' contains itself or is its own base"):format(label, name))
    end
    if not items[name] then return end
    open[name] = true
    for _, other in ipairs(needed[name]) do
      define(other)
    end
    world:prefab(name, table.unpack(items[name]))
    open[name], items[name] = nil, nil
  end
  local checkpoint <close> = checkpoints.checkpoint(world)
  local ok, problem = pcall(function()
    for _, name in ipairs(names) do
      define(name)
    end
    checkpoints.followPrefabs(checkpoint)
    if not transaction then checkpoints.checkTrees(checkpoint) end
  end)
  if ok then return end
  checkpoints.clearPrefabs(checkpoint)
  checkpoints.restore(checkpoint, world)
  error(problem, 0)
end

return prefabs
