--- A folder of relics: named saves, each in a file of its name.
local Source = require "relics.saves.source"
local core = require "relics.saves.native"
local database = require "relics.saves.database"
local files = require "relics.saves.files"
local json = require "relics.json.exact"
local native = require "relics.native"

local folder = {}

local ENDINGS = { ".json", ".db" } -- relics are written as the first; Python Relics writes either
local LONGEST_NAME = 200

---@param name any
---@return boolean
local function isName(name)
  return type(name) == "string"
    and #name <= LONGEST_NAME
    and name:find "^[^.]" ~= nil
    and not name:find "[\0-\31\127/\\]"
    and utf8.len(name) ~= nil
end

--- The file that a relic is saved to, and those that it has now.
---@param name string
---@param dir string
---@return string, string[]
function folder.locate(name, dir)
  if not isName(name) then
    local rule =
      "a relic's name must be 1 to %d bytes of UTF-8, with no slash, control character or leading dot; got %s"
    native.raise("bad_argument", rule:format(LONGEST_NAME, type(name) == "string" and Source.show(name) or type(name)))
  end
  files.checkPath(dir, "the folder")
  local stem, existing = dir .. "/" .. name, {}
  for _, ending in ipairs(ENDINGS) do
    if files.exists(stem .. ending) then existing[#existing + 1] = stem .. ending end
  end
  return stem .. ENDINGS[1], existing
end

--- A relic's metadata; nil if the file is something else, or cannot be read.
---@param path string
---@return { epoch: integer, created_at: string }?
local function readMetadata(path)
  local bytes = files.tryRead(path) or ""
  local metadata
  if database.recognizes(bytes) then
    local ok, document = pcall(database.decode, Source.new(path), bytes)
    metadata = ok and document.metadata
  else
    metadata = json.member(bytes, "metadata")
  end
  local isRelic = type(metadata) == "table"
    and Source.toInteger(metadata.epoch)
    and type(metadata.created_at) == "string"
  return isRelic and metadata or nil
end

--- The relics in a folder, newest first.
---@param dir string
---@return { name: string, epoch: integer, createdAt: string }[]
function folder.list(dir)
  files.checkPath(dir, "the folder")
  local relics, names, seen = {}, files.list(dir), {}
  for _, ending in ipairs(ENDINGS) do
    for _, file in ipairs(names) do
      local name = file:sub(-#ending) == ending and file:sub(1, -#ending - 1)
      local metadata = isName(name) and not seen[name] and readMetadata(dir .. "/" .. file)
      if name and metadata then
        seen[name] = true
        relics[#relics + 1] = { name = name, epoch = Source.toInteger(metadata.epoch), createdAt = metadata.created_at }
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
local function unknown(name, dir)
  local names = {}
  for i, relic in ipairs(native.hostFiles and {} or folder.list(dir)) do
    names[i] = relic.name
  end
  local nearest = core.nearest(name, names)
  local hint = nearest and ("; did you mean '%s'?"):format(nearest) or ""
  native.raise("unknown_name", ("unknown relic '%s' in %s%s"):format(name, dir, hint))
end

--- The file of a relic that exists.
---@param name string
---@param dir string
---@return string
function folder.find(name, dir)
  local _, existing = folder.locate(name, dir)
  if not existing[1] then unknown(name, dir) end
  return existing[1]
end

--- Deletes a relic, even a damaged one, but not sound JSON of another kind.
---@param name string
---@param dir string
function folder.delete(name, dir)
  local _, existing = folder.locate(name, dir)
  local deleted = false
  for _, path in ipairs(existing) do
    if readMetadata(path) or path:sub(-5) == ".json" and json.decode(files.read(path)) == nil then
      files.remove(path)
      deleted = true
    end
  end
  if not deleted then unknown(name, dir) end
end

return folder
