--- The query bar: parses a query such as `Position, !Dead, (Likes, 12)`, and reports a page of its matches as a table.
local entities = require "relics.addons.inspector.entities" --[[@as relics.inspector.Entities]]
local fields = require "relics.addons.net.fields" --[[@as relics.net.Fields]]
local json = require "relics.json"
local relics = require "relics"
local scan = require "relics.addons.inspector.scan" --[[@as relics.inspector.Scan]]
local slices = require "relics.addons.net.slices" --[[@as relics.net.Slices]]
local values = require "relics.addons.inspector.values" --[[@as relics.inspector.Values]]

local MAX_LENGTH, MAX_TERMS, MAX_COLUMNS, MAX_SORTED, MAX_TARGETS = 2000, 32, 40, 1000, 3

---@class relics.inspector.Query
local query = {}

--- A recursive-descent parser of queries.
---@class relics.inspector.Parser
---@field world relics.World The world whose entities the query may name.
---@field text string The query.
---@field at integer The position of the next token.
local Parser = {}
Parser.__index = Parser

--- Takes the next token if it matches a pattern, and returns it.
---@param pattern string
---@return string?
function Parser:take(pattern)
  local token, after = self.text:match("^%s*(" .. pattern .. ")%s*()", self.at)
  self.at = after or self.at
  return token
end

---@param wanted string
function Parser:fail(wanted)
  local rest = self.text:match("^%s*(.*)", self.at)
  error(("expected %s %s"):format(wanted, rest == "" and "at the end" or "at '" .. values.cut(rest, 20) .. "'"), 0)
end

--- Reads a type's name. One with spaces or punctuation is written as a JSON string.
---@return relics.Type
function Parser:type()
  local quoted = self:take '"[^"]*"'
  local name = quoted and json.decode(quoted) or self:take '[^%s,()!?|"]+' or self:fail "a component or relationship"
  return name == "Disabled" and not relics.lookup(name) and relics.Disabled or entities.typeOf(name)
end

--- Reads an end of an edge: an id, or `*` for any entity.
---@return integer?
function Parser:entity()
  if self:take "[*_]" then return nil end
  self:take "#"
  local digits = self:take "%d+" or self:fail "an entity's id or *"
  return entities.find(self.world, math.tointeger(tonumber(digits)) or digits):id()
end

--- Reads what follows a relationship's name: `target`, `$this, target` or `source, $this`, and the closing bracket.
---@param term table
function Parser:ends(term)
  if term.type:role() ~= "relationship" then error(("%s is not a relationship"):format(term.type:name()), 0) end
  local outgoing = self:take "%$this%s*,"
  term.other = self:entity()
  term.incoming = not outgoing and self:take ",%s*%$this" ~= nil
  if not self:take "%)" then self:fail "')'" end
end

---@return table
function Parser:term()
  local prefix = self:take "[!?]"
  local isPair = self:take "%("
  local term = { negated = prefix == "!", optional = prefix == "?", type = self:type() }
  if isPair and not self:take "," then self:fail "','" end
  if isPair or self:take "%(" then self:ends(term) end
  term.alternative = self:take "||" ~= nil
  return term
end

--- Parses a query into its terms, or raises.
---@param world relics.World
---@param text any
---@return table[]
local function parse(world, text)
  if type(text) ~= "string" or #text > MAX_LENGTH then error(("a query has at most %d bytes"):format(MAX_LENGTH), 0) end
  local parser, terms = setmetatable({ world = world, text = text, at = 1 }, Parser), {}
  repeat
    local term, previous = parser:term(), terms[#terms]
    if term.optional and (term.alternative or previous and previous.alternative) then
      error("an optional term cannot be an alternative", 0)
    end
    if #terms == MAX_TERMS then error(("a query has at most %d terms"):format(MAX_TERMS), 0) end
    terms[#terms + 1] = term
  until not (term.alternative or parser:take ",")
  if parser.at <= #text then parser:fail "','" end
  return terms
end

--- The table's columns: the fields of each component, the other ends of each relationship, and whether an entity has a
--- tag that it need not have.
---@param terms table[]
---@return table[]
local function columnsOf(terms)
  local columns = {}
  for i, term in ipairs(terms) do
    local T, certain = term.type, not (term.optional or term.alternative or i > 1 and terms[i - 1].alternative)
    local isEdge, layout = T:role() == "relationship", T:fields()
    if not term.negated and (isEdge or not (layout[1] or certain)) then columns[#columns + 1] = { term = term } end
    -- An entity's payload is only well defined where it has one such edge. Only an exclusive one can be sorted by.
    local exclusive = not isEdge or T:options().exclusive and not term.incoming
    for _, field in ipairs(not term.negated and (exclusive or term.other) and layout or {}) do
      local sortable = exclusive and field.kind ~= "any" and type(field.default) ~= "table"
      columns[#columns + 1] = { term = term, field = field, sortable = sortable and (certain or not term.other) }
    end
  end
  return columns
end

--- The first few entities at the other end of a term's edges.
---@param entity relics.Entity
---@param term table
---@return table
local function endsCell(entity, term)
  local world, cell = entity:world(), { entities = json.array {} }
  if term.other then
    local other = world:entity(term.other)
    local has = other and (term.incoming and other or entity):has(term.type, term.incoming and entity or other)
    cell.entities[1] = has and entities.label(other --[[@as relics.Entity]]) or nil
    return cell
  end
  local others, total = scan.neighbours(world, entity, term.type, term.incoming or false, 0, MAX_TARGETS)
  for i, other in ipairs(others) do
    cell.entities[i] = entities.label(other)
  end
  cell.more = total - #others
  return cell
end

--- What an entity has in a column: a text, a list of entities, or null.
---@param entity relics.Entity
---@param column table
---@return any
local function cellOf(entity, column)
  local term, world = column.term, entity:world()
  if not column.field then
    return term.type:role() == "relationship" and endsCell(entity, term) or entity:has(term.type) and "yes" or json.null
  end
  local view
  if term.other then
    local other = world:entity(term.other)
    view = other and (term.incoming and other or entity):get(term.type, term.incoming and entity or other)
  else
    view = entity:get(term.type)
  end
  if not view then return json.null end
  local value = fields.read(view, column.field)
  if column.field.kind == "entity" then return value and { entities = { entities.label(value) } } or json.null end
  return values.cell(world, column.field.kind, value)
end

--- Adds the request's order to the options of a search, if the query has that column. Returns whether it does.
---@param options relics.inspector.SearchOptions
---@param columns table[]
---@param sort any `{ type, field, descending }`, or `{ descending }` for the order of ids.
---@return boolean
local function addOrder(options, columns, sort)
  if type(sort) ~= "table" then return false end
  for _, column in ipairs(columns) do
    if column.sortable and column.term.type:name() == sort.type and column.field.name == sort.field then
      options.type, options.field, column.isKey = column.term.type, sort.field, true
    end
  end
  options.sorted, options.descending = options.type ~= nil or sort.type == nil, sort.descending == true
  return options.sorted
end

--- Reads the cells of a page of entities. The column that gives the order is read first, in the same tick as the order,
--- so that the two agree.
---@param page relics.Entity[]
---@param columns table[]
---@return table[]
local function readRows(page, columns)
  local keys, rows = {}, json.array {}
  for _, column in ipairs(columns) do
    for i, entity in ipairs(column.isKey and page or {}) do
      keys[i] = cellOf(entity, column)
    end
  end
  for i, entity in ipairs(page) do
    local cells = json.array {}
    for at, column in ipairs(columns) do
      slices.pause()
      cells[at] = column.isKey and keys[i] or entity:alive() and cellOf(entity, column)
    end
    if entity:alive() then rows[#rows + 1] = { entity = entities.label(entity), cells = cells } end
  end
  return rows
end

--- A page of the matches of `request.text`. `reach` is how many of them can be paged to, and `ticks` is how many ticks
--- the game ran during the search.
---@param world relics.World
---@param request table
---@return table
function query.run(world, request)
  local terms, required, epoch = parse(world, request.text), {}, world:epoch()
  for _, term in ipairs(terms) do
    if not term.optional then required[#required + 1] = term end
  end
  local all = columnsOf(terms)
  local columns = table.move(all, 1, math.min(#all, MAX_COLUMNS), 1, {})
  local options = { terms = required, offset = request.offset, limit = entities.PAGE }
  local sorted = addOrder(options, columns, request.sort)
  local page, total = entities.search(world, options)
  local rows, headings = readRows(page, columns), json.array {}
  for at, column in ipairs(columns) do
    local field, term = column.field or {}, column.term
    headings[at] = { type = term.type:name(), field = field.name, kind = field.kind, incoming = term.incoming }
    headings[at].sortable = column.sortable
  end
  return {
    columns = headings,
    moreColumns = #all - #columns,
    rows = rows,
    total = total,
    reach = sorted and math.min(total, MAX_SORTED) or total,
    size = entities.PAGE,
    sorted = sorted,
    ticks = math.abs(world:epoch() - epoch),
  }
end

return query
