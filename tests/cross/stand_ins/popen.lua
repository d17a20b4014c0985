--- Stands in for `io.popen`, which Emscripten lacks, on top of `os.execute`. The command ends before anything is read.
function io.popen(command, mode) -- luacheck: ignore 122
  assert(mode ~= "w", "this stand-in cannot write to a command")
  local path = os.tmpname()
  local ending = table.pack(os.execute(("{ %s\n} >%s"):format(command, path)))
  local file = assert(io.open(path, "rb"))
  os.remove(path)
  return {
    read = function(_, ...) return file:read(...) end,
    close = function()
      file:close()
      return table.unpack(ending, 1, ending.n)
    end,
  }
end
