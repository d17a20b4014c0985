---@meta relics.addons.procedural.plan
--- Expands a definition and its parameters into a tree of blueprints, which build.lua then spawns. It changes no
--- entity, so a failure here leaves nothing behind. Limits on entities, depth and steps bound the work.
---
--- Throughout, `env` maps the names of one entity's parameters and derived values to what `@name` stands for.
local attachments = require "relics.addons.procedural.attachments"
local definition = require "relics.addons.procedural.definition"
local json = require "relics.json"
local relics = require "relics"
local support = require "relics.addons.support"
local values = require "relics.addons.procedural.values"

local MAX_ENTITIES, MAX_DEPTH, MAX_STEPS = 20000, 64, 2000000

--- One entity to be spawned.
---@class relics.procedural.Blueprint
---@field name string The name of its prefab.
---@field definition? relics.procedural.Node Its definition, or nil if it is just a prefab of the world.
---@field base? string The prefab of the world that it builds on.
---@field values relics.Value[] Its components.
---@field children relics.procedural.Blueprint[] What is attached to it, in order.
---@field attachment? relics.procedural.Node The attachment that asked for it. The root has none.
---@field edgeType? relics.Relationship The type of the edge from its holder.
---@field edgeFields? table The fields of that edge.

--- What the planner needs from the registry.
---@class relics.procedural.Library
---@field definitions table<string, relics.procedural.Node> The checked definitions, by name.
---@field lists table<string, string[]> The registered lists of prefab names, by name.
---@field isPrefab fun(name: string): boolean Returns whether the world has a prefab of that name.
---@field pick fun(count: integer): integer Returns a random number from 1 to `count`.

--- The state of one expansion.
---@class relics.procedural.Planner: relics.procedural.Library
---@field budget relics.procedural.Budget The steps that are left.
---@field chain string[] The names of the definitions being expanded, from the root down, to detect cycles.
---@field entities integer The number of blueprints so far.
---@field node? relics.procedural.Node The node that is being worked on, for error messages.
local Planner = {}
Planner.__index = Planner

local plan = {}

--- Raises an error, prefixed with the location of `node` if there is one.
---@param node relics.procedural.Node?
---@param code string
---@param problem string
local function failAt(node, code, problem)
  support.raise(code, node and node.source:describe(node.path, problem) or problem)
end

--- Raises a caught error again. A library error gains the location of the node that caused it.
---@param node relics.procedural.Node?
---@param problem any
function plan.reraiseAt(node, problem)
  local code, cause = tostring(problem):match "relics%[([%l_]+)%]: (.*)"
  if not code then error(problem, 0) end
  failAt(node, code, cause)
end

---@param code string
---@param format string
function Planner:fail(code, format, ...) failAt(self.node, code, format:format(...)) end

--- Makes errors refer to `node`, and spends one step.
---@param node relics.procedural.Node
function Planner:enter(node)
  self.node = node
  values.spend(self.budget, 1)
end

--- Formats a value for a message, shortened to about 200 bytes.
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
  local suggestion = definition.suggest(name, json.keys(known))
  self:fail(
    "unknown_name",
    "there is no %s '%s'%s",
    what,
    name,
    suggestion and ("; did you mean '%s'?"):format(suggestion) or ""
  )
end

---@param env table<string, any>
---@return table<string, any>
function Planner:copyOf(env)
  local copy = {}
  for name, value in pairs(env) do
    values.spend(self.budget, 1)
    copy[name] = value
  end
  return copy
end

--- Returns a definition's lineage: the chain of definitions that it builds on, the most basic first and itself last.
--- Also returns the name of the world's prefab that the most basic one builds on, if any.
---@param last relics.procedural.Node
---@return relics.procedural.Node[], string?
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

--- Concatenates one section, such as "attachments", of the graph of each definition in a lineage.
---@param lineage relics.procedural.Node[]
---@param section string
---@return relics.procedural.Node[]
local function gather(lineage, section)
  if #lineage == 1 then return lineage[1].graph[section] end
  local nodes = {}
  for _, each in ipairs(lineage) do
    table.move(each.graph[section], 1, #each.graph[section], #nodes + 1, nodes)
  end
  return nodes
end

-- Parameters

--- Checks a value against a parameter's declaration, and returns it, or the default if it is null or absent.
---@param param relics.procedural.Node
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

--- Checks the parameters in `env` and fills in their defaults. A declaration overrides that of a base definition.
---@param lineage relics.procedural.Node[]
---@param env table<string, any>
function Planner:bind(lineage, env)
  local declaredAt = {}
  for level = #lineage, 1, -1 do
    for _, param in ipairs(lineage[level].params) do
      values.spend(self.budget, 1)
      declaredAt[param.name] = declaredAt[param.name] or level
      if declaredAt[param.name] == level then env[param.name] = self:checkParameter(param, env[param.name]) end
    end
  end
end

-- Components

--- Returns whether every value in the node's `when` equals the value of that name in `env`.
---@param node relics.procedural.Node
---@param env table<string, any>
---@return boolean
function Planner:matches(node, env)
  self:enter(node)
  for name, wanted in pairs(node.when) do
    if not values.equal(env[name], values.resolve(wanted, env, self.budget), self.budget) then return false end
  end
  return true
end

--- Chooses one variant for each component type: the first whose `when` matches, or else the last that has no `when`.
--- Returns them in the order of the file.
---@param variants relics.procedural.Node[]
---@param env table<string, any>
---@return relics.procedural.Node[]
function Planner:choose(variants, env)
  local best, chosen = {}, {}
  for _, variant in ipairs(variants) do
    self:enter(variant)
    local current = best[variant.type]
    if not (current and current.when) and (not variant.when or self:matches(variant, env)) then
      best[variant.type] = variant
    end
  end
  for _, variant in ipairs(variants) do
    if best[variant.type] == variant then chosen[#chosen + 1] = variant end
  end
  return chosen
end

--- The fields chosen so far for an entity's components. Each is stored twice: in order, and by the name of its type.
---@alias relics.procedural.ComponentSpecs table<string|integer, { node: relics.procedural.Node, fields: table }>

--- Resolves the fields of a component's node, and adds them to `specs`.
---@param specs relics.procedural.ComponentSpecs
---@param node relics.procedural.Node
---@param env table<string, any>
---@param merges boolean Whether fields that the node leaves out keep the values that a base definition gave them.
function Planner:addSpec(specs, node, env, merges)
  self:enter(node)
  local fields, spec = values.resolve(node.fields, env, self.budget), specs[node.type]
  if not spec then
    spec = { fields = fields }
    specs[node.type], specs[#specs + 1] = spec, spec
  elseif merges then
    for name, value in pairs(fields) do
      spec.fields[name] = value
    end
  else
    spec.fields = fields
  end
  spec.node = node
end

--- Applies one step of a conditional's `derive`, and stores the result in both `derived` and `env`.
---@param step relics.procedural.Node
---@param derived table<string, any>
---@param env table<string, any>
function Planner:derive(step, derived, env)
  self:enter(step)
  local current, operand = derived[step.target], values.resolve(step.value, env, self.budget)
  local result = values.operations[step.operation](current, operand, self.budget)
  if result == nil then
    local target = current == nil and "" or ", which is " .. self:show(current)
    self:fail("bad_value", "cannot %s %s on '%s'%s", step.operation, self:show(operand), step.target, target)
  end
  derived[step.target], env[step.target] = result, result
end

--- Makes a component value. A null is assigned afterwards as nil, which raises unless the field can be nil.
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

--- Returns the values of an entity's components. Derived values are added to `env`.
---@param lineage relics.procedural.Node[]
---@param env table<string, any>
---@return relics.Value[]
function Planner:components(lineage, env)
  local specs, applying, derived, made = {}, {}, {}, {}
  for _, each in ipairs(lineage) do
    for _, variant in ipairs(self:choose(each.graph.components, env)) do
      self:addSpec(specs, variant, env, true)
    end
  end
  -- All conditionals are tested before any is applied, so that one cannot trigger another.
  for _, conditional in ipairs(gather(lineage, "conditionals")) do
    if self:matches(conditional, env) then applying[#applying + 1] = conditional end
  end
  for _, conditional in ipairs(applying) do
    for _, step in ipairs(conditional.derive) do
      self:derive(step, derived, env)
    end
    for _, node in ipairs(conditional.add) do
      self:addSpec(specs, node, env, false)
    end
  end

  for i, spec in ipairs(specs) do
    self:enter(spec.node)
    local ok, value = pcall(makeValue, self:findType(spec.node.type, "component"), spec.fields)
    if not ok then plan.reraiseAt(spec.node, value) end
    made[i] = value
  end
  return made
end

-- Attachments

--- Returns the name of the prefab that an attachment asks for, or nil and the reason why there is none.
---@param attachment relics.procedural.Node
---@param lineage relics.procedural.Node[]
---@param env table<string, any>
---@return string?, string?
function Planner:select(attachment, lineage, env)
  local text = attachment.prefab or attachment.from_list
  local name = values.resolve(text, env, self.budget)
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

--- Returns an attached entity's parameters: all of `env` or just `inherit_params`, and then `override_params`.
---@param attachment relics.procedural.Node
---@param env table<string, any>
---@return table<string, any>
function Planner:inherit(attachment, env)
  local params = attachment.inherit_params and {} or self:copyOf(env)
  for _, name in ipairs(attachment.inherit_params or {}) do
    values.spend(self.budget, 1)
    params[name] = env[name]
  end
  for name, value in pairs(values.resolve(attachment.override_params, env, self.budget)) do
    params[name] = value
  end
  return params
end

--- Returns the blueprint for an attachment, or nil if it is skipped, or is optional and has no prefab.
---@param attachment relics.procedural.Node
---@param lineage relics.procedural.Node[]
---@param env table<string, any>
---@return relics.procedural.Blueprint?
function Planner:attach(attachment, lineage, env)
  self:enter(attachment)
  if attachment.skip then return nil end
  local name, reason = self:select(attachment, lineage, env)
  if not name then
    if not attachment.optional then
      self:fail("bad_value", "nothing fills the slot '%s': %s", attachment.slot, reason)
    end
    return nil
  end
  local edgeType = self:findType(attachment.edge_type, "relationship")
  local edgeFields, problem = attachments.fieldsFor(edgeType, attachment.slot)
  if not edgeFields then self:fail("unknown_field", "%s", problem) end

  local child = self:expand(name, self:inherit(attachment, env))
  child.attachment, child.edgeType, child.edgeFields = attachment, edgeType, edgeFields
  return child
end

--- Returns the blueprint for a definition, with its attachments. An attachment may also name a prefab of the world.
---@param name string
---@param env table<string, any> The parameters. Defaults and derived values are added to this table.
---@return relics.procedural.Blueprint
function Planner:expand(name, env)
  local found, chain, requester = self.definitions[name], self.chain, self.node
  self.entities = self.entities + 1
  if self.entities > MAX_ENTITIES then self:fail("limit", "one spawn makes at most %d entities", MAX_ENTITIES) end
  if not found then
    if not (requester and self.isPrefab(name)) then self:failUnknown("procedural prefab", name, self.definitions) end
    return { name = name, values = {}, children = {} }
  end

  local lineage, base = self:lineage(found)
  self:bind(lineage, env)
  self.node = requester
  for _, ancestor in ipairs(chain) do
    if ancestor == name then self:fail("cycle", "attachments loop: %s -> %s", table.concat(chain, " -> "), name) end
  end
  if #chain == MAX_DEPTH then self:fail("limit", "attachments nest more than %d deep", MAX_DEPTH) end

  local made, children = self:components(lineage, env), {}
  chain[#chain + 1] = name
  for _, attachment in ipairs(gather(lineage, "attachments")) do
    local child = self:attach(attachment, lineage, env)
    children[#children + 1] = child
  end
  chain[#chain] = nil
  return { name = name, definition = found, base = base, values = made, children = children }
end

--- Returns the tree of blueprints for a spawn of the definition `name`.
---@param library relics.procedural.Library This table is turned into the planner, so it cannot be reused.
---@param name string
---@param params table<string, any>
---@return relics.procedural.Blueprint
function plan.make(library, name, params)
  local planner = setmetatable(library, Planner) --[[@as relics.procedural.Planner]]
  planner.chain, planner.entities = {}, 0
  planner.budget = {
    left = MAX_STEPS,
    limitMessage = ("one spawn takes at most %d steps"):format(MAX_STEPS),
    fail = function(code, problem) failAt(planner.node, code, problem) end,
  }
  return planner:expand(name, values.copy(params, planner.budget))
end

return plan
