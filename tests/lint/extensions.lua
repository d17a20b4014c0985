--- Finds the compiler extensions that `-pedantic-errors` accepts: pragmas, and names that begin with two underscores.
--- It reads GCC's preprocessed output, whose line markers tell the project's own text from that of other headers.
local extensions = {}

local STANDARD = { __func__ = true }

local function isOurs(file, flags)
  return not flags:find "3" and file:gsub("^[./]+", ""):match "^%l+/" and file:sub(1, 1) ~= "/"
end

--- Adds "file:line: extension" to the set `found`, for each one in `text`. Returns how many lines were the project's.
function extensions.find(text, found)
  local file, number, ours, count = "", 0, false, 0
  for line in text:gmatch "([^\n]*)\n" do
    local start, name, flags = line:match '^# (%d+) "(.*)"(.*)'
    if start then
      file, number, ours = name, tonumber(start) - 1, isOurs(name, flags)
    else
      number = number + 1
    end
    if ours and not start then
      count = count + 1
      local code = line:gsub("\\.", ""):gsub("'.'", ""):gsub('".-"', ""):gsub("^%s*#pragma", "__pragma")
      for word in code:gmatch "%f[%w_]__[%w_]+" do
        if not STANDARD[word] then found[("%s:%d: %s"):format(file, number, word)] = true end
      end
    end
  end
  return count
end

return extensions
