---@meta relics.addons.procedural.definition
--- Validates a definition's document against a schema, by recursive descent, and turns it into a tree of nodes with
--- defaults filled in. Names of types, lists and prefabs are checked later, by a spawn that reaches them.
local json = require "relics.json"
local support = require "relics.addons.support"
local values = require "relics.addons.procedural.values"

local MAX_NOTES = 20

local definition = {}

--- One checked object of a definition: the definition itself, a parameter, a component, an attachment and so on.
---@class relics.procedural.Node
---@field source relics.procedural.Source The document that it is from.
---@field path relics.procedural.Path Where it is in that document.
---@field [string] any The keys that its schema lists, with their defaults filled in.

--- What a value must be.
---@class relics.procedural.Schema
---@field kind? string The required result of `values.kind`, or nil to allow any.
---@field keys? table<string, relics.procedural.Schema> For an object with fixed keys, the schema of each key.
---@field items? relics.procedural.Schema For a list, the schema of every item.
---@field members? relics.procedural.Schema For an object with arbitrary keys, the schema of every value.
---@field required? boolean Whether the key must be present.
---@field default? any The value to use if the key is absent.
---@field notNull? boolean Whether a null is checked like any value. By default it counts as an absent optional key.
---@field rule? fun(value: any): string? A further check, which returns what is wrong with the value.

local NONE = {}

local function nameProblem(text)
  return text == "" and "must be a name, not empty" or text:find "\0" and "must be a name, with no zero byte" or nil
end
local function listOf(items) return { kind = "list", items = items, default = NONE } end
local function objectOf(keys, rule) return { kind = "object", keys = keys, rule = rule } end

local name = { kind = "string", required = true, rule = nameProblem }
local flag = { kind = "boolean", default = false }
local map = { kind = "object", default = NONE }

local parameter = objectOf {
  name = name,
  type = { kind = "string" },
  required = flag,
  default = {},
  allowed_values = { kind = "list" },
}

local derivation = objectOf {
  target = name,
  value = { required = true },
  operation = {
    kind = "string",
    required = true,
    rule = function(operation)
      return not values.operations[operation] and ("must be set, add, multiply or append, not '%s'"):format(operation)
    end,
  },
}

local attachment = objectOf({
  prefab = { kind = "string" },
  from_list = { kind = "string" },
  edge_type = { kind = "string", default = "HasAttached", rule = nameProblem },
  slot = { kind = "string", default = "default" },
  inherit_params = { kind = "list", items = name },
  override_params = map,
  optional = flag,
  skip = flag,
}, function(node)
  if node.prefab and node.from_list then return "has both 'prefab' and 'from_list'" end
  return not (node.prefab or node.from_list or node.skip) and "needs 'prefab' or 'from_list'"
end)

local graph = objectOf {
  components = listOf(objectOf { type = name, fields = map, when = { kind = "object", notNull = true } }),
  conditionals = listOf(objectOf {
    when = { kind = "object", required = true },
    derive = listOf(derivation),
    add = listOf(objectOf { type = name, fields = map }),
  }),
  attachments = listOf(attachment),
  lists = { kind = "object", members = { kind = "list", items = name }, default = NONE },
}
graph.default = { components = NONE, conditionals = NONE, attachments = NONE, lists = NONE }

local root = objectOf { name = name, params = listOf(parameter), graph = graph, base_prefab = { kind = "string" } }

--- Returns whether `a` becomes `b` in at most `edits` insertions, deletions, replacements and swaps of neighbours (the
--- restricted Damerau-Levenshtein distance).
---@param a string
---@param b string
---@param edits integer
---@return boolean
local function isWithinEdits(a, b, edits)
  if a == b or edits == 0 or math.abs(#a - #b) > edits then return a == b end
  local at = 1
  while a:byte(at) == b:byte(at) do
    at = at + 1
  end
  a, b, edits = a:sub(at), b:sub(at), edits - 1
  return isWithinEdits(a:sub(2), b:sub(2), edits)
    or isWithinEdits(a:sub(2), b, edits)
    or isWithinEdits(a, b:sub(2), edits)
    or a:sub(1, 2) == b:sub(1, 2):reverse() and isWithinEdits(a:sub(3), b:sub(3), edits)
end

--- Returns the name that `word` is likely to be a misspelling of, or nil. The rule is that of the core's messages, in
--- src/base/errors.c, which addons cannot call.
---@param word string
---@param names string[]
---@return string?
function definition.suggest(word, names)
  for edits = 0, #word > 5 and 2 or #word > 1 and 1 or 0 do
    for _, fold in ipairs { tostring, string.lower } do
      for _, candidate in ipairs(names) do
        if isWithinEdits(fold(word), fold(candidate), edits) then return candidate end
      end
    end
  end
  return nil
end

--- The state of one validation.
---@class relics.procedural.Checker
---@field source relics.procedural.Source The document that is being checked.
---@field code string The error code to raise.
---@field notes string[] Collects warnings about what is ignored.

---@param path relics.procedural.Path
---@param key string|integer
---@return relics.procedural.Path
local function childPath(path, key)
  local longer = table.move(path, 1, #path, 1, {})
  longer[#path + 1] = key
  return longer
end

---@param checker relics.procedural.Checker
---@param path relics.procedural.Path
---@param problem string
local function fail(checker, path, problem) support.raise(checker.code, checker.source:describe(path, problem)) end

---@param checker relics.procedural.Checker
---@param path relics.procedural.Path
---@param remark string
local function note(checker, path, remark)
  if #checker.notes < MAX_NOTES then checker.notes[#checker.notes + 1] = checker.source:describe(path, remark) end
end

--- Python Relics ignores unknown keys, and its files use them as comments, so only a near miss is an error.
---@param checker relics.procedural.Checker
---@param object table<string, any>
---@param keys table<string, relics.procedural.Schema>
---@param path relics.procedural.Path
local function reportUnknownKeys(checker, object, keys, path)
  local known
  for _, key in ipairs(json.keys(object)) do
    if not keys[key] and not key:find "^[_$#/]" then
      known = known or json.keys(keys)
      local suggestion = definition.suggest(key, known)
      if suggestion then fail(checker, childPath(path, key), ("unknown key; did you mean '%s'?"):format(suggestion)) end
      note(checker, childPath(path, key), "unknown key, ignored")
    end
  end
end

local check ---@type fun(checker: relics.procedural.Checker, value: any, schema: table, path: table): any

---@param checker relics.procedural.Checker
---@param object table<string, any>
---@param keys table<string, relics.procedural.Schema>
---@param path relics.procedural.Path
---@return relics.procedural.Node
local function checkKeys(checker, object, keys, path)
  reportUnknownKeys(checker, object, keys, path)
  local node = { source = checker.source, path = path }
  for _, key in ipairs(json.keys(keys)) do
    local schema, value = keys[key], object[key]
    if value == nil and schema.required then fail(checker, path, ("the key '%s' is missing"):format(key)) end
    if value == nil or value == json.null and not (schema.required or schema.notNull) then
      node[key] = schema.default
    else
      node[key] = check(checker, value, schema, childPath(path, key))
    end
  end
  return node
end

local KINDS = {
  null = "null",
  list = "a list",
  object = "an object",
  number = "a number",
  string = "a string",
  boolean = "true or false",
  other = "something else",
}

function check(checker, value, schema, path)
  local kind = values.kind(value)
  local isEmptyTable = kind == "object" and next(value) == nil and not checker.source.lineOf -- Lua has no `[]`.
  if schema.kind and kind ~= schema.kind and not (isEmptyTable and schema.kind == "list") then
    fail(checker, path, ("must be %s, not %s"):format(KINDS[schema.kind], KINDS[kind]))
  end
  if schema.keys then
    value = checkKeys(checker, value, schema.keys, path)
  elseif schema.items then
    for i, item in ipairs(value) do
      value[i] = check(checker, item, schema.items, childPath(path, i))
    end
  elseif schema.members then
    for _, key in ipairs(json.keys(value)) do
      check(checker, value[key], schema.members, childPath(path, key))
    end
  end
  local problem = schema.rule and schema.rule(value)
  if problem then fail(checker, path, problem) end
  return value
end

--- Checks a copy of a source's document, and returns its root node. A parameter with no type is "str" in a file and
--- "any" in code.
---@param source relics.procedural.Source
---@param notes string[] Gets a line for each key or type that is ignored.
---@return relics.procedural.Node
function definition.check(source, notes)
  local isFile = source.lineOf ~= nil
  local checker = { source = source, code = isFile and "bad_file" or "bad_argument", notes = notes }
  local checked = check(checker, source:copy(), root, NONE)
  for _, param in ipairs(checked.params) do
    param.type = param.type or isFile and "str" or "any"
    if param.type ~= "any" and not values.TYPES[param.type] then
      note(checker, childPath(param.path, "type"), "not str, int, float, bool, list or any, so nothing is checked")
    end
  end
  return checked
end

return definition
