--- Stores what the user typed in a field or a resource. The text is read as a number or as JSON, and never as code. A
--- table is changed in place, so it keeps its metatable, and all that share it see the change.
local entities = require "relics.addons.inspector.entities" --[[@as relics.inspector.Entities]]
local fields = require "relics.addons.net.fields" --[[@as relics.net.Fields]]
local json = require "relics.json"
local values = require "relics.addons.inspector.values" --[[@as relics.inspector.Values]]

---@class relics.inspector.Edits
local edits = {}

--- Reads JSON, or a number as people write it, such as `.5` or `+2`. Returns nil for anything else.
---@param text string
---@return any
local function decode(text)
  local value = json.decode(text)
  if value == nil then return tonumber(text) end
  return value
end

--- Reads the text of an input as a value for a field of this kind.
---@param kind string?
---@param text any
---@return any
local function parse(kind, text)
  if type(text) ~= "string" then error("an edit needs a text", 0) end
  if kind == "string" then return text end
  if kind == "entity" and not text:find "%S" then return json.null end
  local value, items = decode(text), text:match "^%s*%[(.*)%]%s*$"
  if value == nil and items then
    value = {}
    for item in (items .. ","):gmatch "(.-)," do
      value[#value + 1] = decode(item) or error(("'%s' is not a number"):format(values.cut(item, 20)), 0)
    end
  end
  if value == nil then error('that is not a JSON value, such as 1.5, true, "text" or [1, 2]', 0) end
  return value
end

--- Makes a value of a type from the texts of some of its fields.
---@param world relics.World
---@param T any
---@param texts table<string, string>
---@param target? relics.Entity
---@return relics.Value
function edits.value(world, T, texts, target)
  local layout, kinds, given = T:fields(), {}, {}
  for _, field in ipairs(layout) do
    kinds[field.name] = field.kind
  end
  for name, text in pairs(texts) do
    given[name] = parse(kinds[name], text)
  end
  return fields.fromJson(T, layout, given, function(id) return entities.find(world, id) end, target)
end

--- The JSON of each member of a table that is a table itself, by its key.
---@param object table
---@return table<any, string>
local function textsOfTables(object)
  local texts = {}
  for key, member in next, object do
    if type(member) == "table" then texts[key] = json.encode(member, { bare = true }) end
  end
  return texts
end

--- Pairs the tables in `new` with those in `old` that they stand for. A text does not say which is which, so a table
--- that reads the same is taken to be the same, even if it has moved. A changed one goes by its key, but not in a list
--- whose length has changed.
---@param old table
---@param new table
---@return table<any, table> counterparts By the keys of `new`.
local function pairTables(old, new)
  local oldTexts, newTexts, counterparts = textsOfTables(old), textsOfTables(new), {}
  local function pair(suits)
    for oldKey in pairs(oldTexts) do
      for key in pairs(newTexts) do
        if suits(key, oldKey) then
          counterparts[key], oldTexts[oldKey], newTexts[key] = rawget(old, oldKey), nil, nil
          break
        end
      end
    end
  end
  local function same(key, oldKey) return newTexts[key] == oldTexts[oldKey] end
  pair(function(key, oldKey) return key == oldKey and (type(key) == "string" or same(key, oldKey)) end)
  pair(same)
  pair(function(key, oldKey) return key == oldKey and #new == rawlen(old) end)
  return counterparts
end

--- What is to be stored where `old` is. A float stays a float, and a table takes the new members and stays itself.
---@param old any
---@param new any
---@return any
local function merge(old, new)
  if new == json.null and old ~= json.null then return nil end
  if math.type(old) == "float" and math.type(new) == "integer" then return new + 0.0 end
  if type(old) ~= "table" or type(new) ~= "table" then return new end
  local counterparts = pairTables(old, new)
  for key in next, old do
    if new[key] == nil then rawset(old, key, nil) end
  end
  for key, member in next, new do
    local before = counterparts[key]
    if type(member) ~= "table" then before = rawget(old, key) end
    rawset(old, key, merge(before, member))
  end
  return old
end

--- As `merge`, for a text. It refuses to replace a table, or to edit as one text a table that no text describes.
---@param world relics.World
---@param old any
---@param text any
---@return any
local function edited(world, old, text)
  local new = parse("any", text)
  if type(old) == "table" then
    if type(new) ~= "table" then error("a table is edited in place, so the new value must be a table too", 0) end
    if not select(2, values.tableText(world, old)) then
      error("this table can only be edited one member at a time", 0)
    end
  end
  return merge(old, new)
end

--- Changes, adds or removes the member at the end of `request.path`. Removing an item of a list closes the gap.
---@param world relics.World
---@param object any
---@param request table
local function editMember(world, object, request)
  local path = request.path
  for at = 1, #path - 1 do
    object = type(object) == "table" and rawget(object, values.keyOf(world, path[at]))
  end
  if type(object) ~= "table" then error("that table is no longer there", 0) end
  local key = values.keyOf(world, path[#path])
  local old, length = rawget(object, key), rawlen(object)
  if request.adds and old ~= nil then error("the table already has that key", 0) end
  if not request.adds and old == nil then error("that member is no longer there", 0) end
  if not request.removes then return rawset(object, key, edited(world, old, request.text)) end
  local isItem = math.type(key) == "integer" and key >= 1 and key <= length
  for at = isItem and key or length, length - 1 do
    rawset(object, at, rawget(object, at + 1))
  end
  rawset(object, isItem and length or key, nil)
end

--- Edits a field of a component or an edge, or a member of the table in that field.
---@param world relics.World
---@param request table
local function editField(world, request)
  local entity, T, name = entities.find(world, request.id), entities.typeOf(request.type), request.field
  local target, view = request.target and entities.find(world, request.target), nil
  if target then
    view = entity:get(T, target)
  elseif T:role() == "component" then
    view = entity:get(T)
  end
  if not view then error(("entity %d has no such %s"):format(entity:id(), T:name()), 0) end
  local kind
  for _, field in ipairs(T:fields()) do
    if field.name == name then kind = field.kind end
  end
  if not kind then error(("%s has no field '%s'"):format(T:name(), name), 0) end
  local value
  if kind ~= "any" then
    value = edits.value(world, T, { [name] = request.text or error("an edit needs a text", 0) }, target)[name]
  elseif request.path and request.path[1] then
    value = view[name]
    editMember(world, value, request)
  else
    value = edited(world, view[name], request.text)
  end
  -- A write keeps a shared component shared, as `patch` would not. But only `patch` has an edge validated.
  if not target then
    view[name] = value
  else
    local edge = T(target)
    edge[name] = value
    entity:patch(edge)
  end
end

--- Carries out an edit: of the resources if it names no entity.
---@param world relics.World
---@param request table
function edits.apply(world, request)
  if request.path ~= nil and type(request.path) ~= "table" then error("a path is a list of keys", 0) end
  if request.id then return editField(world, request) end
  if not (request.path and request.path[1]) then error("an edit needs an entity or a path", 0) end
  editMember(world, world:resources(), request)
end

return edits
