--- Stands in for LuaFileSystem, as far as busted uses it to run one file.
local lfs = {}

function lfs.attributes(path, request)
  assert(request == "mode")
  local file <close> = io.open(path)
  return file and "file"
end

function lfs.chdir(path) return path == "." end

return lfs
