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

-- Each type's `order` lists the names of its fields.
for _, list in ipairs { schema.components, schema.relationships, schema.events } do
  for _, description in ipairs(list) do
    description.order = {}
    for _, name in ipairs { "text", "to", "v" } do
      if description.fields[name] ~= nil then table.insert(description.order, name) end
    end
  end
end

return schema
