/* Views. A view keeps the packed parts of each entity that its clients have, so a batch holds only
 * what differs, and a snapshot is a copy.
 *
 * A new view is filled a little at a time: it admits every entity, so that any can be referred to,
 * and then packs them in the order of their slots. Updates keep current what it has so far. */
#include "sync.h"

#define VIEW "relics.addons.websocket.View"

/* No tracker sees a table change in place, or a filter change its mind. So each update looks again
 * at this many slots, in turn. */
enum { SWEEP = 64 };

enum {
    REFERS = 1 << 0,   /* to other entities, by a field or an edge */
    LISTS = 1 << 1,    /* its sources */
    DANGLING = 1 << 2, /* it does either to one that lives but is not in the view */
    SCRIPTED = 1 << 3
};

/* A part of a snapshot ends with the record that takes it past this many bytes. */
enum { PART_BYTES = 256 * 1024 };

/* The arguments of view:update(), and the catalog's packer after them. view:fill() has a count in
 * the place of AT_THOROUGH, and no log. */
enum { AT_CATALOG = 2, AT_FILTER, AT_THOROUGH, AT_LOG, AT_PACKER };

typedef enum stage { EMPTY, ADMITTING, PACKING, FULL } stage;

typedef struct shadow {
    relics_entity entity; /* zero if the clients have none from this slot */
    unsigned char *parts; /* NULL until it has been packed */
    size_t size;
    unsigned flags;
} shadow;

/* Its user value is the catalog that it serves. */
typedef struct view {
    ws_object object;
    net_heap heap;
    net_buffer shadows; /* by slot */
    net_buffer work;    /* the slots to pack in this update */
    net_buffer parts, sources, types, neighbours, out;
    stage stage;
    net_buffer roster; /* the slots to admit */
    size_t filled;     /* how far the stage has got, in the roster or the shadows */
    size_t cursor;     /* of the sweep */
    size_t dangling;   /* how many shadows are */
    ws_catalog *catalog;
    /* The rest is about the update that is running. */
    unsigned flags;   /* of the entity being packed */
    unsigned recheck; /* entities with these flags may refer to one that came or went */
    lua_Integer logged;
} view;

static shadow *shadow_of(const view *self, relics_entity entity) {
    uint32_t slot = relics_slot_of(entity);
    shadow *found =
        slot < WS_COUNT(shadow, self->shadows) ? WS_ITEMS(shadow, self->shadows) + slot : NULL;
    return entity && found && found->entity == entity ? found : NULL;
}

static void set_flags(view *self, shadow *kept, unsigned flags) {
    self->dangling += (size_t)((flags & DANGLING) != 0) - (size_t)((kept->flags & DANGLING) != 0);
    kept->flags = flags;
}

static void forget(view *self, shadow *kept) {
    set_flags(self, kept, 0);
    net_resize(&self->heap, kept->parts, kept->size, 0);
    *kept = (shadow){0};
}

/* Clients never learn the id of an entity that they cannot see. */
static relics_entity mention(view *self, relics_entity entity, unsigned how) {
    if (shadow_of(self, entity)) {
        self->flags |= how;
        return entity;
    }
    if (entity && relics_alive(self->catalog->world, entity)) {
        self->flags |= DANGLING;
    }
    return 0;
}

static relics_entity refer(void *context, relics_entity entity) {
    return mention(context, entity, REFERS);
}

static void note(lua_State *L, view *self, relics_entity entity, lua_Integer what) {
    if (lua_istable(L, AT_LOG)) {
        lua_pushinteger(L, (lua_Integer)entity);
        lua_rawseti(L, AT_LOG, ++self->logged);
        lua_pushinteger(L, what);
        lua_rawseti(L, AT_LOG, ++self->logged);
    }
}

static bool passes(lua_State *L, const view *self, relics_entity entity) {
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

/* Decides whether the clients have the entity in a slot, and whether to pack it. */
static void admit(lua_State *L, view *self, uint32_t slot, bool changed) {
    const relics_world *world = self->catalog->world;
    size_t needed = ((size_t)slot + 1) * sizeof(shadow);
    if (needed > self->shadows.size) {
        unsigned char *fresh =
            net_reserve(&self->heap, &self->shadows, needed - self->shadows.size);
        if (!fresh) {
            ws_check_memory(L, true);
            return;
        }
        memset(fresh, 0, needed - self->shadows.size);
        self->shadows.size = needed;
    }
    relics_entity entity = relics_entity_in(world, slot);
    if (entity && !(relics_alive(world, entity) && passes(L, self, entity))) {
        entity = 0;
    }
    shadow *kept = WS_ITEMS(shadow, self->shadows) + slot;
    if (kept->entity != entity) {
        if (kept->parts) {
            ws_put_record(&self->heap, &self->out, kept->entity, WS_GONE);
            note(L, self, kept->entity, -1);
        }
        self->recheck |= kept->entity && relics_alive(world, kept->entity) ? REFERS | LISTS : 0;
        forget(self, kept);
        kept->entity = entity;
        self->recheck |= entity && self->dangling ? DANGLING : 0;
        changed = true;
    }
    if (entity && (changed || kept->flags & SCRIPTED)) {
        net_append(&self->heap, &self->work, &slot, sizeof slot);
    }
}

static void pack_part(lua_State *L, view *self, size_t position, relics_entity entity,
                      relics_entity target) {
    const ws_type *entry = WS_ITEMS(ws_type, self->catalog->types) + position;
    ws_part part = {.tag = ws_tag(position, false), .target = target};
    self->flags |= entry->scripted ? SCRIPTED : 0;
    if (ws_pack(L, self->catalog, AT_PACKER, entry, entity, refer, self, &part)) {
        ws_put_part(&self->heap, &self->parts, &part);
    }
}

static void pack_edges(lua_State *L, view *self, size_t position, relics_entity entity) {
    const ws_type *entry = WS_ITEMS(ws_type, self->catalog->types) + position;
    size_t count = ws_list_neighbours(&self->heap, self->catalog->world, entity, entry->type,
                                      RELICS_OUT, &self->neighbours);
    for (size_t i = 0; i < count; i++) {
        relics_entity target = refer(self, WS_ITEMS(relics_entity, self->neighbours)[i]);
        if (target) {
            pack_part(L, self, position, entity, target);
        }
    }
}

static void pack_sources(view *self, size_t position, relics_entity entity) {
    const ws_type *entry = WS_ITEMS(ws_type, self->catalog->types) + position;
    size_t count = ws_list_neighbours(&self->heap, self->catalog->world, entity, entry->type,
                                      RELICS_IN, &self->neighbours);
    if (count < 2) {
        return;
    }
    self->sources.size = 0;
    for (size_t i = 0; i < count; i++) {
        relics_entity source = mention(self, WS_ITEMS(relics_entity, self->neighbours)[i], LISTS);
        if (source) {
            ws_put_id(&self->heap, &self->sources, source);
        }
    }
    if (self->sources.size) {
        ws_part part = {ws_tag(position, true), 0, self->sources.data, self->sources.size};
        ws_put_part(&self->heap, &self->parts, &part);
    }
}

/* Leaves in `types` the positions of the entity's replicated types, in order. They take the place
 * of the addresses that they are found by. */
static size_t list_positions(view *self, relics_entity entity) {
    size_t found = ws_list_types(&self->heap, self->catalog->world, entity, &self->types),
           count = 0;
    uintptr_t *positions = WS_ITEMS(uintptr_t, self->types);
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

/* Packs all of an entity into `parts`, in the order of their tags. */
static void pack_entity(lua_State *L, view *self, relics_entity entity) {
    const ws_type *types = WS_ITEMS(ws_type, self->catalog->types);
    const size_t *ordered = WS_ITEMS(size_t, self->catalog->ordered);
    size_t ordered_count = WS_COUNT(size_t, self->catalog->ordered), next = 0;
    size_t count = list_positions(self, entity);
    self->parts.size = 0;
    self->flags = 0;
    for (size_t i = 0; i < count; i++) {
        size_t position = WS_ITEMS(uintptr_t, self->types)[i];
        while (next < ordered_count && ordered[next] < position) {
            pack_sources(self, ordered[next++], entity);
        }
        if (types[position].relationship) {
            pack_edges(L, self, position, entity);
        } else {
            pack_part(L, self, position, entity, 0);
        }
    }
    while (next < ordered_count) {
        pack_sources(self, ordered[next++], entity);
    }
    ws_put(&self->heap, &self->parts, 0);
    ws_check_memory(L, self->parts.failed || self->sources.failed || self->types.failed ||
                           self->neighbours.failed);
}

static bool next_part(const ws_catalog *catalog, ws_reader *in, ws_part *part) {
    part->tag = ws_get(in);
    if (part->tag) {
        ws_get_part(in, WS_ITEMS(ws_type, catalog->types)[ws_position(part->tag)].relationship,
                    part);
    }
    return part->tag;
}

static bool same_bytes(const ws_part *a, const ws_part *b) {
    return a->bytes && b->bytes && a->size == b->size && !memcmp(a->bytes, b->bytes, a->size);
}

/* Writes a record of how `parts` differs from the shadow. It fails, as a patch, at the first sign
 * that parts have come, gone or changed places. */
static bool put_difference(lua_State *L, view *self, const shadow *kept, ws_record_kind kind) {
    ws_reader was = ws_read(kept->parts, kept->size);
    ws_reader is = ws_read(self->parts.data, self->parts.size);
    ws_part old = {0}, part = {0};
    ws_put_record(&self->heap, &self->out, kept->entity, kind);
    next_part(self->catalog, &was, &old);
    while (next_part(self->catalog, &is, &part)) {
        while (kind != WS_PATCH && old.tag &&
               (old.tag < part.tag || (old.tag == part.tag && old.target != part.target))) {
            next_part(self->catalog, &was, &old);
        }
        bool known = old.tag == part.tag && old.target == part.target;
        if (kind == WS_PATCH && !known) {
            return false;
        }
        if (!known || !same_bytes(&old, &part)) {
            ws_put_part(&self->heap, &self->out, &part);
            note(L, self, kept->entity, (lua_Integer)ws_position(part.tag) + 1);
        } else if (kind != WS_PATCH) {
            ws_put_part(&self->heap, &self->out, &(ws_part){part.tag, part.target, NULL, 0});
        }
        if (known) {
            next_part(self->catalog, &was, &old);
        }
    }
    ws_put(&self->heap, &self->out, 0);
    return kind != WS_PATCH || !old.tag;
}

static void put_new(view *self, const relics_world *world, const shadow *kept) {
    const char *prefab = relics_prefab_of(world, kept->entity);
    ws_put_record(&self->heap, &self->out, kept->entity, WS_NEW);
    ws_put_text(&self->heap, &self->out, prefab, prefab ? strlen(prefab) : 0);
    net_append(&self->heap, &self->out, kept->parts, kept->size);
}

static void publish(lua_State *L, view *self, shadow *kept) {
    pack_entity(L, self, kept->entity);
    set_flags(self, kept, self->flags);
    size_t size = self->parts.size, start = self->out.size;
    bool is_new = !kept->parts;
    if (!is_new && size == kept->size && !memcmp(kept->parts, self->parts.data, size)) {
        return;
    }
    if (!is_new && !put_difference(L, self, kept, WS_PATCH)) {
        self->out.size = start;
        put_difference(L, self, kept, WS_RESHAPED);
    }
    unsigned char *parts =
        size == kept->size ? kept->parts : net_resize(&self->heap, kept->parts, kept->size, size);
    if (!parts) {
        ws_check_memory(L, true);
        return;
    }
    kept->parts = memcpy(parts, self->parts.data, size);
    kept->size = size;
    if (is_new && self->stage == FULL) {
        put_new(self, self->catalog->world, kept);
        note(L, self, kept->entity, 0);
    }
}

static void admit_all(lua_State *L, view *self) {
    const net_buffer *slots = &self->catalog->changed;
    for (size_t i = 0; i < WS_COUNT(uint32_t, *slots); i++) {
        admit(L, self, WS_ITEMS(uint32_t, *slots)[i], true);
    }
    size_t count = WS_COUNT(shadow, self->shadows);
    size_t turns = lua_toboolean(L, AT_THOROUGH) || count < SWEEP ? count : SWEEP;
    bool filters = lua_isfunction(L, AT_FILTER);
    while (turns--) {
        self->cursor = self->cursor + 1 < count ? self->cursor + 1 : 0;
        if (filters || WS_ITEMS(shadow, self->shadows)[self->cursor].flags & SCRIPTED) {
            admit(L, self, (uint32_t)self->cursor, false);
        }
    }
    for (uint32_t slot = 0; self->recheck && slot < count; slot++) {
        if (WS_ITEMS(shadow, self->shadows)[slot].flags & self->recheck) {
            net_append(&self->heap, &self->work, &slot, sizeof slot);
        }
    }
}

/* Runs a method whose second argument is the catalog. */
static int run(lua_State *L, lua_CFunction work) {
    view *self = ws_check_object(L, 1, VIEW);
    ws_catalog *catalog = ws_check_object(L, AT_CATALOG, WS_CATALOG);
    net_expect(L, !self->catalog || self->catalog == catalog, "the view's own catalog");
    lua_pushvalue(L, AT_CATALOG);
    lua_setiuservalue(L, 1, 1);
    self->catalog = catalog;
    net_clear(&self->out);
    return ws_run(L, work, &self->object, &catalog->object);
}

static int push_records(lua_State *L, const view *self) {
    ws_check_memory(L, self->out.failed);
    lua_pushlstring(L, (const char *)self->out.data, self->out.size);
    return 1;
}

static view *begin_packing(lua_State *L) {
    view *self = lua_touserdata(L, 1);
    lua_settop(L, AT_LOG);
    lua_getiuservalue(L, AT_CATALOG, 1);
    net_clear(&self->work);
    self->recheck = 0;
    self->logged = 0;
    return self;
}

static void publish_slot(lua_State *L, view *self, size_t slot) {
    shadow *kept = WS_ITEMS(shadow, self->shadows) + slot;
    if (kept->entity) {
        publish(L, self, kept);
    }
}

static int update(lua_State *L) {
    view *self = begin_packing(L);
    if (self->stage != EMPTY) {
        admit_all(L, self);
    }
    ws_check_memory(L, self->work.failed);
    size_t packed = self->stage == FULL ? SIZE_MAX : self->stage == PACKING ? self->filled : 0;
    for (size_t i = 0; i < WS_COUNT(uint32_t, self->work); i++) {
        uint32_t slot = WS_ITEMS(uint32_t, self->work)[i];
        if (slot < packed) {
            publish_slot(L, self, slot);
        }
    }
    return push_records(L, self);
}

static int fill(lua_State *L) {
    size_t left = net_check_size(L, AT_THOROUGH, UINT32_MAX);
    view *self = begin_packing(L);
    if (self->stage == EMPTY) {
        ws_list_slots(&self->heap, self->catalog->world, &self->roster);
        ws_check_memory(L, self->roster.failed);
        self->stage = ADMITTING;
    }
    while (left && self->stage == ADMITTING) {
        if (self->filled < WS_COUNT(uint32_t, self->roster)) {
            admit(L, self, WS_ITEMS(uint32_t, self->roster)[self->filled++], false);
            left--;
        } else {
            net_free(&self->heap, &self->roster);
            self->stage = PACKING;
            self->filled = 0;
        }
    }
    while (left && self->stage == PACKING) {
        if (self->filled < WS_COUNT(shadow, self->shadows)) {
            publish_slot(L, self, self->filled++);
            left--;
        } else {
            self->stage = FULL;
        }
    }
    lua_pushboolean(L, self->stage == FULL);
    return 1;
}

/* A client cannot resolve a reference to an entity of a later part. So a snapshot of several parts
 * has three rounds: every entity, again those that refer to others, and again those that put the
 * edges to them in order. A place is a round above a 32-bit slot. */
static int snapshot(lua_State *L) {
    static const unsigned rounds[] = {0, REFERS, LISTS};
    view *self = lua_touserdata(L, 1);
    size_t count = WS_COUNT(shadow, self->shadows);
    uint64_t start = (uint64_t)net_check_integer(L, 3), slot = (uint32_t)start;
    bool whole = lua_isnoneornil(L, 4);
    size_t left = whole ? SIZE_MAX : net_check_size(L, 4, UINT32_MAX);
    for (uint64_t round = start >> 32; round < sizeof rounds / sizeof *rounds; round++, slot = 0) {
        for (; slot < count; slot++) {
            const shadow *kept = WS_ITEMS(shadow, self->shadows) + slot;
            if (!kept->parts || (round && !(kept->flags & rounds[round]))) {
                continue;
            }
            if (!left-- || (!whole && self->out.size >= PART_BYTES)) {
                push_records(L, self);
                lua_pushinteger(L, (lua_Integer)(round << 32 | slot));
                return 2;
            }
            put_new(self, self->catalog->world, kept);
        }
        if (!start) {
            break;
        }
    }
    return push_records(L, self);
}

static int restate(lua_State *L) {
    view *self = lua_touserdata(L, 1);
    const shadow *kept = shadow_of(self, (relics_entity)net_check_integer(L, 3));
    int position = ws_catalog_find(self->catalog, relics_lua_check_type(L, 4));
    if (kept && kept->parts && position >= 0) {
        ws_reader in = ws_read(kept->parts, kept->size);
        ws_part part = {0}, absent = {.tag = ws_tag((size_t)position, false)};
        while (next_part(self->catalog, &in, &part) && part.tag != absent.tag) {
        }
        ws_put_record(&self->heap, &self->out, kept->entity, WS_PATCH);
        ws_put_part(&self->heap, &self->out, part.tag ? &part : &absent);
        ws_put(&self->heap, &self->out, 0);
    }
    return push_records(L, self);
}

static int view_update(lua_State *L) {
    return run(L, update);
}

static int view_fill(lua_State *L) {
    return run(L, fill);
}

static int view_snapshot(lua_State *L) {
    return run(L, snapshot);
}

static int view_restate(lua_State *L) {
    return run(L, restate);
}

static int view_refer(lua_State *L) {
    view *self = net_check_object(L, 1, VIEW);
    relics_entity entity = (relics_entity)net_check_integer(L, 2);
    lua_pushboolean(L,
                    self->object.busy ? refer(self, entity) != 0 : shadow_of(self, entity) != NULL);
    return 1;
}

static int view_has(lua_State *L) {
    const view *self = net_check_object(L, 1, VIEW);
    lua_pushboolean(L, shadow_of(self, (relics_entity)net_check_integer(L, 2)) != NULL);
    return 1;
}

static int view_ids(lua_State *L) {
    const view *self = net_check_object(L, 1, VIEW);
    lua_Integer count = 0;
    lua_newtable(L);
    for (size_t slot = 0; slot < WS_COUNT(shadow, self->shadows); slot++) {
        relics_entity entity = WS_ITEMS(shadow, self->shadows)[slot].entity;
        if (entity) {
            lua_pushinteger(L, (lua_Integer)entity);
            lua_rawseti(L, -2, ++count);
        }
    }
    return 1;
}

static void free_view(void *object) {
    view *self = object;
    for (size_t slot = 0; slot < WS_COUNT(shadow, self->shadows); slot++) {
        forget(self, WS_ITEMS(shadow, self->shadows) + slot);
    }
    net_buffer *buffers[] = {&self->shadows, &self->work,       &self->parts, &self->sources,
                             &self->types,   &self->neighbours, &self->out,   &self->roster};
    for (size_t i = 0; i < sizeof buffers / sizeof *buffers; i++) {
        net_free(&self->heap, buffers[i]);
    }
}

int ws_new_view(lua_State *L) {
    static const luaL_Reg methods[] = {
        {"fill", view_fill},         {"refer", view_refer},
        {"has", view_has},           {"ids", view_ids},
        {"restate", view_restate},   {"update", view_update},
        {"snapshot", view_snapshot}, {NULL, NULL},
    };
    view *self = ws_new_object(L, sizeof *self, VIEW, methods, free_view);
    self->heap = net_heap_of(L);
    return 1;
}
