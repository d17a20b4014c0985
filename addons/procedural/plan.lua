---@meta relics.addons.procedural.plan
--- Works out all that a spawn will make, without touching the world, so that a failure leaves nothing behind.
local attachments = require "relics.addons.procedural.attachments"
local definition = require "relics.addons.procedural.definition"
local json = require "relics.json"
local relics = require "relics"
local support = require "relics.addons.support"
local values = require "relics.addons.procedural.values"

local MAX_ENTITIES, MAX_DEPTH, MAX_STEPS = 20000, 64, 2000000

--- One entity to be spawned.
---@class relics.procedural.Blueprint
---@field name string Of its prefab.
---@field definition? relics.procedural.Part Nil for a prefab of the world.
---@field base? string The prefab of the world that it builds on.
---@field values relics.Value[]
---@field children relics.procedural.Blueprint[]
---@field attachment? relics.procedural.Part
---@field edgeType? relics.Relationship
---@field edgeFields? table

--- What a plan draws on.
---@class relics.procedural.Library
---@field definitions table<string, relics.procedural.Part>
---@field lists table<string, string[]>
---@field isPrefab fun(name: string): boolean Whether the world has a prefab of that name.
---@field pick fun(count: integer): integer

---@class relics.procedural.Planner: relics.procedural.Library
---@field budget relics.procedural.Budget
---@field chain string[] The definitions being spawned, from the root down.
---@field entities integer
---@field part? relics.procedural.Part What is being worked on, for errors.
local Planner = {}
Planner.__index = Planner

local plan = {}

--- Raises an error that names a part of a definition, if one is given.
---@param part relics.procedural.Part?
---@param code string
---@param problem string
local function failAt(part, code, problem)
  support.raise(code, part and part.source:describe(part.path, problem) or problem)
end

--- Raises an error of the library again, naming the part that caused it.
---@param part relics.procedural.Part?
---@param problem any
function plan.blame(part, problem)
  local code, cause = tostring(problem):match "relics%[([%l_]+)%]: (.*)"
  if not code then error(problem, 0) end
  failAt(part, code, cause)
end

---@param code string
---@param format string
function Planner:fail(code, format, ...) failAt(self.part, code, format:format(...)) end

---@param part relics.procedural.Part
function Planner:enter(part)
  self.part = part
  values.spend(self.budget, 1)
end

--- A value for a message.
---@param value any
---@return string
function Planner:show(value)
  local text = values.show(value, self.budget)
  return #text > 200 and text:sub(1, (utf8.offset(text, 0, 200) or 200) - 1) .. "..." or text
end

---@param what string
---@param name string
---@param known table<string, any>
function Planner:failUnknown(what, name, known)
  local meant = definition.meant(name, json.keys(known))
  self:fail("unknown_name", "there is no %s '%s'%s", what, name, meant and ("; did you mean '%s'?"):format(meant) or "")
end

---@param scope table<string, any>
---@return table<string, any>
function Planner:copyOf(scope)
  local copy = {}
  for name, value in pairs(scope) do
    values.spend(self.budget, 1)
    copy[name] = value
  end
  return copy
end

--- A definition and those that it builds on, the most basic first, and the world's prefab under them all.
---@param last relics.procedural.Part
---@return relics.procedural.Part[], string?
function Planner:lineage(last)
  local lineage, names = { last }, { last.name }
  while true do
    self:enter(lineage[1])
    local name = lineage[1].base_prefab
    local base = name ~= lineage[1].name and self.definitions[name]
    if not base then return lineage, name and self.isPrefab(name) and name or nil end
    names[#names + 1] = name
    for _, descendant in ipairs(lineage) do
      if descendant == base then self:fail("cycle", "base_prefab loops: %s", table.concat(names, " -> ")) end
    end
    if #lineage == MAX_DEPTH then self:fail("limit", "base_prefab goes more than %d deep", MAX_DEPTH) end
    table.insert(lineage, 1, base)
  end
end

--- One section of each graph in a lineage, joined.
---@param lineage relics.procedural.Part[]
---@param section string
---@return relics.procedural.Part[]
local function gather(lineage, section)
  if #lineage == 1 then return lineage[1].graph[section] end
  local parts = {}
  for _, each in ipairs(lineage) do
    table.move(each.graph[section], 1, #each.graph[section], #parts + 1, parts)
  end
  return parts
end

-- Parameters

---@param param relics.procedural.Part
---@param value any
---@return any
function Planner:checkParameter(param, value)
  self:enter(param)
  if values.kind(value) == "null" then
    if param.required then self:fail("bad_argument", "the parameter '%s' is required", param.name) end
    return param.default
  end
  if values.TYPES[param.type] and not values.TYPES[param.type](value) then
    self:fail("bad_argument", "the parameter '%s' must be of type %s, got %s", param.name, param.type, self:show(value))
  end
  if param.type == "list" and next(value) == nil then value = json.array {} end
  if not param.allowed_values then return value end
  for _, allowed in ipairs(param.allowed_values) do
    if values.equal(value, allowed, self.budget) then return value end
  end
  local choices = self:show(param.allowed_values)
  self:fail("bad_argument", "the parameter '%s' must be one of %s, got %s", param.name, choices, self:show(value))
end

--- Validates parameters and fills in defaults, in place. A declaration overrides that of a base.
---@param lineage relics.procedural.Part[]
---@param scope table<string, any>
function Planner:bind(lineage, scope)
  local declarer = {}
  for level = #lineage, 1, -1 do
    for _, param in ipairs(lineage[level].params) do
      values.spend(self.budget, 1)
      declarer[param.name] = declarer[param.name] or level
      if declarer[param.name] == level then scope[param.name] = self:checkParameter(param, scope[param.name]) end
    end
  end
end

-- Components

---@param part relics.procedural.Part
---@param scope table<string, any>
---@return boolean
function Planner:matches(part, scope)
  self:enter(part)
  for name, wanted in pairs(part.when) do
    if not values.equal(scope[name], values.resolve(wanted, scope, self.budget), self.budget) then return false end
  end
  return true
end

--- The first variant of each type that matches, or else its last fallback, in the order of the file.
---@param variants relics.procedural.Part[]
---@param scope table<string, any>
---@return relics.procedural.Part[]
function Planner:choose(variants, scope)
  local best, chosen = {}, {}
  for _, variant in ipairs(variants) do
    self:enter(variant)
    local leader = best[variant.type]
    if not (leader and leader.when) and (not variant.when or self:matches(variant, scope)) then
      best[variant.type] = variant
    end
  end
  for _, variant in ipairs(variants) do
    if best[variant.type] == variant then chosen[#chosen + 1] = variant end
  end
  return chosen
end

--- Components in order, and by the name of their type.
---@alias relics.procedural.Drafts table<string|integer, { part: relics.procedural.Part, fields: table }>

---@param drafts relics.procedural.Drafts
---@param part relics.procedural.Part
---@param scope table<string, any>
---@param merges boolean Whether fields that the part does not give keep what a base gave them.
function Planner:draft(drafts, part, scope, merges)
  self:enter(part)
  local fields, draft = values.resolve(part.fields, scope, self.budget), drafts[part.type]
  if not draft then
    draft = { fields = fields }
    drafts[part.type], drafts[#drafts + 1] = draft, draft
  elseif merges then
    for name, value in pairs(fields) do
      draft.fields[name] = value
    end
  else
    draft.fields = fields
  end
  draft.part = part
end

---@param step relics.procedural.Part
---@param derived table<string, any>
---@param scope table<string, any>
function Planner:derive(step, derived, scope)
  self:enter(step)
  local current, operand = derived[step.target], values.resolve(step.value, scope, self.budget)
  local result = values.operations[step.operation](current, operand, self.budget)
  if result == nil then
    local target = current == nil and "" or ", which is " .. self:show(current)
    self:fail("bad_value", "cannot %s %s on '%s'%s", step.operation, self:show(operand), step.target, target)
  end
  derived[step.target], scope[step.target] = result, result
end

--- Gives a value its fields. Only those that can be nil take a null.
---@param component relics.Component
---@param fields table<string, any>
---@return relics.Value
local function makeValue(component, fields)
  local nulls = {}
  for name, value in pairs(fields) do
    if value == json.null then
      nulls[#nulls + 1], fields[name] = name, nil
    end
  end
  local value = component(fields)
  table.sort(nulls)
  for _, name in ipairs(nulls) do
    value[name] = nil
  end
  return value
end

---@param name string
---@param role "component"|"relationship"
---@return any
function Planner:findType(name, role)
  local found = relics.lookup(name)
  if not found then self:fail("unknown_name", "no %s is named '%s'", role, name) end
  if support.roleOf(found) ~= role then self:fail("bad_argument", "%s is not a %s", name, role) end
  return found
end

--- The values of an entity's components. It adds what is derived to `scope`.
---@param lineage relics.procedural.Part[]
---@param scope table<string, any>
---@return relics.Value[]
function Planner:components(lineage, scope)
  local drafts, applying, derived, made = {}, {}, {}, {}
  for _, each in ipairs(lineage) do
    for _, variant in ipairs(self:choose(each.graph.components, scope)) do
      self:draft(drafts, variant, scope, true)
    end
  end
  -- All are tested before any applies, so that one cannot trigger another.
  for _, conditional in ipairs(gather(lineage, "conditionals")) do
    if self:matches(conditional, scope) then applying[#applying + 1] = conditional end
  end
  for _, conditional in ipairs(applying) do
    for _, step in ipairs(conditional.derive) do
      self:derive(step, derived, scope)
    end
    for _, part in ipairs(conditional.add) do
      self:draft(drafts, part, scope, false)
    end
  end

  for i, draft in ipairs(drafts) do
    self:enter(draft.part)
    local ok, value = pcall(makeValue, self:findType(draft.part.type, "component"), draft.fields)
    if not ok then plan.blame(draft.part, value) end
    made[i] = value
  end
  return made
end

-- Attachments

--- The name of the prefab that an attachment asks for, or nil and why there is none.
---@param attachment relics.procedural.Part
---@param lineage relics.procedural.Part[]
---@param scope table<string, any>
---@return string?, string?
function Planner:select(attachment, lineage, scope)
  local text = attachment.prefab or attachment.from_list
  local name = values.resolve(text, scope, self.budget)
  if name == json.null then return nil, ("'%s' is null"):format(text) end
  if type(name) ~= "string" then self:fail("bad_value", "'%s' must be a name, but is %s", text, self:show(name)) end
  if attachment.prefab then return name end

  local list = self.lists[name]
  for _, each in ipairs(lineage) do
    list = each.graph.lists[name] or list
  end
  if not list then
    local known = self:copyOf(self.lists)
    for listed in pairs(lineage[#lineage].graph.lists) do
      known[listed] = true
    end
    self:failUnknown("list", name, known)
  end
  if #list == 0 then return nil, ("the list '%s' is empty"):format(name) end
  return list[self.pick(#list)]
end

---@param attachment relics.procedural.Part
---@param scope table<string, any>
---@return table<string, any>
function Planner:inherit(attachment, scope)
  local params = attachment.inherit_params and {} or self:copyOf(scope)
  for _, name in ipairs(attachment.inherit_params or {}) do
    values.spend(self.budget, 1)
    params[name] = scope[name]
  end
  for name, value in pairs(values.resolve(attachment.override_params, scope, self.budget)) do
    params[name] = value
  end
  return params
end

---@param attachment relics.procedural.Part
---@param lineage relics.procedural.Part[]
---@param scope table<string, any>
---@return relics.procedural.Blueprint?
function Planner:attach(attachment, lineage, scope)
  self:enter(attachment)
  if attachment.skip then return nil end
  local name, reason = self:select(attachment, lineage, scope)
  if not name then
    if not attachment.optional then
      self:fail("bad_value", "nothing fills the slot '%s': %s", attachment.slot, reason)
    end
    return nil
  end
  local edgeType = self:findType(attachment.edge_type, "relationship")
  local edgeFields, problem = attachments.fieldsFor(edgeType, attachment.slot)
  if not edgeFields then self:fail("unknown_field", "%s", problem) end

  local child = self:expand(name, self:inherit(attachment, scope))
  child.attachment, child.edgeType, child.edgeFields = attachment, edgeType, edgeFields
  return child
end

---@param name string
---@param scope table<string, any> The parameters. It is changed.
---@return relics.procedural.Blueprint
function Planner:expand(name, scope)
  local found, chain, asker = self.definitions[name], self.chain, self.part
  self.entities = self.entities + 1
  if self.entities > MAX_ENTITIES then self:fail("limit", "one spawn makes at most %d entities", MAX_ENTITIES) end
  if not found then
    if not (asker and self.isPrefab(name)) then self:failUnknown("procedural prefab", name, self.definitions) end
    return { name = name, values = {}, children = {} }
  end

  local lineage, base = self:lineage(found)
  self:bind(lineage, scope)
  self.part = asker
  for _, ancestor in ipairs(chain) do
    if ancestor == name then self:fail("cycle", "attachments loop: %s -> %s", table.concat(chain, " -> "), name) end
  end
  if #chain == MAX_DEPTH then self:fail("limit", "attachments nest more than %d deep", MAX_DEPTH) end

  local made, children = self:components(lineage, scope), {}
  chain[#chain + 1] = name
  for _, attachment in ipairs(gather(lineage, "attachments")) do
    local child = self:attach(attachment, lineage, scope)
    children[#children + 1] = child
  end
  chain[#chain] = nil
  return { name = name, definition = found, base = base, values = made, children = children }
end

---@param library relics.procedural.Library It becomes the planner.
---@param name string
---@param params table<string, any>
---@return relics.procedural.Blueprint
function plan.make(library, name, params)
  local planner = setmetatable(library, Planner) --[[@as relics.procedural.Planner]]
  planner.chain, planner.entities = {}, 0
  planner.budget = {
    left = MAX_STEPS,
    excess = ("one spawn takes at most %d steps"):format(MAX_STEPS),
    fail = function(code, problem) failAt(planner.part, code, problem) end,
  }
  return planner:expand(name, values.copy(params, planner.budget))
end

return plan
