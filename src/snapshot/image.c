/* The envelope of a snapshot: checking its header and checksum, and finding its sections without
 * reading their content. */
#include "src/snapshot/snapshot.h"

#include <inttypes.h>

static rl_reader reader_for(relics_registry *registry, const unsigned char *bytes, size_t size) {
    return (rl_reader){registry, bytes, bytes, bytes + size, "the header", RELICS_OK};
}

uint64_t rl_image_seal(const rl_writer *image) {
    size_t end = image->size - RL_CHECKSUM_SIZE;
    rl_set_u64(image->bytes + RL_HEADER_SIZE - 8, 0, image->size);
    uint64_t checksum = rl_checksum(image->bytes, end);
    rl_set_u64(image->bytes + end, 0, checksum);
    return checksum;
}

relics_status rl_image_verify(relics_registry *registry, const void *bytes, size_t size) {
    if (!size || memcmp(bytes, RL_MAGIC, size < RL_MAGIC_SIZE ? size : RL_MAGIC_SIZE) != 0) {
        return relics_fail(registry, RELICS_ERR_BAD_FILE, "this is not a save: %s",
                           size ? "byte 0 does not start the signature of one" : "it is empty");
    }
    if (size < RL_HEADER_SIZE + RL_CHECKSUM_SIZE) {
        return relics_fail(registry, RELICS_ERR_BAD_FILE, "the save is cut short at byte %zu",
                           size);
    }
    rl_reader in = reader_for(registry, bytes, size);
    rl_take(&in, 1, RL_MAGIC_SIZE);
    uint32_t version = rl_take_u32(&in);
    if (version > RL_FORMAT_VERSION) {
        return relics_fail(registry, RELICS_ERR_BAD_FILE,
                           "the save has version %" PRIu32 " (byte %d), which is newer than this "
                           "library's %d",
                           version, RL_MAGIC_SIZE, RL_FORMAT_VERSION);
    }
    if (!version) {
        return rl_damaged(&in, "there is no version 0");
    }
    uint64_t stated = rl_take_u64(&in);
    if (stated != size) {
        return relics_fail(registry, RELICS_ERR_BAD_FILE,
                           "the save is %s: it ends at byte %zu, and its header says %" PRIu64,
                           size < stated ? "cut short" : "too long", size, stated);
    }
    size -= RL_CHECKSUM_SIZE;
    if (rl_checksum(bytes, size) != rl_get_u64(in.origin + size, 0)) {
        return relics_fail(registry, RELICS_ERR_BAD_FILE,
                           "the save is damaged: its first %zu bytes do not match their checksum",
                           size);
    }
    return RELICS_OK;
}

/* Consumes a tag if it comes next. */
static bool take_tag(rl_reader *in, const char *tag) {
    return in->end - in->at >= RL_TAG_SIZE && memcmp(in->at, tag, RL_TAG_SIZE) == 0 &&
           rl_take(in, 1, RL_TAG_SIZE);
}

/* Consumes a section's tag if it comes next, and the image's version has such a section. */
static bool take_section_tag(rl_reader *in, rl_image *image, rl_section section) {
    if (section == RL_SLOTS && image->version != RL_FIRST_VERSION && take_tag(in, RL_PART_TAG)) {
        image->partial = true;
        return true;
    }
    if (section == RL_SLOTS && image->version > RL_FIRST_VERSION) {
        image->compressed = take_tag(in, in->section);
        return image->compressed || take_tag(in, RL_PLAIN_SLOTS_TAG);
    }
    return !(rl_section_is_new(section) && image->version == RL_FIRST_VERSION) &&
           take_tag(in, in->section);
}

relics_status rl_image_open(relics_registry *registry, const void *bytes, size_t size,
                            rl_image *out) {
    rl_reader in = reader_for(registry, bytes, size);
    rl_take(&in, 1, RL_MAGIC_SIZE);
    out->version = rl_take_u32(&in);
    out->compressed = out->partial = false;
    rl_take_u64(&in);
    for (rl_section section = 0; section < RL_SECTIONS; section++) {
        in.section = rl_section_tag(section);
        bool present = take_section_tag(&in, out, section);
        if (!present && !rl_section_is_optional(section)) {
            rl_damaged(&in, "the section is missing");
        }
        uint64_t length = present ? rl_take_u64(&in) : 0;
        out->sections[section] = in;
        rl_take(&in, 1, length < SIZE_MAX ? (size_t)length : SIZE_MAX);
        out->sections[section].end = in.at;
    }
    out->transient = out->sections[RL_TRANSIENT].at != out->sections[RL_TRANSIENT].end;
    rl_take(&in, 1, RL_CHECKSUM_SIZE);
    return rl_reader_end(&in);
}

/* Returns how many items of `size` bytes the list that starts RL_SLOTS has, as far as they fit. */
static uint32_t slot_items(const rl_image *image, size_t size) {
    const rl_reader *slots = &image->sections[RL_SLOTS];
    size_t room = (size_t)(slots->end - slots->at);
    uint32_t count = room < 4 ? 0 : rl_get_u32(slots->at, 0);
    return count && count > (room - 4) / size ? (uint32_t)((room - 4) / size) : count;
}

bool rl_image_has(const rl_image *image, relics_entity entity) {
    const unsigned char *list = image->sections[RL_SLOTS].at;
    uint32_t slot = relics_slot_of(entity);
    if (!image->partial) {
        return slot && slot <= slot_items(image, 4) &&
               rl_get_u32(list, slot) == (RL_SAVED_LIVE | entity >> 32);
    }
    for (uint32_t low = 0, high = slot_items(image, 8); low < high;) {
        uint32_t middle = low + (high - low) / 2;
        relics_entity found = rl_get_u64(list + 4, middle);
        if (relics_slot_of(found) == slot) {
            return found == entity;
        }
        if (relics_slot_of(found) < slot) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return false;
}

relics_entity rl_image_next(const rl_image *image, uint32_t *at) {
    const unsigned char *list = image->sections[RL_SLOTS].at;
    if (image->partial) {
        return *at < slot_items(image, 8) ? rl_get_u64(list + 4, (*at)++) : 0;
    }
    for (uint32_t count = slot_items(image, 4); *at < count;) {
        uint32_t state = rl_get_u32(list, ++*at);
        if (state & RL_SAVED_LIVE) {
            return (relics_entity)(state & ~RL_SAVED_LIVE) << 32 | *at;
        }
    }
    return 0;
}
