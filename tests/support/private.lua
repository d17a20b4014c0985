--- Lets a test require the library's private modules, such as relics.native, which no script can.
require "relics"

local requireBuiltIn = debug.getregistry()["relics.require"] or require

package.preload["relics.native"] = package.preload["relics.native"] or requireBuiltIn
for name in pairs(require("relics.native").builtins or {}) do
  package.preload[name] = package.preload[name] or requireBuiltIn
end
