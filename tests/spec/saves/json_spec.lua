-- The exact JSON reader and writer that saves are built on.
local json = require "relics.json.exact"

local function bits(number) return string.pack("<d", number) end

describe("exact JSON", function()
  it("keeps the digits and the subtype of numbers", function()
    local text = "[7,7.0,9223372036854775807,-9223372036854775808,0.30000000000000004,1e-320,-0.0,1e+16,0.0,0.001]"
    local list = json.decode(text)
    assert.same({ 7, 7.0, math.maxinteger, math.mininteger, 0.1 + 0.2, 1e-320, 0, 1e16, 0, 0.001 }, list)
    assert.equal(text, json.encode(list))
  end)

  it("writes every float in the fewest digits that read back", function()
    math.randomseed(1)
    for i = 1, 60000 do
      local number = i % 3 == 0 and string.unpack("<d", string.pack("<j", math.random(0)))
        or i % 3 == 1 and math.random() * 2.0 ^ math.random(-9, 55)
        or math.random(1, 99999) / 10 ^ math.random(0, 6)
      if number - number == 0 then
        local text = json.encode(number)
        local digits = text:gsub("e.*", ""):gsub("%D", ""):match "^0*(.-)0*$"
        if bits(json.decode(text)) ~= bits(number) then error(("%a became %s"):format(number, text)) end
        if #digits > 1 and tonumber(("%." .. #digits - 1 .. "g"):format(number)) == number then error(text) end
      end
    end
    assert.equal("[0.1,0.0078125,4503599627370497.0]", json.encode { 0.1, 2 ^ -7, 2 ^ 52 + 1 })
  end)

  it("reads every decimal as the nearest float, halfway cases too", function()
    math.randomseed(2)
    for i = 1, 40000 do
      local digits = tostring(i % 2 == 0 and math.random(1 << 53, 1 << 55) * 10 or math.random(1, 10 ^ 18 // 1 | 0))
      local point = i % 4 == 0 and #digits - 1 or math.random(#digits)
      local text = (digits:sub(1, point) .. "." .. digits:sub(point + 1)):gsub("%.$", ".0")
      if json.decode(text) ~= tonumber(text) then error(text) end
    end
  end)

  it("reads Python's NaN and infinities, and writes them on request", function()
    local list = json.decode "[NaN, Infinity, -Infinity]"
    assert.equal("[NaN,Infinity,-Infinity]", json.encode(list, { bare = true }))
    assert.equal("[null,null,null]", json.encode(list))
  end)

  it("tells arrays from objects, and keeps null", function()
    local value = json.decode '\xEF\xBB\xBF{"a": [\r\n], "b": {}, "c": [null, "\\u0000\\ud83d\\udea2\\"1.5"]}'
    assert.is_true(json.isArray(value.a))
    assert.is_false(json.isArray(value.b))
    assert.same({ json.null, '\0🚢"1.5' }, value.c)
    assert.equal('{"a":[],"b":{},"c":[null,"\\u0000🚢\\"1.5"]}', json.encode(value))
  end)

  it("remembers the order of keys on request", function()
    local text = '{"z":{"y":1,"x":[{"b":1,"a":2}]},"a":1.5}'
    assert.equal(text, json.encode(json.decode(text, { order = true })))
    local value = json.decode(text, { order = 1 })
    assert.same({ { "z", "a" }, { "x", "y" } }, { json.keys(value), json.keys(value.z) })
  end)

  it("lays out the levels that it is asked to", function()
    local text = json.encode({ a = { 1, 2 }, id = { [5] = true } }, { indent = 1, first = { "id" } })
    assert.equal('{\n  "id": {"5": true},\n  "a": [1, 2]\n}', text)
  end)

  for text, problem in pairs {
    ['{\n"a": 1,\n}'] = "line 2: a trailing comma",
    ["[\n\n// note\n]"] = "line 3: a comment",
    ["[\n9223372036854775808]"] = "line 2: an integer that does not fit",
    ["[1e999]"] = "line 1: a number that is too large",
    ["[01]"] = "line 1: a malformed number",
    ["[[\n],\n1.5 2]"] = "line 3: expected comma or array end but found a value",
    ["[1[]]"] = "line 1: expected comma",
    ['{\n"a": "\xE9"}'] = "line 2: a string that is not UTF-8",
    ["{a: 1}"] = "line 1: a bare word",
    ["\xFF\xFE[\0]\0"] = "line 1: the text is UTF-16",
    ['{"a": [1,\n2'] = "line 2: expected comma or array end but found the end of the text",
    ["[1]\0"] = "line 1: a zero byte",
    [("["):rep(100000)] = "line 1: arrays and objects nested more than 200 deep",
    ['[{"a": 1,\n"b": 2,\n"\\u0061": 3}]'] = "line 3: the key 'a' comes twice",
  } do
    it("reports " .. problem, function()
      local value, message = json.decode(text, { unique = true })
      assert.is_nil(value)
      assert.equal(problem, message:sub(1, #problem))
    end)
  end

  it("finds the line of a member, and decodes one alone", function()
    local text = '{"a": "}",\n"b": [1,\n{"c":\n2.5}]}'
    assert.equal(3, json.line(text, { "b", 2, "c" }))
    assert.equal(2, json.line(text, { "b", 7 }))
    assert.same({ 1, { c = 2.5 } }, json.member(text, "b"))
    assert.is_nil(json.member(text:sub(1, -2), "a"))
  end)

  it("decodes a long array in parts, and still checks all of it", function()
    local function sum(text)
      local value, problem, nextItems = json.decodeInParts(text, "list")
      local total, items = value and value.first, {}
      while items and not problem do
        items, problem = nextItems()
        for _, item in ipairs(items or {}) do
          total = total + item
        end
      end
      return problem or total
    end
    local ones = ("1,\n"):rep(255)
    assert.equal(5, sum '{"list": [], "first": 5}')
    assert.equal(1027, sum('{"first": 5, "list": [' .. ones:rep(4) .. "2]}"))
    assert.matches("line 256: expected comma", sum('{"first": 5, "list": [' .. ones .. "1 2]}"))
    assert.matches("line 256: a trailing comma", sum('{"first": 5, "list": [' .. ones .. "1,]}"))
    assert.matches("line 256: a comment", sum('{"list": [' .. ones .. '1], // c\n"first": 5}'))
  end)

  it("refuses to write what JSON cannot hold", function()
    local cycle = {}
    cycle[1] = cycle
    assert.error_matches(function() json.encode(cycle) end, "cycle")
    assert.error_matches(function() json.encode { print } end, "function")
    assert.error_matches(function() json.encode "\xFF" end, "UTF%-8")
    assert.equal('"\\ufffd"', json.encode("\xFF", { lossy = true }))
  end)
end)
