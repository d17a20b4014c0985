name: bandit
params:
  - { name: name, required: true }
  - { name: rank, default: thug, allowed_values: [thug, chief] }
graph:
  components:
    - { type: Title, fields: { text: "@name" } }
    - { type: Title, when: { rank: chief }, fields: { text: "@name the Terrible" } }
  conditionals:
    - when: {}
      derive: [{ target: metal, operation: set, value: rusty }]
    - when: { rank: chief }
      derive: [{ target: metal, operation: set, value: silver }]
  attachments:
    - { from_list: "@rank weapons", edge_type: HasEquipped, slot: hand, inherit_params: [metal] }
  lists:
    thug weapons: [dagger, dagger, axe]
    chief weapons: [axe]
