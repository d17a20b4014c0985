--- Files and child processes for specs.
local shell = {}

shell.build = assert(os.getenv "RELICS_BUILD", "run the specs with ./dev test")
shell.stockLua = os.getenv "RELICS_STOCK_LUA" or "lua5.4"
shell.interpreter = shell.build .. "/relics-lua"

--- Quotes each word for the shell and joins them.
function shell.quote(...)
  local words = {}
  for i, word in ipairs { ... } do
    words[i] = "'" .. tostring(word):gsub("'", [['\'']]) .. "'"
  end
  return table.concat(words, " ")
end

function shell.read(path)
  local file <close> = assert(io.open(path, "rb"))
  return file:read "a"
end

--- Writes a file and returns its path.
function shell.write(path, text)
  local file <close> = assert(io.open(path, "wb"))
  assert(file:write(text))
  return path
end

--- Runs a command line with `input` as its standard input. Returns `{ code, out, err }`.
function shell.run(command, input)
  local inPath, errPath = shell.write(os.tmpname(), input or ""), os.tmpname()
  local pipe = assert(io.popen(("{ %s\n} <%s 2>%s"):format(command, shell.quote(inPath), shell.quote(errPath))))
  local out = pipe:read "a"
  local _, how, code = pipe:close()
  local err = shell.read(errPath)
  os.remove(inPath)
  os.remove(errPath)
  return { code = how == "signal" and 128 + code or code, out = out, err = err }
end

--- Runs relics-lua with a list of arguments, as `shell.run` does.
function shell.relics(args, input) return shell.run(shell.quote(shell.interpreter, table.unpack(args)), input) end

--- Makes an empty folder, to be given to `shell.remove` afterwards.
function shell.folder() return (assert(shell.run("mktemp -d").out:match "[^\n]+")) end

function shell.remove(path) assert(os.execute(shell.quote("rm", "-rf", path))) end

--- Makes an empty file, to be given to `os.remove` afterwards.
shell.file = os.tmpname

--- The names in a folder, sorted, without "." and "..".
function shell.list(folder)
  local names = {}
  for _, name in ipairs(assert(require("relics.platform").list(folder))) do
    if name ~= "." and name ~= ".." then names[#names + 1] = name end
  end
  table.sort(names)
  return names
end

if package.config:sub(1, 1) == "\\" then require "tests.support.windows"(shell) end

return shell
