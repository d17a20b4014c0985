return function(w) w:prefab("boss", "unit", require("relics").lookup "Stats" { hp = 500 }) end
