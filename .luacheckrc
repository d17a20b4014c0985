std = "lua54"
max_line_length = 120
self = false
exclude_files = { "build*/" }

files["tests"] = { std = "+busted" }

-- Definitions have parameters and no bodies.
files["**/definitions"] = { unused = false, max_comment_line_length = false }
