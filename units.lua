return function(w) w:prefab("unit", require("relics").lookup "Stats" { speed = 77 }) end
