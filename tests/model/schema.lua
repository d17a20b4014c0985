--- The types that generated scripts use, as plain data. Fields are numbers unless they are named `text` or `to`.
--- A `to` is an entity field, and false here stands for nil.
local schema = {}

schema.components = {
  { name = "A", fields = { v = 0 } },
  { name = "B", fields = { v = 1, text = "" } },
  { name = "Watched", fields = { v = 0, text = "", to = false }, monitored = true },
  { name = "Aim", fields = { v = 0, to = false }, monitored = true },
  { name = "Shared", fields = { v = 0, to = false }, shared = true },
  { name = "Link", fields = { v = 0, to = false } },
  { name = "Tag", fields = {} },
  { name = "Body", fields = {}, requires = "A" },
}

schema.relationships = {
  { name = "Likes", fields = { v = 0 }, reverseIndex = true },
  { name = "Knows", fields = { v = 0, text = "" }, reverseIndex = true, sparse = true },
  { name = "Needs", fields = {}, acyclic = true, requires = "Tag" },
  { name = "Follows", fields = { v = 0, text = "", to = false }, exclusive = true },
  { name = "Holds", fields = { v = 0, to = false }, exclusive = true, acyclic = true, sparse = true },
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

--- Every type by its name. Its `role` names the list that it is in, and its `order` lists the names of its fields.
schema.named = {}
for _, role in ipairs { "components", "relationships", "events" } do
  for _, description in ipairs(schema[role]) do
    schema.named[description.name], description.role, description.order = description, role, {}
    for _, name in ipairs { "text", "to", "v" } do
      if description.fields[name] ~= nil then table.insert(description.order, name) end
    end
  end
end

return schema
