--- Finds, lists and deletes relics. A relic is a named save: the file NAME.json or NAME.db in a folder of such files.
local Source = require "relics.saves.source"
local core = require "relics.saves.native"
local disk = require "relics.platform"
local files = require "relics.saves.files"
local json = require "relics.json.exact"
local native = require "relics.native"

local folder = {}

local EXTENSIONS = { ".json", ".db" } -- Relics are written as JSON, but Python Relics writes either.
local MAX_NAME_LENGTH = 200

--- How many bytes of a JSON file's start, and of its end, a listing reads.
local PEEK, TAIL = 4096, 256

--- The members that a save can start with once a tool has sorted them.
local MEMBERS = Source.keys "format version clocks random types prefabs entities components relationships relics"

---@param name any
---@return boolean
local function isName(name)
  return type(name) == "string"
    and #name <= MAX_NAME_LENGTH
    and name:find "^[^.]" ~= nil
    and not name:find "[\0-\31\127/\\]"
    and utf8.len(name) ~= nil
end

--- Checks a relic's name. Returns the path that it would be saved to, and the paths of its files that exist.
---@param name string
---@param dir string
---@return string, string[]
function folder.locate(name, dir)
  if not isName(name) then
    local rule =
      "a relic's name must be 1 to %d bytes of UTF-8, with no slash, control character or leading dot; got %s"
    native.raise(
      "bad_argument",
      rule:format(MAX_NAME_LENGTH, type(name) == "string" and Source.show(name) or type(name))
    )
  end
  files.checkPath(dir, "the folder")
  local stem, existing = dir .. "/" .. name, {}
  for _, extension in ipairs(EXTENSIONS) do
    if files.exists(stem .. extension) then existing[#existing + 1] = stem .. extension end
  end
  return stem .. EXTENSIONS[1], existing
end

---@param metadata any
---@return { epoch: integer, created_at: string }?
local function ifRelic(metadata)
  local isRelic = type(metadata) == "table"
    and Source.toInteger(metadata.epoch)
    and type(metadata.created_at) == "string"
  return isRelic and metadata or nil
end

--- The metadata in a database's table of that name. Python Relics has a row for each member, and we have one for all.
---@param tables table[]
---@return any
local function databaseMetadata(tables)
  for _, found in ipairs(tables) do
    if found.name == "metadata" and found.columns[1] == "key" and found.columns[2] == "value" then
      local rows = {}
      for at = 1, #found.cells, #found.columns do
        rows[found.cells[at]] = found.cells[at + 1]
      end
      rows.epoch = rows.epoch and tonumber(rows.epoch)
      return type(rows.metadata) == "string" and json.decode(rows.metadata) or rows
    end
  end
end

--- A relic's metadata; nil if the file is something else, or cannot be read. It reads all of a JSON file. It does not
--- wait for a locked database, since a folder may have many.
---@param path string
---@return { epoch: integer, created_at: string }?
---@return string? problem Why the file could not be read at all.
local function readMetadata(path)
  local content, code, message = files.tryReadSave(path, true, true)
  if not content then return nil, code == "io" and message or nil end
  if type(content) == "table" then return ifRelic(databaseMetadata(content)) end
  return ifRelic(json.member(content, "metadata"))
end

--- The member `metadata` of a JSON document, if it is whole within the document's start.
---@param start string
---@return any
local function metadataAtStart(start)
  local from = start:find('"metadata"', 1, true)
  for after in start:gmatch("}()", from or #start + 1) do
    local metadata = json.member(start:sub(1, after - 1) .. "}", "metadata")
    if metadata then return metadata end
  end
end

--- As `readMetadata`, but of a large JSON file it reads only the two ends. Both libraries write the metadata first.
---@param path string
---@return { epoch: integer, created_at: string }?
---@return boolean? undecided It looks like a save whose members a tool has put in another order.
local function peekMetadata(path)
  local start = files.extension(path) == "json" and disk.read(path, PEEK)
  if not start or #start < PEEK or start:find "^SQLite" then return (readMetadata(path)) end
  -- An indented document ends with a line of its own, which one that was cut short lacks.
  local ending = start:find "^[^{]*{\r?\n" and "\n}%s*$" or "}%s*$"
  local metadata, whole = metadataAtStart(start), (disk.read(path, -TAIL) or ""):find(ending) ~= nil
  if metadata then return whole and ifRelic(metadata) or nil end
  return nil, whole and MEMBERS[start:match '^[^{]*{%s*"(%l+)"']
end

--- The relics in a folder, newest first.
---@param dir string
---@param pause? fun() For a caller that cannot wait. It is called between files, and no large file is then read whole:
--- a save whose metadata is not at its start is listed with no epoch.
---@return { name: string, epoch: integer?, createdAt: string }[]
function folder.list(dir, pause)
  files.checkPath(dir, "the folder")
  local relics, names, seen = {}, files.list(dir), {}
  for _, extension in ipairs(EXTENSIONS) do
    for _, file in ipairs(names) do
      local name, path = file:sub(-#extension) == extension and file:sub(1, -#extension - 1), dir .. "/" .. file
      if name and isName(name) and not seen[name] then
        local metadata, undecided = peekMetadata(path)
        if undecided then metadata = pause and { created_at = "" } or readMetadata(path) end
        if metadata then
          seen[name] = true
          table.insert(
            relics,
            { name = name, epoch = Source.toInteger(metadata.epoch), createdAt = metadata.created_at }
          )
        end
        if pause then pause() end
      end
    end
  end
  table.sort(
    relics,
    function(a, b) return a.createdAt > b.createdAt or a.createdAt == b.createdAt and a.name < b.name end
  )
  return relics
end

---@param name string
---@param dir string
local function raiseUnknown(name, dir)
  local names = {}
  for i, relic in ipairs(native.hostFiles and {} or folder.list(dir)) do
    names[i] = relic.name
  end
  local nearest = core.nearest(name, names)
  local hint = nearest and ("; did you mean '%s'?"):format(nearest) or ""
  native.raise("unknown_name", ("unknown relic '%s' in %s%s"):format(name, dir, hint))
end

--- Returns the path of a relic's file, or raises `unknown_name`.
---@param name string
---@param dir string
---@return string
function folder.find(name, dir)
  local _, existing = folder.locate(name, dir)
  if not existing[1] then raiseUnknown(name, dir) end
  return existing[1]
end

--- Deletes a relic, even if its JSON is damaged. A valid JSON file that is not a relic is left alone.
---@param name string
---@param dir string
function folder.delete(name, dir)
  local _, existing = folder.locate(name, dir)
  local paths = {}
  for _, path in ipairs(existing) do
    local metadata, problem = readMetadata(path)
    if problem then native.raise("io", problem) end
    if metadata or path:sub(-5) == ".json" and json.decode(files.read(path)) == nil then paths[#paths + 1] = path end
  end
  if not paths[1] then raiseUnknown(name, dir) end
  for _, path in ipairs(paths) do
    files.remove(path)
  end
end

return folder
