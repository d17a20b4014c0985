--- All the file access of saves. If the host has file callbacks, every read and write goes to them and not to the disk.
--- A failure raises `io`, unless a function says otherwise.
---
--- A SQLite database can have side files: a rollback journal, or a write-ahead log and its index. They are part of the
--- database, so SQLite itself reads and overwrites one that is on the disk, with its own locks and recovery.
local disk = require "relics.platform"
local native = require "relics.native"
local paths = require "relics.paths"

local files = {}

local DATABASE_MAGIC, HEADER_SIZE = "SQLite format 3\0", 100
local JOURNAL_MAGIC, WAL_MAGIC = "\xd9\xd5\x05\xf9\x20\xa1\x63\xd7", "\x37\x7f\x06"
local SIDE_SUFFIXES = { "-journal", "-wal", "-shm" }
local WAL_FLAG_POSITION, WAL_MODE = 19, 2 -- The header's byte that tells a database in WAL mode, and its value.
local LOCK_WAIT_MS = 750
local SQLITE = "relics.saves.sqlite"

--- Returns the time in UTC, as ISO 8601 text.
files.now = disk.date

---@param action string
---@param path string
---@param reason any
---@return string code
---@return string message
local function failure(action, path, reason) return "io", ("cannot %s '%s': %s"):format(action, path, reason) end

---@param action string
---@param path string
---@param reason any
local function fail(action, path, reason) native.raise(failure(action, path, reason)) end

---@param action string
---@param path string
local function needDisk(action, path)
  if native.hostFiles then fail(action, path, "this host can only read and write files") end
end

--- Raises `bad_argument` unless the value can name a file.
---@param path any
---@param what string
function files.checkPath(path, what)
  if type(path) ~= "string" or path == "" or path:find("\0", 1, true) then
    native.raise("bad_argument", what .. " must be a string that is not empty and has no zero byte")
  end
end

--- Reads a whole file, or returns nil and the reason.
---@param path string
---@return string? bytes
---@return string? reason
function files.tryRead(path) return (native.hostFiles or disk).read(path) end

--- Reads a whole file.
---@param path string
---@return string
function files.read(path)
  local bytes, reason = files.tryRead(path)
  if not bytes then fail("read", path, reason) end
  return bytes --[[@as string]]
end

--- The extension of a file's name, in lower case.
---@param path string
---@return string?
function files.extension(path) return path:lower():match "%.(%a+)$" end

--- Returns the C module relics.saves.sqlite, or nil and the failure if this build lacks it.
---@param path string The file's name, for the message.
---@return table<string, function>?
---@return string? code
---@return string? message
local function trySqlite(path)
  if native.builtins[SQLITE] == nil then return nil, "io", path .. ": this build of relics-lua has no SQLite" end
  return (require(SQLITE))
end

--- Returns the C module relics.saves.sqlite, or raises if this build lacks it.
---@param path string The file's name, for the message.
---@return table<string, function>
function files.sqlite(path)
  local sqlite, code, message = trySqlite(path)
  return sqlite or native.raise(code --[[@as string]], message --[[@as string]])
end

---@param bytes string?
---@param prefix string
---@return boolean
local function startsWith(bytes, prefix) return bytes ~= nil and bytes:sub(1, #prefix) == prefix end

--- The side files on the disk, which SQLite keeps beside the target of a symbolic link.
---@param path string
---@return string[]
local function sideFiles(path)
  local target, found = disk.followLinks(path) or path, {}
  for _, suffix in ipairs(SIDE_SUFFIXES) do
    if disk.isRegular(target .. suffix) ~= nil then found[#found + 1] = target .. suffix end
  end
  return found
end

--- Adds the names of the side files to the reason for a failure.
---@param reason string
---@param sides string[]
---@return string
local function naming(reason, sides)
  return sides[1] and ("%s (beside it: '%s')"):format(reason, table.concat(sides, "', '")) or reason
end

--- Says why SQLite must not be given these side files, or returns nil. It would wait for ever on a pipe. A journal that
--- ends as it starts names the journal of a transaction over several databases, and recovery deletes the named file.
---@param sides string[]
---@return string?
local function whyUnsafe(sides)
  for _, side in ipairs(sides) do
    if disk.isRegular(side) == false then return ("'%s' is not a regular file"):format(side) end
    if side:find "%-journal$" and disk.read(side, -#JOURNAL_MAGIC) == JOURNAL_MAGIC then
      return ("the journal '%s' involves other files; open the database with a SQLite tool first"):format(side)
    end
  end
end

--- Says which side file keeps a database from going through the host's callbacks, where SQLite cannot recover it, or
--- returns nil.
---@param path string
---@return string?
local function whyHostCannot(path)
  local side = startsWith(files.tryRead(path .. "-journal"), JOURNAL_MAGIC) and "-journal"
    or startsWith(files.tryRead(path .. "-wal"), WAL_MAGIC) and "-wal"
  return side and ("'%s' is beside it; open and close the database with a SQLite tool first"):format(path .. side)
    or nil
end

--- Returns the header of a file on the disk if it is a database. One whose header a crash has spoilt is known by its
--- name and side files, but recovery must never be run on a save of another format.
---@param path string
---@return string?
local function databaseHeader(path)
  if not disk.isRegular(path) then return nil end
  local named = files.extension(path) == "db"
  local sqlite = named and trySqlite(path)
  local header = sqlite and sqlite.readHeader(path) or disk.read(path, HEADER_SIZE)
  if not header or startsWith(header, DATABASE_MAGIC) then return header end
  local otherFormat = startsWith(header, "\x89RELICS") or header:find "^[\xEF\xBB\xBF%s]*{"
  return named and not otherFormat and sideFiles(path)[1] and header or nil
end

---@param path string
---@param reason string
---@return string code
---@return string message
local function damage(path, reason)
  return "bad_file", ("%s: the database is damaged: %s"):format(path, (reason:gsub("%s+", " ")))
end

--- As `files.tryReadSave`, for a file that SQLite is not to open.
---@param path string
---@return string|table|nil, string?, string?
local function readPlainly(path)
  local bytes, reason = files.tryRead(path)
  if not bytes then return nil, failure("read", path, reason) end
  if not startsWith(bytes, DATABASE_MAGIC) then return bytes end
  reason = native.hostFiles and whyHostCannot(path)
  if reason then return nil, failure("read", path, reason) end
  local sqlite, code, message = trySqlite(path)
  if not sqlite then return nil, code, message end
  local tables, problem = sqlite.read(bytes)
  if not tables then return nil, damage(path, problem) end
  return tables
end

--- Reads a save: the list of its tables if it is a database, and otherwise its bytes. Returns nil and the error if that
--- fails.
---@param path string
---@param impatient? boolean A database that is locked fails at once.
---@param metadataOnly? boolean Of a database, it is enough to read what says whether it is a relic.
---@return string|table|nil content
---@return string? code
---@return string? message
function files.tryReadSave(path, impatient, metadataOnly)
  local header = not native.hostFiles and databaseHeader(path)
  local sqlite = header and trySqlite(path)
  if not (header and sqlite) then return readPlainly(path) end
  local sides = sideFiles(path)
  local unsafe = whyUnsafe(sides)
  if unsafe then return nil, failure("read", path, unsafe) end
  -- To read in WAL mode SQLite makes side files, which it leaves behind if it cannot write to the database.
  if not sides[1] and header:byte(WAL_FLAG_POSITION) == WAL_MODE and not disk.write(path) then
    return readPlainly(path)
  end
  local tables, reason, cause = sqlite.readFile(path, impatient and 0 or LOCK_WAIT_MS, metadataOnly)
  if tables then return tables end
  if cause == "damaged" then return nil, damage(path, naming(reason, sides)) end
  if cause == "locked" or sides[1] then return nil, failure("read", path, naming(reason, sides)) end
  return readPlainly(path) -- SQLite cannot open every path, such as a very long one.
end

--- Deletes files from the disk, where they exist.
---@param list string[]
local function removeAll(list)
  for _, path in ipairs(list) do
    local done, reason, missing = disk.remove(path)
    if not (done or missing) then fail("delete", path, reason) end
  end
end

--- Creates or replaces a file. On the disk that is atomic: a failure leaves the old file whole. If that was a database,
--- its side files go after it.
---@param path string
---@param bytes? string Without them it only checks that a file on the disk could be written.
function files.write(path, bytes)
  local sides = bytes and not native.hostFiles and sideFiles(path) or {}
  local wasDatabase = sides[1] and databaseHeader(path)
  local done, reason = (native.hostFiles or disk).write(path, bytes)
  if not done then fail("write", path, reason) end
  if wasDatabase then removeAll(sides) end
end

--- Has SQLite overwrite a database on the disk. Returns false if the file is to be replaced instead: it is no database
--- that SQLite can use, or a hard link shares it, perhaps as a backup, and no side file shows that it is being edited.
---@param path string
---@param statements any[]
---@return boolean
local function overwriteDatabase(path, statements)
  files.write(path, nil)
  local sides = sideFiles(path)
  if not databaseHeader(path) or disk.hasHardLinks(path) and not sides[1] then return false end
  local unsafe = whyUnsafe(sides)
  if unsafe then fail("write", path, unsafe) end
  local done, reason, cause = files.sqlite(path).writeFile(statements, path, LOCK_WAIT_MS)
  if done or cause == "damaged" then return done or false end
  sides = sideFiles(path)
  if cause == "locked" or sides[1] then fail("write", path, naming(reason, sides)) end
  return false
end

--- Creates or replaces a database. On the disk that is atomic, as `files.write` is.
---@param path string
---@param statements any[] What makes the database, in pairs: SQL text, and its cells.
function files.writeDatabase(path, statements)
  local sqlite = files.sqlite(path)
  if native.hostFiles then
    local reason = whyHostCannot(path)
    if reason then fail("write", path, reason) end
  elseif overwriteDatabase(path, statements) then
    return
  end
  local bytes, reason = sqlite.write(statements)
  if not bytes then fail("write", path, reason) end
  -- Side files that outlasted their database would be applied to the new one.
  if not native.hostFiles then removeAll(sideFiles(path)) end
  files.write(path, bytes)
end

--- Whether there is a file at that path. It does not raise for a missing one.
---@param path string
---@return boolean
function files.exists(path) return (native.hostFiles and files.tryRead or disk.isRegular)(path) and true or false end

--- Deletes a file, and its side files if it is a database. A host with file callbacks cannot.
---@param path string
function files.remove(path)
  needDisk("delete", path)
  local sides = disk.followLinks(path) == path and databaseHeader(path) and sideFiles(path) or {}
  removeAll { path, table.unpack(sides) }
end

--- The names in a folder; none if it does not exist. A host with file callbacks cannot list them.
---@param path string
---@return string[]
function files.list(path)
  needDisk("list", path)
  local names, reason, missing = disk.list(path)
  if not (names or missing) then fail("list", path, reason) end
  return names or {}
end

--- Makes a folder and those above it, where they are missing. It does nothing if the host has file callbacks.
---@param path string
function files.makeFolder(path)
  if native.hostFiles then return end
  for step in paths.steps(path) do
    local done, reason = disk.makeFolder(step)
    if not done then fail("create the folder", path, reason) end
  end
end

return files
