--- Translates the section TREE to and from a document's `trees`: the root and the children of each prefab that has
--- children or refs, as one list of nodes in preorder. See docs/formats.md.
local Source = require "relics.saves.source"
local json = require "relics.json.exact"
local layout = require "relics.saves.layout"

local pack, NAME = string.pack, layout.NAME
local ROOT, CHILD = Source.keys "prefab values", Source.keys "prefab depth name base values"
local NODE_ORDER = { "prefab", "depth", "name", "base", "values" }
local FROM_TREE = { ChildOf = true, ["relics.Name"] = true }
local MAX_DEPTH = 64
local ANY_ID = 1 -- What an image has as the target of an edge to a ref.

local trees = { tag = "TREE", key = "trees", indent = 3 }

--- Reads a value with its refs. `ref` is the path of an edge's target, and `refs` has those of fields.
---@param image relics.saves.Image
---@return table
local function exportValue(image)
  local fields = image.types[string.unpack("<I4", image.bytes, image.position)].fields
  local value = image:prefabValue()
  for _ = 1, image:take "<I4" do
    local field, path = fields[image:take "<I4"], image:take(NAME)
    if field then
      value.refs = value.refs or {}
      value.refs[field.name] = path
    else
      value.ref, value.target = path, nil
    end
  end
  return value
end

--- Reads the nodes. The prefabs must have been read.
---@param image relics.saves.Image
---@return table[]
function trees.export(image)
  local nodes, start = json.array {}, image.starts.TREE
  image.position = start
  while start and image.position < start + image.sizes.TREE do
    local node, depth = { prefab = image.prefabNames[image:take "<I4"] }, image:take "<I4"
    if depth > 0 then
      node.depth, node.name = depth, image:take(NAME)
      local base = image:take(NAME)
      node.base = base ~= "" and base or nil
    end
    node.values = image:list(function() return exportValue(image) end)
    nodes[#nodes + 1] = json.ordered(node, NODE_ORDER)
  end
  return nodes
end

---@param source relics.saves.Source
---@param position integer
---@param path any
---@param key string
---@return string
local function packRef(source, position, path, key)
  return pack("<I4", position) .. pack(NAME, path == "" and path or source:name(path, key))
end

--- Checks and packs a value with its refs; nil if its type is skipped.
---@param job relics.saves.Import
---@param value any
---@return string?
local function importValue(job, value)
  local source, plain, packed = job.source, {}, {}
  for key, member in pairs(source:object(value)) do
    plain[key] = member
  end
  local refs = source:object(plain.refs, "refs")
  if plain.ref ~= nil then
    if plain.target ~= nil then source:expected("no target beside a ref", plain.target, "target") end
    packed[1], plain.target = packRef(source, 0, plain.ref, "ref"), ANY_ID
  end
  plain.ref, plain.refs = nil, nil
  local binding = job.builder:bind(source:name(plain.type, "type"), plain.target ~= nil)
  if not binding then return nil end
  for key in pairs(refs) do
    if not binding.keys[key] then source:expected("the name of a field", key, "refs") end
  end
  for position, field in ipairs(binding.fields) do
    if refs[field.key] ~= nil then
      if field.kind.name ~= "entity" then source:expected("the name of an entity field", field.key, "refs") end
      packed[#packed + 1] = packRef(source, position, refs[field.key], "refs")
    end
  end
  return job:prefabValue(plain) .. job.builder.packList(packed)
end

--- Checks a root, and returns its part of a node's head.
---@param source relics.saves.Source
---@param node table
---@param vacant table<string, boolean> By prefab: whether it has no values yet.
---@return string
local function importRoot(source, node, vacant)
  if not vacant[node.prefab] then
    local message = "prefab '%s' has values in `prefabs` or in an earlier root; a tree has them all in one root"
    source:fail("bad_file", message:format(node.prefab), "prefab")
  end
  vacant[node.prefab] = false
  return pack("<I4", 0)
end

--- Checks a child, and returns its part of a node's head.
---@param source relics.saves.Source
---@param node table
---@param siblings table<string, true>[] By depth: the names in use below each node that may be its parent.
---@return string
local function importChild(source, node, siblings)
  local depth = source:integer(node.depth, "depth", 1, math.min(#siblings, MAX_DEPTH))
  local name = source:name(node.name, "name")
  if name:find "/" then source:expected("a name with no slash", name, "name") end
  if siblings[depth][name] then source:expected("a name that no sibling has", name, "name") end
  siblings[depth][name] = true
  for below = #siblings, depth + 1, -1 do
    siblings[below] = nil
  end
  siblings[depth + 1] = {}
  return pack("<I4", depth) .. pack(NAME, name) .. pack(NAME, node.base == nil and "" or source:name(node.base, "base"))
end

---@param job relics.saves.Import
---@param member any
---@return string
function trees.import(job, member)
  local source, parts, vacant, tree, siblings = job.source, {}, {}, nil, {}
  for _, prefab in ipairs(source:array(job.document.prefabs)) do
    vacant[prefab.name] = source:array(prefab.values)[1] == nil
  end
  for i, node in ipairs(source:array(member)) do
    source:at("trees", i)
    local isChild = source:object(node).depth ~= nil
    if vacant[source:record(node, isChild and CHILD or ROOT).prefab] == nil then
      source:expected("the name of one of the prefabs", node.prefab, "prefab")
    elseif not isChild then
      tree, siblings = node.prefab, { {} }
    elseif node.prefab ~= tree then
      source:fail("bad_file", "a child must follow the root of its prefab", "prefab")
    end
    local head, values = isChild and importChild(source, node, siblings) or importRoot(source, node, vacant), {}
    for j, value in ipairs(source:array(node.values, "values")) do
      source:at("trees", i, "values", j)
      if isChild and FROM_TREE[source:object(value).type] then
        source:fail("bad_file", ("a prefab's child gets its %s from the tree"):format(value.type), "type")
      end
      values[#values + 1] = importValue(job, value)
    end
    parts[i] = pack("<I4", job.builder.prefabNumbers[node.prefab]) .. head .. job.builder.packList(values)
  end
  return table.concat(parts)
end

return trees
