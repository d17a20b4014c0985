--- Lets a test require the library's private modules, such as relics.native, which no script can.
require "relics"

local requireBuiltIn = debug.getregistry()["relics.require"]

package.preload["relics.native"] = requireBuiltIn
for name in pairs(requireBuiltIn("relics.native").builtins) do
  package.preload[name] = requireBuiltIn
end
