--- Converts between documents and SQLite saves. It reads the databases of Python Relics too, as the documents that
--- their JSON saves would be. Here "table", "row", "column" and "cell" are SQL's. See docs/formats.md.
local core = require "relics.saves.native"
local export = require "relics.saves.export"
local json = require "relics.json.exact"
local layout = require "relics.saves.layout"
local schema = require "relics.saves.schema"
local tags = require "relics.saves.tags"

local database = {}

local null, NONE = json.null, {}

--- By role, the columns of a type's table that come before those of its fields.
local KEY_COLUMNS = { component = { "entity" }, shared = { "entity", "shared" }, relationship = { "source", "target" } }

--- Returns `wanted`, with a suffix if that name is taken, and marks the result as taken. SQL ignores case.
---@param taken table<string, true>
---@param wanted string
---@return string
local function uniqueName(taken, wanted)
  local name, number = wanted, 1
  while taken[name:lower()] do
    number = number + 1
    name = ("%s_%d"):format(wanted, number)
  end
  taken[name:lower()] = true
  return name
end

---@param name string
---@return string
local function quote(name) return '"' .. name:gsub('"', '""') .. '"' end

--- Adds the statements that make a table, and returns the list for its cells. Its columns have no types, because
--- SQLite would then convert what they are given.
---@param statements any[]
---@param name string
---@param columns string[]
---@return any[]
local function addTable(statements, name, columns)
  local quoted, cells = {}, {}
  for i, column in ipairs(columns) do
    quoted[i] = quote(column)
  end
  local create = ("CREATE TABLE %s (%s)"):format(quote(name), table.concat(quoted, ", "))
  local insert = ("INSERT INTO %s VALUES (%s)"):format(quote(name), ("?"):rep(#columns, ", "))
  table.move({ create, {}, insert, cells }, 1, 4, #statements + 1, statements)
  return cells
end

--- Whether a field of this kind, such as "f32" or "u8[4]", is stored as JSON text.
---@param kind any
---@return boolean
local function isJson(kind) return kind == "any" or not layout.KINDS[kind] end

---@param kind string
---@param value any
---@return any
local function toCell(kind, value)
  if value == null then return false end
  if isJson(kind) then return export.encode(value) end
  if kind == "bool" then return value and 1 or 0 end
  return kind == "string" and tags.toString(value) or value
end

--- The sorted names of the types that have a table. Events have none, because no entity holds them.
---@param types table<string, any>
---@return string[]
local function typesWithTables(types)
  local names = {}
  for _, name in ipairs(json.keys(types)) do
    if type(types[name]) ~= "table" or types[name].role ~= "event" then names[#names + 1] = name end
  end
  return names
end

--- Makes a table for each type. Returns the save's `layout`, and for each type a function that adds a row. That takes
--- the cells of the key columns, and then either an object of fields, or a list for each field and an index.
---@param statements any[]
---@param types table<string, table>
---@return table<string, table>, table<string, fun(first: integer, second: integer?, values: table?, row: integer?)>
local function addTypeTables(statements, types)
  local tables, adders, tableNames = {}, {}, {}
  for _, name in ipairs(typesWithTables(types)) do
    local role, kinds = types[name].role, types[name].fields
    local fields, columns, taken, byField = role == "shared" and {} or json.keys(kinds), {}, {}, {}
    for i, column in ipairs(KEY_COLUMNS[role]) do
      columns[i] = uniqueName(taken, column)
    end
    for _, field in ipairs(fields) do
      byField[field] = uniqueName(taken, field)
      columns[#columns + 1] = byField[field]
    end
    tables[name] = {
      table = uniqueName(tableNames, (role == "relationship" and "edge_" or "component_") .. name),
      columns = byField,
    }
    local cells = addTable(statements, tables[name].table, columns)
    adders[name] = function(first, second, values, row)
      cells[#cells + 1] = first
      cells[#cells + 1] = second
      for _, field in ipairs(fields) do
        local value = values[field]
        if row then value = value[row] end
        cells[#cells + 1] = toCell(kinds[field], value)
      end
    end
  end
  return tables, adders
end

--- Returns the statements that make a database of a document. It modifies the document.
---@param document table
---@return any[]
function database.encode(document)
  local statements = { "BEGIN", {} }
  local metadata = addTable(statements, "metadata", { "key", "value" })
  local entities = addTable(statements, "entities", { "id", "prefab", "incoming" })
  local tables, adders = addTypeTables(statements, document.types)
  for _, group in ipairs(document.entities) do
    for row, id in ipairs(group.ids) do
      local last = #entities
      entities[last + 1], entities[last + 2] = id, group.prefab or false
      entities[last + 3] = group.incoming[row] and export.encode(group.incoming[row]) or false
      for _, component in ipairs(group.components) do
        adders[component.name](id, component.shared and component.shared[row], component.columns, row)
      end
      for name, edges in pairs(group.relationships[row] or NONE) do
        for _, edge in ipairs(edges) do
          adders[name](id, edge.target, edge.edge)
        end
      end
    end
  end
  document.entities, document.layout = nil, tables
  for i, key in ipairs(json.keys(document)) do
    metadata[2 * i - 1], metadata[2 * i] = key, export.encode(document[key])
  end
  table.move({ "COMMIT", {} }, 1, 2, #statements + 1, statements)
  return statements
end

--- A database that is being read.
---@class relics.saves.Database
---@field source relics.saves.Source The file, for errors.
--- Its tables, in order and also by name.
---@field tables table<string|integer, { name: string, columns: string[], cells: any[] }>
local Database = {}
Database.__index = Database

--- Checks that a table has the named columns, and iterates over its rows. Each row maps column names to cells, and the
--- same Lua table is reused for all of them.
---@param name any
---@param ... string
---@return fun(): table<string, any>?
function Database:rows(name, ...)
  local found, row, offset = self.tables[type(name) == "string" and name], {}, 0
  self.source:at()
  if not found then self.source:fail("bad_file", ("the database has no table '%s'"):format(name)) end
  for _, column in ipairs(found.columns) do
    row[column] = false
  end
  for _, column in ipairs { ... } do
    if row[column] == nil then
      self.source:fail("bad_file", ("the table '%s' has no column '%s'"):format(name, column))
    end
  end
  return function()
    if offset == #found.cells then return nil end
    for i, column in ipairs(found.columns) do
      row[column] = found.cells[offset + i]
    end
    self.source:at(name, offset // #found.columns + 1)
    offset = offset + #found.columns
    return row
  end
end

--- Decodes a cell of JSON text.
---@param cell any
---@param column string
---@return any
function Database:json(cell, column)
  if type(cell) ~= "string" then return cell or null end
  local value, problem = json.decode(cell, { unique = true })
  if value == nil then
    self.source:fail("bad_file", problem --[[@as string]], column)
  end
  return value
end

--- Stores a member of an object, and raises if the object has that key already.
---@param object table
---@param key any
---@param value any
---@param column string The column that the key comes from, for messages.
function Database:put(object, key, value, column)
  if object[self.source:name(key, column)] ~= nil then self.source:fail("bad_file", "the row comes twice", column) end
  object[key] = value
end

--- Converts a cell to the value that a JSON save would have: the reverse of `toCell`.
---@param kind any
---@param cell any
---@param column string
---@return any
function Database:fromCell(kind, cell, column)
  if isJson(kind) then return self:json(cell, column) end
  if kind == "bool" and (cell == 0 or cell == 1) then return cell == 1 end
  return cell or null
end

--- Reads one type's table in a save of this library, and adds its values to the document's entities.
---@param name string
---@param tableLayout any Its entry in the layout.
---@param savedType any
---@param byId table<integer, table> The document's entities.
function Database:readType(name, tableLayout, savedType, byId)
  local source = self.source
  source:at("layout", name)
  local keyColumns = KEY_COLUMNS[source:object(savedType).role] or source:expected("a type with a role", savedType)
  local kinds, columns = source:object(savedType.fields), source:object(source:object(tableLayout).columns, "columns")
  local needed = table.move(keyColumns, 1, 2, 1, {})
  for field, column in pairs(columns) do
    needed[#needed + 1] = source:name(column, field)
  end
  for row in self:rows(tableLayout.table, table.unpack(needed, 1, math.min(#needed, 300))) do
    local entity, value = byId[row[keyColumns[1]]], {}
    if not entity then source:expected("the id of a saved entity", row[keyColumns[1]] or null, keyColumns[1]) end
    for field, column in pairs(columns) do
      value[field] = self:fromCell(kinds[field], row[column], column)
    end
    if savedType.role == "relationship" then
      export.append(entity, "relationships", name, { target = row.target or null, edge = value })
    else
      self:put(entity.components, name, savedType.role == "shared" and (row.shared or null) or value, "entity")
    end
  end
end

--- Reads a database that this library wrote.
---@param metadata table<string, any>
---@return table
function Database:ownDocument(metadata)
  local source, document, byId = self.source, {}, {}
  source:at "metadata"
  for key, text in pairs(metadata) do
    document[key] = self:json(text, key)
  end
  local tables, types = source:object(document.layout, "layout"), source:object(document.types, "types")
  document.entities, document.layout = {}, nil
  -- `saves.import` reports any other version.
  if document.version ~= 1 and document.version ~= layout.VERSION then return document end
  for row in self:rows("entities", "id", "prefab", "incoming") do
    local incoming = row.incoming and self:json(row.incoming, "incoming") or nil
    byId[row.id] = { id = row.id or null, prefab = row.prefab or nil, components = {}, incoming = incoming }
    document.entities[#document.entities + 1] = byId[row.id]
  end
  for _, name in ipairs(typesWithTables(types)) do
    self:readType(name, tables[name] or null, types[name], byId)
  end
  return document
end

--- The cells that Python writes for booleans and infinities. In a column of text, SQLite makes text of numbers.
local BOOLEANS = { [0] = false, [1] = true, ["0"] = false, ["1"] = true, ["false"] = false, ["true"] = true }
local INFINITIES = { Inf = math.huge, ["-Inf"] = -math.huge }

--- Returns a prefab's value for a field of a component, or nil. The prefabs have not been checked yet.
---@param prefab any
---@param typeName string
---@param name string
---@return any
local function prefabValue(prefab, typeName, name)
  local components = type(prefab) == "table" and prefab.components
  local value = type(components) == "table" and components[typeName]
  if type(value) == "table" then return value[name] end
  return nil
end

--- The set of Lua types that an `any` field is known to hold. A cell does not tell 0 from false or 5 from "5", but the
--- save's prefabs are JSON, which does. Where they show nothing, or cannot show a union, the field's default counts.
---@param field relics.saves.Field
---@param prefabs table<string, any>
---@param typeName string
---@return table<string, true>
local function knownTypes(field, prefabs, typeName)
  local types = {}
  for _, prefab in pairs(prefabs) do
    local value = prefabValue(prefab, typeName, field.source)
    if value ~= nil and value ~= null then types[type(value)] = true end
  end
  local default = field.default
  if default ~= nil and default ~= null and (not next(types) or type(default) == "table") then
    types[type(default)] = true
  end
  return types
end

--- Decodes text that may be JSON, or returns it as it is.
---@param text string
---@return any value
---@return string? problem
local function decodeIfJson(text)
  local value, problem = json.decode(text)
  if value == nil and tostring(problem):find("64 bits", 1, true) then return nil, problem end
  if value == nil then return text end
  return value
end

--- Converts a cell of a Python save that is not NULL, for an `any` field.
---@param cell string|number
---@param types table<string, true> See `knownTypes`.
---@param inherited any The value of the entity's own prefab, which settles a union of types that look alike.
---@return any value
---@return string? problem
local function fromPythonAny(cell, types, inherited)
  local truth = nil
  if math.type(cell) ~= "float" then truth = BOOLEANS[cell] end
  if cell == inherited then return cell end
  if truth ~= nil and (truth == inherited or types.boolean and not types.number) then return truth end
  local notText = types.number or types.boolean or types.table
  if type(cell) ~= "string" or types.string and not notText then return cell end
  if types.number and INFINITIES[cell] then return INFINITIES[cell] end
  if cell:find "^[%[{]" or notText and cell:find "^%-?%d[%d.e+-]*$" then return decodeIfJson(cell) end
  return cell
end

--- Converts a cell of a Python save, for a field of any other kind.
---@param field relics.saves.Field
---@param cell any
---@return any value
---@return string? problem
local function fromPythonCell(field, cell)
  local kind = field.kind
  if cell == false then return kind.float and field.count == 0 and 0 / 0 or null end -- NaN is stored as NULL.
  if kind.name == "bool" and BOOLEANS[cell] ~= nil then return BOOLEANS[cell] end
  if type(cell) ~= "string" or kind.name == "string" or kind.name == "entity" and not cell:find "^{" then
    return cell
  end
  if kind.float and INFINITIES[cell] then return INFINITIES[cell] end
  return decodeIfJson(cell)
end

--- Calls `visit` with each row of a Python type's table, and an object of the cells that are not in key columns.
---@param tableName string
---@param typeName string
---@param keyColumns string[]
---@param prefabs table<string, any> The save's prefabs; none for a relationship, which they cannot have.
---@param visit fun(row: table, value: table)
function Database:eachPythonValue(tableName, typeName, keyColumns, prefabs, visit)
  local columns, declared = self.tables[tableName].columns, core.findType(typeName, #keyColumns == 2)
  local names, fields, types = table.move(columns, #keyColumns + 1, #columns, 1, {}), {}, {}
  for _, field in ipairs(declared and schema.describe(declared, names) or NONE) do
    if field.source and field.kind.name == "any" then
      types[field.source] = knownTypes(field, prefabs, typeName)
    elseif field.source then
      fields[field.source] = field
    end
  end
  for row in self:rows(tableName, table.unpack(keyColumns)) do
    local value, prefab = {}, next(types) and prefabs[tostring(row.entity_id):match "^(.*)_%d+$"]
    for _, name in ipairs(names) do
      local member, problem = row[name] or null, nil
      if fields[name] then
        member, problem = fromPythonCell(fields[name], row[name])
      elseif types[name] and row[name] then
        member, problem = fromPythonAny(member, types[name], prefabValue(prefab, typeName, name))
      end
      if problem then self.source:fail("bad_file", problem, name) end
      value[name] = member
    end
    visit(row, value)
  end
end

--- Reads a database that Python Relics wrote.
---@param metadata table<string, any>
---@return table
function Database:pythonDocument(metadata)
  local document = { metadata = metadata, prefabs = {}, entities = {}, components = {}, relationships = {} }
  local prefabNames, ids = {}, {}
  metadata.epoch = tonumber(metadata.epoch or "") or metadata.epoch
  for row in self:rows("prefabs", "name", "definition") do
    self:put(document.prefabs, row.name, self:json(row.definition, "definition"), "name")
    prefabNames[#prefabNames + 1] = row.name
  end
  for row in self:rows("entities", "entity_id") do
    self:put(document.entities, row.entity_id, {}, "entity_id")
    ids[#ids + 1] = row.entity_id
  end
  json.ordered(document.prefabs, prefabNames)
  json.ordered(document.entities, ids)
  for _, found in ipairs(self.tables) do
    local component, relationship = found.name:match "^component_(.+)", found.name:match "^edge_(.+)"
    if component then
      document.components[component] = {}
      self:eachPythonValue(
        found.name,
        component,
        { "entity_id" },
        document.prefabs,
        function(row, value) self:put(document.components[component], row.entity_id, value, "entity_id") end
      )
    elseif relationship then
      self:eachPythonValue(found.name, relationship, { "source_id", "target_id" }, NONE, function(row, value)
        local from = self.source:name(row.source_id, "source_id")
        export.append(document.relationships, relationship, from, { target = row.target_id or null, edge = value })
      end)
    end
  end
  return document
end

--- Returns the document that a database holds, or raises `bad_file`.
---@param source relics.saves.Source
---@param tables table The list of its tables.
---@return table
function database.decode(source, tables)
  for _, found in ipairs(tables) do
    tables[found.name] = found
  end
  local db, metadata = setmetatable({ source = source, tables = tables }, Database), {}
  for row in db:rows("metadata", "key", "value") do
    db:put(metadata, row.key, row.value or null, "key")
  end
  return metadata.format and db:ownDocument(metadata) or db:pythonDocument(metadata)
end

return database
