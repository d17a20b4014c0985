--- The types that generated scripts use, as plain data. Fields are numbers unless they are named `text` or `to`.
local schema = {}

schema.components = {
  { name = "A", fields = { v = 0 } },
  { name = "B", fields = { v = 1, text = "" } },
  { name = "Watched", fields = { v = 0, text = "" }, monitored = true },
  { name = "Shared", fields = { v = 0 }, shared = true },
  { name = "Link", fields = { to = false } },
  { name = "Tag", fields = {} },
  { name = "Body", fields = {}, requires = "A" },
}

schema.relationships = {
  { name = "Likes", fields = { v = 0 }, reverseIndex = true },
  { name = "Knows", fields = { v = 0, text = "" }, reverseIndex = true, sparse = true },
  { name = "Needs", fields = {}, acyclic = true, requires = "Tag" },
  { name = "Follows", fields = { v = 0, text = "" }, exclusive = true },
  { name = "Holds", fields = { v = 0 }, exclusive = true, acyclic = true, sparse = true },
  { name = "In", fields = {}, exclusive = true, reverseIndex = true, cascadeDelete = true },
  {
    name = "ChildOf",
    fields = {},
    exclusive = true,
    reverseIndex = true,
    cascadeDelete = true,
    acyclic = true,
    sparse = true,
  },
}

schema.events = { { name = "Ping", fields = { v = 0 } } }

--- A type's field names, in order.
function schema.fieldsOf(description)
  local names = {}
  for _, name in ipairs { "text", "to", "v" } do
    names[#names + 1] = description.fields[name] ~= nil and name or nil
  end
  return names
end

return schema
