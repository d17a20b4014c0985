--- Checks the layering of the C files given as arguments, which must be all of src, bindings and addons.
local layers = require "tests.lint.layers"

local sources = {}
for _, path in ipairs(arg) do
  local file <close> = assert(io.open(path))
  sources[path] = file:read "a"
end

local messages = layers.check(sources, layers.EXCEPTIONS)
for _, message in ipairs(messages) do
  print(message)
end
os.exit(#messages == 0)
