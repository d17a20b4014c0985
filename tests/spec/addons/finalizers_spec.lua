require("tests.support.misuse").interrupt("tests/spec/addons/interrupt.lua", "closeObjects closeAll clear grow restore")
