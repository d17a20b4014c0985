/* Client views. A client view keeps the packed items of every entity that its clients have. An
 * update packs the changed entities again and writes only the items that differ, and a snapshot
 * copies the kept bytes.
 *
 * A new client view is filled incrementally. It first admits every visible entity, so that any can
 * be referred to, and then packs them in the order of their slots. Meanwhile, updates keep current
 * what has been filled so far. */
#include "client_view.h"

#include <stdlib.h>

/* The name of its metatable, which appears in error messages. */
#define CLIENT_VIEW "relics.addons.websocket.View"

/* Its user values: the catalog, and the walk of the item in which the sweep has paused. */
enum { CATALOG = 1, PAUSED_WALK };

/* No tracker detects a filter whose answer changes, or a Lua table that is changed in place. So an
 * update also sweeps this many slots for each, round robin. */
enum { SWEEP_SLOTS = 64 };

/* Packing an entity counts as one more step of filling for each of this many bytes. */
enum { STEP_BYTES = 256 };

/* A part of a snapshot ends with the batch record that takes it past this many bytes. */
enum { SNAPSHOT_PART_BYTES = 256 * 1024 };

static bool passes_filter(lua_State *L, const client_view *self, relics_entity entity) {
    if (!self->filters) {
        return true;
    }
    lua_pushvalue(L, AT_FILTER);
    relics_lua_push_entity(L, self->catalog->world, entity);
    lua_call(L, 1, 1);
    bool visible = lua_toboolean(L, -1);
    lua_pop(L, 1);
    return visible;
}

static sent_entity *sent_at(const client_view *self, size_t slot) {
    return WS_ARRAY(sent_entity, self->entities) + slot;
}

/* Decides whether the clients have the entity in a slot. Returns whether that is another than
 * before. */
static bool admit(lua_State *L, client_view *self, uint32_t slot) {
    const relics_world *world = self->catalog->world;
    ws_check_memory(
        L, !net_extend(&self->heap, &self->entities, ((size_t)slot + 1) * sizeof(sent_entity)));
    relics_entity entity = relics_entity_in(world, slot);
    if (entity && !(relics_alive(world, entity) && passes_filter(L, self, entity))) {
        entity = 0;
    }
    sent_entity *sent = sent_at(self, slot);
    if (sent->entity == entity) {
        return false;
    }
    if ((entity || relics_alive(world, sent->entity)) &&
        ws_referrers_next(&self->referrers, slot, NULL)) {
        net_append(&self->heap, &self->crossed, &slot, sizeof slot);
    }
    ws_withdraw(L, self, sent);
    sent->entity = entity;
    return true;
}

/* Adds a slot to `work`, if the clients have its entity. */
static void queue(client_view *self, uint32_t slot, bool outdated) {
    sent_entity *sent = sent_at(self, slot);
    if (sent->entity && !(sent->flags & QUEUED)) {
        net_append(&self->heap, &self->work, &slot, sizeof slot);
    }
    sent->flags |= sent->entity ? QUEUED | (outdated ? OUTDATED : 0) : 0;
}

/* Asks the filter about the next few slots. A full scan takes all, and packs all tables again. */
static void sweep_filter(lua_State *L, client_view *self, bool full_scan) {
    size_t count = WS_COUNT(sent_entity, self->entities);
    for (size_t left = full_scan || count < SWEEP_SLOTS ? count : SWEEP_SLOTS; left; left--) {
        self->filter_slot = self->filter_slot + 1 < count ? self->filter_slot + 1 : 0;
        uint32_t slot = (uint32_t)self->filter_slot;
        if ((self->filters && admit(L, self, slot)) ||
            (full_scan && sent_at(self, slot)->flags & NEEDS_SWEEP)) {
            queue(self, slot, true);
        }
    }
}

/* Compares an item with its value now, going on from the paused walk if there is one. */
static ws_verdict compare_item(lua_State *L, client_view *self, relics_entity entity,
                               const ws_type *entry, const ws_item *item) {
    if (lua_getiuservalue(L, 1, PAUSED_WALK) == LUA_TNIL) {
        lua_pop(L, 1);
        if (!ws_push_walk(L, self->catalog, AT_PACKER, entry, entity, item->target)) {
            return WS_DIFFERENT;
        }
    }
    ws_verdict verdict = ws_compare(L, -1, AT_IS_LATE, ws_read(item->bytes, item->size));
    if (verdict != WS_PAUSED) {
        lua_pop(L, 1);
        lua_pushnil(L);
    }
    lua_setiuservalue(L, 1, PAUSED_WALK);
    return verdict;
}

/* Compares an entity's tables with what was sent, from the first item that has not been swept. */
static ws_verdict compare_tables(lua_State *L, client_view *self, const sent_entity *sent) {
    ws_reader in = ws_read(sent->items, sent->size);
    size_t index = 0, first = self->swept_items;
    for (ws_item item = {0}; ws_next_item(self->catalog, &in, &item);) {
        const ws_type *entry = WS_ARRAY(ws_type, self->catalog->types) + ws_position(item.tag);
        if (!entry->needs_sweep || ws_lists_sources(item.tag) || index++ < first) {
            continue;
        }
        ws_verdict verdict = self->swept_items > first && ws_is_late(L, AT_IS_LATE)
                                 ? WS_PAUSED
                                 : compare_item(L, self, sent->entity, entry, &item);
        if (verdict != WS_SAME) {
            return verdict;
        }
        self->swept_items++;
    }
    return WS_SAME;
}

/* Looks for tables that were changed in place in the next few slots, until the time is up or those
 * that it has found use up the spare bytes. */
static void sweep_tables(lua_State *L, client_view *self) {
    size_t count = WS_COUNT(sent_entity, self->entities);
    for (size_t left = count < SWEEP_SLOTS ? count : SWEEP_SLOTS; left; left--) {
        if (!(sent_at(self, self->table_slot)->flags & HALF_SWEPT)) {
            self->table_slot = self->table_slot + 1 < count ? self->table_slot + 1 : 0;
            self->swept_items = 0;
            if (!(sent_at(self, self->table_slot)->flags & NEEDS_SWEEP)) {
                continue;
            }
            lua_pushnil(L);
            lua_setiuservalue(L, 1, PAUSED_WALK);
        }
        uint32_t slot = (uint32_t)self->table_slot;
        sent_entity *sent = sent_at(self, slot);
        sent->flags &= ~(unsigned)HALF_SWEPT;
        if (ws_catalog_stored(self->catalog, slot)) {
            continue;
        }
        ws_verdict verdict = compare_tables(L, self, sent);
        sent->flags |= verdict == WS_PAUSED ? HALF_SWEPT : 0;
        if (verdict == WS_DIFFERENT) {
            self->spare -= sent->lua_size < self->spare ? sent->lua_size : self->spare;
            admit(L, self, slot);
            queue(self, slot, true);
        }
        if (verdict == WS_PAUSED || !self->spare || ws_is_late(L, AT_IS_LATE)) {
            return;
        }
    }
}

static int compare_slots(const void *a, const void *b) {
    uint32_t first = *(const uint32_t *)a, second = *(const uint32_t *)b;
    return (first > second) - (first < second);
}

/* Queues the entities that refer to one that has been hidden or revealed, in the order of their
 * slots. */
static void queue_referrers(client_view *self) {
    size_t first = WS_COUNT(uint32_t, self->work);
    for (size_t i = 0; i < WS_COUNT(uint32_t, self->crossed); i++) {
        uint32_t target = WS_ARRAY(uint32_t, self->crossed)[i];
        for (const ws_reference *at = NULL;
             (at = ws_referrers_next(&self->referrers, target, at));) {
            queue(self, ws_referrer_slot(at->referrer), ws_is_lua_referrer(at->referrer));
        }
    }
    if (WS_COUNT(uint32_t, self->work) > first) {
        qsort(WS_ARRAY(uint32_t, self->work) + first, WS_COUNT(uint32_t, self->work) - first,
              sizeof(uint32_t), compare_slots);
    }
}

/* Fills `work` from the catalog's changes, the sweeps, and the entities whose references have been
 * hidden or revealed by those. */
static void collect_work(lua_State *L, client_view *self) {
    const net_buffer *slots = &self->catalog->changed;
    for (size_t i = 0; i < WS_COUNT(uint32_t, *slots); i++) {
        admit(L, self, WS_ARRAY(uint32_t, *slots)[i]);
        queue(self, WS_ARRAY(uint32_t, *slots)[i], false);
    }
    bool full_scan = lua_toboolean(L, AT_FULL_SCAN);
    if (full_scan || self->filters) {
        sweep_filter(L, self, full_scan);
    }
    if (!full_scan) {
        sweep_tables(L, self);
    }
    queue_referrers(self);
}

/* Runs a method whose second argument is the catalog, with both objects busy. */
static int run_method(lua_State *L, lua_CFunction work) {
    client_view *self = ws_check_object(L, 1, CLIENT_VIEW);
    ws_catalog *catalog = ws_check_object(L, AT_CATALOG, WS_CATALOG);
    net_expect(L, !self->catalog || self->catalog == catalog, "the view's own catalog");
    lua_pushvalue(L, AT_CATALOG);
    lua_setiuservalue(L, 1, CATALOG);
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
    lua_settop(L, AT_PACKER - 1);
    lua_getiuservalue(L, AT_CATALOG, 1);
    net_clear(&self->work);
    net_clear(&self->crossed);
    self->filters = lua_isfunction(L, AT_FILTER);
    self->logged = 0;
    return self;
}

static int update(lua_State *L) {
    client_view *self = begin_packing(L);
    net_check_function(L, AT_IS_LATE);
    self->spare = net_check_size(L, AT_SPARE, UINT32_MAX);
    if (self->state != EMPTY) {
        collect_work(L, self);
    }
    ws_check_memory(L, self->work.failed || self->crossed.failed);
    size_t packed = self->state == FULL ? SIZE_MAX : self->state == PACKING ? self->filled : 0;
    for (size_t i = 0; i < WS_COUNT(uint32_t, self->work); i++) {
        uint32_t slot = WS_ARRAY(uint32_t, self->work)[i];
        sent_entity *sent = sent_at(self, slot);
        sent->flags &= ~(unsigned)QUEUED;
        if (slot < packed && sent->entity) {
            ws_publish(L, self, sent);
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
            admit(L, self, WS_ARRAY(uint32_t, self->to_admit)[self->filled++]);
            left--;
        } else {
            net_free(&self->heap, &self->to_admit);
            self->state = PACKING;
            self->filled = 0;
        }
    }
    while (left && self->state == PACKING) {
        if (self->filled < WS_COUNT(sent_entity, self->entities)) {
            sent_entity *sent = sent_at(self, self->filled++);
            if (sent->entity) {
                ws_publish(L, self, sent);
            }
            left -= sent->size / STEP_BYTES < left ? sent->size / STEP_BYTES + 1 : left;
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
            const sent_entity *sent = sent_at(self, slot);
            if (!sent->items || (pass && !(sent->flags & passes[pass]))) {
                continue;
            }
            if (!left-- || (!single_part && self->out.size >= SNAPSHOT_PART_BYTES)) {
                push_records(L, self);
                lua_pushinteger(L, (lua_Integer)(pass << 32 | slot));
                return 2;
            }
            ws_put_new(self, sent);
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
    const sent_entity *sent = ws_find_sent(self, (relics_entity)net_check_integer(L, 3));
    int position = ws_catalog_find(self->catalog, relics_lua_check_type(L, 4));
    if (!sent || !sent->items || position < 0) {
        return NULL;
    }
    *found = (ws_item){.tag = ws_tag((size_t)position, false)};
    ws_reader in = ws_read(sent->items, sent->size);
    for (ws_item item = {0}; !found->bytes && ws_next_item(self->catalog, &in, &item);) {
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
    lua_pushboolean(L, ws_refer(self, entity) != 0);
    return 1;
}

static int view_has(lua_State *L) {
    const client_view *self = net_check_object(L, 1, CLIENT_VIEW);
    lua_pushboolean(L, ws_find_sent(self, (relics_entity)net_check_integer(L, 2)) != NULL);
    return 1;
}

static int view_ids(lua_State *L) {
    const client_view *self = net_check_object(L, 1, CLIENT_VIEW);
    lua_Integer count = 0;
    lua_newtable(L);
    for (size_t slot = 0; slot < WS_COUNT(sent_entity, self->entities); slot++) {
        relics_entity entity = sent_at(self, slot)->entity;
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
        net_resize(&self->heap, sent_at(self, slot)->items, sent_at(self, slot)->size, 0);
    }
    ws_referrers_free(&self->heap, &self->referrers);
    self->referrer = 0;
    net_buffer *buffers[] = {&self->entities, &self->work,     &self->items,
                             &self->sources,  &self->types,    &self->neighbours,
                             &self->out,      &self->to_admit, &self->crossed};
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
