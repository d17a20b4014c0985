local misuse = require "tests.support.misuse"

misuse.interrupt("tests/spec/misuse/interrupt.lua", "close clear grow move overwrite migrate unregister")
