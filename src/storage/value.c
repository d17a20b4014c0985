#include "src/world/world.h"

static rl_any_pool *pool_of(relics_world *world, relics_any any) {
    return any & RL_ANY_STATIC ? &world->registry->anys : &world->anys;
}

void rl_any_retain(relics_world *world, relics_any any) {
    if (any) {
        pool_of(world, any)->counts.items[any & RL_ANY_INDEX]++;
    }
}

void rl_any_release(relics_world *world, relics_any any) {
    if (any) {
        rl_any_pool_release(pool_of(world, any), any & RL_ANY_INDEX);
    }
}

static void *pointer_in(const void *lane) {
    void *pointer;
    memcpy((void *)&pointer, lane, sizeof pointer);
    return pointer;
}

void rl_lane_retain(relics_world *world, uint32_t kind, const void *lane) {
    if (kind == RELICS_STRING) {
        relics_string_retain(pointer_in(lane));
    } else if (kind == RELICS_ANY) {
        rl_any_retain(world, rl_any_in(lane));
    } else if (kind == RL_LANE_BOX) {
        rl_box_retain(pointer_in(lane));
    }
}

static void release_field(relics_world *world, uint32_t kind, const void *lane) {
    if (kind == RELICS_STRING) {
        relics_string_release(world->registry, pointer_in(lane));
    } else if (kind == RELICS_ANY) {
        rl_any_release(world, rl_any_in(lane));
    }
}

void rl_lane_release(relics_world *world, uint32_t kind, const void *lane) {
    if (kind == RL_LANE_BOX) {
        rl_box_release(world, pointer_in(lane));
    } else {
        release_field(world, kind, lane);
    }
}

void rl_lane_assign(relics_world *world, relics_kind kind, void *lane, const void *from) {
    rl_lane_retain(world, kind, from);
    release_field(world, kind, lane);
    rl_lane_copy(lane, from, (uint32_t)relics_kind_size(kind));
}

static rl_box *new_box(relics_world *world, const relics_type *type) {
    rl_box *box = rl_alloc(&world->heap, sizeof *box + type->schema.size);
    if (box) {
        box->refs = 1;
        box->size = type->schema.size;
        box->type = type;
        memcpy(box->data, type->schema.defaults, box->size);
    }
    return box;
}

static void retain_fields(relics_world *world, const rl_schema *schema, const unsigned char *data) {
    for (uint32_t i = 0; schema->has_refs && i < schema->field_count; i++) {
        const relics_field *field = &schema->fields[i].info;
        rl_lane_retain(world, field->kind, data + field->offset);
    }
}

rl_box *rl_box_create(relics_world *world, const relics_type *type, const void *data) {
    rl_box *box = new_box(world, type);
    if (box) {
        if (data) {
            memcpy(box->data, data, box->size);
        }
        retain_fields(world, &type->schema, box->data);
    }
    return box;
}

rl_box *rl_box_copy(relics_world *world, const rl_place *place) {
    rl_box *box = new_box(world, place->type);
    if (box) {
        rl_place_read(place, box->data);
        retain_fields(world, &place->type->schema, box->data);
    }
    return box;
}

void rl_box_release(relics_world *world, rl_box *box) {
    if (!box || --box->refs) {
        return;
    }
    const rl_schema *schema = &box->type->schema;
    for (uint32_t i = 0; schema->has_refs && i < schema->field_count; i++) {
        const relics_field *field = &schema->fields[i].info;
        release_field(world, field->kind, box->data + field->offset);
    }
    rl_free(&world->heap, box, sizeof *box + box->size);
}

void rl_place_init(relics_world *world, const rl_place *place, const void *data) {
    const rl_schema *schema = &place->type->schema;
    const unsigned char *from = data;
    for (uint32_t i = 0; i < schema->lane_count; i++) {
        rl_lane_copy(rl_place_lane(place, i), from + schema->lanes[i].offset,
                     schema->lanes[i].size);
    }
    retain_fields(world, schema, from);
}

void rl_unbox(relics_world *world, const relics_type *type, const rl_lane *lanes, uint32_t row,
              rl_box *box) {
    if (rl_type_is(type, RELICS_SHARED)) {
        *(rl_box **)rl_lane_at(lanes, row) = box;
    } else if (box) {
        rl_place_init(world, &(rl_place){.type = type, .lanes = lanes, .row = row}, box->data);
        rl_box_release(world, box);
    }
}

void rl_place_overlay(relics_world *world, const rl_place *place, const relics_value *value) {
    const rl_schema *schema = &place->type->schema;
    for (uint32_t i = 0; value->data && i < schema->lane_count; i++) {
        const rl_type_lane *lane = &schema->lanes[i];
        const unsigned char *from = (const unsigned char *)value->data + lane->offset;
        if (!rl_value_gives(value, lane->field)) {
            continue;
        }
        if (schema->has_refs) {
            rl_lane_assign(world, lane->kind, rl_place_lane(place, i), from);
        } else {
            rl_lane_copy(rl_place_lane(place, i), from, lane->size);
        }
    }
}

void rl_place_read(const rl_place *place, void *out) {
    const rl_schema *schema = &place->type->schema;
    for (uint32_t i = 0; i < schema->lane_count; i++) {
        rl_lane_copy((unsigned char *)out + schema->lanes[i].offset, rl_place_lane(place, i),
                     schema->lanes[i].size);
    }
}
