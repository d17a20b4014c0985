/* Client views: delta encoding against the last state sent. A client view keeps the packed items of
 * every entity that its clients have. An update packs the changed entities again and writes only
 * the items that differ, and a snapshot copies the kept bytes. A reference to an entity outside the
 * client view is sent as none, so clients never learn a hidden entity's id.
 *
 * A new client view is filled incrementally. It first admits every visible entity, so that any can
 * be referred to, and then packs them in the order of their slots. Meanwhile, updates keep current
 * what has been filled so far. */
#include "sync.h"

/* The name of its metatable, which appears in error messages. */
#define CLIENT_VIEW "relics.addons.websocket.View"

/* No tracker detects a Lua table that is changed in place, or a filter whose answer changes. So
 * each update also sweeps this many slots, round robin. */
enum { SWEEP_SLOTS = 64 };

/* The flags of a sent_entity. */
enum {
    REFERS = 1 << 0,        /* A field or an edge refers to an entity in the client view. */
    LISTS_SOURCES = 1 << 1, /* It has a list of sources. */
    DANGLING = 1 << 2,      /* A reference or source was left out, being alive but not visible. */
    NEEDS_SWEEP = 1 << 3    /* It has a type with `any` fields, which can change unnoticed. */
};

/* A part of a snapshot ends with the batch record that takes it past this many bytes. */
enum { SNAPSHOT_PART_BYTES = 256 * 1024 };

/* The stack indices of update()'s arguments, followed by the catalog's packing function. fill()
 * takes a number of steps instead of `fullScan`, and no log. */
enum { AT_CATALOG = 2, AT_FILTER, AT_FULL_SCAN, AT_LOG, AT_PACKER, AT_STEPS = AT_FULL_SCAN };

/* How far the client view has been filled. */
typedef enum fill_state { EMPTY, ADMITTING, PACKING, FULL } fill_state;

/* One entity as the clients have it. */
typedef struct sent_entity {
    relics_entity entity; /* Zero if the clients have no entity from this slot. */
    unsigned char *items; /* Its encoded items and their final zero; NULL until it is packed. */
    size_t size;          /* The length of `items`. */
    unsigned flags;
} sent_entity;

/* The userdata. Its user value keeps `catalog` alive. */
typedef struct client_view {
    ws_object object;
    net_heap heap;
    net_buffer entities;                          /* A sent_entity for each slot. */
    net_buffer work;                              /* The slots to pack in this update. */
    net_buffer items, sources, types, neighbours; /* Scratch space for packing one entity. */
    net_buffer out; /* The batch records that the running method will return. */
    fill_state state;
    net_buffer to_admit; /* While ADMITTING, the slots that were in use when filling began. */
    size_t filled; /* The next index: in `to_admit` while ADMITTING, in `entities` while PACKING. */
    size_t sweep_slot;   /* The last slot that the sweep visited. */
    size_t dangling;     /* How many of `entities` are DANGLING. */
    ws_catalog *catalog; /* Set by the first method that is given one, and never changed. */
    /* The fields below belong to the update that is running. */
    unsigned flags; /* The flags found so far for the entity being packed. */
    /* Entities with these flags are packed again, as they may refer to one that came or went. */
    unsigned recheck;
    lua_Integer logged; /* The length of the log. */
} client_view;

static sent_entity *find_sent(const client_view *self, relics_entity entity) {
    uint32_t slot = relics_slot_of(entity);
    sent_entity *found = slot < WS_COUNT(sent_entity, self->entities)
                             ? WS_ARRAY(sent_entity, self->entities) + slot
                             : NULL;
    return entity && found && found->entity == entity ? found : NULL;
}

static void set_flags(client_view *self, sent_entity *sent, unsigned flags) {
    self->dangling += (size_t)((flags & DANGLING) != 0) - (size_t)((sent->flags & DANGLING) != 0);
    sent->flags = flags;
}

static void clear_sent(client_view *self, sent_entity *sent) {
    set_flags(self, sent, 0);
    net_resize(&self->heap, sent->items, sent->size, 0);
    *sent = (sent_entity){0};
}

/* Returns `entity` if the clients have it, and otherwise zero. It also flags the entity being
 * packed: with `flag` in the first case, and as DANGLING if `entity` is alive but hidden. */
static relics_entity note_reference(client_view *self, relics_entity entity, unsigned flag) {
    if (find_sent(self, entity)) {
        self->flags |= flag;
        return entity;
    }
    if (entity && relics_alive(self->catalog->world, entity)) {
        self->flags |= DANGLING;
    }
    return 0;
}

static relics_entity refer(void *context, relics_entity entity) {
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

static bool passes_filter(lua_State *L, const client_view *self, relics_entity entity) {
    if (!lua_isfunction(L, AT_FILTER)) {
        return true;
    }
    lua_pushvalue(L, AT_FILTER);
    relics_lua_push_entity(L, self->catalog->world, entity);
    lua_call(L, 1, 1);
    bool visible = lua_toboolean(L, -1);
    lua_pop(L, 1);
    return visible;
}

static bool next_item(const ws_catalog *catalog, ws_reader *in, ws_item *item) {
    item->tag = ws_get(in);
    if (item->tag) {
        ws_get_item(in, WS_ARRAY(ws_type, catalog->types)[ws_position(item->tag)].relationship,
                    item);
    }
    return item->tag;
}

static bool same_bytes(const ws_item *a, const ws_item *b) {
    return a->bytes && b->bytes && a->size == b->size && !memcmp(a->bytes, b->bytes, a->size);
}

/* Whether a table has been changed in place since an entity was sent. It packs only the items that
 * can hold one, since the others may be large. */
static bool changed_in_place(lua_State *L, client_view *self, const sent_entity *sent) {
    ws_reader in = ws_read(sent->items, sent->size);
    for (ws_item old = {0}; next_item(self->catalog, &in, &old);) {
        const ws_type *entry = WS_ARRAY(ws_type, self->catalog->types) + ws_position(old.tag);
        ws_item item = old;
        if (entry->needs_sweep && !ws_lists_sources(old.tag) &&
            !(ws_pack(L, self->catalog, AT_PACKER, entry, sent->entity, refer, self, &item) &&
              same_bytes(&old, &item))) {
            return true;
        }
    }
    return false;
}

/* Decides whether the clients have the entity in a slot, and adds the slot to `work` if it needs
 * packing. An entity that they had and no longer have is written as WS_GONE. */
static void admit(lua_State *L, client_view *self, uint32_t slot, bool changed) {
    const relics_world *world = self->catalog->world;
    size_t needed = ((size_t)slot + 1) * sizeof(sent_entity);
    if (needed > self->entities.size) {
        unsigned char *fresh =
            net_reserve(&self->heap, &self->entities, needed - self->entities.size);
        if (!fresh) {
            ws_check_memory(L, true);
            return;
        }
        memset(fresh, 0, needed - self->entities.size);
        self->entities.size = needed;
    }
    relics_entity entity = relics_entity_in(world, slot);
    if (entity && !(relics_alive(world, entity) && passes_filter(L, self, entity))) {
        entity = 0;
    }
    sent_entity *sent = WS_ARRAY(sent_entity, self->entities) + slot;
    if (sent->entity != entity) {
        if (sent->items) {
            ws_put_record(&self->heap, &self->out, sent->entity, WS_GONE);
            log_change(L, self, sent->entity, -1);
        }
        self->recheck |=
            sent->entity && relics_alive(world, sent->entity) ? REFERS | LISTS_SOURCES : 0;
        clear_sent(self, sent);
        sent->entity = entity;
        self->recheck |= entity && self->dangling ? DANGLING : 0;
        changed = true;
    }
    if (entity && (changed || (sent->flags & NEEDS_SWEEP && changed_in_place(L, self, sent)))) {
        net_append(&self->heap, &self->work, &slot, sizeof slot);
    }
}

static void pack_item(lua_State *L, client_view *self, size_t position, relics_entity entity,
                      relics_entity target) {
    const ws_type *entry = WS_ARRAY(ws_type, self->catalog->types) + position;
    ws_item item = {.tag = ws_tag(position, false), .target = target};
    self->flags |= entry->needs_sweep ? NEEDS_SWEEP : 0;
    if (ws_pack(L, self->catalog, AT_PACKER, entry, entity, refer, self, &item)) {
        ws_put_item(&self->heap, &self->items, &item);
    }
}

static void pack_edges(lua_State *L, client_view *self, size_t position, relics_entity entity) {
    const ws_type *entry = WS_ARRAY(ws_type, self->catalog->types) + position;
    size_t count = ws_list_neighbours(&self->heap, self->catalog->world, entity, entry->type,
                                      RELICS_OUT, &self->neighbours);
    for (size_t i = 0; i < count; i++) {
        relics_entity target = refer(self, WS_ARRAY(relics_entity, self->neighbours)[i]);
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

/* Packs all of an entity into `items`, in the order of their tags, and finds its `flags`. */
static void pack_entity(lua_State *L, client_view *self, relics_entity entity) {
    const ws_type *types = WS_ARRAY(ws_type, self->catalog->types);
    const size_t *ordered = WS_ARRAY(size_t, self->catalog->ordered);
    size_t ordered_count = WS_COUNT(size_t, self->catalog->ordered), next = 0;
    size_t count = list_positions(self, entity);
    self->items.size = 0;
    self->flags = 0;
    for (size_t i = 0; i < count; i++) {
        size_t position = WS_ARRAY(uintptr_t, self->types)[i];
        while (next < ordered_count && ordered[next] < position) {
            pack_sources(self, ordered[next++], entity);
        }
        if (types[position].relationship) {
            pack_edges(L, self, position, entity);
        } else {
            pack_item(L, self, position, entity, 0);
        }
    }
    while (next < ordered_count) {
        pack_sources(self, ordered[next++], entity);
    }
    ws_put(&self->heap, &self->items, 0);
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
    next_item(self->catalog, &old_items, &old);
    while (next_item(self->catalog, &new_items, &item)) {
        while (kind != WS_PATCH && old.tag &&
               (old.tag < item.tag || (old.tag == item.tag && old.target != item.target))) {
            next_item(self->catalog, &old_items, &old);
        }
        bool known = old.tag == item.tag && old.target == item.target;
        if (kind == WS_PATCH && !known) {
            return false;
        }
        if (!known || !same_bytes(&old, &item)) {
            ws_put_item(&self->heap, &self->out, &item);
            log_change(L, self, sent->entity, (lua_Integer)ws_position(item.tag) + 1);
        } else if (kind != WS_PATCH) {
            ws_put_item(&self->heap, &self->out, &(ws_item){item.tag, item.target, NULL, 0});
        }
        if (known) {
            next_item(self->catalog, &old_items, &old);
        }
    }
    ws_put(&self->heap, &self->out, 0);
    return kind != WS_PATCH || !old.tag;
}

static void put_new(client_view *self, const relics_world *world, const sent_entity *sent) {
    const char *prefab = relics_prefab_of(world, sent->entity);
    ws_put_record(&self->heap, &self->out, sent->entity, WS_NEW);
    ws_put_text(&self->heap, &self->out, prefab, prefab ? strlen(prefab) : 0);
    net_append(&self->heap, &self->out, sent->items, sent->size);
}

/* Packs an entity, writes a batch record if it differs from what was sent, and keeps the new bytes.
 * A new entity gets no batch record during filling, because a snapshot will carry it. */
static void publish_entity(lua_State *L, client_view *self, sent_entity *sent) {
    pack_entity(L, self, sent->entity);
    set_flags(self, sent, self->flags);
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
        put_new(self, self->catalog->world, sent);
        log_change(L, self, sent->entity, 0);
    }
}

/* Fills `work` from the catalog's changes, the sweep, and the entities whose references may have
 * been hidden or revealed by those. */
static void collect_work(lua_State *L, client_view *self) {
    const net_buffer *slots = &self->catalog->changed;
    for (size_t i = 0; i < WS_COUNT(uint32_t, *slots); i++) {
        admit(L, self, WS_ARRAY(uint32_t, *slots)[i], true);
    }
    size_t count = WS_COUNT(sent_entity, self->entities);
    size_t remaining = lua_toboolean(L, AT_FULL_SCAN) || count < SWEEP_SLOTS ? count : SWEEP_SLOTS;
    bool filters = lua_isfunction(L, AT_FILTER);
    while (remaining--) {
        self->sweep_slot = self->sweep_slot + 1 < count ? self->sweep_slot + 1 : 0;
        if (filters ||
            WS_ARRAY(sent_entity, self->entities)[self->sweep_slot].flags & NEEDS_SWEEP) {
            admit(L, self, (uint32_t)self->sweep_slot, false);
        }
    }
    for (uint32_t slot = 0; self->recheck && slot < count; slot++) {
        if (WS_ARRAY(sent_entity, self->entities)[slot].flags & self->recheck) {
            net_append(&self->heap, &self->work, &slot, sizeof slot);
        }
    }
}

/* Runs a method whose second argument is the catalog, with both objects busy. */
static int run_method(lua_State *L, lua_CFunction work) {
    client_view *self = ws_check_object(L, 1, CLIENT_VIEW);
    ws_catalog *catalog = ws_check_object(L, AT_CATALOG, WS_CATALOG);
    net_expect(L, !self->catalog || self->catalog == catalog, "the view's own catalog");
    lua_pushvalue(L, AT_CATALOG);
    lua_setiuservalue(L, 1, 1);
    self->catalog = catalog;
    net_clear(&self->out);
    return ws_run(L, work, &self->object, &catalog->object);
}

static int push_records(lua_State *L, const client_view *self) {
    ws_check_memory(L, self->out.failed);
    lua_pushlstring(L, (const char *)self->out.data, self->out.size);
    return 1;
}

static client_view *begin_packing(lua_State *L) {
    client_view *self = lua_touserdata(L, 1);
    lua_settop(L, AT_LOG);
    lua_getiuservalue(L, AT_CATALOG, 1);
    net_clear(&self->work);
    self->recheck = 0;
    self->logged = 0;
    return self;
}

static void publish_slot(lua_State *L, client_view *self, size_t slot) {
    sent_entity *sent = WS_ARRAY(sent_entity, self->entities) + slot;
    if (sent->entity) {
        publish_entity(L, self, sent);
    }
}

static int update(lua_State *L) {
    client_view *self = begin_packing(L);
    if (self->state != EMPTY) {
        collect_work(L, self);
    }
    ws_check_memory(L, self->work.failed);
    size_t packed = self->state == FULL ? SIZE_MAX : self->state == PACKING ? self->filled : 0;
    for (size_t i = 0; i < WS_COUNT(uint32_t, self->work); i++) {
        uint32_t slot = WS_ARRAY(uint32_t, self->work)[i];
        if (slot < packed) {
            publish_slot(L, self, slot);
        }
    }
    return push_records(L, self);
}

static int fill(lua_State *L) {
    size_t left = net_check_size(L, AT_STEPS, UINT32_MAX);
    client_view *self = begin_packing(L);
    if (self->state == EMPTY) {
        ws_list_slots(&self->heap, self->catalog->world, &self->to_admit);
        ws_check_memory(L, self->to_admit.failed);
        self->state = ADMITTING;
    }
    while (left && self->state == ADMITTING) {
        if (self->filled < WS_COUNT(uint32_t, self->to_admit)) {
            admit(L, self, WS_ARRAY(uint32_t, self->to_admit)[self->filled++], false);
            left--;
        } else {
            net_free(&self->heap, &self->to_admit);
            self->state = PACKING;
            self->filled = 0;
        }
    }
    while (left && self->state == PACKING) {
        if (self->filled < WS_COUNT(sent_entity, self->entities)) {
            publish_slot(L, self, self->filled++);
            left--;
        } else {
            self->state = FULL;
        }
    }
    lua_pushboolean(L, self->state == FULL);
    return 1;
}

/* Writes one part of a snapshot. A client cannot resolve a reference to an entity of a later part,
 * so a snapshot of several parts makes three passes: every entity, again those that refer to
 * others, and again those that list their sources. A snapshot that fits in one part needs only the
 * first. A position in the snapshot is the pass, above a 32-bit slot. */
static int snapshot(lua_State *L) {
    static const unsigned passes[] = {0, REFERS, LISTS_SOURCES};
    client_view *self = lua_touserdata(L, 1);
    size_t count = WS_COUNT(sent_entity, self->entities);
    uint64_t start = (uint64_t)net_check_integer(L, 3), slot = (uint32_t)start;
    bool single_part = lua_isnoneornil(L, 4);
    size_t left = single_part ? SIZE_MAX : net_check_size(L, 4, UINT32_MAX);
    for (uint64_t pass = start >> 32; pass < sizeof passes / sizeof *passes; pass++, slot = 0) {
        for (; slot < count; slot++) {
            const sent_entity *sent = WS_ARRAY(sent_entity, self->entities) + slot;
            if (!sent->items || (pass && !(sent->flags & passes[pass]))) {
                continue;
            }
            if (!left-- || (!single_part && self->out.size >= SNAPSHOT_PART_BYTES)) {
                push_records(L, self);
                lua_pushinteger(L, (lua_Integer)(pass << 32 | slot));
                return 2;
            }
            put_new(self, self->catalog->world, sent);
        }
        if (!start) {
            break;
        }
    }
    return push_records(L, self);
}

/* Finds the component that arguments 3 and 4 name, as it was last sent. The item has no bytes if
 * the entity had none. Returns NULL if the entity has not been sent, or the type never is. */
static const sent_entity *find_item(lua_State *L, const client_view *self, ws_item *found) {
    const sent_entity *sent = find_sent(self, (relics_entity)net_check_integer(L, 3));
    int position = ws_catalog_find(self->catalog, relics_lua_check_type(L, 4));
    if (!sent || !sent->items || position < 0) {
        return NULL;
    }
    *found = (ws_item){.tag = ws_tag((size_t)position, false)};
    ws_reader in = ws_read(sent->items, sent->size);
    for (ws_item item = {0}; !found->bytes && next_item(self->catalog, &in, &item);) {
        if (item.tag == found->tag) {
            *found = item;
        }
    }
    return sent;
}

/* Writes a patch that repeats one component as it was last sent, or that removes it if the entity
 * has none. */
static int restate(lua_State *L) {
    client_view *self = lua_touserdata(L, 1);
    ws_item item;
    const sent_entity *sent = find_item(L, self, &item);
    if (sent) {
        ws_put_record(&self->heap, &self->out, sent->entity, WS_PATCH);
        ws_put_item(&self->heap, &self->out, &item);
        ws_put(&self->heap, &self->out, 0);
    }
    return push_records(L, self);
}

static int push_sent(lua_State *L) {
    ws_item item;
    if (!find_item(L, lua_touserdata(L, 1), &item) || !item.bytes) {
        return 0;
    }
    lua_pushlstring(L, (const char *)item.bytes, item.size);
    return 1;
}

static int view_sent(lua_State *L) {
    return run_method(L, push_sent);
}

static int view_update(lua_State *L) {
    return run_method(L, update);
}

static int view_fill(lua_State *L) {
    return run_method(L, fill);
}

static int view_snapshot(lua_State *L) {
    return run_method(L, snapshot);
}

static int view_restate(lua_State *L) {
    return run_method(L, restate);
}

static int view_refer(lua_State *L) {
    client_view *self = net_check_object(L, 1, CLIENT_VIEW);
    relics_entity entity = (relics_entity)net_check_integer(L, 2);
    lua_pushboolean(L,
                    self->object.busy ? refer(self, entity) != 0 : find_sent(self, entity) != NULL);
    return 1;
}

static int view_has(lua_State *L) {
    const client_view *self = net_check_object(L, 1, CLIENT_VIEW);
    lua_pushboolean(L, find_sent(self, (relics_entity)net_check_integer(L, 2)) != NULL);
    return 1;
}

static int view_ids(lua_State *L) {
    const client_view *self = net_check_object(L, 1, CLIENT_VIEW);
    lua_Integer count = 0;
    lua_newtable(L);
    for (size_t slot = 0; slot < WS_COUNT(sent_entity, self->entities); slot++) {
        relics_entity entity = WS_ARRAY(sent_entity, self->entities)[slot].entity;
        if (entity) {
            lua_pushinteger(L, (lua_Integer)entity);
            lua_rawseti(L, -2, ++count);
        }
    }
    return 1;
}

static void free_view(void *object) {
    client_view *self = object;
    for (size_t slot = 0; slot < WS_COUNT(sent_entity, self->entities); slot++) {
        clear_sent(self, WS_ARRAY(sent_entity, self->entities) + slot);
    }
    net_buffer *buffers[] = {&self->entities, &self->work,       &self->items, &self->sources,
                             &self->types,    &self->neighbours, &self->out,   &self->to_admit};
    for (size_t i = 0; i < sizeof buffers / sizeof *buffers; i++) {
        net_free(&self->heap, buffers[i]);
    }
}

int ws_new_client_view(lua_State *L) {
    static const luaL_Reg methods[] = {
        {"fill", view_fill},         {"refer", view_refer},     {"has", view_has},
        {"ids", view_ids},           {"restate", view_restate}, {"update", view_update},
        {"snapshot", view_snapshot}, {"sent", view_sent},       {NULL, NULL},
    };
    client_view *self = ws_new_object(L, sizeof *self, CLIENT_VIEW, methods, free_view);
    self->heap = net_heap_of(L);
    return 1;
}
