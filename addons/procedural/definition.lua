---@meta relics.addons.procedural.definition
--- Checks the shape of a definition. Names of types, lists and prefabs are checked by a spawn that reaches them.
local json = require "relics.json"
local support = require "relics.addons.support"
local values = require "relics.addons.procedural.values"

local MAX_NOTES = 20

local definition = {}

--- An object of a definition, with its defaults filled in.
---@class relics.procedural.Part
---@field source relics.procedural.Source
---@field path relics.procedural.Path
---@field [string] any

--- What a value must be. `keys` describes an object, `items` a list and `members` a map.
---@class relics.procedural.Shape
---@field kind? string Any, if nil.
---@field keys? table<string, relics.procedural.Shape>
---@field items? relics.procedural.Shape
---@field members? relics.procedural.Shape
---@field required? boolean
---@field default? any
---@field notNull? boolean Otherwise a null is as good as nothing.
---@field rule? fun(value: any): string? What else is wrong with it.

local NONE = {}

local function isBlank(text) return (text == "" or text:find("\0", 1, true)) and "must be a name" or nil end
local function listOf(items) return { kind = "list", items = items, default = NONE } end
local function objectOf(keys, rule) return { kind = "object", keys = keys, rule = rule } end

local name = { kind = "string", required = true, rule = isBlank }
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
  edge_type = { kind = "string", default = "HasAttached", rule = isBlank },
  slot = { kind = "string", default = "default" },
  inherit_params = { kind = "list", items = name },
  override_params = map,
  optional = flag,
  skip = flag,
}, function(part)
  if part.prefab and part.from_list then return "has both 'prefab' and 'from_list'" end
  return not (part.prefab or part.from_list or part.skip) and "needs 'prefab' or 'from_list'"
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

local top = objectOf { name = name, params = listOf(parameter), graph = graph, base_prefab = { kind = "string" } }

--- Whether `a` becomes `b` in at most so many insertions, deletions, replacements and swaps of neighbours.
---@param a string
---@param b string
---@param edits integer
---@return boolean
local function isWithin(a, b, edits)
  if a == b or edits == 0 or math.abs(#a - #b) > edits then return a == b end
  local at = 1
  while a:byte(at) == b:byte(at) do
    at = at + 1
  end
  a, b, edits = a:sub(at), b:sub(at), edits - 1
  return isWithin(a:sub(2), b:sub(2), edits)
    or isWithin(a:sub(2), b, edits)
    or isWithin(a, b:sub(2), edits)
    or a:sub(1, 2) == b:sub(1, 2):reverse() and isWithin(a:sub(3), b:sub(3), edits)
end

--- The name that `word` is likely to be a misspelling of.
---@param word string
---@param names string[]
---@return string?
function definition.meant(word, names)
  for edits = 0, #word > 5 and 2 or 1 do
    for _, candidate in ipairs(names) do
      if isWithin(word:lower(), candidate:lower(), edits) then return candidate end
    end
  end
  return nil
end

---@class relics.procedural.Checker
---@field source relics.procedural.Source
---@field code string Of its errors.
---@field notes string[] About what is ignored.

---@param path relics.procedural.Path
---@param key string|integer
---@return relics.procedural.Path
local function within(path, key)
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
---@param keys table<string, relics.procedural.Shape>
---@param path relics.procedural.Path
local function reportUnknownKeys(checker, object, keys, path)
  local known
  for _, key in ipairs(json.keys(object)) do
    if not keys[key] and not key:find "^[_$#/]" then
      known = known or json.keys(keys)
      local meant = definition.meant(key, known)
      if meant then fail(checker, within(path, key), ("unknown key; did you mean '%s'?"):format(meant)) end
      note(checker, within(path, key), "unknown key, ignored")
    end
  end
end

local check ---@type fun(checker: relics.procedural.Checker, value: any, shape: table, path: table): any

---@param checker relics.procedural.Checker
---@param object table<string, any>
---@param keys table<string, relics.procedural.Shape>
---@param path relics.procedural.Path
---@return relics.procedural.Part
local function checkKeys(checker, object, keys, path)
  reportUnknownKeys(checker, object, keys, path)
  local part = { source = checker.source, path = path }
  for _, key in ipairs(json.keys(keys)) do
    local shape, value = keys[key], object[key]
    if value == nil and shape.required then fail(checker, path, ("the key '%s' is missing"):format(key)) end
    if value == nil or value == json.null and not (shape.required or shape.notNull) then
      part[key] = shape.default
    else
      part[key] = check(checker, value, shape, within(path, key))
    end
  end
  return part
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

function check(checker, value, shape, path)
  local kind = values.kind(value)
  local isEmptyTable = kind == "object" and next(value) == nil and not checker.source.lineOf -- Lua has no `[]`.
  if shape.kind and kind ~= shape.kind and not (isEmptyTable and shape.kind == "list") then
    fail(checker, path, ("must be %s, not %s"):format(KINDS[shape.kind], KINDS[kind]))
  end
  if shape.keys then
    value = checkKeys(checker, value, shape.keys, path)
  elseif shape.items then
    for i, item in ipairs(value) do
      value[i] = check(checker, item, shape.items, within(path, i))
    end
  elseif shape.members then
    for _, key in ipairs(json.keys(value)) do
      check(checker, value[key], shape.members, within(path, key))
    end
  end
  local problem = shape.rule and shape.rule(value)
  if problem then fail(checker, path, problem) end
  return value
end

--- Checks a copy of a source's document. A parameter with no type is "str" in a file and "any" in code.
---@param source relics.procedural.Source
---@param notes string[] Gets a line for each key or type that is ignored.
---@return relics.procedural.Part
function definition.check(source, notes)
  local isFile = source.lineOf ~= nil
  local checker = { source = source, code = isFile and "bad_file" or "bad_argument", notes = notes }
  local checked = check(checker, source:copy(), top, NONE)
  for _, param in ipairs(checked.params) do
    param.type = param.type or isFile and "str" or "any"
    if param.type ~= "any" and not values.TYPES[param.type] then
      note(checker, within(param.path, "type"), "not str, int, float, bool, list or any, so nothing is checked")
    end
  end
  return checked
end

return definition
