-- A finalizer that changes or closes the world in the middle of any call cannot crash it.
local misuse = require "tests.support.misuse"

misuse.interrupt("tests/spec/misuse/interrupt.lua", "close clear compact grow move overwrite migrate unregister")
