--- Tells a target that was missed through noise from one that is really missed, by measuring its row again.
local retry = {}

--- A row that has missed must meet its target NEEDED times, in at most TRIES more tries. So one lucky sample does not
--- clear a regression.
retry.NEEDED, retry.TRIES = 2, 5

--- Measures rows again until each is settled. They take turns, to spread a row's tries over time.
---@param rows { met: integer?, tries: integer? }[] Each gets the number of its further tries, and of those that met.
---@param meets fun(row: table): boolean Measures a row once more.
function retry.settle(rows, meets)
  for _, row in ipairs(rows) do
    row.met, row.tries = 0, 0
  end
  for _ = 1, retry.TRIES do
    for _, row in ipairs(rows) do
      if row.met < retry.NEEDED and row.met + retry.TRIES - row.tries >= retry.NEEDED then
        row.tries = row.tries + 1
        row.met = row.met + (meets(row) and 1 or 0)
      end
    end
  end
end

return retry
