--- Stands in for the C half of lua-term. The tests never write to a terminal.
return { isatty = function() return false end }
