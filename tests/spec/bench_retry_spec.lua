-- How the benchmark settles a row that has missed its target.
local retry = require "tests.bench.retry"

it("a row needs two good tries, and is tried no more once that is settled", function()
  local rows, order = {}, ""
  for i, outcomes in ipairs { "++", "-+-+", "---++", "+----", "----" } do
    rows[i] = { name = i, outcomes = outcomes }
  end
  retry.settle(rows, function(row)
    order = order .. row.name
    return row.outcomes:sub(row.tries, row.tries) == "+"
  end)
  for i, met in ipairs { 2, 2, 2, 1, 0 } do
    assert.same({ met, #rows[i].outcomes }, { rows[i].met, rows[i].tries })
  end
  assert.equal("12345" .. "12345" .. "2345" .. "2345" .. "34", order)
end)
