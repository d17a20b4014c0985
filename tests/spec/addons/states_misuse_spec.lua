local states = require "relics.addons.states"

require "tests.spec.addons.sweep" {
  populate = function(s)
    s.stack = states.new(s.world)
    s.stack:push "level"
    s.entity:set(states.Scoped { state = "level" })
  end,
  modules = { states = { new = states.new } },
  calls = { ["states.new"] = { "$world" } },
  objects = { stack = { push = { "menu" }, switch = { "menu" }, is = { "menu" }, __close = false } },
}
