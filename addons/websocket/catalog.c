/* Catalogs. A catalog lists the replicated types of a world, packs their values as the protocol
 * wants them, and polls a tracker for the entities that have changed. The server makes one for all
 * that it replicates. A client makes one for the components that it may write, and one without
 * types to hear of spawns. */
#include "sync.h"

#include <stdlib.h>

typedef struct type_address {
    uintptr_t type;
    int position;
} type_address;

int ws_catalog_find(const ws_catalog *catalog, const relics_type *type) {
    const type_address *addresses = WS_ARRAY(type_address, catalog->addresses);
    size_t low = 0, high = WS_COUNT(type_address, catalog->addresses);
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (addresses[middle].type == (uintptr_t)type) {
            return addresses[middle].position;
        }
        if (addresses[middle].type < (uintptr_t)type) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return -1;
}

/* Reads a component or an edge into the catalog's `value`. Returns false if there is none. */
static bool fetch(lua_State *L, ws_catalog *catalog, const ws_type *entry, relics_entity entity,
                  relics_entity target) {
    ws_check_version(L, entry);
    void *value = catalog->value.data;
    return (target ? relics_get_edge(catalog->world, entity, entry->type, target, value)
                   : relics_get(catalog->world, entity, entry->type, value)) == RELICS_OK;
}

/* Pushes the bytes of a value with `any` fields, or a walk of it. */
static void call_packer(lua_State *L, ws_catalog *catalog, int packer, const ws_type *entry,
                        relics_entity entity, relics_entity target, bool walk) {
    lua_pushvalue(L, packer);
    relics_lua_push_entity(L, catalog->world, entity);
    relics_lua_push_type(L, entry->type);
    relics_lua_push_entity(L, catalog->world, target);
    lua_pushboolean(L, walk);
    lua_call(L, 4, 1);
}

bool ws_push_walk(lua_State *L, ws_catalog *catalog, int packer, const ws_type *entry,
                  relics_entity entity, relics_entity target) {
    bool found = fetch(L, catalog, entry, entity, target);
    if (found) {
        call_packer(L, catalog, packer, entry, entity, target, true);
    }
    return found;
}

static void pack_fields(ws_catalog *catalog, const ws_type *entry, ws_refer_fn refer,
                        void *context) {
    const net_heap *heap = &catalog->heap;
    for (size_t i = 0; i < entry->field_count; i++) {
        const ws_field *field = WS_ARRAY(ws_field, catalog->fields) + entry->first_field + i;
        const unsigned char *from = catalog->value.data + field->offset;
        if (field->kind == RELICS_STRING) {
            const relics_string *string;
            memcpy(&string, from, sizeof string);
            ws_put_text(heap, &catalog->packed, relics_string_text(string),
                        relics_string_length(string));
        } else if (field->kind == RELICS_ENTITY) {
            relics_entity other;
            memcpy(&other, from, sizeof other);
            ws_put_id(heap, &catalog->packed, refer(context, other));
        } else if (field->size == sizeof(double)) {
            /* With the commonest size as a constant, the compiler inlines the memcpy(). */
            net_append(heap, &catalog->packed, from, sizeof(double));
        } else {
            net_append(heap, &catalog->packed, from, field->size);
        }
    }
}

bool ws_pack(lua_State *L, ws_catalog *catalog, int packer, const ws_type *entry,
             relics_entity entity, ws_refer_fn refer, void *context, ws_item *item) {
    if (!fetch(L, catalog, entry, entity, item->target)) {
        return false;
    }
    net_clear(&catalog->packed);
    if (entry->has_any_fields) {
        size_t size;
        call_packer(L, catalog, packer, entry, entity, item->target, false);
        const char *bytes = net_check_text(L, -1, &size);
        net_append(&catalog->heap, &catalog->packed, bytes, size);
        lua_pop(L, 1);
    } else {
        pack_fields(catalog, entry, refer, context);
    }
    ws_check_memory(L, catalog->packed.failed);
    item->bytes = catalog->packed.data;
    item->size = catalog->packed.size;
    return true;
}

/* Appends one field of the catalog's `value` to `packed`, after its length. */
static void pack_with_length(ws_catalog *catalog, const ws_field *field) {
    const void *bytes = catalog->value.data + field->offset;
    uint32_t size = field->size;
    relics_entity other;
    if (field->kind == RELICS_STRING) {
        const relics_string *string;
        memcpy(&string, bytes, sizeof string);
        bytes = relics_string_text(string);
        size = (uint32_t)relics_string_length(string);
    } else if (field->kind == RELICS_ENTITY) {
        memcpy(&other, bytes, sizeof other);
        other = relics_alive(catalog->world, other) ? other : 0;
        bytes = &other;
    }
    net_append(&catalog->heap, &catalog->packed, &size, sizeof size);
    net_append(&catalog->heap, &catalog->packed, bytes, size);
}

static int pack_component(lua_State *L) {
    ws_catalog *catalog = lua_touserdata(L, 1);
    relics_entity entity = relics_lua_check_entity(L, 2, catalog->world);
    const relics_type *type = relics_lua_check_type(L, 3);
    int position = ws_catalog_find(catalog, type);
    if (position < 0 || !relics_has(catalog->world, entity, type)) {
        return 0;
    }
    const ws_type *entry = WS_ARRAY(ws_type, catalog->types) + position;
    if (!fetch(L, catalog, entry, entity, 0)) {
        return 0;
    }
    net_clear(&catalog->packed);
    for (size_t i = 0; i < entry->field_count; i++) {
        const ws_field *field = WS_ARRAY(ws_field, catalog->fields) + entry->first_field + i;
        if (field->kind != RELICS_ANY) {
            pack_with_length(catalog, field);
        }
    }
    ws_check_memory(L, catalog->packed.failed);
    lua_pushlstring(L, (const char *)catalog->packed.data, catalog->packed.size);
    return 1;
}

static int catalog_pack(lua_State *L) {
    return ws_run(L, pack_component, ws_check_object(L, 1, WS_CATALOG), NULL);
}

/* Sets or clears the bytes in `stored` of the slots in `stored_slots`. */
static void mark_stored(ws_catalog *catalog, bool stored) {
    for (size_t i = 0; i < WS_COUNT(uint32_t, catalog->stored_slots); i++) {
        size_t slot = WS_ARRAY(uint32_t, catalog->stored_slots)[i];
        if (net_extend(&catalog->heap, &catalog->stored, slot + 1)) {
            catalog->stored.data[slot] = stored;
        } else {
            catalog->all_stored = true;
        }
    }
}

/* Polls `any_tracker`. Without the memory to list its slots, all count as stored. */
static void poll_stored(ws_catalog *catalog, bool everything) {
    mark_stored(catalog, false);
    relics_changes changes = relics_tracker_poll(catalog->any_tracker);
    net_clear(&catalog->stored_slots);
    net_append(&catalog->heap, &catalog->stored_slots, changes.slots,
               changes.count * sizeof *changes.slots);
    catalog->all_stored = everything || changes.everything || catalog->stored_slots.failed;
    mark_stored(catalog, true);
}

static int catalog_poll(lua_State *L) {
    ws_catalog *catalog = ws_check_object(L, 1, WS_CATALOG);
    relics_changes changes = relics_tracker_poll(catalog->tracker);
    if (catalog->any_tracker) {
        poll_stored(catalog, changes.everything);
    }
    net_clear(&catalog->changed);
    if (changes.everything) {
        ws_list_slots(&catalog->heap, catalog->world, &catalog->changed);
    } else {
        net_append(&catalog->heap, &catalog->changed, changes.slots,
                   changes.count * sizeof *changes.slots);
    }
    if (catalog->changed.failed) {
        relics_tracker_reset(catalog->tracker);
    }
    ws_check_memory(L, catalog->changed.failed);
    lua_pushboolean(L, changes.everything);
    lua_pushinteger(L, (lua_Integer)WS_COUNT(uint32_t, catalog->changed));
    return 2;
}

static int catalog_changed(lua_State *L) {
    ws_catalog *catalog = ws_check_object(L, 1, WS_CATALOG);
    size_t index = (size_t)net_check_integer(L, 2) - 1;
    net_expect(L, index < WS_COUNT(uint32_t, catalog->changed), "the number of a change");
    uint32_t slot = WS_ARRAY(uint32_t, catalog->changed)[index];
    relics_lua_push_entity(L, catalog->world, relics_entity_in(catalog->world, slot));
    lua_pushboolean(L, ws_catalog_stored(catalog, slot));
    return 2;
}

static void free_catalog(void *object) {
    ws_catalog *catalog = object;
    relics_tracker_destroy(catalog->tracker);
    relics_tracker_destroy(catalog->any_tracker);
    if (catalog->world) {
        relics_world_release(catalog->world);
    }
    net_buffer *buffers[] = {&catalog->types,   &catalog->fields,  &catalog->addresses,
                             &catalog->ordered, &catalog->changed, &catalog->value,
                             &catalog->packed,  &catalog->stored,  &catalog->stored_slots};
    for (size_t i = 0; i < sizeof buffers / sizeof *buffers; i++) {
        net_free(&catalog->heap, buffers[i]);
    }
}

/* Appends a type to the catalog. The caller checks the buffers for failure. */
static void add_type(ws_catalog *catalog, const relics_type *type, bool tracked) {
    const unsigned ordered = RELICS_EXCLUSIVE | RELICS_REVERSE_INDEX;
    const net_heap *heap = &catalog->heap;
    size_t position = WS_COUNT(ws_type, catalog->types);
    type_address address = {(uintptr_t)type, (int)position};
    ws_type entry = {
        .type = type,
        .version = relics_type_version(type),
        .relationship = relics_type_role(type) == RELICS_RELATIONSHIP,
        .first_field = WS_COUNT(ws_field, catalog->fields),
        .field_count = relics_type_field_count(type),
    };
    for (size_t i = 0; i < entry.field_count; i++) {
        const relics_field *from = relics_type_field(type, (int)i);
        size_t size = relics_kind_size(from->kind) * (from->count ? from->count : 1);
        ws_field field = {from->kind, from->offset, (uint32_t)size, (int)i};
        entry.has_any_fields |= from->kind == RELICS_ANY;
        net_append(heap, &catalog->fields, &field, sizeof field);
    }
    entry.needs_sweep = entry.has_any_fields && !tracked;
    if ((relics_type_flags(type) & ordered) == ordered) {
        net_append(heap, &catalog->ordered, &position, sizeof position);
    }
    net_append(heap, &catalog->types, &entry, sizeof entry);
    net_append(heap, &catalog->addresses, &address, sizeof address);
    net_append(heap, &catalog->changed, &type, sizeof type);
    net_reserve(heap, &catalog->value, relics_type_size(type));
}

static int compare_addresses(const void *a, const void *b) {
    uintptr_t first = ((const type_address *)a)->type, second = ((const type_address *)b)->type;
    return (first > second) - (first < second);
}

/* Creates the trackers, from the types in `changed`, which it overwrites. */
static relics_status create_trackers(ws_catalog *catalog) {
    const relics_type **types = WS_ARRAY(const relics_type *, catalog->changed);
    size_t count = WS_COUNT(ws_type, catalog->types), with_any = 0;
    relics_status status =
        relics_tracker_create(catalog->world, NULL, types, count, &catalog->tracker);
    for (size_t i = 0; i < count; i++) {
        if (WS_ARRAY(ws_type, catalog->types)[i].has_any_fields) {
            types[with_any++] = types[i];
        }
    }
    return status == RELICS_OK && with_any
               ? relics_tracker_create(catalog->world, NULL, types, with_any, &catalog->any_tracker)
               : status;
}

int ws_new_catalog(lua_State *L) {
    static const luaL_Reg methods[] = {
        {"changed", catalog_changed},
        {"pack", catalog_pack},
        {"poll", catalog_poll},
        {NULL, NULL},
    };
    net_check_table(L, 2);
    lua_settop(L, 4);
    ws_catalog *catalog = ws_new_object(L, sizeof *catalog, WS_CATALOG, methods, free_catalog);
    lua_pushvalue(L, 3);
    lua_setiuservalue(L, -2, 1);
    catalog->heap = net_heap_of(L);
    catalog->world = relics_lua_check_world(L, 1);
    relics_world_retain(catalog->world);

    /* Until the first poll, `changed` holds the types for the tracker to watch. */
    size_t count = lua_rawlen(L, 2);
    for (size_t i = 1; i <= count; i++) {
        lua_rawgeti(L, 2, (lua_Integer)i);
        const relics_type *type = relics_lua_check_type(L, -1);
        add_type(catalog, type, lua_istable(L, 4) && lua_rawget(L, 4) != LUA_TNIL);
        lua_pop(L, 1);
    }
    /* A type without fields packs to no bytes. They must not be NULL, which means absent. */
    net_reserve(&catalog->heap, &catalog->packed, 1);
    ws_check_memory(L, catalog->types.failed || catalog->fields.failed ||
                           catalog->addresses.failed || catalog->changed.failed ||
                           catalog->ordered.failed || catalog->value.failed ||
                           catalog->packed.failed);
    if (count) {
        qsort(catalog->addresses.data, count, sizeof(type_address), compare_addresses);
    }
    relics_status status = create_trackers(catalog);
    net_clear(&catalog->changed);
    return status == RELICS_OK ? 1 : relics_lua_raise(L, status);
}
