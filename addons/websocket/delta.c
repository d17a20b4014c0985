/* Delta encoding for client views: packs one entity, and writes the items that differ from those
 * that were last sent. A reference to an entity outside the client view is sent as none, so clients
 * never learn a hidden entity's id. */
#include "client_view.h"

/* Returns `entity` if the clients have it, and then gives `flag` to the entity being packed.
 * Otherwise it returns zero. The reference is indexed if that answer can change while both live. */
static relics_entity note_reference(client_view *self, relics_entity entity, unsigned flag) {
    bool visible = ws_find_sent(self, entity);
    self->flags |= visible ? flag : 0;
    if (self->referrer &&
        (visible ? self->filters : entity && relics_alive(self->catalog->world, entity))) {
        self->items.failed |= !ws_referrers_add(&self->heap, &self->referrers, self->referrer,
                                                relics_slot_of(entity));
    }
    return visible ? entity : 0;
}

relics_entity ws_refer(void *context, relics_entity entity) {
    return note_reference(context, entity, REFERS);
}

/* Adds an entry to update()'s log, if it was given one. native.lua says what `what` means. */
static void log_change(lua_State *L, client_view *self, relics_entity entity, lua_Integer what) {
    if (lua_istable(L, AT_LOG)) {
        lua_pushinteger(L, (lua_Integer)entity);
        lua_rawseti(L, AT_LOG, ++self->logged);
        lua_pushinteger(L, what);
        lua_rawseti(L, AT_LOG, ++self->logged);
    }
}

static bool same_bytes(const ws_item *a, const ws_item *b) {
    return a->bytes && b->bytes && a->size == b->size && !memcmp(a->bytes, b->bytes, a->size);
}

static void pack_item(lua_State *L, client_view *self, size_t position, relics_entity entity,
                      relics_entity target) {
    const ws_type *entry = WS_ARRAY(ws_type, self->catalog->types) + position;
    ws_item item = {.tag = ws_tag(position, false), .target = target};
    self->flags |= entry->needs_sweep ? NEEDS_SWEEP : 0;
    if (ws_pack(L, self->catalog, AT_PACKER, entry, entity, ws_refer, self, &item)) {
        ws_put_item(&self->heap, &self->items, &item);
    }
}

static void pack_edges(lua_State *L, client_view *self, size_t position, relics_entity entity) {
    const ws_type *entry = WS_ARRAY(ws_type, self->catalog->types) + position;
    size_t count = ws_list_neighbours(&self->heap, self->catalog->world, entity, entry->type,
                                      RELICS_OUT, &self->neighbours);
    for (size_t i = 0; i < count; i++) {
        relics_entity target = ws_refer(self, WS_ARRAY(relics_entity, self->neighbours)[i]);
        if (target) {
            pack_item(L, self, position, entity, target);
        }
    }
}

/* Packs the order of an entity's sources, if it has two or more. */
static void pack_sources(client_view *self, size_t position, relics_entity entity) {
    const ws_type *entry = WS_ARRAY(ws_type, self->catalog->types) + position;
    size_t count = ws_list_neighbours(&self->heap, self->catalog->world, entity, entry->type,
                                      RELICS_IN, &self->neighbours);
    if (count < 2) {
        return;
    }
    self->sources.size = 0;
    self->referrer = ws_referrer(relics_slot_of(entity), false);
    for (size_t i = 0; i < count; i++) {
        relics_entity source =
            note_reference(self, WS_ARRAY(relics_entity, self->neighbours)[i], LISTS_SOURCES);
        if (source) {
            ws_put_id(&self->heap, &self->sources, source);
        }
    }
    if (self->sources.size) {
        ws_item item = {ws_tag(position, true), 0, self->sources.data, self->sources.size};
        ws_put_item(&self->heap, &self->items, &item);
    }
}

/* Leaves in `types` the catalog positions of the entity's replicated types, and returns their
 * number. An insertion sort writes them over the type pointers that it has already read. */
static size_t list_positions(client_view *self, relics_entity entity) {
    size_t found = ws_list_types(&self->heap, self->catalog->world, entity, &self->types),
           count = 0;
    uintptr_t *positions = WS_ARRAY(uintptr_t, self->types);
    for (size_t i = 0; i < found; i++) {
        const relics_type *type;
        memcpy(&type, self->types.data + i * sizeof type, sizeof type);
        int position = ws_catalog_find(self->catalog, type);
        if (position >= 0) {
            size_t at = count++;
            for (; at && positions[at - 1] > (uintptr_t)position; at--) {
                positions[at] = positions[at - 1];
            }
            positions[at] = (uintptr_t)position;
        }
    }
    return count;
}

/* What pack_entity() does about Lua items. */
typedef enum lua_items {
    PACK,  /* It packs them. */
    COPY,  /* It copies them from what was sent. */
    ELIDE, /* It lists them as they were sent, but without their bytes. */
} lua_items;

/* Whether to leave an entity's Lua items as they were sent. Packing them is needless unless a table
 * has been changed in place, which the sweep finds later, so long ones get only the spare bytes. */
static bool keeps_lua_items(client_view *self, const sent_entity *sent) {
    if (sent->lua_size <= WS_SHORT_VALUE || sent->flags & OUTDATED ||
        ws_catalog_stored(self->catalog, relics_slot_of(sent->entity))) {
        return false;
    }
    if (sent->lua_size > self->spare) {
        return true;
    }
    self->spare -= sent->lua_size;
    return false;
}

/* Copies to `items` the components or edges of one type, from what was sent. */
static void copy_items(client_view *self, const sent_entity *sent, size_t position, bool elide) {
    ws_reader in = ws_read(sent->items, sent->size);
    for (ws_item item = {0}; ws_next_item(self->catalog, &in, &item);) {
        if (item.tag == ws_tag(position, false)) {
            item.bytes = elide ? NULL : item.bytes;
            ws_put_item(&self->heap, &self->items, &item);
        }
    }
}

/* Packs all of an entity into `items`, in the order of their tags, and updates its flags and its
 * references. */
static void pack_entity(lua_State *L, client_view *self, sent_entity *sent, lua_items how) {
    relics_entity entity = sent->entity;
    uint32_t slot = relics_slot_of(entity);
    const ws_type *types = WS_ARRAY(ws_type, self->catalog->types);
    const size_t *ordered = WS_ARRAY(size_t, self->catalog->ordered);
    size_t ordered_count = WS_COUNT(size_t, self->catalog->ordered), next = 0;
    size_t count = list_positions(self, entity), lua_size = 0;
    bool keeps = how != PACK;
    self->items.size = 0;
    self->flags = keeps ? sent->flags & (REFERS | NEEDS_SWEEP | HALF_SWEPT) : 0;
    ws_referrers_drop(&self->referrers, ws_referrer(slot, false));
    if (!keeps) {
        ws_referrers_drop(&self->referrers, ws_referrer(slot, true));
    }
    for (size_t i = 0; i < count; i++) {
        size_t position = WS_ARRAY(uintptr_t, self->types)[i];
        while (next < ordered_count && ordered[next] < position) {
            pack_sources(self, ordered[next++], entity);
        }
        size_t start = self->items.size;
        bool in_lua = types[position].has_any_fields;
        self->referrer = ws_referrer(slot, in_lua);
        if (in_lua && keeps) {
            copy_items(self, sent, position, how == ELIDE);
        } else if (types[position].relationship) {
            pack_edges(L, self, position, entity);
        } else {
            pack_item(L, self, position, entity, 0);
        }
        lua_size += in_lua ? self->items.size - start : 0;
    }
    while (next < ordered_count) {
        pack_sources(self, ordered[next++], entity);
    }
    ws_put(&self->heap, &self->items, 0);
    self->referrer = 0;
    sent->flags = self->flags;
    if (!keeps) {
        sent->lua_size = lua_size < UINT32_MAX ? (uint32_t)lua_size : UINT32_MAX;
    }
    ws_check_memory(L, self->items.failed || self->sources.failed || self->types.failed ||
                           self->neighbours.failed);
}

/* Writes a batch record of how `self->items` differs from what was sent, by merging the two lists.
 * A WS_PATCH can only change values here, so for that kind it returns false as soon as it finds
 * that items were added, removed or reordered. The caller then discards the output. */
static bool put_difference(lua_State *L, client_view *self, const sent_entity *sent,
                           ws_record_kind kind) {
    ws_reader old_items = ws_read(sent->items, sent->size);
    ws_reader new_items = ws_read(self->items.data, self->items.size);
    ws_item old = {0}, item = {0};
    ws_put_record(&self->heap, &self->out, sent->entity, kind);
    ws_next_item(self->catalog, &old_items, &old);
    while (ws_next_item(self->catalog, &new_items, &item)) {
        while (kind != WS_PATCH && old.tag &&
               (old.tag < item.tag || (old.tag == item.tag && old.target != item.target))) {
            ws_next_item(self->catalog, &old_items, &old);
        }
        bool known = old.tag == item.tag && old.target == item.target;
        if (kind == WS_PATCH && !known) {
            return false;
        }
        if (!known || (item.bytes && !same_bytes(&old, &item))) {
            ws_put_item(&self->heap, &self->out, &item);
            log_change(L, self, sent->entity, (lua_Integer)ws_position(item.tag) + 1);
        } else if (kind != WS_PATCH) {
            ws_put_item(&self->heap, &self->out, &(ws_item){item.tag, item.target, NULL, 0});
        }
        if (known) {
            ws_next_item(self->catalog, &old_items, &old);
        }
    }
    ws_put(&self->heap, &self->out, 0);
    return kind != WS_PATCH || !old.tag;
}

/* Publishes an entity whose Lua items were elided, without touching their bytes, by overwriting the
 * others where they are. Returns false, having done nothing, unless all have kept their sizes. */
static bool patch_in_place(lua_State *L, client_view *self, sent_entity *sent) {
    bool differs = false;
    for (int writes = 0; writes <= differs; writes++) {
        ws_reader old_items = ws_read(sent->items, sent->size);
        ws_reader new_items = ws_read(self->items.data, self->items.size);
        if (writes) {
            put_difference(L, self, sent, WS_PATCH);
        }
        for (ws_item old = {0}, item = {.tag = 1}; item.tag;) {
            ws_next_item(self->catalog, &old_items, &old);
            bool has_bytes = ws_next_item(self->catalog, &new_items, &item) && item.bytes;
            if (old.tag != item.tag || old.target != item.target ||
                (has_bytes && old.size != item.size)) {
                return false;
            }
            differs |= has_bytes && !same_bytes(&old, &item);
            if (writes && has_bytes) {
                memcpy(sent->items + (old.bytes - sent->items), item.bytes, item.size);
            }
        }
    }
    return true;
}

void ws_put_new(client_view *self, const sent_entity *sent) {
    const char *prefab = relics_prefab_of(self->catalog->world, sent->entity);
    ws_put_record(&self->heap, &self->out, sent->entity, WS_NEW);
    ws_put_text(&self->heap, &self->out, prefab, prefab ? strlen(prefab) : 0);
    net_append(&self->heap, &self->out, sent->items, sent->size);
}

void ws_publish(lua_State *L, client_view *self, sent_entity *sent) {
    bool keeps = keeps_lua_items(self, sent);
    if (keeps) {
        pack_entity(L, self, sent, ELIDE);
        if (patch_in_place(L, self, sent)) {
            return;
        }
    }
    pack_entity(L, self, sent, keeps ? COPY : PACK);
    size_t size = self->items.size, start = self->out.size;
    bool is_new = !sent->items;
    if (!is_new && size == sent->size && !memcmp(sent->items, self->items.data, size)) {
        return;
    }
    if (!is_new && !put_difference(L, self, sent, WS_PATCH)) {
        self->out.size = start;
        put_difference(L, self, sent, WS_RESHAPED);
    }
    unsigned char *items =
        size == sent->size ? sent->items : net_resize(&self->heap, sent->items, sent->size, size);
    if (!items) {
        ws_check_memory(L, true);
        return;
    }
    sent->items = memcpy(items, self->items.data, size);
    sent->size = size;
    if (is_new && self->state == FULL) {
        ws_put_new(self, sent);
        log_change(L, self, sent->entity, 0);
    }
}

void ws_withdraw(lua_State *L, client_view *self, sent_entity *sent) {
    if (sent->items) {
        ws_put_record(&self->heap, &self->out, sent->entity, WS_GONE);
        log_change(L, self, sent->entity, -1);
        ws_referrers_drop(&self->referrers, ws_referrer(relics_slot_of(sent->entity), false));
        ws_referrers_drop(&self->referrers, ws_referrer(relics_slot_of(sent->entity), true));
        net_resize(&self->heap, sent->items, sent->size, 0);
    }
    *sent = (sent_entity){0};
}
