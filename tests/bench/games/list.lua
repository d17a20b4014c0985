--- The games. Each must be `lua` and `luajit` times faster than its twin in those, over `ticks` ticks after `warmUp`.
--- `totals` are what the first release ends with, and `short` is the same for a run that is brief enough for a spec.
--- The twin of survivors adds its forces in another order, so over a long run its totals drift by about a percent.
return {
  {
    name = "survivors",
    warmUp = 60,
    ticks = 120,
    lua = 7,
    luajit = 1.2,
    totals = "enemies=4996 projectiles=136 popups=1464 spawned=5772 shots=972 hits=6052 kills=776 gems=550 level=3"
      .. " pairs=1269059",
    short = {
      ticks = 30,
      totals = "enemies=4999 projectiles=176 popups=109 spawned=5005 shots=184 hits=109 kills=6 gems=0 level=1"
        .. " pairs=183715",
    },
  },
  {
    name = "colony",
    warmUp = 360,
    ticks = 120,
    lua = 4,
    luajit = 1,
    totals = "workers=3078 piles=2294 places=12883715 unhappy=510 gathering=1300 trips=12937 gathered=16548"
      .. " delivered=5055 spoiled=1000 eaten=376 slept=376 broken=408 crafted=207 built=39",
    short = {
      ticks = 360,
      totals = "workers=3018 piles=1884 places=12641128 unhappy=438 gathering=1344 trips=9702 gathered=11740"
        .. " delivered=2726 spoiled=10 eaten=209 slept=291 broken=294 crafted=136 built=9",
    },
  },
}
