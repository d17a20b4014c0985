-- A finalizer that closes, clears, grows or restores the world in the middle of an addon's call cannot crash it.
require("tests.support.misuse").interrupt(
  "tests/spec/addons/interrupt.lua",
  "closeObjects closeAll clear compact grow restore"
)
